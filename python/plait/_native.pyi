from collections.abc import Callable, Mapping
from typing import Any, NewType, TypeAlias

Model = NewType("Model", object)
_Sizes: TypeAlias = tuple[int, ...]
_Tensor: TypeAlias = tuple[int, int, _Sizes, _Sizes]
_Settings: TypeAlias = list[tuple[str, str]]

VERSION: str
DTYPES: tuple[str, ...]
OPERATORS: frozenset[str]
MAX_DIMS: int
UNWATCHED: int

class Error(RuntimeError): ...
class RankError(Error): ...

def option(settings: _Settings, key: str, /) -> str: ...
def stats() -> dict[str, Any]: ...
def segment(captured: bytes, strict: bool, /) -> tuple[int, ...]: ...
def save(captured: bytes, weights: list[_Tensor], path: bytes, /) -> None: ...
def create(captured: bytes, settings: _Settings, /) -> Model: ...
def load(path: bytes, settings: _Settings, /) -> Model: ...
def signature(model: Model, /) -> bytes: ...
def invalidate(model: Model, /) -> None: ...
def set_weights(model: Model, weights: list[tuple[_Tensor, int, int]], /) -> None:
    """Each comes with its identity and its epoch."""

def forget_weight(identity: int, /) -> None: ...
def share_openmp(path: bytes, /) -> bool: ...
def prefer_huge_pages(address: int, count: int, /) -> None: ...
def caller(
    model: Model,
    dtype_codes: Mapping[Any, int],
    address_of: Callable[[Any], int] | None,
    plan_output: Callable[[int, _Sizes, _Sizes], tuple[Callable[..., Any], tuple[Any, ...]]],
    weights: Any,
    /,
) -> Callable[..., tuple[Any, ...]]:
    """Returns a function from the inputs, scalars and weights, in one row, to new outputs.

    An input is an array or a tensor, and `address_of` is for tensors. `plan_output` takes a dtype,
    a shape and strides, and gives a function and the arguments with which that allocates such an
    output. `weights` is a WeightBinding, or None if the model has its own. The garbage collector
    cannot see into the function, so none of these may refer to it.
    """
