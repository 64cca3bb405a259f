"""Runs the entries of PyTorch's op_db through torch.compile, and compares them with eager."""

import argparse
import fnmatch
import os
import random
import sys
import time
import warnings
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from unittest import mock

import coverage_page
import database
import numpy
import torch
from support import assert_same
from torch.testing._internal import common_methods_invocations
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_leaves

from plait import _native

DTYPES = [getattr(torch, name) for name in _native.DTYPES]
ENTRIES = {entry.full_name: entry for entry in op_db}
SAMPLES_IN_A_GRAPH = 48

# The entries that reach a core operator under another name than its own.
OTHER_CORE_ENTRIES = [
    "__getitem__",
    "cdist",
    "empty",
    "fill",
    "log_softmax",
    "max.reduction_with_dim",
    "max_pool2d_with_indices_backward",
    "min.reduction_with_dim",
    "native_batch_norm",
    "nn.functional.conv*",
    "nn.functional.interpolate.bilinear",
    "nn.functional.interpolate.nearest",
    "nn.functional.pad.re*",
    "nn.functional.embedding_bag",
    "nn.functional.max_pool?d",
    "nn.functional.dropout",
    "softmax",
    "to",
]


@dataclass
class Outcome:
    samples: int = 0  # that eager takes
    left_to_pytorch: set = field(default_factory=set)
    faults: list = field(default_factory=list)
    roundings: list = field(default_factory=list)
    seconds: float = 0

    @property
    def verdict(self):
        if self.faults:
            return "wrong"
        if self.roundings:
            return "rounding"
        if not self.samples:
            return "not on a CPU"
        return "PyTorch" if self.left_to_pytorch else "native"


class Case:
    """One sample, and what eager makes of it."""

    def __init__(self, entry, number, sample):
        self.entry, self.title = entry, f"sample {number}, {sample.summary()}"
        self.arguments = database.copy_of((sample.input, sample.args, sample.kwargs))
        self.after = database.copy_of(self.arguments)
        state = torch.get_rng_state()
        self.expected = call(entry.op, self.after)
        is_random = not torch.equal(state, torch.get_rng_state())
        self.has_values = not is_random and "empty" not in entry.name

    def needs_a_kernel(self):
        given = {x.untyped_storage().data_ptr() for x in dense_tensors(self.after)}
        made = [x for x in dense_tensors(self.expected) if x.numel() > 0]
        return any(x.untyped_storage().data_ptr() not in given for x in made)

    def compare(self, result, after):
        database.assert_same_layouts((result, after), (self.expected, self.after))
        if self.entry.name == "topk":
            self._compare_up_to_ties(*result)
        elif self.has_values:
            actual, expected = (result, after), (self.expected, self.after)
            database.assert_same_values(self.entry, actual, expected, self._reference)

    def _compare_up_to_ties(self, values, indices):
        """PyTorch leaves open which of equal elements an index names."""
        x, others, _ = self.arguments
        dim = others[1] if len(others) > 1 else -1
        assert_same((values, x.gather(dim, indices)), (self.expected[0],) * 2, rtol=0, atol=0)
        in_order = torch.atleast_1d(indices).sort(dim).values
        assert (in_order.diff(dim=dim) > 0).all(), "an index is given twice"

    def _reference(self):
        arguments = database.in_float64(self.arguments)
        return call(self.entry.op, arguments), arguments


def dense_tensors(tree):
    leaves = tree_leaves(tree)
    return [x for x in leaves if isinstance(x, torch.Tensor) and x.layout == torch.strided]


def call(op, arguments):
    first, others, keywords = arguments
    return op(first, *others, **keywords)


def call_each(op, batch):
    return [call(op, arguments) for arguments in batch]


def call_only(op, batch):
    """Without the loop, in which Dynamo cannot resume after a graph break."""
    return [call(op, batch[0])]


def cases_of(entry, dtype, limit):
    for seed in (torch.manual_seed, random.seed, numpy.random.seed):
        seed(0)
    try:
        samples = list(enumerate(entry.sample_inputs("cpu", dtype)))
    except (RuntimeError, AssertionError):
        return []
    if limit and len(samples) > limit:
        samples = sorted(random.Random(0).sample(samples, limit), key=lambda pair: pair[0])
    cases = []
    for number, sample in samples:
        try:
            cases.append(Case(entry, number, sample))
        except (RuntimeError, AssertionError):
            continue
    return cases


def run_graph(cases, outcome, is_whole):
    batch = [database.copy_of(case.arguments) for case in cases]
    torch._dynamo.reset()
    function = call_each if is_whole else call_only
    fast = torch.compile(function, backend="plait", fullgraph=is_whole, dynamic=False)
    with database.watch() as work:
        results = fast(cases[0].entry.op, batch)
    outcome.left_to_pytorch |= {name.removeprefix("aten.") for name in work.fallbacks}
    if not is_whole:
        outcome.left_to_pytorch.add("a graph break")
    elif not work.kernels and not work.fallbacks and any(c.needs_a_kernel() for c in cases):
        outcome.left_to_pytorch.add("Dynamo's own evaluation")
    for case, result, after in zip(cases, results, batch, strict=True):
        try:
            case.compare(result, after)
        except database.RoundingError as error:
            outcome.roundings.append(str(error))
        except AssertionError as error:
            outcome.faults.append(f"{case.title}: {error}")


def can_be_captured(case):
    """Whether PyTorch can make one graph of it, with Plait left out."""
    torch._dynamo.reset()
    captured = torch.compile(call_each, backend="aot_eager", fullgraph=True, dynamic=False)
    try:
        captured(case.entry.op, [database.copy_of(case.arguments)])
    except Exception:
        return False
    return True


def run_cases(cases, outcome, is_whole=True):
    """Together in one graph; if that fails, one by one; and with graph breaks if one must."""
    try:
        run_graph(cases, outcome, is_whole)
    except Exception as error:
        if len(cases) > 1:
            for case in cases:
                run_cases([case], outcome)
        elif is_whole and not can_be_captured(cases[0]):
            run_cases(cases, outcome, is_whole=False)
        else:
            outcome.faults.append(f"{cases[0].title}: {type(error).__name__}: {error}")


def run_entry(name, dtype, limit=None):
    """`limit` is the most samples to run, which are then a fixed choice among the entry's."""
    start = time.process_time()
    # The database reseeds around each random op, which Dynamo cannot trace.
    unseeded = mock.patch.object(common_methods_invocations, "wrapper_set_seed", call_directly)
    with unseeded, torch.no_grad(), warnings.catch_warnings(action="ignore"):
        cases = cases_of(ENTRIES[name], dtype, limit)
        outcome = Outcome(len(cases))
        for first in range(0, len(cases), SAMPLES_IN_A_GRAPH):
            run_cases(cases[first : first + SAMPLES_IN_A_GRAPH], outcome)
    outcome.seconds = time.process_time() - start
    return outcome


def call_directly(op, *args, **kwargs):
    return op(*args, **kwargs)


def takes(name, dtype):
    return dtype in ENTRIES[name].supported_dtypes("cpu")


def matching(patterns):
    return [name for name in ENTRIES if any(fnmatch.fnmatchcase(name, p) for p in patterns)]


def core_entries():
    """Those that exercise the core operators which Plait runs."""
    ways = coverage_page.core_operators()
    names = ways[coverage_page.LOWERED] + ways[coverage_page.DECOMPOSED]
    packets = {name.partition(".")[0].strip("_").removesuffix("_forward") for name in names}
    namesakes = [
        name
        for name, entry in ENTRIES.items()
        if entry.name.removeprefix("nn.functional.").strip("_") in packets
    ]
    return matching(namesakes + OTHER_CORE_ENTRIES)


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=["*"], help="entries, such as 'masked.*'")
    parser.add_argument("--core", action="store_true", help="the entries of core operators")
    parser.add_argument("--dtypes", nargs="+", default=["float32"], choices=_native.DTYPES)
    parser.add_argument("--samples", type=int, help="run at most so many of each entry")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--page", type=Path, help="write the float32 results here, as Markdown")
    return parser.parse_args()


def main():
    options = parse_arguments()
    names = core_entries() if options.core else matching(options.names)
    dtypes = [getattr(torch, name) for name in options.dtypes]
    runs = [(name, dtype) for dtype in dtypes for name in names if takes(name, dtype)]
    outcomes = {}
    results = database.isolated(lambda run: run_entry(*run, options.samples), runs, options.jobs)
    for (name, dtype), outcome in results:
        outcomes[name, dtype] = outcome = outcome or Outcome(faults=["the process died"])
        print(
            f"{outcome.verdict:8} {name} {dtype} ({outcome.samples}, {outcome.seconds:.1f} s)",
            *sorted(outcome.left_to_pytorch),
            *outcome.roundings,
            flush=True,
        )
        for fault in outcome.faults[:2]:
            print(f"    1 of {len(outcome.faults)}:", " ".join(fault.split())[:700], flush=True)
    verdicts = Counter(outcome.verdict for outcome in outcomes.values())
    print(", ".join(f"{count} {verdict}" for verdict, count in verdicts.most_common()))
    if options.page:
        in_float32 = {name: o for (name, dtype), o in outcomes.items() if dtype == torch.float32}
        options.page.write_text(coverage_page.render(in_float32))
    return int("wrong" in verdicts or not runs)


if __name__ == "__main__":
    sys.exit(main())
