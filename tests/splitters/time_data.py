"""Awkward events for the splitters that go by time, and their rows in every form."""

import dask.dataframe as dd
import numpy as np
import pandas as pd

from tests.helpers import rows_of

ZONE = "Europe/Berlin"


def make_log(rows=900, seed=0):
    """Events in no order, with ties, across both changes of the clocks."""
    rng = np.random.default_rng(seed)
    hours = rng.integers(0, 730, rows) * 12
    time = pd.Timestamp("2024-12-31 23:00", tz="UTC") + pd.to_timedelta(hours, "h")
    return pd.DataFrame(
        {
            "row": np.arange(rows),
            "user": hours // 90 + rng.integers(0, 25, rows),
            "time": time.tz_convert(ZONE),
            "end": (time + pd.to_timedelta(rng.integers(0, 20, rows) * 12, "h")).tz_convert(ZONE),
        }
    )


def in_pieces(frame):
    """Return a Dask frame with uneven and empty partitions."""
    third = len(frame) // 3
    pieces = [frame[:0], frame[:7], frame[7:third], frame[:0], frame[third:], frame[:0]]
    return dd.from_map(lambda at: pieces[at], range(len(pieces)), meta=frame[:0])


def parts_of(splitter, frame, **keys):
    """Return each part's rows, once the lazy parts, the summary and the fold column agree."""
    df = in_pieces(frame)
    plan = splitter.plan(df, **keys)
    parts = {name: rows_of(part) for name, part in plan.parts(df).items()}
    assigned = plan.assign(df).compute()
    for name, rows in parts.items():
        assert plan.summary().loc[0, f"{name}_rows"] == len(rows)
        assert assigned.row[assigned.fold == name].tolist() == rows
    return parts


def splits_of(splitter, frame, **keys):
    """Return each split's rows, once memory, the last lazy split and the summary agree."""
    df = in_pieces(frame)
    plan = splitter.plan(df, **keys)
    splits = [[frame.row.iloc[rows].tolist() for rows in s] for s in splitter.split(frame, **keys)]
    assert list(map(rows_of, plan.split(df)[-1])) == splits[-1]
    sizes = plan.summary()[["train_rows", "test_rows"]].to_numpy().tolist()
    assert sizes == [list(map(len, split)) for split in splits]
    return splits


def rows_where(frame, *masks):
    return [frame.row[mask].tolist() for mask in masks]
