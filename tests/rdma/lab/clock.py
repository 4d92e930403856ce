"""Whether a host's clock keeps time with this one's."""

import time

from .errors import LabError
from .host import Host

PAUSE_S = 0.3
TOLERANCE = 0.05
UPTIME_STEP_S = 0.01
TELL_UPTIME = "while read -r _; do read -r up _ </proc/uptime; echo $up; done"


def check(host: Host) -> None:
    """A slow answer only widens what is accepted, so a busy machine cannot fail this."""
    clock = host.start(["sh", "-c", TELL_UPTIME])

    def read() -> tuple[float, float, float]:
        asked = time.monotonic()
        clock.write_line("")
        return asked, float(clock.read_line()), time.monotonic()

    try:
        read()  # the first answer also waits for the shell to start
        first_asked, first, first_answered = read()
        time.sleep(PAUSE_S)
        last_asked, last, last_answered = read()
    finally:
        clock.kill()
    least, most = last_asked - first_answered, last_answered - first_asked
    if not (least * (1 - TOLERANCE) - UPTIME_STEP_S <= last - first
            <= most * (1 + TOLERANCE) + UPTIME_STEP_S):
        said = host.attempt("dmesg | grep -i -E 'tsc|clocksource'")[1]
        raise LabError(f"the clock of {host.address} runs at the wrong rate: it counted "
                       f"{last - first:.2f} s while {least:.2f} to {most:.2f} s passed here, so no "
                       f"timeout there can be trusted. Its kernel says:\n{said}")
