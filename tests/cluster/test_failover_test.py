"""`baton failover-test` on a scratch cluster of its own."""

import json
import os
import re
import signal
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest

from programs import PATIENCE, wait_until

FAULTS = ["kill", "freeze", "transfer", "isolate"]
BRISK = ["--pause", "10ms", "--rate", "2000"]
VIOLATIONS = ["lost", "duplicated", "reordered", "phantom", "unchecked"]
SVG = "{http://www.w3.org/2000/svg}"


@pytest.fixture
def real(make_cluster, tmp_path, monkeypatch):
    """The cluster whose file the test is given. It never runs, and its folders must stay empty."""
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    cluster = make_cluster(start=False, timeout="200ms", ring_size="2MiB")
    yield cluster
    assert not cluster.data_dir.exists() and not list(cluster.runtime_dir.iterdir())


class Running:
    """A test that has played its first round, and would go on for long."""

    def __init__(self, real, parent, *options):
        self.process = real.spawn("failover-test", "--json", "--fault", "transfer",
                                  "--rounds", 2000, *BRISK, *options, text=True,
                                  stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        self.await_rounds(1)
        [self.folder] = parent.glob("baton-failover-*")
        self.hosts = (self.folder / "hosts.conf").read_text()
        self.runtime = Path(re.search("runtime_dir = (.*)", self.hosts)[1])
        self.pids = [int(lock.read_text()) for lock in sorted(self.folder.glob("node-*/lock"))]
        assert self.runtime.exists() and len(self.pids) == 3

    def await_rounds(self, count):
        while count > 0:
            line = self.process.stderr.readline()
            assert line, "the test ended early"
            count -= line.startswith("round")

    def finish(self):
        output, self.errors = self.process.communicate(timeout=2 * PATIENCE)
        assert self.process.returncode == 1, self.errors
        return json.loads(output)

    def daemons_are_gone(self):
        def gone(pid):
            try:
                return bytes(self.folder) not in Path(f"/proc/{pid}/cmdline").read_bytes()
            except OSError:
                return True

        return all(map(gone, self.pids))


@pytest.mark.threads
def test_every_fault_in_turn_loses_nothing_and_is_plotted(real, tmp_path):
    plot = tmp_path / "plot.svg"
    result = real.baton("failover-test", "--json", "--rounds", 5, "--plot", plot, *BRISK)
    report = json.loads(result.stdout)
    assert report["rounds"] == 5 and report["acknowledged"] > 0 and report["failure"] is None
    assert [report[key] for key in VIOLATIONS] == [0] * len(VIOLATIONS)
    assert report["unknown"] == report["refused"] == 0
    assert [report["faults"][fault]["rounds"] for fault in FAULTS] == [2, 1, 1, 1]
    assert 0 < report["gap_p50_us"] <= report["gap_max_us"]
    # Nobody can know of a freeze before the file's timeout has nearly passed.
    assert report["faults"]["freeze"]["gap_p50_us"] > 100_000

    rounds = re.findall(r"round \d/5 +(\w+) +member (\d) -> (\d)", result.stderr)
    assert [fault for fault, _, _ in rounds] == [*FAULTS, "kill"]
    assert all(old != new for _, old, new in rounds)
    picture = ElementTree.parse(plot).getroot()
    assert [mark.get("class") for mark in picture.iter(f"{SVG}g")] == [*FAULTS, "kill"]
    assert len(set(re.findall(r"V([\d.]+)", picture.find("*[@id='commits']").get("d")))) > 2
    assert list(tmp_path.iterdir()) == [plot]


def test_other_hosts_addresses_are_replaced_by_loopback(real):
    """In a network namespace that has nothing else, so that a mistake could reach nobody."""
    real.client_wrapper = ["unshare", "--map-root-user", "--net", "sh", "-c",
                           'PATH=$PATH:/usr/sbin:/sbin; ip link set lo up && exec "$@"', "sh"]
    if real.baton("--version", status=None).returncode != 0:
        assert os.environ.get("CI") != "true"
        pytest.skip("no network namespaces")
    real.hosts_file.write_text(
        "2 = 192.0.2.1\n192.0.2.2\n9 = 192.0.2.3\n[cluster]\nfabric = ofi\ndurability = disk\n"
        f"timeout = 200ms\ndata_dir = {real.data_dir}\nruntime_dir = {real.runtime_dir}\n"
        "secret_file = missing\n[ofi]\ndomain = eth7\n")
    result = real.baton("failover-test", "--fault", "isolate,kill", "--rounds", 2, "--victim", 9,
                        *BRISK)
    assert re.findall(r"(\w+) +member (\d) ->", result.stderr) == [("isolate", "9"), ("kill", "9")]
    assert "3 members on ofi" in result.stderr
    assert re.search(r"^kill +1 ", result.stdout, re.MULTILINE)
    assert sum(map(int, re.findall(r"s +(\d+)  #+$", result.stdout, re.MULTILINE))) == 2
    assert "0 lost, 0 duplicated" in result.stdout and "PASSED after 2 of 2" in result.stdout


def test_the_log_is_trimmed_only_behind_the_check_and_ctrl_c_cleans_up(real, tmp_path):
    running = Running(real, tmp_path, "--rate", 500_000, "--pause", "50ms")
    assert "timeout = 200ms" in running.hosts and "ring_size = 2MiB" in running.hosts

    def trimmed():
        running.await_rounds(1)
        first = real.baton("-c", running.folder / "hosts.conf", "read", "--json", "--count", 1)
        return json.loads(first.stdout)["index"] > 1

    wait_until(trimmed, "the test to trim its log", 3 * PATIENCE)
    running.process.send_signal(signal.SIGINT)
    report = running.finish()
    assert report["failure"] == "interrupted" and report["logs"] is None
    assert [report[key] for key in VIOLATIONS] == [0] * len(VIOLATIONS)
    assert running.daemons_are_gone()
    assert not running.folder.exists() and not running.runtime.exists()


def test_its_own_death_leaves_nothing(real, tmp_path):
    running = Running(real, tmp_path)
    os.kill(running.pids[0], signal.SIGSTOP)
    running.process.kill()
    wait_until(running.daemons_are_gone, "the daemons to die")
    wait_until(lambda: not running.folder.exists() and not running.runtime.exists(),
               "the folders to go")


def test_a_daemon_that_dies_fails_the_test_and_the_logs_are_kept(real, tmp_path):
    running = Running(real, tmp_path, "--timeout", "1s")
    os.kill(running.pids[2], signal.SIGKILL)
    report = running.finish()
    assert "member 2 was ended by signal 9" in report["failure"] and report["lost"] == 0
    assert report["logs"] == str(running.folder) and str(running.folder) in running.errors
    assert "starts as member 2" in (running.folder / "node-2" / "batond.log").read_text()
    assert running.daemons_are_gone() and not running.runtime.exists()


@pytest.mark.parametrize("options, folder", [(["--live"], ""), ([], "missing")])
def test_a_test_that_does_not_run_leaves_the_plot_alone(real, tmp_path, options, folder):
    old = tmp_path / "old.svg"
    old.write_text("an earlier plot")
    for plot in (old, tmp_path / "new.svg"):
        real.baton("--timeout=1s", "failover-test", *options, "--plot", plot, status=1,
                   env={**os.environ, "TMPDIR": str(tmp_path / folder)})
    assert old.read_text() == "an earlier plot" and list(tmp_path.iterdir()) == [old]


def test_an_earlier_plot_stays_until_the_new_one_is_whole(real, tmp_path):
    old, link = tmp_path / "old.svg", tmp_path / "link.svg"
    old.write_text("an earlier plot")
    old.chmod(0o640)
    link.symlink_to(old)
    running = Running(real, tmp_path, "--plot", link)
    assert old.read_text() == "an earlier plot"
    running.process.send_signal(signal.SIGINT)
    running.finish()
    assert ElementTree.parse(old).getroot().tag == f"{SVG}svg"
    assert old.stat().st_mode & 0o777 == 0o640 and link.is_symlink()
    assert set(tmp_path.iterdir()) == {old, link}


def test_a_plot_can_go_into_a_pipe(real):
    result = real.baton("failover-test", "--rounds", 1, "--plot", "/dev/stdout", *BRISK)
    assert "</svg>" in result.stdout


def test_mistakes_are_named_before_anything_starts(real, tmp_path):
    for options, complaint in [
        (["--fault", "kill,melt"], "not 'melt'"),
        (["--fault", ""], "not ''"),
        (["--fault", "kill,kill"], "kill twice"),
        (["--rounds", 0], "--rounds must be"),
        (["--rate", "fast"], "--rate must be"),
        (["--pause", "2h"], "at most an hour"),
        (["--victim", 3], "no member 3"),
        (["--node", 1], "use --victim"),
        (["--plot", tmp_path / "no" / "plot.svg"], "cannot write"),
        (["--plot", tmp_path], "Is a directory"),
    ]:
        assert complaint in real.baton("failover-test", *options, status=2).stderr
    nowhere = {**os.environ, "TMPDIR": str(tmp_path / "no")}
    assert "cannot use" in real.baton("failover-test", env=nowhere, status=1).stderr
    real.hosts_file.write_text(real.hosts_file.read_text().split("\n", 1)[1])
    assert "needs 3 members" in real.baton("failover-test", status=2).stderr
    assert not list(tmp_path.iterdir())
