"""Python's option values as the text that the C option table reads."""

import shlex
from collections.abc import Mapping

Settings = list[tuple[str, str]]


def to_settings(options: Mapping[str, object]) -> Settings:
    """An option that is None keeps its default."""
    return [(str(key), _to_text(key, value)) for key, value in options.items() if value is not None]


def _to_text(key: str, value: object) -> str:
    if isinstance(value, (list, tuple)):
        join = shlex.join if key == "mpirun" else ",".join
        return join(map(str, value))
    return str(int(value) if isinstance(value, bool) else value)
