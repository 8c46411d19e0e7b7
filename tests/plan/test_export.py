"""A join with the exported table gives the plan's folds."""

import datetime
from decimal import Decimal

import dask.dataframe as dd
import duckdb
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import dasksplit as ds
from tests.cases import CASES
from tests.helpers import cli, rows_of, tree

ONE_COLUMN = [
    *("group-kfold", "group-kfold-shuffled", "stratified-group-kfold", "leave-one-group-out"),
    *("holdout-grouped", "predefined-column"),
]
BY_TIME = ["time-window-split", "calendar-windows", "time-holdout", "holdout-last", "purged-kfold"]
BY_SPLIT = ["repeated-group-kfold", "group-shuffle-split", "leave-p-groups-out", "group-bootstrap"]


def planned(case, path):
    splitter, arguments = CASES[case]
    return splitter.plan(ds.open_dataset(path), **arguments)


def joined(data, table, key):
    query = f"SELECT * FROM '{data}/*.parquet' JOIN '{table}' USING ({key}) ORDER BY row"
    return duckdb.sql(query).df()


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
@pytest.mark.parametrize("case", ONE_COLUMN + BY_SPLIT)
def test_a_join_in_duckdb_gives_our_folds(case, suffix, events_path, tmp_path):
    plan, df = planned(case, events_path), dd.read_parquet(events_path)
    plan.save(tmp_path / "plan")
    cli("export", tmp_path / "plan", tmp_path / f"folds.{suffix}")
    key, *added = plan.to_frame().columns
    found = joined(events_path, tmp_path / f"folds.{suffix}", key)
    if case in ONE_COLUMN:
        assert added == ["fold"]
        assert found.fold.tolist() == plan.assign(df).fold.compute().tolist()
        return
    assert added == ["split", "fold"]
    assert len(found.drop_duplicates(["row", "split"])) == len(df) * plan.n_splits
    for split in (0, plan.n_splits - 1):
        for name, rows in plan.split(df)[split]._asdict().items():
            assert found.row[(found.split == split) & (found.fold == name)].tolist() == rows_of(
                rows
            )


def test_linked_groups_are_joined_by_each_column(tmp_path):
    rows = range(120)
    frame = pd.DataFrame({"row": rows, "user": [row // 3 for row in rows]})
    frame["device"] = [f"d{row // 6}" if row % 5 else "unknown" for row in rows]
    frame.loc[[1, 7], "user"] = -1
    groups = ds.linked("user", "device", ignore=[-1, "unknown"])
    plan = ds.GroupKFold(3).plan(dd.from_pandas(frame, npartitions=3), groups=groups)
    plan.export(tmp_path / "folds.parquet")
    query = f"""
        SELECT coalesce(u.fold, d.fold) AS fold FROM frame
        LEFT JOIN '{tmp_path}/folds.parquet' u ON frame.user = u.user
        LEFT JOIN '{tmp_path}/folds.parquet' d ON frame.device = d.device ORDER BY row
    """
    assert duckdb.sql(query).df().fold.tolist() == plan.assign(frame).fold.tolist()


@pytest.mark.parametrize(
    "keys",
    [
        pa.array([2**64 - 1, 2**64 - 2, 0], pa.uint64()),
        pa.array(["007", "7", 'a,"b"\n']),
        pa.array([b"\xff", b"", b"a"]),
        pa.array([0.1, 1e300, -2.5]),
        pa.array([Decimal("1.10"), Decimal("2.00"), Decimal("-3.33")]),
        pa.array([datetime.date(2025, 1, day) for day in (3, 1, 2)]),
        pa.array([1, 2, 3], pa.timestamp("ns", "Europe/Paris")),
    ],
    ids=lambda keys: str(keys.type),
)
def test_keys_keep_their_types(keys, tmp_path):
    table = pa.table({"key": keys, "region": ["a", "a", "b"]})
    pq.write_table(table, tmp_path / "data.parquet")
    data = ds.open_dataset(tmp_path / "data.parquet")
    plan = ds.GroupKFold(3).plan(data, groups=["key", "region"])
    expected = plan.assign(table).sort_by("key")
    pd.testing.assert_frame_equal(plan.to_frame(), expected.to_pandas())
    plan.export(tmp_path / "new" / "folds.parquet")
    assert pq.read_table(tmp_path / "new" / "folds.parquet").cast(expected.schema) == expected


def test_what_a_join_would_get_wrong_is_told():
    frame = pd.DataFrame(
        {"key": pd.array([2**60, 2**60 + 1, None] * 4, "Int64"), "y": [0, 1] * 5 + [1, None]}
    )
    df = dd.from_pandas(frame)
    with pytest.warns(ds.SplitWarning, match="IS NOT DISTINCT FROM"):
        table = ds.GroupKFold(2).plan(df, groups="key", missing="group").to_frame()
    assert table.key.equals(frame.key[:3])
    plan = ds.StratifiedGroupKFold(2).plan(df, "y", "key", missing="drop")
    with pytest.warns(ds.SplitWarning, match="drops rows with a null in 'y'"):
        plan.to_frame()


@pytest.mark.parametrize(
    ("case", "reason"),
    [
        ("kfold", "row position"),
        ("hash-kfold", "hashes"),
        *((case, "its time") for case in BY_TIME),
    ],
)
def test_a_plan_without_a_table_says_what_to_use(case, reason, events_path):
    with pytest.raises(ds.SplitError, match=rf"{reason}.*plan\.assign"):
        planned(case, events_path).to_frame()


def test_a_table_that_cannot_fit_is_refused(events_path):
    plan = ds.LeavePGroupsOut(15).plan(ds.open_dataset(events_path), groups="user")
    with pytest.raises(ds.SplitError, match="max-table-size"):
        plan.to_frame()


def test_the_command_harms_no_file(events_path, tmp_path):
    out, file = tmp_path / "out", tmp_path / "folds.csv"
    cli("split", events_path, out, "--groups", "user")
    file.write_text("mine")
    before = tree(tmp_path)
    assert "--overwrite" in cli("export", out, file, status=2)
    assert ".parquet or .csv" in cli("export", out, tmp_path / "folds.txt", status=2)
    assert "inside the output" in cli("export", out, out / "fold=0" / "folds.csv", status=2)
    assert "share a name" in cli("export", out, file, "--overwrite", "--column", "User", status=2)
    assert tree(tmp_path) == before
    cli("export", out, file, "--overwrite", "--on", "user=owner", "--column", "part")
    assert list(pd.read_csv(file)) == ["owner", "part"]
