"""Baton at full load for minutes.

Such a log fits no memory, so clients take overlapping turns: each appends, and checks its entries
while the next appends. What was checked is trimmed. Checking is the slower, so until it is done the
turns go to clients that only keep up the load. Their entries are not counted.
"""

import json
import subprocess
import time
from dataclasses import dataclass
from statistics import median

from monitoring import ask
from own import SHM, bench_words, is_ready, leader_status, make_cluster, memory_kib
from rig import Rig, most_entries
from scratch import Cluster

TURN_S = 0.6
OVERLAP_S = 0.2
MOST_CLIENTS = 6
MOST_EXPLAINED = 10


@dataclass
class Turn:
    client: "subprocess.Popen[str]"
    checks: bool
    after: int  # the commit index before its start
    began: float


class Relay:
    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster
        self.checked = 0
        self.unchecked = 0
        self.most_kept = most_entries(64)
        self.running: list[Turn] = []
        self.loads: list[tuple[float, float]] = []  # when each ended turn appended

    def start_next(self) -> None:
        after = self.cluster.wait_status(0)["commit"]
        checks = not any(turn.checks for turn in self.running)
        words = bench_words(depth=1024, seconds=TURN_S + OVERLAP_S)
        client = self.cluster.spawn(*(word for word in words if checks or word != "--check"),
                                    stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        self.running.append(Turn(client, checks, after, time.monotonic()))

    def retire(self, keep: int) -> None:
        """Takes the results of the ended, and waits until few run and the log is short."""
        for turn in [turn for turn in self.running if turn.client.poll() is not None]:
            self._take_result(turn)
        while self.running and (len(self.running) > keep or
                                self.running[-1].after - self.running[0].after > self.most_kept):
            self._take_result(self.running[0])
        if self.running and self.running[0].after > 0:
            self.cluster.baton("--timeout=30s", "trim", self.running[0].after)

    def _take_result(self, turn: Turn) -> None:
        self.running.remove(turn)
        output = turn.client.communicate(timeout=120)[0]
        assert turn.client.returncode == 0, f"a client failed: {output}"
        result = json.loads(output)
        self.checked += result["checked"]
        self.unchecked += result["entries"] - result["checked"]
        self.loads.append((turn.began, turn.began + result["seconds"]))

    def loaded_percent(self) -> float:
        first = reached = min(self.loads)[0]
        idle = 0.0
        for began, ended in sorted(self.loads):
            idle += max(0, began - reached)
            reached = max(reached, ended)
        return 100 * (1 - idle / (reached - first))


def growth_kib(samples: list[list[int]]) -> float:
    """Of the member that grew most, from the second quarter of the run to the last."""
    quarter = max(1, len(samples) // 4)
    return max(float(median(own[-quarter:]) - median(own[quarter:2 * quarter]))
               for own in zip(*samples))


def rate(commits: list[tuple[float, int]], quarter: int) -> float:
    """Entries a second in that quarter of the run, counted from 0."""
    last = len(commits) - 1
    began, first = commits[last * quarter // 4]
    ended, final = commits[last * quarter // 4 + max(1, last // 4)]
    return (final - first) / (ended - began)


def explain_unready(cluster: Cluster) -> str:
    """The cluster is gone by the time that anybody reads the count."""
    reasons = [f"member {member.index}: {ask(member, '/ready').body}" for member in cluster.members]
    return "\n".join([*reasons, cluster.describe()])


def saturate(rig: Rig) -> None:
    with make_cluster(rig) as cluster:
        cluster.start()
        epochs = {leader_status(cluster)["epoch"]}
        relay = Relay(cluster)
        private: list[list[int]] = []
        resident: list[list[int]] = []
        commits: list[tuple[float, int]] = []
        unready = 0
        cluster.wait(lambda: all(map(is_ready, cluster.members)), "every member to be ready")
        began = time.monotonic()
        while time.monotonic() < began + rig.saturate_seconds or len(private) < 2:
            next_turn = time.monotonic() + TURN_S
            relay.start_next()
            time.sleep(TURN_S / 2)
            private.append(memory_kib(cluster, "RssAnon"))
            resident.append(memory_kib(cluster, "VmRSS"))
            now_unready = sum(not is_ready(member) for member in cluster.members)
            status = leader_status(cluster)
            if now_unready > 0 and unready < MOST_EXPLAINED:
                print(explain_unready(cluster), flush=True)
            unready += now_unready
            epochs.add(status["epoch"])
            commits.append((time.monotonic(), status["commit"]))
            relay.retire(MOST_CLIENTS - 1)
            time.sleep(max(0, next_turn - time.monotonic()))
        seconds = time.monotonic() - began
        relay.retire(0)
        epochs.add(leader_status(cluster)["epoch"])
        rig.note(SHM, "saturation", {
            "seconds": seconds, "checked": relay.checked, "unchecked": relay.unchecked,
            "early_per_s": rate(commits, 1), "late_per_s": rate(commits, 3),
            "loaded_percent": relay.loaded_percent(), "looks": len(private), "unready": unready,
            "elections": len(epochs) - 1, "private_growth_kib": growth_kib(private),
            "resident_growth_kib": growth_kib(resident), "private_kib": private,
            "resident_kib": resident})
