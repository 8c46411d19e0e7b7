"""Rules by position are right or loud."""

import dask
import dask.dataframe as dd
import numpy as np
import pytest

import dasksplit as ds
from tests.helpers import rows_of, write_files

SPLITTERS = [ds.KFold(3), ds.StratifiedKFold(3, shuffle=True), ds.Bootstrap(1)]
every_splitter = pytest.mark.parametrize("splitter", SPLITTERS, ids=repr)


def scramble(frame):
    """Reorder rows differently on each call, leaving the labels and the index as they were."""
    order = np.arange(len(frame))
    for label in frame["y"].unique():
        members = np.flatnonzero(frame["y"] == label)
        order[members] = np.random.default_rng().permutation(members)
    return frame.iloc[order].reset_index(drop=True)


def assert_disjoint_and_whole(split, rows):
    train, test = (set(rows_of(side)) for side in split)
    assert not train & test
    assert train | test == set(range(rows))


@every_splitter
def test_a_disk_shuffle_is_given_a_fixed_order(splitter, many_files):
    df = dd.read_parquet(many_files).shuffle("user", shuffle_method="disk")
    assert_disjoint_and_whole(splitter.split(df, "y")[0], 600)


def test_features_and_labels_line_up_after_a_disk_shuffle(events, many_files):
    df = dd.read_parquet(many_files).shuffle("a", shuffle_method="disk")
    X, _, y, _ = ds.train_test_split(df[["row"]], df.b, groups=df.user)
    assert y.compute().tolist() == events.b[rows_of(X)].tolist()


@pytest.mark.parametrize(
    "prepare",
    [
        lambda df: df.shuffle("user", shuffle_method="tasks"),
        lambda df: df.sort_values("a"),
        lambda df: df.set_index("a"),
        lambda df: df.repartition(npartitions=5),
        lambda df: df.repartition(partition_size="10kB"),
        lambda df: dd.concat([df[df.a > 0], df[df.a <= 0]]),
        lambda df: df.map_partitions(lambda part: part.assign(more=[[1, 2]] * len(part))),
    ],
)
def test_repeatable_orders_work(prepare, many_files):
    df = prepare(dd.read_parquet(many_files))
    assert_disjoint_and_whole(ds.StratifiedKFold(3, shuffle=True).split(df, "y")[0], 600)


def test_a_merge_on_a_cluster_is_right_or_loud(events, many_files, client):
    users = dd.from_pandas(events[["user"]].drop_duplicates().assign(extra=1), npartitions=3)
    df = dd.read_parquet(many_files).merge(users, on="user", broadcast=False)
    try:
        assert_disjoint_and_whole(ds.KFold(3).split(df)[0], 600)
    except ValueError as error:
        assert "persist()" in str(error)


@every_splitter
def test_a_function_that_reorders_is_caught(splitter, events_path):
    steady = dd.read_parquet(events_path)
    df = steady.map_partitions(scramble)
    test = splitter.split(df, "y")[0].test
    for query in (test, test[["a"]], test.b):
        with pytest.raises(ValueError, match="other values or order"):
            query.compute()
    with pytest.raises(ValueError, match="cannot be checked"):
        splitter.plan(steady, "y").split(df)


@every_splitter
def test_another_frame_is_refused(splitter, events, many_files, tmp_path):
    df = dd.read_parquet(many_files)
    plan = splitter.plan(df, "y")
    reversed_rows = dd.read_parquet(write_files(events[::-1], tmp_path, 12))
    for other in (df.repartition(npartitions=3), df[df.row != 77], reversed_rows):
        with pytest.raises(ValueError, match="not what was planned"):
            plan.split(other)[0].test[["a"]].compute()


@every_splitter
def test_the_same_rows_in_another_form_are_accepted(splitter, events, many_files, tmp_path):
    df = dd.read_parquet(many_files)
    plan = splitter.plan(df, "y")
    expected = rows_of(plan.split(df)[0].test)
    copy = dd.read_parquet(write_files(events, tmp_path, 12), dtype_backend="pyarrow")
    for other in (df[["row", "y"]], df.assign(c=df.a * 2), copy):
        assert rows_of(plan.split(other)[0].test) == expected


def test_auto_turns_to_the_keyed_permutation(many_files):
    df = dd.read_parquet(many_files)
    for limit, permutation in ((600, "sklearn"), (599, "keyed")):
        with dask.config.set({"dasksplit.max-sklearn-rows": limit}):
            assert ds.KFold(shuffle=True).plan(df).permutation == permutation


@pytest.mark.parametrize("splitter", [ds.KFold(3), ds.GroupKFold(3)], ids=repr)
@pytest.mark.parametrize(
    "prepare",
    [
        lambda df: df.sort_values("row", npartitions=20),
        lambda df: df.sort_values("row", npartitions=3),
        lambda df: df.set_index("y", npartitions=8, shuffle_method="tasks"),
        lambda df: df.set_index("preset", shuffle_method="tasks").repartition(npartitions=10),
    ],
)
def test_frames_that_announce_other_partitions_than_they_have(prepare, splitter, many_files):
    groups = "user" if "Group" in repr(splitter) else None
    assert_disjoint_and_whole(
        splitter.split(prepare(dd.read_parquet(many_files)), groups=groups)[0], 600
    )


def test_other_rows_are_noticed_without_a_telling_first_column(events, tmp_path):
    frame = events.assign(year=2025)[["year", "name", "row"]]
    df = dd.read_parquet(write_files(frame, tmp_path / "planned", 12))
    other = dd.read_parquet(write_files(frame[::-1], tmp_path / "other", 12))
    for selection in (other, other[["name"]]):
        with pytest.raises(ValueError, match="not what was planned"):
            ds.KFold().plan(df).split(selection)[0].test.compute()
