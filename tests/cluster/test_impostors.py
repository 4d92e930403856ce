"""What another user of a member's host gains by posing as a member that has no secret."""

import contextlib
import os
import shutil
import socket
import struct

import peer_port
from handshake import NO_KEY, agreed_secret, key_id, secure_answer, take
from programs import BATON, PATIENCE, run
from resp import client_port
from users import STRANGER, acting_as, needs_root

pytestmark = needs_root


def strangers_server(port):
    with acting_as(STRANGER):
        return socket.create_server(("127.0.0.1", port))


def test_a_wiped_member_passes_the_secret_to_nobody_that_met_it_without(make_cluster):
    cluster = make_cluster()
    wiped, *others = cluster.members
    secret = agreed_secret(wiped)
    wiped.stop()
    shutil.rmtree(wiped.data_dir)
    shutil.rmtree(wiped.runtime_dir)
    wiped.log_file.write_text("")
    for member in others:
        member.freeze()
    peer_port.start_alone(wiped)
    with acting_as(STRANGER):
        channel = peer_port.call_as(2, wiped)
    lacking = key_id(NO_KEY) + struct.pack("<IIQ", 0, 0, 1)
    channel.sendall(peer_port.hello(cluster, 2, 0) + peer_port.frame(peer_port.WELCOME) +
                    peer_port.frame(peer_port.REPORT, lacking))
    wiped.wait_log("met member 2")
    others[0].thaw()
    assert agreed_secret(wiped) == secret
    assert peer_port.KEY not in peer_port.frames_until_closed(channel)
    assert "it was made without the secret" in wiped.log()
    channel.close()
    others[1].thaw()
    cluster.wait_settled()


def test_roots_client_says_nothing_to_another_users_program_on_the_port(make_cluster):
    cluster = make_cluster(1)
    member = cluster.members[0]
    agreed_secret(member)
    member.stop()
    with strangers_server(client_port(member)) as server:
        client = cluster.spawn("--network", "--timeout=2s", "append", "private")
        with acting_as(STRANGER):
            connection = peer_port.pick_up(server)
        heard = b""
        with connection, contextlib.suppress(ConnectionError):
            heard = take(secure_answer(connection, NO_KEY), 1)
    assert heard == b""
    assert client.wait(PATIENCE) == 1


def test_roots_client_shuns_another_users_socket_in_the_default_place(tmp_path):
    name = f"impostor-{os.getpid()}"
    hosts = tmp_path / "hosts.conf"
    hosts.write_text(f"[cluster]\nname = {name}\ndata_dir = {tmp_path}\n[hosts]\n0 = 127.0.0.1\n")
    folder = f"/dev/shm/baton-0/{name}"
    os.makedirs(f"{folder}/node-0")
    try:
        with socket.socket(socket.AF_UNIX) as server:
            server.bind(f"{folder}/node-0/socket")
            with acting_as(STRANGER):
                server.listen()
            result = run(BATON, "-c", hosts, "--timeout=200ms", "append", "private", status=1)
    finally:
        shutil.rmtree(folder)
    assert "it belongs to another user" in result.stderr


def test_a_strangers_answer_is_not_shown_as_the_members_own_advice(make_cluster):
    cluster = make_cluster()
    agreed_secret(cluster.members[1])
    cluster.members[0].stop()
    with strangers_server(cluster.members[0].port) as server:
        cluster.members[2].stop()
        while "delete" not in cluster.members[1].log():
            with peer_port.pick_up(server) as connection:
                take(connection, 160)
                connection.sendall(b"-ERR delete your data\r\n")
    assert 'it says, with no proof, "delete your data"' in cluster.members[1].log()
