"""What the daemons' logs and `baton status` tell an operator of each fault."""

import contextlib
import json
import os
import re
import subprocess

import pytest

from monitoring import freeze_protocol_thread, metrics, need_program, wait_metric
from programs import BATON, run, tethered, wait_until
from raw_session import APPEND, request, session_with

LINE = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{6}Z \[\d+\] \S.*")


def wait_story(member, *lines):
    """Waits until the log holds these, in this order."""
    pattern = re.compile(".*".join(map(re.escape, lines)), re.S)
    wait_until(lambda: pattern.search(member.log()), f"member {member.index} to log {lines}")


def test_a_kill_an_election_and_a_stop_are_told_apart(make_cluster):
    cluster = make_cluster(timeout="5s")
    old = cluster.members[cluster.wait_leader()]
    old.kill()
    new = cluster.members[cluster.wait_settled()]
    (voter,) = cluster.followers()
    epoch = cluster.status()["epoch"]
    death = (f"member {old.index} has left its crash mark",
             f"revoked member {old.index}'s permission to write the ring")
    wait_story(new, *death, f"campaigning in epoch {epoch}", f"leading in epoch {epoch}",
               "with the votes of members {}, {}\n".format(*sorted([new.index, voter.index])),
               f"member {voter.index} lets this leader write its ring, in epoch {epoch}")
    wait_story(voter, f"revoked member {old.index}'s permission",
               f"voted for member {new.index} in epoch {epoch}",
               f"following member {new.index} in epoch {epoch}")
    wait_story(voter, f"the leader is member {new.index}, in epoch {epoch}")

    voter.stop()
    wait_story(new, f"member {voter.index} has stopped, as it announced",
               f"no longer leading in epoch {epoch}: a majority is silent")
    assert all(map(LINE.fullmatch, new.log().splitlines()))


@pytest.mark.parametrize("fabric, end, line", [("shm", "kill", "has left its crash mark"),
                                               ("shm", "stop", "has stopped, as it announced"),
                                               ("ofi", "stop", "has stopped, as it announced")])
def test_a_member_that_looks_late_still_tells_how_a_peer_ended(make_cluster, fabric, end, line):
    """By then the closed connection waits for it too, and says less."""
    cluster = make_cluster(fabric=fabric, ring_size="2MiB", timeout="5s", allow_faults="yes")
    late, gone = cluster.followers()
    freeze_protocol_thread(late, 1)
    getattr(gone, end)()
    late.wait_log(f"member {gone.index} {line}")
    wait_metric(late, f'member_up{{member="{gone.index}"}}', 0)
    assert metrics(late)[f'link_failures_total{{member="{gone.index}"}}'] == 0


def test_a_frozen_leader_is_suspected_and_owns_up(make_cluster):
    cluster = make_cluster(timeout="200ms")
    old = cluster.members[cluster.wait_leader()]
    old.freeze()
    new = cluster.members[cluster.wait_leader(other_than=old.index)]
    wait_story(new, f"member {old.index} is silent: it counts as dead", "leading in epoch")
    assert metrics(new)[f'suspicions_total{{member="{old.index}"}}'] >= 1
    old.thaw()
    old.wait_log("this member stood still for")
    wait_story(old, "no longer leading", f"following member {new.index}")
    assert metrics(old)["pauses_total"] >= 1

    for member in cluster.members:
        if member is not old:
            member.freeze()
    old.wait_log(f"no leader, with member {old.index} alive: this member cannot reach a majority")


def test_a_write_that_is_refused_is_logged_and_counted(make_cluster):
    cluster = make_cluster(timeout="1s", allow_faults="yes")
    old = cluster.members[cluster.wait_leader()]
    with session_with(old) as session:
        freeze_protocol_thread(old, 1)  # so that the signal stops it between two steps
        old.freeze()
        cluster.wait_settled()
        session.publish(request(APPEND))  # which it takes before it looks at its peers
        old.thaw()
        for member in cluster.members:
            if member is not old:
                old.wait_log(f"a write to member {member.index} failed: the grant was revoked")
                name = f'failed_completions_total{{member="{member.index}"}}'
                wait_until(lambda: metrics(old)[name] >= 1, name)


def test_a_member_cut_off_from_its_leader_says_so(on_network):
    islands = on_network(0.5)
    cluster = islands.cluster
    leader, lonely = cluster.wait_leader(), cluster.followers()[0]
    islands.cut(leader, lonely.index)
    islands.cut(lonely.index, leader)
    reason = "other members follow a leader that this one cannot reach"
    lonely.wait_log(reason)
    assert f"trouble: {reason}" in cluster.baton("--node", lonely.index, "status").stdout
    islands.heal()
    wait_story(lonely, reason, "the leader is member")


def test_a_flapping_peer_is_thinned_out_and_its_last_state_is_told(make_cluster):
    cluster = make_cluster(timeout="100ms")
    watcher, flapper = cluster.members[0], cluster.members[2]
    for _ in range(8):
        flapper.freeze()
        wait_metric(watcher, 'member_up{member="2"}', 0)
        flapper.thaw()
        wait_metric(watcher, 'member_up{member="2"}', 1)
    flapper.freeze()
    wait_metric(watcher, 'member_up{member="2"}', 0)
    wait_until(lambda: metrics(watcher)["log_lines_dropped_total"] >= 8, "lines to be held back")
    watcher.stop()
    lines = [line for line in watcher.log().splitlines() if "] member 2 is " in line]
    assert len(lines) == 2 * (4 + 1)
    assert re.search(r"is silent: it counts as dead \(the last of \d+ held back\)$", lines[-1])
    assert watcher.log().endswith("stopped cleanly\n")


def test_watch_redraws_a_terminal_and_outlasts_an_outage(make_cluster):
    tmux = [need_program("tmux"), "-f", "/dev/null", "-S"]
    cluster = make_cluster(timeout="5s")
    tmux.append(cluster.folder / "tmux")
    watch = [BATON, "-c", cluster.hosts_file, "--timeout", "300ms", "status", "--watch"]

    def wait_screen(text):
        def showing():
            screen = run(*tmux, "capture-pane", "-p", "-S", "-").stdout  # with the scrollback
            return text in screen and screen

        return wait_until(showing, f"the terminal to show {text!r}")

    with contextlib.ExitStack() as stack:
        server = stack.enter_context(subprocess.Popen(
            tethered([*tmux, "-D"]), stdin=subprocess.DEVNULL, env={**os.environ, "TMUX": ""}))
        stack.callback(server.terminate)
        wait_until(lambda: run(*tmux, "-N", "list-sessions", status=None).returncode == 0, "tmux")
        run(*tmux, "new-session", "-d", "-x", 120, "-y", 20, *watch)
        wait_screen("commit 0,")
        cluster.append("a")
        assert wait_screen("commit 1,").count("MEMBER") == 1
        cluster.stop()
        assert "MEMBER" not in wait_screen("no answer, still trying")
        cluster.start()
        cluster.append("b")
        assert "no answer" not in wait_screen("commit 2,")


def test_watch_gives_a_pipe_one_object_for_each_change(make_cluster):
    cluster = make_cluster(1)
    path = cluster.folder / "watched"
    with path.open("w") as output:
        cluster.spawn("--json", "status", "--watch", stdout=output)

    def shown():
        return [json.loads(line) for line in path.read_text().split("\n")[:-1]]

    for commit in range(3):
        cluster.wait(lambda: [view for view in shown() if view["commit"] == commit], "a new line")
        cluster.append("a")
    views = shown()
    assert all(before != after for before, after in zip(views, views[1:]))
