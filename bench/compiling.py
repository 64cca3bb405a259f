"""Times first calls, each in a fresh process, and how compiling grows with the size of a graph.

A first call is PyTorch's capture (Dynamo and AOTAutograd) and the backend's own share: its passes,
its compiler, whatever it does to the weights, and one run.
"""

import argparse
import multiprocessing
import os
import statistics
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
from large_graphs import GRAPHS, LargeGraph
from models import MODELS, Workload
from precision import PRECISIONS
from report import print_machine, print_table
from run import positive
from worker import arrays, plait_kernels_run, relative_error

USUAL_MODELS = ["resnet-50", "mobilenet-v2", "minilm-l6", "bert-base", "llama-token"]
GROWTH = 8  # A large graph is timed beside one this many times smaller.

T = TypeVar("T")


class Clock:
    """Charges each moment to the innermost of the functions that it has wrapped."""

    def __init__(self) -> None:
        self.seconds = {"capture": 0.0, "own": 0.0}
        self._accounts: list[str] = []
        self._since = 0.0

    def _settle(self) -> None:
        now = time.perf_counter()
        if self._accounts:
            self.seconds[self._accounts[-1]] += now - self._since
        self._since = now

    def charge(self, account: str, function: Callable[..., T]) -> Callable[..., T]:
        def charged(*args: Any, **kwargs: Any) -> T:
            self._settle()
            self._accounts.append(account)
            try:
                return function(*args, **kwargs)
            finally:
                self._settle()
                self._accounts.pop()

        return charged


def charge_backend(clock: Clock, engine: str) -> Callable[..., Any]:
    """A backend calls AOTAutograd, which calls it back with the graph that it has traced."""
    from torch._dynamo.backends import common

    aot: Any = common
    trace = aot.aot_module_simplified

    def trace_and_compile(*args: Any, inference_compiler: Any, **kwargs: Any) -> Any:
        return trace(*args, inference_compiler=clock.charge("own", inference_compiler), **kwargs)

    def backend(module: torch.fx.GraphModule, inputs: list[Any]) -> Any:
        return clock.charge("own", torch._dynamo.lookup_backend(engine)(module, inputs))

    aot.aot_module_simplified = trace_and_compile
    aot.AotAutograd.__call__ = clock.charge("capture", aot.AotAutograd.__call__)
    return clock.charge("own", backend)


@dataclass(frozen=True)
class FirstCall:
    capture: float
    own: float

    @property
    def whole(self) -> float:
        return self.capture + self.own


def time_first_call(engine: str, workload: Workload) -> FirstCall:
    if engine == "plait":
        import plait  # noqa: F401 (it registers the backend, unless it is installed)
    module, inputs = workload.load()
    expected = arrays(module(**inputs))
    clock = Clock()
    backend = charge_backend(clock, engine)
    compiled = torch.compile(module, backend=backend, fullgraph=True, dynamic=False)
    result = clock.charge("capture", compiled)(**inputs)
    if not relative_error(result, expected) <= PRECISIONS[workload.precision].tolerance:
        raise ValueError(f"{engine} has wrong outputs for {workload}")
    if engine == "plait" and not plait_kernels_run():
        raise RuntimeError("no kernel of Plait's ran")
    return FirstCall(**clock.seconds)


def time_large_graph(name: str, nodes: int) -> tuple[float, float]:
    """The seconds from a traced graph to a function, and those of that function's first call."""
    from plait.backend import _compile

    graph = LargeGraph(name, nodes)
    module = graph.finish()
    start = time.perf_counter()
    function = _compile(module, graph.weights, [("strict", "1")], True)
    compiled = time.perf_counter()
    results = function(*graph.values)
    end = time.perf_counter()
    torch.testing.assert_close(list(results), list(module(*graph.values)), rtol=1e-3, atol=1e-3)
    return compiled - start, end - compiled


def in_fresh_process(cache: str, function: Callable[..., T], *args: Any) -> T:
    # Inductor keeps precompiled headers in the temporary folder, whatever its cache is.
    os.environ.update(PLAIT_CACHE_DIR=cache, TORCHINDUCTOR_CACHE_DIR=cache, TMPDIR=cache)
    os.environ["PLAIT_STRICT"] = "1"
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, context, torch.set_grad_enabled, (False,)) as process:
        return process.submit(function, *args).result()


def measure_model(workload: Workload, with_inductor: bool) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as cache:
        cold = in_fresh_process(cache, time_first_call, "plait", workload)
        warm = in_fresh_process(cache, time_first_call, "plait", workload)
    row = {"first call": cold.whole, "own": cold.own, "own, warm cache": warm.own}
    if with_inductor:
        with tempfile.TemporaryDirectory() as cache:
            peer = in_fresh_process(cache, time_first_call, "inductor", workload)
        row["Inductor's first call"], row["Inductor's own"] = peer.whole, peer.own
        row["first call ratio"], row["own ratio"] = peer.whole / cold.whole, peer.own / cold.own
    return row


def measure_growth(name: str, nodes: int) -> dict[str, float]:
    def measure(count: int) -> tuple[float, float]:
        with tempfile.TemporaryDirectory() as cache:
            return in_fresh_process(cache, time_large_graph, name, count)

    small, large = measure(nodes // GROWTH), measure(nodes)
    return {
        "passes": large[0],
        "growth": large[0] / small[0],
        "first run": large[1],
        "its growth": large[1] / small[1],
    }


def print_rows(title: str, rows: dict[str, dict[str, float]]) -> None:
    columns = list(next(iter(rows.values())))
    means = {key: statistics.geometric_mean(row[key] for row in rows.values()) for key in columns}
    lines = [
        [name, *(f"{value:.2f}" for value in row.values())]
        for name, row in {**rows, "geometric mean": means}.items()
    ]
    print_table(title, ["", *columns], lines)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--models", nargs="*", choices=MODELS, default=USUAL_MODELS, help="default: %(default)s")
    add("--no-inductor", action="store_true", help="time only Plait")
    add("--graphs", nargs="*", choices=GRAPHS, default=list(GRAPHS), help="default: all")
    add("--nodes", type=positive, default=30000, help="in a large graph (default: 30000)")
    return parser.parse_args()


def main() -> None:
    options = parse_arguments()
    print_machine(torch.get_num_threads())
    if workloads := [Workload(name, 1, None) for name in options.models]:
        print_rows(
            "Seconds, with empty caches unless it says otherwise; above 1, a ratio favours Plait",
            {str(load): measure_model(load, not options.no_inductor) for load in workloads},
        )
    if options.graphs:
        print_rows(
            f"Plait's seconds for {options.nodes} nodes, and their growth from a graph {GROWTH} "
            "times smaller",
            {name: measure_growth(name, options.nodes) for name in options.graphs},
        )


if __name__ == "__main__":
    main()
