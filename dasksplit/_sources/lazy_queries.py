"""Find out whether each run of a Polars query gives a row the same key.

Train and test are separate runs. They agree if the key comes from stored columns, by steps that
look at one row at a time, and if the files stay as they are.

Polars shows a query's steps only through the interface that it has for other engines, which is not
public. Whatever is not recognised here counts as varying, so a change in Polars costs only time.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import Any

from dasksplit._storage.paths import FsPath

_LOCAL_SCAN = re.compile(r"\s*(Parquet|Csv|Ipc|IPC|NDJson) SCAN \[(?!.*://)")
# The steps that compute no values, and so keep the key of each row that they pass on.
_ROW_STEPS = {"DataFrameScan", "Cache", "SimpleProjection", "Sort", "Union"}
_REORDERING = {"Sort", "Distinct", "Join", "GroupBy"}
_JOINS = {"Inner", "Left", "Right", "Full", "Semi", "Anti", "Cross"}
_OPERANDS = {
    "Literal": (),
    "Cast": ("expr",),
    "BinaryExpr": ("left", "right"),
    "Ternary": ("predicate", "truthy", "falsy"),
}
_ROW_NAMESPACES = {"StringFunction", "TemporalFunction", "StructFunction"}
_ROW_FUNCTIONS = {"abs", "as_struct", "ceil", "coalesce", "fill_null", "floor", "hash", "round"}
_ROW_TESTS = {"IsNull", "IsNotNull", "IsIn", "IsBetween", "Not"}
_ACROSS_ROWS = {"ConcatVertical", "Strptime"}  # The latter guesses its format from the first row.


class _MayVaryError(Exception):
    """Ends the walk over a query."""


def files_behind_keys(frame: Any, keys: Sequence[Any]) -> list[FsPath] | None:
    """Return the files that decide a query's key columns, or None if more than files may do so.

    Files that are not local also give None, since only Polars has their credentials.
    """
    import polars as pl

    query = frame.select(pl.selectors.by_name(keys))
    # The visitor deadlocks on a source that is read through Python, such as a Delta table.
    scans = [line for line in query.explain(optimized=False).splitlines() if " SCAN [" in line]
    if not all(map(_LOCAL_SCAN.match, scans)):
        return None
    try:
        return list(map(FsPath.of, dict.fromkeys(_files(query._ldf.visit(), set(keys)))))
    except (_MayVaryError, NotImplementedError, AttributeError, TypeError):
        return None


def _files(visitor: Any, wanted: set[str], goes_by_order: bool = False) -> Iterator[str]:
    """Yield the files below the visitor's step, and check how it makes the `wanted` columns.

    `goes_by_order` says that a later step may choose rows by their order.
    """
    step = visitor.view_current_node()
    kind = type(step).__name__
    is_steady = not (goes_by_order and kind in _REORDERING)
    if kind == "Scan":
        yield from step.paths
    elif kind in ("Select", "HStack", "GroupBy"):
        made = {each.output_name: each.node for each in visitor.get_exprs()}
        read = {name for key in wanted & set(made) for name in _inputs(visitor, made[key])}
        wanted = wanted - set(made) | read
    elif kind == "MapFunction":
        is_steady = not (step.function[0] == "row_index" and step.function[1] in wanted)
    elif kind == "Distinct":  # It may keep any one of the rows that agree in its columns.
        is_steady &= step.options[1] is None or wanted <= set(step.options[1])
    elif kind == "Join":
        is_steady &= step.options[0] in _JOINS
    elif kind in ("Filter", "Slice"):
        goes_by_order |= kind == "Slice" or not _is_row_wise(visitor, step.predicate.node)
    else:
        is_steady &= kind in _ROW_STEPS
    if not is_steady:
        raise _MayVaryError
    for source in visitor.get_inputs():
        visitor.set_node(source)
        # A join or an unnest may pass a column on under another name.
        renamed = set(visitor.get_schema()) if kind in ("Join", "MapFunction") else set()
        yield from _files(visitor, wanted | renamed, goes_by_order)


def _is_row_wise(visitor: Any, number: int) -> bool:
    try:
        list(_inputs(visitor, number))
    except (_MayVaryError, NotImplementedError):
        return False
    return True


def _inputs(visitor: Any, number: int) -> Iterator[str]:
    """Yield the columns that an expression reads, if it looks at one row at a time."""
    expression = visitor.view_expression(number)
    kind = type(expression).__name__
    if kind == "Column":
        yield expression.name
        return
    if kind in _OPERANDS:
        operands = [getattr(expression, name) for name in _OPERANDS[kind]]
    elif kind == "Function" and _is_row_function(expression.function_data[0]):
        operands = expression.input
    else:
        raise _MayVaryError
    for operand in operands:
        yield from _inputs(visitor, operand)


def _is_row_function(function: object) -> bool:
    namespace, _, name = str(function).rpartition(".")
    return (
        namespace in _ROW_NAMESPACES and name not in _ACROSS_ROWS
    ) or name in _ROW_FUNCTIONS | _ROW_TESTS
