import gc
import os

import dask.config
import pytest
from distributed import Client, LocalCluster
from hypothesis import HealthCheck, settings

from tests.helpers import make_events, write_files

os.environ["MPLBACKEND"] = "Agg"
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
# With the defaults, an idle cluster spends a seventh of a core on watching itself.
dask.config.set(
    {
        "distributed.admin.system-monitor.interval": "10s",
        "distributed.admin.tick.interval": "1s",
        "distributed.worker.memory.monitor-interval": "2s",
        "distributed.worker.profile.enabled": False,
    }
)


def pytest_collection_finish():
    # Otherwise each full garbage collection walks through all that the tests imported.
    gc.freeze()


@pytest.fixture(scope="session")
def events():
    """A pandas frame whose `row` column is the row's position."""
    return make_events()


@pytest.fixture(scope="session")
def events_path(events, tmp_path_factory):
    """The same rows in five small files, which Dask's optimizer likes to fuse."""
    return write_files(events, tmp_path_factory.mktemp("events"), 5)


@pytest.fixture(scope="session")
def many_files(events, tmp_path_factory):
    """The same rows in twelve files, for shuffles and faults. Each file adds to a test's time."""
    return write_files(events, tmp_path_factory.mktemp("events"), 12)


@pytest.fixture(scope="session")
def cluster_address():
    with LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
    ) as cluster:
        yield cluster.scheduler_address


@pytest.fixture
def client(cluster_address):
    with Client(cluster_address) as client:
        yield client


@pytest.fixture(params=["threads", "distributed"])
def scheduler(request):
    if request.param == "distributed":
        request.getfixturevalue("client")
    return request.param
