"""Taking members and links away, and waiting until they are back, on any driver.Driver."""

from typing import Any, Iterable

from workload import audit, under_load

PER_SECOND = 200
SMALL_PACKET_BYTES = 600


def unreachable_from(cluster: Any, viewer: int) -> set[int]:
    rows = cluster.wait_status(viewer)["members"]
    return {row["index"] for row in rows if row["role"] == "unreachable"}


def wait_whole(cluster: Any) -> Any:
    cluster.wait(lambda: not any(unreachable_from(cluster, m.index) for m in cluster.members),
                 "every link to heal")
    return cluster.wait_settled()


def bring_back(cluster: Any, members: Iterable[Any]) -> Any:
    for member in members:
        if member.frozen:
            member.thaw()
    return cluster.start()


def lose_leaders(cluster: Any, fault: str, size: int) -> None:
    """One after another, as many go as a majority can spare. With none to spare, it returns."""
    spare = (size - 1) // 2
    with under_load(cluster, "a", size - 1, PER_SECOND) as load:
        lost = []
        for _ in range(max(spare, 1)):
            if spare and cluster.wait_leader() == size - 1:  # the load needs that member
                cluster.transfer(cluster.awake()[0].index)
            lost.append(cluster.members[cluster.wait_leader()])
            getattr(lost[-1], fault)()
            if spare:
                epoch = cluster.wait_status(cluster.wait_leader())["epoch"]
                load.wait_progress(epoch, count=10)
        bring_back(cluster, lost)
        load.wait_progress(count=10)
    assert not load.failures()
    audit(cluster, [load])
