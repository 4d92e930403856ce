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
    # An id means the same on every member, and no recovery gives it to another entry. But a new
    # cluster counts from 1-0 again. Store both of these with your results, to resume later.
    position, cluster = b"0", None
    while True:
        try:
            # One connection, so that both replies come from one cluster.
            batch = log.pipeline(transaction=False)
            batch.xread({STREAM: position}, count=1000, block=2000)
            batch.execute_command("BATON.CLUSTERID")  # type: ignore[no-untyped-call]
            streams, answering = batch.execute(raise_on_error=False)
            for reply in (streams, answering):
                if isinstance(reply, redis.RedisError):
                    raise reply
        except redis.RedisError as error:
            # Entries were missed, or some that were printed are lost. No retry can mend that.
            if str(error).startswith(("TRIMMED", "REPLACED")):
                sys.exit(str(error))
            print(f"trying again: {error}", file=sys.stderr)
            log.connection_pool.disconnect()
            time.sleep(0.05)
            continue
        if cluster not in (None, answering):
            sys.exit("REPLACED log replaced: the cluster is a new one")
        for _, entries in streams:
            cluster = answering
            for position, fields in entries:
                sys.stdout.buffer.write(b"%s %s\n" % (position, b" ".join(fields.values())))
        sys.stdout.flush()


if __name__ == "__main__":
    main()
