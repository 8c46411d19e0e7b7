"""The audit passes only what it has checked."""

from itertools import product

import dask.dataframe as dd
import duckdb
import numpy as np
import pandas as pd
import pytest

import dasksplit as ds
from tests.helpers import cli, write_files


@pytest.fixture
def halves(events):
    """Earlier and later rows, of other users."""
    cut = events.time.median()
    early, late = events[events.time < cut], events[events.time > cut]
    return early.copy(), late.assign(user=late.user + 100, name=late.name + "!")


def test_an_earlier_side_must_be_earlier_in_time(halves):
    early, late = halves
    assert ds.audit((early, late), time="time").ok
    assert not ds.audit((late, early), time="time").ok
    assert not ds.audit({"first": late, "second": early}, time="time").ok


def test_the_names_of_sides_tell_their_order(halves, tmp_path):
    early, late = halves
    assert ds.audit({"test": late, "train": early}, time="time").ok
    assert not ds.audit({"test": early, "train": late}, time="time").ok
    assert not ds.audit({"rest": early, "train": late}, time="time").ok
    ordered = pd.concat(halves).drop_duplicates("time").sort_values("time")
    names = ["train_1", "test_1", "train_2", "test_2"]
    assert ds.audit({n: ordered[50 * at :][:50] for at, n in enumerate(names)}, time="time").ok
    paths = [tmp_path / "test.parquet", tmp_path / "train.parquet"]
    for rows, path in zip((late, early), paths, strict=True):
        rows.to_parquet(path)
    cli("audit", *paths, "--time", "time")


@pytest.mark.parametrize("marks", [("May", "June"), (17, 90), pd.to_datetime(["2024", "2025"])])
def test_a_column_that_marks_the_side_hides_no_copy(marks, halves):
    early, late = (rows.assign(loaded=mark) for rows, mark in zip(halves, marks, strict=True))
    assert ds.audit((early, late)).ok
    copied = pd.concat([late, early[:7].assign(loaded=marks[1])])
    assert ds.audit((early, copied)).identical_rows == 7


def test_a_marker_with_several_values_on_each_side_hides_no_copy(halves, tmp_path, scheduler):
    def side(rows, name, days):
        marked = rows.assign(loaded=np.resize(days, len(rows)))
        return dd.read_parquet(write_files(marked, tmp_path / name, 9))

    early, late = halves
    train = side(early, "train", ["Mon", "Tue", "Wed"])
    assert ds.audit((train, side(late, "clean", ["Thu", "Fri"]))).ok
    copied = side(pd.concat([late, early[:7]]), "copied", ["Thu", "Fri"])
    assert ds.audit((train, copied)).identical_rows == 7


def test_rows_that_match_by_chance_without_their_day_are_no_copies():
    days = pd.date_range("2025-01-01", periods=40)
    sales = pd.DataFrame(product(days, range(30)), columns=["day", "shop"])
    sales["sold"] = np.random.default_rng(0).poisson(3, len(sales))
    assert ds.audit((sales[:900], sales[900:])).ok


def test_csv_of_two_writers_is_compared_by_value(halves, tmp_path):
    early, late = (
        rows.assign(paid=rows.a > 0, time=rows.time.dt.tz_localize("UTC"), n=rows.y / 2)
        for rows in halves
    )
    early.to_csv(tmp_path / "train.csv", index=False)
    for copies in (0, 9):
        duckdb.from_df(pd.concat([late, early[:copies]])).write_csv(str(tmp_path / "test.csv"))
        sides = [ds.open_dataset(tmp_path / name) for name in ("train.csv", "test.csv")]
        assert ds.audit(sides).identical_rows == copies


@pytest.mark.parametrize(
    "checks", [{"groups": "name"}, {"groups": ds.linked("name", "user")}], ids=["key", "linked"]
)
def test_a_respelled_key_is_shared_unless_keys_are_exact(checks, halves):
    early, late = halves
    late.iloc[0, late.columns.get_loc("name")] = f" {early.name.iloc[0].upper()}"
    assert ds.audit((early, late), **checks).shared_groups == 1
    assert ds.audit((early, late), **checks, exact_keys=True).ok


@pytest.mark.parametrize(
    ("checks", "column"),
    [
        ({"groups": "name"}, "name"),
        ({"groups": ds.linked("name", "tag")}, ["name", "tag"]),
        ({"time": "time"}, "time"),
        ({"time": "time", "within": "name"}, "name"),
        ({"time": "time", "label_end": "end"}, "end"),
    ],
)
def test_rows_that_cannot_be_checked_need_missing(checks, column, halves):
    early, late = (rows.assign(end=rows.time, tag=rows.name) for rows in halves)
    early.loc[early.index[:3], column] = None
    with pytest.raises(ds.SplitError, match=r'3 rows have a null.*missing="drop"'):
        ds.audit((early, late), **checks)
    report = ds.audit((early, late), **checks, missing="drop")
    assert report.ok and "3 rows have a null" in " ".join(report.warnings)


def test_null_as_a_key_and_a_leak_beside_nulls(halves, tmp_path):
    early, late = (rows.assign(name=rows.name.where(rows.a < 1)) for rows in halves)
    assert ds.audit((early, late), groups="name", missing="group").shared_groups == 1
    assert not ds.audit((early, pd.concat([late, early[:20]])), groups="name").ok
    early.to_parquet(train := tmp_path / "train.parquet")
    late.to_parquet(test := tmp_path / "test.parquet")
    assert "--missing drop" in cli("audit", train, test, "--groups", "name", status=2)
    cli("audit", train, test, "--groups", "name", "--missing", "drop")


@pytest.mark.parametrize("splitter", [ds.KFold(2), ds.ShuffleSplit(2, random_state=0)])
def test_the_reports_of_an_output_are_true_only_if_all_pass(splitter, events_path, tmp_path):
    df = dd.read_parquet(events_path)
    splitter.plan(df).write(df, tmp_path / "out")
    assert ds.audit_output(tmp_path / "out")
    leaking = ds.audit_output(tmp_path / "out", groups="user")
    assert len(leaking) and not leaking and not leaking.ok
