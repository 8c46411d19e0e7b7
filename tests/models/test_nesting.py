"""Nested searches, down-sampling, predictions, and features and labels of other shapes."""

import dask.dataframe as dd
import pandas as pd
import polars as pl
import pytest
from distributed import Client
from sklearn import model_selection as sk
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.dummy import DummyClassifier
from sklearn.exceptions import FitFailedWarning
from sklearn.linear_model import LogisticRegression, Ridge, SGDClassifier
from sklearn.multioutput import MultiOutputClassifier
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

import dasksplit as ds
from tests.reference import group_kfold

FEATURES = ["a", "b"]
GRID = {"alpha": [1.0, 30.0, 1e4]}


@pytest.mark.parametrize("form", ["groups", "plan", "pairs", "series", "cluster"])
def test_nested_cross_validation(form, table, lazy, one_worker):
    plan, y = ds.GroupKFold(3).plan(lazy, groups="user"), "number"
    options = {"plan": {"cv": plan}, "pairs": {"cv": plan.split(lazy)}}
    options = options.get(form, {"cv": 3, "groups": "user"})
    if form == "series":
        y, options["groups"] = lazy.number + 0, lazy.user + 0
    search = ds.GridSearchCV(Ridge(), GRID, cv=2, scoring="neg_mean_absolute_error")
    with Client(one_worker, set_as_default=form == "cluster"):
        ours = ds.cross_validate(
            search, lazy, y, features=FEATURES, return_estimator=True, **options
        )
    theirs = sk.cross_validate(
        sk.GridSearchCV(Ridge(), GRID, cv=group_kfold(2), scoring="neg_mean_absolute_error"),
        table[FEATURES],
        table.number,
        groups=table.user,
        cv=group_kfold(3),
        params={"groups": table.user},
        return_estimator=True,
    )
    assert ours["test_score"] == pytest.approx(theirs["test_score"])
    inner = [[each.best_score_ for each in result["estimator"]] for result in (ours, theirs)]
    assert inner[0] == pytest.approx(inner[1])


def test_a_nested_search_by_rows_predicts(table, lazy):
    grid = {"var_smoothing": [0.1, 9]}
    options = {"cv": 3, "method": "predict_proba"}
    ours = ds.cross_val_predict(
        ds.GridSearchCV(GaussianNB(), grid, cv=2), lazy, lazy.y + 0, features=FEATURES, **options
    )
    search = sk.GridSearchCV(GaussianNB(), grid, cv=2)
    theirs = sk.cross_val_predict(search, table[FEATURES], table.y, **options)
    assert ours.compute().to_numpy() == pytest.approx(theirs)


def test_the_folds_of_a_nested_search_are_no_feature(table):
    search = ds.GridSearchCV(Ridge(), GRID, cv=ds.PredefinedSplit("fold"))
    frame = table[["a", "number"]].assign(fold=table.row % 2)
    assert list(ds.fit(search, frame, "number").best_estimator_.feature_names_in_) == ["a"]


def test_searches_that_cannot_be_nested(table):
    search = ds.GridSearchCV(Ridge(), GRID)
    for estimator, message in [
        (make_pipeline(StandardScaler(), search), "inside the search"),
        (clone(search).set_params(cv=[(table, table)]), "outer test rows"),
        (clone(search).set_params(refit=False), "refit=True"),
    ]:
        with pytest.raises(ds.SplitError, match=message):
            ds.cross_val_score(estimator, table, "number", features=FEATURES)


@pytest.mark.parametrize("cv", [3, ds.Bootstrap(2, random_state=0)])
def test_down_sampling_is_exact_and_leaves_test_alone(cv, table, lazy):
    options = {"features": FEATURES, "cv": cv, "return_estimator": True}
    options["scoring"] = ds.Metric(lambda y, _: y == "mid")
    most = {"low": 50, "mid": 70, "high": None}
    whole = ds.cross_validate(GaussianNB(), lazy, "grade", **options)
    thinned = ds.cross_validate(GaussianNB(), lazy, "grade", max_train_rows=most, **options)
    assert thinned["test_score"].tolist() == whole["test_score"].tolist()
    for few, every in zip(thinned["estimator"], whole["estimator"], strict=True):
        assert few.class_count_.tolist() == [every.class_count_[0], 50, 70]


def test_down_sampling_for_a_fit_in_memory(table, lazy):
    fitted = ds.fit(DummyClassifier(), lazy, "y", max_train_rows={0: 100})
    assert fitted.class_prior_[0] == pytest.approx(100 / (100 + table.y.sum()))
    with pytest.raises(ds.SplitError, match="the classes are 0, 1"):
        ds.fit(DummyClassifier(), lazy, "y", max_train_rows={"0": 100})
    with pytest.raises(ds.SplitError, match="for a classifier"):
        ds.fit(Ridge(), lazy, "y", features=FEATURES, max_train_rows={0: 100})


def test_predictions_line_up(table, lazy):
    model = LogisticRegression().fit(table[FEATURES], table.grade)
    built = lazy[lazy.a > -1].sort_values("b")
    found = built.assign(p=ds.predict(model, built)).compute()
    assert found.p.tolist() == model.predict(found[FEATURES]).tolist()
    chances = ds.predict(model, lazy, method="predict_proba")
    assert isinstance(chances, dd.DataFrame) and list(chances.columns) == ["high", "low", "mid"]
    backwards = table[::-1]
    assert ds.predict(model, backwards).index.equals(backwards.index)
    assert ds.predict(model, pl.from_pandas(table[["b", "a"]])).equals(ds.predict(model, table))
    with pytest.raises(ds.SplitError, match="method must be"):
        ds.predict(model, lazy, method="fit")


@pytest.mark.parametrize(
    ("model", "options"),
    [
        (LogisticRegression(), {}),
        (make_pipeline(StandardScaler(), GaussianNB()), {}),
        (XGBClassifier(n_estimators=3, n_jobs=1), {}),
        (make_pipeline(PCA(2), DecisionTreeClassifier(random_state=0)), {"max_train_rows": 999}),
    ],
)
def test_lists_are_as_good_as_columns(model, options, table, files):
    lazy = files(table.assign(pair=list(table[FEATURES].to_numpy())))
    fits = [
        ds.fit(model, lazy, "y", features=f, **options) for f in (["m", "pair"], ["m", *FEATURES])
    ]
    found, expected = (ds.predict(each, lazy, method="predict_proba").compute() for each in fits)
    pd.testing.assert_frame_equal(found, expected)


@pytest.mark.parametrize("step", [StandardScaler(), "passthrough", PCA(2)])
def test_lists_in_a_column_transformer(step, table):
    table = table.assign(pair=table[FEATURES].to_numpy().tolist(), odd=[[1], [1, 2]] * 1500)
    lengths = FunctionTransformer(lambda X: X.map(len))

    def score(names):
        columns = make_column_transformer(
            (OneHotEncoder(), ["grade"]), (step, names), (lengths, ["odd"])
        )
        options = {"max_train_rows": 3000} if isinstance(step, PCA) else {}
        model, features = make_pipeline(columns, Ridge()), ["grade", *names, "odd"]
        return ds.cross_val_score(model, table, "number", features=features, cv=2, **options)

    assert score(["pair"]) == pytest.approx(score(FEATURES))


def test_lists_as_arrays_and_of_unequal_lengths(table, files):
    lazy = files(table.assign(pair=list(table[FEATURES].to_numpy())))
    X, y = ds.to_arrays(lazy, ["pair", "m"], ["y", "number"])
    assert X.compute() == pytest.approx(table[[*FEATURES, "m"]].to_numpy())
    assert y.shape == (len(table), 2)
    for odd in ([[1.0], [1.0, 2.0]] * 1500, [[1.0]] * 1500 + [[1.0, 2.0]] * 1500):
        with pytest.raises(ds.SplitError, match="to one length"):
            ds.fit(Ridge(), files(table.assign(odd=odd)), "y", features=["odd"])


def test_several_numbers_as_the_label(table, lazy):
    y, scoring = ["number", "m"], ["r2", "neg_root_mean_squared_error", "neg_median_absolute_error"]
    theirs = sk.cross_validate(Ridge(), table[FEATURES], table[y], scoring=scoring)
    for frame, label in ((lazy, y), (lazy, lazy[y]), (table, table[y].to_numpy() + 0.0)):
        ours = ds.cross_validate(Ridge(), frame, label, features=FEATURES, scoring=scoring)
        for name in scoring:
            assert ours[f"test_{name}"] == pytest.approx(theirs[f"test_{name}"])
    predicted = ds.cross_val_predict(Ridge(), lazy, y, features=FEATURES).compute()
    assert list(predicted.columns) == y
    assert predicted.to_numpy() == pytest.approx(
        sk.cross_val_predict(Ridge(), table[FEATURES], table[y])
    )
    assert ds.predict(Ridge().fit(table[FEATURES], table[y]), table).shape == (len(table), 2)


def test_several_flags_as_the_label(table, files):
    table = table.assign(odd=table.m % 2)
    lazy, y, tree = files(table), ["y", "odd"], DecisionTreeClassifier(max_depth=3, random_state=0)
    options = {"scoring": ["accuracy", "f1_samples", "roc_auc"], "cv": 2}
    theirs = sk.cross_validate(tree, table[FEATURES], table[y], **options)
    ours = ds.cross_validate(tree, lazy, y, features=FEATURES, max_train_rows=3000, **options)
    for name in options["scoring"]:
        assert ours[f"test_{name}"] == pytest.approx(theirs[f"test_{name}"])
    each = MultiOutputClassifier(SGDClassifier(random_state=0))
    fitted = ds.fit(each, lazy, ds.multilabel(*y), features=FEATURES, epochs=2)
    assert (ds.predict(fitted, table).y == table.y).mean() > 0.75
    assert ds.score(fitted, lazy, y).score[0] == fitted.score(table[FEATURES], table[y])
    with pytest.raises(ds.SplitError, match="pass that as cv"):
        ds.fit(each, lazy, ds.multilabel("y"), features=FEATURES)


def test_error_score_and_n_jobs(table):
    frame, options = table.assign(a=table.row - 5), {"features": ["a"], "cv": ds.KFold(3)}
    with pytest.raises(ValueError, match="Negative"):
        ds.cross_val_score(MultinomialNB(), frame, "y", n_jobs=-1, **options)
    with pytest.warns(FitFailedWarning, match="2 of 3 fits failed, and score -1"):
        scores = ds.cross_val_score(MultinomialNB(), frame, "y", error_score=-1, **options)
    assert scores[0] > 0 and scores[1:].tolist() == [-1, -1]
    search = ds.GridSearchCV(Ridge(), {"alpha": [1, -1]}, error_score=-9, n_jobs=2)
    with pytest.warns(FitFailedWarning):
        assert search.fit(table, "y", features=["a"]).cv_results_["mean_test_score"][1] == -9
    with pytest.raises(ValueError, match="alpha"):
        search.set_params(error_score="raise").fit(table, "y", features=["a"])
