"""The two ways to connect: choosing one, calls that go wrong, and proving the link."""

import socket

import pytest

from lab.probe import Probe, await_gid

INVITATION = 5
# Offsets in it.
HOST, PORT, REQUEST_TOKEN, RESPONSE_TOKEN = 20, 24, 32, 48

ASIDE = {"address": "127.0.0.1", "device": "rxe0"}


def in_invitation(offset, replacement):
    def alter(message):
        if message[2] != INVITATION:
            return message
        return message[:offset] + replacement + message[offset + len(replacement):]
    return alter


def exchange_hellos(near, far):
    ends = [(near, far), (far, near)]
    for one, other in ends:
        one.command("connect", other.index)
    for one, other in ends:
        other.command("setup", one.index, data=one.expect("setup", other))


def await_invitation(near, far):
    exchange_hellos(near, far)
    return bytes.fromhex(far.expect("setup", near))


def assert_usable(near, far):
    near.obtain_grant(far)
    assert near.write(far, 0x11, 8192) == "written"
    assert far.count(0x11) == 8192


def connections(probe):
    tasks = probe.process.host.run(f"ls /proc/{probe.process.pid}/task").split()
    listing = probe.process.host.run("PATH=$PATH:/usr/sbin; rdma resource show cm_id")
    return [line for line in listing.splitlines() if "ADDR_BOUND" not in line
            and any(f"pid {task} " in line for task in tasks)]


@pytest.mark.parametrize("options, own_ending, method", [
    ({}, "connect rdma_cm", "rdma_cm"),
    ({"connect": "rdma_cm"}, "connect rdma_cm", "rdma_cm"),
    ({"connect": "tcp"}, "connect tcp", "tcp"),
    ({"adapter": "no-manager"}, "(module rdma_ucm): No such file or directory)", "tcp"),
    (ASIDE, "connect tcp (127.0.0.1 is not on rxe0 port 1)", "tcp"),
])
def test_an_end_on_auto_follows_its_peer(guests, options, own_ending, method):
    near, far = Probe(guests[0], 0, **options), Probe(guests[1], 1)
    near.connect(far)
    assert near.details.endswith(own_ending)
    assert ("member 0: tcp" in far.details) == (method == "tcp")
    assert connections(far) == []
    assert_usable(near, far)


def test_ends_that_cannot_agree_both_say_why(hosts):
    near, far = Probe(hosts[0], 0, connect="tcp"), Probe(hosts[1], 1, connect="rdma_cm")
    assert near.try_connect(far) == (
        "the peer has `connect = rdma_cm`, which this end cannot use: it has `connect = tcp`",
        "this end has `connect = rdma_cm`, which the peer cannot use: it has `connect = tcp`")


@pytest.mark.parametrize("alter, why", [
    (in_invitation(REQUEST_TOKEN, bytes(8)), "rejected by the program"),
    (in_invitation(REQUEST_TOKEN + 8, bytes(8)), "rejected by the program"),
    (in_invitation(RESPONSE_TOKEN, bytes(8)), "answered without the peer's token"),
    (in_invitation(PORT, b"\x09\x00"), "nothing listens"),
    (in_invitation(HOST, socket.inet_aton("192.0.2.77")), "address was not found"),
], ids=["token", "end of token", "answer", "port", "address"])
def test_a_call_that_fails_is_explained_at_both_ends(guests, alter, why):
    near, far = Probe(guests[0], 0), Probe(guests[1], 1, connect="rdma_cm")
    for outcome in near.try_connect(far, alter):
        assert outcome.startswith("rdma_cm: ") and why in outcome
    assert connections(near) == connections(far) == []
    near.disconnect(far)
    near.connect(far)


def test_auto_goes_on_by_tcp_when_a_call_fails(hosts):
    near, far = Probe(hosts[0], 0), Probe(hosts[1], 1)
    assert near.try_connect(far, in_invitation(REQUEST_TOKEN, bytes(8))) == ("up", "up")
    assert "member 1: tcp" in near.details and "member 0: tcp" in far.details
    assert_usable(near, far)


@pytest.mark.whole_matrix
def test_a_call_without_an_answer_is_given_up_while_other_links_work(guests, switch):
    near, far = Probe(guests[0], 0, connect="rdma_cm"), Probe(guests[1], 1)
    other = Probe(guests[2], 2)
    switch.cut(0, 1)
    near.command("setup", far.index, data=await_invitation(near, far).hex())

    near.connect(other)
    assert_usable(near, other)

    near.expect("setup", far)
    assert "no answer" in near.expect("down", far)


def test_a_change_of_address_ends_every_link(hosts):
    near, far = Probe(hosts[0], 0, adapter="failing-over"), Probe(hosts[1], 1)
    other = Probe(hosts[2], 2)
    near.connect(other)
    invitation = await_invitation(near, far)
    near.command("setup", far.index, data=in_invitation(REQUEST_TOKEN, bytes(8))(invitation).hex())
    assert "address moved" in near.expect("down", other)
    near.disconnect(other)
    near.connect(other)
    assert near.details.endswith("connect rdma_cm")


def test_the_manager_still_works_after_a_link_ended_with_the_interface_down(guests):
    near, far = Probe(guests[0], 0, connect="rdma_cm"), Probe(guests[1], 1)
    near.connect(far)
    guests[0].run("ip link set eth0 down")
    try:
        near.disconnect(far)
    finally:
        guests[0].run("ip link set eth0 up; "
                      "until grep -q ACTIVE /sys/class/infiniband/rxe0/ports/1/state; do :; done")
        await_gid(guests[0], "rxe0", guests[0].address)
    near.connect(far)


def test_an_ethernet_address_is_looked_for_in_the_background(guests):
    near, far = Probe(guests[0], 0, **ASIDE), Probe(guests[1], 1)
    guests[1].run("ip link set eth0 arp off")
    try:
        guests[0].run("ip neighbour flush dev eth0")
        near.command("connect", far.index)
        far.command("connect", near.index)
        near.expect("setup", far)
        near.command("setup", far.index, data=far.expect("setup", near))
        assert "cannot reach the peer's RDMA port" in near.expect("down", far)
    finally:
        guests[1].run("ip link set eth0 arp on")
        guests[0].run("ip neighbour flush dev eth0")
    near.disconnect(far)
    near.connect(far)


def test_a_link_that_loses_large_packets_one_way_is_up_at_neither_end(guests, switch):
    near, far = Probe(guests[0], 0, connect="tcp"), Probe(guests[1], 1)
    switch.cut(0, 1, above_bytes=700)
    exchange_hellos(near, far)
    far.command("setup", near.index, data=near.expect("setup", far))  # ready
    near.command("setup", far.index, data=far.expect("setup", near))
    while (event := far.event(near))[0] == "setup":
        near.command("setup", far.index, data=event[1])
    assert "passes RDMA packets of 1024 bytes, or lower mtu" in event[1]
    assert near.command("send", far.index, 0, 1) == "0"

    near.disconnect(far)
    smaller = Probe(guests[0], 0, mtu=512)
    smaller.connect(far)
    assert_usable(smaller, far)


def test_the_proof_takes_several_packets_at_the_largest_mtu(guests):
    def bytes_received():
        return int(guests[0].run("cat /sys/class/net/eth0/statistics/rx_bytes"))

    try:
        for guest in guests[:2]:
            guest.run("ip link set eth0 mtu 4200")
        near, far = Probe(guests[0], 0), Probe(guests[1], 1)
        before = bytes_received()
        near.connect(far)
        assert "MTU 4096" in near.details and "member" not in near.details
        assert bytes_received() - before >= 4 * 4096
    finally:
        for guest in guests[:2]:
            guest.run("ip link set eth0 mtu 1500")
