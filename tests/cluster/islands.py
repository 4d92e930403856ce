"""A scratch cluster whose members each have a network namespace, on a switch with no way out.

Clients run in the switch's namespace, which has no address: they reach a member through its Unix
socket.
"""

import contextlib
import functools
import os
import socket
import subprocess
import sys
from typing import Optional, Sequence

import pytest

from programs import PATIENCE, run, tethered
from scratch import Cluster

NEW_NETWORK = ["unshare", "--map-root-user", "--net"]
ENVIRONMENT = {**os.environ, "PATH": os.environ["PATH"] + ":/usr/sbin:/sbin"}
FILTER = "add table inet cuts; add chain inet cuts input { type filter hook input priority 0; }"

PASS_SOCKET = ("import socket, sys; made = socket.socket(*map(int, sys.argv[1:]));"
               "socket.send_fds(socket.socket(fileno=0), [b'.'], [made.fileno()])")


def _maker(as_root: bool) -> list[str]:
    return ["unshare", "--net"] if as_root else NEW_NETWORK


@functools.cache
def _what_is_missing(as_root: bool) -> str:
    if as_root and os.geteuid() != 0:
        return "only root can make namespaces that have other users"
    script = f"ip link add name a type bridge && ip link add name b type veth && nft '{FILTER}'"
    probe = run(*_maker(as_root), "sh", "-c", script, status=None, env=ENVIRONMENT)
    return f"no namespaces with veth and nftables: {probe.stderr}" if probe.returncode else ""


def address(index: int) -> str:
    return f"10.74.70.{index + 1}"


class _Namespace:
    """Lasts as long as a process that waits on a pipe from the test."""

    def __init__(self, maker: Sequence[object], as_root: bool) -> None:
        command = tethered([*maker, "sh", "-c", "echo && exec cat"])
        self._holder = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert self._holder.stdout is not None and self._holder.stdout.readline()
        self.pid = self._holder.pid
        users = [] if as_root else ["-U", "--preserve-credentials"]
        self.enter = ["nsenter", "-t", self.pid, "-n", *users]

    def ip(self, *commands: str) -> None:
        run(*self.enter, "ip", "-batch", "-", input="\n".join(commands), env=ENVIRONMENT)

    def nft(self, command: str) -> None:
        run(*self.enter, "nft", command, env=ENVIRONMENT)

    def make_socket(self, *arguments: int) -> socket.socket:
        """socket.socket() in this namespace, for the test's own use."""
        ours, theirs = socket.socketpair()
        with ours, theirs:
            run(*self.enter, sys.executable, "-I", "-S", "-c", PASS_SOCKET, *arguments,
                stdin=theirs)
            return socket.socket(fileno=socket.recv_fds(ours, 1, 1)[1][0])

    def close(self) -> None:
        self._holder.communicate()


class Islands:
    """Starts `cluster`, which was made with start=False, on the ofi fabric. Or only makes hosts.

    The hosts have one user, in a user namespace. With `as_root` they have the test's real users.
    """

    def __init__(self, cluster: Cluster, start: bool = True, as_root: bool = False) -> None:
        if missing := _what_is_missing(as_root):
            assert os.environ.get("CI") != "true", missing
            pytest.skip(missing)
        self.cluster = cluster
        self.hosts: list[_Namespace] = []
        self._as_root = as_root
        with contextlib.ExitStack() as self._undo:
            self.switch = _Namespace(_maker(as_root), as_root)
            self._undo.callback(self.switch.close)
            self.switch.ip("link add name switch up type bridge")
            cluster.client_wrapper = self.switch.enter
            for member in cluster.members:
                self.add_host(member.index)
            if start:
                self._start_members()
            self._undo = self._undo.pop_all()

    def add_host(self, index: int) -> _Namespace:
        """One more namespace on the switch, at address(index). It need not be a member's."""
        host = _Namespace([*self.switch.enter, "unshare", "--net"], self._as_root)
        self._undo.callback(host.close)
        self.switch.ip(f"link add name port{index} type veth peer name eth0 netns {host.pid}",
                       f"link set port{index} master switch up")
        host.ip("link set lo up", f"address add {address(index)}/24 dev eth0", "link set eth0 up")
        host.nft(FILTER)
        self.hosts.append(host)
        return host

    def give_addresses(self) -> None:
        """Puts each member at its host's address, in the hosts file and through later changes."""
        for member in self.cluster.members:
            member.address = f"{address(member.index)}:{member.port}"
        self.cluster.configure(fabric="ofi")

    def _start_members(self) -> None:
        cluster = self.cluster
        cluster.configure(fabric="ofi")
        text = cluster.hosts_file.read_text()
        for member in cluster.members:
            text = text.replace("127.0.0.1", address(member.index), 1)
        cluster.hosts_file.write_text(text)
        for member, host in zip(cluster.members, self.hosts):
            member.start(host.enter)
        cluster.wait_settled()

    def connect(self, index: int, port: int, source: Optional[_Namespace] = None) -> socket.socket:
        """A connection to that host, from itself or from `source`, for the test's own use."""
        made = (source or self.hosts[index]).make_socket()
        made.settimeout(PATIENCE)
        made.connect((address(index), port))
        return made

    def cut(self, source: int, target: int, above_bytes: Optional[int] = None) -> None:
        """Silently drops the packets that go one way: all, or those above a size."""
        size = "" if above_bytes is None else f"meta length > {above_bytes}"
        self.hosts[target].nft(f"add rule inet cuts input ip saddr {address(source)} {size} drop")

    def ip(self, index: int, command: str) -> None:
        """Runs `ip` on a member's host, whose interface is eth0. {} stands for its address."""
        self.hosts[index].ip(command.format(address(index)))

    def heal(self) -> None:
        for host in self.hosts:
            host.nft("flush chain inet cuts input")

    def close(self) -> None:
        self._undo.close()
