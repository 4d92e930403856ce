"""What `poll` does to the protocol thread, by the scheduler's own counts, on every fabric.

tests/rdma links to this file, for verbs.
"""

import statistics
import time
from typing import NamedTuple

import pytest

from programs import PATIENCE, wait_until
from raw_session import MEMBER_ASLEEP, REPLIES_PRODUCED, STATUS, request, session_with
from workload import audit, fill

HEARTBEAT = 0.1
TIMEOUT = 600
SPIN_SECONDS = 50e-6


class Usage(NamedTuple):
    seconds: float
    running_seconds: float
    sleeps: int

    def since(self, earlier):
        return Usage(*(now - then for now, then in zip(self, earlier)))


def usage(cluster, member):
    """Of the member's protocol thread so far. Being preempted does not count as a sleep."""
    words = cluster.shell(member, f"""
        for task in /proc/{member.pid}/task/*; do
            read -r name <$task/comm
            [ "$name" != baton-protocol ] || cat $task/schedstat $task/status
        done""").split()
    sleeps = words[words.index("voluntary_ctxt_switches:") + 1]
    return Usage(time.monotonic(), int(words[0]) / 1e9, int(sleeps))


def usage_while_idle(cluster):
    before = [usage(cluster, member) for member in cluster.members]
    time.sleep(10 * HEARTBEAT)
    return [usage(cluster, member).since(then) for member, then in zip(cluster.members, before)]


def spins(used):
    return used.sleeps == 0 and used.running_seconds > 0


def sleeps(used):
    """It wakes for heartbeats, its own and its peers', and does not poll on a short timer."""
    beats = used.seconds / HEARTBEAT
    return 0 < used.sleeps <= 8 * beats and used.running_seconds < used.seconds / 4


@pytest.mark.parametrize("poll, when_idle", [("busy", spins), ("event", sleeps),
                                             ("adaptive", sleeps)],
                         ids=["busy", "event", "adaptive"])
def test_each_way_of_polling_replicates_and_only_busy_spins(on_fabric, poll, when_idle):
    cluster = on_fabric(3, timeout=TIMEOUT, poll=poll, heartbeat=f"{HEARTBEAT}s")
    audit(cluster, [fill(cluster, "a", 300, 200, node=cluster.followers()[0].index)])

    def behaves():
        used = usage_while_idle(cluster)
        print(used)
        return all(map(when_idle, used))

    cluster.wait(behaves, f"a second in which every member {when_idle.__name__}")


@pytest.mark.parametrize("fabric", ["shm", "ofi"])
def test_adaptive_spins_after_each_request_and_event_does_not(make_cluster, fabric):
    """Requests come far apart, so each costs one wake-up and, if the thread spins, one spin.

    They are for the status, since an append wakes other threads, which may cut the spin short.
    """
    clusters = [make_cluster(1, fabric=fabric, poll=poll, heartbeat=f"{HEARTBEAT}s", timeout="60s")
                for poll in ("adaptive", "event")]
    costs = [[], []]

    def cost_of_a_request(cluster, count=100):
        member = cluster.members[0]
        with session_with(member) as session:
            before = usage(cluster, member)
            for _ in range(count):
                answered = session.get(REPLIES_PRODUCED)
                session.publish(request(STATUS))
                wait_until(lambda: session.get(REPLIES_PRODUCED) > answered, "an answer")
                time.sleep(20 * SPIN_SECONDS)
            return usage(cluster, member).since(before).running_seconds / count

    def spin_shows():
        for _ in range(3):
            for cluster, found in zip(clusters, costs):
                found.append(cost_of_a_request(cluster))
        adaptive, event = map(statistics.median, costs)
        print(adaptive, event)
        return SPIN_SECONDS / 4 < adaptive - event < 4 * SPIN_SECONDS

    wait_until(spin_shows, "adaptive polling to cost about one spin more than event polling")


def watch_for(condition, since):
    """Gives a time before the condition came true and one after. A delay only widens the two."""
    deadline = since + PATIENCE
    while (now := time.monotonic()) < deadline:
        if condition():
            return since, time.monotonic()
        since = now
    pytest.fail(f"waited {PATIENCE:g} s")


def test_the_spin_begins_at_the_answer_however_long_that_took(make_cluster):
    member = make_cluster(1, poll="adaptive", heartbeat=f"{HEARTBEAT}s", timeout="60s").members[0]
    with session_with(member) as session:
        for _ in range(300):  # their answers fit in the queue
            answered, asked_at = session.get(REPLIES_PRODUCED), time.monotonic()
            session.publish(request(STATUS))
            unanswered_at, _ = watch_for(lambda: session.get(REPLIES_PRODUCED) > answered, asked_at)
            _, asleep_at = watch_for(lambda: session.get(MEMBER_ASLEEP), asked_at)
            assert asleep_at - unanswered_at >= SPIN_SECONDS
            time.sleep(20 * SPIN_SECONDS)  # a steady run would have the longer spin
