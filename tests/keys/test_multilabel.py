"""Several labels are each spread over the folds."""

import dask.config
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import dasksplit as ds
from tests.helpers import as_lists, write_files

NAMES = [f"l{at:02}" for at in range(20)]
LABELS = ds.multilabel(*NAMES)


def make_rows(rows=3000, seed=0):
    rng = np.random.default_rng(seed)
    flags = rng.random((rows, len(NAMES))) < np.geomspace(0.4, 0.004, len(NAMES))
    frame = pd.DataFrame(flags.astype(int), columns=NAMES)
    tags = [list(np.array(NAMES)[row]) for row in flags]
    return frame.assign(tags=tags, user=(rng.random(rows) ** 2 * rows / 6).astype(int))


@pytest.fixture(scope="module")
def frame():
    return make_rows()


def counts(marked):
    return marked.groupby("fold", observed=True)[NAMES].sum()


@pytest.mark.parametrize("seed", range(3))
def test_folds_differ_by_one_row_of_each_label(seed, tmp_path):
    frame = make_rows(seed=seed).sort_values(NAMES)
    df = dd.read_parquet(write_files(frame, tmp_path, 12))
    plan = ds.StratifiedKFold(5, shuffle=True, random_state=seed).plan(df, LABELS)
    marked = plan.assign(df).compute()
    assert np.ptp(counts(marked), axis=0).max() <= 1
    assert marked.fold.value_counts().tolist() == [600] * 5
    shown = plan.summary()[[f"test_class_{name}" for name in NAMES]]
    assert shown.to_numpy().tolist() == counts(marked).to_numpy().tolist()


@pytest.mark.parametrize("seed", range(3))
def test_groups_stay_whole_and_every_fold_has_every_label(seed):
    frame = make_rows(seed=seed)
    marked = ds.StratifiedGroupKFold(5).plan(frame, LABELS, "user").assign(frame)
    assert marked.groupby("user").fold.nunique().max() == 1
    assert np.abs(marked.fold.value_counts() / 600 - 1).max() <= 0.01
    assert counts(marked).min().min() > 0 and np.ptp(counts(marked), axis=0).max() <= 4


@pytest.mark.parametrize("groups", [None, "user"])
@pytest.mark.filterwarnings("ignore:The groups are too coarse")
def test_a_label_of_three_rows_reaches_three_parts(groups, frame):
    frame = frame.assign(l19=(~frame.user.duplicated() & frame.user.isin([50, 60, 70])) * 1)
    shares = {"train": 0.8, "validation": 0.1, "test": 0.1}
    found = counts(ds.Holdout(shares, random_state=0).plan(frame, LABELS, groups).assign(frame))
    assert found.l19.tolist() == [1, 1, 1]
    assert np.abs(found - np.outer(list(shares.values()), found.sum())).max().max() < 3


@pytest.mark.parametrize("lazy", [False, True])
def test_train_test_split(lazy, frame):
    df = dd.from_pandas(frame[NAMES], 7) if lazy else frame
    train, test = ds.train_test_split(
        df, test_size=500, train_size=2000, stratify=LABELS, random_state=0
    )
    assert (len(train), len(test)) == (2000, 500)
    assert np.abs(dask.compute(test[NAMES].sum())[0] - frame[NAMES].sum() / 6).max() <= 1


def test_every_form_of_the_labels_gives_the_same_folds(frame):
    def folds(df, y):
        return as_lists(ds.StratifiedKFold(3).split(df, y))

    for form in (bool, float, str, "Int8", "category"):
        assert folds(frame[NAMES].astype(form), LABELS) == folds(frame, LABELS)
    tags = ds.multilabel("tags")
    for form in (
        lambda row: np.array(row, object),
        lambda row: [*row[::-1], *row],
        lambda row: str(list(map(str, row))),
    ):
        assert folds(frame.assign(tags=frame.tags.map(form)), tags) == folds(frame, tags)


def test_extend_evens_out_the_labels(frame):
    plan = ds.StratifiedGroupKFold(3).plan(early := frame[frame.user % 2 == 0], LABELS, "user")
    marked = plan.extend(frame).assign(frame)
    assert marked.fold[early.index].equals(plan.assign(early).fold)
    assert np.ptp(counts(marked), axis=0).max() <= 3


@pytest.mark.parametrize("groups", [None, "user"])
def test_nulls_follow_missing(groups, frame):
    frame = frame.assign(tags=frame.tags.mask(frame.index < 10, None))
    splitter, y = ds.Holdout({"train": 0.5, "test": 0.5}, random_state=0), ds.multilabel("tags")
    with pytest.raises(ds.SplitError, match="10 rows"):
        splitter.plan(frame, y, groups)
    for missing, rows in (("drop", 2990), ("group", 3000)):
        plan = splitter.plan(frame, y, groups, missing=missing)
        assert (
            len(plan.assign(frame))
            == rows
            == plan.summary()[["train_rows", "test_rows"]].sum().sum()
        )


def test_the_audit_shows_each_label(frame):
    report = ds.audit((frame[:2000], frame[2000:]), y=LABELS)
    assert report.class_shares["test"] == pytest.approx(frame[2000:][NAMES].mean().to_dict())


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([0, 1, 2, 1], "holds 2"),
        (["a,b", "a", "b", "a"], "holds 'a,b'"),
        (["['a' ... 'b']"] * 4, "no list"),
        ([[0, 1, 0]] * 4, "lists of 0 and 1"),
        ([[0, 1], [1, 0]] * 2, "lists of 0 and 1"),
    ],
)
def test_other_values_are_refused(values, message):
    with pytest.raises(ds.SplitError, match=message):
        ds.StratifiedKFold(2).plan(pd.DataFrame({"y": values}), ds.multilabel("y"))


@pytest.mark.parametrize("limit", ["max-groups", "max-classes"])
def test_limits(limit, frame):
    with dask.config.set({f"dasksplit.{limit}": 10}), pytest.raises(ds.SplitError, match=limit):
        ds.StratifiedKFold(2).plan(frame, LABELS)


@pytest.mark.parametrize("kind", [list, tuple, np.array])
@pytest.mark.parametrize("tags", [[1, 0, 2, 3], ["it's", 'a "b"', "c, d", "e"]])
def test_lists_that_dask_has_turned_into_text(kind, tags):
    a, b, c, d = tags
    table = pd.DataFrame({"y": [kind(row) for row in ([a, a], [b], [c, d], [d, c, b]) * 2]})
    expected = ds.StratifiedKFold(2).plan(table, ds.multilabel("y")).summary()
    lazy = dd.from_pandas(table, npartitions=4)
    assert ds.StratifiedKFold(2).plan(lazy, ds.multilabel("y")).summary().equals(expected)
    assert expected[f"test_class_{b}"].tolist() == [2, 2]
