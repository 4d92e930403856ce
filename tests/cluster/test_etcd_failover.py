"""What etcd's clients see when a leader, a majority or their own member goes."""

import concurrent.futures
import contextlib
import threading
import time

import pytest

from backups import QUICK, back_up, recover, wipe
from disks import wait_trouble, wait_verified
from etcd_client import Client, endpoint, refusal
from etcd_faults import TIMEOUT, endpoints_of
from etcd_workload import NO_LEADER, REQUIRE_LEADER, prefix_range
from outages import wait_whole
from programs import PATIENCE, wait_until

LEADER_LOST = ("UNAVAILABLE",
               "etcdserver: request timed out, possibly due to previous leader failure")
TIMED_OUT = ("UNAVAILABLE", "etcdserver: request timed out")
LONG_TTL = 600
PUTS_IN_FLIGHT = 4
# A member counts from when it last saw a leader, which is a little before the test's fault.
EARLY = 0.25


@pytest.fixture
def cleanup():
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture
def connect(cleanup):
    """connect(member or endpoint, metadata) gives a client, which is closed after the test."""

    def make(place, metadata=()):
        address = place if isinstance(place, str) else endpoint(place)
        return cleanup.enter_context(Client(address, metadata=metadata))

    return make


def grant(client, ttl=LONG_TTL):
    return client.call("LeaseGrant", TTL=ttl).ID


def put(client, key, value=b""):
    return client.call("Put", key=key, value=value).header.revision


def lock_key(name, lease):
    return b"%s/%x" % (name, lease)


def created(client, key):
    """Its create_revision, or 0."""
    return sum(kv.create_revision for kv in client.call("Range", key=key).kvs)


def queue_up(client, name, lease):
    """Gives the waiting Lock call, once its key is there."""
    waiting = client.begin("Lock", name=name, lease=lease)
    wait_until(lambda: created(client, lock_key(name, lease)), "a contender's key")
    return waiting


def watch_from(cleanup, client, key, revision=0):
    stream = cleanup.enter_context(client.watch())
    stream.send(create_request={"key": key, "start_revision": revision})
    assert stream.receive().created
    return stream


class Tenant:
    """A client with all that can be left open: a watch, a keep-alive stream and a Lock call."""

    def __init__(self, cleanup, client, name):
        self.client, self.name = client, name
        self.watch = watch_from(cleanup, client, name)
        self.lease = grant(client)
        self.keep_alive = cleanup.enter_context(client.stream("LeaseKeepAlive"))
        self.renew()
        self.blocker = client.call("Lock", name=name, lease=grant(client)).key
        self.waiting = queue_up(client, name, self.lease)
        self.puts = {}  # values by revision

    def renew(self):
        self.keep_alive.send(ID=self.lease)
        assert self.keep_alive.receive().TTL == LONG_TTL

    def work(self):
        values = [b"%d" % (len(self.puts) + number) for number in range(PUTS_IN_FLIGHT)]
        calls = [self.client.begin("Put", key=self.name, value=value) for value in values]
        read = self.client.begin("Range", key=self.name)
        self.renew()
        assert sum(kv.version for kv in read.result().kvs) >= len(self.puts)
        self.puts.update({call.result().header.revision: v for call, v in zip(calls, values)})

    def work_until(self, enough):
        while not enough.is_set():
            self.work()

    def check_unbroken(self):
        self.work()
        assert self.client.call("Range", key=self.name).kvs[0].version == len(self.puts)
        events = []
        while len(events) < len(self.puts):
            events += [(e.kv.mod_revision, e.kv.value) for e in self.watch.receive().events]
        assert events == sorted(self.puts.items())
        assert not self.waiting.done()
        self.client.call("Unlock", key=self.blocker)
        assert self.waiting.result().key == lock_key(self.name, self.lease)

    def endings(self):
        return [refusal(wait) for wait in (self.watch.receive, self.keep_alive.receive,
                                           self.waiting.result)]


@pytest.mark.parametrize("fault", ["kill", "freeze",
                                   pytest.param("stop", marks=pytest.mark.whole_matrix)])
def test_clients_of_the_survivors_notice_no_failover(cluster, cleanup, connect, fault):
    leader = cluster.members[cluster.wait_leader()]
    # One of the two becomes the leader, and the other stays a follower.
    tenants = [Tenant(cleanup, connect(member, metadata), b"%d-%d" % (member.index, len(metadata)))
               for member in cluster.followers() for metadata in ((), REQUIRE_LEADER)]
    enough = threading.Event()
    pool = cleanup.enter_context(concurrent.futures.ThreadPoolExecutor(len(tenants)))
    cleanup.callback(enough.set)
    loads = [pool.submit(tenant.work_until, enough) for tenant in tenants]

    def wait_for_puts():
        goals = [len(tenant.puts) + 3 * PUTS_IN_FLIGHT for tenant in tenants]
        for tenant, load, goal in zip(tenants, loads, goals):
            cluster.wait(lambda: load.done() or len(tenant.puts) >= goal, "more puts")

    wait_for_puts()
    getattr(leader, fault)()
    wait_for_puts()
    enough.set()
    for tenant, load in zip(tenants, loads):
        load.result()
        tenant.check_unbroken()


def check_has_no_leader(strict):
    """NO_LEADER promises that a call has changed nothing, which a waiting Lock call has."""
    assert strict.endings() == [NO_LEADER, NO_LEADER, LEADER_LOST]
    for method in "Put", "Range", "DeleteRange":
        assert refusal(strict.client.call, method, key=b"refused") == NO_LEADER
    assert refusal(strict.client.call, "LeaseGrant", TTL=LONG_TTL) == NO_LEADER
    for method in "Watch", "LeaseKeepAlive":
        with strict.client.stream(method) as stream:
            assert refusal(stream.receive) == NO_LEADER


def stale_value(client, key):
    return client.call("Range", key=key, serializable=True).kvs[0].value


@pytest.mark.parametrize("role, timeout, patience", [
    ("follower", 0.2, 1),
    pytest.param("leader", 0.2, 1, marks=pytest.mark.whole_matrix),
    pytest.param("follower", 0.7, 2.1, marks=pytest.mark.whole_matrix),
])
def test_a_lone_member_sends_off_only_those_who_require_a_leader(make_cluster, cleanup, connect,
                                                                 role, timeout, patience):
    cluster = make_cluster(timeout=f"{timeout}s")
    lone = cluster.members[cluster.wait_leader()] if role == "leader" else cluster.followers()[0]
    strict = Tenant(cleanup, connect(lone, REQUIRE_LEADER), b"strict")
    patient = Tenant(cleanup, connect(lone), b"patient")
    put(patient.client, b"a", b"before")
    assert created(patient.client, b"a")

    began = time.monotonic()
    for member in cluster.members:
        if member is not lone:
            member.kill()
    held_up = patient.client.begin("Put", key=b"a", value=b"after")
    assert refusal(strict.watch.receive) == NO_LEADER
    assert patience - EARLY < time.monotonic() - began < patience + timeout + 2
    check_has_no_leader(strict)
    assert stale_value(patient.client, b"a") == b"before"

    assert not held_up.done()
    cluster.start()
    held_up.result()
    patient.check_unbroken()
    assert strict.client.call("Range", key=b"a").kvs[0].version == 2
    assert not created(strict.client, b"refused")


@pytest.mark.whole_matrix
def test_without_a_leader_other_calls_time_out_as_in_etcd(cluster, connect):
    lone, *others = cluster.members
    client = connect(lone)
    put(client, b"a", b"before")
    for member in others:
        member.kill()
    cluster.wait(lambda: cluster.wait_status(lone.index)["leader"] is None, "it to miss a leader")

    def time_out(method, fields):
        began = time.monotonic()
        return refusal(client.call, method, **fields), int(time.monotonic() - began + 0.1)

    calls = {"Put": {"key": b"a"}, "Range": {"key": b"a"}, "DeleteRange": {"key": b"a"},
             "Txn": {"success": [{"request_put": {"key": b"a"}}]}, "LeaseGrant": {"TTL": 5}}
    with concurrent.futures.ThreadPoolExecutor(len(calls)) as pool:
        assert list(pool.map(time_out, calls, calls.values())) == len(calls) * [(TIMED_OUT, 7)]
    assert stale_value(client, b"a") == b"before"


def test_a_follower_that_is_cut_from_the_leader_alone_has_none(on_network, cleanup, connect):
    network = on_network(2 * TIMEOUT)
    cluster = network.cluster
    leader = cluster.wait_leader()
    member, other = (follower.index for follower in cluster.followers())
    endpoints = cleanup.enter_context(endpoints_of(network))
    strict, patient, elsewhere = (
        Tenant(cleanup, connect(endpoints[index], metadata), name) for index, metadata, name in
        [(member, REQUIRE_LEADER, b"strict"), (member, (), b"patient"),
         (other, REQUIRE_LEADER, b"elsewhere")])
    put(patient.client, b"a", b"before")
    assert created(patient.client, b"a")

    network.cut(leader, member)
    network.cut(member, leader)
    check_has_no_leader(strict)
    put(elsewhere.client, b"a", b"after")
    assert stale_value(patient.client, b"a") == b"before"
    read = patient.client.begin("Range", key=b"a")
    elsewhere.check_unbroken()

    network.heal()
    wait_whole(cluster)
    assert read.result().kvs[0].value == b"after"
    patient.check_unbroken()


@pytest.mark.parametrize("role", ["leader",
                                  pytest.param("follower", marks=pytest.mark.whole_matrix)])
def test_a_member_that_stops_ends_its_streams_as_unavailable(cluster, cleanup, connect, role):
    member = cluster.members[cluster.wait_leader()] if role == "leader" else cluster.followers()[0]
    tenant = Tenant(cleanup, connect(member), b"a")
    member.stop()
    assert [code for code, _ in tenant.endings()] == 3 * ["UNAVAILABLE"]


# Recoveries and restores

def lose_a_majority(cluster, _):
    """Member 0 runs on, with its clients. Gives what brings the cluster back."""
    wait_verified(cluster)
    others = cluster.members[1:]
    wipe(*others)
    for member in others:
        member.start()
    for member in cluster.members:
        wait_trouble(cluster, member, "`baton recover`")
    return lambda: cluster.baton("--timeout=30s", "recover", "--yes")


def lose_everything(cluster, folder):
    back_up(cluster, folder / "backup")
    wipe(*cluster.members)
    cluster.baton("restore", folder / "backup")
    return lambda: recover(cluster)


def check_compacted(stream, lost):
    answer = stream.receive()
    assert answer.canceled and not answer.events and answer.compact_revision > lost + 10**9


def seconds_to_lock(client, ttl, since):
    lease = grant(client, ttl)
    waiting = client.begin("Lock", name=b"free-%d" % ttl, lease=lease)
    done = threading.Event()
    waiting.add_done_callback(lambda _: done.set())
    with client.stream("LeaseKeepAlive") as keep_alive:
        while not done.wait(0.1):
            keep_alive.send(ID=lease)
            assert keep_alive.receive().TTL == ttl
    assert waiting.result().key == lock_key(b"free-%d" % ttl, lease)
    return time.monotonic() - since


@pytest.mark.parametrize("disaster, ttls", [
    (lose_a_majority, [1]),
    pytest.param(lose_everything, [1, 4], marks=pytest.mark.whole_matrix),
])
def test_after_a_recovery_watches_are_compacted_and_locks_wait(make_cluster, cleanup, connect,
                                                               tmp_path, disaster, ttls):
    cluster = make_cluster(**QUICK)
    old = connect(cluster.members[0])
    last = put(old, b"a", b"kept")
    watch = watch_from(cleanup, old, b"a")
    come_back = disaster(cluster, tmp_path)
    began = time.monotonic()
    come_back()

    client = connect(cluster.members[1])
    with concurrent.futures.ThreadPoolExecutor() as pool:
        waits = [pool.submit(seconds_to_lock, client, ttl, began) for ttl in ttls]
        if disaster is lose_a_majority:
            check_compacted(watch, last)
        check_compacted(watch_from(cleanup, client, b"a", last + 1), last)
        assert client.call("Range", key=b"a").kvs[0].value == b"kept"
        for ttl, wait in zip(ttls, waits):
            assert wait.result() >= max(ttl, 2)


# Lock calls that their clients give up

def sweep(client):
    """Returns once its member has dealt with the Lock calls and cancellations before this one."""
    lease = grant(client)
    queue_up(client, b"a", lease).cancel()
    wait_until(lambda: not created(client, lock_key(b"a", lease)), "a cancelled call's key to go")


def check_gets_the_lock(client, holder, waiting, lease):
    assert not waiting.done()
    client.call("Unlock", key=holder)
    assert waiting.result().key == lock_key(b"a", lease)
    keys = client.call("Range", **prefix_range(b"a/")).kvs
    assert [kv.key for kv in keys] == [lock_key(b"a", lease)]


@pytest.mark.parametrize("how", ["cancel", "deadline", "disconnect"])
def test_a_lock_call_that_is_given_up_leaves_the_queue(cluster, connect, how):
    client, quitter = (connect(member) for member in cluster.followers())
    holder = client.call("Lock", name=b"a", lease=grant(client)).key
    first, second = grant(client), grant(client)
    with client.watch() as events:
        events.send(create_request={"key": lock_key(b"a", first)})
        assert events.receive().created
        assert not created(quitter, lock_key(b"a", first))  # and it is connected
        call = quitter.begin("Lock", name=b"a", lease=first,
                             timeout=0.5 if how == "deadline" else PATIENCE)
        assert events.receive().events[0].kv.version == 1
        waiting = queue_up(client, b"a", second)
        if how == "cancel":
            call.cancel()
        elif how == "disconnect":
            quitter.close()
        assert events.receive().events[0].kv.version == 0
    check_gets_the_lock(client, holder, waiting, second)
    assert client.call("LeaseTimeToLive", ID=first).TTL > 0


@pytest.mark.parametrize("where", [0, 1], ids=["at the same member", "at another"])
def test_a_cancelled_lock_call_leaves_the_key_to_a_later_one(cluster, connect, where):
    first, later = connect(cluster.members[0]), connect(cluster.members[where])
    holder = first.call("Lock", name=b"a", lease=grant(first)).key
    lease = grant(first)
    given_up = queue_up(first, b"a", lease)
    place = created(first, lock_key(b"a", lease))
    waiting = later.begin("Lock", name=b"a", lease=lease)
    sweep(later)
    given_up.cancel()
    sweep(first)
    assert created(later, lock_key(b"a", lease)) == place

    # Now each cancellation races with the next call.
    for client in 10 * [later, first]:
        waiting.cancel()
        waiting = queue_up(client, b"a", lease)
    sweep(later)
    sweep(first)
    check_gets_the_lock(first, holder, waiting, lease)


@pytest.mark.parametrize("was_taken", [True, False], ids=["waiting", "still unread"])
def test_a_thawed_member_leaves_the_key_to_a_client_that_has_moved(cluster, connect, was_taken):
    frozen, other = cluster.followers()
    first, later = connect(frozen), connect(other)
    holder = first.call("Lock", name=b"a", lease=grant(first)).key
    leases = [grant(first), grant(first)]
    given_up = [queue_up(first, b"a", lease) for lease in leases if was_taken]
    frozen.freeze()
    for call in given_up:
        call.cancel()
    for lease in [] if was_taken else leases:
        late = refusal(first.call, "Lock", name=b"a", lease=lease, timeout=0.1)
        assert late[0] == "DEADLINE_EXCEEDED"

    # At the thaw, one of the later calls holds the lock, and the other waits.
    holding, waiting = (queue_up(later, b"a", lease) for lease in leases)
    sweep(later)
    later.call("Unlock", key=holder)
    holder = holding.result().key
    tokens = [created(later, lock_key(b"a", lease)) for lease in leases]
    frozen.thaw()
    sweep(first)
    assert [created(later, lock_key(b"a", lease)) for lease in leases] == tokens
    check_gets_the_lock(later, holder, waiting, leases[1])
