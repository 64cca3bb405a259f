"""Compares layers with eager PyTorch in both passes. The layers of one call share a graph."""

import copy

import torch
from database import in_float64, watch
from support import compiled
from torch.utils._pytree import tree_leaves, tree_map_only


def call_each(layers, batch):
    return [layers[i](*batch[i]) for i in range(len(batch))]


def _both_passes(function, layers, batch, dtype):
    """For each layer, its results and then the gradients of its inputs and parameters."""
    batch = tree_map_only(
        torch.Tensor, lambda x: x.detach().requires_grad_(x.is_floating_point()), batch
    )
    with torch.enable_grad():
        results = [tree_leaves(result) for result in function(layers, batch)]
    variables = [
        [x for x in tree_leaves(arguments) if getattr(x, "requires_grad", False)]
        + (list(layer.parameters()) if isinstance(layer, torch.nn.Module) else [])
        for layer, arguments in zip(layers, batch, strict=True)
    ]
    outputs = [x for x in tree_leaves(results) if x.requires_grad]
    generator = torch.Generator().manual_seed(1)
    seeds = [torch.randn(x.shape, generator=generator).to(dtype).to(x.dtype) for x in outputs]
    found = iter(
        torch.autograd.grad(outputs, tree_leaves(variables), seeds, materialize_grads=True)
    )
    return [made + [next(found) for _ in own] for made, own in zip(results, variables, strict=True)]


def _widened(layer):
    return copy.deepcopy(layer).double() if isinstance(layer, torch.nn.Module) else layer


class Layers:
    """Modules or functions, compiled together."""

    def __init__(self, layers, dynamic=False, **options):
        self._layers, self._fast = list(layers), compiled(call_each, dynamic, **options)

    def check(self, batch, bound=1e-5):
        """`batch` has the arguments of each. No error from eager's float64 result may exceed
        `bound` times the largest finite element of that result."""
        dtype = tree_leaves(batch)[0].dtype
        exact = _both_passes(call_each, list(map(_widened, self._layers)), in_float64(batch), dtype)
        with watch() as work:
            actual = _both_passes(self._fast, self._layers, batch, dtype)
        assert work.kernels and not work.fallbacks
        for layer, ours, theirs in zip(self._layers, actual, exact, strict=True):
            for index, (got, wanted) in enumerate(zip(ours, theirs, strict=True)):
                largest = (
                    float(wanted.detach().nan_to_num(0, 0, 0).abs().max()) if got.numel() else 0
                )
                torch.testing.assert_close(
                    got.to(wanted.dtype),
                    wanted,
                    rtol=0,
                    atol=bound * largest if got.is_floating_point() else 0,
                    equal_nan=True,
                    msg=lambda text, layer=layer, index=index: f"{layer}, tensor {index}: {text}",
                )


def check_layers(cases, bound=1e-5, **options):
    """Each case is a layer, followed by its arguments."""
    Layers([case[0] for case in cases], **options).check([case[1:] for case in cases], bound)
