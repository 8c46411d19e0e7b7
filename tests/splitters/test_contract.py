"""What every splitter promises, on small Parquet files."""

import itertools
import pickle

import dask
import dask.dataframe as dd
import duckdb
import pandas as pd
import pytest

import dasksplit
from dasksplit._cli.methods import METHODS
from tests.cases import CASES, TOO_MANY_TO_WRITE
from tests.helpers import count_computes, rows_of

every_case = pytest.mark.parametrize("case", CASES)
WAYS = list(itertools.product(["threads", "distributed"], ["fsspec", "arrow"]))


def expected_rows(case, frame, split):
    """Ask the in-memory path, which other tests hold to scikit-learn."""
    splitter, keys = CASES[case]
    sides = next(itertools.islice(splitter.split(frame, **keys), split, None))
    return [frame["row"].iloc[sorted(rows)].tolist() for rows in sides]


def test_every_splitter_has_a_case():
    assert {type(splitter) for splitter, _ in CASES.values()} == set(METHODS.values())


# The quick run takes each case through one scheduler and reader in turn, the slow one through all.
@pytest.mark.parametrize(
    ("case", "scheduler", "reader"),
    [
        pytest.param(case, *way, marks=() if at == number % len(WAYS) else pytest.mark.slow)
        for number, case in enumerate(CASES)
        for at, way in enumerate(WAYS)
    ],
    indirect=["scheduler"],
)
def test_every_query_sees_the_same_rows(case, scheduler, reader, events_path, tmp_path):
    df = dd.read_parquet(events_path, filesystem=reader)
    whole = df.compute()
    splitter, keys = CASES[case]
    plan = splitter.plan(df, **keys)
    split = min(1, plan.n_splits - 1)
    train, test = plan.split(df)[split]
    train_rows, test_rows = expected_rows(case, whole, split)
    wanted = whole[whole["row"].isin(test_rows)]

    assert rows_of(train) == train_rows
    assert not set(train_rows) & set(test_rows)
    # The arrow reader numbers rows anew in each partition that it has fused.
    pd.testing.assert_frame_equal(
        *(f.reset_index(drop=reader == "arrow") for f in (test.compute(), wanted))
    )
    assert test[["a"]].compute()["a"].tolist() == wanted["a"].tolist()
    assert test.a.compute().tolist() == wanted["a"].tolist()
    assert len(test) == len(test_rows)
    assert rows_of(test[test.a > 0]) == wanted[wanted.a > 0]["row"].tolist()
    parts = dask.compute(*(test.partitions[at].row for at in range(test.npartitions)))
    assert pd.concat(parts).tolist() == test_rows
    assert rows_of(train.partitions[2]) == [
        r for r in train_rows if r // 120 == whole["row"].iloc[240] // 120
    ]
    assert test.head(1, npartitions=-1)["row"].tolist() == test_rows[:1]
    assert rows_of(test.persist()) == test_rows
    test.to_parquet(tmp_path / "test")
    assert rows_of(dd.read_parquet(tmp_path / "test")) == test_rows


@every_case
def test_saved_plan_gives_the_same_rows_and_true_sizes(case, events, events_path, tmp_path):
    df = dd.read_parquet(events_path)
    splitter, keys = CASES[case]
    splitter.plan(df, **keys).save(tmp_path / "plan")
    calls = []
    with (
        count_computes(calls),
        dask.config.set({"dasksplit.max-listed": 200_000 if case != "leave-p-out" else 5}),
    ):
        plan = pickle.loads(pickle.dumps(dasksplit.load_plan(tmp_path / "plan")))
        sides = plan.split(df)[0]
        marked = plan.assign(df, "side", split=0)
        assert "split" in repr(plan)
        sizes = plan._solution.split_table(range(1)).iloc[0]
    assert not calls

    expected = expected_rows(case, events, 0)
    marked = marked.compute()
    for name, side, rows in zip(("train", "test"), sides, expected, strict=True):
        assert rows_of(side) == rows
        assert marked["row"][marked["side"] == name].tolist() == sorted(set(rows))
        assert sizes[f"{name}_rows"] is pd.NA or sizes[f"{name}_rows"] == len(rows)
    assert marked["row"].tolist() == events["row"].tolist()


@every_case
def test_partitioning_changes_nothing(case, events):
    pieces = [events[:0], events[:7], events[:0], events[7:450], events[450:], events[:0]]
    df = dd.from_map(lambda at: pieces[at], range(len(pieces)), meta=events[:0])
    splitter, keys = CASES[case]
    assert [rows_of(side) for side in splitter.split(df, **keys)[0]] == expected_rows(
        case, events, 0
    )


@pytest.mark.parametrize("case", [case for case in CASES if case not in TOO_MANY_TO_WRITE])
def test_written_folds_are_the_lazy_ones(case, events, events_path, tmp_path):
    df = dd.read_parquet(events_path)
    splitter, keys = CASES[case]
    plan = splitter.plan(df, **keys)
    plan.write(df, tmp_path / "out")
    written = duckdb.sql(f"from '{tmp_path}/out/**/*.parquet' order by row").df()

    if "split" in written:
        for split in range(plan.n_splits):
            found = written[written["split"] == split]
            sides = [found["row"][found["fold"] == side].tolist() for side in ("train", "test")]
            assert sides == expected_rows(case, events, split)
        with pytest.raises(ValueError, match="One fold column cannot"):
            plan.assign(df)
        return
    assert written["row"].tolist() == events["row"].tolist()
    assert written["fold"].tolist() == plan.assign(df)["fold"].compute().tolist()
    for fold, part in plan.parts(df).items():
        assert rows_of(part) == written["row"][written["fold"] == fold].tolist()
    tested = "test" if "holdout" in case else 0
    assert written["row"][written["fold"] == tested].tolist() == expected_rows(case, events, 0)[1]
