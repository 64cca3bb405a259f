"""Writes a model file from a module or an ExportedProgram."""

import dataclasses
import inspect
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import msgpack
import sympy
import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind, OutputKind
from torch.fx import Node
from torch.utils import _pytree as pytree

from plait import _decompositions, _fx, _native, _storage, _tensors, _unbroken
from plait._capture import Capture
from plait._native import Error
from plait._signature import Tree
from plait._sizes import InexpressibleError, SizeTable, layout_order, symbol_range


@_unbroken.exporting()
def export_model(
    model: Any,
    args: Sequence[Any],
    path: str | os.PathLike[str],
    kwargs: Mapping[str, Any],
    dynamic_shapes: Any,
) -> None:
    model = getattr(model, "_orig_mod", model)  # What torch.compile wrapped.
    if isinstance(model, ExportedProgram):
        if kwargs or dynamic_shapes is not None:
            raise Error("an ExportedProgram already has its inputs and dynamic shapes")
        program, parameters = model, []
    elif isinstance(model, torch.nn.Module):
        formals = inspect.signature(model.forward).parameters
        parameters = [name for name, p in formals.items() if p.kind == p.POSITIONAL_OR_KEYWORD]
        program = _trace(model, _positional(args), dict(kwargs), dynamic_shapes, parameters)
    else:
        raise Error(
            f"plait.export takes a Module or an ExportedProgram, not {type(model).__name__}"
        )
    table = _decompositions.for_export()
    try:
        _Exporter(program.run_decompositions(table), _user_results(program)).write(path, parameters)
    except InexpressibleError as error:
        raise Error(f"the model cannot be exported: {error}") from None


def _positional(args: Any) -> tuple[Any, ...]:
    if isinstance(args, torch.Tensor):
        return (args,)
    if not isinstance(args, (tuple, list)):
        hint = ": pass named inputs as kwargs=" if isinstance(args, Mapping) else ""
        raise Error(f"args must be a tuple or a tensor, not {type(args).__name__}{hint}")
    return tuple(args)


def _trace(
    model: torch.nn.Module,
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    shapes: Any,
    parameters: list[str],
) -> ExportedProgram:
    """A transformers decoder returns a cache object unless told not to; no file can hold one."""
    has_cache = getattr(getattr(model, "config", None), "use_cache", False)
    if has_cache and "use_cache" in parameters[len(args) :] and "use_cache" not in kwargs:
        kwargs["use_cache"] = False
        if isinstance(shapes, dict):
            shapes = {**shapes, "use_cache": None}
        elif isinstance(shapes, (list, tuple)):
            shapes = (*shapes, None)
    try:
        with torch.no_grad():
            return torch.export.export(model, args, kwargs, dynamic_shapes=shapes)
    except RuntimeError as error:
        if kwargs.get("use_cache") and "Cache" in str(error):
            raise Error("a cache object cannot be exported: pass use_cache=False") from error
        raise


def _shape_environment(program: ExportedProgram) -> Any:
    for node in program.graph.find_nodes(op="placeholder"):
        value = _fx.value_of(node)
        for size in value.shape if isinstance(value, torch.Tensor) else [value]:
            if isinstance(size, torch.SymInt):
                return size.node.shape_env
    return None


def _symbol_ranges(program: ExportedProgram, environment: Any) -> dict[Any, tuple[int, int]]:
    """Tracing takes every size to be 2 or more, and PyTorch lets the result run on 1 as well."""
    ranges = {}
    for size in program.range_constraints:
        for symbol in getattr(size, "free_symbols", ()):
            if not environment.is_unbacked_symint(symbol):
                low, high = symbol_range(environment, symbol)
                ranges[symbol] = (1 if low == 2 else low, high)
    return ranges


def _without_gaps(tensor: torch.Tensor, order: list[int]) -> torch.Tensor:
    inverse = sorted(range(len(order)), key=order.__getitem__)
    return tensor.detach().permute(order).contiguous().permute(inverse)


def _constant(value: Any) -> Tree:
    if value is not None and not isinstance(value, (bool, int, float, str)):
        raise InexpressibleError(f"it takes or returns a {type(value).__name__}")
    return {"kind": "constant", "value": value}


def _children(spec: Any) -> list[Any]:
    return [spec.child(index) for index in range(spec.num_children)]


def _container(spec: Any) -> Tree:
    if spec.type in (tuple, list):
        return {"kind": spec.type.__name__}
    if pytree.is_namedtuple_class(spec.context):
        return {"kind": "namedtuple", "keys": list(spec.context._fields)}
    keys = spec.context
    if dataclasses.is_dataclass(spec.type):
        keys = keys[0] if keys and isinstance(keys[0], list) else keys
        unset = [field.name for field in dataclasses.fields(spec.type) if field.name not in keys]
        return {"kind": "record", "keys": keys, "unset": unset}
    is_dict = isinstance(spec.type, type) and issubclass(spec.type, dict)
    if is_dict and all(isinstance(key, (str, int)) for key in keys):
        return {"kind": "dict", "keys": keys}
    raise InexpressibleError(f"it takes or returns a {spec.type.__name__}")


def _tree(spec: Any, leaves: Iterator[Tree]) -> Tree:
    if spec.is_leaf():
        return next(leaves)
    return {**_container(spec), "items": [_tree(child, leaves) for child in _children(spec)]}


def _leaf_names(spec: Any, prefix: str = "") -> Iterator[str]:
    """Such as "logits" or "hidden_states.0"."""
    if spec.is_leaf():
        yield prefix or "0"
        return
    keys = _container(spec).get("keys", range(spec.num_children))
    for key, child in zip(keys, _children(spec), strict=True):
        yield from _leaf_names(child, f"{prefix}.{key}" if prefix else str(key))


def _user_results(program: ExportedProgram) -> list[Any]:
    results: Any = program.graph.output_node().args[0]
    pairs = zip(program.graph_signature.output_specs, results, strict=True)
    return [node for spec, node in pairs if spec.kind == OutputKind.USER_OUTPUT]


class _Exporter:
    def __init__(self, program: ExportedProgram, originals: list[Any]) -> None:
        """`originals` are the results before decompositions, which may change their layouts."""
        self._program, self._originals = program, originals
        self._environment = _shape_environment(program)
        ranges = _symbol_ranges(program, self._environment) if self._environment else {}
        self._capture = Capture(SizeTable(self._environment, ranges))
        self._weights: list[torch.Tensor] = []
        self._first_with_memory: dict[Any, Node] = {}
        specs = program.graph_signature
        nodes = program.graph.find_nodes(op="placeholder")
        self._inputs = list(zip(specs.input_specs, nodes, strict=True))
        results: Any = program.graph.output_node().args[0]
        by_target = {spec.target or node.name: node for spec, node in self._inputs}
        self._overwritten = {
            by_target[spec.target]: node
            for spec, node in zip(specs.output_specs, results, strict=True)
            if spec.kind.name.endswith("_MUTATION")
        }

    def write(self, path: str | os.PathLike[str], parameters: list[str]) -> None:
        argument_leaves = []
        for spec, node in self._inputs:
            if spec.kind == InputKind.USER_INPUT:
                argument_leaves.append(self._add_argument(spec, node))
            elif node.users or node in self._overwritten:
                self._add_weight(spec, node)
        self._add_ops()
        self._add_conditions()
        signature = {**self._parameters(argument_leaves, parameters), "result": self._add_results()}
        for source, node in self._overwritten.items():
            self._capture.add_output(node, source.name, source)
        weights = [_tensors.describe(weight) for weight in self._weights]
        _native.save(self._capture.pack(msgpack.packb(signature)), weights, os.fsencode(path))

    def _add_ops(self) -> None:
        ops = list(filter(_fx.is_op, self._program.graph.nodes))
        for node in filter(_fx.is_break, ops):
            place = " at ".join(filter(None, (_fx.op_name(node), _fx.source_line(node))))
            raise InexpressibleError(f"{place} takes a size, a number or a branch from data")
        if any(map(_fx.is_random, ops)):
            self._capture.add_key("state")
            self._weights.append(_tensors.draw_key())
            self._capture.advance_key()
        obstacles = _storage.find_obstacles(ops)
        for node in ops:
            self._capture.add_op(node, obstacles.get(node))
        _native.segment(self._capture.pack(), True)  # Names a missing op before its effects show.

    def _add_argument(self, spec: Any, node: Node) -> Tree:
        value = _fx.value_of(node)
        if isinstance(value, torch.Tensor):
            self._capture.add_source(node, node.name, "input")
            return {"kind": "tensor", "overwritten": node in self._overwritten}
        if isinstance(value, torch.SymInt):
            self._capture.add_scalar(node.name, value)
            return {"kind": "integer"}
        return _constant(spec.arg.value)

    def _add_weight(self, spec: Any, node: Node) -> None:
        program = self._program
        tensor = program.state_dict.get(spec.target, program.constants.get(spec.target))
        if not isinstance(tensor, torch.Tensor):
            raise InexpressibleError(f"'{node.name}' is not a tensor")
        if obstacle := _tensors.find_obstacle(tensor):
            raise InexpressibleError(f"weight '{spec.target}': {obstacle}")
        first = self._first_with_memory.setdefault(_tensors.describe(tensor), node)
        if first is not node and node not in self._overwritten:
            self._capture.add_alias(node, first)
            return
        role = "state" if node in self._overwritten else "weight"
        self._capture.add_source(node, spec.target, role)
        self._weights.append(_without_gaps(tensor, layout_order(_fx.value_of(node))))

    def _add_conditions(self) -> None:
        """What tracing assumed about sizes, and what the graph asserts."""
        if self._environment is None:
            return
        relations = [guard.expr for guard in self._environment.guards]
        for node in self._program.graph.nodes:
            if node.target is _fx.aten._assert_scalar.default and node.all_input_nodes:
                asserted = _fx.value_of(node.all_input_nodes[0])
                relations.append(asserted.node.expr if hasattr(asserted, "node") else asserted)
        for relation in dict.fromkeys(self._environment.replace(sympy.S(r)) for r in relations):
            if relation is not sympy.true:
                self._capture.add_condition(relation)

    def _parameters(self, leaves: list[Tree], parameters: list[str]) -> Tree:
        positional, keywords = _children(self._program.call_spec.in_spec)
        count = positional.num_children
        signature: Any = self._program.module_call_graph[0].signature
        names = (signature.forward_arg_names or [f"arg{index}" for index in range(count)])[:count]
        remaining = iter(leaves)
        specs = zip(
            names + keywords.context, _children(positional) + _children(keywords), strict=True
        )
        return {
            "positional": names + parameters[count:],
            "arguments": {name: _tree(spec, remaining) for name, spec in specs},
        }

    def _add_results(self) -> Tree:
        spec = self._program.call_spec.out_spec
        results = _user_results(self._program)
        leaves: list[Tree] = []
        for name, result, original in zip(_leaf_names(spec), results, self._originals, strict=True):
            if isinstance(result, Node) and _fx.is_tensor(result):
                self._capture.add_output(result, name, like=original)
                leaves.append({"kind": "tensor"})
            else:
                leaves.append(
                    _constant(_fx.value_of(result) if isinstance(result, Node) else result)
                )
        return _tree(spec, iter(leaves))
