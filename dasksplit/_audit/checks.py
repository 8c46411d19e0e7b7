"""Which checks an audit makes, and on which columns."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

import pandas as pd

from dasksplit._base.errors import SplitError, check_missing
from dasksplit._keys.linked import Linked

Columns: TypeAlias = Hashable | list[Hashable] | None


class Unchecked(NamedTuple):
    """Rows that a check could not cover, because they have a null in one of these columns."""

    rows: int
    columns: list[Hashable]
    can_group: bool = True  # Whether null could serve as one more value.


@dataclass(frozen=True)
class Checks:
    """The columns of each check."""

    groups: list[Hashable] = field(default_factory=list)
    linked: list[Hashable] = field(default_factory=list)
    y: list[Hashable] = field(default_factory=list)
    time: list[Hashable] = field(default_factory=list)
    within: list[Hashable] = field(default_factory=list)
    label_end: list[Hashable] = field(default_factory=list)
    ignore: list[Hashable] = field(default_factory=list)
    placeholders: tuple[Any, ...] = ()  # Values that link nothing.
    within_placeholders: tuple[Any, ...] | None = None  # Set if `within` is linked.
    time_kinds: tuple[str, ...] = ()  # How a plan read the columns of `time`.
    in_order: bool = True  # Whether a later side that is earlier in time is a leak.
    missing: str = "error"
    exact_keys: bool = False

    @staticmethod
    def of(
        groups: Columns | Linked,
        y: Columns,
        time: Columns,
        within: Columns | Linked,
        label_end: Columns,
        ignore: Columns,
        missing: str,
        exact_keys: bool,
    ) -> Checks:
        """Read the arguments of `audit`."""
        check_missing(missing)
        links = groups if isinstance(groups, Linked) else Linked(())
        given = {
            "groups": None if links.columns else groups,
            "y": y,
            "time": time,
            "within": list(within.columns) if isinstance(within, Linked) else within,
            "label_end": label_end,
            "ignore": ignore,
        }
        names: dict[str, Any] = {role: _names(value, role) for role, value in given.items()}
        if len(names["label_end"]) > 1:
            raise SplitError("label_end must be one column.")
        return Checks(
            **names,
            linked=list(links.columns),
            placeholders=links.ignore,
            within_placeholders=within.ignore if isinstance(within, Linked) else None,
            missing=missing,
            exact_keys=exact_keys,
        )

    @property
    def columns(self) -> list[Hashable]:
        """The columns that some check reads."""
        return [name for role, names in self.roles.items() if role != "ignore" for name in names]

    @property
    def roles(self) -> dict[str, list[Hashable]]:
        """The columns of each check, by the name of its field."""
        return {role: names for role, names in vars(self).items() if isinstance(names, list)}


def _names(given: Any, role: str) -> list[Hashable]:
    names = [] if given is None else list(given) if isinstance(given, list | tuple) else [given]
    if not all(pd.api.types.is_scalar(name) or isinstance(name, tuple) for name in names):
        raise TypeError(f"In audit, {role} must be a column's name, or a list of names.")
    return list(dict.fromkeys(names))
