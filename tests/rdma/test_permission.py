"""The device itself refuses every writer but the holder of the grant."""

import pytest

from lab.probe import Probe

MIB = 1 << 20

# A negative acknowledgement from the follower's device. Which of the two depends on the device.
REFUSALS = ("remote invalid request error", "remote access error")
SILENCE = "transport retry counter exceeded"


@pytest.fixture
def trio(hosts):
    """A leader that holds the grant on a follower, and a third member that is linked to it too."""
    leader, follower, other = (Probe(host, index) for index, host in enumerate(hosts))
    leader.connect(follower)
    other.connect(follower)
    leader.obtain_grant(follower)
    return leader, follower, other


def test_only_the_leader_can_use_the_key_of_the_ring(trio):
    leader, follower, other = trio
    ring, _ = follower.targets()
    leader.raw_write(follower, ring, 0xAA, over_grant=True)
    assert leader.write(follower, 0x11, 8, offset=64) == "written"
    assert follower.count(0xAA) == 8
    before = follower.digest()

    other.raw_write(follower, ring, 0xBB, over_grant=False)

    assert other.expect("down", follower).endswith(REFUSALS)
    assert follower.digest() == before
    assert leader.write(follower, 0x22, 8) == "written"
    assert follower.digest() != before


def test_nobody_can_write_the_heartbeat_region(trio):
    leader, follower, other = trio
    _, beacon = follower.targets()
    before = follower.digest()

    other.raw_write(follower, beacon, 0xBB, over_grant=False)
    leader.raw_write(follower, beacon, 0xAA, over_grant=True)

    assert other.expect("down", follower).endswith(REFUSALS)
    assert leader.expect("failed", follower) in REFUSALS
    assert follower.digest() == before


@pytest.mark.parametrize("length", [8, MIB])
def test_a_deposed_leader_is_refused(trio, length):
    old, follower, new = trio
    assert old.write(follower, 0x11, length) == "written"
    assert follower.count(0x11) == length
    new.obtain_grant(follower)
    before = follower.digest()

    assert old.write(follower, 0x22, length) in REFUSALS

    assert follower.digest() == before
    assert new.write(follower, 0x33, length) == "written"
    assert follower.count(0x33) == length
    old.command("read", follower.index)
    old.expect("beat", follower)


def test_a_leader_deposed_before_its_first_write_is_refused(trio):
    leader, follower, _ = trio
    follower.command("revoke")
    assert leader.write(follower, 0x11, 8) in REFUSALS
    assert follower.count(0x11) == 0


@pytest.mark.parametrize("quirk", ["fixed-flags", "fixed-psn"])
def test_revoking_falls_back_to_a_reset(hosts, quirk):
    leader, follower = Probe(hosts[0], 0), Probe(hosts[1], 1, quirk=quirk)
    leader.connect(follower)
    leader.obtain_grant(follower)
    assert leader.write(follower, 0x11, 8) == "written"
    follower.command("revoke")

    assert leader.write(follower, 0x22, 8) == SILENCE

    assert (follower.count(0x11), follower.count(0x22)) == (8, 0)
