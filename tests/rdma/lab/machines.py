"""Real hosts: this one, and others reached by ssh."""

import contextlib
import socket
import subprocess
from collections.abc import Iterator

from .host import Host
from .shell import Shell


class Machine(Host):
    def __init__(self, address: str) -> None:
        super().__init__(address)
        self._shells: list[tuple[Shell, subprocess.Popen[bytes]]] = []

    def close(self) -> None:
        try:
            self.tidy()
        finally:
            for shell, carrier in self._shells:
                shell.close()
                carrier.kill()
                carrier.wait()

    def _open_shell(self) -> Shell:
        ssh = ["ssh", "-T", "-o", "BatchMode=yes", "-o", "ConnectTimeout=10", self.address]
        words = ["sh"] if _is_local(self.address) else [*ssh, "sh"]
        ours, theirs = socket.socketpair()
        with theirs:
            # In a session of its own, so that after Ctrl-C it is still there to tidy up.
            carrier = subprocess.Popen(words, stdin=theirs.fileno(), stdout=theirs.fileno(),
                                       start_new_session=True)
        shell = Shell(ours)
        self._shells.append((shell, carrier))
        shell.send('exec 2>/dev/null; ulimit -l "$(ulimit -H -l)"')
        return shell


@contextlib.contextmanager
def reach_machines(addresses: list[str]) -> Iterator[list[Machine]]:
    with contextlib.ExitStack() as stack:
        yield [stack.enter_context(contextlib.closing(Machine(address))) for address in addresses]


def _is_local(address: str) -> bool:
    family, kind, _, _, place = socket.getaddrinfo(address, 0, type=socket.SOCK_STREAM)[0]
    with socket.socket(family, kind) as trial:
        try:
            trial.bind(place)
        except OSError:
            return False
    return True
