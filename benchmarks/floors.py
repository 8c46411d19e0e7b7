"""The least that a job could take: only reading its columns, or also writing them, with Arrow."""

from __future__ import annotations

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from benchmarks.events import FEATURES


def _each_file(data: Path, work: Callable[[Path], object]) -> None:
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(work, sorted(data.rglob("*.parquet"))))


def _table(file: Path, columns: list[str] | None) -> pa.Table:
    return pq.ParquetFile(file, pre_buffer=False).read(columns, use_threads=False)


def read(data: Path, *columns: str) -> None:
    _each_file(data, lambda file: len(_table(file, list(columns) or None)))


def rewrite(data: Path, out: Path) -> None:
    """Read the key, as planning must, and then copy every file, with no dictionary to build."""
    read(data, "user_id")
    out.mkdir()
    options = {"use_dictionary": ["label"], "compression": {"user_name": "snappy"}}
    _each_file(data, lambda file: pq.write_table(_table(file, None), out / file.name, **options))


def rewrite_csv(data: Path, out: Path) -> None:
    """Parse the key, as planning and then writing must, and copy the bytes."""
    key = pyarrow.csv.ConvertOptions(
        include_columns=["user_id"], column_types={"user_id": pa.string()}
    )
    for _ in range(2):
        pyarrow.csv.read_csv(data / "events.csv", convert_options=key)
    with open(data / "events.csv", "rb") as source, open(out, "wb") as copy:
        while chunk := source.read(2**22):
            copy.write(chunk)


def sgd(data: Path) -> None:
    """Read the rows to train and again to score, and fit on four fifths of them five times."""
    import numpy as np
    from sklearn.linear_model import SGDClassifier

    def matrix(file: Path) -> tuple[np.ndarray, np.ndarray]:
        table = _table(file, ["user_id", "label", *FEATURES])
        return np.column_stack(table.select(FEATURES).columns), table["label"].to_numpy()

    def train_and_score(file: Path) -> None:
        X, y = matrix(file)
        model, rows = SGDClassifier(shuffle=False), len(y) * 4 // 5
        for _ in range(5):
            model.partial_fit(X[:rows], y[:rows], classes=[0, 1, 2])
        model.predict(matrix(file)[0])

    _each_file(data, train_and_score)
