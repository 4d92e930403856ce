"""libraft, Redis and NATS JetStream, each set up to be as fast as it can."""

import contextlib
import json
import socket
from functools import partial
from pathlib import Path
from typing import Iterator, Optional

from ports import PortBlock
from programs import run
from rig import TMPFS, Load, Rig, Row, drive, scratch
from servers import THREE, Servers, open_servers
from systems import SLEEP_OR_SPIN, System, windows


def run_libraft(parent: Path, **settings: object) -> Row:
    with scratch(parent) as folder, contextlib.closing(PortBlock()) as ports:
        return drive("libraft", folder=folder, port=ports.member_port(0), **settings)


def start_libraft(rig: Rig, on_disk: bool = False) -> "contextlib.nullcontext[Load]":
    """Its driver is the leader, so each round has a cluster of its own."""
    return contextlib.nullcontext(partial(run_libraft, rig.disk if on_disk else TMPFS))


@contextlib.contextmanager
def start_redis(rig: Rig) -> Iterator[Load]:
    """It writes no files at all."""
    with open_servers() as servers:
        for index in THREE:
            servers.start(index, "usr/bin/redis-server", [
                "--bind", "127.0.0.1", "--port", servers.port(index), "--save", "",
                "--appendonly", "no", "--dbfilename", f"{index}.rdb",
                "--repl-diskless-sync", "no", "--client-output-buffer-limit", "replica 0 0 0",
                *(["--replicaof", "127.0.0.1", servers.port(0)] if index > 0 else [])])
        info = ["redis-cli", "-h", "127.0.0.1", "-p", servers.port(0), "INFO", "replication"]
        servers.wait(lambda: str(run(*info, status=None).stdout).count("state=online") == 2,
                     "both replicas")
        yield partial(drive, "redis", port=servers.port(0), wait=1)


def ask_jetstream(port: int, subject: str, body: str) -> Row:
    with socket.create_connection(("127.0.0.1", port), timeout=0.5) as connection:
        connection.sendall(f'CONNECT {{"verbose":false}}\r\nSUB reply 1\r\n'
                           f"PUB $JS.API.{subject} reply {len(body)}\r\n{body}\r\n".encode())
        with connection.makefile() as lines:
            return next((dict(json.loads(line)) for line in lines if line.startswith("{")), {})


def stream_leader(servers: Servers) -> Optional[str]:
    """Makes the stream unless it exists, and names its leader once both replicas follow."""
    stream = {"name": "log", "subjects": ["log"], "num_replicas": 3, "storage": "memory"}
    info = ask_jetstream(servers.port(0), "STREAM.INFO.log", "")
    if "error" in info:
        info = ask_jetstream(servers.port(0), "STREAM.CREATE.log", json.dumps(stream))
    cluster = info.get("cluster", {})
    following = [replica["current"] for replica in cluster.get("replicas", [])]
    return cluster.get("leader") if following == [True, True] else None


@contextlib.contextmanager
def start_nats(rig: Rig) -> Iterator[Load]:
    """The stream is kept in memory, and the client talks to its leader."""
    with open_servers() as servers:
        for index in THREE:
            file = servers.folder / f"{index}.conf"
            file.write_text(json.dumps({
                "server_name": f"n{index}", "listen": f"127.0.0.1:{servers.port(index)}",
                "max_payload": 8 << 20, "jetstream": {"store_dir": f"{servers.folder}/{index}"},
                "cluster": {"name": "bench", "listen": f"127.0.0.1:{servers.port(index) + 1}",
                            "routes": [f"nats://127.0.0.1:{servers.port(other) + 1}"
                                       for other in THREE if other != index]}}, indent=1))
            servers.start(index, "usr/sbin/nats-server", ["-c", file])
        leader = servers.wait(lambda: stream_leader(servers), "a stream with three replicas")
        yield partial(drive, "nats", port=servers.port(int(leader[1:])))


LIBRAFT_PIPELINES = windows((1024, 256), (4096, 1024), (4096, 4096))
LIBRAFT = System("libraft", start_libraft, SLEEP_OR_SPIN, LIBRAFT_PIPELINES)
LIBRAFT_DISK = System("libraft disk", partial(start_libraft, on_disk=True), SLEEP_OR_SPIN,
                      LIBRAFT_PIPELINES)
REDIS = System("Redis with WAIT", start_redis, SLEEP_OR_SPIN,
               [*windows((1024, 256), (4096, 2048)), *windows((1024, 512), clients=4)])
NATS = System("NATS JetStream", start_nats, SLEEP_OR_SPIN, windows((1024, 256), (4096, 1024)))
