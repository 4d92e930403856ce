"""The Python examples log in, say when they are denied, and leave a frozen leader."""

import contextlib
import os
import subprocess
import sys
import time

from applications import needs_redis_py
from certificates import certify, issue
from islands import Islands, address
from logins import add_roles
from programs import ROOT, run, tethered
from resp import client_port

pytestmark = needs_redis_py

EXAMPLES = ("producer.py", "consumer.py")


def example(name, cluster, host=lambda index: "127.0.0.1"):
    return [sys.executable, "-B", ROOT / "examples" / name,
            *(f"{host(member.index)}:{client_port(member)}" for member in cluster.members)]


@contextlib.contextmanager
def talking_to(command, **options):
    with subprocess.Popen(tethered(command), stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                          text=True, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def given(**variables):
    return {**os.environ, **{f"BATON_{name.upper()}": str(variables[name]) for name in variables}}


def test_a_frozen_leader_stalls_them_for_under_a_second(make_cluster):
    cluster = make_cluster(timeout=None)
    with talking_to(example("producer.py", cluster)) as producer, \
            talking_to(example("consumer.py", cluster)) as consumer:

        def pass_on(index):
            began = time.monotonic()
            print("line", file=producer.stdin, flush=True)
            assert producer.stdout.readline() == f"{index}-0\n"
            assert consumer.stdout.readline() == f"{index}-0 line\n"
            return time.monotonic() - began

        # The worst case: it is also the first Sentinel that they ask. A busy machine can add to any
        # one stall, but cannot shorten one.
        stalls = []
        while len(stalls) < 3 and min(stalls, default=1) >= 1:
            cluster.wait(lambda: cluster.baton("transfer", 0, status=None).returncode == 0, "0")
            pass_on(2 * len(stalls) + 1)
            cluster.members[0].freeze()
            stalls.append(pass_on(2 * len(stalls) + 2))
            cluster.members[0].thaw()
    assert min(stalls) < 1
    assert cluster.read() == ["line"] * 2 * len(stalls)


def assert_denied(command, reason, **variables):
    result = run(*command, input="line\n", status=1, env=given(**variables))
    assert "denied: " in result.stderr and reason in result.stderr and result.stdout == ""


def test_they_log_in_or_say_that_they_are_denied(make_cluster):
    cluster = make_cluster(1, start=False)
    with contextlib.closing(Islands(cluster)) as islands:
        enter = islands.add_host(7).enter
        producer, consumer = ([*enter, *example(name, cluster, address)] for name in EXAMPLES)
        passwords = add_roles(cluster)
        writer, reader = ({"user": role, "password": passwords[role]} for role in ("write", "read"))
        assert run(*producer, input="line\n", env=given(**writer)).stdout == "1-0\n"
        with talking_to(consumer, env=given(**reader)) as process:
            assert process.stdout.readline() == "1-0 line\n"
        assert_denied(producer, "that needs the role write", **reader)
        assert_denied(producer, "Authentication required")
        assert_denied(consumer, "invalid username-password", user="read", password="guess")
        cluster.stop()


def test_they_say_what_is_wrong_with_tls(make_cluster, tmp_path):
    cluster = make_cluster(1, start=False)
    authority = certify(cluster)
    cluster.start()
    writer = {"user": "write", "password": add_roles(cluster)["write"]}
    producer = example("producer.py", cluster)
    assert_denied(producer, "no password without TLS", **writer)
    assert_denied(producer, "certificate verify failed", tls_ca=issue(tmp_path, "other").cert)
    assert "cannot read BATON_TLS_CA" in run(*producer, status=1, env=given(tls_ca="none")).stderr
    cert, key = issue(tmp_path, "read", authority)
    assert_denied(producer, "the role write", tls_ca=authority.cert, tls_cert=cert, tls_key=key)
