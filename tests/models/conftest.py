import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import LocalCluster

from tests.helpers import write_files


@pytest.fixture(scope="session")
def table():
    rng, rows = np.random.default_rng(0), 3000
    a, b, noise = rng.normal(size=(3, rows))
    signal = a + b + 0.6 * noise
    return pd.DataFrame(
        {
            "row": np.arange(rows),
            "user": rng.integers(0, 150, rows),
            "a": a,
            "b": b,
            "m": rng.poisson(np.exp(a / 2)),
            "n": rng.poisson(np.exp(-b / 2)),
            "w": rng.exponential(size=rows),
            "y": (signal > 0) * 1,
            "grade": np.array(["low", "mid", "high"])[np.digitize(signal, [-1, 1])],
            "number": signal,
        }
    )


@pytest.fixture(scope="session")
def files(tmp_path_factory):
    """Writes a table as small Parquet files, and returns their lazy frame."""
    return lambda table, count=4: dd.read_parquet(
        write_files(table, tmp_path_factory.mktemp("files"), count)
    )


@pytest.fixture(scope="session")
def lazy(table, files):
    return files(table)


@pytest.fixture(scope="session")
def one_worker():
    """A cluster's address. With more workers, xgboost and LightGBM listen on every interface."""
    with LocalCluster(
        n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ) as cluster:
        yield cluster.scheduler_address
