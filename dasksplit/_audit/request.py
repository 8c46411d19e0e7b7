"""What an audit is asked to check."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import pandas as pd

from dasksplit._base.errors import check_missing
from dasksplit._columns.key import Key

Columns: TypeAlias = Hashable | list[Hashable] | None


class Purge(NamedTuple):
    """The test spans of a purged split, which its train rows must keep clear of."""

    columns: list[Hashable]  # The time, and perhaps the label end.
    starts: list[int]  # The first time of each span, in nanoseconds.
    embargo: int
    zone: str | None


@dataclass(frozen=True)
class AuditRequest:
    """The arguments of an audit. ``request["groups"]`` lists what that argument names."""

    columns: dict[str, list[Hashable]]
    missing: str = "error"
    exact_keys: bool = False
    # The rest comes from a plan.
    time_kinds: tuple[str, ...] = ()  # How it read the columns of `time`.
    in_order: bool = True  # Whether a later side that is earlier in time is a leak.
    purge: Purge | None = None

    @classmethod
    def of(cls, columns: Mapping[str, Columns], missing: str, exact_keys: bool) -> AuditRequest:
        """Check the arguments."""
        check_missing(missing)
        return cls(
            {role: _names(given, role) for role, given in columns.items()}, missing, exact_keys
        )

    def __getitem__(self, option: str) -> list[Hashable]:
        return self.columns.get(option, [])


def _names(given: Any, role: str) -> list[Hashable]:
    names = [] if given is None else list(given) if isinstance(given, list | tuple) else [given]
    if not all(pd.api.types.is_scalar(name) or isinstance(name, tuple | Key) for name in names):
        raise TypeError(f"In audit, {role} must be a column's name, or a list of names.")
    return list(dict.fromkeys(names))
