"""Every operation, through the real server."""

import asyncio
import os
import pickle
import sys
from datetime import timedelta
from pathlib import Path

import pytest
from support import paths, sh, snippet

import copyback


async def test_review_revise_accept_and_undo(engine, project, box):
    sh("cd project; git init -q; git add .; git commit -qm start")
    run = await engine.stage("project", sandbox=box, id="first", review=True)
    assert run.staged.state == "staged"
    await run.exec(["sh", "-c", r"printf 'two\377\n' >a; git commit -qam second"])

    diff = await run.diff()
    assert b"+two\xff\n" in diff.patch
    assert [(file.path, file.added) for file in diff.files] == [("a", 1)]
    [commit] = (await run.log(patch=True)).commits
    assert commit.message.strip() == "second"
    assert "+two" in commit.patch
    other = await engine.stage(project)
    await other.exec("touch b")
    assert [file.path for file in (await run.diff(other.id)).files] == ["a", "b"]

    with pytest.raises(copyback.Error) as raised:
        await run.restore()
    assert raised.value.code == "review_required"
    assert [report.run for report in (await engine.status(project, state="review")).runs] == ["first"]
    await run.revise()
    await run.exec("touch c d")
    with pytest.raises(copyback.Error, match="review"):
        await run.restore()
    assert paths(await (await engine.find("fir")).accept(skip=[Path("d")])) == ["a", "c"]
    assert (await run.undo()).state == "undone"
    assert (project / "a").read_text() == "one\n"


async def test_a_conflict_raises_with_its_report_and_is_repaired(engine, project, box):
    run = await engine.stage(project, sandbox=box)
    sh("echo host >project/a; echo sandbox >box/a")
    with pytest.raises(copyback.Error) as raised:
        await run.restore()
    error = pickle.loads(pickle.dumps(raised.value))
    assert (error.code, error.reason, error.report.conflicts[0].path) == ("restore_conflict", "conflict", "a")
    await run.repair(take=["sandbox:a"], from_="saved", lock_timeout=timedelta(seconds=5), limit={"entries": 100})
    assert sh("cat project/a") == "sandbox"

    sh("echo new >project/b")
    await run.refresh(deadline=60)
    assert sh("cat box/b") == "new"
    sh("echo host >project/b; echo sandbox >box/b")
    with pytest.raises(copyback.Error):
        await run.restore()
    assert (await run.resolve("by hand")).history[-1].note == "by hand"
    assert [report.run for report in (await engine.gc(older_than=0, force=True, dry_run=True)).runs] == [run.id]
    await run.discard(force=True)
    assert (await engine.status()).runs == []


async def test_commands_have_files_for_streams_and_paths_follow_the_current_folder(engine, project):
    sh("mkdir elsewhere; echo hello >elsewhere/in")
    os.chdir("elsewhere")
    command = ["sh", "-c", "tee b; echo oops >&2; exit 3"]
    report = await engine.run("../project", command, stdin="in", stdout="out", stderr=Path("err"), timeout=60)
    assert (report.command.exit, paths(report)) == (3, ["b"])
    assert sh("cat out err ../project/b") == "hello\noops\nhello"


async def test_a_run_moves_to_another_engine(engine, project, box, provider):
    run = await engine.stage(project, provider=provider, sandbox=box, after_apply="touch ../hooked")
    sh("touch box/b")
    await run.export("run.copyback")
    async with copyback.Engine(home="replica") as replica:
        imported = await replica.import_("run.copyback", project)
        await run.discard(exported="run.copyback")
        assert "touch ../hooked" in str(imported.commands)
        assert paths(await (await replica.find(imported.report.run, provider=provider)).restore()) == ["b"]
    assert Path("hooked").exists()


async def test_removed_host_work_is_rescued(engine, project, box):
    sh("cd project; git init -q; git add .; git commit -qm start; echo host >a")
    run = await engine.stage(project, sandbox=box)
    await run.exec("git reset -q --hard")
    await run.restore()
    [entry] = await engine.rescued()
    assert (entry.id, entry.files[0].path) == (run.id, "a")
    await engine.rescued(run.id, to="saved")
    assert sh("cat saved/a") == "host"


async def test_a_turn_fences_the_restore_and_records_its_end(engine, project):
    run = await engine.stage(project)
    async with run.turn() as turn:
        with pytest.raises(copyback.Error) as raised:
            await run.restore()
        assert raised.value.code == "stop_unverified"
        turn.exit = 7
    assert (await run.status()).command.exit == 7
    assert (await run.restore()).state == "restored"
    with pytest.raises(ZeroDivisionError):
        async with run.turn():
            raise ZeroDivisionError
    assert (await run.stop()).command.exit == 1


async def test_many_runs_work_at_once(engine, project, provider):
    count = 5
    arrived = []
    together = asyncio.Event()

    async def meet(context):
        arrived.append(context.run)
        if len(arrived) == count:
            together.set()
        await together.wait()

    async def turn(name):
        run = await engine.stage(project, id=name, provider=provider, sandbox=project.parent / name)
        sh(f"touch {name}/{name}")
        events = []
        report = await run.restore(collect=meet, on_event=events.append, lock_timeout="2m")
        assert {event.run for event in events} == {name}
        return paths(report)

    names = [f"run{number}" for number in range(count)]
    assert await asyncio.gather(*map(turn, names)) == [[name] for name in names]


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"on_conflcit": "host"}, "on_conflcit"),
        ({"lock_timeout": -1}, "lock_timeout"),
        ({"depth": float("nan")}, "JSON"),
        ({"base": object()}, "JSON"),
        ({"base": "\udcff"}, "UTF-8"),
        ({"on_event": "log"}, "on_event"),
        ({"provider": object()}, "exec"),
    ],
)
async def test_bad_options_are_named_and_the_engine_goes_on(engine, project, options, complaint):
    with pytest.raises(copyback.Error, match=complaint) as raised:
        await engine.stage(project, **options)
    assert raised.value.code == "usage"
    assert (await engine.status()).runs == []


async def test_lines_of_many_megabytes_pass_both_ways(engine, project, box):
    sh("cd project; git init -q; git add .; git commit -qm start")
    run = await engine.stage(project, sandbox=box)
    text = "é" * 4_000_000
    (box / "a").write_text(text)
    sh("cd box; git commit -qam long")
    [commit] = (await run.log(patch=True)).commits
    assert text in commit.patch
    with pytest.raises(copyback.Error) as raised:
        await engine.stage(project, **{text: True})
    assert raised.value.code == "usage"


@pytest.mark.parametrize("heading", ["Python", "Without `await`"])
def test_the_manuals_programs_run(project, heading):
    Path("program.py").write_text(snippet(heading))
    assert sh(f"'{sys.executable}' program.py") == "restored ['hello.txt']"
