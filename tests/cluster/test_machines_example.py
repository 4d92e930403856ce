"""The machines that a user would copy: examples/kv.c, and the manual's counter."""

from applications import environment, manual_examples
from backups import LONG, QUICK, back_up, recover, wipe
from machines import EXAMPLE, MIB, Talker, listed
from programs import ROOT, run

RETAIN = 32 * MIB
PADDING = "x" * 900


def test_the_store_is_short():
    assert len((ROOT / "examples" / "kv.c").read_text().splitlines()) < 100


def test_the_manuals_counter_counts(make_cluster, tmp_path):
    program, settings = next(manual_examples("machines.md", tmp_path)), environment(make_cluster(1))
    assert [run(program, env=settings).stdout for _ in range(2)] == ["3 bytes so far\n",
                                                                     "6 bytes so far\n"]


def test_the_store_survives_retain_a_trim_restarts_a_wipe_and_a_restore(make_cluster):
    cluster = make_cluster(retain="32MiB", **QUICK)

    def check(count):
        assert store.ask("add n 1") == str(count)
        with Talker(cluster, [EXAMPLE]) as fresh:
            answers = [fresh.ask(f"get {key}") for key in ("colour", "n", "long")]
        assert answers == ["sky = blue", str(count), PADDING]

    with Talker(cluster, [EXAMPLE]) as store, Talker(cluster, [EXAMPLE]) as idle:
        assert store.ask("set colour sky = blue") == "sky = blue"
        assert store.ask("set a=b c").startswith("try:")
        for count in range(1, 13):
            cluster.append(*["x" * (MIB // 2)] * 16)
            assert store.ask(f"set long {PADDING}") == PADDING
            with Talker(cluster, [EXAMPLE]) as passing:
                assert passing.ask("add n 1") == str(count)
        assert cluster.status()["oldest"] > 100
        assert listed(cluster)["example"]["held_bytes"] < RETAIN
        assert idle.ask("add n 1") == "13"
        check(14)

        cluster.baton(LONG, "trim", cluster.append("last")[0] + 1)
        check(15)
        cluster.stop()
        cluster.start()
        check(16)

        wiped = cluster.followers()[0]
        wipe(wiped)
        cluster.start()
        cluster.transfer(wiped.index)
        check(17)

        assert back_up(cluster, cluster.folder / "backup")["bytes"] < RETAIN
        wipe(*cluster.members)
        cluster.baton("restore", cluster.folder / "backup")
        recover(cluster)
        check(18)
