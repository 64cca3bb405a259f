"""What is compiled, and for which instruction set."""

import platform

import pytest
import torch
from support import assert_same, check, compiled, mlp

import plait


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
