"""Asking a member's HTTP port, and giving it something to report."""

import contextlib
import http.client
import os
import shutil
from typing import NamedTuple, Optional

import pytest

from member import Member
from programs import PATIENCE, ROOT, wait_until
from raw_session import REPLIES_PRODUCED, request, session_with

FAULT, FREEZE = 20, 2


class Answer(NamedTuple):
    status: int
    body: str
    type: Optional[str]


def http_address(member: Member) -> tuple[str, int]:
    return "127.0.0.1", member.port + 2


def ask(member: Member, path: str, method: str = "GET") -> Answer:
    """A status of 0 means that nothing listens."""
    connection = http.client.HTTPConnection(*http_address(member), timeout=PATIENCE)
    with contextlib.closing(connection):
        try:
            connection.request(method, path)
        except ConnectionRefusedError:
            return Answer(0, "", None)
        reply = connection.getresponse()
        return Answer(reply.status, reply.read().decode(), reply.getheader("Content-Type"))


def wait_answer(member: Member, path: str, status: int, text: str = "") -> None:
    def answered() -> bool:
        answer = ask(member, path)
        return answer.status == status and text in answer.body

    wait_until(answered, f"member {member.index} to answer {path} with {status} {text}")


def metrics(member: Member) -> dict[str, float]:
    """Each sample, under its name and labels without `baton_`."""
    lines = [line for line in ask(member, "/metrics").body.splitlines() if line[0] != "#"]
    assert all(line.startswith("baton_") for line in lines), lines
    return {line.split()[0].removeprefix("baton_"): float(line.split()[1]) for line in lines}


def wait_metric(member: Member, name: str, value: float) -> None:
    wait_until(lambda: metrics(member).get(name) == value,
               f"member {member.index}'s {name} to be {value}")


def need_program(name: str) -> str:
    """On the PATH, or where scripts/test unpacks it."""
    path = shutil.which(name) or shutil.which(str(ROOT / "build" / name))
    if path is None:
        assert os.environ.get("CI") != "true", f"{name} is missing"
        pytest.skip(f"{name} is missing: run scripts/test")
    return str(path)


def freeze_protocol_thread(member: Member, seconds: float) -> None:
    """The member's other threads go on. It needs allow_faults."""
    with session_with(member) as session:
        session.publish(request(FAULT, argument=int(seconds * 1e9), count=FREEZE))
        wait_until(lambda: session.get(REPLIES_PRODUCED), "the fault to be planned")
