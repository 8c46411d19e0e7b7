"""Limits and thresholds, kept in Dask's configuration under `dasksplit`."""

from __future__ import annotations

import dask.config
from dask.utils import format_bytes, parse_bytes

from dasksplit._base.errors import SplitError

DEFAULTS = {
    "max-groups": 50_000_000,
    "max-classes": 100_000,
    "max-table-size": "4GiB",
    "max-listed": 10_000,
    "max-sklearn-rows": 10_000_000,
    "block-size": "128MiB",
    "batch-rows": None,
    "mix-size": "4GiB",
    "max-features": 2_000,
    "max-gathered-size": "1GiB",
    "progress": False,
}
dask.config.update_defaults({"dasksplit": DEFAULTS})


def setting(name: str) -> int:
    """Return a setting as an integer. A size such as "4GiB" is converted to bytes."""
    return parse_bytes(dask.config.get(f"dasksplit.{name}", DEFAULTS[name]))


def is_set(name: str) -> bool:
    """Tell whether a setting has a value. Without one, dasksplit chooses."""
    return dask.config.get(f"dasksplit.{name}", DEFAULTS[name]) is not None


def refuse_large_table(size: int, what: str, fix: str) -> None:
    """Raise if a table of `size` bytes would exceed `dasksplit.max-table-size`."""
    if size > setting("max-table-size"):
        raise SplitError(
            f"{what} would take {format_bytes(size)} on the client. {fix}, or raise "
            f"dasksplit.max-table-size from {format_bytes(setting('max-table-size'))}."
        )


def refuse_long_list(count: int, what: str) -> None:
    """Refuse to make more frames or folders than `dasksplit.max-listed`."""
    if count > setting("max-listed"):
        raise SplitError(
            f"This plan would make {count:,} {what}. Take single splits from plan.split(df), or "
            f"raise dasksplit.max-listed from {setting('max-listed'):,}."
        )
