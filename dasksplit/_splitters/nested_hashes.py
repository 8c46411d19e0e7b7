"""Detect an attempt to split rows with the same hash that selected them.

The train side of a hashed split holds only the keys from part of the range of hashes. Splitting it
again with the same key and salt would leave some folds empty or small. This module looks at where
the rows came from, and at whether their hashes leave an unlikely gap.
"""

from __future__ import annotations

import os
import re
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from dasksplit._base.arrays import Array
from dasksplit._base.errors import SplitError, listed
from dasksplit._columns.blocks import Block
from dasksplit._counting.pooled import PooledAggregation
from dasksplit._engine.source import Source
from dasksplit._frames.source import FrameSource
from dasksplit._plan_file import archive as plan_file
from dasksplit._rules.locators import HashLocator, Inputs
from dasksplit._rules.rule import Rule
from dasksplit._splitters.data import DataToSplit
from dasksplit._storage.layout import PLAN
from dasksplit._storage.paths import FsPath

_LARGEST_HASH_PLAN = 2**16
_PREVIEWED_ROWS = 200_000
# Thresholds on the chance that uniform hashes leave a gap as wide as the one found. Below `_DOUBT`
# in a preview, all rows are read. Below `_PROOF` in all rows, the split is refused.
_DOUBT, _PROOF = 1e-2, 1e-9
_CELL_BITS = 12
_IN_A_FOLD = re.compile(r"(?P<output>.+)/(?P<folder>[^/=*]+=[^/*?\[]+)(/[^/]*)?")


def refuse_same_hash(locator: HashLocator, data: DataToSplit) -> None:
    """Refuse to hash rows that are one side or fold of a split by the same hash."""
    salt = locator.salt
    if _is_chosen_by(locator, data) or _avoids_hashes(locator, data):
        raise SplitError(
            f"These rows were chosen by the same hash of {listed(data.groups)} with the same salt, "
            f"{salt}, so some folds would be empty or small. Pass salt={salt + 1} "
            f"(--salt {salt + 1}) for hash folds, or random_state={salt + 1} (--seed {salt + 1}) "
            "for a stable hold-out."
        )


def _is_chosen_by(locator: HashLocator, data: DataToSplit) -> bool:
    """Tell whether the rows are known to be one side, or some folds, of a split by this hash."""
    earlier = _with_salt([*_earlier_rules(data), *_output_rules(data)], locator)
    # Several sides may have been concatenated again. `_avoids_hashes` decides that case.
    return len(earlier) == 1 and earlier[0].columns == locator.columns


def _with_salt(rules: list[Rule], locator: HashLocator) -> list[HashLocator]:
    """Return the hash locators of these rules that have the same salt as `locator`."""
    found = (rule.by_hash for rule in rules)
    return [each for each in found if each and each.salt == locator.salt]


def _earlier_rules(data: DataToSplit) -> list[Rule]:
    return [selection.rule for selection in data.source.selections]


def _output_rules(data: DataToSplit) -> list[Rule]:
    """Return the rules of the local outputs from which the source reads only some of the folds."""
    folders: dict[str, set[str]] = {}
    for path in data.source.locations():
        if found := _IN_A_FOLD.fullmatch(os.path.abspath(path).replace(os.sep, "/")):
            folders.setdefault(found["output"], set()).add(found["folder"])
    plans = {FsPath.of(output) / PLAN: names for output, names in folders.items()}
    # A hashed plan stores no keys and is small, so larger plan files need not be read.
    small = (p for p in plans if p.exists() and p.fs.size(p.path) < _LARGEST_HASH_PLAN)
    rules = {plan: plan_file.load(plan).rule for plan in small}
    return [rule for p, rule in rules.items() if len(plans[p]) < len(rule.scheme.folds or ())]


def _avoids_hashes(locator: HashLocator, data: DataToSplit) -> bool:
    """Tell whether the keys' hashes leave a gap that is too wide to be chance.

    This takes a pass over all rows. So it runs only if the frame is persisted, if an earlier split
    used the same salt, or if a preview looks uneven.
    """
    source, finder = data.source, _FindHashes(replace(locator, missing="drop"))
    is_persisted = isinstance(source, FrameSource) and source.pinned.is_persisted
    if is_persisted or _with_salt(_earlier_rules(data), locator) or _looks_uneven(finder, source):
        return source.count(finder) < _PROOF
    return False


def _looks_uneven(finder: _FindHashes, source: Source) -> bool:
    """Tell whether the hashes in a few blocks leave a suspicious gap.

    That proves nothing, because the rows may be sorted.
    """
    used, rows = finder.start(), 0
    for block in source.preview(finder.reads()):
        used, rows = finder.step(used, block), rows + len(block)
        if rows >= _PREVIEWED_ROWS or np.count_nonzero(used) >= len(used) // 4:
            break
    return finder.finish(used) < _DOUBT


@dataclass(frozen=True)
class _FindHashes(PooledAggregation[Array, float]):
    """Records which cells of the range of hashes are occupied.

    The summary is an upper bound on the chance that uniform hashes leave a gap as wide as the
    widest one found.
    """

    locator: HashLocator

    def reads(self) -> list[Hashable]:
        return self.locator.columns

    def start(self) -> Array:
        return np.zeros(2**_CELL_BITS, bool)

    def step(self, part: Array, block: Block) -> Array:
        hashes, _ = self.locator.locate(Inputs([], {}), block, None)
        part[hashes >> np.uint64(64 - _CELL_BITS)] = True
        return part

    def merge(self, parts: Sequence[Array]) -> Array:
        return np.asarray(np.any(parts, axis=0))

    def finish(self, total: Array) -> float:
        used = np.flatnonzero(total)
        widest = (np.diff(used, prepend=-1, append=len(total)).max() - 1) / len(total)
        return float((len(used) + 1) * (1 - widest) ** len(used))
