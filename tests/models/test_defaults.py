"""Without options, a fit is about as good as scikit-learn's, and predicts as it learned."""

import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_digits, make_circles
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import SGDClassifier, SGDRegressor
from sklearn.multiclass import OneVsRestClassifier
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import dasksplit as ds


def circles():
    return make_circles(600, noise=0.05, factor=0.6, random_state=0)


def digits():
    X, y = load_digits(return_X_y=True)
    return X[:600] / 16, y[:600]


def line():
    X = np.random.default_rng(0).normal(size=(300, 3)) / 5
    return X, X @ [3, -2, 1]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    ("model", "data"),
    [
        (MLPClassifier(random_state=0), circles),
        (SGDClassifier(random_state=0), digits),
        (SGDRegressor(random_state=0), line),
    ],
    ids=["network", "classifier", "regressor"],
)
def test_small_data_gets_the_epochs_that_it_needs(model, data):
    X, y = data()
    X = pd.DataFrame(X).add_prefix("x")
    df, expected = dd.from_pandas(X.assign(y=y), 3), clone(model).fit(X, y).score(X, y)
    assert ds.fit(model, df, "y", random_state=0).score(X, y) > expected - 0.02
    assert ds.fit(model, df, "y", random_state=0, epochs=1).score(X, y) < expected - 0.02


def test_an_adaptive_learning_rate_comes_down(lazy, table):
    model, X = SGDRegressor(learning_rate="adaptive", eta0=0.3, random_state=0), table[["a", "b"]]
    fitted = ds.fit(model, lazy, "number", features=["a", "b"], random_state=0)
    np.testing.assert_allclose(fitted.coef_, model.fit(X, table.number).coef_, atol=0.01)
    assert fitted.get_params() == model.get_params()


def test_max_iter_limits_the_epochs(lazy, scheduler):
    fitted = ds.fit(SGDClassifier(max_iter=3), lazy, "y", features=["a", "b"])
    assert fitted.t_ == 1 + 3 * 3000


def test_large_data_gets_one_epoch():
    x = np.random.default_rng(0).normal(size=1_000_000)
    df = dd.from_pandas(pd.DataFrame({"x": x, "y": x > 0}), 4)
    assert ds.fit(SGDClassifier(random_state=0), df, "y", random_state=0).t_ == 1 + len(x)


@pytest.mark.parametrize("options", [{}, {"shuffle": False}, {"shuffle": False, "epochs": 3}])
def test_an_estimator_that_adds_up_rows_gets_one_pass(options, lazy):
    assert ds.fit(GaussianNB(), lazy, "y", features=["a"], **options).class_count_.sum() == 3000
    wrapped = ds.fit(OneVsRestClassifier(GaussianNB()), lazy, "grade", features=["a"], **options)
    assert wrapped.estimators_[0].class_count_.sum() == 3000


def test_a_sample_keeps_the_shares_and_every_class(files):
    df = files(pd.DataFrame({"x": 0.0, "y": np.repeat([0, 1, 2], [3000, 999, 1])}))
    fitted = ds.fit(DummyClassifier(), df, "y", max_train_rows=101)
    assert (fitted.class_prior_ * 101).round().tolist() == [75, 25, 1]
    with pytest.raises(ds.SplitError, match="a row of each of the 3 classes"):
        ds.fit(DummyClassifier(), df, "y", max_train_rows=2)


def test_null_text_is_predicted_as_it_was_learned(files):
    rows = pd.DataFrame({"town": ["Ulm", None, "Bern"] * 40, "y": [0, 1, 0] * 40})
    df, model = files(rows), make_pipeline(OneHotEncoder(handle_unknown="ignore"), MultinomialNB())
    fitted = pickle.loads(pickle.dumps(ds.fit(model, df, "y")))
    search = ds.GridSearchCV(model, {}, cv=2).fit(df, "y")
    for table in (rows, df.compute(), pl.from_pandas(rows)):
        assert fitted.predict(table[["town"]]).tolist() == rows.y.tolist()
    for table in (rows, pl.from_pandas(rows[["y", "town"]]), pl.from_pandas(rows).lazy()):
        assert np.asarray(search.predict(table)).tolist() == rows.y.tolist()


@pytest.mark.parametrize("routing", [False, True])
def test_the_settings_of_scikit_learn_reach_the_workers(routing, lazy, table, scheduler):
    with sklearn.config_context(transform_output="pandas", enable_metadata_routing=routing):
        by_name = make_column_transformer((StandardScaler(), ["b"]))
        model = make_pipeline(StandardScaler(), by_name, GaussianNB())
        fitted = ds.fit(model, lazy, "y", features=["a", "b"])
        expected = model.fit(table[["a", "b"]], table.y).score(table[["a", "b"]], table.y)
        assert ds.score(fitted, lazy, "y").score[0] == pytest.approx(expected)
