import os
from pathlib import Path

import pytest
from support import ROOT, Shell, sh

import copyback

os.environ.setdefault("COPYBACK_BINARY", str(ROOT / "target/debug/copyback"))


@pytest.fixture(autouse=True)
def _own_world(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COPYBACK_HOME", str(tmp_path / "state"))
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "clients/python/src"))
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    for role in ("AUTHOR", "COMMITTER"):
        monkeypatch.setenv(f"GIT_{role}_NAME", "Test")
        monkeypatch.setenv(f"GIT_{role}_EMAIL", "test@example.com")


@pytest.fixture
def project(tmp_path) -> Path:
    sh("mkdir project; echo one >project/a")
    return tmp_path / "project"


@pytest.fixture
def box(tmp_path) -> Path:
    return tmp_path / "box"


@pytest.fixture
def provider(tmp_path):
    return Shell(tmp_path)


@pytest.fixture
async def engine():
    async with copyback.Engine() as engine:
        yield engine
