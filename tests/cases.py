"""One set-up of every splitter, for the tests that hold for all."""

import dasksplit as ds

# Each is a splitter with the arguments of its `plan`, on the `events` fixture.
CASES = {
    "group-kfold": (ds.GroupKFold(3), {"groups": "user"}),
    "group-kfold-shuffled": (ds.GroupKFold(3, shuffle=True, random_state=0), {"groups": "name"}),
    "repeated-group-kfold": (ds.RepeatedGroupKFold(2, 2, 0), {"groups": "user"}),
    "stratified-group-kfold": (ds.StratifiedGroupKFold(3), {"groups": "user", "y": "y"}),
    "group-shuffle-split": (
        ds.GroupShuffleSplit(2, train_size=0.5, test_size=0.2, random_state=0),
        {"groups": "user"},
    ),
    "leave-one-group-out": (ds.LeaveOneGroupOut(), {"groups": "preset"}),
    "leave-p-groups-out": (ds.LeavePGroupsOut(2), {"groups": "preset"}),
    "kfold": (ds.KFold(3), {}),
    "kfold-shuffled": (ds.KFold(3, shuffle=True, random_state=0), {}),
    "repeated-kfold-keyed": (
        ds.RepeatedKFold(n_splits=2, n_repeats=2, random_state=0, permutation="keyed"),
        {},
    ),
    "stratified-kfold": (ds.StratifiedKFold(3), {"y": "y"}),
    "stratified-kfold-bins": (
        ds.StratifiedKFold(3, shuffle=True, random_state=0, permutation="keyed", bins=4),
        {"y": "b"},
    ),
    "repeated-stratified-kfold": (
        ds.RepeatedStratifiedKFold(n_splits=2, n_repeats=2, random_state=0),
        {"y": "y"},
    ),
    "shuffle-split": (ds.ShuffleSplit(2, train_size=0.5, test_size=0.2, random_state=0), {}),
    "stratified-shuffle-split": (ds.StratifiedShuffleSplit(2, random_state=0), {"y": "y"}),
    "leave-one-out": (ds.LeaveOneOut(), {}),
    "leave-p-out": (ds.LeavePOut(2), {}),
    "time-series-split": (ds.TimeSeriesSplit(3, gap=5, max_train_size=200), {}),
    "predefined-column": (ds.PredefinedSplit("preset"), {}),
    "predefined-array": (ds.PredefinedSplit([-1, 4, 2] * 200), {}),
    "bootstrap": (ds.Bootstrap(2, random_state=0), {}),
    "group-bootstrap": (ds.GroupBootstrap(2, random_state=0), {"groups": "user"}),
    "holdout": (
        ds.Holdout({"train": 0.6, "validation": 0.2, "test": 0.2}, random_state=0),
        {"y": "y"},
    ),
    "holdout-grouped": (
        ds.Holdout({"train": 0.7, "test": 0.3}, random_state=0),
        {"groups": "name"},
    ),
    "holdout-stable": (ds.Holdout({"train": 0.7, "test": 0.3}, stable=True), {"groups": "name"}),
    "hash-kfold": (ds.HashKFold(3), {"groups": "user"}),
    "time-window-split": (ds.TimeWindowSplit("time", 2, test_size="14D", gap="1D"), {}),
    "calendar-windows": (
        ds.TimeWindowSplit("time", 2, period="W", new_groups=True),
        {"groups": "row"},
    ),
    "time-holdout": (ds.TimeHoldout("time", {"train": 0.6, "validation": 0.2, "test": 0.2}), {}),
    "holdout-last": (ds.LeaveLastOut("time", 2), {"groups": "user"}),
    "holdout-random": (ds.LeaveRandomOut("preset", random_state=0), {"groups": "user"}),
    "purged-kfold": (ds.PurgedKFold("time", 3, embargo="2D"), {}),
}
TOO_MANY_TO_WRITE = ("leave-one-out", "leave-p-out")

_LABELS, _PARTS = ds.multilabel("cat", "dog", "fox"), {"train": 0.6, "validation": 0.2, "test": 0.2}
_BUFFERED, _COLD = ds.cells("a", "b", km=150, buffer_km=20), ds.crossed("shop", "item")
_HOLDOUT = "--method holdout --sizes train=0.6,validation=0.2,test=0.2 --seed 0"
# Keys and options, each with its arguments and its command, on the columns of `with_more_columns`.
VARIANTS = {
    "flags": (
        ds.StratifiedKFold(3),
        {"y": _LABELS},
        "--method stratified-kfold --n-splits 3 --multilabel cat,dog,fox",
    ),
    "tags-grouped": (
        ds.StratifiedGroupKFold(3),
        {"y": ds.multilabel("tags"), "groups": "shop"},
        "--method stratified-group-kfold --n-splits 3 --multilabel tags --groups shop",
    ),
    "tags-holdout": (
        ds.Holdout(_PARTS, random_state=0),
        {"y": ds.multilabel("tags")},
        f"{_HOLDOUT} --multilabel tags",
    ),
    "cells": (ds.GroupKFold(3), {"groups": ds.cells("a", "b")}, "--n-splits 3 --cells a,b"),
    "buffer": (
        ds.StratifiedGroupKFold(3),
        {"y": "y", "groups": _BUFFERED},
        "--method stratified-group-kfold --n-splits 3 --y y --cells a,b --km 150 --buffer-km 20",
    ),
    "buffer-holdout": (
        ds.Holdout(_PARTS, random_state=0),
        {"groups": _BUFFERED},
        f"{_HOLDOUT} --cells a,b --km 150 --buffer-km 20",
    ),
    "crossed": (ds.GroupKFold(3), {"groups": _COLD}, "--n-splits 3 --crossed shop,item"),
    "crossed-holdout": (
        ds.Holdout(_PARTS, random_state=0),
        {"groups": _COLD},
        f"{_HOLDOUT} --crossed shop,item",
    ),
    "same-ids": (
        ds.GroupKFold(3),
        {"groups": ds.linked("shop", "other_shop", same_ids=True)},
        "--n-splits 3 --linked shop,other_shop --same-ids",
    ),
    "backtest": (
        ds.TimeWindowSplit("step", None, test_size=20, step=10, min_train_size=30, gap=2),
        {},
        "--method time-window-split --time step --n-splits all --test-size 20 --step 10 "
        "--min-train-size 30 --gap 2",
    ),
    "numbers-holdout": (
        ds.TimeHoldout("step", {"train": None, "test": 60}),
        {},
        "--method time-holdout --time step --parts train,test=60",
    ),
    "numbers-purged": (
        ds.PurgedKFold("step", 3, embargo=2.5),
        {},
        "--method purged-kfold --time step --n-splits 3 --embargo 2.5",
    ),
    "baskets": (
        ds.LeaveLastOut("step", 2, distinct=True),
        {"groups": "shop"},
        "--method leave-last-out --time step --n 2 --distinct --groups shop",
    ),
    "random-items": (
        ds.LeaveRandomOut("item", 0.3, random_state=0),
        {"groups": "shop"},
        "--method leave-random-out --item item --n 0.3 --seed 0 --groups shop",
    ),
}


def with_more_columns(events):
    """Add what `VARIANTS` reads to a pandas frame of events."""
    row = events["row"]
    flags = {"cat": row % 2 == 0, "dog": row % 7 < 2, "fox": row % 50 == 3}
    return events.assign(
        **{name: flag.astype(int) for name, flag in flags.items()},
        tags=[[name for name, flag in flags.items() if flag[at]] for at in events.index],
        shop="shop " + (row * 7 % 61).astype(str),
        other_shop="shop " + (row * 7 % 61 ^ 1).astype(str),
        item="item " + (row * row % 43).astype(str),
        step=(events["time"] - events["time"].min()).dt.days,
    )
