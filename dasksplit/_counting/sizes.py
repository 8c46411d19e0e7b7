"""Count the train and test rows that a rule gives."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from dasksplit._base.arrays import Array
from dasksplit._keys.blocks import Block
from dasksplit._rules.locators import Inputs
from dasksplit._rules.rule import Rule
from dasksplit._rules.schemes import TEST


def count_train_test(inputs: Inputs, blocks: Iterable[Block], partition: int, rule: Rule) -> Array:
    """Count one partition's train and test rows in each split."""
    counts = np.zeros((rule.scheme.n_splits, 2), np.int64)
    for located in rule.walk(blocks, partition, inputs):
        for split, row in enumerate(counts):
            roles = rule.roles(located.units, split)
            row += np.maximum(roles, 0).sum(), np.count_nonzero(roles == TEST)
    return counts
