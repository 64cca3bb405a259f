"""A call that misses a guard gets another plan, a copy or an error, and the log says why."""

import gc
import sys
from pathlib import Path

import pytest
import torch
from support import Function, assert_same, assert_within_bound, compiled, growth, mlp, run
from torch import nn
from torch.export import Dim

import plait


def load(path, function, *inputs, dynamic_shapes=None, **options):
    plait.export(Function(function), inputs, path / "model.plait", dynamic_shapes=dynamic_shapes)
    return plait.load(path / "model.plait", **options)


def test_the_log_names_each_guard_of_a_compiled_function(capfd):
    def forward(x, y, scale):
        return x.add_(1) + y * scale

    fast, ones = compiled(forward, False, log=True), torch.ones

    def log_of(make):
        assert_same(fast(*make()), forward(*make()))
        return capfd.readouterr().err

    assert log_of(lambda: (ones(2, 3), ones(3), 2)) == ""
    for make, words in [
        (lambda: (ones(2, 3), ones(3), 7), ["scale == 2", "scale is 7"]),
        (lambda: (ones(5, 3), ones(3), 7), ["size mismatch", "[5, 3]"]),
        (lambda: (ones(3, 5).t(), ones(3), 7), ["stride mismatch", "strides [1, 5]"]),
        (lambda: (ones(3, 5).t(), ones(3).double(), 7), ["dtype mismatch", "y is torch.float64"]),
        (lambda: (ones(3), ones(3).double(), 7), ["rank mismatch", "[3]"]),
        (lambda: (*[ones(3)] * 2, 7), []),
    ]:
        (line,) = log_of(make).splitlines()
        assert all(word in line for word in ["plait: guard failed in forward: ", *words]), line
        assert log_of(make) == ""


def test_the_log_is_off_by_default(capfd):
    fast = compiled(lambda x: x + 1)
    for x in (torch.ones(3), torch.ones(8)[::2]):
        assert_same(fast(x), x + 1)
    assert capfd.readouterr().err == ""


def test_the_log_names_each_guard_of_a_loaded_model(tmp_path, capfd):
    rows = Dim("rows", min=1, max=9)
    x, y = torch.randn(4, 3), torch.randn(8, 3)
    sizes = {"x": {0: rows}, "y": {0: 2 * rows}, "n": None}
    loaded = load(tmp_path, lambda x, y, n: x + y[::2] * n, x, y, 2, dynamic_shapes=sizes, log=True)
    for inputs, words in [
        ((x.double(), y), "input 'x' has dtype float64"),
        ((x[0], y), "input 'x' has 1 dimensions"),
        ((x.repeat(3, 1), y), "input 'x' has size 12 in dimension 0, but it must be from 1 to 9"),
        ((x, y[:6]), "input 'y' has size 6 in dimension 0, but must have 8"),
    ]:
        with pytest.raises(plait.Error, match=words):
            loaded(*inputs, 2)
        assert f"plait: guard failed: {words}" in capfd.readouterr().err
    with pytest.raises(plait.Error, match="fixed at 2 by the export, but is 3"):
        loaded(x, y, 3)
    unaligned = torch.frombuffer(bytearray(49), dtype=torch.float32, offset=1).view(4, 3)
    for other, words in [(x.t().contiguous().t(), "stride 1 in dimension 0"), (unaligned, "of 4")]:
        assert_same(loaded(other, y, 2), other + y[::2] * 2)
        assert words in capfd.readouterr().err


def test_the_log_says_when_sizes_call_for_another_plan(tmp_path, capfd):
    model, small, large = mlp(), torch.randn(2, 16), torch.randn(40000, 16)
    plait.export(model, (small,), tmp_path / "m.plait", dynamic_shapes=({0: Dim.DYNAMIC},))
    loaded = plait.load(tmp_path / "m.plait", ranks=3, log=True)
    for x in (small, large, small):
        assert_within_bound(loaded(x), model(x))
    built, picked = (line for line in capfd.readouterr().err.splitlines() if "guard" in line)
    assert "dimension 0 of input 'input'" in built and "= 40000" in built and "building" in built
    assert "= 2" in picked and "picking" in picked


def test_a_loaded_model_refuses_to_change_an_input_that_another_overlaps(tmp_path):
    def forward(a, b):
        return a.add_(1) * b

    loaded, both = load(tmp_path, forward, torch.ones(4), torch.ones(4)), torch.arange(8.0)
    for a, b in [(both[:4], both[:4]), (both[:4], both[3:7]), (both[::2], both[4:])]:
        with pytest.raises(plait.Error, match="changes input 'a', in memory that input 'b' has"):
            loaded(a, b)
    with pytest.raises(plait.Error, match="changes input 'a', with a stride of 0"):
        loaded(both[:1].expand(4), torch.ones(4))
    expected = torch.arange(8.0)
    assert_same(loaded(both[::2], both[1::2]), forward(expected[::2], expected[1::2]))
    assert_same(both, expected)


@pytest.mark.parametrize("options", [{}, {"ranks": 3, "strategy": "tensor"}])
def test_eviction_and_deletion_free_the_copies_on_every_rank(tmp_path, options):
    def held():
        gc.collect()
        return [rank["weight_bytes"] for rank in plait.stats()["ranks"]]

    model, x = nn.Linear(64, 96), torch.randn(4, 64)
    plait.export(model, (x,), tmp_path / "m.plait")
    models = [plait.load(tmp_path / "m.plait", max_plans=1, **options) for _ in range(2)]
    models[0](x)
    one = held()
    with growth("compiles") as compiles:
        for index in (1, 0, 0):
            assert_same(models[index](x), model(x))
            assert held() == one
    assert compiles() == 2 and all(one)
    models.clear()
    assert not any(held())


def test_a_short_soak():
    result = run(sys.executable, Path(__file__).with_name("soak.py"), 200, 5000)
    assert result.returncode == 0, result.stdout + result.stderr
