"""Quantized graphs: the ops, products in integers, and weights that stay one byte wide."""

import copy
import itertools
from platform import machine

import pytest
import torch
import torch.ao.quantization.fx._decomposed
import torch.nn.functional as F
from support import assert_same, assert_within_bound, check, compiled, growth, run_in_process
from torch import nn
from torchao import quantization
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e
from torchao.quantization.pt2e.quantizer import x86_inductor_quantizer as x86

import plait

ops = torch.ops.quantized_decomposed
STRATEGIES = [{}, {"ranks": 2, "strategy": "data"}, {"ranks": 3, "strategy": "tensor"}]


def limits(dtype):
    return torch.iinfo(dtype).min, torch.iinfo(dtype).max, dtype


def codes(dtype, *shape):
    """Mostly at the ends of the range, where a saturating instruction would show."""
    low, high, _ = limits(dtype)
    return torch.randint(2 * low - high, 2 * high - low, shape).clamp(low, high).to(dtype)


def weight_bytes():
    return sum(rank["weight_bytes"] for rank in plait.stats()["ranks"])


def test_the_ops_give_the_reference_codes():
    def convert(x, scales, zeros):
        results = []
        for dtype in (torch.uint8, torch.int8):
            kind = limits(dtype)
            chosen = ops.choose_qparams.tensor(x, *kind[:2], 1e-6, dtype)
            even = ops.choose_qparams_symmetric.tensor(x, *kind[:2], 1e-6, dtype)
            fixed = ops.quantize_per_tensor(x, 0.02, 3, *kind)
            moving = ops.quantize_per_tensor.tensor(x, *chosen, *kind)
            apart = ops.quantize_per_channel(x, scales, zeros, 1, *kind)
            results += [chosen, even, fixed, moving, apart]
            results += [ops.quantize_per_tensor(x.relu(), 0.02, 3, *kind)]
            results += [ops.quantize_per_tensor(x.round() * x.abs().exp().round(), 2.0, 7, *kind)]
            results += [ops.dequantize_per_tensor(fixed, 0.02, 3, *kind, out_dtype=torch.half)]
            results += [ops.dequantize_per_tensor.tensor(moving, *chosen, *kind)]
            results += [ops.dequantize_per_channel(apart, scales, zeros, 1, *kind)]
            results += [ops.dequantize_per_channel(apart, scales.double(), None, 1, *kind)]
        return results

    check(convert, 3 * torch.randn(3, 5, 37), torch.rand(5) / 20 + 0.01, torch.randint(9, (5,)))


class Exact(nn.Module):
    """A product with scales of 1, whose sums are too long for float32 to add exactly."""

    def __init__(self, product, weight, zero, weight_zeros):
        super().__init__()
        self.product, self.zero = product, zero
        self.weight = nn.Buffer(weight)
        self.scales = nn.Buffer(torch.ones(len(weight)))
        self.zeros = nn.Buffer(torch.randint(weight_zeros + 1, (len(weight),)))

    def operands(self, x):
        kind = limits(self.weight.dtype)
        weight = ops.dequantize_per_channel(self.weight, self.scales, self.zeros, 0, *kind)
        return ops.dequantize_per_tensor(x, 1.0, self.zero, *limits(x.dtype)), weight

    def forward(self, x):
        return self.product(*self.operands(x))

    def expected(self, x):
        return self.product(*(operand.double() for operand in self.operands(x))).float()


class Several(nn.ModuleList):
    def forward(self, inputs):
        return [layer(x) for layer, x in zip(self, inputs, strict=True)]


def convolution(**settings):
    return lambda x, w: getattr(F, f"conv{x.dim() - 2}d")(x, w, **settings)


@pytest.mark.parametrize("options", [{}, {"isa": "avx2"}] if machine() == "x86_64" else [{}])
def test_products_of_codes_are_exact(options):
    cases = [
        (F.linear, (13, 4099), (70, 4099)),
        (F.linear, (2, 1, 3000), (5, 3000)),
        (convolution(padding=1), (2, 302, 7, 6), (67, 302, 3, 3)),
        (convolution(stride=2, padding=3), (1, 3, 21, 20), (18, 3, 7, 7)),
        (convolution(), (2, 2051, 3, 3), (17, 2051, 1, 1)),
        (convolution(groups=2, dilation=2, padding=2), (1, 1200, 9), (22, 600, 5)),
    ]
    kinds = itertools.cycle(
        [
            (torch.uint8, 0, torch.int8, 0),
            (torch.uint8, 131, torch.int8, 0),
            (torch.int8, -7, torch.int8, 100),
            (torch.uint8, 9, torch.uint8, 255),
            (torch.int8, 0, torch.int8, 0),
        ]
    )
    model, inputs = Several(), []
    for (product, shape, weight), kind in zip(2 * cases, kinds, strict=False):
        model.append(Exact(product, codes(kind[2], *weight).abs(), kind[1], kind[3]))
        inputs.append(codes(kind[0], *shape))
    expected = [layer.expected(x) for layer, x in zip(model, inputs, strict=True)]
    assert_same(compiled(model, **options)(inputs), expected, rtol=0, atol=0)


def test_int_mm_and_batches_of_codes():
    def multiply(a, b, batch):
        wide = batch.float()
        return torch._int_mm(a, b), (wide - 3) @ (wide.mT * 0.5)

    shapes = (20, 3001), (3001, 33), (3, 9, 50)
    check(multiply, *(codes(torch.int8, *shape) for shape in shapes))


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(
            nn.Conv2d(3, 24, 3, 2, 1), nn.BatchNorm2d(24), nn.ReLU(), nn.MaxPool2d(3, 2, 1)
        )
        self.block = nn.Sequential(
            nn.Conv2d(24, 96, 1), nn.ReLU(), nn.Conv2d(96, 96, 3, padding=1, groups=96)
        )
        self.last, self.head = nn.Conv2d(96, 24, 3, padding=1), nn.Linear(24, 10)

    def forward(self, x):
        x = self.stem(x)
        x = (self.last(self.block(x)) + x).relu()
        return self.head(F.adaptive_avg_pool2d(x, 1).flatten(1))


def quantize(model, x, **settings):
    sizes = [{0: torch.export.Dim.DYNAMIC}]
    quantizer = x86.X86InductorQuantizer()
    quantizer.set_global(x86.get_default_x86_inductor_quantization_config(**settings))
    observed = prepare_pt2e(
        torch.export.export(model, (x,), dynamic_shapes=sizes).module(), quantizer
    )
    observed(x)
    return convert_pt2e(observed)


def assert_near_reference(actual, reference, unquantized):
    """Rounding may move a code by one, which is far less than quantizing moves the result."""
    assert (actual - reference).norm() <= 0.2 * (reference - unquantized).norm()


@pytest.mark.parametrize("is_dynamic", [False, True])
def test_pt2e_graphs_at_any_batch_size_on_ranks_and_from_a_file(is_dynamic, tmp_path):
    model, x = Network().eval(), torch.randn(4, 3, 32, 32)
    if is_dynamic:
        model = nn.Sequential(nn.Linear(32, 96), nn.GELU(), nn.Linear(96, 30))
    reference = quantize(model, x, is_dynamic=is_dynamic)
    path = tmp_path / "model.plait"
    plait.export(reference, (x,), path, dynamic_shapes=[{0: torch.export.Dim.DYNAMIC}])
    forms = [compiled(reference, True), *(plait.load(path, **options) for options in STRATEGIES)]
    for form, batch in itertools.product(forms, (4, 3)):
        assert_near_reference(form(x[:batch]), reference(x[:batch]), model(x[:batch]))


def test_changed_codes_scales_and_zero_points_are_followed():
    layer = Exact(F.linear, codes(torch.int8, 40, 64), 5, 0)
    fast, x = compiled(layer), codes(torch.uint8, 7, 64)
    for changed in (layer.weight, layer.scales, layer.zeros):
        fast(x)
        changed[3] += 2
        assert_same(fast(x), layer.expected(x))


CONFIGS = {
    "int8": quantization.Int8WeightOnlyConfig(),
    "int4 in groups": quantization.IntxWeightOnlyConfig(
        torch.int4, quantization.PerGroup(32), quantization.MappingType.ASYMMETRIC
    ),
}


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("config", CONFIGS)
def test_weights_alone_are_never_widened_in_memory(config, dtype):
    model = nn.Sequential(nn.Linear(576, 1120), nn.SiLU(), nn.Linear(1120, 200)).to(dtype)
    count = sum(weight.numel() for weight in model.parameters())
    quantization.quantize_(model, CONFIGS[config])
    tolerances = {"rtol": 0, "atol": 1e-5 if dtype == torch.float32 else 2**-7}
    for options, rows in zip([{}, *STRATEGIES], (1, 150, 5, 2), strict=True):
        torch._dynamo.reset()
        x = torch.randn(rows, 576, dtype=dtype)
        run_in_process()
        with growth(weight_bytes) as held:
            assert_same(compiled(copy.deepcopy(model), **options)(x), model(x), **tolerances)
            assert options or held() < 1.5 * count


def test_odd_sizes_and_unsigned_codes_of_weights():
    class Coded(nn.Module):
        def __init__(self):
            super().__init__()
            self.signed = nn.Buffer(codes(torch.int8, 33, 101))
            self.unsigned = nn.Buffer(codes(torch.uint8, 101, 70))
            self.scales = nn.Buffer(torch.rand(33))

        def forward(self, x):
            return (
                x @ (self.signed.float() * self.scales[:, None]).T,
                x @ self.unsigned.float(),
                x @ (self.unsigned.float() - 0.25),
            )

    model = Coded()
    fast = compiled(model, True)
    for rows in (9, 1):
        x = torch.randn(rows, 101)
        assert_within_bound(fast(x), model(x))
    given = torch.randn(3, 64), codes(torch.int8, 16, 64), torch.rand(16)
    fast = compiled(lambda *operands: torch._weight_int8pack_mm(*operands))
    assert_within_bound(fast(*given), torch._weight_int8pack_mm(*given))


def test_torchao_dynamic_int8():
    model = nn.Sequential(nn.Linear(96, 80))
    quantization.quantize_(model, quantization.Int8DynamicActivationInt8WeightConfig())
    x = torch.randn(7, 96)
    assert_same(compiled(model)(x), model(x))
