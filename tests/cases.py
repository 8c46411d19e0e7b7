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
    "purged-kfold": (ds.PurgedKFold("time", 3, embargo="2D"), {}),
}
TOO_MANY_TO_WRITE = ("leave-one-out", "leave-p-out")
