"""Finds the `copyback` program."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path

from ._error import Error


def find_binary() -> str:
    """`$COPYBACK_BINARY`, or else the one that came in the wheel. One on `PATH` may be of another release."""
    if chosen := os.environ.get("COPYBACK_BINARY"):
        return chosen
    for path in _installed():
        if path.is_file():
            return str(path)
    message = "this copy of the package has no copyback program; install the wheel, or set COPYBACK_BINARY"
    raise Error(message, "engine_failed", "not_started")


def _installed() -> Iterator[Path]:
    # The module is slow to import, and only needed here.
    from importlib.metadata import distributions

    site = Path(__file__).parent.parent
    # `pip install --target` puts programs here, and records a path that leads elsewhere.
    yield site / "bin/copyback"
    for distribution in distributions(name="copyback", path=[str(site)]):
        yield from (Path(file.locate()) for file in distribution.files or [] if file.name == "copyback")
