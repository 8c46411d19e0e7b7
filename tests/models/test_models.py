"""Out-of-core cross-validation, on Parquet sorted by group so that partitions come out empty."""

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy
import sklearn
from dask.dataframe.io.parquet.core import ParquetFunctionWrapper
from dask_ml import decomposition, impute, linear_model, preprocessing
from dask_ml.wrappers import Incremental, ParallelPostFit
from distributed import Client
from sklearn import model_selection as sk
from sklearn.base import clone, is_classifier
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction import FeatureHasher
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.feature_selection import SelectFromModel
from sklearn.linear_model import SGDClassifier, SGDRegressor
from sklearn.metrics import get_scorer, get_scorer_names, roc_auc_score
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    Normalizer,
    QuantileTransformer,
    StandardScaler,
)

import dasksplit as ds
from dasksplit._models.scoring.named import SCORERS
from dasksplit._models.scoring.summaries import Predictions
from tests.helpers import write_files

FEATURES = ["a", "b"]
NAMES = [name for name in SCORERS if name in get_scorer_names() and name != "top_k_accuracy"]
NUMERIC = [name for name in NAMES if not SCORERS[name].statistic.needs_classes]
REGRESSION = [name for name in NUMERIC if not name.endswith(("log_error", "deviance"))]
BINARY = [name for name in NAMES if name not in NUMERIC]
OF_TWO = ("precision", "recall", "f1", "jaccard", "roc_auc")
MULTICLASS = [name for name in BINARY if name not in OF_TWO and "likelihood" not in name]
if sklearn.__version__.startswith("1.6."):  # These take only two classes there.
    MULTICLASS = [n for n in MULTICLASS if n not in ("neg_brier_score", "average_precision")]


def sgd():
    return SGDClassifier(loss="log_loss", alpha=0.1, random_state=0)


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    a, b, noise = rng.normal(size=(3, 600))
    signal = a + b + noise
    return pd.DataFrame(
        {
            "g": np.arange(600) // 100,
            "a": a + 3,
            "b": b,
            "kind": np.where(noise > 0, "up", "down"),
            "binary": (signal > 0) * 1,
            "text": np.array(["low", "mid", "high"])[np.digitize(signal, [-1, 1])],
            "number": signal,
        }
    )


@pytest.fixture(scope="module")
def df(frame, tmp_path_factory):
    return dd.read_parquet(write_files(frame, tmp_path_factory.mktemp("sorted"), 8))


def splits(frame):
    return list(ds.GroupKFold(3).split(frame, groups="g"))


def fit_by_hand(estimator, frame, y, train, epochs=1):
    estimator = clone(estimator)
    classes = {"classes": np.unique(frame[y])} if is_classifier(estimator) else {}
    for _ in range(epochs):
        for _, part in frame.iloc[train].groupby(train // 75):
            estimator.partial_fit(part[FEATURES], part[y], **classes)
    return estimator


def assert_scores_are_sklearns(result, frame, y, scorers, features=FEATURES, tolerance=1e-9):
    for split, (_, test) in enumerate(splits(frame)):
        rows, fitted = frame.iloc[test], result["estimator"][split]
        for name in scorers:
            expected = get_scorer(name)(fitted, rows[features], rows[y])
            assert result[f"test_{name}"][split] == pytest.approx(expected, abs=tolerance), name


def validate(estimator, df, y, scoring, features=FEATURES, **options):
    return ds.cross_validate(
        estimator,
        df,
        y,
        features=features,
        groups="g",
        cv=3,
        scoring=scoring,
        return_estimator=True,
        **options,
    )


@pytest.mark.parametrize(
    ("estimator", "y", "scorers"),
    [
        (sgd(), "binary", BINARY),
        (sgd(), "text", MULTICLASS),
        (SGDRegressor(random_state=0), "number", REGRESSION),
    ],
)
def test_partial_fit_equals_a_loop_by_hand(estimator, y, scorers, df, frame, scheduler):
    result = validate(estimator, df, y, scorers, epochs=2, shuffle=False)
    assert set(result) == {"fit_time", "score_time", "estimator", *(f"test_{n}" for n in scorers)}
    assert_scores_are_sklearns(result, frame, y, scorers)
    for fitted, (train, _) in zip(result["estimator"], splits(frame), strict=True):
        assert (fitted.coef_ == fit_by_hand(estimator, frame, y, train, 2).coef_).all()


def test_each_partition_is_read_once_per_epoch(df, monkeypatch):
    reads, read = [], ParquetFunctionWrapper.__call__
    monkeypatch.setattr(
        ParquetFunctionWrapper,
        "__call__",
        lambda self, part: (reads.append("a" in self.columns), read(self, part))[1],
    )
    validate(sgd(), df, "binary", None, epochs=3)
    assert sum(reads) == 8 * (3 + 1)
    predictions = ds.cross_val_predict(sgd(), df, "binary", features=FEATURES)
    reads.clear()
    predictions.compute()
    assert len(reads) == 8


def test_defaults_are_sklearns(df, frame):
    expected = sk.cross_val_score(GaussianNB(), frame[FEATURES], frame["text"])
    assert ds.cross_val_score(GaussianNB(), df[[*FEATURES, "text"]], "text") == pytest.approx(
        expected
    )
    assert ds.cross_val_score(GaussianNB(), df[FEATURES], df.text) == pytest.approx(expected)
    narrow = df[["g", *FEATURES, "number"]]
    for cv, groups in ((3, "g"), (ds.GroupKFold(3).plan(df, groups="g"), None)):
        result = ds.cross_validate(
            GaussianNB(), narrow, df.number > 0, groups=groups, cv=cv, return_estimator=True
        )
        assert result["estimator"][0].feature_names_in_.tolist() == FEATURES


def test_incremental(df, frame, client):
    result = validate(
        Incremental(sgd(), shuffle_blocks=False), df, "binary", ["accuracy"], epochs=1
    )
    assert isinstance(result["estimator"][0], Incremental)
    assert (
        result["estimator"][0].coef_
        == fit_by_hand(sgd(), frame, "binary", splits(frame)[0][0]).coef_
    ).all()
    assert (
        validate(Incremental(sgd(), random_state=0), df, "binary", "roc_auc")["test_score"].min()
        > 0.8
    )


@pytest.mark.skipif(
    np.lib.NumpyVersion(scipy.__version__) >= "1.18.0",
    reason="dask-glm 0.4.0 passes iprint to L-BFGS, and SciPy 1.18 removed that argument",
)
@pytest.mark.parametrize(
    ("name", "y", "scorer"),
    [
        ("LogisticRegression", "binary", "roc_auc"),
        pytest.param("LinearRegression", "number", "r2", marks=pytest.mark.slow),
    ],
)
def test_dask_ml_linear_models(name, y, scorer, df, frame, client):
    estimator = getattr(linear_model, name)(solver="lbfgs", max_iter=3)
    scorers = [scorer, "neg_log_loss", "accuracy"] if y == "binary" else [scorer]
    result = validate(estimator, df, y, scorers)
    assert result[f"test_{scorer}"].min() > 0.5
    train = ds.GroupKFold(3).split(df, groups="g")[0].train
    by_hand = clone(estimator).fit(*ds.to_arrays(train, FEATURES, y))
    assert result["estimator"][0].coef_ == pytest.approx(by_hand.coef_)


@pytest.mark.parametrize(
    "scaler", [preprocessing.StandardScaler(), StandardScaler()], ids=["dask", "sklearn"]
)
def test_transformers_see_train_alone(scaler, df, frame, client):
    result = validate(make_pipeline(scaler, Normalizer(), sgd()), df, "binary", ["neg_log_loss"])
    assert_scores_are_sklearns(result, frame, "binary", ["neg_log_loss"])
    for fitted, (train, _) in zip(result["estimator"], splits(frame), strict=True):
        assert np.asarray(fitted[0].mean_) == pytest.approx(
            frame[FEATURES].iloc[train].mean().to_numpy()
        )


@pytest.mark.parametrize(
    ("steps", "features"),
    [
        (
            [
                preprocessing.Categorizer(),
                preprocessing.DummyEncoder(),
                preprocessing.MinMaxScaler(),
            ],
            [*FEATURES, "kind"],
        ),
        ([impute.SimpleImputer(), preprocessing.RobustScaler(), decomposition.PCA(2)], FEATURES),
    ],
)
def test_pipelines_of_dask_ml_transformers(steps, features, df):
    result = validate(make_pipeline(*steps, GaussianNB()), df, "binary", None, features)
    assert result["test_score"].min() > 0.7


@pytest.mark.slow
@pytest.mark.parametrize("library", ["xgboost", "lightgbm"])
def test_boosters(library, df, frame, one_worker):
    module = pytest.importorskip(f"{library}.dask")
    kind = {"xgboost": "DaskXGB", "lightgbm": "DaskLGBM"}[library]
    options = {
        "n_estimators": 10,
        "max_depth": 3,
        "n_jobs": 1,
        "verbosity": -(library == "lightgbm"),
    }
    classifier, regressor = (
        getattr(module, kind + task)(**options) for task in ("Classifier", "Regressor")
    )
    with pytest.raises(ValueError, match="needs a cluster"):
        validate(classifier, df, "binary", None)
    with Client(one_worker):
        result = validate(classifier, df, "binary", ["roc_auc", "f1"])
        test, fitted = frame.iloc[splits(frame)[0][1]], result["estimator"][0]
        own = (
            fitted.get_booster().inplace_predict
            if library == "xgboost"
            else fitted.booster_.predict
        )
        expected = roc_auc_score(test["binary"], own(test[FEATURES]))
        assert result["test_roc_auc"][0] == pytest.approx(expected)
        assert validate(regressor, df, "number", None)["test_score"].min() > 0.3


@pytest.mark.slow
@pytest.mark.parametrize("y", ["binary", "text"])
@pytest.mark.parametrize("steps", [[], [StandardScaler()]])
def test_each_lightgbm_partition_has_every_class(
    steps, y, frame, tmp_path, monkeypatch, one_worker
):
    kind = pytest.importorskip("lightgbm.dask").DaskLGBMClassifier
    frame = frame.sort_values("number", ignore_index=True)
    given, fit = [], kind.fit

    def recording_fit(self, X, y, sample_weight):
        given.append(dask.compute(*zip(y.partitions, sample_weight.partitions, strict=True)))
        return fit(self, X, y, sample_weight=sample_weight)

    monkeypatch.setattr(kind, "fit", recording_fit)
    model = make_pipeline(*steps, kind(n_estimators=10, verbosity=-1))
    with Client(one_worker):
        result = validate(model, dd.read_parquet(write_files(frame, tmp_path, 8)), y, None)
    assert result["test_score"].min() > 0.55
    for partitions, (train, _) in zip(given, splits(frame), strict=True):
        assert all(set(labels) == set(frame[y]) for labels, _ in partitions)
        weighed = pd.concat(labels.repeat(weights) for labels, weights in partitions)
        assert weighed.tolist() == frame[y].iloc[train].tolist()


@pytest.mark.parametrize("method", ["predict", "predict_proba", "decision_function"])
def test_out_of_fold_predictions(method, df, frame, scheduler):
    lazy = ds.cross_val_predict(
        sgd(),
        df,
        "text",
        features=FEATURES,
        groups="g",
        cv=3,
        method=method,
        shuffle=False,
        epochs=1,
    )
    found = lazy.compute()
    assert found.index.equals(df.compute().index)
    for train, test in splits(frame):
        expected = getattr(fit_by_hand(sgd(), frame, "text", train), method)(
            frame[FEATURES].iloc[test]
        )
        assert found.to_numpy()[test].ravel().tolist() == pytest.approx(expected.ravel().tolist())


@pytest.mark.parametrize(
    "prepare", [lambda df: df, lambda df: df.persist(), lambda df: df[df.a > 2]]
)
def test_predictions_line_up_with_the_frame(prepare, df):
    df = prepare(df)
    cv = ds.KFold(3, shuffle=True, random_state=0)
    options = {"features": FEATURES, "cv": cv}
    predicted = ds.cross_val_predict(sgd(), df, "binary", **options)
    whole, values = df.compute(), predicted.compute().to_numpy()
    joined = df.assign(predicted=predicted)[["b", "predicted"]].compute()
    assert (joined["b"].tolist(), joined["predicted"].tolist()) == (
        whole["b"].tolist(),
        values.tolist(),
    )
    assert (predicted == df.binary).sum().compute() == (values == whole["binary"]).sum()

    chances = ds.cross_val_predict(sgd(), df, "binary", method="predict_proba", **options)
    joined = df.assign(chance=chances[1], predicted=predicted)
    joined = joined.assign(sure=joined.chance > 0.5).compute()
    assert joined["b"].tolist() == whole["b"].tolist()
    assert joined["sure"].tolist() == (joined["predicted"] == 1).tolist() == (values == 1).tolist()
    with pytest.raises(ValueError, match="add them unchanged"):
        df.assign(sure=chances[1] > 0.5).compute()


def test_binned_auc_and_r2_far_from_zero():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=300_000)
    scores = rng.normal(size=len(y)) + y

    def score(name, truth, predictions):
        scorer = SCORERS[name]
        parts = zip(np.array_split(truth, 7), np.array_split(predictions, 7), strict=True)
        summaries = [scorer.statistic.of(Predictions(*p, np.array([0, 1]))) for p in parts]
        return scorer.score(summaries[0].merge(summaries))

    assert score("roc_auc", y, scores) == pytest.approx(roc_auc_score(y, scores), abs=1e-5)
    assert score("r2", scores + 1e7, y + 1e7) == pytest.approx(score("r2", scores, y), abs=1e-9)


def test_to_arrays(df, frame, client):
    train = ds.GroupKFold(3).split(df, groups="g")[0].train
    X, y = ds.to_arrays(train, FEATURES, "binary")
    rows = frame.iloc[splits(frame)[0][0]]
    assert X.chunks[0] == y.chunks[0]
    assert min(X.chunks[0]) > 0
    assert X.numblocks[0] < df.npartitions
    assert (X.compute() == rows[FEATURES]).all(axis=None)
    assert y.compute().tolist() == rows["binary"].tolist()
    assert Incremental(sgd()).fit(X, y, classes=[0, 1]).score(X, y) > 0.6
    assert ds.to_arrays(df.astype({"g": "Int64"}), ["g", "a"]).compute().dtype == np.float64


@pytest.mark.parametrize(
    ("estimator", "y", "options", "message"),
    [
        (RandomForestClassifier(), "binary", {}, "all rows in memory.*partial_fit"),
        (ParallelPostFit(sgd()), "binary", {}, "all rows in memory"),
        (make_pipeline(QuantileTransformer(), sgd()), "binary", {}, "QuantileTransformer would"),
        (sgd(), "binary", {"features": None}, "'kind', 'text' are not numbers"),
        (sgd(), "binary", {"features": ["a", "binary"]}, "among the features"),
        (sgd(), "binary", {"scoring": "jacard"}, "Try 'jaccard'"),
        (sgd(), "text", {"scoring": "f1"}, "f1_macro"),
        (sgd(), "number", {}, "continuous"),
        (SGDClassifier(), "binary", {"scoring": "neg_log_loss"}, "no predict_proba"),
        (linear_model.LogisticRegression(), "text", {}, "classes 0 and 1"),
    ],
)
def test_refusals(estimator, y, options, message, df):
    with pytest.raises(ValueError, match=message):
        ds.cross_validate(estimator, df, y, **{"features": FEATURES, **options})


def test_predictions_need_every_row_tested_once(df):
    with pytest.raises(ValueError, match="exactly once"):
        ds.cross_val_predict(sgd(), df, "binary", features=FEATURES, cv=ds.ShuffleSplit())


def test_categories_that_differ_by_file_are_refused(frame, tmp_path):
    for number, kind in enumerate(("up", "down")):
        frame[frame["kind"] == kind].astype({"kind": "category"}).to_parquet(
            tmp_path / f"{number}.parquet"
        )
    df = dd.read_parquet(tmp_path)
    pipeline = make_pipeline(preprocessing.DummyEncoder(), sgd())
    with pytest.raises(ValueError, match=r"df.categorize\(\['kind'\]\)"):
        validate(pipeline, df, df.kind == "up", None, ["kind"])
    assert (
        validate(pipeline, df.categorize(["kind"]), df.kind == "up", None, ["kind"])[
            "test_score"
        ].min()
        == 1
    )


def test_text_and_selection_steps(df):
    pipeline = make_pipeline(HashingVectorizer(n_features=16), SelectFromModel(sgd()), sgd())
    assert validate(pipeline, df, df.kind == "up", None, ["kind"])["test_score"].min() == 1


def test_hashed_tokens_need_no_fitting(df):
    tokens = FunctionTransformer(lambda X: [[kind] for kind in X["kind"]])
    pipeline = make_pipeline(tokens, FeatureHasher(16, input_type="string"), sgd())
    assert validate(pipeline, df, df.kind == "up", None, ["kind"])["test_score"].min() == 1


def test_default_features_give_nothing_away(df):
    narrow = df[["g", *FEATURES, "number"]]
    label = (df.number > 0).rename("high")
    result = ds.cross_validate(
        GaussianNB(), narrow, label, cv=ds.PredefinedSplit("g"), return_estimator=True
    )
    assert result["estimator"][0].feature_names_in_.tolist() == FEATURES


def test_dropped_rows_get_null_predictions(df, frame):
    df = df.assign(g=df.g.where(df.b > -1))
    plan = ds.GroupKFold(2).plan(df, groups="g", missing="drop")
    joined = df.assign(
        p=ds.cross_val_predict(sgd(), df, "binary", features=FEATURES, cv=plan)
    ).compute()
    assert joined["p"].isna().tolist() == (frame["b"] <= -1).tolist()
    assert (joined["p"] == joined["binary"]).mean() > 0.6
