"""Checks the arguments that the model functions share, and resolves those that name columns."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from numbers import Integral, Real
from operator import and_
from typing import Any, TypeAlias

import dask.dataframe as dd
import numpy as np
import pandas as pd

from dasksplit._base.errors import DERIVED, SplitError, check_missing
from dasksplit._base.settings import is_set, setting
from dasksplit._columns.key import Key
from dasksplit._columns.multilabel import Multilabel
from dasksplit._frames.collections import private_api
from dasksplit._frames.source import Attached, FrameSource, name_columns
from dasksplit._models.data.features import feature_names
from dasksplit._models.data.readers import Columns
from dasksplit._rules.rule import Rule
from dasksplit._sources.arguments import column_with, is_values, plain_series, require_fields
from dasksplit._sources.tables import Table, as_frame, is_in_memory, memory_source
from dasksplit._splitters.arguments import draw_seed, generator, whole_number

MaxTrainRows: TypeAlias = int | Mapping[Any, int | None] | None


@dataclass(frozen=True)
class ModelInputs:
    """The data of a call as a Dask frame, with the columns that its arguments refer to."""

    df: dd.DataFrame
    y: Any  # `y` and `groups` are in the form that a splitter takes, so they may be Dask series.
    groups: Any
    columns: Columns
    keys: list[Hashable]  # `groups`, resolved to column names or keys.
    attached: Attached  # The Dask series among the arguments that are not columns of `df`.
    missing: str
    is_from_arrow: bool  # Whether the table was Polars or Arrow, whose null categories are None.

    @classmethod
    def of(
        cls,
        df: Table,
        y: Any,
        features: Sequence[Hashable] | None,
        groups: Any = None,
        sample_weight: Any = None,
        *,
        missing: str = "error",
        rule: Rule | None = None,
        no_features: Sequence[Hashable] = (),
    ) -> ModelInputs:
        """Check the arguments, and make sure that the label is not a feature.

        `no_features` names further columns to leave out of the default features. `rule` is the rule
        of a plan that will be applied to `df`.
        """
        check_missing(missing)
        if is_in_memory(df):
            df, (y, groups, sample_weight), sources = _as_columns(df, [y, groups, sample_weight])
            no_features = [*no_features, *sources]
        frame, attached = as_frame(df, rule), Attached()
        labels = _label_columns(frame, y, attached)
        weight = _one_column(frame, sample_weight, "sample_weight", attached)
        keys = name_columns(frame, groups, "groups", attached)
        taken = [name for name in (*labels, weight, *keys) if name is not None]
        source = FrameSource(frame, attached)
        source.require(taken)
        if features is None:
            left_out = {
                *source.stored_names([*taken, *no_features]),
                *_source_columns(frame, y, "y"),
            }
            left_out |= _source_columns(frame, groups, "groups")
            left_out |= _source_columns(frame, sample_weight, "sample_weight")
            features = [name for name in frame.columns if name not in left_out]
        features = feature_names(features, frame)
        require_fields([source], [*taken, *features])
        for label in labels:
            if {label, *source.stored_names([label])} & set(features):
                raise SplitError(
                    f"The label {label!r} is among the features. Leave it out of them."
                )
        needed = [*labels, *keys] if missing == "drop" else []
        columns = Columns(features, labels, weight, missing=missing, dropped_if_null=needed)
        is_from_arrow = is_in_memory(df) and not isinstance(df, pd.DataFrame)
        return cls(frame, y, groups, columns, keys, attached, missing, is_from_arrow)

    def without_unlabelled(self) -> ModelInputs:
        """With ``missing="drop"``, filter out null labels before a splitter counts the rows."""
        labels = self.columns.labels
        are_columns = labels and all(name in self.df.columns for name in labels)
        if self.missing != "drop" or self.attached or not are_columns:
            return self
        labelled = self.df[reduce(and_, (self.df[name].notnull() for name in labels))]
        y = self.y if self.columns.outputs else labels[0]
        y = labels if isinstance(y, dd.DataFrame | list | tuple) else y
        return replace(self, df=labelled, y=y, groups=self.keys or None)

    @cached_property
    def feature_types(self) -> pd.DataFrame:
        """An empty frame with the names and dtypes of the features."""
        return FrameSource(self.df).meta_of(self.columns.features)


def _as_columns(table: Any, arguments: list[Any]) -> tuple[Any, list[Any], list[Hashable]]:
    """Turn the arguments that are arrays or series into columns of an in-memory table.

    Return the table, the arguments as column names, and the original names of the series that were
    added. A series is probably computed from the column whose name it has, so the caller leaves
    that column out of the default features.
    """
    sources: list[Hashable] = []

    def column(given: Any, role: str) -> Any:
        nonlocal table
        if not is_values(given, table):
            return given
        source = memory_source(table)
        if (name := column_with(source, given)) is None:
            values, name = plain_series(given), f"{role}{DERIVED}"
            if len(values) != source.rows:
                raise SplitError(
                    f"{role} has {len(values):,} values, but there are {source.rows:,} rows."
                )
            table = source.with_column(name, values.array)
            # A number as a name says nothing, because pandas numbers all unnamed columns from 0.
            if isinstance(own := getattr(given, "name", values.name), str):
                sources.append(own)
        return name

    y, groups, weights = arguments
    if (is_in_memory(y) or isinstance(y, np.ndarray)) and y.shape[1:] > (1,):
        outputs = memory_source(pd.DataFrame(y) if isinstance(y, np.ndarray) else y)
        series = map(outputs.series, outputs.stored_columns[: y.shape[1]])
        y = [column(values, f"y {at + 1}") for at, values in enumerate(series)]
    else:
        y = column(y, "y")
    names = [y, column(groups, "groups"), column(weights, "sample_weight")]
    return table, names, sources


def _label_columns(frame: dd.DataFrame, y: Any, attached: Attached) -> list[Hashable]:
    if isinstance(y, Multilabel) and len(y.columns) > 1:
        return list(y.columns)
    given = y if isinstance(y, list) else []
    if given and all(isinstance(name, str) and name in frame.columns for name in given):
        return list(dict.fromkeys(given))  # There may be more of them than a key can have.
    names = name_columns(frame, y, "y", attached)
    if any(isinstance(name, Key) for name in names):
        raise SplitError(
            f"A model cannot learn {y!r}. Give y a column for each label. To only stratify by it, "
            "make a plan with it, and pass that as cv."
        )
    return names


def _one_column(frame: dd.DataFrame, given: Any, role: str, attached: Attached) -> Hashable | None:
    names = name_columns(frame, given, role, attached)
    if len(names) > 1:
        raise SplitError(f"{role} must be one column, not {len(names)}.")
    return names[0] if names else None


def _source_columns(frame: dd.DataFrame, given: Any, role: str) -> set[Hashable]:
    """Return the columns that the Dask series in an argument were computed from."""
    found: set[Hashable] = set()
    for item in given if isinstance(given, list | tuple) else [given]:
        if not isinstance(item, dd.Series | dd.DataFrame):
            continue
        names = private_api().columns_behind(frame, item)
        if names is None and role == "y":
            raise SplitError(
                "y is computed from the whole frame, for example by eval or apply, so any column "
                "may leak the label. Name the features, with features=[...]."
            )
        found |= names or set()
    return found


@dataclass(frozen=True)
class FitOptions:
    """The checked arguments that control how models are fitted."""

    epochs: int | None  # None lets each estimator train until it converges.
    shuffle: bool
    seed: int
    max_train_rows: int | None  # The size of a sample.
    batch_rows: int | None  # None lets the trainer choose.
    max_class_rows: Mapping[Any, int | None] | None  # `max_train_rows`, if that is a dict.
    validation_size: float | None

    @classmethod
    def of(
        cls,
        epochs: Any,
        shuffle: Any,
        random_state: Any,
        max_train_rows: Any,
        validation_size: Any = None,
        n_jobs: Any = None,
    ) -> FitOptions:
        """Check the arguments, and draw the seed."""
        if not isinstance(shuffle, bool):
            raise TypeError(f"shuffle must be True or False; got {shuffle!r}.")
        if not isinstance(n_jobs, Integral | None):
            raise TypeError(f"n_jobs must be a whole number or None; got {n_jobs!r}.")
        share = validation_size
        if share is not None and not (isinstance(share, Real) and 0 < float(share) < 1):
            raise SplitError(f"validation_size must be a share between 0 and 1, not {share!r}.")
        by_class = None
        if isinstance(max_train_rows, Mapping):
            by_class = {
                label: None if most is None else whole_number("max_train_rows", most, 1)
                for label, most in max_train_rows.items()
            }
            max_train_rows = None
        elif max_train_rows is not None:
            max_train_rows = whole_number("max_train_rows", max_train_rows, 1)
        whole_number("dasksplit.mix-size", setting("mix-size"), 1)
        batch_rows = None
        if is_set("batch-rows"):
            batch_rows = whole_number("dasksplit.batch-rows", setting("batch-rows"), 1)
        seed = draw_seed(generator(random_state))
        epochs = None if epochs is None else whole_number("epochs", epochs, 1)
        return cls(epochs, shuffle, seed, max_train_rows, batch_rows, by_class, validation_size)

    @property
    def allows_samples(self) -> bool:
        """Whether the user has agreed to a fit in memory."""
        return self.max_train_rows is not None or self.max_class_rows is not None


def is_tolerant(error_score: Any) -> bool:
    """Check `error_score`, and return whether a failed fit gets it as its score."""
    if isinstance(error_score, Real):
        return True
    if isinstance(error_score, str) and error_score == "raise":
        return False
    raise SplitError(f'error_score must be "raise" or a number, not {error_score!r}.')
