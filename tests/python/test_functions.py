"""Elementwise functions against eager PyTorch, far beyond the ranges that op_db samples."""

import pytest
import torch
import torch.nn.functional as F
from support import assert_same, compiled
from torch import special

import plait

inf, nan = float("inf"), float("nan")
EDGES = [0.0, -0.0, 0.5, 1.0, -1.0, 2.0, -3.0, inf, -inf, nan]
FLOATS = [torch.float32, torch.float64]

ELEMENTARY = "exp2 expm1 log log1p log2 log10 tan asin acos atan sinh cosh asinh acosh atanh erfc"
SPECIAL = (
    "gammaln digamma erfinv erfcx ndtri i0e i1e airy_ai bessel_j0 bessel_j1 bessel_y0 bessel_y1"
    " spherical_bessel_j0 modified_bessel_k0 modified_bessel_k1 scaled_modified_bessel_k0"
    " scaled_modified_bessel_k1"
)


def spread(low, high, dtype, count=4001):
    """Both signs of magnitudes from 10^low to 10^high, evenly in the exponent."""
    sizes = 10 ** torch.empty(count, dtype=torch.float64).uniform_(low, high)
    return torch.cat([sizes, -sizes]).to(dtype)


def near_one(dtype):
    gaps = spread(-7 if dtype == torch.float32 else -15, 0, dtype, 500)
    return torch.cat([1 + gaps, -1 + gaps])


def assert_as_in_float64(function, *inputs, **tolerances):
    """Eager's float32 forms of these are often the less exact."""
    exact = function(*(x.double() for x in inputs))
    expected = {name: result.to(inputs[0].dtype) for name, result in exact.items()}
    assert_same(compiled(function)(*inputs), expected, **tolerances)


@pytest.mark.parametrize("dtype", FLOATS)
def test_elementary_functions_keep_their_relative_accuracy(dtype):
    reach = 38.5 if dtype == torch.float32 else 308
    limits = torch.tensor([*EDGES, 1e-42, 88.9, -89.3], dtype=dtype)
    x = torch.cat([spread(-reach, reach, dtype), spread(-2, 3, dtype), near_one(dtype), limits])
    x = x[(x.abs() - 710.1).abs().nan_to_num(1) > 0.4]  # Here eager's sinh overflows too soon.
    assert_as_in_float64(
        lambda x: {name: getattr(torch, name)(x) for name in ELEMENTARY.split()},
        x,
        rtol=6 * torch.finfo(dtype).eps,
        atol=torch.finfo(dtype).tiny,
    )


def test_logarithms_of_whole_powers_are_whole():
    powers = torch.arange(11.0)
    found = compiled(lambda a, b: (a.log2(), b.log10()))(2**powers, 10**powers)
    assert_same(found, (powers, powers), rtol=0, atol=0)


@pytest.mark.parametrize("dtype", FLOATS)
def test_special_functions(dtype):
    names = SPECIAL.split()
    if torch.__version__ < "2.16" and dtype == torch.float64:  # Eager's own are off by up to 3e-6.
        names = [name for name in names if not name.startswith(("airy", "bessel"))]

    def functions(x):
        results = {name: getattr(special, name)(x) for name in names}
        moderate = x.clamp(-80, 80)
        return {**results, "i0": moderate.i0(), "i1": special.i1(moderate)}

    parts = [spread(-30, 0, dtype), spread(-1, 3, dtype), torch.tensor(EDGES, dtype=dtype)]
    assert_as_in_float64(functions, torch.cat(parts))


@pytest.mark.parametrize("dtype", FLOATS)
def test_inverse_error_functions_near_one(dtype):
    assert_as_in_float64(lambda x: {"erf": x.erfinv(), "ndtr": special.ndtri(x)}, near_one(dtype))


@pytest.mark.parametrize("dtype", FLOATS)
def test_gamma_and_zeta_functions_of_two_operands(dtype):
    def functions(a, x, near):
        return {
            "igamma": torch.igamma(a, x),
            "igammac": torch.igammac(a, x),
            "on the slope": torch.igamma(a, near),
            "zeta": special.zeta(a.clamp(max=30), x.abs()),
            "zeta below zero": special.zeta(a.clamp(max=20).round(), x.clamp(min=-50)),
            "trigamma": special.polygamma(1, x.abs()),
            "polygamma": special.polygamma(4, x.clamp(min=-50)),
        }

    edges = torch.cartesian_prod(*[torch.tensor(EDGES, dtype=dtype)] * 2)
    a = torch.cat([spread(-3, 7, dtype).abs(), edges[:, 0]])
    x = torch.cat([spread(-3, 5, dtype), edges[:, 1]])
    assert_as_in_float64(functions, a, x, a + torch.randn_like(a) * a.sqrt())


def test_orthogonal_polynomials():
    names = [name for name in special.__all__ if "_polynomial_" in name]
    x = torch.cat([spread(-2, 0.2, torch.float64, 50), torch.tensor([0, 1, -1, nan])])
    degrees = torch.tensor([-2, -0.5, 0, 1, 2, 2.9, 7, 12, 33, 40, nan, inf]).double()
    assert len(names) == 12
    assert_as_in_float64(
        lambda x, n: {name: getattr(special, name)(x, n) for name in names}, x[:, None], degrees
    )


@pytest.mark.parametrize("dtype", [*FLOATS, torch.float16, torch.bfloat16])
def test_ops_on_the_bits_of_floats_are_exact(dtype):
    def functions(x, y, exponents):
        return {
            "nextafter": torch.nextafter(x, y),
            "sign": (x.copysign(y), x.signbit()),
            "frexp": tuple(x.frexp()),
            "ldexp": x.ldexp(exponents),
            "extremes": (x.fmax(y), x.fmin(y)),
            "narrower": x.view(torch.uint8) + 1,
            "wider": x.view(torch.int8).flip(0).view(torch.int64) + 1,
            "bits": x.view(torch.int16).flip(0).view(dtype).abs(),
        }

    info = torch.finfo(dtype)
    numbers = [*EDGES, info.max, -info.max, info.tiny, info.tiny * info.eps, -info.tiny / 4, 0.3]
    x, y = torch.cartesian_prod(*[torch.tensor(numbers, dtype=dtype)] * 2).t().contiguous()
    inputs = x, y, torch.randint(-140, 140, x.shape)
    assert_same(compiled(functions)(*inputs), functions(*inputs), rtol=0, atol=0)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_16_bit_floats_round_where_eager_does(dtype):
    def functions(x, y, single):
        divisors = (y, 0.3, single)
        return {
            "floor": [x // divisor for divisor in divisors],
            "trunc": [x.div(divisor, rounding_mode="trunc") for divisor in divisors],
            "remainder": [x % divisor for divisor in divisors],
            "product": [x * factor for factor in divisors],
            "sum": [x + term for term in divisors],
        }

    inputs = spread(-1, 3, dtype, 512), spread(-1, 1, dtype, 512), torch.tensor(1.003)
    assert_same(compiled(functions)(*inputs), functions(*inputs), rtol=0, atol=0)


@pytest.mark.parametrize("dtype", [torch.uint8, torch.int8, torch.int32, torch.int64])
def test_integer_functions_wrap_as_eager_does(dtype):
    def functions(x, y):
        return {
            "powers": (x**y, 3**y, x**11, x**100),
            "divisors": (x.gcd(y), x.lcm(y)),
            "numbers out of range": (x + 300, x * -1, x // 300, x % -3, x & 300, x == 300, x > -1),
        }

    x, y = (
        torch.cartesian_prod(*[torch.tensor([0, 1, -1, 2, -3, 12, 44, -90, 127])] * 2).to(dtype).t()
    )
    assert_same(compiled(functions)(x, y), functions(x, y))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_decomposed_functions_agree_with_eager_at_the_edges(dtype):
    def functions(x, y):
        layers = (
            "softplus mish silu celu selu hardshrink softshrink hardsigmoid hardswish logsigmoid"
        )
        pairs = torch.stack([x, y])
        return {
            **{name: getattr(F, name)(x) for name in layers.split()},
            **{name: getattr(torch, name)(x) for name in ("logit", "sgn", "frac", "nan_to_num")},
            **{name: getattr(special, name)(x) for name in ("entr", "ndtr", "sinc")},
            "log_ndtr": special.log_ndtr(x.float()),
            **{name: getattr(torch, name)(x, y) for name in ("xlogy", "logaddexp", "logaddexp2")},
            "xlog1py": special.xlog1py(x, y),
            "heaviside": torch.heaviside(x, y),
            "threshold": F.threshold(x, 0.5, 7),
            "lerp": (torch.lerp(x, y, 0.25), torch.lerp(x, y, 0.75)),
            "logsumexp": pairs.float().logsumexp(0),
            "nansum": pairs.nansum(0),
            "std": pairs.std(0),
            "var": pairs.var(0),
            "norms": [torch.linalg.vector_norm(pairs, p, 0) for p in (0, 1, 2, inf, -inf, -1)],
        }

    numbers = torch.tensor([*EDGES, 1e-30, 25.0, -25.0, 100.0, -100.0, 1e30, -1e30], dtype=dtype)
    x, y = torch.cartesian_prod(numbers, numbers).t().contiguous()
    assert_same(compiled(functions)(x, y), functions(x, y))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: torch.histogram(x / 0, 3).hist,
        lambda x: torch.segment_reduce(x, "sum", lengths=x.long() + 1),
        lambda x: x.to(torch.uint8) // 256,
    ],
    ids=["endless range", "lengths too long", "divisor that wraps to zero"],
)
def test_bad_data_raises_as_in_eager(function):
    with pytest.raises(RuntimeError):
        function(torch.ones(4))
    with pytest.raises(plait.Error, match=r"not finite|add up|ZeroDivision"):
        compiled(function)(torch.ones(4))


def test_the_variance_of_a_narrow_spread_far_from_zero():
    x = 1e4 + torch.randn(3, 100) / 100
    assert_same(compiled(lambda x: x.var(1))(x), x.var(1), rtol=1e-6, atol=0)
