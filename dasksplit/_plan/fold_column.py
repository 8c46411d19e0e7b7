"""Compute the fold column, first as integer codes and then as Arrow values."""

from __future__ import annotations

import numpy as np
import pyarrow as pa

from dasksplit._base.arrays import Array, code_type
from dasksplit._rules.rule import TRAIN_TEST, Rule, Units
from dasksplit._rules.schemes import NO_FOLD, TEST, UNUSED


def fold_codes(rule: Rule, units: Units, split: int | None) -> Array:
    """Return each row's fold code or, if `split` is given, 0 for train and 1 for test.

    A row that has no fold, or that the split does not use, gets `NO_FOLD`.
    """
    if split is None:
        return rule.fold_codes(units)
    roles = rule.roles(units, split)
    return np.where(roles == UNUSED, np.int8(NO_FOLD), roles == TEST)


def fold_values(rule: Rule, codes: Array, split: int | None) -> pa.Array:
    """Return the numbers or names that codes stand for, with a null for `NO_FOLD`."""
    folds = TRAIN_TEST if split is not None else rule.scheme.folds
    assert folds is not None
    numbers = pa.array(codes.astype(code_type(len(folds))), mask=codes == NO_FOLD)
    return pa.DictionaryArray.from_arrays(numbers, folds) if isinstance(folds[0], str) else numbers
