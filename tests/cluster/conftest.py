import os
import shutil
import socket
import uuid
from concurrent.futures import ThreadPoolExecutor

import dask.config
import pytest
from distributed import Client

from dasksplit._storage.paths import FsPath
from tests.cluster.gate import Gate
from tests.cluster.support import METHOD, OTHER_METHOD, rows
from tests.helpers import cli


@pytest.fixture(autouse=True)
def patient_cluster():
    """A local cluster would close a worker for good that is down again soon after a restart."""
    with dask.config.set({"distributed.deploy.lost-worker-timeout": "1000h"}):
        yield


@pytest.fixture
def address(request):
    """The scheduler of the Compose cluster when the tests run in it, and else a local one."""
    return os.environ.get("DASKSPLIT_TEST_SCHEDULER") or request.getfixturevalue("cluster_address")


@pytest.fixture
def client(address):
    with Client(address) as client:
        client.wait_for_workers(2, timeout=60)
        yield client


@pytest.fixture
def gate(client, tmp_path):
    return lambda stage: Gate(client, stage, tmp_path / "gate")


@pytest.fixture
def background():
    with ThreadPoolExecutor() as pool:
        yield pool.submit


@pytest.fixture
def src(many_files, tmp_path):
    return shutil.copytree(many_files, tmp_path / "src")


@pytest.fixture
def out(tmp_path):
    (tmp_path / "outputs").mkdir()
    return tmp_path / "outputs" / "folds"


def _calm_run(method, events, many_files, tmp_path_factory):
    out = tmp_path_factory.mktemp("calm") / "folds"
    with dask.config.set(scheduler="sync"):
        cli("split", many_files, out, *method)
    found = rows(out)
    assert sorted(row["row"] for fold in found.values() for row in fold) == events["row"].tolist()
    return found


@pytest.fixture(scope="session")
def calm(events, many_files, tmp_path_factory):
    """The rows that METHOD gives with no cluster and no fault."""
    return _calm_run(METHOD, events, many_files, tmp_path_factory)


@pytest.fixture(scope="session")
def other_calm(events, many_files, tmp_path_factory):
    return _calm_run(OTHER_METHOD, events, many_files, tmp_path_factory)


@pytest.fixture(scope="module")
def nowhere():
    """The URL of a port on which nothing listens."""
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{unused.getsockname()[1]}"


@pytest.fixture(scope="module")
def endpoint():
    # Set DASKSPLIT_TEST_S3 to try another local server, which must accept any credentials.
    if url := os.environ.get("DASKSPLIT_TEST_S3"):
        yield url
        return
    server = pytest.importorskip("moto.server").ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    yield f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    server.stop()


@pytest.fixture
def environment(nowhere, monkeypatch):
    """Make a request that lost its storage options fail here, and not go to AWS."""
    variables = {
        "AWS_ENDPOINT_URL": nowhere,
        "AWS_ACCESS_KEY_ID": "dummy",
        "AWS_SECRET_ACCESS_KEY": "dummy",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_MAX_ATTEMPTS": "1",
    }
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    return variables


@pytest.fixture
def options(endpoint, environment):
    return {"endpoint_url": endpoint, "key": "dummy", "secret": "dummy"}


@pytest.fixture
def flags(options):
    return [f"--storage-option={key}={value}" for key, value in options.items()]


@pytest.fixture
def bucket(options):
    bucket = FsPath.of(f"s3://test-{uuid.uuid4().hex}", options)
    bucket.fs.mkdir(bucket.path)
    return bucket
