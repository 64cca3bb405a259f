"""ATen graphs of any size, written as AOTAutograd would leave them, but in far less time.

A new one is a function and a row of GRAPHS. Each is given the graph and its one input.
"""

from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.fx import Graph, GraphModule, Node, map_arg

aten = torch.ops.aten
SIDE = 16


class LargeGraph:
    def __init__(self, name: str, nodes: int) -> None:
        self.values: list[torch.Tensor] = []  # of the placeholders
        self.weights: set[Node] = set()
        self._graph = Graph()
        self._name, self._nodes = name, nodes

    def finish(self) -> GraphModule:
        torch.manual_seed(0)
        self._graph.output(GRAPHS[self._name](self, self.input(torch.randn(SIDE, SIDE))))
        return GraphModule({}, self._graph)

    def rounds(self) -> Iterator[int]:
        """Counts until the graph has its nodes."""
        count = 0
        while len(self._graph.nodes) < self._nodes:
            yield count
            count += 1

    def input(self, value: torch.Tensor) -> Node:
        node = self._graph.placeholder(f"input_{len(self.values)}")
        node.meta["val"] = value
        self.values.append(value)
        return node

    def weight(self, *shape: int) -> Node:
        node = self.input(torch.randn(shape) / SIDE)
        self.weights.add(node)
        return node

    def op(self, target: Any, *args: Any, **kwargs: Any) -> Node:
        node = self._graph.call_function(target, args, kwargs)
        node.meta["val"] = target(*map_arg(args, lambda operand: operand.meta["val"]), **kwargs)
        return node


def chain(graph: LargeGraph, x: Node) -> list[Node]:
    for _ in graph.rounds():
        x = graph.op(aten.add.Tensor, graph.op(aten.mul.Tensor, x, 0.5), 1)
    return [x]


def views(graph: LargeGraph, x: Node) -> list[Node]:
    x = graph.op(aten.neg.default, x)
    for _ in graph.rounds():
        x = graph.op(aten.slice.Tensor, graph.op(aten.permute.default, x, [1, 0]), 0, 0, SIDE)
    return [x]


def shuffles(graph: LargeGraph, x: Node) -> list[Node]:
    """Views that do not cancel, with nothing between them that needs memory."""
    x = graph.op(aten.slice.Tensor, x, 1, 0, 15)
    for i in graph.rounds():
        x = graph.op(aten.permute.default, x, [1, 0])
        x = graph.op(aten.clone.default, x, memory_format=torch.contiguous_format)
        x = graph.op(aten.view.default, x, [(10, 24), (16, 15), (6, 40)][i % 3])
    return [x]


def layers(graph: LargeGraph, x: Node) -> list[Node]:
    for _ in graph.rounds():
        weight = graph.op(aten.permute.default, graph.weight(SIDE, SIDE), [1, 0])
        x = graph.op(aten.tanh.default, graph.op(aten.addmm.default, graph.weight(SIDE), x, weight))
    return [x]


def powers(graph: LargeGraph, x: Node) -> list[Node]:
    """A chain of arithmetic on a weight, of which every step is used."""
    power = weight = graph.weight(SIDE)
    for _ in graph.rounds():
        power = graph.op(aten.mul.Tensor, power, weight)
        x = graph.op(aten.add.Tensor, x, power)
    return [x]


def outputs(graph: LargeGraph, x: Node) -> list[Node]:
    return [graph.op(aten.mul.Tensor, x, graph.input(torch.randn(SIDE))) for _ in graph.rounds()]


def wide(graph: LargeGraph, x: Node) -> list[Node]:
    """All the branches are stored before any is used."""
    branches = [graph.op(aten.mm.default, x, graph.weight(SIDE, SIDE)) for _ in graph.rounds()]
    return [graph.op(aten.cat.default, branches)]


def slices(graph: LargeGraph, x: Node) -> list[Node]:
    """A loop over the steps of a sequence, unrolled."""
    steps = graph.op(aten.neg.default, graph.input(torch.randn(1 << 14, SIDE, SIDE) / SIDE))
    for i in graph.rounds():
        step = graph.op(aten.select.int, steps, 0, i % (1 << 14))
        x = graph.op(aten.tanh.default, graph.op(aten.mm.default, x, step))
    return [x]


def checks(graph: LargeGraph, x: Node) -> list[Node]:
    for _ in graph.rounds():
        x = graph.op(aten.index_select.default, x, 0, graph.input(torch.randperm(SIDE)))
    return [x]


def segments(graph: LargeGraph, x: Node) -> list[Node]:
    """Indexing by a mask is a break."""
    for _ in graph.rounds():
        for _ in range(8):
            x = graph.op(aten.add.Tensor, graph.op(aten.mul.Tensor, x, 0.5), 1)
        mask = graph.input(torch.ones(SIDE, dtype=torch.bool))
        x = graph.op(aten.index.Tensor, x, [mask])
    return [x]


GRAPHS: dict[str, Callable[[LargeGraph, Node], list[Node]]] = {
    "chain": chain,
    "views": views,
    "shuffles": shuffles,
    "layers": layers,
    "powers": powers,
    "outputs": outputs,
    "wide": wide,
    "slices": slices,
    "checks": checks,
    "segments": segments,
}
