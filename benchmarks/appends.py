"""Append 1% new rows to an output of the `events` data."""

from __future__ import annotations

import shutil
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

from benchmarks.ours import command


def _new_rows(data: Path, path: Path, seed: int) -> None:
    """Write new events, of which one in ten is by a new user."""
    files, rng = sorted(data.glob("*.parquet")), np.random.default_rng(seed)
    rows = sum(pq.read_metadata(file).num_rows for file in files) // 100
    table = pq.read_table(files[0])[:rows]
    users = np.where(rng.random(rows) < 0.1, rng.integers(0, 2**63, rows), table["user_id"])
    for name, values in (("user_id", users), ("x0", rng.normal(size=rows))):
        table = table.set_column(table.schema.get_field_index(name), name, [values])
    pq.write_table(table, path)


def output(data: Path) -> Path:
    """Return a folder with a fresh output, and with rows to append to it."""
    folder = data.with_name(f"{data.name}-appends")
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    command(data, folder / "out", "split", "--groups user_id")
    _new_rows(data, folder / "new.parquet", 1)
    return folder


def output_with_digests(data: Path) -> Path:
    """Do the same, with an output that has had its first append."""
    folder = output(data)
    append(folder)
    _new_rows(data, folder / "new.parquet", 2)
    return folder


def append(folder: Path) -> None:
    command(folder / "new.parquet", folder / "out", "split", "--append")
