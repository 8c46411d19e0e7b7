"""The base classes of the adapters, and the helpers that they share."""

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


class RowOrder(Enum):
    """Which batches a `BatchStage` needs, from the least demanding to the most."""

    ANY_ROWS = auto()  # A few rows are enough, because it learns only the shape of its input.
    ANY_ORDER = auto()  # All rows, in batches. Their order does not matter.
    # All rows, in batches. Recent batches count most, so each must be a random sample.
    SHUFFLED = auto()


@dataclass(frozen=True)
class FitContext:
    """The facts about the data and the pipeline that a stage gets before training starts."""

    classes: Array | None  # The classes of all splits.
    class_rows: Array | None  # The number of train rows of each class in this split.
    shuffled: bool  # Whether the batches arrive shuffled.
    last: bool  # Whether the stage ends the pipeline.
    # The number of train rows, set only if the stage decides its own number of epochs.
    open_ended_rows: int | None = None
    n_outputs: int = 0  # The number of columns of the label, if it has several.


def comes_from(estimator: Any, modules: str | tuple[str, ...]) -> bool:
    """Return whether an estimator's class, or a base class, is from one of these modules.

    It compares module names, so the library need not be imported.
    """
    return any(kind.__module__.startswith(modules) for kind in type(estimator).__mro__)


class Stage:
    """The base adapter. It wraps one step of a pipeline, or a standalone estimator."""

    takes_epochs = False
    takes_sample = False  # Whether it is fitted in memory, and so needs `max_train_rows`.
    needs_class_counts = False  # Whether each partition's classes must be counted for it.
    # Whether it makes many updates within a batch, so that larger batches train it just as well.
    walks_rows = False
    needs_numbers = False  # Whether it is known to accept only numeric features.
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
    def is_ranker(self) -> bool:
        """Whether the estimator learns from whole queries."""
        kinds = type(self.estimator).__mro__
        boosters = [kind for kind in kinds if kind.__module__.startswith(("xgboost", "lightgbm"))]
        return any(kind.__name__.endswith("Ranker") for kind in boosters)

    @property
    def repeats(self) -> bool:
        """Whether the stage gains from more than one epoch, at the end of a pipeline."""
        return False

    @property
    def stops_early(self) -> bool:
        """Whether held-out rows can end its training."""
        return self.repeats or comes_from(self.estimator, ("xgboost", "lightgbm"))

    @property
    def needs_label(self) -> bool:
        """Whether the estimator requires `y`."""
        supervised = self.is_classifier or self._is_regressor or self.is_ranker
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
        """Whether the stage decides its own number of epochs, and needs another one."""
        return False

    def default_scoring(self) -> Any:
        """Return what the estimator's own `score` measures, or None if that is unknown."""
        return own_scoring(self.estimator)

    def has_method(self, name: str) -> bool:
        """Return whether the estimator has a method, or will have it once it is fitted."""
        return hasattr(self.estimator, name)

    def method(self, choices: Sequence[str]) -> str:
        """Return the first of the methods that the estimator has."""
        for name in choices:
            if self.has_method(name):
                return name
        raise SplitError(
            f"{self.name} has no {' or '.join(choices)} with its current parameters. "
            "Choose another score or method, or another loss."
        )

    def check_ready(self) -> None:
        """Raise an error if something that the estimator needs, such as a cluster, is missing."""

    def check_weights(self) -> None:
        """Raise an error if the estimator does not accept `sample_weight`."""
        fit = self.estimator.partial_fit if self.takes_epochs else self.estimator.fit
        parameters = inspect.signature(fit).parameters.values()
        if not any(p.name == "sample_weight" or p.kind is p.VAR_KEYWORD for p in parameters):
            raise SplitError(f"{self.name} takes no sample_weight. Leave it out.")

    def check_outputs(self) -> None:
        """Raise an error if the estimator is known not to take a label of several columns."""

    def check_classes(self, classes: Array) -> None:
        """Raise an error if the estimator does not support these classes."""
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
        """Override parameters during the fit. `as_given` restores the user's values."""
        given = self.estimator.get_params(deep=any("__" in name for name in parameters))
        self._replaced = {name: given.get(name) for name in parameters} | self._replaced
        self.estimator.set_params(**parameters)

    def _balance_classes(self, context: FitContext) -> None:
        """Replace ``class_weight="balanced"`` with weights computed from all train rows.

        A single batch does not show the overall frequencies of the classes.
        """
        asked = getattr(self.estimator, "class_weight", None)
        if not isinstance(asked, str) or asked != "balanced" or context.class_rows is None:
            return
        assert context.classes is not None
        even_share = context.class_rows.sum() / np.count_nonzero(context.class_rows)
        weights = even_share / np.maximum(context.class_rows, 1)
        self._replace(class_weight=dict(zip(context.classes.tolist(), weights, strict=True)))

    def prepare(self, X: Any) -> Any:
        """Convert the input to the form that the estimator takes, for both fit and prediction."""
        return X

    def call(self, method: str, X: Any) -> Any:
        """Call a method of the fitted estimator on rows in memory."""
        result = getattr(self.estimator, method)(self.prepare(X))
        # Some dask-ml estimators return a lazy result even for data in memory.
        return result.compute(scheduler="sync") if is_dask_collection(result) else result

    def as_given(self) -> Any:
        """Return the fitted estimator, with the class and parameters that the user passed."""
        if not self._replaced:
            return self.estimator
        return copy.deepcopy(self.estimator).set_params(**self._replaced)


class BatchStage(Stage):
    """A stage that learns from one batch after another, in one or more passes."""

    row_order: RowOrder

    @property
    def repeats(self) -> bool:
        # An estimator that only accumulates statistics would count the same rows twice.
        return self.takes_epochs and self.row_order is RowOrder.SHUFFLED

    def order_with(self, shuffle: bool) -> RowOrder:
        """Return `row_order`, with `SHUFFLED` changed to `ANY_ORDER` if `shuffle` is false."""
        if self.row_order is RowOrder.SHUFFLED and not shuffle:
            return RowOrder.ANY_ORDER
        return self.row_order

    def partition_order(self, npartitions: int, epoch: int) -> list[int]:
        """Return the order in which to read the partitions when the rows are not shuffled."""
        return list(range(npartitions))

    def learn(self, X: Any, y: Array, weights: Array | None) -> None:
        """Train on one batch."""
        raise NotImplementedError

    def end_pass(self) -> bool:
        """Finish a pass, and return True if the stage is fitted or False if it needs another."""
        return True


def weight_argument(weights: Any) -> dict[str, Any]:
    """Return the keyword argument for weights, if there are any."""
    return {} if weights is None else {"sample_weight": weights}


def require_weight(total: float) -> None:
    """Raise an error if the train rows have no weight."""
    if not total > 0:
        raise SplitError(
            "The sample_weight of every train row is 0. Give some rows a positive weight."
        )


def as_pandas(X: Any) -> Any:
    """Convert a Polars or Arrow table to pandas, and return anything else unchanged."""
    table = X if isinstance(X, pd.DataFrame) else nw.from_native(X, pass_through=True)
    table = table.collect() if isinstance(table, nw.LazyFrame) else table
    return table.to_pandas() if isinstance(table, nw.DataFrame) else X


def with_plain_nulls(X: Any, *, also_none: bool = False) -> Any:
    """Convert nulls in text and boolean columns to NaN, as scikit-learn fails on `pandas.NA`.

    With `also_none`, None in object columns is converted too, and Polars and Arrow tables are
    accepted. Dask stores object columns as strings, so this makes a table in memory look the same
    as it would after going through Dask.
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
