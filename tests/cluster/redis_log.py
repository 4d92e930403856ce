"""Commands on the log through the Redis port."""

from member import Member
from resp import Client
from scratch import Cluster


def add(text: object, *options: object, command: str = "XADD") -> list[object]:
    return [command, "log", *options, "*", "data", text]


def fenced(text: object, *options: object) -> list[object]:
    return add(text, *options, command="BATON.XADD")


def wait_blocked(cluster: Cluster, member: Member, count: int = 1) -> None:
    observer = Client(member)
    cluster.wait(lambda: observer.info("blocked_clients") == count, "readers to block")
