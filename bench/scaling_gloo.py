"""Prints the median seconds of PyTorch's tensor parallel over Gloo, on two ranks of one core.

Its arguments are how long to time each model, and then the models, as NAME:BATCH.
"""

import os
import statistics
import sys
import tempfile
import time

import torch
import torch.distributed as dist
from models import Workload
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module

RANKS = 2
FEWEST_CALLS = 5

# The layers that are split by columns, and those by rows. The Llama has 3 heads of keys and
# values, which PyTorch cannot deal out to 2 ranks, so each rank computes all of its attention.
LAYERS = {
    "bert-base": (
        ["encoder.layer.*.attention.self.[qkv]*", "encoder.layer.*.intermediate.dense"],
        ["encoder.layer.*.attention.output.dense", "encoder.layer.*.output.dense"],
    ),
    "llama-token": (
        ["model.layers.*.mlp.gate_proj", "model.layers.*.mlp.up_proj"],
        ["model.layers.*.mlp.down_proj"],
    ),
}


def measure(workload: Workload, seconds: float) -> float:
    module, inputs = workload.load()
    expected = module(**inputs)[0]
    by_columns, by_rows = LAYERS[workload.name]
    plan = {name: ColwiseParallel() for name in by_columns}
    plan |= {name: RowwiseParallel() for name in by_rows}
    parallelize_module(module, init_device_mesh("cpu", (RANKS,)), plan)
    torch.testing.assert_close(module(**inputs)[0], expected, rtol=1e-3, atol=1e-3)
    times: list[float] = []
    goes_on = torch.tensor(1)
    while goes_on:
        start = time.perf_counter()
        module(**inputs)
        times.append(time.perf_counter() - start)
        goes_on.fill_(len(times) < FEWEST_CALLS or sum(times) < seconds)
        dist.broadcast(goes_on, 0)
    return statistics.median(times)


def serve(rank: int, store: str, seconds: float, names: list[str]) -> None:
    os.sched_setaffinity(0, [sorted(os.sched_getaffinity(0))[rank]])
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    dist.init_process_group("gloo", f"file://{store}", rank=rank, world_size=RANKS)
    for name, batch in (word.split(":") for word in names):
        median = measure(Workload(name, int(batch), None), seconds)
        if rank == 0:
            print(median, flush=True)
    dist.destroy_process_group()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        arguments = (f"{folder}/store", float(sys.argv[1]), sys.argv[2:])
        torch.multiprocessing.start_processes(serve, arguments, RANKS, start_method="fork")
