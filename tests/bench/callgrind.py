"""The leader's instructions for each single commit, counted by callgrind.

It counts everything under member_step(), with `poll = event` so that there is no spinning to count.
The empty step before each sleep is still in, as are the heartbeats.
"""

import re
from collections import Counter
from pathlib import Path

from own import SHM, check_copies, make_cluster
from programs import run
from rig import Rig, Row, Settings

STEP = "member_step"
PROVIDER = re.compile(r"libibverbs|librdmacm|-rdmav\d+\.so")
TOP_FUNCTIONS = 15

# So slow a leader must not look dead, and its heartbeats should be few beside its commits.
SETTINGS: Settings = {"poll": "event", "heartbeat": "500ms", "timeout": "20s"}


def wrapper(folder: object) -> list[str]:
    return ["valgrind", "--tool=callgrind", "--quiet", f"--toggle-collect={STEP}",
            "--compress-strings=no", "--compress-pos=no", "--dump-line=no", "--vgdb-poll=500",
            f"--vgdb-prefix={folder}/vgdb", f"--callgrind-out-file={folder}/profile"]


def order(folder: object, pid: int, word: str) -> list[str]:
    """The command that has callgrind "zero" its counts, or "dump" them to profile.1."""
    return ["vgdb", f"--vgdb-prefix={folder}/vgdb", f"--pid={pid}", "--max-invoke-ms=0", word]


def summarise(profile: str, commits: int) -> Row:
    """A call that leaves the daemon counts whole, for the provider or as the function called."""
    costs: Counter[str] = Counter()
    names: dict[str, str] = {}
    steps = provider = 0
    for line in profile.splitlines():
        key, _, value = line.partition("=")
        if key in ("ob", "fn", "cob", "cfn", "calls"):
            names[key] = value
        elif line[:1].isdigit():
            cost = int([*line.split(), "0"][1])
            calls = names.pop("calls", None)
            callee = names.pop("cob", names["ob"])
            if Path(names["ob"]).name != "batond":
                continue
            if calls is None:
                costs[names["fn"]] += cost
            elif PROVIDER.search(callee):
                provider += cost
            elif callee != names["ob"]:
                costs[f"{names['cfn']} ({Path(callee).name})"] += cost
            elif names["cfn"] == STEP:
                steps += int(calls.split()[0])
    assert costs[STEP] > 0, f"callgrind saw no function {STEP}: is it inlined, or batond stripped?"
    return {"instructions": sum(costs.values()) / commits, "commits": commits,
            "provider_instructions": provider / commits, "steps": steps / commits,
            "top_functions": {name: round(cost / commits, 1)
                              for name, cost in costs.most_common(TOP_FUNCTIONS)}}


def on_shm(rig: Rig) -> None:
    with make_cluster(rig, **SETTINGS) as cluster:
        leader = cluster.members[0]
        leader.start(wrapper=wrapper(cluster.folder))
        cluster.start()
        cluster.transfer(0)
        before = cluster.append("warm")[0]
        run(*order(cluster.folder, leader.pid, "zero"))
        commits = cluster.baton_json("bench", "--entries=5000", "--seconds=10")["entries"]
        run(*order(cluster.folder, leader.pid, "dump"))
        check_copies(cluster, before, commits, "x" * 64)
        profile = (cluster.folder / "profile.1").read_text()
        (rig.output / "callgrind.shm").write_text(profile)
        rig.note(SHM, "instructions", summarise(profile, commits))
