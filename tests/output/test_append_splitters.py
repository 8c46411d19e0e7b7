"""Appends by time and by linked groups, against the rule worked out in pandas."""

import warnings

import dask.dataframe as dd
import duckdb
import pandas as pd
import pytest

import dasksplit as ds
from tests.helpers import cli, tree, write_files

START = pd.Timestamp("2025-01-01")


@pytest.fixture
def log():
    """Four rows a day. Users come and go, and two share each device."""
    row = pd.Series(range(480))
    time = START + pd.to_timedelta(row * 6, "h")
    user = row // 40 * 4 + row % 7
    return pd.DataFrame({"row": row, "time": time, "user": user, "device": user // 2})


@pytest.fixture(params=[ds.open_dataset, dd.read_parquet])
def saved(request, tmp_path):
    return lambda frame, name: request.param(write_files(frame, tmp_path / name, 2))


def written(out):
    return duckdb.sql(f"from '{out}/**/*.parquet' order by row").df()


def first_write(splitter, data, out, **keys):
    splitter.plan(data, **keys).write(data, out)
    return ds.load_plan(out)


def test_late_and_newer_rows_join_the_parts_of_their_dates(log, saved, tmp_path):
    out, first = tmp_path / "out", (log.row < 360) & (log.row % 5 > 0)
    splitter = ds.TimeHoldout("time", {"train": None, "test": "2025-03-01"}, gap="2D")
    plan = first_write(splitter, saved(log[first], "first"), out)
    plan.write(saved(log[~first], "second"), out, append=True)

    expected = {"train": log[log.time < "2025-02-27"], "test": log[log.time >= "2025-03-01"]}
    found = written(out)
    for part, rows in expected.items():
        assert found.row[found.fold == part].tolist() == rows.row.tolist()
    sizes = ds.load_plan(out).summary()[["train_rows", "test_rows"]]
    assert sizes.iloc[0].tolist() == list(map(len, expected.values()))
    cli("audit", out)


def test_only_groups_that_never_trained_join_the_test_part(log, saved, tmp_path):
    out, starts = tmp_path / "out", {"train": None, "test": "2025-03-01"}
    splitter = ds.TimeHoldout("time", starts, new_groups=True)
    plan = first_write(splitter, saved(log[:360], "first"), out, groups="user")
    newer = log[360:].assign(user=log.user.where(log.row % 4 > 0, 0))
    plan.write(saved(newer, "second"), out, append=True)

    found, every = written(out), pd.concat([log[:360], newer])
    known = every.user[every.time < "2025-03-01"]
    assert found.row[found.fold == "test"].tolist() == every.row[~every.user.isin(known)].tolist()
    cli("audit", out)

    # Its user has been tested as a new one, in the first write or in the append.
    for at, user in enumerate([log.user[359], newer.user[479]]):
        before, early = tree(out), log[:8].assign(user=user, row=log.row + 1000)
        with pytest.raises(ds.SplitError, match="takes for new"):
            plan.write(saved(early, f"early-{at}"), out, append=True)
        assert tree(out) == before


def test_windows_take_late_rows_and_tell_of_newer_ones(log, saved, tmp_path):
    out, first = tmp_path / "out", (log.time < "2025-04-01") & (log.row % 5 > 0)
    plan = first_write(ds.TimeWindowSplit("time", 2, period="M"), saved(log[first], "first"), out)
    before, second = tree(out), saved(log[~first], "second")
    with pytest.raises(ds.SplitError, match=r'120 rows are newer.*unseen="drop"'):
        plan.write(second, out, append=True)
    assert tree(out) == before
    with pytest.warns(ds.SplitWarning, match="120 rows are newer"):
        plan.write(second, out, append=True, unseen="drop")
    assert ds.load_plan(out).to_dict()["dropped_rows"] == 120

    found, month = written(out), log.time.dt.month
    for split, tested in enumerate([2, 3]):
        sides = found[found.split == split].groupby("fold").row.agg(list)
        assert sides["train"] == log.row[month < tested].tolist()
        assert sides["test"] == log.row[month == tested].tolist()
    assert ds.load_plan(out).summary().test_rows.tolist() == [28 * 4, 31 * 4]
    cli("audit", out)


def test_windows_of_new_groups_take_late_rows(log, saved, tmp_path):
    out, late = tmp_path / "out", log.user % 3 == 1
    splitter = ds.TimeWindowSplit("time", 2, period="M", new_groups=True)
    plan = first_write(splitter, saved(log[~late], "first"), out, groups="user")
    for at in (0, 1):
        plan.write(saved(log[late & (log.user % 2 == at)], f"late-{at}"), out, append=True)

    found, month = written(out).query("fold == 'test'"), log.time.dt.month
    first_month = month.groupby(log.user).transform("min")
    for split, tested in enumerate([3, 4]):
        expected = log.row[(month == tested) & (first_month == tested)]
        assert found.row[found.split == split].tolist() == expected.tolist()
    cli("audit", out)


def test_purged_folds_stay_purged(log, saved, tmp_path):
    out, log = tmp_path / "out", log.assign(settled=log.time + pd.Timedelta("3D"))
    splitter = ds.PurgedKFold("time", 3, label_end="settled", embargo="1D")
    plan = first_write(splitter, saved(log[:360], "first"), out)
    plan.write(saved(log[360:], "second"), out, append=True)

    found = written(out)
    assert found.row[found.fold == "test"].tolist() == log.row.tolist()
    for _, rows in found.groupby("split"):
        train, test = rows[rows.fold == "train"], rows[rows.fold == "test"]
        after = train.time > test.settled.max() + pd.Timedelta("1D")
        assert ((train.settled < test.time.min()) | after).all()
    cli("audit", out)


def test_the_last_rows_cannot_be_appended_to(log, saved, tmp_path):
    out = tmp_path / "out"
    plan = first_write(ds.LeaveLastOut("time"), saved(log[:360], "first"), out, groups="user")
    before = tree(out)
    for unseen in ("error", "drop"):
        with pytest.raises(ds.SplitError, match="new rows change which those are"):
            plan.write(saved(log[360:], "second"), out, append=True, unseen=unseen)
    assert tree(out) == before


@pytest.mark.parametrize(
    "splitter",
    [ds.GroupKFold(3), ds.Holdout({"a": 0.5, "b": 0.5}, random_state=0)],
    ids=["k-fold", "holdout"],
)
def test_linked_groups_stay_whole(splitter, log, saved, tmp_path):
    out, groups = tmp_path / "out", ds.linked("user", "device")
    plan = first_write(splitter, saved(log[:240], "first"), out, groups=groups)
    # New users on known devices, and users and devices that are both new.
    newer = log[240:].assign(device=log.device.where(log.user % 4 > 0, 0), user=log.user + 100)
    newer = newer.assign(device=newer.device.where(newer.device == 0, newer.device + 100))
    plan.write(saved(newer, "second"), out, append=True)

    found = written(out)
    assert found.row.tolist() == log.row.tolist()
    assert found.groupby("user").fold.nunique().max() == 1
    assert found.groupby("device").fold.nunique().max() == 1
    cli("audit", out)

    one, other = found.drop_duplicates("fold").index[:2]
    bridge = log[:2].assign(user=found.user[one], device=found.device[other], row=[1000, 1001])
    before = tree(out)
    with pytest.raises(ds.SplitError, match="fold"):
        plan.write(saved(bridge, "bridge"), out, append=True)
    assert tree(out) == before


def test_moved_shares_are_told(log, saved, tmp_path):
    out, splitter = tmp_path / "out", ds.TimeHoldout("time", {"train": 0.9, "test": 0.1})
    plan = first_write(splitter, saved(log[:300], "first"), out)
    with warnings.catch_warnings():
        warnings.simplefilter("error", ds.SplitWarning)
        plan.write(saved(log[300:310], "few"), out, append=True)
    with pytest.warns(ds.SplitWarning, match=r"train has 56% \(was 90%\)"):
        plan.write(saved(log[310:], "many"), out, append=True)


@pytest.fixture
def bridged():
    """Users 0 and 1 are in different folds. Rows 100 to 102 would join them, and the rest not."""
    first = pd.DataFrame({"row": range(4), "user": [0, 0, 1, 1], "device": [10, 10, 11, 11]})
    rows = [(100, 0, 11), (101, 1, 12), (102, 2, 11), (4, 0, 12), (5, 0, 12), (6, 3, 13)]
    rows += [(7, 2, 10), (8, 2, 10)]
    return first, pd.DataFrame(rows, columns=first.columns)


def test_rows_that_would_link_two_folds_can_be_dropped(bridged, saved, tmp_path, scheduler):
    out, first, second = tmp_path / "out", saved(bridged[0], "first"), saved(bridged[1], "second")
    plan = first_write(ds.GroupKFold(2), first, out, groups=ds.linked("user", "device"))
    with pytest.raises(ds.SplitError, match='conflicts="drop"'):
        plan.write(second, out, append=True)
    with pytest.warns(ds.SplitWarning, match="Left out 3 rows that would link two folds"):
        plan.write(second, out, append=True, conflicts="drop")
    with pytest.warns(ds.SplitWarning, match="Nothing was appended"):
        plan.write(second, out, append=True, conflicts="drop")
    with pytest.raises(ds.SplitError, match='conflicts="drop"'):
        plan.write(second, out, append=True)

    found, shown = written(out), ds.load_plan(out).to_dict()
    assert found.row.tolist() == list(range(9))
    assert [found.groupby(key).fold.nunique().max() for key in ("user", "device")] == [1, 1]
    assert shown["dropped_rows"] == 3
    assert ds.load_plan(out).summary().test_rows.tolist() == found.groupby("fold").size().tolist()


def test_conflicts_are_dropped_wherever_a_plan_applies(bridged, tmp_path):
    first, every = dd.from_pandas(bridged[0], 2), pd.concat(bridged, ignore_index=True)
    lazy = dd.from_pandas(every, 3)
    plan = ds.GroupKFold(2).plan(first, groups=ds.linked("user", "device"))
    plan = plan.extend(lazy, conflicts="drop")
    assert plan.summary().test_rows.sum() == 9
    with pytest.raises(ds.SplitError, match='conflicts="drop"'):
        plan.assign(every)
    assert sorted(plan.assign(every, conflicts="drop").row) == list(range(9))
    sides = plan.split(lazy, conflicts="drop")[0]
    assert sorted(dd.concat(list(sides)).row.compute()) == list(range(9))
    plan.save(tmp_path / "plan")
    source = write_files(every, tmp_path / "every", 2)
    cli("split", source, tmp_path / "out", "--plan", tmp_path / "plan", "--conflicts", "drop")
    assert written(tmp_path / "out").row.tolist() == list(range(9))
