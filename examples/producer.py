"""Appends each line of standard input exactly once, whichever members fail, and prints its id.

Usage: python3 producer.py HOST:PORT...   (the members' client ports)

To log in, set BATON_USER and BATON_PASSWORD. For TLS, name the members' authority in BATON_TLS_CA.
"""

import sys
import time
import uuid
from typing import Any

from connection import STREAM, Connection

PATIENCE_SECONDS = 60


def insist(connection: Connection, *command: object) -> Any:
    return connection.insist(lambda log: log.execute_command(*command), PATIENCE_SECONDS)


def main() -> None:
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    connection = Connection(sys.argv[1:])
    producer = str(uuid.uuid4())
    last_id, stale_at = b"", 0.0
    for number, line in enumerate(sys.stdin.buffer):
        if time.monotonic() >= stale_at:
            last_id = insist(connection, "XINFO STREAM", STREAM)["last-generated-id"]
        # With IDMP it is safe to try again: an entry that is already in the log keeps its id. SINCE
        # says how far back that could be, so a cluster that has forgotten it says UNCERTAIN.
        began = time.monotonic()
        last_id = insist(connection, "BATON.XADD", STREAM, "SINCE", last_id, "IDMP", producer,
                         number, "*", "data", line.removesuffix(b"\n"))
        stale_at = began + 0.1
        print(last_id.decode(), flush=True)


if __name__ == "__main__":
    main()
