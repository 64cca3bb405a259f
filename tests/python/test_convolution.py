"""Convolution, plain and transposed, forward and backward, over its settings."""

import itertools
import random

import pytest
import torch
import torch.nn.functional as F
from gradients import Layers, check_layers
from support import assert_same, captures, check, compiled, growth
from torch import nn

PLAIN = {1: nn.Conv1d, 2: nn.Conv2d, 3: nn.Conv3d}
TRANSPOSED = {1: nn.ConvTranspose1d, 2: nn.ConvTranspose2d, 3: nn.ConvTranspose3d}
# Input channels, output channels and groups: dense, grouped, depthwise, and with a multiplier.
CHANNELS = [(3, 5, 1), (4, 6, 2), (3, 3, 3), (2, 6, 2)]
both_kinds = pytest.mark.parametrize("kinds", [PLAIN, TRANSPOSED], ids=["plain", "transposed"])


def case(kinds, axes, channels, choice):
    """Each axis is a kernel size, a stride, a padding and a dilation."""
    inputs, outputs, groups = channels
    kernel, stride, padding, dilation = zip(*axes, strict=True)
    settings = {"dilation": dilation, "groups": groups, "bias": choice.random() < 0.5}
    sizes = [d * (k - 1) + 1 + choice.randrange(4) for k, _, _, d in axes]
    if kinds is TRANSPOSED:
        settings["output_padding"] = [choice.randrange(max(s, d)) for _, s, _, d in axes]
        sizes = [2 * p + 1 + choice.randrange(3) for _, _, p, _ in axes]
    layer = kinds[len(axes)](inputs, outputs, kernel, stride, padding, **settings)
    return layer, torch.randn(choice.randint(1, 3), inputs, *sizes)


@both_kinds
def test_every_stride_padding_dilation_and_grouping(kinds):
    choice = random.Random(0)
    settings = itertools.product([1, 2, 3], [0, 1, 3], [1, 2], CHANNELS)
    check_layers(
        [case(kinds, [(choice.randint(1, 5), *axis)], groups, choice) for *axis, groups in settings]
    )


@both_kinds
@pytest.mark.parametrize(("rank", "count"), [(2, 16), (3, 4)])
def test_axes_with_different_settings(kinds, rank, count):
    choice = random.Random(rank)
    axes = list(itertools.product([1, 2, 3, 4], [1, 2, 3, 4], [0, 1, 2], [1, 1, 2, 3]))
    check_layers(
        [case(kinds, choice.sample(axes, rank), CHANNELS[i % 4], choice) for i in range(count)]
    )


def usual_layers():
    return [
        nn.Conv2d(20, 24, 3, 2, 1),
        nn.Conv2d(20, 20, 3, 2, 1, groups=20),
        nn.ConvTranspose2d(20, 17, 4, 2, 1),
        nn.ConvTranspose2d(20, 16, 3, 2, 1, output_padding=1),
    ]


def test_dynamic_sizes_need_one_capture():
    layers = Layers(usual_layers(), dynamic=True)
    with growth(captures) as captured:
        for batch, height, width in [(2, 9, 12), (3, 18, 7)]:
            layers.check([(torch.randn(batch, 20, height, width),)] * 4)
    assert captured() == 1


def test_a_kernel_and_a_stride_that_are_arguments_of_a_dynamic_function():
    layers = Layers([F.conv2d, F.conv_transpose2d], dynamic=True)
    for kernel, stride in [(3, 2), (4, 3)]:
        layers.check(
            [(torch.randn(2, 5, 9, 8), torch.randn(5, 5, kernel, kernel), None, stride)] * 2
        )


@pytest.mark.parametrize(
    ("dtype", "bound"), [(torch.float64, 1e-13), (torch.bfloat16, 2**-8)], ids=str
)
def test_other_float_types_and_channels_last(dtype, bound):
    x = torch.randn(2, 20, 7, 6, dtype=dtype).contiguous(memory_format=torch.channels_last)
    check_layers([(layer.to(dtype), x) for layer in usual_layers()], bound)


def test_an_empty_batch():
    check_layers([(layer, torch.randn(0, 20, 5, 5)) for layer in usual_layers()])


def test_two_ranks_sum_the_weight_gradients():
    cases = [(layer, torch.randn(3, 20, 6, 5)) for layer in usual_layers()]
    check_layers(cases, ranks=2, strategy="data")


def test_integers():
    def convolutions(x, weight):
        return F.conv2d(x, weight, None, 2, 1, groups=2), F.conv_transpose2d(x, weight, None, 2, 1)

    check(convolutions, torch.randint(-9, 9, (2, 4, 5, 6)), torch.randint(-9, 9, (4, 2, 3, 3)))


def test_an_infinity_reaches_only_the_outputs_that_it_has_a_tap_for():
    x = torch.ones(1, 1, 4, 4)
    x[0, 0, 1, 2] = torch.inf
    result = compiled(lambda x, w: F.conv_transpose2d(x, w, stride=2))(x, torch.ones(1, 1, 3, 3))
    reached = torch.zeros(1, 1, 9, 9, dtype=torch.bool)
    reached[..., 2:5, 4:7] = True
    assert_same(result.isposinf(), reached)
    assert not result.isnan().any()
