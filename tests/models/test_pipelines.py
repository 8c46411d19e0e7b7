"""scikit-learn's encoders, imputers and ColumnTransformer learn what they would in memory."""

import re

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from sklearn import model_selection as sk
from sklearn.base import clone
from sklearn.compose import ColumnTransformer, make_column_selector, make_column_transformer
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.naive_bayes import BernoulliNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    OneHotEncoder,
    OrdinalEncoder,
    PolynomialFeatures,
    StandardScaler,
    TargetEncoder,
)

import dasksplit as ds
from dasksplit._models.data.features import dense

NUMBERS, TEXTS = ["a", "gappy", "m"], ["city", "shop"]


@pytest.fixture(scope="module")
def messy(table):
    rng, table = np.random.default_rng(1), table.iloc[:600]
    city = pd.Series(rng.zipf(1.6, 600) % 30).map("city {}".format)
    return table.assign(
        gappy=table.b.where(table.row > 200),  # All null in the first file.
        city=city.where(rng.random(600) > 0.1),
        shop=np.array(["x", "y", "z"])[table.row // 200],
    )


@pytest.fixture(scope="module")
def messy_files(messy, files):
    return files(messy)


def columns(**options):
    numbers = make_pipeline(SimpleImputer(strategy="median", add_indicator=True), StandardScaler())
    texts = make_pipeline(
        SimpleImputer(strategy="most_frequent"), OneHotEncoder(handle_unknown="ignore")
    )
    return ColumnTransformer([("numbers", numbers, NUMBERS), ("texts", texts, TEXTS)], **options)


@pytest.mark.parametrize(
    ("step", "features"),
    [
        (OneHotEncoder(), [*TEXTS, "m"]),
        (OneHotEncoder(min_frequency=0.02, drop="first"), TEXTS),
        (OneHotEncoder(max_categories=4, handle_unknown="infrequent_if_exist"), [*TEXTS, "m"]),
        (OrdinalEncoder(min_frequency=10, encoded_missing_value=-1), TEXTS),
        (SimpleImputer(add_indicator=True), NUMBERS),
        (SimpleImputer(strategy="median", missing_values=0), ["m", "n"]),
        (SimpleImputer(strategy="most_frequent"), NUMBERS),
        (make_pipeline(SimpleImputer(strategy="constant"), OrdinalEncoder()), TEXTS),
        (make_pipeline(SimpleImputer(), PolynomialFeatures()), NUMBERS),
        (
            columns(remainder="passthrough", transformer_weights={"texts": 2}),
            [*NUMBERS, *TEXTS, "n"],
        ),
        (
            make_column_transformer(
                (OrdinalEncoder(), make_column_selector(pattern="city")),
                (HashingVectorizer(n_features=8, token_pattern="."), "shop"),
                (StandardScaler(), []),
                ("drop", ["a"]),
                remainder=SimpleImputer(),
            ),
            [*NUMBERS, *TEXTS],
        ),
        (
            make_column_transformer(
                (OneHotEncoder(sparse_output=False), [1]), remainder="passthrough"
            ).set_output(transform="pandas"),
            ["a", "shop"],
        ),
    ],
)
def test_steps_equal_those_fitted_in_memory(step, features, messy, messy_files):
    ours = ds.fit(step, messy_files, "y", features=features)
    theirs, X = clone(step).fit(messy[features]), messy[features]
    assert type(ours.transform(X)) is type(theirs.transform(X))
    found, expected = (np.asarray(dense(each.transform(X)), float) for each in (ours, theirs))
    np.testing.assert_allclose(found, expected, atol=1e-9)
    assert isinstance(ours, type(theirs))
    settings = (re.sub(r" at 0x\w+", "", repr(each.get_params())) for each in (ours, theirs))
    assert len(set(settings)) == 1
    if "Hashing" not in repr(step):
        assert ours.get_feature_names_out().tolist() == theirs.get_feature_names_out().tolist()


@pytest.mark.parametrize("rows", [140_000, 140_001])
def test_the_median_of_many_values_is_exact(rows):
    frame = pd.DataFrame({"a": np.random.default_rng(0).lognormal(size=rows)})
    fitted = ds.fit(SimpleImputer(strategy="median"), dd.from_pandas(frame, 2), None)
    assert fitted.statistics_[0] == frame.a.median()


def test_a_pipeline_learns_from_train_rows_alone(messy, messy_files, scheduler):
    model, features = make_pipeline(columns(), BernoulliNB()), [*NUMBERS, *TEXTS]
    options = {"scoring": "neg_log_loss", "cv": ds.KFold(3), "return_train_score": True}
    ours = ds.cross_validate(model, messy_files, "y", features=features, **options)
    theirs = sk.cross_validate(model, messy[features], messy.y, **options)
    for key in ("test_score", "train_score"):
        assert ours[key] == pytest.approx(theirs[key])


def test_categories_that_differ_by_file_are_read_by_value(messy, tmp_path):
    for name, part in messy.groupby("shop"):
        part.astype({"shop": "category"}).to_parquet(tmp_path / f"{name}.parquet")
    encoder = make_column_transformer(
        (OneHotEncoder(), make_column_selector(dtype_include="category"))
    )
    df, model = dd.read_parquet(tmp_path), make_pipeline(encoder, SGDClassifier(random_state=0))
    fitted = ds.fit(model, df, df.row < 200, features=["shop"])
    assert fitted[0].named_transformers_["onehotencoder"].categories_[0].tolist() == ["x", "y", "z"]
    assert ds.score(fitted, df, df.row < 200).score[0] == 1


def test_nullable_types(messy, messy_files):
    df = messy_files.astype({"city": "string", "gappy": "Float64", "m": "Int64"})
    fitted = ds.fit(make_pipeline(columns(), SGDClassifier()), df, "y", features=[*NUMBERS, *TEXTS])
    expected = columns().fit_transform(messy)
    assert dense(fitted[0].transform(messy)) == pytest.approx(dense(expected))


def test_steps_that_need_a_sample_are_fitted_as_one_pipeline(messy, messy_files):
    encoder = make_column_transformer((TargetEncoder(), TEXTS), remainder="passthrough")
    model, features = make_pipeline(encoder, StandardScaler(), LogisticRegression()), ["a", *TEXTS]
    with pytest.raises(ds.SplitError, match=r"TargetEncoder would.*max_train_rows"):
        ds.fit(model, messy_files, "y", features=features)
    np.random.seed(0)  # TargetEncoder shuffles.
    ours = ds.fit(model, messy_files, "y", features=features, max_train_rows=600)
    np.random.seed(0)
    assert ours[-1].coef_ == pytest.approx(model.fit(messy[features], messy.y)[-1].coef_)


@pytest.mark.parametrize(
    "steps",
    [
        [],
        [StandardScaler()],
        [PolynomialFeatures()],
    ],
)
def test_nan_in_a_feature_is_named(steps, messy_files):
    with pytest.raises(ds.SplitError, match=r"NaN or infinity in the feature 'gappy',"):
        ds.fit(make_pipeline(*steps, SGDClassifier()), messy_files, "y", features=NUMBERS)


def test_a_feature_that_is_imputed_is_not_blamed(messy_files):
    imputer = make_pipeline(SimpleImputer(strategy="constant"), OneHotEncoder())
    model = make_pipeline(
        make_column_transformer((imputer, ["city"]), remainder="passthrough"), SGDClassifier()
    )
    with pytest.raises(ds.SplitError, match="the feature 'gappy', which SGDClassifier"):
        ds.fit(model, messy_files, "y", features=["city", "gappy"])
