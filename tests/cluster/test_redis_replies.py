"""The same commands go to Baton and to redis-server, and the replies must be the same."""

import contextlib
import shlex
import shutil
import socket
import subprocess

import pytest

from ports import PortBlock
from programs import tethered, wait_until
from resp import Client, Error, encode, pairs

# Explicit ids make the two streams equal.
FILL = r"""
XADD log 1-0 data one
XADD log 2 name value other "" name again
xadd log NOMKSTREAM 3-* data three
XADD log 4-0 DATA four
XADD log 5-0 data ""
XADD log 6-0 data six data seven
"""

READS = """
XLEN log
XRANGE log - +
XRANGE log 2 4
XRANGE log 2-0 4-0
XRANGE log 2-1 4-1
XRANGE log (2 (4
XRANGE log (2-0 (4-0
XRANGE log (0 (4-1 COUNT 2
XRANGE log 0 99 count 1 COUNT 3
XRANGE log - + COUNT 0
XRANGE log - + COUNT -1
XRANGE log 4 2
XRANGE log + -
XRANGE log + +
XRANGE log - -
XRANGE log 7 +
XRANGE log 18446744073709551615-1 +
XREVRANGE log + -
XREVRANGE log + - COUNT 1
XREVRANGE log (5-0 (1-0 COUNT 9
XREVRANGE log 2 4
XREAD STREAMS log 0
XREAD COUNT 2 STREAMS log 1-0
XREAD COUNT 0 STREAMS log 3-7
XREAD COUNT -1 BLOCK 0 STREAMS log 4
XREAD STREAMS log 6-0
XREAD STREAMS log 18446744073709551615-0
XREAD STREAMS log $
XREAD BLOCK 1 STREAMS log $
XREAD BLOCK 1 STREAMS log 18446744073709551615
"""

MISTAKES = """
XADD log
XADD log * data
XADD log * a b c
XADD log 6-0 a b
XADD log 1 a b
XADD log 0-0 a b
XADD log seven a b
XADD log 7- a b
XADD log MAXLEN x * a b
XADD log MAXLEN -1 * a b
XADD log MAXLEN 1 MINID 1 * a b
XADD log MAXLEN 1 LIMIT 1 * a b
XADD log LIMIT 1 * a b
XADD log MAXLEN ~ 1 LIMIT -1 * a b
XADD log MINID x * a b
XADD log NOMKSTREAM MAXLEN 5
XRANGE log -
XRANGE log x +
XRANGE log (- +
XRANGE log - (0-0
XRANGE log (18446744073709551615-18446744073709551615 +
XRANGE log 18446744073709551616 +
XRANGE log - + COUNT
XRANGE log - + COUNT x
XRANGE log - + LIMIT 1
XREAD STREAMS log
XREAD COUNT 1 STREAMS log
XREAD COUNT 1 STREAMS
XREAD COUNT 1 BLOCK 1
XREAD COUNT x STREAMS log 0
XREAD BLOCK x STREAMS log 0
XREAD BLOCK -1 STREAMS log 0
XREAD WAIT 1 STREAMS log 0
XREAD STREAMS log -
XLEN
XLEN log log
XTRIM log MAXLEN
XTRIM log SIZE 1
XTRIM log MAXLEN 1 more
XTRIM log LIMIT 0
XINFO
XINFO STREAM
"""

TRANSACTIONS = """
EXEC
DISCARD
MULTI
EXEC
MULTI
XADD log 7-0 data seven
MULTI
XADD log 8-0 a b c d
EXEC
MULTI
XADD log 9-0 data discarded
DISCARD
MULTI
XADD log 9-0 data aborted
XADD log
XADD log 10-0 data aborted
EXEC
MULTI
XADD log 9-0 a b
EXEC
XRANGE log 7 +
"""

MIXED_TRANSACTIONS = """
MULTI
XLEN log
XADD log 12-0 a b
XLEN log
XREVRANGE log + - COUNT 1
XREAD BLOCK 0 STREAMS log 12
XREAD BLOCK 0 STREAMS log $
XRANGE log x +
PING
XADD log 13-0 c d
XADD log 14-0 e f
XREAD STREAMS log 12
ECHO "two words"
EXEC
MULTI
XRANGE log - +
XADD log MAXLEN 3 15-0 g h
XRANGE log - +
XADD log 16-0 i j
XLEN log
XTRIM log MAXLEN 2
XRANGE log - +
XADD log 17-0 k l
XTRIM log MINID 17
XLEN log
EXEC
MULTI
XADD log MAXLEN 1 18-0 m n
XADD log 19-0 o p
EXEC
MULTI
XLEN log
XRANGE log - +
EXEC
MULTI
XADD log 20-0 never appended
XLEN
EXEC
MULTI
XTRIM log MAXLEN 0
DISCARD
XRANGE log - +
"""

TRIMS = """
XTRIM log MAXLEN 100
XTRIM log MAXLEN = 8
XTRIM log MINID 3
XTRIM log MINID 3-1
XTRIM log MINID 1
XLEN log
XRANGE log - + COUNT 2
XRANGE log 1 5
XREVRANGE log + -
XREAD COUNT 1 STREAMS log 0
XREAD COUNT 1 STREAMS log 3
XADD log MAXLEN 5 10-0 a b
XLEN log
XADD log MINID 9 11-0 a b
XRANGE log - +
"""

EMPTYING = """
XTRIM log MINID 20
XLEN log
XRANGE log - +
XREVRANGE log + -
XREAD STREAMS log 0
"""

MONITORING = """
XINFO GROUPS log
XINFO GROUPS
XINFO CONSUMERS log group
XINFO CONSUMERS log
TYPE log
TYPE other
EXISTS log other log
TTL log
PTTL other
DBSIZE
KEYS *
KEYS l?[a-g]
KEYS x*
SCAN 0
SCAN 0 MATCH l* COUNT 1000 TYPE stream
SCAN 0 MATCH x*
SCAN 0 TYPE hash
SCAN x
SCAN 0 COUNT 0
SCAN 0 COUNT x
SCAN 0 MATCH
SCAN 0 SORT 1
MEMORY USAGE other
SLOWLOG LEN
SLOWLOG GET 1
LATENCY LATEST
LATENCY HISTOGRAM
CONFIG GET sav?
"""

GREETINGS = """
PING
PING text
PING a b
ECHO text
SELECT 0
SELECT 99
SELECT x
CLIENT GETNAME
CLIENT SETNAME me
CLIENT SETNAME "a b"
CLIENT GETNAME
CLIENT SETNAME
AUTH nobody word
AUTH a b c
HELLO 4
HELLO x
HELLO 3 AUTH default
CONFIG GET save
CONFIG GET nothing
UNSUBSCRIBE
SUBSCRIBE +switch-master
SUBSCRIBE +switch-master
PSUBSCRIBE *
PING
PING text
UNSUBSCRIBE other
UNSUBSCRIBE
PUNSUBSCRIBE *
PING
QUIT
"""


@pytest.fixture
def redis_port(tmp_path):
    # Debian's redis-tools has the server too, without a service: the name chooses what it does.
    program = shutil.which("redis-server") or shutil.which("redis-check-rdb")
    if program is None:
        pytest.skip("redis-tools is missing")
    link = tmp_path / "redis-server"
    link.symlink_to(program)
    with contextlib.closing(PortBlock()) as ports:
        port = ports.member_port(0)
        command = [link, "--bind", "127.0.0.1", "--port", port, "--save", "",
                   "--slowlog-log-slower-than", -1, "--latency-tracking", "no"]
        server = subprocess.Popen(tethered(command), cwd=tmp_path, stdout=subprocess.DEVNULL)
        try:
            wait_until(lambda: listens(port), "redis-server to listen")
            yield port
        finally:
            server.kill()
            server.wait()


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def essence(reply):
    """Later releases of Redis word this error differently."""
    unbalanced = isinstance(reply, Error) and reply.text.startswith("ERR Unbalanced")
    return Error("ERR Unbalanced") if unbalanced else reply


def compare(baton, redis, script):
    commands = [shlex.split(line) for line in script.strip().splitlines()]
    replies = zip(commands, baton.pipeline(commands), redis.pipeline(commands))
    assert [row for row in replies if essence(row[1]) != essence(row[2])] == []


def compare_info(baton, redis):
    ours, theirs = (pairs(client("XINFO", "STREAM", "log")) for client in (baton, redis))
    assert list(ours) == [name for name in theirs if name in ours] and len(ours) == 10
    assert {name for name in ours if ours[name] != theirs[name]} <= {"radix-tree-keys",
                                                                     "radix-tree-nodes"}


@pytest.mark.parametrize("version", [2, pytest.param(3, marks=pytest.mark.threads)])
def test_replies_match(cluster, redis_port, version):
    baton, redis = Client(cluster.followers()[0]), Client(redis_port)
    ours, theirs = baton("HELLO", version), redis("HELLO", version)
    assert type(ours) is type(theirs) and list(pairs(ours)) == list(pairs(theirs))
    assert pairs(ours)["proto"] == version
    for script in (FILL, READS, MISTAKES, MONITORING, TRANSACTIONS,
                   TRIMS, MIXED_TRANSACTIONS, EMPTYING):
        compare(baton, redis, script)
        compare_info(baton, redis)
    compare(baton, redis, GREETINGS)
    assert baton.is_closed()


RAW_REQUESTS = [
    b"PING\r\n",
    b"\r\n\n  ping   \n",
    b"*0\r\n*-1\r\nPING\r\n",
    b'ECHO "a\\x41\\n\\" \\q"\r\n',
    b"ECHO 'a\\'b\\n'\r\n",
    b'ECHO a"b c"\r\n',
    b'ECHO ""\r\n',
    b'ECHO "open\r\n',
    b'ECHO "a"b\r\n',
    b"*x\r\n",
    b"*1\r\n$x\r\n",
    b"*1\r\n$-1\r\n",
    encode("ECHO", bytes(range(256))),
]


def test_inline_and_broken_requests_match(make_cluster, redis_port):
    member = make_cluster(1).members[0]
    for request in RAW_REQUESTS:
        replies = []
        for client in (Client(member), Client(redis_port)):
            client.socket.sendall(request)
            reply = client.receive()
            replies.append((reply, isinstance(reply, Error) and client.is_closed()))
        assert replies[0] == replies[1], request
