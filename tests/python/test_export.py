"""plait.export, and running the file from Python and from the command."""

import collections
import dataclasses
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch
from support import COMMAND, MPIRUN, Function, assert_same, growth, mlp, run, run_python
from torch import nn
from torch.export import Dim

import plait

Pair = collections.namedtuple("Pair", ["total", "parts"])


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.plait"


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    model, path = mlp(), tmp_path_factory.mktemp("exported") / "mlp.plait"
    plait.export(model, (torch.randn(4, 16),), path, dynamic_shapes=({0: Dim("batch", max=500)},))
    return model, path


@pytest.mark.parametrize("options", [{}, {"ranks": 2, "strategy": "data"}])
def test_any_batch_size_takes_few_plans(exported, options):
    model, path = exported
    loaded = plait.load(path, **options)
    with growth("compiles") as compiles:
        for batch in (4, 1, 2, 3, 77, 500, 9, 130):
            x = torch.randn(batch, 16)
            assert_same(loaded(x), model(x))
    assert 1 <= compiles() <= 4


def test_arrays_in_any_layout(exported):
    model, path = exported
    loaded, x = plait.load(path), torch.randn(6, 16)
    array = x.numpy()
    for same in (array, np.asfortranarray(array), array.astype(">f4"), array[::-1].copy()[::-1]):
        assert_same(loaded(same), model(x).detach().numpy())


def test_loading_needs_no_pytorch(exported):
    model, path = exported
    result = run_python(
        "import sys; sys.modules['torch'] = None\n"
        "import numpy, plait\n"
        f"print(plait.load({str(path)!r})(numpy.ones((1, 16), 'float32')).sum())"
    )
    assert float(result.stdout) == pytest.approx(model(torch.ones(1, 16)).sum().item(), abs=1e-5)


def test_nested_arguments_and_results(path):
    def forward(x, extras, *, scale=1.0, bias=None):
        parts = {"sum": x + extras["a"][0], "none": None, "again": [x, 3]}
        return Pair(x * scale + bias, parts)

    x, extras, bias = torch.randn(3), {"a": [torch.randn(3)]}, torch.randn(3)
    plait.export(Function(forward), (x, extras), path, kwargs={"scale": 2.0, "bias": bias})
    loaded, expected = plait.load(path), forward(x, extras, scale=2.0, bias=bias)
    for result in (loaded(x, extras, bias=bias), loaded(bias=bias, scale=2.0, extras=extras, x=x)):
        assert_same(result.total, expected.total)
        assert_same(result.parts, expected.parts)
    for arguments, words in [
        ({"extras": extras}, "'bias' is missing"),
        ({"extras": extras, "bias": bias, "scale": 3.0}, "'scale' was fixed at 2.0"),
        ({"extras": extras, "bias": bias, "other": 1}, "without 'other'"),
        ({"extras": {"b": x}, "bias": bias}, "'extras' must have exactly the keys"),
    ]:
        with pytest.raises(plait.Error, match=words):
            loaded(x, **arguments)


def test_an_exported_program_with_derived_sizes(path):
    model, n = Function(lambda x, y: x + y[1::2]), Dim("n", max=50)
    shapes = ({0: n}, {0: 2 * n + 1})
    program = torch.export.export(model, (torch.ones(3), torch.ones(7)), dynamic_shapes=shapes)
    plait.export(program, path=path)
    loaded, x, y = plait.load(path), torch.randn(5), torch.randn(11)
    assert_same(loaded(x, y), model(x, y))
    with pytest.raises(plait.Error, match="input 'y' has size 10 in dimension 0, but must have 11"):
        loaded(x, y[:10])


def test_an_integer_argument_and_a_dataclass_result(path):
    @dataclasses.dataclass
    class Result:
        scaled: torch.Tensor
        loss: torch.Tensor | None = None

    torch.export.register_dataclass(Result)
    model, x = Function(lambda x, n: Result(x * n)), torch.randn(4)
    plait.export(model, (x, 3), path, dynamic_shapes=(None, Dim.DYNAMIC))
    result = plait.load(path)(x, 5)
    assert_same((result.scaled, result["scaled"], result[0]), (x * 5,) * 3)
    assert result.loss is None
    with pytest.raises(plait.Error, match="must be an integer"):
        plait.load(path)(x, 0.5)


def test_a_branch_on_sizes_is_guarded(path):
    model = Function(lambda x: x + 1 if x.shape[0] % 3 == 0 else x - 1)
    plait.export(model, (torch.ones(6),), path, dynamic_shapes=({0: Dim.AUTO},))
    assert_same(plait.load(path)(torch.ones(9)), torch.full((9,), 2.0))
    with pytest.raises(plait.Error, match="input 'x'"):
        plait.load(path)(torch.ones(8))


def test_buffers_and_inputs_that_change(path):
    class Accumulator(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("total", torch.zeros(3))

        def forward(self, x):
            self.total += x
            x.mul_(2)
            return self.total + 1

    plait.export(Accumulator(), (torch.ones(3),), path)
    loaded, model, x, y = plait.load(path), Accumulator(), torch.ones(3), torch.ones(3)
    for _ in range(3):
        assert_same((loaded(x), x), (model(y), y))


def test_tied_weights_are_stored_once(path):
    model = nn.Sequential(nn.Embedding(1000, 64), nn.Linear(64, 1000, bias=False))
    model[1].weight = model[0].weight
    ids = torch.tensor([[1, 999]])
    plait.export(model, (ids,), path)
    assert path.stat().st_size < 1.1 * model[0].weight.nbytes
    assert_same(plait.load(path)(ids), model(ids), atol=1e-4, rtol=1e-5)


def test_a_missing_op_is_refused_and_writes_nothing(path):
    def forward(x):
        return torch.linalg.matrix_exp(x)

    with pytest.raises(plait.Error, match=r"aten\.linalg_matrix_exp.* at test_export\.py:\d+"):
        plait.export(Function(forward), (torch.ones(3, 3),), path)
    assert not list(path.parent.iterdir())


@pytest.mark.parametrize(
    ("x", "words"),
    [
        (torch.ones(2, 15), "input 'input' has size 15 in dimension 1, but must have 16"),
        (torch.ones(501, 16), "size 501 in dimension 0, but it must be from 1 to 500"),
        (torch.ones(16), "has 1 dimensions, but must have 2"),
        (np.ones((2, 16)), "has dtype float64, but must have float32"),
        (torch.ones(2, 16, dtype=torch.complex64), "complex64 is not supported"),
        ("text", "has dtype <U4"),
    ],
)
def test_a_wrong_input_is_named(exported, x, words):
    with pytest.raises(plait.Error, match=words):
        plait.load(exported[1])(x)


def test_bad_files_and_options(exported, path):
    with pytest.raises(plait.Error, match="No such file"):
        plait.load(path)
    data = exported[1].read_bytes()
    flipped = data[:-1] + bytes([data[-1] ^ 1])
    for damaged, words in ((data[:-1], "truncated"), (flipped, "damaged"), (b"PK", "not a Plait")):
        path.write_bytes(damaged)
        with pytest.raises(plait.Error, match=f"model.plait: .*{words}"):
            plait.load(path)
    with pytest.raises(plait.Error, match="rnaks"):
        plait.load(exported[1], rnaks=2)


@pytest.mark.parametrize(("options", "words"), [({}, "compiler"), ({"ranks": 2}, "mpirun")])
def test_a_missing_program_is_named(exported, tmp_path, monkeypatch, options, words):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(plait.Error, match=words):
        plait.load(exported[1], cache_dir=tmp_path, threads=1, **options)(torch.ones(2, 16))


def test_a_wrong_input_under_mpirun_leaves_no_rank(exported, tmp_path):
    np.save(tmp_path / "x.npy", np.ones((2, 15), np.float32))
    result = run(*MPIRUN, COMMAND, "run", exported[1], tmp_path / "x.npy", "-o", tmp_path / "out")
    assert result.returncode != 0
    assert result.stderr.count("has size 15 in dimension 1, but must have 16") == 1
    assert subprocess.run(["pgrep", "-f", str(tmp_path)]).returncode == 1


def test_a_file_that_changes_under_a_loaded_model(exported, path):
    def export():
        model = nn.Embedding(5000, 16)
        plait.export(model, (ids,), path)
        return model(ids), path.read_bytes()

    ids = torch.tensor([1, 4999])
    _, other = export()
    expected, same = export()
    loaded = plait.load(path)
    for seconds, contents in enumerate((other, exported[1].read_bytes())):
        path.write_bytes(contents)
        os.utime(path, (seconds, seconds))  # The clock of a file system may not have moved.
        with pytest.raises(plait.Error, match=r"model\.plait has been overwritten"):
            loaded(ids)
    path.write_bytes(same)
    assert_same(loaded(ids), expected)
    export()
    assert_same(loaded(ids), expected)


def test_ctrl_c_during_a_compile_is_an_interrupt(exported, tmp_path):
    compiler = tmp_path / "cc"
    compiler.write_text("#!/bin/sh\nkill -INT $PPID\nexit 1\n")
    compiler.chmod(0o700)
    result = run_python(f"""
import numpy, plait, signal
signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    plait.load({str(exported[1])!r}, compiler={str(compiler)!r})(numpy.ones((2, 16), "float32"))
except KeyboardInterrupt as interrupt:
    print("interrupted after", interrupt.__context__)
""")
    assert result.stdout == "interrupted after None\n", result.stderr


def test_mpirun_as_a_list_of_words(exported):
    model, path = exported
    loaded = plait.load(path, ranks=2, strategy="data", mpirun=["mpirun", "-x", "NOTE=it's a b"])
    x = torch.randn(4, 16)
    assert_same(loaded(x), model(x))
    rank = plait.stats()["ranks"][1]["pid"]
    assert b"NOTE=it's a b\0" in Path(f"/proc/{rank}/environ").read_bytes()


def test_named_inputs_given_as_args(path):
    with pytest.raises(plait.Error, match="not dict: pass named inputs as kwargs="):
        plait.export(mlp(), {"input": torch.ones(2, 16)}, path)
