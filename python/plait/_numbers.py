"""Floats and bools that are computed from sizes, such as `1 / math.sqrt(n)`.

A capture holds each as a 0-d tensor. `torch.compile` has Python compute it, and a model file has
the formula as ATen ops.
"""

import functools
from collections.abc import Callable
from typing import Any

import sympy
import torch
from torch.utils._sympy import functions

from plait._sizes import InexpressibleError, SizeTable, margin

AddNode = Callable[[str, Any, list[Any]], int]

_REAL, _BOOL = {"dtype": "float64", "shape": []}, {"dtype": "bool", "shape": []}
# Each op, its second operand and its other arguments.
_BINARY: list[tuple[Any, str, str, dict[str, int]]] = [
    (sympy.Add, "add.Tensor", "other", {"alpha": 1}),
    (sympy.Mul, "mul.Tensor", "other", {}),
    ((functions.FloatTrueDiv, functions.IntTrueDiv), "div.Tensor", "other", {}),
    ((functions.FloatPow, sympy.Pow), "pow.Tensor_Tensor", "exponent", {}),
    (functions.Min, "minimum.default", "other", {}),
    (functions.Max, "maximum.default", "other", {}),
]
_UNARY = {"Abs": "abs", "TruncToFloat": "trunc"}


def dtype_name(number: torch.SymFloat | torch.SymBool) -> Any:
    return (_BOOL if isinstance(number, torch.SymBool) else _REAL)["dtype"]


def compute(formula: Any, sizes: SizeTable, add_node: AddNode) -> Any:
    """Adds the nodes that a formula needs, and returns it as an op's argument."""

    def add(op: str, arguments: dict[str, Any], result: Any = _REAL) -> dict[str, int]:
        return {"tensor": add_node(f"aten.{op}", arguments, [result])}

    def real(part: Any) -> dict[str, int]:
        if isinstance(part, functions.ToFloat):
            return real(part.args[0])
        if part.is_number or part.is_integer:
            value = float(part) if part.is_number else sizes.encode(part)
            return add("scalar_tensor.default", {"s": value})
        for kinds, op, second, others in _BINARY:
            if isinstance(part, kinds):
                return functools.reduce(
                    lambda a, b: add(op, {"self": a, second: b, **others}),
                    map(real, part.args),
                )
        name = getattr(part, "_torch_handler_name", None) or _UNARY.get(type(part).__name__)
        if name is None or len(part.args) != 1:
            raise InexpressibleError(f"the number {part} is not supported")
        return add(f"{name}.default", {"self": real(part.args[0])})

    is_real = isinstance(formula, sympy.Expr)
    if not formula.free_symbols:
        return float(formula) if is_real else bool(formula)
    if is_real:
        return {"number": real(formula)["tensor"]}
    holds = add("ge.Scalar", {"self": real(margin(formula)), "other": 0}, _BOOL)
    return {"number": holds["tensor"]}
