"""Default and own scores, default features, and the kinds of cv."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn import model_selection as sk
from sklearn.cluster import MiniBatchKMeans
from sklearn.linear_model import SGDRegressor
from sklearn.naive_bayes import MultinomialNB

import dasksplit as ds
from dasksplit._models.data.arguments import ModelInputs
from dasksplit._models.scoring.named import SCORERS
from dasksplit._models.scoring.summaries import Predictions

COUNTS = ["m", "n"]


@pytest.mark.parametrize(
    ("label", "features"),
    [
        (lambda df: df.t * 2, ["a", "b"]),
        (lambda df: df[["t", "b"]].sum(axis=1, skipna=True).to_frame("s").s, None),
        (lambda df: df.assign(u=df.t * 2).u, ["a", "b"]),
        (lambda df: df.rename(columns={"t": "u"}).u, ["a", "b"]),
        (lambda df: df.t.where(df.b > 0, 0), ["a"]),
        (lambda df: df.t - df.t.mean(), ["a", "b"]),
        (lambda df: df[["t"]].apply(sum, axis=1, meta=(None, float)), ["a", "b"]),
        (lambda df: df.eval("t * 2"), None),
        (lambda df: df.apply(lambda row: row.t, axis=1, meta=(None, float)), None),
    ],
)
def test_what_the_label_comes_from_is_no_default_feature(label, features, lazy):
    df = lazy[["a", "b", "number"]].rename(columns={"number": "t"})
    if features is None:
        with pytest.raises(ds.SplitError, match=r"features=|same frame"):
            ModelInputs.of(df, label(df), None)
    else:
        assert ModelInputs.of(df, label(df), None).columns.features == features


def test_a_copy_of_the_label_is_no_default_feature(lazy):
    base = lazy[["a", "number"]]
    for df in (base.rename(columns={"number": "u"}), base.assign(u=base.number * 2)):
        assert ModelInputs.of(df, base.number * 2, None).columns.features == ["a"]


def test_the_default_score_is_the_estimators_own(table, lazy):
    options = {"features": ["a", "b"], "cv": 2}
    result = ds.cross_validate(MiniBatchKMeans(2), lazy, None, return_estimator=True, **options)
    expected = result["estimator"][0].score(table[["a", "b"]][:1500])
    assert result["test_score"][0] == pytest.approx(expected)

    class OwnScore(SGDRegressor):
        def score(self, X, y):
            return -1.0

    with pytest.raises(ds.SplitError, match="Pass scoring="):
        ds.cross_val_score(OwnScore(), lazy, "number", **options)


def test_a_metric_of_ones_own(table, lazy):
    def miss(y, chances):
        return abs(y - chances[:, 1])

    scoring = {
        "miss": ds.Metric(miss, response_method="predict_proba", greater_is_better=False),
        "precision": ds.Metric(lambda y, said: (y * said, said), lambda hits, said: hits / said),
    }
    ours = ds.cross_validate(MultinomialNB(), lazy, "y", features=COUNTS, scoring=scoring, cv=2)
    scoring = {
        "miss": lambda model, X, y: -miss(y, model.predict_proba(X)).mean(),
        "precision": "precision",
    }
    theirs = sk.cross_validate(MultinomialNB(), table[COUNTS], table.y, scoring=scoring, cv=2)
    assert all(ours[key] == pytest.approx(theirs[key]) for key in ("test_miss", "test_precision"))


@pytest.mark.parametrize("scoring", [ds.Metric(metrics.f1_score), metrics.f1_score])
def test_scores_of_partitions_are_never_averaged(scoring, lazy):
    with pytest.raises(ds.SplitError, match=r"number for each row|dasksplit.Metric"):
        ds.cross_val_score(MultinomialNB(), lazy, "y", features=COUNTS, scoring=scoring, cv=2)


@pytest.mark.parametrize("classes", [[0, 1], [1, 2]])
def test_weighted_scores_are_sklearns(classes, table):
    X, y = table[COUNTS], np.take(classes, table.y)
    model = MultinomialNB().fit(X, y)
    for name, scorer in SCORERS.items():
        if "brier" in name and classes != [0, 1]:
            continue  # scikit-learn 1.6 asks for pos_label.
        if name not in metrics.get_scorer_names() or name.endswith(
            ("ratio", "max_error", "deviance")
        ):
            continue  # scikit-learn does not weight these, or they need positive predictions.
        predicted = getattr(model, scorer.statistic.methods[-1])(X)
        parts = [
            scorer.statistic.of(
                Predictions(y[at], predicted[at], model.classes_, table.w.to_numpy()[at])
            )
            for at in np.array_split(np.argsort(y), 5)
        ]
        expected = metrics.get_scorer(name)(model, X, y, sample_weight=table.w)
        assert scorer.score(parts[0].merge(parts)) == pytest.approx(expected), name


def test_frames_as_cv_and_the_parts_of_a_holdout(lazy):
    plan = ds.Holdout({"train": 0.6, "validation": 0.2, "test": 0.2}, random_state=0).plan(lazy)
    with pytest.warns(ds.SplitWarning, match="scores on 'test', not on 'validation'"):
        on_test = ds.cross_val_score(MultinomialNB(), lazy, "y", features=COUNTS, cv=plan)
    parts = plan.parts(lazy)
    pairs = [(parts["train"], parts[name]) for name in ("validation", "test")]
    scores = ds.cross_val_score(MultinomialNB(), lazy, "y", features=COUNTS, cv=pairs)
    train, validation = parts["train"].compute(), parts["validation"].compute()
    expected = MultinomialNB().fit(train[COUNTS], train.y).score(validation[COUNTS], validation.y)
    assert scores == pytest.approx([expected, on_test[0]])
    with pytest.raises(TypeError, match="cv must be"):
        ds.cross_val_score(MultinomialNB(), lazy, "y", features=COUNTS, cv=[([0], [1])])


def test_more_splits_than_one_feed_serves(table, lazy):
    cv = ds.KFold(66)
    ours = ds.cross_val_score(
        MultinomialNB(), lazy.repartition(npartitions=1), "y", features=COUNTS, cv=cv
    )
    assert ours == pytest.approx(sk.cross_val_score(MultinomialNB(), table[COUNTS], table.y, cv=cv))


@pytest.mark.parametrize(
    "cv",
    [
        ds.Holdout({"train": 0.7, "test": 0.3}, random_state=0),
        ds.TimeSeriesSplit(2, gap=100),
        ds.TimeWindowSplit("time", 2, test_size="20D"),
    ],
    ids=repr,
)
def test_rows_that_never_test_get_null_predictions(cv, table, files):
    table = table.assign(time=pd.Timestamp("2025-01-01") + pd.to_timedelta(table.row, "h"))
    df, expected = files(table), pd.Series(pd.NA, table.index, "Int64")
    for train, test in cv.split(table, table.y):
        model = MultinomialNB().fit(table[COUNTS].iloc[train], table.y.iloc[train])
        expected.iloc[test] = model.predict(table[COUNTS].iloc[test])
    predicted = ds.cross_val_predict(MultinomialNB(), df, "y", features=COUNTS, cv=cv)
    assert predicted.dtype == "Int64"
    assert df.assign(p=predicted).p.compute().reset_index(drop=True).equals(expected)
