"""A key that reaches a plan in another form keeps its fold, or is refused."""

import uuid
from decimal import Decimal

import dask.dataframe as dd
import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import dasksplit as ds

READERS = [ds.open_dataset, lambda path: dd.read_csv(f"{path}/*", dtype=str)]


@pytest.mark.parametrize("read", READERS, ids=["dataset", "frame"])
@pytest.mark.parametrize("appended", [False, True])
@pytest.mark.parametrize(
    ("splitter", "groups"),
    [
        (ds.GroupKFold(4), "user"),
        (ds.GroupKFold(4), ["user", "site"]),
        (ds.GroupKFold(4), ds.linked("user", "device")),
        (ds.HashKFold(4), "user"),
    ],
    ids=["counted", "two columns", "linked", "hashed"],
)
def test_7_and_7_point_0_get_the_folds_of_a_clean_file(splitter, groups, appended, read, tmp_path):
    ids = np.arange(400)
    rows = pd.DataFrame({"id": ids, "user": ids % np.where(ids < 200, 20, 23), "site": "a"})
    rows["device"] = ids
    folds = []
    for kind in (int, float):
        source, out = tmp_path / f"in-{kind.__name__}", tmp_path / kind.__name__
        source.mkdir()
        rows[:200].to_csv(source / "a.csv", index=False)
        if appended:
            splitter.plan(read(source), groups=groups).write(read(source), out, format="parquet")
            (source / "a.csv").unlink()
        rows[200:].astype({"user": kind}).to_csv(source / "b.csv", index=False)
        plan = ds.load_plan(out) if appended else splitter.plan(read(source), groups=groups)
        plan.write(read(source), out, format="parquet", append=appended)
        found = pd.read_parquet(out).astype({"id": int, "user": float}).sort_values("id")
        assert found.groupby("user").fold.nunique().max() == 1
        folds.append(found.fold.tolist())
    assert folds[0] == folds[1]


@pytest.mark.parametrize(("first", "later"), [(int, float), (float, int)])
def test_an_older_plan_by_hash_keeps_the_spelling_of_its_output(first, later, tmp_path):
    for name, kind in (("a", first), ("b", later)):
        rows = pd.DataFrame({"file": name, "user": np.arange(50).astype(kind)})
        rows.to_csv(tmp_path / f"{name}.csv", index=False)
    data, out = ds.open_dataset(tmp_path / "a.csv"), tmp_path / "out"
    plan = ds.HashKFold(4).plan(data, groups="user")
    plan._solution.note({"whole_suffix": None})  # As 0.2.0 made it.
    plan.write(data, out)
    ds.load_plan(out).write(ds.open_dataset(tmp_path / "b.csv"), out, append=True)
    found = duckdb.sql(f"from read_csv('{out}/*/*.csv', types={{user: double}})").df()
    assert found.groupby("user").fold.agg(
        ["size", "nunique"]
    ).drop_duplicates().values.tolist() == [[2, 1]]


BIG = pa.array(range(2**62, 2**62 + 9))
UUIDS = [uuid.UUID(int=7919**9 * at) for at in range(1, 10)]
UUID_BYTES, UUID_TEXT = pa.array([u.bytes for u in UUIDS], pa.binary(16)), pa.array(map(str, UUIDS))
TIMES = pd.date_range("2025-01-01", periods=9, freq="h")
OTHER_HASHES = {
    "rounded": (BIG, BIG.cast(pa.float64(), safe=False)),
    "uuid": (UUID_BYTES, UUID_TEXT),
    "zone": (pa.array(TIMES), pa.array(TIMES.tz_localize("Europe/Berlin"))),
    "decimal": (pa.array([Decimal("1.5")] * 9), pa.array([1.5] * 9)),
}


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("case", OTHER_HASHES)
def test_a_form_with_other_hashes_is_refused(case, order, tmp_path):
    planned, found = OTHER_HASHES[case][::order]
    pq.write_table(pa.table({"key": planned}), tmp_path / "a.parquet")
    ds.HashKFold(4).plan(ds.open_dataset(tmp_path / "a.parquet"), groups="key").save(tmp_path / "p")
    with pytest.raises(ds.SplitError, match="other folds"):
        ds.load_plan(tmp_path / "p").assign(pa.table({"key": found}))


def test_the_kind_of_an_index_or_of_objects_is_known_too():
    frame = pd.DataFrame({"price": [Decimal("1.5")] * 9}, TIMES.rename("hour"))
    with pytest.raises(ds.SplitError, match="other folds"):
        ds.HashKFold().plan(dd.from_pandas(frame, 2), groups="hour").assign(
            frame.tz_localize("CET")
        )
    lazy = dd.from_map(lambda _: frame, [0], meta=frame[:0], enforce_metadata=False)
    with pytest.raises(ds.SplitError, match="other folds"):
        ds.HashKFold().plan(lazy, groups="price").assign(frame.astype(float))


def test_forms_with_the_same_hashes_are_taken():
    numbers = pd.DataFrame({"key": range(30)})
    plan = ds.HashKFold(4).plan(dd.from_pandas(numbers, 1), groups="key")
    for other in (numbers.astype(float), numbers.astype(float).astype(str)):
        assert plan.assign(other).fold.tolist() == plan.assign(numbers).fold.tolist()


def test_the_advised_join_keeps_nan_and_null_keys(tmp_path):
    source, folds = tmp_path / "a.parquet", tmp_path / "folds.parquet"
    pq.write_table(pa.table({"user": [1.0, 2.0, None, float("nan")] * 5}), source)
    plan = ds.GroupKFold(2).plan(ds.open_dataset(source), groups="user", missing="group")
    with pytest.warns(ds.SplitWarning, match="IS NOT DISTINCT FROM"):
        plan.export(folds)
    query = f"select fold from '{source}' a join '{folds}' b on a.user is not distinct from b.user"
    assert sorted(duckdb.sql(query).df().fold) == sorted(plan.assign(pd.read_parquet(source)).fold)
