"""Random programs against eager. As a command, `test_random_programs.py FIRST COUNT` runs more."""

import argparse
import contextlib
import io
import os
import sys
import traceback
from collections import Counter

import database
import pytest
import torch
from random_programs import Writer
from support import assert_same, compiled, growth
from torch._dynamo.exc import TorchRuntimeError

# Of the largest value in the program, for a result that was rounded in each type.
TOLERANCES = {torch.float64: 1e-12, torch.float32: 1e-5, torch.float16: 2e-3, torch.bfloat16: 2e-2}


def largest(tensors):
    floats = [x.detach() for x in tensors if x.is_floating_point() and x.numel()]
    return max([1.0, *(float(x.abs().max()) for x in floats)])


def compare(program, fast, call):
    results, inputs, gradients = program.run(fast, call)
    expected, changed, wanted = program.run(program.function(), call)
    scale = largest(program.run(program.function(list(program.rounding)), call)[0])
    for name, got, right in zip(program.results, results, expected, strict=True):
        atol = TOLERANCES.get(program.rounding[name], 0) * scale
        assert_same(got, right, rtol=0, atol=atol, msg=lambda text, name=name: f"{name}: {text}")
    assert_same(inputs, changed, rtol=0, atol=0)
    database.assert_same_layouts(results, expected)
    if gradients and wanted:
        assert_same(gradients, wanted, rtol=0, atol=1e-4 * largest(wanted))
    assert len(gradients) == len(wanted)


def check_seed(seed):
    program = Writer(seed).write()
    print(f"# dynamic={program.is_dynamic}, gradients={program.has_gradients}")
    for x in (given.make(False) for call in program.calls for given in call):
        print(f"# {x.dtype}, shape {list(x.shape)}, strides {x.stride()}")
    print(program.source())
    fast = compiled(program.function(), program.is_dynamic, threads=1 + seed % 3)
    with growth("compiles") as plans:
        for call in program.calls:
            compare(program, fast, call)
    return plans()


@pytest.mark.parametrize("seed", range(40))
def test_a_random_program_matches_eager(seed):
    assert check_seed(seed) > 0


def report(seed):
    """The verdict, and for a failure the program and the error."""
    with contextlib.redirect_stdout(io.StringIO()) as text:
        try:
            return ("right" if check_seed(seed) else "right without a kernel"), ""
        except TorchRuntimeError:
            return "that Dynamo cannot trace", ""
        except Exception as error:
            lines = "".join(traceback.format_exception_only(error)).strip().splitlines()
            return "failed", text.getvalue() + "\n".join(lines[:8])


def main():
    parser = argparse.ArgumentParser(description="Compares Plait with eager on random programs.")
    parser.add_argument("first", type=int, help="the first seed")
    parser.add_argument("count", type=int)
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    options = parser.parse_args()
    seeds, verdicts = range(options.first, options.first + options.count), Counter()
    for seed, result in database.isolated(report, seeds, options.jobs):
        verdict, details = result or ("failed", "the process died")
        verdicts[verdict] += 1
        if details:
            print(f"== seed {seed}\n{details}", flush=True)
    print(", ".join(f"{count} {verdict}" for verdict, count in verdicts.items()))
    return verdicts["failed"] > 0


if __name__ == "__main__":
    sys.exit(main())
