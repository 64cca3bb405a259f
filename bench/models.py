"""The models that the benchmark times. A new one is a row of MODELS."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch
import transformers

Inputs = dict[str, torch.Tensor]


def images(config: Any, batch: int, side: int) -> Inputs:
    return {"pixel_values": torch.randn(batch, config.num_channels, side, side)}


def tokens(config: Any, batch: int, length: int) -> Inputs:
    ids = torch.randint(config.vocab_size, (batch, length))
    return {"input_ids": ids, "attention_mask": torch.ones_like(ids)}


def one_token(config: Any, batch: int, length: int) -> Inputs:
    """Has its own length, whatever is asked of texts."""
    return tokens(config, batch, length)


def spectrogram(config: Any, batch: int, frames: int) -> Inputs:
    return {"input_features": torch.randn(batch, config.num_mel_bins, frames)}


@dataclass(frozen=True)
class Model:
    source: str | Callable[[], Any]  # a repository, or a configuration to give random weights
    loader: str  # a class of transformers
    make_inputs: Callable[[Any, int, int], Inputs]
    size: int  # the side of an image, or the number of tokens or frames
    config: dict[str, Any] = field(default_factory=dict)
    part: str = ""  # the submodule to time


CLASSIFIER = "AutoModelForImageClassification"
DECODER = "AutoModelForCausalLM"
LLAMA = "HuggingFaceTB/SmolLM2-135M-Instruct"
NO_CACHE = {"use_cache": False}

MODELS = {
    "resnet-50": Model("microsoft/resnet-50", CLASSIFIER, images, 224),
    "mobilenet-v2": Model(
        partial(transformers.MobileNetV2Config, num_labels=1000), CLASSIFIER, images, 224
    ),
    "minilm-l6": Model("sentence-transformers/all-MiniLM-L6-v2", "AutoModel", tokens, 32),
    "bert-base": Model("google-bert/bert-base-uncased", "AutoModel", tokens, 128),
    "llama-token": Model(LLAMA, DECODER, one_token, 1, NO_CACHE),
    "llama-prompt": Model(LLAMA, DECODER, tokens, 128, NO_CACHE),
    "gpt2": Model("openai-community/gpt2", DECODER, tokens, 128, NO_CACHE),
    "vit-b16": Model("google/vit-base-patch16-224", CLASSIFIER, images, 224),
    "whisper-encoder": Model("openai/whisper-tiny", "AutoModel", spectrogram, 3000, part="encoder"),
}


@dataclass(frozen=True)
class Workload:
    name: str
    batch: int
    length: int | None  # of a text; None for the model's usual one

    @property
    def size(self) -> int:
        model = MODELS[self.name]
        return self.length if self.length and model.make_inputs is tokens else model.size

    def __str__(self) -> str:
        return f"{self.name} {self.batch}x{self.size}"

    def load(self) -> tuple[torch.nn.Module, Inputs]:
        """The model, and inputs that are the same in every process."""
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        model = MODELS[self.name]
        loader = getattr(transformers, model.loader)
        torch.manual_seed(0)
        if isinstance(model.source, str):
            module = loader.from_pretrained(model.source, dtype=torch.float32, **model.config)
        else:
            module = loader.from_config(model.source())
            # Without true statistics in its batch norms, the values would dwindle to nothing.
            batch = model.make_inputs(module.config, 4, self.size)
            torch.optim.swa_utils.update_bn(batch.values(), module)
        module = module.get_submodule(model.part)
        return module.eval(), model.make_inputs(module.config, self.batch, self.size)
