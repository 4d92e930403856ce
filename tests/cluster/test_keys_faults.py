"""Keys and watches through failovers, restarts, lost data and restores."""

import subprocess
from pathlib import Path

import pytest

from applications import compile_program, environment, running
from backups import QUICK, back_up, recover, wipe
from keys import Watch, kv, kv_error, kv_json, put, summary
from programs import PATIENCE, run


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    return compile_program(Path(__file__).with_name("keys_load.c"), tmp_path_factory.mktemp("c"))


def everything(cluster, *arguments):
    return kv_json(cluster, "get", "", "--prefix", *arguments)


@pytest.mark.parametrize("way", [[], pytest.param(["network"], marks=pytest.mark.whole_matrix)])
def test_counters_and_watches_are_exact_through_failovers(cluster, load, tmp_path, way):
    watch = Watch(cluster, tmp_path / "events", "counter", "--revision", put(cluster, "a", "1"),
                  *(f"--{word}" for word in way))
    with running([load, "counting", *way], tmp_path / "count", env=environment(cluster),
                 stderr=subprocess.PIPE) as counting:
        seen = len(watch.events(20))
        for _ in range(3):
            leader = cluster.members[cluster.wait_settled()]
            leader.kill()
            cluster.wait_leader()
            seen = len(watch.events(seen + 20))
            leader.start()
        assert counting.communicate(timeout=PATIENCE)[1] == "" and counting.returncode == 0
    count = int((tmp_path / "count").read_text())
    assert [int(event["value"]) for event in watch.events(count + 1)] == list(range(count + 1))


def test_an_idle_watch_outlives_a_compaction_and_its_member(cluster, tmp_path):
    first = put(cluster, "quiet", "1")
    watch = Watch(cluster, tmp_path / "events", "quiet", "--revision", first)
    watch.events(1)
    for _ in range(3):
        kv(cluster, "compact", put(cluster, "busy", "1"))
    cluster.members[cluster.wait_leader()].kill()
    put(cluster, "quiet", "2")
    assert [event["value"] for event in watch.events(2)] == ["1", "2"]


def test_only_a_stale_watch_waits_for_ever_without_a_leader(cluster, tmp_path):
    first = put(cluster, "a", "1")
    lonely, *others = cluster.members
    strict, stale = (Watch(cluster, tmp_path / f"events{len(how)}", "a", "--revision", first,
                           "--timeout=700ms", "--node", lonely.index, *how)
                     for how in ([], ["--stale"]))
    assert strict.events(1) == stale.events(1)
    for member in others:
        member.stop()
    assert "no leader" in strict.failure()
    cluster.start()
    put(cluster, "a", "2")
    assert stale.events(2)[1]["value"] == "2"


def test_keys_outlive_a_restart_of_all_and_reach_a_wiped_member(make_cluster, load):
    cluster = make_cluster(ring_size="2MiB")
    run(load, "filling", env=environment(cluster))
    first = put(cluster, "leased", "1", "--ttl", "600s")
    put(cluster, "leased", "2", "--ttl", "600s")
    before, report = everything(cluster), summary(cluster)
    cluster.stop()
    cluster.start()
    assert (everything(cluster), summary(cluster)) == (before, report)
    assert kv(cluster, "get", "leased", "--revision", first) == "1\n"

    cluster.baton("trim", cluster.append("a", "b")[-1])
    member = cluster.followers()[0]
    wipe(member)
    cluster.start()
    assert everything(cluster, "--node", member.index) == before


def test_after_a_restore_revisions_jump_and_watches_are_told(make_cluster, tmp_path):
    cluster = make_cluster(**QUICK)
    first = put(cluster, "a", "kept")
    watch = Watch(cluster, tmp_path / "events", "a", "--revision", first)
    back_up(cluster, tmp_path / "backup")
    lost = put(cluster, "a", "lost")
    watch.events(2)
    wipe(*cluster.members)
    cluster.baton("restore", tmp_path / "backup")
    recover(cluster)
    assert kv(cluster, "get", "a") == "kept\n"
    assert put(cluster, "a", "new") > lost + 10**9
    assert "compacted" in kv_error(cluster, "get", "a", "--revision", first)
    assert "compacted" in watch.failure()
    assert len(watch.events(2)) == 2


@pytest.mark.parametrize("how", [[], ["--stale"]])
def test_a_watch_does_not_go_on_in_a_new_cluster(cluster, tmp_path, how):
    watch = Watch(cluster, tmp_path / "events", "a", "--revision", put(cluster, "a", "old"), *how)
    watch.events(1)
    wipe(*cluster.members)
    cluster.start()
    for _ in range(3):
        put(cluster, "a", "new")
    assert "log replaced" in watch.failure()
    assert len(watch.events(1)) == 1
