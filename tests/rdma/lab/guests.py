"""QEMU guests with Soft-RoCE, on a private network that has no route out."""

import contextlib
import os
import socket
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from . import build, clock, image
from .errors import LabError
from .host import PATIENCE_S, Host, wait_until
from .shell import Shell
from .switch import Switch, hardware_address

ADDRESSES = ["192.0.2.1", "192.0.2.2", "192.0.2.3"]
SHELLS = 8
DISK_BYTES = 1 << 30
LAST_LINES = 70  # of a console, in an error

# On a later model the kernel and libc copy memory with instructions that are slow to emulate.
# Without RDRAND the first getrandom() gathers timer jitter, which can spin for ever in a guest.
PROCESSOR = "Nehalem,+rdrand"

# With fixed addresses, the emulator translates a program's code once and not at each start.
# init.sh starts any further processor, and says why.
KERNEL_OPTIONS = ("console=ttyS0 panic=-1 no_timer_check pci=noacpi tsc=reliable norandmaps "
                  "mitigations=off cryptomgr.notests init_on_alloc=0 randomize_kstack_offset=off "
                  "audit=0 apparmor=0 maxcpus=1")


class Guest(Host):
    """/var/tmp is its own disk, and survives power_off(). /tmp, /run and /dev/shm do not."""

    def __init__(self, index: int, switch: Switch, folder: Path, boot: image.Image, disk: str,
                 cpus: int) -> None:
        super().__init__(ADDRESSES[index])
        self.switch = switch
        self._index = index
        self._folder = folder
        self._boot = boot
        self._disk = disk
        self._cpus = cpus
        self._qemu: subprocess.Popen[bytes] | None = None
        self._shells: list[Shell] = []
        self._given_up = False

    def power_on(self) -> None:
        self.begin_boot()
        self.finish_boot()

    def begin_boot(self) -> None:
        self._qemu = _start_qemu(self._arguments(), self._file("log"))
        with self._off_if_it_fails("does not start"):
            self._shells = [Shell(self._connect(port)) for port in range(SHELLS)]

    def finish_boot(self) -> None:
        with self._off_if_it_fails("does not boot"):
            for port in range(SHELLS):
                self._await_greeting(port)
            self._idle = list(self._shells)
            clock.check(self)

    def power_off(self) -> None:
        """Pulls the plug: nothing is synced, and no peer is told."""
        if self._qemu is not None:
            self._qemu.kill()
            self._qemu.wait()
            self._qemu = None
        for shell in self._shells:
            shell.close()
        self._shells, self._idle, self._started = [], [], []

    def tidy(self) -> None:
        """A guest that is past tidying fails this test alone: the next gets it freshly booted."""
        self.switch.heal()
        try:
            if self._qemu is not None:
                with self._off_if_it_fails("cannot be tidied"):
                    super().tidy()
                    self._check_shells()
        finally:
            if self._qemu is None:
                self._start_afresh()

    def release(self, shell: Shell) -> None:
        if shell in self._shells:  # and not one from before a loss of power
            super().release(shell)

    def console(self) -> str:
        """What QEMU and the kernel have printed since the power came on."""
        return self._file("log").read_text(errors="replace")

    def examine(self) -> str:
        return f"{super().examine()}\nconsole of {self.address}:\n{self.console()[-20000:]}"

    def _await_greeting(self, port: int) -> None:
        try:
            greeting = self._shells[port].receive(PATIENCE_S)
        except TimeoutError:
            greeting = ""
        if greeting != "ready\n":
            raise LabError(f"shell {port} " + (f"says {greeting!r}" if greeting else "is silent"))

    def _check_shells(self) -> None:
        if (working := sum(not shell.ended for shell in self._idle)) < SHELLS:
            raise LabError(f"it has {working} of its {SHELLS} shells left")

    def _start_afresh(self) -> None:
        if self._given_up:  # or each later test would wait for a boot that cannot succeed
            raise LabError(f"guest {self._index} did not boot on a new disk in an earlier test")
        self._given_up = True
        self._folders.clear()
        _format(self._disk)
        self.power_on()
        self._given_up = False

    @contextlib.contextmanager
    def _off_if_it_fails(self, problem: str) -> Iterator[None]:
        try:
            yield
        except LabError as error:
            story = f"guest {self._index} {problem}: {error}\n{self._last_words()}"
            self.power_off()
            raise LabError(story)  # "from" would hide the other guests' failures

    def _last_words(self) -> str:
        assert self._qemu is not None
        try:  # its sockets close a moment before it has a status
            state = f"ended with status {self._qemu.wait(timeout=1)}"
        except subprocess.TimeoutExpired:
            state = "still runs"
        lines = self.console().splitlines()[-LAST_LINES:]
        return "\n".join([f"QEMU {state}. The console's last lines:", *lines])

    def _open_shell(self) -> Shell:
        state = f"has all its {SHELLS} shells in use" if self._qemu else "is off"
        raise LabError(f"guest {self._index} {state}")

    def _file(self, name: str) -> Path:
        return self._folder / f"{name}{self._index}"

    def _connect(self, port: int) -> socket.socket:
        connection = socket.socket(socket.AF_UNIX)

        def connected() -> bool:
            if self._qemu is None or self._qemu.poll() is not None:
                raise LabError(f"shell {port} has no socket")
            return connection.connect_ex(str(self._file(f"shell{port}-"))) == 0

        wait_until(connected, "QEMU's sockets")
        return connection

    def _arguments(self) -> list[str]:
        share = "security_model=none,readonly=on,multidevs=remap"
        mac = hardware_address(self._index).hex(":")
        # Left to itself, the kernel counts ticks while it polls the PIT for 10 ms. If the host
        # stalls QEMU until that time is up, it counts too few, and its clock runs fast for good.
        rate = f"tsc_early_khz={self._boot.tsc_khz}"
        arguments = [
            "-accel", "tcg", "-cpu", PROCESSOR, "-smp", str(self._cpus), "-m", "512",
            "-no-reboot",
            "-kernel", str(self._boot.kernel), "-initrd", str(self._boot.initramfs),
            "-append", f"{KERNEL_OPTIONS} {rate} address={self.address}",
            "-serial", "stdio",
            "-virtfs", f"local,path=/,mount_tag=host,{share}",
            "-virtfs", f"local,path=.,mount_tag=lab,{share}",
            # Unless it is to report it, QEMU silently pauses a guest when the host's disk is full.
            "-drive", f"file={self._disk},format=raw,if=virtio,cache=unsafe,werror=report",
            "-netdev", f"stream,id=net,server=off,addr.type=unix,addr.path=net{self._index}",
            "-device", f"virtio-net-pci,netdev=net,romfile=,mac={mac}",
            "-device", "virtio-serial-pci",
        ]
        for port in range(SHELLS):
            name = self._file(f"shell{port}-").name
            arguments += ["-chardev", f"socket,id={name},path={name},server=on,wait=off",
                          "-device", f"virtserialport,chardev={name}"]
        return arguments


@contextlib.contextmanager
def boot_guests(count: int = len(ADDRESSES), cpus: int = 1) -> Iterator[list[Guest]]:
    """Boots the guests, and powers them off afterwards. Use it from the main thread."""
    boot = image.prepare()
    with contextlib.ExitStack() as stack:
        # Not $TMPDIR, which may be too long for the name of a socket.
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory("", "baton-lab-", "/tmp")))
        visible = [path for path in (build.CHECKOUT, build.FOLDER) if path.is_dir()]
        (folder / "visible").write_text("".join(f"{path}\n" for path in visible))
        switch = Switch([folder / f"net{index}" for index in range(count)])
        stack.callback(switch.close)
        machines = [Guest(index, switch, folder, boot, stack.enter_context(_disk()), cpus)
                    for index in range(count)]
        for guest in machines:
            stack.callback(guest.power_off)
            guest.begin_boot()
        for guest in machines:
            guest.finish_boot()
        yield machines


@contextlib.contextmanager
def _disk() -> Iterator[str]:
    """An empty file system, in a file with no name so that not even SIGKILL leaves it behind."""
    with tempfile.TemporaryFile() as file:
        path = f"/proc/{os.getpid()}/fd/{file.fileno()}"
        _format(path)
        yield path


def _format(disk: str) -> None:
    os.truncate(disk, 0)
    os.truncate(disk, DISK_BYTES)
    subprocess.run([image.tool("mke2fs"), "-q", "-t", "ext4", "-E", "nodiscard", "-O",
                    "^metadata_csum,^resize_inode", disk], check=True)


def _start_qemu(arguments: list[str], log: Path) -> "subprocess.Popen[bytes]":
    """Starts QEMU in the log's folder. The kernel kills it as the calling thread ends."""
    command = [image.tool("setpriv"), "--pdeathsig", "KILL", image.tool("qemu-system-x86_64"),
               "-nodefaults", "-no-user-config", "-display", "none", *arguments]
    # A group of its own spares it an interrupt. A session would too, but Linux shares processors
    # by session first, so the guests would then not come before the work that takes idle time.
    with open(log, "wb") as output:
        return subprocess.Popen(command, cwd=log.parent, stdin=subprocess.DEVNULL, stdout=output,
                                stderr=output, preexec_fn=os.setpgrp)
