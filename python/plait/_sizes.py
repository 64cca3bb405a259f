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


def symbol_range(environment: Any, symbol: Any) -> tuple[int, int]:
    bounds = environment.var_to_range.get(symbol) or environment.bound_sympy(symbol)
    return int(max(bounds.lower, INT64_MIN)), int(min(bounds.upper, INT64_MAX))


def _example(environment: Any, formula: Any) -> Any:
    """Its value in the traced call. A size that comes from data has none, and counts as small."""
    values = {}
    for symbol in formula.free_symbols:
        low, high = symbol_range(environment, symbol)
        values[symbol] = sympy.S(min(max(environment.backed_var_to_val.get(symbol, 2), low), high))
    return formula.xreplace(values)


def example_value(size: Any) -> int:
    value = expression(size)
    return value if isinstance(value, int) else int(_example(size.node.shape_env, value))


def layout_order(tensor: torch.Tensor) -> list[int]:
    """The dimensions from the outermost in memory to the innermost."""
    sizes = [example_value(size) for size in tensor.shape]
    strides = [example_value(stride) for stride in tensor.stride()]
    if 0 in sizes or 0 in strides:
        return list(range(tensor.dim()))
    return sorted(range(tensor.dim()), key=lambda d: (-strides[d], sizes[d] == 1))


def is_dense(tensor: torch.Tensor, order: list[int] | None = None) -> bool:
    """Whether it provably has no gaps or repeats, in some order of dimensions or in this one."""
    expected = 1
    for dim in reversed(layout_order(tensor) if order is None else order):
        size, stride = expression(tensor.shape[dim]), expression(tensor.stride(dim))
        if size != 1 and stride != expected and not _is_same_step(stride, expected):
            return 0 in map(expression, tensor.shape)
        expected *= size
    return True


def _is_same_step(stride: Any, count: Any) -> bool:
    """PyTorch takes a size that may be 0 as at least 1 when it works out strides."""
    gap = sympy.S(stride - count).replace(
        lambda e: isinstance(e, functions.Max) and len(e.args) == 2 and e.args[0] == 1,
        lambda e: e.args[1],
    )
    return bool(sympy.expand(gap) == 0)


def is_plain(tensor: torch.Tensor, order: list[int] | None = None) -> bool:
    """Whether it is dense and starts its storage, as Plait's outputs do."""
    return is_dense(tensor, order) and bool(expression(tensor.storage_offset()) == 0)


def _exact(real: Any) -> Any:
    """A float as a polynomial over integers, if computing it rounds nothing; otherwise NaN."""
    if isinstance(real, functions.ToFloat):
        return real.args[0]
    if isinstance(real, (sympy.Add, sympy.Mul)):
        return real.func(*map(_exact, real.args))
    if real.is_Float and sympy.Rational(real).q <= 1024:
        return sympy.Rational(real)
    return real if real.is_integer else sympy.nan


def _without_floats(rounded: Any) -> Any:
    """Rewrites a size such as `int(n * 1.5)` or `math.ceil(n / 4)` as a division of integers."""
    (real,) = rounded.args
    is_quotient = isinstance(real, (functions.IntTrueDiv, functions.FloatTrueDiv))
    value = _exact(real.args[0]) / _exact(real.args[1]) if is_quotient else _exact(real)
    if value.has(sympy.nan):
        return rounded
    top, bottom = sympy.fraction(sympy.together(value))
    down, up = functions.FloorDiv(top, bottom), -functions.FloorDiv(-top, bottom)
    if isinstance(rounded, functions.TruncToInt):
        return down if value.is_nonnegative else functions.Max(down, 0) + functions.Min(up, 0)
    return up if isinstance(rounded, functions.CeilToInt) else down


_ROUNDINGS = (functions.FloorToInt, functions.CeilToInt, functions.TruncToInt)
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

    def __init__(
        self,
        environment: Any,
        ranges: dict[sympy.Symbol, tuple[int, int]],
        takes_formulas: bool = False,
    ) -> None:
        """`ranges` has every symbol that a call can give a value. If it `takes_formulas`, a size
        that a capture cannot express becomes a symbol too, for the caller to compute."""
        self.symbols: list[Any] = []
        self._takes_formulas = takes_formulas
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
            return self._add_symbol(value)
        if isinstance(value, _ROUNDINGS) and (exact := _without_floats(value)) != value:
            return self.encode(exact)
        if isinstance(value, sympy.Pow) and value.exp.is_Integer and value.exp > 0:
            return self._fold("mul", [value.base] * int(value.exp))
        for name, kinds in _OPERATIONS:
            if isinstance(value, kinds):
                return self._fold(name, value.args)
        if self._takes_formulas and value.free_symbols <= self._ranges.keys():
            return self._add_symbol(value)
        raise InexpressibleError(f"the size {value} is not supported")

    def _add_symbol(self, value: Any) -> Size:
        self.symbols.append(value)
        return {"size": len(self.symbols) - 1}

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
            low, high = self._ranges.get(symbol) or symbol_range(self._environment, symbol)
            example = min(max(int(_example(self._environment, symbol)), low), high)
            symbols.append({"name": str(symbol), "low": low, "high": high, "example": example})
        return {"symbols": symbols, "sizes": [operation for operation, _ in self._operations]}
