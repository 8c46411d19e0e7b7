import pickle

import dask.config
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import dasksplit as ds
from dasksplit._sources.tables import as_source

TABLES = {"polars": pl.from_arrow, "lazy": lambda t: pl.from_arrow(t).lazy(), "arrow": lambda t: t}


@pytest.fixture(autouse=True)
def small_partitions():
    with dask.config.set({"dasksplit.block-size": "16KiB"}):
        yield


@pytest.mark.parametrize("kind", TABLES)
def test_the_sides_that_a_plan_returns(kind, events, events_path):
    table = TABLES[kind](pa.Table.from_pandas(events))
    split = ds.GroupKFold(3).plan(ds.open_dataset(events_path), groups="user").split(table)[0]
    assert ds.audit(split, groups="user", y="y").ok
    report = ds.audit((table, events[-10:]), time="time")
    assert report.identical_rows == 10
    assert report.row_examples[0]["row"]
    assert report.time_overlaps


@pytest.mark.parametrize("kind", TABLES)
def test_nullable_integers_stay_exact(kind):
    a, b = (pa.table({"id": [2**60 + n, None], "x": [0, n]}) for n in (1, 2))
    assert ds.audit([TABLES[kind](t) for t in (a, b)], groups="id", missing="drop").ok
    assert ds.audit([TABLES[kind](t) for t in (a, a[:0])], groups="id", missing="group").ok


def test_a_worker_gets_only_its_rows():
    (block,), *_ = as_source(pa.table({"n": range(2**20)})).scan(["n"]).parts
    sent = pickle.dumps(block)
    assert len(sent) < 2**15
    assert pickle.loads(sent).table == block.table


def test_another_kind_of_side_is_named_with_its_library():
    with pytest.raises(TypeError, match="not a polars Series"):
        ds.audit((pl.Series([1]), pd.DataFrame({"a": [1]})))
