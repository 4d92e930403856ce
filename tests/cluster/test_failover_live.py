"""`baton failover-test --live`, the faults that it asks of daemons, and what makes it fail."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

import failovers
import leaks
from islands import Islands
from programs import BATON, PATIENCE, run, wait_until
from scratch import write_secret

LIVE = ["failover-test", "--live", "--json", "--pause", "10ms", "--rate", "2000"]
VIOLATIONS = ["lost", "duplicated", "reordered", "phantom", "unchecked"]


@pytest.fixture
def willing(make_cluster):
    return make_cluster(allow_faults="yes", timeout="200ms", ring_size="2MiB")


def start_test(cluster, *options):
    return cluster.spawn(*LIVE, *options, text=True, stdout=subprocess.PIPE, stderr=subprocess.PIPE)


def start_idle_test(cluster, *options):
    """A test that appends, and reads nothing back until it is told to end. Gives an entry too."""
    test = start_test(cluster, "--pause", "10min", *options)
    return test, cluster.wait(lambda: cluster.read("--count", 20)[19:], "some test entries")[0]


def failure_of(test):
    test.send_signal(signal.SIGINT)
    output, errors = test.communicate(timeout=2 * PATIENCE)
    assert test.returncode == 1, errors
    return json.loads(output)


def violations_in(report):
    return {key for key in VIOLATIONS if report[key] > 0}


@pytest.mark.threads
def test_every_fault_is_logged_and_survived_beside_another_writer(willing):
    willing.append("before")
    test = start_test(willing, "--rounds", 4, "--victim", 1)
    assert "will append test entries" in test.stderr.readline()
    for line in test.stderr:
        print(line, end="")
        willing.append("between")
    report = json.load(test.stdout)
    assert test.wait() == 0 and report["rounds"] == 4 and not violations_in(report)

    entries = willing.read()
    assert entries[0] == "before" and "between" in entries[1:-4]
    ours = [entry for entry in entries if entry.startswith("baton failover-test")]
    assert len(ours) == report["acknowledged"] and report["unknown"] == report["refused"] == 0
    victim = willing.members[1]
    for fault in ("kill", "freeze", "isolate"):
        victim.wait_log(f": {fault}, for ")
    # The same process has started anew, from its ring, and the others saw a crash.
    victim.wait_log(f"(pid {victim.pid}) starts as member 1", 2)
    assert "stopping" not in victim.log()
    assert Path(f"/proc/{victim.pid}/comm").read_text() == "batond\n"
    willing.wait(lambda: any("member 1 has left its crash mark" in member.log()
                             for member in willing.members), "a peer to log the crash")


def test_one_member_that_refuses_faults_or_is_down_keeps_the_log_untouched(willing):
    willing.members[2].stop()
    errors = willing.baton(*LIVE, status=1).stderr
    assert "member 2" in errors and "nothing was appended" in errors
    willing.configure(allow_faults=None)
    willing.start()
    willing.configure(allow_faults="yes")  # only what the daemon has read counts
    errors = willing.baton(*LIVE, status=2).stderr
    assert "member 2 refuses" in errors and "allow_faults = yes" in errors
    assert "member 0" not in errors and willing.read() == []
    willing.members[2].wait_log("refused a client's request for a fault")


def test_from_another_host_it_needs_the_secret_and_every_members_leave(make_cluster, tmp_path):
    secret = write_secret(tmp_path / "secret", os.urandom(32).hex())
    wrong = write_secret(tmp_path / "wrong", os.urandom(32).hex())
    cluster = make_cluster(start=False, allow_faults="yes", timeout="200ms", ring_size="2MiB",
                           secret_file=secret)
    with contextlib.closing(Islands(cluster)) as islands:
        elsewhere = islands.add_host(len(cluster.members)).enter
        text = cluster.hosts_file.read_text()

        def test_with(key, status):
            # The members' Unix sockets and keys must be out of its reach, as on a real host.
            hosts = tmp_path / "hosts.conf"
            hosts.write_text(text.replace(str(secret), str(key))
                             .replace(str(cluster.runtime_dir), str(tmp_path / "none"))
                             .replace(str(cluster.data_dir), str(tmp_path / "none")))
            return run(*elsewhere, BATON, "-c", hosts, *LIVE, "--rounds", 4, status=status)

        errors = test_with(wrong, status=1).stderr
        assert "secret" in errors.split("\n", 1)[1].replace(str(tmp_path), "")
        assert "nothing was appended" in errors and cluster.read() == []
        assert all("injected" not in member.log() for member in cluster.members)

        report = json.loads(test_with(secret, status=0).stdout)
        assert report["rounds"] == 4 and not violations_in(report)
        length = len(cluster.read())
        assert length == report["acknowledged"] > 0 and report["unknown"] == report["refused"] == 0

        cluster.members[1].stop()
        cluster.hosts_file.write_text(text.replace("allow_faults = yes", ""))
        cluster.members[1].start(islands.hosts[1].enter)
        cluster.wait_settled()
        assert "member 1 refuses" in test_with(secret, status=2).stderr
        assert len(cluster.read()) == length
        cluster.stop()


@pytest.mark.parametrize("fault", ["kill", "freeze"])
def test_a_member_stops_cleanly_in_the_midst_of_a_long_fault(make_cluster, fault):
    cluster = make_cluster(allow_faults="yes", timeout="100s")
    victim = cluster.members[cluster.wait_leader()]
    test = start_test(cluster, "--fault", fault)
    victim.wait_log(f": {fault}, for ")
    if fault == "kill":
        cluster.wait(lambda: len(os.listdir(f"/proc/{victim.pid}/fd")) == 3
                     and len(os.listdir(f"/proc/{victim.pid}/task")) == 1, "it to hold nothing")
    test.kill()
    victim.signal(signal.SIGTERM)
    assert victim.wait_exit() == 0


def test_an_isolation_ends_by_itself_when_the_test_has_died(make_cluster):
    cluster = make_cluster(allow_faults="yes", timeout="100ms")
    victim = cluster.members[0]
    # It would end the isolation a quarter of the pause after the failover.
    test = start_test(cluster, "--fault", "isolate", "--victim", 0, "--timeout", "2s",
                      "--pause", "4s", "--rate", 10)
    victim.wait_log("isolates this member")
    test.kill()
    cluster.wait_settled()
    assert "the end of any isolation" not in victim.log()


def test_a_copied_entry_and_one_that_was_never_sent_are_found(willing):
    test, entry = start_idle_test(willing)
    willing.append(entry, entry[:-16] + "f" * 16)
    report = failure_of(test)
    assert violations_in(report) == {"duplicated", "phantom"} and report["duplicated"] == 1
    assert "appears again" in report["failure"]


def test_a_log_that_was_wiped_is_found_lost_and_reordered(willing):
    test, entry = start_idle_test(willing)
    test.send_signal(signal.SIGSTOP)
    for member in willing.members:
        member.kill()
        shutil.rmtree(member.data_dir)
    willing.start()
    willing.append(entry)
    test.send_signal(signal.SIGCONT)
    report = failure_of(test)
    assert report["lost"] > 0 and report["reordered"] > 0


def test_a_trim_ahead_of_the_check_is_neither_a_loss_nor_a_pass(willing):
    test, _ = start_idle_test(willing)
    willing.baton("--timeout", "30s", "trim", 10)
    willing.wait_commit(willing.append("after the trim")[0])
    report = failure_of(test)
    assert violations_in(report) == {"unchecked"} and "trimmed before" in report["failure"]


def test_a_cluster_that_does_not_come_back_fails_the_test(willing):
    test = start_test(willing, "--fault", "transfer", "--rounds", 2000, "--timeout", "1s")
    assert any(line.startswith("round") for line in test.stderr)
    willing.members[2].kill()
    assert test.wait(2 * PATIENCE) == 1
    report = json.load(test.stdout)
    assert "member 2" in report["failure"] and report["lost"] == 0


@pytest.mark.parametrize("fabric", ["shm", "ofi"])
def test_a_short_soak_leaks_nothing(make_cluster, fabric):
    cluster = make_cluster(fabric=fabric, **{**failovers.SETTINGS, "timeout": "150ms"})
    assert failovers.soak_live(failovers.local_rig(cluster), rounds=12, warm_up=3) == []


def test_the_soak_would_see_a_leak(willing):
    """Clients that stay connected cost a daemon descriptors and mappings."""
    pid = willing.members[0].pid
    before = leaks.measure(pid)
    for _ in range(4):
        willing.spawn("--node", 0, "read", "--follow")
    wait_until(lambda: {"descriptors", "mappings"} <= set(leaks.grown(before, leaks.measure(pid))),
               "the growth to show")
