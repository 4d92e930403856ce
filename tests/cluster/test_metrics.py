"""What /metrics says, against what was done to the cluster."""

import re
import time

import pytest

from monitoring import ask, metrics, need_program, wait_metric
from programs import ROOT, run

MANUAL = (ROOT / "docs/operating/monitoring.md").read_text()


def test_promtool_accepts_the_metrics_and_the_manuals_alerts(cluster, tmp_path):
    promtool = need_program("promtool")
    cluster.append("a")
    answer = ask(cluster.members[cluster.wait_leader()], "/metrics")
    assert answer.type.startswith("text/plain; version=0.0.4")
    assert "baton_commit_index" in answer.body
    run(promtool, "check", "metrics", input=answer.body)

    scraping, rules = re.findall(r"```yaml\n(.*?)```", MANUAL, re.S)
    (tmp_path / "prometheus.yml").write_text(scraping)
    (tmp_path / "baton-alerts.yml").write_text(rules)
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
    new.start()
    wait_metric(leader, f'member_role{{member="{new.index}",role="follower"}}', 1)
    wait_metric(new, "ready", 1)
    new.stop()
    cluster.baton("member", "remove", new.index)
    cluster.wait(lambda: "member_up" + label not in metrics(leader), "its series to end")
