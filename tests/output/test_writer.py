"""What `write` leaves on disk, and what it refuses."""

import datetime as dt
import json
import zipfile
from decimal import Decimal

import dask
import dask.dataframe as dd
import duckdb
import pandas as pd
import polars as pl
import pyarrow.parquet as pq
import pytest

import dasksplit as ds
from tests.helpers import cli, tree, write_files


@pytest.fixture
def df(events_path):
    return dd.read_parquet(events_path)


@pytest.fixture
def plan(df):
    return ds.GroupKFold(3).plan(df, groups="user")


READERS = {
    "dask": lambda out: dd.read_parquet(out).compute(),
    "pandas": pd.read_parquet,
    "duckdb": lambda out: duckdb.sql(f"from '{out}/**/*.parquet'").df(),
    "polars": lambda out: pl.read_parquet(
        f"{out}/**/*.parquet", hive_partitioning=True
    ).to_pandas(),
}


@pytest.mark.parametrize("reader", READERS)
def test_others_read_the_output(reader, df, plan, tmp_path):
    plan.write(df, tmp_path / "out")
    found = READERS[reader](tmp_path / "out").astype({"fold": int}).sort_values("row")
    expected, unit = plan.assign(df).compute(), {"time": "datetime64[us]"}
    assert found.astype(unit).to_dict("list") == expected.astype(unit).to_dict("list")


def test_the_plan_and_the_mark_are_stored(df, plan, tmp_path, scheduler):
    plan.write(df, tmp_path / "out")
    assert [path.name for path in tmp_path.iterdir()] == ["out"]
    assert ds.load_plan(tmp_path / "out").summary().equals(plan.summary())
    files = json.loads((tmp_path / "out/_SUCCESS").read_text())["files"]
    assert [pq.read_metadata(tmp_path / "out" / f["path"]).num_rows for f in files] == [
        f["rows"] for f in files
    ]
    (tmp_path / "out" / files[0]["path"]).unlink()
    with pytest.raises(ValueError, match="went missing"):
        ds.load_plan(tmp_path / "out")
    (tmp_path / "out/_SUCCESS").unlink()
    with pytest.raises(ValueError, match="no completion mark"):
        ds.load_plan(tmp_path / "out")


def test_overwriting(df, plan, tmp_path):
    out = tmp_path / "out"
    plan.write(df, out)
    before = tree(tmp_path)
    with pytest.raises(ValueError, match="overwrite=True"):
        plan.write(df, out)
    with pytest.raises(ValueError, match="never seen"):
        plan.write(df.assign(user=df.user.where(df.row < 590, -1)), out, overwrite=True)
    assert tree(tmp_path) == before

    ds.KFold(2).plan(df).write(df, out, overwrite=True)
    assert pd.read_parquet(out)["fold"].value_counts().tolist() == [300, 300]

    (out / "fold=0/notes.txt").write_text("mine")
    before = tree(tmp_path)
    with pytest.raises(ValueError, match=r"notes\.txt"):
        plan.write(df, out, overwrite=True)
    assert tree(tmp_path) == before


@pytest.mark.parametrize("out", ["data", ".", "data/folds", "link/folds"])
def test_the_source_is_never_the_output(out, events, tmp_path):
    df = dd.read_parquet(write_files(events, tmp_path / "data", 2))
    (tmp_path / "link").symlink_to(tmp_path / "data")
    train = ds.KFold().split(df)[0].train
    with pytest.raises(ValueError, match="inside the source"):
        ds.KFold().plan(train).write(train, tmp_path / out, overwrite=True)


def test_rows_are_checked_against_the_plan(events, tmp_path):
    df = dd.read_parquet(write_files(events, tmp_path / "data", 2))
    plan = ds.GroupKFold(3).plan(df, groups="user")
    write_files(events[:-10], tmp_path / "data", 2)
    with pytest.raises(ValueError, match="changed since it was counted"):
        plan.write(df, tmp_path / "out")
    assert [path.name for path in tmp_path.iterdir()] == ["data"]


def test_a_plan_writes_another_table(plan, events, tmp_path):
    users = dd.from_pandas(events[["user"]].drop_duplicates(), npartitions=2)
    plan.write(users, tmp_path / "out")
    written = pd.read_parquet(tmp_path / "out")["fold"].value_counts().sort_index()
    assert written.tolist() == plan.summary()["test_groups"].tolist()


def test_column_names_that_clash(df, tmp_path):
    for taken, splitter in (("Fold", ds.KFold()), ("split", ds.ShuffleSplit(1))):
        frame = df.rename(columns={"y": taken})
        with pytest.raises(ValueError, match=f"already has a column '{taken}'"):
            splitter.plan(frame).write(frame, tmp_path / "out")
    with pytest.raises(ValueError, match="cannot name"):
        ds.KFold().plan(df).write(df, tmp_path / "out", column="../x")
    frame = df.rename(columns={"y": "fold"})
    ds.KFold(2).plan(frame).write(frame, tmp_path / "out", column="inner")
    assert pd.read_parquet(tmp_path / "out")["inner"].nunique() == 2


def test_part_names_stay_inside_the_output(df, tmp_path):
    sizes = {"../../up": 0.5, "a/b é%": 0.25, "..": 0.25}
    ds.Holdout(sizes).plan(df).write(df, tmp_path / "deep/out")
    assert all(name.startswith("deep/out/") for name in tree(tmp_path))
    assert (
        pd.read_parquet(tmp_path / "deep/out")["fold"].value_counts(normalize=True).to_dict()
        == sizes
    )


def test_partitions_of_differing_types_get_one_schema(tmp_path):
    frame = pd.DataFrame(
        {
            "day": [None, None, dt.date(2025, 1, 1), dt.date(2025, 1, 2)],
            "price": [Decimal("1.5"), Decimal("2.5"), Decimal("100.125"), None],
            "tags": [[], [], ["a"], None],
        },
        pd.Index(list("abcd"), name="id"),
    )
    with dask.config.set({"dataframe.convert-string": False}):
        df = dd.from_pandas(frame, npartitions=2)
        ds.KFold(2).plan(df).write(df, tmp_path / "out")
    found = pq.read_table(tmp_path / "out").drop_columns("fold").to_pydict()
    assert found == frame.reset_index().to_dict("list")


def test_rows_newer_than_a_time_plan_are_told_once(df, events, tmp_path):
    end = pd.Timestamp("2025-03-01")
    plan = ds.TimeWindowSplit("time", 2).plan(df[df.time < end])
    with pytest.warns(
        ds.SplitWarning, match=f"^{(events.time >= end).sum()} rows are newer"
    ) as said:
        plan.write(df, tmp_path / "out")
    assert len(said) == 1
    assert pd.read_parquet(tmp_path / "out").time.max() < end


@pytest.mark.parametrize("earlier", [False, True])
def test_a_folder_keeps_its_mode_and_may_hold_a_file_managers_litter(earlier, df, plan, tmp_path):
    out = tmp_path / "out"
    out.mkdir()
    if earlier:
        plan.write(df, out)
        (out / "fold=0/._part.parquet").write_bytes(b"\0")
        assert ds.load_plan(out).n_splits == 3
    (out / ".DS_Store").write_bytes(b"\0")
    out.chmod(0o2750)
    plan.write(df, out, overwrite=earlier)
    assert out.stat().st_mode & 0o7777 == 0o2750
    assert len(pd.read_parquet(out)) == 600


def test_overwrite_replaces_a_plan_and_no_other_file(events_path, plan, tmp_path):
    file = tmp_path / "file"
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("plan.json", '{"format": "holiday"}')
    for content in (file.read_bytes(), b"See plan.json", b""):
        file.write_bytes(content)
        assert "not a dasksplit plan" in cli(
            "plan", events_path, file, "--groups", "user", "--overwrite", status=2
        )
        assert file.read_bytes() == content
    plan.save(file)
    file.chmod(0o600)
    cli("plan", events_path, file, "--groups", "user", "--overwrite")
    assert (ds.load_plan(file).n_splits, file.stat().st_mode & 0o777) == (5, 0o600)
