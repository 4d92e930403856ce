"""Appends each line of standard input exactly once, whichever members fail, and prints its id.

Usage: python3 producer.py HOST:PORT...   (the members' client ports)
"""

import sys
import time
import uuid

import redis

STREAM = "log"
PATIENCE_SECONDS = 60


def append(log: "redis.Redis[bytes]", producer: str, number: int, line: bytes) -> bytes:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while True:
        try:
            # With IDMP it is safe to try again: an entry that is already in the log keeps its id.
            return bytes(log.execute_command("XADD", STREAM, "IDMP", producer, number,
                                             "*", "data", line))
        except redis.RedisError as error:
            refused = isinstance(error, redis.ResponseError) and not str(error).startswith(
                ("NOQUORUM", "UNCERTAIN"))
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
    for number, line in enumerate(sys.stdin.buffer):
        print(append(log, producer, number, line.removesuffix(b"\n")).decode(), flush=True)


if __name__ == "__main__":
    main()
