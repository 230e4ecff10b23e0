"""Faults for a runtime's own test suite. They work on async and blocking engines alike."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import AsyncIterator, Mapping
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from typing import Any, Literal, TypeAlias, overload

from . import blocking
from ._engine import Engine
from ._options import StrPath
from ._run import Run

__all__ = ["Fault", "faulty", "hold_lock"]

Fault: TypeAlias = Literal["drop", "corrupt", "stall"]
"""Half of a reply arrives; one bit of it flips; or half of it arrives, and then nothing, for good."""


@overload
def faulty(run: Run, faults: Mapping[int, Fault]) -> Run: ...
@overload
def faulty(run: blocking.Run, faults: Mapping[int, Fault]) -> blocking.Run: ...
def faulty(run: Run | blocking.Run, faults: Mapping[int, Fault]) -> Run | blocking.Run:
    """The same run, with these attempts of every restore spoiled. They count from 1. `run` itself stays sound."""
    if isinstance(run, blocking.Run):
        return blocking.Run(run._engine, faulty(run._inner, faults))
    by_attempt = {str(attempt): fault for attempt, fault in faults.items()}
    return dataclasses.replace(run, _always={**run._always, "faults": by_attempt})


@overload
def hold_lock(engine: Engine, workspace: StrPath) -> AbstractAsyncContextManager[None]: ...
@overload
def hold_lock(engine: blocking.Engine, workspace: StrPath) -> AbstractContextManager[None]: ...
def hold_lock(
    engine: Engine | blocking.Engine, workspace: StrPath
) -> AbstractAsyncContextManager[None] | AbstractContextManager[None]:
    """Holds a workspace's lock for a block, as another restore would."""
    if isinstance(engine, blocking.Engine):
        return engine._loop.enter(_holding(engine._inner, workspace))
    return _holding(engine, workspace)


@contextlib.asynccontextmanager
async def _holding(engine: Engine, workspace: StrPath) -> AsyncIterator[None]:
    connection = await engine._connect()

    async def release(held: Mapping[str, Any]) -> None:
        await connection.call("release_lock", {"lock": held["lock"]})

    held = await connection.call("hold_lock", {"workspace": workspace}, undo=release)
    try:
        yield
    finally:
        await release(held)
