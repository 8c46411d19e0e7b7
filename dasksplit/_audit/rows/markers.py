"""Find marker columns, such as a fold number, which only say which side a row is on.

Such a column makes the copies of a row differ between sides, and so would hide a leak.
"""

from __future__ import annotations

import re
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import pyarrow as pa

from dasksplit._columns.blocks import Block
from dasksplit._columns.canonical import canonical
from dasksplit._counting.pooled import PooledAggregation
from dasksplit._digests.column_types import is_number, is_text
from dasksplit._digests.rows import stored_values

FewValues: TypeAlias = dict[Hashable, set[Any]]

_FEW = 100
_USUAL_FOLDS = 10
_FOLD_NAME = re.compile(r"(cv|k)?_?fold(_?(\d+|id))?", re.IGNORECASE)
_SPLIT_NAME = re.compile(
    r"(.*[\W_])?(k?folds?|split|cv|train|test|holdout)([\W_\d].*)?|side|part|partition|(sub|data)?set",
    re.IGNORECASE,
)
_SIDE_WORD = re.compile(
    r"(train|test)(ing)?|val(id(ation)?)?|dev|eval|holdout|fold[\W_]?\d+", re.IGNORECASE
)


@dataclass(frozen=True)
class ListFewValues(PooledAggregation[FewValues, FewValues]):
    """Collects the distinct values of each column, and drops columns that have too many."""

    columns: list[Hashable]

    def reads(self) -> list[Hashable]:
        return self.columns

    def start(self) -> FewValues:
        return {name: set() for name in self.columns}

    def step(self, part: FewValues, block: Block) -> FewValues:
        found = {name: _few_values(stored_values(block, name)) for name in part}
        return self.merge([part, {name: few for name, few in found.items() if few is not None}])

    def merge(self, parts: Sequence[FewValues]) -> FewValues:
        names = [name for name in self.columns if all(name in part for part in parts)]
        merged = {name: set().union(*(part[name] for part in parts)) for name in names}
        return {name: values for name, values in merged.items() if len(values) <= _FEW}

    def finish(self, total: FewValues) -> FewValues:
        return total


def _few_values(column: pa.Array | list[Any]) -> set[Any] | None:
    """Return a column's distinct values, or None if it has too many or an unsuitable type."""
    if isinstance(column, list):
        return None
    kind = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
    is_time = pa.types.is_timestamp(kind) or pa.types.is_date(kind)
    if not (is_number(kind) or is_text(kind) or is_time or kind in (pa.bool_(), pa.null())):
        return None
    # Try the first rows first, because they rule out most columns cheaply.
    for rows in (column[: 10 * _FEW], column):
        if len(values := canonical(rows).unique()) > _FEW:
            return None
    if is_time:
        values = values.cast(pa.string())
    return {_as_parsed(value) for value in values.to_pylist()}


def _as_parsed(value: Any) -> Any:
    """Convert a CSV cell that spells a small integer or a boolean to a number."""
    if isinstance(value, str) and re.fullmatch(r"-?\d{1,4}", value):
        return int(value)
    return {"true": 1, "false": 0}.get(value.lower(), value) if isinstance(value, str) else value


def is_named_fold(name: Hashable) -> bool:
    """Tell whether a name alone shows that a column holds folds."""
    return bool(_FOLD_NAME.fullmatch(str(name)))


def _disjoint_columns(values: Mapping[str, FewValues]) -> list[Hashable]:
    """Return the columns that have few values, none of which is on two sides."""
    sides = list(values.values())
    listed = [name for name in sides[0] if all(name in s for s in sides)] if len(sides) > 1 else []
    return [
        name
        for name in listed
        if len(set().union(*(s[name] for s in sides))) == sum(len(s[name]) for s in sides)
    ]


def marker_columns(
    values: Mapping[str, FewValues], rows: int
) -> tuple[list[Hashable], list[Hashable]]:
    """Return the columns that surely mark the side, and those that may, such as a load date."""
    sure, possible = [], []
    for name in _disjoint_columns(values):
        each = [side[name] for side in values.values()]
        every = set().union(*each)
        # False for an id, which has a different value in every row.
        repeats = rows >= 2 * len(every)
        # A fold column has one value on each side, except that the train side may have several.
        is_shaped = repeats and sum(len(side) > 1 for side in each) <= 1
        every.discard(None)
        counts_up = any(every == set(range(n, n + len(every))) for n in (-1, 0, 1))
        if (
            _SPLIT_NAME.fullmatch(str(name))
            or all(value in values or _SIDE_WORD.fullmatch(str(value)) for value in every)
            or is_shaped
            or (counts_up and repeats and len(every) <= _USUAL_FOLDS)
        ):
            sure.append(name)
        elif repeats:
            possible.append(name)
    return sure, possible
