"""A file that an earlier release wrote must keep giving the same results."""

from pathlib import Path

import torch
import torch.nn.functional as F
from support import assert_same
from torch import nn

import plait

VERSION_1 = Path(__file__).parents[1] / "graph" / "capture" / "version_1.plait"


class Version1(nn.Module):
    """What that file holds, with a dynamic batch: an op of each family, and state."""

    def __init__(self):
        super().__init__()
        self.scale = nn.Parameter(torch.arange(1.0, 5.0))
        self.taps = nn.Parameter(torch.linspace(-1, 1, 36).reshape(4, 1, 3, 3))
        self.register_buffer("calls", torch.zeros(()))

    def forward(self, image, ids):
        self.calls += 1
        x = F.max_pool2d(F.conv2d(image, self.taps, self.scale, padding=1).relu(), 2)
        x = F.layer_norm(F.pad(x, (1, 0)), (4,), self.scale)
        x = F.scaled_dot_product_attention(x, x, x, is_causal=True)
        x = torch.cat([x[:, :, 1:].sum(2), x[:, :, 0]], 1) @ self.taps.view(9, 4).t()
        return {"rows": x[:, ids].softmax(-1), "count": torch.arange(3) + self.calls}


def test_version_1():
    loaded, model = plait.load(VERSION_1), Version1()
    for batch in (1, 3):
        image, ids = torch.randn(batch, 1, 6, 6), torch.tensor([7, -2])
        assert_same(loaded(image, ids=ids), model(image, ids))
