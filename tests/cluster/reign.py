"""Telling a change of leader that is a fault from one that a busy machine caused."""

import time
from typing import Any

from driver import Driver


class Reign:
    """Watches that a leader stays, and whether its end could be blamed on a busy machine.

    Each member that answers has a running protocol thread, and so a beating heart. If all of them
    answered well within every timeout, no heartbeat was missed for that long.
    """

    def __init__(self, cluster: Driver[Any]) -> None:
        self._cluster = cluster
        self._asked = {member.index: time.monotonic() for member in cluster.awake()}
        self.leader = cluster.wait_leader()
        self.epoch = cluster.wait_status(self.leader)["epoch"]
        self.longest_silence = 0.0
        self.ended = False

    def look(self) -> None:
        for index, last in self._asked.items():
            self._asked[index] = time.monotonic()
            view = self._cluster.wait_status(index)
            self.longest_silence = max(self.longest_silence, time.monotonic() - last)
            self.ended |= (view["leader"], view["epoch"]) != (self.leader, self.epoch)
