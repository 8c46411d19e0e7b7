import os

import numpy as np
import pytest
from distributed import Client
from sklearn import model_selection as sk
from sklearn.linear_model import SGDClassifier
from sklearn.naive_bayes import MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.class_weight import compute_class_weight

import dasksplit as ds
from tests.models.spies import InMemorySpy, Spy


def test_weights_reach_only_the_last_step(table, lazy):
    model, counts = make_pipeline(MaxAbsScaler(), MultinomialNB()), ["m", "n"]
    ours = ds.fit(model, lazy[[*counts, "y", "w"]], "y", sample_weight="w", epochs=2)
    assert not hasattr(model[-1], "classes_")
    model.fit(table[counts], table.y, multinomialnb__sample_weight=table.w)
    assert ours[-1].feature_count_ == pytest.approx(model[-1].feature_count_)

    ours = ds.cross_val_score(MultinomialNB(), lazy, "y", features=counts, sample_weight=lazy.w * 2)
    weights = {"sample_weight": table.w * 2}
    assert ours == pytest.approx(
        sk.cross_val_score(MultinomialNB(), table[counts], table.y, params=weights)
    )


def test_balanced_class_weights_come_from_the_train_rows(table, lazy):
    rare, model = table.number > 2.5, SGDClassifier(class_weight="balanced", random_state=0)
    options = {"features": ["a", "b"], "cv": ds.KFold(2), "return_estimator": True}
    fitted = ds.cross_validate(model, lazy, lazy.number > 2.5, **options)["estimator"][0]
    weights = compute_class_weight("balanced", classes=np.array([False, True]), y=rare[1500:])
    explicit = SGDClassifier(class_weight=dict(enumerate(weights)), random_state=0)
    expected = ds.cross_validate(explicit, lazy, lazy.number > 2.5, **options)["estimator"][0]
    assert fitted.coef_ == pytest.approx(expected.coef_)
    assert fitted.get_params() == model.get_params()


def test_stopping_early_returns_the_best_epoch(table, lazy):
    options = {"features": ["row", "a"], "validation_size": 0.2, "groups": "user"}
    fitted = ds.fit(Spy(good_for=3000), lazy, "y", epochs=50, **options)
    assert len(fitted.validation_scores_) == 1 + 3
    trained = table.row.isin(np.concatenate(fitted.batches_))
    assert sum(map(len, fitted.batches_)) == trained.sum() == pytest.approx(2400, abs=30)
    assert not set(table.user[trained]) & set(table.user[~trained])
    assert fitted.validation_scores_[0] == pytest.approx(
        ((table.a > 0) == table.y)[~trained].mean()
    )


def test_a_sample_is_seeded_and_of_train_rows(table, lazy, client):
    def validate(**options):
        options |= {"features": ["row", "a"], "cv": ds.KFold(2), "return_estimator": True}
        return ds.cross_validate(InMemorySpy(), lazy, "y", max_train_rows=400, **options)

    result = validate()
    first = result["estimator"][0]
    assert first.process_ != os.getpid()
    assert len(set(first.rows_)) == len(first.rows_) == 400
    assert np.histogram(first.rows_, 4, (1500, 3000))[0] == pytest.approx([100] * 4, abs=30)
    assert first.rows_.min() >= 1500
    assert result["test_score"][0] == pytest.approx(((table.a > 0) == table.y)[:1500].mean())
    assert validate()["estimator"][0].rows_.tolist() == first.rows_.tolist()
    assert validate(random_state=1)["estimator"][0].rows_.tolist() != first.rows_.tolist()


def test_predictions_of_a_sample_that_holds_all_rows_are_sklearns(table, lazy):
    tree = DecisionTreeClassifier(max_depth=3, random_state=0)
    ours = ds.cross_val_predict(tree, lazy, "grade", features=["a", "b"], cv=2, max_train_rows=9999)
    theirs = sk.cross_val_predict(tree, table[["a", "b"]], table.grade, cv=2)
    assert ours.compute().tolist() == theirs.tolist()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["DaskXGB", "DaskLGBM", "XGB", "LGBM"])
def test_boosters_get_the_held_out_rows(name, lazy, one_worker):
    library = "xgboost" if "XGB" in name else "lightgbm"
    module = pytest.importorskip(library + ".dask" * name.startswith("Dask"))
    quiet = {"n_jobs": 1, "verbosity": -(library == "lightgbm")}
    model = getattr(module, f"{name}Classifier")(n_estimators=60, learning_rate=0.5, **quiet)
    options = {"features": ["a", "b"], "sample_weight": "w", "groups": "user"}
    options |= {} if name.startswith("Dask") else {"max_train_rows": 2000}
    with Client(one_worker):
        fitted = ds.fit(model, lazy, "y", validation_size=0.2, **options)
        assert ds.score(fitted, lazy, "y", features=["a", "b"]).score[0] > 0.8
    ((losses,),) = (each.values() for each in fitted.evals_result_.values())
    assert type(fitted) is type(model)
    assert len(losses) == 60 if name == "DaskLGBM" else len(losses) < 60


@pytest.mark.parametrize(
    ("estimator", "options", "message"),
    [
        (KNeighborsClassifier(), {}, "max_train_rows=N"),
        (KNeighborsClassifier(), {"max_train_rows": 9, "sample_weight": "w"}, "no sample_weight"),
        (KNeighborsClassifier(), {"max_train_rows": 0}, "max_train_rows must be"),
        (SGDClassifier(), {"sample_weight": "a"}, "'a' has nulls, or negative"),
        (SGDClassifier(), {"validation_size": 20}, "validation_size must be a share"),
        (SGDClassifier, {}, "estimator must be an estimator"),
    ],
)
def test_refusals(estimator, options, message, lazy):
    with pytest.raises((ds.SplitError, TypeError), match=message):
        ds.fit(estimator, lazy, "y", features=["b"], **options)


def test_a_frame_without_rows(lazy):
    with pytest.raises(ds.SplitError, match="no rows to train on"):
        ds.fit(SGDClassifier(), lazy[lazy.a > 99], "y", features=["b"])
