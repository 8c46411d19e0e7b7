"""Groups that are joined by a shared value in any of several columns."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dasksplit._base.errors import SplitError
from dasksplit._keys.blocks import Block
from dasksplit._keys.canonical import Keys


@dataclass(frozen=True)
class Linked:
    """Columns whose values link rows, and the values that link nothing."""

    columns: tuple[Hashable, ...]
    ignore: tuple[Any, ...] = ()

    def read(self, block: Block) -> Keys:
        """Return the columns, with a null for each ignored value."""
        return [self._without_ignored(column) for column in block.keys(self.columns)]

    def _without_ignored(self, column: pa.Array) -> pa.Array:
        # -1 is also "-1", since CSV and the command line know only text.
        fitting = []
        for value in self.ignore:
            with suppress(pa.ArrowException, OverflowError):
                fitting.append(pa.array([value]).cast(column.type))
        if not fitting or column.null_count == len(column):
            return column
        return pc.if_else(pc.is_in(column, pa.concat_arrays(fitting)), None, column)

    def __repr__(self) -> str:
        ignore = [f"ignore={list(self.ignore)!r}"] if self.ignore else []
        return f"linked({', '.join([*map(repr, self.columns), *ignore])})"


def linked(*columns: Hashable, ignore: Iterable[Any] = ()) -> Linked:
    """Name groups by several columns, of which any one that is shared joins two rows.

    Pass the result as ``groups``. Rows that share a value in a column, directly or through a chain
    of other rows, are one group. Equal values in different columns link nothing.

    Parameters
    ----------
    *columns : str
        The names of the columns.
    ignore : list of str or numbers, optional
        Placeholders that link nothing, as nulls do not. They hold for all the columns.

    Returns
    -------
    Linked

    Examples
    --------
    >>> linked("user", "device", ignore=[-1, "unknown"])
    linked('user', 'device', ignore=[-1, 'unknown'])
    """
    if not columns or not all(isinstance(name, str | int | tuple) for name in columns):
        raise TypeError('linked takes the names of columns, as in linked("user", "device").')
    if len(set(columns)) < len(columns):
        raise SplitError(f"linked names a column twice: {columns!r}. Name each once.")
    given = ignore if isinstance(ignore, Iterable) and not isinstance(ignore, str) else [ignore]
    values = [value.item() if isinstance(value, np.generic) else value for value in given]
    values = [value for value in values if value is not None and value == value]
    if not all(isinstance(value, str | int | float) for value in values):
        raise TypeError(f"ignore must be a list of texts and numbers, not {ignore!r}.")
    return Linked(columns, tuple(values))
