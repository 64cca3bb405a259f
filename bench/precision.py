"""Turning a float32 model into one of another precision, with PyTorch's own tools."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map

Inputs = dict[str, Tensor]
Conversion = Callable[[nn.Module, Inputs], tuple[nn.Module, Inputs]]


def to_bfloat16(module: nn.Module, inputs: Inputs) -> tuple[nn.Module, Inputs]:
    return module.bfloat16(), tree_map(
        lambda x: x.bfloat16() if x.is_floating_point() else x, inputs
    )


def to_int8(module: nn.Module, inputs: Inputs) -> tuple[nn.Module, Inputs]:
    """Static quantization by PT2E, calibrated on the inputs themselves."""
    from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e
    from torchao.quantization.pt2e.quantizer import x86_inductor_quantizer as x86

    quantizer = x86.X86InductorQuantizer()
    quantizer.set_global(x86.get_default_x86_inductor_quantization_config())
    observed = prepare_pt2e(torch.export.export(module, (), inputs).module(), quantizer)
    with torch.no_grad():
        observed(**inputs)
    return convert_pt2e(observed), inputs


def to_int8_weights(module: nn.Module, inputs: Inputs) -> tuple[nn.Module, Inputs]:
    from torchao.quantization import Int8WeightOnlyConfig, quantize_

    quantize_(module, Int8WeightOnlyConfig())
    return module, inputs


@dataclass(frozen=True)
class Precision:
    convert: Conversion
    tolerance: float  # beside eager in the same precision, as a share of the largest output
    per_word: int  # how many products take the time of one in float32, on the best CPUs


PRECISIONS = {
    "float32": Precision(lambda module, inputs: (module, inputs), 1e-4, 1),
    "bfloat16": Precision(to_bfloat16, 0.15, 2),
    "int8": Precision(to_int8, 0.15, 4),
    "int8-weights": Precision(to_int8_weights, 1e-4, 1),
}
