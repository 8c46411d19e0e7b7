"""A key that is only a subclass of `Key` works with plans, outputs, audits and models."""

import dataclasses

import dask.dataframe as dd
import numpy as np
import pyarrow as pa
import pytest
from sklearn.model_selection import cross_val_score
from sklearn.naive_bayes import GaussianNB

import dasksplit as ds
from dasksplit._columns.key import Key
from dasksplit._counting.histogram import CountValues
from tests.helpers import write_files
from tests.reference import group_kfold


@dataclasses.dataclass(frozen=True)
class Tens(Key, kind="test-tens"):
    def read(self, block):
        return pa.array(np.asarray(block.numbers(self.columns[0])) // 10)


@dataclasses.dataclass(frozen=True)
class Quantile(Key, kind="test-quantile"):
    edges: np.ndarray | None = dataclasses.field(default=None, compare=False, repr=False)

    def learn(self, rows):
        edges = rows.count(CountValues(self.columns[0])).quantile_edges(20)
        return dataclasses.replace(self, edges=edges)

    def read(self, block):
        return pa.array(self.edges.searchsorted(block.numbers(self.columns[0])))


@pytest.mark.parametrize(("key", "size"), [(Tens(("row",)), 10), (Quantile(("row",)), 30)])
def test_a_key_works_everywhere(key, size, events, tmp_path, scheduler):
    df, values = dd.read_parquet(write_files(events, tmp_path / "in", 3)), events.row // size
    expected = next(group_kfold(3).split(events, groups=values))[1].tolist()
    assert next(ds.GroupKFold(3).split(events, groups=key))[1].tolist() == expected
    ds.GroupKFold(3).plan(df, groups=key).save(tmp_path / "plan")
    plan = ds.load_plan(tmp_path / "plan")
    assert plan.split(df)[0].test.row.compute().tolist() == expected
    renamed = events.rename(columns={"row": "id"})
    assert plan.split(renamed, on="id")[0].test.id.tolist() == expected
    assert len(plan.extend(df).to_frame()) == values.nunique() and repr(key) in repr(plan)

    plan.write(events[:500], out := tmp_path / "out")
    plan.write(events[500:], out, append=True)
    assert sum(ds.audit_output(out)[""].groups.values()) == values.nunique()
    assert ds.audit((events[:305], events[305:]), groups=key).shared_groups == 1

    options = {"features": ["a"], "groups": key}
    theirs = cross_val_score(
        GaussianNB(), events[["a"]], events.y, groups=values, cv=group_kfold(3)
    )
    for cv in (3, plan, plan.split(df)):
        assert ds.cross_val_score(GaussianNB(), df, "y", cv=cv, **options) == pytest.approx(theirs)
    with pytest.raises(ds.SplitError, match="in both train and test"):
        ds.cross_val_score(GaussianNB(), df, "y", cv=ds.KFold(7).plan(df), **options)


def test_a_hash_takes_only_a_key_that_learns_nothing(events, events_path):
    plan = ds.HashKFold(3).plan(events_path, groups=Tens(("row",)))
    by_column = ds.HashKFold(3).plan(tens := events.assign(ten=events.row // 10), groups="ten")
    assert plan.assign(events).fold.tolist() == by_column.assign(tens).fold.tolist()
    with pytest.raises(ds.SplitError, match="without counting"):
        ds.HashKFold(3).plan(events, groups=Quantile(("row",)))


def test_a_plan_names_a_key_that_cannot_be_saved_or_read(events, tmp_path, monkeypatch):
    plan = ds.GroupKFold(3).plan(events, groups=Tens(("row",)))
    plan.save(tmp_path / "plan")
    monkeypatch.delitem(Key.kinds, "test-tens")
    with pytest.raises(ds.SplitError, match="'test-tens', which this dasksplit does not know"):
        ds.load_plan(tmp_path / "plan")
    with pytest.raises(ds.SplitError, match="Tens cannot be saved"):
        plan.save(tmp_path / "other")
