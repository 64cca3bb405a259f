"""The cases of the operator sweep. Each is a function, and the inputs that it is timed on."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

# A maker gives one input at a size: 1 is small, and LARGE is large.
Maker = Callable[[int], Any]
LARGE = 32


@dataclass(frozen=True)
class Case:
    function: Callable[..., Any]
    makers: tuple[Maker, ...]
    backward: bool = False
    is_random: bool = False


def case(function: Callable[..., Any], *makers: Maker, **flags: bool) -> Case:
    return Case(function, makers, **flags)


def trained(function: Callable[..., Any], *makers: Maker) -> Case:
    """Timed with the gradients of all its float inputs."""
    return Case(function, makers, backward=True)


def drawn(function: Callable[..., Any], *makers: Maker) -> Case:
    return Case(function, makers, is_random=True)


def by_name(library: Any, names: str, maker: Maker) -> dict[str, Case]:
    return {name: case(getattr(library, name), maker) for name in names.split()}


def normal(*shape: int) -> Maker:
    """A negative length grows with the size."""
    return lambda size: torch.randn([-n * size if n < 0 else n for n in shape])


def then(maker: Maker, change: Callable[[Tensor], Tensor]) -> Maker:
    return lambda size: change(maker(size))


def below(limit: int, *shape: int) -> Maker:
    """Indices. A negative limit grows too."""
    return lambda size: torch.randint(
        -limit * size if limit < 0 else limit, normal(*shape)(size).shape
    )


def weight(*shape: int) -> Maker:
    return then(normal(*shape), lambda x: nn.Parameter(x / x[0].numel() ** 0.5))


def layer(kind: Callable[..., nn.Module], *args: Any, **kwargs: Any) -> Maker:
    return lambda _: kind(*args, **kwargs)


def apply(module: Callable[..., Any], *inputs: Tensor) -> Any:
    return module(*inputs)


def recur(module: nn.Module, x: Tensor) -> Any:
    return module(x)[0]


def channels_last(x: Tensor) -> Tensor:
    return x.contiguous(memory_format=torch.channels_last)


def typed(dtype: torch.dtype) -> Maker:
    return then(MATRIX, lambda x: (x * 20).to(dtype))


def resize(mode: str, scale: float, **kwargs: Any) -> Callable[[Tensor], Tensor]:
    return partial(F.interpolate, scale_factor=scale, mode=mode, **kwargs)


MATRIX = normal(-64, -128)
UNIT = then(MATRIX, torch.sigmoid)
MASK = then(MATRIX, lambda x: x > 0)
ROW = normal(-128)
IMAGES = normal(-1, 64, -3, 48)
PIXELS = then(IMAGES, channels_last)
PHOTOS = normal(2, 3, -32, -32)
VOLUMES = normal(2, 16, -2, -2, 32)
SIGNALS = normal(-1, 64, -128)
HEADS = normal(2, 8, -32, 64)
STEPS = normal(-8, -2, 128)
SQUARE = normal(-64, -64)
ROWS = below(-64, -64)
COLUMNS = below(-128, -64, -128)
attend = F.scaled_dot_product_attention

FAMILIES: dict[str, dict[str, Case]] = {
    "arithmetic": {
        "add": case(torch.add, MATRIX, MATRIX),
        "chain": case(lambda x, y, row: (x * y + row).relu() / 3, MATRIX, MATRIX, ROW),
        "where": case(torch.where, MASK, MATRIX, MATRIX),
        "compare": case(torch.lt, MATRIX, MATRIX),
        "remainder": case(torch.remainder, MATRIX, UNIT),
        "round": case(torch.round, MATRIX),
        "float64": case(torch.maximum, typed(torch.float64), typed(torch.float64)),
        "bfloat16": case(torch.mul, typed(torch.bfloat16), typed(torch.bfloat16)),
        "float16": case(torch.mul, typed(torch.float16), typed(torch.float16)),
        "int64": case(torch.mul, typed(torch.int64), typed(torch.int64)),
        "uint8": case(torch.add, typed(torch.uint8), typed(torch.uint8)),
        "bool": case(torch.logical_and, MASK, MASK),
        "integer division": case(lambda x: x // 7, typed(torch.int32)),
        "shift": case(lambda x: x >> 2, typed(torch.int32)),
        "cast": case(lambda x: x.float(), typed(torch.uint8)),
    },
    "functions": {
        **by_name(torch, "exp log sqrt sin atan tanh erf sigmoid", UNIT),
        **by_name(torch, "lgamma erfinv digamma i0", UNIT),
        "pow": case(torch.pow, UNIT, MATRIX),
        "float64 exp": case(torch.exp, then(MATRIX, Tensor.double)),
    },
    "activations": {
        **by_name(F, "relu gelu silu mish elu softplus", MATRIX),
        "gelu backward": trained(F.gelu, MATRIX),
    },
    "reductions": {
        "sum": case(torch.sum, UNIT),
        "sum of rows": case(lambda x: x.sum(1), MATRIX),
        "sum of columns": case(lambda x: x.sum(0), MATRIX),
        "sum of short rows": case(lambda x: x.view(-1, 4).sum(1), MATRIX),
        "mean of channels": case(lambda x: x.mean((0, 2, 3)), IMAGES),
        "amax": case(lambda x: x.amax(1), MATRIX),
        "argmax of rows": case(lambda x: x.argmax(1), MATRIX),
        "max of columns": case(lambda x: x.max(0), MATRIX),
        "var": case(lambda x: x.var(1), MATRIX),
        "norm": case(lambda x: x.norm(dim=1), MATRIX),
        "all": case(lambda x: x.all(1), then(MATRIX, lambda x: x < 9)),
        "logsumexp": case(lambda x: x.logsumexp(1), MATRIX),
        "cdist": case(partial(torch.cdist, p=1), normal(-64, 64), normal(-64, 64)),
    },
    "scans": {
        "cumsum of rows": case(lambda x: x.cumsum(1), UNIT),
        "cumsum of columns": case(lambda x: x.cumsum(0), UNIT),
        "cumprod": case(lambda x: x.cumprod(1), then(MATRIX, lambda x: 1 + x / 100)),
        "cummax": case(lambda x: x.cummax(1), MATRIX),
        "logcumsumexp": case(lambda x: x.logcumsumexp(1), MATRIX),
    },
    "norms": {
        "softmax": case(lambda x: x.softmax(1), MATRIX),
        "softmax of channels": case(lambda x: x.softmax(1), IMAGES),
        "log_softmax": case(lambda x: x.log_softmax(1), MATRIX),
        "layer": case(apply, layer(nn.LayerNorm, 768), normal(-128, 768)),
        "rms": case(apply, layer(nn.RMSNorm, 768), normal(-128, 768)),
        "group": case(apply, layer(nn.GroupNorm, 8, 64), IMAGES),
        "batch": case(apply, layer(nn.BatchNorm2d, 64), IMAGES),
        "softmax backward": trained(lambda x: x.softmax(1), MATRIX),
        "layer backward": trained(apply, layer(nn.LayerNorm, 768), normal(-128, 768)),
        "group backward": trained(apply, layer(nn.GroupNorm, 8, 64), IMAGES),
        "batch backward": trained(apply, layer(nn.BatchNorm2d, 64), PIXELS),
    },
    "layout": {
        "transpose": case(lambda x: x.t().contiguous(), MATRIX),
        "to channels last": case(channels_last, IMAGES),
        "from channels last": case(Tensor.contiguous, then(normal(1, 2, -40, -60), channels_last)),
        "cat": case(lambda x, y: torch.cat([x, y], 1), MATRIX, MATRIX),
        "stack": case(lambda x, y: torch.stack([x, y], -1), MATRIX, MATRIX),
        "every other": case(lambda x: x[:, ::2] + 1, MATRIX),
        "flip": case(lambda x: x.flip(1), MATRIX),
        "roll": case(lambda x: x.roll(5, 1), MATRIX),
        "repeat": case(lambda x: x.repeat(2, 2), SQUARE),
        "triu": case(torch.triu, MATRIX),
        "pixel shuffle": case(lambda x: F.pixel_shuffle(x, 2), IMAGES),
        "constant pad": case(lambda x: F.pad(x, [1, 1, 1, 1]), IMAGES),
        "reflection pad": case(lambda x: F.pad(x, [2, 2, 2, 2], "reflect"), IMAGES),
        "unfold": case(lambda x: F.unfold(x, 3), PHOTOS),
    },
    "indexing": {
        "embedding": case(F.embedding, below(9000, -128), weight(9000, 768)),
        "rows": case(lambda x, i: x[i], MATRIX, ROWS),
        "columns": case(lambda x, i: x.index_select(1, i), MATRIX, ROWS),
        "gather": case(lambda x, i: x.gather(1, i), MATRIX, COLUMNS),
        "scatter_add": case(lambda x, i, y: x.scatter_add(1, i, y), MATRIX, COLUMNS, MATRIX),
        "index_add": case(lambda x, i, y: x.index_add(0, i, y), MATRIX, ROWS, MATRIX),
        "masked_scatter": case(torch.masked_scatter, MATRIX, MASK, MATRIX),
        "embedding backward": trained(F.embedding, below(4000, -128), weight(4000, 768)),
        "embedding bag": case(F.embedding_bag, below(9000, -64, 20), weight(9000, 128)),
    },
    "sorting": {
        "sort": case(lambda x: x.sort(stable=True), MATRIX),
        "sort one row": case(lambda x: x.flatten().sort(stable=True), SQUARE),
        "sort short rows": case(lambda x: x.view(-1, 16).sort(stable=True), MATRIX),
        "topk": case(lambda x: x.topk(10).values, MATRIX),
        "median": case(lambda x: x.median(1).values, MATRIX),
        "searchsorted": case(torch.searchsorted, then(ROW, torch.msort), MATRIX),
        "histc": case(lambda x: x.histc(64, -4, 4), MATRIX),
    },
    "random": {
        "rand": drawn(torch.rand_like, MATRIX),
        "randn": drawn(torch.randn_like, MATRIX),
        "dropout": drawn(F.dropout, MATRIX),
        "multinomial": drawn(lambda x: x.multinomial(1), UNIT),
    },
    "pooling": {
        "max": case(lambda x: F.max_pool2d(x, 3, 2, 1), IMAGES),
        "max, channels last": case(lambda x: F.max_pool2d(x, 3, 2, 1), PIXELS),
        "max 1-d": case(lambda x: F.max_pool1d(x, 2), SIGNALS),
        "average": case(lambda x: F.avg_pool2d(x, 2), IMAGES),
        "average 3-d": case(lambda x: F.avg_pool3d(x, 2), VOLUMES),
        "adaptive": case(lambda x: F.adaptive_avg_pool2d(x, 7), PIXELS),
        "max backward": trained(lambda x: F.max_pool2d(x, 3, 2, 1), PIXELS),
        "average backward": trained(lambda x: F.avg_pool2d(x, 3, 2, 1), IMAGES),
    },
    "resampling": {
        "nearest": case(resize("nearest", 2), PHOTOS),
        "bilinear": case(resize("bilinear", 2), PHOTOS),
        "bilinear, channels last": case(resize("bilinear", 1.5), PIXELS),
        "bicubic": case(resize("bicubic", 1.5), PHOTOS),
        "antialiased": case(resize("bilinear", 0.4, antialias=True), PHOTOS),
        "grid_sample": case(
            partial(F.grid_sample, align_corners=False),
            PHOTOS,
            then(normal(2, -32, -32, 2), torch.tanh),
        ),
        "bilinear backward": trained(resize("bilinear", 2), PHOTOS),
    },
    "losses": {
        "cross entropy": trained(F.cross_entropy, MATRIX, below(-128, -64)),
        "mse": trained(F.mse_loss, MATRIX, MATRIX),
        "binary": trained(F.binary_cross_entropy_with_logits, MATRIX, UNIT),
    },
    "products": {
        "linear": case(F.linear, normal(-32, 768), weight(768, 768)),
        "matmul": case(torch.matmul, SQUARE, SQUARE),
        "transposed": case(lambda x, y: x.t() @ y, MATRIX, SQUARE),
        "matrix by vector": case(torch.mv, MATRIX, ROW),
        "batches": case(torch.bmm, normal(-64, 24, 32), normal(-64, 32, 24)),
        "float64": case(torch.matmul, then(SQUARE, Tensor.double), then(SQUARE, Tensor.double)),
        "bfloat16": case(
            torch.matmul, then(SQUARE, Tensor.bfloat16), then(SQUARE, Tensor.bfloat16)
        ),
        "int64": case(torch.matmul, below(9, -16, -16), below(9, -16, -16)),
        "linear backward": trained(F.linear, normal(-32, 768), weight(768, 768)),
    },
    "convolution": {
        "1-d": case(apply, layer(nn.Conv1d, 64, 64, 5), SIGNALS),
        "2-d": case(apply, layer(nn.Conv2d, 64, 64, 3, padding=1), IMAGES),
        "3-d": case(apply, layer(nn.Conv3d, 16, 32, 3, padding=1), VOLUMES),
        "depthwise": case(apply, layer(nn.Conv2d, 64, 64, 3, padding=1, groups=64), PIXELS),
        "grouped": case(apply, layer(nn.Conv2d, 64, 64, 3, padding=1, groups=8), PIXELS),
        "transposed": case(apply, layer(nn.ConvTranspose2d, 64, 32, 4, 2, 1), PIXELS),
        "backward": trained(apply, layer(nn.Conv2d, 64, 64, 3, padding=1), PIXELS),
        "strided backward": trained(apply, layer(nn.Conv2d, 64, 128, 3, 2, 1), PIXELS),
        "depthwise backward": trained(apply, layer(nn.Conv2d, 64, 64, 3, groups=64), PIXELS),
    },
    "attention": {
        "plain": case(attend, HEADS, HEADS, HEADS),
        "causal": case(partial(attend, is_causal=True), HEADS, HEADS, HEADS),
        "one query": case(attend, normal(2, 8, 1, 64), *[normal(2, 8, -256, 64)] * 2),
        "backward": trained(attend, HEADS, HEADS, HEADS),
    },
    "recurrence": {
        "RNN": case(recur, layer(nn.RNN, 128, 256), STEPS),
        "GRU": case(recur, layer(nn.GRU, 128, 256), STEPS),
        "LSTM": case(recur, layer(nn.LSTM, 128, 256), STEPS),
        "LSTM backward": trained(recur, layer(nn.LSTM, 128, 256), STEPS),
    },
}
