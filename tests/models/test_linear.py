"""Linear models that are fitted on all rows equal scikit-learn's converged fits."""

import dask.config
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client
from sklearn import model_selection as sk
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.linear_model import ElasticNet, Lasso, LinearRegression, LogisticRegression, Ridge
from sklearn.metrics import log_loss
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import dasksplit as ds
from dasksplit._models.training.fitters import logistic
from tests.reference import group_kfold

FEATURES = ["a", "b", "m"]
TIGHT = {"tol": 1e-12, "max_iter": 100_000}


@pytest.fixture(autouse=True)
def small_samples(monkeypatch):
    monkeypatch.setattr(logistic, "_SAMPLE_ROWS", 300)  # So that the passes do the work.


@pytest.fixture(scope="module")
def awkward(table):
    """With a timestamp, a constant, a sum of two features, and a text with rare values."""
    rng = np.random.default_rng(1)
    return table.assign(
        time=1.7e9 + 3600 * (table.a + rng.normal(size=len(table))),
        constant=0.1,
        both=table.a + table.b,
        shop=pd.Series(rng.zipf(1.5, len(table)).clip(max=60)).astype(str),
    )


def converged(model):
    if isinstance(model, LogisticRegression):
        solver = "liblinear" if model.solver == "liblinear" else "newton-cg"
        return clone(model).set_params(solver=solver, tol=1e-11, max_iter=1000)
    return clone(model).set_params(**TIGHT) if isinstance(model, ElasticNet) else clone(model)


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize(
    "model",
    [
        LinearRegression(),
        LinearRegression(positive=True),
        Ridge(30.0),
        Ridge(fit_intercept=False),
        Lasso(0.05),
        ElasticNet(0.02, l1_ratio=0.3),
    ],
    ids=repr,
)
def test_least_squares(model, weights, awkward, files):
    features = [*FEATURES, "time", "constant", "both"]
    ours = ds.fit(model, files(awkward, 7), "number", features=features, sample_weight=weights)
    X = awkward[features]
    theirs = converged(model).fit(X, awkward.number, sample_weight=weights and awkward[weights])
    assert ours.predict(X) == pytest.approx(theirs.predict(X), abs=1e-6)
    assert ours.get_params() == model.get_params()
    assert list(ours.feature_names_in_) == features


@pytest.mark.parametrize(
    "cv",
    [ds.KFold(4), ds.ShuffleSplit(6, random_state=0), ds.Bootstrap(2, random_state=0)],
    ids=repr,
)
def test_any_splitter(cv, table, lazy):
    plan = cv.plan(lazy)
    pairs = [(a.row.compute().to_numpy(), b.row.compute().to_numpy()) for a, b in plan.split(lazy)]
    for model, y in ((Ridge(), "number"), (LogisticRegression(), "y")):
        scoring = "r2" if y == "number" else "neg_log_loss"
        ours = ds.cross_val_score(model, lazy, y, features=FEATURES, cv=plan, scoring=scoring)
        theirs = sk.cross_val_score(
            converged(model), table[FEATURES], table[y], cv=pairs, scoring=scoring
        )
        assert ours == pytest.approx(theirs, abs=1e-7)


@pytest.mark.parametrize(
    ("model", "y", "weights"),
    [
        (LogisticRegression(C=0.01), "y", None),
        (LogisticRegression(C=1e4, class_weight={0: 3}), "y", "w"),
        (LogisticRegression(fit_intercept=False), "y", None),
        (LogisticRegression(C=0.01, solver="liblinear"), "y", None),
        (LogisticRegression(), "grade", None),
        (LogisticRegression(class_weight="balanced"), "grade", "w"),
    ],
    ids=repr,
)
def test_logistic(model, y, weights, awkward, files):
    features = [*FEATURES, "constant", "both"]
    ours = ds.fit(model, files(awkward, 7), y, features=features, sample_weight=weights)
    X = awkward[features]
    theirs = converged(model).fit(X, awkward[y], sample_weight=weights and awkward[weights])
    assert ours.predict_proba(X) == pytest.approx(theirs.predict_proba(X), abs=1e-5)
    assert ours.get_params() == model.get_params()
    assert ours.coef_.shape == theirs.coef_.shape


@pytest.mark.skipif(not hasattr(LogisticRegression(), "alpha"), reason="new in scikit-learn 1.10")
@pytest.mark.parametrize("solver", ["auto", "newton-cd", "liblinear"])
def test_logistic_with_alpha(solver, table, lazy):
    model, X = LogisticRegression(alpha=300, solver=solver), table[["a", "b"]]
    ours = ds.fit(model, lazy, "y", features=["a", "b"])
    assert ours.coef_ == pytest.approx(converged(model).fit(X, table.y).coef_, abs=1e-5)


def test_logistic_on_timestamps(awkward, files):
    ours = ds.fit(LogisticRegression(), files(awkward), "y", features=["b", "time"])
    X = awkward[["b", "time"]]
    near_zero = X - X.mean()
    theirs = converged(LogisticRegression()).fit(near_zero, awkward.y)
    assert ours.predict_proba(X) == pytest.approx(theirs.predict_proba(near_zero), abs=1e-5)


@pytest.mark.parametrize("sample_rows", [300, 3000])
@pytest.mark.parametrize("size", [1e6, 1e10, 1e18])
def test_huge_values_hide_no_feature(size, sample_rows, table, monkeypatch):
    monkeypatch.setattr(logistic, "_SAMPLE_ROWS", sample_rows)
    is_odd = table.row.isin(table.row[table.y == 1][::60])

    def fit(frame, features=("a", "b"), **options):
        return ds.fit(LogisticRegression(), frame, "y", features=features, **options).coef_[0]

    expected = converged(LogisticRegression()).fit(table[~is_odd][["a", "b"]], table.y[~is_odd])
    odd = table.assign(a=table.a.mask(is_odd, size), w=~is_odd)
    assert fit(odd) == pytest.approx(expected.coef_[0], abs=1e-4)
    assert fit(odd, sample_weight="w") == pytest.approx(expected.coef_[0], abs=1e-4)
    # One row that contradicts the others by that much forces the coefficient to about 0.
    wrong = table.assign(a=table.a.mask(table.row == table.row[table.y == 0].iloc[0], size))
    alone = converged(LogisticRegression()).fit(
        wrong[wrong.a < size][["b"]], wrong.y[wrong.a < size]
    )
    assert fit(wrong) == pytest.approx([0, alone.coef_[0, 0]], abs=1e-3)


@pytest.mark.filterwarnings("ignore:.*[Ii]ll-conditioned")
@pytest.mark.parametrize("model", [Ridge(solver="svd"), Ridge(positive=True), LinearRegression()])
def test_a_wide_feature_hides_no_other(model, awkward):
    def score(scale):
        frame = awkward.assign(wide=awkward.b * scale, sign=awkward.a > 0)
        steps = (OneHotEncoder(drop="first"), ["sign"]), ("passthrough", ["wide"])
        pipeline = make_pipeline(make_column_transformer(*steps, sparse_threshold=1), model)
        return ds.cross_val_score(pipeline, frame, "number", features=["sign", "wide"], cv=2)

    assert score(1e9) == pytest.approx(score(1e3), abs=1e-6)


def test_classes_that_a_plane_separates(table, files):
    frame = table.assign(y=table.a > 0)
    ours = ds.fit(LogisticRegression(C=1e12), files(frame), "y", features=["a", "b"])
    assert log_loss(frame.y, ours.predict_proba(frame[["a", "b"]])) < 1e-6


@pytest.mark.parametrize(
    ("last", "y", "grid"),
    [(Ridge(), "number", {"alpha": [0.1, 100]}), (LogisticRegression(), "y", {"C": [0.1, 100]})],
)
def test_a_search_over_a_sparse_pipeline(last, y, grid, awkward, files):
    def search(kind, last, cv):
        columns = make_column_transformer(
            (OneHotEncoder(handle_unknown="ignore"), ["shop"]),
            (StandardScaler(), ["a", "b"]),
            sparse_threshold=float(kind is ds),
        )
        name = type(last).__name__.lower()
        values = {f"{name}__{key}": each for key, each in grid.items()}
        scoring = "neg_log_loss" if y == "y" else "r2"
        return kind.GridSearchCV(make_pipeline(columns, last), values, cv=cv, scoring=scoring)

    features = ["shop", "a", "b"]
    ours = search(ds, last, sk.GroupKFold(3))
    ours.fit(files(awkward), y, features=features, groups="user")
    theirs = search(sk, converged(last), group_kfold(3))
    theirs.fit(awkward[features], awkward[y], groups=awkward.user)
    scores = theirs.cv_results_["mean_test_score"]
    assert ours.cv_results_["mean_test_score"] == pytest.approx(scores, abs=1e-6)


def test_all_splits_and_candidates_share_the_passes(table):
    def reads(model, y, grid):
        count = []

        def counted(part):
            count.append(len(part))
            return part

        lazy = dd.from_pandas(table, npartitions=2)
        lazy = lazy.map_partitions(counted, meta=lazy.dtypes.to_dict())
        ds.GridSearchCV(model, grid, cv=len(next(iter(grid.values())))).fit(lazy, y, features=["a"])
        return sum(count) / len(table)

    few, many = ([1.0 + at for at in range(size)] for size in (2, 6))
    assert reads(Ridge(), "number", {"alpha": many}) == reads(Ridge(), "number", {"alpha": few})
    assert reads(LogisticRegression(), "y", {"C": many}) < 25


@pytest.mark.parametrize(("model", "y"), [(Ridge(), "number"), (LogisticRegression(), "y")])
def test_refusals(model, y, table, lazy):
    with dask.config.set({"dasksplit.max-features": 2}), pytest.raises(ds.SplitError, match="SGD"):
        ds.fit(model, lazy, y, features=FEATURES)
    with pytest.raises(ds.SplitError, match="NaN or infinity in the feature 'b'"):
        ds.fit(model, table.assign(b=table.b.where(table.row != 2999)), y, features=FEATURES)
    with pytest.raises(ds.SplitError, match="sample_weight of every train row is 0"):
        ds.fit(model, table.assign(w=0), y, features=FEATURES, sample_weight="w")


def test_on_a_cluster(lazy, one_worker):
    def scores():
        cases = (Ridge(), "number"), (LogisticRegression(), "grade")
        return [ds.cross_val_score(model, lazy, y, features=FEATURES, cv=2) for model, y in cases]

    expected = np.array(scores())
    with Client(one_worker):
        assert np.array(scores()) == pytest.approx(expected)
