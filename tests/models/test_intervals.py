import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy.stats import bootstrap
from sklearn import metrics
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression

import dasksplit as ds
from benchmarks.coverage import CASES, coverage
from tests.helpers import count_computes


@pytest.fixture(scope="module")
def models(table):
    return {
        "weak": LogisticRegression().fit(table[["a"]], table.y),
        "strong": LogisticRegression().fit(table[["a", "b"]], table.y),
    }


def test_scores_are_sklearns_and_differences_are_paired(models, table, lazy, scheduler):
    scoring = ["roc_auc", "neg_log_loss"]
    found = ds.score(models | {"twin": models["weak"]}, lazy, "y", scoring=scoring, groups="user")
    assert found.columns.tolist() == ["model", "metric", "score", "low", "high"]
    assert found.model.unique().tolist() == [*models, "twin", "strong - weak", "twin - weak"]
    found = found.set_index(["model", "metric"])
    for name in scoring:
        weak, strong = (
            metrics.get_scorer(name)(model, table[model.feature_names_in_], table.y)
            for model in models.values()
        )
        rows = found.xs(name, level="metric")
        assert rows.score.tolist() == pytest.approx([weak, strong, weak, strong - weak, 0])
        assert ((rows.low < rows.score) & (rows.score < rows.high))[:4].all()
        assert rows.loc["twin - weak"].tolist() == [0, 0, 0]


def test_intervals_are_as_wide_as_scipys(table, lazy):
    model = HistGradientBoostingClassifier(max_iter=5).fit(table[["a", "b"]], table.y)
    chances = model.predict_proba(table[["a", "b"]])[:, 1]
    found = ds.score(model, lazy, "y", scoring="average_precision", confidence=0.8).iloc[0]
    options = {"paired": True, "n_resamples": 200, "method": "percentile", "random_state": 0}
    low, high = bootstrap(
        (table.y, chances), metrics.average_precision_score, confidence_level=0.8, **options
    ).confidence_interval
    assert found.high - found.low == pytest.approx(high - low, rel=0.25)


def test_copies_within_a_group_add_no_certainty(table):
    model = LinearRegression().fit(table[["a"]], table.number)

    def width(frame, **options):
        found = ds.score(model, dd.from_pandas(frame, 3), "number", **options).iloc[0]
        return found.high - found.low

    copied = pd.concat([table] * 9, ignore_index=True)
    assert width(copied, groups="row") == pytest.approx(width(table), rel=0.2)
    assert width(copied) == pytest.approx(width(table) / 3, rel=0.2)
    # Each row's copies are one chain, though neither column alone joins more than two of them.
    copy = copied.index // len(table)
    chained = copied.assign(p=copied.row * 9 + copy // 2, q=copied.row * 9 + (copy + 1) // 2)
    assert width(chained, groups=ds.linked("p", "q")) == pytest.approx(width(table), rel=0.2)


def test_it_takes_one_pass(models, lazy):
    graphs = []
    with count_computes(graphs):
        ds.score(models, lazy, "y", groups="user")
    assert sum("load" in str(list(graph)) for graph in graphs) == 1


def test_labels_that_the_model_never_saw(models, table, lazy):
    model, y = models["weak"], lazy.y.where(lazy.b < 1, 2)
    expected = metrics.f1_score(y.compute(), model.predict(table[["a"]]), average="macro")
    assert ds.score(model, lazy, y, scoring="f1_macro").score[0] == pytest.approx(expected)
    with pytest.raises(ds.SplitError, match="not fitted on the labels 2"):
        ds.score(model, lazy, y, scoring="neg_log_loss")
    with pytest.raises(ds.SplitError, match="the type that the model was fitted on"):
        ds.score(model, lazy, "grade")


def test_bad_input(models, lazy):
    with pytest.warns(ds.SplitWarning, match="too few"):
        assert np.isnan(ds.score(models["weak"], lazy, "y", groups=lazy.user * 0).low[0])
    for model, df, options, message in [
        (LogisticRegression(), lazy, {}, "not fitted"),
        (models, lazy, {"confidence": 95}, "confidence must be"),
        (models, lazy[lazy.a > 99], {}, "no rows"),
        (models, lazy, {"groups": lazy.user.where(lazy.a > 0)}, "null in the groups"),
    ]:
        with pytest.raises(ds.SplitError, match=message):
            ds.score(model, df, "y", **options)


@pytest.mark.slow
@pytest.mark.parametrize("case", ["30 groups", "200 groups, 2% positives", "60 groups, 1% errors"])
def test_the_intervals_cover(case):
    shares = coverage(CASES[case], runs=100).covers
    assert (shares >= 0.88).all(), shares
