"""A field of a struct or JSON object works wherever a column does."""

import json

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow.parquet as pq
import pytest
from sklearn.model_selection import cross_val_score
from sklearn.naive_bayes import GaussianNB

import dasksplit as ds
from tests.helpers import cli, write_files
from tests.reference import group_kfold


@pytest.fixture(scope="module")
def folder(events, tmp_path_factory):
    folder = tmp_path_factory.mktemp("nested")
    meta = [
        {"site": r.name, "label": r.y, "when": str(r.time), "more": {"b": r.b, "preset": r.preset}}
        for r in events.itertuples()
    ]
    nested = events[["row", "a"]].assign(meta=meta)
    write_files(nested, folder / "parquet", 5)
    nested.to_json(folder / "rows.jsonl", orient="records", lines=True, double_precision=15)
    nested.assign(meta=list(map(json.dumps, meta))).to_csv(folder / "rows.csv", index=False)
    return folder


READERS = {
    "parquet": lambda at: at / "parquet",
    "jsonl": lambda at: at / "rows.jsonl",
    "json in csv": lambda at: at / "rows.csv",
    "dask": lambda at: dd.read_parquet(at / "parquet"),
    "pandas": lambda at: pd.read_parquet(at / "parquet"),
    "lazy": lambda at: pl.scan_parquet(at / "parquet"),
    "arrow": lambda at: pq.read_table(at / "parquet"),
}
# Each is a splitter and its arguments: by fields, and by the same values as columns.
PLANS = [
    lambda n: (ds.StratifiedGroupKFold(3), {"groups": n("name"), "y": n("y")}),
    lambda n: (ds.HashKFold(3), {"groups": n("name")}),
    lambda n: (ds.StratifiedKFold(3, bins=3), {"y": n("b")}),
    lambda n: (ds.TimeHoldout(n("time"), {"train": 0.5, "test": 0.5}), {}),
    lambda n: (ds.LeaveLastOut(n("time")), {"groups": ds.linked(n("name"), "row")}),
    lambda n: (ds.PredefinedSplit(n("preset")), {}),
]
FIELDS = {
    "name": "meta.site",
    "y": "meta.label",
    "time": "meta.when",
    "b": "meta.more.b",
    "preset": "meta.more.preset",
}


def first_test_rows(make, name, table):
    splitter, keys = make(name)
    test = splitter.plan(table, **keys).split(table)[0].test
    test = test.collect() if isinstance(test, pl.LazyFrame) else test
    return np.asarray(test["row"]).astype(int).tolist()


@pytest.mark.filterwarnings("ignore::dasksplit.SplitWarning")
@pytest.mark.parametrize("reader", READERS)
def test_fields_give_the_folds_of_columns(reader, folder, events):
    table = READERS[reader](folder)
    for make in PLANS:
        assert first_test_rows(make, FIELDS.get, table) == first_test_rows(make, str, events)


def test_a_real_column_wins_and_takes_a_saved_plan(folder, events, tmp_path):
    nested = pd.read_parquet(folder / "parquet")
    ds.GroupKFold(3).plan(nested, groups="meta.site").save(tmp_path / "plan")
    plan = ds.load_plan(tmp_path / "plan")
    flat = events.rename(columns={"name": "meta.site"})
    assert plan.assign(flat).fold.tolist() == plan.assign(nested).fold.tolist()
    assert plan.to_frame().columns.tolist() == ["meta.site", "fold"]
    both = nested.assign(**{"meta.site": events.preset})
    assert ds.LeaveOneGroupOut().get_n_splits(both, groups="meta.site") == 4
    by_name = ds.GroupKFold(3).plan(events, groups="name")
    assert by_name.assign(nested, on="meta.site").fold.tolist() == plan.assign(flat).fold.tolist()


@pytest.mark.parametrize("source", ["parquet", "rows.jsonl", "rows.csv"])
def test_from_the_command_line(source, folder, tmp_path):
    keys = "--groups", "meta.site", "--y", "meta.label"
    cli("split", folder / source, tmp_path / "out", "--method", "stratified-group-kfold", *keys)
    report = json.loads(cli("audit", tmp_path / "out", "--json"))
    assert report["shared_groups"] == 0 and len(report["class_shares"]["fold=0"]) == 3
    cli("audit", tmp_path / "out", "--groups", "meta.more.preset", status=1)


def test_models(folder, events, scheduler):
    df, features = dd.read_parquet(folder / "parquet"), ["a", "meta.more.b"]
    options = {"groups": "meta.site", "cv": 3}
    found = ds.cross_val_score(GaussianNB(), df, "meta.label", features=features, **options)
    theirs = {"groups": events.name, "cv": group_kfold(3)}
    assert found == pytest.approx(
        cross_val_score(GaussianNB(), events[["a", "b"]], events.y, **theirs)
    )
    assert ds.fit(GaussianNB(), df, "meta.label").feature_names_in_.tolist() == ["row", "a"]
    search = ds.GridSearchCV(GaussianNB(), {}, cv=2).fit(df, "meta.label", features=features)
    assert search.predict(df).compute().tolist() == search.predict(df.compute()).tolist()
    assert ds.to_arrays(df, features)[:, 1].compute().tolist() == events.b.tolist()


@pytest.mark.parametrize(
    ("reader", "name", "message"),
    [
        ("parquet", "meta.sit", "no field 'meta.sit'.*'site'"),
        ("parquet", "a.site", "'a' holds double"),
        ("parquet", "mta.site", "no column 'mta.site'"),
        ("json in csv", "meta.sit", "No row has a value in the field 'meta.sit'"),
    ],
)
def test_a_field_that_is_not_there(reader, name, message, folder):
    with pytest.raises(ds.SplitError, match=message):
        ds.GroupKFold(2).plan(READERS[reader](folder), groups=name)


def test_fields_that_a_reader_has_changed_are_refused(tmp_path):
    rows = pd.DataFrame({"meta": [{"id": 2**60 + 1}, {"id": 2**60 + 2}, {"id": None}]})
    rows.to_parquet(path := tmp_path / "a.parquet")
    splitter, options = ds.LeaveOneGroupOut(), {"groups": "meta.id", "missing": "group"}
    assert splitter.plan(path, **options).n_splits == 3
    with pytest.raises(ds.SplitError, match="convert-string"):
        splitter.plan(dd.from_pandas(rows, 1), **options)
    rounded = pd.DataFrame({"meta": [{"id": float(2**60)}]})
    with pytest.raises(ds.SplitError, match="rounded integers"):
        splitter.plan(rounded, **options)
