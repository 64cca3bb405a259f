"""Random ops: they repeat under a seed, and have eager's distributions."""

import math

import pytest
import torch
import torch.nn.functional as F
from support import assert_same, compiled
from torch import nn
from torch.utils.checkpoint import checkpoint

import plait

aten = torch.ops.aten
ROWS, COLUMNS = 200, 101


def ramp(x):
    return torch.linspace(0, 1, COLUMNS, dtype=x.dtype).expand_as(x)


REALS = {
    "rand": lambda x: torch.rand(x.shape, dtype=x.dtype),
    "rand_like": torch.rand_like,
    "randn": lambda x: torch.randn(x.shape, dtype=x.dtype),
    "randn_like": torch.randn_like,
    "uniform_": lambda x: x.clone().uniform_(-3, 5),
    "normal_": lambda x: x.clone().normal_(2, 0.5),
    "normal of tensors": lambda x: torch.normal(x, ramp(x)),
    "normal of a mean": lambda x: torch.normal(x, 3.0),
    "normal of a std": lambda x: torch.normal(1.0, ramp(x)),
    "normal of numbers": lambda x: torch.normal(1.0, 2.0, x.shape, dtype=x.dtype),
    "log_normal_": lambda x: x.clone().log_normal_(0.5, 0.7),
    "exponential_": lambda x: x.clone().exponential_(2.5),
    "cauchy_": lambda x: x.clone().cauchy_(1, 0.5),
    "bernoulli": lambda x: torch.bernoulli(ramp(x) ** 2),
    "dropout": lambda x: F.dropout(x, 0.25),
    "dropout in place": lambda x: F.dropout(x.clone(), 0.75, inplace=True),
    "dropout of all": lambda x: F.dropout(x, 1.0),
    "dropout1d": lambda x: F.dropout1d(x[..., None].expand(-1, -1, 2), 0.5)[..., 1],
    "alpha_dropout": lambda x: F.alpha_dropout(x, 0.5, training=True).mul(8).round(),
}
INTEGERS = {
    "randint": lambda x: torch.randint(3, 10, x.shape, dtype=x.dtype),
    "randint_like": lambda x: torch.randint_like(x, 100),
    "random_": lambda x: aten.random(x),
    "random_ from": lambda x: aten.random(x, 5, None),
    "random_ to": lambda x: aten.random(x, 7),
    "bernoulli_": lambda x: x.clone().bernoulli_(0.2),
    "bernoulli_ of a tensor": lambda x: x.clone().bernoulli_(ramp(x.float()) ** 3),
    "geometric_": lambda x: x.clone().geometric_(0.3),
}
OTHERS = {
    "wide randint": lambda x: torch.randint(-(2**40), 2**50, x.shape),
    "widest randint": lambda x: torch.randint(-(2**62), 2**63 - 1, x.shape),
    "randint of a size": lambda x: torch.randint(x.shape[0], x.shape),
    "bools": lambda x: torch.randint(2, x.shape, dtype=torch.bool),
    "rrelu": lambda x: F.rrelu(ramp(x) - 0.8, 0.1, 0.6, training=True),
    "gumbel_softmax": lambda x: F.gumbel_softmax(ramp(x) * 3).log(),
    "one of many": lambda x: torch.multinomial(ramp(x).repeat(20, 1), 1),
    "with replacement": lambda x: torch.multinomial(ramp(x) ** 2, 150, True),
    "from one row": lambda x: torch.multinomial(ramp(x)[0], 20000, True),
    "without replacement": lambda x: torch.multinomial(ramp(x) ** 4, 40),
}


def distance(a, b):
    """Kolmogorov and Smirnov's statistic. Equal distributions pass 2.5 once in 100,000 times."""
    a, b = (x.double().flatten().sort().values for x in (a, b))
    points = torch.cat([a, b])
    gap = torch.searchsorted(a, points, right=True) - torch.searchsorted(b, points, right=True)
    return gap.abs().max() / math.sqrt(2 * len(a))


def draw_each(draws):
    return lambda x: {name: draw(x) for name, draw in draws.items()}


def check_distributions(draws, dtype, dynamic=None):
    x, function = torch.ones(ROWS, COLUMNS, dtype=dtype), draw_each(draws)
    actual, expected = compiled(function, dynamic)(x), function(x)
    for name in draws:
        got, wanted = actual[name], expected[name]
        assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape), name
        assert distance(got, wanted) < 2.5, name


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16, torch.float16])
def test_distributions_of_floats(dtype):
    check_distributions(REALS | INTEGERS, dtype)


@pytest.mark.parametrize("dtype", [torch.uint8, torch.int16, torch.int64])
def test_distributions_of_integers(dtype):
    check_distributions(INTEGERS, dtype)


@pytest.mark.parametrize("dynamic", [False, True])
def test_other_distributions(dynamic):
    check_distributions(OTHERS, torch.float32, dynamic)


def test_ranges_are_kept():
    def draw(x):
        return torch.rand_like(x), torch.empty_like(x).exponential_(), torch.randperm(1000)

    unit, wait, order = compiled(draw)(torch.empty(1 << 16, dtype=torch.bfloat16))
    assert unit.min() >= 0 and unit.max() < 1 and wait.min() > 0 and wait.isfinite().all()
    assert_same(order.sort().values, torch.arange(1000))
    assert abs(torch.corrcoef(torch.stack([order, torch.arange(1000)]))[0, 1]) < 0.15


def test_multinomial_draws_no_category_twice_and_none_without_weight():
    weights = torch.rand(50, 20) * (torch.arange(20) % 2)
    once, often = compiled(lambda w: (w.multinomial(10), w.multinomial(99, True)))(weights)
    assert_same(once.sort().values, torch.arange(1, 20, 2).expand(50, 10))
    assert (often % 2 == 1).all()


def test_ops_calls_and_neighbours_are_independent():
    fast = compiled(lambda: (torch.randn(20000), torch.randn(20000)))
    draws = torch.stack([*fast(), *fast()])
    correlations = torch.corrcoef(torch.cat([draws, draws.roll(1, 1)]))
    assert (correlations - torch.eye(8)).abs().max() < 0.04


def noisy(x):
    return F.dropout(x, 0.5) + torch.randn_like(x), torch.randint(9, x.shape), x.multinomial(2)


def test_a_seed_repeats_a_run_on_any_threads_and_ranks():
    x, runs = torch.rand(37, 1001), []
    for options in ({"threads": 1}, {"threads": 2}, {"ranks": 2, "strategy": "data"}):
        fast = compiled(noisy, **options)
        torch.manual_seed(7)
        runs.append([fast(x), fast(x)])
        assert len(plait.stats()["ranks"]) == options.get("ranks", 1)
    assert not torch.equal(runs[0][0][0], runs[0][1][0])
    assert_same(runs[1:], [runs[0]] * 2, rtol=0, atol=0)


def test_every_split_draws_the_same_values():
    weight, x, runs = torch.nn.Parameter(torch.randint(9, (40, 50)).float()), torch.ones(7, 40), []

    def layers(x):
        hidden = F.dropout(x @ weight, 0.5)
        return hidden + torch.rand_like(hidden), F.dropout(hidden @ weight.T, 0.5)

    splits = [{"ranks": 3, "strategy": name} for name in ("data", "tensor", "pipeline")]
    for options in ({}, *splits):
        fast = compiled(layers, **options)
        torch.manual_seed(7)
        runs.append(fast(x))
        assert len(plait.stats()["ranks"]) == options.get("ranks", 1)
    assert_same(runs[1:], [runs[0]] * 3, rtol=0, atol=0)


def test_a_graph_that_draws_nothing_leaves_the_generator_alone():
    q, state = torch.randn(1, 2, 5, 8), torch.get_rng_state()
    compiled(lambda q: F.rrelu(F.scaled_dot_product_attention(q, q, F.dropout(q, 0.5, False))))(q)
    assert torch.equal(state, torch.get_rng_state())


@pytest.mark.parametrize(
    ("draw", "bad", "words"),
    [
        (torch.bernoulli, 1.5, "probability"),
        (lambda x: torch.normal(0.0, x), -1.0, "std"),
        (lambda x: x.multinomial(1), math.nan, "nan"),
        (lambda x: x.multinomial(1), 0.0, "sum of probabilities"),
    ],
)
def test_bad_parameters_raise(draw, bad, words):
    with pytest.raises(plait.Error, match=words):
        compiled(draw)(torch.full((19,), bad))


@pytest.mark.filterwarnings("ignore:Plait lacks")
def test_an_explicit_generator_is_used():
    generator = torch.Generator()

    def draw(x):
        return (x + 1) * torch.rand(5, generator=generator)

    results = []
    for function in (torch.compile(draw, backend="plait"), draw):
        generator.manual_seed(3)
        results.append(function(torch.ones(5)))
    assert_same(*results)


def drop_twice(x):
    return F.dropout(F.dropout(x * 3, 0.5) * torch.rand_like(x), 0.25)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: compiled(drop_twice)(x),
        lambda x: compiled(lambda x: checkpoint(drop_twice, x, use_reentrant=False))(x),
        lambda x: checkpoint(compiled(drop_twice), x, use_reentrant=False),
        lambda x: compiled(lambda x: F.rrelu(-x, training=True))(x),
    ],
    ids=["plain", "checkpoint inside", "checkpoint outside", "rrelu"],
)
def test_gradients_see_the_same_draws(function):
    """Each function is linear, so its gradient at 1 is its value."""
    with torch.enable_grad():
        x = torch.ones(300, requires_grad=True)
        y = function(x)
        assert len(y.unique()) > 50
        assert_same(torch.autograd.grad(y.sum(), x)[0], y)


def test_a_model_file_advances_its_key(tmp_path):
    x, path = torch.ones(64, 50), tmp_path / "dropout.plait"
    plait.export(nn.Dropout(0.5), (x,), path)
    models = [plait.load(path), plait.load(path, ranks=2, strategy="data")]
    first, second = ([model(x) for _ in range(3)] for model in models)
    assert_same(first, second)
    assert len({tuple(y.flatten().tolist()) for y in first}) == 3
    assert all(distance(y, F.dropout(x, 0.5)) < 2.5 for y in first)
