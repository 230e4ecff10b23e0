"""The keyword options, which are the CLI's flags, and their form in JSON. The server judges their values."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from datetime import timedelta
from typing import Any, Literal, TypeAlias, TypedDict

from ._results import HookContext
from ._variables import Env, Variables
from .reports import Event

StrPath: TypeAlias = str | os.PathLike[str]
Duration: TypeAlias = float | timedelta | str
"""Seconds, or text as for a flag, such as `"30m"`."""
Words: TypeAlias = str | Sequence[StrPath]
"""A program and its arguments. One string is split as a shell would, but no shell runs it."""
Paths: TypeAlias = StrPath | Sequence[StrPath]
Hook: TypeAlias = Callable[[HookContext], object] | Callable[[], object]
"""A plain or async function."""
OnEvent: TypeAlias = Callable[[Event], object]
"""A plain or async function."""


class ReachOptions(TypedDict, total=False):
    """Where a sandbox is."""

    sandbox: StrPath | None
    via: Words | None
    exec_via: Words | None
    ssh: str | None
    ssh_option: str | Sequence[str] | None


class WatchOptions(TypedDict, total=False):
    """What every call that transfers takes."""

    deadline: Duration | None
    retry_delays: Sequence[Duration] | None
    events: StrPath | None
    on_event: OnEvent | None


class RefreshOptions(WatchOptions, total=False):
    """The flags of `copyback refresh`."""

    fresh: bool
    force: bool
    env: Env | None


class PolicyOptions(WatchOptions, total=False):
    """The restoring flags that suit any run. A hook that is text is a shell command."""

    on_conflict: Literal["hold", "markers", "git", "host", "sandbox"] | None
    history: Literal["merge", "rebase", "squash"] | None
    on_failure: Literal["restore", "review"] | None
    collect: Hook | str | None
    before_apply: Hook | str | None
    after_apply: Hook | str | None
    review: bool
    outside_links: Literal["skip", "keep", "refuse"] | None
    limit: Mapping[str, int | str] | None
    lock_timeout: Duration | None
    idle_timeout: Duration | None


class RecoverOptions(PolicyOptions, total=False):
    """The flags of `copyback recover`."""

    dry_run: bool


class LandingOptions(PolicyOptions, total=False):
    """The restoring flags that staging takes too, as the run's defaults."""

    branch: str | None
    message: str | None
    profile: str | None


class StageOptions(ReachOptions, LandingOptions, total=False):
    """The flags of `copyback stage`. `copyback.toml` is read only with `config` or `profile`."""

    id: str | None
    base: str | None
    existing: Literal["refuse", "keep", "replace", "reuse"] | None
    exclude: str | Sequence[str] | None
    include: str | Sequence[str] | None
    unignore: str | Sequence[str] | None
    whole_repo: bool
    depth: int | None
    no_git: bool
    no_recycle: bool
    copy_in: str | Sequence[str] | None
    copy_in_from: Paths | None
    setup: str | None
    env: Env | None
    isolate: bool
    writable: Paths | None
    no_network: bool
    config: bool


class SourceOptions(TypedDict, total=False):
    """Where a sandbox's work is taken from."""

    assume_stopped: bool
    archive: StrPath | None
    archive_complete: bool
    archive_root: StrPath | None
    bundle: StrPath | None


class RestoreOptions(LandingOptions, SourceOptions, total=False):
    """The flags of `copyback restore`. `only` stands for the paths after `--`."""

    dry_run: bool
    skip: Paths | None
    only: Paths | None


class RepairOptions(RestoreOptions, total=False):
    """The flags of `copyback repair`."""

    take: str | Sequence[str] | None
    from_: Literal["saved", "sandbox"] | None


class ExecOptions(TypedDict, total=False):
    """A command's time limit and variables, and the files on the host that stand for its streams."""

    timeout: Duration | None
    env: Env | None
    stdin: StrPath | None
    stdout: StrPath | None
    stderr: StrPath | None


class RunOptions(ExecOptions, RestoreOptions, total=False):
    """The flags of `copyback run`, for a run that is staged."""

    keep: bool


class StageAndRunOptions(StageOptions, RunOptions, total=False):
    """The flags of `copyback run`."""


HOOKS = ("collect", "before_apply", "after_apply")
STREAMS = ("stdin", "stdout", "stderr")
_DURATIONS = {"deadline", "retry_delays", "lock_timeout", "idle_timeout", "timeout", "older_than", "command_timeout"}
# These are made absolute, because the server does not follow this process into another folder.
_HOST_PATHS = {"workspace", "events", "archive", "bundle", "file", "exported", "to", "writable", *STREAMS}


def to_json(options: Mapping[str, Any]) -> dict[str, Any]:
    """Leaves out what is `None`."""
    given = {name: value for name, value in options.items() if value is not None}
    return {"from" if name == "from_" else name: _value(name, value) for name, value in given.items()}


def _value(name: str, value: Any) -> Any:
    if isinstance(value, Variables):
        return value.by_name
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    if isinstance(value, str):
        return os.path.join(os.getcwd(), value) if name in _HOST_PATHS and value and value[0] != "/" else value
    if isinstance(value, Mapping):
        return to_json(value)
    if isinstance(value, Sequence) and not isinstance(value, bytes):
        return [_value(name, item) for item in value]
    if isinstance(value, timedelta):
        value = value.total_seconds()
    if name in _DURATIONS and isinstance(value, int | float) and not isinstance(value, bool):
        return f"{value:f}s"
    return value
