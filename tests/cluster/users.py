"""Daemons and clients that run as other users than the test."""

import contextlib
import os
import shutil
import subprocess
from typing import Iterator, Optional, Sequence

import pytest

from member import Member
from programs import BATON, BATOND, run
from scratch import Cluster

# Numbers need no entry in /etc/passwd or /etc/group.
DAEMON, CLIENT, STRANGER, GROUP = 54301, 54302, 54303, 54310

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as other users")


def as_user(user: int, *groups: int) -> list[str]:
    membership = f"--groups={','.join(map(str, groups))}" if groups else "--clear-groups"
    # A change of user clears the signal that ties a process to the test run.
    return ["setpriv", f"--reuid={user}", f"--regid={user}", membership, "--pdeathsig", "KILL"]


@contextlib.contextmanager
def acting_as(user: int) -> Iterator[None]:
    """The sockets that the test makes in the block are that user's."""
    os.seteuid(user)
    try:
        yield
    finally:
        os.seteuid(0)


def lend_to_daemon_user(cluster: Cluster) -> None:
    """The programs are copied, since the build may be where other users cannot go."""
    for folder in (cluster.folder, cluster.runtime_dir):
        os.chown(folder, DAEMON, DAEMON)
        folder.chmod(0o755)
    cluster.hosts_file.chmod(0o644)
    for program in (BATON, BATOND):
        shutil.copyfile(program, cluster.folder / program.name)
        (cluster.folder / program.name).chmod(0o755)


def start_as_daemon_user(cluster: Cluster, member: Member, *groups: int,
                         host: Sequence[object] = ()) -> None:
    start_as(cluster, member, [*host, *as_user(DAEMON, *groups)])


def start_as(cluster: Cluster, member: Member, user: Sequence[object]) -> None:
    run_the_copy = ["sh", "-c", 'shift; exec "$0" "$@"', cluster.folder / "batond"]
    member.start([*user, *run_the_copy])


def baton_as(cluster: Cluster, user: Sequence[object], *arguments: object,
             status: Optional[int] = 0) -> "subprocess.CompletedProcess[str]":
    program = cluster.folder / "baton"
    return run(*user, program, "-c", cluster.hosts_file, *arguments, status=status)
