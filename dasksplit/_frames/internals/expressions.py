"""Every use of Dask's private API.

Dask's optimizer fuses small files according to the columns that a query selects, so the same
frame has other partitions in each query. `Pinned` reads a frame without that stage, and
`derived_frame` hides the result behind a leaf expression that the optimizer cannot look into.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from functools import cached_property
from numbers import Integral
from typing import Any, Protocol, TypeAlias

import dask.array as da
import dask.dataframe as dd
import pandas as pd
from dask._task_spec import Alias
from dask.dataframe.dask_expr import _expr as ex
from dask.dataframe.dask_expr._categorical import Categorize
from dask.dataframe.dask_expr._collection import new_collection
from dask.dataframe.dask_expr._concat import Concat
from dask.dataframe.dask_expr._dummies import GetDummies
from dask.dataframe.dask_expr._reductions import Len, Reduction
from dask.dataframe.dask_expr._repartition import Repartition, RepartitionSize
from dask.dataframe.dask_expr._shuffle import BaseSetIndexSortValues, DiskShuffle
from dask.dataframe.dask_expr.io.io import IO, FromArray, FromPandas
from dask.dataframe.dask_expr.io.parquet import ReadParquet
from dask.dataframe.utils import has_known_categories
from dask.highlevelgraph import HighLevelGraph
from dask.optimization import cull
from dask.tokenize import tokenize

from dasksplit._base.errors import SplitError
from dasksplit._engine.tasks import Graph, Task, TaskRef

Collection: TypeAlias = dd.DataFrame | dd.Series | dd.Index

_REINDEXING = (ex.ResetIndex, ex.AssignIndex, ex.ToTimestamp)
_ROW_WISE = (ex.Elemwise, ex.UFuncElemwise, Categorize, GetDummies)
_ORDER_KEEPING = (
    *(ReadParquet, FromPandas, FromArray, ex.Filter, ex.DropnaFrame, ex.Partitions, Repartition),
    *(Concat, *_ROW_WISE),
)


def _row_inputs(node: Any, *, through_derived: bool) -> list[Any]:
    """Return the inputs whose every row, with its place and index, the node keeps."""
    if isinstance(node, _ROW_WISE) and not isinstance(node, _REINDEXING):
        parts = node.dependencies()
        return [part for part in parts if part.ndim and not ex.is_broadcastable(parts, part)]
    if isinstance(node, ex.AssignAlign | ex.OpAlignPartitions):
        return node.args if through_derived or len(node.args) == 1 else []
    return [node.recipe.pinned.written] if through_derived and _is_row_wise(node) else []


def _row_origins(expr: Any, *, through_derived: bool = False) -> dict[str, Any]:
    origins: dict[str, Any] = {}
    seen, pending = set(), [expr]
    while pending:
        node = pending.pop()
        if node._name not in seen:
            seen.add(node._name)
            inputs = _row_inputs(node, through_derived=through_derived)
            pending += inputs
            origins |= {} if inputs else {node._name: node}
    return origins


def _row_origin(expr: Any) -> Any:
    origins = _row_origins(expr)
    return origins.popitem()[1] if len(origins) == 1 else expr


def row_origin(collection: Collection) -> str:
    """Return a name that all columns of one frame share."""
    return str(_row_origin(collection.expr)._name)


def identity(collection: Collection) -> str:
    """Return a name that is equal for two ways of selecting the same data."""
    return str(collection.expr.simplify()._name)


def is_plain_column(series: Collection) -> bool:
    """Tell a column that was selected or named from one that only inherited its name."""
    return isinstance(series.expr, ex.Projection | ex.RenameSeries)


def columns_used(series: Collection) -> set[Hashable]:
    """Name the columns of its frame that a series is computed from."""
    names, pending = set(), [series.expr]
    while pending:
        node = pending.pop()
        if isinstance(node, ex.Projection) and node.frame.ndim == 2:
            names.update(node.columns)
        else:
            pending += _row_inputs(node, through_derived=False)
    return names


def has_unknown_categories(empty: pd.Series) -> bool:
    """Tell whether a column is categorical, with categories that Dask has not unified."""
    return isinstance(empty.dtype, pd.CategoricalDtype) and not has_known_categories(empty)


def with_columns(frame: dd.DataFrame, columns: dict[Hashable, Collection]) -> dd.DataFrame:
    """Add columns of the same row origin, under names of any type."""
    pairs = [item for name, values in columns.items() for item in (name, values.expr)]
    return new_collection(ex.Assign(frame.expr, *pairs)) if pairs else frame


def empty_like(collection: Collection) -> Any:
    """Return a pandas object with the collection's columns and types, and no rows."""
    return collection._meta


def _lower(expr: Any) -> Any:
    return ex.optimize_blockwise_fusion(expr.simplify().lower_completely().simplify())


def _blocks_projection(node: Any) -> bool:
    # Partitions cut by size would move with the columns; Dask fails to narrow a frame's ufunc.
    is_ufunc = isinstance(node, ex.UFuncElemwise) and node.ndim == 2
    return is_ufunc or isinstance(node, RepartitionSize)


class Pinned:
    """A frame whose partitions are the same whichever columns are read."""

    def __init__(self, frame: Collection) -> None:
        self.written = frame.expr
        # Simplifying comes first because a filter on a hive column prunes partitions.
        self._expr = frame.expr.simplify()
        self.divisions = tuple(self._expr.divisions)
        if not all(isinstance(node, IO | ex.Blockwise) for node in self._expr.walk()):
            # Sorts and repartitions may come out with other partitions than they announce.
            count = len(_lower(self._expr).__dask_keys__())
            if count != len(self.divisions) - 1:
                self.divisions = (None,) * (count + 1)
        self.npartitions = len(self.divisions) - 1
        self.token = str(self._expr._name)

    @cached_property
    def steady(self) -> bool:
        """Whether the frame is known to give the same rows in the same order every time."""
        nodes = list(self.written.walk())
        for node in nodes:
            if isinstance(node, ex.Filter) and any(
                isinstance(part, ex.Apply | ex.Map) for part in node.predicate.walk()
            ):
                return False
        return all(
            node.recipe.steady
            if isinstance(node, _Derived)
            else isinstance(node, _ORDER_KEEPING) or (isinstance(node, Reduction) and not node.ndim)
            for node in nodes
        )

    @property
    def shuffles_on_disk(self) -> bool:
        """Whether rows come out in the order in which the tasks of a shuffle finished."""
        if self.steady or any(isinstance(n, BaseSetIndexSortValues) for n in self._expr.walk()):
            return False
        if any(
            n.recipe.pinned.shuffles_on_disk for n in self._expr.walk() if isinstance(n, _Derived)
        ):
            return True
        return any(isinstance(n, DiskShuffle) for n in self._expr.lower_completely().walk())

    @property
    def paths(self) -> list[str]:
        """The Parquet files and folders that the frame reads."""
        paths: list[str] = []
        for node in self._expr.walk():
            if isinstance(node, _Derived):
                paths += node.recipe.pinned.paths
            elif isinstance(node, ReadParquet):
                paths += (
                    map(str, node.path) if isinstance(node.path, list | tuple) else [str(node.path)]
                )
        return paths

    def graph(self, columns: Sequence[Hashable] | None) -> tuple[Graph, list[Any]]:
        """Return tasks that give each partition with at least those columns, and their keys."""
        lowered = None
        if columns is not None and not any(map(_blocks_projection, self._expr.walk())):
            wanted = set(columns)
            # A sort's partitions would move with the columns, unless lowering fixes them first.
            sorts = any(isinstance(n, BaseSetIndexSortValues) for n in self._expr.walk())
            whole = self._expr.lower_completely() if sorts else self._expr
            lowered = _lower(whole[[name for name in whole.columns if name in wanted]])
        if lowered is None or lowered.npartitions != self.npartitions:
            lowered = _lower(self._expr)
        keys = list(lowered.__dask_keys__())
        if len(keys) != self.npartitions:
            raise SplitError(
                f"Dask announced {self.npartitions} partitions for this frame, but runs it with "
                f"{len(keys)}. persist() it or write it to Parquet first."
            )
        return dict(lowered.__dask_graph__()), keys


class Recipe(Protocol):
    """How to derive each partition of a new frame from the same partition of a pinned one."""

    @property
    def pinned(self) -> Pinned: ...
    @property
    def meta(self) -> pd.DataFrame | pd.Series: ...
    @property
    def steady(self) -> bool: ...
    @property
    def row_wise(self) -> bool:
        """Whether the result describes the source's rows, so that users will combine the two."""

    @property
    def may_drop(self) -> bool:
        """Whether such a result may lack some of those rows."""

    def __dask_tokenize__(self) -> object: ...

    def tasks(self, columns: list[Hashable], partitions: Sequence[int]) -> tuple[str, Graph]:
        """Return a name, and a graph in which ``(name, i)`` is the i-th of those partitions."""


class _Graph(IO):
    """Partitions given by ready tasks."""

    _parameters = ["label", "tasks", "empty", "bounds"]  # noqa: RUF012

    @property
    def _name(self) -> str:
        return str(self.operand("label"))

    def __dask_tokenize__(self) -> str:
        return self._name

    @property
    def _meta(self) -> Any:
        return self.operand("empty")

    def _divisions(self) -> Any:
        return self.operand("bounds")

    def _layer(self) -> Graph:
        return dict(self.operand("tasks"))


class _Derived(ex.PartitionsFiltered, IO):
    """A leaf that absorbs the selection of columns and partitions, and hands it to a recipe."""

    _parameters = ["recipe", "columns", "_partitions"]  # noqa: RUF012
    _defaults = {"columns": None, "_partitions": None}  # noqa: RUF012

    @cached_property
    def _meta(self) -> Any:
        columns = self.operand("columns")
        return self.recipe.meta if columns is None else self.recipe.meta[columns]

    @property
    def columns(self) -> list[Hashable]:
        return list(self._meta.columns) if self.ndim == 2 else [self._meta.name]

    def _divisions(self) -> Any:
        return self.recipe.pinned.divisions

    def __getitem__(self, key: Any) -> Any:
        is_column = self.ndim == 2 and isinstance(key, str | Integral)
        return _Column(self, key) if is_column else super().__getitem__(key)

    def _simplify_up(self, parent: Any, dependents: Any) -> Any:
        if _is_row_wise(self):
            _refuse_alignment_by_index(self, dependents)
            if isinstance(parent, ex.MaybeAlignPartitions):
                return _align_by_position(parent, self.recipe.pinned)
        if type(parent) is ex.Head and 0 < parent.operand("npartitions") < self.npartitions:
            first = list(self._partitions)[: parent.operand("npartitions")]
            return ex.Head(self.substitute_parameters({"_partitions": first}), *parent.operands[1:])
        if self.ndim != 2:
            return None
        if isinstance(parent, Len):
            return Len(self.substitute_parameters({"columns": []})) if self.columns else None
        if isinstance(parent, ex.Projection | ex.Index):
            wanted = ex.determine_column_projection(self, parent, dependents)
            wanted = set(wanted) if isinstance(wanted, list) else {wanted}
            kept = [name for name in self.columns if name in wanted]
            if len(kept) < len(self.columns):
                return type(parent)(
                    self.substitute_parameters({"columns": kept}), *parent.operands[1:]
                )
        return None

    def _lower(self) -> Any:
        name, tasks = self.recipe.tasks(self.columns, list(self._partitions))
        needed = cull(tasks, [(name, at) for at in range(self.npartitions)])[0]
        return _Graph(name, needed, self._meta, self.divisions)

    def _layer(self) -> Graph:
        # Older versions of Dask ask for a graph before they lower.
        lowered = self._lower()
        pairs = zip(self.__dask_keys__(), lowered.__dask_keys__(), strict=True)
        return {**lowered._layer(), **{key: Alias(key, target) for key, target in pairs}}


class _Column(ex.Projection):
    """One column of a derived frame, which lines up with the source as the frame does."""

    def _simplify_up(self, parent: Any, dependents: Any) -> Any:
        if isinstance(parent, ex.MaybeAlignPartitions) and _is_row_wise(self.frame):
            return _align_by_position(parent, self.frame.recipe.pinned)
        return super()._simplify_up(parent, dependents)


def _is_row_wise(expr: Any) -> bool:
    return isinstance(expr, _Derived) and expr.recipe.row_wise and not expr._filtered


def _has_one_source(alignment: Any) -> bool:
    return (
        len({n for part in alignment.args for n in _row_origins(part, through_derived=True)}) == 1
    )


def _pairs_rows(alignment: Any) -> bool:
    drops = any(_is_row_wise(node) and node.recipe.may_drop for node in alignment.walk())
    return _has_one_source(alignment) and not drops


def _align_by_position(alignment: Any, pinned: Pinned) -> Any:
    """Pair a derived frame with its source row by row.

    Dask would shuffle both by their index, and that of a Parquet frame repeats in every file.
    """
    if not _pairs_rows(alignment):
        return None
    bases = [pinned.written] if not pinned.steady else []
    operands = list(alignment.operands)
    for base in [*bases, _row_origin(pinned.written)]:
        if not isinstance(base, _Derived):
            twin = _Derived(_Unchanged(Pinned(new_collection(base))))
            operands = [
                op.substitute(base, twin) if isinstance(op, ex.Expr) else op for op in operands
            ]
    return (alignment._expr_cls or type(alignment))(*operands)


def _refuse_alignment_by_index(leaf: _Derived, dependents: Any) -> None:
    """Raise if the leaf meets a frame in a way that `_align_by_position` cannot mend."""
    if leaf.known_divisions or leaf.npartitions == 1:
        return
    seen, pending = set(), [leaf]
    while pending:
        for above in (reference() for reference in dependents[pending.pop()._name]):
            if above is None or above._name in seen:
                continue
            seen.add(above._name)
            if isinstance(above, ex.Elemwise):
                pending.append(above)
            elif isinstance(above, ex.MaybeAlignPartitions) and _misaligns(above, leaf):
                raise SplitError(
                    "Dask would match this fold or prediction to the frame by an index that may "
                    "repeat. For folds, work with the frame that plan.assign returns. For "
                    "predictions, add them unchanged to the very frame that they were made from, "
                    "as in df.assign(p=predictions), and compute from that column."
                )


def _misaligns(alignment: Any, leaf: _Derived) -> bool:
    if len(alignment.args) < 2:
        return False
    if _has_one_source(alignment):
        direct = [part.frame if isinstance(part, _Column) else part for part in alignment.args]
        return not (_pairs_rows(alignment) and any(map(_is_row_wise, direct)))
    # What is computed from the derived frame alone, or has a real index, is Dask's own affair.
    from_outside = not all(any(map(_is_row_wise, part.walk())) for part in alignment.args)
    return from_outside and leaf._meta.index.name is None


class _Unchanged:
    """The recipe for a frame itself, pinned."""

    row_wise, may_drop = True, False

    def __init__(self, pinned: Pinned) -> None:
        self.pinned, self.meta, self.steady = pinned, pinned.written._meta, pinned.steady

    def __dask_tokenize__(self) -> object:
        return self.pinned.token

    def tasks(self, columns: list[Hashable], partitions: Sequence[int]) -> tuple[str, Graph]:
        name = f"pinned-{tokenize(self, columns, partitions)}"
        graph, keys = self.pinned.graph(columns if self.steady else None)
        for at, partition in enumerate(partitions):
            graph[name, at] = Task((name, at), _select, TaskRef(keys[partition]), columns)
        return name, graph


def _select(frame: pd.DataFrame, columns: list[Hashable]) -> pd.DataFrame:
    return frame[columns] if frame.ndim == 2 else frame


def derived_frame(recipe: Recipe) -> Any:
    """Return the lazy frame or series that a recipe describes."""
    return new_collection(_Derived(recipe))


def graph_frame(name: str, tasks: Graph, meta: Any, npartitions: int) -> Any:
    """Return the lazy frame or series whose i-th partition is the task ``(name, i)``."""
    return new_collection(_Graph(name, tasks, meta, (None,) * (npartitions + 1)))


def graph_array(name: str, tasks: Graph, chunks: tuple[Any, ...], dtype: Any) -> da.Array:
    """Return the lazy array whose blocks are the tasks ``(name, i, ...)``."""
    return da.Array(HighLevelGraph({name: tasks}, {name: set()}), name, chunks, dtype=dtype)
