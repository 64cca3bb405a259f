"""The models that the benchmark times. A new one is a row of MODELS."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch
import transformers

Inputs = dict[str, torch.Tensor]


def images(config: Any, batch: int, side: int) -> Inputs:
    return {"pixel_values": torch.randn(batch, config.num_channels, side, side)}


def tokens(config: Any, batch: int, length: int) -> Inputs:
    ids = torch.randint(config.vocab_size, (batch, length))
    return {"input_ids": ids, "attention_mask": torch.ones_like(ids)}


@dataclass(frozen=True)
class Model:
    repository: str
    loader: str  # a class of transformers
    make_inputs: Callable[[Any, int, int], Inputs]
    size: int  # the side of an image, or the number of tokens
    config: dict[str, Any] = field(default_factory=dict)


MODELS = {
    "resnet-50": Model("microsoft/resnet-50", "AutoModelForImageClassification", images, 224),
    "minilm-l6": Model("sentence-transformers/all-MiniLM-L6-v2", "AutoModel", tokens, 32),
    "gpt2": Model(
        "openai-community/gpt2", "AutoModelForCausalLM", tokens, 128, {"use_cache": False}
    ),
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
        """The pretrained model, and inputs that are the same in every process."""
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        model = MODELS[self.name]
        loader = getattr(transformers, model.loader)
        module = loader.from_pretrained(model.repository, dtype=torch.float32, **model.config)
        torch.manual_seed(0)
        return module.eval(), model.make_inputs(module.config, self.batch, self.size)
