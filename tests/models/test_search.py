import pickle

import numpy as np
import pytest
from dask.dataframe.io.parquet.core import ParquetFunctionWrapper
from scipy.stats import loguniform
from sklearn import model_selection as sk
from sklearn.base import clone
from sklearn.exceptions import FitFailedWarning, NotFittedError
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.metrics import accuracy_score
from sklearn.naive_bayes import BernoulliNB, MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import MaxAbsScaler, StandardScaler

import dasksplit as ds
from tests.models.spies import CountingStep, Spy

COUNTS = ["m", "n"]
ALPHAS = {"alpha": [0.1, 100.0, 3000.0], "fit_prior": [True, False]}


def assert_same_search(ours, theirs):
    assert list(ours.cv_results_) == list(theirs.cv_results_)
    for key, expected in theirs.cv_results_.items():
        if key.startswith("param"):
            assert repr(list(ours.cv_results_[key])) == repr(list(expected))
        elif not key.endswith("_time"):
            assert ours.cv_results_[key] == pytest.approx(expected, abs=1e-9), key
    assert ours.best_index_ == theirs.best_index_
    assert ours.best_score_ == pytest.approx(theirs.best_score_)


def test_a_grid_equals_sklearns(table, lazy, scheduler):
    options = {"scoring": ["neg_log_loss", "f1_macro"], "refit": "neg_log_loss"}
    options |= {"return_train_score": True}
    ours = ds.GridSearchCV(MultinomialNB(), ALPHAS, cv=3, **options)
    ours.fit(lazy, "grade", features=COUNTS, groups="user")
    theirs = sk.GridSearchCV(MultinomialNB(), ALPHAS, cv=ds.GroupKFold(3), **options)
    theirs.fit(table[COUNTS], table.grade, groups=table.user)
    assert_same_search(ours, theirs)
    assert ours.best_params_ == theirs.best_params_

    ours, expected = pickle.loads(pickle.dumps(ours)), theirs.predict(table[COUNTS]).tolist()
    assert lazy.assign(p=ours.predict(lazy)).p.compute().tolist() == expected
    assert ours.predict(table).tolist() == expected
    chances = ours.predict_proba(lazy).compute()
    assert chances.columns.tolist() == ours.classes_.tolist() == theirs.classes_.tolist()
    assert chances.to_numpy() == pytest.approx(theirs.predict_proba(table[COUNTS]))
    assert ours.score(lazy, "grade") == pytest.approx(theirs.score(table[COUNTS], table.grade))


def test_random_candidates_are_sklearns(table, lazy):
    arguments = MultinomialNB(), {"alpha": loguniform(1, 1e4)}
    options = {"n_iter": 3, "random_state": 4, "cv": 2, "scoring": "neg_log_loss"}
    assert_same_search(
        ds.RandomizedSearchCV(*arguments, **options).fit(lazy, "y", features=COUNTS),
        sk.RandomizedSearchCV(*arguments, **options).fit(table[COUNTS], table.y),
    )


def test_steps_and_estimators_as_parameters(table, lazy):
    pipeline = Pipeline([("scale", "passthrough"), ("model", MultinomialNB())])
    grid = [
        {"scale": ["passthrough", MaxAbsScaler()], "model__alpha": [1, 50]},
        {"model": [BernoulliNB(), LogisticRegression()]},
    ]
    options = {"cv": 2, "scoring": "neg_brier_score"}
    assert_same_search(
        ds.GridSearchCV(pipeline, grid, max_train_rows=10**6, **options).fit(
            lazy, "y", features=COUNTS
        ),
        sk.GridSearchCV(pipeline, grid, **options).fit(table[COUNTS], table.y),
    )


def test_weights_reach_the_fit_and_the_scores(table, lazy):
    search = ds.GridSearchCV(MultinomialNB(), {"alpha": [1]}, cv=2)
    search.fit(lazy[[*COUNTS, "w", "y"]], "y", sample_weight="w")
    train, test = (table.iloc[rows] for rows in next(sk.StratifiedKFold(2).split(table, table.y)))
    predicted = MultinomialNB().fit(train[COUNTS], train.y, train.w).predict(test[COUNTS])
    expected = accuracy_score(test.y, predicted, sample_weight=test.w)
    assert search.cv_results_["split0_test_score"][0] == pytest.approx(expected)
    whole = MultinomialNB().fit(table[COUNTS], table.y, table.w)
    assert search.best_estimator_.feature_count_ == pytest.approx(whole.feature_count_)


def test_candidates_share_reads_and_equal_steps(lazy, monkeypatch):
    reads, read = [], ParquetFunctionWrapper.__call__
    monkeypatch.setattr(
        ParquetFunctionWrapper,
        "__call__",
        lambda self, part: (reads.append("a" in self.columns), read(self, part))[1],
    )
    monkeypatch.setattr(CountingStep, "rows", [])
    grid = {"countingstep__setting": [0, 1], "spy__cut": [0, 1, 2]}
    search = ds.GridSearchCV(
        make_pipeline(CountingStep(), Spy()), grid, cv=3, epochs=2, refit=False
    )
    search.fit(lazy, "y", features=["a"], groups="user")
    assert sum(CountingStep.rows) == 2 * 2 * 3000  # Two settings; each row trains in two splits.
    assert sum(reads) == 4 * (1 + 2 + 1)


def test_halving_gives_survivors_what_a_full_search_would(lazy):
    model = make_pipeline(StandardScaler(), SGDClassifier(loss="log_loss", random_state=0))
    grid = {"sgdclassifier__alpha": np.logspace(-6, 2, 9)}

    def search(**options):
        search = ds.GridSearchCV(model, grid, cv=2, scoring="neg_log_loss", refit=False, **options)
        return search.fit(lazy, "y", features=["a", "b"])

    halved, first = search(epochs=9, halving=3), search(epochs=1).cv_results_
    epochs, means = (halved.cv_results_[key] for key in ("n_resources", "mean_test_score"))
    assert sorted(epochs) == [1] * 6 + [3] * 2 + [9]
    assert (epochs > 1).tolist() == (first["rank_test_score"] <= 3).tolist()
    assert means[epochs == 1].tolist() == first["mean_test_score"][epochs == 1].tolist()
    assert epochs[halved.best_index_] == 9
    best = clone(model).set_params(**halved.best_params_)
    options = {"features": ["a", "b"], "cv": 2, "scoring": "neg_log_loss", "epochs": 9}
    assert halved.best_score_ == ds.cross_val_score(best, lazy, "y", **options).mean()


def test_failed_candidates_leave_the_others_alone(lazy, scheduler):
    pipeline = Pipeline([("model", Spy())])
    models = [
        Spy(fails=True),
        Spy(),
        Spy(cut="no number"),
        KNeighborsClassifier(),
        SGDClassifier(alpha=-1),
    ]
    search = ds.GridSearchCV(pipeline, {"model": models}, cv=2)
    with pytest.warns(
        FitFailedWarning, match="4 of 5 candidates failed.*max_train_rows.*out of luck"
    ):
        search.fit(lazy, "y", features=["a"])
    assert np.isnan(search.cv_results_["mean_test_score"]).tolist() == [1, 0, 1, 1, 1]
    assert search.cv_results_["rank_test_score"].tolist() == [2, 1, 2, 2, 2]


@pytest.mark.parametrize(
    ("estimator", "grid", "options", "message"),
    [
        (Spy(), {"fails": [True]}, {}, "Every candidate failed.*out of luck"),
        (KNeighborsClassifier(), {"n_neighbors": [1, 2]}, {}, "max_train_rows"),
        (Spy(), {"cutt": [1]}, {}, "Invalid parameter 'cutt'"),
        (Spy(), [], {}, "no candidates"),
        (Spy(), {}, {"halving": 1}, "halving must be"),
        (Spy(), {}, {"scoring": ["f1", "recall"]}, "refit must name"),
    ],
)
def test_refusals(estimator, grid, options, message, lazy):
    with pytest.raises(ValueError, match=message):
        ds.GridSearchCV(estimator, grid, cv=2, **options).fit(lazy, "y", features=["a"])


def test_refit_and_clone(lazy):
    search = ds.GridSearchCV(Spy(), {"cut": [0, 2]}, cv=2, refit=False)
    with pytest.raises(NotFittedError, match="refit=True"):
        search.fit(lazy, "y", features=["a"]).predict(lazy)
    assert search.best_params_ == {"cut": 0}
    worst = clone(search).set_params(refit=lambda results: results["mean_test_score"].argmin())
    assert worst.fit(lazy, "y", features=["a"]).best_estimator_.cut == 2
