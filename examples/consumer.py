"""Prints every entry once and in order, and waits for more, whichever members fail.

Usage: python3 consumer.py HOST:PORT...   (the members' client ports)

To log in, set BATON_USER and BATON_PASSWORD. For TLS, name the members' authority in BATON_TLS_CA.
"""

import math
import sys
from typing import Any

import redis

from connection import STREAM, Connection

# A member may answer 100 ms later than this, and that must still be within REPLY_SECONDS.
BLOCK_MILLISECONDS = 100


def read_after(log: "redis.Redis[bytes]", position: bytes) -> list[Any]:
    """On one connection, so that both replies come from one cluster."""
    batch = log.pipeline(transaction=False)
    batch.xread({STREAM: position}, count=1000, block=BLOCK_MILLISECONDS)
    batch.execute_command("BATON.CLUSTERID")  # type: ignore[no-untyped-call]
    replies = batch.execute(raise_on_error=False)
    for reply in replies:
        if isinstance(reply, redis.RedisError):
            raise reply
    return replies


def main() -> None:
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    connection = Connection(sys.argv[1:])
    # An id means the same on every member, and no recovery gives it to another entry. But a new
    # cluster counts from 1-0 again. Store both of these with your results, to resume later.
    position, cluster = b"0", None
    while True:
        # It exits on TRIMMED or REPLACED: entries were missed, or some that were printed are lost.
        streams, answering = connection.insist(lambda log: read_after(log, position), math.inf)
        if cluster not in (None, answering):
            sys.exit("REPLACED log replaced: the cluster is a new one")
        for _, entries in streams:
            cluster = answering
            for position, fields in entries:
                sys.stdout.buffer.write(b"%s %s\n" % (position, b" ".join(fields.values())))
        sys.stdout.flush()


if __name__ == "__main__":
    main()
