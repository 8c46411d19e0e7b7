import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

from dasksplit import TimeWindowSplit
from tests.helpers import rows_of
from tests.splitters.time_data import make_log, rows_where, splits_of

DAY = pd.Timedelta(days=1)


@pytest.mark.parametrize("slide", [None, 20])
@pytest.mark.parametrize("purge", [False, True])
def test_windows_equal_plain_filters(slide, purge, events):
    frame = events.assign(end=events["time"] + DAY * (events["row"] % 9))
    df = dd.from_pandas(frame, npartitions=5)
    plan = TimeWindowSplit(
        "time",
        3,
        test_size="7D",
        gap="36h",
        max_train_size=slide and f"{slide}D",
        label_end="end" if purge else None,
    ).plan(df)
    time = frame["time"]
    for split, (train, test) in enumerate(plan.split(df)):
        start = time.max() - 7 * DAY * (3 - split)
        trains = (time <= start - 1.5 * DAY) & (time > start - (1.5 + (slide or 999)) * DAY)
        trains &= (frame["end"] <= start) | (not purge)
        assert rows_of(train) == frame["row"][trains].tolist()
        assert rows_of(test) == frame["row"][(time > start) & (time <= start + 7 * DAY)].tolist()
        assert plan.summary().loc[split, ["train_rows", "test_after"]].tolist() == [
            trains.sum(),
            start,
        ]


@pytest.mark.parametrize(
    ("last_day", "size", "hours"),
    [
        ("2025-03-31", "1D", [24, 23, 24]),
        ("2025-10-27", "1D", [24, 25, 24]),
        ("2025-03-31", "24h", [24, 24, 24]),
    ],
)
def test_days_follow_the_calendar(last_day, size, hours):
    times = pd.date_range(end=f"{last_day} 23:00", periods=200, freq="h", tz="Europe/Berlin")
    splits = TimeWindowSplit("time", 3, test_size=size).split(pd.DataFrame({"time": times}))
    assert [len(test) for _, test in splits] == hours


@pytest.mark.parametrize("end", ["2025-03-31 02:30", "2025-10-27 02:30"])
def test_a_boundary_in_the_hour_that_is_skipped_or_repeated(end):
    times = pd.date_range(end=end, periods=300, freq="30min", tz="Europe/Berlin")
    (first_train, first), (_, second) = TimeWindowSplit("time", 2, test_size="1D").split(
        pd.DataFrame({"time": times})
    )
    assert np.concatenate([first_train, first, second]).tolist() == list(range(300))


@pytest.mark.parametrize("convert", [lambda t: t, lambda t: t.dt.date, lambda t: t.astype(str)])
def test_equal_times_stay_together_by_default(convert):
    days = pd.Series(pd.date_range("2025-01-01", periods=6).repeat(3))
    splits = TimeWindowSplit("time", 2).split(convert(days).to_frame("time"))
    assert [test.tolist() for _, test in splits] == [list(range(6, 12)), list(range(12, 18))]


def test_refusals(events):
    df = dd.from_pandas(events, npartitions=2)
    with pytest.raises(ValueError, match="train window of split 0 is empty"):
        TimeWindowSplit("time", 5, test_size="30D").plan(df)
    with pytest.raises(ValueError, match=r"test window of split \d+ is empty"):
        TimeWindowSplit("time", 50, test_size="1h").plan(df)
    with pytest.raises(ValueError, match="not timestamps"):
        TimeWindowSplit("row", test_size="1D").plan(df)
    with pytest.raises(ValueError, match="time zone"):
        TimeWindowSplit("time", label_end="end").plan(df.assign(end=df.time.dt.tz_localize("UTC")))
    with pytest.raises(ValueError, match="1 row has a null"):
        TimeWindowSplit("time").plan(df.assign(time=df.time.where(df.row > 0)))
    for size in (7, "7", "3M", "3m", "3MS", "-1D", "soon", "0D"):
        with pytest.raises(ValueError, match="duration"):
            TimeWindowSplit("time", test_size=size).plan(df)


@pytest.mark.parametrize(
    ("period", "size", "slide"), [("D", 9, None), ("W", 4, 30), ("M", 2, 3), ("Q", 1, None)]
)
@pytest.mark.parametrize("new_groups", [False, True])
def test_periods_equal_those_of_pandas(period, size, slide, new_groups):
    log = make_log()
    cv = TimeWindowSplit(
        "time", 2, period=period, test_size=size, gap=1, max_train_size=slide, new_groups=new_groups
    )
    number = log.time.dt.tz_localize(None).dt.to_period(period).astype("int64")
    first = number.groupby(log.user).transform("min") if new_groups else number
    expected = [
        rows_where(
            log,
            number.between(start - 1 - (slide or 999), start - 2),
            (first >= start) & (number < start + size),
        )
        for start in number.max() + 1 - size * np.array([2, 1])
    ]
    assert splits_of(cv, log, groups="user" if new_groups else None) == expected


@pytest.mark.parametrize("sizes", [{"period": "M"}, {"test_size": "14D"}])
def test_an_end_fixes_the_windows_as_data_grows(sizes):
    log, cv = make_log(), TimeWindowSplit("time", 3, end="2025-06-30", **sizes)
    splits = splits_of(cv, log)
    assert splits == splits_of(cv, log[log.time < "2025-08-11"])
    last = log.time[splits[-1][1]].max()
    assert (
        last
        == log.time[log.time <= ("2025-06-30 23:59" if "period" in sizes else "2025-06-30")].max()
    )


def test_bad_periods_and_ends():
    with pytest.raises(ValueError, match="period must be one of"):
        TimeWindowSplit("time", period="month")
    with pytest.raises(ValueError, match="sizes count periods"):
        TimeWindowSplit("time", period="M", test_size="7D")
    with pytest.raises(ValueError, match=r"too early.*runs from"):
        next(TimeWindowSplit("time", end="2001-01-01").split(make_log()))
