"""Ctrl-C and dead ranks, as a script sees them. Each runs apart, and without PyTorch."""

import pytest
import torch
from support import run_python
from torch import nn

import plait

WIDTH, LAYERS = 1024, 400

PRELUDE = """
import os, signal, sys, threading, time
sys.modules["torch"] = None
import numpy, plait
model = plait.load({path!r}, threads=1, **{options!r})

def check(rows):
    x = numpy.random.default_rng(0).random((rows, {width}), "float32")
    assert numpy.array_equal(model(x), numpy.roll(x, {layers}, 1))

def soon(pid, number):
    threading.Timer(0.2, os.kill, (pid, number)).start()

check(4)
endless = numpy.ones((8192, {width}), "float32")
"""


class Rolls(nn.Module):
    """Each product turns the columns by one."""

    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.eye(WIDTH).roll(1, 1))

    def forward(self, x):
        for _ in range(LAYERS):
            x = x @ self.weight
        return x


@pytest.fixture(scope="module")
def script(tmp_path_factory):
    path = str(tmp_path_factory.mktemp("rolls") / "model.plait")
    shapes = [{0: torch.export.Dim("rows")}]
    with torch.no_grad():
        plait.export(Rolls(), (torch.ones(4, WIDTH),), path, dynamic_shapes=shapes)

    def run(source, **options):
        prelude = PRELUDE.format(path=path, options=options, width=WIDTH, layers=LAYERS)
        result = run_python(prelude + source)
        assert result.returncode == 0, result.stderr
        return result.stdout

    return run


@pytest.mark.parametrize("options", [{}, {"ranks": 2, "strategy": "data"}])
def test_ctrl_c_interrupts_a_call_and_the_next_is_right(script, options):
    source = """
signal.signal(signal.SIGINT, signal.default_int_handler)
start = time.monotonic()
soon(os.getpid(), signal.SIGINT)
try:
    model(endless)
except KeyboardInterrupt:
    print(time.monotonic() - start)
check(5)
"""
    # The whole call is 7 TFLOP, which no two cores do in this time.
    assert float(script(source, **options)) < 10


def test_a_call_goes_on_if_the_handler_does_not_raise(script):
    source = """
signal.signal(signal.SIGINT, lambda *_: print("handled"))
soon(os.getpid(), signal.SIGINT)
check(128)
"""
    assert script(source) == "handled\n"


def test_a_dead_rank_is_a_rank_error_and_the_next_call_is_right(script):
    source = """
soon(plait.stats()["ranks"][1]["pid"], signal.SIGKILL)
try:
    model(endless)
except plait.RankError as error:
    print(str(error).replace(os.uname().nodename, "HOST"))
check(5)
"""
    assert script(source, ranks=2, strategy="data") == "rank 1 on HOST died\n"
