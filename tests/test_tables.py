"""Every call that takes data takes every kind of table, and gives the same answer."""

import gc

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sklearn import model_selection as sk
from sklearn.naive_bayes import GaussianNB

import dasksplit as ds
from tests.helpers import write_files
from tests.reference import group_kfold

KINDS = {
    "dask": dd.read_parquet,
    "dataset": ds.open_dataset,
    "path": lambda path: path,
    "url": lambda path: path.as_uri(),
    "pandas": pd.read_parquet,
    "polars": pl.read_parquet,
    "lazy": pl.scan_parquet,
    "arrow": pq.read_table,
}
FEATURES = ["b", "a"]  # Not in the order of the table.


@pytest.fixture(params=KINDS)
def kind(request):
    # Small blocks, so that tables in memory have several partitions too.
    with dask.config.set({"dasksplit.block-size": "32KiB"}):
        yield KINDS[request.param]


@pytest.fixture
def table(kind, events_path):
    return kind(events_path)


def rows(table):
    table = table.collect() if isinstance(table, pl.LazyFrame) else table
    return np.asarray(table["row"]).tolist()


def written(out):
    return pd.read_parquet(out).sort_values("row").fold.astype(int).tolist()


def folds_of(splitter, events):
    folds = np.zeros(len(events), int)
    groups = events.user if "Group" in repr(splitter) else None
    for fold, (_, test) in enumerate(splitter.split(events, events.y, groups)):
        folds[test] = fold
    return folds.tolist()


@pytest.mark.parametrize(
    ("name", "keys"),
    [("GroupKFold", {"groups": "user"}), ("StratifiedKFold", {"y": "y"}), ("KFold", {})],
)
def test_plan_apply_and_write(name, keys, table, events, tmp_path):
    theirs = group_kfold if name == "GroupKFold" else getattr(sk, name)
    expected = folds_of(theirs(3), events)
    plan = getattr(ds, name)(3).plan(table, **keys)
    in_fold_1 = [row for row, fold in enumerate(expected) if fold == 1]
    assert rows(plan.split(table)[1].test) == rows(plan.parts(table)[1]) == in_fold_1
    assert plan.assign(events).fold.tolist() == expected
    ds.check_destination(table, tmp_path / "out")
    plan.write(table, tmp_path / "out")
    assert written(tmp_path / "out") == expected


def test_split_is_lazy_or_gives_positions(table, events):
    _, test = next(iter(ds.GroupKFold(3).split(table, groups="user")))
    in_memory = isinstance(table, pd.DataFrame | pl.DataFrame | pa.Table)
    assert isinstance(test, np.ndarray) == in_memory
    expected = next(group_kfold(3).split(events, groups=events.user))[1]
    assert (test.tolist() if in_memory else rows(test)) == expected.tolist()
    assert ds.LeaveOneGroupOut().get_n_splits(table, groups="preset") == 4


def test_train_test_split(table, events):
    _, test = ds.train_test_split(table, stratify="y", random_state=0)
    _, expected = sk.train_test_split(events.row, stratify=events.y, random_state=0)
    assert sorted(rows(test)) == sorted(expected)


def test_extend_and_append(kind, table, events, tmp_path):
    old, new = (
        kind(write_files(events[events.user % 2 == n], tmp_path / str(n), 3)) for n in (0, 1)
    )
    plan = ds.GroupKFold(3).plan(old, groups="user")
    assert len(plan.extend(table).to_frame()) == events.user.nunique()
    plan.write(old, out := tmp_path / "out")
    plan.write(new, out, append=True)
    with pytest.warns(ds.SplitWarning, match="already holds"):
        plan.write(new, out, append=True)
    assert len(written(out)) == len(events) and ds.audit_output(out)


def test_audit(table, events):
    assert ds.audit({"train": table, "test": events[:9]}).identical_rows == 9
    by_group = ds.audit(ds.GroupKFold(2).plan(table, groups="user").split(table))
    assert list(by_group) == ["split=0", "split=1"] and by_group
    assert by_group["split=1"].shared_groups == 0  # The key came from the plan.
    assert not ds.audit(ds.KFold(2).plan(table).split(table), groups="user")


def test_drop_shared(table, kind, events, tmp_path):
    test = kind(write_files(events[:9], tmp_path / "test", 2))
    assert rows(ds.drop_shared(table, test)) == list(range(9, 600))
    expected = events.row[~events.user.isin(events.user[:9])].tolist()
    assert rows(ds.drop_shared(table, test, groups=ds.text("name", similarity=0.8))) == expected


def test_models(table, events):
    X, y, options = events[FEATURES], events.y, {"features": FEATURES, "groups": "user", "cv": 3}
    theirs = {"groups": events.user, "cv": group_kfold(3)}
    expected = sk.cross_val_score(GaussianNB(), X, y, **theirs)
    assert ds.cross_val_score(GaussianNB(), table, "y", **options) == pytest.approx(expected)
    predicted = ds.cross_val_predict(GaussianNB(), table, "y", **options)
    assert np.array_equal(predicted, sk.cross_val_predict(GaussianNB(), X, y, **theirs))

    model, whole = ds.fit(GaussianNB(), table, "y", features=FEATURES), GaussianNB().fit(X, y)
    assert model.theta_ == pytest.approx(whole.theta_)
    assert ds.score(model, table, "y").score[0] == pytest.approx(whole.score(X, y))
    search = ds.GridSearchCV(GaussianNB(), {}, cv=2).fit(table, "y", features=FEATURES)
    assert np.array_equal(search.predict(table), whole.predict(X))
    assert search.score(table, "y") == pytest.approx(whole.score(X, y))
    assert all(map(np.array_equal, ds.to_arrays(table, FEATURES, "y"), (X, y)))


def test_a_plan_or_its_splits_as_cv(table, events):
    plan, options = ds.KFold(3).plan(table), {"features": FEATURES}
    expected = sk.cross_val_score(GaussianNB(), events[FEATURES], events.y, cv=sk.KFold(3))
    for cv in (plan, plan.split(table)):
        found = ds.cross_val_score(GaussianNB(), table, "y", cv=cv, **options)
        assert found == pytest.approx(expected)


@pytest.mark.parametrize("name", ["pandas", "polars", "lazy"])
def test_on_a_cluster(name, events, events_path, tmp_path, client):
    table = KINDS[name](events_path)
    ds.GroupKFold(3).plan(table, groups="user").write(table, tmp_path / "out")
    assert written(tmp_path / "out") == folds_of(group_kfold(3), events)
    assert ds.fit(GaussianNB(), table, "y", features=FEATURES).class_count_.sum() == len(events)


def test_a_lazy_frame_runs_once_in_batches_and_leaves_no_file(tmp_path):
    sizes = []

    def watch(batch):
        sizes.append(len(batch))
        return batch

    frame = pl.DataFrame({"a": np.arange(10**6) % 7, "y": np.arange(10**6) % 2})
    frame.write_parquet(path := tmp_path / "a.parquet", row_group_size=10**5)
    lazy = pl.scan_parquet(path).map_batches(watch, streamable=True)
    (scratch := tmp_path / "scratch").mkdir()
    with dask.config.set({"temporary-directory": str(scratch)}):
        ds.cross_val_score(GaussianNB(), lazy, "y", cv=2)
    gc.collect()
    assert sum(sizes) == len(frame) > max(sizes) and not list(scratch.iterdir())


def test_arrays_beside_a_table_in_memory(events):
    X, groups = events[FEATURES], events.user.to_numpy()
    expected = sk.cross_val_score(GaussianNB(), X, events.y, groups=groups, cv=group_kfold(3))
    for table in (X, pl.from_pandas(X)):
        found = ds.cross_val_score(GaussianNB(), table, events.y, groups=groups, cv=3)
        assert found == pytest.approx(expected)
    # The column that a label was taken or computed from is no feature.
    labelled = events[["a", "y"]]
    for y in (labelled.y, labelled.y.to_numpy(), labelled.y > 0):
        assert ds.fit(GaussianNB(), labelled, y).feature_names_in_.tolist() == ["a"]
    assert ds.GroupKFold(3).plan(events, groups=events.user).to_dict()["groups"] == ["user"]
    with pytest.raises(TypeError, match="make them a column"):
        ds.GroupKFold(3).plan(events, groups=events.user // 2)


@pytest.mark.parametrize(
    "cv",
    [
        sk.KFold(3, shuffle=True, random_state=1),
        sk.StratifiedGroupKFold(2),
        sk.RepeatedStratifiedKFold(n_splits=2, n_repeats=2, random_state=0),
        sk.GroupShuffleSplit(2, test_size=0.3, random_state=0),
        sk.TimeSeriesSplit(2, gap=10),
        sk.PredefinedSplit([-1, 0, 1] * 200),
    ],
    ids=lambda cv: type(cv).__name__,
)
def test_a_splitter_of_scikit_learn_as_cv(cv, events, events_path):
    groups = "user" if "Group" in repr(cv) else None
    found = ds.cross_val_score(
        GaussianNB(), events_path, "y", features=FEATURES, groups=groups, cv=cv
    )
    theirs = {"groups": events.get(groups), "cv": cv}
    assert found == pytest.approx(
        sk.cross_val_score(GaussianNB(), events[FEATURES], events.y, **theirs)
    )


def test_a_subclass_of_a_splitter_of_scikit_learn_is_refused(events):
    class KFold(sk.KFold):
        pass

    with pytest.raises(TypeError, match="cv must be"):
        ds.cross_val_score(GaussianNB(), events, "y", features=FEATURES, cv=KFold())


@pytest.mark.parametrize("name", ["path", "pandas"])
def test_missing_wherever_a_plan_is_made(name, events, tmp_path):
    holey = events.assign(user=events.user.where(events.row % 50 > 0))
    table, kept = KINDS[name](write_files(holey, tmp_path, 4)), holey.dropna()
    X, drop = kept[FEATURES], {"groups": "user", "missing": "drop"}
    _, test = next(iter(ds.GroupKFold(3).split(table, **drop)))
    expected = kept.row.iloc[next(group_kfold(3).split(X, groups=kept.user))[1]].tolist()
    assert (test.tolist() if name == "pandas" else rows(test)) == expected
    assert sum(map(len, ds.train_test_split(table, **drop))) == len(kept)

    with pytest.raises(ds.SplitError, match='missing="drop"'):
        ds.cross_val_score(GaussianNB(), table, "y", features=FEATURES, groups="user")
    drop |= {"features": FEATURES}
    expected = sk.cross_val_score(GaussianNB(), X, kept.y, groups=kept.user, cv=group_kfold(3))
    assert ds.cross_val_score(GaussianNB(), table, "y", cv=3, **drop) == pytest.approx(expected)
    predicted = dask.compute(ds.cross_val_predict(GaussianNB(), table, "y", cv=3, **drop))[0]
    assert predicted.isna().tolist() == holey.user.isna().tolist()
    search = ds.GridSearchCV(GaussianNB(), {}, cv=3).fit(table, "y", **drop)
    assert search.best_estimator_.class_count_.sum() == len(kept)
    assert ds.fit(GaussianNB(), table, "y", validation_size=0.2, **drop).validation_scores_
    assert ds.score(search, table, "y", **drop).score[0] == search.best_estimator_.score(X, kept.y)


def test_rows_without_a_label_can_be_dropped(events):
    holey = events.assign(y=events.y.where(events.row > 9))
    assert (
        ds.fit(GaussianNB(), holey, "y", features=FEATURES, missing="drop").class_count_.sum()
        == 590
    )
    shuffled = ds.StratifiedShuffleSplit(1, random_state=0).split(holey, "y", missing="drop")
    assert sorted(np.concatenate(next(shuffled))) == list(range(10, 600))


def test_what_is_no_table_is_named():
    with pytest.raises(TypeError, match=r"not a numpy ndarray\. Convert"):
        ds.KFold(2).plan(np.zeros((4, 2)))


def test_a_newer_dask_gets_one_warning(events_path, monkeypatch):
    monkeypatch.setattr(dask, "__version__", "2099.1.0")
    with pytest.warns(ds.SplitWarning, match="newer than") as warned:
        for _ in range(2):
            ds.KFold(2).split(dd.read_parquet(events_path))
    assert len(warned) == 1
