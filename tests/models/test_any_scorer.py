"""Every scorer of scikit-learn, rankings, weights and segments."""

import itertools

import dask.config
import numpy as np
import pandas as pd
import pytest
from distributed import Client
from sklearn import metrics
from sklearn import model_selection as sk
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.linear_model import LinearRegression, LogisticRegression, PoissonRegressor
from sklearn.naive_bayes import GaussianNB

import dasksplit as ds
from dasksplit._models.data import readers

FEATURES = ["a", "b"]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("y", ["y", "grade", "size"])
def test_every_name_that_suits_the_label(y, weights, table, files):
    table = table.assign(size=np.exp(table.number / 3))[:600]
    model = PoissonRegressor() if y == "size" else LogisticRegression()
    model.fit(table[FEATURES], table[y])
    expected, more = {}, {"sample_weight": table.w} if weights else {}
    for name in metrics.get_scorer_names():
        try:
            expected[name] = metrics.get_scorer(name)(model, table[FEATURES], table[y], **more)
        except (ValueError, TypeError, AttributeError):
            continue
    if y == "size":  # Those that compare two clusterings take each number for a cluster.
        expected = {n: v for n, v in expected.items() if n.startswith(("neg", "r2", "d2", "expl"))}
    assert len(expected) > 10
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("dasksplit._models.scoring.gathered._RESAMPLES", 3)
        found = ds.score(model, files(table), y, scoring=list(expected), sample_weight=weights)
    assert dict(zip(found.metric, found.score, strict=True)) == pytest.approx(expected, abs=1e-9)


def test_made_scorers_in_a_search(table, lazy, one_worker):
    scoring = {
        "f2": metrics.make_scorer(metrics.fbeta_score, beta=2, pos_label=0),
        "brier": metrics.make_scorer(
            metrics.brier_score_loss, response_method="predict_proba", pos_label=0
        ),
        "spread": metrics.make_scorer(lambda y, p: np.ptp(y - p), greater_is_better=False),
        "named": metrics.get_scorer("accuracy"),
    }
    grid, options = {"var_smoothing": [0.1, 9]}, {"scoring": scoring, "refit": "f2", "cv": 3}
    theirs = sk.GridSearchCV(GaussianNB(), grid, **options).fit(table[FEATURES], table.y)
    with Client(one_worker), dask.config.set({"dasksplit.max-gathered-size": 100_000}):
        ours = ds.GridSearchCV(GaussianNB(), grid, **options).fit(lazy, "y", features=FEATURES)
    for name in scoring:
        key = f"mean_test_{name}"
        assert ours.cv_results_[key] == pytest.approx(theirs.cv_results_[key])
    assert ours.score(lazy, "y") == pytest.approx(theirs.score(table[FEATURES], table.y))


def test_gathering_has_a_limit_and_an_interval(table, lazy):
    model, name = LinearRegression().fit(table[FEATURES], table.number), "neg_median_absolute_error"
    (row,) = ds.score(model, lazy, "number", scoring=name).itertuples()
    assert 0.01 < row.score - row.low < 0.03 and 0.01 < row.high - row.score < 0.03
    with dask.config.set({"dasksplit.max-gathered-size": 2000}):
        with pytest.raises(ds.SplitError, match="max-gathered-size"):
            ds.score(model, lazy, "number", scoring=name)
        with pytest.raises(ds.SplitError, match="max-gathered-size"):
            ds.cross_val_score(model, lazy, "number", features=FEATURES, scoring=name)
        assert ds.score(model, lazy, "number", scoring=metrics.get_scorer("r2")).score[0] > 0.8


class Given(RegressorMixin, BaseEstimator):
    def fit(self, X, y):
        self.feature_names_in_ = np.array(["guess"])
        return self

    def predict(self, X):
        return X.guess.to_numpy()


def in_one_order(metric, gains, k):
    hits, relevant = [g > 0 for g in gains[:k]], sum(g > 0 for g in gains)
    if metric == "precision" or not relevant:
        return sum(hits) / k
    if metric == "ndcg":
        return metrics.ndcg_score([[*gains, 0]], [-np.arange(len(gains) + 1)], k=k)
    if metric == "map":
        return sum(np.cumsum(hits) * hits / np.arange(1, len(hits) + 1)) / min(relevant, k)
    return sum(hits) / relevant if metric == "recall" else any(hits) / (np.argmax(hits) + 1)


@pytest.mark.parametrize("metric", ["ndcg", "map", "mrr", "recall", "precision"])
def test_rankings_are_the_mean_over_all_orders_of_ties(metric, files, monkeypatch):
    monkeypatch.setattr(readers, "_QUERY_BUCKET_BYTES", 200)
    rng = np.random.default_rng(0)
    user = rng.permutation(np.arange(20).repeat(np.arange(20) % 5 + 1))
    rows = pd.DataFrame(
        {"user": user, "guess": rng.integers(3, size=60), "y": rng.poisson(0.7, 60)}
    )
    by_user = []
    for _, own in rows.groupby("user"):
        orders = itertools.permutations(zip(own.guess, own.y, strict=True))
        valid = [o for o in orders if all(a[0] >= b[0] for a, b in itertools.pairwise(o))]
        by_user.append(np.mean([in_one_order(metric, [y for _, y in o], 3) for o in valid]))
    scoring = [ds.ranking(metric, within="user", k=3), "r2"]
    found = ds.score(Given().fit(None, None), files(rows), "y", scoring=scoring)
    assert found.metric.tolist() == [f"{metric}@3", "r2"]
    assert found.score.tolist() == pytest.approx(
        [np.mean(by_user), metrics.r2_score(rows.y, rows.guess)]
    )
    assert found.low[0] < found.score[0] < found.high[0]


def test_the_queries_are_no_default_feature(table):
    scoring, frame = ds.ranking("map", within="user"), table[["user", "a", "y"]]
    result = ds.cross_validate(GaussianNB(), frame, "y", scoring=scoring, return_estimator=True)
    assert list(result["estimator"][0].feature_names_in_) == ["a"]
    with pytest.raises(ds.SplitError, match="null in the groups"):
        unnamed = frame.assign(user=frame.user.where(frame.user > 0))
        ds.cross_val_score(GaussianNB(), unnamed, "y", scoring=scoring)


def test_segments(table, files, monkeypatch):
    monkeypatch.setattr("dasksplit._models.api.segments._SEGMENTS_AT_ONCE", 3)
    table = table.assign(site=np.array(["x", "y", "z", None])[table.row % 4])
    models = {name: GaussianNB().fit(table[[name]], table.y) for name in FEATURES}
    found = ds.score(models, files(table), "y", by="site", sample_weight="w", groups="user")
    assert list(found.columns) == ["site", "model", "metric", "score", "low", "high"]
    assert len(found) == 4 * 3
    for site, own in table.fillna({"site": "null"}).groupby("site"):
        a, b = (models[name].score(own[[name]], own.y, own.w) for name in FEATURES)
        assert found.score[found.site.fillna("null") == site].tolist() == pytest.approx(
            [a, b, b - a]
        )
    with pytest.raises(ds.SplitError, match="its own column"):
        ds.score(models, table.assign(model=1), "y", by="model")


def test_small_segments_keep_their_ids_and_warn_once(table):
    ids = pd.array([2**60, 2**60 + 1, None] * 2, "Int64")
    model = GaussianNB().fit(table[FEATURES], table.y)
    with pytest.warns(ds.SplitWarning, match="2 more") as caught:
        found = ds.score(model, table[:6].assign(id=ids), "y", by="id")
    assert len(caught) == 1 and found.id.dropna().tolist() == [2**60, 2**60 + 1]


def test_the_scale_of_the_weights_changes_no_interval(table):
    model, scoring = GaussianNB().fit(table[FEATURES], table.y), ["f1", "roc_auc", "accuracy"]
    small, large = (
        ds.score(model, table, "y", scoring=scoring, sample_weight=table.w * scale)
        for scale in (1e-6, 1e6)
    )
    pd.testing.assert_frame_equal(small, large, atol=1e-4)
    assert small.low.notna().all()
