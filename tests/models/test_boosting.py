"""xgboost on all rows, early stopping in every split, and rankers."""

import numpy as np
import pytest
import xgboost
from distributed import Client
from lightgbm import DaskLGBMRanker, LGBMRanker
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.linear_model import Ridge, SGDClassifier
from xgboost import XGBClassifier, XGBRanker, XGBRegressor
from xgboost.dask import DaskXGBRanker

import dasksplit as ds
from dasksplit._engine import buckets
from dasksplit._models.data import readers
from dasksplit._models.training.fitters import external_memory

SMALL = {"n_estimators": 5, "max_depth": 3, "n_jobs": 1}
COUNTS = ["m", "n"]  # They have few values, so their bins do not depend on the batches.
NDCG = ds.ranking("ndcg", within="user")


@pytest.fixture(params=["memory", "disk"])
def storage(request, monkeypatch):
    if request.param == "disk":
        monkeypatch.setattr(buckets, "_BYTES_IN_MEMORY", 0)
        monkeypatch.setattr(external_memory, "_LEAST_PAGE_BYTES", 0)
        monkeypatch.setattr(readers, "_QUERY_BUCKET_BYTES", 2**15)
        monkeypatch.delattr(xgboost, "QuantileDMatrix")


@pytest.mark.parametrize(
    ("model", "y", "weights"),
    [
        (XGBClassifier(**SMALL), "y", "w"),
        (XGBClassifier(**SMALL), "code", None),
        (XGBRegressor(**SMALL), "number", None),
        (XGBRegressor(**SMALL), ["a", "b"], None),
    ],
)
def test_the_fit_equals_that_in_memory(model, y, weights, table, files, storage):
    table = table.assign(code=table.row % 2 + table.y)
    ours = ds.fit(model, files(table), y, features=COUNTS, sample_weight=weights)
    theirs = clone(model).fit(table[COUNTS], table[y], sample_weight=weights and table[weights])
    predicted = [each.predict(table[COUNTS], output_margin=True) for each in (ours, theirs)]
    assert predicted[0] == pytest.approx(predicted[1], abs=1e-4)
    assert ours.get_params() == pytest.approx(theirs.get_params(), nan_ok=True)


def test_candidates_share_a_matrix_and_one_may_fail(lazy, monkeypatch):
    made = []
    matrix = xgboost.QuantileDMatrix
    monkeypatch.setattr(
        xgboost, "QuantileDMatrix", lambda *a, **k: made.append(k["max_bin"]) or matrix(*a, **k)
    )
    grid = {"max_depth": [1, 2, -1], "max_bin": [8, 16]}
    search = ds.GridSearchCV(XGBClassifier(**SMALL), grid, cv=2, refit=False)
    with pytest.warns(ds.SplitWarning, match="2 of 6 candidates failed"):
        search.fit(lazy, "y", features=["a", "b"])
    assert sorted(made) == [8, 8, 16, 16]


def test_each_split_stops_early(lazy, storage):
    model = XGBClassifier(
        n_estimators=500, max_depth=3, n_jobs=1, callbacks=[xgboost.callback.TrainingCallback()]
    )
    options = {"features": ["a", "b"], "groups": "user"}
    result = ds.cross_validate(
        model, lazy, "y", cv=2, validation_size=0.2, return_estimator=True, **options
    )
    assert all(0 < each.best_iteration < 100 for each in result["estimator"])
    assert result["test_score"].min() > 0.8
    search = ds.GridSearchCV(model, {"max_depth": [2]}, cv=2, validation_size=0.2)
    assert search.fit(lazy, "y", **options).best_estimator_.best_iteration < 100


class Recorder(ClassifierMixin, BaseEstimator):
    """Notes the users that it learns from. It is best after its second epoch."""

    def partial_fit(self, X, y, classes=None):
        self.classes_, self.rows_ = np.arange(2), getattr(self, "rows_", 0) + len(X)
        self.users_ = getattr(self, "users_", set()) | set(X.user)
        self.epochs_ = self.rows_ // len(self.users_) // 20
        return self

    def fit(self, X, y):
        raise NotImplementedError

    def predict(self, X):
        return ((X.a > 0) == (self.epochs_ == 2)).to_numpy() * 1


def test_validation_takes_whole_groups_from_train_alone(table, files):
    lazy = files(table.assign(user=table.row // 20))
    plan = ds.GroupKFold(3).plan(lazy, groups="user")
    options = {"features": ["user", "a"], "epochs": 9, "return_estimator": True}
    result = ds.cross_validate(Recorder(), lazy, "y", cv=plan, validation_size=0.3, **options)
    for model, (train, _) in zip(result["estimator"], plan.split(lazy), strict=True):
        assert model.users_ < set(train.user.compute())
        assert 55 < len(model.users_) < 85
        assert model.rows_ == 2 * 20 * len(model.users_)
    assert result["test_score"].min() > 0.6


def test_validation_with_halving_and_without_use(lazy):
    grid, options = {"alpha": [1e-4, 1e-2, 1e3]}, {"epochs": 3, "halving": 3, "cv": 2}
    search = ds.GridSearchCV(SGDClassifier(random_state=0), grid, validation_size=0.2, **options)
    assert search.fit(lazy, "y", features=["a", "b"]).best_score_ > 0.8
    with pytest.warns(ds.SplitWarning, match="cannot stop early"):
        ds.cross_val_score(Ridge(), lazy, "number", features=["a"], cv=2, validation_size=0.2)


@pytest.fixture(scope="module")
def searches(table):
    """Across users, more of `a` goes with a higher label. Within each user, less of it does."""
    level = table.user % 4
    return table.assign(a=table.a + 1.0 * level, y=3 * level + (table.a < 0), w=1 + level)


def test_xgboost_gets_whole_queries(searches, files, storage):
    model, X = XGBRanker(**SMALL), searches.sort_values("user", kind="stable")
    ours = ds.fit(model, files(searches), "y", features=COUNTS, groups="user", sample_weight="w")
    weights = X.groupby("user").w.first()
    theirs = clone(model).fit(X[COUNTS], X.y, qid=X.user, sample_weight=weights)
    assert ours.predict(X[COUNTS]) == pytest.approx(theirs.predict(X[COUNTS]), abs=1e-4)


@pytest.mark.parametrize(
    ("model", "options"),
    [
        (XGBRanker(**SMALL), {"validation_size": 0.2}),
        (XGBRanker(**SMALL), {"max_train_rows": 900, "validation_size": 0.2}),
        (LGBMRanker(verbose=-1, **SMALL), {"max_train_rows": 900, "validation_size": 0.2}),
        (DaskXGBRanker(**SMALL), {}),
        (DaskLGBMRanker(verbose=-1, **SMALL), {}),
    ],
)
def test_rankers(model, options, searches, files, one_worker):
    lazy = files(searches.assign(y=searches.y % 3, a=searches.a - searches.user % 4))
    with Client(one_worker):
        scores = ds.cross_val_score(
            model, lazy, "y", features=["a"], groups="user", cv=2, scoring=NDCG, **options
        )
    assert scores.min() > 0.97


def test_refusals(table):
    for model, frame, message in [
        (XGBClassifier(early_stopping_rounds=3), table, "Pass validation_size"),
        (XGBClassifier(enable_categorical=True), table.assign(a=table.grade), "categorize"),
        (XGBClassifier(), table.assign(a=np.inf), "infinite"),
        (XGBClassifier(booster="gblinear"), table, "with trees"),
    ]:
        with pytest.raises(ds.SplitError, match=message):
            ds.fit(model, frame, "y", features=["a"])


def test_what_a_ranker_needs(searches):
    with pytest.raises(ds.SplitError, match="groups="):
        ds.fit(XGBRanker(), searches, "y", features=["a"])
    with pytest.raises(ds.SplitError, match=r"dasksplit\.ranking"):
        ds.cross_val_score(XGBRanker(), searches, "y", features=["a"], groups="user")
    with pytest.raises(ds.SplitError, match="whole queries"):
        ds.fit(XGBRanker(), searches, "y", features=["a"], groups="user", sample_weight="row")
