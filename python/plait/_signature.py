"""How the arguments and results of an exported model map to its ports.

A tree is plain data, which docs/model-file.md describes. Reading one never imports or calls
anything that the file names.
"""

import operator
import reprlib
from collections import namedtuple
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, cast

from plait._native import Error

Tree = dict[str, Any]


class Record(dict[str, Any]):
    """Stands for a model's own result class. A field is read by attribute, name or position."""

    def __getattr__(self, name: str) -> Any:
        if name in self:
            return self[name]
        raise AttributeError(f"the result has no '{name}', only {', '.join(self)}")

    def __getitem__(self, key: str | int | slice) -> Any:
        return super().__getitem__(key) if isinstance(key, str) else self.to_tuple()[key]

    def to_tuple(self) -> tuple[Any, ...]:
        return tuple(self.values())


@dataclass
class Arguments:
    """The leaves of a call, in the order of the model's ports."""

    tensors: list[Any] = field(default_factory=list)
    names: list[str] = field(default_factory=list)
    overwritten: list[int] = field(default_factory=list)
    scalars: list[int] = field(default_factory=list)

    def add(self, tree: Tree, value: Any, name: str) -> None:
        kind = tree["kind"]
        if kind == "tensor":
            if tree["overwritten"]:
                self.overwritten.append(len(self.tensors))
            self.tensors.append(value)
            self.names.append(name)
        elif kind == "integer":
            if not hasattr(value, "__index__"):
                raise Error(f"argument '{name}' is {value!r}, but must be an integer")
            self.scalars.append(operator.index(value))
        elif kind == "constant":
            if hasattr(value, "shape") or value != tree["value"]:
                fixed = f"argument '{name}' was fixed at {tree['value']!r} by the export"
                raise Error(f"{fixed}, but is {reprlib.repr(value)}")
        else:
            for key, item, part in _pair_up(tree, value, name):
                self.add(item, part, f"{name}[{key!r}]")


def _pair_up(tree: Tree, value: Any, name: str) -> list[tuple[Any, Tree, Any]]:
    items = tree["items"]
    if tree["kind"] in ("dict", "record"):
        keys = tree["keys"]
        fields = value if isinstance(value, Mapping) else getattr(value, "__dict__", {})
        if {key for key in fields if key in keys or fields[key] is not None} != set(keys):
            raise Error(f"argument '{name}' must have exactly the keys {keys}")
        return [(key, item, fields[key]) for key, item in zip(keys, items, strict=True)]
    if not isinstance(value, (list, tuple)) or len(value) != len(items):
        raise Error(f"argument '{name}' must be a list or tuple of {len(items)}")
    return list(zip(range(len(items)), items, value, strict=True))


def bind(signature: Tree, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Arguments:
    """An argument that the export fixed at a constant may be left out."""
    positional, trees = signature["positional"], signature["arguments"]
    if len(args) > len(positional):
        raise Error(f"the model takes {len(positional)} positional arguments, not {len(args)}")
    given = dict(zip(positional, args, strict=False))
    for name, value in kwargs.items():
        if name in given:
            raise Error(f"argument '{name}' was given twice")
        given[name] = value
    for name, value in given.items():
        if name not in trees and value is not None:
            raise Error(f"the model was exported without '{name}'; it takes {', '.join(trees)}")
    arguments = Arguments()
    for name, tree in trees.items():
        if name in given:
            arguments.add(tree, given[name], name)
        elif tree["kind"] != "constant":
            raise Error(f"argument '{name}' is missing")
    return arguments


def bind_positions(signature: Tree, count: int, keywords: list[str]) -> Arguments | None:
    """Binds the positions of a valid call's arguments, if all are tensors that are only read."""
    trees = map(signature["arguments"].get, [*signature["positional"][:count], *keywords])
    if not all(tree and tree["kind"] == "tensor" and not tree["overwritten"] for tree in trees):
        return None
    return bind(signature, range(count), {key: count + i for i, key in enumerate(keywords)})


def result_builder(tree: Tree) -> Any:
    """Returns a function from an iterator over the outputs to the model's result."""
    kind = tree["kind"]
    if kind == "tensor":
        return next
    if kind == "constant":
        return lambda _: tree["value"]
    builders = [result_builder(item) for item in tree["items"]]
    make = _container_maker(tree)
    return lambda outputs: make([build(outputs) for build in builders])


def _container_maker(tree: Tree) -> Any:
    def make_dict(items: list[Any]) -> dict[Any, Any]:
        return dict(zip(tree["keys"], items, strict=True))

    def make_record(items: list[Any]) -> Record:
        record = Record(make_dict(items))
        vars(record).update(dict.fromkeys(tree["unset"]))
        return record

    if tree["kind"] == "namedtuple":
        return cast(Any, namedtuple)("Result", tree["keys"], rename=True)._make
    return {"tuple": tuple, "list": list, "dict": make_dict, "record": make_record}[tree["kind"]]
