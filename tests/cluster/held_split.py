"""Runs in the client container: a split that waits, half written, for a line of input.

It prints the host name of a worker that it holds, and fails unless it ends like a calm run.
"""

import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import dask.config
from distributed import Client

from tests.cluster.gate import Gate
from tests.cluster.support import beside, rows, split_in_python
from tests.helpers import make_events, write_files


def main(folder):
    src, out = write_files(make_events(), folder / "src", 12), folder / "outputs" / "folds"
    with dask.config.set(scheduler="sync"):
        split_in_python(src, folder / "calm")
    with Client("tcp://scheduler:8786") as client, ThreadPoolExecutor() as pool:
        client.wait_for_workers(2, timeout=60)
        with Gate(client, "writing", folder / "gate") as held:
            running = pool.submit(split_in_python, src, out)
            print(held.wait()[0][0], flush=True)
            input()
            held.open()
            running.result()
    assert rows(out) == rows(folder / "calm")
    assert beside(out) == []


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(dir="/data") as temporary:
        main(Path(temporary))
