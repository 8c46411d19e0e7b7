import json

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import dasksplit as ds
from tests.helpers import cli, write_files


def lazy(*frames):
    return [dd.from_pandas(frame, npartitions=3, sort=False) for frame in frames]


def last_rows(events, by):
    ordered = events.sort_values(by)
    held = ordered.groupby("user").cumcount(ascending=False) < 2
    return ordered[~held], ordered[held]


def test_within_equals_pandas(events):
    train, test = last_rows(events.drop_duplicates(["user", "time"]), "time")
    assert not ds.audit(lazy(train, test), time="time").ok
    assert ds.audit(lazy(train, test), time="time", within="user").ok

    moved = train.sample(12, random_state=0)
    train, test = train.drop(moved.index), pd.concat([test, moved])
    ends = pd.concat([train.groupby("user").time.max(), test.groupby("user").time.min()], axis=1)
    wrong = ends.index[ends.iloc[:, 0] >= ends.iloc[:, 1]]
    report = ds.audit(lazy(train, test), time="time", within="user")
    assert (report.ok, report.misordered_groups) == (False, len(wrong))
    assert {example["key"] for example in report.order_examples} <= set(wrong)
    assert "train runs until" in repr(report)


@pytest.mark.parametrize("tie", ["row", "a", "code"])
def test_further_time_columns_break_ties(events, tie):
    monthly = events.assign(time=events.time.dt.month, code=events.row.astype(str))
    train, test = last_rows(monthly, ["time", tie])
    assert not ds.audit(lazy(train, test), time="time", within="user").ok
    assert ds.audit(lazy(train, test), time=["time", tie], within="user").ok
    assert not ds.audit(lazy(test, train), time=["time", tie], within="user").ok


def test_a_label_may_not_reach_the_first_time_of_a_later_side(events, tmp_path):
    train, test = events[events.time < "2025-02-01"], events[events.time >= "2025-02-05"]
    gap = test.time.min() - train.time.max()
    for within in (None, "all"):
        for length, ok in ((gap - pd.Timedelta("1s"), True), (gap, False)):
            sides = [side.assign(end=side.time + length, all=0) for side in (train, test)]
            assert ds.audit(lazy(*sides), time="time", label_end="end", within=within).ok == ok
    paths = [write_files(side, tmp_path / str(at), 2) for at, side in enumerate(sides)]
    printed = cli("audit", *paths, "--time", "time", "--label-end", "end", status=1)
    assert f"{test.time.min()} to {test.time.min()}" in printed
    assert "--time" in cli("audit", *paths, "--within", "user", status=2)


def test_linked_columns_are_checked_one_by_one(tmp_path):
    train = pd.DataFrame({"user": [1, 2, -1, None], "device": ["a", "b", "?", None]})
    test = pd.DataFrame({"user": [3, -1, None], "device": ["b", "c", "?"]})
    report = ds.audit(lazy(train, test), groups=ds.linked("user", "device", ignore=[-1, "?"]))
    assert (report.ok, report.shared_values) == (False, {"user": 0, "device": 1})
    assert "device = 'b': 1 in train, 1 in test" in repr(report)

    paths = [write_files(side, tmp_path / str(len(side)), 1) for side in (train, test)]
    linked = ["audit", *paths, "--linked", "user,device", "--linked-ignore", "?"]
    assert json.loads(cli(*linked, "--json", status=1))["shared_groups"] == 2
    cli(*linked, "--linked-ignore", "-1", "--linked-ignore", "b", "--missing", "drop")


def test_a_key_of_two_columns_tells_of_each(events):
    sides = events[events.y == 2], events[events.y != 2]
    report = ds.audit(sides, groups=["user", "y"])
    assert report.shared_values == {"user": len(np.intersect1d(*(s.user for s in sides))), "y": 0}
    assert "linked('user', 'y')" in report.warnings[0]


def test_outputs_planned_on_keys_that_are_no_columns(events, tmp_path):
    df = dd.from_pandas(events.set_index(events.user.rename(None)), 3)
    ds.GroupKFold(3).plan(df, groups=df.user // 10).write(df, tmp_path / "derived")
    assert "name another key" in cli("audit", tmp_path / "derived", status=2)
    cli("audit", tmp_path / "derived", "--groups", "user")
    ds.GroupKFold(3).plan(df, groups=df.index).write(df, tmp_path / "index")
    assert sum(ds.audit_output(tmp_path / "index")[""].groups.values()) == events.user.nunique()
