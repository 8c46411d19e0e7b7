"""Column labels and categories keep their type, order and name."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import dasksplit as ds

LABELS = {
    "range": pd.RangeIndex(3),
    "numbers": pd.Index([7, 2, 5], name="sensor"),
    "floats": pd.Index([0.5, 2.0, 1.5]),
    "mixed": pd.Index([3, "b", "a"]),
    "named text": pd.Index(["c", "a", "b"], name="field"),
    "times": pd.date_range("2025-01-01", periods=3, name="day")[::-1],
    "categories": pd.CategoricalIndex(["c", "a", "b"], ["b", "c", "a"], ordered=True),
    "booleans": pd.Index([True, False]),
    "levels": pd.MultiIndex.from_tuples([("b", "x"), ("a", "y"), ("a", "x")], names=["p", "q"]),
}


@pytest.fixture(params=LABELS)
def table(request):
    labels = LABELS[request.param]
    values = np.column_stack([np.arange(24) % 6, np.arange(24), np.arange(24) % 2])
    return pd.DataFrame(values[:, : len(labels)], columns=labels)


def assert_same(lazy, expected):
    pd.testing.assert_index_equal(lazy.columns, expected.columns)
    pd.testing.assert_frame_equal(lazy.compute(), expected, check_freq=False)


@pytest.mark.parametrize("by_group", [False, True])
def test_sides_and_the_fold_column(table, by_group):
    df, key = dd.from_pandas(table, npartitions=3), table.columns[0]
    splitter = ds.GroupKFold(2) if by_group else ds.KFold(2)
    plan = splitter.plan(df, groups=key if by_group else None)
    _, rows = next(splitter.split(table, groups=table.iloc[:, 0] if by_group else None))
    assert_same(plan.split(df)[0].test, table.iloc[rows])
    assert plan.split(df)[0].test[table.columns[1]].compute().tolist() == rows.tolist()
    folds = np.isin(np.arange(24), rows, invert=True).astype(np.int8)
    assert_same(plan.assign(df), table.assign(fold=folds))


def test_train_test_split(table):
    df, key = dd.from_pandas(table, npartitions=3), table.columns[0]
    _, alone = ds.train_test_split(df, stratify=key, random_state=0)
    _, x, _, y = ds.train_test_split(df, df[key], stratify=key, random_state=0)
    expected = ds.train_test_split(table, stratify=table[key], random_state=0)[1].sort_index()
    assert_same(alone, expected)
    assert_same(x, expected)
    pd.testing.assert_series_equal(y.compute(), expected[key])


@pytest.mark.parametrize(
    "categories",
    [
        pd.Index([3, 1, 2]),
        pd.Index(["low", "mid", "high"], name="level"),
        pd.interval_range(0, 3),
        pd.date_range("2025-01-01", periods=3, tz="UTC")[::-1],
        pd.period_range("2025-01", periods=3, freq="M"),
    ],
    ids=lambda categories: str(categories.dtype),
)
def test_categories(categories):
    y = pd.Categorical.from_codes(np.arange(24) % 3, categories, ordered=True)
    df = dd.from_pandas(pd.DataFrame({"row": range(24), "y": y}), npartitions=3)
    test = ds.StratifiedKFold(2).split(df, "y")[0].test
    assert test.y.cat.known
    pd.testing.assert_frame_equal(test.compute(), df.compute()[:12])
