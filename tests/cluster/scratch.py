"""A scratch cluster of real daemons on loopback, driven through the `baton` command.

    def test_a_killed_leader_loses_nothing(make_cluster):
        cluster = make_cluster(3, ring_size="2MiB")
        cluster.append("a", "b")
        cluster.members[cluster.wait_leader()].kill()
        cluster.wait_leader()
        assert cluster.read() == ["a", "b"]

The fixtures are in conftest.py, and most of what a test can do is in driver.py.
"""

import contextlib
import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path
from typing import Any, Iterator, Optional, Sequence

from driver import Driver, Job
from driver import Status as Status  # noqa: F401
from member import Member
from ports import PortBlock
from programs import BATON, BUILD, run, tethered, wait_until

LOAD = BUILD / "tests" / "cluster" / "load"

# The long timeout keeps a busy test machine from causing elections. A crash needs none.
# `memory` has the more ways to go wrong, and keeps the tests from waiting for each other's syncs.
SCRATCH_SETTINGS = {"durability": "memory", "retain": "256MiB", "timeout": "500ms"}


def write_secret(path: Path, text: str) -> Path:
    """Private, since Baton refuses a secret that others can read."""
    path.touch(mode=0o600)
    path.write_text(text)
    return path


class _LocalJob:
    def __init__(self, command: Sequence[object], path: Path) -> None:
        with path.open("w") as output:
            self._process = subprocess.Popen(tethered(command), stdout=output)
        self._output = path.open()

    def fresh_output(self) -> str:
        return self._output.read()

    def running(self) -> bool:
        return self._process.poll() is None

    def terminate(self) -> None:
        self._process.terminate()

    def wait(self, timeout: float) -> int:
        return self._process.wait(timeout)

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        self._output.close()


class Cluster(Driver[Member]):
    """`size` members, not yet started. `settings` go under [cluster]; None leaves one out.

    The logs go in `data_dir` if that is given, and the caller removes it. `first_port` is as
    for ports.PortBlock.
    """

    # A load that outruns ThreadSanitizer slows the test, and so grows the log that it must audit.
    most_per_second = 500 if BUILD.name == "tsan" else Driver.most_per_second

    def __init__(self, size: int = 3, data_dir: Any = None, first_port: Any = None,
                 **settings: object) -> None:
        with contextlib.ExitStack() as undo:
            self._ports = undo.enter_context(contextlib.closing(PortBlock(first_port)))
            self.folder = Path(undo.enter_context(_scratch_folder(None)))
            self.runtime_dir = Path(undo.enter_context(_scratch_folder("/dev/shm")))
            self.data_dir = Path(data_dir or self.folder / "data")
            self.hosts_file = self.folder / "hosts.conf"
            self._ports_taken = 0
            self.members = [self._new_member(i) for i in range(size)]
            self.settings: dict[str, object] = dict(SCRATCH_SETTINGS)
            self.configure(**settings)
            self.client_wrapper: list[object] = []  # goes before each client, and must exec it
            self.load = LOAD  # the program of the next load that is started
            self._clients: list["subprocess.Popen[Any]"] = []
            self._undo = undo.pop_all()

    def configure(self, **settings: object) -> None:
        """Changes settings in the hosts file. A member takes them at its next start."""
        self.settings.update(settings)
        lines = [f"{member.index} = " * bool(self.removed) + member.address
                 for member in self.listed()]
        lines += ["[cluster]", f"data_dir = {self.data_dir}", f"runtime_dir = {self.runtime_dir}"]
        lines += [f"{key} = {value}" for key, value in self.settings.items() if value is not None]
        self.hosts_file.write_text("\n".join(lines) + "\n")

    def stop(self) -> None:
        """Stops every running member cleanly, one after another."""
        for member in self.members:
            if member.running:
                member.stop()

    # Membership. A removed member keeps its place in `members`, which stays in order of index.

    def _new_member(self, index: int) -> Member:
        port = self._ports.member_port(self._ports_taken)
        self._ports_taken += 1
        return Member(index, port, self.hosts_file, self.data_dir, self.runtime_dir)

    def prepare_member(self, index: Optional[int] = None) -> Member:
        """Puts a member with new ports and no data in the hosts file, and tells nobody.

        It gets the next index, or `index`, which is a removed member's.
        """
        member = self._new_member(len(self.members) if index is None else index)
        if member.index < len(self.members):
            assert member.index in self.removed and not self.members[member.index].running
            shutil.rmtree(member.data_dir, ignore_errors=True)
            shutil.rmtree(member.runtime_dir, ignore_errors=True)
        self.members[member.index:member.index + 1] = [member]
        self.removed -= {member.index}
        self.configure()
        return member

    def add_member(self, index: Optional[int] = None, start: bool = True) -> Member:
        """prepare_member() and `member add`. With `start`, it runs and votes on return."""
        member = self.prepare_member(index)
        added = self.baton_json(*self._patiently(None), "member", "add", member.address)
        assert added["index"] == member.index
        if start:
            member.start()
            self.wait_voter(member.index)
        return member

    def remove_member(self, index: int) -> None:
        """`member remove`, and then forget_member()."""
        self.baton(*self._patiently(None), "member", "remove", index)
        self.forget_member(index)

    def forget_member(self, index: int) -> None:
        """Awaits a removed member's clean exit if it is awake, and takes it out of the file."""
        member = self.members[index]
        if member in self.awake():
            status = member.wait_exit()
            assert status == 0, f"member {index} answered its removal with exit status {status}"
        self.removed |= {index}
        self.configure()

    # The `baton` command

    def baton(self, *arguments: object, **options: Any) -> "subprocess.CompletedProcess[Any]":
        """Runs `baton` to its end. See programs.run for `status`, `input` and the rest."""
        return run(*self.client_wrapper, BATON, "-c", self.hosts_file, *arguments, **options)

    def spawn(self, *arguments: object, **options: Any) -> "subprocess.Popen[Any]":
        """Starts `baton` in the background, with Popen's `options`. Clean-up kills it."""
        options.setdefault("stdin", subprocess.DEVNULL)
        command = tethered([*self.client_wrapper, BATON, "-c", self.hosts_file, *arguments])
        self._clients.append(subprocess.Popen(command, **options))
        return self._clients[-1]

    def start_load(self, name: str, node: Optional[int], arguments: Sequence[object]) -> Job:
        assert self.load.exists(), f"{self.load} is missing: run make check"
        command = [self.load, self.hosts_file, name, -1 if node is None else node, *arguments]
        return _LocalJob([*self.client_wrapper, *command], self.folder / f"load-{name}.txt")

    def shell(self, member: Member, script: str) -> str:
        return str(run("sh", "-c", script).stdout)

    def hosts_text(self) -> str:
        return self.hosts_file.read_text()

    # The end of a test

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


@contextlib.contextmanager
def _scratch_folder(parent: Optional[str]) -> Iterator[str]:
    folder = os.path.realpath(tempfile.mkdtemp(prefix="baton-test-", dir=parent))
    try:
        yield folder
    finally:
        shutil.rmtree(folder)
