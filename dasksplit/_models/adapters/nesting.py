"""Inspects nested estimators, to find what input they take and what their `score` measures."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin, RegressorMixin, is_classifier, is_regressor
from sklearn.compose import ColumnTransformer
from sklearn.frozen import FrozenEstimator
from sklearn.multioutput import (
    ClassifierChain,
    MultiOutputClassifier,
    MultiOutputRegressor,
    RegressorChain,
)
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.preprocessing import FunctionTransformer, TargetEncoder
from sklearn.utils import get_tags

from dasksplit._models.data.lists import spread_lists

# The scikit-learn classes that override `score`, and the metric that each one computes.
_FIXED_SCORES = {
    "DummyClassifier": "accuracy",
    "DummyRegressor": "r2",
    "KNeighborsClassifier": "accuracy",
    "MultiOutputClassifier": "accuracy",
    "RadiusNeighborsClassifier": "accuracy",
    "_BaseKMeans": "neg_inertia",
}
# The classes whose `score` follows their `scoring` argument.
_SCORED_BY_ARGUMENT = ("BaseSearchCV", "LogisticRegressionCV", "RFECV")
# The classes whose `score` calls that of the estimator inside them.
_SCORED_BY_INNER = ("BaseSearchCV", "RANSACRegressor", "RFE", "RFECV", "SelfTrainingClassifier")


def parts_of(value: Any) -> Iterator[Any]:
    """Yield an estimator and all estimators nested in it, without looking inside frozen ones."""
    if isinstance(value, list | tuple):
        for each in value:
            yield from parts_of(each)
    elif hasattr(value, "fit") and not isinstance(value, type):
        yield value
        if hasattr(value, "get_params") and not isinstance(value, FrozenEstimator):
            yield from parts_of(list(value.get_params(deep=False).values()))


def cross_fitter(step: Any) -> Any:
    """Return a nested estimator whose `fit_transform` may cross-fit, or None.

    Cross-fitting means that each row is transformed without the use of its own label.
    """
    for part in parts_of(step):
        # Another library's own `fit_transform` might cross-fit, so assume that it does.
        own = getattr(type(part), "fit_transform", None)
        foreign = own is not None and not own.__module__.startswith(("sklearn.", "dask_ml."))
        if foreign or isinstance(part, TargetEncoder):
            return part
    return None


def as_taken(estimator: Any, X: Any) -> Any:
    """Give a vectorizer a series, and give an estimator of numbers a column for each in a list."""
    if isinstance(X, pd.DataFrame) and _takes_text(estimator):
        return X.squeeze("columns")
    return spread_lists(X) if takes_numbers(estimator) else X


def takes_numbers(estimator: Any) -> bool:
    """Return whether an estimator is known to have no use for a column of lists as it is."""
    if isinstance(estimator, Pipeline):
        return all(map(takes_numbers, [s for _, s in estimator.steps if hasattr(s, "fit")][:1]))
    if isinstance(estimator, FrozenEstimator):
        return takes_numbers(estimator.estimator)
    return all(
        type(part).__module__.startswith(("sklearn.", "xgboost.", "lightgbm.", "dask_ml."))
        and not isinstance(part, ColumnTransformer | FunctionTransformer)
        and "feature_extraction" not in type(part).__module__
        for part in parts_of(estimator)
    )


def _takes_text(estimator: Any) -> bool:
    if isinstance(estimator, Pipeline):
        steps = [step for _, step in estimator.steps if hasattr(step, "fit")]
        return bool(steps) and _takes_text(steps[0])
    if isinstance(estimator, FeatureUnion):
        return any(_takes_text(step) for _, step in estimator.transformer_list)
    if isinstance(estimator, FrozenEstimator) or _score_owner(estimator) == "BaseSearchCV":
        return _takes_text(estimator.estimator)
    return hasattr(estimator, "__sklearn_tags__") and not get_tags(estimator).input_tags.two_d_array


def _score_owner(estimator: Any) -> str | None:
    """Return the name of the class that defines `score`, if it is one of scikit-learn's."""
    owner = next((kind for kind in type(estimator).__mro__ if "score" in vars(kind)), object)
    return owner.__name__ if owner.__module__.startswith("sklearn.") else None


def named_scoring(estimator: Any) -> Any:
    """Return an estimator's `scoring` argument. If it has several, return the one `refit` names."""
    scoring, refit = getattr(estimator, "scoring", None), getattr(estimator, "refit", None)
    if isinstance(scoring, list | tuple | set):
        scoring = {name: name for name in scoring}
    if isinstance(scoring, Mapping):
        return scoring.get(refit, scoring)
    # LogisticRegressionCV uses "warn" as a placeholder while its default is deprecated.
    return None if scoring == "warn" else scoring


def own_scoring(estimator: Any) -> Any:
    """Return what an estimator's `score` measures, or None if that is unknown."""
    if isinstance(estimator, FrozenEstimator):
        return own_scoring(estimator.estimator)
    own, owner = getattr(type(estimator), "score", None), _score_owner(estimator)
    by_kind = own is None and hasattr(estimator, "__sklearn_tags__")
    if own is ClassifierMixin.score or (by_kind and is_classifier(estimator)):
        return "accuracy"
    if own is RegressorMixin.score or (by_kind and is_regressor(estimator)):
        return "r2"
    if isinstance(estimator, Pipeline) and own.__module__.startswith(("sklearn.", "dasksplit.")):
        return own_scoring(estimator.steps[-1][1])
    if owner in _SCORED_BY_ARGUMENT and (named := named_scoring(estimator)) is not None:
        return named
    if owner == "LogisticRegressionCV":
        return "accuracy"
    if owner in _SCORED_BY_INNER:
        inner = getattr(estimator, "best_estimator_", estimator.estimator)
        return "r2" if inner is None and owner == "RANSACRegressor" else own_scoring(inner)
    return _FIXED_SCORES.get(owner or "")


def output_count(fitted: Any) -> int:
    """Return how many label columns an estimator was fitted on, as far as its attributes show."""
    if isinstance(
        fitted, MultiOutputClassifier | MultiOutputRegressor | ClassifierChain | RegressorChain
    ):
        return len(fitted.estimators_)
    if not hasattr(fitted, "__sklearn_tags__"):
        return 1
    if is_classifier(fitted):
        classes = getattr(fitted, "classes_", None)
        return len(classes) if isinstance(classes, list) and np.ndim(classes[0]) else 1
    if is_regressor(fitted) and hasattr(fitted, "n_outputs_"):
        return int(fitted.n_outputs_)
    return int(np.size(getattr(fitted, "intercept_", 0))) if is_regressor(fitted) else 1
