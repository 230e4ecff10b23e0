"""The engine, and the operations that are about no single run."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from ._binary import find_binary
from ._connection import Connection
from ._error import Error
from ._options import (
    Duration,
    ReachOptions,
    RecoverOptions,
    RunOptions,
    StageAndRunOptions,
    StageOptions,
    StrPath,
    WatchOptions,
    Words,
)
from ._provider import Provider
from ._results import Imported, Rescued, Sweep, Trusted
from ._run import Options, Run
from ._variables import Env, Variables
from .reports import Report, State

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

_AFTER_STAGING = RunOptions.__annotations__.keys() - StageOptions.__annotations__.keys()
_WATCHING = set(WatchOptions.__annotations__)


class Engine:
    """One `copyback serve` child, for any number of runs at once. It belongs to the event loop that first uses it.

    `home` is the state folder, by default that of the CLI. `binary` is a program to start in place of the wheel's.
    """

    _events_may_block = False

    def __init__(self, *, home: StrPath | None = None, binary: StrPath | None = None) -> None:
        self._home = None if home is None else os.path.abspath(home)
        self._binary = None if binary is None else os.fspath(binary)
        self._connection: Connection | None = None
        self._starting = asyncio.Lock()
        self._is_closed = False

    async def __aenter__(self) -> Self:
        await self._connect()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    @property
    def pid(self) -> int | None:
        """The child's process id, once it has started."""
        return self._connection.process.child.pid if self._connection else None

    async def close(self) -> None:
        """Cancels the calls that are under way, lets a running apply finish, and waits for the child to exit."""
        self._is_closed = True
        async with self._starting:
            if self._connection:
                await self._connection.close()

    async def stage(
        self, workspace: StrPath = ".", *, provider: Provider | None = None, **options: Unpack[StageOptions]
    ) -> Run:
        """Records the baseline and fills the sandbox. The restoring options become the run's defaults."""
        connection = await self._connect()
        named = None if provider is None else connection.providers.add(provider)
        given = Options.split(options)
        variables = Variables().adding(given.data.pop("env", None))
        params = {
            "options": {"workspace": workspace, **given.data},
            "provider": named and named.terms,
            "env": variables,
        }
        report = Report.from_json(await connection.call("stage", params, given.hooks, given.on_event))
        return Run(report.run, report, connection, named, variables, given.hooks)

    async def run(
        self,
        workspace: StrPath,
        command: Words,
        *,
        provider: Provider | None = None,
        **options: Unpack[StageAndRunOptions],
    ) -> Report:
        """Stages, runs a command in the sandbox, and restores its work."""
        staging: dict[str, Any] = {name: value for name, value in options.items() if name not in _AFTER_STAGING}
        later: dict[str, Any] = {name: value for name, value in options.items() if name in _AFTER_STAGING | _WATCHING}
        run = await self.stage(workspace, provider=provider, **staging)
        return await run.run(command, **later)

    async def find(
        self, name: str, *, provider: Provider | None = None, env: Env | None = None, **reach: Unpack[ReachOptions]
    ) -> Run:
        """A stored run, by its id or a unique prefix. A provider and the values of `env` are not stored."""
        connection = await self._connect()
        named = None if provider is None else connection.providers.add(provider)
        found = await connection.call("find", {"name": name})
        return Run(found["run"], None, connection, named, Variables().adding(env), _always={"reach": reach or None})

    async def trust(self, workspace: StrPath = ".") -> Trusted:
        """Vouches for the workspace's `copyback.toml` as it is now. That file can run commands on this machine."""
        return Trusted.from_json(await self._call("trust", workspace=workspace))

    async def status(
        self, workspace: StrPath | None = None, *, state: State | Sequence[State] = (), limit: int | None = None
    ) -> Sweep:
        """Lists the runs, or those of one workspace."""
        states = [state] if isinstance(state, str) else state
        return Sweep.from_json(await self._call("runs", workspace=workspace, states=states or None, limit=limit))

    async def recover(
        self,
        workspace: StrPath | None = None,
        *,
        providers: Mapping[str, Provider] | None = None,
        **options: Unpack[RecoverOptions],
    ) -> Sweep:
        """Rolls back interrupted restores, and retries stranded runs once. `providers` is keyed by the runs' ids."""
        given = Options.split(options)
        return await self._sweep("recover", {"workspace": workspace, "options": given.data}, providers, given)

    async def gc(
        self,
        workspace: StrPath | None = None,
        *,
        older_than: Duration | None = None,
        force: bool = False,
        dry_run: bool = False,
        providers: Mapping[str, Provider] | None = None,
    ) -> Sweep:
        """Drops finished runs and undo data that are past their retention.

        `providers` is keyed by the runs' ids. Without its provider, a sandbox is neither checked nor cleaned up.
        """
        params = {"workspace": workspace, "older_than": older_than, "force": force, "dry_run": dry_run}
        return await self._sweep("gc", params, providers, Options())

    async def import_(
        self, file: StrPath, workspace: StrPath | None = None, *, limit: Mapping[str, int | str] | None = None
    ) -> Imported:
        """Takes in a run that `Run.export` wrote. `find` then gives the run."""
        result = await self._call("import", file=file, workspace=workspace, limit=limit)
        return Imported(commands=result["commands"], report=Report.from_json(result))

    async def rescued(
        self, id: str | None = None, *, to: StrPath | None = None, workspace: StrPath | None = None
    ) -> list[Rescued]:
        """Lists host work that restores removed and kept, or writes the files of the entry `id` to the folder `to`."""
        result = await self._call("rescued", run=id, to=to, workspace=workspace)
        return [Rescued.from_json(entry) for entry in result["rescued"]]

    async def _sweep(
        self, method: str, params: Mapping[str, Any], providers: Mapping[str, Provider] | None, given: Options
    ) -> Sweep:
        connection = await self._connect()
        # The connection remembers a provider only while something holds it.
        named = {run: connection.providers.add(provider) for run, provider in (providers or {}).items()}
        params = {**params, "providers": {run: provider.terms for run, provider in named.items()}}
        return Sweep.from_json(await connection.call(method, params, given.hooks, given.on_event))

    async def _call(self, method: str, **params: object) -> Any:
        return await (await self._connect()).call(method, params)

    async def _connect(self) -> Connection:
        async with self._starting:
            if self._is_closed:
                raise Error("the engine is closed", "engine_failed", "closed")
            if self._connection is None:
                binary = self._binary or find_binary()
                connection = Connection(binary, self._home, events_may_block=self._events_may_block)
                try:
                    await connection.greet()
                except BaseException:
                    await connection.close()
                    raise
                self._connection = connection
            return self._connection
