"""Wrapped, frozen and cross-fitted estimators behave as they do in scikit-learn."""

import dask.dataframe as dd
import numpy as np
import pytest
from dask_ml.wrappers import Incremental
from sklearn import model_selection as sk
from sklearn.base import BaseEstimator, clone
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.feature_selection import RFE, SelectFromModel
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV, SGDClassifier
from sklearn.naive_bayes import BernoulliNB, GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import OneHotEncoder, StandardScaler, TargetEncoder

import dasksplit as ds

AB = ["a", "b"]
ALL = {"max_train_rows": 3000}


class Shifting(BaseEstimator):
    def fit(self, X, y):
        return self

    def transform(self, X):
        return X

    def fit_transform(self, X, y):
        return X + 1


def search_by(scoring, **options):
    return sk.GridSearchCV(GaussianNB(), {"priors": [None]}, scoring=scoring, cv=2, **options)


@pytest.mark.parametrize(
    "first",
    [TargetEncoder(), make_column_transformer((TargetEncoder(), ["user"])), Shifting()],
)
def test_cross_fitting_reaches_a_last_step_with_partial_fit(first, table, lazy):
    model = make_pipeline(first, GaussianNB())
    np.random.seed(0)  # TargetEncoder shuffles.
    ours = ds.fit(model, lazy, "y", features=["user"], **ALL)
    np.random.seed(0)
    assert ours[-1].theta_ == pytest.approx(clone(model).fit(table[["user"]], table.y)[-1].theta_)
    with pytest.raises(ds.SplitError, match="may leak the label"):
        ds.fit(make_pipeline(first, Incremental(GaussianNB())), lazy, "y", **ALL)


def test_frozen_estimators_stay_as_they_are(table, lazy):
    scaler = FrozenEstimator(StandardScaler().fit(table[AB] * 3 + 1))
    wrong = FrozenEstimator(SGDClassifier(random_state=0).fit(table[AB], 1 - table.y))
    coefficients = wrong.coef_.copy()
    for model, options in [
        (wrong, {}),
        (make_pipeline(scaler, BernoulliNB()), {}),
        (make_pipeline(make_column_transformer((scaler, AB)), BernoulliNB()), {}),
        (make_pipeline(SelectFromModel(wrong), BernoulliNB()), ALL),
    ]:
        ours = ds.cross_val_score(model, lazy, "y", features=AB, cv=2, **options)
        assert ours == pytest.approx(sk.cross_val_score(model, table[AB], table.y, cv=2))
    assert (ds.fit(wrong, lazy, "y", features=AB).coef_ == coefficients).all()


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize(
    "model",
    [
        LogisticRegressionCV(Cs=1, cv=2),
        LogisticRegressionCV(Cs=1, cv=2, scoring="neg_log_loss"),
        search_by(None),
        search_by("neg_log_loss"),
        search_by({"x": "f1", "z": "roc_auc"}, refit="z"),
        make_pipeline(StandardScaler(), search_by(["f1", "roc_auc"], refit="f1")),
        RFE(LogisticRegression()),
        KNeighborsClassifier(),
    ],
)
def test_the_default_score_is_the_estimators_own(model, table, lazy):
    ours = ds.cross_val_score(model, lazy, "y", features=AB, cv=2, **ALL)
    assert ours == pytest.approx(sk.cross_val_score(model, table[AB], table.y, cv=2))
    fitted = clone(model).fit(table[AB], table.y)
    for each in fitted, FrozenEstimator(fitted):
        assert ds.score(each, lazy, "y").score[0] == pytest.approx(fitted.score(table[AB], table.y))


def test_searches_are_scored_by_their_scoring(table, lazy):
    ours = ds.GridSearchCV(GaussianNB(), {"priors": [None]}, scoring="neg_log_loss", cv=2)
    expected = search_by("neg_log_loss").fit(table[AB], table.y).score(table[AB], table.y)
    assert ds.score(ours.fit(lazy, "y", features=AB), lazy, "y").score[0] == pytest.approx(expected)
    with pytest.raises(ds.SplitError, match="Pass scoring"):
        ds.score(search_by(lambda model, X, y: 0).fit(table[AB], table.y), lazy, "y")
    with pytest.raises(ds.SplitError, match="Pass scoring"):
        ds.cross_val_score(search_by(lambda model, X, y: 0), lazy, "y", features=AB, **ALL)


def test_features_whose_labels_are_not_text(table):
    rows = table[["a", "m", "y"]].rename(columns={"a": 0, "m": 1})
    df, theirs = dd.from_pandas(rows, 2), GaussianNB().fit(rows[[1, 0]], rows.y)
    ours = ds.fit(GaussianNB(), df, "y", features=[1, 0])
    assert ds.score(ours, df, "y").score[0] == pytest.approx(theirs.score(rows[[1, 0]], rows.y))
    with pytest.raises(ds.SplitError, match="Pass features"):
        ds.score(theirs, df, "y")


@pytest.mark.parametrize("model", [GaussianNB(), BernoulliNB()])
def test_batches_without_weight(model, table, lazy):
    df = lazy.assign(w=(lazy.row > 800) * 1.0)
    ours = ds.fit(model, df, "y", features=AB, sample_weight="w")
    theirs = clone(model).fit(table[AB], table.y, sample_weight=(table.row > 800) * 1.0)
    assert ours.predict_proba(table[AB]) == pytest.approx(theirs.predict_proba(table[AB]))
    with pytest.raises(ds.SplitError, match="every train row is 0"):
        ds.fit(model, lazy.assign(w=0.0), "y", features=AB, sample_weight="w")


@pytest.mark.parametrize("options", [{}, {"shuffle": False, "epochs": 2}])
def test_gaussian_smoothing_comes_from_all_rows(options, table, lazy):
    model, features = GaussianNB(var_smoothing=1e-3), ["row", "a"]
    ours = ds.fit(model, lazy, "y", features=features, **options)
    assert ours.var_ == pytest.approx(clone(model).fit(table[features], table.y).var_)
    assert ours.get_params() == model.get_params()


@pytest.mark.parametrize("first", [TfidfVectorizer(), make_union(TfidfVectorizer())])
def test_a_vectorizer_on_a_sample(first, table, lazy):
    model = make_pipeline(first, BernoulliNB())
    ours = ds.cross_val_score(model, lazy, "y", features=["grade"], cv=2, **ALL)
    assert ours == pytest.approx(sk.cross_val_score(model, table.grade, table.y, cv=2))


@pytest.mark.parametrize(("encoder", "options"), [(OneHotEncoder(), {}), (TargetEncoder(), ALL)])
def test_selectors_of_text(encoder, options, lazy):
    df = lazy.assign(grade=lazy.grade.astype("string").where(lazy.row % 9 > 0))

    def inputs(kind):
        text = encoder, make_column_selector(dtype_include=kind)
        model = make_pipeline(make_column_transformer(text, ("passthrough", AB)), BernoulliNB())
        fitted = ds.fit(model, df, "y", features=["grade", *AB], **options)[0]
        assert callable(fitted.transformers[0][2])
        return fitted.transformers_[0][2]

    assert inputs("string") == inputs(["string", "object"]) == ["grade"]
    with pytest.warns(ds.SplitWarning, match="'grade' goes unused"):
        assert inputs(object) == []
