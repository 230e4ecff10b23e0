"""The manual's adapters, as they stand on the page. No SDK contacts any host but SWE-ReX, its own server."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from support import ROOT, paths, snippet, until

from copyback import testing

ADAPTERS = ["OpenAI Agents SDK", "SWE-ReX", "E2B", "Daytona", "Modal"]


@pytest.fixture(autouse=True)
def _no_telemetry(monkeypatch):
    monkeypatch.setenv("OPENAI_AGENTS_DISABLE_TRACING", "1")
    monkeypatch.setenv("OTEL_SDK_DISABLED", "true")


def adapter(heading):
    names = {}
    exec(snippet(heading), names)
    return names["Adapter"]


async def take_a_turn(engine, project, provider, sandbox):
    data = os.urandom(100_000)
    (project / "data").write_bytes(data)
    run = await engine.stage(project, provider=provider, sandbox=sandbox)
    async with run.turn():
        await provider.exec(f"cd {sandbox} && cat data data >twice")
    report = await testing.faulty(run, {1: "drop"}).restore(retry_delays=[0])
    assert (paths(report), len(report.attempts)) == (["twice"], 2)
    assert (project / "twice").read_bytes() == data * 2
    assert paths(await run.run(["rm", "data"])) == ["data"]


async def test_the_openai_agents_sdks_local_sandbox(engine, project):
    from agents.sandbox.sandboxes.unix_local import UnixLocalSandboxClient

    client = UnixLocalSandboxClient()
    session = await client.create()
    try:
        await session.start()
        provider = adapter("OpenAI Agents SDK")(session)
        await take_a_turn(engine, project, provider, f"{provider.scratch}/project")
    finally:
        await client.delete(session)


async def test_swe_rex_on_loopback(engine, project, box):
    from swerex.runtime.remote import RemoteRuntime

    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    token = os.urandom(16).hex()
    flags = ["--host", "127.0.0.1", "--port", str(port), "--auth-token", token]
    log = Path("server.log")
    with log.open("w") as output:
        server = subprocess.Popen([sys.executable, "-m", "swerex", *flags], stdout=output, stderr=output)
    try:
        await until(lambda: "running on" in log.read_text() or server.poll() is not None)
        assert server.poll() is None, log.read_text()
        runtime = RemoteRuntime(host="http://127.0.0.1", port=port, auth_token=token)
        await take_a_turn(engine, project, adapter("SWE-ReX")(runtime), box)
    finally:
        server.kill()
        server.wait()


def test_adapters_are_short_and_fit_their_sdks_types_and_ours():
    uses = """
import copyback
async def use(adapter: Adapter) -> str:
    run = await copyback.Engine().stage(provider=adapter)
    await run.restore(on_conflict="typo")  # type: ignore[arg-type]
    blocking = copyback.blocking.Engine().stage(provider=adapter)
    blocking.restore(typo=1)  # type: ignore[call-arg]
    return blocking.restore(before_apply=lambda: None, lock_timeout=3).changes[0].path
"""
    for number, heading in enumerate(ADAPTERS):
        assert len(snippet(heading).splitlines()) <= 15, heading
        Path(f"adapter{number}.py").write_text(snippet(heading) + uses)
    # The adapters touch none of these, which would take mypy most of a minute to read.
    unused = "openai mcp mcp_types modal_proto google rich aiohttp httpx httpx2 cryptography starlette opentelemetry"
    patterns = ",".join(f"{package}.*" for package in unused.split())
    Path("mypy.ini").write_text(f"[mypy]\n[mypy-{patterns}]\nfollow_imports = skip\nfollow_imports_for_stubs = True\n")
    command = [sys.executable, "-m", "mypy", "--strict", "--cache-dir", ROOT / "target/python/mypy-adapters"]
    files = [f"adapter{number}.py" for number in range(len(ADAPTERS))]
    checked = subprocess.run([*command, *files], capture_output=True, text=True)
    assert checked.returncode == 0, checked.stdout + checked.stderr
