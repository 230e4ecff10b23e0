"""One turn through a provider that only returns text. The first transfer back is dropped, and the retry lands."""

import asyncio
import base64
import shlex
import subprocess
import tempfile
from pathlib import Path

import copyback


class TextOnly:
    """Stands for a hosted sandbox. Its commands have no input, and files pass through them as base64."""

    max_file = 48 * 1024

    def exec(self, command: str) -> str:
        done = subprocess.run(["sh", "-c", command], stdin=subprocess.DEVNULL, capture_output=True, check=True)
        return done.stdout.decode(errors="replace")

    def upload(self, local: str, remote: str) -> None:
        text = base64.b64encode(Path(local).read_bytes()).decode()
        self.exec(f"echo '{text}' | base64 -d >{shlex.quote(remote)}")

    def download(self, remote: str, local: str) -> None:
        Path(local).write_bytes(base64.b64decode(self.exec(f"base64 <{shlex.quote(remote)}")))


async def main(top: Path) -> None:
    project = top / "project"
    project.mkdir()
    (project / "data").write_bytes(bytes(range(256)))
    provider = TextOnly()

    async with copyback.Engine(home=top / "state") as engine:
        run = await engine.stage(project, provider=provider, sandbox=top / "sandbox")
        async with run.turn():
            await asyncio.to_thread(provider.exec, f"cd {shlex.quote(str(top))}/sandbox && cat data data >twice")
        report = await copyback.testing.faulty(run, {1: "drop"}).restore(retry_delays=[0.1])

    print(report.state, [change.path for change in report.changes], "in", len(report.attempts), "attempts")
    assert len(report.attempts) == 2
    assert (project / "twice").read_bytes() == bytes(range(256)) * 2


with tempfile.TemporaryDirectory() as folder:
    asyncio.run(main(Path(folder)))
