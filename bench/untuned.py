"""Models and shapes beyond the suite, which show whether the speed is general.

They come in tens, and have random weights.
"""

from collections.abc import Callable
from typing import Any

import timm
import torch
import torchvision
import transformers
from torch import Tensor, nn

Inputs = dict[str, Tensor]
Builder = Callable[[], tuple[nn.Module, Inputs]]


def settled(module: nn.Module, x: Tensor) -> nn.Module:
    """Without true statistics in its batch norms, or with weights of zero, values would vanish."""
    for weight in module.parameters():
        if not weight.any():
            nn.init.normal_(weight, std=0.1)
    torch.optim.swa_utils.update_bn([torch.cat([x, torch.randn_like(x)])], module)
    return module


def on_images(make: Callable[[], nn.Module], *shape: int) -> Builder:
    def build() -> tuple[nn.Module, Inputs]:
        x = torch.randn(shape)
        return settled(make(), x), {"x": x}

    return build


def from_timm(name: str, batch: int, side: int) -> Builder:
    return on_images(lambda: timm.create_model(name), batch, 3, side, side)


def from_torchvision(name: str, *shape: int, **settings: Any) -> Builder:
    return on_images(lambda: torchvision.models.get_model(name, **settings), *shape)


def from_transformers(kind: str, shapes: dict[str, tuple[int, ...]], **settings: Any) -> Builder:
    def build() -> tuple[nn.Module, Inputs]:
        config = transformers.AutoConfig.for_model(kind, use_cache=False, **settings)
        inputs = {
            name: torch.randint(3, 1000, shape) if name.endswith("_ids") else torch.randn(shape)
            for name, shape in shapes.items()
        }
        return transformers.AutoModel.from_config(config), inputs

    return build


def text(kind: str, batch: int, length: int, **settings: Any) -> Builder:
    return from_transformers(kind, {"input_ids": (batch, length)}, **settings)


def convolutions(inputs: int, outputs: int) -> nn.Module:
    first, second = (nn.Conv2d(width, outputs, 3, padding=1) for width in (inputs, outputs))
    return nn.Sequential(first, nn.GroupNorm(4, outputs), nn.SiLU(), second, nn.SiLU())


class UNet(nn.Module):
    def __init__(self, widths: tuple[int, ...] = (16, 32, 64, 128)) -> None:
        super().__init__()
        self.down = nn.ModuleList(map(convolutions, (3, *widths), widths))
        self.up = nn.ModuleList(nn.ConvTranspose2d(2 * w, w, 2, 2) for w in widths[-2::-1])
        self.join = nn.ModuleList(convolutions(2 * w, w) for w in widths[-2::-1])
        self.head = nn.Conv2d(widths[0], 2, 1)

    def forward(self, x: Tensor) -> Tensor:
        skipped = [self.down[0](x)]
        for down in self.down[1:]:
            skipped.append(down(nn.functional.max_pool2d(skipped[-1], 2)))
        x = skipped.pop()
        for up, join in zip(self.up, self.join, strict=True):
            x = join(torch.cat([skipped.pop(), up(x)], 1))
        return self.head(x)


class Recommender(nn.Module):
    """Bags of embeddings, their products in pairs, and a perceptron."""

    def __init__(self, tables: int = 8, width: int = 64) -> None:
        super().__init__()
        self.bags = nn.ModuleList(nn.EmbeddingBag(50000, width) for _ in range(tables))
        self.bottom = nn.Sequential(nn.Linear(13, 256), nn.ReLU(), nn.Linear(256, width))
        self.top = nn.Sequential(nn.Linear((tables + 1) ** 2, 256), nn.ReLU(), nn.Linear(256, 1))

    def forward(self, x: Tensor, ids: Tensor) -> Tensor:
        rows = torch.stack([self.bottom(x), *(bag(ids[i]) for i, bag in enumerate(self.bags))], 1)
        return self.top((rows @ rows.mT).flatten(1)).sigmoid()


def recommender(batch: int) -> Builder:
    return lambda: (
        Recommender(),
        {"x": torch.randn(batch, 13), "ids": torch.randint(50000, (8, batch, 20))},
    )


def enlarger() -> nn.Module:
    layers: list[nn.Module] = [nn.Conv2d(3, 24, 5, padding=2)]
    for _ in range(4):
        layers += [nn.PReLU(24), nn.Conv2d(24, 24, 3, padding=1)]
    return nn.Sequential(*layers, nn.Conv2d(24, 12, 3, padding=1), nn.PixelShuffle(2))


class Wrapped(nn.Module):
    """Names the input of a module that does not call it x."""

    def __init__(self, inner: nn.Module) -> None:
        super().__init__()
        self.inner = inner

    def forward(self, x: Tensor) -> Tensor:
        return self.inner(x)


def dilated() -> nn.Module:
    layers = (nn.Conv1d(48, 48, 3, padding=2**i, dilation=2**i) for i in range(8))
    return nn.Sequential(nn.Conv1d(1, 48, 7), *(x for layer in layers for x in (layer, nn.Tanh())))


SMALL = {"num_hidden_layers": 4, "hidden_size": 384, "num_attention_heads": 6}
DECODER = {**SMALL, "intermediate_size": 1024, "vocab_size": 8000, "pad_token_id": 0}

TENS: list[dict[str, Builder]] = [
    {
        "regnety-400mf": from_timm("regnety_004", 2, 224),
        "mobilevit-xs": from_timm("mobilevit_xs", 1, 256),
        "ghostnet": from_timm("ghostnet_100", 1, 224),
        "shufflenet-v2": from_torchvision("shufflenet_v2_x1_0", 4, 3, 224, 224),
        "unet": on_images(UNet, 1, 3, 192, 256),
        "recommender": recommender(256),
        "t5-small": from_transformers("t5", {"input_ids": (1, 60), "decoder_input_ids": (1, 20)}),
        "deberta-v2": text("deberta-v2", 2, 77, **DECODER, relative_attention=True),
        "wav2vec2": from_transformers(
            "wav2vec2", {"input_values": (1, 16000)}, **SMALL, intermediate_size=1536
        ),
        "gpt-neox": text("gpt_neox", 3, 200, **DECODER),
    },
    {
        "squeezenet": from_torchvision("squeezenet1_1", 1, 3, 227, 227),
        "googlenet": from_torchvision("googlenet", 1, 3, 224, 224, init_weights=False),
        "r3d-18": from_torchvision("r3d_18", 1, 3, 8, 56, 56),
        "poolformer-s12": from_timm("poolformer_s12", 1, 224),
        "mixer-s32": from_timm("mixer_s32_224", 2, 224),
        "levit-128s": from_timm("levit_128s", 1, 224),
        "enlarger": on_images(lambda: Wrapped(enlarger()), 1, 3, 180, 320),
        "dilated": on_images(lambda: Wrapped(dilated()), 2, 1, 8000),
        "albert": text("albert", 16, 9, **DECODER),
        "qwen3": text("qwen3", 1, 700, **DECODER, num_key_value_heads=2, head_dim=64),
    },
    {
        "mobilenet-v3": from_timm("mobilenetv3_small_100", 8, 160),
        "vgg-11": from_torchvision("vgg11", 1, 3, 96, 96),
        "xception": from_timm("legacy_xception", 1, 149),
        "res2net": from_timm("res2net50_14w_8s", 1, 160),
        "pvt-v2": from_timm("pvt_v2_b0", 1, 320),
        "edgenext": from_timm("edgenext_xx_small", 2, 256),
        "perceptron": on_images(lambda: Wrapped(torchvision.ops.MLP(100, [300, 300, 7])), 37, 100),
        "convbert": text("convbert", 1, 90, **DECODER, embedding_size=384),
        "bloom": text("bloom", 2, 50, n_layer=4, hidden_size=512, n_head=16, vocab_size=8000),
        "roformer": text("roformer", 5, 33, **DECODER),
    },
]
UNTUNED = {name: builder for ten in TENS for name, builder in ten.items()}
