"""One program with a data-dependent branch, and so with graph breaks and resumed frames."""

import pytest
import torch
from database import assert_same_layouts
from support import assert_same, captures, growth
from torch import nn

import plait


def program(x, y, log, scale):
    log.add_(x.detach())
    mixed = (x * scale + y).sin()
    if x.sum() > 0:
        return mixed.cos() * y, mixed.sum()
    return mixed.exp() - log, mixed.square().sum()


class Program(nn.Module):
    def __init__(self):
        super().__init__()
        self.scale = nn.Parameter(torch.tensor(1.5))

    def forward(self, x, y, log):
        return program(x, y, log, self.scale)


# Each makes x, y and the tensor that changes, from three of shape [n, 4, 5, n + 3].
def overlapping(a, b, c):
    return a[:-1], a[1:], c[1:]


def changed_under_an_alias(a, b, c):
    shared = b.detach()
    return a[:-1], shared[1:], shared[:-1]


INPUTS = {
    "plain": lambda *given: given,
    "views": lambda a, b, c: (
        a[1:, :, ::2],
        b[:1, 2:3, 1:4].expand_as(a[1:, :, ::2]),
        c[1:, :, 2:],
    ),
    "transposed": lambda *given: [x.transpose(0, 3) for x in given],
    "overlapping": overlapping,
    "changed under an alias": changed_under_an_alias,
    "channels-last": lambda *given: [x.to(memory_format=torch.channels_last) for x in given],
    "empty": lambda *given: [x[:, :0] for x in given],
    "0-d": lambda *given: [x[0, 0, 0, 0] for x in given],
}


def run(function, model, arrange, size, sign):
    generator = torch.Generator().manual_seed(size)
    a, b, c = (torch.rand(size, 4, 5, size + 3, generator=generator) * sign for _ in range(3))
    leaves = [a.requires_grad_(torch.is_grad_enabled()), model.scale]
    results, gradients = function(*arrange(a, b, c)), ()
    if torch.is_grad_enabled():
        gradients = torch.autograd.grad(results[0].sum() + results[1], leaves)
    return results, (b, c), gradients


def check_program(form, dynamic, arrange):
    model = Program()
    eager = model if form == "module" else lambda *given: program(*given, model.scale)
    fast = torch.compile(eager, backend="plait", dynamic=dynamic, options={"strict": True})
    with growth(captures) as captured, growth("compiles") as compiles:
        for size, sign in ((3, 1), (3, -1), (7, 1), (7, -1))[: 4 if dynamic else 2]:
            actual, expected = (run(f, model, arrange, size, sign) for f in (fast, eager))
            assert_same(actual, expected, rtol=1e-5, atol=1e-5)
            assert_same_layouts(actual[0], expected[0])
    assert compiles() >= captured() >= 2


@pytest.mark.parametrize("inputs", INPUTS)
@pytest.mark.parametrize("gradients", [False, True], ids=["no_grad", "grad"])
@pytest.mark.parametrize("dynamic", [False, True], ids=["static", "dynamic"])
@pytest.mark.parametrize("form", ["function", "module"])
def test_it_matches_eager(form, dynamic, gradients, inputs):
    with torch.set_grad_enabled(gradients):
        check_program(form, dynamic, INPUTS[inputs])


@pytest.mark.parametrize("dynamic", [False, True], ids=["static", "dynamic"])
@pytest.mark.parametrize("form", ["function", "module"])
def test_under_inference_mode(form, dynamic):
    with torch.inference_mode():
        check_program(form, dynamic, INPUTS["views"])


@pytest.mark.parametrize("dynamic", [False, True], ids=["static", "dynamic"])
@pytest.mark.parametrize("form", ["function", "module"])
def test_inputs_that_were_made_under_inference_mode(form, dynamic):
    def arrange(a, b, c):
        with torch.inference_mode():
            a, b = a.clone(), b.clone()
        return a, b, c

    check_program(form, dynamic, arrange)


def test_on_two_ranks():
    model, options = Program(), {"strict": True, "ranks": 2, "strategy": "data"}
    fast = torch.compile(model, backend="plait", options=options)
    for sign in (1, -1):
        assert_same(*(run(f, model, INPUTS["plain"], 3, sign) for f in (fast, model)))
    assert len(plait.stats()["ranks"]) == 2
