"""Leaf expressions that hide how a frame is computed, so Dask's optimizer cannot change it."""

from __future__ import annotations

from collections.abc import Hashable
from functools import cached_property
from typing import Any

from dask.dataframe.dask_expr._collection import new_collection
from dask.dataframe.dask_expr._expr import Head, PartitionsFiltered, determine_column_projection
from dask.dataframe.dask_expr.io.io import IO
from dask.optimization import cull

from dasksplit._engine.tasks import Graph, Task, TaskRef
from dasksplit._frames.internals.operations import kind
from dasksplit._frames.recipe import select


class _Graph(IO):
    """A frame whose partitions come from a finished task graph."""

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


class Derived(PartitionsFiltered, IO):
    """A leaf that is computed by a `Recipe`.

    It absorbs a query's selection of columns and partitions, so that the recipe reads only those.
    """

    stands_for = "Derived"
    _parameters = ["recipe", "columns", "_partitions"]  # noqa: RUF012
    _defaults = {"columns": None, "_partitions": None}  # noqa: RUF012

    @cached_property
    def _meta(self) -> Any:
        columns = self.operand("columns")
        return self.recipe.meta if columns is None else select(self.recipe.meta, columns)

    @property
    def columns(self) -> list[Hashable]:
        return list(self._meta.columns) if self.ndim == 2 else [self._meta.name]

    def _divisions(self) -> Any:
        return self.recipe.pinned.divisions

    def _simplify_up(self, parent: Any, dependents: Any) -> Any:
        if type(parent) is Head and 0 < parent.operand("npartitions") < self.npartitions:
            first = list(self._partitions)[: parent.operand("npartitions")]
            return Head(self.substitute_parameters({"_partitions": first}), *parent.operands[1:])
        if self.ndim != 2:
            return None
        if kind(parent) == "Len" and self.columns:
            return type(parent)(self.substitute_parameters({"columns": []}))
        if kind(parent) in ("Projection", "Index") and self._meta.columns.nlevels == 1:
            wanted = determine_column_projection(self, parent, dependents)
            wanted = set(wanted) if isinstance(wanted, list) else {wanted}
            kept = [name for name in self.columns if name in wanted]
            if len(kept) < len(self.columns):
                narrow = self.substitute_parameters({"columns": kept})
                return type(parent)(narrow, *parent.operands[1:])
        return None

    def _lower(self) -> Any:
        name, tasks = self.recipe.tasks(self.columns, list(self._partitions))
        needed = cull(tasks, [(name, at) for at in range(self.npartitions)])[0]
        # Restore the original order of the tasks, because `futures_of` lists them in that order.
        needed = {key: task for key, task in tasks.items() if key in needed}
        return _Graph(name, needed, self._meta, self.divisions)

    def _layer(self) -> Graph:
        # Older versions of Dask ask for a graph before they lower.
        lowered = self._lower()
        pairs = zip(self.__dask_keys__(), lowered.__dask_keys__(), strict=True)
        return lowered._layer() | {key: Task(key, _same, TaskRef(made)) for key, made in pairs}


def _same(partition: Any) -> Any:
    return partition


def graph_frame(name: str, tasks: Graph, meta: Any, npartitions: int) -> Any:
    """Return the lazy frame or series whose i-th partition is the task ``(name, i)``."""
    return new_collection(_Graph(name, tasks, meta, (None,) * (npartitions + 1)))
