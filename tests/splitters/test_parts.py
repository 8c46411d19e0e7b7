"""Parts mean what they are called, and groups that are given stay whole."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import cross_val_score
from sklearn.naive_bayes import GaussianNB

import dasksplit as ds
from tests.helpers import cli, count_computes, rows_of, write_files


@pytest.fixture
def df(events_path):
    return dd.read_parquet(events_path)


@pytest.mark.parametrize(
    ("splitter", "way"),
    [
        (ds.Bootstrap(2), "GroupBootstrap"),
        (ds.TimeHoldout("time", {"train": 0.5, "test": 0.5}), "new_groups=True"),
        (ds.TimeWindowSplit("time", 2), "new_groups=True"),
        (ds.PurgedKFold("time", 2), "GroupKFold"),
    ],
)
def test_groups_that_would_be_parted_are_refused(splitter, way, df, events):
    for data in (df, events):
        with pytest.raises(ds.SplitError, match=f"does not keep groups whole.*{way}"):
            splitter.split(data, groups="user")


def test_as_in_scikit_learn_groups_are_only_warned_of(df, events):
    with pytest.warns(ds.SplitWarning, match="ignored by KFold"):
        assert ds.KFold(2).plan(df, groups="user").n_splits == 2
    with pytest.warns(ds.SplitWarning, match="ignored by Bootstrap"):
        options = {"groups": events.user, "cv": ds.Bootstrap(2, random_state=0)}
        assert len(cross_val_score(GaussianNB(), events[["a"]], events.y, **options)) == 2


def test_three_parts_need_one_that_is_called_train(df, events):
    holdout = ds.Holdout({"a": 0.1, "b": 0.8, "c": 0.1}, random_state=0)
    assert len(holdout.plan(df).parts(df)["b"]) == 480
    for data in (df, events):
        with pytest.raises(ds.SplitError, match="not known which one trains"):
            next(iter(holdout.split(data)))


@pytest.mark.parametrize(
    "sizes",
    [
        {"rest": 0.25, "training": 0.5, "end": 0.25},
        {"train": 0.5, "testing": 0.25, "validation": 0.2, "spare": 0.05},
        {"testing": 0.25, "fit": 0.75},
        {"fit": 0.75, "end": 0.25},
    ],
)
def test_names_tell_which_part_trains_and_which_tests(sizes, df):
    train, test = ds.Holdout(sizes, random_state=0).split(df)[0]
    assert (len(train), len(test)) == (600 * max(sizes.values()), 150)


def test_each_part_of_last_rows_counts_back_from_the_next():
    days = [1, 2, 3, 3, 4, 5, 5, 5, 1, 2, 3, 4, 5]
    rows = pd.DataFrame({"row": range(13), "user": [0] * 8 + [1] * 5, "day": days})
    df = dd.from_pandas(rows, 3)
    plan = ds.LeaveLastOut("day", {"validation": 2, "test": 1}).plan(df, groups="user")
    parts = {name: rows_of(part) for name, part in plan.parts(df).items()}
    assert parts == {"train": [0, 1, 8, 9], "validation": [2, 3, 4, 10, 11], "test": [5, 6, 7, 12]}


@pytest.mark.parametrize(
    "form",
    ["part", "persisted", "memory", "folder", "dataset", "copy", "read", "sorted", "small files"],
)
def test_the_same_hash_cannot_split_its_own_part(form, tmp_path):
    df = dd.from_pandas(pd.DataFrame({"user": np.arange(3000)}), 2)
    plan = ds.Holdout({"train": 0.7, "test": 0.3}, stable=True).plan(df, groups="user")
    plan.write(df, tmp_path / "out")
    part = plan.parts(df)["train"]
    part.compute().to_parquet(copy := tmp_path / "copy.parquet")
    train = {
        "part": part,
        "persisted": part.persist(),
        "memory": part.compute(),
        "folder": dd.read_parquet(tmp_path / "out/fold=train"),
        "dataset": ds.open_dataset(tmp_path / "out/fold=train"),
        "copy": ds.open_dataset(copy),
        "read": dd.read_parquet(copy),
        "sorted": dd.read_parquet(copy).sort_values("user"),
        "small files": dd.read_parquet(write_files(part.compute(), tmp_path / "small", 60)),
    }[form]
    with pytest.raises(ds.SplitError, match="Pass salt=1"):
        list(ds.HashKFold(5).split(train, groups="user"))
    assert min(len(test) for _, test in ds.HashKFold(5, salt=1).split(train, groups="user")) > 350
    if form == "copy":
        command = "split", copy, tmp_path / "inner", "--method", "hash-kfold", "--groups", "user"
        assert "--salt 1" in cli(*command, status=2)
        cli(*command, "--salt", 1)


def test_a_side_in_memory_with_few_groups_is_not_hashed_again():
    df = pd.DataFrame({"user": np.arange(30)})
    train, _ = ds.HashKFold(3).plan(df, groups="user").split(df)[0]
    for side in (train, ds.train_test_split(train, random_state=0)[0]):
        with pytest.raises(ds.SplitError, match="salt=1"):
            ds.HashKFold(3).plan(side, groups="user")
        with pytest.raises(ds.SplitError, match="salt=1"):
            next(ds.HashKFold(3).split(side, groups="user"))
    assert len(list(ds.HashKFold(3, salt=1).split(train, groups="user"))) == 3


def test_the_keys_tell_whether_renamed_or_joined_sides_can_be_hashed_again():
    df = dd.from_pandas(pd.DataFrame({"user": np.arange(3000)}), 2)
    train, test = ds.HashKFold(3).split(df, groups="user")[0]
    assert len(ds.HashKFold(3).split(dd.concat([train, test]), groups="user")[0].test) == len(test)
    with pytest.raises(ds.SplitError, match="salt=1"):
        ds.HashKFold(3).plan(train.rename(columns={"user": "id"}), groups="id")


def test_a_plan_by_hash_counts_nothing_unless_the_keys_raise_a_doubt(tmp_path):
    df = dd.read_parquet(write_files(pd.DataFrame({"user": np.arange(3000)}), tmp_path / "in", 30))
    with count_computes(calls := []):
        plan = ds.HashKFold(3).plan(df, groups="user")
    assert not calls
    plan.write(df, tmp_path / "out")  # All folds are there, though each file holds only one.
    again = dd.read_parquet(tmp_path / "out", columns=["user"])
    assert len(ds.HashKFold(3).split(again, groups="user")[0].test) == len(plan.split(df)[0].test)
