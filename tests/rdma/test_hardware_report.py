"""scripts/hardware-report: its steps in the lab, and the command itself over a stand-in ssh."""

import contextlib
import os
import re
import signal
import subprocess
import sys

import pytest

from hardware import options, preflight, revocation
from hardware.report import MOST_LINES, Section
from hardware.run import Run
from lab import build
from lab.cluster import PORT
from lab.errors import LabError, Unavailable
from lab.host import PATIENCE_S, wait_until
from lab.probe import Probe

COMMAND = build.CHECKOUT / "scripts/hardware-report"
LOOPBACK = ["127.0.0.1", "127.0.0.2", "127.0.0.3"]
PRETENDED = [f"node{number}=192.0.2.{number}" for number in (1, 2, 3)]
LIST_TRACES = "ls -A /var/tmp /dev/shm; ps -e -o comm= | grep -E 'baton|probe|conformance'; true"

# This machine may have one of those addresses itself, or a route to them.
OFFLINE = ["unshare", "--map-root-user", "--net", "sh", "-ec", 'ip link set lo up; exec "$@"', "sh"]

# nodeN is this machine in namespaces, with no network or device, and with folders of its own.
SSH = """
while [ "$1" != -- ]; do shift; done
export host="$2" home="${0%/bin/ssh}/hosts/$2"
shift 2
[ -d "$home" ] || { echo "ssh: no route to $host" >&2; exit 255; }
echo "Welcome to $host"
exec unshare --map-root-user --mount --net sh -ec '
    ip link set lo up
    ip address add "192.0.2.${host#node}" dev lo
    mount --bind "$home/shm" /dev/shm
    mount --bind "$home/tmp" /var/tmp
    exec "$@"' sh "$@"
"""


def outcomes(report):
    return dict(re.findall(r"^(\w+) +(passed|FAILED|INTERRUPTED|not run)\b", report, re.MULTILINE))


def steps_that(outcome, report):
    return [step for step, found in outcomes(report).items() if found == outcome]


@pytest.fixture
def report_on_hosts(hosts, tmp_path):
    """Gives whether all passed, and the report. The hosts must be left as they were."""

    def report_on(*words):
        file = tmp_path / "report.txt"
        before = [host.run(LIST_TRACES) for host in hosts]
        run = Run(options.parse(["--lab", "--output", str(file), *words]))
        passed = run.perform(contextlib.nullcontext(hosts))
        print(file.read_text())
        assert [host.run(LIST_TRACES) for host in hosts] == before
        return passed, file.read_text()

    return report_on


@pytest.mark.whole_matrix
def test_it_fails_over_with_the_settings_and_shows_no_secret(report_on_hosts, monkeypatch):
    monkeypatch.setattr("hardware.site.make_secret", lambda: "this is the cluster's secret")
    passed, report = report_on_hosts("--only", "hosts,failover", "--verbs", "connect=tcp")
    assert passed and report.startswith("Baton hardware report: the chosen steps passed")
    assert steps_that("passed", report) == ["hosts", "failover", "cleanup"]
    assert len(re.findall(r"kernel: Linux", report)) == 3 and "libibverbs.so.1." in report
    assert "4 faults lost none" in report and "connect tcp" in report
    assert "secret_file" in report and "this is the cluster's secret" not in report


@pytest.mark.whole_matrix
def test_every_step_passes(report_on_hosts):
    passed, report = report_on_hosts()
    assert passed and set(outcomes(report).values()) == {"passed"}
    assert len(re.findall(r"^    (memory|disk), \w+: [\d,]+ entries a second", report, re.M)) == 4


@pytest.mark.whole_matrix
def test_every_step_that_opens_a_device_takes_the_named_one(report_on_hosts):
    passed, report = report_on_hosts("--verbs", "device=nothing0")
    assert not passed and steps_that("passed", report) == ["hosts", "cleanup"]
    assert report.count("; 0 cases passed") == 3
    assert report.count("FAILED: writes to ") == 3


def test_a_leader_that_can_still_write_fails_the_proof(hosts, monkeypatch):
    verbs = preflight.understand_verbs({"pkey": "0xFFFF", "gid_index": "auto"})
    assert len(revocation.prove(hosts, 0, verbs)) == 1 + len(revocation.LENGTHS)
    for host in hosts:
        host.tidy()
    obtain = Probe.obtain_grant
    monkeypatch.setattr(Probe, "obtain_grant",
                        lambda probe, owner: probe.index == 2 or obtain(probe, owner))
    with pytest.raises(LabError, match="UNSAFE: of a replaced leader's 8 bytes, 8 landed"):
        revocation.prove(hosts, 0, {})


def test_a_host_without_the_build_is_named(guests):
    probe = str(build.built("tests/rdma/probe"))
    guests[1].run(["mount", "--bind", "/dev/null", probe])
    try:
        with pytest.raises(Unavailable, match=f"on {guests[1].address}, {probe} is missing"):
            preflight.check_hosts(guests[1:])
    finally:
        guests[1].run(["umount", probe])


def test_a_host_without_room_is_named(hosts, monkeypatch):
    monkeypatch.setitem(preflight.ROOM_MIB, "/dev/shm", 1 << 30)
    with pytest.raises(Unavailable, match=r"/dev/shm has \d+ MiB free"):
        preflight.check_hosts(hosts)


def test_a_long_output_keeps_both_ends():
    section = Section("step")
    section.show("numbers", "".join(f"{number}\n" for number in range(MOST_LINES + 7)))
    lines = section.details().split()
    assert "[7 lines are left out]" in section.details()
    assert "0" in lines and lines[-1] == str(MOST_LINES + 6)


def write_script(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


@pytest.fixture
def start(tmp_path):
    """Starts the command in an empty folder, and with no network but loopback."""
    settings = {**os.environ, "PATH": f"{tmp_path}/bin:{os.environ['PATH']}:/usr/sbin:/sbin",
                "BATON_RDMA_HOSTS": ""}
    if subprocess.run([*OFFLINE, "true"], env=settings).returncode != 0:
        raise Unavailable("this user cannot make namespaces")
    write_script(tmp_path / "bin/ssh", SSH)
    for number in (1, 2, 3):
        for name in ("shm", "tmp"):
            (tmp_path / f"hosts/node{number}" / name).mkdir(parents=True)
    (tmp_path / "here").mkdir()
    with contextlib.ExitStack() as stack:
        def start(*words, programs=build.FOLDER, before=()):
            command = stack.enter_context(subprocess.Popen(
                [*OFFLINE, *before, COMMAND, *words], cwd=tmp_path / "here",
                env={**settings, "BATON_BUILD": str(programs)},
                stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True))
            stack.callback(command.kill)
            return command

        yield start


def finish(command):
    output, _ = command.communicate(timeout=PATIENCE_S)
    return command.returncode, output


def the_report(tmp_path):
    (file,) = (tmp_path / "here").iterdir()
    return file.read_text()


def files_on_hosts(tmp_path):
    return list(tmp_path.glob("hosts/*/*/*"))


@pytest.mark.parametrize("words, message", [
    (LOOPBACK[:2], "it needs 3 hosts, not 2"),
    ([*LOOPBACK[:2], "me@127.0.0.1"], "127.0.0.1 is named twice"),
    ([*LOOPBACK[:2], "node3="], "cannot find the address of ''"),
    ([*PRETENDED[:2], "me@node4=192.0.2.4"], "cannot reach me@node4: ssh: no route to me@node4"),
    (LOOPBACK, "127.0.0.2 shares /var/tmp with another"),
    (["--lab", *LOOPBACK], "--lab makes its own hosts"),
    (["--only", "hosts,bnech", *LOOPBACK], "no step is called 'bnech'"),
    (["--verbs", "mlx5_0", *LOOPBACK], "is not KEY=VALUE"),
    (["--verbs", "service_level=16", *LOOPBACK], "batond refuses the --verbs settings"),
    (["--output", "../bin/ssh", *LOOPBACK], "cannot create ../bin/ssh: File exists"),
])
def test_bad_input_is_refused_before_any_step(start, tmp_path, words, message):
    status, output = finish(start(*words))
    assert status == 2 and message in output, output
    assert list((tmp_path / "here").iterdir()) == files_on_hosts(tmp_path) == []


def test_it_keeps_away_from_a_cluster_on_its_ports(start):
    listen = (f"import socket, subprocess, sys; held = socket.create_server(('', {PORT + 1})); "
              "sys.exit(subprocess.call(sys.argv[1:]))")
    status, output = finish(start(*LOOPBACK, before=[sys.executable, "-c", listen]))
    assert status == 2 and f"port {PORT + 1} is in use" in output, output


@pytest.mark.whole_matrix
def test_each_step_runs_though_the_others_fail_and_says_why(start, tmp_path):
    status, output = finish(start("--verbs", "device=nothing0", *PRETENDED))
    report = the_report(tmp_path)
    assert status == 1 and report.startswith("Baton hardware report: FAILED"), output
    details = dict(re.findall(r"^=== (\w+): FAILED =+\n(.*?)(?=^=== |\Z)", report, re.M | re.S))
    for step in ("doctor", "contract", "revocation", "failover", "bench"):
        assert "RDMA device" in details[step], report
    assert "Traceback" not in report
    assert outcomes(report)["cleanup"] == "passed" and not files_on_hosts(tmp_path)


@pytest.fixture
def endless_build(tmp_path):
    """Its conformance suite makes a file, and waits for a frozen child. It notes both pids."""
    folder = tmp_path / "build"
    for name in preflight.PROGRAMS:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        if "conformance" not in name:
            (folder / name).symlink_to(build.built(name))
    # A script is taken for libtool's, which has the real program beside it.
    write_script(folder / "tests/fabric/conformance_test", "")
    write_script(folder / "tests/fabric/.libs/conformance_test",
                 f'touch "$BATON_TEST_FOLDER/ring"; sleep 300 & kill -STOP $!\n'
                 f"echo $$ $! >>{folder}/pids; wait")
    (folder / "pids").touch()
    return folder


def is_alive(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", pid], capture_output=True, text=True).stdout
    return state[:1] not in ("", "Z")


@pytest.mark.parametrize("ending, status, verdict", [
    (signal.SIGINT, 130, "interrupted"), (signal.SIGKILL, -signal.SIGKILL, "unfinished")])
def test_a_signal_leaves_the_report_and_nothing_else(start, endless_build, tmp_path, ending, status,
                                                     verdict):
    command = start("--only", "contract,bench", *PRETENDED, programs=endless_build)

    def processes():
        return list(filter(is_alive, (endless_build / "pids").read_text().split()))

    def traces():
        return processes() + files_on_hosts(tmp_path)

    wait_until(lambda: len(processes()) == 6, "the suites to start")
    assert len(list(tmp_path.glob("hosts/*/shm/*/ring"))) == 3
    command.send_signal(ending)
    assert finish(command)[0] == status
    report = the_report(tmp_path)
    assert report.startswith(f"Baton hardware report: {verdict}")
    assert outcomes(report)["bench"] == "not run"
    if ending == signal.SIGINT:
        assert steps_that("INTERRUPTED", report) == ["contract"] and not traces()
    wait_until(lambda: not traces(), "the hosts to clean up by themselves")
