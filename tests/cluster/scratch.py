"""A scratch cluster of real daemons on loopback, driven through the `baton` command.

    def test_a_killed_leader_loses_nothing(make_cluster):
        cluster = make_cluster(3, ring_size="2MiB")
        cluster.append("a", "b")
        cluster.members[cluster.wait_leader()].kill()
        cluster.wait_leader()
        assert cluster.read() == ["a", "b"]

The fixtures are in conftest.py. Every wait is bounded, and ends early if a daemon dies.
"""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path
from typing import Any, Callable, Iterator, Optional, TypeVar

from member import Member
from ports import PortBlock
from programs import BATON, PATIENCE, run, tethered, wait_until

Status = dict[str, Any]
T = TypeVar("T")

# The long timeout keeps a busy test machine from causing elections. A crash needs none.
SCRATCH_SETTINGS = {"retain": "256MiB", "timeout": "500ms"}

LOG_LINES_SHOWN = 60


class Cluster:
    """`size` members, not yet started. `settings` go under [cluster]; None leaves one out."""

    def __init__(self, size: int = 3, **settings: object) -> None:
        with contextlib.ExitStack() as undo:
            ports = undo.enter_context(contextlib.closing(PortBlock()))
            self.folder = Path(undo.enter_context(_scratch_folder(None)))
            self.runtime_dir = Path(undo.enter_context(_scratch_folder("/dev/shm")))
            self.data_dir = self.folder / "data"
            self.hosts_file = self.folder / "hosts.conf"
            self.members = [
                Member(i, ports.member_port(i), self.hosts_file, self.data_dir, self.runtime_dir)
                for i in range(size)
            ]
            self.settings: dict[str, object] = dict(SCRATCH_SETTINGS)
            self.configure(**settings)
            self.client_wrapper: list[object] = []  # goes before each client, and must exec it
            self._clients: list["subprocess.Popen[Any]"] = []
            self._last_status: Optional[Status] = None
            self._undo = undo.pop_all()

    def configure(self, **settings: object) -> None:
        """Changes settings in the hosts file. A member takes them at its next start."""
        self.settings.update(settings)
        lines = [f"127.0.0.1:{member.port}" for member in self.members]
        lines += ["[cluster]", f"data_dir = {self.data_dir}", f"runtime_dir = {self.runtime_dir}"]
        lines += [f"{key} = {value}" for key, value in self.settings.items() if value is not None]
        self.hosts_file.write_text("\n".join(lines) + "\n")

    def start(self) -> int:
        """Starts every member that is down, waits until they have settled, gives the leader."""
        for member in self.members:
            if not member.running:
                member.start()
        return self.wait_settled()

    def stop(self) -> None:
        """Stops every running member cleanly, one after another."""
        for member in self.members:
            if member.running:
                member.stop()

    def awake(self) -> list[Member]:
        """The members that run and are not frozen."""
        return [member for member in self.members if member.running and not member.frozen]

    def followers(self) -> list[Member]:
        """The awake members other than the leader, for which it waits."""
        leader = self.wait_leader()
        return [member for member in self.awake() if member.index != leader]

    # The `baton` command

    def baton(self, *arguments: object, **options: Any) -> "subprocess.CompletedProcess[Any]":
        """Runs `baton` to its end. See programs.run for `status`, `input` and the rest."""
        return run(*self.client_wrapper, BATON, "-c", self.hosts_file, *arguments, **options)

    def baton_json(self, *arguments: object, **options: Any) -> Any:
        return json.loads(self.baton("--json", *arguments, **options).stdout)

    def spawn(self, *arguments: object, **options: Any) -> "subprocess.Popen[Any]":
        """Starts `baton` in the background, with Popen's `options`. Clean-up kills it."""
        options.setdefault("stdin", subprocess.DEVNULL)
        command = tethered([*self.client_wrapper, BATON, "-c", self.hosts_file, *arguments])
        self._clients.append(subprocess.Popen(command, **options))
        return self._clients[-1]

    def append(self, *entries: str, node: Optional[int] = None) -> list[int]:
        """Appends entries, which hold no newline, and gives their indexes."""
        lines = "".join(f"{entry}\n" for entry in entries)
        result = self.baton(*_patiently(node), "append", input=lines)
        return [int(index) for index in result.stdout.split()]

    def read(self, *arguments: object, node: Optional[int] = None) -> list[str]:
        """The lines of `baton read`. For one member's own copy: read("--stale", node=N)."""
        output: str = self.baton(*_patiently(node), "read", *arguments).stdout
        return output.split("\n")[:-1]

    def status(self, node: Optional[int] = None) -> Optional[Status]:
        """`baton status` as JSON, or None if no member (or not that one) answers."""
        where = [] if node is None else ["--node", node]
        output = self.baton("--json", "--timeout", "1s", *where, "status", status=None).stdout
        report = json.loads(output) if output else {}
        self._last_status = report if "members" in report else None
        return self._last_status

    # Waiting

    def wait(self, condition: Callable[[], Optional[T]], what: str, timeout: float = PATIENCE) -> T:
        """programs.wait_until, failing at once if a daemon exits by itself."""

        def checked() -> Optional[T]:
            for member in self.members:
                member.check_alive()
            return condition()

        return wait_until(checked, what, timeout)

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

        def reached(member: Member) -> bool:
            # Its own row: the view's "commit" is the highest that any peer has shown it.
            view = self.status(member.index)
            rows = [] if view is None else view["members"]
            return any(row["index"] == member.index and row["commit"] >= index for row in rows)

        self.wait(lambda: all(map(reached, self.awake())),
                  f"all awake members to commit entry {index}")

    def _awake_rows(self, view: Status) -> Iterator[Status]:
        rows = {row["index"]: row for row in view["members"]}
        return (rows[member.index] for member in self.awake())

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

    # The end of a test

    def describe(self) -> str:
        """What helps to understand a failure."""
        parts = [self.hosts_file.read_text(), f"last status: {self._last_status}"]
        for member in self.members:
            lines = member.log().splitlines()[-LOG_LINES_SHOWN:]
            parts += [f"\n== end of member {member.index}'s log", *lines]
        return "\n".join(parts)

    def close(self) -> None:
        """Stops the daemons, fails if one misbehaved, and removes everything in any case."""
        with self._undo:
            try:
                self._end_clients()
                try:
                    self.stop()
                finally:
                    # A report says more than the exit status that it causes.
                    for member in self.members:
                        member.check_no_sanitizer_report()
            except AssertionError as failure:
                raise AssertionError(f"{failure}\n{self.describe()}") from None
            finally:
                for member in self.members:
                    member.abandon()
                    self._end_detached_daemon(member)

    def _end_clients(self) -> None:
        for client in self._clients:
            client.kill()
            client.wait()
            for pipe in (client.stdin, client.stdout, client.stderr):
                if pipe is not None:
                    with contextlib.suppress(BrokenPipeError):
                        pipe.close()

    def _end_detached_daemon(self, member: Member) -> None:
        """Kills a daemon that `baton local up` left, if it still runs on this cluster's file."""
        with contextlib.suppress(OSError, ValueError):
            pid = int((member.data_dir / "lock").read_text())
            if bytes(self.hosts_file) in Path(f"/proc/{pid}/cmdline").read_bytes():
                os.kill(pid, signal.SIGKILL)
                wait_until(lambda: not Path(f"/proc/{pid}/cmdline").read_bytes(), "it to end")


def _patiently(node: Optional[int]) -> list[object]:
    return ["--timeout", f"{PATIENCE:g}s", *([] if node is None else ["--node", node])]


@contextlib.contextmanager
def _scratch_folder(parent: Optional[str]) -> Iterator[str]:
    folder = os.path.realpath(tempfile.mkdtemp(prefix="baton-test-", dir=parent))
    try:
        yield folder
    finally:
        shutil.rmtree(folder)
