import itertools

import numpy as np
import pandas as pd
import pytest

import dasksplit as ds
from tests.splitters.time_data import in_pieces, make_log, rows_where, splits_of

LOG = make_log()


@pytest.mark.parametrize("n_test_folds", [1, 2])
@pytest.mark.parametrize("purge", [False, True])
def test_splits_equal_plain_filters(n_test_folds, purge):
    more = {"label_end": "end", "embargo": "36h"} if purge else {}
    cv = ds.PurgedKFold("time", 4, n_test_folds=n_test_folds, **more)
    time, end = LOG.time, LOG.end if purge else LOG.time
    rows = LOG.groupby("time").size().cumsum()
    lasts = [(rows - len(LOG) * quarter / 4).abs().idxmin() for quarter in (1, 2, 3)]
    span = sum(time > last for last in lasts)
    expected = []
    for tested in itertools.combinations(range(4), n_test_folds):
        trains = True
        for inside in (span == at for at in tested):
            free = end[inside].max() + pd.Timedelta(hours=36 * purge)
            trains &= (end < time[inside].min()) | (time > free)
        expected.append(rows_where(LOG, trains, span.isin(tested)))
    assert splits_of(cv, LOG) == expected
    assert cv.get_n_splits() == len(expected)


@pytest.mark.parametrize("rows", [[1, 1, 50, 1, 1], [50, 1, 1, 1, 1], [1, 1, 1, 1, 50]])
def test_a_crowded_timestamp_leaves_no_span_empty(rows):
    frame = pd.DataFrame({"time": pd.date_range("2025-01-01", periods=5).repeat(rows)})
    assert [len(test) for _, test in ds.PurgedKFold("time", 5).split(frame)] == rows
    with pytest.raises(ds.SplitError, match=r"5 distinct times.*2025-01-05"):
        next(ds.PurgedKFold("time", 6).split(frame))


def test_nanoseconds_tell_rows_apart():
    frame = pd.DataFrame({"time": np.arange(9).astype("M8[ns]")})
    assert [len(test) for _, test in ds.PurgedKFold("time", 3).split(frame)] == [3, 3, 3]


def test_labels_longer_than_planned_are_refused():
    plan = ds.PurgedKFold("time", 3, label_end="end").plan(in_pieces(LOG))
    with pytest.raises(ds.SplitError, match="not purged"):
        plan.split(in_pieces(LOG.assign(end=LOG.end + pd.Timedelta("9D"))))[0].train.compute()


def test_refusals():
    with pytest.raises(ds.SplitError, match=r"no train rows.*runs from"):
        next(ds.PurgedKFold("time", 2, embargo="999D").split(LOG))
    with pytest.raises(ds.SplitError, match="leaves none"):
        ds.PurgedKFold("time", 3, n_test_folds=3)
    with pytest.raises(ds.SplitError, match="more than 10,000"):
        ds.PurgedKFold("time", 100, n_test_folds=50)


def test_splits_equal_skfolios():
    # From skfolio 1.12's CombinatorialPurgedCV(4, 2, purged_size=1, embargo_size=1) on 20 rows.
    expected = [
        "TTTTTTTTTT..rrrrrrrr",
        "TTTTT..rr.TTTTT..rrr",
        "TTTTT..rrrrrrr.TTTTT",
        "rrrr.TTTTTTTTTT..rrr",
        "rrrr.TTTTT..rr.TTTTT",
        "rrrrrrrrr.TTTTTTTTTT",
    ]
    days = pd.date_range("2025-01-01", periods=20)
    frame = pd.DataFrame({"time": days, "end": days + pd.Timedelta("1D")})
    cv = ds.PurgedKFold("time", 4, n_test_folds=2, label_end="end", embargo="1D")
    drawn = [
        "".join("r" if row in train else "T" if row in test else "." for row in range(20))
        for train, test in cv.split(frame)
    ]
    assert drawn == expected
