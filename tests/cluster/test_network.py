"""libbaton over TCP, through the `baton` command."""

import contextlib
import json
import os
import socket
import subprocess
import threading
from pathlib import Path

import pytest

from applications import compile_program, environment
from handshake import NO_KEY, OFFER, clients_key, secret_of_text, secure_answer, take, take_rest
from islands import ENVIRONMENT, Islands, address
from keyed_tls import Channel
from network_client import DATA, WELCOME, frame
from peer_port import pick_up
from programs import BATON, PATIENCE, run, tethered
from remote_clients import PATIENTLY, append_line, hosts_elsewhere
from scratch import write_secret
from users import DAEMON, STRANGER, acting_as, as_user, lend_to_daemon_user, needs_root

MIB = 1 << 20
SECRET = "the secret of this cluster"


@pytest.mark.threads
def test_every_kind_of_request_works_without_shared_memory(cluster, tmp_path):
    hosts = hosts_elsewhere(cluster, "away")

    def baton(*arguments, **options):
        return run(BATON, "-c", hosts, "--network", *PATIENTLY, *arguments, **options).stdout

    # A loopback address is this host's, so without the option only the sockets are tried.
    assert "node-0/socket: not running" in run(BATON, "-c", hosts, "status", status=1).stderr

    # Both queues go round more than once.
    lines = [f"{n}:" + "x" * (n * n % 3001) for n in range(3000)]
    assert baton("append", input="\n".join(lines)).split() == [str(n + 1) for n in range(3000)]
    assert baton("read").splitlines() == lines
    largest = tmp_path / "largest"
    largest.write_bytes(os.urandom(MIB))
    for index, member in enumerate(cluster.members, 3001):
        assert baton("--node", member.index, "append", "--file", largest) == f"{index}\n"
        assert baton("read", "--from", index, text=False) == largest.read_bytes() + b"\n"

    successor = cluster.followers()[0].index
    baton("transfer", successor)
    assert json.loads(baton("--json", "status"))["leader"] == successor
    baton("verify")
    baton("trim", 3001)


def test_a_producer_and_a_follower_carry_on_through_faults_of_the_leader(cluster):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    producer = cluster.spawn("--network", *PATIENTLY, "append", **pipes)
    follower = cluster.spawn("--network", *PATIENTLY, "read", "--follow", "--from", 1, **pipes)
    count = 0
    for fault in ("kill", "freeze", "stop"):
        leader = cluster.members[cluster.wait_settled()]
        numbers = range(count + 1, (count := count + 20_000) + 1)
        feeder = threading.Thread(
            target=print, args=numbers, kwargs={"sep": "\n", "file": producer.stdin, "flush": True})
        feeder.start()
        for number in numbers:
            assert producer.stdout.readline() == f"{number}\n"
            if number % 20_000 == 100:
                getattr(leader, fault)()
        feeder.join()
        assert [int(follower.stdout.readline()) for _ in numbers] == list(numbers)
        if leader.frozen:
            leader.thaw()
        cluster.start()


def test_an_application_with_an_event_loop_outlives_its_member(cluster, tmp_path):
    program = compile_program(Path(__file__).with_name("network_user.c"), tmp_path)
    with subprocess.Popen(tethered([program]), env=environment(cluster), text=True,
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE) as user:
        assert append_line(user, "go") == 40
        cluster.members[cluster.wait_leader()].kill()
        assert append_line(user, "go") == 80
    assert user.returncode == 0


def speak(speech):
    def play(connection):
        connection.sendall(speech)
        return take_rest(connection)

    return play


def speak_under(key, choice, speech):
    def play(connection):
        connection.sendall(choice)
        channel = Channel(connection, key, calls=False)
        if channel.shake_hands():
            channel.sendall(speech)
        return take_rest(channel)

    return play


GREETING = frame(WELCOME, b"log".ljust(64 + 120, b"\0"))
FOREIGN = "it does not speak this version of Baton's protocol"


@pytest.mark.parametrize("play, complaint", [
    (speak(b"HTTP/1.1 400 Bad Request\r\n\r\n"), FOREIGN),
    (speak(b"-ERR max number of clients reached\r\n"), ": too many clients"),
    (speak(b"-DENIED \x1b[2J\r\n"), FOREIGN),
    (speak(b"+2\r\n"), FOREIGN),
    (speak(GREETING), FOREIGN),
    (speak_under(clients_key(secret_of_text(SECRET)), b"+0\r\n", frame(DATA, bytes(40))),
     "it is not a Baton member"),
    (speak_under(NO_KEY, b"+0\r\n", GREETING), "it does not prove the key"),
], ids=["web server", "busy", "escapes", "no such key", "no TLS", "data first", "impostor"])
def test_whatever_else_answers_gets_no_request(make_cluster, tmp_path, play, complaint):
    cluster = make_cluster(1, start=False, secret_file=write_secret(tmp_path / "secret", SECRET))
    with socket.create_server(("127.0.0.1", cluster.members[0].port + 1)) as server:
        client = cluster.spawn("--network", *PATIENTLY, "append", "private",
                               stderr=subprocess.PIPE, text=True)
        with pick_up(server) as connection:
            heard = take(connection, OFFER.size) + play(connection)
    assert complaint in client.stderr.read()
    assert client.wait(PATIENCE) != 0
    assert b"private" not in heard and SECRET.encode() not in heard


@needs_root
def test_another_user_on_a_members_port_cannot_choose_to_do_without_a_key(make_cluster):
    cluster = make_cluster(1)
    cluster.stop()
    lend_to_daemon_user(cluster)
    command = [*as_user(DAEMON), cluster.folder / "baton", "-c", cluster.hosts_file, "--network",
               *PATIENTLY, "append", "private"]
    with acting_as(STRANGER):
        server = socket.create_server(("127.0.0.1", cluster.members[0].port + 1))
    with server, subprocess.Popen(tethered(command), stderr=subprocess.PIPE, text=True) as client:
        with acting_as(STRANGER):
            connection = pick_up(server)
        with secure_answer(connection, NO_KEY) as channel:
            assert take_rest(channel) == b""
        assert "it does not prove that it is a member" in client.stderr.read()
    assert client.returncode == 1


def test_a_stranger_is_told_what_it_lacks(make_cluster):
    cluster = make_cluster(1, start=False)
    with contextlib.closing(Islands(cluster)) as islands:
        away = [*islands.add_host(9).enter, BATON, "-c", hosts_elsewhere(cluster, "away")]
        result = run(*away, "--timeout", "1000s", "status", "--wait", status=None)
        assert result.returncode != 0
        assert "it wants a user and password, or the cluster's secret" in result.stderr


def test_a_frozen_or_stopped_member_is_named(make_cluster):
    cluster = make_cluster(1, timeout="100ms")
    follower = cluster.spawn("--network", "--timeout", "1s", "read", "--follow", "--from", 1,
                             stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    cluster.append("first")
    assert follower.stdout.readline() == "first\n"
    cluster.members[0].freeze()
    where = f"member 0 at 127.0.0.1, port {cluster.members[0].port + 1}"
    errors = cluster.baton("--network", "--timeout", "100ms", "status", status=1).stderr
    assert f"{where}: no answer" in errors
    assert follower.wait(PATIENCE) == 1
    assert "member 0 has stopped responding" in follower.stderr.read()

    cluster.members[0].stop()
    errors = cluster.baton("--network", "--timeout", "1000s", "status", status=1).stderr
    assert f"{where}: not running" in errors


def test_a_wrong_or_unreadable_secret_is_refused_at_once(make_cluster, tmp_path):
    secret = write_secret(tmp_path / "secret", SECRET)
    wrong = write_secret(tmp_path / "wrong", "the secret of another one")
    cluster = make_cluster(1, start=False, secret_file=secret)
    with contextlib.closing(Islands(cluster)) as islands:
        away = islands.add_host(9).enter

        def append(name, old="", new="", status=None):
            hosts = hosts_elsewhere(cluster, name, replace=(str(old), str(new)))
            return run(*away, BATON, "-c", hosts, "--timeout", "1000s", "append", name,
                       status=status)

        def refusal(*arguments):
            result = append(*arguments)
            assert result.returncode in (1, 2)
            return result.stderr

        assert append("let-in", status=0).stdout == "1\n"
        assert "this host's secret is not the cluster's" in refusal("wrong", secret, wrong)
        assert "cannot open the secret_file" in refusal("absent", secret, tmp_path / "absent")
        assert "the cluster named log" in refusal("name", "[cluster]", "[cluster]\nname = other")
        assert "another member here" in refusal("index", address(0), f"[hosts]\n3 = {address(0)}")
        assert cluster.read() == ["let-in"]


def test_clients_on_members_hosts_and_elsewhere(make_cluster, tmp_path):
    secret = write_secret(tmp_path / "secret", SECRET)
    cluster = make_cluster(start=False, secret_file=secret, timeout="5s")
    with contextlib.closing(Islands(cluster)) as islands, contextlib.ExitStack() as undo:
        stranger = islands.add_host(9)
        away = [*stranger.enter, BATON, "-c", hosts_elsewhere(cluster, "away"), *PATIENTLY]
        assert run(*away, "append", "from afar").stdout == "1\n"
        assert run(*away, "read").stdout == "from afar\n"

        member = cluster.followers()[0]
        host = islands.hosts[member.index]
        home = [*host.enter, BATON, "-c", hosts_elsewhere(cluster, "home", [member.index]),
                *PATIENTLY]
        other = (member.index + 1) % 3
        assert run(*home, "--node", other, "read").stdout == "from afar\n"

        ports = " or ".join(f"dport = {peer.port + 1}" for peer in cluster.members)

        def connections(*states):
            return run(*host.enter, "ss", "-Htn", *states, f"( {ports} )", env=ENVIRONMENT).stdout

        # A closed connection lingers, so this would show even a brief one.
        before = connections("-a")
        assert address(other) in before
        client = undo.enter_context(subprocess.Popen(
            tethered([*home, "append"]), stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True))
        undo.callback(client.kill)
        assert append_line(client, "at home") == 2
        assert len(connections("-a").splitlines()) == 1

        member.kill()
        assert append_line(client, "abroad") == 3
        assert address(other) in connections("state", "established")

        member.start(host.enter)
        cluster.wait(lambda: append_line(client, "later") and
                     not connections("state", "established"), "the client to come home")
        assert append_line(client, "at home again") == len(cluster.read())
