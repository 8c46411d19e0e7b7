"""Make the `events` data: heavy-tailed groups, scattered over every file."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

FEATURES = [f"x{i}" for i in range(8)]
YEAR_START = np.datetime64("2025-01-01", "us")
YEAR_MICROSECONDS = 365 * 86_400 * 10**6


def make_events(root: Path, rows: int, groups: int, files: int) -> Path:
    """Write the data under `root`, unless it is there, and return its folder."""
    folder = root / f"events-{rows}-{groups}-{files}"
    if folder.exists():
        return folder
    unfinished = folder.with_suffix(".unfinished")
    unfinished.mkdir(parents=True, exist_ok=True)

    rng = np.random.default_rng(0)
    ids = rng.integers(0, 2**63, groups)
    names = pa.array([f"user-{value >> 15:012x}" for value in ids.tolist()])
    popularity = rng.lognormal(sigma=1.5, size=groups).cumsum()

    def write_file(number: int) -> None:
        rng = np.random.default_rng([1, number])
        size = rows // files
        # Every group appears once; the other rows follow the heavy tail.
        certain = np.arange(number, groups, files)
        draws = np.sort(rng.random(size - len(certain))) * popularity[-1]
        users = rng.permutation(np.concatenate([certain, popularity.searchsorted(draws)]))
        label = rng.choice(3, size, p=[0.90, 0.09, 0.01])
        table = pa.table(
            {
                "user_id": ids[users],
                "user_name": names.take(users),
                "time": YEAR_START + rng.integers(0, YEAR_MICROSECONDS, size),
                "label": label,
                **{name: rng.normal(size=size) + 0.5 * label for name in FEATURES},
            }
        )
        pq.write_table(table, unfinished / f"part-{number:05d}.parquet")

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(write_file, range(files)))
    return unfinished.rename(folder)
