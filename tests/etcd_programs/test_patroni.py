"""Patroni with two PostgreSQL nodes, through the JSON gateway."""

import base64
import contextlib
import json
import os
import signal
import time

import psycopg2
import pytest

from ports import PortBlock
from programs import ROOT

# Shorter than the defaults, which leaves the store less time to recover.
TIMING = {"ttl": 20, "loop_wait": 2, "retry_timeout": 9}
LEADER_KEY = "/service/check/leader"


class Node:
    def __init__(self, guests, name, port):
        self.guests, self.name, self.port = guests, name, port
        self.data = guests.folder / name
        self._session = None

    def start(self):
        path = self.guests.folder / f"{self.name}.yml"
        path.write_text(json.dumps(self._settings()))
        self.guests.start(self.name, "patroni", path)
        self._session = self.guests.wait(self._connect, f"PostgreSQL on {self.name}")

    def _settings(self):
        database, api = (f"127.0.0.1:{self.port + offset}" for offset in (0, 1))
        (programs,) = ROOT.glob("build/postgresql/usr/lib/postgresql/*/bin")
        return {
            "scope": "check", "name": self.name,
            "etcd3": {"hosts": self.guests.trio.endpoints()},
            "restapi": {"listen": api, "connect_address": api},
            "bootstrap": {"dcs": TIMING, "initdb": ["no-sync", {"auth": "trust"}]},
            "watchdog": {"mode": "off"},
            "postgresql": {
                "listen": database, "connect_address": database, "data_dir": str(self.data),
                "bin_dir": str(programs), "pgpass": f"{self.data}.pgpass",
                "authentication": {"superuser": {"username": "postgres"},
                                   "replication": {"username": "replicator"}},
                # So that a killed server leaves nothing outside its folder.
                "parameters": {"unix_socket_directories": "", "dynamic_shared_memory_type": "mmap"},
            },
        }

    def _connect(self):
        with contextlib.suppress(psycopg2.OperationalError):
            session = psycopg2.connect(host="127.0.0.1", port=self.port, user="postgres")
            session.autocommit = True
            return session

    def sql(self, statement):
        """Always in the first session, which a demotion or a restart would end."""
        with self._session.cursor() as cursor:
            cursor.execute(statement)
            return cursor.fetchone()[0] if cursor.description else None

    def timeline(self):
        return int(self.sql("SELECT pg_walfile_name(pg_current_wal_lsn())")[:8], 16)

    def write(self):
        return self.sql("INSERT INTO writes DEFAULT VALUES RETURNING number")

    def kill(self):
        self.guests.kill(self.name)
        os.kill(int((self.data / "postmaster.pid").read_text().split()[0]), signal.SIGKILL)


@pytest.fixture
def nodes(guests):
    """A primary, and a replica that streams from it. PostgreSQL ends with the PID namespace."""
    with contextlib.closing(PortBlock()) as ports:
        primary, replica = (Node(guests, name, ports.member_port(index))
                            for index, name in enumerate(("first", "second")))
        primary.start()
        guests.wait(lambda: "the leader with the lock" in guests.log("first"), "a primary")
        primary.sql("CREATE TABLE writes (number serial)")
        replica.start()
        guests.wait(lambda: primary.sql("SELECT count(*) FROM pg_stat_replication "
                                        "WHERE application_name = 'second'"), "streaming")
        yield primary, replica


def roles(guests):
    listing = guests.run("patronictl", "-c", "second.yml", "list", "--format=json").stdout
    return {row["Member"]: (row["Role"], row.get("TL")) for row in json.loads(listing)}


def test_it_keeps_its_primary_and_promotes_when_that_dies(guests, nodes):
    primary, replica = nodes
    lock = guests.stored(LEADER_KEY)
    assert base64.b64decode(lock["value"]) == b"first"

    def outlast_the_lease():
        end = time.monotonic() + TIMING["ttl"] + TIMING["loop_wait"]
        guests.wait(lambda: primary.write() and time.monotonic() > end, "a lease's time to pass")

    guests.kill_members_in_turn(outlast_the_lease)
    assert guests.stored(LEADER_KEY) == lock
    assert "demot" not in guests.log("first").lower()
    assert primary.timeline() == 1
    assert roles(guests) == {"first": ("Leader", 1), "second": ("Replica", 1)}
    written = primary.write()
    print(f"The primary kept its lock and timeline, and took {written} writes in one session")

    guests.wait(lambda: replica.sql("SELECT count(*) FROM writes") == written, "replication")
    killed = time.monotonic()
    primary.kill()
    guests.wait(lambda: not replica.sql("SELECT pg_is_in_recovery()"), "the promotion")
    print(f"The replica was promoted {time.monotonic() - killed:.0f} s after the primary's death")
    replica.write()
    assert replica.sql("SELECT count(*) FROM writes") == written + 1
    assert replica.timeline() == 2
    assert base64.b64decode(guests.stored(LEADER_KEY)["value"]) == b"second"
    guests.wait(lambda: roles(guests) == {"second": ("Leader", 2)}, "patronictl to show that")
