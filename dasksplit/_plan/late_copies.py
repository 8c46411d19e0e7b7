"""Put near copies that a plan has not seen into the groups of their originals.

A plan holds no text, so the planned texts are read again together with the new ones.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa

from dasksplit._base.arrays import Array
from dasksplit._base.errors import SplitError
from dasksplit._columns.blocks import Block
from dasksplit._columns.hashing import hash_rows
from dasksplit._columns.table import KeyTable
from dasksplit._counting.pooled import PooledAggregation, TallyRows
from dasksplit._engine.source import AllSides, Source
from dasksplit._plan.renaming import with_key
from dasksplit._rules.rule import Rule
from dasksplit._rules.solution import Solution
from dasksplit._text.key import Text, near_copy_keys, seen_texts


def with_late_copies(
    solution: Solution, new: Source, open_held: Callable[[], Source] | None
) -> Solution:
    """Return the solution whose key joins the near copies among the new rows.

    `open_held` opens the planned rows in an append. Otherwise `new` must include them.
    """
    solution, rule = replace(solution), solution.rule
    for key in near_copy_keys(solution.group_key):
        if len(solution.group_key) > 1:
            raise SplitError(
                f"A plan by {key!r} and further columns takes no new rows. Plan again on all the "
                "data."
            )
        if (held := open_held and open_held()) is None:
            _require_planned_texts(rule, key, new)
        rows = AllSides([new] if held is None else [held, new])
        found = key.learn(rows)
        found.finish_plan(solution, rows)
        if found.copies is None or found.originals is None:
            continue
        known = key.originals_of(found.copies.keys[0])
        sides = _sides(rule, key, known)
        # A planned text is new to an output that was written from only some of the planned rows.
        is_new = sides < 0 if held is None else ~held.count(_FindPresent(key.exact, found.copies))
        if rule.by_hash:  # A hash places any text, planned or not.
            sides[is_new] = -1
        # A new text follows a planned text of its cluster, if there is one.
        leaders = np.arange(len(sides))
        leaders[found.originals[sides >= 0]] = np.flatnonzero(sides >= 0)
        leaders = np.where(sides < 0, leaders[found.originals], np.arange(len(sides)))
        torn = _torn(found.originals, sides)
        conflicts = torn[is_new[torn]]
        if len(conflicts) and not rule.drops_conflicts:
            shown = key.exact.example_of(found.copies.keys[0][int(conflicts[0])].as_py(), rows)
            raise SplitError(
                f"A new text is a near copy of texts in different folds, so the folds would leak: "
                f"{shown!r}. Plan again on all the data, or pass "
                'conflicts="drop" (--conflicts drop) to leave such rows out.'
            )
        originals = known.take(pa.array(leaders, mask=np.isin(np.arange(len(sides)), conflicts)))
        rule = with_key(rule, key, _grown(key, found.copies, originals))
    return replace(solution, rule=rule)


def check_copies_are_known(solution: Solution, open_table: Callable[[], Source]) -> None:
    """Refuse a table that may have near copies which a plan by hash has not seen.

    Such a plan lists only the texts that have copies, so it recognises its texts only all together.
    Other plans list their groups, and refuse each text that they have not seen.
    """
    if not solution.rule.by_hash or not (keys := near_copy_keys(solution.group_key)):
        return
    source = open_table()
    source.require(required := solution.rule.locators[0].required)
    if source.identity(required) == solution.data and not source.info.rewritable:
        return
    for key in keys:
        checksum = source.count(TallyRows([key.exact], partial(_sum_of_ids, key.exact))) % 2**64
        if str(checksum) not in seen_texts(solution):
            raise SplitError(
                "This table does not have exactly the planned texts. A plan by the hash of "
                f"{key!r} cannot tell which are new, and might part one from its near copy. For "
                "some of the planned rows, split all of them and filter afterwards. For new rows, "
                "plan again on all the data, or add them to the plan's output with append=True "
                "(--append)."
            )


def _sum_of_ids(key: Text, block: Block) -> int:
    return int(key.ids_of(block)[0].sum())


def _planned(rule: Rule, key: Text) -> tuple[KeyTable, Array] | None:
    """Return the planned values of a key and their units, if the rule lists them."""
    listing = rule.by_group.key_listing() if rule.by_group else None
    if listing is None:
        return None
    values = listing.keys[listing.names.index(key)]
    return KeyTable([values.drop_null()]), listing.units[np.asarray(values.is_valid())]


def _sides(rule: Rule, key: Text, values: pa.Array) -> Array:
    """Number the key's values so that those with the same folds are equal. Unknown ones get -1."""
    if by_hash := rule.by_hash:
        return rule.fold_codes({by_hash.unit: hash_rows([values], by_hash.salt)}).astype(np.int64)
    planned = _planned(rule, key)
    assert planned is not None
    places = planned[0].find([values]) if len(planned[0]) else np.full(len(values), -1)
    sides, piles = np.append(planned[1], 0)[places], rule.scheme.pile_table
    if piles is not None and len(rule.locators) == 1:
        sides = np.unique(piles[:, sides], axis=1, return_inverse=True)[1].ravel()
    return np.where(places < 0, -1, sides)


def _torn(clusters: Array, sides: Array) -> Array:
    """Return the positions of all texts whose cluster has texts on two sides."""
    highest = np.full(len(sides), -1)
    np.maximum.at(highest, clusters, sides)
    is_lower = (sides >= 0) & (sides < highest[clusters])
    return np.flatnonzero(np.isin(clusters, clusters[is_lower]))


def _grown(key: Text, copies: KeyTable, originals: pa.Array) -> Text:
    """Add near copies to those that a key knows."""
    if key.copies is None or key.originals is None:
        return key.with_copies(copies.keys[0], originals)
    (known,) = key.copies.keys
    others = np.flatnonzero(copies.find([known]) < 0)
    places = key.originals[others]
    return key.with_copies(
        pa.concat_arrays([known.take(others), copies.keys[0]]),
        pa.concat_arrays([known.take(pa.array(places, mask=places < 0)), originals]),
    )


def _require_planned_texts(rule: Rule, key: Text, source: Source) -> None:
    planned = _planned(rule, key)
    if planned is None:
        raise SplitError(
            f"A plan by the hash of {key!r} does not know which texts it has seen, so it cannot be "
            "extended. Append the new rows to its output with append=True, or plan again."
        )
    if len(planned[0]) and (absent := (~source.count(_FindPresent(key, planned[0]))).sum()):
        raise SplitError(
            f"The table lacks {absent:,} of the planned texts, and a plan holds no text to compare "
            "new ones with. Pass the planned and the new rows together, or append the new rows to "
            "the plan's output with append=True."
        )


@dataclass(frozen=True, eq=False)
class _FindPresent(PooledAggregation[Array, Array]):
    """Tells for each value in a table whether some row has it as its key."""

    key: Text
    values: KeyTable

    def reads(self) -> list[Hashable]:
        return [self.key]

    def start(self) -> Array:
        return np.zeros(len(self.values), bool)

    def step(self, part: Array, block: Block) -> Array:
        places = self.values.find(block.keys([self.key]))
        part[places[places >= 0]] = True
        return part

    def merge(self, parts: Sequence[Array]) -> Array:
        return np.asarray(np.logical_or.reduce(parts))

    def finish(self, total: Array) -> Array:
        return total
