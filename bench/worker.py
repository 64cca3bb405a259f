"""One engine with one workload, in a process that lives until all rounds are over."""

import contextlib
import multiprocessing
import os
import time
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np
import torch
from engines import ENGINES, Call, is_plait
from models import Workload
from precision import PRECISIONS
from torch.utils._pytree import tree_leaves

WARM_UP_CALLS = 3
FEWEST_CALLS = 3
# Imported once for all workers, in a process that starts no threads.
PRELOADED = ["torch._inductor.compile_fx", "timm", "transformers.modeling_utils"]


def arrays(result: Any) -> list[np.ndarray]:
    """A model's outputs, which an engine gives alone, by name or in a list."""
    values = result.values() if hasattr(result, "keys") else tree_leaves(result)
    return [np.asarray(x.float() if isinstance(x, torch.Tensor) else x) for x in values]


def relative_error(result: Any, expected: list[np.ndarray]) -> float:
    """The largest error of any output, as a share of that output's largest value."""
    errors = []
    for got, wanted in zip(arrays(result), expected, strict=True):
        if got.shape != wanted.shape:
            raise ValueError(f"an output has shape {got.shape}, not {wanted.shape}")
        errors.append(np.abs(got - wanted).max() / np.abs(wanted).max())
    return float(np.max(errors))


def plait_kernels_run() -> int:
    import plait

    return sum(rank["kernels_run"] for rank in plait.stats()["ranks"])


def time_calls(call: Call, seconds: float) -> tuple[list[float], Any]:
    """The seconds that each call took, and the last result."""
    result = call()  # Wakes the threads and refills the caches after the other engines' turns.
    times: list[float] = []
    end = time.perf_counter() + seconds
    while len(times) < FEWEST_CALLS or time.perf_counter() < end:
        start = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - start)
    return times, result


def keeping_folder(workload: Workload) -> Path:
    kind = f"torch {torch.__version__} {torch.backends.cpu.get_cpu_capability()}"
    return Path(__file__).parent.parent / "build" / "peers" / f"{kind} {workload}".replace(" ", "_")


def serve(engine: str, workload: Workload, threads: int, driver: Connection) -> None:
    os.environ["PLAIT_THREADS"] = str(threads)
    torch.set_num_threads(threads)
    torch.set_grad_enabled(False)
    expected = driver.recv()
    call = ENGINES[engine](*workload.load(), keeping_folder(workload))
    for _ in range(WARM_UP_CALLS):
        call()
    driver.send("ready")
    while (seconds := driver.recv()) is not None:
        kernels_before = plait_kernels_run() if is_plait(engine) else 0
        times, result = time_calls(call, seconds)
        if is_plait(engine) and plait_kernels_run() == kernels_before:
            raise RuntimeError("no kernel of Plait's ran")
        error = relative_error(result, expected)
        if not error <= PRECISIONS[workload.precision].tolerance:
            raise ValueError(f"the outputs are off by {error:.1e} of their largest value")
        driver.send((times, error))


class Worker:
    """The driver's end. The process is ready once this is made, and sleeps between turns."""

    def __init__(
        self, engine: str, workload: Workload, threads: int, expected: list[np.ndarray]
    ) -> None:
        self.name = f"{engine} on {workload}"
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(PRELOADED)
        self.connection, theirs = context.Pipe()
        self.process = context.Process(target=serve, args=(engine, workload, threads, theirs))
        self.process.start()
        theirs.close()
        self.ask(expected)

    def ask(self, message: Any) -> Any:
        try:
            self.connection.send(message)
            return self.connection.recv()
        except (EOFError, ConnectionError):
            raise SystemExit(f"bench: {self.name} failed") from None

    def take_turn(self, seconds: float) -> tuple[list[float], float]:
        """The time of each call, and the error of the outputs."""
        times, error = self.ask(seconds)
        return times, error

    def close(self) -> None:
        with contextlib.suppress(ConnectionError):
            self.connection.send(None)
        self.process.join()
