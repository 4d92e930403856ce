"""Every member ends with the same log, on every fabric and at every size.

These use only what driver.py offers, since tests/rdma links to this file to run them on verbs.
"""

import contextlib

import pytest

from outages import PER_SECOND, bring_back, lose_leaders
from workload import LAP, PADDING, audit, common_log, fill, under_load

every_size = pytest.mark.parametrize("size", [1, 2, 3, 5, 7])

# Longer than any wait in a test, so whatever happens does so without the timeout.
NEVER = 600


@every_size
def test_one_log_over_laps_of_the_ring(on_fabric, size):
    cluster = on_fabric(size)
    audit(cluster, [fill(cluster, "first", 3 * LAP // 2, PADDING, node=0),
                    fill(cluster, "last", LAP // 2, PADDING, node=size - 1)])


@pytest.mark.parametrize("size, durability", [(1, "memory"), (2, "disk"), (3, "memory"),
                                              (3, "disk"), (5, "memory"), (7, "memory")])
def test_empty_and_largest_entries_pass_through_any_member(on_fabric, size, durability):
    cluster = on_fabric(size, durability=durability)
    expected = []
    for member in cluster.members:
        entries = ["", f"{member.index}abcdefg" * (1 << 17), "", "", "x"]
        indexes = cluster.append(*entries, node=member.index)
        assert indexes == list(range(len(expected) + 1, len(expected) + len(entries) + 1))
        expected += entries
    identical = common_log(cluster) == expected
    assert identical


@every_size
def test_transfers_fail_no_append_while_every_member_takes_some(on_fabric, size):
    cluster = on_fabric(size, timeout=NEVER)
    with contextlib.ExitStack() as stack:
        loads = [stack.enter_context(under_load(cluster, f"m{node}", node, PER_SECOND))
                 for node in range(size)]
        for successor in [*range(1, size), 0]:
            cluster.transfer(successor)
            assert cluster.wait_settled() == successor
            for load in loads:
                load.wait_progress(count=5)
    assert not any(load.failures() for load in loads)
    audit(cluster, loads)


@every_size
@pytest.mark.parametrize("fault, timeout", [("kill", NEVER), ("freeze", 0.5)],
                         ids=["killed", "frozen"])
def test_lost_leaders_lose_nothing(on_fabric, fault, timeout, size):
    lose_leaders(on_fabric(size, timeout=timeout), fault, size)


@pytest.mark.parametrize("size, faults", [(3, "kill"), (3, "freeze"), (3, "stop"),
                                          (5, "kill freeze"), (7, "kill freeze stop")])
def test_a_minority_holds_nobody_up_catches_up_and_can_lead(on_fabric, size, faults):
    cluster = on_fabric(size)
    loads = []
    for name, missed in ("few", 10), ("lapped", 3 * LAP // 2):
        away = cluster.followers()[:size // 2]
        for member, fault in zip(away, faults.split(), strict=True):
            getattr(member, fault)()
        through = cluster.wait_leader()
        loads.append(fill(cluster, name, missed, PADDING, node=through))
        with under_load(cluster, f"{name}-live", through, PER_SECOND) as live:
            bring_back(cluster, away)
            cluster.wait_commit(live.wait_progress())
        loads.append(live)
    cluster.transfer(away[0].index)
    loads.append(fill(cluster, "after", 10, PADDING, node=away[0].index))
    audit(cluster, loads)
