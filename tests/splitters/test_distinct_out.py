"""Hold out each group's last baskets, or random items."""

from math import ceil

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import dasksplit as ds
from dasksplit._engine import buckets
from tests.helpers import write_files

SIZES = [(1, 1), (3, 2), (0.25, 1), ({"validation": 1, "test": 0.5}, 2), (2, 0)]


@pytest.fixture(scope="module")
def frame():
    rng, rows = np.random.default_rng(0), 2000
    user = (rng.random(rows) ** 3 * 150).astype(int)
    return pd.DataFrame({"user": user, "day": rng.integers(12, size=rows), "row": range(rows)})


@pytest.fixture(scope="module")
def df(frame, tmp_path_factory):
    return dd.read_parquet(write_files(frame, tmp_path_factory.mktemp("baskets"), 12))


def parts_by_hand(count, n, min_train):
    """Name the part of each of a group's distinct values, the earliest first."""
    sizes = n if isinstance(n, dict) else {"test": n}
    held = [
        name
        for name, size in sizes.items()
        for _ in range(ceil(size * count) if size < 1 else size)
    ]
    held = held[-count:] if max(count - len(held), 0) >= min_train else []
    return ["train"] * (count - len(held)) + held


@pytest.mark.parametrize(("n", "min_train"), SIZES)
def test_the_last_baskets(n, min_train, frame, df, monkeypatch):
    monkeypatch.setattr(buckets, "_BYTES_IN_MEMORY", 10_000)
    plan = ds.LeaveLastOut("day", n, min_train=min_train, distinct=True).plan(df, groups="user")
    marked = plan.assign(frame)
    for _, rows in marked.groupby("user"):
        days = sorted(set(rows.day))
        wanted = dict(zip(days, parts_by_hand(len(days), n, min_train), strict=True))
        assert rows.fold.tolist() == rows.day.map(wanted).tolist()
    assert plan.summary().test_rows[0] == (marked.fold == "test").sum()


@pytest.mark.parametrize(("n", "min_train"), SIZES)
def test_random_items(n, min_train, frame, df):
    splitter = ds.LeaveRandomOut("day", n, min_train=min_train, random_state=0)
    marked = splitter.plan(df, groups="user").assign(frame)
    for _, rows in marked.drop_duplicates(["user", "day", "fold"]).groupby("user"):
        assert sorted(rows.fold) == sorted(parts_by_hand(rows.day.nunique(), n, min_train))
    assert marked.equals(splitter.plan(frame[::-1], groups="user").assign(frame))


def test_each_item_is_equally_likely_and_the_seed_matters():
    frame = pd.DataFrame({"user": np.arange(4000).repeat(4), "item": list("abcd") * 4000})
    tests = [
        ds.LeaveRandomOut("item", random_state=seed).plan(frame, groups="user").split(frame)[0].test
        for seed in (0, 1)
    ]
    assert tests[0].item.value_counts().between(900, 1100).all()
    assert 900 < tests[0].index.isin(tests[1].index).sum() < 1100


def test_null_items_follow_missing(frame):
    frame, splitter = frame.assign(day=frame.day.mask(frame.row < 9)), ds.LeaveRandomOut("day")
    with pytest.raises(ds.SplitError, match="9 rows"):
        splitter.plan(frame, groups="user")
    for missing, rows in (("drop", 1991), ("group", 2000)):
        plan = splitter.plan(frame, groups="user", missing=missing)
        assert len(plan.assign(frame)) == rows and ds.audit(plan.split(frame))


def test_the_audit_finds_a_pair_on_two_sides(frame):
    splits = ds.LeaveRandomOut("day", random_state=0).plan(frame, groups="user").split(frame)
    train, test = splits[0]
    splits._make = lambda _: ds.Split(pd.concat([train, test[:1].assign(row=-1)]), test)
    assert ds.audit(splits)["split=0"].shared_groups == 1
