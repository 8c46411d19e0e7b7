"""Scores at their limits: dense rankings, few errors, and labels that leave them undefined."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.linear_model import LinearRegression
from sklearn.metrics import average_precision_score, roc_auc_score

import dasksplit as ds


class Echo(ClassifierMixin, BaseEstimator):
    """Takes its one feature for the chance of class 1."""

    def fit(self, X, y):
        self.classes_, self.feature_names_in_ = np.array([0, 1]), np.array(["p"], object)
        return self

    def predict_proba(self, X):
        return np.column_stack([1 - X.p, X.p])

    def predict(self, X):
        return (X.p.to_numpy() > 0.5) * 1


def scored(p, y, groups=None, **options):
    df = dd.from_pandas(pd.DataFrame({"p": p, "y": y, "group": groups}), 3)
    by = None if groups is None else "group"
    return ds.score(Echo().fit(None, None), df, "y", groups=by, **options)


@pytest.mark.parametrize(
    "squeeze",
    [lambda x: special.expit(20 + 2 * x), lambda x: np.r_[1e-200, 1 - 1e-15, 0.7 + 1e-9 * x[2:]]],
    ids=["near one", "in a speck"],
)
@pytest.mark.filterwarnings("error")
def test_dense_probabilities_are_ranked_to_a_thousandth(squeeze):
    rng = np.random.default_rng(0)
    y = (rng.random(150_000) < 0.01) * 1
    p = squeeze(rng.normal(size=len(y)) + 3 * y)
    found = scored(p, y, scoring=["roc_auc", "average_precision"]).score.tolist()
    assert found == pytest.approx([roc_auc_score(y, p), average_precision_score(y, p)], abs=1e-3)


@pytest.mark.parametrize(("rows", "errors"), [(30, 0), (100, 1), (200, 3)])
def test_few_errors_give_about_the_exact_binomial_interval(rows, errors):
    y = np.arange(rows) % 2
    found = scored(np.where(np.arange(rows) < errors, 1.0 - y, y), y).iloc[0]
    exact = stats.binomtest(rows - errors, rows).proportion_ci()
    assert 1 - found.low == pytest.approx(1 - exact.low, rel=0.25)


def test_positives_in_a_few_groups_give_no_interval():
    row = np.arange(1000)
    with pytest.warns(ds.SplitWarning, match="roc_auc has no interval.*rare class"):
        found = scored(row / 1000, (row >= 970) * 1, row // 10, scoring=["roc_auc", "accuracy"])
    assert found.score[0] == 1 and found.low.isna().tolist() == [True, False]


def test_undefined_scores_are_nan():
    with pytest.warns(ds.SplitWarning):
        assert np.isnan(scored(np.linspace(0, 1, 30), 0, scoring="roc_auc").score[0])
    one = pd.DataFrame({"x": [1.0], "y": [2.0]})
    with pytest.warns(ds.SplitWarning):
        model = LinearRegression().fit(one[["x"]], one.y)
        assert np.isnan(ds.score(model, dd.from_pandas(one, 1), "y").score[0])


@pytest.mark.parametrize(("scoring", "y"), [("recall", [0, 1, 2]), ("accuracy", [0.5, 1, 1.5])])
def test_labels_that_do_not_suit_the_score(scoring, y):
    with pytest.raises(ds.SplitError):
        scored([0.1, 0.9, 0.8] * 9, y * 9, scoring=scoring)
