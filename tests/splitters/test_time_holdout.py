import datetime

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import dasksplit as ds
from dasksplit._counting import histogram
from tests.helpers import cli, write_files
from tests.splitters.time_data import ZONE, in_pieces, make_log, parts_of, rows_where

LOG = make_log()
DATES = {"train": None, "validation": "2025-04-01", "test": datetime.date(2025, 10, 27)}
APRIL, OCTOBER = pd.Timestamp("2025-04-01", tz=ZONE), pd.Timestamp("2025-10-27", tz=ZONE)
HALVES = {"train": 0.5, "test": 0.5}


@pytest.mark.parametrize(
    ("gap", "step"),
    [(None, pd.Timedelta(0)), ("3D", pd.DateOffset(3)), ("72h", pd.Timedelta("72h"))],
)
@pytest.mark.parametrize("narrowed", [False, True])
def test_parts_by_date_equal_plain_filters(gap, step, narrowed):
    more = {"label_end": "end", "new_groups": True} if narrowed else {}
    cv = ds.TimeHoldout("time", DATES, gap=gap, **more)
    parts = parts_of(cv, LOG, groups="user" if narrowed else None)
    time, end = LOG.time, LOG.end if narrowed else LOG.time
    first = LOG.groupby("user").time.transform("min") if narrowed else time
    assert list(parts.values()) == rows_where(
        LOG,
        (time < APRIL - step) & (end < APRIL),
        (first >= APRIL) & (time < OCTOBER - step) & (end < OCTOBER),
        first >= OCTOBER,
    )


def test_the_first_part_may_have_a_start():
    parts = parts_of(ds.TimeHoldout("time", {"old": APRIL, "new": OCTOBER.tz_convert("UTC")}), LOG)
    assert parts["old"] == LOG.row[LOG.time.between(APRIL, OCTOBER, "left")].tolist()


@pytest.mark.parametrize("unit", ["ns", "us", "s"])
@pytest.mark.parametrize("seed", range(3))
def test_a_cut_by_share_is_the_nearest_one_however_coarse_the_histogram(unit, seed, monkeypatch):
    monkeypatch.setattr(histogram, "MAX_CELLS", 16)
    rng = np.random.default_rng(seed)
    ticks = rng.choice(rng.integers(-300, 300, 400) * 10 ** rng.integers(0, 7, 400), 1000)
    frame = pd.DataFrame({"row": range(1000), "time": ticks.astype(f"M8[{unit}]")})
    plan = ds.TimeHoldout("time", {"a": 0.613, "b": 0.25, "c": 0.137}).plan(in_pieces(frame))
    possible = frame.groupby("time").size().cumsum()
    nearest = [possible.iloc[(possible - rows).abs().argmin()] for rows in (613, 863)]
    assert plan.summary().loc[0, ["a_rows", "b_rows"]].cumsum().tolist() == nearest


def test_a_label_that_ends_in_the_year_9999_is_left_out():
    days = np.array(["2025-01-01", "2025-01-02", "2025-01-03", "2025-01-04"], "M8[us]")
    frame = pd.DataFrame(
        {"time": days, "end": [days[0], np.datetime64("9999-12-31", "us"), *days[2:]]}
    )
    train, test = next(ds.TimeHoldout("time", HALVES, label_end="end").split(frame))
    assert (train.tolist(), test.tolist()) == ([0], [2, 3])


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ({"train": None, "a": "2025-06-01", "b": "2025-05-01"}, "not after 'a'"),
        ({"train": None, "test": "2030-01-01"}, "'test', from 2030.* is empty"),
        ({"train": None, "test": "2020-01-01"}, "'train' is empty"),
        ({"a": 0.5, "b": 1e-6, "c": 0.499999}, "'b' is empty"),
    ],
)
def test_impossible_parts_are_refused_with_the_range(parts, message):
    with pytest.raises(ds.SplitError, match=f"{message}.*runs from 2025-01-01.* to 2025-12-31"):
        ds.TimeHoldout("time", parts).plan(in_pieces(LOG))


def test_bad_arguments():
    for start in ("01/02/2025", None, 0.2, "soon", 2025):
        with pytest.raises(ds.SplitError, match="start of 'test'"):
            ds.TimeHoldout("time", {"train": None, "test": start}).plan(LOG)
    with pytest.raises(ds.SplitError, match="add up"):
        ds.TimeHoldout("time", {"train": 0.5, "test": 0.2})
    with pytest.raises(ds.SplitError, match="needs it"):
        ds.TimeHoldout("time", HALVES, new_groups=True).plan(in_pieces(LOG))
    naive = LOG.assign(time=LOG.time.dt.tz_localize(None))
    with pytest.raises(ds.SplitError, match="has a time zone"):
        next(ds.TimeHoldout("time", {"train": None, "test": APRIL}).split(naive))


def test_nulls_are_dropped_only_if_asked():
    frame = LOG.assign(time=LOG.time.where(LOG.row % 9 > 0), user=LOG.user.where(LOG.row != 1))
    cv = ds.TimeHoldout("time", HALVES, new_groups=True)
    with pytest.raises(ds.SplitError, match="100 rows have a null"):
        cv.plan(in_pieces(frame), groups="user")
    assert cv.plan(in_pieces(frame), groups="user", missing="drop").to_dict()["dropped_rows"] == 101


def test_a_group_that_is_no_longer_new_is_refused():
    plan = ds.TimeHoldout("time", DATES, new_groups=True).plan(in_pieces(LOG), groups="user")
    early = LOG.assign(time=LOG.time.where(LOG.user < LOG.user.max(), LOG.time.min()))
    with pytest.raises(ds.SplitError, match="have earlier rows"):
        plan.assign(in_pieces(early)).compute()


@pytest.mark.parametrize(
    "parts", ["train,test=2025-10-27", "train=,test=20251027", "train=.7,test=.3"]
)
def test_from_the_command_line(parts, tmp_path):
    source = write_files(LOG, tmp_path / "log", 3)
    options = f"--method time-holdout --time time --gap 2D --parts {parts}".split()
    cli("split", source, tmp_path / "out", *options)
    given = {"train": 0.7, "test": 0.3} if "." in parts else {"train": None, "test": OCTOBER}
    for name, rows in parts_of(ds.TimeHoldout("time", given, gap="2D"), LOG).items():
        assert dd.read_parquet(tmp_path / f"out/fold={name}").row.compute().tolist() == rows
