"""Handle keys that are the same value in two forms, such as 7 and "7", or a UUID and its text.

The "kind" of a column is a coarse type, such as "integers" or "strings". A hashed plan records the
kinds of its key columns, because the same key in another kind may get a different hash and fold.
"""

from __future__ import annotations

from collections.abc import Hashable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dasksplit._base.errors import SplitError, warn
from dasksplit._columns.canonical import canonical
from dasksplit._columns.whole_numbers import parsed_integers, without_point_zero

# The family of each kind. Older plans record only the family.
_FAMILIES = {
    **dict.fromkeys(("integers", "floats", "decimals"), "numbers"),
    **dict.fromkeys(("strings", "bytes"), "text"),
    **dict.fromkeys(("times without a zone", "times with a zone", "durations"), "times"),
}
_UUID = r"^\{?(?i:[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12})\}?$"
_DAY = r"^\d{4}-\d\d-\d\d"
_TIME_SPELLINGS = (
    (rf"({_DAY})[t ](\d\d:\d\d:\d\d)(\.0+)?(z|\+00(:?00)?)?$", r"\1 \2"),
    (rf"({_DAY}) 00:00:00$", r"\1"),
)
_READ_EXACTLY = (
    " pandas rounds integers above 2**53 in a column with a null, unless it reads them with "
    'dtype_backend="numpy_nullable".'
)


def key_kind(kind: pa.DataType | None) -> str | None:
    """Return the kind of an Arrow type, such as "integers", or None if the type is unknown."""
    if kind is None or pa.types.is_null(kind):
        return None
    if pa.types.is_dictionary(kind):
        kind = kind.value_type
    kind = canonical(pa.nulls(0, kind)).type
    if pa.types.is_large_string(kind) or pa.types.is_large_binary(kind):
        return "strings" if pa.types.is_large_string(kind) else "bytes"
    if pa.types.is_duration(kind) or pa.types.is_time(kind):
        return "durations"
    if pa.types.is_temporal(kind):
        return "times with a zone" if getattr(kind, "tz", None) else "times without a zone"
    if pa.types.is_floating(kind):
        return "floats"
    return "decimals" if pa.types.is_decimal(kind) else "integers"


def is_text_kind(kind: str | None) -> bool:
    """Tell whether a kind of key is text or bytes."""
    return _family(kind) == "text"


def as_planned(column: pa.Array, planned: str | None, name: Hashable) -> pa.Array:
    """Return a key column in a form that hashes like the `planned` kind, or raise an error."""
    found = key_kind(column.type)
    if planned is None or found == planned or column.null_count == len(column):
        return column
    if _family(planned) == "numbers" and (integers := parsed_integers(column)) is not column:
        return as_planned(integers, planned, name)
    if _family(found) == _family(planned) and _hashes_alike(column, {planned, str(found)}):
        return column
    rounded = _family(found) == _family(planned) and "floats" in (found, planned)
    raise SplitError(
        f"Column {name!r} holds {found}, but it held {planned} when it was planned, so equal keys "
        "would get other folds. Give it the type that it was planned with, or plan again."
        + _READ_EXACTLY
        * rounded
    )


def refuse_rounded(stored: pa.Array | pa.ChunkedArray, name: Hashable) -> None:
    """Raise an error for 32-bit floats so large that they may be rounded integers."""
    if stored.type == pa.float32() and (pc.max(pc.abs(stored)).as_py() or 0) >= 2**24:
        raise SplitError(
            f"Column {name!r} holds 32-bit floats, which have rounded the integers that it held "
            "when it was planned, so equal keys would get other folds. Read it as integers."
        )


def _family(kind: str | None) -> str | None:
    return _FAMILIES.get(kind or "", kind)


def _hashes_alike(column: pa.Array, kinds: set[str]) -> bool:
    """Tell whether these values would have the same hashes in the other kind of their family."""
    if "floats" in kinds:
        values = np.asarray(column.drop_null().cast(pa.float64(), safe=False))
        is_exact = bool((np.abs(values[np.isfinite(values)]) < 2.0**53).all())
        # A fraction is hashed by its bits as a float, and by its digits as a decimal.
        return is_exact and ("decimals" not in kinds or bool((values == np.floor(values)).all()))
    if kinds == {"strings", "bytes"}:
        try:
            text = column.cast(pa.large_string())
        except pa.ArrowInvalid:
            return False
        return pa.types.is_large_binary(column.type) or not (
            pc.match_substring_regex(text, _UUID).true_count
        )
    return "times" in kinds or all(_family(kind) != "times" for kind in kinds)


def folded(text: pa.Array) -> pa.Array:
    """Normalise text, so that different spellings of one value become equal.

    This removes differences in case, outer spaces, Unicode form, a final ".0" and the format of a
    timestamp.
    """
    plain = pc.utf8_lower(pc.utf8_trim_whitespace(text))
    if pc.string_is_ascii(plain).false_count:  # macOS stores accents as separate characters.
        plain = pc.utf8_normalize(plain, "NFKD")
    if pc.match_substring(plain, ":").true_count:
        for spelling, usual in _TIME_SPELLINGS:
            plain = pc.replace_substring_regex(plain, spelling, usual)
    return without_point_zero(plain)


def warn_of_twins(distinct: pa.Array, name: Hashable) -> None:
    """Warn about "twins": distinct text keys that become equal once they are `folded`."""
    if not pa.types.is_large_string(distinct.type):
        return
    plain = folded(distinct)
    if plain.equals(distinct):
        return
    values, counts = plain.value_counts().flatten()
    shared = values.filter(pc.greater(counts, 1))
    if len(shared):
        first, second = distinct.filter(pc.equal(plain, shared[0]))[:2].to_pylist()
        warn(
            f"Column {name!r} has keys that are probably one value spelled in different ways, such "
            f"as {first!r} and {second!r} ({len(shared):,} in all). They count as different "
            "groups, so they may land in different folds. Spell them alike if they are the same."
        )
