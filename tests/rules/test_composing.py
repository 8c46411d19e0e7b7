"""Rules intersect, and summaries share a pass."""

import dask.dataframe as dd
import numpy as np
import pandas as pd

import dasksplit as ds
from dasksplit._counting.groups import CountGroups
from dasksplit._counting.times import FindTimeRange
from dasksplit._engine.source import Scan, Source
from dasksplit._rules.locators import TimeLocator
from dasksplit._sources.memory import PandasSource
from tests.splitters.time_data import make_log

LOG = make_log()


class WatchedSource(Source):
    def __init__(self, frame):
        self.pieces = [PandasSource(frame[at::3]) for at in range(3)]
        self.info, self.npartitions, self.scans = self.pieces[0].info, 3, 0

    def scan(self, columns):
        self.scans += 1
        return Scan({}, [[piece.block(None)] for piece in self.pieces], iter)


def test_a_row_has_a_role_only_where_both_rules_agree():
    df, start = dd.from_pandas(LOG, npartitions=1), pd.Timestamp("2025-07-01", tz=LOG.time.dt.tz)
    by_time = ds.TimeHoldout("time", {"train": None, "test": start}).plan(df)
    by_user = ds.Holdout({"train": 0.5, "test": 0.5}, random_state=0).plan(df, groups="user")
    both, source = by_time._solution.rule & by_user._solution.rule, PandasSource(LOG)
    (located,) = both.walk([source.block(None)], 0, source.inputs(both, [], "error"))
    train, test = both.train_test_rows(located, 0)
    late, held = LOG.time >= start, LOG.user.isin(by_user.parts(df)["test"].user.compute())
    assert train.tolist() == np.flatnonzero(~late & ~held).tolist() != []
    assert test.tolist() == np.flatnonzero(late & held).tolist() != []


def test_two_summaries_take_one_pass():
    source = WatchedSource(LOG)
    counts = CountGroups(["user"], "error", None), FindTimeRange(["time"], TimeLocator)
    groups, times = source.count_together(*counts)
    assert source.scans == 1
    assert groups.rows.tolist() == LOG.groupby("user").size().tolist()
    assert times.first == LOG.time.min().value // 1000
