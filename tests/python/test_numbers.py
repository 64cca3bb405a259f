"""Floats, bools and sizes that are computed from symbolic sizes."""

import math

import pytest
import torch
import torch.nn.functional as F
from support import Function, assert_same, captures, compiled, growth

import plait


def from_sizes(x):
    y = torch.cat([x, x])
    rows, columns = y.shape
    return [
        y / torch.sym_sqrt(columns),
        y * columns**-0.5 + rows / columns,
        y.half() * (1 / rows),
        y.long() * (rows / 7),
        y.long() > rows / 7,
        y.clamp(max=1 / columns),
        y.abs() ** (2 / rows),
        torch.full_like(y, 0.5 * rows + 1),
        y * (rows > 9),
        y[: math.ceil(rows / 3)] + 1,
        y[: torch.sym_int(rows * 0.75)] + 1,
        F.interpolate(y[None, None], scale_factor=1.5),
    ]


def only_python_computes(x):
    rows = x.shape[0]
    return x[: int(rows * 0.7)] + 1, x.new_ones(2**rows) * 2, x * round(math.sqrt(rows), 1)


def stepped(x):
    return x[:, :: x.shape[0]] + 1


INPUTS = [torch.linspace(-3, 3, a * b).view(a, b) for a, b in ((5, 23), (6, 29), (4, 31))]


@pytest.mark.parametrize("function", [from_sizes, only_python_computes, stepped])
def test_one_capture_serves_every_size(function):
    fast = compiled(function, dynamic=True)
    with growth(captures) as captured:
        for x in INPUTS:
            assert_same(fast(x), function(x))
    assert captured() == 1


@pytest.mark.parametrize("function", [from_sizes, stepped])
def test_a_model_file_computes_them(function, tmp_path):
    sizes = torch.export.ShapesCollection()
    sizes[INPUTS[0]] = [torch.export.Dim.DYNAMIC] * 2
    plait.export(Function(function), INPUTS[0], tmp_path / "m.plait", dynamic_shapes=sizes)
    for x in INPUTS:
        assert_same(plait.load(tmp_path / "m.plait")(x), function(x))
