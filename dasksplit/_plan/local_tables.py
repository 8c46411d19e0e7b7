"""Apply a rule in this process: to pandas, Polars and Arrow tables, and to a Polars LazyFrame."""

from __future__ import annotations

import uuid
from collections.abc import Callable, Hashable
from functools import cached_property, partial
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
import pyarrow as pa

from dasksplit._base.arrays import Array, rows_by_code, starts_of
from dasksplit._base.errors import SplitError, listed, unknown_column, warn
from dasksplit._base.tables import take_rows
from dasksplit._engine.source import Scan, Source
from dasksplit._keys.blocks import INDEX, ArrowBlock, Block, PandasBlock
from dasksplit._plan.applying import Applied
from dasksplit._plan.fold_column import fold_codes, fold_values
from dasksplit._rules.locators import Inputs, TableInfo
from dasksplit._rules.positions import PositionLocator, not_planned
from dasksplit._rules.rule import LocatedRows, Rule
from dasksplit._rules.schemes import NO_FOLD, TEST, Resamples

_DROPPED = np.iinfo(np.int64).min  # The code of a row that `missing` or `unseen` leaves out.


def applied_locally(table: Any, rule: Rule, unseen: str) -> Applied:
    """Apply a rule to a table of any library but Dask."""
    if nw.dependencies.is_polars_lazyframe(table):
        return _OnLazyFrame(table, rule, unseen)
    if isinstance(table, pd.DataFrame | pa.Table) or nw.dependencies.is_polars_dataframe(table):
        return _InMemory(table, rule, unseen)
    raise TypeError(
        "Expected a Dask DataFrame, a Dataset, a pandas DataFrame, a Polars DataFrame or "
        f"LazyFrame, or an Arrow table, not a {type(table).__module__.partition('.')[0]} "
        f"{type(table).__name__}. For SQL engines, join with plan.to_frame()."
    )


class _Header(Source):
    """The names of a local table's columns, for the checks that every source gets."""

    def __init__(self, rule: Rule, columns: list[Hashable], index: pd.Index | None = None) -> None:
        if len(set(columns)) < len(columns):
            twice = [name for name in dict.fromkeys(columns) if columns.count(name) > 1]
            raise SplitError(f"The table has several columns named {listed(twice)}. Rename them.")
        levels = [] if index is None else [name for name in index.names if name is not None]
        self.stored_columns = [*columns, *levels]
        readable = self.stored_columns if index is None else [*self.stored_columns, INDEX]
        # No plan has this origin, so one by position checks the rows against its fingerprints.
        self.info = TableInfo(readable, "local table", steady=True)
        by_position = rule.locator(PositionLocator)
        self.npartitions = len(by_position.lengths) if by_position else 1

    def unknown_column(self, name: Hashable) -> SplitError:
        error = unknown_column(name, self.stored_columns)
        return SplitError(f"{error} If the table calls it otherwise, name it with on=.")

    def scan(self, columns: Any) -> Scan:
        raise TypeError("A header has no rows.")


def _locate(rule: Rule, inputs: Inputs, table: pd.DataFrame | pa.Table) -> list[LocatedRows]:
    """Locate all rows. For a rule by position, they are cut into the planned partitions."""
    by_position = rule.locator(PositionLocator)
    lengths = by_position.lengths if by_position else np.array([len(table)])
    if lengths.sum() != len(table):
        raise not_planned(f"it has {len(table):,} rows, not {lengths.sum():,}")
    return [
        rows
        for partition, (start, length) in enumerate(zip(starts_of(lengths), lengths, strict=True))
        for rows in rule.walk([_block(table, int(start), int(length))], partition, inputs)
    ]


def _warn_of_newer(rule: Rule, located: list[LocatedRows], where: str = "") -> None:
    if newer := sum(rule.count_newer(rows.units) for rows in located):
        warn(where + rule.describe_newer(newer))


def _block(table: pd.DataFrame | pa.Table, start: int, length: int) -> Block:
    if isinstance(table, pd.DataFrame):
        return PandasBlock(table.iloc[start : start + length], table)
    return ArrowBlock(table.slice(start, length))


def _for_all_rows(located: list[LocatedRows], values: list[Array], dropped: int) -> Array:
    spread = [np.full(len(rows.block), dropped, np.int64) for rows in located]
    for rows, target, found in zip(located, spread, values, strict=True):
        target[slice(None) if rows.kept is None else rows.kept] = found
    return np.concatenate(spread)


def _codes(rule: Rule, split: int | None, located: list[LocatedRows]) -> Array:
    return _for_all_rows(located, [fold_codes(rule, r.units, split) for r in located], _DROPPED)


def _copies(rule: Rule, split: int, side: int, located: list[LocatedRows]) -> Array:
    """Return how often each row is among the train (0) or test (1) rows."""
    roles = [rule.roles(rows.units, split) for rows in located]
    return _for_all_rows(located, [r == TEST if side else np.maximum(r, 0) for r in roles], 0)


class _InMemory(Applied):
    """The rows are located once, and each result is taken from the table when it is asked for."""

    def __init__(self, table: Any, rule: Rule, unseen: str) -> None:
        is_pandas = isinstance(table, pd.DataFrame)
        columns = list(table.column_names if isinstance(table, pa.Table) else table.columns)
        self._header = _Header(rule, columns, table.index if is_pandas else None)
        inputs = self._header.inputs(rule, columns, unseen)
        # A shallow copy, since sorting the user's frame in place must not move located rows.
        self._table, self._rule = table.copy(deep=False) if is_pandas else table[:], rule
        keys = self._table if is_pandas else self._in_arrow(inputs.columns)
        self._located = _locate(rule, inputs, keys)
        _warn_of_newer(rule, self._located)

    def _in_arrow(self, columns: list[Any]) -> pa.Table:
        frame = nw.from_native(self._table, eager_only=True)
        return pa.table({name: frame.get_column(name).to_arrow() for name in columns})

    def _take(self, rows: Array) -> Any:
        if isinstance(self._table, pa.Table):
            return take_rows(self._table, rows)
        return nw.from_native(self._table, eager_only=True)[rows].to_native()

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
        self._header.refuse_column(column)
        codes = _codes(self._rule, split, self._located)
        kept = np.flatnonzero(codes != _DROPPED)
        table = self._table if len(kept) == len(codes) else self._take(kept)
        values = fold_values(self._rule, codes[kept], split)
        if isinstance(table, pd.DataFrame):  # Narwhals would lose `attrs` and levels of columns.
            table = table.copy(deep=False)
            blanks = [] if isinstance(column, tuple) else [""] * (table.columns.nlevels - 1)
            table[(column, *blanks) if blanks else column] = values.to_pandas().values
            return table
        frame = nw.from_native(table, eager_only=True)
        folds = nw.from_arrow(pa.table([values], [column]), backend=frame.implementation)
        return frame.with_columns(folds.get_column(column)).to_native()


class _OnLazyFrame(Applied):
    """The rule runs inside the query, on the columns that it reads."""

    def __init__(self, frame: Any, rule: Rule, unseen: str) -> None:
        columns = list(frame.collect_schema())
        self._frame, self._rule, self._header = frame, rule, _Header(rule, columns)
        self._inputs = self._header.inputs(rule, columns, unseen)
        self._scratch = f"dasksplit-{uuid.uuid4().hex}"

    def _with_scratch(self, compute: Callable[[list[LocatedRows]], Array]) -> tuple[Any, Any]:
        """Add a number to each row, and return the expression that reads it too."""
        import polars as pl

        # Inside a filter, Polars could run this ahead of earlier steps, on rows that they remove.
        numbers = pl.struct(pl.selectors.by_name(self._inputs.columns)).map_batches(
            partial(_on_batch, self._rule, self._inputs, compute),
            return_dtype=pl.Int64,
            is_elementwise=self._rule.locator(PositionLocator) is None,
        )
        return self._frame.with_columns(numbers.alias(self._scratch)), pl.col(self._scratch)

    def train_or_test(self, split: int, side: int) -> Any:
        frame, copies = self._with_scratch(partial(_copies, self._rule, split, side))
        frame = frame.filter(copies > 0)
        if isinstance(self._rule.scheme, Resamples):
            frame = frame.with_columns(copies.repeat_by(copies)).explode(self._scratch)
        return frame.drop(self._scratch)

    def fold(self, code: int) -> Any:
        frame, codes = self._with_scratch(partial(_codes, self._rule, None))
        return frame.filter(codes == code).drop(self._scratch)

    def marked(self, column: Hashable, split: int | None) -> Any:
        import polars as pl

        self._header.refuse_column(column)
        frame, codes = self._with_scratch(partial(_codes, self._rule, split))
        values = partial(_as_folds, self._rule, split)
        dtype = values(pl.Series(dtype=pl.Int64)).dtype
        folds = codes.map_batches(values, return_dtype=dtype, is_elementwise=True)
        return frame.filter(codes != _DROPPED).with_columns(folds.alias(column)).drop(self._scratch)


def _on_batch(
    rule: Rule, inputs: Inputs, compute: Callable[[list[LocatedRows]], Array], keys: Any
) -> Any:
    import polars as pl

    located = _locate(rule, inputs, keys.struct.unnest().to_arrow())
    _warn_of_newer(rule, located, "In one batch of the query, ")
    return pl.Series(compute(located))


def _as_folds(rule: Rule, split: int | None, codes: Any) -> Any:
    import polars as pl

    return pl.Series(fold_values(rule, codes.to_numpy(), split))
