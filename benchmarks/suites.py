"""Which jobs are compared with which. The first job of a suite is the base of its ratios."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

# Rows, groups and files.
EVENTS = (40_000_000, 1_000_000, 40)
TENTH = (4_000_000, 1_000_000, 4)
DOUBLE = (80_000_000, 1_000_000, 80)
SMALL = (4_000_000, 100_000, 4)
ONE_CSV = (10_000_000, 1_000_000, 10)
MANY_GROUPS = (40_000_000, 10_000_000, 40)
SMALL_FILES = (2_000_000, 100_000, 2_000)
MANY_FILES = (40_000_000, 1_000_000, 5_000)
LABELLED = (1_000_000, 100_000, 10)
# Documents, those that are no copies, and files.
CORPUS = (200_000, 160_000, 8)
LARGE_CORPUS = (2_000_000, 1_600_000, 80)

FLOOR = "Floor"
GROUP = "--groups user_id"
SHUFFLED = "--method kfold --shuffle --seed 0"
STRATIFIED = "--method stratified-kfold --y label --shuffle --seed 0 --permutation keyed"
BOOTSTRAP = "--method bootstrap --n-splits 1 --seed 0"


@dataclass(frozen=True)
class Job:
    """A function of `ours` or `peers`, called with the data, an output if it has one, and more."""

    title: str
    function: str
    arguments: tuple[Any, ...] = ()
    data: tuple[int, int, int] = EVENTS
    worker_memory: str | None = None  # Run on two workers of this size, not on threads.
    without: str | None = None  # A module to hide.
    prepare: str | None = None  # A function that first makes the job's input from the data.
    make: str = "events.make_events"  # The function that writes the data.
    check: str | None = None  # A function that checks the output afterwards, untimed.


def _split(title: str, options: str, data: tuple[int, int, int] = EVENTS, **more: Any) -> Job:
    return Job(title, "ours.command", ("split", options), data, **more)


def _growth(options: str) -> list[Job]:
    return [
        _split("4 million rows", options, TENTH, worker_memory="900MB"),
        _split("40 million rows", options, worker_memory="900MB"),
    ]


def _many_groups(groups: int, worker_memory: str) -> Job:
    return _split(
        f"{groups:,} groups on {worker_memory} workers",
        GROUP,
        (2 * groups, groups, max(groups // 500_000, 2)),
        worker_memory=worker_memory,
        make="many_groups.make_visits",
        check="many_groups.check_folds",
    )


SUITES = {
    "int-key": [
        Job("dasksplit", "ours.plan", ("group",)),
        Job("DuckDB count + loop", "peers.duckdb_plan", ("user_id",)),
        Job("Polars count + loop", "peers.polars_plan", ("user_id",)),
        Job("Dask groupby + loop", "peers.dask_plan", ("user_id",)),
        Job("collect + scikit-learn", "peers.sklearn_plan", ("GroupKFold", None, "user_id")),
        Job(FLOOR, "floors.read", ("user_id",)),
    ],
    "string-key": [
        Job("dasksplit", "ours.plan", ("group by name",)),
        Job("dasksplit plan (CLI)", "ours.command", ("plan", "--groups user_name")),
        Job("DuckDB count + loop", "peers.duckdb_plan", ("user_name",)),
        Job("Polars count + loop", "peers.polars_plan", ("user_name",)),
        Job("Dask groupby + loop", "peers.dask_plan", ("user_name",)),
        Job(FLOOR, "floors.read", ("user_name",)),
    ],
    "write": [
        _split("dasksplit split (CLI)", GROUP),
        Job("dasksplit plan.write", "ours.plan_and_write"),
        _split("the CLI, shuffled kfold", SHUFFLED),
        _split("the CLI, hash-kfold", f"--method hash-kfold {GROUP}"),
        Job("Polars", "peers.polars_write"),
        Job("DuckDB", "peers.duckdb_write"),
        Job("Dask merge + partition_on", "peers.dask_write"),
        Job(FLOOR, "floors.rewrite"),
    ],
    "append": [
        _split("split anew", GROUP),
        Job("first append of 1%", "appends.append", prepare="appends.output"),
        Job("later append of 1%", "appends.append", prepare="appends.output_with_digests"),
    ],
    "growth-append": [
        Job(title, "appends.append", (), data, "900MB", prepare="appends.output_with_digests")
        for title, data in (("to 4 million rows", TENTH), ("to 40 million rows", EVENTS))
    ],
    "csv": [
        Job("Polars", "csv_files.polars_split", (), ONE_CSV, prepare="csv_files.one_file"),
        _split("dasksplit split (CLI)", GROUP, ONE_CSV, prepare="csv_files.one_file"),
        Job("DuckDB", "csv_files.duckdb_split", (), ONE_CSV, prepare="csv_files.one_file"),
        Job(FLOOR, "floors.rewrite_csv", (), ONE_CSV, prepare="csv_files.one_file"),
    ],
    "stratified-group": [
        Job("dasksplit[fast]", "ours.plan", ("stratified group",), SMALL),
        Job("dasksplit without numba", "ours.plan", ("stratified group",), SMALL, without="numba"),
        Job(
            "collect + scikit-learn",
            "peers.sklearn_plan",
            ("StratifiedGroupKFold", "label", "user_id"),
            SMALL,
        ),
    ],
    "stratified": [
        Job("dasksplit plan", "ours.plan", ("stratified",)),
        Job("dasksplit plan + fold column", "ours.plan_and_fold_column", ("stratified",)),
        Job("collect + scikit-learn", "peers.sklearn_plan", ("StratifiedKFold", "label", None)),
    ],
    "holdout": [
        Job("GroupKFold", "ours.plan", ("group",)),
        Job("stratified, grouped Holdout", "ours.plan", ("holdout",)),
    ],
    "last-rows": [
        Job("DuckDB", "logs.duckdb_plan_last"),
        Job("dasksplit", "logs.plan_last"),
        Job(FLOOR, "floors.read", ("user_id", "time")),
    ],
    "last-fifth": [
        Job("the last two rows", "logs.plan_last"),
        Job("the last fifth", "logs.plan_last", (0.2,)),
    ],
    "last-rows-write": [
        Job("DuckDB", "logs.duckdb_write_last"),
        Job("dasksplit", "logs.write_last"),
    ],
    "linked": [
        Job("DuckDB + SciPy + loop", "logs.duckdb_plan_linked", prepare="logs.with_devices"),
        Job("dasksplit", "logs.plan_linked", prepare="logs.with_devices"),
        Job(FLOOR, "floors.read", prepare="logs.with_devices"),
    ],
    "multilabel": [
        Job(
            title,
            f"special.{name}",
            more,
            LABELLED,
            make="special.make_labels",
            check="special.check_labels",
        )
        for title, name, more in (
            ("iterative-stratification", "iterative_folds", ()),
            ("dasksplit", "plan_labels", ()),
            ("dasksplit, with groups", "plan_labels", ("user_id",)),
        )
    ],
    "places": [
        Job(key, "special.plan_by", (key,), prepare="special.with_places")
        for key in ("integer", "cells", "buffer", "crossed")
    ],
    "distinct": [
        Job(title, "special.plan_within_users", (at_random,), prepare="special.with_places")
        for title, at_random in (("the last two values", False), ("two random items", True))
    ],
    "near-copies": [
        Job(title, function, (), CORPUS, make="texts.make_corpus", check="texts.check_plan")
        for title, function in (("rensa", "texts.rensa_plan"), ("dasksplit", "texts.plan"))
    ],
    "growth-near-copies": [
        Job(f"{data[0]:,} documents", "texts.plan", (), data, "1GB", make="texts.make_corpus")
        for data in (CORPUS, LARGE_CORPUS)
    ],
    "sgd": [
        Job("dasksplit cross_val_score", "ours.cross_validate"),
        Job("the same, on 900 MB workers", "ours.cross_validate", worker_memory="900MB"),
        Job("loop over folds with Incremental", "peers.incremental_loop"),
        Job(FLOOR, "floors.sgd"),
    ],
    "search": [
        Job("12 calls to cross_val_score", "ours.loop_over_candidates", data=SMALL),
        Job("GridSearchCV", "ours.search", data=SMALL),
    ],
    **{
        kind: [
            Job(title, function, (kind,), SMALL, make="models.make_table")
            for title, function in (
                ("scikit-learn, in memory", "models.sklearn_search"),
                ("dasksplit", "models.search"),
            )
        ]
        for kind in ("ridge", "logistic")
    },
    "xgboost": [
        Job(f"{rows:,} rows", "models.boost", (), data, "1GB", make="models.make_wide_table")
        for rows in (500_000, 5_000_000)
        for data in [(rows, 100_000, rows // 50_000)]
    ],
    "audit": [
        Job("DuckDB, 64-bit row hash", "audits.duckdb_audit", prepare="audits.split"),
        Job("dasksplit", "audits.audit", prepare="audits.split"),
        Job(FLOOR, "floors.read", prepare="audits.split"),
    ],
    "audit-files": [
        _split("split 2,000 small files", GROUP, SMALL_FILES),
        Job("audit the output", "audits.audit", (), SMALL_FILES, prepare="audits.split"),
        Job("audit the 2,000 files as two sides", "audits.audit_files", (), SMALL_FILES),
    ],
    "growth-group": _growth(GROUP),
    "growth-keyed": _growth(STRATIFIED),
    "growth-bootstrap": _growth(BOOTSTRAP),
    "beyond-memory": [
        _split("group-kfold", GROUP, DOUBLE, worker_memory="900MB"),
        _split("stratified-kfold", STRATIFIED, DOUBLE, worker_memory="900MB"),
        _split("bootstrap", BOOTSTRAP, DOUBLE, worker_memory="900MB"),
    ],
    "extremes": [
        _split("1 million groups, 40 files", GROUP),
        _split("10 million groups", GROUP, MANY_GROUPS),
        _split("10 million groups, string key", "--groups user_name", MANY_GROUPS),
    ],
    "groups-5m": [_many_groups(500_000, "700MB"), _many_groups(5_000_000, "700MB")],
    "groups-50m": [_many_groups(5_000_000, "2GB"), _many_groups(50_000_000, "2GB")],
    "many-files": [
        _split("40 files", GROUP),
        _split("5,000 files", GROUP, MANY_FILES),
        Job(f"{FLOOR}, 5,000 files", "floors.rewrite", (), MANY_FILES),
    ],
    "many-files-cluster": [
        _split("40 files", GROUP, worker_memory="900MB"),
        _split("5,000 files", GROUP, MANY_FILES, worker_memory="900MB"),
    ],
}
