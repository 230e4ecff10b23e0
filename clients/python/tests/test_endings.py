"""Cancellation, closing, and the death of either process."""

import asyncio
import gc
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from support import is_alive, paths, pid_in, sh, until

import copyback

SLEEP = ["sh", "-c", "echo $$ >../pid; exec sleep 300"]
FILES = 1500


def start_client(body):
    """Runs another program with an engine, and gives it and the process id of its server."""
    program = f"import copyback, os, time\nengine = copyback.blocking.Engine().__enter__()\nprint(engine.pid)\n{body}"
    client = subprocess.Popen([sys.executable, "-uc", program], stdout=subprocess.PIPE)
    with client.stdout:
        return client, int(client.stdout.readline())


async def stage_a_long_apply(engine, project, box):
    run = await engine.stage(project, sandbox=box, id="long")
    for number in range(FILES):
        (box / f"new{number}").write_text(str(number))
    return run


def landed(project):
    return sum(name.startswith("new") for name in os.listdir(project))


async def test_cancelling_a_task_stops_the_operation_and_its_hook(engine, project, box):
    run = await engine.stage(project, sandbox=box)
    sh("touch box/b")
    seen = []

    async def stuck():
        seen.append("started")
        try:
            await asyncio.Event().wait()
        finally:
            seen.append("cancelled")

    restoring = asyncio.create_task(run.restore(before_apply=stuck))
    await until(lambda: seen)
    restoring.cancel()
    with pytest.raises(asyncio.CancelledError):
        await restoring
    assert (await run.status()).state == "held"
    assert not (project / "b").exists()
    await until(lambda: "cancelled" in seen)
    assert paths(await run.repair(before_apply=lambda: None)) == ["b"]


async def test_a_turn_that_is_cancelled_at_its_start_leaves_no_fence(engine, project):
    run = await engine.stage(project)
    beginning = asyncio.create_task(run.begin())
    await asyncio.sleep(0)
    beginning.cancel()
    with pytest.raises(asyncio.CancelledError):
        await beginning
    assert (await run.restore()).state == "restored"


@pytest.mark.parametrize("ending", ["cancel", "close"])
async def test_a_command_behind_a_provider_is_stopped(engine, project, box, provider, ending):
    run = await engine.stage(project, provider=provider, sandbox=box)
    running = asyncio.create_task(run.exec(SLEEP))
    command = await pid_in(Path("pid"))
    if ending == "cancel":
        running.cancel()
    else:
        await engine.close()
        assert not is_alive(engine.pid)
    await asyncio.gather(running, return_exceptions=True)
    assert not is_alive(command)


async def test_a_cancelled_staging_leaves_no_temp_folder(engine, project, box, provider):
    (project / "data").write_bytes(os.urandom(100_000))

    async def upload(local, remote):
        staging.cancel()
        provider.upload = lambda *_: None
        await asyncio.Event().wait()

    provider.upload = upload
    staging = asyncio.create_task(engine.stage(project, provider=provider, sandbox=box))
    await asyncio.wait([staging])
    assert staging.cancelled()
    staging = None
    gc.collect()
    await until(lambda: not list(Path(provider.scratch).glob("*copyback*")))


async def test_a_killed_server_fails_every_call_and_its_apply_is_recovered(engine, project, box):
    run = await stage_a_long_apply(engine, project, box)
    other = await engine.stage(project, sandbox=box.with_name("other"))
    waiting = asyncio.create_task(other.exec(SLEEP))
    command = await pid_in(Path("pid"))
    restoring = asyncio.create_task(run.restore())
    await until(lambda: landed(project))
    os.kill(engine.pid, signal.SIGKILL)
    for call in (waiting, run.status()):
        with pytest.raises(copyback.Error, match=r"signal 9.*recover") as raised:
            await call
        assert raised.value.code == "engine_failed"
    await asyncio.gather(restoring, return_exceptions=True)
    await until(lambda: not is_alive(engine.pid))
    async with copyback.Engine() as second:
        await (await second.find(other.id)).stop()
        assert not is_alive(command)
        await second.recover()
        assert landed(project) in (0, FILES)
        if landed(project) == 0:
            await (await second.find(run.id)).repair()
    assert landed(project) == FILES


async def test_a_killed_client_leaves_a_whole_apply_and_no_server(engine, project, box):
    await stage_a_long_apply(engine, project, box)
    client, server = start_client("engine.find('long').restore(after_apply=lambda: time.sleep(300))")
    await until(lambda: landed(project))
    client.kill()
    client.wait()
    await until(lambda: not is_alive(server))
    assert landed(project) == FILES


async def test_a_killed_client_leaves_no_command_though_its_fork_holds_the_pipes(project, box):
    fork = "if (pid := os.fork()) == 0: time.sleep(300); os._exit(0)\nprint(pid, file=open('fork', 'w'), flush=True)"
    client, server = start_client(f"{fork}\nengine.stage('project', sandbox='{box}').exec({SLEEP})")
    try:
        command = await pid_in(Path("pid"))
        client.kill()
        client.wait()
        await until(lambda: not is_alive(server) and not is_alive(command))
    finally:
        os.kill(await pid_in(Path("fork")), signal.SIGKILL)


async def test_a_program_that_never_closes_its_engine_ends_and_leaves_no_server():
    client, server = start_client("")
    assert client.wait() == 0
    await until(lambda: not is_alive(server))


@pytest.mark.parametrize(
    ("script", "complaint"),
    [
        (None, "No such file"),
        ("exit 2", "status 2"),
        ("echo hello; exec cat", "makes no sense"),
        ("""read _; echo '{"id": 1, "result": {"protocol": 2}}'; exec cat""", "protocol 2"),
    ],
)
async def test_a_program_that_is_no_server_is_named(script, complaint):
    if script:
        Path("other").write_text(f"#!/bin/sh\n{script}\n")
        Path("other").chmod(0o755)
    with pytest.raises(copyback.Error, match=rf"\./other.*{complaint}"):
        await copyback.Engine(binary="./other").status()
