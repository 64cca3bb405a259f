"""Results follow every change to a weight, in this process and on ranks."""

import gc

import numpy as np
import pytest
import safetensors.torch
import torch
from support import assert_same, captures, compiled, growth, mlp
from torch import nn

import plait
from plait import _native, _weights

placements = pytest.mark.parametrize("options", [{}, {"ranks": 3, "strategy": "tensor"}])


def step_optimizer(model):
    model[0].weight.grad = torch.ones_like(model[0].weight)
    torch.optim.AdamW([model[0].weight], lr=0.5, fused=True).step()


def swap_data(model):
    model[0].weight.data = torch.randn(64, 16)


CHANGES = [
    lambda model: model[0].weight.mul_(1.5),
    lambda model: model[2].weight.data.add_(0.25),
    lambda model: model[2].bias[3:].fill_(7),
    lambda model: model[0].weight.detach().numpy().fill(0.125),
    lambda model: np.from_dlpack(model[2].weight.detach()).fill(-0.5),
    lambda model: model.load_state_dict(mlp().state_dict()),
    lambda model: model.load_state_dict(mlp().state_dict(), assign=True),
    lambda model: model.share_memory()[0].weight.neg_(),
    swap_data,
    step_optimizer,
]


def is_watched(weight):
    return _weights.registry.watch([weight])[0][1] != _native.UNWATCHED


@placements
def test_every_kind_of_change_is_followed(options):
    model, x = mlp(), torch.randn(4, 16)
    fast = compiled(model, **options)
    fast(x)
    with growth(captures) as captured, growth("compiles") as compiles:
        for change in CHANGES:
            before = fast(x)
            change(model)
            assert_same(fast(x), model(x))
            assert not torch.allclose(fast(x), before)
    assert captured() == compiles() == 0


@pytest.mark.parametrize(
    "make_alias",
    [
        lambda weight: weight.detach().numpy(),
        lambda weight: np.from_dlpack(weight.detach()),
        lambda weight: np.from_dlpack(weight.requires_grad_(False)),
    ],
)
@pytest.mark.parametrize("calls_before", [0, 2])
@placements
def test_an_alias_that_is_kept(make_alias, calls_before, options):
    model, x = mlp(), torch.randn(4, 16)
    fast = compiled(model, **options)
    for _ in range(calls_before):
        fast(x)
    alias = make_alias(model[0].weight)
    for _ in range(3):
        assert_same(fast(x), model(x))
        alias += 0.5


@placements
def test_memory_that_numpy_owns(options, tmp_path):
    model, x = mlp(), torch.randn(4, 16)
    np.save(tmp_path / "w.npy", model[0].weight.detach().numpy())
    array = np.load(tmp_path / "w.npy", mmap_mode="c")
    model[0].weight = nn.Parameter(torch.from_numpy(array))
    fast = compiled(model, **options)
    for _ in range(3):
        assert_same(fast(x), model(x))
        array *= 2
    assert model[0].weight.data_ptr() == array.ctypes.data


@pytest.mark.parametrize("make_alias", [lambda base: base, torch.Tensor.numpy, np.from_dlpack])
def test_a_buffer_that_is_a_view(make_alias):
    model, x, base = nn.BatchNorm1d(16).eval(), torch.randn(4, 16), torch.rand(20)
    model.running_var, alias = base[2:18], make_alias(base)
    is_tensor = alias is base
    del base
    fast = compiled(model)
    for _ in range(3):
        assert_same(fast(x), model(x))
        assert is_watched(model.running_var) == is_tensor
        alias += 1


def test_a_mapped_checkpoint_is_watched(tmp_path):
    model, x = mlp(), torch.randn(4, 16)
    safetensors.torch.save_file(mlp().state_dict(), tmp_path / "w.safetensors")
    model.load_state_dict(safetensors.torch.load_file(tmp_path / "w.safetensors"), assign=True)
    assert_same(compiled(model)(x), model(x))
    assert all(map(is_watched, model.parameters()))


@placements
def test_a_write_to_the_file_behind_a_weight(options, tmp_path):
    model, x, path = mlp(), torch.randn(4, 16), tmp_path / "w.bin"
    path.write_bytes(torch.randn(1024).numpy().tobytes())
    model[0].weight = nn.Parameter(torch.from_file(str(path), shared=True, size=1024).view(64, 16))
    fast = compiled(model, **options)
    for _ in range(3):
        before = fast(x)
        with path.open("r+b") as file:
            file.write(torch.randn(1024).numpy().tobytes())
        assert_same(fast(x), model(x))
        assert not torch.allclose(fast(x), before)


def test_a_model_from_pretrained_is_never_hashed(tmp_path):
    transformers = pytest.importorskip("transformers")
    sizes = {"hidden_size": 24, "intermediate_size": 48, "vocab_size": 50, "num_hidden_layers": 1}
    transformers.BertModel(transformers.BertConfig(**sizes)).save_pretrained(tmp_path)
    model, ids = transformers.BertModel.from_pretrained(tmp_path), torch.arange(6)[None]
    fast = compiled(model)
    for _ in range(2):
        fast(ids), fast(ids)
        assert all(map(torch._C._is_cow_tensor, model.parameters()))
        model.encoder.layer[0].output.dense.weight.data.normal_()
        assert_same(fast(ids)[0], model(ids)[0])


def test_a_weight_is_watched_again_once_its_alias_is_gone():
    model, x = mlp(), torch.randn(4, 16)
    fast, alias = compiled(model), model[0].weight.detach()
    fast(x)
    assert not is_watched(model[0].weight)
    del alias
    fast(x)
    assert torch._C._is_cow_tensor(model[0].weight)


def test_without_pytorchs_private_calls(monkeypatch):
    monkeypatch.setattr(_weights, "_CAN_WATCH", False)
    monkeypatch.setattr(_weights, "_is_marked", lambda _: False)
    model, x = mlp(), torch.randn(4, 16)
    fast = compiled(model)
    for _ in range(3):
        assert_same(fast(x), model(x))
        model[0].weight.data.mul_(2)


@placements
def test_two_instances_share_a_graph(options):
    models, x = [mlp(), mlp()], torch.randn(4, 16)
    with growth(captures) as captured:
        for model in models * 2:
            assert_same(compiled(model, **options)(x), model(x))
    assert captured() == 1


@placements
def test_one_graph_does_not_hide_a_change_from_another(options):
    model, x = mlp(), torch.randn(4, 16)
    first = compiled(lambda x: model(x), **options)
    second = compiled(lambda x: model[0](x) + 1, **options)
    for _ in range(3):
        for _ in range(2):
            assert_same(first(x), model(x))
            assert_same(second(x), model[0](x) + 1)
        model[0].weight.data.mul_(2)


def test_a_change_reaches_the_ranks_as_an_invalidation(tmp_path):
    model, x = mlp(), torch.randn(4, 16)
    fast = compiled(model, ranks=3, strategy="tensor")
    gc.collect()
    fast(x)
    with growth("invalidations") as invalidations:
        torch.save(model.state_dict(), tmp_path / "unchanged.pt")
        fast(x)
        assert invalidations() == 0
        model[0].weight.add_(1)
        assert_same(fast(x), model(x))
        assert invalidations() > 0


def test_a_failed_guard_reaches_the_ranks_as_one_invalidation():
    gc.collect()  # Dynamo's frame numbers restart at a reset, so dead captures would count too.
    model = mlp()
    fast = compiled(model, ranks=3, strategy="data")
    fast(torch.randn(4, 16))
    with growth("invalidations") as invalidations:
        for rows in (6, 9, 4):
            x = torch.randn(rows, 16)
            assert_same(fast(x), model(x))
            assert invalidations() == 1
        # A batch of one is a capture of its own, after which the symbolic one is needed again.
        for rows in (1, 5):
            x = torch.randn(rows, 16)
            assert_same(fast(x), model(x))
            assert invalidations() == 2


@placements
def test_copies_are_freed_with_their_weights(options):
    def held_after_a_call():
        gc.collect()
        compiled(kept, **options)(x)
        return sum(rank["weight_bytes"] for rank in plait.stats()["ranks"])

    kept, dropped, x = mlp(), mlp(), torch.randn(4, 16)
    alone = held_after_a_call()
    compiled(dropped, **options)(x)
    assert held_after_a_call() > alone
    del dropped
    assert held_after_a_call() == alone


def test_copies_are_freed_with_their_graph():
    def held():
        gc.collect()
        return plait.stats()["ranks"][0]["weight_bytes"]

    model = mlp()
    compiled(model)(torch.randn(4, 16))
    with_graph = held()
    torch._dynamo.reset()
    assert held() < with_graph
