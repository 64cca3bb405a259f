"""Python's option values as the text that the C option table reads."""

from collections.abc import Mapping

Settings = list[tuple[str, str]]


def to_settings(options: Mapping[str, object]) -> Settings:
    """An option that is None keeps its default."""
    return [(str(key), _to_text(value)) for key, value in options.items() if value is not None]


def _to_text(value: object) -> str:
    if isinstance(value, (list, tuple)):
        return ",".join(map(_to_text, value))
    return str(int(value) if isinstance(value, bool) else value)
