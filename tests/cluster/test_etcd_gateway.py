"""etcd's API as JSON over HTTP/1.1, on the client port."""

import base64
import contextlib
import http.client
import json
import os
import re
import socket
from pathlib import Path

import pytest

from certificates import certify, encrypt, issue, trusting
from leaks import measure
from logins import add_user, dial
from monitoring import need_program
from programs import PATIENCE, run, wait_until
from resp import PONG, Client, client_port
from users import needs_root

MIB = 1 << 20
TOO_LARGE = (400, 3, "etcdserver: request is too large")


def b64(data):
    return base64.b64encode(data.encode() if isinstance(data, str) else data).decode()


A, B, C = map(b64, "abc")
EVERYTHING = {"key": b64("\0"), "range_end": b64("\0")}
FORGED_PUT = json.dumps({"key": b64("forged")})


class Gateway(http.client.HTTPConnection):
    """One connection, to a member or on a socket. It never makes another."""

    auto_open = 0

    def __init__(self, where, **headers):
        super().__init__("127.0.0.1")
        self.sock = where if isinstance(where, socket.socket) else connect(where)
        self.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.headers = headers

    def begin(self, path, body=None, verb="POST", **headers):
        body = json.dumps(body) if isinstance(body, dict) else body
        self.request(verb, path, body, {**self.headers, **headers})

    def ask(self, *request, **options):
        self.begin(*request, **options)
        response = self.getresponse()
        return response.status, json.loads(response.read())

    def call(self, path, /, **fields):
        status, answer = self.ask("/v3" + path, fields)
        assert status == 200, answer
        return answer

    def refusal(self, *request, **options):
        status, answer = self.ask(*request, **options)
        assert answer["error"] == answer["message"]
        return status, answer["code"], answer["message"]

    def watch(self, **fields):
        self.begin("/v3/watch", {"create_request": fields})
        response = self.getresponse()
        assert response.chunked and next_line(response)["result"]["created"]
        return response

    def count(self):
        return int(self.call("/kv/range", **EVERYTHING, count_only=True).get("count", 0))

    def __del__(self):
        self.close()


def connect(member):
    return socket.create_connection(("127.0.0.1", client_port(member)), PATIENCE)


def next_line(response):
    return json.loads(response.readline())


def raw_request(path, body="", *headers, verb="POST"):
    lines = [f"{verb} {path} HTTP/1.1", "Host: 127.0.0.1", f"Content-Length: {len(body)}", *headers]
    return ("\r\n".join(lines) + "\r\n\r\n" + body).encode()


def until_closed(connection, request):
    with connection, connection.makefile("rb") as stream:
        connection.sendall(request)
        return stream.read().decode()


def statuses(replies):
    return [int(status) for status in re.findall(r"HTTP/1\.[01] (\d+)", replies)]


def descriptors(member):
    return measure(member.pid)["descriptors"]


def places_taken(member):
    with contextlib.closing(Client(member)) as client:
        return client.info("connected_clients") - 1


@pytest.fixture
def member(make_cluster):
    return make_cluster(1).members[0]


@pytest.fixture
def gateway(member):
    return Gateway(member)


def txn(*ops):
    return {"request_txn": {"success": list(ops)}}


SCRIPT = [
    ("/v3/kv/range", {"key": A}),
    ("/v3/kv/put", {"key": A, "value": b64(bytes(range(256))), "retry": None, "x": [{"y": 1.5}]}),
    ("/v3beta/kv/put", {"key": A, "value": B, "prevKv": True, "lease": None}),
    ("/v3/lease/grant", {"TTL": 600, "ID": 2**63 - 1}),
    ("/v3/lease/grant", {"TTL": "600", "ID": "7"}),
    ("/v3/lease/grant", {"TTL": 600, "ID": 7}),
    ("/v3/kv/put", {"key": B, "lease": str(2**63 - 1)}),
    ("/v3/kv/put", {"key": C, "lease": -2**63}),
    ("/v3/kv/range", {"key": A, "rangeEnd": C, "sort_order": "DESCEND", "sortTarget": 3}),
    ("/v3/kv/range", {**EVERYTHING, "limit": "1", "keys_only": True, "serializable": False}),
    ("/v3/kv/range", {"key": A, "revision": 99}),
    ("/v3/kv/txn", {"compare": [{"key": C, "target": "CREATE", "create_revision": 0}],
                    "success": [{"requestPut": {"key": C}}, {"request_range": {"key": C}}]}),
    ("/v3/kv/txn", {"compare": [{"key": A, "target": "VALUE", "result": "LESS", "value": ""}],
                    "success": [], "failure": [{"request_delete_range": {"key": C}}]}),
    ("/v3/lease/keepalive", '{"ID": 7}\n{"ID": "8"}{"ID": 7} '),
    ("/v3/lease/keepalive", ""),
    ("/v3/kv/lease/revoke", {"ID": 7}),
    ("/v3/lease/revoke", {"ID": 7}),
    ("/v3/kv/lease/timetolive", {"ID": 7}),
    ("/v3/kv/lease/leases", ""),
    ("/v3/lease/leases", "null"),
    ("/v3/election/leader", {"name": C}),
    ("/v3/kv/deleterange", {**EVERYTHING, "prev_kv": True}),
    ("/v3/kv/compaction", {"revision": 3}),
    ("/v3/kv/range", {"key": A, "revision": 2}),
    ("/v3/kv/put", ""),
]


def without_identity(fields):
    return {name: value for name, value in fields.items()
            if name not in ("cluster_id", "member_id", "raft_term")}


def test_the_answers_are_those_of_etcd(gateway, real_etcd):
    def answer(client, path, body):
        client.begin(path, body)
        response = client.getresponse()
        lines = [json.loads(line, object_hook=without_identity)
                 for line in response.read().splitlines()]
        return response.status, response.getheader("Content-Type"), lines

    def replay(client):
        stream = client.watch(**EVERYTHING, start_revision=3, prev_kv=True, filters=["NOPUT"])
        events = []
        while len(events) < 3:
            events += next_line(stream)["result"]["events"]
        return events

    host, port = real_etcd.split(":")
    control = Gateway(socket.create_connection((host, int(port)), PATIENCE))
    for request in SCRIPT:
        assert answer(gateway, *request) == answer(control, *request), request
    assert replay(gateway) == replay(control)


def test_curl_and_node_work_as_they_are(member):
    def curl(path, *options):
        return json.loads(run(need_program("curl"), "-sS", "--noproxy", "*", url + path,
                              *options).stdout)

    url = f"http://127.0.0.1:{client_port(member)}"
    assert curl("/version") == {"etcdserver": "3.5.13", "etcdcluster": "3.5.0"}
    assert curl("/health", "--http1.0") == {"health": "true", "reason": ""}
    put = curl("/v3alpha/kv/put", "--http2", "-d", json.dumps({"key": A, "value": B}))
    assert put["header"]["revision"] == "2"
    script = "fetch(process.argv[1], {method: 'POST', body: process.argv[2]})"
    fetched = run(need_program("node"), "-e", script + ".then(r => r.text()).then(console.log)",
                  url + "/v3/kv/range", json.dumps({"key": A}))
    assert json.loads(fetched.stdout)["kvs"][0]["value"] == B


def test_bodies_may_be_chunked_awaited_pipelined_and_large(member, gateway):
    value = os.urandom(MIB + MIB // 4)
    body = json.dumps({"key": "-_8", "value": base64.encodebytes(value).decode()}).encode()
    pieces = (body[start:start + 100_001] for start in range(0, len(body), 100_001))
    assert gateway.ask("/v3/kv/put", pieces)[0] == 200
    (pair,) = gateway.call("/kv/range", key="+/8")["kvs"]
    assert (pair["key"], pair["value"]) == ("+/8=", b64(value))

    connection = connect(member)
    put = json.dumps({"key": A})
    connection.sendall(raw_request("/v3/kv/put", put, "Expect: 100-continue")[:-len(put)])
    assert statuses(connection.recv(4096).decode()) == [100]
    replies = until_closed(connection, put.encode() + raw_request("/v3/kv/put") +
                           raw_request("/health", verb="HEAD") +
                           raw_request("/v3/kv/range", put, "Connection: close"))
    assert statuses(replies) == [200, 400, 200, 200] and '"count":"1"' in replies


def test_other_paths_and_verbs_say_what_is_served(member):
    for path in ("/", "/v2/keys/a", "/metrics", "/v3", "/v3/kv/nothing", "/v4/kv/put"):
        status, code, text = Gateway(member).refusal(path, verb="GET")
        assert (status, code) == (404, 5) and "/version, /health" in text and "/v2" in text
    assert Gateway(member).refusal("/v3/kv/put", FORGED_PUT, "PUT") == (
        405, 12, "baton: this path takes only POST")
    assert "Allow: GET, HEAD\r\n" in until_closed(connect(member), raw_request("/version"))
    status, code, text = Gateway(member).refusal("/v3/maintenance/snapshot")
    assert (status, code) == (501, 12) and "baton backup" in text


def nested(depth):
    return {"request_put": {"key": A}} if depth == 0 else txn(nested(depth - 1))


BAD_INPUT = [
    ("/kv/put", "{", "ends within a JSON object"),
    ("/kv/put", '{"key": "', "ends within a JSON object"),
    ("/kv/put", '{"key" "YQ=="}', "not well-formed JSON: ':' expected"),
    ("/kv/put", b'{"key": "\xff"}', "not well-formed JSON"),
    ("/kv/put", "key=YQ", "must be a JSON object"),
    ("/kv/put", "[]", "must be a JSON object"),
    ("/kv/put", FORGED_PUT * 2, "takes one JSON object"),
    ("/kv/put", {"key": "a key"}, "key must be a string in base64"),
    ("/kv/put", {"key": "YQ\0=="}, "key must be a string in base64"),
    ("/kv/put", {"key": "éé"}, "key must be a string in base64"),
    ("/kv/put", {"key": A, "value": 12345678901234567890}, "value must be a string in base64"),
    ("/kv/put", {"key": A, "prevKv": "true"}, "prev_kv must be true or false"),
    *(("/kv/put", {"key": A, "lease": lease}, "lease must be a whole number")
      for lease in (2**63, -2**63 - 1, str(2**64), 10**30, 1.5, "", "-", "0x1", " 1", True)),
    ("/maintenance/transfer-leadership", {"targetID": -1}, "targetID must be a whole number"),
    ("/kv/range", {"key": A, "sort_order": "UP"}, "sort_order has an unknown value"),
    ("/kv/range", {"key": A, "sort_order": 2**32}, "sort_order has the unknown value 4294967296"),
    ("/kv/txn", {"success": {}}, "success must be an array"),
    ("/kv/txn", {"success": [None]}, "success must be an object"),
    ("/kv/txn", {"compare": [{"key": A, "version": 1, "value": A}]}, "version and value exclude"),
    ("/kv/txn", {"success": [nested(18)]}, "too many operations"),
    ("/kv/txn", '{"x":' + "[" * 100_000, "nested too deeply"),
    ("/kv/txn", '{"x":[' + "{}," * 100_000 + "{}]}", "too many values"),
    ("/auth/authenticate", {"name": "a\0b"}, "name must be a string, with no zero byte"),
]


def test_bad_input_is_refused_by_its_cause_and_the_connection_goes_on(gateway):
    for path, body, cause in BAD_INPUT:
        status, code, text = gateway.refusal("/v3" + path, body)
        assert (status, code) == (400, 3) and cause in text, (str(body)[:100], text)
    assert gateway.count() == 0
    gateway.call("/maintenance/alarm", memberID=2**64 - 1)
    gateway.call("/kv/txn", success=[nested(15)])
    assert gateway.count() == 1


def test_what_is_too_large_is_refused(member, gateway):
    assert gateway.refusal("/v3/kv/put", {"key": A, "value": b64(bytes(2 * MIB))}) == TOO_LARGE
    assert gateway.refusal("/v3/kv/put", iter([b" " * MIB] * 5)) == TOO_LARGE
    assert gateway.refusal("/v3/kv/put", **{"Content-Length": 4 * MIB + 1}) == TOO_LARGE
    assert Gateway(member).refusal("/v3/auth/authenticate", {"name": "a" * 2048}) == TOO_LARGE
    long_headers = raw_request("/", "", "X: " + "x" * 40000)
    assert statuses(until_closed(connect(member), long_headers)) == [431]


def test_a_stream_takes_many_requests_and_ends_with_its_error(member, gateway):
    replies = until_closed(connect(member), raw_request("/v3/lease/keepalive", '{"ID":1}' * 3000,
                                                        "Connection: close"))
    chunks = replies.split("\r\n\r\n")[1].split("\r\n")[1::2]
    assert [json.loads(chunk)["result"]["ID"] for chunk in chunks] == ["1"] * 3000

    gateway.begin("/v3/watch", json.dumps({"create_request": {"key": A}}) * 100 + "{")
    *results, last = map(json.loads, gateway.getresponse())
    assert last == {"error": {"grpc_code": 3, "http_code": 400, "http_status": "Bad Request",
                              "message": "baton: the request ends within a JSON object"}}
    assert all(line["result"]["created"] for line in results)
    status, answer = gateway.ask("/v3/watch", {"create_request": {"key": "?"}})
    assert (status, answer["error"]["grpc_code"]) == (400, 3)


def test_a_watch_outlasts_a_failover_and_calls_hear_that_their_member_stops(cluster):
    leader = cluster.members[cluster.wait_leader()]
    member = cluster.followers()[0]
    writer, watcher = Gateway(member), Gateway(member)
    stream = watcher.watch(key=A)
    for revision in range(2, 6):
        if revision == 4:
            leader.kill()
        writer.call("/kv/put", key=A)
        (event,) = next_line(stream)["result"]["events"]
        assert event["kv"]["mod_revision"] == str(revision)
    for lease in (1, 2):
        writer.call("/lease/grant", ID=lease, TTL=600)
    writer.call("/lock/lock", name=B, lease=1)
    waiter = Gateway(member)
    waiter.begin("/v3/lock/lock", {"name": B, "lease": 2})
    wait_until(lambda: writer.count() == 3, "the waiter's key")
    writer.sock.sendall(raw_request("/v3/kv/put", "{}")[:-1])
    member.stop()
    assert waiter.getresponse().status == 503
    assert next_line(stream)["error"]["message"] == "etcdserver: server stopped"
    assert stream.read() == b""


def test_a_member_without_a_leader_says_so(make_cluster):
    cluster = make_cluster(2, timeout="200ms")
    member = cluster.followers()[0]
    watcher = Gateway(member, **{"Grpc-Metadata-Hasleader": "true"})
    stream = watcher.watch(key=A)
    cluster.members[1 - member.index].kill()
    assert json.loads(stream.read())["error"] == {
        "grpc_code": 14, "http_code": 503, "message": "etcdserver: no leader",
        "http_status": "Service Unavailable"}
    assert watcher.refusal("/v3/kv/put", {"key": A}) == (503, 14, "etcdserver: no leader")
    assert Gateway(member).ask("/health", verb="GET") == (
        503, {"health": "false", "reason": "etcdserver: no leader"})


def test_clients_that_leave_keep_nothing(member, gateway):
    for lease in (1, 2):
        gateway.call("/lease/grant", ID=lease, TTL=600)
    gateway.call("/lock/lock", name=A, lease=1)
    before = descriptors(member)
    waiter, watcher, chatterer = (Gateway(member) for _ in range(3))
    waiter.begin("/v3/lock/lock", {"name": A, "lease": 2})
    wait_until(lambda: gateway.count() == 2, "the waiter's key")
    streams = [client.watch(key=C) for client in (watcher, chatterer)]
    chatterer.sock.sendall(b"x" * 50_000)
    for leaver in (*streams, waiter, watcher, chatterer):
        leaver.close()
    renewal = raw_request("/v3/lease/keepalive", '{"ID":1}').replace(b"HTTP/1.1", b"HTTP/1.0")
    assert '"TTL":"600"' in until_closed(connect(member), renewal)
    for unfinished in (b"POST /v3/kv/put HTTP/1.1\r\nHo", raw_request("/v3/kv/put", "{}")[:-1]):
        with contextlib.closing(Gateway(member)) as leaver:
            leaver.count()
            leaver.sock.sendall(unfinished)
    wait_until(lambda: gateway.count() == 1, "the waiter's key to go")
    wait_until(lambda: descriptors(member) <= before, "the descriptors to be closed")
    wait_until(lambda: places_taken(member) == 3, "the places to be free")


def processor_ticks(member):
    return sum(map(int, Path(f"/proc/{member.pid}/task/{member.pid}/stat").read_text()
                   .split()[13:15]))


def test_a_client_that_does_not_read_holds_up_nobody_and_loses_nothing(member, gateway):
    watcher, reader = Gateway(member), Gateway(member)
    stream = watcher.watch(**EVERYTHING)
    keys = [b64(f"{number:02}") for number in range(24)]
    for key in keys:
        gateway.call("/kv/put", key=key, value=b64(bytes(MIB // 4)))
    reader.begin("/v3/kv/range", EVERYTHING)
    response = reader.getresponse()
    assert gateway.count() == len(keys)

    ticks = [-1]

    def rests():
        ticks.append(processor_ticks(member))
        return ticks[-1] == ticks[-2]

    wait_until(rests, "the main thread to rest", pause=0.1)
    assert [pair["key"] for pair in json.load(response)["kvs"]] == keys
    seen = []
    while len(seen) < len(keys):
        seen += [event["kv"]["key"] for event in next_line(stream)["result"]["events"]]
    assert seen == keys


WEB_PAGES = [
    {"Origin": "http://example.com"},
    {"origin": "null"},
    {"Referer": "http://example.com/"},
    {"Sec-Fetch-Mode": "no-cors", "Sec-Fetch-Site": "same-origin"},
    {"Upgrade": "websocket", "Sec-WebSocket-Key": "x"},
    {"User-Agent": "Mozilla/5.0 (X11; Linux x86_64; rv:52.0) Gecko/20100101 Firefox/52.0"},
    {"Content-Type": "text/plain"},
    {"Host": "rebound.example.com:7471"},
    {"Host": "127.0.0.1.example.com"},
]


def test_a_web_page_gets_nowhere(member, gateway):
    for headers in WEB_PAGES:
        status, code, text = Gateway(member).refusal("/v3/kv/put", FORGED_PUT, **headers)
        assert (status, code) == (403, 7) and "web pages may not use this port" in text, headers
    smuggled = raw_request("/v3/kv/put", FORGED_PUT).decode()
    for verb in ("POST", "GET", "HEAD", "PUT", "DELETE", "PATCH", "OPTIONS"):
        for path in ("/v3/kv/put", "/version", "/nothing"):
            request = raw_request(path, smuggled, "Origin: null", verb=verb) + smuggled.encode()
            replies = until_closed(connect(member), request)
            assert statuses(replies) == [403] and "access-control" not in replies.lower()
    for host in ("localhost:1", "[::1]:1", "127.0.0.1", socket.gethostname()):
        assert gateway.ask("/v3/kv/range", {"key": A}, Host=host)[0] == 200
    assert gateway.count() == 0


def test_no_verb_of_a_web_page_is_taken_for_a_redis_command(make_cluster):
    cluster = make_cluster(1)
    for verb in ("SUBSCRIBE", "AUTH", "info", "post", "patch", "*1", "'PING'", "X" * 40):
        request = raw_request("/a", "\r\nXADD log * data forged\r\n", verb=verb)
        with contextlib.suppress(ConnectionResetError):
            replies = until_closed(connect(cluster.members[0]), request)
            assert re.fullmatch(r"(-ERR Protocol error: .*\r\n)?", replies), verb
    assert cluster.read() == []


def log_in(gateway, name, password):
    return gateway.call("/auth/authenticate", name=name, password=password)["token"]


@needs_root
def test_a_stranger_must_log_in_and_a_removed_user_loses_its_stream(make_cluster):
    def stranger(**headers):
        return Gateway(dial(cluster.members[0]), **headers)

    cluster = make_cluster(1)
    password = add_user(cluster, "ada", "read")
    assert stranger().ask("/version", verb="GET")[0] == 200
    assert stranger().ask("/health", verb="GET", Host="etcd.example.com")[0] == 200
    assert stranger().refusal("/v3/kv/range", {"key": A}) == (
        400, 3, "etcdserver: user name is empty")
    assert "authentication failed" in stranger().refusal(
        "/v3/auth/authenticate", {"name": "ada", "password": "guess"})[2]

    token = log_in(stranger(), "ada", password)
    ada = stranger(Authorization=token)
    assert ada.count() == 0
    assert ada.refusal("/v3/kv/put", {"key": A}) == (403, 7, "etcdserver: permission denied")
    local = Gateway(cluster.members[0], Authorization=token, Host="etcd.example.com")
    assert local.count() == 0
    assert local.refusal("/v3/kv/put", {"key": A})[0] == 403

    stream = ada.watch(key=A)
    cluster.baton("user", "remove", "ada")
    with pytest.raises((http.client.IncompleteRead, ConnectionResetError)):
        stream.read()
    assert stranger(Authorization=token).refusal("/v3/kv/range", {"key": A}) == (
        401, 16, "etcdserver: invalid auth token")


@needs_root
def test_tls_carries_logins_certificates_and_streams(make_cluster):
    def secure(identity=None, **headers):
        context = trusting(authority, identity)
        context.set_alpn_protocols(["h2", "http/1.1"])
        connection = encrypt(dial(member), context)
        assert connection.selected_alpn_protocol() == "http/1.1"
        return Gateway(connection, **headers)

    cluster = make_cluster(1, start=False)
    member, authority = cluster.members[0], certify(cluster)
    cluster.start()
    password = add_user(cluster, "ada", "write")
    certificate = issue(cluster.folder, "ada", authority)
    assert "TLS" in Gateway(dial(member)).refusal(
        "/v3/auth/authenticate", {"name": "ada", "password": password})[2]

    watcher = secure(certificate, Host="etcd.example.com")
    stream = watcher.watch(key=A)
    value = b64(os.urandom(MIB))
    secure(Authorization=log_in(secure(), "ada", password)).call("/kv/put", key=A, value=value)
    assert next_line(stream)["result"]["events"][0]["kv"]["value"] == value
    browser = secure(certificate, **{"User-Agent": "Mozilla/5.0"})
    assert browser.refusal("/v3/kv/put", FORGED_PUT)[0] == 403
    assert secure().refusal("/v3/kv/put", FORGED_PUT)[2] == "etcdserver: user name is empty"
    stream.close()
    watcher.close()
    wait_until(lambda: places_taken(member) == 0, "the places to be free")


@needs_root
def test_a_crowd_stays_within_the_quota_and_strangers_make_way(make_cluster):
    cluster = make_cluster(1, start=False)
    member = cluster.members[0]
    member.start(["prlimit", "--nofile=520:520"])
    cluster.wait_settled()
    room = int(re.search(r"takes up to (\d+)", member.log())[1])
    token = log_in(Gateway(member), "ada", add_user(cluster, "ada", "read"))
    first = Gateway(member)
    first.count()
    before = descriptors(member)

    with contextlib.ExitStack() as cleanup:
        for _ in range(2 * room):
            cleanup.enter_context(dial(member)).sendall(b"POST /v3/kv/put HTTP/1.1\r\n")
        users = [Gateway(dial(member), Authorization=token)]
        assert users[0].count() == 0
        wait_until(lambda: descriptors(member) <= before + room, "the quota to hold")

        admins = []
        with contextlib.closing(Client(member)) as redis:
            assert redis("PING") == PONG
            while 3 * (len(admins) + 3) < room - 1:
                admins.append(Gateway(member))
                assert admins[-1].count() == 0
            fillers = [Client(member) for _ in range(room - 3 * (len(admins) + 2) - 2)]
            assert all(filler("PING") == PONG for filler in fillers)
            assert Gateway(member).refusal("/v3/kv/range", {"key": A}) == (
                503, 14, "baton: too many clients")
            assert descriptors(member) <= before + room
    assert users[0].count() == first.count() == 0
    assert "Too many open files" not in member.log()
