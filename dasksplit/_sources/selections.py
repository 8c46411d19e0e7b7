"""Remember which split chose the rows of a table in memory, or of a LazyFrame.

A Dask frame shows this in its expression. Other tables have no place for it, so they are looked up
by identity: a copy of such a table, or a selection from it, has no known history.
"""

from __future__ import annotations

import weakref
from typing import Any, TypeVar

from dasksplit._engine.source import Selection

T = TypeVar("T")
# The keys are ids, because tables cannot be hashed.
_SELECTIONS: dict[int, list[Selection]] = {}


def selections_of(table: Any) -> list[Selection]:
    """Return the splits that are known to have chosen a table's rows, the latest first."""
    return _SELECTIONS.get(id(table), [])


def with_selections(table: T, selections: list[Selection]) -> T:
    """Record the splits that chose a new table's rows, for as long as the table lives."""
    _SELECTIONS[id(table)] = selections
    weakref.finalize(table, _SELECTIONS.pop, id(table), None)
    return table
