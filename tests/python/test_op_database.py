"""A fixed sample of PyTorch's op_db. `./dev coverage` runs all of it."""

import re
import zlib
from pathlib import Path

import coverage_page
import op_database
import pytest
import torch
from torch.fx.experimental.proxy_tensor import make_fx

from plait import _decompositions

PAGE = Path(__file__).parents[2] / "docs" / "coverage.md"
NATIVE = set(re.findall(r"`(\S+)`", PAGE.read_text().partition("## Native entries")[2]))
OTHER_DTYPES = [dtype for dtype in op_database.DTYPES if dtype != torch.float32]


def lot(name, count):
    """By the name alone, so that the sample stays as the database grows."""
    return zlib.crc32(name.encode()) % count


def in_another_dtype(name):
    dtypes = [dtype for dtype in OTHER_DTYPES if op_database.takes(name, dtype)]
    return [(name, dtypes[lot(name, len(dtypes))])] if dtypes else []


FLOAT32_SAMPLE = [
    name
    for name in op_database.ENTRIES
    if op_database.takes(name, torch.float32) and lot(name, 4) == 0
]
CORE_SAMPLE = [run for name in op_database.core_entries() for run in in_another_dtype(name)]


@pytest.mark.parametrize("name", FLOAT32_SAMPLE)
def test_an_entry_is_right_and_as_native_as_documented(name):
    outcome = op_database.run_entry(name, torch.float32, limit=6)
    assert not outcome.faults
    assert name not in NATIVE or outcome.verdict == "native", outcome.left_to_pytorch


@pytest.mark.parametrize(("name", "dtype"), CORE_SAMPLE, ids=str)
def test_a_core_operator_takes_other_types(name, dtype):
    outcome = op_database.run_entry(name, dtype, limit=3)
    assert not outcome.faults and not outcome.roundings
    assert name not in NATIVE or not outcome.left_to_pytorch


def test_no_core_operator_is_missing():
    missing = set(coverage_page.core_operators()[coverage_page.PYTORCH])
    assert missing == {"_fft_c2r", "_fft_r2c", "nonzero", "_local_scalar_dense"}


def test_the_page_shows_enough_native_entries():
    assert len(NATIVE) >= 550


def test_a_lowered_op_stays_whole_and_another_is_taken_apart():
    def function(x):
        return torch.ops.aten.take(torch.ops.aten.addmv(x[0], x, x[1]), torch.zeros(1).long())

    traced = make_fx(function, _decompositions.for_compile())(torch.ones(2, 2))
    ops = {node.target for node in traced.graph.nodes}
    assert torch.ops.aten.take.default in ops
    assert torch.ops.aten.addmv.default not in ops


@pytest.mark.parametrize(
    "spoil",
    [lambda x: x + 1e-4, lambda x: x.t().contiguous().t(), torch.Tensor.double],
    ids=["values", "strides", "dtype"],
)
def test_the_runner_notices_a_wrong_result(spoil):
    case = op_database.cases_of(op_database.ENTRIES["sin"], torch.float32, 1)[0]
    case.compare(case.expected, case.after)
    with pytest.raises(AssertionError):
        case.compare(spoil(case.expected), case.after)
