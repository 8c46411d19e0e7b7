"""Find the columns of a frame that a series was computed from."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any, TypeAlias

from dask.dataframe.dask_expr import _expr as ex

# The name of a frame's expression, and one of its columns. None means any of its columns.
_Origin: TypeAlias = tuple[str, Hashable | None]


def columns_behind(frame: Any, series: Any) -> set[Hashable] | None:
    """Return the frame's columns that a series is computed from, or None if that is unknown."""
    own = frame.expr._name
    origins = _origins(series.expr, None, {node._name for node in frame.expr.walk()})
    if any(column is None for _, column in origins):
        return None
    found = {column for _, column in origins if column in frame.columns}
    # The series may come from an earlier frame, whose columns this one has renamed or rescaled.
    earlier = {name for name, _ in origins} - {own}
    for column in frame.columns if earlier else ():
        if (made_of := _origins(frame.expr, [column], earlier)) and made_of <= origins:
            found.add(column)
    twin = series.expr._name
    return found | {column for column in frame.columns if _assigned(frame.expr, column) == twin}


def _assigned(node: Any, column: Hashable) -> str | None:
    """Return the name of the expression that `assign` stored in a column, if there is one."""
    while isinstance(node, ex.Assign | ex.Projection | ex.Drop):
        if isinstance(node, ex.Assign) and column in node.keys:
            return getattr(dict(zip(node.keys, node.vals, strict=True))[column], "_name", None)
        node = node.frame
    return None


def _origins(start: Any, columns: list[Hashable] | None, ends: set[str]) -> set[_Origin]:
    """Trace columns back to the frames named in `ends`. With None, trace all columns.

    An operation that is not known to keep its columns separate is assumed to read all columns of
    its inputs.
    """
    found: set[_Origin] = set()
    seen, pending = set(), [(start, column) for column in columns or [None]]
    while pending:
        node, column = pending.pop()
        if (node._name, column) in seen:
            continue
        seen.add((node._name, column))
        is_frame = node.ndim == 2
        if isinstance(node, ex.Index):
            continue
        if is_frame and isinstance(node, ex.Projection) and column is None:
            pending += [(node, name) for name in node.columns]
        elif is_frame and (node._name in ends or not node.dependencies()):
            found.add((node._name, column))
        elif isinstance(node, ex.Projection) and node.frame.ndim == 2:
            pending += [(node.frame, name) for name in ([column] if is_frame else node.columns)]
        elif column is None or not is_frame:
            pending += [(part, None) for part in node.dependencies()]
        elif isinstance(node, ex.Assign) and column in node.keys:
            value = dict(zip(node.keys, node.vals, strict=True))[column]
            pending += [(value, None)] if isinstance(value, ex.Expr) else []
        elif isinstance(node, ex.Assign | ex.AsType | ex.Drop):
            pending.append((node.frame, column))
        elif isinstance(node, ex.RenameFrame):
            pending.append((node.frame, node.frame.columns[node.columns.index(column)]))
        else:
            pending += [(part, None) for part in node.dependencies()]
    return found
