"""Unchanged Redis clients append and follow, and get through a leader's death."""

import fcntl
import os
import shutil
import subprocess
import sys

import pytest

from applications import needs_redis_py, running
from certificates import certify
from logins import add_user
from programs import BUILD, ROOT, run, tethered
from resp import Client, client_port, encode

NODE_SOURCES = ROOT / "tests" / "cluster" / "node"
NODE_FOLDER = BUILD / "node"


def need(program):
    if shutil.which(program) is None:
        pytest.skip(f"{program} is missing")


@pytest.fixture
def node_modules():
    """Installs the pinned packages in the build folder, unless they are there."""
    need("node")
    need("npm")
    if int(run("node", "--version").stdout[1:].split(".")[0]) < 20:
        pytest.skip("the current Redis clients need Node 20")
    NODE_FOLDER.mkdir(exist_ok=True)
    pins = (NODE_SOURCES / "package-lock.json").read_text()
    with open(NODE_FOLDER / "installed", "a+") as installed:
        fcntl.flock(installed, fcntl.LOCK_EX)
        installed.seek(0)
        if installed.read() != pins:
            installed.truncate(0)
            for name in ("package.json", "package-lock.json"):
                shutil.copyfile(NODE_SOURCES / name, NODE_FOLDER / name)
            result = run("npm", "ci", "--ignore-scripts", "--no-audit", "--no-fund",
                         "--fetch-retries=0", cwd=NODE_FOLDER, status=None)
            if result.returncode != 0:
                pytest.skip(f"npm cannot install the Redis clients: {result.stderr[:300]}")
            installed.write(pins)
    return NODE_FOLDER / "node_modules"


def require_tls(cluster):
    """Starts it with a certificate and a user. Gives the environment of a client that is that."""
    authority = certify(cluster)
    cluster.start()
    return {**os.environ, "BATON_TLS_CA": str(authority.cert), "BATON_USER": "ada",
            "BATON_PASSWORD": add_user(cluster, "ada", "write")}


def feed_through_leader_kills(cluster, producer, followed, earlier=()):
    """Kills two leaders while `producer` appends. `followed` must get each line once, in order."""
    texts = list(earlier)

    def wait_for_lines(count):
        cluster.wait(lambda: followed.read_text().count("\n") >= count, f"{count} lines")

    for turn in range(3):
        leader = cluster.members[cluster.start()]
        lines = [f"line {turn} {number}" for number in range(300)]
        producer.stdin.write("".join(f"{line}\n" for line in lines))
        producer.stdin.flush()
        wait_for_lines(len(texts) + 1)
        if turn < 2:
            leader.kill()
        texts += lines
        wait_for_lines(len(texts))
    assert followed.read_text().splitlines() == [f"{index + 1}-0 {text}"
                                                 for index, text in enumerate(texts)]
    producer.stdin.close()
    assert producer.wait() == 0
    assert cluster.read() == texts


@needs_redis_py
@pytest.mark.parametrize("durability, tls", [("memory", False), (None, True)],
                         ids=["memory", "default-tls"])
def test_the_python_examples(make_cluster, tmp_path, durability, tls):
    cluster = make_cluster(start=not tls, durability=durability)
    environment = require_tls(cluster) if tls else os.environ
    addresses = [f"127.0.0.1:{client_port(member)}" for member in cluster.members]
    consumer, producer = ([sys.executable, ROOT / "examples" / name, *addresses]
                          for name in ("consumer.py", "producer.py"))
    with running(consumer, tmp_path / "entries", env=environment), \
            running(producer, tmp_path / "ids", env=environment) as process:
        feed_through_leader_kills(cluster, process, tmp_path / "entries")
    assert (tmp_path / "ids").read_text().split() == [f"{index + 1}-0" for index in range(900)]


@pytest.mark.parametrize("library, tls",
                         [("ioredis", False), ("ioredis", True), ("node-redis", False)])
def test_node_clients(node_modules, make_cluster, tmp_path, library, tls):
    cluster = make_cluster(start=not tls)
    command = ["node", NODE_SOURCES / "relay.js", library, *map(client_port, cluster.members)]
    environment = {**(require_tls(cluster) if tls else os.environ), "NODE_PATH": str(node_modules)}
    with running(command, tmp_path / "entries", env=environment) as process:
        feed_through_leader_kills(cluster, process, tmp_path / "entries", ["first", "second"])


def check_roles(cluster, command, **options):
    lines = run(*command, *map(client_port, cluster.members), **options).stdout.splitlines()
    assert lines[0] == f"master {client_port(cluster.members[cluster.wait_leader()])} 1-0 1"
    assert lines[1] in [f"slave {client_port(member)} 2-0 2" for member in cluster.followers()]


def test_ioredis_finds_either_role(node_modules, cluster):
    check_roles(cluster, ["node", NODE_SOURCES / "roles.js"],
                env={**os.environ, "NODE_PATH": str(node_modules)})


def test_ruby_finds_either_role(cluster):
    need("ruby")
    if run("ruby", "-rredis", "-e", "", status=None).returncode != 0:
        pytest.skip("ruby-redis is missing")
    check_roles(cluster, ["ruby", ROOT / "tests" / "cluster" / "roles.rb"])


@needs_redis_py
def test_redis_py(cluster):
    import redis

    sentinel = redis.Sentinel([("127.0.0.1", client_port(member)) for member in cluster.members],
                              min_other_sentinels=2)
    log = sentinel.master_for("log", client_name="test", health_check_interval=1)
    assert log.xadd("log", {"a": 1, "b": b"\0\xff"}, maxlen=1000) == b"1-0"
    assert log.pipeline().xadd("log", {"c": 2}).xadd("log", {"d": 3}).execute() == [b"2-0", b"3-0"]
    replica = sentinel.slave_for("log")
    assert len(sentinel.discover_slaves("log")) == 2
    assert replica.xrange("log", count=1) == [(b"1-0", {b"a": b"1", b"b": b"\0\xff"})]
    assert replica.xinfo_stream("log")["last-entry"] == (b"3-0", {b"d": b"3"})
    assert log.xtrim("log", 1, approximate=False) == 2 and replica.xlen("log") == 1
    assert log.pipeline().xlen("log").xadd("log", {"e": 4}).xlen("log").execute() == [1, b"4-0", 2]
    # It sends all of a pipeline before it reads a reply.
    pipeline = log.pipeline(transaction=False)
    for number in range(20_000):
        pipeline.xadd("log", {"number": number})
    assert pipeline.execute()[-1] == b"20004-0"
    assert (log.info()["role"], replica.info()["role"]) == ("master", "slave")


def test_redis_cli_over_tls_as_a_user_through_a_failover(make_cluster):
    need("redis-cli")
    cluster = make_cluster(start=False)
    given = require_tls(cluster)
    member = cluster.followers()[0]
    command = ["redis-cli", "-p", client_port(member), "--tls", "--cacert", given["BATON_TLS_CA"],
               "--user", "ada"]
    with subprocess.Popen(tethered(command), stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                          env={**given, "REDISCLI_AUTH": given["BATON_PASSWORD"]},
                          text=True) as process:

        def ask(line):
            print(line, file=process.stdin, flush=True)
            return process.stdout.readline().strip()

        assert (ask("ACL WHOAMI"), ask("XADD log * data a")) == ("ada", "1-0")
        cluster.members[cluster.wait_leader()].kill()
        assert ask("XADD log * data b") == "2-0"
        assert ask("XTRIM log MAXLEN 0").startswith("NOPERM")
    assert cluster.read() == ["a", "b"]


def test_redis_cli_and_redis_benchmark(cluster):
    need("redis-cli")
    member, other = cluster.followers()
    where = ["-h", "127.0.0.1", "-p", client_port(member)]
    assert run("redis-cli", *where, "XADD", "log", "*", "data", "hello").stdout == "1-0\n"
    piped = run("redis-cli", *where, "--pipe", input=encode("XADD", "log", "*", "a", "b") * 999)
    assert b"errors: 0, replies: 999" in piped.stdout

    # Neither has Sentinel support, but a member that lives hides the leader's death from them.
    follow = ["redis-cli", *where, "-3", "XREAD", "COUNT", 1, "BLOCK", 0, "STREAMS", "log", 1000]
    benchmark = ["redis-benchmark", *where, "-q", "-n", 40_000, "-c", 10, "-P", 4,
                 "XADD", "log", "*", "data", "load"]
    observer = Client(other)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    leader = cluster.members[cluster.wait_leader()]
    with subprocess.Popen(tethered(follow), **pipes) as follower, \
            subprocess.Popen(tethered(benchmark), **pipes) as load:
        assert follower.communicate()[0].split() == ["log", "1001-0", "data", "load"]
        leader.kill()
        report = load.communicate()[0]
    assert load.returncode == 0 and "requests per second" in report and "WARN" not in report
    assert observer("XLEN", "log") == 41_000
