"""The shipped alert rules: when each fires, and that a daemon serves all that they ask about."""

import json
import re
import time

from monitoring import ask, metrics, need_program
from programs import ROOT, run, wait_until

RULES = ROOT / "packaging/baton-alerts.yml"
ALERTS = re.findall(r"- alert: (\w+)", RULES.read_text())
MEMBERS = range(3)
MINUTES = 30
DAY = 86400

# What each member serves: a value, or a start and what each minute adds. Member 0 leads, under
# load, and the figures that are near a threshold are on its good side.
HEALTHY = {
    "up": 1,
    "baton_ready": 1,
    "baton_voters": 3,
    "baton_spare_voters": 1,
    "baton_leader_changes_total": (9, 0.2),
    "baton_commit_index": (10**6, 60000),
    "baton_disk_size_bytes": 1000,
    "baton_disk_free_bytes": (400, -1),
    "baton_disk_full": 0,
    "baton_log_damaged": 0,
    'baton_sync_latency_seconds_bucket{le="0.262144"}': (0, 995),
    'baton_sync_latency_seconds_bucket{le="1.048576"}': (0, 1000),
    'baton_sync_latency_seconds_bucket{le="+Inf"}': (0, 1000),
    "baton_ring_size_bytes": 100,
    "baton_ring_used_bytes": 70,
    "baton_kv_limit_bytes": 100,
    "baton_kv_live_bytes": 70,
    'baton_machine_held_bytes{machine="baton.keys"}': 20e9,
    'baton_machine_held_bytes{machine="shop"}': 9e9,
    "baton_certificate_expiry_timestamp_seconds": 15 * DAY,
    "baton_login_failures_total": (100, 0.5),
    "baton_secret_agreed": 1,
    "baton_secret_rotating": 0,
    'baton_member_role{member="2",role="follower"}': 1,
    'baton_member_up{member="2"}': 1,
    'baton_member_lag_entries{member="2"}': 50000,
    'baton_reconnects_total{member="2"}': 9,
    'baton_failed_completions_total{member="2"}': 9,
}

# The alerts that fire, and no others; the members whose figures differ; and how.
CASES = [
    ("", [], {}),
    ("", MEMBERS, {"baton_voters": 1, "baton_spare_voters": 0}),
    ("", [1], {"baton_spare_voters": 0, "baton_kv_limit_bytes": 75}),
    ("NoLeader", [0], {"baton_is_leader": 0}),
    ("NoSpareMember", [0], {"baton_spare_voters": 0}),
    ("MemberDown", MEMBERS, {'baton_member_up{member="2"}': 0,
                             'baton_member_lag_entries{member="2"}': 10**6}),
    ("MemberCutOff", [1], {'baton_member_up{member="2"}': 0}),
    ("ScrapeFails", [1], {"up": 0}),
    ("MemberNotReady", [1], {"baton_ready": 0}),
    ("MemberForked", MEMBERS, {'baton_member_role{member="2",role="forked"}': 1}),
    ("FrequentElections", MEMBERS, {"baton_leader_changes_total": (0, 0.5)}),
    ("LinkFlaps", [0], {'baton_reconnects_total{member="2"}': (0, 1)}),
    ("LinkFlaps", [0], {'baton_failed_completions_total{member="2"}': (0, 1)}),
    ("FollowerLags", MEMBERS, {'baton_member_lag_entries{member="2"}': 70000}),
    ("FollowerLags", MEMBERS, {'baton_member_lag_entries{member="2"}': 1, "baton_commit_index": 7}),
    ("DiskLow", [1], {"baton_disk_free_bytes": 90}),
    ("DiskWillFill", [1], {"baton_disk_free_bytes": (400, -2)}),
    ("DiskFull", [1], {"baton_disk_full": 1}),
    ("LogDamaged", [1], {"baton_log_damaged": 1}),
    ("SlowSyncs", [1], {'baton_sync_latency_seconds_bucket{le="0.262144"}': (0, 900)}),
    ("RingFills", [1], {"baton_ring_used_bytes": 90}),
    ("KeyStoreFills", MEMBERS, {"baton_kv_live_bytes": 90}),
    ("MachineHoldsLog", MEMBERS, {'baton_machine_held_bytes{machine="shop"}': 11e9}),
    ("CertificateExpiresSoon", [1], {"baton_certificate_expiry_timestamp_seconds": 13 * DAY}),
    ("CertificateExpiresSoon CertificateExpires", [1],
     {"baton_certificate_expiry_timestamp_seconds": 60}),
    ("FailedLogins", [1], {"baton_login_failures_total": (0, 2)}),
    ("SecretNotAgreed", [1], {"baton_secret_agreed": 0}),
    ("RotationUnfinished", [1], {"baton_secret_rotating": 1}),
]


def series(member, sample, figure):
    name, _, labels = sample.removesuffix("}").partition("{")
    start, step = figure if isinstance(figure, tuple) else (figure, 0)
    return {"series": f'{name}{{job="baton",instance="host{member}",{labels}}}',
            "values": f"{start:f}{step:+f}x{MINUTES}"}


def promtool_case(names, members, changes):
    figures = [{**HEALTHY, "baton_is_leader": int(member == 0),
                **(changes if member in members else {})} for member in MEMBERS]
    return {
        "interval": "1m",
        "input_series": [series(member, *pair) for member in MEMBERS
                         for pair in figures[member].items()],
        "promql_expr_test": [{
            "expr": 'count by (alertname) (ALERTS{alertstate="firing"})',
            "eval_time": f"{MINUTES}m",
            "exp_samples": [{"labels": f'{{alertname="Baton{name}"}}', "value": 1}
                            for name in names.split()],
        }],
    }


def test_promtool_accepts_the_rules():
    checked = run(need_program("promtool"), "check", "rules", "--lint-fatal", RULES)
    assert f"{len(ALERTS)} rules found" in checked.stdout


def test_each_alert_fires_once_for_its_own_trouble_and_for_no_other(tmp_path):
    assert {f"Baton{name}" for names, _, _ in CASES for name in names.split()} == set(ALERTS)
    tests = {"rule_files": [str(RULES)], "tests": [promtool_case(*case) for case in CASES]}
    (tmp_path / "tests.yml").write_text(json.dumps(tests))
    run(need_program("promtool"), "test", "rules", tmp_path / "tests.yml")


def test_the_manual_lists_every_alert():
    manual = (ROOT / "docs/operating/monitoring.md").read_text()
    assert re.findall(r"`(Baton[A-Z]\w+)`", manual) == ALERTS


def labels_by_metric(samples):
    found = {}
    for sample in samples:
        found.setdefault(re.match(r"\w+", sample)[0], set()).update(re.findall(r'(\w+)="', sample))
    return found


def test_a_daemon_serves_every_metric_and_label_that_the_rules_use(make_cluster, tmp_path):
    certificate, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    run(need_program("openssl"), "req", "-x509", "-newkey", "ed25519", "-nodes", "-days", 20,
        "-subj", "/CN=baton", "-out", certificate, "-keyout", key)
    cluster = make_cluster(size=2, tls_cert=certificate, tls_key=key)
    cluster.baton("kv", "put", "a", "b")
    leader = cluster.members[cluster.wait_leader()]
    left = metrics(leader)["certificate_expiry_timestamp_seconds"] - time.time()
    assert 19 * DAY < left <= 20 * DAY
    wait_until(lambda: "disk_free_bytes" in metrics(leader), "the disk to be measured")
    body = ask(leader, "/metrics").body
    served = labels_by_metric(re.findall(r"^baton_\S+", body, re.M))
    # The rules work on these series, as the cases show. So a daemon's must be of the same shape.
    assumed = labels_by_metric({*HEALTHY, "baton_is_leader"} - {"up"})
    assert {name: served.get(name) for name in assumed} == assumed
    for rule in RULES.read_text().split("- alert: ")[1:]:
        names = re.findall(r"\bbaton_\w+", rule)
        assert set(names) <= set(assumed), rule
        lists = " ".join(re.findall(r"\b(?:by|on) \((.*?)\)", rule))
        used = re.findall(r"\w+", lists) + re.findall(r'(\w+)[=!]~?"', rule)
        used += re.findall(r"\$labels\.(\w+)", rule)
        assert set(used) <= {"job", "instance"}.union(*(served[name] for name in names)), rule
