"""Simulate how often the 95% intervals of `dasksplit.score` hold the true score.

Run as `python -m benchmarks.coverage [RUNS]`. Two fixed models are scored on many test sets. Each
group has a random size and an effect of its own on the label, so its rows are not independent.
"""

from __future__ import annotations

import sys

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import get_scorer

import dasksplit

SCORING = ["accuracy", "roc_auc", "neg_log_loss"]


def draw(groups: int, rows_per_group: float, rng: np.random.Generator) -> pd.DataFrame:
    group = np.arange(groups).repeat(rng.geometric(1 / rows_per_group, groups))
    a, b, noise = rng.normal(size=(3, len(group)))
    a += rng.normal(size=groups)[group]
    y = a + b / 2 + noise + rng.normal(size=groups)[group] > 0
    return pd.DataFrame({"group": group + rng.integers(2**40), "a": a, "b": b, "y": y * 1})


def coverage(
    groups: int, runs: int, rows_per_group: float = 20, by_group: bool = True
) -> pd.Series:
    """Return the share of intervals that cover, for a model and for a difference, by metric."""
    rng = np.random.default_rng(0)
    world = draw(int(2e6 / rows_per_group), rows_per_group, rng)
    train, models, truth = world[:20_000], {}, {}
    for name, features in (("one", ["a"]), ("two", ["a", "b"])):
        models[name] = LogisticRegression().fit(train[features], train.y)
        for metric in SCORING:
            truth[name, metric] = get_scorer(metric)(models[name], world[features], world.y)
    truth |= {("two - one", m): truth["two", m] - truth["one", m] for m in SCORING}
    truth, covered = pd.Series(truth), 0
    for run in range(runs):
        test = dd.from_pandas(draw(groups, rows_per_group, rng), 2)
        options = {"groups": "group" if by_group else None, "random_state": run}
        with dask.config.set(scheduler="sync"):
            found = dasksplit.score(models, test, "y", scoring=SCORING, **options)
        found = found.set_index(["model", "metric"])
        covered += truth.between(found.low, found.high)
    return (covered / runs).drop("one")


if __name__ == "__main__":
    runs = int(sys.argv[1]) if len(sys.argv) > 1 else 1000
    table = {
        "2,000 independent rows": coverage(2000, runs, rows_per_group=1, by_group=False),
        "30 groups": coverage(30, runs),
        "1,000 groups": coverage(1000, runs),
        "1,000 groups, ignored": coverage(1000, runs, by_group=False),
    }
    print(pd.DataFrame(table).to_string(float_format="{:.1%}".format))
