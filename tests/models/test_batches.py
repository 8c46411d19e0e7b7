"""What partial_fit is given: every train row once an epoch, in fair batches of one size."""

import os

import dask
import numpy as np
import pytest
from distributed import Client
from sklearn import model_selection as sk
from sklearn.linear_model import SGDClassifier, SGDRegressor
from sklearn.naive_bayes import MultinomialNB

import dasksplit as ds
from dasksplit._models.data import shuffling as mixing
from tests.models.spies import Spy, Travelling

ROW_AND_A = {"features": ["row", "a"]}


@pytest.fixture
def small_rounds(monkeypatch, tmp_path):
    """Makes 3,000 rows go through files, in several windows."""
    monkeypatch.setattr(mixing, "_ROUND_BYTES", 20_000)
    with dask.config.set({"dasksplit.batch-rows": 300, "temporary-directory": str(tmp_path)}):
        yield


def batches(estimator, df, **options):
    result = ds.cross_validate(estimator, df, "y", return_estimator=True, **ROW_AND_A, **options)
    return [fitted.batches_ for fitted in result["estimator"]]


def test_files_of_one_class_give_fair_and_equal_batches(table, files, small_rounds, tmp_path):
    table = table.sort_values("y")
    df, cv, label = files(table, 7), ds.GroupKFold(2), table.set_index("row").y
    found = batches(Spy(), df, groups="user", cv=cv, epochs=2)
    for given, (train, _) in zip(found, cv.split(table, groups="user"), strict=True):
        first, second = np.split(np.concatenate(given), 2)
        assert sorted(first) == sorted(second) == sorted(table.row.iloc[train])
        assert first.tolist() != second.tolist()
        assert max(map(len, given)) - min(map(len, given)) <= 1
        assert all(abs(label[batch].mean() - 0.5) < 0.15 for batch in given)
    assert not list(tmp_path.iterdir())


def test_batches_depend_on_the_seed_alone(lazy, small_rounds, client):
    def order(**options):
        return np.concatenate(ds.fit(Spy(), lazy, "y", **ROW_AND_A, **options).batches_).tolist()

    on_cluster = order()
    with dask.config.set(scheduler="sync"):
        assert order() == on_cluster != order(random_state=1)


def test_each_stretch_of_a_large_frame_takes_from_all_over():
    with dask.config.set({"dasksplit.mix-size": "100MB"}):
        score_maps = mixing._shuffle_groups(np.full(200, 10_000), 200, 2, [0])
    assert len(score_maps) == 4
    assert sorted(np.concatenate(score_maps)) == list(range(200))
    assert all((np.array(stretch) // 4).tolist() == list(range(50)) for stretch in score_maps)


def test_bootstrap_rows_train_as_often_as_they_are_drawn(lazy, small_rounds):
    plan = ds.Bootstrap(1, random_state=0).plan(lazy)
    (given,) = batches(Spy(), lazy, cv=plan)
    assert sorted(np.concatenate(given)) == sorted(plan.split(lazy)[0].train.row.compute())


@pytest.mark.parametrize(
    ("model", "y", "by"),
    [
        (SGDClassifier(loss="log_loss", alpha=0.01, random_state=0), "y", "y"),
        (SGDClassifier(loss="log_loss", alpha=0.01, random_state=0), "grade", "a"),
        (SGDRegressor(random_state=0), "number", "number"),
    ],
)
def test_sorted_files_score_as_in_memory(model, y, by, table, files):
    df = files(table.sort_values(by))
    ours = ds.cross_val_score(model, df, y, features=["a", "b"], groups="user", cv=3)
    theirs = sk.cross_val_score(
        model, table[["a", "b"]], table[y], groups=table.user, cv=sk.GroupKFold(3)
    )
    assert ours.mean() == pytest.approx(theirs.mean(), abs=0.02)


@pytest.mark.filterwarnings("error::dasksplit.SplitWarning")
@pytest.mark.parametrize(("model", "y"), [(SGDClassifier(), "y"), (SGDRegressor(), "number")])
def test_unshuffled_fits_of_sorted_labels_warn(model, y, table, files, lazy):
    df = files(table.sort_values(y))
    with pytest.warns(ds.SplitWarning, match="shuffle=True"):
        ds.fit(model, df, y, features=["a"], shuffle=False)
    ds.fit(model, lazy, y, features=["a"], shuffle=False)
    ds.fit(MultinomialNB(), df, "y", features=["m"], shuffle=False)


def test_a_folder_without_room_is_named(lazy, small_rounds, tmp_path):
    missing = dask.config.set({"temporary-directory": str(tmp_path / "missing")})
    with missing, pytest.raises(ds.SplitError, match=r"missing.*temporary-directory"):
        ds.fit(Spy(), lazy, "y", **ROW_AND_A)


def test_models_stay_on_the_workers(lazy, small_rounds, client):
    fitted = ds.fit(Travelling(), lazy, "y", epochs=2, **ROW_AND_A)
    # It comes to the client once, and may be copied there.
    on_workers = [pid for pid in fitted.processes_ if pid != os.getpid()]
    assert on_workers and fitted.processes_[: len(on_workers)] == on_workers


@pytest.mark.slow
def test_a_lost_worker_costs_only_time(lazy, small_rounds, tmp_path):
    options = {"groups": "user", "cv": 2, "epochs": 2}
    expected = batches(Spy(), lazy, **options)
    with Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None):
        found = batches(Travelling(str(tmp_path / "died")), lazy, **options)
    assert (tmp_path / "died").exists()
    for ours, theirs in zip(found, expected, strict=True):
        assert np.concatenate(ours).tolist() == np.concatenate(theirs).tolist()


def test_progress_names_epochs_and_candidates(lazy, capsys):
    search = ds.GridSearchCV(Spy(), {"cut": [0, 1]}, cv=2, epochs=2, refit=False)
    with dask.config.set({"dasksplit.progress": True}):
        search.fit(lazy, "y", **ROW_AND_A)
    shown = capsys.readouterr().err
    assert "epoch 1/2" in shown and "epoch 2/2, 2 candidates" in shown and "scoring" in shown
