"""Where a running graph finds the values of its symbols, and of the sizes made from them."""

import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any

import sympy
import torch
from torch.fx import Graph, Node
from torch.utils._sympy.printers import PythonPrinter

from plait import _fx
from plait._sizes import SizeTable, symbol_range

_Query = tuple[Any, ...]  # A method of a tensor and its arguments; empty for the value itself.


def _sizes_of(value: Any) -> Iterator[tuple[Any, _Query]]:
    if isinstance(value, torch.Tensor):
        yield from ((size, ("size", dim)) for dim, size in enumerate(value.shape))
    else:
        yield value, ()


def _layout_of(value: Any) -> Iterator[tuple[Any, _Query]]:
    if isinstance(value, torch.Tensor) and value.layout == torch.strided:
        yield from ((stride, ("stride", dim)) for dim, stride in enumerate(value.stride()))
        yield value.storage_offset(), ("storage_offset",)


def _brings_symbols(node: Node) -> bool:
    maker = _fx.producer(node)
    return node.op == "placeholder" or _fx.is_break(maker) or _fx.binds_symbols(maker)


class Symbols:
    def __init__(self, graph: Graph) -> None:
        self._environment: Any = None
        self._places: dict[sympy.Symbol, tuple[Node, _Query]] = {}
        nodes = list(filter(_brings_symbols, graph.nodes))
        # Sizes come first, since a real stride may differ from the traced one.
        for numbers_in, node in itertools.product((_sizes_of, _layout_of), nodes):
            for number, query in numbers_in(_fx.value_of(node)):
                if isinstance(number, (torch.SymInt, torch.SymFloat)):
                    self._environment = number.node.shape_env
                    if number.node.expr.is_Symbol:
                        self._places.setdefault(number.node.expr, (node, query))

    def start_table(self) -> SizeTable:
        ranges = {symbol: symbol_range(self._environment, symbol) for symbol in self._places}
        return SizeTable(self._environment, ranges, takes_formulas=True)

    def can_evaluate(self, formula: Any) -> bool:
        return bool(sympy.S(formula).free_symbols <= self._places.keys())

    def evaluate(self, formula: Any, graph: Graph, copy: Callable[[Node], Node]) -> Any:
        """Adds nodes that compute it to a graph, in which `copy` finds the original's nodes."""
        if isinstance(formula, int):
            return formula
        if formula in self._places:
            node, query = self._places[formula]
            return graph.call_method(query[0], (copy(node), *query[1:])) if query else copy(node)
        symbols = sorted(formula.free_symbols, key=str)
        names = {"math": math, "torch": torch}
        function = sympy.lambdify(symbols, formula, [names], PythonPrinter())

        def compute(*values: Any) -> Any:
            return function(*values)

        return graph.call_function(compute, tuple(self.evaluate(s, graph, copy) for s in symbols))
