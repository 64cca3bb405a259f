"""Times memory-bound graphs beside eager, Inductor, and a plain copy of their largest tensor."""

import argparse
from functools import partial

import torch
import torch.nn.functional as F
from families import Case, apply, case, channels_last, layer, normal, then
from operators import Call, add_turn_arguments, keep_freed_memory, measure
from report import print_machine, print_table
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves

BLOCK = normal(64, 256, 512)
CASES = {
    "scaled softmax, 4x12x256x256": case(
        lambda x: (x * 0.125).softmax(-1), normal(4, 12, 256, 256)
    ),
    "softmax, 512x32000": case(lambda x: x.softmax(-1), normal(512, 32000)),
    "layer norm, 4096x768": case(apply, layer(nn.LayerNorm, 768), normal(4096, 768)),
    "RMS norm, 4096x4096": case(apply, layer(nn.RMSNorm, 4096), normal(4096, 4096)),
    "silu(x) * y + 1, 2048x1536": case(lambda x, y: F.silu(x) * y + 1, *[normal(2048, 1536)] * 2),
    "gelu(x + bias), 64x256x512": case(lambda x, bias: F.gelu(x + bias), BLOCK, normal(512)),
    **{f"sum over {dim}, 64x256x512": case(partial(torch.sum, dim=dim), BLOCK) for dim in range(3)},
    "max over 0 and 2, 64x256x512": case(lambda x: x.amax((0, 2)), BLOCK),
    "transpose, 2000x3000": case(lambda x: x.t().contiguous(), normal(2000, 3000)),
    "to channels last, 8x64x112x112": case(channels_last, normal(8, 64, 112, 112)),
    "from channels last, 1x2x640x959": case(
        Tensor.contiguous, then(normal(1, 2, 640, 959), channels_last)
    ),
}


def make_copy(graph: Case) -> tuple[Call, float]:
    """A copy of the largest tensor, and how many of those move as much as the graph does."""
    inputs = [make(1) for make in graph.makers]
    with torch.no_grad():
        moved = [x for x in tree_leaves((inputs, graph.function(*inputs))) if isinstance(x, Tensor)]
    counts = [x.numel() for x in moved]
    source = torch.randn(max(counts))
    copy = partial(torch.empty_like(source).copy_, source)
    return copy, sum(counts) / (2 * max(counts))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_turn_arguments(parser)
    options = parser.parse_args()
    keep_freed_memory()
    rows = []
    for name, graph in CASES.items():
        copy, copies = make_copy(graph)
        times = measure(graph, 1, options, ["eager", "Inductor"], copy=copy)
        ours, least = times.pop("Plait"), times.pop("copy") * copies
        ratios = [f"{seconds / ours:.2f}" for seconds in times.values()]
        rows.append([name, f"{ours * 1e6:.0f}", *ratios, f"{least / ours:.0%}"])
    print_machine(torch.get_num_threads())
    header = ["graph", "Plait, µs", "eager / Plait", "Inductor / Plait", "of a copy's bandwidth"]
    print_table("Through torch.compile", header, rows)


if __name__ == "__main__":
    main()
