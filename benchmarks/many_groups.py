"""Data with tens of millions of groups, and the check of its folds."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

_ODD = np.uint64(0x9E3779B97F4A7C15)  # Multiplying by it scatters ids, and keeps them distinct.


def make_visits(root: Path, rows: int, groups: int, files: int) -> Path:
    """Write two columns under `root`, unless they are there, and return their folder."""
    folder = root / f"visits-{rows}-{groups}-{files}"
    if folder.exists():
        return folder
    unfinished = folder.with_suffix(".unfinished")
    unfinished.mkdir(parents=True, exist_ok=True)
    for number in range(files):
        rng = np.random.default_rng([2, number])
        # Every group appears once; the other rows favour the first groups.
        certain = np.arange(number, groups, files)
        draws = (rng.random(rows // files - len(certain)) ** 3 * groups).astype(np.int64)
        users = rng.permutation(np.concatenate([certain, draws]))
        ids = (users.view(np.uint64) * _ODD).view(np.int64)
        table = pa.table({"user_id": ids, "x": rng.random(len(ids), np.float32)})
        pq.write_table(table, unfinished / f"part-{number:05d}.parquet")
    return unfinished.rename(folder)


def check_folds(data: Path, out: Path) -> str:
    """Check that every row is in the fold that scikit-learn's rule gives its group."""
    from benchmarks.peers import greedy_loop  # Its imports would count towards the job's memory.

    keys, sizes = np.unique(_users(data), return_counts=True)
    folds = greedy_loop(sizes)
    for fold in range(5):
        expected = keys[folds == fold].repeat(sizes[folds == fold])
        if not np.array_equal(np.sort(_users(out / f"fold={fold}")), expected):
            raise RuntimeError(f"Fold {fold} has other rows than scikit-learn's.")
    return "scikit-learn's folds"


def _users(folder: Path) -> np.ndarray:
    return pq.read_table(folder, columns=["user_id"])["user_id"].to_numpy()
