"""Frames that give other rows on each compute are refused before they can leak."""

import dask.dataframe as dd
import numpy as np
import pytest
from fsspec.implementations.local import LocalFileSystem
from sklearn.naive_bayes import GaussianNB

import dasksplit as ds
from tests.helpers import rows_of, write_files


def drawn(rows):
    return rows.assign(key=np.random.default_rng().integers(10**12, size=len(rows)))


DRAWN_KEYS = {
    "map_partitions": lambda df: df.map_partitions(drawn),
    "then sorted": lambda df: df.map_partitions(drawn).sort_values("a"),
    "map": lambda df: df.assign(
        key=df.row.map(lambda _: np.random.default_rng().integers(10**12), meta=("key", int))
    ),
}


@pytest.mark.parametrize("draw", DRAWN_KEYS.values(), ids=DRAWN_KEYS)
def test_keys_that_are_drawn_anew(draw, events_path, scheduler):
    df = draw(dd.read_parquet(events_path))
    with pytest.raises(ds.SplitError, match=r"other values of 'key'.*persist"):
        rows_of(ds.HashKFold(3).split(df, groups="key")[0].test)
    with pytest.raises(ds.SplitError, match="other values of 'key'"):
        ds.cross_val_score(GaussianNB(), df, "y", features=["a"], groups="key", cv=ds.HashKFold(2))
    train, test = ds.HashKFold(3).split(df.persist(), groups="key")[0]
    assert sorted(rows_of(train) + rows_of(test)) == list(range(600))


@pytest.mark.parametrize("splitter", [ds.GroupKFold(3), ds.HashKFold(3)], ids=["counted", "hashed"])
def test_rows_that_come_in_another_order(splitter, events, events_path):
    df = dd.read_parquet(events_path)
    unseeded = df.map_partitions(lambda rows: rows.sample(frac=1))
    with pytest.raises(ds.SplitError, match="another row order"):
        rows_of(splitter.split(unseeded, groups="user")[0].train)
    seeded = df.map_partitions(lambda rows: rows.sample(frac=1, random_state=0))
    train = splitter.split(seeded, groups="user")[0].train
    assert train.a.compute().tolist() == events.a[rows_of(train)].tolist()


def test_a_file_that_is_rewritten_between_train_and_test(events, tmp_path):
    train, test = ds.KFold(3).split(dd.read_parquet(write_files(events, tmp_path, 3)))[0]
    assert rows_of(train) == list(range(200, 600))
    write_files(events[::-1], tmp_path, 3)
    with pytest.raises(ds.SplitError):
        rows_of(test)


@pytest.mark.parametrize("reader", ["fsspec", "arrow", "csv"])
@pytest.mark.parametrize("splitter", [ds.GroupKFold(3), ds.HashKFold(3)], ids=["counted", "hashed"])
def test_a_file_whose_keys_are_rewritten(splitter, reader, events, tmp_path):
    def save(rows, name="a"):
        rows.to_csv(tmp_path / name) if reader == "csv" else rows.to_parquet(tmp_path / name)

    def split():
        path = str(tmp_path / "a")
        df = dd.read_csv(path) if reader == "csv" else dd.read_parquet(path, filesystem=reader)
        return splitter.split(df, groups="user")[0]

    save(events)
    train, test = split()
    save(events, "another")
    assert len(rows_of(train) + rows_of(test)) == 600
    save(events.assign(user=events.user.to_numpy()[::-1]))
    with pytest.raises(ds.SplitError, match="was rewritten after the frame was split"):
        rows_of(test)
    assert sum(map(len, split())) == 600


@pytest.mark.parametrize("sort", ["sort_values", "set_index"])
def test_a_draw_after_a_shuffle_on_disk_needs_a_sort_without_ties(sort, many_files):
    def drawn_after(key):
        ordered = getattr(dd.read_parquet(many_files).shuffle("name"), sort)(key)
        return ordered.sample(frac=0.5, random_state=0)

    with pytest.raises(ds.SplitError, match="other rows on each compute"):
        ds.GroupKFold(3).plan(drawn_after("y"), groups="user")
    df = drawn_after("a")
    with pytest.warns(ds.SplitWarning, match="If the sort"):
        train, test = ds.GroupKFold(3).split(df, groups="user")[0]
    assert sorted(rows_of(train) + rows_of(test)) == sorted(rows_of(df))


def test_a_rewritten_file_is_noticed_where_folders_cannot_be_listed(events, tmp_path, monkeypatch):
    def forbidden(*arguments, **options):
        raise PermissionError

    events.to_parquet(path := tmp_path / "a.parquet")
    df = dd.read_parquet(path)
    monkeypatch.setattr(LocalFileSystem, "ls", forbidden)
    train, test = ds.GroupKFold(3).split(df, groups="user")[0]
    assert len(rows_of(train) + rows_of(test)) == 600
    events.assign(user=events.user.to_numpy()[::-1]).to_parquet(path)
    with pytest.raises(ds.SplitError, match="was rewritten"):
        rows_of(test)
