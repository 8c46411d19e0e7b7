"""Split one large CSV file into five folds of CSV, with all cells read as text."""

from __future__ import annotations

from pathlib import Path

import duckdb
import polars as pl
import pyarrow as pa

from benchmarks.peers import greedy_loop


def one_file(data: Path) -> Path:
    """Write the events as one file, unless it is there, and return its folder."""
    folder = data.with_name(f"{data.name}-csv")
    if not folder.exists():
        unfinished = data.with_name(f"{folder.name}.unfinished")
        pl.scan_parquet(data).sink_csv(unfinished / "events.csv", mkdir=True)
        unfinished.rename(folder)
    return folder


def polars_split(data: Path, out: Path) -> None:
    rows = pl.scan_csv(data / "events.csv", infer_schema=False)
    sizes = rows.group_by("user_id").len().sort("user_id").collect(engine="streaming")
    folds = sizes.select("user_id", fold=greedy_loop(sizes["len"].to_numpy()))
    folders = pl.PartitionBy(out, key="fold", include_key=False)
    rows.join(folds.lazy(), on="user_id").sink_csv(folders, mkdir=True, maintain_order=False)


def duckdb_split(data: Path, out: Path) -> None:
    rows = duckdb.read_csv(str(data / "events.csv"), all_varchar=True)
    sizes = pa.table(rows.aggregate("user_id, count(*) as n").order("user_id").arrow())
    folds = pa.table({"user_id": sizes["user_id"], "fold": greedy_loop(sizes["n"].to_numpy())})
    duckdb.execute("set preserve_insertion_order = false")
    rows.join(duckdb.from_arrow(folds), "user_id").write_csv(str(out), partition_by=["fold"])
