"""Random chains of Dask operations, each followed by a split that is checked against pandas.

For a long run: ``python -m tests.frames.chains FIRST_SEED COUNT [--cluster]``.
"""

import contextlib
import copy
import gc
import pickle
import random
import sys
import tempfile
import warnings
from collections import Counter
from pathlib import Path

import cloudpickle
import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
from distributed import Client

import dasksplit as ds
from dasksplit._frames.collections import private_api
from tests.helpers import write_files

ROWS, FILES = 300, 6
NEEDED = ["row", "user", "day", "a", "y"]
USERS = pd.DataFrame({"user": range(45), "age": np.arange(45) % 7})


class DaskFailsAloneError(Exception):
    """The same query fails with a constant in the place of the fold, as after categorize."""


def write_table(folder):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "row": np.arange(ROWS),
            "user": rng.integers(0, 50, ROWS),
            "day": rng.integers(0, 12, ROWS),
            "a": rng.normal(size=ROWS),
            "y": rng.integers(0, 2, ROWS),
            "kind": rng.choice(["x", "y", "z"], ROWS),
            **{f"w{at}": rng.normal(size=ROWS) for at in range(7)},
        }
    )
    write_files(table, folder / "parquet", FILES)
    table.to_csv(folder / "table.csv", index=False)
    return folder


def every_other(part):
    return part.iloc[::2]


def reverse(part):
    return part.iloc[::-1]


def users(partitions, df):
    return dd.from_pandas(USERS.rename(columns={"age": f"age{len(df.columns)}"}), partitions)


def a_side(df, splitter, **keys):
    return splitter.split(df, **keys)[0].train


READERS = {
    "parquet": lambda at: dd.read_parquet(at / "parquet"),
    "some columns": lambda at: dd.read_parquet(at / "parquet", columns=[*NEEDED, "kind"]),
    "arrow": lambda at: dd.read_parquet(at / "parquet", filesystem="arrow"),
    "divisions": lambda at: (
        dd.read_parquet(at / "parquet", index="row", calculate_divisions=True)
        .rename_axis("id")
        .pipe(lambda df: df.assign(row=df.index))
    ),
    "csv": lambda at: dd.read_csv(at / "table.csv", blocksize=15_000),
    "pandas": lambda at: dd.from_pandas(pd.read_parquet(at / "parquet"), npartitions=4),
}
STEPS = {
    "select": lambda df: df[NEEDED],
    "drop": lambda df: df.drop(columns=["w0", "w1", "w2", "w3", "w4", "w5"], errors="ignore"),
    "filter": lambda df: df[df.a > -1],
    "filter early rows": lambda df: df[df.row > 90],
    "filter by mean": lambda df: df[df.a < df.a.mean() + 1],
    "filter by quantile": lambda df: df[df.a > df.a.quantile(0.2)],
    "filter by index": lambda df: df[df.index.to_series().astype("int64") % 5 != 1],
    "isin": lambda df: df[~df.day.isin([2, 3])],
    "query": lambda df: df.query("day != 5"),
    "dropna": lambda df: df.assign(gap=df.a.where(df.a < 1.2)).dropna(subset=["gap"]),
    "assign": lambda df: df.assign(c=df.a * 2 + df.day),
    "fillna": lambda df: df.assign(d=df.a.where(df.a > 0)).fillna({"d": 0.0}),
    "astype": lambda df: df.astype({"day": "int32"}),
    "rename": lambda df: df.rename(columns={"w6": "last"}),
    "categorize": lambda df: df.assign(code=df.day.astype(str)).categorize(columns=["code"]),
    "cumsum": lambda df: df.assign(total=df.day.cumsum()),
    "reset_index": lambda df: df.reset_index(drop=True),
    "index as column": lambda df: df.rename_axis(f"was{len(df.columns)}").reset_index(),
    "fewer partitions": lambda df: df.repartition(npartitions=2),
    "more partitions": lambda df: df.repartition(npartitions=7),
    "partitions by size": lambda df: df.repartition(partition_size="5kB"),
    "first partitions": lambda df: df.partitions[: max(df.npartitions - 1, 1)],
    "sample": lambda df: df.sample(frac=0.8, random_state=0),
    "scramble": lambda df: df.sample(frac=1, random_state=1),
    "random_split": lambda df: df.random_split([0.8, 0.2], random_state=0)[0],
    "every other": lambda df: df.map_partitions(every_other),
    "reverse": lambda df: df.map_partitions(reverse, clear_divisions=True),
    "sort": lambda df: df.sort_values("a"),
    "sort with ties": lambda df: df.sort_values("day"),
    "set_index": lambda df: df.assign(at=df.row).set_index("at"),
    "set_index with ties": lambda df: df.assign(on=df.day).set_index("on"),
    "shuffle": lambda df: df.shuffle("user"),
    "shuffle by tasks": lambda df: df.shuffle("day", shuffle_method="tasks"),
    "merge": lambda df: df.merge(users(3, df), on="user", broadcast=False),
    "merge a small table": lambda df: df.merge(users(1, df), on="user", how="left"),
    "drop_duplicates": lambda df: df.drop_duplicates(subset=["row"]),
    "concat": lambda df: dd.concat([df[df.a > 0], df[df.a <= 0]], ignore_unknown_divisions=True),
    "persist": lambda df: df.persist(),
    "group side": lambda df: a_side(df, ds.GroupKFold(5), groups="user"),
    "position side": lambda df: a_side(df, ds.KFold(5)),
}
SPLITTERS = [
    (ds.GroupKFold(3), {"groups": "user"}),
    (ds.HashKFold(3), {"groups": "user"}),
    (ds.KFold(3, shuffle=True, random_state=0), {}),
    (ds.StratifiedKFold(3), {"y": "y"}),
]


def in_any_order(frame):
    return frame.sort_values("row").reset_index(drop=True)


def assert_same_rows(found, whole):
    pd.testing.assert_frame_equal(in_any_order(found), in_any_order(whole), check_categorical=False)


def pickles(df):
    try:
        return bool(cloudpickle.dumps(df))
    except TypeError:
        return False


def check_split(df, whole, rng):
    splitter, keys = rng.choice(SPLITTERS)
    plan = splitter.plan(df, **keys)
    train, test = plan.split(df)[rng.randrange(3)]
    if rng.random() < 0.2 and pickles(df):
        train = pickle.loads(cloudpickle.dumps(train))
    # The train rows are put together from two computes, which must line up to give the frame's.
    x, y = train[[name for name in df.columns if name != "row"]].compute(), train.row.compute()
    trained, tested = x.assign(row=y.array)[list(df.columns)], test.compute()
    assert_same_rows(pd.concat([trained, tested]), whole)
    assert "groups" not in keys or not set(trained.user) & set(tested.user)


def check_moved_fold(df, whole, rng):
    splitter, keys = rng.choice(SPLITTERS)
    marked = splitter.plan(df, **keys).assign(df)
    expected = marked.compute()
    assert_same_rows(expected.drop(columns="fold"), whole)
    target = rng.choice([df, df[["row", "a"]]])
    fold = marked.fold if rng.random() < 0.8 else marked.fold + 0
    try:
        found = target.assign(fold=fold)[["row", "fold"]].compute()
    except ds.SplitError:
        raise
    except Exception as ours:
        try:
            target.assign(fold=0)[["row", "fold"]].compute()
        except type(ours) as error:
            raise DaskFailsAloneError from error
        raise
    assert_same_rows(found, expected[["row", "fold"]])


def check_train_test_split(df, whole, rng):
    keys = rng.choice([{}, {"stratify": df.y}, {"groups": df.user}])
    sides = ds.train_test_split(df[["row", "a"]], df.row * 2, random_state=0, **keys)
    x_train, x_test, y_train = (side.compute() for side in sides[:3])
    assert_same_rows(pd.concat([x_train, x_test]), whole[["row", "a"]])
    assert (x_train.row * 2).tolist() == y_train.tolist()


def draws(df):
    """Return the rows that Dask may give for a frame, or nothing if they cannot be split."""
    whole = df.compute()
    if len(whole) < 40 or not whole.row.is_unique:
        return []
    if dask.config.get("scheduler", None) == "dask.distributed":
        return [whole]
    # On threads, a shuffle on disk puts rows in the order in which its tasks happened to finish.
    steps = {type(node).__name__ for node in df.optimize(fuse=False).expr.walk()}
    if "DiskShuffle" not in steps:
        return [whole]
    with dask.config.set({"dataframe.shuffle.method": "tasks"}):
        ordered = df.compute()
    return [whole] if in_any_order(ordered).equals(in_any_order(whole)) else [ordered, whole]


def run_chain(seed, folder):
    """Return "right", "refused", "wrong" or, if Dask fails by itself, "void", and a description."""
    rng = random.Random(seed)
    reader = rng.choice(["parquet", "parquet", "parquet", *READERS])
    steps = rng.choices(list(STEPS), k=rng.randint(1, 4))
    check = rng.choice([check_split, check_split, check_moved_fold, check_train_test_split])
    chain = f"{seed}: {' > '.join([reader, *steps, check.__name__])}"
    private_api()  # Until then, plain df.compute() can deadlock with a scheduler in this process.
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        wholes = []
        try:
            df = READERS[reader](folder)
            for step in steps:
                df = STEPS[step](df)
            wholes = draws(df)
            if not wholes:
                return "void", chain
            for whole in wholes[:-1]:
                with contextlib.suppress(AssertionError):
                    check(df, whole, copy.copy(rng))
                    return "right", chain
            check(df, wholes[-1], rng)
        except ds.SplitError as error:
            return "refused", f"{chain}: {error}"
        except DaskFailsAloneError:
            return "void", chain
        except Exception as error:
            is_ours = wholes and not repartition_loses_rows(READERS[reader](folder), steps)
            return "wrong" if is_ours else "void", f"{chain}: {error!r}"
    return "right", chain


def repartition_loses_rows(df, steps):
    """Tell whether Dask itself loses rows, as it can in a repartition after set_index."""
    for step in steps:
        before, df = df, STEPS[step](df)
        if step == "more partitions" and len(df.compute()) < len(before.compute()):
            return True
    return False


def main(first, count, on_cluster):
    counts = Counter()
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        if on_cluster:
            options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
            stack.enter_context(Client(n_workers=2, threads_per_worker=1, **options))
        write_table(Path(folder))
        gc.freeze()
        for seed in range(first, first + count):
            outcome, chain = run_chain(seed, Path(folder))
            counts[outcome] += 1
            print(outcome, chain[:400].replace("\n", " "), flush=True)
    print(dict(counts))
    return counts["wrong"] > 0


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]), int(sys.argv[2]), "--cluster" in sys.argv))
