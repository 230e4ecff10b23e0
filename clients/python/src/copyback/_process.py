"""The `copyback serve` child, as a source and a sink of lines."""

from __future__ import annotations

import asyncio
import os
import subprocess
from collections.abc import Callable

from ._error import Error
from ._functions import in_thread


class Process(asyncio.Protocol):
    """This is no asyncio subprocess, since that is killed when it is collected, perhaps in the middle of an apply."""

    def __init__(self, binary: str, home: str | None, on_line: Callable[[bytes], None]) -> None:
        environment = {**os.environ, "COPYBACK_HOME": home} if home else None
        try:
            self.child = subprocess.Popen(
                [binary, "serve"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0, env=environment
            )
        except OSError as error:
            raise Error(f"could not start {binary}: {error.strerror}", "engine_failed", "not_started") from error
        self._on_line = on_line
        self._pieces: list[bytes] = []
        self._input: asyncio.WriteTransport | None = None
        self._unsent: list[bytes] = []
        self._output_ended = asyncio.get_running_loop().create_future()

    async def attend(self) -> int:
        """Passes lines both ways until the child has exited, and gives its status."""
        loop = asyncio.get_running_loop()
        output = None
        try:
            self._input, _ = await loop.connect_write_pipe(asyncio.Protocol, self.child.stdin)
            self._input.writelines(self._unsent)
            self._unsent.clear()
            output, _ = await loop.connect_read_pipe(lambda: self, self.child.stdout)
            status = await in_thread(self.child.wait)
            # Its last answers may still be in the pipe, which something that it started could keep open for good.
            await asyncio.wait([self._output_ended], timeout=1)
            return status
        finally:
            self.end()
            if output:
                output.close()

    def send(self, line: bytes) -> None:
        if self._input is None:
            self._unsent.append(line)
        elif not self._input.is_closing():
            self._input.write(line)

    def end(self) -> None:
        """Asks the child to exit, which it does once a running apply has finished."""
        if self._input and not self._input.is_closing():
            self._input.abort()
        # A fork of this process may hold the input open.
        self.child.terminate()

    def data_received(self, data: bytes) -> None:
        *ends, rest = data.split(b"\n")
        for end in ends:
            line = b"".join([*self._pieces, end])
            self._pieces.clear()
            self._on_line(line)
        self._pieces.append(rest)

    def connection_lost(self, exc: Exception | None) -> None:
        self._output_ended.set_result(None)
        self.end()
