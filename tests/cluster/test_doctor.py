"""`baton doctor`, and what a member does about a runtime folder that is small, full or deleted."""

import contextlib
import json
import os
import shutil
import signal
import socket
import subprocess
import time

import pytest

from disks import build_shim, wait_verified
from programs import BATON, BATOND, run, tethered, wait_until

MIB = 1 << 20
RING_FILE_BYTES = 4 * MIB  # a ring of 2 MiB and its head, in whole huge pages


@pytest.fixture(scope="module")
def confined():
    """confined(script) gives a wrapper that runs the script first, in namespaces of its own."""

    def wrapper(script, flags="-rm"):
        return ["unshare", flags, "sh", "-ec", f'{script}; exec "$@"', "-"]

    probe = run(*wrapper("mount -t tmpfs none /run; ip link set lo up", "-rmn"), "true",
                status=None)
    if probe.returncode != 0:
        assert os.environ.get("CI") != "true", probe.stderr
        pytest.skip(f"no namespaces: {probe.stderr}")
    return wrapper


@pytest.fixture
def lone(make_cluster):
    """One member, not started."""
    return make_cluster(1, start=False, ring_size="2MiB", retain="64MiB")


def tmpfs(folder, size):
    return f"mkdir -p {folder}; mount -t tmpfs -o size={size},mode=700 none {folder}"


def parse(output, status):
    report = json.loads(output)
    findings = report["findings"]
    statuses = [finding["status"] for finding in findings]
    assert report["failures"] == statuses.count("failure"), report
    assert report["warnings"] == statuses.count("warning"), report
    assert (report["failures"] > 0) == (status != 0), report
    assert all(bool(each["remedy"]) == (each["status"] != "ok") for each in findings), report
    return findings


def doctor(cluster, *arguments, status=0, wrapper=()):
    result = run(*wrapper, BATON, "-c", cluster.hosts_file, "doctor", "--json", *arguments,
                 status=None)
    assert result.returncode == status, result.stdout + result.stderr
    return parse(result.stdout, status)


def of(findings, check, status):
    return [each for each in findings if (each["check"], each["status"]) == (check, status)]


def said(findings, check, status):
    """The text and remedy of the only such finding."""
    found = of(findings, check, status)
    assert len(found) == 1, findings
    return f"{found[0]['text']} / {found[0]['remedy']}"


def files(cluster):
    return {path: (path.stat().st_ino, path.stat().st_mode)
            for folder in (cluster.folder, cluster.runtime_dir) for path in folder.rglob("*")}


@pytest.mark.parametrize("fabric", ["shm", "ofi"])
def test_a_fresh_host_passes_and_is_left_as_it_was(make_cluster, fabric):
    cluster = make_cluster(start=False, fabric=fabric)
    before = files(cluster)
    findings = doctor(cluster)
    assert files(cluster) == before
    for check in ("member", "sync", "ports"):
        assert [each["member"] for each in of(findings, check, "ok")] == [0, 1, 2]
    assert "on tmpfs" in said(findings, "runtime", "ok")
    assert "a revoked write failed" in said(findings, "revoke", "ok")


@pytest.mark.threads
def test_running_members_are_reached_and_notice_nothing(cluster):
    cluster.append("before")
    cluster.wait_commit(1)
    wait_verified(cluster)  # by then the members have made all their files
    before, epoch = files(cluster), cluster.status()["epoch"]
    findings = doctor(cluster)
    assert [each["member"] for each in of(findings, "reach", "ok")] == [0, 1, 2]
    assert all(each["text"].endswith("; running") for each in of(findings, "member", "ok"))
    assert cluster.append("after") == [2] and cluster.status()["epoch"] == epoch
    assert files(cluster) == before

    cluster.members[2].stop()
    findings = doctor(cluster, "--node", 0)
    assert [each["member"] for each in of(findings, "member", "ok")] == [0]
    assert f"nothing listens at 127.0.0.1:{cluster.members[2].port}" in said(
        findings, "reach", "warning")
    cluster.stop()
    for member in cluster.members:
        assert "a connection from" not in member.log()


def test_a_member_proves_a_provider_at_start_and_clears_up_after_a_killed_proof(lone):
    lone.configure(fabric="ofi")
    (member,) = lone.members
    left = member.runtime_dir / "proof" / "node-0"
    left.mkdir(parents=True)
    for name in ("ring", "beacon"):
        (left / name).write_text("half made")
    lone.start()
    member.wait_log("proved that a revoked write failed")
    assert not left.parent.exists()


def test_the_text_gives_each_remedy_and_a_sum(lone):
    lone.configure(secret_file="missing")
    lines = lone.baton("doctor", status=1).stdout.splitlines()
    (at,) = [number for number, line in enumerate(lines) if line.startswith("FAILURE")]
    assert lines[at].split()[1] == "secret" and f"{lone.folder}/missing" in lines[at]
    assert lines[at + 1].split()[0] == "remedy:"
    assert lines[-1].endswith(", 1 failure")


def test_the_secret_must_be_private(lone):
    secret = lone.folder / "secret"
    secret.write_text("0123456789abcdef0123")
    lone.configure(secret_file=secret)
    secret.chmod(0o644)
    assert "open to every user" in said(doctor(lone, status=1), "secret", "failure")
    secret.chmod(0o600)
    assert str(secret) in said(doctor(lone), "secret", "ok")


def test_an_unusable_hosts_file_gives_status_2(lone):
    assert "no member 7" in said(doctor(lone, "--node", 7, status=2), "hosts", "failure")
    lone.configure(durability="paper")
    assert "paper" in said(doctor(lone, status=2), "hosts", "failure")
    assert "choose one" in run(BATOND, "--check", "--doctor", status=2).stderr


def test_batond_has_the_baton_that_belongs_to_it_do_the_work(lone, tmp_path):
    words = ["-c", lone.hosts_file, "--doctor", "--json"]
    assert of(parse(run(BATOND, *words).stdout, 0), "revoke", "ok")
    assert "no member 7" in run(BATOND, *words, "--index", 7, status=2).stdout
    refused = run(BATOND, "--restore", "-missing", "--check", status=1)
    assert refused.stderr.startswith("batond: cannot open -missing")

    apart = shutil.copy(BATOND, tmp_path)
    run("env", f"PATH={os.path.dirname(BATON)}", apart, *words)
    assert "cannot run baton" in run("env", f"PATH={tmp_path}", apart, *words, status=1).stderr


def test_verbs_needs_a_device_and_locked_memory(lone, confined):
    lone.configure(fabric="verbs", ring_size="16MiB")
    hidden = confined("mount -t tmpfs none /sys/class; mount -t tmpfs none /dev/infiniband || :",
                      "-rmn")
    findings = doctor(lone, status=1, wrapper=["prlimit", "--memlock=65536", *hidden])
    assert "fabric = ofi" in said(findings, "device", "failure")
    assert "cannot open the fabric" in said(findings, "revoke", "failure")
    memlock = said(findings, "memlock", "failure")
    assert "limit is 65536 bytes" in memlock and "ulimit -l" in memlock
    assert int(memlock.split(" bytes")[0].split()[-1]) > 16 * MIB


@pytest.mark.parametrize("offset", [0, 1, 2])
def test_a_port_in_use_is_named(lone, offset):
    port = lone.members[0].port + offset
    with socket.create_server(("127.0.0.1", port)):
        assert f"port {port}," in said(doctor(lone, status=1), "ports", "failure")


def test_silent_and_half_open_members_are_told_apart(make_cluster):
    cluster = make_cluster(start=False)
    silent, half_open = (("127.0.0.1", member.port) for member in cluster.members[1:])
    with contextlib.ExitStack() as stack:
        # A listener whose queue is full drops calls, as a firewall does.
        stack.enter_context(socket.create_server(silent, backlog=0))
        stack.enter_context(socket.create_connection(silent))
        stack.enter_context(socket.create_server(half_open))
        findings = doctor(cluster, "--node", 0, status=1)
    assert f"no answer from 127.0.0.1:{silent[1]}" in said(findings, "reach", "failure")
    assert f"port {half_open[1] + 1} does not answer" in said(findings, "reach", "warning")


def test_a_host_that_is_no_member_still_checks_names_and_routes(lone, confined):
    lone.hosts_file.write_text("192.0.2.1\nnowhere.invalid\n[cluster]\nfabric = ofi\n")
    # Nor may a resolver outside the namespace be asked, through its socket under /run.
    offline = confined("mount -t tmpfs none /run; ip link set lo up", "-rmn")
    findings = doctor(lone, status=1, wrapper=offline)
    assert "no member in" in said(findings, "member", "failure")
    texts = {each["member"]: each["text"] for each in of(findings, "reach", "failure")}
    assert "unreachable" in texts[0] and "nowhere.invalid" in texts[1]


def test_an_interface_that_is_down_is_named(lone, confined):
    lone.configure(fabric="shm")
    lone.hosts_file.write_text(lone.hosts_file.read_text().replace("127.0.0.1", "192.0.2.1"))
    findings = doctor(lone, status=1, wrapper=confined("ip address add 192.0.2.1 dev lo", "-rn"))
    assert "on lo, which is down" in said(findings, "member", "failure")


def test_folders_that_the_daemon_would_refuse_are_failures(lone):
    lone.data_dir.touch()
    lone.runtime_dir.chmod(0o777)
    findings = doctor(lone, status=1)
    assert f"{lone.data_dir} is not a folder" in said(findings, "data", "failure")
    assert f"any user could replace {lone.members[0].runtime_dir};" in said(
        findings, "runtime", "failure")
    assert not list(lone.runtime_dir.iterdir())


def test_data_needs_room_and_a_disk(lone, confined):
    small = doctor(lone, status=1, wrapper=confined(tmpfs(lone.data_dir, MIB)))
    assert "only 1.0 MiB free" in said(small, "data", "failure")
    assert "is in memory" in said(small, "data", "warning")
    lone.configure(durability="disk")
    larger = doctor(lone, status=1, wrapper=confined(tmpfs(lone.data_dir, 48 * MIB)))
    assert "lower retain" in said(larger, "data", "warning")
    assert "is in memory" in said(larger, "data", "failure")


def test_data_needs_room_for_the_reserve_under_memory(lone, confined):
    lone.configure(durability="memory", ring_size="8MiB")
    findings = doctor(lone, status=1, wrapper=confined(tmpfs(lone.data_dir, 36 * MIB)))
    assert "a reserve of 8.0 MiB" in said(findings, "data", "failure")


def test_a_failing_or_slow_disk_is_found_and_a_signal_ends_the_run(lone, tmp_path):
    lone.configure(heartbeat="1ms", timeout="5ms")
    options = os.environ.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0"
    shim = ["env", f"LD_PRELOAD={build_shim(tmp_path)}", f"DISK_SHIM={tmp_path}",
            f"ASAN_OPTIONS={options}"]
    (tmp_path / "fail-sync").touch()
    assert "Input/output error" in said(doctor(lone, status=1, wrapper=shim), "sync", "failure")

    (tmp_path / "hold-syncs").touch()
    command = tethered([*shim, BATON, "-c", lone.hosts_file, "--json", "doctor"])
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            wait_until((tmp_path / "held").exists, "a sync")
            process.send_signal(signal.SIGTERM)
            time.sleep(0.1)  # the stall itself: twenty timeouts
        finally:
            (tmp_path / "hold-syncs").unlink()
        findings = parse(process.communicate()[0], process.returncode)
    assert "raise timeout" in said(findings, "sync", "warning")
    assert "interrupted" in said(findings, "doctor", "failure")


def test_too_small_a_tmpfs_is_a_clear_error_at_start(lone, confined):
    small = confined(tmpfs(lone.runtime_dir, MIB))
    assert "has 1.0 MiB free, and needs 4.0 MiB" in said(
        doctor(lone, status=1, wrapper=small), "runtime", "failure")
    errors = run(*small, BATOND, "-c", lone.hosts_file, status=1).stderr
    assert "cannot reserve" in errors and "bytes are free" in errors and "--shm-size" in errors


def test_the_room_that_the_doctor_asks_for_is_enough(lone, confined):
    tight = confined(tmpfs(lone.runtime_dir, RING_FILE_BYTES + 3 * os.sysconf("SC_PAGESIZE")))
    assert "to spare" in said(doctor(lone, wrapper=tight), "runtime", "warning")
    lone.members[0].start(tight)
    lone.members[0].wait_log("leading in epoch")


def test_a_tmpfs_that_fills_up_later_harms_no_member(make_cluster, confined):
    cluster = make_cluster(2, start=False, ring_size="2MiB")
    first, second = cluster.members
    first.start(confined(tmpfs(cluster.runtime_dir, 2 * RING_FILE_BYTES + 2 * MIB)))
    first.wait_log("ready for peers")
    inside = cluster.client_wrapper = [
        "nsenter", "-t", first.pid, "-U", "-m", "--preserve-credentials"]
    second.start(inside)
    cluster.wait_settled()
    filled = run(*inside, "dd", "if=/dev/zero", f"of={cluster.runtime_dir}/filler", "bs=4k",
                 "count=2048", status=1)
    assert "No space left" in filled.stderr

    # Two laps touch every page of both rings.
    entries = [str(number % 10) * 100_000 for number in range(45)]
    cluster.append(*entries)
    assert cluster.read() == entries
    assert "to spare" in said(doctor(cluster, wrapper=inside), "runtime", "warning")


def test_deleted_runtime_files_are_noticed_and_a_restart_loses_nothing(lone):
    lone.start()
    (member,) = lone.members
    lone.append("kept")
    shutil.rmtree(member.runtime_dir)
    member.wait_log("were deleted under the running member")
    assert "SIGTERM" in said(doctor(lone, status=1), "runtime", "failure")
    member.stop()
    lone.start()
    assert lone.read() == ["kept"]


def under_logind(confined, user, *values):
    """As if logind ran, with a drop-in file for each value, the last of which counts."""
    folder = "/run/systemd/logind.conf.d"
    script = f"mount -t tmpfs none /run; mkdir -p /run/systemd/seats {folder}"
    for number, value in enumerate(values):
        script += f"; printf '[Login]\\nRemoveIPC={value}\\n' >{folder}/zzz-{number}.conf"
    return [*confined(script), "unshare", f"--map-user={user}", f"--map-group={user}"]


@pytest.mark.parametrize("user, values, warned", [
    (54321, ["no", "yes"], True), (54321, ["yes", "no"], False), (999, ["yes"], False)])
def test_a_logout_that_would_delete_the_files_is_a_warning(lone, confined, user, values, warned):
    warnings = of(doctor(lone, wrapper=under_logind(confined, user, *values)), "logout", "warning")
    assert ["RemoveIPC=yes" in each["text"] for each in warnings] == [True] * warned


def test_the_daemon_warns_of_that_too(lone, confined):
    lone.members[0].start(under_logind(confined, 54321, "yes"))
    lone.members[0].wait_log("warning: systemd-logind has RemoveIPC=yes")


@pytest.mark.parametrize("limit, status, words", [
    (256, "failure", "clients could use up"),
    (1024, "warning", "only 312 Redis or etcd connections, and 156 local and 156 remote"),
    (4096, "ok", "400 of 4096 descriptors kept"),
])
def test_the_limit_on_descriptors_is_judged(lone, limit, status, words):
    findings = doctor(lone, wrapper=["prlimit", f"--nofile=64:{limit}"],
                      status=int(status == "failure"))
    assert words in said(findings, "limits", status)
