"""TLS with certificates at the client port: its files, its logins and its handshakes."""

import concurrent.futures
import contextlib
import os
import re
import select
import signal
import socket
import ssl
import threading
import time
from pathlib import Path

import pytest

from certificates import Handshake, Pair, certify, encrypt, expire, issue, tls_client, trusting
from logins import add_user, dial, logged_in
from monitoring import metrics
from programs import BATOND, BUILD, PATIENCE, run
from resp import OK, PONG, Client, client_port, encode, is_error, pairs
from scratch import write_secret
from users import needs_root

MAX_HANDSHAKES = 256
HANDSHAKE_SECONDS = 5


@pytest.fixture
def lone(make_cluster):
    """One member with a certificate, and `authority`, which has signed it."""
    cluster = make_cluster(1, start=False, ring_size="4MiB")
    cluster.authority = certify(cluster)
    cluster.start()
    return cluster


def add(text):
    return ["XADD", "log", "*", "data", text]


def connect(member, source="127.0.0.1"):
    return socket.create_connection(("127.0.0.1", client_port(member)), PATIENCE, (source, 0))


def finding(cluster):
    findings = cluster.baton_json("doctor", status=None)["findings"]
    return next(one for one in findings if one["check"] == "tls")


def test_the_settings_go_together_and_a_client_needs_no_files(lone):
    shown = run(BATOND, "-c", lone.hosts_file, "--check").stdout
    assert f"tls_key = {lone.folder}/member.key\n" in shown
    for name in ("member.crt", "member.key", "authority.crt"):
        (lone.folder / name).unlink()
    assert lone.baton("--network", "append", "a").stdout == "1\n"
    for cert, key, cause in [("a", None, "tls_cert needs tls_key"),
                             (None, "a", "tls_key needs tls_cert"),
                             (None, None, "tls_ca needs tls_cert and tls_key")]:
        lone.configure(tls_cert=cert, tls_key=key)
        assert cause in run(BATOND, "-c", lone.hosts_file, "--check", status=2).stderr


def test_a_bad_file_stops_the_start_and_is_named(make_cluster):
    cluster = make_cluster(1, start=False)
    certify(cluster)
    folder = cluster.folder
    cert, key = (folder / "member.crt").read_text(), (folder / "member.key").read_text()
    for command in ("x509 -in member.crt -outform DER -out der.crt",
                    "pkey -in member.key -outform DER -out der.key",
                    "pkey -in member.key -aes128 -passout pass:word -out locked.key",
                    "ec -in member.key -aes128 -passout pass:word -out old-locked.key"):
        run("openssl", *command.split(), cwd=folder)
    write_secret(folder / "empty", "")
    write_secret(folder / "keyless", cert)
    write_secret(folder / "open.key", key).chmod(0o604)
    (folder / "cut.crt").write_text(cert + cert[:200])
    (folder / "wide.crt").write_text(cert, "utf-16")
    os.mkfifo(folder / "pipe")
    good = dict(cluster.settings)
    for setting, name, cause in [
        ("tls_cert", "missing", "No such file"), ("tls_ca", "pipe", "is not a regular file"),
        ("tls_cert", "empty", "is empty"), ("tls_key", "empty", "is empty"),
        ("tls_cert", "der.crt", "is DER"), ("tls_key", "der.key", "is DER"),
        ("tls_cert", "wide.crt", "is UTF-16"), ("tls_ca", "hosts.conf", "is not PEM"),
        ("tls_cert", "cut.crt", "has a damaged certificate"),
        ("tls_ca", "member.key", "has no certificate"),
        ("tls_key", "keyless", "has no private key"),
        ("tls_key", "authority.key", "does not match"), ("tls_key", "open.key", "open to every"),
        ("tls_key", "locked.key", "is encrypted"), ("tls_key", "old-locked.key", "is encrypted"),
    ]:
        cluster.configure(**{**good, setting: name})
        errors = run(BATOND, "-c", cluster.hosts_file, status=2).stderr
        assert f"the {setting} {folder / name}" in errors and cause in errors, errors


def test_the_doctor_looks_at_the_key_and_the_dates(make_cluster):
    cluster = make_cluster(1, start=False, ring_size="2MiB")
    authority = certify(cluster)

    def check(level, words):
        found = finding(cluster)
        assert found["status"] == level and words in found["text"], found

    check("ok", "matches its key, and expires on")
    pair = issue(cluster.folder, "member", authority, days=3)
    check("warning", "soon expires on")
    expire(pair, authority)
    check("failure", "expired on")
    cluster.start()
    cluster.members[0].wait_log("warning: takes TLS with the certificate in")
    pair.key.write_text(authority.key.read_text())
    check("failure", "does not match")


def test_one_file_from_windows_may_hold_the_key_and_a_chain(make_cluster, tmp_path):
    root = issue(tmp_path, "root")
    middle = issue(tmp_path, "middle", root, days=30, is_authority=True)
    own = issue(tmp_path, "own", middle)
    both = write_secret(tmp_path / "both", "".join(
        "\ufeff" + path.read_text().replace("\n", "\r\n") for path in (*own, middle.cert)))
    cluster = make_cluster(1, tls_cert=both, tls_key=both, tls_ca=middle.cert)
    member = cluster.members[0]
    assert tls_client(member, trusting(root))("PING") == PONG
    expiry = metrics(member)["certificate_expiry_timestamp_seconds"]
    assert 29 < (expiry - time.time()) / 86400 <= 30

    add_user(cluster, "ada", "read")
    assert tls_client(member, trusting(root, issue(tmp_path, "ada", middle)))("PING") == PONG
    with pytest.raises((OSError, EOFError)):
        tls_client(member, trusting(root, issue(tmp_path, "ada", root)))("PING")


def test_without_a_certificate_the_log_says_so(make_cluster, tmp_path):
    member = make_cluster(1).members[0]
    with pytest.raises(OSError):
        tls_client(member, trusting(issue(tmp_path, "root")))
    member.wait_log("it speaks TLS, and tls_cert is not set")


@pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3])
def test_large_and_pipelined_commands_pass_both_ways(lone, version):
    context = trusting(lone.authority)
    context.maximum_version = version
    raw = socket.socket()
    raw.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)  # so that writes are cut short
    raw.connect(("127.0.0.1", client_port(lone.members[0])))
    client = Client(encrypt(raw, context))
    texts = [os.urandom(size).hex() for size in [1, 8192, 500_000, *range(2000)]]
    assert client.pipeline([add(text) for text in texts])[-1] == f"{len(texts)}-0"
    assert client.pipeline([["ECHO", text] for text in texts[3:]]) == texts[3:]
    assert [fields[1] for _, fields in client("XRANGE", "log", "-", "+")] == texts
    assert client("QUIT") == OK and client.is_closed()


def test_libbatons_own_protocol_is_not_spoken_inside_it(lone):
    client = tls_client(lone.members[0], trusting(lone.authority))
    client.socket.sendall(b"BTNN\r\n")
    assert is_error(client.receive(), "ERR unknown command 'BTNN'")


def test_a_full_port_says_so_inside_it(make_cluster):
    cluster = make_cluster(1, start=False)
    context = trusting(certify(cluster))
    member = cluster.members[0]
    member.start(["prlimit", "--nofile=600"])
    cluster.wait_settled()
    held = [Client(member)]
    held += [Client(member) for _ in range(held[0].info("maxclients") - 1)]

    def told():  # it has only 200 ms for its handshake
        with contextlib.suppress(OSError, EOFError):
            return tls_client(member, context).receive()

    assert cluster.wait(told, "the refusal").text == "ERR max number of clients reached"


def test_commands_behind_the_handshake_and_before_a_hang_up_are_run(lone):
    member = lone.members[0]
    handshake = Handshake(trusting(lone.authority))
    with connect(member) as connection:
        last = handshake.finish(connection)
        records = b"".join(handshake.seal(encode(*add("x")) * 100) for _ in range(10))
        member.freeze()
        connection.sendall(last + records)
        connection.shutdown(socket.SHUT_WR)
        member.thaw()
        assert handshake.read_lines(connection, 2000)[-1] == b"1000-0"


def test_tiny_records_are_read_a_few_at_a_time(lone):
    member = lone.members[0]
    handshake, other = Handshake(trusting(lone.authority)), Client(member)
    with connect(member) as connection:
        connection.sendall(handshake.finish(connection) + handshake.seal(encode("PING")))
        assert handshake.read_lines(connection, 1) == [b"+PONG"] and other("PING") == PONG
        member.freeze()
        connection.sendall(b"".join(handshake.seal(bytes([byte]))
                                    for byte in encode(*add("x" * 1000))))
        other.send(*add("later"))
        member.thaw()
        assert other.receive() == "1-0"
        assert handshake.read_lines(connection, 2)[1] == b"2-0"


def test_a_command_is_dated_by_the_first_byte_of_its_record(lone):
    member = lone.members[0]
    named = ["XADD", "log", "IDMP", "ada", "first", "*", "data", "x"]
    handshake = Handshake(trusting(lone.authority))
    with connect(member) as connection:
        connection.sendall(handshake.finish(connection) + handshake.seal(encode("PING")))
        assert handshake.read_lines(connection, 1) == [b"+PONG"]
        record = handshake.seal(encode(*named))
        connection.sendall(record[:-1])
        other = Client(member)
        assert other("PING") == PONG and other(*named) == "1-0"
        for batch in range(20):  # until the cluster has forgotten that name
            other.pipeline([[*named[:4], f"{batch} {i}", *named[5:]] for i in range(1000)])
        connection.sendall(record[-1:])
        assert handshake.read_lines(connection, 1)[0].startswith(b"-UNCERTAIN")


@needs_root
def test_no_password_is_taken_without_tls(lone):
    member = lone.members[0]
    password = add_user(lone, "ada", "write")
    plain = Client(dial(member))
    for login in (["AUTH", "ada", password], ["HELLO", 3, "AUTH", "ada", password]):
        assert "takes no password without TLS" in plain(*login).text
    assert is_error(plain("PING"), "NOAUTH") and Client(member)("PING") == PONG
    client = Client(encrypt(dial(member), trusting(lone.authority)))
    assert is_error(client("PING"), "NOAUTH")
    assert logged_in(client, "ada", password)(*add("x")) == "1-0"


@needs_root
def test_a_certificate_logs_in_the_user_that_it_names(lone, tmp_path):
    member = lone.members[0]
    password = add_user(lone, "ada", "write")
    users = iter(range(60000, 61000))  # of this host, so that the pauses do not add up

    def client_with(identity):
        return Client(encrypt(dial(member, next(users)), trusting(lone.authority, identity)))

    ada = client_with(issue(tmp_path, "ada", lone.authority, "/O=apps/CN=ada"))
    assert pairs(ada("HELLO", 3))["proto"] == 3 and ada("ACL", "WHOAMI") == "ada"
    assert ada(*add("x")) == "1-0" and is_error(ada("XTRIM", "log", "MAXLEN", 0), "NOPERM")

    host = client_with(issue(tmp_path, "some.host", lone.authority))
    assert logged_in(host, "ada", password)("PING") == PONG
    assert metrics(member)["login_failures_total"] == 0
    for subject in ("/CN=bob", "/CN=Ada", "/CN=ada/CN=ada", "/O=ada", "/CN=ada x"):
        client = client_with(issue(tmp_path, "other", lone.authority, subject))
        assert is_error(client("PING"), "WRONGPASS"), subject
    member.wait_log("failed to log in: its certificate names no user")

    late = issue(tmp_path, "late", lone.authority, "/CN=ada")
    expire(late, lone.authority)
    for identity, cause in [(late, "certificate has expired"),
                            (issue(tmp_path, "own", None, "/CN=ada"), "self")]:
        with pytest.raises((OSError, EOFError)):
            client_with(identity)("PING")
        member.wait_log(f"failed to log in: its certificate is refused: {cause}")
    lone.baton("user", "remove", "ada")
    assert ada.is_closed()


@pytest.mark.threads
def test_certificates_change_under_load_and_no_append_fails(lone, tmp_path):
    member = lone.members[0]
    password = add_user(lone, "ada", "write")
    context = trusting(lone.authority)
    kept = logged_in(tls_client(member, context), "ada", password)
    done = threading.Event()

    def load():
        replies = []
        while not done.is_set() and len(replies) < 100_000:
            fresh = logged_in(tls_client(member, context), "ada", password)
            replies += [*kept.pipeline([add("x")] * 10), fresh(*add("y"))]
        return replies

    def shown():
        client = tls_client(member, context)
        return client.socket.getpeercert()["subject"][0][0][1]

    files = Pair(lone.folder / "member.crt", lone.folder / "member.key")
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        loading = pool.submit(load)
        try:
            for turn, (old, new) in enumerate([("member", "second"), ("second", "third")], 1):
                pair = issue(tmp_path, new, lone.authority)
                files.cert.write_text(pair.cert.read_text())
                member.signal(signal.SIGHUP)
                member.wait_log("keeps the certificates that it has: the tls_key", turn)
                assert shown() == old
                files.key.write_text(pair.key.read_text())
                member.signal(signal.SIGHUP)
                lone.wait(lambda: shown() == new, "the new certificate")
        finally:
            done.set()
        replies = loading.result()
    assert replies and replies == [f"{index + 1}-0" for index in range(len(replies))]


def resident_bytes(member):
    status = Path(f"/proc/{member.pid}/status").read_text()
    return int(re.search(r"RssAnon:\s*(\d+)", status)[1]) * 1024


def still_open(connections):
    """Takes what the member has sent them."""
    def is_open(connection):
        try:
            while connection.recv(1 << 16):
                pass
        except BlockingIOError:
            return True
        except ConnectionResetError:
            pass
        return False

    return [connection for connection in connections if is_open(connection)]


def test_unfinished_handshakes_are_bounded_in_number_time_and_memory(lone):
    member = lone.members[0]
    context = trusting(lone.authority)
    assert tls_client(member, context)("PING") == PONG
    before = resident_bytes(member)
    hello = Handshake(context).hello
    huge = b"\x16\x03\x01\x40\x00\x01\x02\x00\x00" + bytes(16380)  # the start of one of 128 KiB
    with contextlib.ExitStack() as stack:
        patient, handshake = stack.enter_context(connect(member, "127.0.0.2")), Handshake(context)
        last = handshake.finish(patient)
        began = time.monotonic()
        crowd = []
        for opening in [b"\x16", hello[:-1], hello, huge] * 100 + [hello[:6]]:
            crowd.append(stack.enter_context(connect(member)))
            crowd[-1].sendall(opening)
            crowd[-1].setblocking(False)
        lone.wait(lambda: len(still_open(crowd)) < MAX_HANDSHAKES, "the oldest to make way")
        assert crowd[-1] in still_open(crowd) and crowd[0] not in still_open(crowd)
        if BUILD.name not in ("asan", "tsan"):
            assert resident_bytes(member) - before < MAX_HANDSHAKES * 128 * 1024
        patient.sendall(last + handshake.seal(encode("PING")))
        assert handshake.read_lines(patient, 1) == [b"+PONG"]
        assert tls_client(member, context)("PING") == PONG

        trickle = iter(hello[6:-1])

        def all_have_ended():
            with contextlib.suppress(ConnectionError):
                crowd[-1].send(bytes([next(trickle, 0)]))
            return not still_open(crowd)

        lone.wait(all_have_ended, "the deadline", 2 * HANDSHAKE_SECONDS)
        assert time.monotonic() - began > HANDSHAKE_SECONDS - 0.1
        patient.sendall(handshake.seal(encode("PING")))
        assert handshake.read_lines(patient, 1) == [b"+PONG"]
    assert 1 <= member.log().count("ended the TLS handshake") <= 10


def test_an_endless_handshake_is_cut_short(lone):
    member = lone.members[0]
    with connect(member) as connection, contextlib.suppress(ConnectionError):
        connection.sendall(b"\x16\x03\x01\x00\x04\x01\x02\x00\x00" +
                           (b"\x16\x03\x01\x40\x00" + bytes(16384)) * 7)
        connection.recv(1)
    member.wait_log("the handshake is too long")


def main_thread_seconds(member):
    return int(Path(f"/proc/{member.pid}/schedstat").read_text().split()[0]) / 1e9


def test_a_flood_of_handshakes_gets_a_third_of_the_thread_and_other_hosts_their_turn(make_cluster):
    cluster = make_cluster(1, start=False, ring_size="2MiB")
    context = trusting(certify(cluster, key=("rsa:2048",)))
    cluster.start()
    member = cluster.members[0]
    hello = Handshake(context).hello
    writer = tls_client(member, context)
    with contextlib.ExitStack() as stack:
        flood = [stack.enter_context(connect(member)) for _ in range(250)]
        answered = select.poll()
        assert Client(member)("PING") == PONG
        member.freeze()
        for connection in flood:
            connection.sendall(hello)
            answered.register(connection, select.POLLIN)
        began, used = time.monotonic(), main_thread_seconds(member)
        member.thaw()
        assert writer(*add("x")) == "1-0"
        assert Client(encrypt(connect(member, "127.0.0.2"), context))(*add("y")) == "2-0"
        assert len(answered.poll(0)) < len(flood)
        cluster.wait(lambda: len(answered.poll(0)) == len(flood), "every hello's answer")
        assert main_thread_seconds(member) - used < (time.monotonic() - began) / 2
