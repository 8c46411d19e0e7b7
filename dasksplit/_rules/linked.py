"""Apply a rule that was solved for linked groups to rows that only have the linked columns."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from dasksplit._base.arrays import Array
from dasksplit._base.errors import UNSEEN_WAYS, SplitError, listed
from dasksplit._keys.blocks import Block
from dasksplit._keys.canonical import Keys, key_values, take_keys
from dasksplit._keys.key_kinds import key_kind
from dasksplit._keys.links import UNSEEN, LinkedBlock, Links, crosses_sides
from dasksplit._rules.dealers import TableDealer
from dasksplit._rules.locators import Found, GroupLocator, Inputs, TableInfo, ValueLocator
from dasksplit._rules.rule import Rule


@dataclass(eq=False)
class LinkedLocator(ValueLocator):
    """Finds each row's linked group, and lets `inner` locate the row by it.

    `piles` is draws by linked groups. Groups that have the same piles may be joined by new rows.
    """

    links: Links
    inner: ValueLocator
    piles: Array | None
    conflicts: str = "error"  # What happens to a row that joins others. Plans do not store it.

    def __post_init__(self) -> None:
        self.unit, self.missing = self.inner.unit, self.inner.missing
        self.columns = list(self.links.linked.columns)

    @property
    def required(self) -> list[Hashable]:
        return self.columns + [name for name in self.inner.required if name != self.links.linked]

    @cached_property
    def sides(self) -> Array:
        """A number for each linked group, which is equal for those that may be joined."""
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
        values = self.links.linked.read(block)
        found = self.links.find(values)
        groups = found.max(axis=0)
        chosen = np.arange(len(block)) if rows is None else rows
        # A new value could link two folds through rows of different partitions, unnoticed.
        unseen = (found == UNSEEN).any(axis=0)[chosen]
        if unseen.any() and inputs.unseen == "error":
            raise self._unseen(values, found)
        conflicts = self.conflicting(found)[chosen] & ~unseen
        if conflicts.any() and self.conflicts == "error":
            examples = list(dict.fromkeys(key_values(take_keys(values, chosen[conflicts][:100]))))
            raise joins_folds(f"{listed(self.columns)} of {listed(examples, 3)}")
        seen = None
        if (unseen | conflicts).any():
            seen = np.flatnonzero(~(unseen | conflicts))
            rows = chosen[seen]
        units, kept = self.inner.locate(inputs, LinkedBlock(block, self.links.linked, groups), rows)
        return units, kept if seen is None else seen if kept is None else seen[kept]

    def _unseen(self, values: Keys, found: Array) -> SplitError:
        at = int((found == UNSEEN).any(axis=1).argmax())
        examples = values[at].filter(found[at] == UNSEEN)[:100].unique().to_pylist()
        return SplitError(
            f"{self.columns[at]!r} has keys that the plan has never seen, such as "
            f"{listed(examples, 5)}. {UNSEEN_WAYS}"
        )

    def sample(self, most: int) -> Array:
        return self.inner.sample(most)


def joins_folds(example: str) -> SplitError:
    """Describe new rows that link groups which the plan keeps apart."""
    return SplitError(
        f"New rows join linked groups of different folds, such as {example}, so the folds would "
        'leak. Plan again on all the data, or pass conflicts="drop" (--conflicts drop) to leave '
        "those rows out."
    )


def through_links(rule: Rule, links: Links) -> Rule:
    """Make the locators that read the group column find it from the linked columns."""
    piles, dealer = None, getattr(rule.scheme, "dealer", None)
    by_group = rule.locators[0]
    if isinstance(by_group, GroupLocator) and isinstance(dealer, TableDealer):
        numbers = by_group.table.keys[0].drop_null()  # A null, for rows of no value, comes last.
        piles = np.full((len(dealer.table), links.n_groups), -1, dealer.table.dtype)
        piles[:, np.asarray(numbers, np.int64)] = dealer.table[:, : len(numbers)]
    locators = [
        LinkedLocator(links, each, piles)
        if isinstance(each, ValueLocator) and links.linked in each.required
        else each
        for each in rule.locators
    ]
    return replace(rule, locators=locators)
