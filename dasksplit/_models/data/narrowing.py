"""Changes the roles that a split gives its rows: for validation, down-sampling or segments."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from dasksplit._base.arrays import Array, rows_by_code
from dasksplit._columns.canonical import Keys
from dasksplit._columns.hashing import hash_rows
from dasksplit._columns.table import KeyTable
from dasksplit._rules.rule import train_test_positions
from dasksplit._rules.schemes import TEST, UNUSED

_MOST_FOR_EXACT_DRAW = 10**9 - 1  # The largest total for NumPy's `multivariate_hypergeometric`.


@dataclass(frozen=True, eq=False)
class Narrowing(ABC):
    """A change of roles that a reader makes as it loads. It must be the same in every pass."""

    columns: list[Hashable]

    @abstractmethod
    def apply(self, roles: Array, splits: range, values: Keys, partition: int) -> None:
        """Change a partition's roles, of shape (rows, splits), given the values of `columns`."""


@dataclass(frozen=True, eq=False)
class Validation(Narrowing):
    """Makes a share of the train groups the test rows, and leaves out the real test rows.

    Without `columns`, each row is a group.
    """

    share: float
    seed: int

    def apply(self, roles: Array, splits: range, values: Keys, partition: int) -> None:
        if values:
            draws = hash_rows(values, self.seed) / 2.0**64
        else:
            draws = np.random.default_rng([self.seed, partition]).random(len(roles))
        roles[roles == TEST] = UNUSED
        roles[(roles > 0) & (draws < self.share)[:, None]] = TEST


@dataclass(frozen=True, eq=False)
class DownSampling(Narrowing):
    """Keeps a random choice of each class's train rows. `columns` has the label."""

    classes: Array
    quotas: Array  # Shape (splits, partitions, classes).
    seed: int

    def apply(self, roles: Array, splits: range, values: Keys, partition: int) -> None:
        codes = pd.Index(self.classes).get_indexer(values[0].to_numpy(zero_copy_only=False))
        for column, quotas, split in zip(roles.T, self.quotas, splits, strict=True):
            train = train_test_positions(column)[0]
            kept = train[drawn(codes[train], quotas[partition], [self.seed, split, partition])]
            column[train] = UNUSED
            column += np.bincount(kept, minlength=len(column)).astype(np.int8)


@dataclass(frozen=True, eq=False)
class Segments(Narrowing):
    """Lets the n-th split use only the rows that have the n-th key of `table`."""

    table: KeyTable

    def apply(self, roles: Array, splits: range, values: Keys, partition: int) -> None:
        roles[self.table.find(values)[:, None] != np.array(splits)] = UNUSED


def drawn(codes: Array, quotas: Array, seed: list[int]) -> Array:
    """Return the sorted positions of a random choice of ``quotas[code]`` rows for each code."""
    rng = np.random.default_rng(seed)
    chosen = [
        rng.choice(members, quotas[code], replace=False) if quotas[code] < len(members) else members
        for code, members in rows_by_code(codes)
    ]
    return np.sort(np.concatenate([np.zeros(0, np.intp), *chosen]))


def partition_quotas(lengths: Array, wanted: Array, rng: np.random.Generator) -> Array:
    """Draw how many rows of each class each partition gives to a random sample.

    `lengths` has the shape (classes, partitions), and the result has its transpose.
    """

    def quotas(available: Array, most: int) -> Array:
        if (total := int(available.sum())) <= most:
            return available
        if total <= _MOST_FOR_EXACT_DRAW:
            return rng.multivariate_hypergeometric(available, most)
        return np.asarray(np.minimum(rng.multinomial(most, available / total), available))

    return np.array([quotas(*each) for each in zip(lengths, wanted, strict=True)]).T
