"""Faults of whole containers. `make cluster-test` starts the cluster and runs these on the host."""

import json
import os
import shlex
import subprocess
from contextlib import contextmanager
from urllib.request import ProxyHandler, build_opener

import pytest

from tests.cluster.support import finish, process, wait_until

COMPOSE = shlex.split(os.environ.get("DASKSPLIT_TEST_COMPOSE", ""))
IN_CLIENT = [*COMPOSE, "exec", "-T", "client"]
pytestmark = [pytest.mark.slow, pytest.mark.skipif(not COMPOSE, reason="needs make cluster-test")]


def run(*command):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


def containers(*services):
    return json.loads(run("docker", "inspect", *run(*COMPOSE, "ps", "-q", *services).split()))


def dashboard(path):
    url = f"http://{run(*COMPOSE, 'port', 'scheduler', '8787')}/{path}"
    with build_opener(ProxyHandler({})).open(url) as page:
        return page.read().decode()


def workers():
    return json.loads(dashboard("json/counts.json"))["workers"]


def scale(count):
    run(*COMPOSE, "up", "--detach", "--wait", "--no-recreate", "--scale", f"worker={count}")
    wait_until(lambda: workers() == count, f"{count} workers")


@contextmanager
def half_written():
    """Yield the container of a worker that is in the middle of a file; then finish the split."""
    script = ("python", "-m", "tests.cluster.held_split")
    with process(*IN_CLIENT, *script, stdin=subprocess.PIPE) as split:
        container = split.stdout.readline().strip()
        assert container, split.stderr.read()
        yield container
        split.stdin.write("\n")
        finish(split)


def test_no_container_runs_as_root():
    for container in containers():
        assert run("docker", "exec", container["Id"], "id", "-u") == "1000"


def test_ports_are_published_on_loopback_only():
    published = [
        binding["HostIp"]
        for container in containers()
        for bindings in container["NetworkSettings"]["Ports"].values()
        for binding in bindings or []
    ]
    assert published == ["127.0.0.1"] * 2
    assert "Dask" in dashboard("status")


def test_dask_and_docker_agree_on_the_memory_limit():
    script = (
        "from distributed import Client\n"
        "with Client('tcp://scheduler:8786') as client:\n"
        "    print([w['memory_limit'] for w in client.scheduler_info()['workers'].values()])"
    )
    assert json.loads(run(*IN_CLIENT, "python", "-c", script)) == [2**30] * 2
    assert [worker["HostConfig"]["Memory"] for worker in containers("worker")] == [2**30] * 2


def test_a_container_is_added_midway():
    with half_written():
        scale(3)
    scale(2)


def test_a_container_is_killed():
    with half_written() as container:
        run("docker", "kill", container)
    scale(2)


def test_a_container_is_cut_off_from_the_network():
    # It keeps the volume, and goes on writing there while its tasks are given to others.
    (network,) = containers("scheduler")[0]["NetworkSettings"]["Networks"]
    with half_written() as container:
        run("docker", "network", "disconnect", network, container)
    assert workers() == 1

    run("docker", "network", "connect", network, container)
    wait_until(lambda: workers() == 2, "the worker to join again")
