"""The log says who asked for each trim, recovery and change of members."""

import contextlib
import os
import re
import shutil
import subprocess

import pytest

from islands import Islands, address
from logins import add_user
from programs import PATIENCE, run
from raw_session import request, session_with
from resp import Client, client_port
from users import (CLIENT, GROUP, as_user, baton_as, lend_to_daemon_user, needs_root,
                   start_as_daemon_user)

USER = f"user {os.geteuid()}"
TRIM = 4


def run_baton(cluster, *arguments):
    """Gives the name that the log has for the command."""
    process = cluster.spawn("--timeout", "30s", *arguments, stdout=subprocess.DEVNULL)
    assert process.wait(2 * PATIENCE) == 0
    return f"{USER} (pid {process.pid})"


def name_of(client):
    return f"{USER} at 127.0.0.1:{client.socket.getsockname()[1]}"


def count_trims(member, start):
    """The lines that match, and the trims that they stand for."""
    counts = re.findall(start + r" the log before entry \d+(?: \(the furthest of (\d+))?",
                        member.log())
    return len(counts), sum(int(count or 1) for count in counts)


def test_a_trim_in_any_spelling_names_who_asked(cluster):
    cluster.append(*"abcdefgh")
    leader, asked = cluster.members[cluster.wait_leader()], cluster.followers()[0]
    client = Client(asked)

    def expect(who, oldest):
        asked.wait_log(f"{who} asks to trim the log before entry {oldest}\n")
        leader.wait_log(f"trimming the log before entry {oldest}, as asked through member "
                        f"{asked.index}\n")

    expect(run_baton(cluster, "--node", asked.index, "trim", 2), 2)
    cluster.baton("--network", "--node", asked.index, "trim", 3)
    expect("", 3)
    assert re.search(rf"{USER} at 127.0.0.1:\d+ asks to trim the log before entry 3", asked.log())
    assert client("XTRIM", "log", "MINID", 4) == 1
    expect(name_of(client), 4)
    assert client("XTRIM", "log", "MAXLEN", 4) == 1
    expect(name_of(client), 5)
    assert client("XADD", "log", "MAXLEN", 4, "*", "data", "i") == "9-0"
    expect(name_of(client), 6)
    assert asked.log().count("asks to trim") == 5 and "asks to" not in leader.log()


def test_a_change_of_members_in_any_spelling_names_who_asked(cluster):
    leader, asked = cluster.members[cluster.wait_leader()], cluster.followers()[0]
    client = Client(asked)

    def expect(who, asking, doing):
        asked.wait_log(f"{who} asks to {asking}\n")
        leader.wait_log(f"{doing}, as asked through member {asked.index}\n")

    first, second = cluster.prepare_member(), cluster.prepare_member()
    who = run_baton(cluster, "--node", asked.index, "member", "add", first.address)
    expect(who, f"add a member at 127.0.0.1, port {first.port}", "adding member 3")
    assert client("BATON.MEMBER", "ADD", second.address) == 4
    expect(name_of(client), f"add a member at 127.0.0.1, port {second.port}", "adding member 4")
    who = run_baton(cluster, "--node", asked.index, "member", "remove", 3)
    expect(who, "remove member 3", "removing member 3")
    assert client("BATON.MEMBER", "REMOVE", 4) == 4
    expect(name_of(client), "remove member 4", "removing member 4")


def test_a_recovery_names_who_asked(make_cluster):
    cluster = make_cluster(1, durability="memory")
    member = cluster.members[0]
    cluster.append("a")
    member.kill()
    shutil.rmtree(member.runtime_dir)
    member.start()
    member.wait_log("no leader")
    cluster.baton("recover", status=None)
    who = run_baton(cluster, "recover", "--yes")
    member.wait_log(f"{who} asks to recover the cluster\n")
    assert len(set(re.findall(r"pid (\d+)\) asks to recover", member.log()))) == 1


def test_a_client_on_another_host_is_named_by_its_address(make_cluster):
    cluster = make_cluster(2, start=False)
    with contextlib.closing(Islands(cluster)) as islands:
        member = cluster.members[0]
        cluster.append("a")
        run(*islands.hosts[1].enter, "redis-cli", "-h", address(0), "-p", client_port(member),
            "--user", "ada", "XTRIM", "log", "MAXLEN", 0,
            env={**os.environ, "REDISCLI_AUTH": add_user(cluster, "ada", "admin")})
        member.wait_log("asks to trim")
        assert re.search(rf"user 'ada' at {address(1)}:\d+ asks to trim", member.log())
        cluster.stop()


def test_a_trim_for_retain_is_logged_as_that(make_cluster):
    cluster = make_cluster(1, retain="1MiB")
    cluster.append(*["x" * 1_000_000] * 40)
    cluster.members[0].wait_log(", as retain asks\n")


@pytest.mark.parametrize("way", ["redis", "session"])
def test_a_run_of_trims_is_counted_in_few_lines(make_cluster, way):
    cluster = make_cluster(1, durability="memory")
    member, trims = cluster.members[0], 1000
    if way == "redis":
        cluster.append("a")
        with contextlib.closing(Client(member)) as client:
            for _ in range(trims):
                client("XADD", "log", "MAXLEN", 1, "*", "data", "x")
            assert client("XLEN", "log") == 1
    else:
        cluster.append(*["x"] * trims)
        with session_with(member) as session:
            session.publish(b"".join(request(TRIM, argument=n + 2) for n in range(trims)))
            cluster.wait(lambda: session.statuses() == [0] * trims, "the trims to be done")
    member.wait_log(f"asks to trim the log before entry {trims + 1} (the furthest of")
    member.stop()
    for start in ("asks to trim", "trimming"):
        lines, counted = count_trims(member, start)
        assert lines < 20 and counted == trims


@needs_root
def test_one_users_flood_does_not_hide_anothers_trim(make_cluster):
    cluster = make_cluster(1, start=False, durability="memory", group=GROUP)
    lend_to_daemon_user(cluster)
    member = cluster.members[0]
    start_as_daemon_user(cluster, member, GROUP)
    cluster.wait_settled()
    cluster.append(*["x"] * 400)
    for oldest in range(2, 300):
        with session_with(member) as session:
            session.publish(request(TRIM, argument=oldest))
            cluster.wait(session.statuses, "the trim to be done")
    baton_as(cluster, as_user(CLIENT, GROUP), "trim", 300)
    cluster.baton("trim", 301)
    member.stop()
    assert re.search(rf"user {CLIENT} \(pid \d+\) asks to trim the log before entry 300\n",
                     member.log())
    assert member.log().count("asks to trim") < 250
