"""What the benchmarks print."""

import os
import re
from pathlib import Path

import torch


def print_table(title: str, header: list[str], rows: list[list[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    print(f"\n{title}\n")
    for row in [header, ["-" * width for width in widths], *rows]:
        cells = (cell.ljust(width) for cell, width in zip(row, widths, strict=True))
        print(f"| {' | '.join(cells)} |")


def print_machine(threads: int) -> None:
    name = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    print(
        f"{name[1] if name else os.uname().machine} ({torch.backends.cpu.get_cpu_capability()}), "
        f"{threads} threads on CPUs {sorted(os.sched_getaffinity(0))}, "
        f"PyTorch {torch.__version__}"
    )
