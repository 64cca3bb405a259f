"""What the nodes of an FX graph of ATen ops are."""

import functools
import operator
import os
import re
from typing import Any

import torch
from torch._ops import HigherOrderOperator, OpOverload
from torch.fx import Node

aten = torch.ops.aten

_SYMBOLIC = (torch.SymInt, torch.SymFloat, torch.SymBool, int, float)
_SIZE_QUERIES = {aten.sym_size, aten.sym_numel, aten.sym_stride, aten.sym_storage_offset}
_SIZE_ASSERTIONS = {
    aten._assert_scalar,
    aten.sym_constrain_range,
    aten.sym_constrain_range_for_size,
}
# The size of each one's result, or the Python number that it gives, depends on data.
_LEARNERS = {
    aten._local_scalar_dense,
    aten._unique,
    aten._unique2,
    aten.bincount,
    aten.masked_select,
    aten.nonzero,
    aten.unique_consecutive,
    aten.unique_dim,
    aten.unique_dim_consecutive,
}
_CONTROL_FLOW = {
    "cond",
    "invoke_subgraph",
    "map_impl",
    "scan",
    "while_loop",
    "while_loop_stack_output",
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


def is_computed_number(node: Node) -> bool:
    """Whether it is a float or a bool that is only known in a call. Integers are sizes."""
    value = value_of(node)
    return isinstance(value, (torch.SymFloat, torch.SymBool)) and bool(value.node.expr.free_symbols)


def is_size_query(node: Node) -> bool:
    return _packet(node) in _SIZE_QUERIES


def is_size_assertion(node: Node) -> bool:
    return _packet(node) in _SIZE_ASSERTIONS


def is_op(node: Node) -> bool:
    """Whether it does work on tensors, unlike arithmetic on sizes or picking from a tuple."""
    if node.op != "call_function" or node.target is operator.getitem:
        return False
    if isinstance(node.target, OpOverload):
        is_about_sizes = is_size_query(node) or is_size_assertion(node)
        return not is_about_sizes and _packet(node) is not aten._assert_tensor_metadata
    return not isinstance(value_of(node), _SYMBOLIC) or any(map(is_tensor, node.all_input_nodes))


def binds_symbols(node: Node) -> bool:
    return bool(node.meta.get("unbacked_bindings"))


def is_control_flow(node: Node) -> bool:
    return isinstance(node.target, HigherOrderOperator) and node.target.__name__ in _CONTROL_FLOW


def is_break(node: Node) -> bool:
    """Whether it learns a size or a number from data, or picks what runs next. Such an op ends a
    segment by its nature, and is not one that Plait lacks."""
    if node.target is aten.index.Tensor:
        indices = [value_of(index) for index in named_arguments(node)["indices"] if index]
        return any(index.dtype in (torch.bool, torch.uint8) for index in indices)
    if node.target is aten.repeat_interleave.Tensor or is_view(node):
        return binds_symbols(node)
    return _packet(node) in _LEARNERS or is_control_flow(node)


def is_random(node: Node) -> bool:
    """Attention, recurrent layers and a few others draw numbers only when told to."""
    if torch.Tag.nondeterministic_seeded not in getattr(node.target, "tags", ()):
        return False
    given = named_arguments(node)
    return all(given.get(name) != 0 for name in ("dropout", "dropout_p", "train", "training"))


def producer(node: Node) -> Node:
    """The op whose result this is."""
    while node.target is operator.getitem:
        node = node.all_input_nodes[0]
    return node


def is_view(node: Node) -> bool:
    target = producer(node).target
    return isinstance(target, OpOverload) and target.is_view


@functools.cache
def _defaults(op: OpOverload) -> dict[str, Any]:
    return {formal.name: formal.default_value for formal in op._schema.arguments}


def named_arguments(node: Node) -> dict[str, Any]:
    """Every argument of an ATen op under its name in the schema, defaults included."""
    assert isinstance(node.target, OpOverload)
    defaults = _defaults(node.target)
    return {**defaults, **dict(zip(defaults, node.args, strict=False)), **node.kwargs}


def op_name(node: Node) -> str:
    """An op that changes its operands, or has other effects, comes inside a wrapper."""
    wrapped = [arg for arg in node.args if isinstance(arg, OpOverload)]
    target = wrapped[0] if wrapped else node.target
    if isinstance(target, OpOverload):
        return str(target)
    return str(getattr(target, "__name__", target))


def source_line(node: Node) -> str:
    """The innermost frame outside PyTorch, as "model.py:42"."""
    return _innermost_line(node.meta.get("stack_trace") or "")


@functools.lru_cache(maxsize=256)  # The layers of a model repeat their traces.
def _innermost_line(trace: str) -> str:
    frames = _FRAME.findall(trace)
    frames = [frame for frame in frames if not frame[0].startswith(_TORCH_FOLDER)] or frames
    return f"{os.path.basename(frames[-1][0])}:{frames[-1][1]}" if frames else ""


def module_path(node: Node) -> str:
    """As "encoder.layer.0.output". Dynamo spells it as the Python that reaches the module."""
    stack = list((node.meta.get("nn_module_stack") or {}).values())
    path = re.sub(r"^L\['\w+'\]|\._modules", "", str(stack[-1][0])) if stack else ""
    return re.sub(r"\['?([^]']*)'?\]", r".\1", path).lstrip(".")
