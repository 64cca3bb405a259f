"""Times what a call costs besides its kernels: on tiny graphs, for the weights of real models,
with symbolic sizes, for guards, and across graph breaks and missing ops.

All ways of calling take turns in this process, apart from C's, which needs `./dev build`.
"""

import argparse
import statistics
import tempfile
import time
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from engines import Call
from models import MODELS, Inputs, Workload, tokens
from programs import LIBRARY, build_caller, output_of
from report import print_machine, print_table
from torch import nn
from torch.export import Dim
from torch.utils._pytree import tree_leaves

import plait

ROUNDS = 21
TURN_SECONDS = 0.02
C_SECONDS = 0.5
# Longer than OpenMP's threads go on spinning after a call.
SETTLE_SECONDS = 0.25
EVICTING_BYTES = 128 << 20
TOLERANCE = 1e-4


def time_calls(call: Call, count: int) -> float:
    start = time.perf_counter()
    for _ in range(count):
        call()
    return (time.perf_counter() - start) / count


def race(calls: dict[str, Call], before: Call | None = None) -> dict[str, float]:
    """The median seconds of each. With `before`, single calls are timed, each after that."""
    for call in calls.values():
        time_calls(call, 3)
    counts = {name: 1 + int(TURN_SECONDS / time_calls(call, 3)) for name, call in calls.items()}
    times: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(ROUNDS):
        for name, call in calls.items():
            (before or call)()
            times[name].append(time_calls(call, 1 if before else counts[name]))
    return {name: statistics.median(seconds) for name, seconds in times.items()}


def check(calls: dict[str, Call], expected: Any) -> None:
    def first(result: Any) -> torch.Tensor:
        return torch.as_tensor(result[0] if isinstance(result, dict) else tree_leaves(result)[0])

    for name, call in calls.items():
        error = (first(call()) - first(expected)).abs().max() / first(expected).abs().max()
        if not error <= TOLERANCE:
            raise SystemExit(f"bench: {name} is off by {error:.1e} of the largest output")


def idle_backend(graph: torch.fx.GraphModule, _: Sequence[Any]) -> Callable[..., Any]:
    """Gives its first results again and again, which leaves only Dynamo's own cost."""
    results: list[Any] = []

    def call(*arguments: Any) -> list[Any]:
        if not results:
            results.extend(graph(*arguments))
        return results

    return call


class Files:
    """Exports models, and times them from C."""

    def __init__(self, folder: Path, library: Path) -> None:
        self._driver, self._path = build_caller(folder, library), folder / "model.plait"

    def load(self, module: nn.Module, inputs: Inputs, symbolic: Sequence[int] = ()) -> Any:
        shapes = {name: dict.fromkeys(symbolic, Dim.DYNAMIC) for name in inputs}
        plait.export(module, (), self._path, kwargs=inputs, dynamic_shapes=shapes)
        return plait.load(self._path)

    def seconds_from_c(self, size: int, *words: str) -> float:
        """Of the model that was loaded last."""
        time.sleep(SETTLE_SECONDS)
        return float(output_of(self._driver, self._path, size, C_SECONDS))


class Affine(nn.Module):
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x * 2 + 1


class Perceptron(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.first, self.second = nn.Linear(16, 16), nn.Linear(16, 16)

    def forward(self, x: torch.Tensor) -> Any:
        return self.second(self.first(x).relu())


def time_tiny_graph(files: Files, module: nn.Module, symbolic: bool) -> list[list[str]]:
    torch._dynamo.reset()
    x = torch.randn(4, 16)
    loaded = files.load(module, {"x": x}, [0] * symbolic)
    prepare = partial(torch.compile, module.forward, dynamic=symbolic)
    calls: dict[str, Call] = {
        "eager": partial(module.forward, x),
        "Dynamo": partial(prepare(backend=idle_backend), x),
        "plait": partial(prepare(backend="plait", options={"strict": True}), x),
        "tensors": partial(loaded, x),
        "arrays": partial(loaded, x.numpy()),
    }
    check(calls, module(x))
    ballast = np.zeros(EVICTING_BYTES, np.uint8)
    rows = []
    for caches, before in (("warm", None), ("emptied", partial(np.invert, ballast, ballast))):
        times = race(calls, before)
        times["plait"] -= times["Dynamo"]
        from_c = "" if before else f"{files.seconds_from_c(len(x)) * 1e6:.2f}"
        labels = [type(module).__name__, "symbolic" if symbolic else "static", caches]
        rows.append([*labels, *(f"{seconds * 1e6:.2f}" for seconds in times.values()), from_c])
    return rows


def time_tiny_graphs(files: Files, _: Sequence[str]) -> None:
    rows = [
        row
        for module in (Affine(), Perceptron())
        for symbolic in (False, True)
        for row in time_tiny_graph(files, module, symbolic)
    ]
    ways = ["eager", "Dynamo alone", "Plait, over Dynamo", "load, tensors", "load, arrays", "C"]
    print_table("Tiny graphs: µs of a call", ["graph", "sizes", "caches", *ways], rows)


def time_weights(files: Files, names: Sequence[str]) -> None:
    rows = []
    for workload in (Workload(name, 1, None) for name in names):
        torch._dynamo.reset()
        module, inputs = workload.load()
        compiled = torch.compile(module, backend="plait", fullgraph=True, options={"strict": True})
        calls: dict[str, Call] = {
            "load": partial(files.load(module, inputs), **inputs),
            "plait": partial(compiled, **inputs),
        }
        check(calls, module(**inputs))
        times = race(calls)
        idle = partial(torch.compile(module, backend=idle_backend, fullgraph=True), **inputs)
        dynamo = race({"Dynamo": idle}, before=calls["plait"])["Dynamo"]
        figures = [files.seconds_from_c(0), times["load"], times["plait"], dynamo]
        count = len([*module.parameters(), *module.buffers()])
        rows.append([str(workload), str(count), *(f"{x * 1e3:.2f}" for x in figures)])
    header = ["model", "weights", "C", "plait.load", "torch.compile", "of which Dynamo's"]
    print_table("Real models: ms of a call", header, rows)


def time_symbolic_sizes(files: Files, names: Sequence[str]) -> None:
    rows = []
    for workload in (Workload(name, 2, None) for name in names):  # A size of 1 is never symbolic.
        module, inputs = workload.load()
        is_text = MODELS[workload.name].make_inputs is tokens
        calls: dict[str, Call] = {
            "static": partial(files.load(module, inputs), **inputs),
            "symbolic": partial(files.load(module, inputs, range(1 + is_text)), **inputs),
        }
        check(calls, module(**inputs))
        static, symbolic = race(calls).values()
        figures = (f"{figure:.2f}" for figure in (static * 1e3, symbolic * 1e3, symbolic / static))
        rows.append([str(workload), "batch, length" if is_text else "batch", *figures])
    header = ["model", "symbols", "static", "symbolic", "ratio"]
    print_table("Symbolic sizes through plait.load: ms of a call", header, rows)


def time_guards(files: Files, names: Sequence[str]) -> None:
    rows = []
    for workload in (Workload(name, 2, None) for name in names):
        module, inputs = workload.load()
        figures = []
        for symbolic in (0, 1 + (MODELS[workload.name].make_inputs is tokens)):
            files.load(module, inputs, range(symbolic))
            figures.append(f"{files.seconds_from_c(2, 'guards') * 1e9:.0f}")
        rows.append([str(workload), *figures])
    print_table("Guards in C: ns of a call", ["model", "static", "symbolic"], rows)


class Block(nn.Module):
    """A perceptron, and then something that cuts the graph."""

    def __init__(self, width: int, cut: Callable[[torch.Tensor], torch.Tensor]) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.up, self.down = nn.Linear(width, 2 * width), nn.Linear(2 * width, width)
        self.cut = cut

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.cut(x + self.down(nn.functional.gelu(self.up(self.norm(x)))))


@torch.compiler.disable  # type: ignore[untyped-decorator]
def eager_op(x: torch.Tensor) -> torch.Tensor:
    return x.tanh()


def branch(x: torch.Tensor) -> torch.Tensor:
    return x * 0.5 if x.abs().max() > 4 else x + 1


def missing_op(x: torch.Tensor) -> Any:
    return torch.fft.fft(x, norm="ortho").real


def time_breaks(_: Files, __: Sequence[str]) -> None:
    warnings.filterwarnings("ignore", "Plait lacks|Torchinductor does not support")
    rows = []
    for cut in (eager_op, branch, missing_op):
        for tokens_count, width in ((8, 128), (256, 256)):
            torch._dynamo.reset()
            module = nn.Sequential(*(Block(width, cut) for _ in range(12))).eval()
            x = torch.randn(tokens_count, width)
            calls: dict[str, Call] = {"eager": partial(module, x)}
            for backend in ("inductor", "plait"):
                calls[backend] = partial(torch.compile(module, backend=backend), x)
            check(calls, module(x))
            eager, inductor, ours = race(calls).values()
            figures = (eager * 1e3, inductor * 1e3, ours * 1e3, min(eager, inductor) / ours)
            labels = [cut.__name__.replace("_", " "), f"{tokens_count}x{width}"]
            rows.append([*labels, *(f"{figure:.2f}" for figure in figures)])
    header = ["cut by", "input", "eager", "Inductor", "Plait", "faster peer / Plait"]
    print_table("Twelve blocks, with the graph cut in each: ms of a call", header, rows)


PARTS = {
    "tiny": time_tiny_graphs,
    "weights": time_weights,
    "symbolic": time_symbolic_sizes,
    "guards": time_guards,
    "breaks": time_breaks,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add, usual = parser.add_argument, ["resnet-50", "minilm-l6"]
    add("--parts", nargs="+", choices=PARTS, default=list(PARTS), help="default: all")
    add("--models", nargs="+", choices=MODELS, default=usual, help=f"default: {' '.join(usual)}")
    add("--library", type=Path, default=LIBRARY, help="the folder of libplait.so")
    options = parser.parse_args()
    torch.set_grad_enabled(False)
    torch.manual_seed(0)
    torch._dynamo.config.fail_on_recompile_limit_hit = True
    print_machine(torch.get_num_threads())
    with tempfile.TemporaryDirectory() as folder:
        files = Files(Path(folder), options.library.resolve())
        for part in options.parts:
            PARTS[part](files, options.models)


if __name__ == "__main__":
    main()
