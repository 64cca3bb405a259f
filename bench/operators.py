"""Times each family of operators through torch.compile beside eager, at a small and a large size.

Both run in this process, in turns, with a pause for the other's threads to fall asleep.
"""

import argparse
import ctypes
import fnmatch
import statistics
import time
from collections.abc import Callable
from typing import Any

import torch
from families import FAMILIES, LARGE, Case
from report import print_machine, print_table
from torch.utils._pytree import tree_leaves

Call = Callable[[], Any]
SETTLE_SECONDS = 0.02
# Of the largest result. One that is an integer must be exact.
LARGEST_ERROR = {torch.bfloat16: 2e-2, torch.float16: 2e-3}


def bind(function: Callable[..., Any], inputs: list[Any], backward: bool) -> Call:
    if not backward:
        return lambda: function(*inputs)
    held = [list(x.parameters()) if isinstance(x, torch.nn.Module) else x for x in inputs]
    leaves = [x.requires_grad_() for x in tree_leaves(held) if x.is_floating_point()]
    result = function(*inputs)
    generator = torch.Generator().manual_seed(1)
    gradient = torch.empty_like(result).copy_(torch.randn(result.shape, generator=generator))
    return lambda: torch.autograd.grad(function(*inputs), leaves, gradient)


def verify(actual: Any, expected: Any) -> None:
    for ours, theirs in zip(tree_leaves(actual), tree_leaves(expected), strict=True):
        share = LARGEST_ERROR.get(theirs.dtype, 1e-4) if theirs.is_floating_point() else 0
        bound = share * theirs.double().abs().max().item()
        torch.testing.assert_close(ours, theirs, rtol=0, atol=bound)


def take_turn(call: Call, seconds: float) -> float:
    time.sleep(SETTLE_SECONDS)
    call()
    times: list[float] = []
    while sum(times) < seconds or len(times) < 2:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def measure(
    case: Case, size: int, options: argparse.Namespace, peers: list[str], **others: Call
) -> dict[str, float]:
    """The `others` take turns too."""
    torch._dynamo.reset()
    torch.manual_seed(0)
    inputs = [make(size) for make in case.makers]

    def function(*given: Any) -> Any:
        return case.function(*given)

    forms = {
        "Plait": torch.compile(function, backend="plait", fullgraph=True, options={"strict": True}),
        **{peer: function if peer == "eager" else torch.compile(function) for peer in peers},
    }
    with torch.set_grad_enabled(case.backward):
        calls = {name: bind(form, inputs, case.backward) for name, form in forms.items()}
        results = {name: call() for name, call in calls.items()}
        if not case.is_random:
            verify(results["Plait"], results["eager"])
        del results
        calls |= others
        turns = [
            {name: take_turn(call, options.seconds) for name, call in calls.items()}
            for _ in range(options.rounds)
        ]
    return {name: statistics.median(turn[name] for turn in turns) for name in calls}


def keep_freed_memory() -> None:
    """Otherwise the page faults of fresh results hide the kernels, at random."""
    trim_threshold, most_mappings = -1, -4
    libc = ctypes.CDLL(None)
    libc.mallopt(trim_threshold, 2**31 - 1)
    libc.mallopt(most_mappings, 0)


def add_turn_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--rounds", type=int, default=5, help="turns that each takes (default: 5)")
    add("--seconds", type=float, default=0.03, help="the length of a turn (default: 0.03)")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "cases", nargs="*", default=["*"], help="such as 'pooling/*' (default: all)"
    )
    parser.add_argument("--large", action="store_true", help="skip the small size")
    add_turn_arguments(parser)
    return parser.parse_args()


def main() -> None:
    options = parse_arguments()
    keep_freed_memory()
    torch._dynamo.config.allow_rnn = True
    sizes = {"large": LARGE} if options.large else {"small": 1, "large": LARGE}
    ratios: dict[str, dict[str, dict[str, float]]] = {}
    for family, cases in FAMILIES.items():
        for name, case in cases.items():
            if not any(fnmatch.fnmatch(f"{family}/{name}", wanted) for wanted in options.cases):
                continue
            for title, size in sizes.items():
                times = measure(case, size, options, ["eager"])
                ratio = times["eager"] / times["Plait"]
                ratios.setdefault(family, {}).setdefault(title, {})[name] = ratio
                print(
                    f"{family}/{name}, {title}: {times['Plait'] * 1e6:.0f} µs {ratio:.2f}x",
                    flush=True,
                )
    print_machine(torch.get_num_threads())
    rows = []
    for family, by_size in ratios.items():
        large = by_size["large"]
        worst = min(large, key=large.__getitem__)
        means = [f"{statistics.geometric_mean(row.values()):.2f}" for row in by_size.values()]
        rows.append([family, str(len(large)), *means, f"{large[worst]:.2f} ({worst})"])
    title = "Eager's time over Plait's, as geometric means; above 1, Plait is faster"
    print_table(title, ["family", "cases", *sizes, "worst when large"], rows)


if __name__ == "__main__":
    main()
