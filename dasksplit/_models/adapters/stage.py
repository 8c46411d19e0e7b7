"""What all adapters share."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from dask.base import is_dask_collection
from sklearn.base import clone, is_classifier, is_regressor

from dasksplit._base.arrays import Array
from dasksplit._base.errors import SplitError, listed
from dasksplit._models.adapters.nesting import own_scoring


class FitStrategy(Enum):
    """How a stage gets its train rows."""

    ANY_ROWS = auto()  # It learns only their form, so a few will do.
    ANY_ORDER = auto()  # All of them in batches; their order makes no difference.
    SHUFFLED = auto()  # All of them in batches; it favours the last, so each must be a fair sample.
    SAMPLE = auto()  # As many as may be held in memory, at once.
    DASK = auto()  # All of them, as Dask collections.


@dataclass(frozen=True)
class FitContext:
    """What a stage is told before it sees a row."""

    classes: Array | None  # Those of all splits.
    class_rows: Array | None  # The train rows of each class in this split.
    shuffled: bool
    last: bool
    open_ended_rows: int | None = None  # The train rows, if the stage is to choose its epochs.


def comes_from(estimator: Any, modules: str | tuple[str, ...]) -> bool:
    """Tell an estimator's library without importing it."""
    return any(kind.__module__.startswith(modules) for kind in type(estimator).__mro__)


class Stage:
    """One step of a pipeline, or a lone estimator."""

    strategy: FitStrategy
    takes_epochs = False
    walks_rows = False  # Whether it steps through a batch, so that larger ones teach the same.
    needs_numbers = False  # Whether it is known to take nothing but numbers.
    reads_values = False  # Whether it reads a categorical column's values, and never its codes.

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator
        self._replaced: dict[str, Any] = {}

    @property
    def name(self) -> str:
        """The name of the estimator's class."""
        return type(self.estimator).__name__

    @property
    def is_classifier(self) -> bool:
        """Whether the estimator predicts classes."""
        return hasattr(self.estimator, "__sklearn_tags__") and bool(is_classifier(self.estimator))

    @property
    def needs_label(self) -> bool:
        """Whether the estimator cannot do without `y`."""
        supervised = self.is_classifier or self._is_regressor
        return supervised or comes_from(self.estimator, "dask_ml.linear_model")

    @property
    def _is_regressor(self) -> bool:
        return hasattr(self.estimator, "__sklearn_tags__") and bool(is_regressor(self.estimator))

    @property
    def classes(self) -> Array:
        """The classes that the fitted estimator knows."""
        return np.asarray(self.estimator.classes_)

    @property
    def reads_codes(self) -> bool:
        """Whether the estimator may learn from the codes of a categorical column."""
        return bool(getattr(self.estimator, "enable_categorical", False))

    @property
    def wants_more(self) -> bool:
        """Whether a stage that chooses its epochs would gain by another."""
        return False

    def default_scoring(self) -> Any:
        """Return what the estimator's own `score` measures, or None if that is unknown."""
        return own_scoring(self.estimator)

    def method(self, choices: Sequence[str]) -> str:
        """Return the first of the methods that the estimator has."""
        for name in choices:
            if hasattr(self.estimator, name):
                return name
        raise SplitError(
            f"{self.name} has no {' or '.join(choices)}, as it is set up. "
            "Choose another score or method, or another loss."
        )

    def check_ready(self) -> None:
        """Refuse to start without something that the estimator needs."""

    def check_weights(self) -> None:
        """Refuse weights that the estimator would not take."""
        fit = self.estimator.partial_fit if self.takes_epochs else self.estimator.fit
        parameters = inspect.signature(fit).parameters.values()
        if not any(p.name == "sample_weight" or p.kind is p.VAR_KEYWORD for p in parameters):
            raise SplitError(f"{self.name} takes no sample_weight. Leave it out.")

    def check_classes(self, classes: Array) -> None:
        """Refuse classes that the estimator would misread."""
        if comes_from(self.estimator, "xgboost"):
            self._require_numbered(classes, len(classes))

    def _require_numbered(self, classes: Array, count: int) -> None:
        if classes.tolist() != list(range(count)):
            wanted = "0 and 1" if count == 2 else f"0 to {count - 1}"
            raise SplitError(
                f"{self.name} needs the classes {wanted}, not {listed(classes.tolist())}. "
                "Recode the label."
            )

    def started(self, context: FitContext) -> Self:
        """Return an unfitted copy, ready to learn."""
        stage = copy.copy(self)
        stage.estimator, stage._replaced = clone(self.estimator), {}
        stage._start(context)
        return stage

    def _start(self, context: FitContext) -> None:
        pass

    def _replace(self, **parameters: Any) -> None:
        """Set parameters for as long as we fit the estimator."""
        given = self.estimator.get_params(deep=any("__" in name for name in parameters))
        self._replaced = {name: given.get(name) for name in parameters} | self._replaced
        self.estimator.set_params(**parameters)

    def _balance_classes(self, context: FitContext) -> None:
        """Work out ``class_weight="balanced"`` from all train rows, which no batch could."""
        asked = getattr(self.estimator, "class_weight", None)
        if not isinstance(asked, str) or asked != "balanced" or context.class_rows is None:
            return
        assert context.classes is not None
        even_share = context.class_rows.sum() / np.count_nonzero(context.class_rows)
        weights = even_share / np.maximum(context.class_rows, 1)
        self._replace(class_weight=dict(zip(context.classes.tolist(), weights, strict=True)))

    def prepare(self, X: Any) -> Any:
        """Give rows the form that the estimator was, or will be, fitted on."""
        return X

    def call(self, method: str, X: Any) -> Any:
        """Call a method of the fitted estimator on rows in memory."""
        result = getattr(self.estimator, method)(self.prepare(X))
        # Some of dask-ml answers lazily even for data in memory.
        return result.compute(scheduler="sync") if is_dask_collection(result) else result

    def as_given(self) -> Any:
        """Return the fitted estimator, of the class and with the parameters that it came with."""
        if not self._replaced:
            return self.estimator
        return copy.deepcopy(self.estimator).set_params(**self._replaced)


class BatchStage(Stage):
    """A stage that learns from one batch after another, in one or more passes."""

    def strategy_with(self, shuffle: bool) -> FitStrategy:
        """Return `strategy`, unless the rows are to come in the frame's order."""
        if self.strategy is FitStrategy.SHUFFLED and not shuffle:
            return FitStrategy.ANY_ORDER
        return self.strategy

    def partition_order(self, npartitions: int, epoch: int) -> list[int]:
        """Return the order of the partitions, where their rows are not mixed."""
        return list(range(npartitions))

    def learn(self, X: Any, y: Array, weights: Array | None) -> None:
        """Take in a batch."""
        raise NotImplementedError

    def end_pass(self) -> bool:
        """Conclude from the batches so far, and tell whether the stage is fitted."""
        return True


def weight_argument(weights: Any) -> dict[str, Any]:
    """Return the keyword argument for weights, if there are any."""
    return {} if weights is None else {"sample_weight": weights}


def as_pandas(X: Any) -> Any:
    """Convert a Polars or Arrow table, and return anything else as it is."""
    table = X if isinstance(X, pd.DataFrame) else nw.from_native(X, pass_through=True)
    table = table.collect() if isinstance(table, nw.LazyFrame) else table
    return table.to_pandas() if isinstance(table, nw.DataFrame) else X


def with_plain_nulls(X: Any, *, also_none: bool = False) -> Any:
    """Write nulls in text and booleans as NaN, since scikit-learn trips over `pandas.NA`.

    Dask holds objects as text, so with `also_none` a frame in memory is read as its Dask twin is.
    """
    if not isinstance(X := as_pandas(X) if also_none else X, pd.DataFrame):
        return X
    for at, dtype in enumerate(X.dtypes):
        holds_na = getattr(dtype, "na_value", None) is pd.NA and dtype.kind in "OUb"
        if (holds_na or (also_none and dtype == np.dtype(object))) and (
            column := X.iloc[:, at]
        ).hasnans:
            X = X.copy(deep=False)
            values = column.to_numpy(np.float64 if dtype.kind == "b" else object, na_value=np.nan)
            X.isetitem(at, pd.Series(values, X.index, values.dtype))
    return X
