"""The least time that a model can take on this machine."""

import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

import torch
from models import Inputs
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode


class Rates(NamedTuple):
    """What all threads together can do in a second."""

    operations: float
    bytes: float


def measure_rates(threads: int, avx2: bool = False) -> Rates:
    source = Path(__file__).with_name("rates.c")
    with tempfile.TemporaryDirectory() as folder:
        program = f"{folder}/rates"
        flags = ["-O2", "-march=native", "-ffp-contract=fast", "-pthread", f"-DTHREADS={threads}"]
        flags += ["-mno-avx512f"] * avx2
        subprocess.run(["cc", *flags, source, "-o", program], check=True)
        return Rates(*map(float, subprocess.check_output([program]).split()))


def weight_bytes(module: torch.nn.Module) -> int:
    """Of the weights that a call reads whole, which leaves out a table that is only looked up."""
    weights = {
        weight
        for part in module.modules()
        if not isinstance(part, torch.nn.Embedding)
        for weight in part.parameters(recurse=False)
    }
    return sum(weight.nbytes for weight in weights)


def least_seconds(
    module: torch.nn.Module, inputs: Inputs, rates: Rates, per_word: int = 1
) -> float:
    """The longer of the time for its products and the time to read its weights from memory."""
    counter = FlopCounterMode(display=False)
    with torch.no_grad(), sdpa_kernel(SDPBackend.MATH), counter:
        module.requires_grad_(False)(**inputs)
    return max(
        counter.get_total_flops() / rates.operations / per_word, weight_bytes(module) / rates.bytes
    )
