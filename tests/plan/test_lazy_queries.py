"""The sides of a LazyFrame are separate runs of its query, and must still share no row."""

import os

import numpy as np
import polars as pl
import pytest

import dasksplit as ds

ROWS = 600
USER = pl.col("user")


@pytest.fixture
def folder(tmp_path):
    rows = pl.DataFrame({"user": np.arange(ROWS) % 60, "row": np.arange(ROWS)})
    for at, part in enumerate(rows.iter_slices(20)):
        part.write_parquet(tmp_path / f"{at:02}.parquet")
    return tmp_path


def split_by_hash(query):
    return next(iter(ds.HashKFold(2).split(query, groups="user")))


def rows_of(side):
    return side.collect()["row"].to_list()


def drawn(column):
    return pl.Series(np.random.default_rng().integers(99, size=len(column)))


STEADY = {
    "scan": lambda q: q,
    "sorted": lambda q: q.sort("user").filter(pl.col("row") >= 0),
    "joined": lambda q: q.select("row").join(q, on="row"),
    "renamed": lambda q: q.rename({"user": "u"}).with_columns(user=pl.col("u") // 2),
    "text": lambda q: q.with_columns(USER.cast(str).str.to_lowercase().fill_null("")),
    "grouped": lambda q: q.group_by("user", "row").len(),
    "window": lambda q: q.with_columns(n=pl.len().over("user")).filter(pl.col("n") > 1),
    "stacked": lambda q: pl.concat([q.head(100), q.slice(100)]).unique(),
}
VARYING = {
    "shuffled": lambda q: q.with_columns(USER.shuffle()),
    "drawn": lambda q: q.with_columns(USER.map_batches(drawn, pl.Int64)),
    "numbered": lambda q: q.select(pl.col("row").shuffle()).with_row_index("user"),
    "renamed by a join": lambda q: q.join(q.with_columns(USER.shuffle()), on="row").select(
        "row", user="user_right"
    ),
    "unnested": lambda q: q.select("row", s=pl.struct(USER.shuffle())).unnest("s"),
    "opaque": lambda q: q.map_batches(lambda df: df.with_columns(USER.shuffle())),
}


@pytest.mark.parametrize("engine", ["in-memory", "streaming"])
@pytest.mark.parametrize("case", STEADY)
def test_a_side_raises_once_a_file_is_rewritten(case, engine, folder):
    train, test = split_by_hash(STEADY[case](pl.scan_parquet(folder)))
    assert sorted(rows_of(train) + rows_of(test)) == list(range(ROWS))

    path = folder / "03.parquet"
    pl.read_parquet(path).with_columns(USER.reverse()).write_parquet(folder / "new")
    os.replace(folder / "new", path)
    with pytest.raises(Exception, match=r"03\.parquet was rewritten"):
        test.select("row").collect(engine=engine)


@pytest.mark.parametrize("case", VARYING)
def test_keys_that_vary_between_runs_give_each_row_one_side(case, folder):
    train, test = split_by_hash(VARYING[case](pl.scan_parquet(folder)))
    assert sorted(rows_of(train) + rows_of(test)) == list(range(ROWS))


PICKING = {
    "unique": lambda q: q.unique("row", keep="first"),
    "filter": lambda q: q.filter(pl.col("row").is_first_distinct()),
    "as of": lambda q: q.select("row").unique().sort("row").join_asof(q.sort("row"), on="row"),
}


@pytest.mark.parametrize("case", PICKING)
def test_a_row_that_is_picked_among_ties_has_one_side(case, folder):
    ties = pl.scan_parquet(folder).group_by(pl.col("row") // 4, "user").len()
    train, test = split_by_hash(PICKING[case](ties))
    assert "00.parquet" not in test.explain()
    assert sorted(rows_of(train) + rows_of(test)) == list(range(ROWS // 4))


def test_a_rewrite_behind_a_symlink_is_noticed(folder):
    rows = pl.read_parquet(folder)
    rows.write_csv(folder / "real.csv")
    (folder / "link.csv").symlink_to(folder / "real.csv")
    _, test = split_by_hash(pl.scan_csv(folder / "link.csv"))
    rows.with_columns(USER.reverse()).write_csv(folder / "real.csv")
    with pytest.raises(Exception, match="was rewritten"):
        test.collect()


def test_a_split_of_a_side_still_reads_the_files(folder):
    train, _ = split_by_hash(pl.scan_parquet(folder))
    inner = ds.GroupKFold(2).plan(train, groups="user").split(train)[0]
    assert "00.parquet" in inner.test.explain()
    assert sorted(rows_of(inner.train) + rows_of(inner.test)) == rows_of(train)


def test_the_sides_of_a_lake_table_agree_after_it_is_overwritten(folder, tmp_path_factory):
    table, rows = tmp_path_factory.mktemp("delta"), pl.read_parquet(folder)
    rows.write_delta(table)
    train, test = split_by_hash(pl.scan_delta(table))
    trained = rows_of(train)
    rows.with_columns(USER.reverse()).write_delta(table, mode="overwrite")
    assert sorted(trained + rows_of(test)) == list(range(ROWS))
