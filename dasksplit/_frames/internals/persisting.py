"""Let a fold or prediction column remember its source when it is persisted."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any

import dask.dataframe as dd
from dask.dataframe.dask_expr._collection import new_collection
from dask.tokenize import tokenize

from dasksplit._engine.tasks import Graph, Task, TaskRef
from dasksplit._frames.internals.alignment import RowWise, leaf_of
from dasksplit._frames.internals.leaves import Derived
from dasksplit._frames.recipe import Recipe, select


class _Persisted(Recipe):
    """The computed partitions of a result that describes the rows of its source."""

    row_wise = steady = is_computed = True

    def __init__(self, recipe: Recipe, stored: Any) -> None:
        self.pinned, self.may_drop = recipe.pinned, recipe.may_drop
        self.meta, self._stored = stored._meta, stored.expr

    def __dask_tokenize__(self) -> object:
        return self._stored._name

    def tasks(self, columns: list[Hashable], partitions: Sequence[int]) -> tuple[str, Graph]:
        graph, keys = dict(self._stored.__dask_graph__()), self._stored.__dask_keys__()
        name = f"persisted-{tokenize(self, columns, partitions)}"
        for at, partition in enumerate(partitions):
            graph[name, at] = Task((name, at), select, TaskRef(keys[partition]), columns)
        return name, graph


def _remembering(collection: Any) -> Any:
    if isinstance(collection, dd.DataFrame | dd.Series) and leaf_of(collection.expr) is not None:
        return (DataFrame if collection.ndim == 2 else Series)(collection.expr)
    return collection


def _as_leaf(collection: Any, stored: Any) -> Any:
    leaf = leaf_of(collection.expr)
    return stored if leaf is None else derived_frame(_Persisted(leaf.recipe, stored))


class _KeepsSource:
    """Hooks into `persist` as a method, and as a function of Dask or of a client."""

    def persist(self: Any, *arguments: Any, **options: Any) -> Any:
        return _as_leaf(self, new_collection(self.expr).persist(*arguments, **options))

    def __dask_postpersist__(self: Any) -> tuple[Any, tuple[Any, ...]]:
        rebuild, state = new_collection(self.expr).__dask_postpersist__()

        def rebuilt(graph: Any, *given: Any, **options: Any) -> Any:
            # `dask.optimize` passes every task, and Dask would take them all for partitions.
            if len(graph) > self.npartitions and any(isinstance(t, Task) for t in graph.values()):
                return self
            return _as_leaf(self, rebuild(graph, *given, **options))

        return rebuilt, state


class Series(_KeepsSource, dd.Series):
    """A Dask Series in all but how it is persisted."""


class DataFrame(_KeepsSource, dd.DataFrame):
    """A Dask DataFrame in all but how it and its columns are persisted."""

    def __getitem__(self, key: Any) -> Any:
        return _remembering(super().__getitem__(key))

    def __getattr__(self, key: str) -> Any:
        return _remembering(super().__getattr__(key))


def derived_frame(recipe: Recipe) -> Any:
    """Return the lazy frame or series that a recipe describes."""
    leaf = (RowWise if recipe.row_wise else Derived)(recipe)
    return (DataFrame if leaf.ndim == 2 else Series)(leaf)
