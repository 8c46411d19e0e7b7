"""The paths that millions of groups take, with their thresholds lowered."""

import dask.config
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn import model_selection

import dasksplit as ds
from dasksplit._columns import table
from dasksplit._columns.labels import Labels
from dasksplit._counting import key_counts
from dasksplit._counting.groups import CountGroups
from dasksplit._counting.key_counts import KeyCounts
from dasksplit._engine import memory
from dasksplit._engine.memory import Memory
from dasksplit._solvers import greedy
from dasksplit._sources.tables import as_source
from tests.helpers import count_computes, write_files


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    ids = rng.integers(-(2**63), 2**63, 6000)[rng.zipf(1.05, 20_000) % 6000]
    return pd.DataFrame({"id": ids, "name": ids.astype(str), "y": rng.integers(0, 3, len(ids))})


@pytest.fixture
def small_parts(monkeypatch):
    monkeypatch.setattr(Memory, "largest_part", 4000)
    monkeypatch.setattr(memory, "_ANY_MACHINE_HOLDS", 0)
    monkeypatch.setattr(memory, "_ANY_CLIENT_HOLDS", 0)


@pytest.mark.parametrize("key", ["id", "name"])
def test_counts_spread_by_key_give_the_same_folds(frame, key, small_parts, monkeypatch):
    monkeypatch.setattr(table, "_MOST_HASHED", 10)
    monkeypatch.setattr(greedy, "_AT_ONCE", 100)
    df, passes = dd.from_pandas(frame, 18), []
    with count_computes(passes):
        plan = ds.GroupKFold(3).plan(df, groups=key)
    assert len(passes) == 2
    folds = plan.assign(df).fold.compute().to_numpy()
    for fold, (_, test) in enumerate(ds.GroupKFold(3).split(frame, groups=frame[key])):
        assert np.array_equal(np.flatnonzero(folds == fold), test)
    expected = model_selection.GroupKFold(3).split(frame, groups=frame[key])
    assert np.bincount(folds).tolist() == [len(test) for _, test in expected]

    other = dd.from_pandas(pd.DataFrame({"id": [2**63 - 1, 0], "name": ["", "z"]}), 1)
    assert len(plan.assign(other, unseen="drop").compute()) == 0


def test_near_copies_that_do_not_fit_are_counted_in_one_pass(small_parts):
    words = np.random.default_rng(0).integers(0, 10**6, (400, 30)).astype(str)
    texts = [" ".join(row) for row in words]
    frame = pd.DataFrame({"body": [*texts, *(f"{text} more" for text in texts[:150]), None]})
    frame["origin"] = [*range(400), *range(150), -1]
    df, key, passes = dd.from_pandas(frame, 6), ds.text("body", similarity=0.8), []
    with count_computes(passes):
        plan = ds.GroupKFold(5).plan(df, groups=key, missing="drop")
    assert len(passes) == 2  # One finds the copies.
    folds = plan.assign(df).compute().groupby("origin").fold
    assert folds.nunique().tolist() == [1] * 400
    assert np.bincount(folds.first(), folds.size()).tolist() == [110] * 5


def test_classes_and_nulls_survive_the_spread(frame, small_parts, tmp_path):
    gappy = frame.assign(name=frame.name.where(frame.index % 50 > 0), half=frame.id % 2)
    source = as_source(ds.open_dataset(write_files(gappy, tmp_path / "data", 40)))
    summary = source.count(CountGroups(["name", "half"], "drop", Labels(["y"])))
    expected = gappy.groupby(["name", "half", "y"]).size().unstack(fill_value=0)
    assert summary.dropped_rows == 400
    assert np.array_equal(summary.class_rows, expected.to_numpy())


@pytest.mark.slow
def test_a_cluster_spreads_a_large_count(client, monkeypatch):
    monkeypatch.setattr(Memory, "of_cluster", staticmethod(lambda: Memory(10**9, 1)))
    keys = np.random.default_rng(0).integers(0, 10**6, 400_000)
    summary = as_source(dd.from_dict({"id": keys}, 5)).count(CountGroups(["id"], "error"))
    assert np.array_equal(summary.rows, np.unique(keys, return_counts=True)[1])


def test_the_cluster_tells_its_memory(client):
    limits = [worker["memory_limit"] for worker in client.scheduler_info()["workers"].values()]
    assert Memory.of_cluster() == Memory(min(limits), min(limits))


@pytest.mark.parametrize(
    ("worker", "client_bytes", "most", "message"),
    [
        (10**8, 10**10, 10**6, r"each worker needs 381\.\d+ MiB, and the smallest has 95\.37 MiB"),
        (10**10, 10**8, 10**6, r"needs 238\.\d+ MiB on the client, which has 95\.37 MiB"),
        (10**10, 10**10, 2000, "more than 2,000 groups"),
    ],
)
def test_a_job_that_cannot_fit_is_refused_after_one_pass(
    frame, small_parts, monkeypatch, worker, client_bytes, most, message
):
    monkeypatch.setattr(Memory, "of_cluster", staticmethod(lambda: Memory(worker, worker)))
    monkeypatch.setattr(memory, "client_memory", lambda: client_bytes)
    passes = []
    with (
        dask.config.set({"dasksplit.max-groups": most}),
        count_computes(passes),
        pytest.raises(ds.SplitError, match=message),
    ):
        ds.GroupKFold(3).plan(dd.from_pandas(frame, 18), groups="id")
    assert len(passes) == 1


def test_integers_merge_range_by_range(monkeypatch):
    monkeypatch.setattr(key_counts, "_MERGED_AT_ONCE", 16)
    monkeypatch.setattr(key_counts, "_MARK_EVERY", 4)
    rng = np.random.default_rng(0)
    blocks = [rng.integers(-low, 300, size) for low, size in ((300, 900), (0, 3), (9, 0), (0, 500))]
    merged = KeyCounts.merge([KeyCounts.of([pa.array(block)]).narrowed() for block in blocks])
    keys, counts = np.unique(np.concatenate(blocks), return_counts=True)
    assert (merged.keys[0].to_pylist(), merged.counts.tolist()) == (keys.tolist(), counts.tolist())
