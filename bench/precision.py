"""Turning a float32 model into one of another precision, with PyTorch's own tools."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map

Inputs = dict[str, Tensor]
Conversion = Callable[[nn.Module, Inputs], tuple[nn.Module, Inputs]]


def to_bfloat16(module: nn.Module, inputs: Inputs) -> tuple[nn.Module, Inputs]:
    return module.bfloat16(), tree_map(lambda x: x.bfloat16() if x.is_floating_point() else x, inputs)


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


PRECISIONS: dict[str, Conversion] = {
    "float32": lambda module, inputs: (module, inputs),
    "bfloat16": to_bfloat16,
    "int8": to_int8,
    "int8-weights": to_int8_weights,
}
