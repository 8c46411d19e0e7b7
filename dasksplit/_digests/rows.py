"""Compute 128-bit row digests that are equal for equal values, however those are stored.

With 64 bits, a billion rows could collide by chance. A row's digest is the sum of its cells'
digests, and each cell's digest is seeded by its column's name. Outputs store digests, so the
digests of Arrow types must not change without a new output format version.
"""

from __future__ import annotations

import hashlib
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from dask.tokenize import tokenize

from dasksplit._base.arrays import Array, starts_of
from dasksplit._base.errors import SplitError
from dasksplit._columns.blocks import Block
from dasksplit._columns.canonical import canonical
from dasksplit._columns.hashing import hash_rows, mix
from dasksplit._columns.key_kinds import key_kind
from dasksplit._digests.column_types import EDGES, Forms, Path, Types, in_form, is_list, is_text
from dasksplit._digests.spellings import edge_type, parsed_cells

_WINDOW_ROWS = 2**16
_NANOSECONDS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
_NOT_ARROW = (pa.ArrowException, OverflowError, TypeError, ValueError)


def stored_values(block: Block, name: Hashable) -> pa.Array | list[Any]:
    """Return a column in its own type, or as Python values if Arrow cannot hold it."""
    try:
        return block.array(name)
    except (SplitError, *_NOT_ARROW):
        return block._python(name)


@dataclass(eq=False)
class Digester:
    """Computes digests, and records the types that it sees in `types`.

    The digests of n values are an array of 64-bit words with shape (2, n). A null's digest is zero.
    """

    forms: Forms
    # Text columns whose cells are parsed first, so that "7" equals 7. The value says whether the
    # column is a key; see `parsed_cells`.
    parsed: Mapping[Hashable, bool] = field(default_factory=dict)
    types: Types = field(default_factory=dict)

    def fresh(self) -> Digester:
        """Return a digester with the same settings and no recorded types."""
        return Digester(self.forms, self.parsed)

    def rows(self, block: Block, columns: Sequence[Hashable]) -> Array:
        """Digest the rows of a block."""
        digests = np.zeros((2, len(block)), np.uint64)
        for name in columns:
            values = stored_values(block, name)
            if isinstance(values, list):
                digests += self._objects(values, (name,))
            else:
                self._add(digests, values, (name,))
        return digests

    def _of(self, values: pa.Array, path: Path) -> Array:
        digests = np.zeros((2, len(values)), np.uint64)
        self._add(digests, values, path)
        return digests

    def _add(self, digests: Array, values: pa.Array, path: Path) -> None:
        """Add each value's digest to `digests` in place. Nulls and NaN add nothing."""
        kind = values.type
        if values.null_count == len(values):
            return
        if isinstance(values, pa.ExtensionArray) and not hasattr(kind, "freq"):
            self._add(digests, values.storage, path)
        elif values.null_count:
            valid = np.flatnonzero(values.is_valid().to_numpy(zero_copy_only=False))
            present = (canonical(values) if is_text(kind) else values).drop_null()
            for row, words in zip(digests, self._of(present, path), strict=True):
                row[valid] += words
        elif pa.types.is_dictionary(kind):
            digests += self._of(values.dictionary, path).take(values.indices.to_numpy(), axis=1)
        elif pa.types.is_floating(kind) and np.isnan(values.to_numpy()).any():
            self._add(digests, pa.array(values.to_numpy(), from_pandas=True), path)
        elif len(path) == 1 and path[0] in self.parsed and key_kind(kind) == "strings":
            self._add_cells(digests, values, path)
        else:
            self._add_typed(digests, values, path)

    def _add_typed(self, digests: Array, values: pa.Array, path: Path) -> None:
        """Record the values' type, convert them to their form, and add their digests."""
        self.types.setdefault(path, set()).add(values.type)
        if is_text(values.type) and (edges := edge_type(values)):
            self.types.setdefault((*path, EDGES), set()).add(edges)
        self._add_present(digests, in_form(values, self.forms.get(path)), path)

    def _add_cells(self, digests: Array, text: pa.Array, path: Path) -> None:
        """Parse text cells, and add the digests of the parsed values."""
        for rows, values in parsed_cells(text, is_key=self.parsed[path[0]]):
            if len(rows) == len(text):
                self._add_typed(digests, values, path)
            elif len(rows):
                some = np.zeros((2, len(rows)), np.uint64)
                self._add_typed(some, values, path)
                digests[:, rows] += some

    def _add_present(self, digests: Array, values: pa.Array, path: Path) -> None:
        """Add the digests of values that are not null and need no further conversion."""
        kind, (seed, multiplier) = values.type, _seeds(path)
        if isinstance(values, pa.ExtensionArray):
            self._add_present(digests, values.storage, path)
        elif is_text(kind) or pa.types.is_decimal(kind):
            column = [canonical(values)]
            digests[0] += hash_rows(column, int(seed))
            digests[1] += hash_rows(column, int(multiplier))
        elif pa.types.is_struct(kind):
            fields = np.full_like(digests, seed)
            for child, column in zip(kind, values.flatten(), strict=True):
                self._add(fields, column, (*path, child.name))
            digests += mix(fields)
        elif is_list(kind) or pa.types.is_map(kind):
            digests += mix(self._lists(values, path) + seed)
        elif pa.types.is_primitive(kind) and not pa.types.is_interval(kind):
            for start in range(0, len(values), _WINDOW_ROWS):
                words = mix(_words(values[start : start + _WINDOW_ROWS]) + seed)
                digests[0, start : start + len(words)] += words
                words *= multiplier
                digests[1, start : start + len(words)] += words
        else:
            self._add_present(digests, pa.array(map(repr, values.to_pylist())), path)

    def _lists(self, values: pa.Array, path: Path) -> Array:
        """Sum the item digests of each list or map. Order matters in a list, but not in a map."""
        kind = values.type
        is_map = pa.types.is_map(kind)
        if is_map:
            entries = pa.StructArray.from_arrays([values.keys, values.items], ["key", "value"])
            values = pa.ListArray.from_arrays(values.offsets, entries)
        lengths = pc.list_value_length(values).to_numpy().astype(np.int64)
        starts, items = starts_of(lengths), self._of(values.flatten(), (*path, None))
        if not is_map:
            positions = np.arange(1, items.shape[1] + 1) - starts.repeat(lengths)
            items = mix(items + positions.view(np.uint64))
        sums = np.zeros((2, items.shape[1] + 1), np.uint64)
        np.cumsum(items, axis=1, out=sums[:, 1:])
        return sums[:, starts + lengths] - sums[:, starts]

    def _objects(self, values: list[Any], path: Path) -> Array:
        """Digest Python objects, each as it would be digested in a column of its own type."""
        digests = np.zeros((2, len(values)), np.uint64)
        by_type = defaultdict(list)
        for at, value in enumerate(values):
            if not (pd.api.types.is_scalar(value) and pd.isna(value)):
                by_type[type(value)].append(at)
        for rows in by_type.values():
            digests[:, rows] = self._objects_of_one_type([values[at] for at in rows], path)
        return digests

    def _objects_of_one_type(self, values: list[Any], path: Path) -> Array:
        try:
            column = pa.array(values, from_pandas=True)
        except _NOT_ARROW:
            if len(values) > 1 and isinstance(values[0], int | list | tuple | dict | np.ndarray):
                # Arrow may accept some of these values on their own, as it would in another
                # partition. Try each one, so that digests do not depend on the partitioning.
                return np.hstack([self._objects_of_one_type([value], path) for value in values])
            self.types.setdefault(path, set()).add(pa.null())
            digests = np.zeros((2, len(values)), np.uint64)
            self._add_present(digests, _tokens(values), path)
            return digests
        return self._of(column, path)


@lru_cache(maxsize=4096)
def _seeds(path: Path) -> tuple[np.uint64, np.uint64]:
    """Derive a seed and an odd multiplier from a path."""
    digest = hashlib.blake2b(repr([str(step) for step in path]).encode(), digest_size=16).digest()
    seed, multiplier = np.frombuffer(digest, np.uint64)
    return seed, multiplier | np.uint64(1)


def _tokens(values: list[Any]) -> pa.Array:
    """Return identifying text for each object that Arrow cannot hold."""
    # The repr of a number is exact, and much faster than Dask's tokenize.
    plain = complex | int | np.number
    return pa.array([repr(v) if isinstance(v, plain) else tokenize(v) for v in values])


def _words(values: pa.Array) -> Array:
    """Return a 64-bit word for each number or time. A whole float gets its integer's word."""
    kind = values.type
    if pa.types.is_temporal(kind):
        ticks = values.view(pa.int32() if kind.bit_width == 32 else pa.int64()).to_numpy()
        tick = 86_400 * 10**9 if kind == pa.date32() else _NANOSECONDS[getattr(kind, "unit", "ms")]
        return ticks.astype(np.uint64) * np.uint64(tick)
    numbers = values.to_numpy(zero_copy_only=False)
    if not pa.types.is_floating(kind):
        return numbers.view(np.uint64) if numbers.itemsize == 8 else numbers.astype(np.uint64)
    floats = numbers.astype(np.float64, copy=False)
    whole = floats == np.floor(floats)
    if not whole.any():
        return floats.view(np.uint64)
    whole &= np.abs(floats) < 2.0**63
    integers = np.where(whole, floats, 0).astype(np.int64)
    return np.where(whole, integers, floats.view(np.int64)).view(np.uint64)
