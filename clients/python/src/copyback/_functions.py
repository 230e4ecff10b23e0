"""Calls the user's functions, be they plain or async."""

from __future__ import annotations

import asyncio
import contextlib
import contextvars
import inspect
import threading
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")


async def invoke(function: Callable[..., Any], *arguments: object, may_block: bool = True) -> Any:
    """A plain function that may block gets a thread, so that it holds up no other run."""
    if may_block and not inspect.iscoroutinefunction(function):
        result = await in_thread(lambda: function(*arguments))
    else:
        result = function(*arguments)
    return await result if inspect.isawaitable(result) else result


def takes_an_argument(function: Callable[..., Any]) -> bool:
    try:
        inspect.signature(function).bind(None)
    except TypeError:
        return False
    except ValueError:
        # Some built-in functions have no signature.
        return True
    return True


async def in_thread(function: Callable[[], T]) -> T:
    """Unlike `asyncio.to_thread`, it waits for no place in a pool, and a stuck function does not hold up the exit."""
    loop = asyncio.get_running_loop()
    done = asyncio.Event()
    results: list[T] = []
    errors: list[BaseException] = []

    def work() -> None:
        try:
            results.append(function())
        except BaseException as error:
            errors.append(error)
        # The loop may have closed meanwhile.
        with contextlib.suppress(RuntimeError):
            loop.call_soon_threadsafe(done.set)

    threading.Thread(target=contextvars.copy_context().run, args=[work], name="copyback", daemon=True).start()
    await done.wait()
    if errors:
        raise errors[0]
    return results[0]
