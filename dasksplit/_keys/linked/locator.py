"""Apply a plan for linked groups to rows, and catch new values and rows that would join folds."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, cast

import numpy as np
import pyarrow as pa

from dasksplit._base.arrays import Array
from dasksplit._base.errors import WITHOUT_A_TABLE, SplitError, listed
from dasksplit._columns.blocks import Block
from dasksplit._columns.canonical import Keys, key_values, take_keys
from dasksplit._columns.key_kinds import key_kind
from dasksplit._columns.table import KeyTable
from dasksplit._keys.linked.counting import CountLinks
from dasksplit._keys.linked.links import UNSEEN, Links, linking_values
from dasksplit._rules.locators import (
    Found,
    GroupLocator,
    Inputs,
    KeyListing,
    Regrouping,
    TableInfo,
    ValueLocator,
    unseen_keys,
)
from dasksplit._rules.rule import Rule
from dasksplit._solvers.components import crosses_sides


@dataclass(eq=False)
class LinkedLocator(ValueLocator):
    """Finds each row's linked group, and passes the group's number to the `inner` locator.

    `piles` has the shape (draws, linked groups). A new row may join two groups only if they have
    the same pile in every draw. A row that joins any other groups is a conflict. If `piles` is
    None, every row that joins two groups is a conflict.
    """

    grouping = "linked"

    links: Links
    inner: ValueLocator
    piles: Array | None
    # What happens to a row that is a conflict. Plan files do not store this.
    conflicts: str = "error"

    def __post_init__(self) -> None:
        self.unit, self.missing = self.inner.unit, self.inner.missing
        self.columns = list(self.links.linked.columns)

    @property
    def required(self) -> list[Hashable]:
        return self.inner.required

    @property
    def group_key(self) -> list[Hashable]:
        return [self.links.linked]

    @property
    def keeps_groups_whole(self) -> bool:
        return self.inner.keeps_groups_whole

    @property
    def group_table(self) -> GroupLocator:
        table = self.inner.group_table
        assert table is not None
        return table

    @property
    def why_no_new_rows(self) -> str | None:
        return self.inner.why_no_new_rows

    @property
    def axis_label(self) -> str:
        return self.inner.axis_label

    def key_listing(self) -> KeyListing | None:
        """List each value in its own column, with nulls in the other columns."""
        if not self.keeps_groups_whole:
            return None
        values = [table.keys[0] for table in self.links.tables]
        keys = [
            pa.concat_arrays([v if v is own else pa.nulls(len(v), own.type) for v in values])
            for own in values
        ]
        groups = self.group_table.table
        units = groups.find([pa.array(np.concatenate(self.links.groups), pa.int64())])
        planned = np.flatnonzero(units >= 0)  # All rows of a group may have been dropped.
        caveat = None
        if groups.keys[0].null_count:
            caveat = (
                "Rows with no value in any linked column form a group that this table does not "
                f"list. {WITHOUT_A_TABLE}"
            )
        return KeyListing(self.columns, take_keys(keys, planned), units[planned], False, caveat)

    def find_units(self, keys: Keys) -> Array:
        return self.group_table.table.find([pa.array(self.links.find(keys).max(axis=0))])

    def regroup(self, rows: Any, piles: Array, *, adding: bool) -> Regrouping | None:
        if not self.keeps_groups_whole:
            return None
        counting = CountLinks(self.links.linked)
        apart = self.sides if self.conflicts == "drop" else None
        summary = counting.finish(rows.totals(counting)[0], self.links, apart)
        summary.is_of_all_rows = not adding
        keys, piles = _renumbered(self.group_table.table.keys, piles, self.links, summary.links)
        key: Any = self.links.linked
        groups = replace(
            self.group_table, columns=[replace(key, summary=summary)], table=KeyTable(keys)
        )
        select = None if apart is None else partial(_in_one_group, summary.links)
        return Regrouping(groups, piles, select)

    @cached_property
    def sides(self) -> Array:
        """A number for each linked group. Groups with the same number may be joined by new rows."""
        if self.piles is None:
            return np.arange(self.links.n_groups)
        if len(self.piles) == 1:
            return self.piles[0].astype(np.int64) + 1
        return np.unique(self.piles, axis=1, return_inverse=True)[1].ravel()

    def conflicting(self, found: Array) -> Array:
        """Tell which rows join groups that must stay apart, given what `Links.find` returns."""
        joining = crosses_sides(found)
        if joining.any():
            groups = found[:, joining]
            joining[joining] = crosses_sides(np.where(groups < 0, -1, self.sides[groups.clip(0)]))
        return joining

    def key_kinds(self) -> dict[Hashable, str | None]:
        kinds = (key_kind(table.keys[0].type) for table in self.links.tables)
        return dict(zip(self.columns, kinds, strict=True))

    @property
    def drops_rows(self) -> bool:
        return self.inner.drops_rows or self.conflicts == "drop"

    def handling(self, missing: str | None, conflicts: str) -> LinkedLocator:
        return replace(self, inner=self.inner.handling(missing, conflicts), conflicts=conflicts)

    def checked(self, info: TableInfo, wanted: Sequence[Hashable]) -> list[Hashable]:
        return self.inner.checked(info, wanted)

    def locate(self, inputs: Inputs, block: Block, rows: Array | None) -> Found:
        values = linking_values(self.links.linked, block)
        found = self.links.find(values)
        groups = found.max(axis=0)
        chosen = np.arange(len(block)) if rows is None else rows
        # Rows with a new value count as unseen. Two such rows in different partitions could link
        # two folds, and no single task would notice.
        unseen = (found == UNSEEN).any(axis=0)[chosen]
        if unseen.any() and inputs.unseen == "error":
            at = int((found == UNSEEN).any(axis=1).argmax())
            raise unseen_keys([self.columns[at]], block, np.flatnonzero(found[at] == UNSEEN))
        conflicts = self.conflicting(found)[chosen] & ~unseen
        if conflicts.any() and self.conflicts == "error":
            examples = list(dict.fromkeys(key_values(take_keys(values, chosen[conflicts][:100]))))
            raise joins_folds(f"{listed(self.columns)} of {listed(examples, 3)}")
        seen = None
        if (unseen | conflicts).any():
            seen = np.flatnonzero(~(unseen | conflicts))
            rows = chosen[seen]
        grouped = block.with_values(self.links.linked, pa.array(groups, mask=groups < 0))
        units, kept = self.inner.locate(inputs, grouped, rows)
        return units, kept if seen is None else seen if kept is None else seen[kept]

    def sample(self, most: int) -> Array:
        return self.inner.sample(most)


def joins_folds(example: str) -> SplitError:
    """Build the error for new rows that link groups which the plan keeps apart."""
    return SplitError(
        f"New rows join linked groups of different folds, such as {example}, so the folds would "
        'leak. Plan again on all the data, or pass conflicts="drop" (--conflicts drop) to leave '
        "those rows out."
    )


def _in_one_group(links: Links, block: Block) -> Block:
    """Drop the rows whose values lie in several groups.

    These rows are conflicts, whose links were ignored when the groups were found.
    """
    conflicts = crosses_sides(links.groups_of(block))
    return block.take(np.flatnonzero(~conflicts)) if conflicts.any() else block


def _renumbered(keys: Keys, piles: Array, old: Links, new: Links) -> tuple[Keys, Array]:
    """Translate the planned group numbers and their piles to the numbering of the `new` links.

    Groups that the new links have merged must have the same piles. Otherwise this raises an error.
    """
    # The last entry is for the rows that have no linking value.
    numbers = np.full(old.n_groups + 1, new.n_groups)
    columns = zip(old.tables, old.groups, new.tables, new.groups, strict=True)
    for values, groups, table, new_groups in columns:
        if len(values):
            numbers[groups] = new_groups[table.find(values.keys)]
    distinct, first, codes = np.unique(
        numbers[np.asarray(keys[0].fill_null(old.n_groups))], return_index=True, return_inverse=True
    )
    torn = (piles != piles[:, first[codes]]).any(axis=0)
    if torn.any():
        pair = [keys[0][at].as_py() for at in (first[codes[torn.argmax()]], torn.argmax())]
        raise joins_folds(" and ".join(f"that of {old.example(group)}" for group in pair))
    return [pa.array(distinct, mask=distinct == new.n_groups)], piles[:, first]


def through_links(rule: Rule, links: Links) -> Rule:
    """Return the rule with its group locator wrapped in a `LinkedLocator`."""
    by_group, dealt, piles = rule.by_group, rule.scheme.pile_table, None
    assert by_group is not None and by_group.group_table is not None
    table = replace(by_group.group_table, columns=[links.linked])
    if dealt is not None and by_group.keeps_groups_whole:
        # The null key, for the rows that have no linking value, sorts last.
        numbers = table.table.keys[0].drop_null()
        piles = np.full((len(dealt), links.n_groups), -1, dealt.dtype)
        piles[:, np.asarray(numbers, np.int64)] = dealt[:, : len(numbers)]
    linked = LinkedLocator(links, cast(ValueLocator, by_group.with_group_table(table)), piles)
    return replace(rule, locators=[linked if each is by_group else each for each in rule.locators])
