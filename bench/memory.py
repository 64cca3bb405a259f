"""Measures the peak resident memory of a process that loads a model file and calls it once.

Each figure comes from GNU time, for a process of its own, with the kernels already compiled.
"""

import argparse
import os
import re
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
from engines import export_onnx
from models import MODELS, Workload
from report import print_machine, print_table
from worker import keeping_folder

import plait

COMMAND = str(Path(plait.__file__).with_name("plait"))

# Each takes a model file and name=file.npy for each input. Given nothing, it only imports.
PRELUDE = """
import sys
sys.modules["torch"] = None
import numpy, {}
if len(sys.argv) == 1:
    sys.exit()
inputs = {{name: numpy.load(file) for name, file in (word.split("=", 1) for word in sys.argv[2:])}}
"""
LOAD = PRELUDE.format("plait") + "plait.load(sys.argv[1])(**inputs)"
ONNX_RUNTIME = PRELUDE.format("onnxruntime") + (
    "session = onnxruntime.InferenceSession(sys.argv[1], providers=['CPUExecutionProvider'])\n"
    "session.run(None, {port.name: inputs[port.name] for port in session.get_inputs()})"
)


def run(*command: str) -> subprocess.CompletedProcess[str]:
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode:
        raise SystemExit(f"bench: {shlex.join(command)} failed: {result.stderr}")
    return result


def peak_mb(*command: str) -> float:
    """The system would count this process's own memory in the peak of a direct child."""
    return int(run("time", "--format=%M", *command).stderr.split()[-1]) * 1024 / 1e6


def python_peak_mb(source: str, *arguments: str) -> float:
    return peak_mb(sys.executable, "-c", source, *arguments)


def planned_mb(path: str) -> float:
    """The weights and the temporaries. This also compiles the kernels."""
    summary = run(COMMAND, "explain", path).stdout
    sizes = re.findall(r"([\d.]+) (kB|MB) of (?:weights|temporaries)", summary)
    return sum(float(size) / (1000 if unit == "kB" else 1) for size, unit in sizes)


def measure(workload: Workload, folder: str, idle: list[float]) -> list[str]:
    module, inputs = workload.load()
    path = f"{folder}/model.plait"
    plait.export(module, (), path, kwargs=inputs)
    onnx_path = export_onnx(module, inputs, keeping_folder(workload))
    for name, tensor in inputs.items():
        np.save(f"{folder}/{name}.npy", tensor.numpy())
    named = [f"{name}={folder}/{name}.npy" for name in inputs]
    planned = planned_mb(path)
    peaks = [
        peak_mb(COMMAND, "run", path, *named),
        python_peak_mb(LOAD, path, *named),
        python_peak_mb(ONNX_RUNTIME, onnx_path, *named),
    ]
    pairs = zip(peaks, idle, strict=True)
    cells = (f"{peak:.0f} ({(peak - base) / planned:.2f})" for peak, base in pairs)
    return [str(workload), f"{planned:.0f}", *cells]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add, usual = parser.add_argument, ["resnet-50", "mobilenet-v2", "minilm-l6", "gpt2"]
    add("--models", nargs="+", choices=MODELS, default=usual, help=f"default: {' '.join(usual)}")
    add("--batch", type=int, default=1, help="default: 1")
    options = parser.parse_args()
    torch.set_grad_enabled(False)
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    idle = [peak_mb(COMMAND, "--version"), python_peak_mb(LOAD), python_peak_mb(ONNX_RUNTIME)]
    rows = [["none", "", *(f"{peak:.0f}" for peak in idle)]]
    for name in options.models:
        with tempfile.TemporaryDirectory() as folder:
            rows.append(measure(Workload(name, options.batch, None), folder, idle))
    print_machine(torch.get_num_threads())
    title = "Peak resident MB, and in brackets the rise over no model as a multiple of the plan"
    print_table(title, ["model", "plan", "plait run", "plait.load", "ONNX Runtime"], rows)


if __name__ == "__main__":
    main()
