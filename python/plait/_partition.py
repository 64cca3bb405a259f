"""Rewrites an ATen graph so that each segment that C finds is one call into Plait.

PyTorch keeps the ops that Plait lacks, arithmetic on sizes, and the views that a segment's results
leave through: those cost nothing, and results then alias one another as they do in eager mode.
"""

import operator
from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from typing import Any

import sympy
import torch
from torch.fx import Graph, GraphModule, Node

from plait import _fx, _native
from plait._capture import Capture
from plait._options import Settings
from plait._segment import Segment
from plait._sizes import InexpressibleError, SizeTable, expression, is_plain, symbol_range


class _Symbols:
    """Where the running graph can read the value of each symbol."""

    def __init__(self, graph: Graph) -> None:
        self._environment: Any = None
        self.places: dict[sympy.Symbol, tuple[Node, int | None]] = {}
        for node in graph.nodes:
            if node.op == "placeholder" or _fx.producer(node).meta.get("unbacked_bindings"):
                value = _fx.value_of(node)
                for dim, size in enumerate(value.shape) if _fx.is_tensor(node) else [(None, value)]:
                    if isinstance(size, torch.SymInt) and size.node.expr.is_Symbol:
                        self._environment = size.node.shape_env
                        self.places.setdefault(size.node.expr, (node, dim))

    def start_capture(self) -> Capture:
        ranges = {symbol: symbol_range(self._environment, symbol) for symbol in self.places}
        return Capture(SizeTable(self._environment, ranges))


def _find_segments(graph: Graph, symbols: _Symbols, strict: bool) -> dict[Node, int]:
    """Gives each op the number of its segment, or -1."""
    capture = symbols.start_capture()
    for node in graph.nodes:
        if node.op in ("placeholder", "get_attr") and _fx.is_tensor(node):
            with suppress(InexpressibleError):  # Its readers then have an obstacle.
                capture.add_source(node, node.name, "input")
    ops = [node for node in graph.nodes if _fx.is_op(node)]
    reads_storage = any("as_strided" in _fx.op_name(node) for node in ops)
    for node in ops:
        has_storage = reads_storage and _fx.is_tensor(node) and not _fx.is_view(node)
        is_odd = has_storage and not is_plain(_fx.value_of(node))
        capture.add_op(node, "as_strided may read the gaps in its result" if is_odd else None)
    return dict(zip(ops, _native.segment(capture.pack(), strict), strict=True))


class Partition:
    def __init__(
        self,
        module: GraphModule,
        weights: Collection[Node],
        settings: Settings,
        is_whole_model: bool,
    ) -> None:
        self._module = module
        self._weights = weights
        self._settings = settings
        self._symbols = _Symbols(module.graph)
        strict = _native.option(settings, "strict") == "1"
        self._segment_of = _find_segments(module.graph, self._symbols, strict)
        self.fallbacks = [node for node, segment in self._segment_of.items() if segment < 0]
        self._is_whole_model = is_whole_model and not self.fallbacks
        self._members: dict[int, list[Node]] = defaultdict(list)
        for node, segment in self._segment_of.items():
            if segment >= 0:
                self._members[segment].append(node)

        # For each node that PyTorch must hold, who reads it: other such nodes, or segments.
        self._readers: dict[Node, set[Node | None]] = defaultdict(set)
        self._graph = Graph()
        self._copies: dict[Node, Node] = {}

    def rewrite(self) -> GraphModule:
        nodes = list(self._module.graph.nodes)
        for node in filter(self._must_stay, nodes):
            self._require(node, None)
        for segment in self._members:
            for node in self._operands(segment):
                self._require(node, None)
        for node in nodes:
            segment = self._segment(node)
            if self._must_stay(node):
                self._copy(node)
            elif segment >= 0 and node is self._members[segment][-1]:
                self._call_segment(segment)
        return GraphModule(self._module, self._graph)

    def _segment(self, node: Node) -> int:
        return self._segment_of.get(_fx.producer(node), -1)

    def _must_stay(self, node: Node) -> bool:
        is_fallback = self._segment_of.get(node) == -1
        return is_fallback or node.op in ("placeholder", "output") or _fx.is_size_assertion(node)

    def _operands(self, segment: int) -> list[Node]:
        read = (operand for node in self._members[segment] for operand in node.all_input_nodes)
        return [n for n in dict.fromkeys(read) if _fx.is_tensor(n) and self._segment(n) != segment]

    def _require(self, node: Node, reader: Node | None) -> None:
        is_new = node not in self._readers
        self._readers[node].add(reader)
        if is_new and (self._segment(node) < 0 or _fx.is_view(node)):
            for operand in node.all_input_nodes:
                self._require(operand, node)

    def _last_plain_view(self, root: Node) -> Node:
        """A result that is only seen through one whole view is written as that view."""
        best = node = root
        count = expression(_fx.value_of(root).numel())
        while len(self._readers[node]) == 1:
            (reader,) = self._readers[node]
            if not (reader and self._segment(reader) == self._segment(root)):
                break
            if not _fx.is_tensor(reader):
                break
            node, view = reader, _fx.value_of(reader)
            if is_plain(view) and expression(view.numel()) == count:
                best = node
        return best

    def _results(self, segment: int) -> list[Node]:
        roots = [n for n in self._readers if self._segment(n) == segment and not _fx.is_view(n)]
        return [self._last_plain_view(root) for root in roots]

    def _copy(self, node: Node) -> Node:
        if node not in self._copies:
            self._copies[node] = self._graph.node_copy(node, self._copy)
        return self._copies[node]

    def _read_symbol(self, symbol: sympy.Symbol) -> Node:
        node, dim = self._symbols.places[symbol]
        if dim is None:
            return self._copy(node)
        return self._graph.call_method("size", (self._copy(node), dim))

    def _call_segment(self, segment: int) -> None:
        results = self._results(segment)
        if not results and all(map(_fx.is_view, self._members[segment])):
            return
        operands = self._operands(segment)
        inputs = [node for node in operands if node not in self._weights]
        weights = [node for node in operands if node in self._weights]
        capture = self._symbols.start_capture()
        for role, sources in (("input", inputs), ("weight", weights)):
            for node in sources:
                capture.add_source(node, node.name, role)
        for node in self._members[segment]:
            capture.add_op(node)
        for node in results:
            capture.add_output(node, node.name)
        bound = {expression(size) for node in inputs for size in _fx.value_of(node).shape}
        scalars = [symbol for symbol in capture.sizes.symbols if symbol not in bound]
        for symbol in scalars:
            capture.add_scalar(str(symbol), symbol)

        arguments = (
            [self._copy(node) for node in inputs],
            [self._read_symbol(symbol) for symbol in scalars],
            [self._copy(node) for node in weights],
        )
        compiled = Segment(capture.pack(), len(weights), self._settings, self._is_whole_model)

        def run_segment(*given: Any) -> list[torch.Tensor]:
            return compiled.run(*given)

        call = self._graph.call_function(run_segment, arguments)
        for index, node in enumerate(results):
            self._copies[node] = self._graph.call_function(operator.getitem, (call, index))
