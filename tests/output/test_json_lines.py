"""Any table can be written as JSON Lines."""

import json
from decimal import Decimal

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import dasksplit as ds
from tests.helpers import cli


def lines(out):
    return [json.loads(line) for file in out.glob("*/*.jsonl") for line in file.open("rb")]


def test_values_keep_their_meaning(tmp_path):
    frame = pd.DataFrame(
        {
            "id": pd.array([2**60 + 1, None], "Int64"),
            "x": [0.1 + 0.2, np.nan],
            "text": ['é "quoted"\nline', None],
            "time": pd.to_datetime(["2025-01-01 00:00:00.000000001", None], utc=True),
            "price": [Decimal("1.10"), None],
            "tags": [["a"], []],
        },
        [7, 3],
    )
    ds.KFold(2).plan(frame).write(frame, tmp_path / "out", format="jsonl")
    first = {"id": 2**60 + 1, "x": 0.1 + 0.2, "text": frame.text[7], "price": "1.10", "tags": ["a"]}
    assert sorted(lines(tmp_path / "out"), key=lambda row: row["id"] is None) == [
        first | {"time": "2025-01-01T00:00:00.000000001+00:00"},
        dict.fromkeys(frame) | {"tags": []},
    ]


@pytest.mark.parametrize("value", [b"bytes", np.inf, pd.Timedelta(1, "s")], ids=type)
def test_values_that_json_lacks_are_refused(value, tmp_path):
    frame = pd.DataFrame({"x": [value] * 2})
    with pytest.raises(ds.SplitError, match="JSON cannot hold"):
        ds.KFold(2).plan(frame).write(frame, tmp_path / "out", format="jsonl")
    assert not list(tmp_path.iterdir())


def test_a_frame_is_appended_once(events, tmp_path):
    old, new, out = dd.from_pandas(events[:400], 2), events[400:], tmp_path / "out"
    plan = ds.GroupKFold(3).plan(old, groups="user")
    plan.write(old, out, format="jsonl")
    with pytest.warns(ds.SplitWarning, match="Skipped 100 rows"):
        plan.write(pd.concat([events[300:400], new]), out, append=True, repeats="skip")
    assert sorted(row["row"] for row in lines(out)) == list(range(600))
    assert ds.audit_output(out)


def test_the_command_converts(events_path, tmp_path):
    cli("split", events_path, tmp_path / "out", "--groups", "user", "--format", "jsonl")
    assert len(lines(tmp_path / "out")) == 600


def test_nan_inside_a_list_becomes_null(tmp_path):
    table = pa.table({"values": [[1.0, np.nan]] * 2})
    ds.KFold(2).plan(table).write(table, tmp_path / "out", format="jsonl")
    assert lines(tmp_path / "out") == [{"values": [1.0, None]}] * 2
