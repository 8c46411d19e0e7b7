"""Simulate how often the 95% intervals of `dasksplit.score` hold the true score.

Run as `python -m benchmarks.coverage [RUNS]`. Two fixed models are scored on many test sets. Each
group has a random size and an effect of its own on the label, so its rows are not independent.
"""

from __future__ import annotations

import sys
import warnings
from dataclasses import dataclass

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import get_scorer

import dasksplit

SCORING = ["accuracy", "f1", "roc_auc", "average_precision", "neg_log_loss"]


@dataclass(frozen=True)
class Case:
    """A kind of test set."""

    groups: int
    rows_per_group: float = 20
    by_group: bool = True
    threshold: float = 0  # A higher one makes the positives rarer.
    noise: float = 1  # A lower one makes the errors rarer.

    def draw(self, groups: int, rng: np.random.Generator) -> pd.DataFrame:
        group = np.arange(groups).repeat(rng.geometric(1 / self.rows_per_group, groups))
        a, b, noise = rng.normal(size=(3, len(group))) + rng.normal(size=(3, groups))[:, group]
        y = a + self.noise * (b / 2 + noise) > self.threshold
        return pd.DataFrame({"group": group + rng.integers(2**40), "a": a, "b": b, "y": y * 1})


CASES = {
    "2,000 independent rows": Case(2000, rows_per_group=1, by_group=False),
    "1,000 groups": Case(1000),
    "30 groups": Case(30),
    "200 groups, 2% positives": Case(200, rows_per_group=10, threshold=4.4),
    "100 groups, 1% positives": Case(100, rows_per_group=10, threshold=3.7, noise=0.5),
    "60 groups, 1% errors": Case(60, rows_per_group=10, noise=0.03),
    "30 rows, 3% errors": Case(30, rows_per_group=1, by_group=False, noise=0.09),
    "1,000 groups, ignored": Case(1000, by_group=False),
}


def coverage(case: Case, runs: int) -> pd.DataFrame:
    """Return how often an interval is given, and how often one that is given covers."""
    rng = np.random.default_rng(0)
    world = case.draw(int(2e6 / case.rows_per_group), rng)
    train, models, truth = world[:50_000], {}, {}
    for name, features in (("one", ["a"]), ("two", ["a", "b"])):
        models[name] = LogisticRegression().fit(train[features], train.y)
        for metric in SCORING:
            truth[name, metric] = get_scorer(metric)(models[name], world[features], world.y)
    truth |= {("two - one", m): truth["two", m] - truth["one", m] for m in SCORING}
    truth, covered, given = pd.Series(truth), 0, 0
    for run in range(runs):
        test = dd.from_pandas(case.draw(case.groups, rng), 1)
        options = {"groups": "group" if case.by_group else None, "random_state": run}
        with dask.config.set(scheduler="sync"), warnings.catch_warnings(action="ignore"):
            found = dasksplit.score(models, test, "y", scoring=SCORING, **options)
        found = found.set_index(["model", "metric"])
        covered += truth.between(found.low, found.high)
        given += found.low.notna()
    return pd.DataFrame({"covers": covered / given, "given": given / runs}).drop("one")


if __name__ == "__main__":
    runs = int(sys.argv[1]) if len(sys.argv) > 1 else 400
    for title, case in CASES.items():
        table = coverage(case, runs).T.to_string(float_format="{:.0%}".format)
        print(f"{title}\n{table}\n", flush=True)
