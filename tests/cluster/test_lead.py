"""`baton lead`: its command runs while the member leads, once at a time, and leaves nothing."""

import contextlib
import os
import signal
import struct
from pathlib import Path

import pytest

from islands import Islands
from locks import has_ended
from programs import BATON, PATIENCE
from raw_session import request, session_with
from scratch import write_secret

# It notes its start and end, and has a child. Every process ends by itself within ten minutes.
POLITE = """
trap 'sleep 0.2; echo "stop $BATON_EPOCH" >> journal; exit' TERM
sleep 600 &
echo "start $BATON_EPOCH $BATON_NODE $$ $!" >> journal
wait
"""
STUBBORN_CHILD = """
trap '' TERM
sleep 600 &
trap - TERM
echo "start $BATON_EPOCH $BATON_NODE $$ $!" >> journal
wait
"""
SLOW_TO_STOP = """
trap 'echo "stopping $BATON_EPOCH" >> journal' TERM
echo "start $BATON_EPOCH $$" >> journal
while [ ! -e release ] && [ $((ticks += 1)) -lt 6000 ]; do sleep 0.1; done
echo "stop $BATON_EPOCH" >> journal
"""


class Lead:
    def __init__(self, cluster, script, *options, folder=None):
        folder = folder or cluster.folder
        self._cluster = cluster
        self._journal = folder / "journal"
        self._journal.touch()
        self._errors = folder / "lead.err"
        with self._errors.open("w") as errors:
            self.process = cluster.spawn("lead", *options, "--", "sh", "-c", script,
                                         cwd=folder, stderr=errors)

    def journal(self):
        return [line.split() for line in self._journal.read_text().splitlines()]

    def wait_line(self, number, verb):
        """Gives the line's numbers: the epoch, and for a start the member and two pids."""
        self._cluster.wait(lambda: len(self.journal()) >= number, f"line {number} of the journal")
        line = self.journal()[number - 1]
        assert line[0] == verb, self._errors.read_text()
        return [int(word) for word in line[1:]]

    def wait_said(self, text):
        self._cluster.wait(lambda: text in self._errors.read_text(), f"baton to say {text!r}")

    def wait_ended(self, pids):
        self._cluster.wait(lambda: all(map(has_ended, pids)), "the command's processes to end")


@pytest.fixture
def start_lead(make_cluster):
    """Lets the command finish with the cluster's folder before that is removed."""
    started = []

    def start(*arguments, **options):
        started.append(Lead(*arguments, **options))
        return started[-1]

    yield start
    for lead in started:
        lead.process.terminate()
        lead.process.send_signal(signal.SIGCONT)
        lead.process.wait(PATIENCE)


@pytest.fixture
def alone(make_cluster):
    return make_cluster(1, ring_size="2MiB", timeout="2s")


def transfer(cluster, node):
    return cluster.baton_json(f"--timeout={PATIENCE:g}s", "transfer", node)["epoch"]


def test_it_runs_only_while_its_member_leads(make_cluster, start_lead):
    cluster = make_cluster(timeout="60s")
    old = cluster.wait_leader()
    own = cluster.followers()[0].index
    lead = start_lead(cluster, POLITE, "--node", own)
    lead.wait_said(f"member {old} leads")
    assert lead.journal() == []

    epoch = transfer(cluster, own)
    started = lead.wait_line(1, "start")
    assert started[:2] == [epoch, own]
    transfer(cluster, old)
    assert lead.wait_line(2, "stop") == [epoch]
    lead.wait_ended(started[2:])

    epoch = transfer(cluster, own)
    started = lead.wait_line(3, "start")
    lead.process.terminate()
    assert lead.process.wait(PATIENCE) == 0
    assert lead.journal()[3:] == [["stop", str(epoch)]] and all(map(has_ended, started[2:]))


def test_a_new_epoch_waits_for_the_old_run_to_end(make_cluster, start_lead):
    cluster = make_cluster(timeout="60s")
    lead = start_lead(cluster, POLITE)
    epoch = lead.wait_line(1, "start")[0]
    cluster.members[cluster.wait_leader()].kill()
    assert lead.wait_line(2, "stop") == [epoch]
    assert lead.wait_line(3, "start")[0] > epoch


@pytest.mark.parametrize("options", [[], ["--network"]], ids=["shared memory", "network"])
def test_it_waits_for_the_daemon_and_stops_when_that_dies_or_hangs(make_cluster, start_lead,
                                                                   options):
    cluster = make_cluster(1, start=False, timeout="2s")
    member = cluster.members[0]
    lead = start_lead(cluster, POLITE, *options)
    lead.wait_said("no member answers")
    member.start()
    for line, fault, cure in [(1, member.kill, member.start), (3, member.freeze, member.thaw)]:
        started = lead.wait_line(line, "start")
        fault()
        assert lead.wait_line(line + 1, "stop") == started[:1]
        lead.wait_ended(started[2:])
        cure()
    lead.wait_line(5, "start")


def test_the_command_stops_when_baton_is_suspended_or_killed(alone, start_lead):
    lead = start_lead(alone, POLITE)
    started = lead.wait_line(1, "start")
    lead.process.send_signal(signal.SIGSTOP)
    lead.wait_line(2, "stop")
    lead.wait_ended(started[2:])
    lead.process.send_signal(signal.SIGCONT)
    started = lead.wait_line(3, "start")
    lead.process.kill()
    lead.wait_line(4, "stop")
    lead.wait_ended(started[2:])


def test_a_restarted_baton_waits_for_the_run_that_the_killed_one_left(alone, start_lead):
    killed = start_lead(alone, SLOW_TO_STOP, "--grace", "60s")
    epoch = killed.wait_line(1, "start")[0]
    killed.process.kill()
    killed.wait_line(2, "stopping")
    try:
        another = start_lead(alone, "exit 7")
        assert another.process.wait(PATIENCE) == 7
        restarted = start_lead(alone, SLOW_TO_STOP)
        restarted.wait_said("waiting for the same command to end")
        assert len(restarted.journal()) == 2
    finally:
        (alone.folder / "release").touch()
    assert restarted.process.wait(PATIENCE) == 0
    assert [line[:2] for line in restarted.journal()[2:]] == [
        [verb, str(epoch)] for verb in ("stop", "start", "stop")]


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGSTOP], ids=["stopped", "frozen"])
def test_of_two_hosts_one_runs_it_and_the_other_takes_over_in_a_new_epoch(
    make_cluster, start_lead, tmp_path, ending
):
    secret = write_secret(tmp_path / "secret", os.urandom(32).hex())
    cluster = make_cluster(start=False, ring_size="2MiB", timeout="20s", secret_file=secret)
    with contextlib.closing(Islands(cluster)) as islands:
        own = cluster.wait_leader()

        def start_on_new_host(script):
            folder = tmp_path / str(len(islands.hosts))
            folder.mkdir()
            cluster.client_wrapper = islands.add_host(len(islands.hosts)).enter
            lead = start_lead(cluster, script, "--network", "--node", own, folder=folder)
            cluster.client_wrapper = islands.switch.enter
            return lead

        first = start_on_new_host(POLITE)
        epoch = first.wait_line(1, "start")[0]
        second = start_on_new_host(POLITE)
        second.wait_said("another host runs the same command")
        # This one outlasts the silence after which a reservation would lapse.
        assert start_on_new_host("sleep 3; exit 7").process.wait(PATIENCE) == 7
        assert second.journal() == [] and cluster.wait_status(own)["epoch"] == epoch

        first.process.send_signal(ending)
        next_epoch, leader = second.wait_line(1, "start")[:2]
        assert next_epoch > epoch and leader == own
        assert "wrong epoch" in cluster.baton("append", "--if-epoch", epoch, "x", status=1).stderr
        if ending == signal.SIGSTOP:
            first.process.send_signal(signal.SIGCONT)
            first.wait_said("another host runs the same command")
            assert ["start", str(next_epoch)] not in [line[:2] for line in first.journal()]
        cluster.stop()


def test_a_container_takes_over_from_a_paused_one_that_shares_its_files(
    make_cluster, start_lead, tmp_path
):
    secret = write_secret(tmp_path / "secret", os.urandom(32).hex())
    cluster = make_cluster(start=False, ring_size="2MiB", timeout="20s", secret_file=secret)
    with contextlib.closing(Islands(cluster)) as islands:
        own = cluster.wait_leader()

        def start_in_new_container():
            cluster.client_wrapper = islands.add_host(len(islands.hosts)).enter
            return start_lead(cluster, POLITE, "--network", "--node", own)

        first = start_in_new_container()
        epoch, _, command, _ = first.wait_line(1, "start")
        helper = int(Path(f"/proc/{command}/stat").read_text().rsplit(")", 1)[1].split()[1])
        try:
            for pid in (helper, first.process.pid):
                os.kill(pid, signal.SIGSTOP)
            assert start_in_new_container().wait_line(2, "start")[0] > epoch
        finally:
            for pid in (helper, first.process.pid):
                os.kill(pid, signal.SIGCONT)
        cluster.client_wrapper = islands.switch.enter
        cluster.stop()


def test_one_host_runs_the_same_words_in_two_folders(alone, start_lead, tmp_path):
    leads = [start_lead(alone, POLITE, folder=folder) for folder in (alone.folder, tmp_path)]
    assert len({lead.wait_line(1, "start")[0] for lead in leads}) == 1


def test_a_leader_with_no_room_for_a_command_makes_some_in_a_new_epoch(alone, start_lead):
    barrier, reserve, most, invalid = 2, 3, 1024, 4
    epoch = alone.wait_status(0)["epoch"]
    with session_with(alone.members[0]) as session:
        session.publish(request(barrier, argument=reserve, if_epoch=epoch) + b"".join(
            request(barrier, 16, argument=reserve, if_epoch=epoch) + struct.pack("<QQ", number, 1)
            for number in range(most)))
        alone.wait(lambda: len(session.statuses()) > most, "the answers")
        assert session.statuses() == [invalid] + [0] * most
    assert start_lead(alone, POLITE).wait_line(1, "start")[0] > epoch


def test_the_whole_group_dies_with_the_process_that_keeps_it(alone, start_lead):
    lead = start_lead(alone, STUBBORN_CHILD)
    pids = lead.wait_line(1, "start")[2:]
    keeper = int(Path(f"/proc/{pids[0]}/stat").read_text().rsplit(")", 1)[1].split()[1])
    assert os.getsid(pids[0]) == keeper
    os.kill(keeper, signal.SIGKILL)
    lead.wait_ended(pids)
    assert lead.process.wait(PATIENCE) == 1


def test_a_child_that_ignores_sigterm_is_killed(alone, start_lead):
    lead = start_lead(alone, STUBBORN_CHILD, "--grace", "100ms")
    pids = lead.wait_line(1, "start")[2:]
    lead.process.send_signal(signal.SIGINT)
    assert lead.process.wait(PATIENCE) == 0 and all(map(has_ended, pids))
    lead.wait_said("outlasted the grace time")


def test_a_command_that_exits_gives_its_status_and_leaves_no_child(alone, start_lead):
    script = f"""
        sleep 600 &
        echo "start $!" >> journal
        cd / && '{BATON}' append --if-epoch "$BATON_EPOCH" mine && exit 7
    """
    lead = start_lead(alone, script)
    assert lead.process.wait(PATIENCE) == 7
    assert has_ended(lead.wait_line(1, "start")[0]) and alone.read() == ["mine"]


def test_options_after_the_command_s_name_are_its_own(alone):
    words = ["--json", "--node", "0", "--", "--grace=1s"]
    assert alone.baton("lead", "printf", "%s ", *words).stdout.split() == words


def test_an_exit_as_leadership_ends_does_not_end_the_standby(make_cluster, start_lead):
    cluster = make_cluster(timeout="60s")
    own = cluster.wait_leader()
    other = cluster.followers()[0].index
    lead = start_lead(cluster, POLITE, "--node", own)
    pid = lead.wait_line(1, "start")[2]
    lead.process.send_signal(signal.SIGSTOP)
    with contextlib.suppress(ProcessLookupError):
        os.kill(pid, signal.SIGKILL)
    transfer(cluster, other)
    lead.process.send_signal(signal.SIGCONT)
    lead.wait_said(f"member {other} leads")
    epoch = transfer(cluster, own)
    cluster.wait(lambda: lead.journal()[-1][:2] == ["start", str(epoch)], "the next run")
