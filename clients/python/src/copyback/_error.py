from __future__ import annotations

from .reports import Code, Reason, Report


class Error(Exception):
    """An operation failed. If a hook or a provider made it fail, their exception is the `__cause__`."""

    def __init__(self, message: str, code: Code, reason: Reason, report: Report | None = None) -> None:
        # With all of them in `args`, the error survives pickling, as between a pool's processes.
        super().__init__(message, code, reason, report)
        self.message = message
        self.code = code
        self.reason = reason
        self.report = report

    def __str__(self) -> str:
        return self.message


def usage(message: str) -> Error:
    return Error(message, "usage", "bad_option")
