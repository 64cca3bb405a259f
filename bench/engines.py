"""The ways of running a model. A new peer is a function and a row of ENGINES.

Each function is called in a process of its own, with gradients off, and returns the call to time.
"""

import copy
import tempfile
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
from models import Inputs

Call = Callable[[], Any]
TRIAL_CALLS = 15


def best_seconds(call: Call) -> float:
    return min(timeit.repeat(call, number=1, repeat=TRIAL_CALLS))


def in_best_layout(
    prepare: Callable[[torch.nn.Module], Any], module: torch.nn.Module, inputs: Inputs
) -> Call:
    """Tries images as they are and channels-last, since which is faster depends on the CPU."""
    plain = partial(prepare(module), **inputs)
    if all(x.dim() != 4 for x in inputs.values()):
        return plain
    layout = torch.channels_last
    moved = {name: x.to(memory_format=layout) if x.dim() == 4 else x for name, x in inputs.items()}
    channels_last = partial(prepare(copy.deepcopy(module).to(memory_format=layout)), **moved)
    return min(plain, channels_last, key=best_seconds)


def eager(module: torch.nn.Module, inputs: Inputs) -> Call:
    return in_best_layout(torch.inference_mode(), module, inputs)


def inductor(module: torch.nn.Module, inputs: Inputs) -> Call:
    """Frozen, and with its kernels called from C++ and not from Python."""
    import torch._inductor.config

    torch._inductor.config.freezing = True
    torch._inductor.config.cpp_wrapper = True
    return in_best_layout(partial(torch.compile, fullgraph=True, dynamic=False), module, inputs)


def plait_compile(module: torch.nn.Module, inputs: Inputs) -> Call:
    compiled = torch.compile(module, backend="plait", fullgraph=True, options={"strict": True})
    return partial(compiled, **inputs)


def plait_load(module: torch.nn.Module, inputs: Inputs) -> Call:
    import plait

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "model.plait"
        plait.export(module, (), path, kwargs=inputs)
        return partial(plait.load(path), **inputs)


ENGINES: dict[str, Callable[[torch.nn.Module, Inputs], Call]] = {
    "plait": plait_compile,
    "plait.load": plait_load,
    "eager": eager,
    "inductor": inductor,
}


def is_plait(engine: str) -> bool:
    return engine.startswith("plait")
