"""Plait without Python: the command, and a C program on the library that `./dev build` makes."""

import json
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from models import Workload

ROOT = Path(__file__).parent.parent
LIBRARY = ROOT / "build" / "lib"
PROGRAMS = ("plait.command", "plait.c")


def output_of(*command: object) -> str:
    return subprocess.check_output([str(word) for word in command], text=True)


def build_caller(folder: Path, library: Path = LIBRARY) -> Path:
    flags = [f"-I{ROOT / 'include'}", f"-L{library}", f"-Wl,-rpath,{library}", "-lplait"]
    output_of("cc", "-O2", ROOT / "bench/call.c", "-o", folder / "call", *flags)
    return folder / "call"


class Program:
    """Takes turns as a Worker does, but starts anew for each, and gives only its median.

    The command's outputs are checked once. The C program runs the same file on zeros.
    """

    def __init__(
        self, engine: str, workload: Workload, threads: int, expected: list[np.ndarray]
    ) -> None:
        import plait

        self._scratch = tempfile.TemporaryDirectory()
        self._folder = folder = Path(self._scratch.name)
        module, inputs = workload.load()
        plait.export(module, (), folder / "model.plait", kwargs=inputs)
        self._caller = build_caller(folder) if engine == "plait.c" else None
        self._threads = threads
        self._command = Path(plait.__file__).with_name("plait")
        self._arguments = [folder / "model.plait", *(f"{x}={folder}/{x}.npy" for x in inputs)]
        for name, array in {**inputs, "expected": expected[0]}.items():
            np.save(folder / f"{name}.npy", array)
        output_of(self._command, "run", *self._arguments, "--expect", folder / "expected.npy")

    def take_turn(self, seconds: float) -> tuple[list[float], float]:
        threads = ("env", f"PLAIT_THREADS={self._threads}")
        if self._caller:
            return [float(output_of(*threads, self._caller, self._arguments[0], 1, seconds))], 0
        flags = ["--scaling", "strong", "--seconds", seconds, "-o", self._folder]
        output_of(*threads, self._command, "bench", *self._arguments, *flags)
        return [json.loads((self._folder / "bench.json").read_text())["points"][0]["median_s"]], 0

    def close(self) -> None:
        self._scratch.cleanup()
