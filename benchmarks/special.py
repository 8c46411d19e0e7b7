"""Splits by several labels, by cells on the globe, and by crossed users and items."""

from __future__ import annotations

from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from iterstrat.ml_stratifiers import MultilabelStratifiedKFold

import dasksplit

LABELS = [f"label{at:02}" for at in range(100)]
KEYS = {
    "integer": "user_id",
    "cells": dasksplit.cells("lat", "lon", km=50),
    "buffer": dasksplit.cells("lat", "lon", km=50, buffer_km=10),
    "crossed": dasksplit.crossed("user_id", "item_id"),
}


def make_labels(root: Path, rows: int, groups: int, files: int) -> Path:
    """Write 100 labels, of which the k-th is on about 0.4 / k of the rows. They come together."""
    folder = root / f"labels-{rows}-{files}"
    if not folder.exists():
        (unfinished := folder.with_suffix(".unfinished")).mkdir(parents=True, exist_ok=True)
        for number in range(files):
            rng, size = np.random.default_rng(number), rows // files
            richness = rng.gamma(2, 0.5, size)
            flags = [(rng.random(size) < 0.4 / k * richness).view(np.int8) for k in range(1, 101)]
            table = pa.table([*flags, rng.integers(groups, size=size)], [*LABELS, "user_id"])
            pq.write_table(table, unfinished / f"part-{number:05d}.parquet")
        unfinished.rename(folder)
    return folder


def plan_labels(data: Path, out: Path, groups: str | None = None) -> None:
    kind = dasksplit.StratifiedGroupKFold if groups else dasksplit.StratifiedKFold
    splitter = kind(5, shuffle=True, random_state=0)
    splitter.plan(data, dasksplit.multilabel(*LABELS), groups).save(out)


def iterative_folds(data: Path, out: Path) -> None:
    flags = np.column_stack(pq.read_table(data, columns=LABELS).columns)
    folds = np.zeros(len(flags), np.int8)
    splits = MultilabelStratifiedKFold(5, shuffle=True, random_state=0).split(flags, flags)
    for fold, (_, test) in enumerate(splits):
        folds[test] = fold
    np.save(out, folds)


def check_labels(data: Path, out: Path) -> str:
    """Say by how many rows the folds differ at most, in any label and in size."""
    rows = pq.read_table(data).to_pandas()
    folds = (
        dasksplit.load_plan(out).assign(data).fold.compute()
        if out.exists()
        else np.load(f"{out}.npy")
    )
    by_fold = rows[LABELS].groupby(np.asarray(folds))
    return (
        f"labels differ by {np.ptp(by_fold.sum(), axis=0).max()}, sizes by {np.ptp(by_fold.size())}"
    )


def with_places(data: Path) -> Path:
    """Give each row a random point between 60 degrees south and north, and one of 100,000 items."""
    folder = data.with_name(f"{data.name}-places")
    if not folder.exists():
        (unfinished := folder.with_suffix(".unfinished")).mkdir(exist_ok=True)
        for number, file in enumerate(sorted(data.iterdir())):
            users, rng = pq.read_table(file, columns=["user_id"]), np.random.default_rng(number)
            size = len(users)
            more = {
                "lat": rng.uniform(-60, 60, size),
                "lon": rng.uniform(-180, 180, size),
                "item_id": (rng.random(size) ** 3 * 100_000).astype(np.int64),
            }
            pq.write_table(pa.table({"user_id": users["user_id"], **more}), unfinished / file.name)
        unfinished.rename(folder)
    return folder


def plan_by(data: Path, key: str) -> dasksplit.Plan:
    return dasksplit.GroupKFold(5).plan(dd.read_parquet(data), groups=KEYS[key])


def plan_within_users(data: Path, at_random: bool) -> dasksplit.Plan:
    last = dasksplit.LeaveLastOut("item_id", 2, distinct=True)
    return (dasksplit.LeaveRandomOut("item_id", 2) if at_random else last).plan(
        data, groups="user_id"
    )
