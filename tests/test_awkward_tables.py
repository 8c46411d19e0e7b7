"""Tables whose order, types or arguments could be misread give the right result or a refusal."""

import gc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn import model_selection as sk
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import SGDRegressor
from sklearn.naive_bayes import GaussianNB

import dasksplit as ds
from tests.helpers import cli
from tests.keys.test_own_keys import Quantile
from tests.reference import BEFORE_1_9


@pytest.fixture
def unordered(events):
    """A query whose rows change places on each run, while its first and last column do not."""

    def shuffle(batch):
        return batch.sample(fraction=1, shuffle=True)

    rows = pl.from_pandas(events).select(pl.lit(1).alias("first"), "row", "a", "y", last=pl.lit(1))
    return rows.lazy().map_batches(shuffle)


def test_a_query_without_a_fixed_order_is_split_once(unordered):
    train, test = ds.train_test_split(unordered, random_state=0)
    gc.collect()  # The sides alone must keep their rows.
    assert sorted([*train.collect()["row"], *test.select("row").collect()["row"]]) == [*range(600)]
    with pytest.raises(ds.SplitError, match="not what was planned"):
        ds.KFold(3).plan(unordered).split(unordered)[0].test.collect()


def test_predictions_need_a_query_with_a_fixed_order(unordered):
    search = ds.GridSearchCV(GaussianNB(), {}, cv=2).fit(unordered, "y", features=["a"])
    with pytest.raises(ds.SplitError, match="Sort it by a unique key"):
        search.predict(unordered)
    with pytest.raises(ds.SplitError, match="Sort it by a unique key"):
        ds.cross_val_predict(GaussianNB(), unordered, "y", features=["a"])
    ordered = unordered.sort("row")
    assert np.array_equal(search.predict(ordered), search.predict(ordered.collect()))


def test_lists_and_unnamed_series_are_values_beside_numbered_columns():
    rng, groups = np.random.default_rng(0), [row // 4 for row in range(40)]
    X, y = pd.DataFrame(rng.normal(size=(40, 50))), rng.integers(0, 2, 40)
    expected = sk.cross_val_score(GaussianNB(), X, y, groups=groups, cv=sk.GroupKFold(5))
    for label in (y.tolist(), pd.DataFrame(y)[0], pd.DataFrame(y), y[:, None]):
        found = ds.cross_val_score(GaussianNB(), X, label, groups=groups, cv=None)
        assert found == pytest.approx(expected)
    with pytest.raises(TypeError, match="make them a column"):
        ds.GroupKFold(2).plan(X, groups=groups)


def test_large_integers_of_a_polars_series_stay_exact():
    ids = pl.Series([2**60 + row % 6 if row else None for row in range(60)])
    splits = ds.LeaveOneGroupOut().split(np.zeros((60, 1)), groups=ids, missing="drop")
    assert len(list(splits)) == 6


def test_columns_of_one_name_that_are_not_read(events):
    twice = events[["a", "a", "user"]]
    assert len(list(ds.GroupKFold(3).split(twice, groups="user"))) == 3


@pytest.mark.skipif(BEFORE_1_9, reason="scikit-learn 1.6 cannot read categories from Polars 2")
def test_polars_categories_reach_the_estimator(events):
    table = pl.from_pandas(events).select(pl.col("name").cast(pl.Categorical), "user")
    model = HistGradientBoostingRegressor(max_iter=5)
    expected = sk.cross_val_score(model, table.select("name"), table["user"], cv=2)
    found = ds.cross_val_score(model, table, "user", cv=2, max_train_rows=600)
    assert found == pytest.approx(expected)


def test_dropped_labels_do_not_count_for_the_folds(events):
    holey, model = events.assign(b=events.b.where(events.row < 400)), SGDRegressor(random_state=0)
    options = {"features": ["a"], "cv": 3, "epochs": 1, "shuffle": False}
    found = ds.cross_val_score(model, holey, "b", missing="drop", **options)
    assert found.tolist() == ds.cross_val_score(model, holey.dropna(), "b", **options).tolist()
    with pytest.raises(ds.SplitError, match=r'missing="drop" to leave such rows out\.'):
        ds.cross_val_score(
            GaussianNB(), events.assign(y=events.y.where(events.row > 9)), "y", features=["a"]
        )


def test_a_misspelt_field_is_refused_but_a_rare_one_is_not():
    rows = pd.DataFrame({"id": range(8), "meta": [{}] * 6 + [{"device": 1}] * 2})
    assert not ds.audit((rows[:7], rows[7:]), groups=ds.linked("id", "meta.device"))
    assert ds.audit((rows[:4], rows[4:]), groups=ds.linked("id", "meta.device"))
    with pytest.raises(ds.SplitError, match="No row has a value"):
        ds.audit((rows[:7], rows[7:]), groups=ds.linked("id", "meta.devce"))
    with pytest.raises(ds.SplitError, match="No row has a value"):
        ds.HashKFold(2).plan(rows, groups="meta.devce", missing="drop")


def test_a_linked_column_of_nulls_is_saved_and_binds_an_append(tmp_path):
    pd.DataFrame({"user": range(40), "device": None}).to_csv(
        path := tmp_path / "a.csv", index=False
    )
    cli("split", path, out := tmp_path / "out", "--linked", "user,device")
    assert len(ds.load_plan(out).to_frame()) == 40
    assert "leave out --linked" in cli("split", path, out, "--append", "--linked", "user", status=2)


def test_an_audit_uses_what_the_key_learned_for_the_plan(events):
    plan = ds.GroupKFold(3).plan(events, groups=Quantile(("row",)))
    assert ds.audit(plan.split(events[:333]))
    with pytest.raises(ds.SplitError, match="no split to audit"):
        ds.audit(plan.split(events)[:0])
