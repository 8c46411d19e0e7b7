"""Keys that are one value in two forms: 7 and "7", or "2" and "2.0"."""

from __future__ import annotations

from collections.abc import Hashable

import pyarrow as pa
import pyarrow.compute as pc

from dasksplit._base.errors import SplitError, warn
from dasksplit._keys.canonical import canonical


def key_kind(kind: pa.DataType | None) -> str | None:
    """Name the family of types whose equal values have equal hashes, or None if it is unknown."""
    if kind is None or pa.types.is_null(kind):
        return None
    if pa.types.is_dictionary(kind):
        kind = kind.value_type
    kind = canonical(pa.nulls(0, kind)).type
    if pa.types.is_large_string(kind) or pa.types.is_large_binary(kind):
        return "text"
    return "times" if pa.types.is_temporal(kind) else "numbers"


def as_planned(column: pa.Array, planned: str | None, name: Hashable) -> pa.Array:
    """Return a key in the form in which it was planned, or refuse one that would hash otherwise."""
    found = key_kind(column.type)
    if planned is None or found == planned or column.null_count == len(column):
        return column
    if (planned, found) == ("numbers", "text"):
        try:
            integers = column.cast(pa.int64())
            if integers.cast(column.type).equals(column):
                return integers
        except pa.ArrowException:
            pass
    raise SplitError(
        f"Column {name!r} holds {found}, but it held {planned} when it was planned, so equal keys "
        "would get other folds. Give it the type that it was planned with, or plan again."
    )


def warn_of_twins(distinct: pa.Array, name: Hashable) -> None:
    """Warn of texts that differ only in case, outer spaces, Unicode form or zeros after a point."""
    if not pa.types.is_large_string(distinct.type):
        return
    plain = pc.utf8_lower(pc.utf8_trim_whitespace(distinct))
    if pc.string_is_ascii(plain).false_count:  # macOS stores accents as characters of their own.
        plain = pc.utf8_normalize(plain, "NFKD")
    if pc.any(pc.ends_with(plain, "0")).as_py() and pc.any(pc.match_substring(plain, ".")).as_py():
        plain = pc.replace_substring_regex(plain, r"^(-?\d+)\.0+$", r"\1")
    if plain.equals(distinct):
        return
    values, counts = plain.value_counts().flatten()
    shared = values.filter(pc.greater(counts, 1))
    if len(shared):
        first, second = distinct.filter(pc.equal(plain, shared[0]))[:2].to_pylist()
        warn(
            f"Column {name!r} has keys that are probably one, such as {first!r} and {second!r} "
            f"({len(shared):,} in all). They count as different groups, so they may land in "
            "different folds. Spell them alike if they are the same."
        )
