"""libbaton's calls on keys, used by C programs that check what they get."""

from pathlib import Path

import pytest

from applications import compile_program, environment, manual_examples
from programs import run


@pytest.fixture(scope="module")
def calls(tmp_path_factory):
    return compile_program(Path(__file__).with_name("keys_calls.c"), tmp_path_factory.mktemp("c"))


def test_each_call_does_what_it_says(cluster, calls):
    for trial in ("one-key", "ranges", "mistakes", "leases", "watches", "longest-keys", "fences",
                  "borrowed-key"):
        assert run(calls, trial, env=environment(cluster)).stderr == ""


def test_the_largest_values_reach_every_kind_of_client(cluster, calls):
    for way in ([], [cluster.followers()[0].index], ["network"]):
        assert run(calls, "sizes", *way, env=environment(cluster)).stderr == ""


def test_transactions_give_what_a_model_does(cluster, tmp_path):
    model = compile_program(Path(__file__).with_name("keys_model.c"), tmp_path)
    follower = cluster.followers()[0].index
    assert run(model, "transactions", follower, env=environment(cluster)).stderr == ""


def test_pipelined_changes_and_long_ranges(cluster, tmp_path):
    load = compile_program(Path(__file__).with_name("keys_load.c"), tmp_path)
    for trial in ("filling", "paging", "mixing"):
        assert run(load, trial, env=environment(cluster)).stderr == ""


def test_the_examples_in_the_manual_work(cluster, tmp_path):
    outputs = [run(program, env=environment(cluster)).stdout
               for program in manual_examples("keys.md", tmp_path)]
    assert outputs == ["workers/a = 10.0.0.1\nworkers/b = 10.0.0.2\n", "the owner is me\n"]
