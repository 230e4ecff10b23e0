"""JSON-RPC with one `copyback serve`, as doc/serve.md has it."""

from __future__ import annotations

import asyncio
import contextlib
import itertools
import json
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from ._call import Call, Raised
from ._error import Error, usage
from ._options import Hook, OnEvent, to_json
from ._process import Process
from ._provider import Providers

PROTOCOL = 1
_CALLS_BACK = {"hook", "provider.exec", "provider.upload", "provider.download"}


class Connection:
    def __init__(self, binary: str, home: str | None, *, events_may_block: bool) -> None:
        self.providers = Providers()
        self.process = Process(binary, home, self._receive)
        self._binary = binary
        self._events_may_block = events_may_block
        self._ids = itertools.count(1)
        self._calls: dict[int, Call] = {}
        self._calls_back: dict[object, asyncio.Task[None]] = {}
        # The message and the reason with which calls fail from now on.
        self._ending: tuple[str, str] | None = None
        self._is_greeted = False
        self._loop = asyncio.get_running_loop()
        self._attending = asyncio.create_task(self._attend())

    async def greet(self) -> None:
        # A program that is no server would not answer a cancellation, so none is sent.
        greeting = asyncio.create_task(self.call("hello", {}))
        greeting.add_done_callback(lambda task: task.cancelled() or task.exception())
        hello = await asyncio.shield(greeting)
        self._is_greeted = True
        if hello["protocol"] != PROTOCOL:
            message = f"{self._binary} speaks protocol {hello['protocol']}, not {PROTOCOL}; use this release's binary"
            raise Error(message, "engine_failed", "bad_protocol")

    async def call(
        self,
        method: str,
        params: Mapping[str, Any],
        hooks: Mapping[str, Hook] | None = None,
        on_event: OnEvent | None = None,
        undo: Callable[[Any], Awaitable[object]] | None = None,
    ) -> Any:
        """If the task is cancelled, this waits for the operation to stop. `undo` gets a result that came even so."""
        if self._ending:
            raise self._ended()
        if asyncio.get_running_loop() is not self._loop:
            raise usage("an Engine belongs to one event loop; from other threads, use copyback.blocking.Engine")
        if on_event is not None and not callable(on_event):
            raise usage("`on_event` must be a function")
        number = next(self._ids)
        wanted = {"hooks": list(hooks) if hooks else None, "events": True if on_event is not None else None}
        if fault := self._send_call(number, method, {**params, **wanted}):
            raise usage(f"an argument of `{method}` cannot be sent as JSON in UTF-8: {fault}")
        call = self._calls[number] = Call(hooks or {}, on_event)
        try:
            await call.deliver_events(self._events_may_block)
        except (asyncio.CancelledError, KeyboardInterrupt, SystemExit):
            self._cancel(number)
            await call.is_answered.wait()
            if undo and call.answer and "result" in call.answer:
                with contextlib.suppress(Error):
                    await undo(call.answer["result"])
            raise
        finally:
            for terms in filter(None, [params.get("provider"), *params.get("providers", {}).values()]):
                self.providers.linger(terms["id"])
        if call.answer is None:
            raise self._ended()
        return call.result(call.answer)

    async def close(self) -> None:
        self._ending = self._ending or ("the engine is closed", "closed")
        try:
            # The input stays open meanwhile, since stopping a command may take calls to its provider.
            for number in self._calls:
                self._cancel(number)
            for call in list(self._calls.values()) if self._is_greeted else []:
                await call.is_answered.wait()
        finally:
            self.process.end()
        await asyncio.wait([self._attending])

    async def _attend(self) -> None:
        try:
            self._ending_after(await self.process.attend())
        finally:
            self._ending = self._ending or ("the engine's event loop has ended", "closed")
            for task in self._calls_back.values():
                task.cancel()
            while self._calls:
                self._calls.popitem()[1].finish(None)

    def _ending_after(self, status: int) -> None:
        how = f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
        if self._is_greeted:
            ending = f"copyback serve {how}; open a new Engine, and call recover() to finish what was cut short", "died"
        else:
            ending = f"`{self._binary} serve` {how} at its start; its standard error may say why", "not_started"
        self._ending = self._ending or ending

    def _ended(self) -> Error:
        assert self._ending
        message, reason = self._ending
        return Error(message, "engine_failed", reason)

    def _send_call(self, number: int, method: str, params: Mapping[str, Any]) -> str | None:
        """Gives only the text of a failure, since the exception holds the whole message, with the values of `env`."""
        try:
            self._send({"id": number, "method": method, "params": to_json(params)}, errors="strict")
        except (TypeError, ValueError) as error:
            return str(error)
        return None

    def _cancel(self, number: int) -> None:
        self._send({"method": "cancel", "params": {"id": number}})

    def _send(self, message: Mapping[str, Any], errors: str = "replace") -> None:
        text = json.dumps({"jsonrpc": "2.0", **message}, ensure_ascii=False, allow_nan=False)
        self.process.send(text.encode(errors=errors) + b"\n")

    def _receive(self, line: bytes) -> None:
        try:
            self._dispatch(json.loads(line))
        except (ValueError, LookupError, TypeError, AttributeError):
            # Some call may now never get its answer, so all of them fail.
            message = f"`{self._binary} serve` sent a line that makes no sense: {line[:200]!r}"
            self._ending = self._ending or (message, "bad_protocol")
            self.process.end()

    def _dispatch(self, message: Mapping[str, Any]) -> None:
        method = message.get("method")
        params = message.get("params") or {}
        call = self._calls.get(params.get("call", 0))
        if method is None:
            self._calls.pop(message["id"]).finish(message)
        elif "id" in message:
            self._start_answering(message["id"], method, params, call or Call({}, None))
        elif method == "event" and call:
            call.inbox.put_nowait(params)
        elif method == "cancel" and (task := self._calls_back.pop(params["id"], None)):
            task.cancel()

    def _start_answering(self, number: object, method: str, params: Mapping[str, Any], call: Call) -> None:
        if method not in _CALLS_BACK:
            self._send({"id": number, "error": {"code": -32601, "message": f"this client has no method {method}"}})
            return
        # The user's functions see the context variables of the call that they serve.
        self._calls_back[number] = call.context.run(asyncio.create_task, self._answer(number, method, params, call))

    async def _answer(self, number: object, method: str, params: Mapping[str, Any], call: Call) -> None:
        try:
            if method == "hook":
                await call.run_hook(params)
                result = None
            else:
                result = await self.providers.by_name[params["provider"]].answer(method, params)
            self._send({"id": number, "result": result})
        except GeneratorExit:
            raise
        except BaseException as error:
            # Even `sys.exit` or a cancellation inside the function needs an answer, unless the server withdrew.
            if number in self._calls_back:
                raised = Raised(params.get("hook", method), error)
                call.raised.append(raised)
                self._send({"id": number, "error": {"code": -32000, "message": raised.text}})
            if isinstance(error, KeyboardInterrupt):
                raise
        finally:
            self._calls_back.pop(number, None)
