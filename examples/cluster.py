"""Split a dataset by user on a Dask cluster, write the folds, and check them for leaks.

    python examples/cluster.py                                      # starts a small local cluster
    python examples/cluster.py tcp://scheduler:8786 --folder /data/demo

On a cluster of several machines, the folder must be at the same path on all of them.
"""

import argparse
import tempfile
from contextlib import ExitStack
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
from distributed import Client, LocalCluster

from dasksplit import StratifiedGroupKFold


def make_events(number: int, rows: int = 25_000) -> pd.DataFrame:
    """Make one partition, on a worker."""
    rng = np.random.default_rng(number)
    return pd.DataFrame(
        {
            "user_id": (2_000 * rng.random(rows) ** 2).astype("int64"),
            "clicked": rng.random(rows) < 0.1,
            "seconds": rng.exponential(30, rows),
        }
    )


def split(folder: Path) -> None:
    dd.from_map(make_events, range(8)).to_parquet(folder / "events", write_index=False)
    events = dd.read_parquet(folder / "events")

    plan = StratifiedGroupKFold(5).plan(events, y="clicked", groups="user_id")
    print(plan)
    plan.write(events, folder / "folds", overwrite=True)

    written = dd.read_parquet(folder / "folds", columns=["user_id", "fold"])
    folds_per_user = written.drop_duplicates().compute().groupby("user_id").size()
    print(f"\nWrote {len(written):,} rows to {folder / 'folds'}")
    print(f"Users in more than one fold: {(folds_per_user > 1).sum()}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("scheduler", nargs="?", help="an address; default: a new local cluster")
    parser.add_argument("--folder", type=Path, help="where the data goes; default: temporary")
    arguments = parser.parse_args()

    with ExitStack() as stack:
        folder = arguments.folder or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        cluster = arguments.scheduler or stack.enter_context(
            LocalCluster(
                n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
            )
        )
        client = stack.enter_context(Client(cluster))
        client.wait_for_workers(1)
        print(f"Workers: {len(client.nthreads())}\n")
        split(folder.resolve())


if __name__ == "__main__":
    main()
