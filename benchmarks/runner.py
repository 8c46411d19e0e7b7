"""Run suites of jobs, each job in a fresh process, and print time and peak memory (Linux)."""

from __future__ import annotations

import argparse
import importlib
import inspect
import multiprocessing
import os
import re
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from benchmarks.chart import JOBS, draw
from benchmarks.suites import SUITES, Job

LONG_SECONDS = 15


def measure(job: Job, data: Path) -> tuple[float, int, str]:
    """Return seconds, this process's peak bytes, and a remark. Imports are not timed."""
    if job.without:
        sys.modules[job.without] = None
    module_name, name = job.function.split(".")
    module = importlib.import_module(f"benchmarks.{module_name}")
    function = getattr(module, name)
    with tempfile.TemporaryDirectory(dir=data.parent) as scratch:
        out = [Path(scratch) / "out"] if "out" in inspect.signature(function).parameters else []
        with call("ours.small_cluster", job.worker_memory) if job.worker_memory else nullcontext():
            start = time.perf_counter()
            result = function(data, *out, *job.arguments)
            seconds = time.perf_counter() - start
        peak = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]
        if job.check:
            result = call(job.check, data, *out)
    return seconds, int(peak) * 1024, result if isinstance(result, str) else ""


def call(function: str, *arguments: Any) -> Any:
    module_name, name = function.split(".")
    return getattr(importlib.import_module(f"benchmarks.{module_name}"), name)(*arguments)


def in_new_process(function: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def warm(data: Path) -> None:
    """Give every job the same start: its data cached, and nothing waiting to be written."""
    os.sync()
    for file in filter(Path.is_file, data.rglob("*")):
        file.read_bytes()


def run_suite(name: str, root: Path, repeats: int, shrink: int, only: str) -> dict[str, float]:
    """Run a suite, print its table, and return the best seconds of each job."""
    jobs = [job for job in SUITES[name] if re.search(only, job.title)]
    runs: dict[Job, list[tuple[float, int, str]]] = {job: [] for job in jobs}
    # Jobs take turns, so that a slow spell of the machine hits them alike.
    for _ in range(repeats):
        for job in jobs:
            if not runs[job] or min(runs[job])[0] < LONG_SECONDS:
                rows, groups, files = job.data
                data = in_new_process(call, job.make, root, rows // shrink, groups // shrink, files)
                if job.prepare:
                    data = in_new_process(call, job.prepare, data)
                warm(data)
                runs[job].append(in_new_process(measure, job, data))
    print(f"\n| {name} | Seconds | Ratio | Peak GB | |\n|---|--:|--:|--:|---|")
    for job in jobs:
        seconds, _, remark = min(runs[job])
        ratio, peak = seconds / min(runs[jobs[0]])[0], max(run[1] for run in runs[job]) / 1e9
        print(f"| {job.title} | {seconds:.2f} | {ratio:.2f} | {peak:.2f} | {remark} |", flush=True)
    return {job.title: min(runs[job])[0] for job in jobs}


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("suites", nargs="*", help=f"by default all: {', '.join(SUITES)}")
    parser.add_argument("--data", type=Path, default=Path(__file__).parent / "data")
    parser.add_argument("--repeats", type=int, default=3, help="a job over 15 s runs once")
    parser.add_argument("--shrink", type=int, default=1, help="divide rows and groups by this")
    parser.add_argument("--only", default="", help="run the jobs whose title matches this pattern")
    parser.add_argument("--chart", type=Path, help=f"draw {', '.join(JOBS)} into this SVG file")
    options = parser.parse_args()
    if unknown := set(options.suites) - set(SUITES):
        parser.error(f"no such suite: {', '.join(unknown)}")
    if options.chart and (options.only or not set(options.suites or SUITES) & set(JOBS)):
        parser.error(f"--chart needs some of the suites {', '.join(JOBS)}, with all their jobs")
    if options.chart:
        options.chart.parent.mkdir(parents=True, exist_ok=True)
    seconds = {
        name: run_suite(name, options.data.resolve(), options.repeats, options.shrink, options.only)
        for name in options.suites or SUITES
    }
    if options.chart:
        draw(seconds, options.chart)
