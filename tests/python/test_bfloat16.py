"""bfloat16 models and autocast: sums are float32, and the weights stay narrow."""

import copy

import pytest
import torch
from support import compiled
from torch import nn

import plait


def network():
    return nn.Sequential(
        nn.Conv2d(3, 32, 5, 2, 2),
        nn.BatchNorm2d(32),
        nn.ReLU(),
        nn.Conv2d(32, 64, 3, padding=1, groups=2),
        nn.Conv2d(64, 64, 3, padding=1, groups=64),
        nn.Conv2d(64, 48, 1),
        nn.Flatten(2),
        nn.TransformerEncoderLayer(144, 4, 600, batch_first=True),
    ).eval()


def assert_no_further_than_eager(ours, eager, exact):
    """Two roundings of one computation differ by chance, by a few percent over many values."""
    assert ours.dtype == eager.dtype
    assert (ours - exact).norm() <= 1.05 * (eager - exact).norm()


@pytest.mark.parametrize("options", [{}, {"ranks": 2, "strategy": "tensor"}], ids=str)
def test_a_bfloat16_model_compiled_and_from_a_file(options, tmp_path):
    model, x = network().bfloat16(), torch.randn(4, 3, 24, 24).bfloat16()
    exact = copy.deepcopy(model).double()(x.double())
    plait.export(model, (x,), tmp_path / "model.plait")
    for form in (compiled(model, **options), plait.load(tmp_path / "model.plait", **options)):
        assert_no_further_than_eager(form(x), model(x), exact)


def test_autocast_follows_changed_weights():
    model, x = network(), torch.randn(4, 3, 24, 24)
    fast = compiled(model)
    for _ in range(2):
        exact = copy.deepcopy(model).double()(x.double())
        with torch.autocast("cpu"):
            assert_no_further_than_eager(fast(x), model(x), exact)
        model[0].weight.neg_()
