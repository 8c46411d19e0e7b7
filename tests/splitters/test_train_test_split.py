import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn import model_selection as sk

from dasksplit import StratifiedKFold, open_dataset, train_test_split
from tests.helpers import rows_of


@pytest.mark.parametrize("permutation", ["sklearn", "keyed"])
def test_sorted_classes_split_exactly(permutation):
    df = dd.from_dict({"y": [0] * 500 + [1] * 500}, npartitions=4)
    sides = train_test_split(df, test_size=0.3, stratify="y", permutation=permutation)
    assert [side.y.value_counts().compute().tolist() for side in sides] == [[350, 350], [150, 150]]


def test_without_shuffling_the_last_rows_test():
    df = dd.from_dict({"row": range(12)}, npartitions=4)
    train, test = train_test_split(df, shuffle=False, test_size=0.25)
    assert (rows_of(train), rows_of(test)) == (list(range(9)), [9, 10, 11])


@pytest.mark.parametrize(
    "arguments", [{}, {"test_size": 100}, {"train_size": 0.3, "test_size": 0.2}, {"stratify": "y"}]
)
def test_X_and_y_stay_aligned_and_match_sklearn(arguments, events, events_path, scheduler):
    def split(function, frame):
        given = {name: frame[v] if name == "stratify" else v for name, v in arguments.items()}
        return function(
            frame[["row", "a"]], frame["row"] * 2, frame[["b"]], random_state=1, **given
        )

    expected = split(sk.train_test_split, events)
    lazy = split(train_test_split, dd.read_parquet(events_path))
    for ours, in_memory, theirs in zip(
        lazy, split(train_test_split, events), expected, strict=True
    ):
        assert in_memory.equals(theirs)
        same = pd.testing.assert_frame_equal if theirs.ndim == 2 else pd.testing.assert_series_equal
        same(ours.compute().reset_index(drop=True), theirs.sort_index().reset_index(drop=True))


def test_a_series_alone_and_lists():
    series = dd.from_pandas(pd.Series(range(8)), npartitions=3)
    test = train_test_split(series, shuffle=False)[1].compute()
    assert (test.name, test.tolist()) == (None, [6, 7])
    assert train_test_split(list("abcd"), random_state=0) == sk.train_test_split(
        list("abcd"), random_state=0
    )


def test_groups_stay_whole_and_sizes_count_rows(events_path):
    df = dd.read_parquet(events_path)
    train, test, _, users = train_test_split(
        df[["row"]], df.user, groups=df.user, test_size=150, random_state=0
    )
    assert (len(train), len(test)) == (450, 150)
    assert df.user.isin(set(users.compute())).sum().compute() == 150


def test_a_rare_class_in_one_partition_reaches_every_fold():
    df = dd.from_dict({"y": [0] * 95 + [1] * 5}, npartitions=10)
    assert [test.y.sum().compute() for _, test in StratifiedKFold(5).split(df, "y")] == [1] * 5
    with pytest.warns(UserWarning, match="only 5 members"):
        StratifiedKFold(6).plan(df, "y")


def test_refusals(events_path):
    df = dd.read_parquet(events_path)
    with pytest.raises(ValueError, match="same frame"):
        train_test_split(df, df[df.a > 0].y)
    with pytest.raises(ValueError, match="shuffle=True"):
        train_test_split(df, stratify="y", shuffle=False)
    with pytest.raises(ValueError, match="test_size=600"):
        train_test_split(df, test_size=600)
    with pytest.raises(ValueError, match="inconsistent"):
        train_test_split(np.zeros(4), np.zeros(5))


def test_prepared_features_still_pair_with_their_label(events_path):
    df = dd.read_parquet(events_path)
    X = df[["row", "a"]]
    for prepared in (
        (X - X.mean()) / X.std(),
        np.floor(X),
        dd.get_dummies(df[["row", "name"]].categorize()),
    ):
        _, X_test, _, y_test = train_test_split(prepared, df.row)
        assert np.corrcoef(rows_of(X_test), y_test.compute())[0, 1] == pytest.approx(1)
    with pytest.warns(UserWarning, match="has no effect"):
        train_test_split(df, missing="drop")


@pytest.mark.parametrize("keys", [{}, {"stratify": "y"}, {"groups": "user"}, {"groups": ["name"]}])
def test_arrow_and_polars_stay_what_they_are(keys, events):
    table = pa.Table.from_pandas(events, preserve_index=False)
    inputs = table, table["row"], table["row"].combine_chunks(), table.to_batches()[0]
    expected = train_test_split(events, random_state=0, **keys)[1].row.tolist()
    for first in (table, table.to_batches()[0], pl.from_arrow(table)):
        tests = train_test_split(first, *inputs, random_state=0, **keys)[1::2]
        for given, test in zip((first, *inputs), tests, strict=True):
            assert type(test) is type(given)
            assert np.asarray(test["row"] if hasattr(test, "schema") else test).tolist() == expected
        assert tests[1].schema == table.schema


def test_a_dataset_gives_lazy_frames(events, events_path):
    test = train_test_split(open_dataset(events_path), stratify="y", random_state=0)[1]
    expected = sk.train_test_split(events, stratify=events.y, random_state=0)[1]
    assert rows_of(test) == sorted(expected.row)


def test_wrong_inputs_are_named(events):
    with pytest.raises(TypeError, match="Input 2 must be a frame"):
        train_test_split(events, 0.2)
    with pytest.raises(ValueError, match="Did you mean 'user'"):
        train_test_split(pa.Table.from_pandas(events), groups="usr")
