"""Builds lazy predictions that are aligned with the rows of the input frame."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from dasksplit._base.arrays import Array
from dasksplit._base.errors import SplitError, listed
from dasksplit._columns.blocks import PandasBlock
from dasksplit._engine.running import Broadcast
from dasksplit._frames.source import FrameSource
from dasksplit._frames.views import View, lazy_view
from dasksplit._models.data.counts import Folds
from dasksplit._models.model import Model
from dasksplit._models.scoring.scorer import METHODS
from dasksplit._rules.rule import Condition, LocatedRows, Rule, Units
from dasksplit._rules.schemes import TEST, Scheme
from dasksplit._sources.tables import Table, is_in_memory

if TYPE_CHECKING:
    from dasksplit._models.training.fitted import Fitted

_ROWS_AT_ONCE = 100_000


def out_of_fold(folds: Folds, models: list[Model], method: str) -> Any:
    """Return lazy predictions, each made by the model of the split that tests on that row."""
    reader, shared = folds.readers[0], Broadcast(models)
    rule = reader.rule.value
    # Only a k-fold scheme guarantees a prediction for every row. With any other, the result needs a
    # dtype that can hold nulls.
    whole = isinstance(rule.scheme.folds, range) and len(rule.conditions) == 1
    gaps = rule.drops_rows or not whole or bool(reader.columns.dropped_if_null)
    view = PredictionView.of(shared, method, reader.columns.features, reader.columns.outputs, gaps)
    return lazy_view(reader.source, reader.rule, view, "error")


def check_method(method: Any) -> None:
    """Raise an error unless this names a way to predict."""
    if method not in METHODS:
        raise SplitError(f"method must be one of {listed(METHODS)}, not {method!r}.")


def like_table(predictions: Any, df: Table) -> Any:
    """Compute lazy predictions if their table is in memory."""
    if not is_in_memory(df):
        return predictions
    computed = predictions.compute()
    return computed if isinstance(df, pd.DataFrame) else computed.reset_index(drop=True)


def predict_lazily(
    source: FrameSource, features: list[Hashable], fitted: Fitted, method: str
) -> Any:
    """Return one model's lazy predictions for all rows."""
    view = PredictionView.of(Broadcast([fitted.model]), method, features, fitted.outputs, False)
    return lazy_view(source, Broadcast(Rule([], [_Always(_AllTest(), [])])), view, "error")


class _Always(Condition):
    """A placeholder condition for a rule that has no locators, and so has no units to select."""

    def select(self, units: Units) -> Array:
        return np.zeros(0, np.intp)


class _AllTest(Scheme):
    """A scheme with one split, in which every row is a test row."""

    n_splits = 1

    def roles(self, units: Array, split: int) -> Array:
        return np.full(len(units), TEST, np.int8)


def tested_twice() -> SplitError:
    """Return the error for splits that would give a row more than one prediction."""
    return SplitError(
        "cross_val_predict needs each row to be tested exactly once, or never, but these splits "
        "test some rows more often. Use k folds, a hold-out, or time windows that do not overlap."
    )


@dataclass(frozen=True)
class PredictionView(View):
    """A view in which each split's model predicts that split's test rows.

    If the rule has no locators, there is one model and it predicts all rows.
    """

    row_wise = fills_dropped = True

    token: str
    method: str
    features: list[Hashable]
    has_gaps: bool  # Whether some rows may get no prediction.
    models: Broadcast = field(repr=False)
    columns: pd.Index | None = field(repr=False)  # None if the result is a series.
    dtype: np.dtype[Any]

    @classmethod
    def of(
        cls,
        models: Broadcast,
        method: str,
        features: list[Hashable],
        outputs: list[Hashable],
        has_gaps: bool,
    ) -> PredictionView:
        """Work out the form of the predictions. `outputs` names the labels if there are several."""
        model, columns = models.value[0], None
        dtype: np.dtype[Any] = np.dtype(np.float64)
        if outputs:
            columns = pd.Index(outputs)
            dtype = (
                np.dtype(np.int64)
                if model.stages[-1].is_classifier and method == "predict"
                else dtype
            )
        elif model.classes is not None and method == "predict":
            dtype = model.classes.dtype
        elif model.classes is not None and (
            method != "decision_function" or len(model.classes) != 2
        ):
            columns = pd.Index(model.classes)
        return cls(models.token, method, features, has_gaps, models, columns, dtype)

    def meta(self, frame: pd.DataFrame, rule: Rule) -> pd.DataFrame | pd.Series:
        return self._labelled(self._blank(0), frame.index, np.zeros(0, bool))

    def made_from(self, columns: list[Hashable]) -> list[Hashable]:
        return self.features

    def broadcasts(self) -> list[Broadcast]:
        return [self.models]

    def apply(
        self, frame: pd.DataFrame, located: LocatedRows, columns: list[Hashable], *shared: Any
    ) -> pd.DataFrame | pd.Series:
        rule, models = shared
        X, predictions, filled = (
            PandasBlock(frame, frame).select(self.features),
            self._blank(len(frame)),
            np.zeros(len(frame), bool),
        )
        for split, model in enumerate(models):
            rows = np.arange(len(frame))
            if rule.locators:
                rows = located.rows(np.flatnonzero(rule.roles(located.units, split) == TEST))
            if filled[rows].any():
                raise tested_twice()
            filled[rows] = True
            for start in range(0, len(rows), _ROWS_AT_ONCE):
                chosen = rows[start : start + _ROWS_AT_ONCE]
                found = model.predict(self.method, X.take(chosen).reset_index(drop=True))
                if found.size != predictions[chosen].size:
                    raise SplitError(
                        f"{model.stages[-1].name} gives {found.size // len(chosen)} values for "
                        "each row, and has not recorded what they are. Fit it with dasksplit.fit."
                    )
                predictions[chosen] = found.reshape(-1, *predictions.shape[1:])
        result = self._labelled(predictions, frame.index, filled)
        return result if result.ndim == 1 else result[columns]

    def _blank(self, rows: int) -> Array:
        """Return an uninitialised array with the shape and dtype of the predictions."""
        return np.empty(rows if self.columns is None else (rows, len(self.columns)), self.dtype)

    def _labelled(
        self, predictions: Array, index: pd.Index, filled: Array
    ) -> pd.DataFrame | pd.Series:
        """Wrap predictions in a series or frame with this index. Rows not `filled` are null."""
        rows = np.flatnonzero(filled)
        if predictions.ndim == 2:
            result = pd.DataFrame(predictions[rows], rows, self.columns)
        else:
            result = pd.Series(predictions[rows], rows, predictions.dtype, "prediction")
        if self.has_gaps and predictions.dtype.kind in "biu":
            result = result.convert_dtypes()
        return result.reindex(range(len(index))).set_axis(index)
