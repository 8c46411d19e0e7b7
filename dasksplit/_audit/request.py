"""The validated arguments of an audit, which say what it must check."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import pandas as pd

from dasksplit._base.errors import check_missing
from dasksplit._columns.key import Key
from dasksplit._rules.locators import TimeLocator

Columns: TypeAlias = Hashable | list[Hashable] | None


class Purge(NamedTuple):
    """The test spans of a purged split. No train row may overlap them."""

    columns: list[Hashable]  # The time column, and the label end column if there is one.
    starts: list[int]  # The first time of each span, in nanoseconds.
    embargo: int | str  # Nanoseconds or, for plain numbers, a fraction as text.
    times: TimeLocator  # The plan's locator, which says how the columns are read.


@dataclass(frozen=True)
class AuditRequest:
    """The arguments of an audit. ``request["groups"]`` gives the columns passed as `groups`."""

    columns: dict[str, list[Hashable]]
    missing: str = "error"
    exact_keys: bool = False
    # The remaining fields are set from a plan.
    planned: frozenset[str] = frozenset()  # The options that it filled in.
    time_kinds: tuple[str, ...] = ()  # How the plan interpreted each column of `time`.
    # Whether the sides must follow each other in the given order. If not, they only must not
    # overlap in time.
    in_order: bool = True
    in_pairs: bool = False  # Whether each column of the key is meant to be on several sides.
    purge: Purge | None = None

    @classmethod
    def of(cls, columns: Mapping[str, Columns], missing: str, exact_keys: bool) -> AuditRequest:
        """Validate the user's arguments, and turn each column argument into a list."""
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
