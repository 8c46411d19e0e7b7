"""The stable hash: its definition, and the splitters that use it."""

import datetime as dt
import struct
from decimal import Decimal

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import dasksplit as ds
from dasksplit._columns.canonical import canonical
from dasksplit._columns.hashing import hash_rows
from tests.helpers import count_computes


def mix(x):
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    x = (x ^ x >> 27) * 0x94D049BB133111EB % 2**64
    return x ^ x >> 31


def documented_hash(key, salt=0):
    """The definition in docs/formats.md, in plain Python."""
    state = mix(salt)
    for value in key:
        if value is None:
            kind, words = 1, [0]
        elif isinstance(value, str | bytes):
            data = value.encode() if isinstance(value, str) else value
            chunks = [int.from_bytes(data[at : at + 8], "little") for at in range(0, len(data), 8)]
            kind, words = 4, [len(data), *chunks]
        elif isinstance(value, dt.datetime):
            kind, words = (
                5,
                divmod(
                    (value - dt.datetime(1970, 1, 1)) // dt.timedelta(microseconds=1) * 1000, 10**9
                ),
            )
        elif isinstance(value, int) or (value.is_integer() and abs(value) < 2**63):
            kind, words = 2, [int(value)]
        else:
            kind, words = 3, struct.unpack("<Q", struct.pack("<d", value))
        for word in words:
            state = mix((state + kind * 0x9E3779B97F4A7C15) % 2**64 ^ word % 2**64)
    return state


def hashes(*columns, salt=0):
    return hash_rows([canonical(column) for column in columns], salt).tolist()


VECTORS = [
    ([0], 0, 0x6E789E6AA1B965F4),
    ([42], 0, 0xD9639A006C85ADB0),
    ([42], 1, 0x13B029C00736C73D),
    ([-1], 0, 0x738B10AF171367FF),
    ([0.5], 0, 0xC8D9281A665F8B82),
    ([""], 0, 0xF88BB8A8724C81EC),
    (["N14228"], 0, 0xE862DD9E2CCCA751),
    (["München Hbf"], 0, 0x9CFEA53061B906E7),
    ([None], 0, 0xE220A8397B1DCDAF),
    ([dt.datetime(2025, 1, 1)], 0, 0x16949B85C7495805),
    ([7, "a"], 0, 0xD8F6438C29C1710B),
]


@pytest.mark.parametrize(("key", "salt", "expected"), VECTORS)
def test_vectors(key, salt, expected):
    assert hashes(*(pa.array([value]) for value in key), salt=salt) == [expected]


KINDS = [
    st.integers(-(2**63), 2**63 - 1),
    st.floats(allow_nan=False),
    st.text(max_size=30),
    st.binary(min_size=11, max_size=11),
    st.datetimes(),
    st.booleans(),
]


@given(
    values=st.one_of(st.lists(st.none() | kind, min_size=2, max_size=8) for kind in KINDS),
    salt=st.integers(0, 2**64 - 1),
)
def test_the_code_follows_the_definition(values, salt):
    column = pa.array(values)
    expected = [documented_hash(pair, salt) for pair in zip(values[1:], values, strict=False)]
    assert hashes(column[1:], column[:-1], salt=salt) == expected


def test_storage_does_not_matter():
    for kind in (pa.int8(), pa.uint64(), pa.float32(), pa.decimal128(25, 2)):
        assert hashes(pa.array([0, 7, None]).cast(kind)) == hashes(pa.array([0, 7, None]))
    text = pa.array(["a", None, "bb"])
    assert hashes(text.dictionary_encode()) == hashes(text.cast(pa.large_binary())) == hashes(text)
    assert hashes(pa.array([Decimal("1.500")])) == hashes(pa.array([Decimal("1.5")]))
    day = pa.array([dt.date(1950, 5, 1)])
    assert (
        hashes(day) == hashes(day.cast(pa.timestamp("ns"))) == hashes(day.cast(pa.timestamp("s")))
    )


@pytest.mark.parametrize("make", [int, lambda n: n << 32, "user-{}".format])
def test_folds_are_even_and_salts_independent(make):
    keys = pa.array([make(number) for number in range(50_000)])
    folds = [np.array(hashes(keys, salt=salt), np.uint64) >> np.uint64(61) for salt in (0, 1)]
    table = stats.contingency.crosstab(*folds).count
    assert stats.chisquare(table.ravel()).pvalue > 1e-4


def test_planning_reads_nothing_and_follows_the_hash(events, events_path):
    df, calls = dd.read_parquet(events_path), []
    with count_computes(calls):
        kfold = ds.HashKFold(5, salt=3).plan(df, groups="name")
        holdout = ds.Holdout({"a": 0.8, "b": 0.2}, stable=True).plan(df, groups="name")
    assert not calls
    assert kfold.summary()["test_rows"].isna().all()
    expected = [documented_hash([name], 3) * 5 >> 64 for name in events["name"]]
    assert kfold.assign(df)["fold"].compute().tolist() == expected
    expected = ["ab"[documented_hash([name]) * 5 >> 64 == 4] for name in events["name"]]
    assert holdout.assign(df)["fold"].compute().tolist() == expected


def test_null_keys_are_refused_when_met():
    df = dd.from_pandas(pd.DataFrame({"key": [1.0, None, 2.0]}), npartitions=1)
    with pytest.raises(ValueError, match="missing="):
        ds.HashKFold().plan(df, groups="key").assign(df).compute()
    assert len(ds.HashKFold().plan(df, groups="key", missing="drop").assign(df)) == 2
    with pytest.raises(ValueError, match="groups="):
        ds.Holdout({"a": 0.5, "b": 0.5}, stable=True).plan(df)
