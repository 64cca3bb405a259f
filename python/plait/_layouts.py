"""Holds a Dynamo graph to the layouts that its tensors have in eager mode."""

from contextlib import nullcontext
from typing import Any

import torch
from torch._dynamo.guards import GuardBuilder, install_guard
from torch._dynamo.source import TensorProperty, TensorPropertySource
from torch._functorch import config as aot_config
from torch._subclasses import FakeTensor
from torch.fx import GraphModule, Node, map_arg

from plait._sizes import example_value, expression, is_dense, is_plain, layout_order

# These change the layout of the very tensor that an earlier node has as its example.
_RESHAPE_IN_PLACE = {
    "as_strided_",
    "resize_",
    "resize_as_",
    "set_",
    "squeeze_",
    "swapaxes_",
    "swapdims_",
    "t_",
    "transpose_",
    "unsqueeze_",
}
# Tracing gives these other strides than eager mode does, when an operand is not contiguous.
_MISTRACED = {
    "batch_norm",
    "channel_shuffle",
    "copysign",
    "div",
    "floor_divide",
    "floordiv",
    "heaviside",
    "index_fill",
    "instance_norm",
    "interpolate",
    "ldexp",
    "logaddexp",
    "logical_and",
    "logical_or",
    "logical_xor",
    "native_batch_norm",
    "pad",
    "roll",
}


def _name(node: Node) -> str:
    """Of the method or of the function of PyTorch that it calls; otherwise empty."""
    if node.op != "call_function":
        return str(node.target) if node.op == "call_method" else ""
    home = getattr(node.target, "__module__", None) or ""
    is_pytorch = home in ("torch", "torch._C._nn", "torch.nn.functional", "_operator")
    return getattr(node.target, "__name__", "") if is_pytorch else ""


def _example(node: Node) -> Any:
    """Its value in eager mode, if that is an ordinary tensor."""
    value = node.meta.get("example_value")
    is_ordinary = type(value) is FakeTensor and value.is_cpu and value.layout == torch.strided
    return value if is_ordinary else None


def _is_contiguous(tensor: torch.Tensor) -> bool:
    return is_dense(tensor, list(range(tensor.dim())))


def _stand_in(node: Node) -> Any:
    """A real value like the node's example."""
    value = node.meta.get("example_value")
    if isinstance(value, (torch.SymInt, torch.SymFloat, torch.SymBool)):
        return value.node.hint
    if not isinstance(value, torch.Tensor):
        return value
    shape, strides = (list(map(example_value, sizes)) for sizes in (value.shape, value.stride()))
    return torch.empty_strided(shape, strides, dtype=value.dtype, device="cpu").fill_(1)


def _order_in_eager(node: Node) -> list[int] | None:
    """Runs an op that tracing may have wrong, and returns its layout if that is so."""
    operands = [x for x in map(_example, node.all_input_nodes) if x is not None]
    if _name(node) not in _MISTRACED or all(map(_is_contiguous, operands)):
        return None
    call: Any = getattr(torch.Tensor, node.target) if isinstance(node.target, str) else node.target
    try:
        result = call(*map_arg(node.args, _stand_in), **map_arg(node.kwargs, _stand_in))
    except (IndexError, RuntimeError, TypeError, ValueError):  # The stand-ins do not suit it.
        return None
    return None if is_plain(result, layout_order(_example(node))) else layout_order(result)


def _laid_out(tensor: torch.Tensor, order: list[int]) -> torch.Tensor:
    """Tracing leaves nothing of this, unless a decomposition has changed the layout."""
    if is_plain(tensor, order):
        return tensor
    laid = torch.empty_permuted(tensor.shape, order, dtype=tensor.dtype, device=tensor.device)
    return laid.copy_(tensor)


def _lay_out(node: Node, order: list[int]) -> Node:
    readers = list(node.users)
    with node.graph.inserting_after(node):
        laid = node.graph.call_function(_laid_out, (node, order))
    laid.meta = {key: node.meta[key] for key in node.meta.keys() - {"unbacked_bindings"}}
    for reader in readers:
        reader.replace_input_with(node, laid)
    return laid


def _changed_by_copy(tensor: torch.Tensor, method: str, /, *args: Any, **kwargs: Any) -> Any:
    return tensor.copy_(getattr(tensor.clone(), method)(*args, **kwargs))


def _keep_layout_in_place(node: Node) -> None:
    """Tracing replaces an in-place method by an op whose result may be contiguous. A copy into a
    tensor is the one change that it always traces with that tensor's strides."""
    name, example = _name(node), _example(node)
    if node.op != "call_method" or example is None or name in _RESHAPE_IN_PLACE:
        return
    writes = name.endswith("_") and not name.startswith(
        ("_", "detach_", "requires_grad_", "share_")
    )
    if writes and is_dense(example) and not _is_contiguous(example):
        with node.graph.inserting_before(node):
            arguments = (node.args[0], name, *node.args[1:])
            change = node.graph.call_function(_changed_by_copy, arguments, node.kwargs)
        node.replace_all_uses_with(change, propagate_meta=True)
        node.graph.erase_node(node)


def keep_strides(module: GraphModule) -> None:
    """Gives each new tensor its strides from eager mode, which later views and the caller see.

    A copy that this adds costs nothing inside a segment, where values have no layout.
    """
    graph = module.graph
    changes = (node for node in graph.nodes if _name(node) in _RESHAPE_IN_PLACE)
    reshaped = {id(_example(node.all_input_nodes[0])) for node in changes}
    storages: set[int] = set()
    doubted: set[Node] = set()
    for node in list(graph.nodes):
        if not doubted.isdisjoint(node.all_input_nodes):
            doubted.add(node)
        example = _example(node)
        if example is None or example.untyped_storage()._cdata in storages:
            continue
        storages.add(example.untyped_storage()._cdata)
        is_new = node.op.startswith("call") and id(example) not in reshaped
        if is_new and node not in doubted and is_plain(example):
            order = _order_in_eager(node)
            laid = _lay_out(node, order or layout_order(example))
            if order:  # The examples that follow were made from a wrong one.
                doubted.add(laid)
    for node in list(graph.nodes):
        _keep_layout_in_place(node)
    module.recompile()


def separate_tangents(module: GraphModule) -> Any:
    """AOTAutograd copies a result's gradient to the result's own strides, and loses elements if
    those overlap, as after `unfold`. In this context it takes such a gradient as contiguous."""
    results = map(_example, module.graph.output_node().all_input_nodes)
    if all(result is None or is_dense(result) for result in results):
        return nullcontext()
    return aot_config.patch(guess_tangent_strides_as_outputs=False)


def guard_offsets(module: GraphModule) -> None:
    """Has Dynamo capture again when an input starts elsewhere in its storage."""
    for node in module.graph.find_nodes(op="placeholder"):
        example, source = _example(node), getattr(node, "_dynamo_source", None)
        if example is not None and source and isinstance(expression(example.storage_offset()), int):
            offset = TensorPropertySource(source, TensorProperty.STORAGE_OFFSET)
            install_guard(offset.make_guard(GuardBuilder.EQUALS_MATCH))
