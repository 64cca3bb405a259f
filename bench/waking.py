"""Times the fixed cost of a call on ranks: a tiny graph, on ranks that have gone to sleep."""

import argparse
import os
import statistics
import tempfile
import time

import numpy as np
import torch
from calls import Affine
from report import print_machine, print_table

import plait

PAUSE_SECONDS = 0.002
TARGET_US = 150


def measure(path: str, x: np.ndarray, ranks: int, calls: int) -> list[float]:
    """The µs of each call, which is through Python."""
    model = plait.load(path, ranks=ranks, strategy="data")
    if not np.array_equal(model(x), x * 2 + 1):
        raise SystemExit("bench: the result is wrong")
    times = []
    for _ in range(calls):
        time.sleep(PAUSE_SECONDS)
        start = time.perf_counter()
        model(x)
        times.append((time.perf_counter() - start) * 1e6)
    if sum(rank["kernels_run"] > calls for rank in plait.stats()["ranks"]) != ranks:
        raise SystemExit(f"bench: the calls did not run on {ranks} ranks")
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ranks", type=int, nargs="+", default=[2])
    parser.add_argument("--calls", type=int, default=1000)
    arguments = parser.parse_args()
    print_machine(len(os.sched_getaffinity(0)))
    x = torch.randn(max(arguments.ranks), 16)
    rows = []
    with tempfile.NamedTemporaryFile(suffix=".plait") as file:
        plait.export(Affine(), (x,), file.name)
        for ranks in arguments.ranks:
            times = measure(file.name, x.numpy(), ranks, arguments.calls)
            deciles = statistics.quantiles(times, n=10)
            rows.append([str(ranks), *(f"{deciles[i]:.0f}" for i in (4, 0, 8))])
    title = f"µs of a call after a pause of 2 ms; on one idle host the target is {TARGET_US}"
    print_table(title, ["ranks", "median", "10%", "90%"], rows)


if __name__ == "__main__":
    main()
