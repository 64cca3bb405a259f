"""What a steady call does without, and that it is right when something changes after all."""

import gc
import itertools
import os
import re
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch
from support import (
    Function,
    assert_same,
    assert_within_bound,
    captures,
    compiled,
    growth,
    mlp,
    run_python,
)
from torch import nn
from torch.export import Dim

import plait
from plait import _segment, _weights

WRAPPERS = "runtime_wrappers.py"  # of AOTAutograd


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.plait"


def files_run_by(call):
    """Which of WRAPPERS and Plait's Python files a call enters, after a few like it."""
    for _ in range(3):
        call()
    files = set()
    sys.setprofile(lambda frame, *_: files.add(Path(frame.f_code.co_filename)))
    try:
        call()
    finally:
        sys.setprofile(None)
    return {file.name for file in files if file.match("plait/*") or file.name == WRAPPERS}


def test_a_steady_call_runs_no_wrapper():
    model, x = mlp(), torch.randn(4, 16)
    fast = compiled(model)
    assert files_run_by(lambda: fast(x)) == set()
    assert_same(fast(x), model(x))


@pytest.mark.parametrize("function", [lambda x: x.mul_(-1) + 1, lambda x: (x.t(), x + 1)])
def test_mutations_and_aliases_keep_their_wrapper(function):
    fast, x = compiled(function), torch.randn(4, 16)
    assert WRAPPERS in files_run_by(lambda: fast(x))


def test_a_change_of_grad_mode_outlasts_the_graph():
    def forward(x):
        torch.set_grad_enabled(True)
        return x + 1

    fast = compiled(forward)
    for _ in range(2):
        with torch.no_grad():
            fast(torch.ones(3))
            assert torch.is_grad_enabled()


def test_results_are_new_ordinary_tensors():
    fast, x = compiled(lambda x: x + 1), torch.zeros(5)
    first, second = fast(x), fast(x + 1)
    assert_same((first, second), (x + 1, x + 2))
    assert first.resize_(1000).shape == (1000,) and not first.is_inference()
    with torch.inference_mode():
        assert fast(x).is_inference()
    gone = weakref.ref(fast(x))
    assert gone() is None


@pytest.mark.skipif(
    not Path("/sys/kernel/mm/transparent_hugepage").exists(), reason="no huge pages"
)
def test_a_large_result_asks_for_huge_pages():
    result = compiled(lambda x: x + 1)(torch.ones(10 << 20))
    assert (result == 2).all()
    areas = re.findall(
        r"^(\w+)-(\w+) .*?VmFlags:(.*?)$", Path("/proc/self/smaps").read_text(), re.M | re.S
    )
    (flags,) = (
        area[2] for area in areas if int(area[0], 16) <= result.data_ptr() < int(area[1], 16)
    )
    assert "hg" in flags.split()


def test_a_symbolic_size_stays_so_after_a_graph_break():
    def forward(x):
        y = x + 1
        torch._dynamo.graph_break()
        return y * 2

    fast = torch.compile(forward, backend="plait")
    with growth(captures) as captured:
        for rows in (4, 5, 6):
            x = torch.randn(rows)
            torch._dynamo.mark_dynamic(x, 0)
            assert_same(fast(x), forward(x))
    assert captured() == 2


def test_layers_that_take_turns_in_one_graph(monkeypatch):
    layers, x = [mlp() for _ in range(3)], torch.randn(4, 16)
    functions = [compiled(layer) for layer in layers]

    def check_all():
        assert_same([function(x) for function in functions], [layer(x) for layer in layers])

    for layer in layers:
        check_all()
        layer[0].weight.data.mul_(2)
    gc.collect()  # A storage that dies later would have all weights looked at again.
    for _ in range(3):
        check_all()
    monkeypatch.setattr(_weights.registry, "watch", None)
    check_all()


def test_a_weight_is_watched_soon_after_a_long_held_alias_is_gone():
    model, x = mlp(), torch.randn(4, 16)
    fast, alias = compiled(model), model[0].weight.detach().numpy()
    for _ in range(20):
        alias += 0.1
        assert_same(fast(x), model(x))
    del alias
    for _ in range(16):
        fast(x)
    assert torch._C._is_cow_tensor(model[0].weight)
    model[0].weight.data.neg_()
    assert_same(fast(x), model(x))


def test_a_segment_is_freed_with_its_graph():
    gc.collect()
    before = set(_segment._segments)
    compiled(lambda x: x + 1, dynamic=True)(torch.ones(3))
    (segment,) = map(weakref.ref, set(_segment._segments) - before)
    torch._dynamo.reset()
    gc.collect()
    assert segment() is None


def test_arguments_in_every_order_and_kind(path):
    def forward(a, b, c):
        return a - 2 * b + 4 * c

    values = {name: torch.randn(3) for name in "abc"}
    plait.export(Function(forward), tuple(values.values()), path)
    loaded, expected = plait.load(path), forward(**values)
    for names in [*itertools.permutations("abc")] * 2:
        assert_same(loaded(**{name: values[name] for name in names}), expected)
        assert_same(loaded(values["a"], **{n: values[n] for n in names if n != "a"}), expected)
        mixed = {**values, names[0]: values[names[0]].numpy()}
        assert_same(loaded(**mixed), expected)
    assert_same(loaded(*(value.numpy() for value in values.values())), expected.numpy())


@pytest.mark.parametrize(
    ("x", "words"),
    [
        (torch.ones(4, 16, dtype=torch.float64), "has dtype float64"),
        (torch.ones(4, 16, device="meta"), "the device meta"),
        (torch.ones(4, 16).to_sparse(), "only plain strided"),
        (np.ones((1,) * 13, np.float32), "has 13 dimensions"),
    ],
)
def test_a_wrong_input_after_right_ones(path, x, words):
    model, right = mlp(), torch.randn(4, 16)
    plait.export(model, (right,), path)
    loaded = plait.load(path)
    loaded(right), loaded(right.numpy())
    with pytest.raises(plait.Error, match=words):
        loaded(x)
    assert_same(loaded(right), model(right))


def test_threads_with_their_own_sizes(path):
    model = mlp().requires_grad_(False)
    plait.export(model, (torch.randn(4, 16),), path, dynamic_shapes=({0: Dim.DYNAMIC},))
    loaded = plait.load(path)

    def is_right(rows):
        x = torch.randn(rows, 16)
        return all(torch.allclose(loaded(x), model(x), atol=1e-5) for _ in range(100))

    with ThreadPoolExecutor(3) as pool:
        assert all(pool.map(is_right, (2, 5, 9)))


def test_a_model_that_has_its_weights_outlives_its_file(path):
    model, x = mlp(), torch.randn(4, 16)
    plait.export(model, (x,), path)
    used, unused = plait.load(path), plait.load(path)
    used(x)
    for contents in (bytes(path.stat().st_size), b""):
        path.write_bytes(contents)
        os.utime(path, (0, 0))  # The clock of a file system may not have moved.
        assert_same(used(x), model(x))
        with pytest.raises(plait.Error, match="has been overwritten"):
            unused(x)


@pytest.mark.parametrize("widths", [[1024] * 25, [4096, 6100]])
def test_loading_holds_the_weights_only_once(path, widths):
    model = nn.Sequential(*itertools.starmap(nn.Linear, itertools.pairwise(widths)))
    x = torch.randn(8, widths[0])
    plait.export(model, (x,), path)
    assert_within_bound(plait.load(path)(x), model(x))
    result = run_python(f"""
import re, sys
sys.modules["torch"] = None
import numpy, plait
def peak():
    return 1024 * int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
before = peak()
loaded = plait.load({str(path)!r}, threads=2)
opened = peak()
loaded(numpy.ones({tuple(x.shape)}, "float32"))
print(opened - before, peak() - before)
""")
    opening, running = (int(word) / path.stat().st_size for word in result.stdout.split())
    assert opening < 0.15 and running < 1.25


def test_kernels_run_on_pytorchs_threads_while_those_fit(path):
    plait.export(Function(lambda x: x.sin().softmax(1)), (torch.ones(512, 512),), path)
    source = f"""
import os, pathlib, numpy, torch, plait
loaded, x = plait.load({str(path)!r}, threads=2), torch.randn(512, 512)
expected = x.sin().softmax(1).numpy()
def count_workers():
    assert numpy.allclose(loaded(x).numpy(), expected)
    names = [file.read_text() for file in pathlib.Path("/proc/self/task").glob("*/comm")]
    print(names.count("plait-worker\\n"), end=" ", flush=True)
torch.set_num_threads(2)
count_workers()
if os.fork() == 0:
    count_workers()
    os._exit(0)
os.wait()
torch.set_num_threads(3)
count_workers()
torch.set_num_threads(2)
count_workers()
"""
    result = run_python(source)
    assert result.stdout == "0 1 1 1 ", result.stderr
    result = run_python(source, env={"OMP_THREAD_LIMIT": "1"})
    assert result.stdout == "1 1 1 1 ", result.stderr
