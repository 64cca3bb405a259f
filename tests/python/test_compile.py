"""The torch.compile backend on small models."""

import copy
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from support import assert_same, captures, check, compiled, growth, kernels_run, mlp, run_python
from torch import nn

import plait
from plait import _segment


def convnet():
    layers = [nn.Conv2d(3, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(2)]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(8, 4))


def test_default_options_run_kernels_in_this_process():
    model, x = mlp(), torch.randn(5, 16)
    fast = torch.compile(model, backend="plait")
    fast(x)
    with growth(kernels_run) as kernels, growth("compiles") as compiles:
        assert_same(fast(x), model(x))
    assert kernels() > 0 and compiles() == 0
    assert len(plait.stats()["ranks"]) == 1


def test_a_channels_last_model_keeps_eager_strides():
    model = convnet().eval().to(memory_format=torch.channels_last)
    x = torch.randn(2, 3, 9, 9).contiguous(memory_format=torch.channels_last)
    check(model, x)
    assert compiled(model[:3])(x).stride() == model[:3](x).stride()


@pytest.mark.parametrize("options", [{}, {"ranks": 2, "strategy": "data"}])
def test_a_second_batch_size_brings_one_symbolic_compile(options):
    model = mlp()
    fast = compiled(model, **options)
    with growth(captures) as captured, growth("compiles") as compiles:
        for batch in (4, 6, 2, 3, 17, 64, 5, 300, 33, 7, 1000, 8):
            x = torch.randn(batch, 16)
            assert_same(fast(x), model(x))
    assert captured() == 2
    assert 2 <= compiles() <= 5


def test_integer_arguments_are_symbolic():
    def scale(x, n):
        return x[:n] * n, n + 1

    fast, x = compiled(scale, dynamic=True), torch.randn(20)
    with growth(captures) as captured:
        for n in (3, 5, 11):
            assert_same(fast(x, n), scale(x, n))
    assert captured() == 1


def test_inputs_may_have_any_strides():
    x = torch.randn(6, 10)
    fast = compiled(lambda x: x.sum(0) + 1)
    for view in (x.t(), x[::2, 1:], x[:1].expand(4, 10)):
        assert_same(fast(view), view.sum(0) + 1)


def test_results_alias_as_in_eager():
    def views(x):
        y = x + 1
        return y, y[1], x.t(), (x * 2)[:, ::2]

    x = torch.randn(4, 6)
    y, row, transposed, strided = results = compiled(views)(x)
    assert_same(results, views(x), check_stride=True)
    y.zero_()
    assert not row.any() and strided.any()
    assert transposed.data_ptr() == x.data_ptr()


def test_inference_mode():
    with torch.inference_mode():
        check(mlp(), torch.randn(3, 16))


@pytest.mark.filterwarnings("ignore:Plait lacks")
def test_complex_numbers_go_to_pytorch():
    with growth("compiles") as compiles:
        check(lambda x: torch.fft.rfft(x + 1).abs() * 2, torch.randn(4, 6), strict=False)
    assert compiles() == 2


@pytest.mark.filterwarnings("ignore:Plait lacks")
@pytest.mark.parametrize(
    ("make", "shape"),
    [
        (convnet, (3, 8, 8)),
        (lambda: nn.TransformerEncoderLayer(16, 2, 32, 0.0, batch_first=True), (7, 16)),
    ],
)
def test_training_follows_eager(make, shape):
    models = [make()]
    models.append(copy.deepcopy(models[0]))
    functions = [torch.compile(models[0], backend="plait"), models[1]]
    optimizers = [torch.optim.SGD(model.parameters(), 0.1) for model in models]
    with torch.enable_grad(), growth("compiles") as compiles:
        for batch in (4, 4, 5, 6):
            x = torch.randn(batch, *shape)
            for function, optimizer in zip(functions, optimizers, strict=True):
                optimizer.zero_grad()
                function(x).sin().mean().backward()
                optimizer.step()
    assert compiles() >= 4
    assert_same(models[0].state_dict(), models[1].state_dict())


def test_a_forgotten_no_grad_needs_no_fallback():
    model, x = nn.TransformerEncoderLayer(16, 2, 32, batch_first=True).eval(), torch.randn(2, 5, 16)
    with torch.enable_grad():
        result = compiled(model)(x)
        assert result.requires_grad
        assert_same(result, model(x))


def test_threads_with_their_own_instances():
    models, x = [mlp() for _ in range(3)], torch.randn(4, 16)
    functions = [compiled(model) for model in models]
    expected = [function(x) for function in functions]
    assert_same(expected, [model(x) for model in models])

    @torch.no_grad()
    def is_steady(function, result):
        return all(torch.equal(function(x), result) for _ in range(50))

    with ThreadPoolExecutor(3) as pool:
        assert all(pool.map(is_steady, functions, expected))


@pytest.mark.parametrize(
    ("options", "words"), [({"rank": 2}, "rank"), ({"strategy": "best"}, "best")]
)
def test_a_bad_option_is_named(options, words):
    with pytest.raises(plait.Error, match=words):
        torch.compile(mlp(), backend="plait", options=options)(torch.randn(2, 16))


def test_importing_plait_first_still_gives_the_backend():
    result = run_python("import plait, torch; print('plait' in torch.compiler.list_backends())")
    assert result.stdout == "True\n", result.stderr


@pytest.mark.filterwarnings("ignore:Plait lacks")
def test_a_forced_strategy_passes_over_segments_with_nothing_to_split():
    model, x = mlp(), torch.randn(4, 16)

    def broken(x):
        x = x.sin()
        torch._dynamo.graph_break()
        return torch.fft.rfft(model(x)).abs().exp()

    fast = torch.compile(broken, backend="plait", options={"ranks": 2, "strategy": "tensor"})
    _segment._warn_once.cache_clear()
    with pytest.warns(UserWarning, match="tensor cannot apply to a segment"):
        assert_same(fast(x), broken(x))


@pytest.mark.filterwarnings("ignore:strategy tensor")
def test_gradients_under_a_forced_strategy():
    model, x = mlp(), torch.randn(4, 16)
    with torch.enable_grad():
        expected = torch.autograd.grad(model(x).sum(), model.parameters())
        result = compiled(model, ranks=2, strategy="tensor")(x)
        assert len(plait.stats()["ranks"]) == 2
        assert_same(torch.autograd.grad(result.sum(), model.parameters()), expected)


def test_a_forced_strategy_must_apply_to_a_whole_model():
    with pytest.raises(plait.Error, match="strategy tensor cannot apply"):
        compiled(lambda x: x.sin(), ranks=2, strategy="tensor")(torch.randn(4, 16))
