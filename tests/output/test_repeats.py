"""An append takes each row once: retries are skipped, and other repeats are the user's choice."""

import csv
import os
import shutil
from collections import Counter

import dask
import dask.dataframe as dd
import duckdb
import numpy as np
import pandas as pd
import pytest

import dasksplit as ds
from dasksplit._output import matching
from tests.helpers import cli, tree, write_files

pytestmark = pytest.mark.filterwarnings("ignore::dasksplit.SplitWarning")


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    os.mkdir("in")


def table(start, stop, users=20):
    ids = np.arange(start, stop)
    return pd.DataFrame({"id": ids, "user": ids % users, "x": ids / 8})


def opened(source):
    return ds.open_dataset(source) if isinstance(source, str) else source


def split(source, splitter=None, **options):
    data = opened(source)
    (splitter or ds.GroupKFold(4)).plan(data, groups="user").write(data, "out", **options)


def append(source, **options):
    ds.load_plan("out").write(opened(source), "out", append=True, **options)


def written(extension="parquet"):
    return duckdb.sql(f"from 'out/**/*.{extension}'").df()


def claims(day):
    """Every user has a row each day, and the days differ only in who has a claim."""
    return pd.DataFrame({"user": range(500), "claims": (np.arange(500) % 50 == day).astype(int)})


def test_a_day_that_resembles_another_is_the_users_choice(tmp_path):
    for day in (1, 2):
        claims(day).to_parquet(f"in/{day}.parquet")
    split("in/1.parquet")
    before = tree(tmp_path)
    with pytest.raises(ds.SplitError, match=r"480 new rows .* \(user=\d+, claims=0\) in .*2.parq"):
        append("in")
    assert tree(tmp_path) == before
    for _ in range(2):
        cli("split", "in", "out", "--append", "--repeats", "keep")
        os.utime("in/2.parquet")
    assert len(written()) == 1000


@pytest.mark.parametrize("repeats", ["error", "skip", "keep"])
def test_a_retry_changes_nothing(repeats, tmp_path):
    write_files(table(0, 700), tmp_path / "in", 70)  # So many that they share files of the output.
    split("in")
    for start in (700, 800):
        before = tree(tmp_path / "out")
        for file in (tmp_path / "in").iterdir():
            pd.read_parquet(file)[::-1].to_parquet(file, index=False, compression="zstd")
        append("in", repeats=repeats)
        assert tree(tmp_path / "out") == before
        table(start, start + 100).to_parquet(f"in/new-{start}.parquet")
        append("in", repeats=repeats)
    assert sorted(written().id) == list(range(900))
    assert ds.load_plan("out").summary().test_rows.sum() == 900


def test_a_file_that_takes_the_rows_of_its_neighbour_is_no_retry(tmp_path):
    write_files(table(0, 700), tmp_path / "in", 70)
    split("in")
    shutil.copy("in/part-000.parquet", "in/part-001.parquet")
    with pytest.raises(ds.SplitError, match="10 new rows equal"):
        append("in")


def test_an_untouched_file_is_not_read(monkeypatch):
    table(0, 100).to_parquet("in/a.parquet")
    split("in")
    data = ds.open_dataset("in")
    monkeypatch.setattr(type(data._source), "_reader", None)
    with pytest.warns(ds.SplitWarning, match="already holds these rows"):
        append(data)


def test_a_replaced_file_of_the_same_size_and_time_is_read():
    for start in (1000, 1100):
        table(start, start + 100)[["id", "user"]].assign(
            user="u" + table(0, 100).user.astype(str)
        ).to_csv("a.csv", index=False)
        os.utime("a.csv", (1e9, 1e9))
        (split if start == 1000 else append)("a.csv")
    assert sorted(written("csv").id) == list(range(1000, 1200))


@pytest.mark.parametrize(("repeats", "expected"), [("skip", [2, 3, 1]), ("keep", [3, 4, 1])])
def test_a_row_is_skipped_as_often_as_it_is_held(repeats, expected):
    pd.DataFrame({"user": [0, 0, 1]}).to_parquet("first.parquet")
    split("first.parquet", ds.GroupKFold(2))
    for name, users in (("a", [1, 0, 2]), ("b", [1, 1])):
        pd.DataFrame({"user": users}).to_parquet(f"in/{name}.parquet")
    append("in", repeats=repeats)
    assert written().groupby("user").size().tolist() == expected


@pytest.mark.parametrize("read", [ds.open_dataset, dd.read_parquet])
@pytest.mark.parametrize(("repeats", "rows"), [("skip", 200), ("keep", 300)])
def test_two_copies_of_a_new_file(read, repeats, rows):
    split(dd.from_pandas(table(0, 100), 1))
    table(100, 200).to_parquet("in/b.parquet")
    table(100, 200)[::-1].to_parquet("in/b (1).parquet")
    with pytest.raises(ds.SplitError, match=r"100 rows of .* are the same as those of"):
        append(read("in"))
    append(read("in"), repeats=repeats)
    assert (len(written()), written().id.nunique()) == (rows, 200)


@pytest.mark.parametrize("read", [ds.open_dataset, dd.read_parquet])
@pytest.mark.parametrize("start", [0, 100])
def test_new_files_that_overlap_each_other(read, start):
    split(dd.from_pandas(table(0, 100), 1))
    for stop in (150, 200):
        table(start, stop).to_parquet(f"in/until-{stop}.parquet")
    with pytest.raises(ds.SplitError, match="another new file"):
        append(read("in"))
    append(read("in"), repeats="skip")
    assert sorted(written().id) == list(range(200))


def test_equal_rows_of_one_table_are_all_new_in_whichever_files(tmp_path):
    split(dd.from_pandas(table(0, 100), 1))
    thrice = pd.concat([table(100, 200)] * 3).sample(frac=1, random_state=0)
    append(str(write_files(thrice, tmp_path / "in", 5)))
    assert len(written()) == 400


def test_a_time_key_in_another_spelling_is_a_repeat():
    rows = table(0, 60).assign(user=lambda rows: pd.to_datetime(rows.user, unit="D"))
    rows.to_csv("a.csv", index=False)
    rows.to_csv("b.csv", index=False, date_format="%Y-%m-%dT%H:%M:%S")
    split("a.csv", ds.HashKFold(3))
    with pytest.raises(ds.SplitError, match="60 new rows"):
        append("b.csv")


def test_frames_are_retries_only_with_exactly_the_same_rows(scheduler):
    split(dd.from_pandas(table(0, 100), 2))
    append(dd.from_pandas(table(0, 100)[::-1].reset_index(drop=True), 3))
    with pytest.raises(ds.SplitError, match="99 new rows"):
        append(dd.from_pandas(table(1, 100), 3))
    merged = dd.from_pandas(table(50, 150)[["id", "user"]], 3).merge(
        dd.from_pandas(table(0, 200)[["id", "x"]], 4), on="id"
    )
    append(merged, repeats="skip")
    assert sorted(written().id) == list(range(150))
    append(dd.from_pandas(table(0, 100), 2), repeats="keep")
    assert len(written()) == 250


def test_a_frame_that_changes_between_passes_is_refused(tmp_path):
    split(dd.from_pandas(table(0, 100), 2))
    before = tree(tmp_path)
    drawn = dd.from_pandas(table(0, 200), 1).map_partitions(lambda rows: rows.sample(frac=0.75))
    with pytest.raises(ds.SplitError, match="on each compute"):
        append(drawn.reset_index(drop=True), repeats="skip")
    assert tree(tmp_path) == before


def test_a_stored_index_counts_where_both_rows_have_one():
    def day(labels):
        return dd.from_pandas(pd.DataFrame({"user": range(9), "open": 1}, labels), 1)

    split(day(pd.Index(np.arange(9) ** 2)))
    append(day(pd.Index(np.arange(9) ** 2 + 100)))
    with pytest.raises(ds.SplitError, match="9 new rows"):
        append(day(pd.RangeIndex(9)))
    with pytest.raises(ds.SplitError, match="another schema"):
        append(day(pd.date_range("2025-01-01", periods=9)))
    assert pd.read_parquet("out").index.nunique() == 18


@pytest.mark.parametrize("repeats", ["error", "keep"])
@pytest.mark.parametrize("touched", [False, True])
def test_rows_that_were_left_out_are_not_held(repeats, touched):
    split(dd.from_pandas(table(0, 200), 1))
    table(200, 400, users=40).to_parquet("b.parquet")
    for _ in range(2):
        append("b.parquet", unseen="drop", repeats=repeats)
    assert (len(written()), ds.load_plan("out").to_dict()["dropped_rows"]) == (300, 100)
    if touched:
        os.utime("b.parquet")
    append("b.parquet", repeats=repeats)
    assert sorted(written().id) == list(range(400))
    assert ds.load_plan("out").to_dict()["dropped_rows"] == 0


@pytest.mark.parametrize(
    "splitter",
    [
        ds.RepeatedGroupKFold(2, 2, random_state=0),
        ds.GroupShuffleSplit(3, train_size=0.4, test_size=0.2, random_state=0),
        ds.GroupBootstrap(3, random_state=0),
    ],
    ids=lambda splitter: type(splitter).__name__,
)
def test_outputs_that_hold_a_row_in_several_splits(splitter):
    table(0, 100).to_parquet("in/a.parquet")
    split("in", splitter)
    os.utime("in/a.parquet")
    every = pd.concat([table(0, 150), table(0, 20)], ignore_index=True)
    every.to_parquet("in/b.parquet")
    append("in", repeats="skip")
    found = written()
    for at, sides in enumerate(ds.load_plan("out").split(every)):
        for name, side in zip(("train", "test"), sides, strict=True):
            assert Counter(found.id[(found.split == at) & (found.fold == name)]) == Counter(side.id)


def test_lost_digests_are_made_again(tmp_path):
    split(dd.from_pandas(table(0, 100), 1))
    append(dd.from_pandas(table(100, 200), 1))
    next(tmp_path.glob("out/*.digests")).unlink()
    append(dd.from_pandas(table(0, 300), 1), repeats="skip")
    assert sorted(pd.read_parquet("out").id) == list(range(300))
    split(dd.from_pandas(table(0, 100), 1), overwrite=True)
    assert not list(tmp_path.glob("out/*.digests"))


@pytest.mark.parametrize("moved", [False, True])
def test_a_compacted_delta_table(moved):
    deltalake = pytest.importorskip("deltalake")
    deltalake.write_deltalake("lake", table(0, 200))
    split("lake")
    lake = shutil.move("lake", "moved") if moved else "lake"
    deltalake.write_deltalake(lake, table(200, 400), mode="append")
    deltalake.DeltaTable(lake).optimize.z_order(["user"])
    with pytest.raises(ds.SplitError, match='repeats="skip"'):
        append(lake)
    append(lake, repeats="skip")
    deltalake.write_deltalake(lake, table(400, 500), mode="append")
    append(lake)
    assert sorted(written().id) == list(range(500))


def test_keys_and_codes_that_only_look_alike_are_no_repeats(tmp_path):
    (tmp_path / "a.csv").write_text("user,zip\n1.1,007\n2,1\n")
    (tmp_path / "b.csv").write_text('user,zip\n1.10,007\n1.1,7\n2,"1,000"\n')
    split("a.csv", ds.GroupKFold(2))
    append("b.csv")
    assert len(written("csv")) == 5


def test_repeats_needs_an_append():
    table(0, 100).to_parquet("in/a.parquet")
    with pytest.raises(ds.SplitError, match="append=True"):
        split("in", repeats="skip")
    assert "--append" in cli(
        "split", "in", "out", "--groups", "user", "--repeats", "skip", status=2
    )


def save_csv(rows, path, rng):
    form = rng.integers(5)
    if form == 0:
        duckdb.from_df(rows).write_csv(path)
        return
    rows = rows.astype({"user": float}) if form == 1 else rows[rng.permutation(rows.columns)]
    options = [{}, {"lineterminator": "\r\n"}, {"quoting": csv.QUOTE_ALL}, {"sep": ";"}][form - 1]
    rows.to_csv(path, index=False, **options)


def save_parquet(rows, path, rng):
    form = rng.integers(4)
    if form == 0:
        duckdb.from_df(rows).write_parquet(path)
        return
    rows = rows.astype({"user": "int32"}) if form == 1 else rows[rng.permutation(rows.columns)]
    rows.to_parquet(path, index=False, row_group_size=int(rng.integers(5, 99)))


def save_jsonl(rows, path, rng):
    rows = rows[rng.permutation(rows.columns)]
    unit = rng.choice(["s", "ms"])
    rows.to_json(path, orient="records", lines=True, date_format="iso", date_unit=unit)


@pytest.mark.parametrize("seed", range(9))
def test_random_deliveries_leave_each_row_once(seed, monkeypatch):
    rng, size = np.random.default_rng(seed), 300
    extension, save = [("csv", save_csv), ("parquet", save_parquet), ("jsonl", save_jsonl)][
        seed % 3
    ]
    whole = table(0, size, users=45).assign(
        paid=rng.random(size) < 0.5,
        time=pd.Timestamp("2025-01-01") + pd.to_timedelta(rng.integers(0, 10**6, size), "s"),
        note=rng.choice(np.array(["a, b", 'say "hi"', "two\nlines", None], object), size),
    )
    monkeypatch.setattr(matching, "ROWS_AT_ONCE", 128)  # Several tasks then share the digests.
    save(whole[:30], f"in/first.{extension}", rng)
    split("in", ds.HashKFold(3) if seed % 2 else ds.GroupKFold(3))
    delivered = set(range(30))
    for number in range(4):
        start = rng.integers(size - 40)
        rows = whole[start : start + rng.integers(40, size)].sample(frac=0.9, random_state=seed)
        # Files of one delivery share a dialect, and so the same draws.
        for at, piece in enumerate(np.array_split(np.arange(len(rows)), rng.integers(1, 4))):
            os.makedirs(f"in-{number}", exist_ok=True)
            path = f"in-{number}/{at}.{extension}"
            save(rows.iloc[piece], path, np.random.default_rng([seed, number]))
        if rng.random() < 0.5:
            shutil.copy(path, f"in-{number}/copy.{extension}")
        with dask.config.set({"dasksplit.block-size": int(rng.choice([2**12, 2**27]))}):
            for again in (number, rng.integers(number + 1)):
                append(f"in-{again}", repeats="skip")
        delivered |= set(rows.id)

    found = ds.open_dataset("out").to_dask().compute().astype({"id": int, "user": float})
    assert sorted(found.id) == sorted(delivered)
    assert found.groupby("user").fold.nunique().max() == 1
    notes = found.set_index("id").note.sort_index().fillna("")
    assert notes.tolist() == whole.note[sorted(delivered)].fillna("").tolist()
