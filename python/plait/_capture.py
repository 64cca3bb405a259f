"""Writes FX nodes as the msgpack capture that docs/model-file.md describes."""

import operator
from typing import Any

import msgpack
import torch
from torch._ops import OpOverload
from torch.fx import Node

from plait import _fx, _tensors
from plait._sizes import InexpressibleError, SizeTable, layout_order, margin

# What these say is already in the type of the result, or changes no value.
_IMPLIED = (torch.dtype, torch.device, torch.layout, torch.memory_format)


class Capture:
    """Takes the sources, then the ops in order, then the outputs."""

    def __init__(self, sizes: SizeTable) -> None:
        self.sizes = sizes
        self._numbers: dict[Node, int] = {}
        self._tensor_count = 0
        self._lists: dict[str, list[dict[str, Any]]] = {
            key: [] for key in ("conditions", "scalars", "sources", "nodes", "outputs")
        }

    def add_source(self, node: Node, name: str, role: str) -> None:
        tensor = _fx.value_of(node)
        source = {"name": name, "role": role, **self._type(tensor), "order": layout_order(tensor)}
        self._lists["sources"].append(source)
        self._numbers[node] = self._tensor_count
        self._tensor_count += 1

    def add_alias(self, node: Node, source: Node) -> None:
        self._numbers[node] = self._numbers[source]

    def add_scalar(self, name: str, size: Any) -> None:
        self._lists["scalars"].append({"name": name, "value": self.sizes.encode(size)})

    def add_condition(self, relation: Any) -> None:
        value = self.sizes.encode(margin(relation))
        self._lists["conditions"].append({"value": value, "text": str(relation)})

    def add_op(self, node: Node, obstacle: str | None = None) -> None:
        """What cannot be expressed becomes an obstacle, and C then treats the op as missing."""
        arguments: dict[str, Any] = {}
        try:
            arguments = self._arguments(node)
        except InexpressibleError as error:
            obstacle = str(error)
        results: list[dict[str, Any] | None] = []
        for readers in _readers_of_results(node):
            results.append(None)
            try:
                if readers:
                    results[-1] = self._type(_fx.value_of(readers[0]))
                    self._numbers.update(dict.fromkeys(readers, self._tensor_count))
            except InexpressibleError as error:
                obstacle = str(error)
            self._tensor_count += 1
        self._lists["nodes"].append(
            {
                "op": _fx.op_name(node),
                "module": _fx.module_path(node),
                "line": _fx.source_line(node),
                "arguments": arguments,
                "results": results,
                **({"obstacle": obstacle} if obstacle else {}),
            }
        )

    def add_output(self, node: Node, name: str, overwrites: Node | None = None) -> None:
        output = {"name": name, **self._argument(node), "order": layout_order(_fx.value_of(node))}
        if overwrites is not None:
            output["overwrites"] = self._numbers[overwrites]
        self._lists["outputs"].append(output)

    def pack(self, signature: bytes = b"") -> bytes:
        capture = {**self.sizes.finish(), **self._lists, "signature": signature}
        return bytes(msgpack.packb(capture, unicode_errors="replace"))

    def _type(self, tensor: Any) -> dict[str, Any]:
        if not isinstance(tensor, torch.Tensor):
            raise InexpressibleError("a result that is not a tensor is not supported")
        if obstacle := _tensors.find_obstacle(tensor):
            raise InexpressibleError(obstacle)
        shape = [self.sizes.encode(size) for size in tensor.shape]
        return {"dtype": str(tensor.dtype).removeprefix("torch."), "shape": shape}

    def _arguments(self, node: Node) -> dict[str, Any]:
        if not isinstance(node.target, OpOverload):
            raise InexpressibleError("it is not an ATen op")
        if node.meta.get("unbacked_bindings"):
            raise InexpressibleError("the result's size depends on data")
        return {
            name: [self._argument(item) for item in value]
            if isinstance(value, (list, tuple))
            else self._argument(value)
            for name, value in _fx.named_arguments(node).items()
            if value is not None and not isinstance(value, _IMPLIED)
        }

    def _argument(self, value: Any) -> Any:
        if isinstance(value, Node):
            if value in self._numbers:
                return {"tensor": self._numbers[value]}
            value = _fx.value_of(value)
            if isinstance(value, torch.Tensor):
                self._type(value)
            if not isinstance(value, (int, torch.SymInt)):
                raise InexpressibleError(f"a computed {type(value).__name__} is not supported")
        if value is None or isinstance(value, (bool, float, str)):
            return value
        if isinstance(value, (int, torch.SymInt)):
            return self.sizes.encode(value)
        raise InexpressibleError(f"an argument of type {type(value).__name__} is not supported")


def _readers_of_results(node: Node) -> list[list[Node]]:
    """For each result of an op, the nodes that stand for it."""
    value = _fx.value_of(node)
    if not isinstance(value, (list, tuple)):
        return [] if value is None else [[node]]
    readers: list[list[Node]] = [[] for _ in value]
    for user in node.users:
        if user.target is operator.getitem and user.users and isinstance(user.args[1], int):
            readers[user.args[1]].append(user)
    return readers
