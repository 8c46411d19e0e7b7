"""Tell how each estimator can be fitted out of core, and call it on one partition."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

import numpy as np
import pandas as pd
from dask.base import is_dask_collection

from dasksplit._base.arrays import Array
from dasksplit._base.errors import SplitError, listed
from dasksplit._models.arrays import dense, is_number, matrix_type

try:
    from sklearn.base import clone, is_classifier
    from sklearn.feature_extraction import FeatureHasher
    from sklearn.feature_extraction.text import HashingVectorizer
    from sklearn.pipeline import Pipeline
    from sklearn.utils import get_tags
except ImportError as error:
    raise ImportError(
        "Cross-validating models needs scikit-learn: install dasksplit[ml]."
    ) from error

_DASK_TRANSFORMERS = tuple(
    f"dask_ml.{package}" for package in ("preprocessing", "impute", "decomposition")
)
_BOOSTERS = ("xgboost.dask", "lightgbm.dask")
_NEED_FRAMES = (
    "Categorizer",
    "DummyEncoder",
    "OrdinalEncoder",
    "OneHotEncoder",
    "SimpleImputer",
)


class Fitting(Enum):
    """How an estimator gets its training rows."""

    STREAMED = auto()  # Partition by partition, through partial_fit.
    ON_DASK = auto()  # As Dask collections, through fit.
    STATELESS = auto()  # It learns nothing, so any partition will do.


def _comes_from(estimator: Any, modules: str | tuple[str, ...]) -> bool:
    return any(kind.__module__.startswith(modules) for kind in type(estimator).__mro__)


def _learns_nothing(transformer: Any) -> bool:
    # scikit-learn 1.6 does not tag its hashers.
    hashes = isinstance(transformer, FeatureHasher | HashingVectorizer)
    return hashes or not get_tags(transformer).requires_fit


@dataclass
class Stage:
    """One step of a pipeline, or a lone estimator."""

    estimator: Any
    fitting: Fitting
    wrapper: Any = None  # The Incremental around it, or the Dask booster that it came from.

    def prepare(self, X: Any) -> Any:
        """Give a partition the form that the estimator was, or will be, fitted on."""
        if (
            self.fitting is Fitting.STATELESS
            and not get_tags(self.estimator).input_tags.two_d_array
        ):
            return X.squeeze("columns") if isinstance(X, pd.DataFrame) else X  # Text vectorizers.
        if self.needs_every_class:  # A frame, unlike a Dask array, can take on more rows.
            return pd.DataFrame(dense(X))
        if self.fitting is not Fitting.ON_DASK or self.wrapper is not None or self.is_booster:
            return X
        X = dense(X)
        if type(self.estimator).__name__ in _NEED_FRAMES:
            X = pd.DataFrame(X)
            nullable = [
                n for n, t in X.dtypes.items() if is_number(t) and hasattr(t, "numpy_dtype")
            ]
            return X.astype(dict.fromkeys(nullable, np.float64))
        if isinstance(X, pd.DataFrame) and (self.is_linear or all(map(is_number, X.dtypes))):
            X = X.astype(matrix_type(X))
        elif isinstance(X, pd.DataFrame):
            return X
        return np.array(X)  # A copy, since dask-ml scales in place.

    def call(self, method: str, X: Any) -> Any:
        """Call a method on a partition."""
        result = getattr(self.estimator, method)(self.prepare(X))
        # Some of dask-ml answers lazily even for data in memory.
        return result.compute(scheduler="sync") if is_dask_collection(result) else result

    @property
    def is_linear(self) -> bool:
        """Whether this is one of dask-ml's linear models."""
        return _comes_from(self.estimator, "dask_ml.linear_model")

    @property
    def is_classifier(self) -> bool:
        """Whether the estimator predicts classes."""
        if self.is_linear:
            return hasattr(self.estimator, "predict_proba")
        return bool(is_classifier(self.estimator))

    @property
    def wraps_classifier(self) -> bool:
        """Whether this is a step such as `SelectFromModel` around a classifier."""
        inner = getattr(self.estimator, "estimator", None)
        return inner is not None and bool(is_classifier(inner))

    @property
    def is_booster(self) -> bool:
        """Whether this is a Dask estimator of xgboost or LightGBM."""
        return _comes_from(self.estimator, _BOOSTERS)

    @property
    def needs_every_class(self) -> bool:
        """Whether each worker numbers its own classes, and goes wrong or hangs if it lacks one."""
        return _comes_from(self.estimator, "lightgbm") and self.is_classifier

    def check_classes(self, classes: Array) -> None:
        """Refuse classes that the estimator would misread."""
        numbered = 2 if self.is_linear else len(classes)
        needs_numbers = self.is_linear or _comes_from(self.estimator, "xgboost")
        if needs_numbers and classes.tolist() != list(range(numbered)):
            wanted = "0 and 1" if numbered == 2 else f"0 to {numbered - 1}"
            raise SplitError(
                f"{type(self.estimator).__name__} needs the classes {wanted}, not "
                f"{listed(classes.tolist())}. Recode the label."
            )

    def fresh(self) -> Stage:
        """Return an unfitted copy."""
        return Stage(clone(self.estimator), self.fitting, self.wrapper)

    def localised(self) -> Stage:
        """Swap a fitted Dask booster for one that predicts in a single process."""
        if not self.is_booster:
            return self
        if hasattr(self.estimator, "to_local"):
            return Stage(self.estimator.to_local(), self.fitting, self.estimator)
        import xgboost

        kind = xgboost.XGBClassifier if self.is_classifier else xgboost.XGBRegressor
        local = kind(
            missing=self.estimator.missing, enable_categorical=self.estimator.enable_categorical
        )
        local.load_model(self.estimator.get_booster().save_raw())
        return Stage(local, self.fitting, self.estimator)

    def as_given(self) -> Any:
        """Return the fitted estimator, of the class that the user passed."""
        if self.wrapper is None:
            return self.estimator
        if self.fitting is Fitting.ON_DASK:
            return self.wrapper
        incremental = clone(self.wrapper)
        learned = {name: v for name, v in vars(self.estimator).items() if name.endswith("_")}
        vars(incremental).update(learned, estimator_=self.estimator)
        return incremental


def stages_of(estimator: Any) -> list[Stage]:
    """Flatten a pipeline, and refuse any step that would need all rows in memory."""
    if isinstance(estimator, Pipeline):
        steps = [step for _, step in estimator.steps if step not in (None, "passthrough")]
        return [stage for step in steps for stage in stages_of(step)]
    if _comes_from(estimator, "dask_ml.wrappers") and hasattr(estimator, "shuffle_blocks"):
        if hasattr(estimator.estimator, "partial_fit"):
            return [Stage(estimator.estimator, Fitting.STREAMED, estimator)]
    elif _comes_from(estimator, (*_DASK_TRANSFORMERS, *_BOOSTERS, "dask_ml.linear_model")):
        return [Stage(estimator, Fitting.ON_DASK)]
    elif not _comes_from(estimator, "dask_ml.wrappers") and hasattr(estimator, "__sklearn_tags__"):
        if hasattr(estimator, "transform") and _learns_nothing(estimator):
            return [Stage(estimator, Fitting.STATELESS)]
        if hasattr(estimator, "partial_fit"):
            return [Stage(estimator, Fitting.STREAMED)]
    if hasattr(estimator, "transform") and not hasattr(estimator, "predict"):
        raise SplitError(
            f"{type(estimator).__name__} would be fitted on all rows in memory. Use a transformer "
            "with partial_fit, or one from dask-ml's preprocessing, impute or decomposition. If it "
            "learns nothing, wrap it in FunctionTransformer, or apply it to the frame beforehand."
        )
    raise SplitError(
        f"{type(estimator).__name__} would need all rows in memory. Use an estimator with "
        "partial_fit (such as SGDClassifier), one of dask-ml's linear models or transformers, or "
        "the Dask estimators of xgboost or LightGBM. If the data fits in memory, pass "
        "df.compute() to scikit-learn's cross_validate, with a dasksplit splitter as cv."
    )


@dataclass
class Model:
    """The stages of one split that are fitted so far."""

    stages: list[Stage]
    seconds: float = 0.0

    def transform(self, X: Any) -> Any:
        """Send a partition through all stages."""
        for stage in self.stages:
            X = stage.call("transform", X)
        return X

    def predict(self, method: str, X: Any, classes: Array | None) -> Array:
        """Call the last stage, and answer in terms of all the classes."""
        last = self.stages[-1]
        result = np.asarray(last.call(method, Model(self.stages[:-1]).transform(X)))
        if classes is None:
            return result
        if last.is_linear:
            return classes[result.astype(int)] if method == "predict" else result
        known = last.estimator.classes_
        if method == "predict" or len(known) == len(classes):
            return result
        if method != "predict_proba":
            raise SplitError(f"A train set lacks a class, so {method} is undefined. Stratify.")
        padded = np.zeros((len(result), len(classes)), result.dtype)
        padded[:, pd.Index(classes).get_indexer(known)] = result
        return padded

    def as_given(self, template: Any) -> Any:
        """Put the fitted stages into a copy of the user's estimator."""
        return _rebuilt(template, [stage.as_given() for stage in self.stages])

    def for_workers(self) -> Model:
        """Leave out the Dask boosters, which hold a client."""
        return Model(
            [
                Stage(s.estimator, s.fitting, None if s.wrapper is None else True)
                for s in self.stages
            ]
        )


def _rebuilt(template: Any, fitted: list[Any]) -> Any:
    if template in (None, "passthrough"):
        return template
    if not isinstance(template, Pipeline):
        return fitted.pop(0)
    steps = [(name, _rebuilt(step, fitted)) for name, step in template.steps]
    return clone(template).set_params(steps=steps)
