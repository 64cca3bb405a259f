"""Helpers that the Python tests share."""

import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import torch
from torch import nn
from torch.utils._pytree import tree_leaves, tree_map_only

import plait

COMMAND = str(Path(plait.__file__).with_name("plait"))
MPIRUN = ["mpirun", "-n", "2", "--oversubscribe", "--map-by", "slot", "--bind-to", "none"]
MPIRUN += ["--mca", "mpi_yield_when_idle", "1"] + ["--allow-run-as-root"] * (os.geteuid() == 0)


def compiled(model, dynamic=None, **options):
    """In one graph with no fallback, so that a result can only have come from Plait."""
    options = {"strict": True, **options}
    return torch.compile(model, backend="plait", fullgraph=True, dynamic=dynamic, options=options)


class Function(nn.Module):
    """A function as a module, which `plait.export` needs."""

    def __init__(self, forward):
        super().__init__()
        self.forward = forward


def mlp():
    return nn.Sequential(nn.Linear(16, 64), nn.GELU(), nn.Linear(64, 8)).eval()


def kernels_run():
    return sum(rank["kernels_run"] for rank in plait.stats()["ranks"])


def run_in_process():
    """The statistics of ranks are those of where the latest call ran."""
    compiled(lambda x: -x)(torch.ones(1))


def captures():
    return torch._dynamo.utils.counters["stats"]["unique_graphs"]


@contextmanager
def growth(counter):
    """Yields a function that says how far a counter, or one of plait.stats(), has risen."""
    read = counter if callable(counter) else lambda: plait.stats()[counter]
    before = read()
    yield lambda: read() - before


def assert_same(actual, expected, **tolerances):
    torch.testing.assert_close(actual, expected, equal_nan=True, **tolerances)


def assert_within_bound(actual, expected):
    """The largest error is at most 1e-4 of the largest output."""
    for got, wanted in zip(tree_leaves(actual), tree_leaves(expected), strict=True):
        assert got.shape == wanted.shape
        assert (torch.as_tensor(got) - wanted).abs().max() <= 1e-4 * wanted.abs().max()


def check(function, *inputs, dynamic=None, **options):
    """Compares Plait with eager PyTorch, in the results and in what happens to the inputs."""
    copies = tree_map_only(torch.Tensor, torch.clone, inputs)
    expected = function(*copies)
    assert_same(compiled(function, dynamic, **options)(*inputs), expected)
    assert_same(inputs, copies)


def run(*command, env=None):
    environment = {**os.environ, **(env or {})}
    command = [str(word) for word in command]
    return subprocess.run(command, capture_output=True, text=True, timeout=280, env=environment)


def run_python(source, env=None):
    return run(sys.executable, "-c", source, env=env)
