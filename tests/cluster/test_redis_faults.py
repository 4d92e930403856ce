"""What the Redis port answers when answers are lost, producers forgotten, or entries gone."""

import pytest

from disks import SMALL_RING, Spot
from resp import Client, Error, encode, is_error, pairs, payloads

MAX_PRODUCERS = 4096


def add(text, *options):
    return ["BATON.XADD", "log", *options, "*", "data", text]


def crowd_out_producers(client):
    replies = client.pipeline([add("crowd", "IDMP", name, 1) for name in range(MAX_PRODUCERS)])
    assert all(isinstance(reply, str) for reply in replies)


class LostAnswers:
    """A follower's client, whose appends commit but are not answered before the leader dies."""

    def __init__(self, cluster):
        self.cluster = cluster
        self.leader = cluster.members[cluster.wait_leader()]
        home, *self.others = cluster.followers()
        self.client = Client(home)

    def send(self, commands, commit):
        """Frozen members' rings take entries, but their disks do not: SYNC holds the answers."""
        for member in self.others:
            member.freeze()
        self.client.socket.sendall(b"".join(encode(*command) for command in commands))
        observer = Client(self.leader)
        self.cluster.wait(lambda: pairs(observer("BATON.STATUS"))["commit"] >= commit,
                          "the entries to commit")

    def fail_over(self, count):
        self.leader.kill()
        for member in self.others:
            member.thaw()
        return [self.client.receive() for _ in range(count)]

    def log(self):
        return payloads(self.client("XRANGE", "log", "-", "+"))


@pytest.fixture
def lost(make_cluster):
    return LostAnswers(make_cluster(5, timeout="30s"))


def test_appends_whose_answers_die_with_the_leader_are_not_repeated(lost):
    lost.send([add("a", "SYNC"), add("b"), add("c", "IFLAST", 2), add("d")], commit=4)
    assert lost.fail_over(4) == ["1-0", "2-0", "3-0", "4-0"]
    assert lost.log() == list("abcd")


def test_a_refused_idmp_append_does_not_get_in_behind_a_later_one(lost):
    # Were "c" let in before "b" is settled, it would make the condition true for b's retry.
    lost.send([add("a", "IDMP", "p", 1, "SYNC"), add("b", "IDMP", "p", 2, "IFLAST", 2),
               add("c", "IDMP", "p", 3)], commit=1)
    first, second, third = lost.fail_over(3)
    assert lost.log() == ["a", "c"]
    assert (first, third) == ("1-0", "2-0") and isinstance(second, Error)


def test_an_unanswered_append_that_is_forgotten_stays_uncertain(lost):
    lost.send([add("once", "SYNC")], commit=1)
    crowd_out_producers(Client(lost.leader))
    assert is_error(lost.fail_over(1)[0], "UNCERTAIN")
    assert lost.client(*add("next")) == f"{MAX_PRODUCERS + 2}-0"
    assert lost.log().count("once") == 1


def test_a_new_append_gets_in_after_the_port_was_forgotten(make_cluster):
    # The port learns of commits once a heartbeat, so it names one from before it was forgotten.
    client = Client(make_cluster(1, heartbeat="1s", timeout="10s").members[0])
    assert client(*add("first")) == "1-0"
    crowd_out_producers(client)
    ids = [f"{MAX_PRODUCERS + 2 + number}-0" for number in range(3)]
    assert client.pipeline([add(text) for text in "abc"]) == ids
    assert payloads(client("XRANGE", "log", ids[0], "+")) == list("abc")


def test_a_pipeline_of_refusals_does_not_hold_up_others(make_cluster):
    member = make_cluster(1).members[0]
    refused, other = Client(member), Client(member)
    assert other(*add("first")) == "1-0" and refused("XLEN", "log") == 1
    member.freeze()
    refused.socket.sendall(b"BATON.XADD log IFLAST 0 * a b\n" * 500)
    other.send(*add("second"))
    member.thaw()
    assert other.receive() == "2-0"
    replies = [refused.receive() for _ in range(500)]
    assert replies[-1] == Error("WRONGLAST not appended: the last id is 2-0")


def test_an_old_epoch_is_refused_without_a_trip_to_the_leader(make_cluster):
    cluster = make_cluster(timeout="30s")
    leader = cluster.members[cluster.wait_leader()]
    client = Client(cluster.followers()[0])
    assert client(*add("first")) == "1-0"
    epoch = pairs(client("BATON.STATUS"))["epoch"]
    leader.freeze()
    assert client(*add("late", "IFEPOCH", epoch - 1)) == Error(
        f"WRONGEPOCH not appended: the epoch is {epoch}")
    leader.thaw()
    assert client(*add("second", "IFEPOCH", epoch)) == "2-0"


def test_a_log_that_is_never_empty_never_reads_as_empty(make_cluster):
    member = make_cluster(1).members[0]
    writers, reader = [Client(member) for _ in range(2)], Client(member)
    assert reader(*add("first")) == "1-0"
    for _ in range(150):
        for command in (["XREVRANGE", "log", "+", "-", "COUNT", 1],
                        ["XREAD", "STREAMS", "log", "+"]):
            writers[0].send(*add("x", "MAXLEN", 1))
            reader.send(*command)
            writers[1].send(*add("x", "MAXLEN", 1))
            reply = reader.receive()
            assert isinstance(reply, list) and len(reply) == 1, reply
            assert command[0] == "XREVRANGE" or len(reply[0][1]) == 1, reply
            assert all(isinstance(writer.receive(), str) for writer in writers)


def test_damage_that_no_peer_can_mend_is_named_and_never_served(make_cluster):
    # A member gives up on mending after a number of timeouts.
    member = make_cluster(1, ring_size=SMALL_RING, timeout="50ms").members[0]
    client = Client(member)
    client.pipeline([add(f"entry-{index}-" + "x" * 200_000) for index in range(1, 40)])
    assert client(*add("last", "SYNC")) == "40-0"
    Spot(member, "entry-2-").damage()
    damaged = Error("DAMAGED this member's copy of entry 2 is damaged: try another")
    assert client.pipeline([["XRANGE", "log", 2, 3], ["XLEN", "log"]]) == [damaged, 40]
    assert payloads(client("XRANGE", "log", 1, 1)) == ["entry-1-" + "x" * 200_000]

    client.send("XRANGE", "log", "-", "+")
    assert client.stream.readline() == b"*40\r\n"
    assert client.receive()[0] == "1-0"
    assert client.is_closed()
