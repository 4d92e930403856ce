"""Baton at full load for minutes.

Such a log fits no memory, yet every entry is to be read back. So clients take turns: each appends
for a second, and checks its entries while the next appends. What was checked is trimmed.
"""

import json
import subprocess
import time
from collections import deque
from pathlib import Path
from statistics import median

from own import SHM, bench_words, leader_status, make_cluster
from rig import Rig
from scratch import Cluster

TURN_S = 1.0
OVERLAP_S = 0.05
MOST_CLIENTS = 5


class Relay:
    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster
        self.entries = 0
        self.turns = 0
        self.loaded_s = 0.0
        # Each with the commit index from before its start.
        self.running: deque[tuple["subprocess.Popen[str]", int]] = deque()

    def start_next(self) -> None:
        before = self.cluster.wait_status(0)["commit"]
        client = self.cluster.spawn(*bench_words(depth=1024, seconds=TURN_S + OVERLAP_S),
                                    stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        self.running.append((client, before))
        self.turns += 1

    def retire(self, keep: int) -> None:
        """Takes the results of those that have ended, and waits until at most `keep` run."""
        while self.running and (len(self.running) > keep or self.running[0][0].poll() is not None):
            client, _ = self.running.popleft()
            output = client.communicate(timeout=120)[0]
            assert client.returncode == 0, f"a client failed: {output}"
            result = json.loads(output)
            self.entries += result["checked"]
            self.loaded_s += result["seconds"]
            if self.running and self.running[0][1] > 0:
                self.cluster.baton("--timeout=30s", "trim", self.running[0][1])


def memory_kib(cluster: Cluster, kind: str) -> list[int]:
    texts = (Path(f"/proc/{member.pid}/status").read_text() for member in cluster.members)
    return [int(text.split(f"{kind}:")[1].split()[0]) for text in texts]


def growth_kib(samples: list[list[int]]) -> float:
    """Of the member that grew most, from the second quarter of the run to the last."""
    quarter = max(1, len(samples) // 4)
    return max(float(median(own[-quarter:]) - median(own[quarter:2 * quarter]))
               for own in zip(*samples))


def saturate(rig: Rig) -> None:
    with make_cluster(rig) as cluster:
        cluster.start()
        epochs = {leader_status(cluster)["epoch"]}
        relay = Relay(cluster)
        private: list[list[int]] = []
        resident: list[list[int]] = []
        began = time.monotonic()
        while time.monotonic() < began + rig.saturate_seconds or relay.turns < 2:
            next_turn = time.monotonic() + TURN_S
            relay.start_next()
            time.sleep(TURN_S / 2)
            private.append(memory_kib(cluster, "RssAnon"))
            resident.append(memory_kib(cluster, "VmRSS"))
            epochs.add(leader_status(cluster)["epoch"])
            relay.retire(MOST_CLIENTS - 1)
            time.sleep(max(0, next_turn - time.monotonic()))
        seconds = time.monotonic() - began
        relay.retire(0)
        epochs.add(leader_status(cluster)["epoch"])
        rig.note(SHM, "saturation", {
            "seconds": seconds, "checked": relay.entries, "per_s": relay.entries / seconds,
            "loaded_percent": min(100, 100 * relay.loaded_s / seconds),
            "elections": len(epochs) - 1, "private_growth_kib": growth_kib(private),
            "resident_growth_kib": growth_kib(resident), "private_kib": private,
            "resident_kib": resident})
