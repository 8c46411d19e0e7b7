import dask.config
import dask.threaded
import numpy as np
import pandas as pd
from click.testing import CliRunner

from dasksplit._cli.commands import main


def make_events(rows=600, seed=0):
    rng = np.random.default_rng(seed)
    user = rng.zipf(1.4, rows) % 40
    return pd.DataFrame(
        {
            "row": np.arange(rows),
            "user": user,
            "name": [f"user {value}" for value in user],
            "y": rng.choice([2, 0, 1], rows, p=[0.6, 0.3, 0.1]),
            "time": pd.Timestamp("2025-01-01") + pd.to_timedelta(rng.integers(0, 2000, rows), "h"),
            "preset": rng.integers(-1, 3, rows),
            "a": rng.normal(size=rows),
            "b": rng.normal(size=rows),
        }
    )


def write_files(frame, folder, files):
    folder.mkdir(exist_ok=True)
    for number, rows in enumerate(np.array_split(np.arange(len(frame)), files)):
        frame.iloc[rows].to_parquet(folder / f"part-{number:03d}.parquet", index=False)
    return folder


def rows_of(frame):
    return frame["row"].compute().tolist()


def as_lists(splits):
    return [(train.tolist(), test.tolist()) for train, test in splits]


def cli(*arguments, status=0):
    """Run the command in this process, and return what it printed."""
    result = CliRunner().invoke(main, [str(a) for a in arguments], catch_exceptions=False)
    assert result.exit_code == status, result.output
    assert "DASKSPLIT_DEBUG" not in result.output
    return result.output if status else result.stdout


def count_computes(calls):
    """Return a context in which each compute appends its graph to `calls`."""

    def get(graph, keys, **options):
        calls.append(graph)
        return dask.threaded.get(graph, keys, **options)

    return dask.config.set(scheduler=get)


def tree(folder):
    """Return the content of every file below a folder."""
    return {str(p.relative_to(folder)): p.read_bytes() for p in folder.rglob("*") if p.is_file()}
