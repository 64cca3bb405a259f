"""Times one rank and two, a core each, over shared memory and shaped links, and beside Gloo."""

import argparse
import json
import math
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from limit import measure_rates
from models import Inputs, Workload
from report import print_machine, print_table

import plait

HERE = Path(__file__).resolve().parent
LINKS = {"shared": "shared memory", "10gbit": "10 Gbit/s", "1gbit": "1 Gbit/s"}
WORKLOADS = [
    Workload("resnet-50", 8, None),
    Workload("bert-base", 8, None),
    Workload("bert-base", 1, None),
    Workload("llama-token", 1, None),
]
FORCED = ["data", "tensor", "pipeline"]
NO_NAMESPACES = 77
MOST_CALIBRATIONS = 5

Point = dict[str, Any]


@dataclass(frozen=True)
class Result:
    """The points of one `plait bench`, on one rank and on two."""

    points: list[Point]

    @property
    def alone(self) -> Point:
        return self.points[0]

    def find(self, strategy: str) -> Point | None:
        found = (point for point in self.points[1:] if point["strategy"] == strategy)
        return next((point for point in found if "refusal" not in point), None)

    @property
    def auto(self) -> Point:
        point = self.find("auto")
        assert point
        return point


def add_common_arguments(parser: argparse.ArgumentParser) -> None:
    cache = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"))
    parser.add_argument(
        "--folder",
        type=Path,
        default=cache / "plait-dev" / "scaling",
        help="keeps the exported models between runs, and gets the results",
    )
    parser.add_argument("--plait", default=shutil.which("plait"), help="the command")
    parser.add_argument("--prepare", action="store_true", help="only export the models")


def export(module: torch.nn.Module, inputs: Inputs, stem: Path, shapes: Any = None) -> None:
    stem.parent.mkdir(parents=True, exist_ok=True)
    for name, value in inputs.items():
        np.save(f"{stem}.{name}.npy", value.numpy())
    plait.export(module, (), f"{stem}.plait", kwargs=inputs, dynamic_shapes=shapes)


def operands(stem: Path) -> list[str]:
    """The model and its inputs, as the command takes them."""
    inputs = sorted(stem.parent.glob(f"{stem.name}.*.npy"))
    return [f"{stem}.plait", *(f"{path.suffixes[-2][1:]}={path}" for path in inputs)]


def stem_of(workload: Workload, folder: Path) -> Path:
    return folder / str(workload).replace(" ", "-")


def export_missing(workloads: list[Workload], folder: Path) -> None:
    for workload in workloads:
        stem = stem_of(workload, folder)
        if Path(f"{stem}.plait").exists():
            continue
        print(f"exporting {workload}", file=sys.stderr)
        module, inputs = workload.load()
        batch = {0: torch.export.Dim.DYNAMIC}
        export(module, inputs, stem, dict.fromkeys(inputs, batch) if workload.batch > 1 else None)
    export(torch.nn.Linear(4, 4), {"input": torch.ones(2, 4)}, folder / "tiny")


def run_plait(link: str, words: list[str], options: argparse.Namespace) -> str:
    """On two ranks of one core, which are on two hosts unless they share memory."""
    command = [options.plait, *words, "-n", "2", "--threads", "1"]
    if link != "shared":
        hosts = [HERE.parent / "tests" / "hosts.sh", "--rate", link, *map(str, options.cpus), "--"]
        command = [*hosts, *command, "--hosts", "node0,node1"]
    return subprocess.check_output(command, text=True)


def bench(
    link: str, stem: Path, scaling: str, flags: list[str], options: argparse.Namespace
) -> Result:
    out = options.folder / "results" / f"{stem.name}-{link}-{scaling}"
    timing = [
        "--scaling",
        scaling,
        "--seconds",
        str(options.seconds),
        "--rounds",
        str(options.rounds),
    ]
    table = run_plait(link, ["bench", *operands(stem), "-o", str(out), *timing, *flags], options)
    print(f"\n{LINKS[link]}: {table}", file=sys.stderr)
    return Result(json.loads((out / "bench.json").read_text())["points"])


def calibrate(link: str, options: argparse.Namespace) -> dict[str, str]:
    """Measures anew, since the cache cannot tell one link from another between the same hosts.

    A hypervisor may put both cores behind one memory port for a moment, so it goes on until two
    measurements in a row agree.
    """
    last = 0.0
    for _ in range(MOST_CALIBRATIONS):
        lines = run_plait(link, ["topo", "--describe"], options).splitlines()
        rates = dict(line.split(" = ") for line in lines if not line.startswith("#"))
        before, last = last, float(rates["memory_gbyte_per_s"])
        if math.isclose(before, last, rel_tol=0.2):
            break
    return rates


def time_gloo(workloads: list[Workload], options: argparse.Namespace) -> list[float]:
    if not workloads:
        return []
    names = [f"{workload.name}:{workload.batch}" for workload in workloads]
    command = [sys.executable, HERE / "scaling_gloo.py", str(options.seconds), *names]
    return list(map(float, subprocess.check_output(command).split()))


def spread(point: Point) -> float:
    low, high = point["quartiles_s"]
    return float((high - low) / 2 / point["median_s"])


def show_time(point: Point | None) -> str:
    return f"{point['median_s'] * 1e3:.4g} ± {spread(point):.0%}" if point else "no plan"


def show_excess(point: Point, other: Point, allowed: float) -> str:
    excess = point["median_s"] / other["median_s"] - 1
    return f"{excess:+.0%}" + " (miss)" * (excess > allowed + spread(point) + spread(other))


def judge_auto(result: Result) -> list[str]:
    auto = result.auto
    forced = min(filter(None, map(result.find, FORCED)), key=lambda point: point["median_s"])
    error = auto["predicted_s"] / auto["median_s"] - 1
    return [
        auto["plan"],
        show_excess(auto, forced, 0.10),
        show_excess(auto, result.alone, 0.05),
        f"{error:+.0%}" + " (miss)" * (abs(error) > 0.25),
    ]


def print_results(results: dict[tuple[Workload, str], Result]) -> None:
    times, choices = [], []
    for (workload, link), result in results.items():
        label = [str(workload), LINKS[link]]
        points = [result.alone, result.auto, *map(result.find, FORCED)]
        times.append([*label, *map(show_time, points), f"{result.auto['gain']:.2f}"])
        choices.append([*label, *judge_auto(result)])
    label = ["model", "link"]
    print_table("Strong scaling, in ms", [*label, "1 rank", "auto", *FORCED, "gain of auto"], times)
    header = ["plan", "time over the best forced", "time over 1 rank", "error of the prediction"]
    print_table("What auto chose", [*label, *header], choices)


def print_rates(rates: dict[str, dict[str, str]]) -> None:
    keys = dict.fromkeys(key for found in rates.values() for key in found)
    measured = [key for key in keys if key.endswith(("_per_s", "_us"))]
    rows = [[f"`{key}`", *(found.get(key, "") for found in rates.values())] for key in measured]
    print_table("The calibration", ["rate", *(LINKS[link] for link in rates)], rows)


def print_beside_gloo(shared: dict[Workload, Result], options: argparse.Namespace) -> None:
    texts = [workload for workload in shared if workload.name != "resnet-50"]
    rows = []
    for workload, seconds in zip(texts, time_gloo(texts, options), strict=True):
        ours = [shared[workload].auto, shared[workload].find("tensor")]
        ratios = [f"{seconds / point['median_s']:.2f}" if point else "" for point in ours]
        rows.append([str(workload), f"{seconds * 1e3:.4g}", *ratios])
    header = ["model", "Gloo, ms", "over Plait's auto", "over Plait's tensor"]
    print_table("PyTorch's tensor parallel, on the same two cores", header, rows)


def compare_with_bandwidth(result: Result) -> str:
    """Call it straight after the benchmark, since the bandwidth of shared hardware drifts."""
    two, one = (measure_rates(threads).bytes for threads in (2, 1))
    gain = result.auto["gain"]
    return (
        f"\nOne core reads {one / 1e9:.1f} GB/s, and two {two / 1e9:.1f}: {two / one:.2f} times. "
        f"One token of Llama gains {gain:.2f} times, which is {gain * one / two:.0%} of that "
        f"factor and {(gain - 1) / (two / one - 1):.0%} of what the second core adds."
    )


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add_common_arguments(parser)
    parser.add_argument("--links", nargs="+", choices=LINKS, default=list(LINKS))
    parser.add_argument("--models", nargs="+", choices={workload.name for workload in WORKLOADS})
    parser.add_argument("--seconds", type=float, default=1.0, help="for each strategy")
    parser.add_argument("--rounds", type=int, default=2, help="in which the strategies take turns")
    parser.add_argument("--cpus", type=int, nargs=2, default=sorted(os.sched_getaffinity(0))[:2])
    return parser.parse_args()


def main() -> None:
    options = parse_arguments()
    workloads = [w for w in WORKLOADS if not options.models or w.name in options.models]
    export_missing(workloads, options.folder)
    if options.prepare:
        return
    os.sched_setaffinity(0, options.cpus)
    rates, results, weak, fixed, bandwidth = {}, {}, [], [], ""
    for link in options.links:
        try:
            rates[link] = calibrate(link, options)
        except subprocess.CalledProcessError as error:
            if error.returncode != NO_NAMESPACES:
                raise
            print(f"{LINKS[link]} is left out: namespaces need root", file=sys.stderr)
            continue
        for workload in workloads:
            stem = stem_of(workload, options.folder)
            results[workload, link] = bench(link, stem, "strong", [], options)
            if (workload.name, link) == ("llama-token", "shared"):
                bandwidth = compare_with_bandwidth(results[workload, link])
            if workload.batch > 1:
                grown = bench(link, stem, "weak", ["--strategies", "auto"], options)
                times = [show_time(point) for point in grown.points]
                weak.append([str(workload), LINKS[link], *times, f"{grown.auto['gain']:.2f}"])
        flags = ["--strategies", "data", "--pause", "2"]
        empty = bench(link, options.folder / "tiny", "strong", flags, options).points[1]
        fixed.append([LINKS[link], f"{empty['median_s'] * 1e6:.0f} ± {spread(empty):.0%}"])
    print_machine(1)
    print_rates(rates)
    print_results(results)
    header = ["1 rank", "2 ranks, twice the batch", "gain in throughput"]
    print_table("Weak scaling under auto, in ms", ["model", "link", *header], weak)
    print_table("A call that computes next to nothing, 2 ms after the last", ["link", "µs"], fixed)
    shared = {workload: result for (workload, link), result in results.items() if link == "shared"}
    print(bandwidth)
    print_beside_gloo(shared, options)


if __name__ == "__main__":
    main()
