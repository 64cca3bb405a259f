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

__all__ = ["Error", "LoadedModel", "RankError", "Record", "export", "load", "stats"]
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


def _register_backend() -> None:
    """PyTorch finds an installed Plait by its entry point, which spares importing PyTorch here."""
    installed = importlib.metadata.entry_points(group="torch_dynamo_backends", name="plait")
    if not installed and importlib.util.find_spec("torch"):
        from torch._dynamo import register_backend

        from plait.backend import backend

        register_backend(backend, name="plait")


_register_backend()
