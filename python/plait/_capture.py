"""Writes FX nodes as the msgpack capture that docs/model-file.md describes."""

import operator
from typing import Any

import msgpack
import torch
from torch._ops import OpOverload
from torch.fx import Node

from plait import _fx, _numbers, _storage, _tensors
from plait._sizes import INT64_MIN, InexpressibleError, SizeTable, layout_order, margin

# What these say is already in the type of the result, or changes no value.
_IMPLIED = (torch.dtype, torch.device, torch.layout, torch.memory_format)
_KEY = {"dtype": "int64", "shape": []}


class Capture:
    """Takes the sources, then the ops in order, then the outputs."""

    def __init__(self, sizes: SizeTable) -> None:
        self.sizes = sizes
        self._numbers: dict[Node, int] = {}
        self._tensor_count = 0
        self._key = self._stream_count = 0
        self._lists: dict[str, list[dict[str, Any]]] = {
            key: [] for key in ("conditions", "scalars", "sources", "nodes", "outputs")
        }

    def add_source(self, node: Node, name: str, role: str) -> None:
        """A float or a bool that Python computes is given as a 0-d tensor."""
        value = _fx.value_of(node)
        if isinstance(value, torch.Tensor):
            source = {**self._type(value), "order": layout_order(value)}
        else:
            source = {"dtype": _numbers.dtype_name(value), "shape": [], "order": []}
        self._numbers[node] = self._add_source({"name": name, "role": role, **source})

    def add_key(self, role: str) -> None:
        """The source that all random ops draw from."""
        self._key = self._add_source({"name": "random key", "role": role, **_KEY, "order": []})

    def advance_key(self) -> None:
        """Makes each call replace the key by a random one."""
        key = {"tensor": self._key}
        arguments = {"self": key, "from": INT64_MIN, **self._next_stream()}
        output = {"name": "random key", "order": [], "overwrites": self._key}
        output["tensor"] = self._add_node("aten.random.from", arguments, [_KEY])
        self._lists["outputs"].append(output)

    def _add_source(self, source: dict[str, Any]) -> int:
        self._lists["sources"].append(source)
        self._tensor_count += 1
        return self._tensor_count - 1

    def _next_stream(self) -> dict[str, Any]:
        self._stream_count += 1
        return {"key": {"tensor": self._key}, "stream": self._stream_count}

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
        for number, readers in enumerate(_readers_of_results(node), self._tensor_count):
            results.append(None)
            try:
                if readers:
                    results[-1] = self._type(_fx.value_of(readers[0]))
                    self._numbers.update(dict.fromkeys(readers, number))
            except InexpressibleError as error:
                obstacle = str(error)
        notes = {"module": _fx.module_path(node), "line": _fx.source_line(node)}
        if obstacle:
            notes["obstacle"] = obstacle
        name = "aten.alias.default" if _storage.moves_nothing(node) else _fx.op_name(node)
        self._add_node(name, arguments, results, **notes)

    def _add_node(self, op: str, arguments: Any, results: list[Any], **notes: str) -> int:
        """Returns the number of its first result."""
        node = {"op": op, "module": "", "line": "", "arguments": arguments, "results": results}
        self._lists["nodes"].append(node | notes)
        self._tensor_count += len(results)
        return self._tensor_count - len(results)

    def add_output(
        self, node: Node, name: str, overwrites: Node | None = None, like: Node | None = None
    ) -> None:
        """It is laid out as `like`, or as it was traced."""
        order = layout_order(_fx.value_of(like or node))
        output = {"name": name, **self._argument(node), "order": order}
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
        if _fx.binds_symbols(node):
            raise InexpressibleError("the result depends on data for its size or as a number")
        arguments = {
            name: [self._argument(item) for item in value]
            if isinstance(value, (list, tuple))
            else self._argument(value)
            for name, value in (_fx.named_arguments(node) | _storage.arguments(node)).items()
            if value is not None and not isinstance(value, _IMPLIED)
        }
        return arguments | self._next_stream() if _fx.is_random(node) else arguments

    def _argument(self, value: Any) -> Any:
        if isinstance(value, Node):
            if value in self._numbers:
                return {"tensor" if _fx.is_tensor(value) else "number": self._numbers[value]}
            value = _fx.value_of(value)
            if isinstance(value, torch.Tensor):
                self._type(value)
            if isinstance(value, (torch.SymFloat, torch.SymBool)):
                return _numbers.compute(value.node.expr, self.sizes, self._add_node)
            if not isinstance(value, (int, float, torch.SymInt)):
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
