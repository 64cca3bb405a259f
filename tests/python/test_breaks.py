"""What cuts a program into segments: data-dependent sizes and branches, and missing ops."""

import warnings
from collections import Counter
from contextlib import contextmanager

import pytest
import torch
from support import Function, assert_same, compiled, growth, kernels_run, mlp
from torch import nn
from torch._higher_order_ops import map as map_rows
from torch._higher_order_ops import scan
from torch.profiler import profile

import plait


def fallbacks():
    return Counter(plait.stats()["fallback_ops"])


@contextmanager
def only_plait_computes(*ops):
    """Kernels run, nothing falls back, and PyTorch's profiler sees none of these ops."""
    with growth(kernels_run) as kernels, growth(fallbacks) as missed, profile() as seen:
        yield
    assert kernels() > 0 and not missed()
    assert not {event.name for event in seen.events()} & {f"aten::{op}" for op in ops}


def masked_twice(x):
    mask = x > 0
    return x.sin()[mask].cos() * x[mask]


def sliced_by_a_count(x):
    count = (x.sin() > 0).sum().item()
    torch._check(count >= 0)
    return x.flatten()[:count].cos(), torch.ones(count).cos()


DATA_DEPENDENT = {
    "nonzero": lambda x: (x.sin() > 0).nonzero().cos(),
    "mask": masked_twice,
    "mask of rows": lambda x: x[x.sin().sum(1) > 0].cos().sum(0),
    "masked_select": lambda x: x.sin().masked_select(x > 0).cos().sum(),
    "unique": lambda x: [y.cos() for y in (x.sin() * 3).long().unique(return_counts=True)],
    "repeat_interleave": lambda x: x.repeat_interleave((x[:, 0].sin() * 3).long().abs(), 0).cos(),
    "int item": lambda x: x.cos() * (x.sin() > 0).sum().item(),
    "float item": lambda x: x.cos() * (x.sin().max().item() / 2),
    "bool item": lambda x: x.cos() * (x.sin() > 0).any().item(),
    "count": sliced_by_a_count,
}


@pytest.mark.parametrize("fullgraph", [False, True])
@pytest.mark.parametrize("name", DATA_DEPENDENT)
def test_plait_runs_what_is_around_a_data_dependent_size(name, fullgraph):
    function = DATA_DEPENDENT[name]
    fast = torch.compile(function, backend="plait", fullgraph=fullgraph, options={"strict": True})
    for x in (torch.randn(4, 6), -torch.rand(4, 6), torch.randn(7, 5)):
        assert_same(fast(x), function(x))
    with only_plait_computes("sin", "cos"):
        fast(x)


def test_a_model_file_cannot_hold_a_break(tmp_path):
    with pytest.raises(plait.Error, match=r"aten\.index\.Tensor .*takes a size"):
        plait.export(Function(masked_twice), torch.randn(4, 6), tmp_path / "m.plait")


def test_gradients_through_a_mask():
    with torch.enable_grad():
        x = torch.randn(4, 6, requires_grad=True)
        results = compiled(masked_twice)(x), masked_twice(x)
        assert_same(*(torch.autograd.grad(y.sum(), x) for y in results))


class Branches(nn.Module):
    def __init__(self):
        super().__init__()
        self.left, self.right = mlp(), mlp()

    def forward(self, x):
        return torch.cond(x.sum() > 0, self.left, lambda x: self.right(x).sin(), (x * 2,)).cos()


@pytest.mark.parametrize("dynamic", [False, True])
def test_the_branches_of_a_cond_run_in_plait(dynamic):
    model, x = Branches(), torch.rand(3, 16)
    fast, breaks = compiled(model, dynamic), Counter(plait.stats()["break_ops"])
    for signed in (x, -x):
        assert_same(fast(signed), model(signed))
        model.right[0].weight.mul_(2)
    with only_plait_computes("sin", "cos", "addmm", "gelu"):
        fast(x), fast(-x)
    assert Counter(plait.stats()["break_ops"]) - breaks == {"cond": 4}


def test_gradients_through_a_cond():
    model, x = Branches(), torch.rand(3, 16)
    with torch.enable_grad():
        for signed, branch in ((x, model.left), (-x, model.right)):
            results = compiled(model)(signed), model(signed)
            assert_same(*(torch.autograd.grad(y.sum(), branch.parameters()) for y in results))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: torch.while_loop(lambda y: y.sum() < 99, lambda y: (y * 2 + y.sin(),), (x,)),
        lambda x: map_rows(lambda row: row.sin() * 2, x),
        lambda x: scan(lambda total, row: (total + row, total.sin()), x[0] * 2, x),
    ],
    ids=["while_loop", "map", "scan"],
)
def test_the_body_of_a_loop_runs_in_plait(function):
    fast, x = compiled(function), torch.rand(3, 5)
    assert_same(fast(x), function(x))
    with only_plait_computes("sin"):
        fast(x)


@torch.library.custom_op("plait_tests::double", mutates_args=())
def double(x: torch.Tensor) -> torch.Tensor:
    return x + x


@torch.library.custom_op("plait_tests::several", mutates_args=())
def several(x: torch.Tensor) -> tuple[torch.Tensor, list[torch.Tensor]]:
    return x + 1, [x + 2, x + 3]


@torch.library.custom_op("plait_tests::bump", mutates_args=("x",))
def bump(x: torch.Tensor) -> None:
    x.add_(1)


@torch.library.custom_op("plait_tests::in_branch", mutates_args=())
def in_branch(x: torch.Tensor) -> torch.Tensor:
    return x + x


double.register_fake(torch.empty_like)
in_branch.register_fake(torch.empty_like)
several.register_fake(lambda x: (x + 1, [x + 2, x + 3]))


def with_several(x):
    first, (second, third) = several(x.sin())
    return first.cos() + second.cos() * third


def with_bump(x):
    y = x.sin()
    bump(y[1:])
    return y.cos()


def with_branch(x):
    return torch.cond(x.sum() > 0, lambda y: in_branch(y.sin()).cos(), torch.cos, (x,))


MISSING = {
    "aten.linalg_matrix_exp.default": lambda x: torch.linalg.matrix_exp(x.sin()).cos(),
    "plait_tests.double.default": lambda x: double(x.sin()).cos(),
    "plait_tests.several.default": with_several,
    "plait_tests.bump.default": with_bump,
    "plait_tests.in_branch.default": with_branch,
}


@pytest.mark.parametrize("name", MISSING)
def test_a_missing_op_is_run_alone_named_once_and_counted(name):
    function, inputs = MISSING[name], [torch.rand(n, n) for n in (3, 4, 5)]
    fast = torch.compile(function, backend="plait", fullgraph=True)
    with (
        warnings.catch_warnings(record=True, action="always") as caught,
        growth(fallbacks) as missed,
    ):
        results = [fast(x) for x in inputs]
        with profile() as seen:
            fast(inputs[-1])
    assert_same(results, [function(x) for x in inputs])
    (message,) = [str(w.message) for w in caught if "Plait" in str(w.message)]
    assert name in message and "test_breaks.py:" in message
    assert missed() == {name: 4}
    assert not {event.name for event in seen.events()} & {"aten::sin", "aten::cos"}
    with pytest.raises(plait.Error, match=rf"{name} at test_breaks\.py:\d+"):
        compiled(function)(inputs[0])
