"""The ways of running a model. A new peer is a function and a row of ENGINES.

Each function is called in a process of its own, with gradients off, and returns the call to time.
It may keep what is slow to make in a folder, which is the same for each run of a workload.
"""

import copy
import os
import sys
import tempfile
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from models import Inputs

Call = Callable[[], Any]
TRIAL_CALLS = 15


def best_seconds(call: Call) -> float:
    return min(timeit.repeat(call, number=1, repeat=TRIAL_CALLS))


def in_best_layout(
    prepare: Callable[[torch.nn.Module, Inputs], Any], module: torch.nn.Module, inputs: Inputs
) -> Call:
    """Tries images as they are and channels-last, since which is faster depends on the CPU."""
    plain = partial(prepare(module, inputs), **inputs)
    if all(x.dim() != 4 for x in inputs.values()):
        return plain
    layout = torch.channels_last
    moved = {name: x.to(memory_format=layout) if x.dim() == 4 else x for name, x in inputs.items()}
    channels_last = partial(prepare(copy.deepcopy(module).to(memory_format=layout), moved), **moved)
    return min(plain, channels_last, key=best_seconds)


def kept(path: Path, make: Callable[[Path], object]) -> Path:
    """Has the file made, with whatever goes beside it, unless its folder is there."""
    if not path.parent.exists():
        path.parent.parent.mkdir(parents=True, exist_ok=True)
        draft = Path(tempfile.mkdtemp(dir=path.parent.parent))
        make(draft / path.name)
        draft.rename(path.parent)
    return path


def eager(module: torch.nn.Module, inputs: Inputs, folder: Path) -> Call:
    return in_best_layout(lambda module, _: torch.inference_mode()(module), module, inputs)


def tune_inductor() -> None:
    """Frozen, and with its kernels called from C++ and not from Python."""
    import torch._inductor.config

    torch._inductor.config.freezing = True
    torch._inductor.config.cpp_wrapper = True


def inductor(
    module: torch.nn.Module, inputs: Inputs, folder: Path, mode: str | None = None
) -> Call:
    tune_inductor()
    prepare = partial(torch.compile, fullgraph=True, dynamic=False, mode=mode)
    return in_best_layout(lambda module, _: prepare(module), module, inputs)


def aot_inductor(module: torch.nn.Module, inputs: Inputs, folder: Path) -> Call:
    def prepare(module: torch.nn.Module, inputs: Inputs) -> Any:
        def package(path: Path) -> None:
            program = torch.export.export(module, (), inputs)
            torch._inductor.aoti_compile_and_package(program, package_path=str(path))

        is_plain = all(x.is_contiguous() for x in inputs.values())
        path = kept(folder / ("plain" if is_plain else "channels-last") / "model.pt2", package)
        return torch._inductor.aoti_load_package(str(path))

    tune_inductor()
    return in_best_layout(prepare, module, inputs)


def export_onnx(module: torch.nn.Module, inputs: Inputs, folder: Path) -> str:
    # Both peers would otherwise report their use to their makers.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    sys.modules["openvino_telemetry"] = None
    export = partial(torch.onnx.export, module, (), kwargs=inputs, dynamo=True, verbose=False)
    return str(kept(folder / "onnx" / "model.onnx", export))


def feed(inputs: Inputs, names: list[str]) -> dict[str, np.ndarray]:
    return {name: inputs[name].numpy() for name in names}


def onnx_runtime(module: torch.nn.Module, inputs: Inputs, folder: Path) -> Call:
    path = export_onnx(module, inputs, folder)
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    return partial(session.run, None, feed(inputs, [port.name for port in session.get_inputs()]))


def openvino(module: torch.nn.Module, inputs: Inputs, folder: Path) -> Call:
    """It takes a float32 model, and is told whether to make that bfloat16."""
    is_narrow = any(weight.dtype == torch.bfloat16 for weight in module.parameters())
    if is_narrow:
        module = module.float()
        inputs = {name: x.float() if x.is_floating_point() else x for name, x in inputs.items()}
    settings = {
        "INFERENCE_PRECISION_HINT": "bf16" if is_narrow else "f32",
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": torch.get_num_threads(),
    }
    path = export_onnx(module, inputs, folder)
    import openvino

    model = openvino.Core().compile_model(path, "CPU", settings)
    arrays = feed(inputs, [name for name in inputs if any(name in x.names for x in model.inputs)])
    request = model.create_infer_request()
    return partial(request.infer, arrays, share_inputs=True, share_outputs=True)


def plait_compile(module: torch.nn.Module, inputs: Inputs, folder: Path) -> Call:
    compiled = torch.compile(module, backend="plait", fullgraph=True, options={"strict": True})
    return partial(compiled, **inputs)


def plait_load(module: torch.nn.Module, inputs: Inputs, folder: Path) -> Call:
    import plait

    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch) / "model.plait"
        plait.export(module, (), path, kwargs=inputs)
        return partial(plait.load(path), **inputs)


ENGINES: dict[str, Callable[[torch.nn.Module, Inputs, Path], Call]] = {
    "plait": plait_compile,
    "plait.load": plait_load,
    "eager": eager,
    "inductor": inductor,
    "max-autotune": partial(inductor, mode="max-autotune"),
    "aot-inductor": aot_inductor,
    "onnxruntime": onnx_runtime,
    "openvino": openvino,
}
PYTORCH_ENGINES = ("eager", "inductor", "max-autotune", "aot-inductor")

# Each library reads its variable once, in the engine's own process.
AVX2_VARIABLES = {
    "PLAIT_ISA": "avx2",
    "ATEN_CPU_CAPABILITY": "avx2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "TORCHINDUCTOR_CPP_MARCH": "x86-64-v3",
}
AVX2_EXCEPTIONS = """Held to AVX2, except for what has no such setting and uses the CPU's best:
all of ONNX Runtime, OpenVINO's linear layers, and PyTorch's MKL products on a CPU not by Intel."""


def is_plait(engine: str) -> bool:
    return engine.startswith("plait")
