"""Keep a fold or prediction column linked to its source when it is persisted.

Dask's `persist` returns a plain collection, which could then only be aligned by its index.
"""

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
    """The recipe of a row-wise result whose partitions are already computed."""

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


def _keeping_source(collection: Any) -> Any:
    """Give a row-wise leaf, or a column of one, the class that keeps its source on `persist`."""
    if isinstance(collection, dd.DataFrame | dd.Series) and leaf_of(collection.expr) is not None:
        return (DataFrame if collection.ndim == 2 else Series)(collection.expr)
    return collection


def _as_leaf(collection: Any, stored: Any) -> Any:
    """Wrap the persisted copy of a row-wise collection in a leaf with the same source."""
    leaf = leaf_of(collection.expr)
    return stored if leaf is None else derived_frame(_Persisted(leaf.recipe, stored))


class _KeepsSource:
    """A mixin that intercepts the `persist` method, `dask.persist` and `Client.persist`."""

    def persist(self: Any, *arguments: Any, **options: Any) -> Any:
        return _as_leaf(self, new_collection(self.expr).persist(*arguments, **options))

    def __dask_postpersist__(self: Any) -> tuple[Any, tuple[Any, ...]]:
        rebuild, state = new_collection(self.expr).__dask_postpersist__()

        def rebuilt(graph: Any, *given: Any, **options: Any) -> Any:
            # `dask.optimize` also calls this, but with the whole graph. Dask would then mistake
            # every task for a partition.
            if len(graph) > self.npartitions and any(isinstance(t, Task) for t in graph.values()):
                return self
            return _as_leaf(self, rebuild(graph, *given, **options))

        return rebuilt, state


class Series(_KeepsSource, dd.Series):
    """A Dask Series that keeps its source when it is persisted."""


class DataFrame(_KeepsSource, dd.DataFrame):
    """A Dask DataFrame that keeps its source when it or one of its columns is persisted."""

    def __getitem__(self, key: Any) -> Any:
        return _keeping_source(super().__getitem__(key))

    def __getattr__(self, key: str) -> Any:
        return _keeping_source(super().__getattr__(key))


def derived_frame(recipe: Recipe) -> Any:
    """Return the lazy frame or series that a recipe describes."""
    leaf = (RowWise if recipe.row_wise else Derived)(recipe)
    return (DataFrame if leaf.ndim == 2 else Series)(leaf)
