"""Appends with broken batches and senseless flags harm only the client that sends them."""

import contextlib
import os
import random
import struct
import time

from programs import PATIENCE
from raw_session import (
    APPEND, PAGE_BYTES, REQUESTS_CONSUMED, request, session_with, wait_no_sessions,
)
from workload import audit, common_log, under_load

RESUME, BATCH = 1 << 0, 1 << 5
OK, RETRY, TOO_LARGE, INVALID, WRONG_EPOCH, WRONG_LAST, FORGOTTEN = 0, 1, 3, 4, 8, 9, 10
REFUSED = 11  # as a proposal to a machine that does not exist
MAX_BATCH_ENTRIES = 8192


def padded(data):
    return data + bytes(-len(data) % 8)


def item(entry, length=None, flags=0):
    return struct.pack("<II", len(entry) if length is None else length, flags) + padded(entry)


def append(payload, flags, **fields):
    return request(APPEND, len(payload), flags, **fields) + padded(payload)


def statuses(cluster, session, count):
    cluster.wait(lambda: len(session.statuses()) >= count, f"{count} answers")
    return session.statuses()


def test_no_part_of_a_broken_batch_is_appended(cluster):
    good = item(b"first")
    broken = [
        b"",
        good + b"half",
        good + item(b"short", length=9),
        good + item(b"", length=0xFFFFFFFF),
        good + item(b"", length=0xFFFFFFF8),
        good + item(b"flagged", flags=2),
        (good + item(b"unpadded."))[:-7],
        item(b"") * (MAX_BATCH_ENTRIES + 1),
    ]
    requests = [append(payload, BATCH) for payload in broken]
    requests += [append(good, BATCH | 1 << 15), append(item(bytes(1 << 20)), BATCH)]
    with under_load(cluster, "good") as load:
        for member in cluster.members:
            with session_with(member) as session:
                session.publish(b"".join(requests))
                assert statuses(cluster, session, 10) == [INVALID] * 9 + [TOO_LARGE]
                # And it dies with one item of two written.
                session.publish(append(good * 2, BATCH)[:-len(good)])
                load.wait_progress(count=10)
    assert not load.failures()
    wait_no_sessions(cluster)
    audit(cluster, [load])


@contextlib.contextmanager
def on_another_core_than(member):
    """Otherwise the kernel tends to wake the daemon on ours, and the two never run at once."""
    cores = os.sched_getaffinity(0)
    for thread in os.listdir(f"/proc/{member.pid}/task"):
        os.sched_setaffinity(int(thread), {min(cores)})
    os.sched_setaffinity(0, {max(cores)})
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


def change_until_taken(session, offset):
    deadline = time.monotonic() + PATIENCE
    while session.get(REQUESTS_CONSUMED) < session.position:
        assert time.monotonic() < deadline, "the request was never taken"
        for length in (0xFFFFFFF0, 0) * 500:
            session.words[offset // 8] = length


def test_a_batch_that_changes_while_it_is_taken_gets_in_whole_or_not_at_all(make_cluster):
    cluster = make_cluster(2)
    leader = cluster.members[cluster.wait_leader()]
    batch = append(item(b"") * MAX_BATCH_ENTRIES, BATCH)
    answers = []
    with on_another_core_than(leader):
        for _ in range(4):
            with session_with(leader) as session:
                for _ in range(25):
                    first_item = PAGE_BYTES + session.position + len(request(APPEND))
                    session.publish(batch)
                    change_until_taken(session, first_item)
                answers += statuses(cluster, session, 25)
    assert set(answers) <= {OK, INVALID}
    assert cluster.append("end") == [answers.count(OK) * MAX_BATCH_ENTRIES + 1]
    cluster.baton("verify")


def test_any_mix_of_flags_and_numbers_leaves_the_log_sound(cluster):
    noise = random.Random(3)

    def number(bits=64):
        return noise.choice([0, 0, 1, noise.randrange(9), noise.getrandbits(bits), 2**bits - 1])

    seen = set()
    with under_load(cluster, "good") as load:
        for member in cluster.members:
            with session_with(member) as session:
                for _ in range(500):
                    session.publish(append(
                        item(b"bad") * noise.randrange(3), noise.getrandbits(7) | RESUME,
                        producer=number(), sequence=number(), argument=number(),
                        if_epoch=noise.choice([0, number()]), count=number(32),
                    ))
                seen.update(statuses(cluster, session, 500))
            load.wait_progress()
    assert seen == {OK, RETRY, INVALID, WRONG_EPOCH, WRONG_LAST, FORGOTTEN, REFUSED}
    assert not load.failures()
    log = common_log(cluster)
    good = [(index, entry) for index, entry in enumerate(log, 1) if entry.startswith("good")]
    assert good == [(outcome.at, outcome.entry) for outcome in load.outcomes]
    cluster.stop()
    cluster.start()
    assert cluster.read() == log
