"""Answers that take several of the key store's pages, and many watchers at once."""

import random

import pytest

from etcd_client import Client, endpoint
from programs import wait_until

pytestmark = pytest.mark.threads


@pytest.fixture
def client(cluster):
    with Client(endpoint(cluster.followers()[0])) as made:
        yield made


def put_all(client, pairs, **options):
    for start in range(0, len(pairs), 128):
        revision = client.call("Txn", success=[
            {"request_put": {"key": key, "value": value, **options}}
            for key, value in pairs[start:start + 128]]).header.revision
    return revision


def test_ranges_over_several_pages(client):
    draw = random.Random(1)
    pairs = [(b"k%04d" % n + bytes(600), draw.randbytes(300)) for n in range(1500)]
    put_all(client, pairs, lease=client.call("LeaseGrant", ID=7, TTL=600).ID)
    whole = {"key": b"k", "range_end": b"l"}

    def read(**options):
        found = client.call("Range", **whole, **options)
        assert found.count == len(pairs)
        return [(pair.key, pair.value) for pair in found.kvs], found.more

    assert read() == (pairs, False)
    assert read(limit=1499) == (pairs[:1499], True)
    assert read(limit=3, sort_order="DESCEND") == (pairs[:-4:-1], True)
    assert read(sort_target="VALUE") == (sorted(pairs, key=lambda pair: pair[1]), False)
    assert client.call("LeaseTimeToLive", ID=7, keys=True).keys == [key for key, _ in pairs]
    deleted = client.call("DeleteRange", **whole, prev_kv=True)
    assert [(pair.key, pair.value) for pair in deleted.prev_kvs] == pairs


def test_a_revision_that_fills_many_pages_comes_whole_or_in_fragments(client):
    pairs = [(b"k%04d" % n, bytes(2000)) for n in range(1000)]
    revision = put_all(client, pairs) + 1
    create = {"key": b"k", "range_end": b"l", "prev_kv": True, "start_revision": revision}
    with client.watch() as live, client.watch() as parted, client.watch() as late:
        live.send(create_request=create)
        parted.send(create_request={**create, "fragment": True})
        assert live.receive().created and parted.receive().created
        client.call("DeleteRange", key=b"k", range_end=b"l")
        late.send(create_request=create)
        assert late.receive().created
        first, second = parted.receive(), parted.receive()
        assert first.fragment and not second.fragment and first.ByteSize() < 3 << 19
        for events in (live.receive().events, late.receive().events,
                       [*first.events, *second.events]):
            assert [(event.kv.key, event.prev_kv.value) for event in events] == pairs
        client.call("Put", key=b"k")
        for stream in (live, parted, late):
            assert [event.kv.mod_revision for event in stream.receive().events] == [revision + 1]


def test_each_of_many_watchers_gets_exactly_its_keys(client):
    draw = random.Random(2)
    keys = [b"%03d" % n for n in range(300)]
    ranges, expected, got = {}, set(), []

    def has(key, start, end):
        return key == start if not end else key >= start and (end == b"\0" or key < end)

    with client.watch() as stream:
        for turn in range(4):
            for number in range(1 + 100 * turn, 101 + 100 * turn):
                start = draw.randrange(280)
                ranges[number] = keys[start], draw.choice(
                    [b"", b"", b"\0", *(keys[start + draw.randrange(1, 20)] for _ in range(9))])
                stream.send(create_request={
                    "watch_id": number, "key": ranges[number][0], "range_end": ranges[number][1]})
            for number in draw.sample(sorted(ranges), 30):
                stream.send(cancel_request={"watch_id": number})
                del ranges[number]
            assert not any(stream.receive().events for _ in range(130))
            changed = draw.sample(keys, 60)
            revision = put_all(client, [(key, b"") for key in changed])
            expected |= {(number, key, revision) for number, bounds in ranges.items()
                         for key in changed if has(key, *bounds)}
            stream.send(progress_request={})
            while (response := stream.receive()).watch_id != -1:
                got += [(response.watch_id, event.kv.key, event.kv.mod_revision)
                        for event in response.events]
            assert response.header.revision == revision
            assert sorted(got) == sorted(expected)


def test_an_observer_sees_each_leader_and_each_value(client):
    leases = [client.call("LeaseGrant", TTL=600).ID for _ in range(3)]
    with client.stream("Observe") as observer:
        observer.send(name=b"db")
        observer.finish_sending()
        leader = client.call("Campaign", name=b"db", lease=leases[0], value=b"a").leader
        assert observer.receive().kv.value == b"a"
        waiting = []
        for lease in leases[1:]:
            waiting.append(client.begin("Campaign", name=b"db", lease=lease, value=b"%d" % lease))
            wait_until(lambda: client.call("Range", key=b"db/%x" % lease).count, "its key")
        for value in (b"b", b"c"):
            client.call("Proclaim", leader=leader, value=value)
        assert [observer.receive().kv.value for _ in range(2)] == [b"b", b"c"]
        client.call("LeaseRevoke", ID=leases[1])
        assert waiting[0].exception().details() == "election: not leader"
        assert not waiting[1].done()
        client.call("Resign", leader=leader)
        assert observer.receive().kv.key == waiting[1].result().leader.key


def test_a_campaign_takes_as_large_a_value_as_a_put(client):
    client.call("Campaign", name=b"db", value=bytes(1 << 20))
    assert len(client.call("Leader", name=b"db").kv.value) == 1 << 20


def test_waiters_that_called_again_and_then_give_up_together_all_leave(client):
    leases = [client.call("LeaseGrant", TTL=600).ID for _ in range(4)]
    client.call("Lock", name=b"l", lease=leases[0])
    calls = []
    for version in (1, 2):
        for lease in leases[1:]:
            calls.append(client.begin("Lock", name=b"l", lease=lease))
            wait_until(lambda: [pair for pair in client.call("Range", key=b"l/%x" % lease).kvs
                                if pair.version == version], "its key")
    for call in calls:
        call.cancel()
    wait_until(lambda: client.call("Range", key=b"l/", range_end=b"l0").count == 1, "all to leave")


def test_a_new_watch_starts_behind_a_change_made_through_another_member(cluster, client):
    follower, leader = cluster.followers()[0], cluster.members[cluster.wait_leader()]
    with Client(endpoint(leader)) as other, client.watch() as stream:
        stream.send(progress_request={})
        stream.receive()
        follower.freeze()
        revision = put_all(other, [(b"k%d" % n, b"") for n in range(5000)])
        stream.send(create_request={"key": b"k"})
        follower.thaw()
        assert stream.receive().header.revision == revision
