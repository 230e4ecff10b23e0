"""One call to the server: the functions that it may call back, and what they raised."""

from __future__ import annotations

import asyncio
import contextvars
import logging
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ._error import Error
from ._functions import invoke, takes_an_argument
from ._options import Hook, OnEvent
from ._results import HookContext
from .reports import _EVENTS, Event, Report

log = logging.getLogger("copyback")

_PROVIDER_REASONS = {"transport_unavailable", "transfer_dropped", "transfer_stalled", "sandbox_failed"}


@dataclass(frozen=True)
class Raised:
    """An exception from the user's code. Its source is a hook's name, or a method such as `provider.exec`."""

    source: str
    error: BaseException

    @property
    def text(self) -> str:
        return f"{type(self.error).__name__}: {self.error}".removesuffix(": ")

    def explains(self, failure: Error) -> bool:
        if self.source.startswith("provider."):
            return failure.reason in _PROVIDER_REASONS or self.text in failure.message
        return self.source == "before_apply" and failure.reason == "hook_failed"


class Call:
    def __init__(self, hooks: Mapping[str, Hook], on_event: OnEvent | None) -> None:
        self.hooks = hooks
        self.on_event = on_event
        self.context = contextvars.copy_context()
        self.raised: list[Raised] = []
        # The events in their order, and then `None`.
        self.inbox = asyncio.Queue[Mapping[str, Any] | None]()
        self.is_answered = asyncio.Event()
        self.answer: Mapping[str, Any] | None = None

    def finish(self, answer: Mapping[str, Any] | None) -> None:
        self.answer = answer
        self.is_answered.set()
        self.inbox.put_nowait(None)

    async def deliver_events(self, may_block: bool) -> None:
        """Returns once the call is answered and `on_event` has seen all that came before."""
        while (params := await self.inbox.get()) is not None:
            if self.on_event is None:
                continue
            try:
                data = {"run": params.get("run"), **params["event"]}
                await invoke(self.on_event, _EVENTS.get(data["event"], Event).from_json(data), may_block=may_block)
            except Exception:
                log.exception("on_event failed; the operation goes on")

    async def run_hook(self, params: Mapping[str, Any]) -> None:
        hook = self.hooks[params["hook"]]
        arguments = [HookContext.from_json(params)] if takes_an_argument(hook) else []
        await invoke(hook, *arguments)

    def result(self, answer: Mapping[str, Any]) -> Any:
        """The result in an answer, or else its error raised from the exception that led to it."""
        if "error" not in answer:
            self._log_all_but(None)
            return answer["result"]
        data = answer["error"].get("data") or {}
        report = Report.from_json(data["report"]) if data.get("report") else None
        failure = Error(answer["error"]["message"], data.get("code", "usage"), data.get("reason", "bad_option"), report)
        suspects = [raised for raised in self.raised if raised.explains(failure)]
        # Cleaning up after a failure can fail too, so the one that the message quotes comes first.
        quoted = [raised for raised in suspects if raised.text in failure.message]
        cause = (quoted or suspects)[-1] if suspects else None
        self._log_all_but(cause)
        if cause:
            raise failure from cause.error
        raise failure

    def _log_all_but(self, cause: Raised | None) -> None:
        for raised in self.raised:
            if raised is not cause:
                level = logging.INFO if raised.source.startswith("provider.") else logging.WARNING
                log.log(level, "%s failed", raised.source, exc_info=raised.error)
