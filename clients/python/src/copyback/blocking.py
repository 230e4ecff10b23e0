"""The same interface without `await`. Any number of threads may share an engine.

with copyback.blocking.Engine() as engine:
    report = engine.stage("project").run(["my-agent"])
"""

from __future__ import annotations

import asyncio
import concurrent.futures
import contextlib
import functools
import os
import threading
import weakref
from collections.abc import Callable, Coroutine, Iterator
from contextlib import AbstractAsyncContextManager
from typing import TYPE_CHECKING, Any, Concatenate, Generic, ParamSpec, TypeVar

from . import _engine, _run
from ._error import Error, usage
from ._options import ReachOptions, StageOptions, StrPath
from ._provider import Provider
from ._variables import Env

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

__all__ = ["Engine", "Run"]

A = TypeVar("A")
T = TypeVar("T")
P = ParamSpec("P")


class _Loop:
    """An event loop on a thread of its own, which lives until the engine is closed."""

    def __init__(self, engine: _engine.Engine) -> None:
        self._engine = engine
        self._loop = asyncio.new_event_loop()
        self._owner = os.getpid()
        self._lock = threading.RLock()
        self._is_ending = False
        self._ending = asyncio.Event()
        self._tasks: set[asyncio.Task[Any]] = set()
        self._thread = threading.Thread(target=self._live, name="copyback", daemon=True)
        self._thread.start()

    def wait(self, work: Coroutine[Any, Any, T]) -> T:
        """On Ctrl-C it cancels the work, and waits for it to stop. A second Ctrl-C does not wait."""
        started = concurrent.futures.Future[asyncio.Task[T]]()
        done = threading.Event()

        def start() -> None:
            task = self._loop.create_task(work)
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)
            task.add_done_callback(lambda _: done.set())
            started.set_result(task)

        try:
            if threading.current_thread() is self._thread:
                raise usage("an async function cannot call the blocking engine that runs it; make it a plain one")
            self._submit(start)
        except Error:
            work.close()
            raise
        try:
            done.wait()
        except BaseException:
            with contextlib.suppress(Error):
                self._submit(lambda: started.result().cancel())
            done.wait()
            raise
        return started.result().result()

    @contextlib.contextmanager
    def enter(self, manager: AbstractAsyncContextManager[T]) -> Iterator[T]:
        value = self.wait(manager.__aenter__())
        try:
            yield value
        except BaseException as error:
            # On a closed engine this fails, which must not hide the block's own exception.
            with contextlib.suppress(Error):
                self.wait(manager.__aexit__(type(error), error, error.__traceback__))
            raise
        self.wait(manager.__aexit__(None, None, None))

    def end(self) -> None:
        with self._lock, contextlib.suppress(Error):
            self._submit(self._ending.set)
            self._is_ending = True

    def join(self) -> None:
        self._thread.join()

    def _submit(self, function: Callable[[], object]) -> None:
        if os.getpid() != self._owner:
            raise usage("an Engine does not survive a fork; open one in each process")
        with self._lock:
            if self._is_ending:
                raise Error("the engine is closed", "engine_failed", "closed")
            self._loop.call_soon_threadsafe(function)

    def _live(self) -> None:
        with contextlib.closing(self._loop):
            self._loop.run_until_complete(self._close_when_asked())

    async def _close_when_asked(self) -> None:
        await self._ending.wait()
        await self._engine.close()
        await asyncio.gather(*self._tasks, return_exceptions=True)


class _Blocking(Generic[A]):
    _inner: A
    _loop: _Loop


def _blocking(method: Callable[Concatenate[A, P], Coroutine[Any, Any, T]]) -> Callable[Concatenate[_Blocking[A], P], T]:
    @functools.wraps(method)
    def wait(self: _Blocking[A], /, *arguments: P.args, **options: P.kwargs) -> T:
        return self._loop.wait(method(self._inner, *arguments, **options))

    return wait


class Run(_Blocking[_run.Run]):
    """`copyback.Run`, with methods that block."""

    def __init__(self, engine: Engine, run: _run.Run) -> None:
        self.id = run.id
        self.staged = run.staged
        self._engine = engine
        self._inner = run
        self._loop = engine._loop

    def __repr__(self) -> str:
        return repr(self._inner)

    def turn(self) -> contextlib.AbstractContextManager[_run.Turn]:
        """`begin` and `stopped` around a block. Leaving it, in any way, vouches that its processes have ended."""
        return self._loop.enter(self._inner.turn())

    status = _blocking(_run.Run.status)
    exec = _blocking(_run.Run.exec)
    run = _blocking(_run.Run.run)
    stop = _blocking(_run.Run.stop)
    begin = _blocking(_run.Run.begin)
    stopped = _blocking(_run.Run.stopped)
    restore = _blocking(_run.Run.restore)
    accept = _blocking(_run.Run.accept)
    repair = _blocking(_run.Run.repair)
    resolve = _blocking(_run.Run.resolve)
    diff = _blocking(_run.Run.diff)
    log = _blocking(_run.Run.log)
    undo = _blocking(_run.Run.undo)
    revise = _blocking(_run.Run.revise)
    refresh = _blocking(_run.Run.refresh)
    export = _blocking(_run.Run.export)
    discard = _blocking(_run.Run.discard)


class Engine(_Blocking[_engine.Engine]):
    """`copyback.Engine`, with methods that block."""

    def __init__(self, *, home: StrPath | None = None, binary: StrPath | None = None) -> None:
        self._inner = _engine.Engine(home=home, binary=binary)
        self._inner._events_may_block = True
        self._loop = _Loop(self._inner)
        weakref.finalize(self, self._loop.end)

    def __enter__(self) -> Self:
        try:
            self._loop.wait(self._inner.__aenter__())
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def pid(self) -> int | None:
        """The child's process id, once it has started."""
        return self._inner.pid

    def close(self) -> None:
        """Cancels the calls that are under way, lets a running apply finish, and waits for the child to exit."""
        self._loop.end()
        self._loop.join()

    def stage(
        self, workspace: StrPath = ".", *, provider: Provider | None = None, **options: Unpack[StageOptions]
    ) -> Run:
        """Records the baseline and fills the sandbox. The restoring options become the run's defaults."""
        return Run(self, self._loop.wait(self._inner.stage(workspace, provider=provider, **options)))

    def find(
        self, name: str, *, provider: Provider | None = None, env: Env | None = None, **reach: Unpack[ReachOptions]
    ) -> Run:
        """A stored run, by its id or a unique prefix. A provider and the values of `env` are not stored."""
        return Run(self, self._loop.wait(self._inner.find(name, provider=provider, env=env, **reach)))

    run = _blocking(_engine.Engine.run)
    trust = _blocking(_engine.Engine.trust)
    status = _blocking(_engine.Engine.status)
    recover = _blocking(_engine.Engine.recover)
    gc = _blocking(_engine.Engine.gc)
    import_ = _blocking(_engine.Engine.import_)
    rescued = _blocking(_engine.Engine.rescued)
