"""Runs PyTorch models on generated CPU kernels, in one process or across MPI ranks."""

import importlib.metadata
import importlib.util
import os
from collections.abc import Mapping
from typing import Any

from plait import _fork, _native  # noqa: F401
from plait._load import LoadedModel, load
from plait._native import Error, RankError
from plait._signature import Record
from plait._stats import stats

__all__ = [
    "Error",
    "LoadedModel",
    "RankError",
    "Record",
    "export",
    "export_decoder",
    "load",
    "stats",
]
__version__ = _native.VERSION


def export(
    model: Any,
    args: Any = (),
    path: str | os.PathLike[str] | None = None,
    kwargs: Mapping[str, Any] | None = None,
    dynamic_shapes: Any = None,
) -> None:
    """Writes a module, as traced on `args` and `kwargs`, or an ExportedProgram to a model file.

    `dynamic_shapes` is as in `torch.export.export`. An op that Plait lacks is an error.
    """
    from plait._export import export_model  # PyTorch is optional until here.

    if path is None and isinstance(args, (str, os.PathLike)):
        args, path = (), args
    if path is None:
        raise Error("plait.export needs the path of the file to write")
    export_model(model, args, path, kwargs or {}, dynamic_shapes)


def export_decoder(
    model: Any, path: str | os.PathLike[str], max_length: int, batch: int = 1
) -> None:
    """Writes a transformers decoder to a model file, with its cache of keys and values as state.

    The loaded model takes the next tokens as `[batch, count]`, and gives the logits that follow
    the last. Its `reset()` starts another text. A text may have `max_length` tokens.
    """
    from plait import _decoder  # PyTorch and transformers are optional until here.

    _decoder.export_decoder(model, path, max_length, batch)


def _register_backend() -> None:
    """PyTorch finds an installed Plait by its entry point, which spares importing PyTorch here."""
    installed = importlib.metadata.entry_points(group="torch_dynamo_backends", name="plait")
    if not installed and importlib.util.find_spec("torch"):
        from torch._dynamo import register_backend

        from plait.backend import backend

        register_backend(backend, name="plait")


_register_backend()
