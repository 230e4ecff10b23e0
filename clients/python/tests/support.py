import asyncio
import re
import shutil
import subprocess
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]


def sh(script):
    return subprocess.run(["sh", "-ec", script], stdout=subprocess.PIPE, text=True, check=True).stdout.strip()


def snippet(heading):
    """The first code block below a heading of the manual."""
    page = (ROOT / "doc/python.md").read_text()
    return re.search(r"```python\n(.*?)```", page.split(f"# {heading}\n")[1], re.DOTALL)[1]


def is_alive(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout.strip()
    return bool(state) and not state.startswith("Z")


async def until(condition):
    give_up = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < give_up, "it never happened"
        await asyncio.sleep(0.002)


async def pid_in(file):
    await until(lambda: file.exists() and file.read_text().endswith("\n"))
    return int(file.read_text())


def paths(report):
    return sorted(change.path for change in report.changes)


class Shell:
    """A blocking provider whose sandbox is this machine."""

    def __init__(self, scratch):
        self.scratch = str(scratch)

    def exec(self, command):
        done = subprocess.run(["sh", "-c", command], stdin=subprocess.DEVNULL, capture_output=True)
        return done.stdout.decode(errors="replace")

    def upload(self, local, remote):
        shutil.copyfile(local, remote)

    def download(self, remote, local):
        shutil.copyfile(remote, local)
