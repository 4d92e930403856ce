"""BATON.MEMBER, and the Redis port's other replies as the list of members changes."""

from resp import Client, Error, client_port, is_error, pairs


def listed(client):
    return {row["index"]: row for row in map(pairs, client("BATON.MEMBER", "LIST"))}


def test_replies_follow_the_list(cluster):
    old = cluster.members[cluster.wait_leader()]
    member, other = cluster.followers()
    client, listener = Client(member), Client(member)
    listener("SUBSCRIBE", "+switch-master")
    joiner = cluster.prepare_member()
    assert [client("BATON.MEMBER", "ADD", joiner.address) for _ in range(2)] == [3, 3]
    assert listed(Client(other))[3] == {
        "index": 3, "address": "127.0.0.1", "port": client_port(joiner), "peer-port": joiner.port,
        "voter": 0, "role": "unreachable", "commit": 0}
    assert len(listed(client)) == 4
    master = pairs(client("SENTINEL", "master", "log"))
    assert (master["num-slaves"], master["quorum"]) == ("3", "2")
    assert is_error(client("BATON.TRANSFER", 3), "UNAVAILABLE")

    joiner.start()
    cluster.wait(lambda: listed(client)[3]["voter"], "its promotion")
    cluster.wait_settled()
    assert isinstance(client("BATON.TRANSFER", 3), int)
    assert listener.receive()[2] == (
        f"log 127.0.0.1 {client_port(old)} 127.0.0.1 {client_port(joiner)}")
    assert client("SENTINEL", "get-master-addr-by-name", "log")[1] == str(client_port(joiner))

    assert client("BATON.MEMBER", "REMOVE", old.index) == old.index
    cluster.forget_member(old.index)
    assert old.index not in listed(client)
    ports = {int(pairs(row)["port"]) for row in client("SENTINEL", "sentinels", "log")}
    assert ports == {client_port(other), client_port(joiner)}
    assert is_error(client("BATON.TRANSFER", old.index), "ERR there is no member")

    append = ["XADD", "log", "*", "data", "a"]
    assert client.pipeline([append, ["BATON.MEMBER", "REMOVE", 3], append]) == ["1-0", 3, "2-0"]
    cluster.forget_member(3)
    assert [pairs(row)["index"] for row in pairs(client("BATON.STATUS"))["members"]] == [
        member.index, other.index]


def test_each_refusal_names_its_reason(cluster):
    first, spare = cluster.members[0], cluster.prepare_member()
    client = Client(first)
    for words, reason in [
        (["REMOVE", 7], "REFUSED the cluster has no such member"),
        (["REMOVE", 15], "ERR '15' is not a member's index"),
        (["REMOVE", 0], "ERR a member would stop before"),
        (["ADD", f"1={spare.address}"], "REFUSED that index is another"),
        (["ADD", f"5={first.address}"], "REFUSED that address is a member's already"),
        (["ADD", f"127.0.0.1:{first.port + 1}"], "ERR its ports overlap those of member 0"),
        (["ADD", "127.0.0.1:0"], 'ERR "0" is not a usable port'),
        (["ADD", "127.0.0.1\0"], "ERR that is not an address"),
        (["ADD", "x" * 1000], "ERR that is not an address"),
        (["ADD", ""], "ERR"),
        (["ADD"], "ERR wrong number"),
        (["DROP", 1], "ERR unknown subcommand"),
    ]:
        reply = client("BATON.MEMBER", *words)
        assert isinstance(reply, Error) and reply.text.startswith(reason), (words, reply)
    assert list(listed(client)) == [0, 1, 2]


def test_a_client_may_leave_before_its_list_comes(cluster):
    member = cluster.followers()[0]
    for _ in range(20):
        client = Client(member)
        client.send("BATON.MEMBER", "LIST")
        client.close()
    assert len(listed(Client(member))) == 3
