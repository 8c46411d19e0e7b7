"""The key for rows that have several labels at once, and the public function that makes it."""

from __future__ import annotations

import ast
import re
from collections.abc import Hashable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dasksplit._base.arrays import Array, run_starts
from dasksplit._base.errors import SplitError
from dasksplit._columns.blocks import Block
from dasksplit._columns.canonical import canonical
from dasksplit._columns.key import Key

_SEPARATOR = "\0"
_FLAG_TEXTS = pa.array(["0", "1", "0.0", "1.0", "false", "true"], pa.large_string())
_TAG = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|-?\d++"""
# As JSON, Python and NumPy print a list of tags. NumPy leaves out the commas.
_LIST = re.compile(rf"[\[(]\s*+(?:(?:{_TAG})[\s,]*+)*+[\])]\s*")
_COMBINATIONS_AT_ONCE = 2**14


@dataclass(frozen=True)
class Multilabel(Key, kind="multilabel"):
    """The key that `multilabel` returns. A row's value is its combination of labels, as bytes.

    Several columns give a bit each. One column gives its sorted tags, with a zero byte between.
    """

    def read(self, block: Block) -> pa.Array:
        if len(self.columns) == 1:
            return _joined_tags(block.array(self.columns[0]), self.columns[0])
        packed = np.zeros((-(-len(self.columns) // 8), len(block)), np.uint8)
        is_null = np.zeros(len(block), bool)
        for at, name in enumerate(self.columns):
            flags = _flags(block.array(name), name)
            packed[at // 8] |= (flags == 1).view(np.uint8) << np.uint8(7 - at % 8)
            is_null |= flags < 0
        buffers = [None, pa.py_buffer(np.ascontiguousarray(packed.T))]
        values = pa.Array.from_buffers(pa.binary(len(packed)), len(block), buffers)
        values = values.cast(pa.large_binary())
        return pc.if_else(is_null, None, values) if is_null.any() else values

    def labels_in(self, combinations: pa.Array) -> tuple[list[str], Any]:
        """Return the labels' names, and a sparse matrix of the labels in each combination."""
        from scipy.sparse import csr_array

        if len(self.columns) > 1:
            names, (rows, labels) = list(map(str, self.columns)), self._set_bits(combinations)
        else:
            lists = pc.split_pattern(combinations.cast(pa.large_string()), _SEPARATOR)
            names, rows, labels = _numbered_tags(lists)
        ones, shape = np.ones(len(rows), np.int64), (len(combinations), len(names))
        return names, csr_array((ones, (rows, labels)), shape=shape)

    def names_among(self, found: list[str]) -> list[str]:
        """Return all labels' names in order, given the sorted names of those that some row has."""
        if len(self.columns) > 1:
            return list(map(str, self.columns))
        if found in (["0", "1"], ["false", "true"]):
            raise SplitError(
                f"Column {self.columns[0]!r} holds lists of 0 and 1, which may be flags or tags. "
                "Make a column for each label, or list the names of the labels that each row has."
            )
        return found

    def _set_bits(self, combinations: pa.Array) -> Array:
        width = -(-len(self.columns) // 8)
        filled = combinations.cast(pa.large_binary()).fill_null(bytes(width)).cast(pa.binary(width))
        packed = np.frombuffer(
            filled.buffers()[1], np.uint8, width * len(filled), width * filled.offset
        )
        found = [np.zeros((2, 0), np.intp)]
        for start in range(0, len(filled), _COMBINATIONS_AT_ONCE):
            window = packed[start * width : (start + _COMBINATIONS_AT_ONCE) * width]
            rows, labels = np.divmod(np.flatnonzero(np.unpackbits(window).view(bool)), 8 * width)
            found.append(np.stack([rows + start, labels]))
        return np.concatenate(found, axis=1)

    def __repr__(self) -> str:
        return f"multilabel({', '.join(map(repr, self.columns))})"


def _flags(column: pa.Array, name: Hashable) -> Array:
    """Return a column of 0 and 1 as small integers, with -1 for null."""
    is_plain = pa.types.is_integer(column.type) and not column.null_count
    column = column if is_plain else canonical(column)
    if column.null_count == len(column):
        return np.full(len(column), -1, np.int8)
    kind, values = column.type, np.full(len(column), np.nan)
    if pa.types.is_large_string(kind):
        places = pc.index_in(pc.utf8_lower(pc.utf8_trim_whitespace(column)), _FLAG_TEXTS)
        values = places.to_numpy(zero_copy_only=False) % 2
    elif is_plain:
        values = np.asarray(column)
    elif pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind):
        values = column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    is_set = values == 1
    is_flag = is_set | (values == 0)
    if np.count_nonzero(is_flag) + column.null_count < len(column):
        raise SplitError(
            f"Column {name!r} holds {column.filter(~is_flag).drop_null()[0].as_py()!r}. multilabel "
            "(--multilabel) takes columns of 0 and 1, or one column of lists of tags."
        )
    return np.asarray(is_set.view(np.int8) - (~is_flag).view(np.int8))


def _joined_tags(column: pa.Array, name: Hashable) -> pa.Array:
    """Return each row's distinct tags in sorted order, joined into one value."""
    column = canonical(column)
    if (
        pa.types.is_large_string(column.type)
        and pc.match_substring_regex(column, r"^[\[(]").true_count
    ):
        coded = column.dictionary_encode()
        parsed = [_parsed_list(text, name) for text in coded.dictionary.to_pylist()]
        return _joined_tags(pa.array(parsed, pa.list_(pa.string())), name).take(coded.indices)
    if not hasattr(column.type, "value_type"):
        flags = _flags(column, name)
        return pa.array([b"", b"1"], pa.large_binary()).take(pa.array(flags, mask=flags < 0))
    if pa.types.is_nested(column.type.value_type):
        raise SplitError(f"Column {name!r} holds {column.type}. Tags must be texts or numbers.")
    names, rows, tags = _numbered_tags(column)
    if any(_SEPARATOR in tag for tag in names):
        raise SplitError(f"A tag in {name!r} has a zero byte. Remove it.")
    pairs = np.sort(rows * len(names) + tags)
    rows, tags = np.divmod(pairs[run_starts(pairs)], max(len(names), 1))
    starts = rows.searchsorted(np.arange(len(column) + 1))
    lists = pa.LargeListArray.from_arrays(starts, pa.array(names, pa.large_string()).take(tags))
    joined = pc.binary_join(lists, pa.scalar(_SEPARATOR, pa.large_string()))
    return pc.if_else(column.is_null(), None, joined.cast(pa.large_binary()))


def _numbered_tags(lists: pa.Array) -> tuple[list[str], Array, Array]:
    """Return the sorted tags in some lists, and the row and the number of each occurrence."""
    tags = canonical(lists.flatten()).cast(pa.large_string()).fill_null("")
    rows = np.arange(len(lists)).repeat(np.asarray(pc.list_value_length(lists).fill_null(0)))
    is_tag = pc.not_equal(tags, "")
    coded = tags.filter(is_tag).dictionary_encode()
    order = np.asarray(pc.sort_indices(coded.dictionary))
    numbers = np.argsort(order)[np.asarray(coded.indices)]
    return coded.dictionary.take(order).to_pylist(), rows[np.asarray(is_tag)], numbers


def _parsed_list(text: str, name: Hashable) -> list[str]:
    """Read a list that was saved as text, as in a CSV file."""
    if _LIST.fullmatch(text):
        with suppress(SyntaxError, ValueError):
            return [str(ast.literal_eval(tag)) for tag in re.findall(_TAG, text)]
    raise SplitError(
        f'Column {name!r} holds the text {text[:80]!r}, which is no list such as ["a", "b"]. '
        "Store the tags as lists."
    )


def multilabel(*columns: Hashable) -> Multilabel:
    """Stratify by several labels, of which a row may have any number.

    Pass the result as ``y``, or as ``stratify``. Each label is then spread over the folds by
    itself, the rare ones first.

    Parameters
    ----------
    *columns : str
        The names of columns of 0 and 1, or the name of one column of lists of tags.

    Returns
    -------
    Multilabel
        A label to pass as ``y``.

    Examples
    --------
    >>> import pandas as pd
    >>> import dasksplit as ds
    >>> df = pd.DataFrame({"tags": [["cat"], ["cat", "dog"], ["dog"], []]})
    >>> summary = ds.StratifiedKFold(2).plan(df, ds.multilabel("tags")).summary()
    >>> summary["test_class_cat"].tolist(), summary["test_class_dog"].tolist()
    ([1, 1], [1, 1])
    """
    if not columns or not all(isinstance(name, str | int | tuple) for name in columns):
        raise TypeError(
            'multilabel takes column names, as in multilabel("a", "b") or multilabel(*names).'
        )
    if len(set(columns)) < len(columns):
        raise SplitError(f"multilabel names a column twice: {columns!r}. Name each once.")
    return Multilabel(columns)
