"""Estimators whose options change how they can be fitted, or what they can predict."""

import pandas as pd
import polars as pl
import pytest
from sklearn.compose import make_column_transformer
from sklearn.ensemble import StackingClassifier, StackingRegressor
from sklearn.linear_model import Ridge, SGDClassifier
from sklearn.model_selection import cross_val_score
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import dasksplit as ds


@pytest.mark.parametrize(
    ("model", "scoring"),
    [
        (StackingClassifier([("nb", GaussianNB())]), "neg_log_loss"),
        (StackingRegressor([("ridge", Ridge())]), "r2"),
    ],
)
def test_stacking_with_its_default_final_estimator(model, scoring, table):
    options = {"cv": 2, "scoring": scoring}
    ours = ds.cross_val_score(model, table, "y", features=["a"], max_train_rows=10**4, **options)
    assert ours == pytest.approx(cross_val_score(model, table[["a"]], table.y, **options), abs=0.01)


def test_early_stopping_needs_a_sample(table):
    model = SGDClassifier(early_stopping=True, random_state=0)
    with pytest.raises(ds.SplitError, match=r"early_stopping=True.*max_train_rows"):
        ds.fit(model, table, "y", features=["a"])
    assert ds.fit(model, table, "y", features=["a"], max_train_rows=10**4).n_iter_ > 1


def test_a_pipeline_reads_the_null_categories_of_its_polars_frame():
    frame = pd.DataFrame({"c": pd.Categorical(["a", "b", None] * 100), "y": [0, 0, 1] * 100})
    encoder = make_column_transformer((OneHotEncoder(), ["c"]))
    fitted = ds.fit(make_pipeline(encoder, SGDClassifier()), pl.from_pandas(frame), "y")
    assert fitted.predict(pl.from_pandas(frame[["c"]])).tolist() == frame.y.tolist()


@pytest.mark.parametrize("label", [-(2**63), 256, -5])
def test_integer_labels_of_any_size_are_learned(label):
    frame = pd.DataFrame({"a": [1.0, 0, 0] * 99, "b": [0, 1.0, 0] * 99, "y": [label, 0, 1] * 99})
    predicted = ds.fit(SGDClassifier(random_state=0), frame, "y").predict(frame[["a", "b"]])
    assert predicted.tolist() == frame.y.tolist()
