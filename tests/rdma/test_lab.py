"""The lab's own promises: nothing is left running, and a missing prerequisite shows."""

import dataclasses
import os
import subprocess
import sys
import traceback
from pathlib import Path

import pytest

from lab import clock, image
from lab.errors import LabError
from lab.guests import Guest, boot_guests
from lab.host import wait_until
from lab.machines import reach_machines

HERE = Path(__file__).parent


def state_of(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0]
    except (FileNotFoundError, ProcessLookupError):
        return "gone"


def lab_folder_of(pid):
    """None while QEMU is elsewhere, as it is in /sys for a moment at its start."""
    folder = Path(f"/proc/{pid}/cwd").resolve()
    return folder if folder.name.startswith("baton-lab-") else None


def test_guests_die_with_the_command_that_started_them():
    if os.environ.get("BATON_RDMA_HOSTS"):
        pytest.skip("real hosts need no guests")
    image.prepare()
    script = "import lab.guests, signal\nwith lab.guests.boot_guests(1): signal.pause()"
    with subprocess.Popen([sys.executable, "-c", script], cwd=HERE) as starter:
        def guest():
            found = subprocess.run(["ps", "-o", "pid=,comm=", "--ppid", str(starter.pid)],
                                   capture_output=True, text=True).stdout.splitlines()
            pids = [int(line.split()[0]) for line in found if "qemu" in line]
            return pids

        try:
            pids = wait_until(guest, "QEMU to start")
            folder = wait_until(lambda: lab_folder_of(pids[0]), "QEMU to be in its folder")
        finally:
            starter.kill()
    wait_until(lambda: all(state_of(pid) in ("gone", "Z") for pid in pids), "QEMU to end")
    for file in folder.iterdir():
        file.unlink()
    folder.rmdir()


def test_a_real_machine_runs_commands_and_is_left_tidy(tmp_path):
    with reach_machines(["127.0.0.1"]) as (host,):
        assert host.attempt("printf 'no newline'; exit 3") == (3, "no newline")
        with pytest.raises(LabError, match="status 137"):
            host.run(["sleep", "30"], timeout=1)
        host.make_folder(f"{tmp_path}/scratch")
        echo = host.start(["cat"])
        echo.freeze()
        assert state_of(echo.pid) == "T"
        echo.write_line("it's $alive")
        echo.thaw()
        assert echo.read_line() == "it's $alive"
    assert state_of(echo.pid) == "gone"
    assert not (tmp_path / "scratch").exists()


@pytest.mark.parametrize("ci, status, verdict", [("", 0, "1 skipped"), ("true", 1, "1 error")])
def test_a_missing_prerequisite_is_a_skip_but_fails_in_ci(tmp_path, ci, status, verdict):
    settings = {"CI": ci, "PATH": str(tmp_path), "BATON_RDMA_HOSTS": "", "PYTEST_ADDOPTS": ""}
    result = subprocess.run([sys.executable, "-m", "pytest", HERE, "-k", "crash_mark"],
                            env={**os.environ, **settings}, capture_output=True, text=True)
    assert result.returncode == status
    assert verdict in result.stdout and "qemu-system-x86_64 is missing" in result.stdout


def test_the_clocks_still_keep_time_long_after_the_boot(hosts):
    for host in hosts:
        clock.check(host)


@pytest.mark.whole_matrix
def test_a_guest_goes_by_the_rate_that_it_is_told_and_a_wrong_one_shows(guests, monkeypatch):
    right = image.prepare()
    wrong = dataclasses.replace(right, tsc_khz=right.tsc_khz // 25)
    monkeypatch.setattr(image, "prepare", lambda: wrong)
    with pytest.raises(LabError, match="the clock of 192.0.2.1 runs at the wrong rate"):
        with boot_guests(1):
            pass


@pytest.mark.whole_matrix
def test_a_guest_that_does_not_boot_says_how_far_it_came_and_starts_afresh(guests):
    guest = guests[0]
    guest.run("mount -o remount,ro /var/tmp && head -c 4096 /dev/zero >/dev/vda && sync /dev/vda")
    ended = guest.start(["true"])
    wait_until(lambda: guest.attempt(f"kill -0 {ended.pid}")[0] != 0, "the program to end")
    guest.power_off()
    with pytest.raises(LabError, match=r"(?s)QEMU ended.*mount: mounting /dev/vda"):
        guest.power_on()

    guest.tidy()
    ended.wait()  # which gives back a shell of the boot before
    assert guest.run("echo up") == "up\n"


@pytest.mark.whole_matrix
def test_a_guest_that_crashes_fails_one_test_and_not_all_that_follow(guests):
    guest = guests[0]
    guest.start(["sh", "-c", "read -r _; echo c >/proc/sysrq-trigger"]).write_line("")
    wait_until(lambda: "Kernel Offset" in guest.console(), "the kernel to panic")
    with pytest.raises(LabError, match="sysrq triggered crash"):
        guest.tidy()
    assert guest.run("echo up") == "up\n"


def test_a_guest_that_never_boots_again_keeps_its_last_words_and_is_given_up(guests, monkeypatch):
    monkeypatch.setattr(Guest, "finish_boot", lambda _: None)  # so it has no shell to offer
    with boot_guests(1) as (guest,):
        monkeypatch.undo()
        monkeypatch.setattr("lab.guests.PROCESSOR", "none-such")
        with pytest.raises(LabError, match="none-such") as failure:
            guest.tidy()
        assert "cannot be tidied" in "".join(traceback.format_exception(failure.value))
        with pytest.raises(LabError, match="in an earlier test"):
            guest.tidy()


def test_the_switch_drops_what_it_is_told_to(guests, switch):
    def answered(target, size):
        ping = ["busybox", "ping", "-c", "1", "-W", "1", "-s", str(size), guests[target].address]
        return guests[0].attempt(ping)[0] == 0

    switch.cut(1, 0, above_bytes=600)
    wait_until(lambda: answered(1, 500) and answered(2, 700), "what is not cut to pass")
    assert not answered(1, 700)
    switch.heal()
    wait_until(lambda: answered(1, 700), "the link to heal")
    switch.lose(1.0)
    assert not answered(2, 8)


def test_a_second_processor_runs_but_not_while_devices_are_set_up(guests, parallel_host):
    assert parallel_host.run(["nproc"]) == "2\n"
    before, started, after = parallel_host.run(["dmesg"]).partition("Booting Node 0 Processor 1")
    assert started and "virtio_blk" in before and "virtio" not in after


def test_a_guest_has_random_numbers_before_anything_asks(guests):
    before, started, _ = guests[0].run(["dmesg"]).partition("Run /init")
    assert started and "crng init done" in before
