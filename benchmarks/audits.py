"""Audits of rows and groups, by dasksplit and by DuckDB."""

from __future__ import annotations

from pathlib import Path

import duckdb

import dasksplit
from benchmarks import ours
from benchmarks.events import FEATURES


def split(data: Path) -> Path:
    """Return five folds of the data, which are written once and kept beside it."""
    out = data.with_name(f"{data.name}-folds")
    if not (out / "_SUCCESS").exists():
        ours.command(data, out, "split", "--groups user_id --overwrite")
    return out


def audit(folds: Path) -> str:
    report = dasksplit.audit_output(folds)[""]
    return f"{report.identical_rows:,} rows, {report.shared_groups:,} groups shared"


def audit_files(data: Path) -> str:
    sides = [dasksplit.open_dataset(data / f"*[{digits}].parquet") for digits in ("0-7", "89")]
    report = dasksplit.audit(sides, groups="user_id")
    return f"{report.identical_rows:,} rows, {report.shared_groups:,} groups shared"


def duckdb_audit(folds: Path) -> str:
    duckdb.execute("set enable_progress_bar = false")
    duckdb.read_parquet(f"{folds}/*/*.parquet", hive_partitioning=True).create_view("folds")
    rows, groups = (
        duckdb.sql(
            f"select count(*) from (from folds select 1 group by {key} "
            "having min(fold) < max(fold))"
        ).fetchall()[0][0]
        for key in (f"hash(user_id, user_name, time, label, {', '.join(FEATURES)})", "user_id")
    )
    return f"{rows:,} rows, {groups:,} groups shared"
