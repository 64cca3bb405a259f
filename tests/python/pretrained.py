"""The pretrained models. As a script, checks one on the ranks of the launcher that started it."""

import sys

import torch
import transformers
from support import assert_within_bound, compiled

import plait

MODELS = {
    "resnet": (transformers.AutoModelForImageClassification, "microsoft/resnet-50"),
    "minilm": (transformers.AutoModel, "sentence-transformers/all-MiniLM-L6-v2"),
    "gpt2": (transformers.AutoModelForCausalLM, "openai-community/gpt2"),
}


def load(name):
    kind, repository = MODELS[name]
    return kind.from_pretrained(repository).eval()


def inputs(name, batch=2, length=24):
    if name == "resnet":
        return {"pixel_values": torch.randn(batch, 3, 224, 224)}
    mask = torch.ones(batch, length, dtype=torch.long)
    mask[-1, -5:] = 0
    return {"input_ids": torch.randint(1000, 20000, (batch, length)), "attention_mask": mask}


def tensors(result):
    """A result's tensors by name, those of its cache included."""
    return {
        name: value if torch.is_tensor(value) else [(x.keys, x.values) for x in value.layers]
        for name, value in result.items()
    }


def check(model, fast, arguments):
    assert_within_bound(tensors(fast(**arguments)), tensors(model(**arguments)))


if __name__ == "__main__":
    with torch.no_grad():
        model = load(sys.argv[1])
        check(model, compiled(model, strategy="data"), inputs(sys.argv[1]))
    print("ranks that ran:", sum(rank["kernels_run"] > 0 for rank in plait.stats()["ranks"]))
