"""Read a field of a struct or JSON column by a dotted name, such as ``meta.site``.

A plan stores only the name, which is resolved again for each table. The plan therefore also works
on a flattened table, where the field has become a column of that name.
"""

from __future__ import annotations

import json
from collections.abc import Collection, Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from dasksplit._base.errors import SplitError, listed
from dasksplit._columns.key import Key, input_columns

_LARGEST_EXACT_FLOAT = 2.0**53


@dataclass(frozen=True)
class Field(Key):
    """Reads one field of a column of structs, maps, Python dicts or JSON text."""

    path: str  # What follows the column's name, such as "site" or "address.city".

    @classmethod
    def find(cls, name: Hashable, columns: Collection[Hashable]) -> Field | None:
        """Return the field that a dotted name means, or None. A real column of that name wins."""
        if not isinstance(name, str) or "." not in name or name in columns:
            return None
        return next((cls((root,), rest) for root, rest in _cuts(name) if root in columns), None)

    @property
    def name(self) -> str:
        """The name that the user gave."""
        return f"{self.columns[0]}.{self.path}"

    def read(self, block: Any) -> pa.Array:
        return self._in_column(block.nested(self.columns[0]), self.path)

    def _in_column(self, column: pa.Array | list[Any], path: str) -> pa.Array:
        """Extract the field at `path` from every row of a column."""
        if isinstance(column, list):
            return self._in_objects(column, path)
        kind = column.type
        if isinstance(column, pa.ExtensionArray):
            return self._in_column(column.storage, path)
        if pa.types.is_dictionary(kind):
            return self._in_column(column.dictionary, path).take(column.indices)
        if pa.types.is_struct(kind):
            names = [child.name for child in kind]
            if path in names:
                return pc.struct_field(column, [path])
            for first, rest in _cuts(path):
                if first in names:
                    return self._in_column(pc.struct_field(column, [first]), rest)
            raise SplitError(
                f"There is no field {self.name!r}. The fields are {listed(names, 20)}."
            )
        if pa.types.is_map(kind):
            return self._in_objects([row and dict(row) for row in column.to_pylist()], path)
        if kind in (pa.string(), pa.large_string(), pa.string_view()):
            return self._in_objects(column.to_pylist(), path)
        if column.null_count == len(column):
            return pa.nulls(len(column))
        raise self._has_no_fields(f"{kind} values")

    def _in_objects(self, objects: list[Any], path: str) -> pa.Array:
        """Extract the field at `path` from Python objects or JSON texts, one by one."""
        values = [self._in_object(each, path) for each in objects]
        # pandas turns the integers of a struct into floats wherever one of them is null.
        if any(isinstance(v, float) and abs(v) >= _LARGEST_EXACT_FLOAT for v in values):
            raise SplitError(
                f"The field {self.name!r} holds floats above 2**53, which may be rounded integers. "
                'Read the files with open_dataset, or with dtype_backend="pyarrow".'
            )
        try:
            return pa.array(values, from_pandas=True)
        except (pa.ArrowException, OverflowError) as error:
            raise SplitError(
                f"The field {self.name!r} mixes types ({error}). Give it one type in all rows."
            ) from None

    def _in_object(self, value: Any, path: str) -> Any:
        """Return the field at `path` of one value, or None if the value lacks it."""
        if isinstance(value, str):
            try:
                value = json.loads(value) if value else None
            except ValueError:
                raise self._has_no_fields(f"the text {value[:40]!r}") from None
        if isinstance(value, list) and all(isinstance(pair, tuple) for pair in value):
            value = dict(value)  # This is how pandas holds a map.
        if isinstance(value, Mapping):
            if path in value:
                return value[path]
            inner = (self._in_object(value[key], rest) for key, rest in _cuts(path) if key in value)
            return next(inner, None)
        if pd.isna(value) is True:
            return None
        raise self._has_no_fields(f"the value {value!r:.40}")

    def _has_no_fields(self, found: str) -> SplitError:
        """Build the error for a column whose values are not structs or JSON objects."""
        # By default, Dask converts a column of dicts to strings such as "{'a': 1}", which are not
        # JSON.
        is_dict = found.startswith('the text "{')
        fix = (
            "Use open_dataset, or set Dask's dataframe.convert-string to False before reading."
            if is_dict
            else "Check the name."
        )
        return SplitError(
            f"There is no column {self.name!r}, and {self.columns[0]!r} holds {found} where a "
            f"struct or JSON object should be. {fix}"
        )


def _cuts(name: str) -> list[tuple[str, str]]:
    """List the ways to split a name at a dot, starting with the longest prefix."""
    return [(name[:at], name[at + 1 :]) for at in reversed(range(len(name))) if name[at] == "."]


def stored_names(names: Iterable[Hashable], columns: Collection[Hashable]) -> list[Hashable]:
    """Return the stored columns that must be read to get these columns, fields and keys."""
    fields = ((name, Field.find(name, columns)) for name in input_columns(names))
    return list(dict.fromkeys(field.columns[0] if field else name for name, field in fields))
