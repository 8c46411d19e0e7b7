"""The same jobs, done as well as they can be without dasksplit."""

from __future__ import annotations

import heapq
from pathlib import Path

import dask.dataframe as dd
import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
from dask_ml.wrappers import Incremental
from sklearn import model_selection
from sklearn.linear_model import SGDClassifier
from sklearn.metrics import accuracy_score

from benchmarks.events import FEATURES

duckdb.execute("set enable_progress_bar = false")


def greedy_loop(sizes: np.ndarray) -> np.ndarray:
    """Deal sorted groups to five folds as scikit-learn does, with a heap."""
    order = np.argsort(sizes, kind="stable")[::-1]
    loads = [(0, fold) for fold in range(5)]
    dealt = []
    for size in sizes[order].tolist():
        load, fold = loads[0]
        heapq.heapreplace(loads, (load + size, fold))
        dealt.append(fold)
    folds = np.empty(len(sizes), np.int8)
    folds[order] = dealt
    return folds


def sklearn_plan(data: Path, splitter: str, y: str | None, groups: str | None) -> None:
    frame = pd.read_parquet(data, columns=[name for name in (y, groups) if name])
    options = {} if groups else {"shuffle": True, "random_state": 0}
    cv = getattr(model_selection, splitter)(5, **options)
    folds = np.empty(len(frame), np.int8)
    for fold, (_, test) in enumerate(cv.split(frame, frame.get(y), frame.get(groups))):
        folds[test] = fold


def dask_plan(data: Path, key: str) -> pd.DataFrame:
    sizes = dd.read_parquet(data).groupby(key).size().compute().sort_index()
    return pd.DataFrame({key: sizes.index, "fold": greedy_loop(sizes.to_numpy())})


def duckdb_plan(data: Path, key: str) -> pa.Table:
    rows = duckdb.read_parquet(f"{data}/*.parquet")
    sizes = pa.table(rows.aggregate(f"{key}, count(*) as n").order(key).arrow())
    return pa.table({key: sizes[key], "fold": greedy_loop(sizes["n"].to_numpy())})


def polars_plan(data: Path, key: str) -> pl.DataFrame:
    sizes = pl.scan_parquet(data).group_by(key).len().sort(key).collect(engine="streaming")
    return sizes.select(key, fold=greedy_loop(sizes["len"].to_numpy()))


def dask_write(data: Path, out: Path) -> None:
    table = dd.from_pandas(dask_plan(data, "user_id"), npartitions=1)
    dd.read_parquet(data).merge(table).to_parquet(out, partition_on="fold", write_index=False)


def duckdb_write(data: Path, out: Path) -> None:
    table = duckdb.from_arrow(duckdb_plan(data, "user_id"))
    duckdb.execute("set preserve_insertion_order = false")
    joined = duckdb.read_parquet(f"{data}/*.parquet").join(table, "user_id")
    joined.write_parquet(str(out), partition_by=["fold"])


def polars_write(data: Path, out: Path) -> None:
    joined = pl.scan_parquet(data).join(polars_plan(data, "user_id").lazy(), on="user_id")
    folders = pl.PartitionBy(out, key="fold", include_key=False)
    joined.sink_parquet(folders, compression="snappy", mkdir=True, maintain_order=False)


def incremental_loop(data: Path) -> str:
    """Loop over the folds, with the table broadcast and each partition filtered in one task."""
    table = duckdb_plan(data, "user_id")
    keys, folds = pd.Index(table["user_id"].to_numpy()), table["fold"].to_numpy()
    keys.get_indexer(keys[:1])
    df = dd.read_parquet(data, columns=["user_id", "label", *FEATURES])

    def side(part: pd.DataFrame, fold: int, test: bool) -> pd.DataFrame:
        return part[(folds[keys.get_indexer(part["user_id"])] == fold) == test]

    def hits(part: pd.DataFrame, model: SGDClassifier) -> pd.DataFrame:
        right = accuracy_score(
            part["label"], model.predict(part[FEATURES].to_numpy()), normalize=False
        )
        return pd.DataFrame({"right": [right], "rows": [len(part)]})

    scores = []
    for fold in range(5):
        train, test = (df.map_partitions(side, fold, t, meta=df._meta) for t in (False, True))
        model = Incremental(SGDClassifier(random_state=0), shuffle_blocks=False)
        model.fit(train[FEATURES].values, train["label"].values, classes=[0, 1, 2])
        sums = (
            test.map_partitions(hits, model.estimator_, meta={"right": float, "rows": int})
            .sum()
            .compute()
        )
        scores.append(sums["right"] / sums["rows"])
    return f"accuracy {np.mean(scores):.4f}"
