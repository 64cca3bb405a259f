"""What the runners of PyTorch's test databases, op_db and module_db, share."""

import copy
import gc
import multiprocessing
import multiprocessing.connection
from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass, field

import torch
from support import kernels_run
from torch.testing._comparison import default_tolerances
from torch.testing._internal.common_device_type import precisionOverride, toleranceOverride
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only

import plait


class RoundingError(AssertionError):
    """A miss of the tolerance, by a result that is within 1e-4 of the largest in float64. It is no
    pass, but is reported apart from a wrong result."""


def copy_of(tree):
    """A copy whose tensors keep their strides and offsets, and overlap as the originals do."""
    shared = {}

    def copy_tensor(tensor):
        if tensor.layout != torch.strided:
            return tensor.clone()
        return copy.deepcopy(tensor.detach(), shared)

    return tree_map_only(torch.Tensor, copy_tensor, tree)


def in_float64(tree):
    def widen(leaf):
        if isinstance(leaf, torch.dtype):
            return torch.float64 if leaf.is_floating_point else leaf
        is_float = isinstance(leaf, torch.Tensor) and leaf.is_floating_point()
        return leaf.double() if is_float else leaf

    return tree_map(widen, copy_of(tree))


def tolerance(entry, dtype):
    """(rtol, atol): PyTorch's defaults, or what the database itself grants this entry."""
    rtol, atol = default_tolerances(dtype)
    for info in entry.decorators:
        devices = getattr(info, "device_type", None) or "cpu"
        if "cpu" not in devices or not getattr(info, "active_if", True):
            continue
        for decorator in getattr(info, "decorators", [info]):
            if isinstance(decorator, toleranceOverride) and dtype in decorator.d:
                granted = decorator.d[dtype]
                rtol, atol = max(rtol, granted.rtol), max(atol, granted.atol)
            elif isinstance(decorator, precisionOverride):
                atol = max(atol, decorator.d.get(dtype, 0))
    return rtol, atol


def _layout(tensor):
    """A stride means nothing where there is no second element to step to."""
    if tensor.layout != torch.strided or tensor.numel() == 0:
        return tensor.dtype, tuple(tensor.shape), tensor.layout
    strides = [s if n > 1 else None for n, s in zip(tensor.shape, tensor.stride(), strict=True)]
    return tensor.dtype, tuple(tensor.shape), strides


def assert_same_layouts(actual, expected):
    """The same dtypes, shapes and strides."""
    got, wanted = (tree_leaves(tree_map_only(torch.Tensor, _layout, x)) for x in (actual, expected))
    assert got == wanted, f"the layouts are {got}, and eager's are {wanted}"


def _is_as_exact(got, wanted, exact, rtol, atol):
    """Whether it is within tolerance of the float64 result, or misses that by less than eager."""
    if not got.is_floating_point() or got.layout != torch.strided or exact.shape != got.shape:
        return False

    def worst_miss(values):
        is_close = torch.isclose(values, exact.to(values.dtype), rtol, atol, equal_nan=True)
        is_judged = ~is_close & (wanted.isfinite() | differs)
        in_tolerances = (values.double() - exact).abs() / (atol + rtol * exact.abs())
        return in_tolerances.nan_to_num(torch.inf, torch.inf).where(is_judged, 0).max()

    differs = ~torch.isclose(got, wanted, rtol, atol, equal_nan=True)
    return bool(worst_miss(got) < torch.inf and worst_miss(got) <= worst_miss(wanted))


def assert_same_values(entry, actual, expected, reference):
    """`reference()` computes `expected` in float64. It is only called if there is a difference."""
    misses = []
    for index, (got, wanted) in enumerate(zip(*map(tree_leaves, (actual, expected)), strict=True)):
        if not isinstance(wanted, torch.Tensor):
            continue
        rtol, atol = tolerance(entry, wanted.dtype)
        try:
            torch.testing.assert_close(got, wanted, rtol=rtol, atol=atol, equal_nan=True)
        except AssertionError:
            exact = tree_leaves(reference())[index]
            if _is_as_exact(got, wanted, exact, rtol, atol):
                continue
            if got.dtype != torch.float32 or got.layout != torch.strided:
                raise
            ours, theirs, largest = (x.abs().max() for x in (got - exact, wanted - exact, exact))
            if not ours <= 1e-4 * largest:
                raise
            misses.append(f"{ours:.1e} from float64, and eager {theirs:.1e}, in {largest:.3g}")
    if misses:
        raise RoundingError(misses[0])


@dataclass
class Work:
    """Who did the work of some compiled calls."""

    kernels: int = 0
    fallbacks: Counter = field(default_factory=Counter)


def _runs_by_pytorch():
    stats = plait.stats()
    return Counter(stats["fallback_ops"]) + Counter(stats["break_ops"])


@contextmanager
def watch():
    """Yields a Work, which is filled in when the block ends."""
    work, kernels, fallbacks = Work(), kernels_run(), _runs_by_pytorch()
    yield work
    work.kernels = kernels_run() - kernels
    work.fallbacks = _runs_by_pytorch() - fallbacks


def _answer(sender, function, item):
    torch.set_num_threads(1)  # Or autograd's threads would race to rebuild the pool after the fork.
    sender.send(function(item))


def isolated(function, items, jobs):
    """Yields (item, function(item)) as each is ready. Each call has a process of its own, and the
    result is None if that dies."""
    torch.set_num_threads(1)  # OpenMP's threads do not survive a fork.
    # Children inherit all that a first compilation imports and builds.
    torch.compile(lambda x: x[1:] + 1, backend="plait")(torch.ones(3))
    gc.freeze()
    context = multiprocessing.get_context("fork")
    waiting, running = list(reversed(items)), {}
    while waiting or running:
        while waiting and len(running) < jobs:
            item = waiting.pop()
            receiver, sender = context.Pipe(duplex=False)
            child = context.Process(target=_answer, args=(sender, function, item))
            child.start()
            sender.close()
            running[receiver] = item, child
        for receiver in multiprocessing.connection.wait(running):
            item, child = running.pop(receiver)
            try:
                result = receiver.recv()
            except EOFError:
                result = None
            child.join()
            yield item, result
    gc.unfreeze()
