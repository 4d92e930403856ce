"""What tests can do on a host. A kind of host only has to supply shells."""

import contextlib
import secrets
import shlex
import signal
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import TypeVar

from .errors import LabError
from .shell import Shell

# Emulated guests on a busy machine are slow. This only bounds how long a failing test takes.
PATIENCE_S = 60.0

T = TypeVar("T")

# Not command lines: reading one blocks for as long as its process is stuck with its memory locked.
LIST_THREADS = "ps -e -L -o pid,tid,stat,time,wchan:32,comm"


def wait_until(condition: Callable[[], T | None], what: str, timeout: float = PATIENCE_S) -> T:
    """Polls until the condition gives something true, and returns that."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise LabError(f"waited {timeout:.0f} s for {what}")
        time.sleep(0.05)
    return result


class Process:
    """A program on a host. Its standard output and error come as one stream."""

    def __init__(self, host: "Host", shell: Shell, words: Sequence[str]) -> None:
        self.host = host
        self.status: int | None = None
        self._command = shlex.join(words)
        self._shell = shell
        self._lines: list[str] = []
        self._unread = 0
        self._end_mark = secrets.token_hex(8)
        shell.send(f"(read -r pid _ </proc/self/stat; echo $pid; exec {self._command} 2>&1); "
                   f"echo {self._end_mark} $?")
        self.pid = int(self.read_line())
        self._lines.clear()
        self._unread = 0

    def write_line(self, line: str) -> None:
        if not self.running():  # or the shell would take the line for a command
            raise LabError(self._describe(f"ended with status {self.status}"))
        self._shell.send(line)

    def read_line(self, timeout: float = PATIENCE_S) -> str:
        while self._unread == len(self._lines):
            if self._await(timeout) is None:
                raise LabError(self._describe(f"ended with status {self.status}"))
        self._unread += 1
        return self._lines[self._unread - 1].rstrip("\n")

    def output(self) -> str:
        """All that it has printed so far."""
        with contextlib.suppress(TimeoutError):
            while self._receive(0) is not None:
                pass
        return "".join(self._lines)

    def running(self) -> bool:
        self.output()
        return self.status is None

    def wait(self, timeout: float = PATIENCE_S) -> int:
        deadline = time.monotonic() + timeout
        while self.status is None:
            self._await(deadline - time.monotonic())
        return self.status

    def signal(self, number: signal.Signals) -> None:
        self.host.run(f"kill -{number.value} {self.pid}")

    def freeze(self) -> None:
        """Sends SIGSTOP, and returns once every thread has stopped."""
        self.host.run(f"kill -STOP {self.pid}; "
                      f"while grep -q '^State:.[^T]' /proc/{self.pid}/task/*/status; do :; done")

    def thaw(self) -> None:
        self.signal(signal.SIGCONT)

    def kill(self) -> None:
        if self.running():
            self.host.run(f"kill -KILL {self.pid} || true")
            self.wait()

    def _await(self, timeout: float) -> str | None:
        try:
            return self._receive(timeout)
        except TimeoutError:
            raise LabError(self._describe("took too long")) from None

    def _receive(self, timeout: float) -> str | None:
        """Notes and gives one more line, or None once the program has ended."""
        if self.status is not None:
            return None
        line = self._shell.receive(timeout)
        if line is None:
            self.status = -signal.SIGKILL
            return None
        text, mark, status = line.partition(self._end_mark)
        if text:
            self._lines.append(text)
        if not mark:
            return text
        self.status = int(status)
        self.host.release(self._shell)
        return None

    def _describe(self, problem: str) -> str:
        return f"on {self.host.address}, {self._command} {problem}:\n{''.join(self._lines[-40:])}"


class Host(ABC):
    """A machine with an RDMA device at `address`, which sees the build folder at our own path."""

    def __init__(self, address: str) -> None:
        self.address = address
        self._idle: list[Shell] = []
        self._started: list[Process] = []
        self._folders: list[str] = []

    @abstractmethod
    def _open_shell(self) -> Shell:
        """One more shell, with as much locked memory as the host allows."""

    def start(self, words: Sequence[str]) -> Process:
        """Starts a program in the background. tidy() ends it at the latest."""
        process = Process(self, self._idle.pop() if self._idle else self._open_shell(), words)
        self._started.append(process)
        return process

    def attempt(self, command: str | Sequence[str], timeout: float = PATIENCE_S) -> tuple[int, str]:
        """Runs a shell script or a list of words, and gives its status and output."""
        words = ["sh", "-c", command] if isinstance(command, str) else command
        process = self.start(["timeout", "-s", "KILL", f"{timeout:.0f}", *words])
        status = process.wait(timeout + 10)
        self._started.remove(process)
        return status, process.output()

    def run(self, command: str | Sequence[str], timeout: float = PATIENCE_S) -> str:
        """As attempt(), for a command that has to succeed."""
        status, output = self.attempt(command, timeout)
        if status != 0:
            raise LabError(f"on {self.address}, {command} gave status {status}:\n{output[-4000:]}")
        return output

    def write_file(self, path: str, text: str) -> None:
        """The text must end with a newline."""
        copy = self.start(["sh", "-c", f"exec head -c {len(text.encode())} >{shlex.quote(path)}"])
        copy.write_line(text.removesuffix("\n"))
        if copy.wait() != 0:
            raise LabError(f"on {self.address}, cannot write {path}: {copy.output()}")

    def make_folder(self, path: str) -> None:
        """Makes a new private folder, which tidy() removes."""
        self.run(["mkdir", "-m", "700", path])
        self._folders.append(path)

    def examine(self) -> str:
        """What each thread waits for, to explain a hang. The host may be past answering."""
        try:
            return f"threads on {self.address}:\n{self.run(LIST_THREADS, timeout=20)}"
        except LabError as error:
            return f"cannot list the threads on {self.address}: {error}"

    def tidy(self) -> None:
        """Ends what start() started, and removes what make_folder() made."""
        while self._started:
            self._started.pop().kill()
        if self._folders:
            self.run(["rm", "-rf", *self._folders])
            self._folders.clear()

    def release(self, shell: Shell) -> None:
        """Takes back the shell of a process that has ended."""
        self._idle.append(shell)
