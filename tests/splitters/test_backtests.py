"""Windows with a step or as many as fit, and times that are plain numbers."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import dasksplit as ds
from tests.helpers import as_lists

START = pd.Timestamp("2025-01-01")
STEPS = np.random.default_rng(0).permutation(np.arange(100).repeat(2))
FRAME = pd.DataFrame(
    {"step": STEPS, "day": START + pd.to_timedelta(STEPS, "D"), "user": range(200)}
)


def rows(mask):
    return np.flatnonzero(mask).tolist()


def by_hand(test_size, step, gap, least, most):
    splits, end = [], 99
    while (train_end := end - test_size - gap) >= least:
        train = (train_end >= STEPS) & (train_end - most < STEPS)
        splits.insert(0, (rows(train), rows((end - test_size < STEPS) & (end >= STEPS))))
        end -= step
    return splits


@pytest.mark.parametrize("sizes", [(7, 7, 0, 30, 999), (14, 5, 2, 20, 40), (3, 10, 1, 5, 999)])
def test_as_many_windows_as_fit(sizes):
    names, wanted = (
        ("test_size", "step", "gap", "min_train_size", "max_train_size"),
        by_hand(*sizes),
    )
    in_days = ds.TimeWindowSplit(
        "day", None, **{n: f"{s}D" for n, s in zip(names, sizes, strict=True)}
    )
    in_steps = ds.TimeWindowSplit("step", None, **dict(zip(names, sizes, strict=True)))
    assert as_lists(in_days.split(FRAME)) == as_lists(in_steps.split(FRAME)) == wanted
    assert (
        in_days.get_n_splits(FRAME)
        == in_steps.get_n_splits(dd.from_pandas(FRAME, 3))
        == len(wanted)
    )
    tenths = ds.TimeWindowSplit(
        "step", None, **{n: s / 10 for n, s in zip(names, sizes, strict=True)}
    )
    assert as_lists(tenths.split(FRAME.assign(step=(STEPS - 50) / 10))) == wanted


def test_periods_with_a_step_and_a_gap_in_days():
    splitter = ds.TimeWindowSplit("day", None, period="M", test_size=2, step=1, gap="3D")
    day = FRAME.day
    assert as_lists(splitter.split(FRAME)) == [
        (rows(day < "2025-01-29"), rows(day.dt.month.isin([2, 3]))),
        (rows(day < "2025-02-26"), rows(day.dt.month.isin([3, 4]))),
    ]
    assert ds.TimeWindowSplit("day", None, period="M", min_train_size=2).get_n_splits(FRAME) == 2


@pytest.mark.parametrize("first", [0, -70, 1_700_000_000_000_000_001])
@pytest.mark.parametrize(
    "make",
    [
        lambda at, long: ds.TimeWindowSplit("t", 3),
        lambda at, long: ds.TimeWindowSplit("t", 2, test_size=long(9), end=at(80), label_end="e"),
        lambda at, long: ds.TimeHoldout("t", {"train": at(5), "test": at(71)}, gap=long(3)),
        lambda at, long: ds.TimeHoldout("t", {"train": 0.7, "test": 0.3}, label_end="e"),
        lambda at, long: ds.PurgedKFold("t", 4, label_end="e", embargo=long(2)),
    ],
)
def test_numbers_split_as_the_same_days_do(make, first):
    days = pd.DataFrame({"t": FRAME.day, "e": FRAME.day + pd.Timedelta("4D")})
    numbers = pd.DataFrame({"t": STEPS + first, "e": STEPS + first + 4})
    wanted = as_lists(make(lambda n: START + pd.Timedelta(days=n), "{}D".format).split(days))
    splitter = make(lambda n: n + first, int)
    assert as_lists(splitter.split(numbers)) == wanted
    assert ds.audit(splitter.plan(dd.from_pandas(numbers, 4)).split(numbers))


def test_the_audit_finds_a_row_in_a_numeric_embargo():
    plan = ds.PurgedKFold("step", 2, embargo=3).plan(FRAME)
    train, test = plan.split(FRAME)[0]
    sides = {"train": train.assign(step=train.step - 1), "test": test}
    splits = plan.split(FRAME)[:1]
    splits._make = lambda _: ds.Split(**sides)
    assert ds.audit(splits)["split=0"].label_overlaps == [
        {"sides": ["train", "test"], "from": "0", "to": "52", "rows": 2}
    ]


def test_integers_that_look_like_dates_are_dates():
    frame = pd.DataFrame({"t": FRAME.day.dt.strftime("%Y%m%d").astype(int)})
    for start in ("2025-03-01", "20250301", 20250301):
        holdout = ds.TimeHoldout("t", {"train": None, "test": start}, gap="7D")
        ((train, test),) = as_lists(holdout.split(frame))
        assert (train, test) == (rows(FRAME.day < "2025-02-22"), rows(FRAME.day >= "2025-03-01"))
    with pytest.raises(ds.SplitError, match="convert them to floats"):
        ds.PurgedKFold("t", 4, embargo=5).plan(frame)
    assert ds.PurgedKFold("t", 4, embargo=5).plan(frame.astype(float)).n_splits == 4


def test_a_short_float_is_the_number_that_it_prints_as():
    frame = pd.DataFrame({"t": (np.arange(60) / 10).astype("float32")})
    ((train, _),) = as_lists(ds.TimeHoldout("t", {"train": None, "test": 4.7}).split(frame))
    assert train == list(range(47))


def test_as_many_windows_as_fit_skips_the_empty_ones():
    frame = FRAME[FRAME.day.dt.day_of_week < 5].assign(end=FRAME.day + pd.Timedelta("5D"))
    splitter = ds.TimeWindowSplit("day", None, test_size="1D", label_end="end")
    tested = [set(frame.day.iloc[test]) for _, test in splitter.split(frame)]
    assert tested == [{day} for day in sorted(set(frame.day[frame.step > 5]))]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"time": "day", "n_splits": None}, "needs their length"),
        (
            {"time": "day", "n_splits": 5, "test_size": "9D", "min_train_size": "70D"},
            "Only 3 windows",
        ),
        ({"time": "step", "n_splits": None, "test_size": 5, "step": 1e-4}, "More than 10,000"),
        ({"time": "step", "min_train_size": 9, "max_train_size": 8}, "longer than max_train_size"),
        ({"time": "step", "test_size": "7D"}, "give numbers for all"),
        ({"time": "day", "test_size": 7}, "needs a column of numbers"),
        ({"time": "step", "step": 0}, "must be a positive number"),
    ],
)
def test_refusals(arguments, message):
    with pytest.raises(ds.SplitError, match=message):
        ds.TimeWindowSplit(**arguments).plan(FRAME)
