"""Hooks, events and providers, and the faults that test them."""

import asyncio
import contextvars
import os
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import is_alive, paths, sh

import copyback
from copyback import reports, testing


async def test_hooks_and_events_are_plain_or_async(engine, project, box):
    seen = []
    events = []
    request = contextvars.ContextVar("request")

    async def before_apply(context):
        seen.append((context.run, context.workspace, (project / "b").exists()))

    async def on_event(event):
        await asyncio.sleep(0)
        events.append(event)

    # Progress is only told of a transfer that takes a while.
    slow = ["sh", "-c", '"$@" | { dd bs=1 count=2000 2>/dev/null; sleep 0.3; cat; }', "-"]
    run = await engine.stage(project, sandbox=box, via=slow, before_apply=before_apply, on_event=on_event)
    (box / "b").write_bytes(os.urandom(1 << 20))
    request.set("mine")
    await run.restore(collect=lambda: seen.append(request.get()), after_apply="touch ../hooked", on_event=on_event)
    assert seen == ["mine", (run.id, str(project), False)]
    assert (project / "../hooked").exists()
    assert any(isinstance(event, reports.ProgressEvent) and event.bytes for event in events)
    assert (events[-1].event, events[-1].state) == ("finished", "restored")


@pytest.mark.parametrize("error", [KeyError("no"), StopIteration(), SystemExit(2), asyncio.CancelledError()], ids=repr)
async def test_a_hooks_exception_is_the_cause(engine, project, box, error):
    def refuse(_):
        raise error

    run = await engine.stage(project, sandbox=box)
    sh("touch box/b")
    with pytest.raises(copyback.Error) as raised:
        await run.restore(before_apply=refuse)
    # Python wraps a StopIteration that leaves a coroutine.
    assert error in (raised.value.__cause__, raised.value.__cause__.__cause__)
    assert (raised.value.reason, raised.value.report.state) == ("hook_failed", "held")
    assert not (project / "b").exists()


async def test_an_exception_that_fails_nothing_is_logged(engine, project, caplog):
    run = await engine.stage(project)
    report = await run.restore(after_apply=lambda: {}["late"], on_event=lambda _: 1 / 0)
    assert report.state == "restored"
    assert "KeyError: 'late'" in report.hooks[0].error
    assert {record.exc_info[0] for record in caplog.records} == {KeyError, ZeroDivisionError}


async def test_a_providers_exception_is_the_cause_unless_a_retry_got_past_it(engine, project, box, provider):
    run = await engine.stage(project, provider=provider, sandbox=box)
    sh("echo host >project/a; echo sandbox >box/a")
    error = ConnectionError("the link is down")
    errors = [error, error]
    sound = provider.exec

    async def flaky(command):
        if errors:
            raise errors.pop()
        return sound(command)

    provider.exec = flaky
    with pytest.raises(copyback.Error, match="the link is down") as raised:
        await run.restore(retry_delays=[])
    assert raised.value.__cause__ is error

    errors[:] = [error]
    with pytest.raises(copyback.Error) as raised:
        await run.repair(retry_delays=[0])
    assert (raised.value.code, raised.value.__cause__, errors) == ("restore_conflict", None, [])


async def test_faults_and_a_held_lock_are_retried(engine, project, box):
    run = await engine.stage(project, sandbox=box, via="env")
    sh("echo two >box/a")
    events = []
    await testing.faulty(run, {1: "drop", 2: "corrupt"}).restore(retry_delays=[0, 0], on_event=events.append)
    await testing.faulty(run, {1: "stall"}).restore(retry_delays=[0, 0], idle_timeout=2, on_event=events.append)
    reasons = [event.reason for event in events if isinstance(event, reports.RetryScheduledEvent)]
    assert reasons[:3] == ["transfer_dropped", "transfer_corrupt", "transfer_stalled"]

    sh("echo three >box/a")
    async with testing.hold_lock(engine, project):
        with pytest.raises(copyback.Error) as raised:
            await run.restore(lock_timeout=0.1, retry_delays=[])
    assert raised.value.code == "restore_lock_timeout"
    assert paths(await run.repair()) == ["a"]


def test_the_blocking_form_serves_threads_and_calls_from_its_own_functions(project, provider):
    def turn(name):
        run = engine.stage(project, provider=provider, sandbox=project.parent / name)
        with run.turn():
            provider.exec(f"touch {name}/{name}")
        states = []
        flaky = testing.faulty(run, {1: "drop"})
        report = flaky.restore(retry_delays=[0], on_event=lambda _: states.append(run.status().state))
        return paths(report), len(report.attempts), states[-1]

    with copyback.blocking.Engine() as engine, ThreadPoolExecutor() as pool:
        assert list(pool.map(turn, "xy")) == [(["x"], 2, "restored"), (["y"], 2, "restored")]
        run = engine.stage(project)
        run.exec("touch z")
        with testing.hold_lock(engine, project), pytest.raises(copyback.Error, match="lock"):
            run.restore(lock_timeout=0, retry_delays=[])
        with pytest.raises(copyback.Error) as raised:
            run.repair(before_apply=lambda: sys.exit(1))
        assert isinstance(raised.value.__cause__, SystemExit)
    assert not is_alive(engine.pid)
    with pytest.raises(copyback.Error, match="closed"):
        run.status()


def test_ctrl_c_cancels_a_blocking_call(project, box):
    release = threading.Event()

    def interrupt():
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        release.wait()

    # A shell starts its background jobs with this signal ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with copyback.blocking.Engine() as engine:
        run = engine.stage(project, sandbox=box)
        sh("touch box/b")
        with pytest.raises(KeyboardInterrupt):
            run.restore(before_apply=interrupt)
        release.set()
        assert run.status().state == "held"
    assert not (project / "b").exists()
