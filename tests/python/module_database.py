"""Runs the entries of PyTorch's module_db through torch.compile, and compares them with eager."""

import argparse
import copy
import fnmatch
import os
import random
import sys
import time
import warnings
from dataclasses import dataclass, field

import database
import torch
from support import compiled
from torch.testing._internal.common_modules import module_db
from torch.utils._pytree import tree_leaves, tree_map_only

ENTRIES = {entry.name.removeprefix("nn."): entry for entry in module_db}
# Whether the module is in training mode, and whether gradients are taken.
PASSES = {"train": (True, True), "eval": (False, True), "inference": (False, False)}
SAMPLES_IN_A_GRAPH = 24
# How many samples run in eval mode too, if the database says that the mode makes no difference.
REPEATED_SAMPLES = 16


@dataclass
class Outcome:
    runs: int = 0  # of one sample in one pass
    faults: list = field(default_factory=list)
    roundings: list = field(default_factory=list)
    seconds: float = 0


def without_randomness(module):
    for part in module.modules():
        if isinstance(part, torch.nn.Dropout):
            part.p = 0.0
        elif isinstance(getattr(part, "dropout", None), float):
            part.dropout = 0.0
    return module


def each_once(function, tree):
    """Maps the tensors of a tree. One that is there twice stays one, which attention looks at."""
    made = {}
    return tree_map_only(torch.Tensor, lambda x: made.setdefault(id(x), function(x)), tree)


class Case:
    """A module with its arguments."""

    def __init__(self, title, module, arguments):
        self.title, self.module, self.arguments = title, module, arguments

    def copy(self, dtype=torch.float32):
        def as_leaf(x):
            converted = x.detach().to(dtype if x.is_floating_point() else x.dtype, copy=True)
            return converted.requires_grad_(x.requires_grad)

        module = copy.deepcopy(self.module).to(dtype)
        return Case(self.title, module, each_once(as_leaf, self.arguments))

    def variables(self):
        tensors = [*tree_leaves(self.arguments), *self.module.parameters()]
        return [x for x in tensors if isinstance(x, torch.Tensor) and x.requires_grad]

    def run_eagerly(self):
        result = call(self.module, self.arguments)
        return result, *gradients([self], [result]), list(self.module.buffers())


def call(module, arguments):
    args, kwargs = arguments
    return module(*args, **kwargs)


def call_each(modules, batch):
    return [call(modules[i], batch[i]) for i in range(len(batch))]


def gradients(cases, results):
    """For each case, those of its inputs and parameters, from one backward pass."""
    outputs, seeds = [], []
    for result in results:
        generator = torch.Generator().manual_seed(1)
        for x in tree_leaves(result):
            if isinstance(x, torch.Tensor) and x.requires_grad and torch.is_grad_enabled():
                outputs.append(x)
                seeds.append(torch.randn(x.shape, generator=generator).to(x.dtype))
    if not outputs:
        return [[] for _ in cases]
    variables = [x for case in cases for x in case.variables()]
    found = iter(torch.autograd.grad(outputs, variables, seeds, materialize_grads=True))
    return [[next(found) for _ in case.variables()] for case in cases]


def cases_of(entry, name, limit):
    training, has_gradients = PASSES[name]
    torch.manual_seed(0)
    samples = entry.module_inputs_func(
        entry, device="cpu", dtype=torch.float32, requires_grad=has_gradients, training=training
    )
    samples = [pair for pair in enumerate(samples) if pair[1].forward_input]
    if not training and not entry.train_and_eval_differ:
        limit = min(limit or REPEATED_SAMPLES, REPEATED_SAMPLES)
    if limit and len(samples) > limit:
        samples = sorted(random.Random(name).sample(samples, limit), key=lambda pair: pair[0])
    cases = []
    for number, sample in samples:
        made, given = sample.constructor_input, sample.forward_input
        module = without_randomness(entry.module_cls(*made.args, **made.kwargs)).train(training)
        cases.append(Case(f"{name} {number} {sample.desc}", module, (given.args, given.kwargs)))
    return cases


def compare(entry, case, ours, result, found):
    if entry.is_lazy:  # Its parameters were made during the compiled call.
        case = Case(case.title, ours.module, case.arguments)
    expected = case.copy().run_eagerly()
    database.assert_same_layouts(result, expected[0])
    actual = result, found, list(ours.module.buffers())
    database.assert_same_values(entry, actual, expected, case.copy(torch.float64).run_eagerly)


def assert_native(work, made):
    has_elements = any(isinstance(x, torch.Tensor) and x.numel() for x in tree_leaves(made))
    assert work.kernels or not has_elements, "no kernel ran"
    assert not work.fallbacks, f"PyTorch ran {sorted(work.fallbacks)}"


def run_graph(entry, cases, outcome):
    """In one graph and under `strict`, so that neither Dynamo nor Plait leaves work to eager."""
    ours = [case.copy() for case in cases]
    torch._dynamo.reset()
    fast = compiled(call_each, dynamic=False)
    with database.watch() as work:
        results = fast([case.module for case in ours], [case.arguments for case in ours])
    assert_native(work, results)
    with database.watch() as work:
        found = gradients(ours, results)
    assert_native(work, found)
    for compared in zip(cases, ours, results, found, strict=True):
        try:
            compare(entry, *compared)
        except database.RoundingError as error:
            outcome.roundings.append(f"{compared[0].title}: {error}")
        except AssertionError as error:
            outcome.faults.append(f"{compared[0].title}: {error}")


def run_cases(entry, cases, outcome):
    """Together, and if that raises one by one, to name the sample."""
    try:
        run_graph(entry, cases, outcome)
    except Exception as error:
        if len(cases) == 1:
            outcome.faults.append(f"{cases[0].title}: {type(error).__name__}: {error}")
            return
        for case in cases:
            run_cases(entry, [case], outcome)


def run_entry(name, limit=None, passes=PASSES):
    """`limit` is the most samples to run in each pass, which are then a fixed choice."""
    start, entry, outcome = time.process_time(), ENTRIES[name], Outcome()
    with torch._dynamo.config.patch(allow_rnn=True), warnings.catch_warnings(action="ignore"):
        for pass_name in passes:
            with torch.set_grad_enabled(PASSES[pass_name][1]):
                cases = cases_of(entry, pass_name, limit)
                outcome.runs += len(cases)
                for first in range(0, len(cases), SAMPLES_IN_A_GRAPH):
                    run_cases(entry, cases[first : first + SAMPLES_IN_A_GRAPH], outcome)
    outcome.seconds = time.process_time() - start
    return outcome


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=["*"], help="entries, such as 'Conv*'")
    parser.add_argument("--passes", nargs="+", default=list(PASSES), choices=PASSES)
    parser.add_argument("--samples", type=int, help="run at most so many of each entry and pass")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    return parser.parse_args()


def main():
    options = parse_arguments()
    names = [n for n in ENTRIES if any(fnmatch.fnmatchcase(n, p) for p in options.names)]
    outcomes = []
    for name, outcome in database.isolated(
        lambda name: run_entry(name, options.samples, options.passes), names, options.jobs
    ):
        outcomes.append(outcome := outcome or Outcome(faults=["the process died"]))
        verdict = "wrong" if outcome.faults else "rounding" if outcome.roundings else "native"
        print(
            f"{verdict:8} {name} ({outcome.runs}, {outcome.seconds:.1f} s)",
            *outcome.roundings,
            flush=True,
        )
        for fault in outcome.faults[:3]:
            print(f"    1 of {len(outcome.faults)}:", " ".join(fault.split())[:700], flush=True)
    passed = sum(not outcome.faults and not outcome.roundings for outcome in outcomes)
    runs = sum(outcome.runs for outcome in outcomes)
    print(f"{passed} of {len(outcomes)} entries pass, in {runs} runs of a sample")
    return int(any(outcome.faults for outcome in outcomes) or not outcomes)


if __name__ == "__main__":
    sys.exit(main())
