"""Plait beside threads, forks, spawned processes, data loaders and PyTorch's DDP."""

import copy
import multiprocessing
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
import torch
from support import assert_same, compiled, growth, kernels_run, mlp, run_python
from torch import distributed, nn
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader

import plait
from plait.backend import backend

placements = pytest.mark.parametrize("options", [{}, {"ranks": 3, "strategy": "tensor"}])
PATIENCE_S = 120


def fork(function, *args):
    def start():
        torch.set_num_threads(1)  # OpenMP's threads do not survive a fork.
        function(*args)

    child = multiprocessing.get_context("fork").Process(target=start)
    child.start()
    return child


def assert_succeed(*children):
    for child in children:
        child.join(PATIENCE_S)
        child.kill()
    assert [child.exitcode for child in children] == [0] * len(children)


@placements
def test_threads_with_their_own_weights_and_sizes_in_one_graph(options):
    models = [mlp() for _ in range(3)]
    functions = [compiled(model, True, **options) for model in models]
    functions[0](torch.ones(2, 16))

    @torch.no_grad()
    def work(index):
        for call in range(40):
            if call % 3 == 0:
                models[index][0].weight.data.normal_()
            x = torch.randn(2 + index + call % 2, 16)
            assert_same(functions[index](x), models[index](x), atol=1e-4, rtol=1e-4)

    with ThreadPoolExecutor(3) as pool, growth(kernels_run) as kernels:
        list(pool.map(work, range(3)))
    assert kernels() >= 120


def past_dynamo(models, x, options):
    """Each model's call of their one graph, without Dynamo, whose guards have a lock of their own
    that a child may inherit."""
    calls = []

    def recording(*given):
        graph = backend(*given, options={"strict": True, **options})
        return lambda *inputs: calls.append(partial(graph, *inputs)) or graph(*inputs)

    for model in models:
        torch.compile(model, backend=recording, fullgraph=True)(x)
    assert len({call.func for call in calls}) == 1
    return calls


@placements
def test_a_fork_while_another_thread_calls(options):
    model, busy, x = mlp(), mlp(), torch.randn(4, 16)
    fast, fast_busy = past_dynamo([model, busy], x, options)
    calling, done = threading.Event(), threading.Event()

    @torch.no_grad()
    def keep_calling():
        while not done.is_set():
            busy[0].weight.neg_()
            fast_busy()
            calling.set()

    def in_child():
        model[2].weight.mul_(2)
        assert_same(fast()[0], model(x))
        pids = [rank["pid"] for rank in plait.stats()["ranks"]]
        assert not set(pids) & parents and len(pids) == len(parents)

    parents = {rank["pid"] for rank in plait.stats()["ranks"]}
    with ThreadPoolExecutor(1) as pool:
        caller = pool.submit(keep_calling)
        try:
            assert calling.wait(PATIENCE_S)
            for _ in range(1 if options else 5):
                assert_succeed(fork(in_child))
        finally:
            done.set()
        caller.result()
    assert_same(fast()[0], model(x))
    assert {rank["pid"] for rank in plait.stats()["ranks"]} == parents


def test_a_write_by_another_process_to_a_shared_weight():
    model, x = mlp().share_memory(), torch.randn(4, 16)
    fast = compiled(model, ranks=3, strategy="tensor")
    before = fast(x)
    assert_succeed(fork(model[0].weight.neg_))
    assert_same(fast(x), model(x))
    assert not torch.allclose(fast(x), before)


def test_spawned_processes(tmp_path):
    model, x = mlp(), torch.randn(4, 16)
    plait.export(model, (x,), tmp_path / "m.plait")
    np.save(tmp_path / "x.npy", x.numpy())
    (tmp_path / "worker.py").write_text(f"""
import sys
sys.modules["torch"] = None
import numpy, plait
def work(ranks):
    loaded = plait.load("{tmp_path}/m.plait", ranks=ranks, strategy="data")
    y = loaded(numpy.load("{tmp_path}/x.npy"))
    assert len(plait.stats()["ranks"]) == ranks
    return y
""")
    result = run_python(f"""
import multiprocessing, sys, numpy
sys.path.append("{tmp_path}")
from worker import work
first = work(2)
with multiprocessing.get_context("spawn").Pool(2) as pool:
    numpy.save("{tmp_path}/y.npy", [first, *pool.map(work, [1, 2]), work(2)])
""")
    assert (result.returncode, result.stderr) == (0, "")
    assert_same(torch.from_numpy(np.load(tmp_path / "y.npy")), model(x).expand(4, -1, -1))


@pytest.mark.filterwarnings("ignore:This DataLoader will create")
def test_data_loader_workers_call_plait_and_feed_its_ranks():
    model, head, rows = mlp(), nn.Linear(8, 6), torch.randn(24, 16)
    in_worker, on_ranks = compiled(model), compiled(head, ranks=3, strategy="data")
    on_ranks(in_worker(rows[:4].clone()))

    def collate(batch):
        features = in_worker(torch.stack(batch))
        assert plait.stats()["ranks"][0]["pid"] == os.getpid()
        return features

    loader = DataLoader(rows, 4, num_workers=2, collate_fn=collate, timeout=PATIENCE_S)
    for _ in range(2):
        assert_same(torch.cat([on_ranks(batch) for batch in loader]), head(model(rows)))
        model[0].weight.neg_()


class Wide(nn.Module):
    """Dynamo cuts its graph where the gradients fill one of DDP's buckets."""

    def __init__(self):
        super().__init__()
        self.up, self.out = nn.Linear(16, 64), nn.Linear(64, 4200)

    def forward(self, x):
        return self.out(self.up(x).tanh())


def train_under_ddp(rank, path):
    torch.set_num_threads(1)
    torch.manual_seed(0)
    model, inputs = Wide(), torch.randn(3, 2, 4, 16)
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    distributed.init_process_group("gloo", f"file://{path}", world_size=2, rank=rank)
    reference, inside = copy.deepcopy(model), copy.deepcopy(model)
    wrapped = DistributedDataParallel(model, bucket_cap_mb=1)
    around = torch.compile(wrapped, backend="plait", options={"strict": True})
    beneath = DistributedDataParallel(compiled(inside))
    for x in inputs:
        reference(x.flatten(0, 1)).square().mean().backward()
        for function in (around, beneath):
            with growth(kernels_run) as kernels:
                function(x[rank]).square().mean().backward()
            assert kernels() > 2
        for trained in (model, inside, reference):
            torch.optim.SGD(trained.parameters(), lr=0.1).step()
            trained.zero_grad()
        assert_same([*model.parameters(), *inside.parameters()], [*reference.parameters()] * 2)
    distributed.destroy_process_group()


def test_training_under_ddp(tmp_path):
    """Not forked: autograd refuses that once this process has run a backward pass."""
    torch.multiprocessing.spawn(train_under_ddp, (tmp_path / "store",), nprocs=2)
