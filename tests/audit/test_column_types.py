import datetime as dt
import uuid
from decimal import Decimal
from fractions import Fraction

import dask.config
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import dasksplit as ds

N = pd.Series(range(6))
DAYS = pd.Series(pd.date_range("2025-03-28", periods=6))


def arrow(values, kind):
    return pd.Series(pd.arrays.ArrowExtensionArray(pa.array(values, kind)))


def objects(values):
    return pd.Series(list(values), dtype=object)


def audit(one, other, **options):
    frames = [pd.DataFrame({"v": values}) for values in (one, other)]
    with dask.config.set({"dataframe.convert-string": False}):
        return ds.audit([dd.from_pandas(frame, 2, sort=False) for frame in frames], **options)


COLUMNS = {
    "nullable": pd.Series([None, 0, 1, 2, -3, 2**60 + 1], dtype="Int64"),
    "unsigned": N.astype("uint64") + np.uint64(2**63),
    "float": pd.Series([np.nan, -np.inf, np.inf, 0.0, 0.5, 1e300]),
    "half": (N / 7).astype("float16"),
    "complex": N * 1j,
    "text": pd.Series([None, "", "a", "a\0", "é" * 50, "é" * 51], dtype="string"),
    "bytes": objects(bytes(n) for n in N),
    "category": pd.Series([None, *"abcde"], dtype="category"),
    "binned": pd.cut(N, 6),
    "interval": pd.Series(pd.interval_range(0, 6)),
    "period": DAYS.dt.to_period("D"),
    "zoned": DAYS.dt.tz_localize("Europe/Paris"),
    "duration": pd.to_timedelta(N, "ns"),
    "date": DAYS.dt.date,
    "clock": objects(dt.time(n) for n in N),
    "sparse": N.astype(pd.SparseDtype(int, 0)),
    "decimal": objects(Decimal(n) / 8 for n in range(6)),
    "huge": objects([1, 2, 2**70, 3, 2**71, 2**72]),
    "list": objects([None, [], [1, 2], [2, 1], [None], [1, 2, None]]),
    "array": objects(np.arange(3.0) + n for n in N),
    "matrix": objects(np.eye(2) * n for n in N),
    "dict": objects([{"a": 1}, {"b": 1}, {"a": 1, "b": "x"}, {"a": 2}, {"b": 2}, {"c": [1]}]),
    "map": arrow([[("k", n), ("l", 0)] for n in range(6)], pa.map_(pa.string(), pa.int8())),
    "mixed": objects([1, "1", "a", "b", 2.5, [1, "a"]]),
    "set": objects(frozenset([n, "a"]) for n in N),
    "uuid": objects(uuid.UUID(int=n) for n in range(6)),
    "fraction": objects(Fraction(n, 7) for n in range(6)),
}


@pytest.mark.parametrize("name", COLUMNS)
def test_every_type_matches_itself_and_nothing_else(name):
    values = COLUMNS[name]
    report = audit(values, values.iloc[[2, 3, 0, 5, 1, 4]].reset_index(drop=True))
    assert report.identical_rows == 6
    assert report.to_json()
    assert audit(values.iloc[:4], values.iloc[2:]).identical_rows == 2


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (N, N.astype(float)),
        (N.astype("int8") - 3, (N - 3).astype("category")),
        (N * 2**58 + 1, (N * 2**58 + 1).astype(float)),
        (N, objects(Decimal(n) for n in range(6))),
        (N / 10, arrow([Decimal(n) / 10 for n in range(6)], pa.decimal128(9, 3))),
        (N / 10, (N / 10).astype("float32").astype("category")),
        (N.astype(str), objects(str(n).encode() for n in N)),
        (DAYS, DAYS.dt.date),
        (pd.to_timedelta(N * 10**9 + 1500), pd.to_timedelta(N * 10**9).dt.as_unit("ms")),
        (pd.Series(pd.interval_range(0, 6)), pd.Series(pd.interval_range(0.0, 6.0, periods=6))),
        (pd.cut(N, range(-1, 6)), pd.cut(N, np.arange(-1.0, 6.0))),
        (DAYS.dt.as_unit("ns") + pd.Timedelta(1500), DAYS.dt.as_unit("ms")),
        (DAYS.dt.tz_localize("UTC"), DAYS.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")),
        (objects([n / 3] for n in N), arrow([[n / 3] for n in N], pa.list_(pa.float32(), 1))),
    ],
)
def test_a_copy_in_another_type_is_found(one, other):
    assert audit(one, other).identical_rows == 6
    assert audit(one[:3], other[3:]).ok


def test_keys_are_matched_in_the_lower_precision():
    assert audit(N / 10, (N / 10).astype("float32"), groups="v").shared_groups == 6


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (N.astype(str).astype("category"), N),
        ((N > 2).astype(str), N > 2),
        (DAYS, DAYS.dt.tz_localize("Europe/Paris")),
        (DAYS, DAYS.dt.to_period("D")),
        (DAYS, DAYS.dt.as_unit("s").astype("int64")),
        (objects([n] for n in N), objects([str(n)] for n in N)),
    ],
)
def test_unlike_types_are_refused_only_if_the_verdict_needs_them(one, other):
    train, test = pd.DataFrame({"v": one, "n": N}), pd.DataFrame({"v": other, "n": N})
    with pytest.raises(ds.SplitError, match=r"'v' is .* in train but .* in test"):
        ds.audit((train, test))
    assert ds.audit((train, test), ignore="v").identical_rows == 6
    report = ds.audit((train, test.assign(n=N + 6)))
    assert report.ok
    assert "'v'" in report.warnings[0]


def test_values_that_swap_columns_differ():
    frame = pd.DataFrame({"a": [1, 2], "b": [3, None], "c": ["x", "y"], "d": ["y", None]})
    assert ds.audit((frame, frame.set_axis(list("badc"), axis=1))).ok
    assert ds.audit((frame, frame[list("badc")])).identical_rows == 2
