"""Runs a model file. This needs NumPy, and PyTorch only if it is given tensors."""

import functools
import os
import sys
from typing import Any

import msgpack

from plait import _arrays, _native
from plait._native import Error
from plait._options import to_settings
from plait._signature import Arguments, bind, bind_positions, result_builder


class LoadedModel:
    """Called as the exported model was. PyTorch tensors give tensors, and arrays give arrays."""

    def __init__(self, path: str | os.PathLike[str], **options: object) -> None:
        self._model = _native.load(os.fsencode(path), to_settings(options))
        try:
            self._signature = msgpack.unpackb(_native.signature(self._model))
            self._build_result = result_builder(self._signature["result"])
        except (ValueError, KeyError, TypeError) as error:
            raise Error(f"{path}: the file does not say how Python calls the model") from error
        self._on_arrays = _native.caller(
            self._model, _arrays.DTYPE_CODES, None, _arrays.plan_output, None
        )
        # By the number of positional arguments and the keywords.
        self._patterns: dict[tuple[Any, ...], Arguments | None] = {}

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        key = (len(args), *kwargs)
        if arguments := self._patterns.get(key):
            given = (*args, *kwargs.values()) if kwargs else args
            inputs = []
            for position in arguments.tensors:
                inputs.append(given[position])
        else:
            arguments = bind(self._signature, args, kwargs)
            inputs = arguments.tensors
            if key not in self._patterns:
                self._patterns[key] = bind_positions(self._signature, len(args), list(kwargs))
            if arguments.overwritten:
                _prepare_writes(arguments)
        run, torch = self._on_arrays, sys.modules.get("torch")
        for index, value in enumerate(inputs):
            if torch and isinstance(value, torch.Tensor):
                find_obstacle, run = self._for_tensors
                if obstacle := find_obstacle(value):
                    raise Error(f"input '{arguments.names[index]}': {obstacle}")
            else:
                inputs[index] = _arrays.prepare(value, arguments.names[index])
        return self._build_result(iter(run(*inputs, *arguments.scalars)))

    def reset(self) -> None:
        """Gives the model the state that it had when it was loaded."""
        _native.reset(self._model)

    @functools.cached_property
    def _for_tensors(self) -> tuple[Any, Any]:
        from plait import _tensors  # PyTorch is optional until here.

        codes: dict[Any, int] = {**_arrays.DTYPE_CODES, **_tensors.DTYPE_CODES}
        run = _native.caller(self._model, codes, _tensors.address, _tensors.plan_output, None)
        return _tensors.find_obstacle, run


def _prepare_writes(arguments: Arguments) -> None:
    torch = sys.modules.get("torch")
    for index in arguments.overwritten:
        value, name = arguments.tensors[index], arguments.names[index]
        if torch and isinstance(value, torch.Tensor):
            if value.layout == torch.strided:
                value.data_ptr()  # Tells PyTorch, and so whoever watches it, of the write.
            torch.autograd.graph.increment_version(value)
        elif not (_arrays.prepare(value, name) is value and value.flags.writeable):
            raise Error(f"the model changes input '{name}', which must be a plain, writable array")


def load(path: str | os.PathLike[str], **options: object) -> LoadedModel:
    """Opens a file that `plait.export` wrote. The keywords are options, such as `ranks=4`."""
    return LoadedModel(path, **options)
