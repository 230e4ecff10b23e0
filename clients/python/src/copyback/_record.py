"""Turns the server's JSON into dataclasses, by their annotations."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

R = TypeVar("R", bound="Record")


@dataclass(frozen=True, kw_only=True)
class Record:
    """An object that the server sent."""

    raw: Mapping[str, Any] = field(default_factory=dict, repr=False, compare=False)
    """The JSON itself, with any fields that this release does not know."""

    @classmethod
    def from_json(cls: type[R], data: Mapping[str, Any]) -> R:
        """Reads parsed JSON, such as a stored `raw` or the output of `copyback --json`."""
        record: type = cls
        known = {name: _read(kind, data[name]) for name, kind in _fields(record).items() if name in data}
        return cls(raw=data, **known)


@cache
def _fields(record: type) -> dict[str, Any]:
    return {name: kind for name, kind in get_type_hints(record).items() if name != "raw"}


def _read(kind: Any, value: Any) -> Any:
    if not isinstance(value, list | dict):
        return value
    inner = get_args(kind)
    if get_origin(kind) is list:
        return [_read(inner[0], item) for item in value]
    if get_origin(kind) is dict:
        return {key: _read(inner[1], item) for key, item in dict(value).items()}
    if inner:
        # The only union that holds a list or an object is `X | None`.
        return _read(inner[0], value)
    return kind.from_json(value) if issubclass(kind, Record) else value
