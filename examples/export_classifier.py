"""Exports the small image classifier that `./dev demo` runs, with an input and PyTorch's output.

Its weights are random: the demo is about running a graph, not about what the graph has learned.
"""

from pathlib import Path

import numpy as np
import torch
from torch import nn

import plait

WIDTH = 64
CLASSES = 10


def halve(inputs: int, outputs: int) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, 3, stride=2, padding=1, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU())


class Classifier(nn.Module):
    """Two convolutions turn an image into tokens for two transformer layers."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Sequential(halve(3, WIDTH // 2), halve(WIDTH // 2, WIDTH))
        self.layers = nn.Sequential(*(self.layer() for _ in range(2)))
        self.head = nn.Linear(WIDTH, CLASSES)

    @staticmethod
    def layer() -> nn.Module:
        return nn.TransformerEncoderLayer(WIDTH, 2, 4 * WIDTH, activation="gelu", batch_first=True)

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        features = self.stem(images / 255)
        tokens = self.layers(features.flatten(2).transpose(1, 2))
        return self.head(tokens.mean(1))


def main() -> None:
    folder = Path(__file__).parent
    torch.manual_seed(0)
    model = Classifier().eval()
    # Each image is noise of its own brightness, so that no two have nearly the same logits.
    images = (torch.rand(8, 3, 64, 64) * torch.rand(8, 3, 1, 1) * 256).to(torch.uint8)

    batch = torch.export.Dim("batch")
    plait.export(model, (images,), folder / "classifier.plait", dynamic_shapes=({0: batch},))
    np.save(folder / "images.npy", images.numpy())
    with torch.no_grad():
        np.save(folder / "logits.npy", model(images).numpy())


if __name__ == "__main__":
    main()
