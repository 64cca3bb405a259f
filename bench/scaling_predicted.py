"""Predicts a Llama of 7 billion weights on 4 to 256 ranks, and times one rank's kernels here."""

import argparse
import re
import subprocess
import sys
from pathlib import Path

import torch
import transformers
from report import print_machine, print_table
from scaling import add_common_arguments, calibrate, export, operands

LENGTHS = {"one token": 1, "a prompt of 512 tokens": 512}
RANKS = [4, 8, 16, 32, 64, 128, 256]
# Each rank is one core of this machine, as it is measured.
CLUSTER = {
    "hosts": "32",
    "ranks_per_host": "8",
    "memory_gib": "12",
    "network_latency_us": "3",
    "network_gbit_per_s": "100",
}
LONGEST_CHECK_MS = 1000


def make_llama() -> torch.nn.Module:
    """Its weights are views of one constant tensor, and a model file stores equal ones once."""
    config = transformers.LlamaConfig(use_cache=False)
    with torch.device("meta"):
        module = transformers.LlamaForCausalLM(config).eval()
    module.model.rotary_emb = type(module.model.rotary_emb)(config)
    weights = module.state_dict()
    memory = torch.full([max(map(torch.numel, weights.values())) + len(weights)], 1e-4)
    # Views from the same place would count as one tied weight.
    views = {
        name: memory[start : start + weight.numel()].view(weight.shape)
        for start, (name, weight) in enumerate(weights.items())
    }
    module.load_state_dict(views, assign=True)
    return module


def describe_cluster(options: argparse.Namespace) -> Path:
    keys = calibrate("shared", options) | CLUSTER
    path: Path = options.folder / "cluster.txt"
    path.write_text("".join(f"{key} = {value}\n" for key, value in keys.items()))
    return path


def find(pattern: str, text: str) -> re.Match[str]:
    found = re.search(pattern, text)
    assert found, text
    return found


def predict(command: list[str]) -> list[str]:
    text = subprocess.check_output(command, text=True)
    plan, milliseconds = find(r"plan: (.*) \(predicted: ([\d.]+) ms", text).groups()
    if float(milliseconds) > LONGEST_CHECK_MS:
        return [plan, f"{float(milliseconds):.4g}", "", "", ""]
    text = subprocess.check_output([*command, "--time-rank", "0"], text=True)
    measured, kernels = find(r"(\S+) ms in kernels \(predicted: (\S+) ms", text).groups()
    error = float(kernels) / float(measured) - 1
    return [plan, f"{float(milliseconds):.4g}", kernels, measured, f"{error:+.0%}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_common_arguments(parser)
    parser.add_argument("--ranks", type=int, nargs="+", default=RANKS)
    options = parser.parse_args()
    stems = {length: options.folder / f"llama-7b-1x{length}" for length in LENGTHS.values()}
    for length, stem in stems.items():
        if not Path(f"{stem}.plait").exists():
            print(f"exporting {stem.name}", file=sys.stderr)
            export(make_llama(), {"input_ids": torch.zeros(1, length, dtype=torch.int64)}, stem)
    if options.prepare:
        return
    cluster = describe_cluster(options)
    print_machine(1)
    print(f"\n{cluster.read_text()}", end="")
    header = ["ranks", "plan", "predicted call", "predicted kernels", "measured kernels", "error"]
    for title, length in LENGTHS.items():
        command = [options.plait, "explain", *operands(stems[length]), "--cluster", str(cluster)]
        rows = [[str(ranks), *predict([*command, "-n", str(ranks)])] for ranks in options.ranks]
        print_table(f"Llama 7B, {title}, in ms; the kernels are those of rank 0", header, rows)


if __name__ == "__main__":
    main()
