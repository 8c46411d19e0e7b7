"""Model selection keeps groups whole, and keeps the test part for the end."""

import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from sklearn.linear_model import LassoCV
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import dasksplit as ds

OPTIONS = {"features": ["a"], "groups": "user"}
PARTING = {
    "plan by rows": lambda df: ds.KFold(2).plan(df),
    "wider key": lambda df: ds.GroupKFold(2).plan(df, groups=["user", "grade"]),
    "splits": lambda df: ds.KFold(2).split(df),
    "frames": lambda df: [(df[df.user <= 70], df[df.user >= 70])],
    "within a part": lambda df: [
        (rows[rows.row % 2 == 0], rows[rows.row % 2 == 1])
        for rows, _ in ds.LeaveLastOut("row", 1).split(df, groups="user")
    ],
    "by time": lambda df: ds.LeaveLastOut("row", 1).plan(df, groups="grade"),
}


@pytest.mark.parametrize("make", PARTING.values(), ids=PARTING)
def test_a_cv_that_parts_the_groups_is_refused(make, lazy):
    with pytest.raises(ds.SplitError, match="groups by 'user' in both train and test"):
        ds.cross_val_score(GaussianNB(), lazy, "y", cv=make(lazy), **OPTIONS)
    assert ds.cross_val_score(GaussianNB(), lazy, "y", cv=make(lazy), features=["a"]).size


def test_searches_and_predictions_refuse_it_too(lazy, scheduler):
    plan = ds.KFold(2).plan(lazy)
    with pytest.raises(ds.SplitError, match="150 of the groups"):
        ds.GridSearchCV(GaussianNB(), {}, cv=plan).fit(lazy, "y", **OPTIONS)
    with pytest.raises(ds.SplitError, match="150 of the groups"):
        ds.cross_val_predict(GaussianNB(), lazy, "y", cv=plan, **OPTIONS)


def test_a_cv_that_keeps_them_whole_in_another_way_is_scored(lazy):
    df = lazy.assign(team=lazy.user // 10)
    for cv in (
        ds.GroupKFold(2).plan(df, groups="team"),
        [(df[df.user < 70], df[df.user >= 70])],
        ds.LeaveLastOut("row", 2).plan(df, groups="user"),
        list(ds.LeaveLastOut("row", 2).split(df, groups="user")),
    ):
        assert ds.cross_val_score(GaussianNB(), df, "y", cv=cv, **OPTIONS).min() > 0.6


@pytest.mark.parametrize("form", [lambda splits: splits, list], ids=["splits", "list"])
def test_the_key_of_a_plans_splits_is_no_feature(form, lazy):
    df = lazy[["user", "a", "y"]]
    cv = form(ds.GroupKFold(2).split(df, groups="user"))
    found = ds.cross_validate(GaussianNB(), df, "y", cv=cv, return_estimator=True)
    assert found["estimator"][0].feature_names_in_.tolist() == ["a"]


def test_an_inner_search_gets_scikit_learns_folds_by_group(lazy, table):
    search = GridSearchCV(GaussianNB(), {"var_smoothing": [1e-9, 1]}, cv=GroupKFold(3))
    ours = ds.fit(search, lazy, "y", max_train_rows=3000, **OPTIONS)
    search.fit(table[["a"]], table.y, groups=table.user)
    np.testing.assert_allclose(*(each.cv_results_["mean_test_score"] for each in (ours, search)))


def test_a_number_as_inner_cv_goes_by_group(lazy, table):
    model = make_pipeline(StandardScaler(), LassoCV(cv=3))
    ours = ds.fit(model, lazy, "number", max_train_rows=3000, **OPTIONS)
    model.set_params(lassocv__cv=list(GroupKFold(3).split(table, groups=table.user)))
    np.testing.assert_allclose(
        ours[-1].mse_path_, model.fit(table[["a"]], table.number)[-1].mse_path_
    )


@pytest.mark.parametrize(
    "splitter",
    [
        ds.Holdout({"test": 0.2, "train": 0.5, "dev": 0.3}, random_state=0),
        ds.TimeHoldout("day", {"train": 0.5, "dev": 0.3, "test": 0.2}),
    ],
    ids=["random", "by time"],
)
def test_a_search_selects_on_validation_and_never_sees_test(splitter, lazy):
    df = lazy.assign(day=(lazy.row * 10**9).astype("datetime64[ns]"))
    plan = splitter.plan(df)
    train, dev = (plan.parts(df)[name].compute() for name in ("train", "dev"))
    search = ds.GridSearchCV(GaussianNB(), {}, cv=plan).fit(df, "y", features=["a"])
    expected = GaussianNB().fit(train[["a"]], train.y).score(dev[["a"]], dev.y)
    assert search.best_score_ == pytest.approx(expected)
    assert search.best_estimator_.class_count_.sum() == len(train) + len(dev) == 2400


def test_a_search_on_frames_refits_without_the_test_part(lazy):
    def refitted_rows(cv, df=lazy):
        search = ds.GridSearchCV(GaussianNB(), {}, cv=cv).fit(df, "y", features=["a"])
        return search.best_estimator_.class_count_.sum()

    plan = ds.Holdout({"train": 0.5, "validation": 0.3, "test": 0.2}, random_state=0).plan(lazy)
    train, validation, _ = plan.parts(lazy).values()
    assert refitted_rows(plan.split(lazy)) == refitted_rows([(train, validation)]) == 2400
    assert refitted_rows([(train.persist(), validation.persist())]) == 2400
    by_hand = [(train[train.row % 3 == at], train[train.row % 3 == 2]) for at in (0, 1)]
    assert refitted_rows(by_hand, train) == 1500
    with pytest.raises(ds.SplitError, match="Pass the plan itself"):
        refitted_rows(list(plan.split(lazy)))


@pytest.mark.parametrize("as_list", [False, True])
def test_an_inner_search_gets_the_groups_of_a_plan(as_list, lazy):
    search = GridSearchCV(GaussianNB(), {}, cv=3)
    plan, options = ds.GroupKFold(2).plan(lazy, groups="user"), {"max_train_rows": 3000}
    cv, scores = list(plan.split(lazy)) if as_list else plan, []
    for groups in ("user", None):
        options |= {"groups": groups, "features": ["a"], "return_estimator": True}
        scores += [
            ds.cross_validate(search, lazy, "y", cv=cv, **options)["estimator"][0].best_score_
        ]
    assert scores[0] == scores[1]


LOCAL_TABLES = {
    "pandas": lambda frame: frame,
    "Arrow": pa.table,
    "Polars": pl.from_pandas,
    "LazyFrame": lambda frame: pl.from_pandas(frame).lazy(),
}


@pytest.mark.parametrize("convert", LOCAL_TABLES.values(), ids=LOCAL_TABLES)
def test_a_list_of_local_sides_tells_its_key(convert, table):
    df = convert(table[["user", "a", "y"]])
    for cv in (
        list(ds.GroupKFold(2).plan(df, groups="user").split(df)),
        [ds.train_test_split(df, groups="user", random_state=0)],
    ):
        found = ds.cross_validate(GaussianNB(), df, "y", cv=cv, return_estimator=True)
        assert found["estimator"][0].feature_names_in_.tolist() == ["a"]


@pytest.mark.parametrize("convert", LOCAL_TABLES.values(), ids=LOCAL_TABLES)
def test_a_search_does_not_select_on_a_local_test_part(convert, table):
    df = convert(table[["user", "a", "y"]])
    holdout = ds.Holdout({"train": 0.5, "validation": 0.3, "test": 0.2}, random_state=0)
    cv = list(holdout.plan(df, groups="user").split(df))
    with pytest.raises(ds.SplitError, match="Pass the plan itself"):
        ds.GridSearchCV(GaussianNB(), {}, cv=cv).fit(df, "y")


def test_a_search_on_the_sides_of_a_side_refits_without_the_rest(lazy):
    rest, _ = ds.train_test_split(lazy, groups="user", random_state=0)
    splits = ds.GroupShuffleSplit(1, random_state=0).split(rest, groups="user")
    for cv in (splits, list(splits)):
        search = ds.GridSearchCV(GaussianNB(), {}, cv=cv).fit(lazy, "y", features=["a"])
        assert search.best_estimator_.class_count_.sum() == len(rest)


def test_a_search_does_not_select_on_the_part_called_test(lazy):
    parts = ds.Holdout({"train": 0.5, "validation": 0.3, "test": 0.2}).plan(lazy).parts(lazy)
    search = ds.GridSearchCV(GaussianNB(), {}, cv=[(parts["train"], parts["test"])])
    with pytest.raises(ds.SplitError, match="Pass the plan itself"):
        search.fit(lazy, "y", features=["a"])


def test_an_inner_splitter_that_ignores_the_groups_warns(lazy):
    search = GridSearchCV(GaussianNB(), {}, cv=KFold(2))
    with pytest.warns(ds.SplitWarning, match="ignored by the KFold inside GridSearchCV"):
        ds.fit(search, lazy, "y", max_train_rows=3000, **OPTIONS)
