"""One member of a scratch cluster: its daemon, folders and log."""

import os
import signal
import subprocess
from pathlib import Path
from typing import Any, Optional, Sequence

from programs import BATOND, BUILD, PATIENCE, SANITIZER_REPORT, build_setting, tethered, wait_until

REPORT_CHARACTERS = 6000
NO_KALLSYMS = BUILD / "tests" / "cluster" / ".libs" / "no_kallsyms.so"


class Member:
    """Any exit of its daemon fails the test, unless stop(), kill() or wait_exit() awaited it."""

    def __init__(self, index: int, port: int, hosts_file: Path, data: Path, runtime: Path) -> None:
        self.index = index
        self.port = port
        self.address = f"127.0.0.1:{port}"
        self.hosts_file = hosts_file
        self.data_dir = data / f"node-{index}"
        self.runtime_dir = runtime / f"node-{index}"
        self.log_file = hosts_file.with_name(f"batond-{index}.log")
        self.program = BATOND  # for its next start
        self.frozen = False
        self._process: Optional["subprocess.Popen[bytes]"] = None
        self.log_file.touch()

    @property
    def running(self) -> bool:
        """Started and not yet ended by the test. A frozen member is running."""
        return self._process is not None

    @property
    def pid(self) -> int:
        return self._daemon().pid

    def start(self, wrapper: Sequence[object] = (), **options: Any) -> None:
        """Starts the daemon without waiting for it.

        `wrapper` goes before the command and must exec it, as prlimit and env do. `options` go
        to subprocess.Popen.
        """
        assert not self.running, f"member {self.index} is already running"
        command = [*wrapper, self.program, "-c", self.hosts_file, "--index", self.index]
        with self.log_file.open("ab") as log:
            options = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log,
                       "env": self._environment(), **options}
            self._process = subprocess.Popen(tethered(command), **options)

    def signal(self, number: int) -> None:
        self.check_alive()
        os.kill(self.pid, number)

    def stop(self) -> None:
        """SIGTERM, after which the daemon must exit with status 0."""
        if self.frozen:
            self.thaw()
        wait_until(self._catches_sigterm, f"member {self.index} to start up")
        self.signal(signal.SIGTERM)
        status = self.wait_exit()
        assert status == 0, f"member {self.index} answered SIGTERM with exit status {status}"

    def kill(self) -> None:
        """SIGKILL. Returns once the process is gone; its ring and folders stay."""
        self.signal(signal.SIGKILL)
        self.wait_exit()

    def freeze(self) -> None:
        """SIGSTOP. Returns once every thread has stopped."""
        self.signal(signal.SIGSTOP)
        os.waitid(os.P_PID, self.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
        self.frozen = True

    def thaw(self) -> None:
        self.signal(signal.SIGCONT)
        self.frozen = False

    def wait_exit(self, timeout: float = PATIENCE) -> int:
        """Awaits an exit that the test expects. Gives its status, or minus the signal."""
        try:
            status = self._daemon().wait(timeout)
        except subprocess.TimeoutExpired:
            raise AssertionError(f"member {self.index} did not exit in {timeout:g} s") from None
        self._process = None
        self.frozen = False
        return status

    def log(self) -> str:
        """What the daemon has written to standard error, over all its runs."""
        return self.log_file.read_text(errors="replace")

    def wait_log(self, text: str, count: int = 1) -> None:
        """Waits until the log holds `text` that many times."""

        def logged() -> bool:
            found = self.log().count(text) >= count
            if not found:
                self.check_alive()
            return found

        wait_until(logged, f"member {self.index} to log {text!r}")

    def check_alive(self) -> None:
        status = None if self._process is None else self._process.poll()
        assert status is None, f"member {self.index} exited by itself, with status {status}"

    def check_no_sanitizer_report(self) -> None:
        """Quotes the first report, which later runs may have pushed far up the log."""
        log = self.log()
        report = SANITIZER_REPORT.search(log)
        if report:
            start = log.rfind("\n", 0, report.start()) + 1
            raise AssertionError(f"member {self.index}: {log[start:start + REPORT_CHARACTERS]}")

    def abandon(self) -> None:
        """Ends the daemon in whatever state it is, and checks nothing."""
        if self._process is not None:
            self._process.kill()
            self._process.wait()
            self._process = None

    def _environment(self) -> Optional[dict[str, str]]:
        """None for the test's own. A sanitizer's library would have to be loaded first."""
        settings = self.hosts_file.read_bytes() if self.hosts_file.is_file() else b""
        if b"fabric = ofi" not in settings or not NO_KALLSYMS.exists() or build_setting("SANITIZE"):
            return None
        return {**os.environ, "LD_PRELOAD": str(NO_KALLSYMS)}

    def _daemon(self) -> "subprocess.Popen[bytes]":
        assert self._process is not None, f"member {self.index} is not running"
        return self._process

    def _catches_sigterm(self) -> bool:
        """Before this, the signal would end the process rather than stop the daemon."""
        self.check_alive()
        caught = Path(f"/proc/{self.pid}/status").read_text().split("SigCgt:")[1].split()[0]
        return bool(int(caught, 16) >> (signal.SIGTERM - 1) & 1)
