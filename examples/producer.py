"""Appends each line of standard input exactly once, whichever members fail, and prints its id.

Usage: python3 producer.py HOST:PORT...   (the members' client ports)
"""

import sys
import time
import uuid
from typing import Any

import redis

STREAM = "log"
PATIENCE_SECONDS = 60


def insist(log: "redis.Redis[bytes]", *command: object) -> Any:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while True:
        try:
            return log.execute_command(*command)
        except redis.RedisError as error:
            refused = isinstance(error, redis.ResponseError) and not str(error).startswith(
                ("NOQUORUM", "UNCERTAIN", "UNAVAILABLE", "FORKED"))
            if refused or time.monotonic() > deadline:
                raise
            log.connection_pool.disconnect()
            time.sleep(0.05)


def main() -> None:
    members = [(host, int(port)) for host, _, port in (a.rpartition(":") for a in sys.argv[1:])]
    if not members:
        sys.exit(__doc__)
    sentinel = redis.Sentinel(members, socket_timeout=10, sentinel_kwargs={"socket_timeout": 1})
    log = sentinel.master_for(STREAM)
    producer = str(uuid.uuid4())
    last_id, stale_at = b"", 0.0
    for number, line in enumerate(sys.stdin.buffer):
        if time.monotonic() >= stale_at:
            last_id = insist(log, "XINFO STREAM", STREAM)["last-generated-id"]
        # With IDMP it is safe to try again: an entry that is already in the log keeps its id. SINCE
        # says how far back that could be, so a cluster that has forgotten it says UNCERTAIN.
        began = time.monotonic()
        last_id = insist(log, "BATON.XADD", STREAM, "SINCE", last_id, "IDMP", producer, number,
                         "*", "data", line.removesuffix(b"\n"))
        stale_at = began + 0.1
        print(last_id.decode(), flush=True)


if __name__ == "__main__":
    main()
