"""What somebody who records the network learns from the ports for peers and for clients."""

import base64
import contextlib
import os
import re
import shutil
import struct

from capture import Capture
from certificates import certify, encrypt, trusting
from handshake import (PEER_OPENING, agreed_secret, clients_key, derive, members_key, offer,
                       secret_of_text, secure_call, users_key)
from islands import Islands, address
from logins import add_user
from peer_port import HELLO, REPORT, SETUP, WELCOME, frame, next_frame, read_frame
from programs import BATON, run
from remote_clients import PATIENTLY, hosts_elsewhere
from resp import OK, Client, client_port, is_error, payloads

ENTRIES = {way: f"an entry that comes {way}" for way in ("by secret", "by user", "by TLS")}
PLAIN_ENTRY = "an entry in the clear"

# fabric/ofi/wire.h. A call shows, on the fabric's own connection, the token from a set-up frame.
OFI_HELLO = struct.Struct("<8x16s8s8s8x19s5x")
OFI_CALL = re.compile(rb"\x01\0\x02\0\0\0\0\0(.{16}).\0{7}[\0-\x02]\0{7}", re.S)


def set_up_by_hand(islands, secret):
    """In the place of member 2, which is down. Gives member 0's hello and its set-up frame."""
    key = members_key(secret)

    def call():
        connection = islands.connect(0, islands.cluster.members[0].port, islands.hosts[2])
        return secure_call(connection, offer(PEER_OPENING, [key], 2, 0), key)

    with call() as channel:  # even one of another version is answered
        channel.sendall(frame(HELLO, b"BTNP" + struct.pack("<II", 99, 2)))
        _, hello = read_frame(channel)
    with call() as channel:
        mirrored = hello[:8] + struct.pack("<II", 2, 0) + hello[16:]
        channel.sendall(frame(HELLO, mirrored) + frame(WELCOME))
        assert [next_frame(channel) for _ in range(3)] == [HELLO, WELCOME, REPORT]
        kind, setup = read_frame(channel)
    assert kind == SETUP
    return hello, setup


def use_as_clients(islands, authority, password):
    cluster, away = islands.cluster, islands.add_host(9)
    member = cluster.members[0]
    by_secret = ("[cluster]", f"[cluster]\nsecret_file = {member.data_dir / 'secret'}")
    for way, change, user in [("by secret", by_secret, []), ("by user", ("", ""), ["--user=ada"])]:
        hosts = hosts_elsewhere(cluster, way.replace(" ", "-"), replace=change)
        command = [*away.enter, BATON, "-c", hosts, *PATIENTLY, *user]
        environment = {**os.environ, "BATON_PASSWORD": password}
        run(*command, "append", ENTRIES[way], env=environment)
        assert ENTRIES[way] in run(*command, "read", env=environment).stdout

    client = Client(encrypt(islands.connect(0, client_port(member), away), trusting(authority)))
    assert client("AUTH", "ada", password) == OK
    client("XADD", "log", "*", "data", ENTRIES["by TLS"])
    assert payloads(client("XRANGE", "log", "-", "+")) == list(ENTRIES.values())
    plain = Client(islands.connect(0, client_port(member), away))
    assert is_error(plain("XADD", "log", "*", "data", PLAIN_ENTRY), "NOAUTH")


def replace_member(islands, secret):
    cluster = islands.cluster
    member = cluster.members[2]
    member.stop()
    shutil.rmtree(member.data_dir)
    by_hand = set_up_by_hand(islands, secret)
    cluster.wait(lambda: cluster.wait_status(0)["members"][2]["role"] == "unreachable",
                 "member 2 to be missed")
    cluster.baton(*PATIENTLY, "member", "add", member.address)
    member.start(islands.hosts[2].enter)
    member.wait_log("has given this one the cluster's secret")
    cluster.wait_settled()
    return by_hand


def private_keys(secrets, password):
    root = secret_of_text(password)
    keys = {"password": bytes.fromhex(password), "its hash": root, "its key": users_key(password),
            "its verifier": derive(root, "baton user: verifier")}
    for number, secret in enumerate(secrets):
        keys |= {f"secret {number}": secret, f"members' key {number}": members_key(secret),
                 f"clients' key {number}": clients_key(secret)}
    spellings = {"bytes": bytes, "hex": lambda key: key.hex().encode(), "base64": base64.b64encode}
    return {f"{name} as {how}": spell(key)
            for name, key in keys.items() for how, spell in spellings.items()}


def test_a_capture_shows_no_entry_password_secret_or_set_up(make_cluster):
    cluster = make_cluster(start=False, ring_size="2MiB", heartbeat="50ms", timeout="2s")
    authority = certify(cluster)
    with (contextlib.closing(Islands(cluster, start=False, as_root=True)) as islands,
          contextlib.closing(Capture(islands)) as capture):
        islands.give_addresses()
        for member, host in zip(cluster.members, islands.hosts):
            member.start(host.enter)
        cluster.wait_settled()
        cluster.transfer(0)
        first, *_ = [agreed_secret(member) for member in cluster.members]
        password = add_user(cluster, "ada", "write")
        use_as_clients(islands, authority, password)
        hello, setup = replace_member(islands, first)
        cluster.baton(*PATIENTLY, "secret", "rotate")
        second = agreed_secret(cluster.members[2], other_than=first)
        cluster.stop()
        streams = capture.finish()

    ports = {port for member in cluster.members for port in (member.port, client_port(member))}
    secured, fabric = [], []
    for stream in streams:
        is_secured = {stream.source_port, stream.target_port} & ports
        (secured if is_secured else fabric).append(stream.data)
    tokens = {token for data in fabric for token in OFI_CALL.findall(data)}
    token, beacon, memory_key, endpoint = OFI_HELLO.unpack(setup)

    # The capture has both ports, and these are the set-up bytes that the real members sent too.
    assert sum(data.startswith(b"BTNP") for data in secured) >= 7
    assert sum(data.startswith(b"BTNN") for data in secured) >= 4
    assert len(tokens) >= 3 and any(memory_key in data for data in fabric)

    sought = {
        **private_keys([first, second], password),
        **{way: entry.encode() for way, entry in ENTRIES.items()},
        **{f"token {each.hex()}": each for each in {token, *tokens}},
        "memory key": beacon + memory_key,
        "fabric's endpoint": endpoint,
        "hello's start": hello[:8],
        "cluster's id": hello[16:24],
        "list of members": address(1).encode(),
        "plain entry": PLAIN_ENTRY.encode(),
    }
    found = [name for name, needle in sought.items() if any(needle in data for data in secured)]
    assert found == ["plain entry"]
