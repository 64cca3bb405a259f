"""The models that the benchmark times. A new one is a row of MODELS."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch
import transformers
from precision import PRECISIONS
from untuned import UNTUNED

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
    precision: str = "float32"

    @property
    def size(self) -> int:
        model = MODELS[self.name]
        return self.length if self.length and model.make_inputs is tokens else model.size

    def __str__(self) -> str:
        shape = f" {self.batch}x{self.size}" if self.name in MODELS else ""
        return f"{self.name}{shape} {self.precision}".removesuffix(" float32")

    def load(self) -> tuple[torch.nn.Module, Inputs]:
        """The model, and inputs that are the same in every process."""
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        torch.manual_seed(0)
        module, inputs = UNTUNED.get(self.name, self._load_from_suite)()
        return PRECISIONS[self.precision].convert(module.eval(), inputs)

    def _load_from_suite(self) -> tuple[torch.nn.Module, Inputs]:
        model = MODELS[self.name]
        loader = getattr(transformers, model.loader)
        if isinstance(model.source, str):
            module = loader.from_pretrained(model.source, dtype=torch.float32, **model.config)
        else:
            module = loader.from_config(model.source())
            # Without true statistics in its batch norms, the values would dwindle to nothing.
            batch = model.make_inputs(module.config, 4, self.size)
            torch.optim.swa_utils.update_bn(batch.values(), module)
        module = module.get_submodule(model.part)
        return module, model.make_inputs(module.config, self.batch, self.size)
