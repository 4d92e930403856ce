"""Debian's etcd, alone on loopback, as the control for what Baton answers."""

import contextlib
import http.client
import subprocess
import tempfile
from typing import Iterator

from monitoring import need_program
from ports import PortBlock
from programs import PATIENCE, tethered, wait_until


def _is_healthy(port: int) -> bool:
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=PATIENCE)
    with contextlib.closing(connection), contextlib.suppress(ConnectionError):
        connection.request("GET", "/health")
        return connection.getresponse().status == 200
    return False


@contextlib.contextmanager
def running_etcd(*options: str) -> Iterator[str]:
    """Gives its endpoint, once it serves. Its elections are short, so it grants leases of 1 s."""
    with contextlib.ExitStack() as cleanup:
        port = cleanup.enter_context(contextlib.closing(PortBlock())).member_port(0)
        folder = cleanup.enter_context(
            tempfile.TemporaryDirectory(prefix="baton-test-", dir="/dev/shm"))
        clients, peers = f"http://127.0.0.1:{port}", f"http://127.0.0.1:{port + 1}"
        process = subprocess.Popen(tethered([
            need_program("etcd"), f"--data-dir={folder}", "--logger=zap", "--log-level=error",
            f"--listen-client-urls={clients}", f"--advertise-client-urls={clients}",
            f"--listen-peer-urls={peers}", f"--initial-advertise-peer-urls={peers}",
            f"--initial-cluster=default={peers}", "--heartbeat-interval=10",
            "--election-timeout=100", *options]), stdin=subprocess.DEVNULL)
        cleanup.callback(process.wait)
        cleanup.callback(process.kill)

        def serves() -> bool:
            assert process.poll() is None, f"etcd exited with status {process.returncode}"
            return _is_healthy(port)

        wait_until(serves, "etcd to serve")
        yield f"127.0.0.1:{port}"
