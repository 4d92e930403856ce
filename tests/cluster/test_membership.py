"""`baton member`, and clients that follow the list of members."""

import pytest


def indexes(cluster, *options):
    return [row["index"] for row in cluster.baton_json(*options, "member", "list")["members"]]


def refusal(cluster, *arguments, status=1):
    return cluster.baton("member", *arguments, status=status).stderr


def test_a_change_shows_at_once_through_every_member(cluster):
    joiner = cluster.prepare_member()
    advice = cluster.baton("member", "add", joiner.address).stdout
    assert "is a learner" in advice and f"    3 = {joiner.address}\n" in advice
    for node in range(3):
        rows = cluster.baton_json("--node", node, "member", "list")["members"]
        assert rows[3] == {"index": 3, "address": "127.0.0.1", "port": joiner.port,
                           "voter": False, "role": "unreachable"}
    assert cluster.baton("member", "list").stdout.splitlines()[4].split() == [
        "3", joiner.address, "no", "unreachable"]
    assert cluster.baton_json("member", "add", joiner.address)["line"] == f"3 = {joiner.address}"
    assert cluster.baton_json("member", "remove", 3) == {"removed": 3}
    assert all(indexes(cluster, "--node", node) == [0, 1, 2] for node in range(3))


def test_each_refusal_names_its_reason(cluster):
    first, spare = cluster.members[0], cluster.prepare_member()
    assert "no member 7" in refusal(cluster, "remove", 7)
    assert "index 1 is another member's" in refusal(cluster, "add", f"1={spare.address}")
    assert "under another index" in refusal(cluster, "add", f"5 = {first.address}")
    assert "overlap those of member 0" in refusal(cluster, "add", f"127.0.0.1:{first.port + 1}",
                                                  status=2)
    assert "not a usable port" in refusal(cluster, "add", "127.0.0.1:0", status=2)
    assert "not a member's index" in refusal(cluster, "add", f"15={spare.address}", status=2)
    assert "its own removal" in refusal(cluster, "remove", 0, "--node", 0, status=2)
    for words in ([], ["add"], ["list", "1"], ["drop", "1"]):
        assert "takes list, add ADDRESS or remove N" in refusal(cluster, *words, status=2)

    down, other = cluster.followers()
    leader = cluster.wait_leader()
    down.kill()
    cluster.wait(lambda: cluster.status(leader)["members"][down.index]["role"] == "unreachable",
                 "the leader to miss it")
    for leaver in (other.index, leader):
        assert f"member {down.index} is unreachable" in refusal(cluster, "remove", leaver)
    assert indexes(cluster) == [0, 1, 2]

    other.kill()
    cluster.wait(lambda: cluster.status(leader)["leader"] is None, "the leader to step down")
    listing = cluster.baton_json("--timeout", "1s", "member", "list")
    assert len(listing["members"]) == 3 and not listing["confirmed"]


def test_the_last_voter_stays_and_a_full_list_takes_no_more(make_cluster):
    cluster = make_cluster(1)
    for _ in range(14):
        cluster.add_member(start=False)
    assert "only voter" in refusal(cluster, "remove", 0)
    beyond = f"127.0.0.1:{cluster.members[14].port + 4}"
    assert "at most 15 members" in refusal(cluster, "add", beyond)


@pytest.mark.parametrize("victim", ["follower", "leader"])
def test_a_removed_member_stops(cluster, victim):
    cluster.append("a")
    leaver = cluster.wait_leader() if victim == "leader" else cluster.followers()[0].index
    cluster.remove_member(leaver)
    assert cluster.wait_settled() != leaver and leaver not in indexes(cluster)
    cluster.append("b")
    assert cluster.read() == ["a", "b"]
