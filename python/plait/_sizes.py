"""PyTorch's symbolic sizes, and the layouts made of them, in the terms of a capture."""

import functools
from typing import Any

import sympy
import torch
from torch.utils._sympy import functions

INT64_MIN, INT64_MAX = -(2**63), 2**63 - 1

Size = int | dict[str, int]


class InexpressibleError(Exception):
    """A capture has no way to say this."""


def expression(size: Any) -> Any:
    """An int, or a SymPy expression if the size depends on symbols."""
    if not isinstance(size, torch.SymInt):
        return size
    return int(size.node.expr) if size.node.expr.is_Integer else size.node.expr


def has_fixed_shape(tensor: torch.Tensor) -> bool:
    return all(isinstance(expression(size), int) for size in tensor.shape)


def symbol_range(environment: Any, symbol: sympy.Symbol) -> tuple[int, int]:
    bounds = environment.var_to_range[symbol]
    return int(max(bounds.lower, INT64_MIN)), int(min(bounds.upper, INT64_MAX))


def _example(environment: Any, symbol: sympy.Symbol) -> int:
    """Its value in the traced call. A size that comes from data has none, and counts as small."""
    values = environment.backed_var_to_val
    low, high = symbol_range(environment, symbol)
    return min(max(int(values.get(symbol, 2)), low), high)


def _example_value(size: Any) -> int:
    value = expression(size)
    if isinstance(value, int):
        return value
    return int(value.xreplace({s: _example(size.node.shape_env, s) for s in value.free_symbols}))


def layout_order(tensor: torch.Tensor) -> list[int]:
    """The dimensions from the outermost in memory to the innermost."""
    sizes = [_example_value(size) for size in tensor.shape]
    strides = [_example_value(stride) for stride in tensor.stride()]
    if 0 in sizes or 0 in strides:
        return list(range(tensor.dim()))
    return sorted(range(tensor.dim()), key=lambda d: (-strides[d], sizes[d] == 1))


def is_plain(tensor: torch.Tensor) -> bool:
    """Whether it provably starts its storage and has no gaps or repeats, as Plait's outputs do."""
    expected = 1
    for dim in reversed(layout_order(tensor)):
        size = expression(tensor.shape[dim])
        if size != 1 and sympy.expand(expression(tensor.stride(dim)) - expected) != 0:
            return False
        expected *= size
    return bool(expression(tensor.storage_offset()) == 0)


_OPERATIONS = [
    ("add", sympy.Add),
    ("mul", sympy.Mul),
    ("div", functions.FloorDiv),
    ("mod", (functions.Mod, functions.PythonMod, sympy.Mod)),
    ("min", (functions.Min, sympy.Min)),
    ("max", (functions.Max, sympy.Max)),
]


def margin(relation: Any) -> Any:
    """An integer expression that is at least 0 exactly where the relation holds."""
    if isinstance(relation, (sympy.And, sympy.Or)):
        combine = functions.Min if isinstance(relation, sympy.And) else functions.Max
        return combine(*map(margin, relation.args), evaluate=False)
    if isinstance(relation, (sympy.Eq, sympy.Ne)):
        gap = relation.lhs - relation.rhs
        distance = functions.Max(gap, -gap, evaluate=False)
        return -distance if isinstance(relation, sympy.Eq) else distance - 1
    if isinstance(relation, (sympy.Ge, sympy.Le)):
        return relation.gts - relation.lts
    if isinstance(relation, (sympy.Gt, sympy.Lt)):
        return relation.gts - relation.lts - 1
    raise InexpressibleError(f"the condition {relation} is not supported")


class SizeTable:
    """The symbols and size expressions of one capture."""

    def __init__(self, environment: Any, ranges: dict[sympy.Symbol, tuple[int, int]]) -> None:
        """`ranges` has every symbol that a call can give a value."""
        self.symbols: list[sympy.Symbol] = []
        self._environment = environment
        self._ranges = ranges
        self._operations: list[tuple[list[Any], dict[str, int]]] = []
        self._known: dict[Any, Size] = {}

    def encode(self, size: Any) -> Size:
        value = expression(size)
        if isinstance(value, (int, sympy.Integer)):
            if not INT64_MIN <= value <= INT64_MAX:
                raise InexpressibleError(f"{value} does not fit in 64 bits")
            return int(value)
        if value not in self._known:
            self._known[value] = self._encode_new(value)
        return self._known[value]

    def _encode_new(self, value: Any) -> Size:
        if value in self._ranges:
            self.symbols.append(value)
            return {"size": len(self.symbols) - 1}
        if isinstance(value, sympy.Pow) and value.exp.is_Integer and value.exp > 0:
            return self._fold("mul", [value.base] * int(value.exp))
        for name, kinds in _OPERATIONS:
            if isinstance(value, kinds):
                return self._fold(name, value.args)
        raise InexpressibleError(f"the size {value} is not supported")

    def _fold(self, name: str, operands: Any) -> Size:
        def apply(left: Size, right: Size) -> Size:
            reference: dict[str, int] = {}  # Numbered by finish(), after the last symbol.
            self._operations.append(([name, left, right], reference))
            return reference

        return functools.reduce(apply, [self.encode(operand) for operand in operands])

    def finish(self) -> dict[str, Any]:
        for number, (_, reference) in enumerate(self._operations, len(self.symbols)):
            reference["size"] = number
        symbols = []
        for symbol in self.symbols:
            low, high = self._ranges[symbol]
            example = _example(self._environment, symbol)
            symbols.append({"name": str(symbol), "low": low, "high": high, "example": example})
        return {"symbols": symbols, "sizes": [operation for operation, _ in self._operations]}
