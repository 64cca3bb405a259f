"""ResNet-50, MiniLM and GPT-2, run in each way, against eager PyTorch."""

import gc
import sys

import numpy as np
import pretrained
import pytest
import torch
from pretrained import check, inputs
from support import COMMAND, MPIRUN, assert_within_bound, captures, compiled, growth, run
from torch.export import Dim

import plait

pytestmark = pytest.mark.pretrained


@pytest.fixture(scope="module", params=list(pretrained.MODELS))
def name(request):
    return request.param


@pytest.fixture(scope="module")
def model(name):
    try:
        return pretrained.load(name)
    except OSError as error:
        pytest.skip(f"cannot download {pretrained.MODELS[name][1]}; is there a network? {error}")


@pytest.fixture(scope="module")
def model_file(name, model, tmp_path_factory):
    path, example = tmp_path_factory.mktemp(name) / "model.plait", inputs(name)
    sizes = {0: Dim.DYNAMIC} if name == "resnet" else {0: Dim.DYNAMIC, 1: Dim.DYNAMIC}
    plait.export(model, (), path, kwargs=example, dynamic_shapes=dict.fromkeys(example, sizes))
    yield path
    path.unlink()


def test_in_process_over_several_sizes(name, model):
    fast = compiled(model)
    with growth(captures) as captured, growth("compiles") as compiles:
        for batch, length in ((2, 24), (3, 17), (4, 33), (2, 9)):
            check(model, fast, inputs(name, batch, length))
    assert captured() == 2
    assert 2 <= compiles() <= 5


def test_without_a_mask(name, model):
    if name == "resnet":
        pytest.skip("ResNet takes no mask")
    arguments = {"input_ids": inputs(name, 1)["input_ids"], "use_cache": False}
    check(model, compiled(model), arguments)


@pytest.mark.parametrize("strategy", ["data", "tensor"])
def test_on_two_ranks(name, model, strategy):
    if (name, strategy) == ("resnet", "tensor"):
        pytest.skip("only the transformers are split by tensor")
    gc.collect()
    fast, arguments = compiled(model, ranks=2, strategy=strategy), inputs(name)
    fast(**arguments)
    before = plait.stats()["ranks"]
    check(model, fast, arguments)
    after = plait.stats()["ranks"]
    assert len({rank["pid"] for rank in after}) == 2
    assert all(a["kernels_run"] > b["kernels_run"] for a, b in zip(after, before, strict=True))
    if strategy == "tensor":
        # A tied weight is held once for each use, since the uses need different layouts.
        uses = model.named_parameters(remove_duplicate=False)
        half = sum(weight.nbytes for _, weight in uses) / 2
        assert all(rank["bytes_sent"] > 0 for rank in after)
        assert all(0.95 * half < rank["weight_bytes"] < 1.05 * half for rank in after)


def test_load(name, model, model_file):
    arguments = inputs(name, 1, 13)
    result, expected = plait.load(model_file)(**arguments), model(**arguments)
    names = [key for key in expected if torch.is_tensor(expected[key])]
    assert list(result) == names and result.hidden_states is None
    assert_within_bound([getattr(result, key) for key in names], [expected[key] for key in names])
    assert result[0] is result[names[0]]


def test_the_command_under_mpirun(name, model, model_file, tmp_path):
    arguments = inputs(name, 3, 11)
    for key, tensor in arguments.items():
        np.save(tmp_path / f"{key}.npy", tensor.numpy())
    files = [tmp_path / f"{key}.npy" for key in arguments]
    result = run(*MPIRUN, COMMAND, "run", model_file, *files, "-o", tmp_path, "--strategy", "data")
    assert result.returncode == 0, result.stderr
    assert_within_bound(np.load(tmp_path / "0.npy"), model(**arguments)[0])


@pytest.mark.usefixtures("model")
def test_a_script_under_mpirun(name):
    result = run(*MPIRUN, COMMAND, "run", "--python", sys.executable, pretrained.__file__, name)
    assert result.returncode == 0, result.stderr
    assert result.stdout == "ranks that ran: 2\n"


def test_exporting_a_cache_says_what_to_pass(tmp_path):
    config = pretrained.transformers.GPT2Config(n_layer=1, n_embd=16, n_head=2)
    model = pretrained.transformers.GPT2LMHeadModel(config).eval()
    with pytest.raises(plait.Error, match="pass use_cache=False"):
        plait.export(model, (torch.ones(1, 3).long(),), tmp_path / "m.plait", {"use_cache": True})
