"""Trace where the rows and columns of a Dask expression come from."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from typing import Any

from dask.dataframe.dask_expr._expr import is_broadcastable

from dasksplit._frames.internals.operations import ROW_WISE, kind, recipe_of


def row_inputs(node: Any, *, through_derived: bool = False) -> list[Any]:
    """Return the inputs whose rows the node keeps in full, in order and with their index.

    With `through_derived`, also look through row-wise leaves and operations that align several
    inputs.
    """
    if kind(node) in ROW_WISE:
        parts = node.dependencies()
        return [part for part in parts if part.ndim and not is_broadcastable(parts, part)]
    if kind(node) in ("AssignAlign", "OpAlignPartitions"):
        return node.args if through_derived or len(node.args) == 1 else []
    recipe = recipe_of(node)
    if recipe is None or node._filtered:
        return []
    return (
        [recipe.pinned.written] if recipe.is_twin or (through_derived and recipe.row_wise) else []
    )


def same_rows(expr: Any, *, through_derived: bool = False) -> Iterator[Any]:
    """Yield the expression, and then those whose rows it keeps, the nearest first."""
    seen, pending = set(), [expr]
    for node in pending:
        if node._name not in seen:
            seen.add(node._name)
            pending += row_inputs(node, through_derived=through_derived)
            yield node


def origins(expr: Any, *, through_derived: bool = False) -> list[Any]:
    """Return the expressions in which the rows first appear."""
    nodes = same_rows(expr, through_derived=through_derived)
    return [node for node in nodes if not row_inputs(node, through_derived=through_derived)]


def origin(expr: Any) -> Any:
    """Return the earliest expression that all columns take their rows from."""
    found = origins(expr)
    if len(found) == 1:
        return found[0]
    return [node for node in same_rows(expr) if passes_through(expr, node)][-1]


def passes_through(expr: Any, node: Any) -> bool:
    """Tell whether every column of an expression takes its rows from the node."""
    seen, pending = {node._name}, [expr]
    for part in pending:
        if part._name not in seen:
            seen.add(part._name)
            if not (inputs := row_inputs(part)):
                return False
            pending += inputs
    return True


def row_origin(collection: Any) -> str:
    """Return a token that a frame shares with its columns and with row-wise results of them."""
    return str(origin(collection.expr)._name)


def identity(collection: Any) -> str:
    """Return a token that is equal for different ways of selecting the same data."""
    try:
        return str(collection.expr.simplify()._name)
    except Exception:  # Dask's optimizer fails on some selections, as after categorize.
        return str(collection.expr._name)


def is_plain_column(series: Any) -> bool:
    """Tell whether a series was selected or renamed, rather than only inheriting its name."""
    return kind(series.expr) in ("Projection", "RenameSeries")


def columns_used(series: Any) -> set[Hashable]:
    """Name the columns of its frame that a series is computed from."""
    names, pending = set(), [series.expr]
    for node in pending:
        if kind(node) == "Projection" and node.frame.ndim == 2:
            names.update(node.columns)
        else:
            pending += row_inputs(node)
    return names
