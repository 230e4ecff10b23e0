"""The types agree with the server, and bear what a later one adds."""

import inspect

import pytest

import copyback
import generate
from copyback import reports


def test_the_generated_types_are_current():
    assert generate.TARGET.read_text() == generate.source(), "run `just generate`"


async def test_the_typed_options_are_the_servers(engine, project):
    with pytest.raises(copyback.Error) as raised:
        await engine.stage(project, unknown=1)
    servers = set(raised.value.message.partition("the options are ")[2].split(", "))
    ours = copyback.StageOptions.__annotations__ | copyback.RepairOptions.__annotations__
    assert {name.rstrip("_") for name in ours} - {"on_event"} == servers - {"workspace"}


async def test_unknown_fields_and_names_pass(engine, project):
    known = (await engine.stage(project)).staged.raw
    change = {"path": "a", "action": "teleported", "distance": 3}
    report = copyback.Report.from_json({**known, "state": "dreaming", "changes": [change], "later": {"a": []}})
    assert (report.state, report.raw["later"]) == ("dreaming", {"a": []})
    assert report.changes == [reports.FileChange(path="a", action="teleported")]
    assert copyback.Event.from_json({"event": "eclipse", "percent": 90}).raw["percent"] == 90


@pytest.mark.parametrize("name", ["Engine", "Run"])
def test_the_blocking_form_has_every_method(name):
    def methods(module):
        return {key for key, _ in inspect.getmembers(getattr(module, name), callable) if not key.startswith("_")}

    assert methods(copyback.blocking) == methods(copyback)
