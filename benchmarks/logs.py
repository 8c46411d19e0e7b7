"""The splits of event logs: each user's last rows, and users linked by devices."""

from __future__ import annotations

from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from scipy.sparse import coo_array, csgraph

import dasksplit
from benchmarks.peers import greedy_loop

CUTOFFS = """
    select user_id, max(time, 2)[2] as cutoff from read_parquet($files)
    group by user_id having count(*) > 2
"""


def with_devices(data: Path) -> Path:
    """Give each user two devices, and one user in eight a device of the next one."""
    folder = data.with_name(f"{data.name}-devices")
    if not folder.exists():
        unfinished = folder.with_suffix(".unfinished")
        unfinished.mkdir(exist_ok=True)
        users = np.unique(pq.read_table(data, columns=["user_id"])["user_id"])
        for number, file in enumerate(sorted(data.iterdir())):
            ids = pq.read_table(file, columns=["user_id"])["user_id"]
            owners = users.searchsorted(ids)
            second = np.random.default_rng(number).integers(0, 2, len(owners))
            devices = (2 * owners + second * np.where(owners % 8, 1, 2)) * 0x9E3779B97F
            pq.write_table(pa.table({"user_id": ids, "device": devices}), unfinished / file.name)
        unfinished.rename(folder)
    return folder


def plan_last(data: Path, n: float = 2) -> dasksplit.Plan:
    return dasksplit.LeaveLastOut("time", n).plan(dasksplit.open_dataset(data), groups="user_id")


def write_last(data: Path, out: Path) -> None:
    plan_last(data).write(dasksplit.open_dataset(data), out)


def duckdb_plan_last(data: Path) -> pa.Table:
    return pa.table(duckdb.sql(CUTOFFS, params={"files": f"{data}/*.parquet"}).arrow())


def duckdb_write_last(data: Path, out: Path) -> None:
    cutoffs = duckdb.from_arrow(duckdb_plan_last(data))
    duckdb.execute("set preserve_insertion_order = false")
    joined = duckdb.read_parquet(f"{data}/*.parquet").join(cutoffs, "user_id", "left")
    marked = joined.select("* exclude cutoff, if(time >= cutoff, 'test', 'train') as fold")
    marked.write_parquet(str(out), partition_by=["fold"])


def plan_linked(data: Path) -> str:
    groups = dasksplit.linked("user_id", "device")
    plan = dasksplit.GroupKFold(5).plan(dasksplit.open_dataset(data), groups=groups)
    return f"{plan.summary().test_groups.sum():,} groups"


def duckdb_plan_linked(data: Path) -> str:
    rows = duckdb.read_parquet(f"{data}/*.parquet")
    links = rows.aggregate("user_id, device, count(*) as n").fetchnumpy()
    users, left = np.unique(links["user_id"], return_inverse=True)
    devices, right = np.unique(links["device"], return_inverse=True)
    nodes = len(users) + len(devices)
    graph = coo_array((np.ones(len(left), bool), (left, len(users) + right)), (nodes, nodes))
    groups = csgraph.connected_components(graph, directed=False)[1]
    folds = greedy_loop(np.bincount(groups[left], links["n"]).astype(np.int64))
    return f"{len(folds):,} groups, {len(left):,} links"
