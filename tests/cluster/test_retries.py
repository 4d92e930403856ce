"""What members remember of a producer that has long been idle, through restarts and trims."""

import struct

import pytest

from disks import lose_power
from raw_session import APPEND, PAGE_BYTES, QUEUE_BYTES, request, session_with
from workload import fill

OK, RETRY, FORGOTTEN = 0, 1, 10


def attempt(cluster):
    """Sends one and the same append, until a leader answers. Gives the status and the value."""

    def answered():
        with session_with(cluster.members[cluster.wait_leader()]) as session:
            session.publish(request(APPEND, 8, producer=77, sequence=1) + b"the once")
            cluster.wait(session.statuses, "an answer")
            answer = struct.unpack_from("<6xH8xQ", session.memory, PAGE_BYTES + QUEUE_BYTES)
        return None if answer[0] == RETRY else answer

    return cluster.wait(answered, "a leader to answer")


@pytest.fixture
def buried(make_cluster):
    """One member, with that append as entry 2 and more than a segment of others after it."""
    cluster = make_cluster(1, ring_size="2MiB", durability="disk")
    cluster.append("first")
    assert attempt(cluster) == (OK, 2)
    fill(cluster, "a", 12_000, 4000)
    return cluster


def test_a_retry_is_known_after_every_kind_of_restart_and_after_a_trim(buried):
    member = buried.members[0]
    for end in (member.kill, member.stop, lambda: lose_power(member)):
        end()
        buried.start()
        assert attempt(buried) == (OK, 2)

    oldest = min(member.data_dir.glob("segment-*"))
    buried.baton("trim", 12_003)
    buried.wait(lambda: not oldest.exists(), "its segment to go")
    buried.stop()
    buried.start()
    assert attempt(buried) == (OK, 2)
    assert buried.append("last") == [12_003]


def test_without_its_saved_table_a_member_says_forgotten_and_appends_nothing(buried):
    fill(buried, "b", 16_000, 4000)  # beyond what a start reads back
    buried.stop()
    saved = buried.members[0].data_dir / "producers"
    saved.write_bytes(bytes(saved.stat().st_size))
    buried.start()
    assert attempt(buried)[0] == FORGOTTEN
    assert buried.append("last") == [28_003]
