"""What a test can do with a cluster of real daemons, wherever they run.

scratch.py puts them on this host, and tests/rdma/lab/spread.py on the lab's three.
"""

import json
import subprocess
from abc import ABC, abstractmethod
from typing import Any, Callable, Generic, Iterator, Optional, Protocol, Sequence, TypeVar

from programs import PATIENCE, wait_until

Status = dict[str, Any]
T = TypeVar("T")

LOG_LINES_SHOWN = 60


class AnyMember(Protocol):
    """member.py says what each of these does."""

    index: int
    frozen: bool

    @property
    def running(self) -> bool: ...
    @property
    def pid(self) -> int: ...
    def start(self) -> None: ...
    def stop(self) -> None: ...
    def kill(self) -> None: ...
    def freeze(self) -> None: ...
    def thaw(self) -> None: ...
    def log(self) -> str: ...
    def check_alive(self) -> None: ...


class Job(Protocol):
    """A client in the background."""

    def fresh_output(self) -> str: ...
    def running(self) -> bool: ...
    def terminate(self) -> None: ...
    def wait(self, timeout: float) -> int: ...
    def close(self) -> None: ...


M = TypeVar("M", bound=AnyMember)


class Driver(ABC, Generic[M]):
    """Every wait is bounded, and ends early if a daemon dies."""

    members: list[M]
    removed: frozenset[int] = frozenset()  # the indexes of those that have left the cluster

    # What suits the hosts: seconds to wait at most and between first tries, a factor for
    # timeouts, and the highest rate of a steady load.
    patience = PATIENCE
    first_pause = 0.002
    slowness = 1
    most_per_second = 1_000_000

    _last_status: Optional[Status] = None

    @abstractmethod
    def baton(self, *arguments: object, **options: Any) -> "subprocess.CompletedProcess[Any]":
        """Runs `baton` to its end. `input` and `status` are as for programs.run."""

    @abstractmethod
    def start_load(self, name: str, node: Optional[int], arguments: Sequence[object]) -> Job:
        """Starts load.c where it can reach `node`, with the arguments that follow the node."""

    @abstractmethod
    def shell(self, member: M, script: str) -> str:
        """Runs a script, which must succeed, on the member's host."""

    @abstractmethod
    def hosts_text(self) -> str:
        """What the hosts file says."""

    def start(self) -> int:
        """Starts every member that is down, waits until they have settled, gives the leader."""
        for member in self.listed():
            if not member.running:
                member.start()
        return self.wait_settled()

    def listed(self) -> list[M]:
        return [member for member in self.members if member.index not in self.removed]

    def awake(self) -> list[M]:
        """The members that run and are not frozen."""
        return [member for member in self.members if member.running and not member.frozen]

    def followers(self) -> list[M]:
        """The awake members other than the leader, for which it waits."""
        leader = self.wait_leader()
        return [member for member in self.awake() if member.index != leader]

    # The `baton` command

    def baton_json(self, *arguments: object, **options: Any) -> Any:
        return json.loads(self.baton("--json", *arguments, **options).stdout)

    def append(self, *entries: str, node: Optional[int] = None) -> list[int]:
        """Appends entries, which hold no newline, and gives their indexes."""
        lines = "".join(f"{entry}\n" for entry in entries)
        result = self.baton(*self._patiently(node), "append", input=lines)
        return [int(index) for index in result.stdout.split()]

    def read(self, *arguments: object, node: Optional[int] = None) -> list[str]:
        """The lines of `baton read`. For one member's own copy: read("--stale", node=N)."""
        output: str = self.baton(*self._patiently(node), "read", *arguments).stdout
        return output.split("\n")[:-1]

    def transfer(self, successor: int) -> None:
        self.baton(*self._patiently(None), "transfer", successor)

    def status(self, node: Optional[int] = None) -> Optional[Status]:
        """`baton status` as JSON, or None if no member (or not that one) answers."""
        output = self._status_text(node)
        report = json.loads(output) if output else {}
        self._last_status = report if "members" in report else None
        return self._last_status

    def _status_text(self, node: Optional[int]) -> str:
        where = [] if node is None else ["--node", node]
        return str(self.baton("--json", "--timeout", "1s", *where, "status", status=None).stdout)

    def _patiently(self, node: Optional[int]) -> list[object]:
        return ["--timeout", f"{self.patience:g}s", *([] if node is None else ["--node", node])]

    # Waiting

    def wait(self, condition: Callable[[], Optional[T]], what: str,
             timeout: Optional[float] = None) -> T:
        """programs.wait_until, failing at once if a daemon exits by itself."""

        def checked() -> Optional[T]:
            for member in self.members:
                member.check_alive()
            return condition()

        return wait_until(checked, what, timeout or self.patience, self.first_pause)

    def wait_leader(self, other_than: Optional[int] = None) -> int:
        """Waits until all awake members name one of themselves as leader, and gives its index."""
        view = self._wait_view(lambda seen: bool(seen["leader"] != other_than), "a leader")
        return int(view["leader"])

    def wait_settled(self) -> int:
        """Waits until all awake members are sound and open to the leader, and gives its index."""

        def settled(view: Status) -> bool:
            return all(
                row["role"] in ("leader", "follower") and row["writer"] == view["leader"]
                for row in self._awake_rows(view)
            )

        return int(self._wait_view(settled, "a leader with sound followers")["leader"])

    def wait_commit(self, index: int) -> None:
        """Waits until every awake member itself knows that entry `index` is committed."""

        def reached(member: M) -> bool:
            # Its own row: the view's "commit" is the highest that any peer has shown it.
            view = self.status(member.index)
            rows = [] if view is None else view["members"]
            return any(row["index"] == member.index and row["commit"] >= index for row in rows)

        self.wait(lambda: all(map(reached, self.awake())),
                  f"all awake members to commit entry {index}")

    def wait_voter(self, index: int) -> None:
        def votes() -> bool:
            rows = self.baton_json(*self._patiently(None), "member", "list")["members"]
            return any(row["index"] == index and row["voter"] for row in rows)

        self.wait(votes, f"member {index} to become a voter")

    def wait_status(self, node: int) -> Status:
        return self.wait(lambda: self.status(node), f"member {node}'s status")

    def _awake_rows(self, view: Status) -> Iterator[Status]:
        rows = {row["index"]: row for row in view["members"]}
        unheard_of = {"role": "unreachable", "writer": None}
        return (rows.get(member.index, unheard_of) for member in self.awake())

    def _wait_view(self, wanted: Callable[[Status], bool], what: str) -> Status:
        """Waits until the awake members agree on a leader and `wanted` holds in each one's view."""

        def agreed() -> Optional[Status]:
            views = {}
            for member in self.awake():
                view = self.status(member.index)
                if view is None or not wanted(view):
                    return None
                views[member.index] = view
            reigns = {(view["leader"], view["epoch"]) for view in views.values()}
            return views.get(reigns.pop()[0]) if len(reigns) == 1 else None

        return self.wait(agreed, what)

    def describe(self) -> str:
        """What helps to understand a failure."""
        parts = [self.hosts_text(), f"last status: {self._last_status}"]
        for member in self.members:
            lines = member.log().splitlines()[-LOG_LINES_SHOWN:]
            parts += [f"\n== end of member {member.index}'s log", *lines]
        return "\n".join(parts)
