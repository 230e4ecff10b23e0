"""The option `env`. The server stores no value, so a `Run` keeps them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from ._error import usage

Env: TypeAlias = Mapping[str, str | None] | Sequence[str] | str
"""Values by name, or each as `"NAME=VALUE"`. `None`, or a bare `"NAME"`, takes the value that the server inherited."""


@dataclass(frozen=True)
class Variables:
    """Variables whose values show in no `repr`."""

    by_name: Mapping[str, str | None] = field(default_factory=dict, repr=False)

    def adding(self, env: Env | None) -> Variables:
        return self if env is None else Variables({**self.by_name, **_by_name(env)})


def _by_name(env: Env) -> Mapping[str, str | None]:
    if isinstance(env, Mapping):
        return env
    settings = [env] if isinstance(env, str) else env
    if not isinstance(settings, Sequence) or not all(isinstance(setting, str) for setting in settings):
        raise usage('`env` takes a mapping, or a list such as ["TOKEN", "CI=1"]')
    parts = [setting.partition("=") for setting in settings]
    return {name: value if equals else None for name, equals, value in parts}
