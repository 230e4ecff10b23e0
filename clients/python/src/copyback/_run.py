"""The operations on one run."""

from __future__ import annotations

import asyncio
import contextlib
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ._call import log
from ._connection import Connection
from ._error import Error
from ._options import (
    HOOKS,
    STREAMS,
    ExecOptions,
    Hook,
    OnEvent,
    RefreshOptions,
    RepairOptions,
    RestoreOptions,
    RunOptions,
    SourceOptions,
    StrPath,
    WatchOptions,
    Words,
)
from ._provider import NamedProvider
from ._results import Diff, FileStat, Log, LoggedCommit
from ._variables import Variables
from .reports import Report

if TYPE_CHECKING:
    from typing_extensions import Unpack

_FAILED = 1
_INTERRUPTED = 130


@dataclass
class Turn:
    """A turn that the caller runs. Set `exit` to record its process's status."""

    token: str
    exit: int | None = None


@dataclass(frozen=True)
class Options:
    """Keyword options, with the functions among them set apart."""

    data: dict[str, Any] = field(default_factory=dict, repr=False)
    hooks: dict[str, Hook] = field(default_factory=dict)
    on_event: OnEvent | None = None

    @classmethod
    def split(cls, given: Mapping[str, Any], default_hooks: Mapping[str, Hook] | None = None) -> Options:
        data = {**(default_hooks or {}), **{name: value for name, value in given.items() if value is not None}}
        hooks = {name: data.pop(name) for name in HOOKS if callable(data.get(name))}
        on_event = data.pop("on_event", None)
        return cls(data, hooks, on_event)

    def take(self, *names: str) -> dict[str, Any]:
        return {name: self.data.pop(name) for name in names if name in self.data}


@dataclass(frozen=True, eq=False)
class Run:
    """One sandbox and its baseline. `Engine.stage` and `Engine.find` give one."""

    id: str
    staged: Report | None = field(repr=False)
    """The report of staging, with its warnings. A run that was found has none."""
    _connection: Connection = field(repr=False)
    _provider: NamedProvider | None = field(repr=False)
    _variables: Variables = field(repr=False)
    _hooks: Mapping[str, Hook] = field(default_factory=dict, repr=False)
    # The params that go with every call.
    _always: Mapping[str, Any] = field(default_factory=dict, repr=False)

    async def status(self) -> Report:
        """The run's state and history."""
        return await self._report("status")

    async def exec(self, command: Words, **options: Unpack[ExecOptions]) -> Report:
        """Runs a command in the sandbox. Its exit status is in `report.command`, and raises nothing."""
        given = Options.split(options)
        params = {**given.take(*STREAMS), "env": self._take_env(given)}
        params["command"] = {"command": command, **given.data}
        return Report.from_json(await self._call("exec", params, given))

    async def run(self, command: Words, **options: Unpack[RunOptions]) -> Report:
        """Runs a command, restores its work, and cleans up the sandbox unless `keep` is set."""
        given = Options.split(options, self._hooks)
        params = {**given.take(*STREAMS), "env": self._take_env(given)}
        params["command"] = {"command": command, **given.take("timeout", "keep")}
        return Report.from_json(await self._call("run", {**params, "options": given.data}, given))

    async def stop(self) -> Report:
        """Ends the last command's process group, and records its verified stop."""
        return await self._report("stop")

    async def begin(self) -> str:
        """Starts a turn whose process you run yourself. No restore goes ahead until `stopped` gets the token."""
        begun = await self._call("begin", {}, undo=lambda begun: self.stopped(begun["token"], _INTERRUPTED))
        return str(begun["token"])

    async def stopped(self, token: str, exit: int = 0) -> Report:
        """Reports that the process of `begin`, and all that it started, has ended."""
        return await self._report("stopped", token=token, exit=exit)

    @contextlib.asynccontextmanager
    async def turn(self) -> AsyncIterator[Turn]:
        """`begin` and `stopped` around a block. Leaving it, in any way, vouches that its processes have ended."""
        turn = Turn(await self.begin())
        try:
            yield turn
        except BaseException as error:
            try:
                await self._end(turn, _FAILED if isinstance(error, Exception) else _INTERRUPTED)
            except Error:
                log.exception("the end of the turn of run %s was not recorded", self.id)
            raise
        await self._end(turn, 0)

    async def restore(self, **options: Unpack[RestoreOptions]) -> Report:
        """Merges the sandbox's work into the workspace, whole or not at all. A later call takes only newer work."""
        return Report.from_json(await self._restoring("restore", options))

    async def accept(self, **options: Unpack[RestoreOptions]) -> Report:
        """Applies the result that waits for review."""
        return Report.from_json(await self._restoring("accept", options))

    async def repair(self, **options: Unpack[RepairOptions]) -> Report:
        """Replays a held run from its saved result, or else from its sandbox."""
        return Report.from_json(await self._restoring("repair", options))

    async def resolve(self, note: str) -> Report:
        """Writes nothing, and records that the work was merged by hand, as `repair --resolved` does."""
        return await self._report("resolve", note=note)

    async def diff(self, other: str | None = None, **options: Unpack[RestoreOptions]) -> Diff:
        """What a restore would do, or how the result of the run with the id `other` differs. Changes nothing."""
        with tempfile.TemporaryDirectory(prefix="copyback-") as folder:
            patch = Path(folder, "patch")
            result = await self._restoring("diff", options, other=other, patch=patch)
            files = [FileStat.from_json(file) for file in result["files"]]
            return Diff(files=files, patch=patch.read_bytes(), report=Report.from_json(result["report"]))

    async def log(self, *, patch: bool = False, **options: Unpack[SourceOptions]) -> Log:
        """The sandbox's new commits."""
        result = await self._call("log", {"patches": patch, "options": options})
        commits = [LoggedCommit.from_json(commit) for commit in result["log"]]
        return Log(commits=commits, report=Report.from_json(result))

    async def undo(self) -> Report:
        """Reverses the last restore, as a merge: later edits stay."""
        return await self._report("undo")

    async def revise(self, **options: Unpack[WatchOptions]) -> Report:
        """Reopens a run that is in review, or hands its conflict back to the sandbox."""
        given = Options.split(options)
        return Report.from_json(await self._call("revise", {"options": given.data}, given))

    async def refresh(self, **options: Unpack[RefreshOptions]) -> Report:
        """Brings the sandbox up to date with the workspace, for another turn."""
        given = Options.split(options)
        params = {**given.take("fresh", "force"), "env": self._take_env(given)}
        return Report.from_json(await self._call("refresh", {**params, "options": given.data}, given))

    async def export(self, file: StrPath) -> Report:
        """Writes the run to one file, for `Engine.import_` elsewhere."""
        return await self._report("export", file=file)

    async def discard(self, *, force: bool = False, exported: StrPath | None = None) -> Report | None:
        """Drops the run, with its sandbox and its saved data. Gives its last report, if that could be read.

        With `exported`, a file that holds the run, it drops only this copy, and leaves the sandbox to the importer.
        """
        result = await self._call("discard", {"force": force, "exported": exported})
        return Report.from_json(result) if result else None

    def _take_env(self, given: Options) -> Variables:
        return self._variables.adding(given.data.pop("env", None))

    async def _end(self, turn: Turn, default_exit: int) -> None:
        # A cancellation that arrives just now must not cost the receipt.
        ending = asyncio.create_task(self.stopped(turn.token, default_exit if turn.exit is None else turn.exit))
        try:
            await asyncio.shield(ending)
        except asyncio.CancelledError:
            await asyncio.gather(ending, return_exceptions=True)
            raise

    async def _report(self, method: str, **params: object) -> Report:
        return Report.from_json(await self._call(method, params))

    async def _restoring(self, method: str, options: Mapping[str, Any], **params: object) -> Any:
        given = Options.split(options, self._hooks)
        return await self._call(method, {**params, "options": given.data}, given)

    async def _call(
        self,
        method: str,
        params: Mapping[str, Any],
        given: Options | None = None,
        undo: Callable[[Any], Awaitable[object]] | None = None,
    ) -> Any:
        given = given or Options()
        params = {"run": self.id, "provider": self._provider and self._provider.terms, **self._always, **params}
        return await self._connection.call(method, params, given.hooks, given.on_event, undo)
