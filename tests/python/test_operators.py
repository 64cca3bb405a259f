"""Each family of ops against eager PyTorch. The cases of a family share one compiled graph."""

import pytest
import torch
import torch.nn.functional as F
from support import assert_same, compiled

inf, nan = float("inf"), float("nan")


def arithmetic(x, y):
    return {
        "add": torch.add(x, y, alpha=2) + 1.5,
        "sub": (2 - x) - y[0],
        "mul": x * y * 3,
        "div": x / y,
        "neg abs sign": (-x, x.abs(), x.sign()),
        "rounding": ((x * 4).floor(), (x * 4).ceil(), (x * 4).trunc(), (x * 4).round()),
        "extremes": (torch.maximum(x, y), torch.minimum(x, y)),
        "clamp": (x.clamp(-0.5, 0.5), x.clamp(min=y), x.clamp(max=0)),
        "where": (torch.where(x > y, x, 0.25), x.masked_fill(y < 0, -inf)),
        "powers": [x**n for n in (0, 1, 2, 3, -1, 0.5, -0.5)],
    }


def division(x, y):
    return {
        "floor": (x // y, x // 3),
        "trunc": torch.div(x, y, rounding_mode="trunc"),
        "remainder": (x % y, x % -3, 7 % y),
        "fmod": torch.fmod(x, y),
        "true": x / y,
    }


def transcendental(x, y):
    names = "exp expm1 log log1p log2 log10 sin cos tanh erf sqrt rsqrt reciprocal sigmoid"
    results = {name: getattr(torch, name)(x) for name in names.split()}
    return {**results, "tan": (x.tanh()).tan(), "pow": (x.abs() ** y, 2**x, x.abs() ** 1.7)}


def activations(x, y):
    names = "relu relu6 gelu silu elu selu leaky_relu hardtanh hardswish hardsigmoid softplus mish"
    results = {name: getattr(F, name)(x) for name in names.split()}
    return {**results, "tanh gelu": F.gelu(y, approximate="tanh")}


def comparisons(x, y):
    return {
        "tensors": (x == y, x != y, x < y, x <= y, x > y, x >= y),
        "numbers": (x == 1, x != 1, x < 0.3, x <= 1, x > 0.3, x >= 1),
        "mixed": (x < y.long(), x.int() > y[0, 0].double()),
        "classes": (x.isnan(), x.isinf(), x.isfinite()),
        "logic": (x.logical_and(y), x.logical_or(y), x.logical_xor(y), x.logical_not()),
        "bools": ((x > 0) + (y > 0), (x > 0) * (y > 0), ~(x > 0)),
    }


def bits(x, y):
    return {
        "logic": (x & y, x | y, x ^ y, ~x, x & 5),
        "shifts": (x << 2, x >> 1, torch.bitwise_left_shift(x, y.abs() % 4)),
        "arithmetic": (x * y + 3, x**2, x.abs(), x.sign(), x.floor(), x + 0.5),
        "folds": (x.sum(1), x.cumsum(1), x.amax(0), x.argmin(1)),
    }


def casts(x, y):
    dtypes = (torch.bool, torch.int8, torch.int32, torch.int64, torch.half, torch.bfloat16)
    return {
        "to": [(x * 9).to(dtype) for dtype in (*dtypes, torch.double)],
        "promoted": (x.long() + y, x.half() * y.bfloat16(), x.int() + y[0, 0].double()),
    }


def views(x, y):
    picked = {
        "permute": x.t(),
        "reshape": x.t().reshape(2, -1),
        "expand": x[:, None].expand(-1, 3, -1),
        "squeeze": x[None, :, None].squeeze(2),
        "slices": x[1:-1, 2::3],
        "from the end": x[-2:, -5:-1],
        "past the end": x[1:, 5:1000],
        "empty": x[:, 1000:],
        "select": x[-1],
        "split": x.split([3, x.shape[1] - 3], 1)[1],
        "flip": x.flip(0, 1),
        "unfold": x.unfold(1, 4, 3),
        "repeat": x.repeat(2, 1, 3),
        "roll": x.roll(2, 1),
        "triangle": x.tril(1),
        "diagonals": torch.cat([x.diagonal(2), x.diagonal(1, 1, 0), x.diagonal(1000)]),
        "step from a size": x[:, 1 :: x.shape[1] // 5],
        "windows apart by a size": x.unfold(1, 3, x.shape[1] // 5),
    }
    return {name: view + y[0, 0] for name, view in picked.items()}


def joins(x, y):
    run, strided, row, masked = x.clone(), x.clone(), x.clone(), x.clone()
    run[:, 2:5] = y[:, :3]
    strided[:, 1:10:4] = y[:, :3]
    strided[:, 2 :: x.shape[1] // 5] = 7.0
    row[-2] = y[0]
    masked[y > 0] = 3.0
    return {
        "cat": (torch.cat([x, y[:, :3], x], 1), torch.cat([torch.empty(0), x, y.long()])),
        "stack": torch.stack([x, y], -1),
        "pad": (F.pad(x, (1, 2, 0, 3), value=0.5), F.pad(x, (-2, 3, 1, -1))),
        "mirror": (F.pad(x, (2, 1), "reflect"), F.pad(x, (2, 1), "replicate")),
        "assigned": (run, strided, row, masked),
        "diagonal_scatter": torch.diagonal_scatter(x, y[:, 0], -3, 1, 0),
        "select_scatter": torch.select_scatter(x, y[:, 0], 1, 2),
    }


def constructors(x, y):
    n = x.shape[1]
    return {
        "filled": (torch.zeros(2, n), torch.ones_like(x), y.new_full((n,), 7, dtype=torch.int16)),
        "arange": (torch.arange(n), torch.arange(n, 2, -3), torch.arange(0.5, 4, 0.25)),
        "eye": torch.eye(n),
        "size": x / n + n,
        "literal": y[0, :2] + torch.tensor([1.0, 2.0]),
    }


def reductions(x, y):
    return {
        "sum": (x.sum(), x.sum(0), x.sum(-1, keepdim=True), (x > 0).sum(1)),
        "mean": (x.mean(), x.mean(1)),
        "prod": (x.prod(0), x[:2, :3].prod()),
        "variance": (x.var(1), x.std(0, correction=0), torch.var_mean(y)),
        "truth": ((x > 1).any(), (x > 1).any(1), (x > -1).all(0)),
        "extremes": (x.amax(1), x.amin((0, 1)), x.max(), x.min(), *x.max(1), *x.min(0, True)),
        "places": (x.argmax(), x.argmax(1), x.argmin(0, keepdim=True), x.round().argmax(1)),
        "running": (x.cumsum(1), x.cumprod(0)),
        "norm": (y.norm(dim=1), y.logsumexp(1)),
        "distances": (torch.cdist(x, y, 1), F.pdist(x.t().contiguous())),
    }


def bins(x, y):
    n = x.shape[1]
    lengths = torch.tensor([2, 0, -2]) + n * torch.tensor([0, 0, 1])
    return {
        "even": tuple(torch.histogram(x, 7, weight=y)),
        "given": tuple(torch.histogram(x, y[0].sort().values)),
        "points": torch.histogramdd(x[:2].t(), [3, 4], density=True).hist,
        "segments": torch.segment_reduce(x.t(), "mean", lengths=lengths),
        "triangle": torch.triu_indices(4, n, 1),
        "bytes": x.view(torch.uint8).flip(0).view(torch.int32) + 1,
    }


def norms(x, y):
    planes, weight, bias = x.reshape(2, 2, -1), y[0, :2], y[1, :2]
    mean, variance = y[2, :2].clone(), y[3, :2].abs()
    return {
        "softmax": (x.softmax(1), x.softmax(0), x.log_softmax(-1)),
        "layer": (F.layer_norm(x, x.shape[1:], y[0], y[1]), F.layer_norm(x, x.shape)),
        "rms": F.rms_norm(x, x.shape[1:], y[0]),
        "group": (F.group_norm(planes, 2, weight, bias), F.group_norm(planes, 1)),
        "batch": (
            F.batch_norm(planes, mean, variance, weight, bias),
            F.batch_norm(planes, mean, variance),
            F.batch_norm(planes, None, None, training=True),
            F.batch_norm(planes, mean, variance, weight, bias, training=True),
            mean,
            variance,
        ),
    }


def pooling(x, y):
    image = x[None, :, None, :] * y[None, :, :9, None]
    return {
        "max": (F.max_pool2d(image, 3, 2, 1), F.max_pool1d(x, 2)),
        "places": F.max_pool2d(image.round(), 3, 2, 1, (1, 2), True, return_indices=True),
        "average": (
            F.avg_pool2d(image, 2),
            F.avg_pool2d(image, 3, 2, 1, ceil_mode=True),
            F.avg_pool2d(image, 3, 2, 1, count_include_pad=False),
            F.avg_pool2d(image, (2, 3), divisor_override=5),
        ),
        "volumes": (F.max_pool3d(image, 2), F.avg_pool3d(image, 2)),
        "adaptive": (
            F.adaptive_avg_pool2d(image, 1),
            F.adaptive_avg_pool2d(image[..., :8], (3, 2)),
        ),
        "resized": F.interpolate(image, scale_factor=2),
    }


def indexing(x, y):
    columns = (y.abs() * 100).long() % x.shape[1]
    rows, cube = columns % 4, x[:, None, :] + y[:, :3, None]
    return {
        "embedding": F.embedding(rows, x),
        "index_select": x.index_select(1, columns[0].int()),
        "gather": (x.gather(1, columns[:3, :5]), x.gather(0, rows)),
        "negative": (x[-1 - rows[0]], x[rows, -columns]),
        "adjacent": cube[:, rows[:, :1] % 3, columns[0]],
        "apart": cube[rows[0], :, columns[0]],
    }


def products(x, y):
    return {
        "mm": x @ y.t(),
        "mv": (x @ y[0], x[0] @ y[0]),
        "bmm": x.reshape(2, 2, -1).transpose(1, 2) @ y.reshape(2, 2, -1),
        "addmm": torch.addmm(y[0], x[:, :4], y, beta=0.5, alpha=2),
        "beta 0": torch.addmm(y[0] * nan, x[:, :4], y, beta=0),
    }


def convolutions(x, y):
    image = x[None, :, None, :] * y[None, :, :7, None]
    taps = (y[:, :6, None] * y[:, None, 6:12]).reshape(4, 4, 3, 3) / 4
    return {
        "plain": F.conv2d(image, taps, y[:, 0], padding=1),
        "strided": F.conv2d(image, taps, stride=(2, 3), dilation=(1, 2)),
        "grouped": F.conv2d(image, taps[:, :2], groups=2, padding=(0, 2)),
        "depthwise": F.conv2d(image, taps[:, :1], groups=4, padding="same"),
        "1-d": F.conv1d(x[None], taps[:, :, 0]),
        "3-d": F.conv3d(image[:, None], taps[:, None, :2]),
    }


def attention(x, y):
    query = x[None, :, :, None] * y[None, :, None, :8]
    key, value, allowed = query.flip(2).contiguous(), query.cos(), x[0, :, None] < y[0] + 1
    attend = F.scaled_dot_product_attention
    return {
        "plain": attend(query, key, value),
        "causal": attend(query, key, value, is_causal=True, scale=0.3),
        "masked": attend(query, key, value, allowed),
        "grouped": attend(query, key[:, :2], value[:, :2], enable_gqa=True),
    }


FAMILIES = [
    *(arithmetic, division, transcendental, activations, comparisons, casts, views, joins),
    *(constructors, reductions, bins, norms, pooling, indexing, products, convolutions, attention),
]


def compare(family, x, y, fast=None, **tolerances):
    assert_same((fast or compiled(family))(x, y), family(x, y), **tolerances)


@pytest.mark.parametrize("length", [32, 19])
@pytest.mark.parametrize("family", FAMILIES)
def test_float32(family, length):
    compare(family, torch.randn(4, length), torch.randn(4, length))


@pytest.mark.parametrize(
    "family", [views, joins, constructors, reductions, bins, indexing, convolutions]
)
def test_symbolic_length(family):
    if family is bins and torch.__version__ < "2.16":
        pytest.skip("PyTorch cannot trace a histogram at a symbolic size")
    fast = compiled(family)
    for length in (19, 32, 21):
        x, y = torch.randn(4, length), torch.randn(4, length)
        torch._dynamo.maybe_mark_dynamic(x, 1)
        torch._dynamo.maybe_mark_dynamic(y, 1)
        compare(family, x, y, fast)


@pytest.mark.parametrize("family", [arithmetic, transcendental, reductions, products])
def test_float64(family):
    compare(family, torch.randn(4, 19).double(), torch.randn(4, 19).double())


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("family", [arithmetic, comparisons, views])
def test_16_bit_floats(family, dtype):
    compare(family, torch.randn(4, 19).to(dtype), torch.randn(4, 19).to(dtype))


@pytest.mark.parametrize("dtype", [torch.int8, torch.int64])
@pytest.mark.parametrize("family", [bits, division, comparisons])
def test_integers(family, dtype):
    x, y = torch.randint(-100, 100, (2, 4, 19), dtype=dtype)
    compare(family, x, y | 1)


@pytest.mark.parametrize("family", [arithmetic, division, transcendental, comparisons, reductions])
def test_nan_infinity_and_zero(family):
    special = torch.tensor([nan, inf, -inf, 0.0, -0.0, 1.0, -2.5, 3.0])
    x, y = special.repeat_interleave(8).reshape(4, 16), special.repeat(8).reshape(4, 16)
    compare(family, x, y)
