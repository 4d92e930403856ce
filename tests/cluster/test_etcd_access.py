"""Logins and roles in etcd's API. A local admin that shows a token has only its user's role."""

import re

import grpc
import pytest

from certificates import certify, issue
from etcd_client import Client, endpoint, refusal, request_for, status_of
from logins import ROLES, add_roles, add_user
from programs import ROOT, run
from users import STRANGER, as_user, needs_root

DENIED = ("PERMISSION_DENIED", "etcdserver: permission denied")
BAD_TOKEN = ("UNAUTHENTICATED", "etcdserver: invalid auth token")

NEEDS = {name: role for role, names in {
    "read": "Range Txn Watch LeaseTimeToLive LeaseLeases Leader Observe MemberList Status Alarm "
            "Hash HashKV AuthStatus Check Authenticate",
    "write": "Put DeleteRange Compact LeaseGrant LeaseRevoke LeaseKeepAlive Lock Unlock Campaign "
             "Proclaim Resign",
    "admin": "Defragment MoveLeader",
}.items() for name in names.split()}


@pytest.fixture
def lone(make_cluster):
    return make_cluster(1, ring_size="2MiB")


def log_in(member, name, password, credentials=None):
    with Client(endpoint(member), credentials) as client:
        return [("token", client.call("Authenticate", name=name, password=password).token)]


def status_of_empty_call(client, path):
    try:
        list(client.channel.stream_stream(path)(iter([]), 10, client.metadata))
    except grpc.RpcError as error:
        return status_of(error)
    return "OK", ""


def test_every_call_for_every_role(lone):
    source = (ROOT / "ports" / "etcd" / "methods.c").read_text()
    paths = [("/etcdserverpb." if short else "") + path
             for short, path in re.findall(r'^    \{(SERVER )?"([^"]+)"', source, re.MULTILINE)]
    assert set(NEEDS) < {path.rpartition("/")[2] for path in paths}
    member = lone.members[0]
    for role, password in add_roles(lone).items():
        with Client(endpoint(member), metadata=log_in(member, role, password)) as client:
            for path in paths:
                needed = NEEDS.get(path.rpartition("/")[2])
                code, text = status = status_of_empty_call(client, path)
                if needed is None:
                    assert code == "UNIMPLEMENTED" and re.search("`baton |batond", text), path
                else:
                    assert (status == DENIED) == (ROLES.index(role) < ROLES.index(needed)), path


def test_a_reader_may_not_send_a_transaction_that_could_write(lone):
    member = lone.members[0]
    token = log_in(member, "ada", add_user(lone, "ada", "read"))
    write = {"request_txn": {"failure": [{"request_delete_range": {"key": b"k"}}]}}
    with Client(endpoint(member), metadata=token) as client:
        assert client.call("Txn", success=[{"request_range": {"key": b"k"}}]).succeeded
        assert refusal(client.call, "Txn", failure=[write]) == DENIED
    member.wait_log("user 'ada' at 127.0.0.1")


def test_a_token_holds_at_every_member_and_ends_with_its_user(cluster):
    token = log_in(cluster.members[0], "a.b", add_user(cluster, "a.b", "write"))
    with Client(endpoint(cluster.members[1]), metadata=token) as client, client.watch() as stream:
        stream.send(create_request={"key": b"k"})
        assert stream.receive().created
        client.call("Put", key=b"k")
        assert stream.receive().events
        cluster.baton("user", "remove", "a.b")
        assert refusal(stream.receive)[0] == "UNAVAILABLE"
    add_user(cluster, "a.b", "admin")
    with Client(endpoint(cluster.members[1]), metadata=token) as client:
        assert refusal(client.call, "Range", key=b"k") == BAD_TOKEN


def test_wrong_passwords_and_tokens(lone):
    member = lone.members[0]
    passwords = add_roles(lone)
    assert refusal(log_in, member, "admin", passwords["read"]) == (
        "INVALID_ARGUMENT", "etcdserver: authentication failed, invalid user ID or password")
    member.wait_log("a wrong password for the user 'admin'")
    (_, token), = log_in(member, "read", passwords["read"])
    with Client(endpoint(member)) as client:
        for forged in (token.replace("read", "admin"), token[:-1], token + "0", "read.", "x" * 999):
            client.metadata = [("token", forged)]
            assert refusal(client.call, "Range", key=b"k") == BAD_TOKEN
        client.metadata = [("token", token)]
        client.call("Range", key=b"k")
        lone.baton("secret", "rotate")
        assert refusal(client.call, "MemberList") == BAD_TOKEN
        assert refusal(client.call, "Range", key=b"k") == BAD_TOKEN


def test_a_connection_has_the_open_calls_of_one_user_only(lone):
    member = lone.members[0]
    tokens = {role: log_in(member, role, password) for role, password in add_roles(lone).items()}
    with Client(endpoint(member), metadata=tokens["read"]) as client:
        client.call("Range", key=b"k")
        client.metadata = tokens["write"]
        with client.watch() as stream:
            stream.send(create_request={"key": b"k"})
            assert stream.receive().created
            client.metadata = tokens["admin"]
            assert "another user" in refusal(client.call, "Range", key=b"k")[1]


@needs_root
def test_a_stranger_needs_a_login(cluster):
    password = add_user(cluster, "ada", "write")
    etcdctl = [*as_user(STRANGER), "etcdctl", "--endpoints", endpoint(cluster.members[0])]
    assert run(*etcdctl, "member", "list").stdout.count("http://") == 1
    assert run(*etcdctl, "--user", f"ada:{password}", "member", "list").stdout.count("http://") == 3
    assert "user name is empty" in run(*etcdctl, "get", "k", status=1).stderr
    assert run(*etcdctl, "--user", f"ada:{password}", "put", "k", "v").stdout == "OK\n"


def test_tls_with_a_password_and_with_a_certificate(make_cluster):
    cluster = make_cluster(1, start=False, ring_size="2MiB")
    authority = certify(cluster)
    cluster.start()
    member = cluster.members[0]
    password = add_user(cluster, "ada", "read")

    def trusting(name=None):
        pair = issue(cluster.folder, name, authority) if name else None
        own = (pair.key.read_bytes(), pair.cert.read_bytes()) if pair else ()
        return grpc.ssl_channel_credentials(authority.cert.read_bytes(), *own)

    assert "no password without TLS" in refusal(log_in, member, "ada", password)[1]
    token = log_in(member, "ada", password, trusting())
    with Client(endpoint(member), metadata=token) as plain:
        assert "without TLS" in refusal(plain.call, "Range", key=b"k")[1]
    for credentials, metadata in ((trusting(), token), (trusting("ada"), ())):
        with Client(endpoint(member), credentials, metadata) as client:
            (listed,) = client.call("MemberList").members
            assert listed.clientURLs == [f"https://{endpoint(member)}"]
            assert refusal(client.call, "Put", request_for("Put", key=b"k")) == DENIED
    with Client(endpoint(member), trusting("nobody")) as client:
        assert "is no user's" in refusal(client.call, "Range", key=b"k")[1]
    with Client(endpoint(member), trusting()) as admin:
        admin.call("Put", key=b"k", value=bytes(1 << 20))
        assert len(admin.call("Range", key=b"k").kvs[0].value) == 1 << 20
