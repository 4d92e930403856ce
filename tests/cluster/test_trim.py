"""Dropping old entries, by `baton trim` and by `retain`."""

from typing import Callable

import pytest

from disks import SEGMENT_BYTES, SMALL_RING, lose_power, segments, wait_verified
from member import Member
from resp import OK, PONG, QUEUED, Client, Error, is_error, payloads
from scratch import Cluster
from workload import fill

MakeCluster = Callable[..., Cluster]

LONG = "--timeout=30s"
PADDING = 40_000
LAST_WEEK_MS = 1_790_000_000_000
PER_SEGMENT = SEGMENT_BYTES // (PADDING // 2)


def first_stored(member: Member) -> int:
    """The index of the first entry in its oldest segment."""
    return int(segments(member)[0].name.split("-")[3], 16) + 1


def expect_oldest(cluster: Cluster, oldest: int, entries: list[str]) -> None:
    """`entries` is the whole log, as if nothing had been trimmed."""
    cluster.wait_commit(len(entries))
    for member in cluster.members:
        cluster.wait(
            lambda: (cluster.status(member.index) or {}).get("oldest") == oldest,
            f"member {member.index} to take the trim",
        )
        refusal = cluster.baton("read", "--from", oldest - 1, "--node", member.index, status=1)
        assert f"the oldest kept is {oldest}" in refusal.stderr and refusal.stdout == ""
        identical = cluster.read("--stale", node=member.index) == entries[oldest - 1:]
        assert identical


def test_a_trim_frees_the_disk_and_outlasts_a_power_loss(make_cluster: MakeCluster) -> None:
    cluster = make_cluster(ring_size=SMALL_RING, durability="disk")
    entries = [outcome.entry for outcome in fill(cluster, "a", PER_SEGMENT + 300, PADDING).outcomes]
    oldest = len(entries) - 20
    cluster.baton(LONG, "trim", oldest)
    cluster.wait(lambda: all(first_stored(m) > 1 for m in cluster.members), "segments to go")
    expect_oldest(cluster, oldest, entries)
    lose_power(*cluster.members)
    cluster.start()
    expect_oldest(cluster, oldest, entries)
    wait_verified(cluster)


def test_a_trim_beyond_the_end_is_refused_in_every_spelling(cluster: Cluster) -> None:
    cluster.append("a", "b", "c")
    client = Client(cluster.followers()[0])

    def says_why(reply: object) -> bool:
        return isinstance(reply, Error) and "ids are indexes" in reply.text

    for beyond in (6, "6-0", "5-1", LAST_WEEK_MS, f"{LAST_WEEK_MS}-0", 2**64 - 1, 2**64, -1):
        for rule in (["MINID", beyond], ["MINID", "=", beyond], ["MINID", "~", beyond],
                     ["MINID", "~", beyond, "LIMIT", 1]):
            assert says_why(client("XTRIM", "log", *rule)), rule
            for name in ("XADD", "BATON.XADD"):
                command = [name, "log", *rule, "*", "data", "never"]
                assert says_why(client(*command)), command
                _, queued, done = client.pipeline([["MULTI"], command, ["EXEC"]])
                assert says_why(done if queued == QUEUED else queued), command
                assert isinstance(done, Error)
    assert says_why(client("XTRIM", "log", "MINID", 5))
    for index in (5, LAST_WEEK_MS, 2**64 - 1):
        refusal = cluster.baton("trim", index, status=2).stderr
        assert "last index is 3" in refusal and "are indexes" in refusal
    for bad in (0, -1, 2**64):
        assert "whole number" in cluster.baton("trim", "--", bad, status=2).stderr
    assert cluster.read() == ["a", "b", "c"]


def test_an_append_may_trim_by_any_id_that_the_log_has_reached(cluster: Cluster) -> None:
    member = cluster.followers()[0]
    client = Client(member)

    def add(text: str, oldest: int) -> list[object]:
        return ["XADD", "log", "MINID", oldest, "*", "data", text]

    replies = client.pipeline([add("a", 1), add("b", 2), add("never", 9), add("c", 2)])
    assert replies[:2] + replies[3:] == ["1-0", "2-0", "3-0"] and is_error(replies[2], "ERR")
    cluster.append("d", "e", "f")
    assert client(*add("g", 6)) == "7-0"
    assert payloads(client("XRANGE", "log", "-", "+")) == ["f", "g"]
    assert client.pipeline([["MULTI"], add("h", 10), add("i", 10), ["EXEC"], ["XLEN", "log"]]) == [
        OK, QUEUED, QUEUED, ["8-0", "9-0"], 0]
    for other in cluster.members:
        if other is not member:
            other.kill()
    refusal, pong = client.pipeline([add("never", 20), ["PING"]])
    assert is_error(refusal, "NOQUORUM not appended") and pong == PONG


def test_retain_trims_by_itself(make_cluster: MakeCluster) -> None:
    cluster = make_cluster(ring_size=SMALL_RING, retain="16MiB")
    load = fill(cluster, "a", 7 * PER_SEGMENT // 2, PADDING)
    cluster.wait_commit(len(load.outcomes))
    # Segments end at different entries on each member, so a follower's second may reach past
    # the start of the leader's third, and stay.
    cluster.wait(
        lambda: max(map(first_stored, cluster.members)) > 3 * PER_SEGMENT // 2
        and min(map(first_stored, cluster.members)) > PER_SEGMENT // 2,
        "the oldest segments to go",
    )
    kept = cluster.read()
    identical = kept == [outcome.entry for outcome in load.outcomes[-len(kept):]]
    assert identical and SEGMENT_BYTES <= sum(map(len, kept)) < 2 * SEGMENT_BYTES
    wait_verified(cluster)


@pytest.mark.parametrize("durability", ["memory", "disk"])
def test_a_member_behind_the_trim_point_catches_up_and_can_lead(
    make_cluster: MakeCluster, durability: str
) -> None:
    cluster = make_cluster(ring_size=SMALL_RING, durability=durability)
    cluster.append("early")
    cluster.wait_commit(1)
    absent = cluster.followers()[0]
    absent.kill()
    load = fill(cluster, "a", PER_SEGMENT + 300, PADDING)
    entries = ["early"] + [outcome.entry for outcome in load.outcomes]
    oldest = len(entries) - 20
    cluster.baton(LONG, "trim", oldest)
    cluster.wait(lambda: all(first_stored(m) > 2 for m in cluster.awake()), "segments to go")

    cluster.start()
    expect_oldest(cluster, oldest, entries)
    cluster.baton(LONG, "transfer", absent.index)
    assert cluster.append("late", node=absent.index) == [len(entries) + 1]
    absent.stop()
    cluster.start()
    expect_oldest(cluster, oldest, entries + ["late"])
    wait_verified(cluster)
