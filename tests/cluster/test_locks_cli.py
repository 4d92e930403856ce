"""`baton lock`, `baton holder` and `baton kv register`, and the lock drill."""

import json
import os
import pty
import select
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from locks import has_ended, queue_of, value_of, wait_gone, wait_queue
from programs import BATON, PATIENCE

BUSY, LOST = 75, 76

# It shrugs off SIGTERM, as does its child. Every process ends by itself within ten minutes.
STUBBORN = """
trap '' TERM
sleep 600 &
echo $PPID $$ $! > pids.new; mv pids.new pids
wait
"""
# Its child leaves the group, and leaves a child of its own in there, which it never reaps.
ESCAPING = STUBBORN.replace("sleep 600 &", """(sleep 600 & exec setsid sleep 600) &
until [ "$(cut -d ' ' -f 6 /proc/$!/stat)" = $! ]; do sleep 0.01; done""")
# The next holder says whether any of those is still there.
WITNESS = """
read helper command child < pids
for pid in $command $child; do
    grep -qs '^State:.[^ZX]' /proc/$pid/status && exit 9
done
exit 0
"""


@pytest.fixture
def alone(make_cluster):
    return make_cluster(1, ring_size="2MiB")


def lock(cluster, script, *options, **popen):
    return cluster.spawn("lock", "job", *options, "--", "sh", "-c", script, cwd=cluster.folder,
                         **popen)


def wait_pids(cluster):
    """The helper's, the command's and its child's."""
    path = cluster.folder / "pids"
    cluster.wait(path.exists, "the command to start")
    return [int(word) for word in path.read_text().split()]


def hold_with_witness(cluster, script, *options):
    holder = lock(cluster, script, *options, stderr=subprocess.PIPE, text=True)
    helper = wait_pids(cluster)[0]
    witness = lock(cluster, WITNESS)
    wait_queue(cluster, "job", 2)
    return holder, helper, witness


def test_it_gives_the_token_and_takes_the_status(alone):
    script = 'read line; echo "$line $BATON_TOKEN"; "$0" holder job; exit 7'
    lines = alone.baton("--json", "lock", "job", "--value", "me", "sh", "-c", script, BATON,
                        input="typed\n", status=7).stdout.splitlines()
    token = json.loads(lines[0])["token"]
    assert lines[1:] == [f"typed {token}", f"{token}\tme"]
    assert "nobody" in alone.baton("holder", "job", status=1).stderr
    assert alone.baton_json("holder", "job", status=1) == {"token": None}
    alone.baton("lock", "job", "--no-wait", "sh", "-c", "kill $$", status=128 + signal.SIGTERM)


def test_bad_usage_is_named(alone):
    for words, arguments in [("missing", ["job"]), ("no such program", ["job", "/none"]),
                             ("name", ["", "true"]), ("10ms", ["--ttl=9ms", "job", "true"]),
                             ("half", ["--grace=2s", "job", "true"]),
                             ("65536", ["--value", "v" * 65537, "job", "true"])]:
        assert words in alone.baton("lock", *arguments, status=2).stderr
    assert "name" in alone.baton("holder", "", status=2).stderr


def test_a_busy_lock_and_waiters_that_give_up(alone):
    holder = lock(alone, "trap 'exit 5' TERM; touch pids; sleep 600 & wait", "--ttl=1h")
    wait_pids(alone)
    alone.baton("lock", "job", "--no-wait", "true", status=BUSY)
    for number, status in (signal.SIGINT, 130), (signal.SIGKILL, -signal.SIGKILL):
        waiter = lock(alone, "touch ran", "--ttl=1h")
        wait_queue(alone, "job", 2)
        waiter.send_signal(number)
        assert waiter.wait(PATIENCE) == status
        wait_queue(alone, "job", 1)
    holder.terminate()
    assert holder.wait(PATIENCE) == 5
    assert queue_of(alone, "job") == [] and not (alone.folder / "ran").exists()


def test_twenty_contenders_take_turns(make_cluster):
    cluster = make_cluster(ring_size="2MiB")
    script = 'mkdir inside && echo $BATON_TOKEN >> tokens && sleep 0.01 && rmdir inside'
    gate = lock(cluster, "touch pids; read line", "--ttl=1m", stdin=subprocess.PIPE)
    wait_pids(cluster)
    contenders = [lock(cluster, script, "--ttl=1m", *["--network"] * (number % 2))
                  for number in range(20)]
    wait_queue(cluster, "job", 21)
    queued = [key["created"] for key in queue_of(cluster, "job")[1:]]
    gate.stdin.close()
    cluster.members[cluster.wait_leader()].kill()
    assert [contender.wait(PATIENCE) for contender in contenders] == [0] * 20
    assert [int(line) for line in (cluster.folder / "tokens").read_text().split()] == queued


@pytest.mark.parametrize("way", [[], ["--network"]], ids=["local", "network"])
@pytest.mark.parametrize("victim", ["owner", "helper"])
def test_the_survivor_passes_the_lock_on_once_all_is_gone(alone, victim, way):
    holder, helper, witness = hold_with_witness(alone, ESCAPING, "--ttl=1h", *way)
    os.kill(holder.pid if victim == "owner" else helper, signal.SIGKILL)
    assert witness.wait(PATIENCE) == 0
    assert holder.wait(PATIENCE) == (LOST if victim == "helper" else -signal.SIGKILL)


@pytest.mark.parametrize("to_owner, to_helper", [
    ("STOP", None), (None, "STOP"), ("STOP", "STOP"), ("KILL", "STOP"), ("STOP", "KILL"),
    ("KILL", "KILL")])
def test_the_command_is_dead_before_the_lease_ends(alone, to_owner, to_helper):
    holder, helper, witness = hold_with_witness(alone, STUBBORN, "--ttl=1s")
    targets = [(pid, name) for pid, name in ((helper, to_helper), (holder.pid, to_owner)) if name]
    for pid, _ in targets:
        os.kill(pid, signal.SIGSTOP)
    for pid, name in targets:
        os.kill(pid, signal.Signals[f"SIG{name}"])
    assert witness.wait(PATIENCE) == 0
    holder.send_signal(signal.SIGCONT)
    assert holder.wait(PATIENCE) == (-signal.SIGKILL if to_owner == "KILL" else LOST)


def test_killing_by_name_spares_the_helper(alone):
    lock(alone, STUBBORN)
    assert "baton" not in Path(f"/proc/{wait_pids(alone)[0]}/comm").read_text()


def test_closing_descriptors_does_not_untie_the_command(alone):
    script = ("import os, time; os.closerange(3, 4096); helper = os.getppid(); child = os.fork()\n"
              "if child: print(helper, os.getpid(), child, flush=True)\n"
              "time.sleep(600)")
    holder = alone.spawn("lock", "job", sys.executable, "-c", script, stdout=subprocess.PIPE)
    helper, *pids = map(int, holder.stdout.readline().split())
    holder.send_signal(signal.SIGSTOP)
    os.kill(helper, signal.SIGKILL)
    alone.wait(lambda: all(map(has_ended, pids)), "the command to end")


def test_an_outage_stops_the_command_politely(alone):
    holder = lock(alone, "trap 'touch warned' TERM; echo $$ > pid; mv pid pids; sleep 600 & wait",
                  "--ttl=1s", "--timeout=200ms", stderr=subprocess.PIPE, text=True)
    (pid,) = wait_pids(alone)
    alone.members[0].freeze()
    assert holder.wait(PATIENCE) == LOST
    assert has_ended(pid) and (alone.folder / "warned").exists()
    assert "may be lost" in holder.stderr.read()


def test_a_deleted_key_kills_the_command(alone):
    holder = lock(alone, ESCAPING, "--ttl=1h", stderr=subprocess.PIPE, text=True)
    pids = wait_pids(alone)
    alone.baton("kv", "del", "--prefix", "job/")
    assert holder.wait(PATIENCE) == LOST
    assert all(map(has_ended, pids)) and "deleted" in holder.stderr.read()


def test_nothing_outlasts_a_command_that_exits(alone):
    alone.baton("lock", "job", "--grace=50ms", "sh", "-c", ESCAPING.replace("wait", ""),
                cwd=alone.folder)
    assert all(map(has_ended, wait_pids(alone)))


def test_the_command_can_use_the_terminal(alone):
    def expect(text):
        shown = b""
        while text not in shown:
            assert select.select([screen], [], [], PATIENCE)[0], shown
            shown += os.read(screen, 4096)

    inner = 'read a < /dev/tty; echo "got $a"; read b; echo "got $b"'
    outer = '"$0" -c "$1" lock job sh -c "$2"; read c; echo "then $c"'
    screen, terminal = pty.openpty()
    command = ["setsid", "--ctty", "sh", "-c", outer, BATON, alone.hosts_file, inner]
    with subprocess.Popen(command, stdin=terminal, stdout=terminal, stderr=terminal) as shell:
        try:
            for typed, shown in [(b"1\n", b"got 1"), (b"\x1a2\n", b"got 2"), (b"3\n", b"then 3")]:
                os.write(screen, typed)
                expect(shown)
            assert shell.wait(PATIENCE) == 0
        finally:
            os.close(screen)
            os.close(terminal)
            shell.kill()


def test_a_follower_sees_each_holder(make_cluster):
    cluster = make_cluster(ring_size="2MiB")
    follower = cluster.spawn("--json", "holder", "job", "--follow", stdout=subprocess.PIPE)
    assert json.loads(follower.stdout.readline()) == {"token": None}
    for value, shown in (b"a", {"value": "a"}), (b"\xff", {"value_base64": "/w=="}):
        holder = lock(cluster, "read line", "--ttl=1m", "--value", os.fsdecode(value),
                      stdin=subprocess.PIPE)
        assert shown.items() <= json.loads(follower.stdout.readline()).items()
        cluster.members[cluster.wait_leader()].kill()
        holder.stdin.close()
        assert json.loads(follower.stdout.readline()) == {"token": None}
        cluster.start()


def test_a_registered_key_lasts_as_long_as_its_command(alone):
    def register(ttl):
        (alone.folder / "pids").unlink(missing_ok=True)
        return alone.spawn("kv", "register", "--ttl", ttl, "w/1", "here", "--", "sh", "-c",
                           STUBBORN, cwd=alone.folder)

    result = alone.baton("kv", "register", "w/1", "here", "--", "sh", "-c",
                         '"$0" kv get w/1; exit 4', BATON, status=4)
    assert result.stdout == "here\n" and value_of(alone, "w/1") is None

    for ttl in "500ms", "1h":
        worker = register(ttl)
        pids = wait_pids(alone)
        if ttl == "500ms":
            worker.send_signal(signal.SIGSTOP)
            wait_gone(alone, "w/1")
            worker.send_signal(signal.SIGCONT)
        else:
            alone.baton("kv", "register", "w/1", "another", "--", "true")
        alone.wait(lambda: value_of(alone, "w/1") == "here", "the key")
        assert not any(map(has_ended, pids))
        worker.kill()
        wait_gone(alone, "w/1")
        alone.wait(lambda: all(map(has_ended, pids)), "the command to end")


@pytest.mark.parametrize("more", [
    ["--locks=20", "--rounds=8"],
    ["--locks=3", "--rounds=4", "--live", "--network"],
    pytest.param(["--locks=5", "--rounds=16", "--fault=all", "--surge=0", "--pause=200ms"],
                 marks=pytest.mark.whole_matrix),
], ids=["scratch", "live", "leaders"])
def test_the_drill_strikes_holders(make_cluster, tmp_path, more):
    cluster = make_cluster(start="--live" in more, ring_size="2MiB")
    report = cluster.baton_json("failover-test", "--pause=1ms", "--ttl=400ms", *more,
                                env={**os.environ, "TMPDIR": str(tmp_path)})
    locks = report["locks"]
    assert report["failure"] is None and locks["appends"] > locks["rounds"] >= 4
    assert locks["fenced"] >= 1 and locks["kill"]["handover_p50_us"] > 0
    assert locks["freeze"]["handover_p50_us"] > 100_000
