"""A sandbox that is ready for work: copied-in files, the set-up, variables, isolation and copyback.toml."""

import os
from pathlib import Path

import pytest
from support import paths, sh

import copyback
from copyback import reports


async def test_copied_in_files_reach_the_setup_and_never_come_back(engine, project, box):
    sh(r"cd project; mkdir cache; touch .env key cache/x; printf '.env\nkey\ncache\n' >.gitignore; echo key >list")
    events = []
    options = {"copy_in": ".env", "copy_in_from": Path("list"), "setup": "ls .env key >seen"}
    run = await engine.stage(project, sandbox=box, on_event=events.append, **options)
    assert run.staged.staging.stayed_home == [reports.WorkspacePath(path="cache")]
    assert any(isinstance(event, reports.SetupStartedEvent) for event in events)
    assert paths(await run.run(["sh", "-c", "echo changed >.env"], keep=True)) == ["seen"]
    assert (project / ".env").read_text() == ""
    sh("touch project/b")
    assert paths((await run.refresh()).staging) == ["b"]


async def test_a_run_keeps_its_variables_and_a_call_adds_its_own(project, box, monkeypatch):
    monkeypatch.setenv("INHERITED", "here")
    show = 'echo "$to $from_ $INHERITED" >seen'
    # These names are also those of options, whose values the client converts.
    env = {"to": "a=b", "from_": "kept", "INHERITED": None}
    async with copyback.Engine() as engine:
        run = await engine.stage(project, sandbox=box, setup=show, env=env)
        env.clear()
        assert sh("cat box/seen") == "a=b kept here"
        await run.exec(["sh", "-c", show], env=["from_=own=1"])
        assert sh("cat box/seen") == "a=b own=1 here"
        await run.refresh(fresh=True, force=True, env="from_=fresh")
        assert sh("cat box/seen") == "a=b fresh here"
        await run.run(["sh", "-c", show], keep=True)
        assert sh("cat project/seen") == "a=b kept here"

        forgetful = await engine.find(run.id)
        assert [warning.kind for warning in (await forgetful.exec("true")).warnings] == ["variable_missing"]
        await (await engine.find(run.id, env=["to=x", "from_=y"])).exec(["sh", "-c", show])
        assert sh("cat box/seen") == "x y here"


@pytest.mark.parametrize("bad", [{"A": "hunter2\0"}, {"A": "hunter2\udcff"}, "hunter2!", ["A=hunter2", 1], 1])
async def test_no_value_shows_in_a_run_or_an_error(engine, project, bad):
    run = await engine.stage(project, env={"TOKEN": "hunter2"})
    with pytest.raises(copyback.Error) as raised:
        await run.exec("true", env=bad)
    assert raised.value.code == "usage"
    assert "hunter2" not in repr([run, vars(run), raised.value, raised.value.__context__])


async def test_an_isolated_command_writes_only_where_it_may(engine, project, tmp_path):
    sh("mkdir elsewhere elsewhere/cache")
    os.chdir("elsewhere")
    script = f"pwd >where; touch '{tmp_path}/elsewhere/cache/x' '{tmp_path}/elsewhere/y'"
    await engine.run(project, ["sh", "-c", script], isolate=True, writable=["cache"], no_network=True)
    assert (project / "where").read_text() == f"{project}\n"
    assert sh("find . -type f") == "./cache/x"


def test_the_settings_file_counts_once_it_is_trusted_and_asked_for(project):
    (project / "copyback.toml").write_text('setup = "touch b"\n[profile.careful]\nreview = true\n')
    with copyback.blocking.Engine() as engine:
        assert [warning.kind for warning in engine.stage(project, config=True).staged.warnings] == ["config_ignored"]
        assert engine.trust("project") == copyback.Trusted(workspace=str(project), files=["copyback.toml"])
        assert paths(engine.run(project, "true")) == []
        report = engine.run(project, ["sh", "-c", 'touch "$NAME"'], config=True, env={"NAME": "c"}, dry_run=True)
        assert paths(report) == ["b", "c"]
        with pytest.raises(copyback.Error) as raised:
            engine.find(report.run).restore(profile="careful")
        assert raised.value.code == "review_required"
    assert not (project / "b").exists()
