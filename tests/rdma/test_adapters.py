"""Baton on other adapters, as the layer in tests/rdma/adapter imitates them."""

import contextlib
import json

import pytest

from adapted import MOST_COMMANDS, Adapted, lose_packets, restart_a_follower
from lab import build
from lab.adapter import PROFILES, Adapter, preload
from lab.conformance import conform
from lab.probe import Probe, await_gid, probe_words
from workload import audit, under_load

DECOY = "192.0.2.103/32"
RDMA_MODULES = ["ib_core", "ib_uverbs", "rdma_rxe", "ib_cm", "iw_cm", "rdma_cm", "rdma_ucm"]
RELOAD = [*(f"/run/lab/busybox rmmod {name}" for name in reversed(RDMA_MODULES)),
          *(f"/run/lab/busybox insmod /run/lab/modules/*-{name}.ko" for name in RDMA_MODULES)]


def reset_device(host, meanwhile=()):
    host.run(" && ".join(["rdma link delete rxe0", *meanwhile,
                          "rdma link add rxe0 type rxe netdev eth0"]))
    await_gid(host, "rxe0", host.address)


def by_default(chosen):
    return [pytest.param(name, marks=[] if name == chosen else pytest.mark.whole_matrix)
            for name in PROFILES]


@pytest.fixture
def adapted(guests):
    clusters = []

    def make(*arguments, **options):
        clusters.append(Adapted(guests, *arguments, **options))
        return clusters[-1]

    yield make
    for cluster in clusters:
        print(cluster.describe())


@pytest.mark.whole_matrix
@pytest.mark.parametrize("profile", PROFILES)
def test_the_contract_holds(guests, parallel_host, profile):
    conform([*guests, parallel_host], "verbs", *preload(profile))


@pytest.mark.parametrize("profile", by_default("broadcom"))
@pytest.mark.whole_matrix
def test_the_doctor_passes(adapted, profile):
    cluster = adapted(profile)
    words = [*preload(profile), *build.program("baton"), "-c", cluster.hosts_file, "--json"]
    findings = json.loads(cluster.members[0].host.run(["env", *words, "doctor"]))["findings"]
    (proof,) = (finding for finding in findings if finding["check"] == "revoke")
    expected = {"mlx5": "inline 256,", "broadcom": "inline 96,", "intel": "inline 101,",
                "infiniband": "port 2, GID 0 (InfiniBand), LID 513, pkey 0x8001,"}[profile]
    assert "changed nothing" in str(proof) and expected in str(proof)


@pytest.mark.whole_matrix
@pytest.mark.parametrize("profile", PROFILES)
def test_a_failover_under_load_takes_few_firmware_commands(adapted, profile):
    cluster = adapted(profile)
    cluster.start()
    seen = {}

    @contextlib.contextmanager
    def counting(fault):
        cluster.wait_settled()
        cluster.take_commands()
        epoch = cluster.epoch()
        yield cluster.members[cluster.wait_leader()]
        cluster.wait_settled()
        load.wait_progress(epoch + 1)
        seen[fault] = cluster.take_commands()

    with under_load(cluster, "steady", 2) as load:
        with counting("transfer") as leader:
            cluster.transfer(1 if leader.index == 0 else 0)
        with counting("freeze") as leader:
            leader.freeze()
            cluster.wait_leader(other_than=leader.index)
            leader.thaw()
        with counting("kill") as leader:
            leader.kill()
        cluster.start()

    print(seen)
    assert all(0 < max(commands) <= MOST_COMMANDS for commands in seen.values()), seen
    assert not load.failures()
    audit(cluster, [load])


@pytest.mark.whole_matrix
def test_small_requests_take_the_quickest_doorbell(adapted):
    cluster = adapted("mlx5")
    leader = cluster.start()
    cluster.take_calls()
    with under_load(cluster, "steady", leader) as load:
        load.wait_progress(count=30)
    assert not [call for own in cluster.take_calls() for call in own if call.kind == "post"]


@pytest.mark.whole_matrix
def test_a_follower_that_restarts_disturbs_nobody(adapted):
    restart_a_follower(adapted("mlx5"), 2)


@pytest.mark.whole_matrix
def test_lost_packets_cause_no_election(adapted, switch):
    """A read that is lost stays out for longer than the timeout."""
    assert lose_packets(adapted("sluggish-retries"), switch, 0.03, 4) > 10


def test_a_fatal_error_leaves_a_follower_recovering_and_leaks_nothing(adapted):
    cluster = adapted("mlx5", mortal=True)
    leader = cluster.start()
    follower = cluster.followers()[0]

    def holdings():
        return follower.host.run(f"rdma resource show; grep VmPin /proc/{follower.pid}/status; "
                                 f"ls /proc/{follower.pid}/fd | wc -l")

    with under_load(cluster, "steady", leader) as load:
        before = holdings()
        known = len(follower.log())
        cluster.adapters[follower.index].fail()
        cluster.wait(lambda: "is now sound" in follower.log()[known:], "the follower to recover")
        assert cluster.wait_settled() == leader
        load.wait_progress()

    news = follower.log()[known:]
    assert "reported a fatal error" in news and "may have lost writes" in news
    assert "is now recovering" in news
    cluster.wait(lambda: holdings() == before, f"as much as before:\n{before}")
    cluster.take_calls()
    audit(cluster, [load])


@pytest.mark.parametrize("method", [pytest.param("rdma_cm", marks=pytest.mark.whole_matrix), "tcp"])
@pytest.mark.whole_matrix
def test_a_port_that_flaps_is_used_again_by_its_new_gid(adapted, method):
    cluster = adapted("mlx5", devices=["[verbs]", f"connect = {method}"])
    leader = cluster.start()
    follower = cluster.followers()[0]
    host, own = follower.host, f"{follower.host.address}/24"
    assert "GID 1 " in cluster.wait_status(follower.index)["fabric_details"]
    try:
        with under_load(cluster, "steady", leader) as load:
            host.run("ip link set eth0 down")
            cluster.wait(lambda: follower.log().count("dropping the link") >= 2, "the links' end")
            host.run(f"ip address del {own} dev eth0; ip address add {DECOY} dev eth0; "
                     "ip link set eth0 up")
            await_gid(host, "rxe0", DECOY.partition("/")[0])
            host.run(f"ip address add {own} dev eth0")
            cluster.wait(lambda: "GID 1 " not in cluster.wait_status(
                follower.index)["fabric_details"], "another GID")
            assert cluster.wait_settled() == leader
            load.wait_progress()
        assert "may have lost writes" not in follower.log()
        cluster.take_calls()
        audit(cluster, [load])
    finally:
        follower.kill()
        host.run(f"ip address flush dev eth0 scope global; ip address add {own} dev eth0; "
                 "ip link set eth0 up; rdma link delete rxe0; "
                 "rdma link add rxe0 type rxe netdev eth0")
        await_gid(host, "rxe0", host.address)


def test_an_idle_link_ends_with_its_port_but_not_for_another_address(guests):
    near, far = Probe(guests[0], 0, connect="tcp"), Probe(guests[1], 1)
    near.connect(far)
    try:
        guests[0].run(f"ip address add {DECOY} dev eth0")
        await_gid(guests[0], "rxe0", DECOY.partition("/")[0])
        near.command("read", far.index)
        near.expect("beat", far)
        guests[0].run(f"ip address del {DECOY} dev eth0; ip link set eth0 down")
        assert near.expect("down", far) == "the RDMA port went down"
    finally:
        guests[0].run("ip link set eth0 up; "
                      "until grep -q ACTIVE /sys/class/infiniband/rxe0/ports/1/state; do :; done")


@pytest.mark.parametrize("method", ["rdma_cm", "tcp"])
def test_an_infiniband_port_and_partition_are_found_from_the_address(guests, method):
    layer = Adapter(guests[0], "infiniband")
    near = Probe(guests[0], 0, before=layer.wrapper, connect=method)
    far = Probe(guests[1], 1, adapter="infiniband")
    layer.take_calls()
    near.connect(far)
    near.obtain_grant(far)
    assert near.write(far, 0x11, 8192) == "written"
    assert near.details.startswith("rxe0 port 2") and near.details.endswith(f"connect {method}")
    assert not [call for call in layer.take_calls() if call.kind == "open"]


def test_an_address_that_is_not_on_infiniband_takes_the_first_port_or_the_one_named(guests):
    options = {"address": "127.0.0.1", "adapter": "infiniband", "timeout_ms": 300}
    near, far = Probe(guests[0], 0, **options), Probe(guests[1], 1, **options)
    assert near.details.startswith("rxe0 port 1")
    assert all("set device and port" in why for why in near.try_connect(far))
    options.update(port=2, pkey=1)
    Probe(guests[0], 0, **options).connect(Probe(guests[1], 1, **options))


def test_a_member_waits_for_its_own_port_and_does_not_wander_to_another(guests):
    layer = Adapter(guests[0], "infiniband")
    near = Probe(guests[0], 0, "127.0.0.1", layer.wrapper)
    nobody = near.alias(1)
    layer.set_first_port(up=False)
    near.command("connect", nobody.index)
    assert "has its port down" in near.expect("down", nobody)
    near.command("disconnect", nobody.index)
    layer.set_first_port(up=True)
    near.command("connect", nobody.index)
    near.expect("setup", nobody)
    assert near.command("details").startswith("rxe0 port 1")


@pytest.mark.parametrize("profile", ["mlx5", "resets"])
def test_a_fatal_error_under_a_grant_counts_as_one_loss(guests, profile):
    layer = Adapter(guests[1], profile, mortal=True)
    leader, follower = Probe(guests[0], 0), Probe(guests[1], 1, before=layer.wrapper)
    leader.connect(follower)
    leader.obtain_grant(follower)
    layer.fail()
    assert "fatal error" in follower.expect("down", leader)
    assert follower.command("losses") == "1"


@pytest.mark.whole_matrix
def test_a_follower_that_dies_of_a_hung_adapter_comes_back_recovering(adapted):
    cluster = adapted("hangs", mortal=True)
    cluster.start()
    follower = cluster.followers()[0]
    assert cluster.append("kept") == [1]
    cluster.adapters[follower.index].fail()
    assert follower.wait_exit() != 0
    assert "will not stop a queue pair" in follower.log()
    cluster.start()
    assert "is not in use now, and may have lost writes" in follower.log()
    assert cluster.read("--stale", node=follower.index) == ["kept"]


def test_a_killed_follower_is_recovering_only_if_its_device_was_reset_meanwhile(adapted):
    cluster = adapted("mlx5")
    cluster.start()
    follower = cluster.followers()[0]
    follower.kill()
    cluster.start()
    assert "may have lost writes" not in follower.log()

    follower.kill()
    reset_device(follower.host)
    cluster.start()
    assert "is not in use now, and may have lost writes" in follower.log()


@pytest.mark.whole_matrix
def test_a_reload_of_the_whole_rdma_stack_counts_as_a_reset(guests, adapted):
    """The kernel then numbers devices from zero again, so the device looks as it did."""
    for guest in guests:
        reset_device(guest, RELOAD)
    cluster = adapted("mlx5")
    cluster.start()
    follower = cluster.followers()[0]
    follower.kill()
    before = follower.host.run("rdma dev")
    reset_device(follower.host, RELOAD)
    assert follower.host.run("rdma dev") == before
    cluster.start()
    assert "is not in use now, and may have lost writes" in follower.log()


def test_a_partition_that_the_port_lacks_is_named(guests):
    status, output = guests[0].attempt(probe_words(guests[0], 0, adapter="infiniband", pkey=0x8002))
    assert status == 1 and "rxe0 port 2 is not in the partition 0x8002" in output


@pytest.mark.parametrize("method", ["rdma_cm", "tcp"])
def test_every_path_has_the_traffic_class_and_service_level(guests, method):
    layer = Adapter(guests[0], "mlx5")
    near = Probe(guests[0], 0, before=layer.wrapper, connect=method, traffic_class=106,
                 service_level=3, timeout_ms=50)
    near.connect(Probe(guests[1], 1))
    calls = [call.what for call in layer.take_calls()]
    paths = [what for what in calls if " sl=" in what]
    assert len(paths) == 7 and all(what.endswith("sl=3 traffic_class=106") for what in paths)
    assert "ibv_modify_qp state=3 timeout=12" in calls  # 17 ms
