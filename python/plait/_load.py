"""Runs a model file. This needs NumPy, and PyTorch only if it is given tensors."""

import os
import sys
from typing import Any

import msgpack

from plait import _arrays, _native
from plait._native import Error
from plait._options import to_settings
from plait._signature import Arguments, bind, result_builder


class LoadedModel:
    """Called as the exported model was. PyTorch tensors give tensors, and arrays give arrays."""

    def __init__(self, path: str | os.PathLike[str], **options: object) -> None:
        self._model = _native.load(os.fsencode(path), to_settings(options))
        try:
            self._signature = msgpack.unpackb(_native.signature(self._model))
            self._build_result = result_builder(self._signature["result"])
        except (ValueError, KeyError, TypeError) as error:
            raise Error(f"{path}: the file does not say how Python calls the model") from error

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        arguments = bind(self._signature, args, kwargs)
        torch = sys.modules.get("torch")
        if torch and any(isinstance(value, torch.Tensor) for value in arguments.tensors):
            return self._build_result(iter(self._run_on_tensors(arguments)))
        arrays = [_prepare_array(arguments, i) for i in range(len(arguments.tensors))]
        inputs = [_arrays.describe(array) for array in arrays]
        return self._build_result(iter(_arrays.run(self._model, inputs, arguments.scalars)))

    def _run_on_tensors(self, arguments: Arguments) -> list[Any]:
        import torch

        from plait import _tensors

        inputs, arrays = [], []
        for index, value in enumerate(arguments.tensors):
            if not isinstance(value, torch.Tensor):
                arrays.append(_prepare_array(arguments, index))
                inputs.append(_arrays.describe(arrays[-1]))
                continue
            if obstacle := _tensors.find_obstacle(value):
                raise Error(f"input '{arguments.names[index]}': {obstacle}")
            if index in arguments.overwritten:
                value.data_ptr()  # Tells PyTorch, and so whoever watches it, of the write.
                torch.autograd.graph.increment_version(value)
            inputs.append(_tensors.describe(value))
        return _tensors.run(self._model, inputs, arguments.scalars)


def _prepare_array(arguments: Arguments, index: int) -> Any:
    value, name = arguments.tensors[index], arguments.names[index]
    array = _arrays.prepare(value, name)
    if index in arguments.overwritten and not (array is value and array.flags.writeable):
        raise Error(f"the model changes input '{name}', which must be a plain, writable array")
    return array


def load(path: str | os.PathLike[str], **options: object) -> LoadedModel:
    """Opens a file that `plait.export` wrote. The keywords are options, such as `ranks=4`."""
    return LoadedModel(path, **options)
