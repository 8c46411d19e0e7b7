"""Read a Dask DataFrame as a source, and resolve `y` and `groups` to its columns."""

from __future__ import annotations

import copy
from collections.abc import Hashable, Iterable, Iterator, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, TypeAlias

import dask.dataframe as dd
import dask.local
import pandas as pd
import pyarrow as pa
from dask.base import is_dask_collection
from dask.dataframe.utils import make_meta

from dasksplit._base.errors import DERIVED, SplitError, listed, unknown_column, warn
from dasksplit._columns.blocks import INDEX, Block, PandasBlock, declared_types
from dasksplit._counting.aggregation import Aggregation
from dasksplit._counting.pooled import PooledAggregation
from dasksplit._counting.rows import CountRows
from dasksplit._engine.running import run
from dasksplit._engine.source import Scan, Selection, Source, first_and_last, previewed
from dasksplit._engine.tasks import Task, TaskRef
from dasksplit._frames.checksums import ComputeChecksums, VerifyChecksum
from dasksplit._frames.collections import Collection, private_api, with_columns
from dasksplit._frames.file_versions import FileVersions
from dasksplit._rules.locators import Inputs, TableInfo
from dasksplit._rules.positions import PositionLocator
from dasksplit._rules.rule import Rule

if TYPE_CHECKING:
    from dasksplit._frames.internals import Pinned

# Series that were passed as keys or labels but are not columns of the frame, by the names that the
# plan uses for them.
Attached: TypeAlias = dict[Hashable, Collection]
_MOST_KEY_COLUMNS = 64  # A longer list is surely values, not names.


def require_frame(frame: dd.DataFrame) -> None:
    """Raise if a Dask frame has duplicate column names."""
    if not frame.columns.is_unique:
        twice = list(frame.columns[frame.columns.duplicated()])
        raise SplitError(f"The frame has several columns named {listed(twice)}. Rename them.")


def require_same_rows(frame: Collection, other: Collection, role: str) -> None:
    """Refuse a collection whose rows cannot be paired with the frame's by position."""
    if private_api().row_origin(other) != private_api().row_origin(frame):
        raise SplitError(
            f"{role} was not taken from the same frame as the data, or a step since then (a "
            "filter, map_partitions, persist) may have changed the rows of one, so they cannot be "
            "paired safely. Make both columns of one frame, with assign, and select from it last."
        )


def name_columns(frame: dd.DataFrame, given: Any, role: str, attached: Attached) -> list[Hashable]:
    """Resolve `y` or `groups` to column names.

    A series that is not a column of the frame is given a name and added to `attached`.
    """
    require_frame(frame)
    if given is None:
        return []
    if isinstance(given, dd.DataFrame):
        given = [given[name] for name in given.columns]
    is_label = isinstance(given, tuple) and all(isinstance(part, str | int) for part in given)
    is_label = is_label and given in list(frame.columns)
    items = given if isinstance(given, list | tuple) and not is_label else [given]
    if not items or len(items) > _MOST_KEY_COLUMNS:
        raise _not_a_column(given, role)
    return list(dict.fromkeys(_name_column(frame, item, role, attached) for item in items))


def _name_column(frame: dd.DataFrame, given: Any, role: str, attached: Attached) -> Hashable:
    if not isinstance(given, dd.Series):
        if is_dask_collection(given) or not isinstance(given, Hashable):
            raise _not_a_column(given, role)
        return given
    require_same_rows(frame, given, role)
    name: Hashable = given.name
    identity, is_plain_column = private_api().identity, private_api().is_plain_column
    if isinstance(given, dd.Index):
        if identity(given) == identity(frame.index):
            return INDEX if name is None or name in frame.columns else name
        given = given.to_series()
    elif name in frame.columns and identity(given) == identity(frame[name]):
        return name
    # `df.id // 10` is still named "id". Give it a new name, so that the plan does not confuse it
    # with the real "id" column.
    if name is None or name in frame.columns or name in attached or not is_plain_column(given):
        name = f"{role} {len(attached) + 1}{DERIVED}"
    attached[name] = given
    return name


def _not_a_column(given: object, role: str) -> SplitError:
    return SplitError(
        f"With a Dask DataFrame, {role} must be a column name, a list of names, the index's name "
        f"or a Dask Series of that frame, not this {type(given).__name__}. Make it a column."
    )


class FrameSource(Source):
    """A Dask DataFrame as a source. Attached series with the same rows become extra columns."""

    from_pandas = True

    def __init__(self, frame: dd.DataFrame, attached: Attached | None = None) -> None:
        require_frame(frame)
        row_origin = private_api().row_origin
        origin = row_origin(frame)
        self.attached = {
            name: series
            for name, series in (attached or {}).items()
            if name not in frame.columns and row_origin(series) == origin
        }
        self.frame, self.meta = frame, make_meta(frame)
        self._joined = with_columns(frame, self.attached)
        self.joined_meta = make_meta(self._joined)
        self.pinned: Pinned = private_api().pin(self._joined)
        self._in_any_layout = False
        self._checked_keys: list[Hashable] = []
        self._fitted_to: PositionLocator | None = None
        self._refuse_changing_draws()
        self.npartitions = self.pinned.npartitions
        levels = [name for name in self.meta.index.names if name is not None]
        self.stored_columns = [*frame.columns, *levels]
        columns = dict.fromkeys([*self._joined.columns, *levels, INDEX])
        self.info = TableInfo(list(columns), origin, self.pinned.steady, bool(self.pinned.paths))
        recipes = self.pinned.recipes
        self.selections = [Selection(r.selects_by, r.view) for r in recipes if r.selects_by]

    @cached_property
    def declared(self) -> pa.Schema:
        return declared_types(self.meta)

    @cached_property
    def file_versions(self) -> FileVersions:
        """The versions of the frame's files when this property was first read."""
        return FileVersions(self.pinned.files)

    def key_types(self, columns: list[Hashable]) -> list[pa.DataType | None]:
        empty = PandasBlock(self.joined_meta, self.joined_meta)
        is_stored = [name in self.info.columns for name in columns]
        types = [
            empty.column(n).type if s else pa.null()
            for n, s in zip(columns, is_stored, strict=True)
        ]
        if pa.null() in types:  # pandas holds dates, decimals and bytes as objects.
            graph, keys = self.tasks("types", partial(_key_types, columns), columns)
            (found,) = run(graph, keys[:1])
            types = [
                own if kind == pa.null() else kind for kind, own in zip(types, found, strict=True)
            ]
        return types

    def categories(self, name: Hashable) -> pd.Index | None:
        return getattr(dict(self.joined_meta.dtypes).get(name), "categories", None)

    def meta_of(self, names: Sequence[Hashable]) -> pd.DataFrame:
        """Return an empty frame with these columns and fields.

        Finding the type of a field may require reading the first partition.
        """
        fields = [name for name in names if name not in self.joined_meta.columns]
        if not fields:
            return self.joined_meta[list(names)]
        types = zip(fields, self.key_types(fields), strict=True)
        # Assume that a field holds numbers if only nulls were seen in it.
        empty = {str(n): pa.nulls(0, pa.float64() if t == pa.null() else t) for n, t in types}
        return self.joined_meta.assign(**{n: e.to_pandas().array for n, e in empty.items()})[names]

    def preview(self, columns: Sequence[Hashable]) -> Iterator[Block]:
        columns = self.stored_names(columns)
        for stored in self.pinned.stored_frames(columns):
            graph, keys = stored.graph(columns)
            for at in previewed(len(keys)):
                yield PandasBlock(dask.local.get_sync(graph, keys[at]), stored.written._meta)

    def scan(self, columns: Sequence[Hashable] | None) -> Scan:
        columns = None if columns is None else self.stored_names(columns)
        if self._in_any_layout and columns is not None and not self._checked_keys:
            graph, keys = self.pinned.any_layout(columns)
        else:
            graph, keys = self.pinned.graph(columns)
        blocks = partial(_blocks, self.joined_meta, list(self.meta.columns))
        checksums, checked = (
            self.pinned.memo.checksums if self._checked_keys else None,
            self._checked_keys,
        )
        parts = [
            self.guarded(checksums, at, TaskRef(key), checked, in_order=False)
            for at, key in enumerate(keys)
        ]
        return Scan(graph, parts, blocks)

    def totals(self, *aggregations: Aggregation[Any, Any]) -> list[Any]:
        # Record checksums of the columns that may vary in the same pass. A plan by position, which
        # counts rows, does not need them because it has its own fingerprints.
        keys = [name for each in aggregations for name in each.reads()]
        if not any(isinstance(a, CountRows) for a in aggregations) and (
            columns := self._varying_columns(keys)
        ):
            *totals, self.pinned.memo.checksums = super().totals(
                *aggregations, ComputeChecksums(columns)
            )
            return totals
        source = copy.copy(self)
        source._in_any_layout = all(isinstance(a, PooledAggregation) for a in aggregations)
        return Source.totals(source, *aggregations)

    def inputs(self, rule: Rule, wanted: Sequence[Hashable], unseen: str) -> Inputs:
        """Check that a rule fits. For a rule by position, switch to the planned partitions."""
        by = rule.by_position
        if by and by.origin == self.info.origin and self._fitted_to is not by:
            planned = [name for name in by.watched if name != INDEX] if by.watches_all else None
            self.pinned = self.pinned.as_planned(planned, len(by.lengths))
            self.npartitions, self._fitted_to = self.pinned.npartitions, by
        return super().inputs(rule, wanted, unseen)

    def _refuse_changing_draws(self) -> None:
        """Raise if the frame samples rows after a shuffle on disk, whose row order varies.

        Only warn if a sort in between may have fixed the order.
        """
        if found := self.pinned.draws_after_disk():
            operation, after_sort = found
            fix = 'persist() the frame before it, or pass shuffle_method="tasks".'
            if not after_sort:
                raise SplitError(
                    f"The frame has other rows on each compute, since {operation} draws from a "
                    f"merge or shuffle on disk. {fix}"
                )
            warn(
                f"If the sort before {operation} has ties, the frame has other rows on each "
                f"compute, and the splits hold one such draw. {fix}"
            )

    def _varying_columns(self, keys: Sequence[Hashable]) -> list[Hashable]:
        """Return the columns that need checksums, because they may differ between computes.

        After an unknown operation, that is every column. Otherwise it is the keys that come from a
        user's function.
        """
        keys = self.stored_names(keys)
        if self.pinned.unknown:
            return list(dict.fromkeys([*keys, *self._joined.columns]))
        return [name for name in dict.fromkeys(keys) if self.pinned.calls_a_function(name)]

    def watch(self, keys: Sequence[Hashable]) -> None:
        """Record checksums of the columns that may vary, unless planning already did.

        This takes one pass over the data.
        """
        columns, known = self._varying_columns(keys), self.pinned.memo.checksums
        if not self._fitted_to and not set(columns) <= set(known[0].columns if known else ()):
            (self.pinned.memo.checksums,) = Source.totals(self, ComputeChecksums(columns))

    def guarded(
        self, checksums: Any, partition: int, rows: Any, columns: list[Hashable], *, in_order: bool
    ) -> Any:
        """Wrap a partition's task argument in a task that verifies its checksums, if any."""
        if not checksums:
            return rows
        step = self.pinned.unknown or "a function of each row"
        return Task(
            None,
            VerifyChecksum(checksums[partition], step, columns, self.joined_meta, in_order),
            rows,
        )

    def checking_keys(self, keys: list[Hashable]) -> FrameSource:
        """Return a source that verifies on every pass that the key columns have not changed."""
        if self._fitted_to or not self._varying_columns(keys):
            return self
        self.watch(keys)
        source = copy.copy(self)
        source._checked_keys = self.stored_names(keys)
        return source

    def watched(self, labels: list[Hashable]) -> list[Hashable]:
        if not self.info.steady:
            return [*self._joined.columns, INDEX]
        narrow = [name for name, dtype in self.meta.dtypes.items() if dtype.kind in "iufM"]
        return labels[:1] or first_and_last(narrow or list(self.meta.columns) or [INDEX])

    def identity(self, columns: Sequence[Hashable]) -> str:
        held = [name for name in self.stored_names(columns) if name in self._joined.columns]
        # Dask would read boolean column names as a mask.
        if all(pd.api.types.is_bool(name) for name in held):
            return self.pinned.token if held else self.info.origin
        return str(private_api().identity(self._joined[held]))

    def locations(self) -> list[str]:
        return self.pinned.paths

    def unknown_column(self, name: Hashable) -> SplitError:
        return unknown_column(name, [column for column in self.info.columns if column != INDEX])


def _blocks(meta: pd.DataFrame, stored: list[Hashable], frame: pd.DataFrame) -> list[Block]:
    return [PandasBlock(frame, meta, stored)]


def _key_types(columns: list[Hashable], blocks: Iterable[Block], task: int) -> list[pa.DataType]:
    return [column.type for column in next(iter(blocks)).keys(columns)]
