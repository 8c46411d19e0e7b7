"""A model is the stages of one candidate in one split, as far as they are fitted."""

from __future__ import annotations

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
    """Stages, of which the last may still be learning. It is replaced, never changed."""

    stages: tuple[Stage, ...] = ()
    classes: Array | None = None  # Those of all splits, if the last stage is a classifier.
    seconds: float = 0.0
    failure: str | None = None
    fitted: bool = True
    sample: Any = None  # Rows that the last stage was fitted on, for the next one.
    epochs: int = 0  # The passes that the last stage has had.
    # scikit-learn's settings belong to a thread, so the caller's travel with the model.
    settings: dict[str, Any] = field(default_factory=lambda: _sklearn().get_config())

    @property
    def before_last(self) -> Model:
        """The stages that prepare the rows for the last."""
        return Model(self.stages[:-1], settings=self.settings)

    @property
    def wants_more(self) -> bool:
        """Whether the last stage chooses its epochs, and would gain by another."""
        return not self.failure and self.stages[-1].wants_more

    def configured(self) -> Any:
        """Return a context in which the caller's settings of scikit-learn hold."""
        return _sklearn().config_context(**self.settings)

    def transform(self, features: pd.DataFrame) -> Any:
        """Send rows through all stages."""
        X = features
        for stage in self.stages:
            with self.configured(), naming_nulls(stage, features, X):
                X = stage.call("transform", X)
        return X

    def predict(self, method: str, features: pd.DataFrame, X: Any = None) -> Array:
        """Call the last stage, on `X` if its input is known. Answer in terms of all classes."""
        last = self.stages[-1]
        X = self.before_last.transform(features) if X is None else X
        with self.configured(), naming_nulls(last, features, X):
            result = np.asarray(last.call(method, X))
        if self.classes is None or method == "predict" or len(last.classes) == len(self.classes):
            return result
        if method == "decision_function":
            raise SplitError(f"A train set lacks a class, so {method} is undefined. Stratify.")
        absent = 0 if method == "predict_proba" else -np.inf
        padded = np.full((len(result), len(self.classes)), absent, result.dtype)
        padded[:, pd.Index(self.classes).get_indexer(last.classes)] = result
        return padded


def _sklearn() -> Any:
    import sklearn  # It is an extra, and slow to load.

    return sklearn


def described(error: Exception) -> str:
    """Say in one line why a candidate failed."""
    return f"{type(error).__name__}: {' '.join(str(error).split())}"


def attempt(work: Callable[..., Model], tolerant: bool, model: Model, *arguments: Any) -> Model:
    """Return ``work(model, ...)``. If `tolerant`, an error only marks this model as failed."""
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
    """If a stage refuses its input `X` for a null, name the features that the null came from."""
    try:
        yield
    except (ValueError, TypeError) as error:
        about_nulls = any(word in str(error) for word in ("NaN", "NAType", "infinity"))
        if isinstance(error, SplitError) or not about_nulls:
            raise
        gaps = _gaps(features)
        names = features.columns[gaps.any(axis=0)]
        if not len(names):
            raise
        # An earlier step may have filled some columns: theirs are rows that are whole in X.
        whole = ~_gap_rows(X)
        if len(whole) == len(gaps) and len(left := names[~gaps[whole][:, gaps.any(axis=0)].any(0)]):
            names = left
        raise SplitError(
            f"There is NaN or infinity in the feature{'s' * (len(names) > 1)} "
            f"{listed(list(names))}, which {stage.name} cannot take. Put a SimpleImputer before "
            "it, or drop those rows with dropna."
        ) from error


def _gaps(table: pd.DataFrame) -> Array:
    return np.column_stack(
        [
            ~np.isfinite(column.to_numpy(np.float64, na_value=np.nan))
            if is_number(column.dtype)
            else column.isna()
            for _, column in table.items()
        ]
    )


def _gap_rows(X: Any) -> Array:
    if hasattr(X, "toarray"):
        return ~np.isfinite(np.asarray(X.sum(axis=1)).ravel())
    return np.asarray(_gaps(pd.DataFrame(X)).any(axis=1))
