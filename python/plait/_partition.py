"""Rewrites an ATen graph so that each segment that C finds is one call into Plait.

PyTorch keeps the ops that Plait lacks, the breaks, arithmetic on sizes, and the views that a
segment's results leave through: those cost nothing, and results then alias one another as they do
in eager mode.
"""

import operator
from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from typing import Any

import torch
from torch.fx import Graph, GraphModule, Node

from plait import _fx, _native, _storage, _tensors
from plait._capture import Capture
from plait._options import Settings
from plait._segment import compile_segment
from plait._sizes import InexpressibleError, expression, is_dense, is_plain
from plait._stats import break_runs, fallback_runs
from plait._symbols import Symbols


def _ask_c(graph: Graph, ops: list[Node], symbols: Symbols, strict: bool) -> dict[Node, int]:
    """Gives each of the ops the number of its run among them, or -1 if Plait lacks it."""
    capture, asked = Capture(symbols.start_table()), set(ops)
    for node in graph.nodes:
        maker = node.args[0] if node.target is operator.getitem else node
        if _fx.is_computed_number(node) or (_fx.is_tensor(node) and maker not in asked):
            with suppress(InexpressibleError):  # Its readers then have an obstacle.
                capture.add_source(node, node.name, "input")
    capture.add_key("input")
    obstacles = _storage.find_obstacles(ops)
    for node in ops:
        capture.add_op(node, obstacles.get(node))
    return dict(zip(ops, _native.segment(capture.pack(), strict), strict=True))


def _find_segments(graph: Graph, symbols: Symbols, strict: bool) -> dict[Node, int]:
    """Gives each op the number of its segment, or -1."""
    ops = [node for node in graph.nodes if _fx.is_op(node) and not _storage.views_an_input(node)]
    runs = _ask_c(graph, [node for node in ops if not _fx.is_break(node)], symbols, strict)
    segments, current = {}, 0
    for node in ops:
        is_lowered = runs.get(node, -1) >= 0
        segments[node] = current if is_lowered else -1
        current += not is_lowered
    return segments


class Partition:
    def __init__(
        self,
        module: GraphModule,
        weights: Collection[Node],
        settings: Settings,
        is_whole_model: bool,
        updates: Collection[Node] = (),
    ) -> None:
        """`updates` are results that may be written over their first operand."""
        self._updates = updates
        self._module = module
        self._weights = {*weights, *module.graph.find_nodes(op="get_attr", sort=False)}
        self._settings = settings
        self._symbols = Symbols(module.graph)
        strict = _native.option(settings, "strict") == "1"
        self._segment_of = _find_segments(module.graph, self._symbols, strict)
        left = [node for node, segment in self._segment_of.items() if segment < 0]
        self.fallbacks = [node for node in left if not _fx.is_break(node)]
        self._is_whole_model = is_whole_model and not left
        self._members: dict[int, list[Node]] = defaultdict(list)
        for node, segment in self._segment_of.items():
            if segment >= 0:
                self._members[segment].append(node)

        # For each node that PyTorch must hold, who reads it: other such nodes, or segments.
        self._readers: dict[Node, set[Node | None]] = defaultdict(set)
        self._roots: dict[int, list[Node]] = defaultdict(list)  # Those that each segment makes.
        self._graph = Graph()
        self._copies: dict[Node, Any] = {}
        self._bodies: dict[str, GraphModule] = {}

    def rewrite(self) -> GraphModule:
        """Also adds to `fallbacks` those inside branches and loops."""
        nodes = list(self._module.graph.nodes)
        for node in filter(self._must_stay, nodes):
            self._require(node, None)
        for segment in self._members:
            for node in self._operands(segment):
                self._require(node, None)
        for node in nodes:
            segment = self._segment(node)
            if self._segment_of.get(node) == -1:
                self._leave_to_pytorch(node)
            elif self._must_stay(node):
                self._copy(node)
            elif segment >= 0 and node is self._members[segment][-1]:
                self._call_segment(segment)
        attributes = {
            name: operator.attrgetter(name)(self._module)
            for name in (str(node.target) for node in nodes if node.op == "get_attr")
        }
        return GraphModule(attributes | self._bodies, self._graph)

    def _segment(self, node: Node) -> int:
        return self._segment_of.get(_fx.producer(node), -1)

    def _must_stay(self, node: Node) -> bool:
        is_left = self._segment_of.get(node) == -1
        return is_left or node.op in ("placeholder", "output") or _fx.is_size_assertion(node)

    def _operands(self, segment: int) -> list[Node]:
        read = (operand for node in self._members[segment] for operand in _storage.operands(node))
        values = (n for n in dict.fromkeys(read) if _fx.is_tensor(n) or _fx.is_computed_number(n))
        return [node for node in values if self._segment(node) != segment]

    def _is_formula(self, node: Node) -> bool:
        """Whether it is a size that the symbols give. A tensor then need not exist to be asked,
        and a product is whole: PyTorch 2.14 can trace one of three factors as its first two."""
        is_product = node.target is operator.mul and isinstance(_fx.value_of(node), torch.SymInt)
        is_query = _fx.is_size_query(node) and node.all_input_nodes[0].op != "placeholder"
        if not is_product and not is_query:
            return False
        return self._symbols.can_evaluate(expression(_fx.value_of(node)))

    def _require(self, node: Node, reader: Node | None) -> None:
        pending = [(node, reader)]
        while pending:
            node, reader = pending.pop()
            is_new = node not in self._readers
            self._readers[node].add(reader)
            if is_new and self._segment(node) >= 0 and not _fx.is_view(node):
                self._roots[self._segment(node)].append(node)
            elif is_new and not self._is_formula(node):
                pending += [(operand, node) for operand in reversed(node.all_input_nodes)]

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

    def _copy(self, node: Node) -> Any:
        """With a stack, since a chain of views may be longer than Python can recurse."""
        pending = [node]
        while pending:
            last = pending.pop()
            if last in self._copies:
                continue
            if self._is_formula(last):
                self._copies[last] = self._evaluate(expression(_fx.value_of(last)))
            elif missing := [x for x in last.all_input_nodes if x not in self._copies]:
                pending += [last, *reversed(missing)]
            else:
                self._copies[last] = self._graph.node_copy(last, self._copies.__getitem__)
        return self._copies[node]

    def _evaluate(self, formula: Any) -> Any:
        return self._symbols.evaluate(formula, self._graph, self._copy)

    def _leave_to_pytorch(self, node: Node) -> None:
        runs = break_runs if _fx.is_break(node) else fallback_runs

        def count(name: str) -> None:
            runs[name] += 1

        self._graph.call_function(count, (_fx.op_name(node),))
        self._copy(node)
        if _fx.is_control_flow(node):
            for operand in node.all_input_nodes:
                if operand.op == "get_attr" and not _fx.is_tensor(operand):
                    self._rewrite_body(str(operand.target), node.args[-1])

    def _rewrite_body(self, name: str, last_argument: Any) -> None:
        """A body's last inputs are the op's last argument, if that is a list."""
        body = getattr(self._module, name)
        given = last_argument if isinstance(last_argument, (list, tuple)) else ()
        pairs = zip(body.graph.find_nodes(op="placeholder")[::-1], given[::-1], strict=False)
        weights = [inner for inner, outer in pairs if outer in self._weights]
        partition = Partition(body, weights, self._settings, False)
        self._bodies[name] = partition.rewrite()
        self.fallbacks += partition.fallbacks

    def _as_tensor(self, node: Node) -> Any:
        if _fx.is_tensor(node):
            return self._copy(node)
        return self._graph.call_function(_tensors.hold_number, (self._copy(node),))

    def _call_segment(self, segment: int) -> None:
        results = list(map(self._last_plain_view, self._roots[segment]))
        if not results and all(map(_fx.is_view, self._members[segment])):
            return
        operands = self._operands(segment)
        inputs = [node for node in operands if node not in self._weights]
        weights = [node for node in operands if node in self._weights]
        tensors = [self._as_tensor(node) for node in inputs]
        capture = Capture(self._symbols.start_table())
        for role, sources in (("input", inputs), ("weight", weights)):
            for node in sources:
                capture.add_source(node, node.name, role)
        if any(map(_fx.is_random, self._members[segment])):
            capture.add_key("input")
            tensors.append(self._graph.call_function(_tensors.draw_key))
        for node in self._members[segment]:
            capture.add_op(node)
        for node in results:
            in_place = node in self._updates
            capture.add_output(node, node.name, node.all_input_nodes[0] if in_place else None)
            if in_place:
                self._copies[node] = self._graph.call_function(
                    _tensors.announce_write, (self._copy(node.all_input_nodes[0]),)
                )
        shapes = [_fx.value_of(node).shape for node in inputs if _fx.is_tensor(node)]
        bound = {expression(size) for shape in shapes for size in shape}
        scalars = [symbol for symbol in capture.sizes.symbols if symbol not in bound]
        for symbol in scalars:
            capture.add_scalar(str(symbol), symbol)

        arguments = (*tensors, *map(self._evaluate, scalars), *map(self._copy, weights))
        run = compile_segment(capture.pack(), self._settings, self._is_whole_model)
        call = self._graph.call_function(run, arguments)
        for index, node in enumerate(node for node in results if node not in self._updates):
            result = self._graph.call_function(operator.getitem, (call, index))
            self._copies[node] = self._with_gaps(node, result)

    def _with_gaps(self, node: Node, result: Node) -> Node:
        """Plait writes no gaps, but `empty_strided` and scatters into a slice give them."""
        tensor = _fx.value_of(node)
        strides = list(map(expression, tensor.stride()))
        may_lose_values = 0 in strides and "empty" not in _fx.op_name(node)
        if is_dense(tensor) or may_lose_values or not all(map(self._symbols.can_evaluate, strides)):
            return result
        arguments = (result, list(map(self._evaluate, strides)))
        return self._graph.call_function(_tensors.with_strides, arguments)
