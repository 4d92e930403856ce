"""Two hosts files whose folders coincide, and one that somebody else has put in the way."""

import contextlib
import json
import os
import shutil
import subprocess

import pytest

from islands import Islands
from programs import BATON, BATOND, run
from users import STRANGER, needs_root

SERVICE_USER = 900


def share_runtime_dir(first, second):
    """As two bare files of one user do."""
    second.runtime_dir = first.runtime_dir
    for member in second.members:
        member.runtime_dir = first.runtime_dir / f"node-{member.index}"
    second.configure()


def assert_names_both(text, first, second):
    for part in (first.hosts_file, first.members[0].address, second.hosts_file):
        assert str(part) in text


def test_commands_do_not_reach_another_cluster_through_its_sockets(cluster, make_cluster):
    cluster.append("a", "b")
    other = make_cluster(start=False)
    share_runtime_dir(cluster, other)
    for command in (["append", "x"], ["trim", 3], ["read"], ["status"], ["member", "remove", 1],
                    ["--node", 0, "status"], ["recover", "--yes"], ["lead", "true"]):
        assert_names_both(other.baton(*command, status=2, timeout=10).stderr, cluster, other)
    assert cluster.read() == ["a", "b"]


@pytest.mark.parametrize("found_by", ["socket", "lock"])
def test_local_leaves_another_clusters_daemons_alone(make_cluster, found_by):
    cluster = make_cluster(1)
    other = make_cluster(1, start=False, data_dir=cluster.data_dir)
    member = cluster.members[0]
    member.freeze()
    if found_by == "socket":
        share_runtime_dir(cluster, other)
        assert_names_both(other.baton("local", "up", status=1).stderr, cluster, other)
    assert_names_both(other.baton("local", "down", status=1).stderr, cluster, other)
    member.thaw()
    assert cluster.append("a") == [1]


def test_the_network_leads_past_another_clusters_socket(make_cluster):
    near, far = make_cluster(1), make_cluster(1, start=False)
    with contextlib.closing(Islands(far)) as islands:
        hosts = far.folder / "client.conf"
        hosts.write_text(far.hosts_text().replace(str(far.runtime_dir), str(near.runtime_dir)))
        run(*islands.hosts[0].enter, BATON, "-c", hosts, "--timeout", "30s", "append", "far")
        assert (near.read(), far.read()) == ([], ["far"])
        far.stop()


def test_a_file_may_spell_its_members_otherwise(make_cluster):
    cluster = make_cluster(1)
    hosts = cluster.folder / "names.conf"
    hosts.write_text(cluster.hosts_text().replace("127.0.0.1", "localhost"))
    assert run(BATON, "-c", hosts, "append", "a").stdout == "1\n"


def test_one_present_member_in_the_file_is_enough_and_a_former_one_is_not(make_cluster):
    cluster = make_cluster(2)
    kept, former = cluster.members
    settings = "[cluster]" + cluster.hosts_text().partition("[cluster]")[2]
    cluster.remove_member(1)
    cluster.add_member(1)
    hosts = cluster.folder / "old.conf"
    hosts.write_text(f"{kept.address}\n{former.address}\n{settings}")
    assert run(BATON, "-c", hosts, "--node", 1, "append", "a").stdout == "1\n"
    hosts.write_text(f"{former.address}\n{settings}")
    assert "another cluster" in run(BATON, "-c", hosts, "append", "b", status=2).stderr


def test_an_old_file_does_not_lead_into_the_cluster_that_a_removed_host_has_joined(make_cluster):
    cluster, other = make_cluster(), make_cluster(1, start=False)
    old = cluster.folder / "old.conf"
    old.write_text(cluster.hosts_text())
    cluster.remove_member(2)
    heir = other.members[0]
    heir.index, heir.address = 2, f"2 = {cluster.members[2].address}"
    other.configure()
    other.start()
    for _ in range(10):
        run(BATON, "-c", old, "--network", "--timeout", "30s", "append", "fresh")

    appender = cluster.spawn("-c", old, "--network", "--timeout", "2s", "append",
                             stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
    appender.stdin.write(b"before\n")
    assert appender.stdout.readline() == b"11\n"
    cluster.stop()
    appender.communicate(b"astray\n", cluster.patience)
    assert appender.returncode != 0 and other.read() == []


def test_a_crashed_members_ring_is_not_taken_by_another_cluster(make_cluster):
    cluster = make_cluster(1, durability="memory")
    other = make_cluster(1, start=False)
    share_runtime_dir(cluster, other)
    cluster.append("a")
    cluster.members[0].kill()
    assert_names_both(run(BATOND, "-c", other.hosts_file, status=2, timeout=10).stderr,
                      cluster, other)
    cluster.start()
    assert cluster.read() == ["a"]

    cluster.stop()
    other.start()
    assert other.read() == []
    other.stop()


class Host:
    """Runs commands as root of a host with its own /etc, /var/lib, /run and /dev/shm."""

    def __init__(self, cluster):
        self.root = cluster.folder / "host"
        self.places = {"/etc": self.root / "etc", "/var/lib": self.root / "lib",
                       "/run": self.root / "run", "/dev/shm": cluster.runtime_dir}
        for folder in self.places.values():
            folder.mkdir(parents=True, exist_ok=True)
        (self.root / "etc" / "baton").mkdir()
        (self.root / "etc" / "group").write_text("baton:x:0:\n")  # no other id is mapped
        shutil.copy("/etc/ld.so.cache", self.root / "etc")
        self.service, self.trial, self.second = (
            self.root / name for name in ("etc/baton/hosts.conf", "trial.conf", "second.conf"))
        for path, member in zip((self.service, self.trial, self.second), cluster.members):
            path.write_text(f"{member.address}\n")

    def run(self, program, hosts, *arguments, status=0):
        script = "".join(f"mount -n --bind {own} {place} && " for place, own in self.places.items())
        hosts = "/etc/baton/hosts.conf" if hosts == self.service else hosts
        return run("unshare", "--map-root-user", "--mount", "sh", "-c", script + 'exec "$@"', "sh",
                   program, "-c", hosts, *arguments, status=status)

    def baton(self, hosts, *arguments, status=0):
        return self.run(BATON, hosts, "--timeout", "30s", *arguments, status=status)

    def data_dir(self, hosts):
        found = json.loads(self.run(BATOND, hosts, "--check", "--json").stdout)
        return found["settings"]["data_dir"]

    @contextlib.contextmanager
    def running(self, hosts):
        try:
            self.baton(hosts, "local", "up")
            yield
        finally:
            self.baton(hosts, "local", "down")


@pytest.fixture
def host(make_cluster):
    if run("unshare", "--map-root-user", "--mount", "true", status=None).returncode != 0:
        pytest.skip("no user namespaces")
    return Host(make_cluster(start=False))


def test_roots_trial_shares_nothing_with_the_service(host):
    with host.running(host.service):
        host.baton(host.service, "append", "real")
        assert "not running" in host.baton(host.trial, "local", "down").stdout
        with host.running(host.trial):
            assert host.baton(host.trial, "append", "tried").stdout == "1\n"
        assert host.baton(host.service, "read").stdout == "real\n"
    shutil.rmtree(host.root / "lib" / "baton-0")
    shutil.rmtree(host.root / "run" / "baton")
    assert host.data_dir(host.trial) == "/var/lib/baton-0/log"


def test_nor_with_the_systems_file_on_a_host_without_the_services_group(host):
    (host.root / "etc" / "group").write_text("root:x:0:\n")
    shutil.copy(host.service, host.trial)
    with host.running(host.service):
        host.baton(host.service, "append", "real")
        host.baton(host.trial, "trim", "2", status=1)
        assert "not running" in host.baton(host.trial, "local", "down").stdout
        assert host.baton(host.service, "read").stdout == "real\n"


@pytest.mark.parametrize("labelled", [True, False])
def test_a_daemon_does_not_open_another_clusters_default_folder(host, labelled):
    with host.running(host.trial):
        host.baton(host.trial, "append", "a")
    if not labelled:
        for label in host.root.glob("lib/*/log/node-0/label"):
            label.unlink()
    try:
        errors = host.baton(host.second, "local", "up", status=2).stderr
    finally:
        host.baton(host.second, "local", "down")
    assert "belongs to another cluster" in errors
    if labelled:
        assert "another cluster" in host.baton(host.second, "--json", "doctor", status=1).stdout
    assert all(path.read_text().strip() in errors for path in (host.trial, host.second))
    with host.running(host.trial):
        assert host.baton(host.trial, "read").stdout == "a\n"


def test_a_log_in_roots_earlier_default_folder_is_still_found(host):
    with host.running(host.trial):
        host.baton(host.trial, "append", "a")
    (host.root / "lib/baton-0/log/node-0/label").unlink()
    (host.root / "lib/baton-0").rename(host.root / "lib/baton")
    for _ in range(2):
        with host.running(host.trial):
            assert host.baton(host.trial, "read").stdout == "a\n"
    assert "another cluster" in host.baton(host.service, "local", "up", status=2).stderr


@needs_root
def test_the_service_users_folder_is_not_taken_for_an_earlier_one_of_roots(host):
    folder = host.root / "lib/baton/log"
    folder.mkdir(parents=True)
    assert host.data_dir(host.trial) == "/var/lib/baton/log"
    os.chown(folder, SERVICE_USER, SERVICE_USER)
    assert host.data_dir(host.trial) == "/var/lib/baton-0/log"


@needs_root
@pytest.mark.parametrize("as_link", [False, True])
@pytest.mark.parametrize("mode, owner, used", [
    (0o1777, 0, False), (0o1777, STRANGER, False), (0o777, 0, False), (0o1770, 0, False),
    (0o775, STRANGER, True), (0o755, 0, True)])
def test_a_hosts_file_that_anyone_could_have_planted_must_be_named(tmp_path, mode, owner, used,
                                                                   as_link):
    planted = tmp_path / "hosts.conf"
    if as_link:
        planted.symlink_to("roots.conf")
    planted.write_text("127.0.0.1\n")
    os.lchown(planted, STRANGER, STRANGER)
    os.chown(tmp_path, owner, owner)
    tmp_path.chmod(mode)
    bare = {name: value for name, value in os.environ.items() if name != "BATON_HOSTS"}
    run(BATOND, "--check", "-c", "hosts.conf", cwd=tmp_path, env=bare)
    run(BATOND, "--check", cwd=tmp_path, env={**bare, "BATON_HOSTS": "hosts.conf"})
    if used:
        run(BATOND, "--check", cwd=tmp_path, env=bare)
        return
    for command in ([BATOND, "--check"], [BATON, "status"]):
        errors = run(*command, cwd=tmp_path, env=bare, status=2).stderr
        assert f"belongs to user {STRANGER}" in errors and "name it with -c" in errors
