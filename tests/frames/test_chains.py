"""Any chain of Dask operations is split rightly, or refused. `chains.py` also runs by itself."""

from collections import Counter

import pytest

from tests.frames.chains import run_chain, write_table


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_table(tmp_path_factory.mktemp("chains"))


def assert_none_wrong(seeds, folder):
    results = [run_chain(seed, folder) for seed in seeds]
    assert [chain for outcome, chain in results if outcome == "wrong"] == []
    assert Counter(outcome for outcome, _ in results)["right"] >= 0.8 * len(results)


def test_on_threads(folder):
    assert_none_wrong(range(20), folder)


def test_on_a_cluster(folder, client):
    assert_none_wrong(range(20, 25), folder)


@pytest.mark.slow
def test_many(folder, scheduler):
    # A chain takes several times as long on a cluster.
    assert_none_wrong(range(100, 140) if scheduler == "threads" else range(200, 215), folder)
