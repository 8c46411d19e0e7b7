"""Defines `Model`, the stages of one candidate in one split, and reports errors in them."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from dasksplit._base.arrays import Array
from dasksplit._base.errors import SplitError, listed
from dasksplit._models.data.features import is_number

if TYPE_CHECKING:
    from dasksplit._models.adapters.stage import Stage


@dataclass(frozen=True, eq=False)
class Model:
    """The stages of a pipeline, of which the last may still be learning.

    A model is immutable: each training task returns a new one.
    """

    stages: tuple[Stage, ...] = ()
    classes: Array | None = None  # The classes of all splits, if the last stage is a classifier.
    seconds: float = 0.0  # The time spent on fitting so far.
    failure: str | None = None
    fitted: bool = True
    # The `TrainSample` of the last stage, kept so that the next stage can reuse it.
    sample: Any = None
    epochs: int = 0  # The number of passes that the last stage has completed.
    # What `LeastSquares.errors_on` gives for the test rows, if the fit has found that.
    test_errors: Array | None = None
    # scikit-learn's configuration is thread-local, so the model carries the caller's to the
    # workers.
    settings: dict[str, Any] = field(default_factory=lambda: _sklearn().get_config())

    @property
    def before_last(self) -> Model:
        """The model without its last stage: the transformers that prepare that stage's input."""
        return Model(self.stages[:-1], settings=self.settings)

    @property
    def wants_more(self) -> bool:
        """Whether the last stage decides its own number of epochs, and needs another one."""
        return not self.failure and self.stages[-1].wants_more

    def changed(self, change: Callable[[Any], Any]) -> Model:
        """Return a fitted model whose last stage is a copy that `change` has worked on."""
        stage = copy.deepcopy(self.stages[-1])
        change(stage)
        return replace(self, stages=(*self.stages[:-1], stage), fitted=True)

    def configured(self) -> Any:
        """Return a context manager that applies the caller's scikit-learn configuration."""
        return _sklearn().config_context(**self.settings)

    def transform(self, features: pd.DataFrame) -> Any:
        """Transform the features with each stage in turn."""
        X = features
        for stage in self.stages:
            with self.configured(), naming_nulls(stage, features, X):
                X = stage.call("transform", X)
        return X

    def predict(self, method: str, features: pd.DataFrame, X: Any = None) -> Array:
        """Call a prediction method of the last stage.

        Pass `X` if the earlier stages have already transformed `features`. Probabilities get a
        column for each class of any split, even if this split did not train on that class.
        """
        last = self.stages[-1]
        X = self.before_last.transform(features) if X is None else X
        with self.configured(), naming_nulls(last, features, X):
            result = last.call(method, X)
        if isinstance(result, list) and method.endswith("proba") and last.is_classifier:
            result = _of_each_output(result) if np.ndim(result[0]) == 2 else result
        result = np.asarray(result)
        if self.classes is None or method == "predict" or len(last.classes) == len(self.classes):
            return result
        if method == "decision_function":
            raise SplitError(
                f"A train set lacks a class, so {method} is undefined. Use a stratified splitter."
            )
        absent = 0 if method == "predict_proba" else -np.inf
        padded = np.full((len(result), len(self.classes)), absent, result.dtype)
        padded[:, pd.Index(self.classes).get_indexer(last.classes)] = result
        return padded


def _of_each_output(probabilities: list[Array]) -> Array:
    """Join a table of probabilities for each label into one, with those of the class 1."""
    if any(each.shape[1] != 2 for each in probabilities):
        raise SplitError(
            "Probabilities of several labels need both 0 and 1, and no other class, among each "
            "label's train rows. Use predict, or stratify with multilabel."
        )
    return np.column_stack([each[:, 1] for each in probabilities])


def _sklearn() -> Any:
    import sklearn  # scikit-learn is an optional dependency, and slow to import.

    return sklearn


def described(error: Exception) -> str:
    """Return an error's type and message on one line, as the reason why a candidate failed."""
    return f"{type(error).__name__}: {' '.join(str(error).split())}"


def attempt(work: Callable[..., Model], tolerant: bool, model: Model, *arguments: Any) -> Model:
    """Return ``work(model, *arguments)``, or the model unchanged if it has already failed.

    If `tolerant` is true, an error is recorded in the returned model instead of being raised.
    """
    if model.failure:
        return model
    try:
        with model.configured():
            return work(model, *arguments)
    except Exception as error:
        if not tolerant:
            raise
        return replace(model, failure=described(error), fitted=True)


@contextmanager
def naming_nulls(stage: Stage, features: pd.DataFrame, X: Any) -> Iterator[None]:
    """If a stage rejects NaN or infinity in `X`, raise an error that names the features at fault.

    `features` has the original columns, and `X` is what the earlier stages made of them.
    """
    try:
        yield
    except (ValueError, TypeError) as error:
        about_nulls = any(word in str(error) for word in ("NaN", "NAType", "infinity"))
        if isinstance(error, SplitError) or not about_nulls:
            raise
        gaps = _missing_mask(features)
        names = features.columns[gaps.any(axis=0)]
        if not len(names):
            raise
        # An earlier step may have imputed some columns. Do not blame a column that has a null in a
        # row which is complete in X.
        whole = ~_rows_with_missing(X)
        if len(whole) == len(gaps) and len(left := names[~gaps[whole][:, gaps.any(axis=0)].any(0)]):
            names = left
        raise SplitError(
            f"There is NaN or infinity in the feature{'s' * (len(names) > 1)} "
            f"{listed(list(names))}, which {stage.name} cannot take. Put a SimpleImputer before "
            "it, or drop those rows with dropna."
        ) from error


def _missing_mask(table: pd.DataFrame) -> Array:
    """Return a boolean array that is true where a value is null or infinite."""
    return np.column_stack(
        [
            ~np.isfinite(column.to_numpy(np.float64, na_value=np.nan))
            if is_number(column.dtype)
            else column.isna()
            for _, column in table.items()
        ]
    )


def _rows_with_missing(X: Any) -> Array:
    """Return a boolean array that is true for each row with a null or infinite value."""
    if hasattr(X, "toarray"):
        return ~np.isfinite(np.asarray(X.sum(axis=1)).ravel())
    return np.asarray(_missing_mask(pd.DataFrame(X)).any(axis=1))
