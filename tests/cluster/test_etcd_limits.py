"""Bad and greedy clients of etcd's API get errors, reach no log, and hold up no others."""

import contextlib
import itertools
import os
import struct

import grpc
import pytest

import http2
from etcd_client import Client, endpoint, message, refusal, request_for
from logins import add_user, dial
from monitoring import metrics

KIB, MIB = 1 << 10, 1 << 20
TOO_MANY = ("INVALID_ARGUMENT", "etcdserver: too many operations in txn request")
TOO_LARGE = ("INVALID_ARGUMENT", "etcdserver: request is too large")
WATCH = "/etcdserverpb.Watch/Watch"


@pytest.fixture
def lone(make_cluster):
    return make_cluster(1)


@pytest.fixture
def client(lone):
    with Client(endpoint(lone.members[0])) as made:
        yield made


def field(number, payload):
    length, prefix = len(payload), b""
    while length > 127:
        prefix, length = prefix + bytes([length & 127 | 128]), length >> 7
    return bytes([number << 3 | 2]) + prefix + bytes([length]) + payload


def nested(depth):
    txn = message("TxnRequest", success=[{"request_put": {"key": b"k"}}]).SerializeToString()
    for _ in range(depth - 1):
        txn = field(2, field(4, txn))
    return txn


def puts(count, prefix=b"k"):
    return [{"request_put": {"key": b"%s%d" % (prefix, n)}} for n in range(count)]


def test_bad_requests_get_their_errors_and_never_reach_the_log(lone, client):
    wide = [{"request_txn": {"success": puts(128, b"%d/" % n)}} for n in range(8)]
    for method, request, expected in [
        ("Txn", nested(17), TOO_MANY),
        ("Txn", nested(10000), TOO_MANY),
        ("Txn", request_for("Txn", success=puts(129)), TOO_MANY),
        ("Txn", request_for("Txn", success=wide), TOO_MANY),
        ("Txn", field(2, b"") * 500000, TOO_MANY),
        ("Txn", request_for("Txn", success=puts(1) * 2), "duplicate key"),
        ("Txn", request_for("Txn", compare=[{"key": b"k", "target": "VALUE", "version": 1}]),
         "target is not the field that it sets"),
        ("Txn", request_for("Txn", compare=[{"key": b"k", "target": "MOD", "value": b"12345678"}]),
         "target is not the field that it sets"),
        ("Txn", request_for("Txn", compare=[{"key": b"k", "result": 260}]),
         "result has the unknown value 260"),
        ("Txn", field(2, field(2, field(1, b"k")) * 2), "a part twice"),
        ("Range", request_for("Range", key=b"k", sort_target=-1), "unknown value -1"),
        ("Put", request_for("Put", key=b"k", value=bytes(3 * MIB // 2)), TOO_LARGE),
        ("Put", request_for("Put", key=bytes(128 * KIB + 1)), TOO_LARGE),
        ("Put", request_for("Put", key=b"k", value=bytes(3 * MIB)),
         ("RESOURCE_EXHAUSTED", "grpc: received message larger than max (3145736 vs. 2097152)")),
        ("Put", b"\x0a\x05k", "not well-formed protobuf"),
        ("Put", b"\x08\x01", "not well-formed protobuf"),
        ("Lock", request_for("Lock", name=bytes(200 * KIB), lease=7), ("UNKNOWN", TOO_LARGE[1])),
    ]:
        code, text = refusal(client.call, method, request)
        if isinstance(expected, str):
            assert code == "INVALID_ARGUMENT" and expected in text
        else:
            assert (code, text) == expected
    assert not lone.baton_json("machine", "list")["machines"]  # a first command adds the store
    assert client.call("Txn", nested(16)).header.revision == 2
    assert lone.baton_json("machine", "list")["machines"]
    assert client.call("Put", key=bytes(128 * KIB), value=bytes(MIB)).header.revision == 3


def test_what_is_not_grpc_is_refused(lone, client):
    unknown = client.channel.unary_unary("/etcdserverpb.KV/Append")
    assert refusal(unknown, b"")[0] == "UNIMPLEMENTED"
    put = client.channel.unary_unary("/etcdserverpb.KV/Put")
    request = request_for("Put", key=b"k", value=bytes(KIB)).SerializeToString()
    assert "compressed" in refusal(put, request, compression=grpc.Compression.Gzip)[1]
    assert "web pages" in refusal(put, request, metadata=[("origin", "http://localhost")])[1]
    with http2.connect(lone.members[0]) as connection:
        connection.sendall(http2.frame(http2.DATA, 0, 0, b"on no stream"))
        assert list(http2.frames(connection))[-1].kind == http2.GOAWAY
    assert client.call("Range", key=b"k").count == 0


def test_a_full_store_raises_the_alarm_until_there_is_room(make_cluster):
    with Client(endpoint(make_cluster(1, kv_limit="1MiB").members[0])) as client:
        with pytest.raises(grpc.RpcError, match="mvcc: database space exceeded"):
            for n in range(200):
                client.call("Put", key=b"k%d" % n, value=bytes(8 * KIB))
        assert [alarm.alarm for alarm in client.call("Alarm").alarms] == [1]
        assert "ends by itself" in refusal(client.call, "Alarm", action="DEACTIVATE")[1]
        deleted = client.call("DeleteRange", key=b"k", range_end=b"l")
        with contextlib.suppress(grpc.RpcError):  # the leader may have been quicker
            client.call("Compact", revision=deleted.header.revision)
        assert not client.call("Alarm").alarms
        client.call("Put", key=b"k", value=bytes(8 * KIB))


def test_streams_beyond_the_limit_are_refused(lone, client):
    with http2.connect(lone.members[0]) as connection:
        connection.sendall(b"".join(http2.headers(2 * n + 1, WATCH) for n in range(8193)))
        refused = next(frame for frame in http2.frames(connection) if frame.kind == http2.RESET)
        assert refused.stream == 2 * 8192 + 1
        assert client.call("Put", key=b"k").header.revision == 2


def test_a_flood_of_resets_ends_its_connection(lone, client):
    create = request_for("Watch", create_request={"key": b"k"}).SerializeToString()
    flood = b"".join(http2.headers(n, WATCH) + http2.data(n, create) + http2.reset(n)
                     for n in range(1, 80000, 2))
    with http2.connect(lone.members[0]) as connection:
        with pytest.raises(ConnectionError):
            connection.sendall(flood)
            if any(frame.kind == http2.GOAWAY for frame in http2.frames(connection)):
                raise ConnectionError
    assert client.call("Put", key=b"k").header.revision == 2


def test_a_watcher_that_does_not_read_costs_little_and_misses_nothing(lone, client):
    create = request_for("Watch", create_request={"key": b"k"}).SerializeToString()
    with http2.connect(lone.members[0]) as connection:
        arriving = http2.frames(connection)
        connection.sendall(http2.headers(1, WATCH) + http2.data(1, create))
        next(frame for frame in arriving if frame.kind == http2.DATA)
        for _ in range(20):
            last = client.call("Put", key=b"k", value=bytes(MIB)).header.revision
        assert metrics(lone.members[0])["etcd_memory_bytes"] < 8 * MIB
        for stream in range(2):
            connection.sendall(http2.frame(http2.WINDOW, 0, stream, struct.pack(">I", 64 * MIB)))
        received, revisions = bytearray(), []
        while last not in revisions:
            received += next(frame for frame in arriving if frame.kind == http2.DATA).payload
            end = 5 + int.from_bytes(received[1:5], "big")
            if len(received) >= end:
                response = message("WatchResponse").FromString(bytes(received[5:end]))
                revisions += [event.kv.mod_revision for event in response.events]
                del received[:end]
        assert revisions == list(range(2, last + 1))


def test_a_user_whose_watchers_hoard_memory_has_them_cut_off_and_holds_up_no_other(lone, client):
    password = add_user(lone, "hog", "read")
    token = client.call("Authenticate", name="hog", password=password).token
    create = request_for("Watch", create_request={"key": b"k"}).SerializeToString()
    with http2.connect(lone.members[0]) as connection, client.watch() as honest:
        arriving = http2.frames(connection)
        connection.sendall(b"".join(http2.headers(n, WATCH, token=token) + http2.data(n, create)
                                    for n in range(1, 800, 2)))
        assert len(list(itertools.islice(
            (frame for frame in arriving if frame.kind == http2.DATA), 400))) == 400
        honest.send(create_request={"key": b"k"})
        assert honest.receive().created
        client.call("Put", key=b"k", value=bytes(MIB))
        assert len(honest.receive().events[0].kv.value) == MIB
        cut = next(frame for frame in arriving if frame.kind == http2.RESET)
        assert metrics(lone.members[0])["etcd_memory_bytes"] < 300 * MIB
        assert cut.payload == struct.pack(">I", http2.CALM_DOWN)
        arriving.close()
    lone.wait(lambda: metrics(lone.members[0])["etcd_memory_bytes"] < MIB, "memory to be freed")


def test_a_user_has_only_so_many_watchers(client):
    with client.watch() as stream:
        for _ in range(513):
            stream.send(create_request={"key": bytes(128 * KIB - 200)})
        reasons = [stream.receive().cancel_reason for _ in range(513)]
        assert not any(reasons[:510]) and "too many watchers" in reasons[-1]


def test_long_reads_hold_up_no_get_and_no_other_user(lone, client):
    for part in range(40):
        client.call("Txn", success=puts(128, b"k%d/" % part))
    everything = {"key": b"k", "range_end": b"l"}
    compare = [{**everything, "result": "GREATER"}] * 128
    slow = request_for("Txn", success=[{"request_txn": {"compare": compare}}] * 7)
    token = client.call("Authenticate", name="ada", password=add_user(lone, "ada", "read")).token
    with Client(endpoint(lone.members[0]), metadata=[("token", token)]) as hog:
        calls = [hog.begin("Txn", slow) for _ in range(200)]
        calls[0].result()
        assert hog.call("Range", key=b"k0/0").count == 1
        assert client.call("Range", **everything, count_only=True).count == 40 * 128
        assert sum(call.done() for call in calls) < 100
        for call in calls:
            call.cancel()


def test_unread_responses_to_calls_that_were_open_already_are_bounded_too(lone, client):
    client.call("Campaign", name=b"db", value=bytes(MIB))
    leader = request_for("Leader", name=b"db").SerializeToString()
    with http2.connect(lone.members[0]) as connection:
        numbers = range(1, 1200, 2)
        connection.sendall(b"".join(
            [*(http2.headers(n, "/v3electionpb.Election/Leader") for n in numbers),
             *(http2.data(n, leader, http2.END_STREAM) for n in numbers)]))
        answered = (frame for frame in http2.frames(connection) if frame.kind == http2.HEADERS)
        refused = [frame for frame in itertools.islice(answered, 600)
                   if frame.flags & http2.END_STREAM]
        assert refused and metrics(lone.members[0])["etcd_memory_bytes"] < 400 * MIB


def test_watchers_beyond_their_users_share_of_a_page_miss_nothing(client):
    count = 7000
    with client.watch() as stream:
        client.call("Put", key=b"first")
        for _ in range(count):
            stream.send(create_request={"key": b"k", "range_end": b"l", "filters": ["NOPUT"]})
        assert all(stream.receive().created for _ in range(count))
        client.call("Put", key=b"k")
        client.call("Txn", success=[{"request_txn": {"success": puts(127)}},
                                    {"request_delete_range": {"key": b"k"}}])
        told = {response.watch_id: len(response.events)
                for response in (stream.receive() for _ in range(count))}
        assert told == dict.fromkeys(range(count), 1)


def test_a_users_flood_of_json_lets_another_go_between(make_cluster):
    """All bodies end while the member is frozen. Its responses show when it turned to the other."""
    cluster = make_cluster(1, durability="memory")
    member = cluster.members[0]
    body = '{"key": "aw==", "x": "%s"}' % ("a" * 2 * MIB)
    with Client(endpoint(member)) as client, contextlib.ExitStack() as stack:
        password = add_user(cluster, "ada", "write")
        token = client.call("Authenticate", name="ada", password=password).token
        client.call("Put", key=b"first")
        request = (f"POST /v3/kv/put HTTP/1.1\r\nAuthorization: {token}\r\n"
                   f"Content-Length: {len(body)}\r\n\r\n{body}").encode()
        other = stack.enter_context(client.watch())
        other.send(create_request={"key": b"k"})
        assert other.receive().created
        flood = [stack.enter_context(dial(member, os.geteuid())) for _ in range(60)]
        for connection in flood:
            connection.sendall(request[:-1])
        cluster.wait(lambda: metrics(member)["etcd_memory_bytes"] > 60 * len(body), "the bodies")
        member.freeze()
        for connection in flood:
            connection.sendall(request[-1:])
        member.thaw()
        assert all(connection.recv(12) == b"HTTP/1.1 200" for connection in flood)
        batches = []
        while sum(batches) < len(flood):
            batches.append(len(other.receive().events))
        assert len(batches) > 12, batches


def test_a_user_takes_only_half_the_places_for_requests_in_flight(make_cluster):
    cluster = make_cluster(timeout="5s")
    member = cluster.followers()[0]
    renewal = request_for("LeaseKeepAlive", ID=1).SerializeToString()
    with Client(endpoint(member)) as client, http2.connect(member) as connection:
        password = add_user(cluster, "ada", "write")
        token = client.call("Authenticate", name="ada", password=password).token
        leader = cluster.members[cluster.wait_leader()]
        leader.freeze()
        many = (struct.pack(">BI", 0, len(renewal)) + renewal) * 128
        connection.sendall(b"".join(
            http2.headers(n, "/etcdserverpb.Lease/LeaseKeepAlive", token=token)
            + http2.frame(http2.DATA, 0, n, many) for n in range(1, 1200, 2)))
        refused = next(frame for frame in http2.frames(connection) if frame.kind == http2.HEADERS)
        read = client.begin("Range", key=b"k")
        leader.thaw()
        assert refused.stream == 2 * 256 + 1 and read.result().count == 0
