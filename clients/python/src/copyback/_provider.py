"""A hosted sandbox's three calls."""

from __future__ import annotations

import asyncio
import itertools
import weakref
from collections.abc import Awaitable, Mapping
from typing import Any, Protocol

from ._error import usage
from ._functions import invoke

_TERMS = ("max_file", "max_command", "command_timeout", "scratch")
_LINGER_SECONDS = 60


class Provider(Protocol):
    """Reaches a sandbox. Each method may be plain or async, and fails by raising.

    The optional attributes `max_file`, `max_command`, `command_timeout` and `scratch` state the provider's limits.
    """

    def exec(self, command: str, /) -> Awaitable[str | None] | str | None:
        """Runs a shell command to its end, and gives its output if there is any."""

    def upload(self, local: str, remote: str, /) -> object:
        """Copies a file from the host into the sandbox."""

    def download(self, remote: str, local: str, /) -> object:
        """Copies a file from the sandbox to the host."""


class NamedProvider:
    """A provider, with the id by which the server calls it back."""

    def __init__(self, provider: Provider, name: str) -> None:
        for method in ("exec", "upload", "download"):
            if not callable(getattr(provider, method, None)):
                raise usage(f"the provider has no method `{method}`; it needs exec, upload and download")
        self.provider = provider
        self.terms = {"id": name} | {term: getattr(provider, term, None) for term in _TERMS}

    async def answer(self, method: str, params: Mapping[str, Any]) -> str | None:
        if method == "provider.upload":
            await invoke(self.provider.upload, params["local"], params["remote"])
            return None
        if method == "provider.download":
            await invoke(self.provider.download, params["remote"], params["local"])
            return None
        output = await invoke(self.provider.exec, params["command"])
        if output is None or isinstance(output, str):
            return output
        raise TypeError(f"a provider's exec returns str or None, not {type(output).__name__}")


class Providers:
    """An engine's providers. Each has one id, and is remembered for as long as a run or a call holds it."""

    def __init__(self) -> None:
        self._numbers = itertools.count(1)
        self._by_identity = weakref.WeakValueDictionary[int, NamedProvider]()
        self.by_name = weakref.WeakValueDictionary[str, NamedProvider]()

    def add(self, provider: Provider) -> NamedProvider:
        named = self._by_identity.get(id(provider))
        if named is None:
            name = str(next(self._numbers))
            named = self._by_identity[id(provider)] = self.by_name[name] = NamedProvider(provider, name)
        return named

    def linger(self, name: str) -> None:
        """Remembers a provider for a while, since the server may clean up through it after a call has answered."""
        asyncio.get_running_loop().call_later(_LINGER_SECONDS, lambda _: None, self.by_name.get(name))
