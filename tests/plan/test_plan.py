"""Laziness, projection, nesting and refusals."""

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from dask.dataframe.io.parquet.core import ParquetFunctionWrapper

import dasksplit as ds
from tests.helpers import count_computes, rows_of


@pytest.fixture
def df(many_files):
    return dd.read_parquet(many_files)


@pytest.fixture
def reads(monkeypatch):
    """Collects the columns of each read of a Parquet file."""
    seen, read = [], ParquetFunctionWrapper.__call__

    def spy(self, part):
        seen.append(frozenset(self.columns))
        return read(self, part)

    monkeypatch.setattr(ParquetFunctionWrapper, "__call__", spy)
    return seen


@pytest.mark.parametrize(
    ("splitter", "keys", "needed"),
    [
        (ds.GroupKFold(), {"groups": "user", "y": "y"}, {"user"}),
        (ds.StratifiedKFold(), {"y": "y"}, {"y"}),
        (ds.KFold(), {}, {"row", "b"}),  # These tell whether the files were rewritten.
    ],
)
def test_only_needed_columns_are_read(splitter, keys, needed, df, reads):
    plan = splitter.plan(df, **keys)
    assert reads == [needed] * 12
    reads.clear()
    plan.split(df)[0].test[["a"]].compute()
    assert reads == [needed | {"a"}] * 12
    reads.clear()
    len(plan.split(df)[0].test)
    assert set(reads) == {frozenset(needed)}
    reads.clear()
    plan.split(df)[1].train.head(1)
    assert len(reads) == 1


def test_writing_is_one_pass_and_repeats_are_one_count(df, reads, tmp_path):
    plan = ds.RepeatedStratifiedKFold(n_splits=10, n_repeats=10).plan(df, "y")
    assert (len(plan.split(df)), len(plan.summary()), len(reads)) == (100, 100, 12)
    plan = ds.GroupKFold().plan(df, groups="user")
    reads.clear()
    plan.write(df, tmp_path / "out")
    assert len(reads) == 12


@pytest.mark.parametrize("splitter", [ds.GroupKFold(), ds.KFold(shuffle=True)], ids=repr)
def test_features_and_label_have_the_same_partitions(splitter, df, scheduler):
    train = splitter.split(df, groups="user" if "Group" in repr(splitter) else None)[0].train
    X = train[["row", "a", "b", "user", "y"]].to_dask_array(lengths=True)
    y = train["row"].to_dask_array(lengths=True)
    assert X.chunks[0] == y.chunks[0]
    assert X[:, 0].compute().tolist() == y.compute().tolist()


def test_index_divisions_and_types_are_kept(events):
    frame = events.assign(name=events["name"].astype("category")).set_index("time").sort_index()
    df = dd.from_pandas(frame, npartitions=5)
    test = ds.GroupKFold().split(df, groups="user")[2].test
    assert test.divisions == df.divisions
    pd.testing.assert_frame_equal(test.compute(), df.compute()[frame["row"].isin(rows_of(test))])
    assert test.index.compute().equals(test.compute().index)


@pytest.mark.parametrize(
    "inner", [ds.GroupKFold(2), ds.KFold(2, shuffle=True, random_state=0)], ids=repr
)
def test_nested_splits(inner, df, scheduler):
    outer = ds.StratifiedKFold(3, shuffle=True).split(df, "y")[0].train
    groups = "user" if "Group" in repr(inner) else None
    whole = outer.compute()
    expected = next(inner.split(whole, groups=groups))
    for side, rows in zip(inner.split(outer, groups=groups)[0], expected, strict=True):
        assert rows_of(side) == whole["row"].iloc[rows].tolist()


def test_a_hive_filter_that_prunes_partitions(events, tmp_path):
    events.to_parquet(tmp_path, partition_cols=["preset"])
    df = dd.read_parquet(tmp_path, filesystem="arrow")
    df = df[df.preset == 1]
    rows = rows_of(df)
    assert rows_of(ds.KFold(2).split(df)[1].test) == rows[(len(rows) + 1) // 2 :]


def test_the_fold_column_lines_up_with_its_frame(df):
    marked = ds.KFold(shuffle=True).plan(df).assign(df)
    assert marked["fold"].dtype == np.int8
    expected = marked[["row", "fold"]].compute().to_numpy().tolist()
    assert df.assign(fold=marked.fold)[["row", "fold"]].compute().to_numpy().tolist() == expected
    with pytest.raises(ValueError, match="index that may repeat"):
        df.assign(first=marked.fold == 0).compute()


def test_billions_of_splits_stay_lazy():
    df = dd.from_dict({"row": range(10_000)}, npartitions=3)
    plan = ds.LeavePGroupsOut(3).plan(df, groups="row")
    calls = []
    with count_computes(calls):
        splits = plan.split(df)
        assert len(splits) == 166_616_670_000
        assert "166,616,670,000 splits" in repr(plan)
        first, last = next(iter(splits)), splits[-1]
    assert not calls
    assert (rows_of(first.test), rows_of(last.test)) == ([0, 1, 2], [9997, 9998, 9999])
    with dask.config.set({"dasksplit.max-listed": 4}), pytest.warns(UserWarning, match="first 4"):
        assert plan.summary()["test_groups"].tolist() == [3] * 4
    with pytest.raises(ValueError, match="max-listed"):
        plan.write(df, "never-made")


def test_summary_counts_groups_and_classes(df):
    plan = ds.StratifiedGroupKFold(3).plan(df, "y", "user")
    for (_, row), (train, test) in zip(plan.summary().iterrows(), plan.split(df), strict=True):
        train, test = dask.compute(train, test)
        assert (row["train_rows"], row["test_groups"]) == (len(train), test["user"].nunique())
        assert row["test_class_1"] == (test["y"] == 1).sum()


def test_a_drawn_seed_is_recorded(df):
    plan = ds.GroupKFold(shuffle=True).plan(df, groups="user")
    again = ds.GroupKFold(shuffle=True, random_state=plan.seed).plan(df, groups="user")
    assert rows_of(plan.split(df)[0].test) == rows_of(again.split(df)[0].test)
    assert ds.GroupKFold().plan(df, groups="user").seed is None


def test_unseen_keys(df, events):
    plan = ds.GroupKFold().plan(df[df.user != 3], groups="user")
    with pytest.raises(ValueError, match=r"never seen, such as 3\..*unseen="):
        plan.split(df)[0].train.compute()
    kept = events["row"][events["user"] != 3].tolist()
    assert rows_of(plan.assign(df, unseen="drop")) == kept
    assert sorted(row for side in plan.split(df, unseen="drop")[0] for row in rows_of(side)) == kept


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda df: ds.GroupKFold().plan(df, groups="usr"), "no column 'usr'. Did you mean 'user'"),
        (lambda df: ds.GroupKFold().plan(df, groups="User"), "Letter case"),
        (lambda df: ds.GroupKFold(5).plan(df, groups="y"), "n_splits=5.*groups: 3"),
        (lambda df: ds.GroupKFold().plan(df[df.row < 0], groups="user"), "empty"),
        (lambda df: ds.KFold().plan(df[df.row < 0]), "empty"),
        (lambda df: ds.KFold().plan(df, missing="skip"), "missing must be"),
        (lambda df: ds.KFold().plan(df).split(df, unseen="skip"), "unseen must be"),
        (lambda df: ds.KFold().plan(df).assign(df.assign(fold=1)), "already has a column 'fold'"),
        (lambda df: ds.KFold().plan(df).assign(df, split=5), "out of range"),
        (lambda df: ds.GroupKFold().plan(df, groups="user").split(df[["a"]]), "no column 'user'"),
        (lambda df: ds.StratifiedKFold().plan(df, "a"), "continuous.*bins="),
        (lambda df: ds.StratifiedGroupKFold().plan(df, "a", "user"), "continuous"),
        (lambda df: ds.StratifiedShuffleSplit().plan(df, "a"), "only 1 member"),
        (lambda df: ds.StratifiedKFold().plan(df), "'y' parameter"),
    ],
)
def test_bad_input(call, message, df):
    with pytest.raises(ValueError, match=message):
        call(df)


@pytest.mark.parametrize("key", ["user", "name"])
def test_the_limit_on_groups_is_exact(key, df, events):
    groups = events[key].nunique()
    with dask.config.set({"dasksplit.max-groups": groups}):
        assert ds.StratifiedGroupKFold().plan(df, "y", key).summary()["test_groups"].sum() == groups
    with (
        dask.config.set({"dasksplit.max-groups": groups - 1}),
        pytest.raises(ValueError, match="max-groups"),
    ):
        ds.GroupKFold().plan(df, groups=key)


def test_other_limits(df):
    with (
        dask.config.set({"dasksplit.max-classes": 20}),
        pytest.raises(ValueError, match="max-classes"),
    ):
        ds.StratifiedKFold().plan(df, "user")
    with (
        dask.config.set({"dasksplit.max-table-size": "1kB"}),
        pytest.raises(ValueError, match="keyed"),
    ):
        ds.ShuffleSplit().plan(df)


def test_folds_are_never_matched_by_a_repeating_index(df, many_files):
    plan = ds.GroupKFold(3).plan(df, groups="user")
    dropping = ds.GroupKFold(3).plan(df, groups="user", missing="drop").assign(df)
    for combined in (
        df.assign(fold=dropping.fold),
        df[dropping.fold == 0],
        df.assign(fold=plan.assign(df, unseen="drop").fold),
        df.persist().assign(fold=plan.assign(df).fold),
    ):
        with pytest.raises(ValueError, match="index that may repeat"):
            combined.compute()
    assert (dropping.row - dropping.row.shift(1)).compute().tolist()[1:] == [1] * 599


def test_a_wrong_kind_of_argument_is_named():
    df = dd.from_dict({"row": range(6)}, npartitions=2)
    plan = ds.KFold(2).plan(df)
    with pytest.raises(TypeError, match="column must"):
        plan.assign(df, column=["a"])
    with pytest.raises(TypeError, match="split must"):
        plan.assign(df, split="a")
    with pytest.raises(TypeError, match=r"plan\.parts"):
        plan.split(df)["test"]


@pytest.mark.parametrize("groups", [None, "row"])
@pytest.mark.parametrize(
    ("categories", "names"),
    [
        ([2, 0, 1], ["2", "0", "1"]),
        (["low", "mid", "high"], ["low", "mid", "high"]),
        (pd.IntervalIndex.from_breaks([0, 5, 10, 20]), ["(0, 5]", "(5, 10]", "(10, 20]"]),
        (pd.period_range("2025-01", periods=3, freq="M")[::-1], ["2025-03", "2025-02", "2025-01"]),
    ],
)
def test_a_summary_lists_classes_in_the_order_of_their_categories(categories, names, groups):
    y = pd.Categorical.from_codes(np.repeat([0, 1, 2], [4, 8, 12]), categories, ordered=True)
    df = dd.from_pandas(pd.DataFrame({"row": range(24), "y": y}), npartitions=3)
    splitter = ds.StratifiedGroupKFold(2) if groups else ds.StratifiedKFold(2)
    tested = splitter.plan(df, "y", groups).summary().filter(like="test_class_").sum()
    assert list(tested.items()) == [
        (f"test_class_{name}", rows) for name, rows in zip(names, [4, 8, 12], strict=True)
    ]
