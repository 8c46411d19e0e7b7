"""The jobs, done with dasksplit."""

from __future__ import annotations

import contextlib
import io
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import dask.dataframe as dd
from distributed import Client

import dasksplit
from benchmarks.events import FEATURES
from dasksplit._cli.commands import main

ALPHAS = [10 ** (-step / 3) for step in range(6, 18)]
SPLITTERS = {
    "group": (dasksplit.GroupKFold(5), {"groups": "user_id"}),
    "group by name": (dasksplit.GroupKFold(5), {"groups": "user_name"}),
    "stratified group": (dasksplit.StratifiedGroupKFold(5), {"y": "label", "groups": "user_id"}),
    "stratified": (dasksplit.StratifiedKFold(5, shuffle=True, random_state=0), {"y": "label"}),
    "holdout": (
        dasksplit.Holdout({"train": 0.8, "validation": 0.1, "test": 0.1}, random_state=0),
        {"y": "label", "groups": "user_id"},
    ),
}


def plan(data: Path, splitter: str) -> dasksplit.Plan:
    cv, keys = SPLITTERS[splitter]
    return cv.plan(dd.read_parquet(data), **keys)


def plan_and_fold_column(data: Path, splitter: str) -> None:
    cv, keys = SPLITTERS[splitter]
    df = dd.read_parquet(data)
    cv.plan(df, **keys).assign(df)["fold"].compute()


def plan_and_write(data: Path, out: Path) -> None:
    df = dd.read_parquet(data)
    dasksplit.GroupKFold(5).plan(df, groups="user_id").write(df, out)


def command(data: Path, out: Path, name: str, options: str) -> None:
    with contextlib.redirect_stdout(io.StringIO()):
        main([name, str(data), str(out), *options.split()], standalone_mode=False)


def cross_validate(data: Path) -> str:
    from sklearn.linear_model import SGDClassifier

    model, df = SGDClassifier(random_state=0), dd.read_parquet(data)
    scores = dasksplit.cross_val_score(model, df, "label", features=FEATURES, groups="user_id")
    return f"accuracy {scores.mean():.4f}"


def loop_over_candidates(data: Path) -> str:
    from sklearn.linear_model import SGDClassifier

    df, options = dd.read_parquet(data), {"features": FEATURES, "groups": "user_id"}
    models = [SGDClassifier(alpha=alpha, random_state=0) for alpha in ALPHAS]
    best = max(dasksplit.cross_val_score(model, df, "label", **options).mean() for model in models)
    return f"best accuracy {best:.4f}"


def search(data: Path) -> str:
    from sklearn.linear_model import SGDClassifier

    grid = dasksplit.GridSearchCV(SGDClassifier(random_state=0), {"alpha": ALPHAS}, refit=False)
    grid.fit(dd.read_parquet(data), "label", features=FEATURES, groups="user_id")
    return f"best accuracy {grid.best_score_:.4f}"


@contextlib.contextmanager
def small_cluster(worker_memory: str) -> Iterator[Any]:
    """Two workers of one thread. The scheduler lives in the client's process."""
    with Client(
        n_workers=2,
        threads_per_worker=1,
        memory_limit=worker_memory,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
    ) as client:
        workers = set(client.nthreads())
        yield client
        if set(client.nthreads()) != workers:
            raise RuntimeError("A worker was killed.")
