"""Frames that are more than a plain read give their own rows, in one order, or say why not."""

import pickle
import socket
import subprocess
import sys
import warnings

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from dask.dataframe.dask_expr._collection import new_collection
from dask.dataframe.dask_expr._expr import Elemwise
from dask.dataframe.io.parquet.core import ParquetFunctionWrapper
from sklearn.naive_bayes import GaussianNB

import dasksplit as ds
from tests.helpers import rows_of, write_files


@pytest.fixture
def df(many_files):
    return dd.read_parquet(many_files)


def merged(df):
    return df.merge(dd.from_dict({"user": range(40), "age": 1}, 3), on="user", broadcast=False)


def by_user(df):
    return ds.GroupKFold(3).split(df, groups="user")[0]


@pytest.mark.parametrize(
    "build",
    [
        lambda df: df[["row", "user"]].sample(frac=0.5, random_state=0),
        lambda df: df[["row", "user"]].random_split([0.7, 0.3], random_state=0)[0],
        lambda df: df[["row", "user"]].map_partitions(lambda part: part.iloc[::7]),
        lambda df: df.repartition(partition_size="2kB")[["row", "user"]],
        lambda df: df[df.a > df.a.mean()].repartition(partition_size="20kB"),
    ],
)
def test_the_sides_add_up_to_the_frame(build, df):
    df = build(df)
    train, test = by_user(df)
    assert sorted(rows_of(train) + rows_of(test)) == sorted(df.compute().row)


@pytest.mark.parametrize("build", [lambda df: df.set_index("y"), merged])
def test_columns_line_up_in_separate_computes(build, df):
    df = build(df.assign(twin=df.row).partitions[:4])
    with warnings.catch_warnings():
        warnings.simplefilter("error", ds.SplitWarning)
        for train, _ in (by_user(df), ds.KFold(3).split(df)[0]):
            assert train[["row", "a"]].compute().row.tolist() == train.twin.compute().tolist()


def test_a_plan_by_position_fits_a_selection_of_a_sorted_frame(df):
    df = df.sort_values("y")
    plan = ds.KFold(3).plan(df)
    assert rows_of(plan.split(df[["row"]])[1].test) == rows_of(plan.split(df)[1].test)


def test_counting_a_merge_reads_only_the_key(df, monkeypatch):
    seen, read = set(), ParquetFunctionWrapper.__call__
    spy = lambda self, part: seen.update(self.columns) or read(self, part)  # noqa: E731
    monkeypatch.setattr(ParquetFunctionWrapper, "__call__", spy)
    assert ds.GroupKFold(3).plan(merged(df), groups="user").summary().test_rows.sum() == 600
    assert seen == {"user"}


def test_a_function_that_varies_is_noticed(df):
    train, _ = by_user(df.map_partitions(lambda part: part.sample(frac=1)))
    with pytest.raises(ds.SplitError, match=r"map_partitions.*would not line up"):
        train.a.compute()
    train, _ = by_user(df.map_partitions(lambda part: part.sample(frac=0.9), meta=df.head(0)))
    with pytest.raises(ds.SplitError, match="map_partitions, and has other values"):
        train.a.compute()


def test_a_draw_from_a_merge_on_threads_is_refused(df):
    with pytest.raises(ds.SplitError, match=r"sample draws.*persist"):
        by_user(merged(df).sample(frac=0.5, random_state=0))


def test_train_test_split_after_categorize(df, events):
    df = df.categorize(columns=["name"])
    x, _, y, _ = ds.train_test_split(df[["row", "name"]], df.y, random_state=0)
    assert y.compute().tolist() == events.y[rows_of(x)].tolist()


@pytest.mark.parametrize("repeats", [False, True])
def test_a_changed_fold_column_moves_only_by_a_unique_index(repeats, events, tmp_path):
    index = pd.Index(events.row % (50 if repeats else 600), name="id")
    dd.from_pandas(events.set_axis(index), 4, sort=False).to_parquet(tmp_path)
    df = dd.read_parquet(tmp_path)
    marked = ds.GroupKFold(3).plan(df, groups="user").assign(df)
    moved = df.assign(fold=marked.fold.map_partitions(lambda part: part))
    if repeats:
        with pytest.raises(ds.SplitError, match="index that may repeat"):
            moved.compute()
    else:
        assert moved.compute().sort_values("row").fold.tolist() == marked.fold.compute().tolist()


@pytest.mark.filterwarnings("ignore:Concatenating with unknown divisions")
@pytest.mark.parametrize("build", [lambda df: df, lambda df: df.sort_values("y")])
@pytest.mark.parametrize(
    "move",
    [
        lambda df, fold: df.assign(fold=fold),
        lambda df, fold: df.assign(fold=fold.persist()),
        lambda df, fold: df.assign(fold=dask.persist(fold)[0]),
        lambda df, fold: dd.concat([df, fold], axis=1),
        lambda df, fold: df.map_partitions(lambda part, f: part.assign(fold=f), fold),
    ],
)
def test_a_fold_column_lands_on_its_own_rows(build, move, events, tmp_path):
    df = build(dd.read_parquet(write_files(events, tmp_path, 4)))
    marked = ds.KFold(3, shuffle=True, random_state=0).plan(df).assign(df)
    found, expected = move(df[["row"]], marked.fold).compute(), marked.compute()
    assert sorted(zip(found.row, found.fold, strict=True)) == sorted(
        zip(expected.row, expected.fold, strict=True)
    )


@pytest.mark.parametrize("build", [lambda df: df, lambda df: df.sort_values("y")])
def test_predictions_land_on_their_own_rows(build, events, tmp_path, scheduler):
    # The only feature equals the label, so a prediction tells which row it was made for.
    goal = events.row % 7
    df = build(dd.read_parquet(write_files(events.assign(goal=goal, hint=goal), tmp_path, 4)))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ds.SplitWarning)
        predicted = ds.cross_val_predict(
            GaussianNB(), df, "goal", groups="user", features=["hint"], cv=ds.GroupKFold(2)
        )
    for column in (predicted, predicted.persist(), dask.persist(predicted)[0]):
        found = df.assign(p=column)[["row", "p"]].compute()
        assert sorted(found.row) == list(events.row)
        assert found.p.tolist() == (found.row % 7).tolist()


@pytest.mark.parametrize(("module", "name"), [(Elemwise.__module__, "Novel"), (__name__, "Abs")])
def test_an_operation_that_is_not_known_is_not_trusted(module, name, df, monkeypatch):
    # It claims to keep every row in its place, as a later Dask's or another library's may.
    members = {
        "__module__": module,
        "_parameters": ["frame"],
        "operation": staticmethod(lambda part: part.sample(frac=1)),
    }
    operation = type(name, (Elemwise,), members)
    monkeypatch.setattr(sys.modules[module], name, operation, raising=False)
    df = new_collection(operation(df.assign(**{name: 0}).expr))
    with pytest.raises(ds.SplitError, match=f"{name.lower()}.*would not line up"):
        by_user(df).train.a.compute()
    with pytest.raises(ds.SplitError, match="not what was planned"):
        ds.KFold(3).split(df)[0].train.a.compute()


@pytest.mark.parametrize("splitter", [ds.GroupKFold(3), ds.HashKFold(3)], ids=repr)
def test_a_saved_plan_by_key_on_other_orders_and_types(splitter, df, tmp_path):
    splitter.plan(df, groups="user").save(tmp_path / "plan")
    plan, expected = ds.load_plan(tmp_path / "plan"), splitter.split(df, groups="user")[0].test
    table, expected = df.compute().sample(frac=1, random_state=0), sorted(rows_of(expected))
    for dtype in ("int64", "UInt16", "float32", "category"):
        other = dd.from_pandas(table.astype({"user": dtype}), 2, sort=False)
        assert sorted(rows_of(plan.split(other)[0].test)) == expected


def test_a_table_of_numbers_refuses_text_keys(df):
    plan = ds.GroupKFold(3).plan(df, groups="user")
    with pytest.raises(ds.SplitError, match="string and int64"):
        plan.assign(df.astype({"user": str}), unseen="drop").compute()


def test_a_join_on_a_repeating_index_is_refused(df):
    marked = ds.KFold(3).plan(df).assign(df)
    with pytest.raises(ds.SplitError, match="index that may repeat"):
        df.join(marked[["fold"]]).compute()


@pytest.mark.parametrize("keys", [{"y": "y"}, {}])
def test_a_saved_plan_notices_reordered_rows_under_sorted_columns(keys, events, tmp_path):
    table = events.sort_values("y", kind="stable").assign(year=2025)[["year", "row", "y"]]
    other = table.sample(frac=1, random_state=0).sort_values("y", kind="stable")
    planned, copy, reordered = (
        dd.read_parquet(write_files(each, tmp_path / name, 4))
        for name, each in {"planned": table, "copy": table, "other": other}.items()
    )
    (ds.StratifiedKFold if keys else ds.KFold)(3).plan(planned, **keys).save(tmp_path / "plan")
    plan = ds.load_plan(tmp_path / "plan")
    assert rows_of(plan.split(copy)[0].test) == rows_of(plan.split(planned)[0].test)
    with pytest.raises(ds.SplitError, match="not what was planned"):
        plan.assign(reordered).compute()


def test_a_plan_by_position_fits_its_dataset(many_files):
    data = ds.open_dataset(many_files)
    assert rows_of(ds.KFold(2).plan(data).split(data)[0].test) == list(range(300))


def test_rows_newer_than_a_time_plan_are_counted(df, events):
    limit = pd.Timestamp("2025-03-01")
    plan = ds.TimeWindowSplit("time", 2).plan(df[df.time < limit])
    with pytest.warns(ds.SplitWarning, match=f"^{(events.time >= limit).sum()} rows are newer"):
        assert plan.split(df)[1].test.compute().time.max() < limit


@pytest.fixture(scope="module")
def many_groups():
    user = np.arange(150_000)
    return dd.from_dict({"user": user, "a": user % 7, "y": user % 7 // 4}, npartitions=4)


def test_a_large_table_works_with_any_scheduler(many_groups, client):
    test = by_user(many_groups).test
    for scheduler in ("sync", "threads", client):
        assert len(test.compute(scheduler=scheduler)) == 50_000
    assert test.a.to_dask_array().sum().compute() == test.a.sum().compute(scheduler="sync")
    assert len(pickle.loads(pickle.dumps(test))) == 50_000


@pytest.mark.slow
@pytest.mark.skipif(
    [name for _, name in socket.if_nameindex()] != ["lo"],
    reason="On two workers the boosters listen on every interface. .ci/run isolates this test.",
)
@pytest.mark.parametrize("library", ["xgboost", "lightgbm"])
def test_boosting_on_a_side(library, many_groups, client):
    from lightgbm import DaskLGBMClassifier
    from xgboost.dask import DaskXGBClassifier

    model = (DaskXGBClassifier if library == "xgboost" else DaskLGBMClassifier)(n_estimators=10)
    # LightGBM needs rows of each class on each worker, so every partition must have them.
    with_ties = many_groups.assign(tie=many_groups.user % 1000).sort_values("tie")
    by_position = ds.KFold(2, shuffle=True, random_state=0).split(many_groups)[0]
    for train, test in (by_user(with_ties), by_position):
        predicted = model.fit(train[["a"]], train.y).predict(test[["a"]])
        assert np.array_equal(predicted.compute(), test.y.compute())


@pytest.mark.slow
def test_without_a_private_name_of_dask(many_files, tmp_path):
    ds.GroupKFold(2).plan(dd.read_parquet(many_files), groups="user").save(tmp_path / "plan")
    program = f"""
import dask.dataframe as dd
del dd.dask_expr._expr.PartitionsFiltered
import dasksplit as ds
print(len(list(ds.KFold(3).split(range(9)))), ds.load_plan({str(tmp_path / "plan")!r}).n_splits)
ds.KFold(2).split(dd.from_dict({{"a": range(4)}}, 2))
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stdout == "3 2\n"
    assert "SplitError: Lazy frames need Dask 2025.2.0 to" in done.stderr


@pytest.mark.timeout(60)
def test_a_scheduler_in_this_process_does_not_deadlock(many_files, client):
    df = dd.read_parquet(many_files).repartition(partition_size="9kB")[["user", "a", "y"]]
    sides = ds.train_test_split(df[["a"]], df.y, random_state=0)
    assert len(sides[0].compute()) + len(sides[1].compute()) == len(df.compute())
