"""Searches over exact linear models against scikit-learn's, and xgboost beyond memory."""

from __future__ import annotations

from pathlib import Path

import dask.dataframe as dd
import distributed  # noqa: F401 - Dask would import it during the timed job.
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from sklearn import model_selection
from sklearn.linear_model import LogisticRegression, Ridge
from xgboost import XGBClassifier

import dasksplit

SEARCHES = {
    "ridge": (Ridge(), {"alpha": np.geomspace(1e-2, 1e7, 20)}, "number", "r2"),
    "logistic": (LogisticRegression(), {"C": np.geomspace(1e-5, 10, 5)}, "label", "neg_log_loss"),
}


def make_table(root: Path, rows: int, groups: int, files: int, width: int = 16) -> Path:
    """Write correlated features, a number that depends on them, and a label that does."""
    folder = root / f"features-{width}-{rows}-{files}"
    if not folder.exists():
        (unfinished := folder.with_suffix(".unfinished")).mkdir(parents=True, exist_ok=True)
        effects = np.random.default_rng(0).normal(0, 1.5 / width**0.5, width)
        for number in range(files):
            rng, size = np.random.default_rng([1, number]), rows // files
            features = rng.normal(size=(width, size)) + 0.7 * rng.normal(size=size)
            outcome = effects @ features + rng.logistic(size=size)
            columns = {f"x{at}": column for at, column in enumerate(features)}
            columns |= {"user_id": rng.integers(groups, size=size), "number": outcome}
            table = pa.table(columns | {"label": (outcome > 0).astype(np.int64)})
            pq.write_table(table, unfinished / f"part-{number:05d}.parquet")
        unfinished.rename(folder)
    return folder


def make_wide_table(root: Path, rows: int, groups: int, files: int) -> Path:
    return make_table(root, rows, groups, files, 100)


def _features(df: pd.DataFrame | dd.DataFrame) -> list[str]:
    return [name for name in df.columns if name.startswith("x")]


def search(data: Path, kind: str) -> str:
    (model, grid, y, scoring), df = SEARCHES[kind], dd.read_parquet(data)
    found = dasksplit.GridSearchCV(model, grid, scoring=scoring)
    found.fit(df, y, features=_features(df), groups="user_id")
    return f"best {found.best_score_:.8f}"


def sklearn_search(data: Path, kind: str) -> str:
    (model, grid, y, scoring), df = SEARCHES[kind], pd.read_parquet(data)
    found = model_selection.GridSearchCV(
        model, grid, scoring=scoring, cv=model_selection.GroupKFold()
    )
    found.fit(df[_features(df)].to_numpy(), df[y].to_numpy(), groups=df.user_id)
    return f"best {found.best_score_:.8f}"


def boost(data: Path) -> str:
    df = dd.read_parquet(data)
    model = dasksplit.fit(XGBClassifier(n_estimators=20), df, "label", features=_features(df))
    accuracy = dasksplit.score(model, df.partitions[0], "label").score[0]
    size = sum(file.stat().st_size for file in data.iterdir())
    return f"{size / 1e9:.1f} GB, accuracy {accuracy:.4f}"
