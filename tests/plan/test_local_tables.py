"""A plan gives pandas, Polars and Arrow data the folds that it gives a Dask frame."""

import pickle
import re

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn import model_selection

import dasksplit as ds
from tests.cases import CASES
from tests.helpers import cli

KINDS = {
    "pandas": pd.DataFrame.copy,
    "polars": pl.from_pandas,
    "lazy": lambda frame: pl.from_pandas(frame).lazy(),
    "arrow": lambda frame: pa.Table.from_pandas(frame, preserve_index=False),
}
every_kind = pytest.mark.parametrize("make", KINDS.values(), ids=KINDS)


def values(table, column="row"):
    if isinstance(table, dd.DataFrame):
        table = table[[column]].compute()
    return pa.table(table.collect() if isinstance(table, pl.LazyFrame) else table)[
        column
    ].to_pylist()


def lazily(frame):
    return dd.from_pandas(frame, npartitions=3)


@pytest.fixture(scope="module")
def by_user(events):
    return ds.GroupKFold(3).plan(lazily(events), groups="user")


@pytest.mark.parametrize("case", CASES)
def test_every_scheme_gives_every_kind_the_same_rows(case, events, events_path):
    splitter, arguments = CASES[case]
    df = dd.read_parquet(events_path)
    plan = splitter.plan(df, **arguments)
    expected = [values(side) for side in plan.split(df)[-1]]
    train, test = map(set, expected)
    roles = ["train" if row in train else "test" if row in test else None for row in events.row]
    has_folds = plan.to_dict()["folds"] is not None or "hash" in case or "stable" in case
    folds = values(plan.assign(df), "fold") if has_folds else None
    for make in KINDS.values():
        table = make(events)
        split = plan.split(table)[-1]
        assert [type(side) for side in split] == [type(table)] * 2
        assert [values(side) for side in split] == expected
        assert values(plan.assign(table, "role", split=-1), "role") == roles
        if folds:
            assert values(plan.assign(table), "fold") == folds
        if folds and len(set(folds)) < 10:
            for fold, part in plan.parts(table).items():
                assert values(part) == [row for row in events.row if folds[row] == fold]


@every_kind
def test_the_folds_are_those_of_scikit_learn(make, by_user, events):
    theirs = model_selection.GroupKFold(3).split(events, groups=events.user)
    sizes = sorted(len(test) for _, test in theirs)
    assert sorted(len(values(test)) for _, test in by_user.split(make(events))) == sizes


def test_pandas_keeps_its_index_and_types(by_user, events):
    frame = events.astype({"name": "category", "y": "Int8"}).rename(columns={"a": 0})
    frame = frame.sample(frac=1, random_state=0).set_index(["user", "preset"])
    before = frame.copy()
    marked = by_user.assign(frame)
    pd.testing.assert_frame_equal(frame, before)
    pd.testing.assert_frame_equal(marked.drop(columns="fold"), frame)
    assert marked.sort_values("row").fold.tolist() == values(by_user.assign(lazily(events)), "fold")
    pd.testing.assert_frame_equal(by_user.parts(frame)[1], frame[marked.fold.to_numpy() == 1])


def test_pandas_keeps_its_attrs_and_levels_of_columns(by_user, events):
    frame = events.groupby("row").agg({"user": ["first"], "a": ["min", "max"]})
    frame.attrs["unit"] = "m"
    marked = by_user.assign(frame, on=[("user", "first")])
    assert (marked.attrs, marked.columns.nlevels) == ({"unit": "m"}, 2)
    assert marked["fold"].tolist() == by_user.assign(events).fold.tolist()


def test_arrow_text_as_views_and_a_name_like_a_pattern(events):
    plan = ds.GroupKFold(3).plan(lazily(events), groups="name")
    frame, expected = pl.from_pandas(events), values(plan.parts(events)[1])
    views = pa.table(frame)
    assert views["name"].type == pa.string_view()
    assert values(plan.parts(views)[1]) == expected
    assert [len(side) for side in plan.split(views[:1])[0]] in ([0, 1], [1, 0])
    for table in (frame, frame.lazy()):
        assert values(plan.parts(table.rename({"name": "^a$"}), on="^a$")[1]) == expected


@pytest.mark.filterwarnings("ignore:The inplace keyword")
def test_sorting_in_place_does_not_move_the_splits(by_user, events):
    frame = events.copy()
    splits = by_user.split(frame)
    frame.sort_values("a", inplace=True)
    assert values(splits[0].test) == values(by_user.split(events)[0].test)


@every_kind
def test_nulls_and_unseen_keys(make):
    planned = pd.DataFrame({"row": range(4), "key": pd.array([2**60, 2**60 + 1, None, 5], "Int64")})
    other = pd.concat([planned, pd.DataFrame({"row": [4], "key": pd.array([6], "Int64")})])
    plan = ds.LeaveOneGroupOut().plan(lazily(planned), groups="key", missing="drop")
    with pytest.raises(ds.SplitError, match="never seen, such as 6"):
        values(plan.assign(make(other)))
    marked = plan.assign(make(other), unseen="drop")
    assert (values(marked), values(marked, "fold")) == ([0, 1, 3], [1, 2, 0])
    assert [values(side) for side in plan.split(make(other), unseen="drop")[0]] == [[0, 1], [3]]
    assert values(plan.assign(make(other[:0])), "fold") == []
    assert values(plan.parts(make(other[:0]))[0]) == []


@every_kind
@pytest.mark.parametrize("case", ["kfold", "stratified-kfold"])
def test_a_plan_by_position_refuses_other_rows(case, make, events):
    splitter, arguments = CASES[case]
    plan = splitter.plan(lazily(events), **arguments)
    for other in (events[1:], events[::-1], events[:0], events[["a"]]):
        with pytest.raises(ds.SplitError, match=r"row position|no column 'y'"):
            values(plan.split(make(other))[0].test, "a")


def test_a_lazy_frame_stays_lazy_and_reads_only_what_is_needed(by_user, events, events_path):
    read = []
    noted = pl.col("row").map_batches(lambda s: read.append(len(s)) or s, pl.Int64)
    test = by_user.split(pl.from_pandas(events).lazy().with_columns(noted))[0].test
    assert read == []
    assert test.collect().columns == list(events.columns)
    assert sum(read) == len(events)

    query = by_user.split(pl.scan_parquet(events_path / "*.parquet"))[0].test.select("row")
    assert "PROJECT 2/8 COLUMNS" in query.explain()
    assert query.collect(engine="streaming")["row"].to_list() == values(test)


@pytest.mark.parametrize("engine", ["in-memory", "streaming"])
@pytest.mark.parametrize("case", ["group-kfold", "kfold-shuffled"])
def test_polars_moves_no_step_across_the_rule(case, engine, events):
    splitter, arguments = CASES[case]
    known = events[events.user < 20]
    plan = splitter.plan(lazily(known), **arguments)
    frame = pl.from_pandas(events).lazy().filter(pl.col("user") < 20)
    found = plan.split(frame)[0].test.filter(pl.col("a") > 0).head(7).collect(engine=engine)
    assert values(found) == values(plan.split(known)[0].test.query("a > 0"))[:7]


@every_kind
def test_rows_newer_than_a_time_plan_are_told_of(make, events):
    early = events[events.time < "2025-03-01"]
    plan = ds.TimeWindowSplit("time", 2, test_size="7D").plan(lazily(early))
    with pytest.warns(ds.SplitWarning, match="rows are newer") as told:
        assert values(plan.split(make(events))[1].test) == values(plan.split(lazily(early))[1].test)
    counts = [re.search(r"(\d+) rows are newer", str(warning.message)) for warning in told]
    assert sum(int(count[1]) for count in counts if count) == len(events) - len(early)


@pytest.mark.parametrize("make", [lazily, *KINDS.values()], ids=["dask", *KINDS])
def test_splits_pickle(make, by_user, events):
    splits = by_user.split(make(events))
    assert values(pickle.loads(pickle.dumps(splits))[1].test) == values(splits[1].test)


@pytest.mark.parametrize("make", [lazily, *KINDS.values()], ids=["dask", *KINDS])
def test_on_names_the_key(make, by_user, events):
    # The table also has a column with the planned name, which is not the key.
    other = make(events.rename(columns={"user": "owner", "y": "user"}))
    expected = values(by_user.parts(events)[2])
    assert values(by_user.parts(other, on="owner")[2]) == expected
    assert values(by_user.split(other, on=["owner"])[2].test) == expected
    folds = values(by_user.assign(other, on={"user": "owner"}), "fold")
    assert np.flatnonzero(np.equal(folds, 2)).tolist() == expected


def test_on_names_several_columns_and_times(events):
    other = events.rename(columns={"user": "y", "y": "user", "time": "at"})
    plan = ds.HashKFold(3).plan(lazily(events), groups=["user", "y"])
    assert plan.assign(other, on=["y", "user"]).fold.equals(plan.assign(events).fold)
    plan = ds.TimeWindowSplit("time", 2, test_size="7D").plan(lazily(events))
    assert values(plan.split(other, on="at")[0].test) == values(plan.split(events)[0].test)


LINKED = ds.linked("user", "name")


@pytest.mark.filterwarnings("ignore::dasksplit.SplitWarning")  # One user has many rows.
@pytest.mark.parametrize(
    ("splitter", "groups"),
    [
        (ds.GroupKFold(3), LINKED),
        (ds.LeaveLastOut(["time", "a"], 2), "user"),
        (ds.TimeHoldout("time", {"train": 0.5, "test": 0.5}, gap="9D"), None),
        (ds.TimeHoldout("time", {"train": 0.1, "test": 0.9}, new_groups=True), LINKED),
    ],
)
def test_links_cutoffs_and_gaps_on_every_kind_and_under_other_names(
    splitter, groups, events, tmp_path
):
    plan = splitter.plan(lazily(events), groups=groups)
    expected = values(plan.assign(lazily(events)), "fold")
    assert (None in expected) == isinstance(splitter, ds.TimeHoldout)
    on = {name: f"{name} 2" for name in ("user", "time") if f"'{name}'" in plan.to_text()}
    other = events.rename(columns=on)
    for make in (lazily, *KINDS.values()):
        assert values(plan.assign(make(other), on=on), "fold") == expected
    for fold, part in plan.parts(other, on=on).items():
        assert values(part) == [row for row in events.row if expected[row] == fold]
    plan.write(lazily(other), tmp_path / "out", on=on)
    assert all(report.ok for report in ds.audit_output(tmp_path / "out").values())
    assert values(ds.load_plan(tmp_path / "out").assign(other), "fold") == expected


def test_on_from_the_command_line(by_user, events, tmp_path):
    other, out = tmp_path / "other.parquet", tmp_path / "out"
    events.rename(columns={"user": "a=b", "y": "user"}).to_parquet(other)
    by_user.save(tmp_path / "plan")
    command = ["split", other, out, "--plan", tmp_path / "plan", "--overwrite"]
    for on in ("a=b", "user=a=b"):
        assert "grouped by 'a=b'" in cli(*command, "--on", on)
        written = pd.read_parquet(out).sort_values("row")
        assert written.fold.tolist() == by_user.assign(events).fold.tolist()
    assert "PLANNED=ACTUAL" in cli(*command, "--on", "user=y", "--on", "name", status=2)
    assert "Add --plan" in cli("split", other, tmp_path / "new", "--on", "user", status=2)


def test_bad_input(by_user, events):
    pairs = ds.HashKFold(3).plan(lazily(events), groups=["user", "y"])
    for message, call in {
        "Did you mean 'user'": lambda: by_user.assign(pl.from_pandas(events).lazy(), on="usr"),
        "already has a column 'y'": lambda: by_user.assign(pa.table(events), "y"),
        "several columns named 'user'": lambda: by_user.assign(events[["user", "user"]]),
        "unseen must be": lambda: by_user.assign(events, unseen="skip"),
        "needs 2 names": lambda: pairs.assign(events, on="user"),
        "several columns. Give": lambda: pairs.assign(events, on=["y", "y"]),
        "the plan reads 'user'": lambda: by_user.assign(events, on={"owner": "user"}),
        "has no key": lambda: ds.KFold().plan(lazily(events)).assign(events, on="user"),
    }.items():
        with pytest.raises(ds.SplitError, match=message):
            call()
    with pytest.raises(TypeError, match="not a numpy ndarray"):
        by_user.assign(events.to_numpy())
