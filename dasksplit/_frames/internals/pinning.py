"""Pin the partitions of a frame, so that every query of it sees the same ones.

Dask's optimizer fuses small files into larger partitions, and how it does so depends on the columns
that a query selects. If no operation of a frame depends on its partitions, the frame is read
without fusing, and only the needed columns are read. Any other frame is always computed from one
cached graph: the one that Dask would use for all of its columns.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from dask.dataframe.dask_expr._collection import new_collection
from dask.tokenize import tokenize
from dask.utils import get_default_shuffle_method

from dasksplit._base.errors import SplitError
from dasksplit._engine.running import is_current
from dasksplit._engine.tasks import Graph, Task, TaskRef
from dasksplit._frames.internals import operations as ops
from dasksplit._frames.internals.leaves import Derived
from dasksplit._frames.internals.lineage import origin, passes_through, same_rows
from dasksplit._frames.internals.shuffles import with_ordered_shuffles
from dasksplit._frames.recipe import Recipe, select
from dasksplit._storage.paths import FsPath


@dataclass
class _Lowered:
    """The task graph of a frame, with the key of each partition."""

    graph: Graph
    keys: list[Any]
    divisions: tuple[Any, ...]
    # Whether the frame has a shuffle on disk, whose row order varies when Dask itself runs it.
    on_disk: bool = False


@dataclass
class Memo:
    """Cached facts about a frame. They live as long as the frame does."""

    lowered: dict[str, _Lowered] = field(default_factory=dict)  # By the default shuffle method.
    checksums: Any = None  # The partition checksums from the last pass that recorded them.
    repeats_index: bool | None = None
    sort_has_ties: bool | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "lowered": {}}


class Pinned:
    """A frame whose partitions are the same whichever columns are read.

    `written` is the expression as the user wrote it. `narrows` tells whether it is safe to read
    only some of its columns.
    """

    def __init__(self, written: Any, *, fused: bool = True) -> None:
        self.written, self._fused = written, fused
        # Simplifying comes first because a filter on a hive column prunes partitions.
        self._expr = written.simplify()
        self.narrows = all(map(ops.ignores_layout, self._expr.walk()))
        self.token = f"{self._expr._name}{'' if fused else '-unfused'}"
        # Every call into dasksplit makes a new `Pinned`, so store the memo on the frame's own
        # expression, which outlives the call.
        memos = vars(origin(written)).setdefault("_dasksplit_memos", {})
        self.memo: Memo = memos.setdefault(self.token, Memo())
        self.divisions = tuple(
            _unfused(self._expr).divisions if self.narrows else self._whole().divisions
        )
        self.npartitions = len(self.divisions) - 1

    @cached_property
    def steady(self) -> bool:
        """Whether the frame is known to give the rows in the order of the data every time."""
        return all(map(ops.is_steady, self._expr.walk()))

    @cached_property
    def unknown(self) -> str | None:
        """The name of an operation that may give a different result on each compute, or None."""
        return ops.first_unknown(self._expr)

    @property
    def recipes(self) -> Iterator[Recipe]:
        """The recipes of all dasksplit frames that this frame is made from."""
        for node in self._expr.walk():
            if recipe := ops.recipe_of(node):
                yield recipe
                yield from recipe.pinned.recipes

    @property
    def _nodes(self) -> Iterator[Any]:
        for pinned in (self, *(recipe.pinned for recipe in self.recipes)):
            yield from pinned._expr.walk()

    @property
    def reorders(self) -> bool:
        """Whether rows with the same index may change places from one of Dask's runs to another."""
        moving = {*ops.SORTS, "Merge", "JoinRecursive", "RearrangeByColumn"}
        return any(ops.kind(node) in moving for node in self._nodes)

    def calls_a_function(self, column: Hashable) -> bool:
        """Tell whether a column comes from a user's row-wise function, which may be random."""
        if not any(map(ops.calls_a_function, self._expr.walk())):
            return False
        with suppress(Exception):  # Dask's optimizer fails on some selections.
            return any(map(ops.calls_a_function, self._expr[[column]].simplify().walk()))
        return True

    @property
    def dask_order_varies(self) -> bool:
        """Whether the row order varies when Dask itself runs the frame. Our graphs fix it."""
        return not self.narrows and self._whole().on_disk

    def draws_after_disk(self) -> tuple[str, bool] | None:
        """Find an operation that samples rows after a shuffle on disk.

        Return its name and whether a sort in between may have fixed the row order. Return None if
        there is no such operation.
        """
        for node in self._expr.walk() if self.dask_order_varies else ():
            if ops.draws_rows(node) and ops.has(node.lower_completely(), ["DiskShuffle"]):
                sort = next((each for each in node.walk() if ops.kind(each) in ops.SORTS), None)
                return ops.call_name(node), sort is not None and not self._keeps_disorder(sort)
        return None

    def _keeps_disorder(self, sort: Any) -> bool:
        """Tell whether a sort has ties that keep the random order of an earlier disk shuffle."""
        if not ops.has(sort.frame.lower_completely(), ["DiskShuffle"]):
            return False
        if self.memo.sort_has_ties is None:
            frame = new_collection(sort)
            is_index = ops.kind(sort) == "SetIndex"
            keys = frame.index.to_frame() if is_index else frame[list(sort.by)]
            self.memo.sort_has_ties = len(keys.drop_duplicates().index) < len(keys.index)
        return self.memo.sort_has_ties

    @property
    def paths(self) -> list[str]:
        """The Parquet files and folders that the frame reads."""
        given = [node.path for node in self._nodes if ops.kind(node) in ops.PARQUET]
        lists = [path if isinstance(path, list | tuple) else [path] for path in given]
        return [str(path) for paths in lists for path in paths]

    @property
    def files(self) -> list[FsPath]:
        """The files that Dask reads for the frame. Nested dasksplit frames check their own."""
        return [file for node in self._expr.walk() for file in ops.files_of(node)]

    @property
    def is_persisted(self) -> bool:
        """Whether some of the rows come from a persisted frame."""
        return any(ops.kind(node) == "FromGraph" for node in self._nodes)

    def stored_frames(self, columns: Sequence[Hashable]) -> list[Pinned]:
        """Return frames with these columns, of which one partition is cheap to read locally.

        That is the frame itself if it only filters and converts stored rows. Otherwise it is the
        files and pandas frames that the frame starts from.
        """
        if all(map(ops.reads_one_partition, self._expr.walk())):
            return [self]
        readers = (node for node in self._nodes if ops.is_reader(node) and node.ndim == 2)
        return [Pinned(node) for node in readers if set(columns) <= set(node.columns)]

    def graph(self, columns: Sequence[Hashable] | None) -> tuple[Graph, list[Any]]:
        """Return tasks that give each partition with at least those columns, and their keys."""
        lowered = self._narrow(columns) if self.narrows else self._whole()
        if self.narrows and (lowered is None or lowered.divisions != self.divisions):
            lowered = _tasks_of(_unfused(self._expr))
        if lowered is None or lowered.divisions != self.divisions:
            raise SplitError(
                "Dask now cuts this frame into other partitions than when it was split, as a sort "
                "may under another scheduler. Split it again, or persist() it first."
            )
        return dict(lowered.graph), lowered.keys

    def any_layout(self, columns: Sequence[Hashable]) -> tuple[Graph, list[Any]]:
        """Return tasks that give all rows, in whatever order and partitions are cheapest."""
        if not self.narrows and all(map(ops.only_rearranges, self._expr.walk())):
            lowered = None if self.unknown else self._narrow(columns)
            if lowered is not None:
                return lowered.graph, lowered.keys
        return self.graph(columns)

    def _narrow(self, columns: Sequence[Hashable] | None) -> _Lowered | None:
        """Lower the frame with only these columns, or return None if that cannot be done."""
        expr, wanted = self._expr, set(columns or ())
        if columns is None or expr.ndim != 2 or not _selects_by_name(expr):
            return None
        # Dask's optimizer fails on some selections. The caller then reads all columns.
        with suppress(Exception):
            expr = expr[[name for name in expr.columns if name in wanted]]
            return _tasks_of(_unfused(expr) if self.narrows else expr.optimize(fuse=False))
        return None

    def _whole(self) -> _Lowered:
        """Lower the frame with all its columns, and cache the result."""
        # Lowering a sort or a repartition by size triggers a compute. The cache keeps that from
        # happening again inside a task.
        method = get_default_shuffle_method()
        lowered = self.memo.lowered.get(method)
        if lowered is None or not is_current(lowered.graph):
            expr = self._expr.optimize(fuse=False) if self._fused else _unfused(self._expr)
            on_disk = ops.has(expr, ["DiskShuffle"])
            if on_disk:
                expr = with_ordered_shuffles(expr, {})
            lowered = self.memo.lowered[method] = _tasks_of(expr, on_disk)
        return lowered

    def as_planned(self, columns: Sequence[Hashable] | None, npartitions: int) -> Pinned:
        """Return this frame with the partitions of the planned frame, which has the same rows.

        `columns` are the columns of the planned frame, if they are known.
        """
        nodes = [n for n in same_rows(self.written) if passes_through(self.written, n)]
        planned = [n for n in nodes if columns and n.ndim == 2 and set(n.columns) == set(columns)]
        if self.narrows and self.npartitions == npartitions:
            return self
        for node in [*planned[:1], self.written, *nodes[-1:]]:
            found = self if node is self.written else pin_on(self.written, node)
            if found.npartitions == npartitions:
                return found
        if any(map(ops.cuts_by_size, self._expr.walk())):
            return self
        # Plans saved by dasksplit 0.1 were made from unfused partitions.
        unfused = Pinned(self.written, fused=False)
        return unfused if unfused.npartitions == npartitions else self


def _selects_by_name(expr: Any) -> bool:
    """Tell whether Dask can select this frame's columns by their labels.

    Dask reads boolean labels as a mask, and tuples as the levels of a MultiIndex.
    """
    for node in expr.walk():
        if node.ndim == 2:
            labels = node._meta.columns
            if labels.nlevels > 1 or labels.dtype == bool or ops.kind(node) == "UFuncElemwise":
                return False
    return True


def _unfused(expr: Any) -> Any:
    """Simplify and lower an expression, but skip the optimizer step that fuses small files."""
    return expr.simplify().lower_completely().simplify().lower_completely()


def _tasks_of(expr: Any, on_disk: bool = False) -> _Lowered:
    keys, divisions = list(expr.__dask_keys__()), tuple(expr.divisions)
    # Sorts and repartitions may report divisions that do not match their real partitions.
    if len(divisions) != len(keys) + 1 or any(bound != bound for bound in divisions):
        divisions = (None,) * (len(keys) + 1)
    return _Lowered(dict(expr.__dask_graph__()), keys, divisions, on_disk)


class _Twin(Recipe):
    """A recipe that returns the pinned frame unchanged."""

    is_twin = True

    def __init__(self, pinned: Pinned) -> None:
        self.pinned, self.meta = pinned, pinned.written._meta
        self.steady, self.unknown = pinned.steady, pinned.unknown

    def __dask_tokenize__(self) -> object:
        return self.pinned.token

    def tasks(self, columns: list[Hashable], partitions: Sequence[int]) -> tuple[str, Graph]:
        graph, keys = self.pinned.graph(columns)
        name = f"pinned-{tokenize(keys[0], columns, partitions)}"
        for at, partition in enumerate(partitions):
            graph[name, at] = Task((name, at), select, TaskRef(keys[partition]), columns)
        return name, graph


def twin(pinned: Pinned) -> Any:
    """Return a leaf that stands for a pinned frame."""
    return Derived(_Twin(pinned))


def pin_on(expr: Any, base: Any) -> Pinned:
    """Pin an expression to the partitions of `base`, whose rows it keeps."""
    return Pinned(expr.substitute(base, twin(Pinned(base))))


def pin(collection: Any) -> Pinned:
    """Fix the partitions of a frame."""
    return Pinned(collection.expr)
