"""What the nodes of an FX graph of ATen ops are."""

import operator
import os
import re
from typing import Any

import torch
from torch._ops import OpOverload
from torch.fx import Node

from plait._sizes import expression

aten = torch.ops.aten

_SYMBOLIC = (torch.SymInt, torch.SymFloat, torch.SymBool, int, float)
_SIZE_QUERIES = {aten.sym_size, aten.sym_numel, aten.sym_stride, aten.sym_storage_offset}
_SIZE_ASSERTIONS = {
    aten._assert_scalar,
    aten.sym_constrain_range,
    aten.sym_constrain_range_for_size,
}
_FRAME = re.compile(r'File "(.*)", line (\d+)')
_TORCH_FOLDER = os.path.dirname(torch.__file__) + os.sep


def value_of(node: Node) -> Any:
    """The fake tensor, size or tuple that tracing saw."""
    if "val" not in node.meta and node.op == "get_attr":
        return operator.attrgetter(str(node.target))(node.graph.owning_module)
    return node.meta.get("val")


def is_tensor(node: Node) -> bool:
    return isinstance(value_of(node), torch.Tensor)


def _packet(node: Node) -> Any:
    return getattr(node.target, "overloadpacket", None)


def is_size_assertion(node: Node) -> bool:
    return _packet(node) in _SIZE_ASSERTIONS


def is_op(node: Node) -> bool:
    """Whether it does work on tensors, unlike arithmetic on sizes or picking from a tuple."""
    if node.op != "call_function" or node.target is operator.getitem:
        return False
    if isinstance(node.target, OpOverload):
        is_about_sizes = _packet(node) in _SIZE_QUERIES or is_size_assertion(node)
        return not is_about_sizes and _packet(node) is not aten._assert_tensor_metadata
    return not isinstance(value_of(node), _SYMBOLIC) or any(map(is_tensor, node.all_input_nodes))


def producer(node: Node) -> Node:
    """The op whose result this is."""
    return node.all_input_nodes[0] if node.target is operator.getitem else node


def is_view(node: Node) -> bool:
    target = producer(node).target
    return isinstance(target, OpOverload) and target.is_view


def named_arguments(node: Node) -> dict[str, Any]:
    """Every argument of an ATen op under its name in the schema, defaults included."""
    assert isinstance(node.target, OpOverload)
    return {
        formal.name: node.args[index]
        if index < len(node.args)
        else node.kwargs.get(formal.name, formal.default_value)
        for index, formal in enumerate(node.target._schema.arguments)
    }


def _placement(tensor: torch.Tensor) -> list[Any]:
    sizes = [expression(size) for size in tensor.shape]
    strides = [expression(tensor.stride(d)) for d, size in enumerate(sizes) if size != 1]
    return [sizes, strides, expression(tensor.storage_offset())]


def op_name(node: Node) -> str:
    """Pooling a channels-last tensor leaves an `as_strided` that moves no element."""
    if node.target is aten.as_strided.default:
        before, after = value_of(node.all_input_nodes[0]), value_of(node)
        if _placement(before) == _placement(after):
            return "aten.alias.default"
    if isinstance(node.target, OpOverload):
        return str(node.target)
    return str(getattr(node.target, "__name__", node.target))


def source_line(node: Node) -> str:
    """The innermost frame outside PyTorch, as "model.py:42"."""
    frames = _FRAME.findall(node.meta.get("stack_trace") or "")
    frames = [frame for frame in frames if not frame[0].startswith(_TORCH_FOLDER)] or frames
    return f"{os.path.basename(frames[-1][0])}:{frames[-1][1]}" if frames else ""


def module_path(node: Node) -> str:
    """As "encoder.layer.0.output". Dynamo spells it as the Python that reaches the module."""
    stack = list((node.meta.get("nn_module_stack") or {}).values())
    path = re.sub(r"^L\['\w+'\]|\._modules", "", str(stack[-1][0])) if stack else ""
    return re.sub(r"\['?([^]']*)'?\]", r".\1", path).lstrip(".")
