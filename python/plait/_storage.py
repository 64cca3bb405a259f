"""The ops that see the storage behind a tensor: `as_strided`, `as_strided_scatter` and `resize`.

Plait's values have no layout. Such an op is given the tensor that fills the storage, with the
layout that tracing saw, and PyTorch runs it where there is no such tensor.
"""

from collections.abc import Iterator
from typing import Any

import torch
from torch.fx import Graph, Node

from plait import _fx
from plait._sizes import example_value, expression, is_dense, is_plain, layout_order

aten = torch.ops.aten

_VIEW, _SCATTER = aten.as_strided.default, aten.as_strided_scatter.default
# Each gives a copy of the whole storage of its first operand.
_COPIERS = (
    _SCATTER,
    aten.copy.default,
    aten.diagonal_scatter.default,
    aten.select_scatter.default,
    aten.slice_scatter.default,
)


def _first_operand(node: Node) -> Node:
    return _fx.producer(node).all_input_nodes[0]


def _base(node: Node) -> Node:
    while _fx.is_view(node):
        node = _first_operand(node)
    return node


def _lineage(node: Node) -> Iterator[Node]:
    """The tensor whose storage an op sees, and then those that it was copied from."""
    while True:
        node = _base(_first_operand(node))
        yield node
        if node.target not in _COPIERS:
            return


def _placement(tensor: torch.Tensor) -> list[Any]:
    sizes = [expression(size) for size in tensor.shape]
    strides = [expression(tensor.stride(d)) for d, size in enumerate(sizes) if size != 1]
    return [sizes, strides, expression(tensor.storage_offset())]


def moves_nothing(node: Node) -> bool:
    """Pooling a channels-last tensor leaves such an `as_strided`."""
    if node.target is not _VIEW or _base(node).target in _COPIERS:
        return False
    return _placement(_fx.value_of(_first_operand(node))) == _placement(_fx.value_of(node))


def _is_strided_view(node: Node) -> bool:
    return node.target is _VIEW and not moves_nothing(node)


def views_an_input(node: Node) -> bool:
    """Only PyTorch knows what lies around an input, and can make the view at no cost."""
    return _is_strided_view(node) and _base(node).op in ("placeholder", "get_attr")


def operands(node: Node) -> list[Node]:
    """The nodes whose values Plait reads to compute an op."""
    if _is_strided_view(node):
        return [_base(node)]
    return node.all_input_nodes


def arguments(node: Node) -> dict[str, Any]:
    """What graph/aten/strided.c takes beside, or in place of, the arguments in the schema."""
    if _is_strided_view(node):
        source, view = _base(node), _fx.value_of(node)
        offset = view.storage_offset() - _fx.value_of(source).storage_offset()
        placed = {"stride": view.stride(), "storage_offset": offset}
    elif node.target is _SCATTER:
        source, offset = _first_operand(node), _fx.named_arguments(node)["storage_offset"]
        offset = _fx.value_of(offset) if isinstance(offset, Node) else offset
        start = _fx.value_of(source).storage_offset()
        placed = {"storage_offset": 0 if offset is None else offset - start}
    elif node.target is aten.resize.default:
        source = _first_operand(node)
        placed = {"stride": _fx.value_of(node).stride(), "storage_offset": 0}
    else:
        return {}
    return {"self": source, "order": layout_order(_fx.value_of(source)), **placed}


def _example(size: Any) -> int:
    return example_value(_fx.value_of(size) if isinstance(size, Node) else size)


def _stays_inside(node: Node) -> bool:
    """Whether all that the op touches belongs to the tensor which Plait is given."""
    given = {**_fx.named_arguments(node), **arguments(node)}
    tensor = _fx.value_of(given["self"])
    # PyTorch may have to make the same view again, of a result that starts its own storage.
    sources = [tensor, *map(_fx.value_of, _lineage(node))]
    if not (is_dense(tensor) if views_an_input(node) else all(map(is_plain, sources))):
        return False
    sizes, first = list(map(_example, given["size"])), _example(given["storage_offset"])
    spans = ((n - 1) * _example(step) for n, step in zip(sizes, given["stride"], strict=True))
    return 0 in sizes or 0 <= first <= first + sum(spans) < _example(tensor.numel())


def find_obstacles(ops: list[Node]) -> dict[Node, str]:
    """Those of the ops that need real storage, and why."""
    found = {}
    for node in ops:
        if (_is_strided_view(node) or node.target is _SCATTER) and not _stays_inside(node):
            found[node] = "it reaches storage that is outside its operand"
            for source in _lineage(node):
                is_made = source.op == "call_function"
                if source.target in _COPIERS or (is_made and not is_plain(_fx.value_of(source))):
                    found[_fx.producer(source)] = "as_strided reads the storage around its result"
    return found


def depends_on_offsets(graph: Graph) -> bool:
    """Whether the graph names an absolute place in the storage of an input."""
    return any(
        _fx.named_arguments(node)["storage_offset"] is not None
        and any(source.op == "placeholder" for source in _lineage(node))
        for node in graph.nodes
        if node.target in (_VIEW, _SCATTER)
    )
