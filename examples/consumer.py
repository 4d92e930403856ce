"""Prints every entry once and in order, and waits for more, whichever members fail.

Usage: python3 consumer.py HOST:PORT...   (the members' client ports)
"""

import sys
import time

import redis

STREAM = "log"


def main() -> None:
    members = [(host, int(port)) for host, _, port in (a.rpartition(":") for a in sys.argv[1:])]
    if not members:
        sys.exit(__doc__)
    sentinel = redis.Sentinel(members, socket_timeout=10, sentinel_kwargs={"socket_timeout": 1})
    log = sentinel.master_for(STREAM)
    # An id means the same on every member. Store it with your results to resume after a restart.
    position = b"0"
    while True:
        try:
            streams = log.xread({STREAM: position}, count=1000, block=2000)
        except redis.RedisError as error:
            # TRIMMED means that entries were missed, which no retry can mend.
            if isinstance(error, redis.ResponseError) and str(error).startswith("TRIMMED"):
                raise
            print(f"trying again: {error}", file=sys.stderr)
            log.connection_pool.disconnect()
            time.sleep(0.05)
            continue
        for _, entries in streams:
            for position, fields in entries:
                sys.stdout.buffer.write(b"%s %s\n" % (position, b" ".join(fields.values())))
        sys.stdout.flush()


if __name__ == "__main__":
    main()
