"""What the members forget about producers never causes a silent duplicate."""

import concurrent.futures
import contextlib
import subprocess
import sys
import threading

import pytest

from backups import LONG, back_up, recover, wipe
from disks import SMALL_RING
from programs import PATIENCE, ROOT, tethered
from resp import Client, client_port, encode, is_error, pairs, payloads

MAX_PRODUCERS = 4096
MAX_IDS = 256 + 16384  # of one producer
LONG_PIPELINE = 50_000


def add(producer, name, *options, text=None):
    return ["BATON.XADD", "log", *options, "IDMP", producer, name, "*", "data",
            text or f"{producer} {name}"]


def send_behind(client, commands):
    sender = threading.Thread(target=client.socket.sendall,
                              args=[b"".join(encode(*command) for command in commands)])
    sender.start()
    return sender


def load(client, commands):
    """One unbroken pipeline, so that the member never finds the socket empty. All must succeed."""
    sender = send_behind(client, commands)
    replies = [client.receive() for _ in commands]
    sender.join()
    assert not [reply for reply in replies if not isinstance(reply, str)][:1]
    return replies


def more_ids(count):
    return [add("p", name) for name in range(2, count + 2)]


def other_producers(count, each=1):
    return [add(f"other{number}", name) for number in range(count) for name in range(each)]


def count_in_log(member, text):
    return payloads(Client(member)("XRANGE", "log", "-", "+")).count(text)


@pytest.mark.parametrize("crowd", [
    pytest.param(lambda: other_producers(4100, 20), id="one after another"),
    pytest.param(lambda: [add(number, name) for name in range(20) for number in range(4100)],
                 id="in turns")])
def test_a_pipeline_in_a_crowded_table_gets_through_a_failover_once(make_cluster, crowd):
    cluster = make_cluster(5, durability="memory", timeout="30s")
    leader = cluster.members[cluster.wait_leader()]
    home, *others = cluster.followers()
    observer = Client(leader)
    before = len(load(observer, crowd()))
    cluster.wait_commit(before)

    # Frozen members' rings take the entries, but their disks do not: SYNC holds the answers.
    for member in others:
        member.freeze()
    client = Client(home)
    client.socket.sendall(b"".join(encode(*add("p", name, "SYNC")) for name in range(200)))
    cluster.wait(lambda: pairs(observer("BATON.STATUS"))["commit"] == before + 200, "the commit")
    leader.kill()
    for member in others:
        member.thaw()
    assert [client.receive() for _ in range(200)] == [f"{before + 1 + n}-0" for n in range(200)]
    assert client("XLEN", "log") == before + 200


@pytest.mark.parametrize("connected", [True, False], ids=["in a socket", "in the backlog"])
@pytest.mark.parametrize("traffic, remembered", [
    pytest.param(lambda: more_ids(999), True, id="999 ids"),
    pytest.param(lambda: more_ids(MAX_IDS), False, id="too many ids"),
    pytest.param(lambda: other_producers(MAX_PRODUCERS), False, id="too many producers")])
def test_a_command_that_waited_in_a_frozen_member_is_not_appended_again(
        make_cluster, connected, traffic, remembered):
    cluster = make_cluster(durability="memory", timeout="1s")
    frozen, other = cluster.followers()
    late = Client(frozen)
    assert late(*add("p", 0)) == "1-0"
    frozen.freeze()
    late = late if connected else Client(frozen)
    late.send(*add("p", 1))
    client, commands = Client(other), [add("p", 1), *traffic()]
    # In parts, since that member may not yet know that this producer's first entry has committed.
    for first in range(0, len(commands), 1000):
        load(client, commands[first:first + 1000])
    frozen.thaw()
    reply = late.receive()
    assert reply == "2-0" if remembered else is_error(reply, "UNCERTAIN")
    assert count_in_log(other, "p 1") == 1
    assert isinstance(late(*add("p", "next")), str)


def named(producer, first, end):
    return [add(producer, name) for name in range(first, end)]


BETWEEN = [["XLEN", "log"]]  # so that what follows is sent only after the answers so far


@pytest.mark.parametrize("stuck, elsewhere", [
    pytest.param(lambda: named("a", 0, 1) + BETWEEN + named("p", 0, 1),
                 lambda: named("p", 0, MAX_IDS + 1), id="behind another producer"),
    pytest.param(lambda: named("a", 0, 300) + named("p", 0, 100),
                 lambda: named("p", 0, MAX_IDS + 100), id="behind a pipeline"),
    pytest.param(lambda: named("a", 0, 1) + BETWEEN + named("p", 0, 1),
                 lambda: named("p", 0, MAX_IDS + 1) + named("a", 0, 1), id="behind a repeat"),
    pytest.param(lambda: [add("p", "first")] + BETWEEN + named("p", 0, 1),
                 lambda: named("p", 0, MAX_IDS + 1) + [add("p", "first")], id="out of order"),
    pytest.param(lambda: named("p", 1, MAX_IDS + 300) + named("p", 0, 1),
                 lambda: named("p", 0, 1), id="pushed out by its own ids"),
    pytest.param(lambda: other_producers(MAX_PRODUCERS + 300) + named("p", 0, 1),
                 lambda: named("p", 0, 1), id="pushed out by its own producers")])
def test_no_answer_vouches_for_the_commands_that_waited_behind_it(make_cluster, stuck, elsewhere):
    cluster = make_cluster(durability="memory", timeout="1s")
    frozen, other = cluster.followers()
    late = Client(frozen)
    assert late(*add("before", 0)) == "1-0"
    frozen.freeze()
    commands = stuck()
    sender = send_behind(late, commands)
    load(Client(other), elsewhere())
    frozen.thaw()
    replies = [late.receive() for _ in commands]
    sender.join()
    log = payloads(Client(other)("XRANGE", "log", "-", "+"))
    assert len(log) == len(set(log))
    assert is_error(replies[-1], "UNCERTAIN")
    assert isinstance(late(*add("p", "next")), str)


@contextlib.contextmanager
def writing_beside(member, command):
    """Another client appends `command(number)` without a pause."""
    client = Client(member)
    done = threading.Event()

    def write():
        for number in range(0, 1_000_000, 10):
            if done.is_set():
                break
            load(client, [command(number + each) for each in range(10)])

    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        writer = pool.submit(write)
        try:
            yield
        finally:
            done.set()
        writer.result()


def plain(number):
    return ["XADD", "log", "*", "data", number]


@pytest.mark.parametrize("producers, neighbour", [
    pytest.param(1, None, id="one producer alone"),
    pytest.param(LONG_PIPELINE, None, id="all new producers alone"),
    pytest.param(LONG_PIPELINE, plain, id="all new producers beside XADD"),
    pytest.param(1, lambda number: add("beside", number), id="one producer beside IDMP"),
    pytest.param(50, lambda number: add("beside", number), id="50 producers beside IDMP")])
def test_a_long_pipeline_does_not_outrun_the_table(make_cluster, producers, neighbour):
    home, other = make_cluster(durability="memory", timeout="5s").followers()
    commands = [add(number % producers, number) for number in range(LONG_PIPELINE)]
    with writing_beside(other, neighbour) if neighbour else contextlib.nullcontext():
        replies = load(Client(home), commands)
    first, last = (int(reply.split("-")[0]) for reply in (replies[0], replies[-1]))
    assert len(set(replies)) == LONG_PIPELINE
    assert (last - first >= LONG_PIPELINE) == bool(neighbour)


def test_a_long_pipeline_can_follow_its_producers_last_append_at_once(make_cluster):
    home = make_cluster(durability="memory", timeout="5s").followers()[0]
    assert Client(home)(*add("p", 1)) == "1-0"
    assert load(Client(home), more_ids(2 * MAX_IDS))[-1] == f"{2 * MAX_IDS + 1}-0"


def test_the_example_producer_through_a_frozen_leader(make_cluster):
    pytest.importorskip("redis")
    cluster = make_cluster(durability="memory")
    leader = cluster.members[cluster.wait_leader()]
    addresses = [f"127.0.0.1:{client_port(member)}" for member in cluster.members]
    command = tethered([sys.executable, ROOT / "examples" / "producer.py", *addresses])
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as run:
        print(0, file=run.stdin, flush=True)
        assert run.stdout.readline() == "1-0\n"
        leader.freeze()
        ids, _ = run.communicate("".join(f"{n}\n" for n in range(1, 1000)), timeout=PATIENCE)
    assert ids.split() == [f"{index}-0" for index in range(2, 1001)]
    leader.thaw()
    # This goes behind whatever the thawed member still had for the leader.
    cluster.wait(lambda: isinstance(Client(leader)(*add("last", 1)), str), "an append there")
    assert cluster.read() == [*map(str, range(1000)), "last 1"]


def test_a_long_pipeline_can_be_sent_again_over_a_new_connection(make_cluster):
    first, second = make_cluster(durability="memory").followers()
    assert load(Client(first), more_ids(5000)) == load(Client(second), more_ids(5000))


def test_idle_connections_keep_up_with_what_is_forgotten(make_cluster):
    cluster = make_cluster(durability="memory")
    busy, quiet = cluster.followers()
    idle = Client(quiet)
    assert idle("XLEN", "log") == 0
    cluster.wait_commit(len(load(Client(busy), other_producers(3 * MAX_PRODUCERS))))
    assert isinstance(idle(*add("p", 1)), str) and isinstance(Client(quiet)(*add("q", 1)), str)


def test_since_makes_a_retry_safe_however_late_it_comes(make_cluster):
    member = make_cluster(1, durability="memory").members[0]
    client = Client(member)
    since = client(*add("p", 0))
    assert client(*add("p", 1, "SINCE", since)) == Client(member)(*add("p", 1, "SINCE", since))
    last = load(client, other_producers(MAX_PRODUCERS))[-1]
    assert is_error(Client(member)(*add("p", 1, "SINCE", since)), "UNCERTAIN")
    assert is_error(client(*add("p", 1, "IFLAST", since)), "UNCERTAIN")
    assert isinstance(client(*add("p", 2, "SINCE", last)), str)
    assert count_in_log(member, "p 1") == 1
    assert is_error(client("BATON.XADD", "log", "SINCE", last, "*", "a", "b"), "ERR syntax")
    assert is_error(client(*add("p", 3, "SINCE", "yesterday")), "ERR SINCE")


def test_since_from_before_a_restore_vouches_for_nothing(make_cluster):
    cluster = make_cluster(1, durability="memory")
    member = cluster.members[0]
    kept = Client(member)(*add("p", 0))
    back_up(cluster, cluster.folder / "backup")
    since = load(Client(member), more_ids(100))[-1]
    wipe(member)
    cluster.baton("restore", cluster.folder / "backup")
    recover(cluster)

    # The entry gets an index below the one that it names, and is then forgotten.
    client = Client(member)
    assert client(*add("p", 0)) == kept
    assert client(*add("p", 1, "SINCE", since)).startswith("2-")
    load(client, other_producers(MAX_PRODUCERS))
    assert is_error(client(*add("p", 1, "SINCE", since)), "UNCERTAIN")
    assert count_in_log(member, "p 1") == 1


def test_since_from_an_earlier_cluster_vouches_for_nothing(make_cluster):
    cluster = make_cluster(1, durability="memory")
    member = cluster.members[0]
    since = load(Client(member), more_ids(100))[-1]
    wipe(member)
    cluster.start()

    client = Client(member)
    assert is_error(client(*add("p", 1, "SINCE", since)), "UNCERTAIN")
    load(client, other_producers(MAX_PRODUCERS + 1))
    for _ in range(2):
        client(*add("p", 1, "SINCE", since))
    assert count_in_log(member, "p 1") == 1


def test_more_producers_at_once_than_are_remembered_get_a_true_answer(make_cluster):
    member = make_cluster(1, durability="memory").members[0]
    clients = [Client(member) for _ in range(12)]
    names = [[f"{number} {each}" for each in range(600)] for number in range(len(clients))]
    member.freeze()
    for client, own in zip(clients, names):
        client.socket.sendall(b"".join(encode(*add(name, 1, text=name)) for name in own))
    member.thaw()
    replies = {name: client.receive() for client, own in zip(clients, names) for name in own}
    refused = {name for name, reply in replies.items() if is_error(reply, "UNCERTAIN")}
    log = [(fields[1], entry_id) for entry_id, fields in clients[0]("XRANGE", "log", "-", "+")]
    assert len(log) >= MAX_PRODUCERS
    assert sorted(log) == sorted(pair for pair in replies.items() if pair[0] not in refused)


def trim_behind(cluster, absent):
    """Gives the id of an IDMP append that every other member has trimmed when `absent` returns."""
    client = Client(cluster.members[cluster.wait_leader()])
    first = client(*add("p", 1))
    cluster.wait_commit(1)
    absent.kill()
    load(client, [add("bulk", name, text="x" * 10_000) for name in range(8000)])
    cluster.wait(lambda: all(cluster.status(m.index)["oldest"] > 2 for m in cluster.awake()),
                 "a trim")
    return first


def test_a_member_that_took_a_checkpoint_knows_the_trimmed_ids(make_cluster):
    cluster = make_cluster(durability="memory", ring_size=SMALL_RING, retain="16MiB", timeout="1s")
    absent = cluster.followers()[0]
    first = trim_behind(cluster, absent)
    cluster.start()
    absent.wait_log("the leader has trimmed what this member lacks")
    cluster.baton(LONG, "transfer", absent.index)
    assert Client(absent)(*add("p", 1)) == first

    # It has saved the table too.
    for member in cluster.members:
        member.stop()
    for member in cluster.members:
        if member is not absent:
            (member.data_dir / "producers").unlink()
    cluster.start()
    for member in cluster.members:
        cluster.baton(LONG, "transfer", member.index)
        assert Client(member)(*add("p", 1)) == first


def test_no_id_is_new_while_the_only_member_that_knows_is_away(make_cluster):
    cluster = make_cluster(durability="memory", ring_size=SMALL_RING, retain="16MiB", timeout="1s")
    holder = cluster.members[cluster.wait_leader()]
    absent, other = cluster.followers()
    first = trim_behind(cluster, absent)
    cluster.start()
    for member in cluster.members:
        member.stop()
    for member in (absent, other):
        (member.data_dir / "producers").unlink(missing_ok=True)
        member.start()
    cluster.wait_leader()
    assert is_error(Client(other)(*add("p", 1)), "UNCERTAIN")
    assert isinstance(Client(other)("XADD", "log", "*", "data", "plain"), str)
    holder.start()
    cluster.wait(lambda: Client(other)(*add("p", 1)) == first, "the table to arrive")
    assert count_in_log(other, "p 1") == 0
