"""Long runs, in a process of their own: soak.py CHANGES CALLS.

CHANGES calls mix new shapes and new weights, while control messages are delayed. Then CALLS calls
must leave memory and descriptors flat. Both run in process and on three ranks."""

import ctypes
import gc
import os
import random
import re
import subprocess
import sys
import tempfile
from pathlib import Path

PLACEMENTS = [{"ranks": 1}, {"ranks": 3, "strategy": "data"}]
SLACK_BYTES = 512 << 10


def run_with_delays():
    with tempfile.TemporaryDirectory() as folder:
        source, library = Path(__file__).with_name("delay.c"), f"{folder}/delay.so"
        subprocess.run(["cc", "-shared", "-fPIC", source, "-o", library], check=True)
        environment = {**os.environ, "LD_PRELOAD": library}
        return subprocess.run([sys.executable, *sys.argv], env=environment).returncode


if not hasattr(ctypes.CDLL(None), "delays"):
    sys.exit(run_with_delays())

import torch  # noqa: E402
from support import assert_within_bound, compiled, growth, kernels_run, mlp  # noqa: E402
from test_weights import CHANGES  # noqa: E402

import plait  # noqa: E402


def mix_changes(count, placements):
    """Two instances take turns in each graph, and the graphs share their weights."""
    choices = random.Random(0)
    models = [mlp(), mlp()]
    functions = [[compiled(model, True, **options) for options in placements] for model in models]
    for _ in range(count):
        index = choices.randrange(2)
        if choices.random() < 0.5:
            changed = choices.choice(models)
            choices.choice(CHANGES)(changed)
            # Keeps the values in range, and every change in sight.
            choices.choice(list(changed.parameters())).data.normal_()
        x = torch.randn(choices.choice([1, 2, 3, 7, 64, choices.randint(2, 300)]), 16)
        assert_within_bound(choices.choice(functions[index])(x), models[index](x))
        assert kernels_run() > 0


def measure():
    """Anonymous bytes and descriptors, of this process and of the latest ranks."""
    gc.collect()
    found = {}
    for pid in {os.getpid(), *(rank["pid"] for rank in plait.stats()["ranks"])}:
        kib = re.search(r"Anonymous:\s*(\d+)", Path(f"/proc/{pid}/smaps_rollup").read_text())[1]
        found[pid] = 1024 * int(kib), len(os.listdir(f"/proc/{pid}/fd"))
    return found


def call_often(count, model, functions):
    inputs = [torch.randn(rows, 16) for rows in (2, 2, 2, 5)]
    for call in range(count):
        if call % 500 == 0:
            CHANGES[call // 500 % len(CHANGES)](model)
            model[0].weight.data.normal_()
        functions[call % len(functions)](inputs[call // 2 % len(inputs)])


def stay_flat(count, options):
    model = mlp()
    with tempfile.NamedTemporaryFile() as file:
        sizes = ({0: torch.export.Dim.DYNAMIC},)
        plait.export(model, (torch.ones(2, 16),), file.name, dynamic_shapes=sizes)
        loaded = plait.load(file.name, **options)
    functions = [compiled(model, True, **options), loaded]
    call_often(500 * len(CHANGES), model, functions)
    before = measure()
    with growth(kernels_run) as kernels:
        call_often(count, model, functions)
    assert kernels() >= count
    for pid, (size, descriptors) in measure().items():
        print(f"{options}: process {pid} grew by {size - before[pid][0]} bytes", flush=True)
        assert size - before[pid][0] <= SLACK_BYTES and descriptors == before[pid][1]


def main(changes, calls):
    torch._dynamo.config.recompile_limit = 32
    torch._dynamo.config.fail_on_recompile_limit_hit = True
    torch.set_grad_enabled(False)
    torch.set_num_threads(1)
    mix_changes(changes, PLACEMENTS[:1])
    with growth("invalidations") as invalidations:
        mix_changes(changes, [PLACEMENTS[1], {"ranks": 3, "strategy": "tensor"}])
    delays = ctypes.c_long.in_dll(ctypes.CDLL(None), "delays").value
    print(f"no stale result, with {invalidations()} invalidations and {delays} delays", flush=True)
    assert min(invalidations(), delays) > changes / 4
    for options in PLACEMENTS:
        stay_flat(calls, options)


main(*map(int, sys.argv[1:]))
