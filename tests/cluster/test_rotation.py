"""Changing the secret, by `baton secret rotate` and by secret_file."""

import contextlib
import json
import shutil
import signal
import subprocess

import pytest

from monitoring import metrics, wait_metric
from programs import BATON, PATIENCE, run
from remote_clients import append_line
from scratch import write_secret
from users import CLIENT, as_user, needs_root
from workload import OVER_THE_NETWORK, audit, under_load

FIRST = "the first secret of these tests"
SECOND = "the second secret of these tests"


def keys_of(member):
    lines = (member.data_dir / "secret").read_text().splitlines()
    return [line.split()[1] for line in lines if line.startswith("baton-secret")]


def the_secret(cluster):
    """Waits until every member has saved one and the same."""

    def agreed():
        keyrings = {tuple(keys_of(member)) for member in cluster.listed()}
        return len(keyrings) == 1 and len(keys := keyrings.pop()) == 1 and keys[0]

    return cluster.wait(agreed, "the members to have one secret")


def rotate(cluster, *arguments):
    return cluster.baton_json(f"--timeout={PATIENCE:g}s", "secret", "rotate", *arguments)


def losses(cluster):
    return [member.log().count("lost the connection") for member in cluster.members]


@pytest.mark.threads
def test_rotation_under_load_fails_no_append_and_breaks_no_link(cluster):
    secrets = {the_secret(cluster)}
    epoch = cluster.wait_status(0)["epoch"]
    with contextlib.ExitStack() as stack:
        loads = [stack.enter_context(under_load(cluster, name, node))
                 for name, node in (("local", None), ("remote", OVER_THE_NETWORK))]
        ways = [], ["--end-sessions"], ["--network", "--end-sessions"]
        for generation, how in enumerate(ways, 2):
            assert rotate(cluster, "--node", generation % 3, *how)["generation"] == generation
            assert all(len(keys_of(member)) == 1 for member in cluster.members)
            secrets.add(the_secret(cluster))
            for load in loads:
                load.wait_progress(count=20)
        assert losses(cluster) == [0, 0, 0] and cluster.wait_status(0)["epoch"] == epoch
        for member in cluster.members:
            member.kill()
            cluster.start()
    assert len(secrets) == 4 and not [load.failures() for load in loads if load.failures()]
    audit(cluster, loads)
    assert not [key for key in secrets for member in cluster.members if key in member.log()]


def test_there_is_no_secret_and_no_leader_until_all_have_met(make_cluster):
    cluster = make_cluster(start=False)
    for member in cluster.members[:2]:
        member.start()
    cluster.members[0].wait_log("met member 1")
    wait_metric(cluster.members[0], "secret_agreed", 0)
    leader = cluster.members[cluster.start()]
    assert len(keys_of(leader)) == 1 and metrics(leader)["secret_agreed"] == 1


def test_two_rotations_at_once_end_in_one_secret(cluster):
    before = the_secret(cluster)
    commands = [cluster.spawn(f"--timeout={PATIENCE:g}s", "--node", member.index, "secret",
                              "rotate", stdout=subprocess.DEVNULL) for member in cluster.members]
    assert [command.wait(2 * PATIENCE) for command in commands] == [0, 0, 0]
    assert the_secret(cluster) != before


def test_it_begins_only_with_every_member_and_ends_when_one_returns(cluster):
    before = the_secret(cluster)
    absent = cluster.members[2]
    absent.kill()
    cluster.members[0].wait_log("lost the connection with member 2")
    refusal = cluster.baton("--timeout=200ms", "--node=0", "secret", "rotate", status=1).stderr
    assert "the secret is as it was. It waits for member 2:" in refusal
    assert the_secret(cluster) == before

    cluster.start()
    generation = rotate(cluster, "--node=0")["generation"]
    absent.freeze()
    doubt = cluster.baton("--timeout=200ms", "--node=0", "secret", "rotate", status=3).stderr
    assert "both secrets are taken" in doubt
    wait_metric(cluster.members[0], "secret_rotating", 1)
    for member in cluster.members:
        member.kill()
    cluster.start()
    the_secret(cluster)
    assert rotate(cluster)["generation"] == generation + 2


def as_stranger(cluster, key_file):
    """`baton` as a user of this host who has only that copy of a secret."""
    folder = cluster.folder / "stranger"
    folder.mkdir(exist_ok=True)
    cluster.folder.chmod(0o755)
    shutil.copy(BATON, folder)
    shutil.copy(key_file, folder / "secret")
    shutil.chown(folder / "secret", CLIENT)
    addresses = "".join(f"{member.address}\n" for member in cluster.members)
    (folder / "hosts.conf").write_text(f"{addresses}[cluster]\nsecret_file = secret\n"
                                       f"data_dir = data\nruntime_dir = run\n")
    return [*as_user(CLIENT), folder / "baton", "-c", folder / "hosts.conf", "--network"]


@needs_root
@pytest.mark.parametrize("ends_sessions", [False, True])
def test_the_old_secret_opens_no_session_and_keeps_one_only_by_default(cluster, ends_sessions):
    the_secret(cluster)
    kept = cluster.members[0].data_dir / "secret"
    baton = as_stranger(cluster, kept)
    with subprocess.Popen(list(map(str, [*baton, "append"])), text=True, stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE, stderr=subprocess.PIPE) as client:
        assert append_line(client, "before") == 1
        rotate(cluster, *["--end-sessions"] * ends_sessions)
        errors = client.communicate("after\n", timeout=PATIENCE)[1]
    assert ("may have been rotated" in errors) == ends_sessions, errors
    assert cluster.read() == ["before", "after"][:2 - ends_sessions]
    assert "access denied" in run(*baton, "status", status=1).stderr
    shutil.copyfile(kept, cluster.folder / "stranger" / "secret")
    assert json.loads(run(*baton, "--json", "status").stdout)["leader"] is not None


def test_a_secret_file_is_set_and_changed_one_member_at_a_time_with_no_pause(cluster):
    secrets = [the_secret(cluster)]
    path = write_secret(cluster.folder / "secret", FIRST)
    cluster.configure(secret_file=path)
    with under_load(cluster, "remote", OVER_THE_NETWORK) as load:
        for member in cluster.members:
            member.stop()
            cluster.start()
        secrets.append(the_secret(cluster))

        before = losses(cluster)
        write_secret(path, "short")
        cluster.members[0].signal(signal.SIGHUP)
        cluster.members[0].wait_log("keeping the secret as it was: the secret_file")
        write_secret(path, SECOND)
        for member in cluster.members:
            assert keys_of(member) == secrets[-1:], "one host's file has changed another's secret"
            member.signal(signal.SIGHUP)
            cluster.wait(lambda: keys_of(member)[0] != secrets[-1], "it to read the file")
        secrets.append(the_secret(cluster))
        assert losses(cluster) == before

        # The file is then out of date, which a restart must not mind.
        rotate(cluster)
        secrets.append(the_secret(cluster))
        cluster.members[1].stop()
        cluster.start()
        assert the_secret(cluster) == secrets[-1]
        load.wait_progress()
    assert len(set(secrets)) == 4 and not load.failures()
    audit(cluster, [load])


def test_a_damaged_secret_keeps_a_member_down_rather_than_open(cluster):
    the_secret(cluster)
    member = cluster.members[2]
    member.stop()
    path = member.data_dir / "secret"
    path.write_text(path.read_text()[:40])
    member.start()
    assert member.wait_exit() == 1
    assert f"{path} is damaged or cut short: copy it again" in member.log()
