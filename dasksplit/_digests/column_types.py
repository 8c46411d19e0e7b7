"""Decide which column types are comparable, and convert their values to a common form.

A side is one of the tables that are compared, such as train or test. Two sides may store the same
value in different types, such as float32 and float64. A form is the type or spelling that both are
converted to before they are digested.
"""

from __future__ import annotations

from collections.abc import Collection, Hashable, Mapping
from typing import TypeAlias

import pyarrow as pa
import pyarrow.compute as pc

from dasksplit._columns.canonical import canonical
from dasksplit._digests.spellings import Spelling

# A column's name, followed by the fields that lead to a nested value.
Path: TypeAlias = tuple[Hashable, ...]
# The types that were seen at each path, and the form in which each path is compared.
Types: TypeAlias = dict[Path, set[pa.DataType]]
Forms: TypeAlias = dict[Path, pa.DataType | Spelling]

EDGES = "<edges>"  # A pseudo-field for the edges of intervals that are stored as text.

_UNITS = ["s", "ms", "us", "ns"]


def is_list(kind: pa.DataType) -> bool:
    """Tell whether a type is any of Arrow's list types. A map does not count."""
    lists = pa.ListType | pa.LargeListType | pa.FixedSizeListType
    return isinstance(kind, lists) and not pa.types.is_map(kind)


def is_number(kind: pa.DataType) -> bool:
    """Tell whether values are integers, floats or decimals."""
    return pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)


def is_text(kind: pa.DataType) -> bool:
    """Tell whether values are text or bytes."""
    return str(kind).removeprefix("large_").startswith(("string", "binary", "fixed_size_binary"))


def family(kind: pa.DataType) -> str:
    """Name a type's family, such as "numbers". Values of different families are never equal."""
    if is_number(kind) or pa.types.is_boolean(kind):
        return "numbers"
    if is_text(kind):
        return "text"
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        return "times with a zone" if getattr(kind, "tz", None) else "times"
    if pa.types.is_duration(kind):
        return "durations"
    if pa.types.is_time(kind):
        return "times of day"
    if is_list(kind):
        return "lists"
    if pa.types.is_map(kind) or pa.types.is_struct(kind):
        return "maps" if pa.types.is_map(kind) else "structs"
    if pa.types.is_null(kind):
        return "objects"
    return f"periods of {kind.freq}" if hasattr(kind, "freq") else str(kind)


def clashes(types: Mapping[str, Types], parsed: Collection[Hashable]) -> dict[Hashable, str]:
    """Return a message for each column whose type families differ between the sides.

    `types` has the types of each side. A `parsed` column is text whose cells can parse to several
    families, so it clashes only if the sides have no family in common.
    """
    found: dict[Hashable, str] = {}
    for path in dict.fromkeys(path for side in types.values() for path in side):
        families = {
            frozenset(map(family, side[path])): name for name, side in types.items() if path in side
        }
        if len(families) > 1 and not (path[0] in parsed and frozenset.intersection(*families)):
            each = (f"{' and '.join(sorted(held))} in {name}" for held, name in families.items())
            found.setdefault(path[0], f"Column {path[0]!r} is {' but '.join(each)}")
    return found


def common_forms(types: Mapping[str, Types], parsed: Collection[Hashable]) -> Forms:
    """Choose a common form for each path whose types differ between the sides.

    For floats and times this is the least precise type, because a row may have lost precision when
    it was copied. A mix of decimals and integers is compared as wide decimals.
    """
    forms: Forms = {}
    for path in {path for side in types.values() for path in side}:
        kinds = {kind for side in types.values() for kind in side.get(path, ())}
        numbers = {kind for kind in kinds if is_number(kind)}
        floats = [kind for kind in numbers if pa.types.is_floating(kind)]
        decimals = {kind for kind in numbers if pa.types.is_decimal(kind)}
        with_units = [
            kind for kind in kinds if pa.types.is_temporal(kind) and hasattr(kind, "unit")
        ]
        if path[-1] == EDGES and len(numbers) > 1:
            forms[path[:-1]] = Spelling.EDGES
        elif path[0] in parsed and numbers == {pa.int64(), pa.float64()}:
            # A whole float already has the digest of the equal integer. Choosing no form here saves
            # a second pass.
            continue
        elif floats and len(numbers) > 1:
            forms[path] = min(floats, key=lambda kind: kind.bit_width)
        elif decimals and decimals != numbers:
            forms[path] = pa.decimal256(76, max(kind.scale for kind in decimals))
        elif len({kind.unit for kind in with_units}) > 1:
            forms[path] = min(with_units, key=lambda kind: _UNITS.index(kind.unit))
    return forms


def _floored(values: pa.Array, unit: str) -> pa.Array:
    """Round timestamps or durations down to a unit, and return them as timestamps."""
    name = {"s": "second", "ms": "millisecond", "us": "microsecond"}[unit]
    ticks = values.view(pa.timestamp(values.type.unit))
    return pc.floor_temporal(ticks, unit=name).cast(pa.timestamp(unit))


def in_form(values: pa.Array, form: pa.DataType | Spelling | None) -> pa.Array:
    """Convert values to a form, rounding them as a copy in that type would be rounded."""
    kind = values.type
    if form is None:
        return values
    if isinstance(form, Spelling):
        return form.apply(values) if is_text(kind) else values
    if pa.types.is_timestamp(form) and pa.types.is_timestamp(kind):
        return _floored(values, form.unit).cast(pa.timestamp(form.unit, kind.tz))
    if pa.types.is_duration(form) and pa.types.is_duration(kind):
        return _floored(values, form.unit).view(form)
    if pa.types.is_time(form) and pa.types.is_time(kind):
        return values.cast(form, safe=False)
    if not (is_number(form) and is_number(kind)):
        return values
    if pa.types.is_decimal(form):
        return values.cast(form)
    if pa.types.is_decimal(kind):
        # Arrow's direct cast does not always give the nearest float.
        values = values.cast(pa.string()).cast(pa.float64())
    return canonical(canonical(values).cast(pa.float64(), safe=False).cast(form, safe=False))
