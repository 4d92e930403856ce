"""What TLS costs a client that waits for each append."""

from typing import Callable

import own
from certificates import certify
from rig import Rig, Row, drive, middle_of
from scratch import Cluster


def compare(rig: Rig, system: str, cluster: Cluster) -> None:
    """A round trip depends on the cores that the machine has just then, so each encrypted client
    is compared with a plain one that ran right before it."""
    certify(cluster)
    port = cluster.members[cluster.start()].port + 1
    seconds = rig.seconds / 4

    def redis(tls: int) -> Row:
        return drive("redis", port=port, wait=0, tls=tls, seconds=seconds)

    def library() -> Row:
        row = cluster.baton_json("--network", *own.bench_words(seconds=seconds)[1:])
        own.empty(cluster)
        return dict(row)

    clients: dict[str, Callable[[], Row]] = {
        "Redis over TLS": lambda: redis(1), "libbaton over TCP": library}
    for case, client in clients.items():
        pairs = [(redis(0)["p50_us"], client()) for _ in range(4 * rig.rounds + 1)]
        rounds = [{**row, "plain_p50_us": plain, "ratio": row["p50_us"] / plain, "settings": {}}
                  for plain, row in pairs]
        rig.note(system, case, middle_of(rounds, "ratio"))


def measure(rig: Rig) -> None:
    with own.make_cluster(rig) as cluster:
        compare(rig, own.SHM, cluster)
    with own.make_cluster(rig, parent=rig.disk, durability="disk") as cluster:
        compare(rig, own.ON_DISK.name, cluster)
