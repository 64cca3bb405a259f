"""What is compiled, and for which instruction set."""

import platform

import pytest
import torch
import torch.nn.functional as F
from support import assert_same, check, compiled, mlp

import plait
from plait import _decompositions

aten = torch.ops.aten


@pytest.mark.skipif(platform.machine() != "x86_64", reason="there is one instruction set")
def test_isa_holds_every_object_to_it(tmp_path):
    log, compiler = tmp_path / "log", tmp_path / "compiler"
    compiler.write_text(f'#!/bin/sh\necho "$@" >>{log}\nexec cc "$@"\n')
    compiler.chmod(0o700)
    model, x = mlp(), torch.randn(5, 16)
    assert_same(compiled(model, isa="sse2", compiler=str(compiler))(x), model(x))
    flags = {word for word in log.read_text().split() if word.startswith("-march")}
    assert flags == {"-march=x86-64"}


def test_an_unknown_isa_is_refused(tmp_path):
    plait.export(mlp(), (torch.randn(5, 16),), tmp_path / "model.plait")
    with pytest.raises(plait.Error, match=r"option 'isa' takes .*, not 'mmx'"):
        plait.load(tmp_path / "model.plait", isa="mmx")


def test_a_chain_of_views_may_be_longer_than_python_can_recurse():
    def turn(x):
        x = -x
        for _ in range(601):
            x = x.t()
        return x

    check(turn, torch.randn(3, 4))


def test_the_steps_of_an_unrolled_loop_share_their_kernels(tmp_path):
    def scan(steps, x):
        for step in steps:
            x = (x + step).softmax(-1).t()
        return x

    check(scan, torch.randn(40, 20, 20), torch.randn(20, 20), cache_dir=str(tmp_path))
    functions = sum(path.read_text().count("NAME(run)") for path in tmp_path.glob("*/*.c"))
    assert 0 < functions < 10


def test_compile_takes_apart_every_op_that_export_does():
    keys = torch._C.DispatchKey
    own = (keys.CPU, keys.CompositeExplicitAutograd, keys.CompositeExplicitAutogradNonFunctional)
    for op in set(_decompositions.for_export().keys()) - set(_decompositions.for_compile()):
        has_kernel = any(torch._C._dispatch_has_kernel_for_dispatch_key(op.name(), k) for k in own)
        assert op._can_decompose()
        assert op.namespace != "aten" or not has_kernel, op


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_composite_ops_are_taken_apart_in_every_mode(mode):
    def composite(x):
        return (
            F.linear(x, x[0, 0]),
            torch.einsum("abcd,abed->abce", x, x),
            F.layer_norm(x, (6,)),
            F.avg_pool1d(x[0], 2),
            F.interpolate(x, scale_factor=2),
            torch.native_channel_shuffle(x, 2),
            aten.upsample_nearest2d(x, [7, 9]),
        )

    with mode():
        check(composite, torch.randn(2, 4, 5, 6))


@pytest.mark.parametrize("dynamic", [False, True])
def test_the_index_of_many_shuffles_and_rolls_stays_short(dynamic):
    def shuffle(x, y):
        x, rolled = x @ y, x
        for i in range(40):
            x = x.transpose(1, 2).reshape(len(x), (10, 16, 6)[i % 3], -1) + 1
            rolled = rolled.roll(i + 1, 1).flip(1)
        return x, rolled

    x, y = torch.randint(4, (3, 16, 7)).float(), torch.randint(4, (7, 15)).float()
    if dynamic:
        torch._dynamo.mark_dynamic(x, 0)
    check(shuffle, x, y)


def test_every_step_of_a_long_chain_on_a_weight_follows_it():
    class Decay(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.rate = torch.nn.Parameter(torch.rand(8) / 8 + 0.85)

        def forward(self, x):
            power = self.rate
            for _ in range(220):
                power = power * self.rate
                x = x + power
            return x

    model, x = Decay(), torch.randn(3, 8)
    fast = compiled(model)
    assert_same(fast(x), model(x))
    model.rate.mul_(0.5)
    assert_same(fast(x), model(x))
