"""What /metrics says, against what was done to the cluster."""

import contextlib
import json
import re
import time

import pytest

from disks import FaultyDisk, SmallDisks, build_shim
from monitoring import ask, metrics, need_program, wait_metric
from programs import ROOT, run

MANUAL = (ROOT / "docs/operating/monitoring.md").read_text()


def test_promtool_accepts_the_metrics_and_the_manuals_configuration(cluster, tmp_path):
    promtool = need_program("promtool")
    cluster.append("a")
    answer = ask(cluster.members[cluster.wait_leader()], "/metrics")
    assert answer.type.startswith("text/plain; version=0.0.4")
    assert "baton_commit_index" in answer.body
    run(promtool, "check", "metrics", input=answer.body)

    (scraping,) = re.findall(r"```yaml\n(.*?)```", MANUAL, re.S)
    (tmp_path / "prometheus.yml").write_text(
        scraping.replace("/usr/share/baton", str(ROOT / "packaging")))
    assert "rules found" in run(promtool, "check", "config", tmp_path / "prometheus.yml").stdout


def test_the_manual_names_every_metric_and_no_other(cluster):
    served = set(re.findall(r"^# TYPE (\S+)", ask(cluster.members[0], "/metrics").body, re.M))
    assert served == set(re.findall(r"\bbaton_[a-z_]+", MANUAL.replace("_bucket", "")))


@pytest.mark.parametrize("durability", ["memory", "disk"])
def test_indexes_and_latencies(make_cluster, durability):
    cluster = make_cluster(durability=durability, timeout="5s")
    leader = cluster.members[cluster.wait_leader()]
    began = time.monotonic()
    for _ in range(5):
        cluster.baton("append", "a")
    cluster.baton("append", "--sync", "b")
    for member in cluster.members:
        wait_metric(member, "commit_index", 6)
    wait_metric(leader, "synced_index", 6)
    wait_metric(leader, "commit_latency_seconds_count", 6)
    seen = metrics(leader)
    assert 0 < seen["commit_latency_seconds_sum"] < time.monotonic() - began
    assert seen['commit_latency_seconds_bucket{le="+Inf"}'] == 6
    assert seen["sync_latency_seconds_count"] > 0 and seen["sync_latency_seconds_sum"] > 0
    assert metrics(cluster.followers()[0])["commit_latency_seconds_count"] == 0
    if durability == "memory":
        cluster.append("committed, and not yet synced")
        wait_metric(leader, "commit_index", 7)
        assert metrics(leader)["synced_index"] == 6
    last = metrics(leader)["last_index"]
    cluster.stop()
    leader.start()
    wait_metric(leader, "synced_index", last)


@pytest.mark.threads
def test_a_killed_leader_shows_in_the_counters(make_cluster):
    cluster = make_cluster(timeout="5s")
    old = cluster.members[cluster.wait_leader()]
    for member in cluster.followers():
        wait_metric(member, f'member_role{{member="{old.index}",role="leader"}}', 1)
        wait_metric(member, "ready", 1)
    before = {member.index: metrics(member) for member in cluster.followers()}
    label = f'{{member="{old.index}"}}'
    old.kill()
    new = cluster.members[cluster.wait_settled()]
    follower = cluster.followers()[0]
    cluster.append(*"abcdefg")
    wait_metric(new, "member_lag_entries" + label, 7)
    assert metrics(new)["member_up" + label] == 0
    assert (metrics(new)["voters"], metrics(new)["spare_voters"]) == (3, 0)

    old.start()
    wait_metric(new, "member_lag_entries" + label, 0)
    wait_metric(follower, "member_up" + label, 1)
    after = metrics(follower)
    assert (after["leader"], after["epoch"]) == (new.index, cluster.status()["epoch"])
    for name in ("leader_changes_total", "permission_switches_total", "reconnects_total" + label,
                 "permission_revocations_total", "suspicions_total" + label):
        assert after[name] == before[follower.index][name] + 1, name


def test_the_members_are_the_logs_and_not_the_files(cluster):
    leader = cluster.members[cluster.wait_leader()]
    new = cluster.add_member(start=False)
    label = f'{{member="{new.index}"}}'
    wait_metric(leader, "member_up" + label, 0)
    assert (metrics(leader)["voters"], metrics(leader)["spare_voters"]) == (3, 1)
    new.start()
    wait_metric(leader, f'member_role{{member="{new.index}",role="follower"}}', 1)
    wait_metric(new, "ready", 1)
    new.stop()
    cluster.baton("member", "remove", new.index)
    cluster.wait(lambda: "member_up" + label not in metrics(leader), "its series to end")


def test_free_space_follows_the_data_folders_file_system(make_cluster):
    cluster = make_cluster(size=1, start=False)
    (member,) = cluster.members
    size = 64 << 20
    with contextlib.closing(SmallDisks(cluster, [member], size)) as disks:
        wait_metric(member, "disk_size_bytes", size)
        assert 0 < metrics(member)["disk_free_bytes"] < size
        disks.fill_up(member)
        wait_metric(member, "disk_free_bytes", 0)


@pytest.mark.threads
def test_a_disk_that_does_not_tell_its_space_holds_up_no_scrape_and_no_stop(make_cluster, tmp_path):
    cluster = make_cluster(size=1, start=False)
    (member,) = cluster.members
    disk = FaultyDisk(cluster, member, build_shim(tmp_path))
    cluster.wait_leader()
    with disk.holding("statvfs"):
        wait_metric(member, "is_leader", 1)
        disk.wait_held()
        assert "disk_free_bytes" not in metrics(member)
        member.stop()


def test_users_logins_and_denials_are_counted(make_cluster, monkeypatch):
    cluster = make_cluster(size=1)
    (member,) = cluster.members
    added = json.loads(cluster.baton("--json", "user", "add", "ann", "--role", "read").stdout)
    wait_metric(member, "users", 1)
    seen = metrics(member)
    assert (seen["secret_agreed"], seen["secret_rotating"]) == (1, 0)
    assert (seen["login_failures_total"], seen["requests_denied_total"]) == (0, 0)
    assert "certificate_expiry_timestamp_seconds" not in seen

    monkeypatch.setenv("BATON_PASSWORD", added["password"])
    cluster.baton("--network", "--user", "ann", "append", "a", status=1)
    wait_metric(member, "requests_denied_total", 1)
    assert metrics(member)["login_failures_total"] == 0
    cluster.baton("--network", "--user", "bob", "append", "a", status=None)
    assert metrics(member)["login_failures_total"] > 0
