"""libbaton's leases, locks and observers, and their binding to a process."""

import os
import random
import signal
import struct
import subprocess
import time
from pathlib import Path

import pytest

from applications import compile_program, environment, manual_examples, running
from backups import QUICK, back_up, recover, wipe
from locks import HOUR_MS, queue_of, value_of, wait_gone, wait_queue
from programs import BUILD, PATIENCE, SANITIZER_REPORT, run, tethered
from raw_session import session_with, wait_no_sessions

OK, AGAIN, INVALID, NO_LEASE, NOT_HOLDER = 0, 1, 6, 27, 29
UNBOUND = 1
PATIENCE_MS = int(PATIENCE * 1000)
CRASH_MARK, BOUND_LEASE = 1024, 1088  # in a session's page
FUTEX_OWNER_DIED = 1 << 30

both_ways = pytest.mark.parametrize("way", ["local", "network"])


class User:
    """lock_user.c"""

    def __init__(self, program, cluster, way, errors):
        self.process = subprocess.Popen(tethered([program, way]), env=environment(cluster),
                                        stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                                        stderr=errors, text=True)
        self.message = ""

    def __call__(self, order, number=0, text="", code=OK):
        print(order, number, text, file=self.process.stdin, flush=True)
        answer, result, self.message = self.process.stdout.readline().rstrip("\n").split(" ", 2)
        assert int(answer) == code, self.message
        return int(result)

    def hold(self, name="job", ttl_ms=HOUR_MS):
        self("lock", ttl_ms, name)
        return self("acquire", PATIENCE_MS)

    def join(self, cluster, name="job", ttl_ms=HOUR_MS):
        length = len(queue_of(cluster, name))
        self("lock", ttl_ms, name)
        self("acquire", code=AGAIN)
        wait_queue(cluster, name, length + 1)

    def wait_loss(self, code=NOT_HOLDER):
        assert self("poll", PATIENCE_MS) == 1
        assert self("check", code=code) == 0

    def kill(self):
        self.process.kill()
        self.process.wait()

    def freeze(self):
        self.process.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, self.process.pid, os.WSTOPPED)

    def thaw(self):
        self.process.send_signal(signal.SIGCONT)


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return compile_program(Path(__file__).with_name("lock_user.c"), tmp_path_factory.mktemp("lock"))


@pytest.fixture
def start(program, make_cluster, tmp_path):
    users = []
    with (tmp_path / "errors").open("a") as errors:

        def start_user(cluster, way="local"):
            users.append(User(program, cluster, way, errors))
            return users[-1]

        yield start_user
    for user in users:
        user.kill()
        user.process.stdin.close()
        user.process.stdout.close()
    said = (tmp_path / "errors").read_text()
    assert not SANITIZER_REPORT.search(said), said


@pytest.fixture
def alone(make_cluster):
    return make_cluster(1, ring_size="2MiB")


@pytest.fixture
def trio(make_cluster):
    return make_cluster(ring_size="2MiB")


def count_watchers(member):
    names = []
    for task in Path(f"/proc/{member.pid}/task").iterdir():
        try:
            names.append((task / "comm").read_text())
        except OSError:
            continue
    return names.count("baton-binding\n")


@pytest.mark.threads
@both_ways
def test_a_lease_lasts_until_it_is_closed(alone, start, way):
    user = start(alone, way)
    assert user("lease", 800) > 0
    user("put", text="key")
    assert user("poll", 1000) == 0
    assert 0 < user("check") <= 800e6
    assert value_of(alone, "key") == "here"
    user("close")
    assert value_of(alone, "key") is None


def test_bad_arguments_are_named(alone, start):
    user = start(alone)
    for order, number, text, words in [("lease", 9, 0, "10 ms"), ("lease", 99, 2, "flag"),
                                       ("lock", 99, "", "name"), ("lock", 99, "n" * 1025, "name")]:
        user(order, number, text, code=INVALID)
        assert words in user.message
        user("check", code=INVALID)
        user("close")
    assert user.hold("n" * 1024) > 0


def test_a_lost_lease_is_lost_for_good(alone, start):
    frozen, revoked = start(alone), start(alone)
    frozen("lease", 500)
    frozen("put", text="key")
    frozen.freeze()
    wait_gone(alone, "key")
    frozen.thaw()
    frozen("check", code=NO_LEASE)
    frozen.wait_loss(NO_LEASE)

    revoked("revoke", revoked("lease", 2000))
    revoked.wait_loss(NO_LEASE)
    assert "revoked" in revoked.message


@pytest.mark.threads
def test_only_a_death_ends_a_bound_lease(trio, start):
    users = {"bound": start(trio), "unbound": start(trio), "remote": start(trio, "network")}
    for key, user in users.items():
        user("lease", HOUR_MS, UNBOUND if key == "unbound" else 0)
        user("put", text=key)
    users["bound"]("fork")
    users["bound"].freeze()
    trio.members[trio.wait_leader()].kill()
    trio.start()
    users["bound"].thaw()
    for member in trio.members:
        trio.wait(lambda: count_watchers(member) == 1, "the lease to be bound at every member")
    assert value_of(trio, "bound") == "here"

    for user in reversed(users.values()):
        user.kill()
    wait_gone(trio, "bound")
    assert value_of(trio, "unbound") == value_of(trio, "remote") == "here"
    trio.wait(lambda: not any(map(count_watchers, trio.members)), "the members' threads to end")


@pytest.mark.threads
def test_a_garbled_or_closed_page_ends_no_lease(alone, start):
    user = start(alone)
    lease = user("lease", HOUR_MS)
    user("put", text="key")
    member = alone.members[0]
    draw = random.Random(14)
    for word in (0, 1, FUTEX_OWNER_DIED | 1, 0xFFFFFFFF):
        with session_with(member) as session:
            session.memory[CRASH_MARK:BOUND_LEASE] = struct.pack("<I", word) + draw.randbytes(60)
            session.set(BOUND_LEASE, lease)
            session.ring()
            if word != 0:
                alone.wait(lambda: count_watchers(member) == 2, "a thread for the session")
        alone.wait(lambda: count_watchers(member) == 1, "that thread to end")
    assert value_of(alone, "key") == "here"

    with session_with(member) as session:
        session.set(CRASH_MARK, FUTEX_OWNER_DIED)
        session.set(BOUND_LEASE, lease)
    wait_gone(alone, "key")
    user("close")
    wait_no_sessions(alone)


@pytest.mark.threads
@both_ways
def test_a_lock_passes_in_order_with_rising_tokens(alone, start, way):
    first, second, third, observer = (start(alone, way) for _ in range(4))
    observer("observer", text="job")
    assert observer("observe", PATIENCE_MS) == 0
    token = first.hold()
    lease = first("put", text="side")
    assert [(key["key"], key["created"]) for key in queue_of(alone, "job")] == [
        (f"job/{lease:x}", token)]
    assert (observer("observe", PATIENCE_MS), observer.message) == (token, "first")

    second("lock", HOUR_MS, "job")
    second("try", code=NOT_HOLDER)
    assert len(queue_of(alone, "job")) == 1
    second("acquire", 20, code=AGAIN)
    second("check", code=NOT_HOLDER)
    wait_queue(alone, "job", 2)
    third.join(alone)
    second("value", text="second")
    observer("observe", code=AGAIN)
    first("value", text="changed")
    assert (observer("observe", PATIENCE_MS), observer.message) == (token, "changed")
    assert first("acquire") == token and first("poll") == second("poll") == 0

    first("release")
    assert value_of(alone, "side") is None
    first("check", code=NOT_HOLDER)
    first("acquire", code=AGAIN)
    assert second("poll", PATIENCE_MS) == 1
    tokens = [token, second("acquire")]
    assert second("poll") == third("poll") == 0
    assert (observer("observe", PATIENCE_MS), observer.message) == (tokens[1], "second")
    second("close")
    tokens.append(third("acquire", PATIENCE_MS))
    third("release")
    tokens.append(first("acquire", PATIENCE_MS))
    first("release")
    tokens.append(third("try"))
    assert tokens == sorted(set(tokens))


def test_any_key_under_the_name_is_a_contender(alone, start):
    alone.baton("kv", "put", "job/694d7a", "another kind of client")
    user = start(alone)
    user.join(alone)
    assert user("poll", 20) == 0
    alone.baton("kv", "del", "job/694d7a")
    user("acquire", PATIENCE_MS)


@pytest.mark.threads
def test_deleted_keys_cost_the_lock_and_a_place(trio, start):
    holder, waiter, last = (start(trio) for _ in range(3))
    token = holder.hold()
    waiter.join(trio)
    last.join(trio)
    before = queue_of(trio, "job")
    trio.baton("kv", "del", before[1]["key"])
    wait_queue(trio, "job", 3)
    assert queue_of(trio, "job")[:2] == [before[0], before[2]]

    # The holder's watch has to start again, from a revision that is gone.
    trio.baton("kv", "compact", trio.baton("kv", "put", "other", "x").stdout.strip())
    trio.members[trio.wait_leader()].kill()
    trio.wait_leader()
    holder("check")
    trio.baton("kv", "del", before[0]["key"])
    holder.wait_loss()
    assert "deleted" in holder.message
    holder("value", text="late", code=NOT_HOLDER)
    assert last("acquire", PATIENCE_MS) > token
    holder("acquire", code=AGAIN)
    last.kill()
    waiter("acquire", PATIENCE_MS)
    waiter.kill()
    holder("acquire", PATIENCE_MS)


def test_a_waiter_whose_lease_ran_out_queues_again(alone, start):
    holder, waiter = start(alone), start(alone)
    holder.hold()
    waiter.join(alone, ttl_ms=500)
    waiter.freeze()
    wait_queue(alone, "job", 1)
    holder("release")
    token = holder("acquire", PATIENCE_MS)
    waiter.thaw()
    waiter("acquire", code=AGAIN)
    wait_queue(alone, "job", 2)
    holder.kill()
    assert waiter("acquire", PATIENCE_MS) > token


@both_ways
def test_a_lock_outlives_killed_leaders(make_cluster, start, way):
    cluster = make_cluster(ring_size="2MiB", timeout="10s")
    holder, waiter = start(cluster, way), start(cluster, way)
    token = holder.hold(ttl_ms=1000)
    waiter.join(cluster, ttl_ms=1000)
    before = queue_of(cluster, "job")
    for _ in range(2):
        cluster.members[cluster.wait_leader()].kill()
        assert holder("poll", 600) == 0
        cluster.start()
    assert holder("acquire") == token and queue_of(cluster, "job") == before
    holder("release")
    assert waiter("acquire", PATIENCE_MS) == before[1]["created"]


def test_the_shortest_lease_ends_soon_after_its_holder(alone, start):
    holder, waiter = start(alone, "network"), start(alone)
    token = holder.hold(ttl_ms=10)
    holder.kill()
    began = time.monotonic()
    assert waiter.hold() > token
    assert time.monotonic() - began < 1


def test_failovers_do_not_keep_a_dead_holder_alive(trio, start):
    holder, waiter = start(trio, "network"), start(trio)
    holder.hold(ttl_ms=1000)
    waiter.join(trio)
    holder.kill()
    deadline = time.monotonic() + PATIENCE
    leader = trio.wait_leader()
    while waiter("poll", 100) == 0:
        assert time.monotonic() < deadline
        leader = (leader + 1) % 3
        trio.transfer(leader)
    waiter("acquire")


def test_a_restore_voids_tokens_and_new_ones_are_higher(make_cluster, start, tmp_path):
    cluster = make_cluster(**QUICK)
    holder, waiter, forgotten = (start(cluster) for _ in range(3))
    old = holder.hold(ttl_ms=1500)
    waiter.join(cluster, ttl_ms=1500)
    back_up(cluster, tmp_path / "backup")
    newest = forgotten.hold("later", ttl_ms=1500)
    wipe(*cluster.members)
    cluster.baton("restore", tmp_path / "backup")
    recover(cluster)

    cluster.baton("append", "--if-lock", f"job:{old}", "stale", status=1)
    holder.wait_loss()
    forgotten.wait_loss()
    token = waiter("acquire", PATIENCE_MS)
    assert token > newest > old
    cluster.baton("append", "--if-lock", f"job:{token}", "fresh")
    assert cluster.read() == ["fresh"]


def test_a_lock_whose_key_a_restore_lost_is_not_free_for_a_ttl(alone, start, tmp_path):
    forgotten, successor, hasty = (start(alone) for _ in range(3))
    back_up(alone, tmp_path / "backup")
    forgotten.hold(ttl_ms=2500)
    wipe(*alone.members)
    lost_at = time.monotonic()
    alone.baton("restore", tmp_path / "backup")
    recover(alone)

    hasty("lock", HOUR_MS, "job")
    hasty("try", code=NOT_HOLDER)
    assert "before the recovery" in hasty.message
    successor.hold(ttl_ms=2500)
    assert time.monotonic() > lost_at + 2.5
    forgotten("check", code=NOT_HOLDER)
    hasty("lock", 2500, "other")
    hasty("try")


def test_the_example_in_the_manual_works(alone, tmp_path):
    (program,) = manual_examples("locks.md", tmp_path)
    run(program, env=environment(alone))
    assert alone.read() == ["report"] and queue_of(alone, "nightly") == []


def test_the_example_hands_over(alone, tmp_path):
    def primary(name):
        return running([BUILD / "examples" / "primary", name], tmp_path / name,
                       env=environment(alone))

    def wait_entry(name):
        alone.wait(lambda: any(entry.endswith(name) for entry in alone.read()), f"{name} to append")

    with primary("a") as first:
        wait_entry("a")
        with primary("b") as second:
            wait_queue(alone, "primary", 2)
            first.kill()
            wait_entry("b")
            assert alone.baton_json("holder", "primary")["value"] == "b"
            second.terminate()
            assert second.wait(PATIENCE) == 0
    assert (tmp_path / "b").read_text().endswith("stepping down\n")
    assert queue_of(alone, "primary") == []
