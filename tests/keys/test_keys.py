"""Every kind of key, and the ways in which storage distorts keys."""

import datetime as dt
import itertools
from collections import Counter
from decimal import Decimal

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dasksplit import GroupKFold, LeaveOneGroupOut, StratifiedGroupKFold, StratifiedKFold, load_plan
from dasksplit._columns import table as key_table
from dasksplit._counting import key_counts
from tests.helpers import rows_of

DAYS = [dt.date(1960 + 20 * at, 1, 2) for at in range(5)]
TEXTS = ["", "A", "a", "a longer key than eight bytes", "é"]
DECIMALS = [Decimal(text) for text in ("-1.5", "0", "0.25", "2", "10.125")]
ASCENDING = {
    "int8": pd.array([-128, -1, 0, 1, 127], "int8"),
    "uint64": np.array([0, 1, 2**63, 2**64 - 2, 2**64 - 1], "uint64"),
    "nullable": pd.array([2**53 + at for at in range(5)], "Int64"),
    "arrow-int": pd.array([2**60 + at for at in range(5)], "int64[pyarrow]"),
    "float": pd.array([-np.inf, -0.5, 0.0, 1e-300, 3.0], "float64"),
    "float32": pd.array([-2.0, 0.1, 0.2, 7.0, 1e30], "float32"),
    "bool": pd.array([False, True], "bool"),
    "object": pd.array(TEXTS, object),
    "string": pd.array(TEXTS, "string[pyarrow]"),
    "categorical": pd.Categorical(TEXTS, ["unused", *TEXTS[::-1]]),
    "date": pd.array(DAYS, object),
    "arrow-date": pd.array(DAYS, pd.ArrowDtype(pa.date32())),
    "timestamp": pd.to_datetime([-1, 0, 1, 2, 10**18]).array,
    "zoned": pd.to_datetime(DAYS).tz_localize("Asia/Tokyo").array,
    "duration": pd.to_timedelta(range(5), "s").array,
    "decimal": pd.array(DECIMALS, object),
    "arrow-decimal": pd.array(DECIMALS, pd.ArrowDtype(pa.decimal128(9, 3))),
    "bytes": pd.array([b"", b"\0", b"\0\0", b"a", b"\xff"], object),
}


@pytest.fixture(autouse=True)
def keep_objects():
    with dask.config.set({"dataframe.convert-string": False}):
        yield


def folds_of(plan, df):
    return plan.assign(df)["fold"].compute().tolist()


def from_pieces(*pieces):
    frames = [pd.DataFrame({"key": piece}) for piece in pieces]
    return dd.from_map(
        lambda at: frames[at], range(len(frames)), meta=frames[0][:0], enforce_metadata=False
    )


@pytest.mark.parametrize("kind", ASCENDING)
def test_keys_are_told_apart_and_sorted_by_value(kind, tmp_path):
    ranks = np.random.default_rng(0).integers(len(ASCENDING[kind]), size=40)
    keys = pd.Series(ASCENDING[kind].take(ranks), dtype=object if kind == "object" else None)
    df = dd.from_pandas(keys.to_frame("key"), npartitions=11)
    LeaveOneGroupOut().plan(df, groups="key").save(tmp_path / "plan")
    assert folds_of(load_plan(tmp_path / "plan"), df) == ranks.tolist()


def test_several_columns_sort_as_tuples(events, events_path):
    df = dd.read_parquet(events_path)
    expected = events.groupby(["name", "y"]).ngroup().tolist()
    assert folds_of(LeaveOneGroupOut().plan(df, groups=["name", "y"]), df) == expected


def test_the_index_and_series_as_keys(events):
    df = dd.from_pandas(events.set_index("user"), npartitions=5)
    expected = df.compute().groupby("user").ngroup().tolist()
    for groups in ("user", df.index, df.index.to_series() * 2):
        assert folds_of(LeaveOneGroupOut().plan(df, groups=groups), df) == expected


def test_a_series_that_the_frame_lacks(events, events_path):
    df = dd.read_parquet(events_path)
    features = df[["row", "a"]]
    _, test = LeaveOneGroupOut().split(features, df.y, df.user // 10)[1]
    assert list(test.columns) == ["row", "a"]
    assert rows_of(test) == events["row"][events["user"] // 10 == 1].tolist()


def test_a_computed_series_is_not_mistaken_for_its_column(events_path, tmp_path):
    df = dd.read_parquet(events_path)
    GroupKFold(2).plan(df, groups=df.user // 10).save(tmp_path / "plan")
    with pytest.raises(ValueError, match="computed Series"):
        load_plan(tmp_path / "plan").split(df)
    with pytest.raises(ValueError, match="same frame"):
        GroupKFold(2).plan(df, groups=df[df.a > 0].user)
    with pytest.raises(ValueError, match="must be a column name"):
        GroupKFold(2).plan(df, groups=np.zeros(600))


def test_hive_column_sorts_by_value(events, tmp_path):
    events.to_parquet(tmp_path, partition_cols=["user"])
    df = dd.read_parquet(tmp_path)
    found = LeaveOneGroupOut().plan(df, groups="user").assign(df).compute().sort_values("row")
    assert found["fold"].tolist() == events.groupby("user").ngroup().tolist()


def test_both_zeros_are_one_group():
    df = from_pieces(*(pd.array(v, "float64[pyarrow]") for v in ([0.0, 1.0], [-0.0])))
    assert folds_of(LeaveOneGroupOut().plan(df, groups="key"), df) == [0, 1, 0]


def test_integers_that_pandas_reads_as_floats(tmp_path):
    for name, values in (("a", [5, 6]), ("b", [6, None])):
        pq.write_table(pa.table({"key": values}), tmp_path / f"{name}.parquet")
    df = dd.read_parquet(tmp_path)
    assert folds_of(LeaveOneGroupOut().plan(df, groups="key", missing="group"), df) == [0, 1, 1, 2]

    pq.write_table(pa.table({"key": [2**53 + 1, 2**53, None]}), tmp_path / "c.parquet")
    with pytest.raises(ValueError, match="dtype_backend"):
        GroupKFold(2).plan(dd.read_parquet(tmp_path), groups="key", missing="drop")
    df = dd.read_parquet(tmp_path, dtype_backend="numpy_nullable")
    assert folds_of(LeaveOneGroupOut().plan(df, groups="key", missing="drop"), df) == [
        0,
        1,
        1,
        3,
        2,
    ]


def test_text_in_one_partition_and_numbers_in_another():
    with pytest.raises(ValueError, match="string and int64"):
        GroupKFold(2).plan(from_pieces(["007", "x"], [7, 8]), groups="key")


def test_null_keys():
    df = from_pieces(*(pd.array(v, object) for v in (["b", None], [None, None], ["a", np.nan])))
    with pytest.raises(ValueError, match=r"4 rows have a null in 'key'.*missing="):
        GroupKFold(2).plan(df, groups="key")
    assert folds_of(LeaveOneGroupOut().plan(df, groups="key", missing="drop"), df) == [1, 0]
    assert folds_of(LeaveOneGroupOut().plan(df, groups="key", missing="group"), df) == [
        1,
        2,
        2,
        2,
        0,
        2,
    ]


def test_a_null_in_one_of_several_columns():
    df = dd.from_dict({"a": [1, 1, 2, 1], "b": [None, "x", None, None]}, npartitions=2)
    plan = LeaveOneGroupOut().plan(df, groups=["a", "b"], missing="group")
    assert folds_of(plan, df) == [1, 0, 2, 1]


@pytest.mark.parametrize("splitter", [StratifiedKFold(2), StratifiedGroupKFold(2)], ids=repr)
def test_null_labels(splitter, events):
    df = dd.from_pandas(events.assign(y=events["y"].where(events["row"] % 7 > 0)), npartitions=4)
    keys = {"y": "y", "groups": "user" if "Group" in repr(splitter) else None}
    with pytest.raises(ValueError, match="86 rows have a null in 'y'"):
        splitter.plan(df, **keys)
    plan = splitter.plan(df, **keys, missing="drop")
    train, test = plan.split(df)[0]
    assert sorted(rows_of(train) + rows_of(test)) == [row for row in range(600) if row % 7]
    assert plan.summary().loc[0, "test_rows"] == len(test)
    assert splitter.plan(df, **keys, missing="group").summary()["test_class_null"].sum() == 86


def test_hash_collisions_never_merge_groups(events, monkeypatch):
    real, order = key_counts.hash_rows, key_counts.hash_order
    monkeypatch.setattr(key_counts, "hash_order", lambda hashes: order(hashes & np.uint64(1 << 63)))
    monkeypatch.setattr(
        key_table, "hash_rows", lambda keys, salt: real(keys, salt) * np.uint64(salt)
    )
    df = dd.from_pandas(events, npartitions=5)
    plan = LeaveOneGroupOut().plan(df, groups="name")
    assert folds_of(plan, df) == events.groupby("name").ngroup().tolist()


def test_a_plan_fits_other_storage_of_the_same_keys():
    plan = LeaveOneGroupOut().plan(from_pieces([10, 20, 30]), groups="key")
    for keys in (np.array([30, 10], "int16"), [30.0, 10.0], pd.Categorical([30, 10])):
        assert folds_of(plan, from_pieces(keys)) == [2, 0]
    with pytest.raises(ValueError, match="string and int64"):
        folds_of(plan, from_pieces(["30"]))


@given(
    suffixes=st.lists(
        st.binary(max_size=3) | st.text("a\0", max_size=20).map(str.encode), min_size=1
    ),
    prefix=st.sampled_from([b"", b"user-", b"x" * 70]),
)
def test_text_is_counted_and_found_as_python_does(suffixes, prefix):
    values = [prefix + suffix for suffix in suffixes] * 2
    column = pa.array([b"skipped", *values], pa.large_binary())[1:]
    halves = [key_counts.KeyCounts.of([half]) for half in (column[:3], column[3:])]
    counted = key_counts.KeyCounts.merge(halves).in_order()
    found = list(zip(counted.keys[0].to_pylist(), counted.counts.tolist(), strict=True))
    assert found == sorted(Counter(values).items())
    numbers = key_table.KeyTable(counted.keys).find([column])
    assert counted.keys[0].take(numbers).to_pylist() == values


@pytest.mark.parametrize("n_keys", [1, 150_000])
def test_text_is_counted_as_pandas_does_across_windows_and_hash_ranges(n_keys):
    numbers = np.random.default_rng(0).integers(n_keys, size=300_000)
    values = "user-" + pd.Series(numbers).astype(str).str.zfill(6)
    column = pa.array(values, pa.large_string())
    cuts = [0, 1, 2**14 + 2, 200_000, len(column)]
    parts = [key_counts.KeyCounts.of([column[a:b]]) for a, b in itertools.pairwise(cuts)]
    merged = key_counts.KeyCounts.merge([parts[0], key_counts.KeyCounts.merge(parts[1:])])
    counted, expected = merged.in_order(), values.value_counts().sort_index()
    assert counted.keys[0].to_pylist() == expected.index.tolist()
    assert counted.counts.tolist() == expected.tolist()
    assert len(merged) == len(expected)  # Or summaries would grow with the rows.


@pytest.mark.parametrize("step", [1, 2**32, 7919 << 20])
def test_integer_lookup_equals_pandas(step):
    keys, wanted = np.arange(-50_000, 50_000, 2) * step, np.arange(-60_000, 60_000) * step
    found = key_table.KeyTable([pa.array(keys)]).find([pa.array(wanted)])
    assert found.tolist() == pd.Index(keys).get_indexer(wanted).tolist()


@pytest.mark.parametrize(
    "blocks",
    [
        [["user-1", "user-22", "user-"], ["user-22", "user-1"]],
        [["user-1"] * 40 + ["other"] + ["user-2"] * 40, ["user-2", "user-1"]],
        [["a-1", "a-2"], ["b-1", "b-1"], ["a-1", "b-1"]],
        [["é/", "é/"], ["", ""], ["é/x" * 40]],
    ],
)
def test_text_keys_are_counted_whatever_they_start_with(blocks):
    parts = [key_counts.KeyCounts.of([pa.array(block, pa.large_string())]) for block in blocks]
    total = key_counts.KeyCounts.merge(parts).in_order()
    expected = pd.Series([key for block in blocks for key in block]).value_counts().sort_index()
    assert total.keys[0].to_pylist() == expected.index.tolist()
    assert total.counts.tolist() == expected.tolist()


def test_keys_of_several_integers_are_counted():
    rows = np.random.default_rng(0).choice([-(2**63), -1, 0, 2**63 - 1], (500, 3))
    parts = [key_counts.KeyCounts.of(list(map(pa.array, b.T))) for b in np.split(rows, 5)]
    total = key_counts.KeyCounts.merge(parts).in_order()
    keys, counts = np.unique(rows, axis=0, return_counts=True)
    assert np.array_equal(np.column_stack(total.keys), keys)
    assert np.array_equal(total.counts, counts)
