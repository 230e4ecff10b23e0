"""Copy a project into a sandbox, then three-way merge its files and commits back.

    async with copyback.Engine() as engine:
        run = await engine.stage("project", provider=MyProvider(), sandbox="/work")
        async with run.turn():
            await my_agent()
        report = await run.restore()

`copyback.blocking` is the same without `await`, and `copyback.reports` has the parts of reports and events.
"""

from . import blocking, reports, testing
from ._engine import Engine
from ._error import Error
from ._options import (
    Duration,
    ExecOptions,
    Hook,
    OnEvent,
    ReachOptions,
    RepairOptions,
    RestoreOptions,
    RunOptions,
    StageOptions,
)
from ._provider import Provider
from ._results import (
    Diff,
    Failure,
    FileStat,
    HookContext,
    Imported,
    Log,
    LoggedCommit,
    Rescued,
    RescuedRef,
    Sweep,
    Trusted,
)
from ._run import Run, Turn
from ._variables import Env
from .reports import Event, Report

__all__ = [
    "Diff",
    "Duration",
    "Engine",
    "Env",
    "Error",
    "Event",
    "ExecOptions",
    "Failure",
    "FileStat",
    "Hook",
    "HookContext",
    "Imported",
    "Log",
    "LoggedCommit",
    "OnEvent",
    "Provider",
    "ReachOptions",
    "RepairOptions",
    "Report",
    "Rescued",
    "RescuedRef",
    "RestoreOptions",
    "Run",
    "RunOptions",
    "StageOptions",
    "Sweep",
    "Trusted",
    "Turn",
    "blocking",
    "reports",
    "testing",
]
