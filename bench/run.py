"""Times models with Plait and its peers, on the same cores, in alternating rounds.

Each engine has a process of its own, and only one works at a time. After every turn, all of its
outputs are compared with eager PyTorch's. To choose the cores, run this under taskset.
"""

import argparse
import os
import statistics
import sys
import time
from contextlib import ExitStack, closing
from dataclasses import dataclass, field

import torch
from engines import AVX2_EXCEPTIONS, AVX2_VARIABLES, ENGINES, PYTORCH_ENGINES, is_plait
from limit import Rates, least_seconds, measure_rates
from models import MODELS, Workload
from precision import PRECISIONS
from programs import PROGRAMS, Program
from report import print_machine, print_table
from untuned import TENS, UNTUNED
from worker import Worker, arrays

# Longer than any engine's threads go on spinning after a call.
SETTLE_SECONDS = 0.25


@dataclass
class Result:
    rounds: list[list[float]] = field(default_factory=list)  # the seconds of each call
    error: float = 0.0

    @property
    def median(self) -> float:
        return statistics.median(seconds for times in self.rounds for seconds in times)

    @property
    def spread(self) -> float:
        """Half the range of the rounds' medians, as a share of the median."""
        medians = [statistics.median(times) for times in self.rounds]
        return (max(medians) - min(medians)) / 2 / self.median


Results = dict[Workload, dict[str, Result]]


def measure(workload: Workload, options: argparse.Namespace) -> dict[str, Result]:
    module, inputs = workload.load()
    with torch.no_grad():
        expected = arrays(module(**inputs))
    results = {engine: Result() for engine in options.engines}
    with ExitStack() as stack:
        workers = {}
        for engine in results:
            print(f"preparing {engine} on {workload}", file=sys.stderr)
            kind = Program if engine in PROGRAMS else Worker
            worker = kind(engine, workload, options.threads, expected)
            workers[engine] = stack.enter_context(closing(worker))
        order = list(results)
        for _ in range(options.rounds):
            for engine in order:
                time.sleep(SETTLE_SECONDS)
                times, error = workers[engine].take_turn(options.seconds)
                results[engine].rounds.append(times)
                results[engine].error = max(results[engine].error, error)
            order.append(order.pop(0))
    return results


def print_times(results: Results, engines: list[str]) -> None:
    rows = [
        [
            str(workload),
            *(f"{result.median * 1e3:.2f} ±{result.spread:.0%}" for result in row.values()),
            f"{max(result.error for result in row.values()):.1e}",
        ]
        for workload, row in results.items()
    ]
    title = "Median ms of a call, ± half the range of the rounds' medians"
    print_table(title, ["model", *engines, "largest error"], rows)


def print_ratios(results: Results, ours: str, peers: list[str]) -> None:
    groups = {peer: [peer] for peer in peers}
    groups["PyTorch's fastest"] = [peer for peer in peers if peer in PYTORCH_ENGINES]
    groups["the fastest"] = peers
    ratios = {
        name: [
            min(row[peer].median for peer in group) / row[ours].median for row in results.values()
        ]
        for name, group in groups.items()
        if group
    }
    rows = [
        [str(workload), *(f"{column[i]:.2f}" for column in ratios.values())]
        for i, workload in enumerate(results)
    ]
    means = (f"{statistics.geometric_mean(column):.2f}" for column in ratios.values())
    title = f"Each peer's time over that of {ours}; above 1, Plait is faster"
    print_table(title, ["model", *ratios], [*rows, ["geometric mean", *means]])


def print_shares(results: Results, engines: list[str], rates: Rates) -> None:
    rows = []
    for workload, row in results.items():
        limit = least_seconds(*workload.load(), rates, PRECISIONS[workload.precision].per_word)
        shares = (f"{limit / result.median:.0%}" for result in row.values())
        rows.append([str(workload), f"{limit * 1e3:.2f}", *shares])
    title = (
        f"Shares of the limit that {rates.operations / 1e9:.0f} GFLOP/s and "
        f"{rates.bytes / 1e9:.0f} GB/s set; Winograd's method and a large cache can pass it"
    )
    print_table(title, ["model", "limit, ms", *engines], rows)


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    names = [*MODELS, *UNTUNED]
    add("--models", nargs="+", choices=names, default=list(MODELS), help="default: the suite")
    add("--ten", type=int, choices=range(1, len(TENS) + 1), help="ten models beyond the suite")
    add("--precision", choices=PRECISIONS, default="float32", help="default: float32")
    add(
        "--engines",
        nargs="+",
        choices=[*ENGINES, *PROGRAMS],
        default=list(ENGINES),
        help="default: all in Python",
    )
    add("--batch", type=positive, default=1, help="default: 1")
    add("--length", type=positive, help="tokens in a text (default: the model's own)")
    add("--threads", type=positive, default=torch.get_num_threads(), help="default: PyTorch's")
    add("--rounds", type=positive, default=7, help="turns that each engine takes (default: 7)")
    add("--seconds", type=float, default=1.0, help="the length of a turn (default: 1)")
    add("--avx2", action="store_true", help="hold every engine to AVX2, as far as it can be")
    return parser.parse_args()


def main() -> None:
    options = parse_arguments()
    options.engines = list(dict.fromkeys(options.engines))
    if options.avx2:
        os.environ.update(AVX2_VARIABLES)
    names = TENS[options.ten - 1] if options.ten else options.models
    workloads = [Workload(name, options.batch, options.length, options.precision) for name in names]
    results = {workload: measure(workload, options) for workload in workloads}
    print_machine(options.threads)
    if options.avx2:
        print(AVX2_EXCEPTIONS)
    print_times(results, options.engines)
    peers = [engine for engine in options.engines if not is_plait(engine)]
    for ours in filter(is_plait, options.engines if peers else []):
        print_ratios(results, ours, peers)
    print_shares(results, options.engines, measure_rates(options.threads, options.avx2))


if __name__ == "__main__":
    main()
