"""The results that are more than a report."""

from __future__ import annotations

from dataclasses import dataclass

from ._record import Record
from .reports import Code, Reason, Report, WorkspacePath


@dataclass(frozen=True, kw_only=True)
class FileStat(WorkspacePath):
    """How many lines change in a file. A binary file has no counts."""

    added: int | None = None
    removed: int | None = None


@dataclass(frozen=True, kw_only=True)
class Diff:
    """What a restore would do. `git apply` takes the patch."""

    files: list[FileStat]
    patch: bytes
    report: Report


@dataclass(frozen=True, kw_only=True)
class LoggedCommit(Record):
    """A commit that was made in the sandbox."""

    repository: str
    id: str
    parents: list[str]
    refs: list[str]
    author: str
    at: int
    message: str
    files: list[FileStat]
    patch: str | None = None


@dataclass(frozen=True, kw_only=True)
class Log:
    """The sandbox's new commits."""

    commits: list[LoggedCommit]
    report: Report


@dataclass(frozen=True, kw_only=True)
class Imported:
    """A run that came from a file, and the commands that it would run on this machine."""

    commands: list[str]
    report: Report


@dataclass(frozen=True, kw_only=True)
class Failure(Record):
    """Why a sweep could not deal with one run."""

    run: str
    code: Code
    reason: Reason
    message: str


@dataclass(frozen=True, kw_only=True)
class Sweep(Record):
    """The outcome of a call about many runs. One run's failure stops no other."""

    runs: list[Report]
    errors: list[Failure]
    spares: int = 0


@dataclass(frozen=True, kw_only=True)
class RescuedRef(Record):
    """A branch or tag of a repository that a restore removed."""

    repository: str
    name: str
    commit: str
    kept_as: str


@dataclass(frozen=True, kw_only=True)
class Rescued(Record):
    """Host work that a run's restores removed and kept."""

    id: str
    workspace: str
    at: int
    expires_at: int | None = None
    files: list[WorkspacePath]
    refs: list[RescuedRef]


@dataclass(frozen=True, kw_only=True)
class Trusted(Record):
    """`copyback.toml` and the files that it names. There are none if it is gone, and was forgotten."""

    workspace: str
    files: list[str]


@dataclass(frozen=True, kw_only=True)
class HookContext(Record):
    """What a hook is told."""

    run: str
    workspace: str
