"""Apply a rule without Dask, to a pandas, Polars or Arrow table or to a Polars LazyFrame."""

from __future__ import annotations

import uuid
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from dasksplit._base.arrays import Array, rows_by_code
from dasksplit._base.errors import SplitError, warn
from dasksplit._base.tables import take_rows
from dasksplit._engine.source import Selection
from dasksplit._frames.file_versions import FileVersions
from dasksplit._frames.views import Fold, Side, View
from dasksplit._plan.applying import Applied
from dasksplit._plan.fold_column import fold_codes, fold_values
from dasksplit._rules.locators import Inputs
from dasksplit._rules.rule import LocatedRows, Rule
from dasksplit._rules.schemes import NO_FOLD, TEST
from dasksplit._sources.lazy_frames import steady_query
from dasksplit._sources.memory import MemorySource
from dasksplit._sources.selections import selections_of, with_selections
from dasksplit._sources.tables import is_lazy_frame, memory_source

_DROPPED = np.iinfo(np.int64).min  # The code of a row that `missing` or `unseen` leaves out.


def applied_locally(table: Any, rule: Rule, unseen: str) -> Applied:
    """Apply a rule to a table in memory, or to a LazyFrame."""
    if is_lazy_frame(table):
        applied: Applied = _OnLazyFrame(table, rule, unseen)
    else:
        applied = _InMemory(table, rule, unseen)
    return _Recorded(applied, rule, selections_of(table))


@dataclass(frozen=True)
class _Recorded(Applied):
    """Records which split chose the rows of each result, for later splits and model selection."""

    applied: Applied
    rule: Rule
    earlier: list[Selection]

    def _chosen_by(self, view: View, table: Any) -> Any:
        latest = [Selection(self.rule, view)] if self.rule.is_split else []
        return with_selections(table, [*latest, *self.earlier])

    def train_or_test(self, split: int, side: int) -> Any:
        return self._chosen_by(Side(split, side), self.applied.train_or_test(split, side))

    def fold(self, code: int) -> Any:
        return self._chosen_by(Fold(code), self.applied.fold(code))

    def marked(self, column: Hashable, split: int | None) -> Any:
        return with_selections(self.applied.marked(column, split), self.earlier)


def _inputs(source: MemorySource, rule: Rule, unseen: str) -> Inputs:
    """Check that the table has the rule's columns, and decide what to read."""
    inputs = rule.inputs(source.info, source.stored_columns, unseen)
    if absent := [name for name in inputs.required if not source.info.has(name)]:
        error = source.unknown_column(absent[0])
        raise SplitError(f"{error} If it has another name in this table, pass that with on=.")
    return inputs


def _locate(rule: Rule, inputs: Inputs, source: MemorySource) -> list[LocatedRows]:
    """Find the units of all rows. A rule by position first cuts them into planned partitions."""
    lengths = rule.by_position.lengths if rule.by_position else np.array([source.rows])
    return source.in_partitions(lengths).locate(rule, inputs)


def _warn_of_newer(rule: Rule, located: list[LocatedRows], where: str = "") -> None:
    if newer := sum(rule.count_newer(rows.units) for rows in located):
        warn(where + rule.describe_newer(newer))


def _for_all_rows(located: list[LocatedRows], values: list[Array], dropped: int) -> Array:
    """Expand values for the kept rows into one array for all rows, with `dropped` in the gaps."""
    spread = [np.full(len(rows.block), dropped, np.int64) for rows in located]
    for rows, target, found in zip(located, spread, values, strict=True):
        target[slice(None) if rows.kept is None else rows.kept] = found
    return np.concatenate(spread)


def _codes(rule: Rule, split: int | None, located: list[LocatedRows]) -> Array:
    """Return each row's fold code, or `_DROPPED`."""
    return _for_all_rows(located, [fold_codes(rule, r.units, split) for r in located], _DROPPED)


def _copies(rule: Rule, split: int, side: int, located: list[LocatedRows]) -> Array:
    """Return how often each row is among the train (0) or test (1) rows."""
    roles = [rule.roles(rows.units, split) for rows in located]
    return _for_all_rows(located, [r == TEST if side else np.maximum(r, 0) for r in roles], 0)


class _InMemory(Applied):
    """A rule applied to a table in memory.

    The rows are located once. Each result is selected from the table when it is asked for.
    """

    def __init__(self, table: Any, rule: Rule, unseen: str) -> None:
        self._source, self._rule = memory_source(table), rule
        # Keep a shallow copy, so that the row positions stay valid if the user later sorts the
        # frame in place.
        self._table = table.copy(deep=False) if isinstance(table, pd.DataFrame) else table[:]
        if isinstance(table, pa.RecordBatch):
            self._table = pa.table(table)
        self._located = _locate(rule, _inputs(self._source, rule, unseen), self._source)
        _warn_of_newer(rule, self._located)

    def _take(self, rows: Array) -> Any:
        if isinstance(self._table, pa.Table):
            return take_rows(self._table, rows)
        return (
            self._table.take(rows) if isinstance(self._table, pd.DataFrame) else self._table[rows]
        )

    @cached_property
    def _rows_by_fold(self) -> dict[int, Array]:
        codes = _codes(self._rule, None, self._located)
        return dict(rows_by_code(np.maximum(codes, NO_FOLD)))

    def train_or_test(self, split: int, side: int) -> Any:
        copies = _copies(self._rule, split, side, self._located)
        return self._take(np.arange(len(copies)).repeat(copies))

    def fold(self, code: int) -> Any:
        return self._take(self._rows_by_fold.get(code, np.zeros(0, np.int64)))

    def marked(self, column: Any, split: int | None) -> Any:
        self._source.refuse_column(column)
        codes = _codes(self._rule, split, self._located)
        kept = np.flatnonzero(codes != _DROPPED)
        table = self._table if len(kept) == len(codes) else self._take(kept)
        values = fold_values(self._rule, codes[kept], split)
        if isinstance(table, pd.DataFrame):  # Narwhals would lose `attrs` and levels of columns.
            table = table.copy(deep=False)
            blanks = [] if isinstance(column, tuple) else [""] * (table.columns.nlevels - 1)
            table[(column, *blanks) if blanks else column] = values.to_pandas().values
            return table
        # Imported here, because a top-level import would slow down the start of every worker.
        import narwhals.stable.v2 as nw

        frame = nw.from_native(table, eager_only=True)
        folds = nw.from_arrow(pa.table([values], [column]), backend=frame.implementation)
        return frame.with_columns(folds.get_column(column)).to_native()


class _OnLazyFrame(Applied):
    """A rule applied to a Polars LazyFrame.

    The rule runs as a step of the query, and reads only the columns that it needs.
    """

    def __init__(self, frame: Any, rule: Rule, unseen: str) -> None:
        self._rule, self._source = rule, memory_source(frame)
        self._inputs = _inputs(self._source, rule, unseen)
        keys = self._source.stored_names(self._inputs.required)
        self._frame, files = steady_query(frame, rule, keys)
        self._file_versions = FileVersions(files)
        self._scratch = f"dasksplit-{uuid.uuid4().hex}"

    def _with_scratch(self, compute: Callable[[list[LocatedRows]], Array]) -> tuple[Any, Any]:
        """Add a temporary column with the number that `compute` gives each row.

        Return the new frame, and the expression that selects that column.
        """
        import polars as pl

        columns = self._source.stored_names(self._inputs.columns)
        # Use a column rather than a filter predicate. Polars could move a predicate ahead of
        # earlier steps, and so run the rule on rows that those steps remove.
        numbers = pl.struct(pl.selectors.by_name(columns)).map_batches(
            partial(_on_batch, self._rule, self._inputs, compute),
            return_dtype=pl.Int64,
            is_elementwise=self._rule.by_position is None,
        )
        # A function of a constant is called once in each run of the query.
        numbers += pl.lit(0, pl.Int64).map_batches(
            partial(_if_unchanged, self._file_versions), return_dtype=pl.Int64, returns_scalar=True
        )
        return self._frame.with_columns(numbers.alias(self._scratch)), pl.col(self._scratch)

    def train_or_test(self, split: int, side: int) -> Any:
        frame, copies = self._with_scratch(partial(_copies, self._rule, split, side))
        frame = frame.filter(copies > 0)
        if self._rule.scheme.repeats_rows:
            frame = frame.with_columns(copies.repeat_by(copies)).explode(self._scratch)
        return frame.drop(self._scratch)

    def fold(self, code: int) -> Any:
        frame, codes = self._with_scratch(partial(_codes, self._rule, None))
        return frame.filter(codes == code).drop(self._scratch)

    def marked(self, column: Hashable, split: int | None) -> Any:
        import polars as pl

        self._source.refuse_column(column)
        frame, codes = self._with_scratch(partial(_codes, self._rule, split))
        values = partial(_as_folds, self._rule, split)
        dtype = values(pl.Series(dtype=pl.Int64)).dtype
        folds = codes.map_batches(values, return_dtype=dtype, is_elementwise=True)
        return frame.filter(codes != _DROPPED).with_columns(folds.alias(column)).drop(self._scratch)


def _if_unchanged(files: FileVersions, value: Any) -> Any:
    files.check()
    return value


def _on_batch(
    rule: Rule, inputs: Inputs, compute: Callable[[list[LocatedRows]], Array], keys: Any
) -> Any:
    """Run the rule on one batch of a Polars query. `keys` is a struct of the rule's columns."""
    import polars as pl

    located = _locate(rule, inputs, memory_source(keys.struct.unnest()))
    _warn_of_newer(rule, located, "In one batch of the query, ")
    return pl.Series(compute(located))


def _as_folds(rule: Rule, split: int | None, codes: Any) -> Any:
    import polars as pl

    return pl.Series(fold_values(rule, codes.to_numpy(), split))
