import numpy as np
import pandas as pd
import pytest

import dasksplit as ds
from dasksplit._solvers import latest
from dasksplit._splitters import cutoffs
from tests.helpers import cli
from tests.splitters.time_data import in_pieces, make_log, parts_of, rows_where

LOG = make_log().assign(user=lambda f: f.user // 3, tag=lambda f: (f.row * 7 % 5).astype(str))
LOG["time"] = LOG.time.dt.tz_convert("UTC").dt.floor("5D")


@pytest.fixture(params=["at once", "in passes"])
def little_memory(request, monkeypatch):
    if request.param == "in passes":
        monkeypatch.setattr(cutoffs, "ROWS_KEPT", 0)
        monkeypatch.setattr(latest, "_FEW_ROWS", 0)
        monkeypatch.setattr(latest, "_RANKED_AT_ONCE", 64)


def expected_parts(frame, time, tenths_or_counts, min_train):
    """Counts are positive; a negative number is that many tenths of the group."""
    by_user = frame.groupby(time).ngroup().groupby(frame.user)
    order, size = by_user.obj, by_user.transform("size")
    part, held = pd.Series(0, frame.index), pd.Series(False, frame.index)
    for n in reversed(tenths_or_counts):
        rank = order.mask(held).groupby(frame.user).rank(method="min", ascending=False)
        held |= rank <= (n if n > 0 else -(n * size // 10))
        part += held
    part[(part == 0).groupby(frame.user).transform("sum") < min_train] = 0
    return rows_where(frame, *(part == at for at in range(len(tenths_or_counts) + 1)))


@pytest.mark.parametrize("time", [["time"], ["time", "tag"], ["row"]])
@pytest.mark.parametrize(
    ("n", "sizes", "min_train"),
    [
        (1, [1], 1),
        (9, [9], 0),
        (0.3, [-3], 1),
        ({"validation": 1, "test": 1}, [1, 1], 12),
        ({"validation": 0.4, "test": 2}, [-4, 2], 1),
    ],
)
def test_parts_equal_ranks_in_pandas(time, n, sizes, min_train, little_memory):
    cv, df = ds.LeaveLastOut(time, n, min_train=min_train), in_pieces(LOG)
    plan = cv.plan(df, groups="user")
    found = plan.assign(df).compute()
    parts = rows_where(found, *(found.fold == name for name in found.fold.cat.categories))
    assert parts == expected_parts(LOG, time, sizes, min_train)
    assert [fold["rows"] for fold in plan.to_dict()["folds"]] == list(map(len, parts))


@pytest.mark.parametrize("values", [np.arange(40).astype("M8[ns]"), np.linspace(-1, 1, 40)])
def test_nanoseconds_and_floats_tell_rows_apart(values, little_memory):
    _, test = next(ds.LeaveLastOut("t", 0.5).split(pd.DataFrame({"t": values}), groups=[0, 1] * 20))
    assert test.tolist() == list(range(20, 40))


def test_nulls_are_dropped_only_if_asked():
    frame = LOG.assign(time=LOG.time.where((LOG.row % 9 > 0) & (LOG.user != 5)))
    with pytest.raises(ds.SplitError, match="null in 'time'"):
        ds.LeaveLastOut("time").plan(in_pieces(frame), groups="user")
    parts = parts_of(ds.LeaveLastOut("time", 0.2), frame, groups="user", missing="drop")
    assert list(parts.values()) == expected_parts(frame.dropna(), ["time"], [-2], 1)


def test_numbers_in_csv_are_ordered_as_numbers(tmp_path):
    (tmp_path / "log.csv").write_text(
        "u,day,seq\na,2025-01-02,10\na,2025-01-02,9\na,2025-01-01,99\n"
    )
    options = "--method leave-last-out --groups u --time day --time seq --n validation=1,test=1"
    cli("split", tmp_path / "log.csv", tmp_path / "out", *options.split())
    files = [next((tmp_path / f"out/fold={name}").glob("*.csv")) for name in ("validation", "test")]
    assert [pd.read_csv(file).seq.tolist() for file in files] == [[9], [10]]


def test_a_saved_plan_refuses_times_of_another_kind():
    plan = ds.LeaveLastOut("time").plan(in_pieces(LOG), groups="user")
    for time in (LOG.time.dt.tz_localize(None), LOG.row):
        with pytest.raises(ds.SplitError, match="type that it was planned with"):
            plan.assign(in_pieces(LOG.assign(time=time))).compute()


def test_refusals():
    with pytest.raises(ds.SplitError, match=r"'test' is empty.*runs from 2024"):
        ds.LeaveLastOut("time", 500).plan(in_pieces(LOG), groups="user")
    with pytest.raises(ds.SplitError, match="'test' is empty"):
        next(ds.LeaveLastOut("t").split(pd.DataFrame({"t": [1, 1]}), groups=[0, 0]))
    for n in (0, 1.0, -1, True, "2", {}, {"train": 1}, {"test": 0}):
        with pytest.raises(ds.SplitError, match="n must"):
            ds.LeaveLastOut("time", n)


@pytest.mark.parametrize("n", [1, 2, 4])
def test_long_histories_are_thinned_to_the_same_cutoffs(n):
    rng = np.random.default_rng(n)
    users, steps = rng.zipf(1.5, 40_000) % 500, rng.integers(0, 3_000, 40_000)
    frame = pd.DataFrame({"row": np.arange(40_000), "user": users, "step": steps})
    parts = parts_of(ds.LeaveLastOut("step", n), frame, groups="user")
    assert list(parts.values()) == expected_parts(frame, ["step"], [n], 1)
