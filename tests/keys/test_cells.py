"""Cells and buffers, against the distances between all pairs of rows."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics.pairwise import haversine_distances
from sklearn.naive_bayes import GaussianNB

import dasksplit as ds
from dasksplit._audit.checks import buffers
from dasksplit._keys.cells.grid import Points

pytestmark = pytest.mark.filterwarnings("ignore:The groups are too coarse")
KEY = ds.cells("lat", "lon", km=100, buffer_km=30)
PLACES = {
    "Alps": ((44, 50), (5, 14)),
    "date line": ((-20, -14), (177, 183)),
    "north pole": ((87, 90), (-180, 180)),
    "south pole": ((-90, -87), (-180, 180)),
}


def make_points(place="Alps", rows=1000):
    rng, (north, east) = np.random.default_rng(0), PLACES[place]
    lon = (rng.uniform(*east, rows) + 180) % 360 - 180
    return pd.DataFrame(
        {"lat": rng.uniform(*north, rows), "lon": lon, "y": rng.integers(2, size=rows)}
    )


def nearest_km(rows, others):
    radians = (np.radians(each[["lat", "lon"]]) for each in (rows, others))
    return haversine_distances(*radians).min(axis=1) * 6371.0088


def cell_of(frame, km):
    return (
        ds.LeaveOneGroupOut().plan(frame, groups=ds.cells("lat", "lon", km=km)).assign(frame).fold
    )


def test_cells_have_about_equal_areas_and_are_compact():
    rng, rows = np.random.default_rng(0), 400_000
    globe = pd.DataFrame(
        {
            "lat": np.degrees(np.arcsin(rng.uniform(-1, 1, rows))),
            "lon": rng.uniform(-180, 180, rows),
        }
    )
    cells = cell_of(globe, 2000)
    areas = cells.value_counts() / rows * 510_065_600
    assert areas.between(0.85 * 2000**2, 1.15 * 2000**2).all()
    for _, cell in globe[:5000].groupby(cells):
        assert nearest_km(cell, cell[:1]).max() < 2 * 2000


def test_one_point_has_one_cell_however_it_is_written():
    frame = pd.DataFrame({"lat": [10, 10, 90, 90, -90, -90], "lon": [180, -180, 0, 123, -5, 180]})
    assert cell_of(frame, 50).tolist() == [1, 1, 2, 2, 0, 0]


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize(("km", "buffer_km"), [(100, 30), (30, 70)])
def test_the_buffer_is_wide_enough_and_little_wider(place, km, buffer_km):
    frame = make_points(place)
    splitter = ds.GroupShuffleSplit(2, test_size=0.03, random_state=0)
    plain = splitter.split(frame, groups=ds.cells("lat", "lon", km=km))
    key = ds.cells("lat", "lon", km=km, buffer_km=buffer_km)
    for (train, test), (every, same) in zip(splitter.split(frame, groups=key), plain, strict=True):
        assert test.tolist() == same.tolist()
        # Fill the test cells with points, to measure the distance to the cells.
        west, south, east, north = key.grid.outlines(
            np.unique(key.grid.cells(Points(*frame.iloc[test, :2].to_numpy().T)))
        )
        x, y = np.meshgrid(*[np.linspace(0, 1, 15)] * 2)
        lat, lon = south + np.outer(y, north - south), west + np.outer(x, east - west)
        distances = nearest_km(
            frame.iloc[every], pd.DataFrame({"lat": lat.ravel(), "lon": lon.ravel()})
        )
        is_kept = np.isin(every, train)
        assert nearest_km(frame.iloc[train], frame.iloc[test]).min() > buffer_km
        assert distances[is_kept].min() > buffer_km
        assert distances[~is_kept].max() < 1.02 * buffer_km + km / 50


@pytest.mark.parametrize(
    "splitter",
    [
        ds.RepeatedGroupKFold(3, 2, 0),
        ds.StratifiedGroupKFold(3),
        ds.LeaveOneGroupOut(),
        ds.GroupBootstrap(2, random_state=0),
        ds.HashKFold(3),
        ds.Holdout({"train": 0.8, "test": 0.2}, stable=True),
    ],
    ids=lambda splitter: type(splitter).__name__,
)
def test_every_group_splitter_keeps_the_buffer_and_counts_it(splitter):
    frame = make_points(rows=400)
    y = "y" if isinstance(splitter, ds.StratifiedGroupKFold) else None
    plan = splitter.plan(dd.from_pandas(frame, 5), y, KEY)
    plain = splitter.split(frame, y, ds.cells("lat", "lon", km=100))
    for (train, test), (_, same), (_, sizes) in zip(
        plan.split(frame), plain, plan.summary().iterrows(), strict=True
    ):
        assert nearest_km(train, test).min() > 30 and test.index.tolist() == same.tolist()
        assert (sizes.train_rows, sizes.test_rows) == (len(train), len(test))
        assert sizes.unused_rows == 400 - train.index.nunique() - len(test)
        assert y is None or sizes.train_class_1 == train.y.sum()


def test_a_search_refits_on_rows_that_are_clear_of_test():
    frame, sizes = make_points(), {"train": 0.6, "validation": 0.2, "test": 0.2}
    plan = ds.Holdout(sizes, random_state=0).plan(frame, groups=KEY)
    parts = plan.parts(frame)
    assert nearest_km(parts["train"], pd.concat([parts["validation"], parts["test"]])).min() > 30
    search = ds.GridSearchCV(GaussianNB(), {}, cv=plan).fit(
        frame, "y", features=["lat"], groups=KEY
    )
    clear = ds.drop_shared(frame, parts["test"], groups=KEY)
    assert search.best_estimator_.class_count_.sum() == len(clear)
    assert nearest_km(clear, parts["test"]).min() > 30


def test_the_audit_measures_distances_between_rows(monkeypatch):
    monkeypatch.setattr(buffers, "_POINTS_AT_ONCE", 100)
    frame = make_points("date line")
    train, test = (
        ds.GroupKFold(3).plan(frame, groups=ds.cells("lat", "lon", km=100)).split(frame)[0]
    )
    is_close = nearest_km(train, test) <= 30
    report = ds.audit((dd.from_pandas(train, 3), dd.from_pandas(test, 3)), groups=KEY)
    assert report.failed == ["Buffers"]
    assert report.details["within_buffer"][0]["rows"] == is_close.sum()
    assert ds.audit((train[~is_close], test), groups=KEY)


def test_new_cells_need_extend(tmp_path):
    frame = make_points()
    plan = ds.GroupKFold(3).plan(west := frame[frame.lon < 9], groups=KEY)
    with pytest.raises(ds.SplitError, match="never seen"):
        plan.split(frame)[0]
    train, test = plan.extend(frame).split(frame)[0]
    assert nearest_km(train, test).min() > 30
    assert set(plan.split(west)[0].test.index) <= set(test.index)
    plan.write(west, tmp_path / "out")
    with pytest.raises(ds.SplitError, match="has a buffer"):
        plan.write(frame[frame.lon >= 9], tmp_path / "out", append=True)


def test_nulls_follow_missing():
    frame = make_points().assign(lon=lambda df: df.lon.mask(df.index < 7))
    with pytest.raises(ds.SplitError, match="7 rows"):
        ds.GroupKFold(3).plan(frame, groups=KEY)
    for missing, rows in (("drop", 993), ("group", 1000)):
        plan = ds.GroupKFold(3).plan(frame, groups=KEY, missing=missing)
        assert (
            sum(len(test) for _, test in plan.split(frame))
            == rows
            == plan.summary().test_rows.sum()
        )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda df: ds.GroupKFold(3).plan(df.assign(lat=df.lat + 42), groups=KEY), "a latitude is"),
        (lambda df: ds.GroupKFold(3).plan(df.assign(lon=np.inf), groups=KEY), "a longitude is"),
        (lambda df: ds.GroupKFold(3).plan(df, groups=[KEY, "y"]), "by itself"),
        (lambda df: ds.GroupKFold(3).plan(df, groups=ds.linked(KEY, "y")), "by itself"),
        (lambda df: ds.GroupKFold(3).plan(df, groups=KEY).assign(df), "leaves other rows out"),
        (lambda df: ds.GroupKFold(3).plan(df, groups=KEY).to_frame(), "where it is in its cell"),
        (lambda df: ds.LeaveLastOut("y").plan(df, groups=KEY), "groups alone"),
        (
            lambda df: ds.GroupKFold(3).plan(df, groups=ds.cells("lat", "lon", buffer_km=900)),
            "no train rows",
        ),
        (lambda df: ds.cells("lat", "lon", km=0), "from 0.01"),
        (lambda df: ds.cells("lat", "lon", km=1, buffer_km=26), "larger cells"),
        (
            lambda df: ds.cross_val_score(
                GaussianNB(),
                df,
                "y",
                features=["lat"],
                groups=KEY,
                cv=ds.GroupKFold(3).plan(df, groups=ds.cells("lat", "lon", km=100)),
            ),
            "may not keep that buffer",
        ),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ds.SplitError, match=message):
        call(make_points())
