"""Derives the rows that models learn from, where those are not just each split's train rows."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from dasksplit._base.errors import SplitError, listed
from dasksplit._models.data.counts import Folds
from dasksplit._models.data.narrowing import DownSampling, Validation, partition_quotas
from dasksplit._models.data.rows import TRAINING

_DRAWS = 10


def with_validation(folds: Folds, share: float, seed: int) -> Folds:
    """Return folds that divide each split's train rows into train and validation, as test rows."""
    for draw in range(_DRAWS):  # Among few groups, a draw may hold out none or all.
        narrowing = Validation(folds.columns.fit_groups, share, seed + draw)
        readers = [reader.narrowed(narrowing) for reader in folds.using(TRAINING)]
        if (found := folds.with_readers(readers)).sizes.all():
            return found
    raise SplitError(
        f"validation_size={share} holds out none or all of some split's train rows. Move it "
        "towards 0.5, or use more groups."
    )


def down_sampled(folds: Folds, most_rows: Mapping[Any, int | None], seed: int) -> Folds:
    """Return folds whose splits train on at most these numbers of rows of each class."""
    if folds.classes is None:
        raise SplitError(
            "A dict as max_train_rows is for a classifier of one label. Pass a number."
        )
    classes = folds.classes.tolist()
    if unknown := [label for label in most_rows if label not in classes]:
        raise SplitError(
            f"max_train_rows names {listed(unknown)}, but the classes are {listed(classes)}."
        )
    wanted = np.array([most_rows.get(label) or folds.sizes.max() for label in classes])
    folds = folds if folds.samples else folds.with_readers(folds.readers, samples=True)
    readers = []
    for reader in folds.using(TRAINING):
        quotas = [
            partition_quotas(folds.class_lengths(at), wanted, np.random.default_rng([seed, at]))
            for at in reader.splits
        ]
        narrowing = DownSampling(
            folds.columns.labels, np.asarray(folds.classes), np.array(quotas), seed
        )
        readers.append(reader.narrowed(narrowing))
    return folds.with_readers(readers)


def by_query(folds: Folds) -> Folds:
    """Return folds whose partitions have whole queries, which are the groups."""
    key = folds.columns.fit_groups
    return folds.with_readers([reader.by_query(key) for reader in folds.using(TRAINING)])
