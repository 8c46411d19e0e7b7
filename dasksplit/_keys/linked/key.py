"""The key for linked groups, and the public function that makes it."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa

from dasksplit._base.arrays import Array
from dasksplit._base.errors import SplitError, warn
from dasksplit._columns.blocks import Block
from dasksplit._columns.key import NOT_STORED, Countable, Key, input_columns, keys_among
from dasksplit._columns.key_kinds import warn_of_twins
from dasksplit._keys.linked.counting import CountLinks, LinkSummary
from dasksplit._keys.linked.links import LinkingValue
from dasksplit._keys.linked.locator import through_links
from dasksplit._rules.solution import Solution


@dataclass(frozen=True)
class Linked(Key, kind="linked"):
    """The key that `linked` returns. A row's value is the number of its linked group."""

    ignore: tuple[Any, ...] = ()
    same_ids: bool = False
    # What `learn` found. A plan keeps the links in its `LinkedLocator`, and not here.
    summary: LinkSummary | None = field(default=None, compare=False, metadata=NOT_STORED)

    @property
    def identifiers(self) -> dict[Hashable, Hashable]:
        return {name: LinkingValue((name,), self.ignore) for name in self.columns}

    @property
    def shares_ids(self) -> bool:
        return self.same_ids

    def learn(self, rows: Countable) -> Linked:
        summary: LinkSummary = rows.count(CountLinks(self))
        if rows.is_text:
            for name, table in zip(self.columns, summary.links.tables, strict=True):
                warn_of_twins(table.keys[0], name)
        return replace(self, summary=summary)

    def read(self, block: Block) -> pa.Array:
        assert self.summary is not None
        groups = self.summary.links.groups_of(block).max(axis=0)
        return pa.array(groups, mask=groups < 0)

    @property
    def counted_rows(self) -> Array | None:
        return None if self.summary is None or self.summary.valueless_rows else self.summary.rows

    def describe(self, value: Any) -> Any:
        return value if self.summary is None or value is None else self.summary.links.example(value)

    def finish_plan(self, solution: Solution, rows: Countable) -> None:
        assert self.summary is not None
        solution.rule = through_links(solution.rule, self.summary.links)
        solution.groups = list(self.columns)
        audit_spec = solution.about.get("audit", {})
        is_within = solution.parts_each_group
        described = {"columns": input_columns(self.columns), "ignore": list(self.ignore)}
        audit_spec = {name: value for name, value in audit_spec.items() if name != "within"}
        audit_spec |= {"groups": [], "within_linked" if is_within else "linked": described}
        solution.about = solution.about | {"audit": audit_spec}
        if self.summary.is_of_all_rows and (warning := self.summary.lopsided_warning()):
            warn(warning)

    def __repr__(self) -> str:
        ignore = [f"ignore={list(self.ignore)!r}"] if self.ignore else []
        same_ids = ["same_ids=True"] * self.same_ids
        return f"linked({', '.join([*map(repr, self.columns), *ignore, *same_ids])})"


def linked(*columns: Hashable, ignore: Iterable[Any] = (), same_ids: bool = False) -> Linked:
    """Group rows that share a value in any one of several columns.

    Pass the result as ``groups``. Two rows are in the same group if they share a value in one of
    the columns, directly or through a chain of other rows. Equal values in different columns do not
    join rows, unless `same_ids` is set.

    Parameters
    ----------
    *columns : str
        The names of the columns. A name may be a field of a struct or JSON object, such as
        "meta.site". A `text` key may stand in place of a name.
    ignore : list of str or numbers, optional
        Values to treat as null, such as placeholders: they never join rows. The list applies to all
        the columns.
    same_ids : bool, default False
        Treat the columns as one set of ids, as for the two ends of an edge or the two questions of
        a pair.

    Returns
    -------
    Linked
        A key to pass as ``groups``.

    Examples
    --------
    Users 0 and 1 share a phone, so they are one group. An unknown device joins nobody.

    >>> import pandas as pd
    >>> import dasksplit as ds
    >>> df = pd.DataFrame({"user": range(30), "device": ["phone"] * 2 + ["unknown"] * 28})
    >>> person = ds.linked("user", "device", ignore=["unknown"])
    >>> [test.tolist() for _, test in ds.LeaveOneGroupOut().split(df, groups=person)][:3]
    [[0, 1], [2], [3]]
    """
    if not columns or not all(isinstance(name, str | int | tuple | Key) for name in columns):
        raise TypeError('linked takes the names of columns, as in linked("user", "device").')
    if len(set(columns)) < len(columns):
        raise SplitError(f"linked names a column twice: {columns!r}. Name each once.")
    given = ignore if isinstance(ignore, Iterable) and not isinstance(ignore, str) else [ignore]
    values = [value.item() if isinstance(value, np.generic) else value for value in given]
    values = [value for value in values if value is not None and value == value]
    if not all(isinstance(value, str | int | float) for value in values):
        raise TypeError(f"ignore must be a list of texts and numbers, not {ignore!r}.")
    if not isinstance(same_ids, bool):
        raise TypeError(f"same_ids must be True or False; got {same_ids!r}.")
    if same_ids and (learning := [key for key in keys_among(columns) if key.learns]):
        raise SplitError(
            f"{learning[0]!r} compares the values of one column, so it cannot share ids with "
            "another. Leave out similarity (--similarity)."
        )
    return Linked(columns, tuple(values), same_ids)
