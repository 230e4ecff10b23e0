//! Each step as the commands that a person would type.

use super::ledger::Writer;
use super::scene::Scene;
use super::steps::{Command, Edit, HostAction, Landing, Mishap, Run, Side, Step, Then, Work};
use super::{mishaps, search};

/// Keeps a failed restore from waiting seconds for its next attempt.
const QUICK: &str = "--retry-delays 0";

pub fn step(scene: &mut Scene, step: Step) {
    match step {
        Step::Host(action) => host(scene, action),
        Step::Command(run, command, mishap) => copyback(scene, run, command, mishap),
        Step::Prefer(run, side) => prefer(scene, run, side),
        Step::HandBack(run, then) => hand_back(scene, run, then),
        Step::MergeByHand(run) => merge_by_hand(scene, run),
        Step::StopInRebase(run) => stop_in_rebase(scene, run),
        Step::Move(run) => move_and_return(scene, run),
        // Nobody starts on these in a half-written workspace.
        Step::Wipe | Step::Recycle(_) | Step::OnBranch(_) | Step::RestoreIntoRebase(_)
            if scene.has_journal() || scene.has_git_locks() => {}
        Step::Wipe => wipe(scene),
        Step::Recycle(flags) => recycle(scene, flags),
        Step::OnBranch(then) => on_branch(scene, then),
        Step::RestoreIntoRebase(run) => restore_into_rebase(scene, run),
    }
}

fn move_and_return(scene: &mut Scene, run: Run) {
    let exported = scene.call(&format!(r#"export {run} "$TOP/exported""#));
    assert!(exported.is_success);
    assert!(scene.call(&format!(r#"discard {run} --exported "$TOP/exported""#)).is_success);
    scene.host(&format!(
        r#"export COPYBACK_HOME="$TOP/replica"; copyback import "$TOP/exported" &&
        copyback export {run} "$TOP/exported" && copyback discard {run} --exported "$TOP/exported""#
    ));
    let imported = scene.call(r#"import "$TOP/exported""#);
    assert_eq!(imported.json["history"], exported.json["history"]);
    assert_eq!(imported.text("state"), exported.text("state"));
}

/// Each line that leaves the workspace must be among the rescued files, or in Git.
fn wipe(scene: &mut Scene) {
    let before = search::files(&scene.world.host);
    if scene.call("run --id wiper -- sh -c 'git reset -q --hard; git clean -fdq'").text("state") == "review" {
        scene.call("accept wiper");
    }
    assert!(scene.call("discard wiper").is_success);
    scene.call(r#"rescued wiper --to "$TOP/rescued""#);
    let after = search::files(&scene.world.host);
    let rescued = search::files(&scene.world.path("rescued"));
    let history = search::history(scene);
    for line in scene.ledger.findable().into_iter().filter(|line| before.has(line)) {
        assert!(after.has(line) || rescued.has(line) || history.has(line), "{line} was not rescued");
    }
    scene.ledger.removed_by_host(&before, &after);
}

/// The first comparison meets the spare of whichever run came last, and the second a littered one.
fn recycle(scene: &mut Scene, flags: &str) {
    let sandbox = scene.world.stage_as_new("littered", &[]);
    scene.work_in(&sandbox, "litter");
    assert!(scene.call("discard littered").is_success);
    scene.world.stage_as_new("recycled", &Vec::from_iter(flags.split_whitespace()));
    assert!(scene.call("discard recycled").is_success);
}

/// The line must reach the branch, and the checkout must stay as it is.
fn on_branch(scene: &mut Scene, then: Then) {
    let checkout = |scene: &Scene| scene.output_of(&scene.world.host, "git rev-parse HEAD; git status -sb; git diff");
    let before = checkout(scene);
    let line = scene.ledger.new_line(Writer::Host);
    let commit = if matches!(then, Then::Leave) { "" } else { "; git commit -qam work" };
    assert!(scene.call(&format!("run --id side --branch agent -- sh -c 'echo {line} >>file1{commit}'")).is_success);
    assert!(scene.call("discard side").is_success);
    assert_eq!(checkout(scene), before);
    assert!(scene.output_of(&scene.world.host, "git show agent:file1").contains(&line));
}

fn restore_into_rebase(scene: &mut Scene, run: Run) {
    let stashes = |scene: &Scene| scene.output_of(&scene.world.host, "git stash list");
    let before = stashes(scene);
    scene.host("git stash -q -u; GIT_SEQUENCE_EDITOR='echo break >' git rebase -q -i HEAD");
    scene.call(&format!("restore {run} {QUICK}"));
    scene.host("git rebase --abort");
    if stashes(scene) != before {
        scene.host("unstash");
    }
}

fn host(scene: &mut Scene, action: HostAction) {
    // A killed restore can leave Git's locks, and then Git does nothing until it is rolled back.
    if scene.has_git_locks() {
        scene.call(&format!("recover {QUICK}"));
        assert!(!scene.has_git_locks(), "`recover` left Git's locks in place");
    }
    let script = match action {
        HostAction::Work(work) => script(scene, Writer::Host, work),
        HostAction::Add => "git add -A".into(),
        HostAction::Stash => "git stash -q -u".into(),
        HostAction::Unstash => return unstash(scene),
        HostAction::Rebase => format!("rebase {}", scene.ledger.new_line(Writer::Host)),
    };
    scene.host(&script);
}

/// A stash that was made after an `undo` holds the removal of lines. To apply it is the host's own choice.
fn unstash(scene: &mut Scene) {
    let before = search::files(&scene.world.host);
    scene.host("unstash");
    let after = search::files(&scene.world.host);
    scene.ledger.removed_by_host(&before, &after);
}

fn copyback(scene: &mut Scene, run: Run, command: Command, mishap: Option<Mishap>) {
    let arguments = arguments(scene, run, command);
    let had_journal = scene.has_journal();
    let outcome = match (command, mishap) {
        (Command::AbandonedExec(_), _) => mishaps::abandon(scene, &arguments),
        (_, Some(mishap)) => mishaps::call(scene, run, &arguments, mishap),
        (_, None) => scene.call(&arguments),
    };
    let forced = match command {
        Command::Begin(work) if outcome.is_success => {
            scene.tokens.insert(run, outcome.text("token").into());
            let script = script(scene, Writer::Agent(run), work);
            scene.work_in(outcome.text("sandbox").as_ref(), &script);
            return;
        }
        Command::Discard { force: true } | Command::Refresh { force: true, .. } => vec![run],
        Command::Gc { force: true } => Run::ALL.into(),
        _ => return,
    };
    // A call that was refused has no leave to drop anything.
    if outcome.is_success || mishap.is_some() {
        // Lines of a half-written apply are in the workspace only until it is rolled back.
        let at_home = if had_journal && scene.has_journal() { search::Text::default() } else { search::at_home(scene) };
        for run in forced {
            scene.ledger.give_up(run, &at_home);
        }
    }
}

fn arguments(scene: &mut Scene, run: Run, command: Command) -> String {
    let flag = |name, is_set| if is_set { name } else { "" };
    let mut agent = |work, then| format!("-- sh \"$TOP/work.sh\" '{}{then}'", script(scene, Writer::Agent(run), work));
    match command {
        Command::Stage => format!("stage {} {QUICK}", staging(run)),
        Command::Run { work, landing, keep } => {
            format!("run {} {} {} {}", staging(run), restoring(landing), flag("--keep", keep), agent(work, ""))
        }
        Command::Exec(work) => format!("exec {run} {}", agent(work, "")),
        Command::AbandonedExec(work) => format!("exec {run} {}", agent(work, "; linger")),
        Command::Stop => format!("stop {run}"),
        Command::Begin(_) => format!("begin {run}"),
        Command::Stopped => format!("stopped {run} {} --exit 0", scene.tokens.get(&run).map_or("none", String::as_str)),
        Command::Restore(landing) => format!("restore {run} {}", restoring(landing)),
        Command::RestorePart => format!("restore {run} {QUICK} -- file1"),
        Command::Diff => format!("diff {run}"),
        Command::Accept(landing) => format!("accept {run} {}", restoring(landing)),
        Command::Repair(landing) => format!("repair {run} {}", restoring(landing)),
        Command::RepairFromSandbox => format!("repair {run} --from sandbox {QUICK}"),
        Command::Revise => format!("revise {run} {QUICK}"),
        Command::Undo => format!("undo {run}"),
        Command::Refresh { fresh, force } => {
            format!("refresh {run} {QUICK} {} {}", flag("--fresh", fresh), flag("--force", force))
        }
        Command::Discard { force } => format!("discard {run} {}", flag("--force", force)),
        Command::Recover => format!("recover {QUICK}"),
        Command::Gc { force } => format!("gc --older-than 0 {}", flag("--force", force)),
    }
}

fn staging(run: Run) -> String {
    let remote = format!(r#"--id {run} --via "sh '$TOP/link.sh'" --sandbox "$TOP/{run}""#);
    match run {
        Run::Local => format!("--id {run}"),
        Run::Remote => remote,
        Run::Shared => remote + " --existing keep",
    }
}

fn restoring(landing: Landing) -> String {
    let flags = match landing {
        Landing::Plain => "",
        Landing::Markers => "--on-conflict markers",
        Landing::Review => "--review",
        Landing::DryRun => "--dry-run",
        Landing::AssumeStopped => "--assume-stopped",
        Landing::Rebase => "--history rebase",
        Landing::Squash => "--history squash",
    };
    format!("{QUICK} {flags}")
}

/// The work, in the words of `work.sh`.
fn script(scene: &mut Scene, writer: Writer, Work(edit, then): Work) -> String {
    let ledger = &mut scene.ledger;
    let edit = match edit {
        Edit::Insert { file, after } => format!("insert {} file{file} {after}", ledger.new_line(writer)),
        Edit::Spread => format!("spread {}", [(); 5].map(|()| ledger.new_line(writer)).join(" ")),
        Edit::NewFile => format!("create {} .", ledger.new_line(writer)),
        Edit::Stash => format!("stash_away {}", ledger.new_line(writer)),
        Edit::Worktree => format!("commit_in_worktree {}", ledger.new_line(writer)),
        Edit::Retract => ledger.latest(writer).map_or("true".into(), |line| format!("retract {line}")),
    };
    match then {
        Then::Leave => edit,
        Then::Commit => edit + "; commit",
        Then::Amend => edit + "; commit --amend",
    }
}

fn prefer(scene: &mut Scene, run: Run, side: Side) {
    let side = match side {
        Side::Host => "host",
        Side::Sandbox => "sandbox",
    };
    let before = search::at_home(scene);
    if scene.call(&format!("repair {run} {QUICK} --on-conflict {side}")).is_success {
        let after = search::at_home(scene);
        scene.ledger.overrule(run, &before, &after);
    } else {
        // A later repair would inherit the policy, at a moment that the ledger cannot know.
        scene.call(&format!("repair {run} {QUICK} --on-conflict hold"));
    }
}

fn hand_back(scene: &mut Scene, run: Run, then: Then) {
    if !scene.call(&format!("revise {run} {QUICK}")).is_success {
        return;
    }
    let commit = if matches!(then, Then::Leave) { "" } else { "; commit" };
    scene.call(&format!("exec {run} -- sh \"$TOP/work.sh\" 'keep_both_sides{commit}'"));
    scene.call(&format!("restore {run} {QUICK}"));
}

fn stop_in_rebase(scene: &mut Scene, run: Run) {
    let line = scene.ledger.new_line(Writer::Agent(run));
    if !scene.call(&format!("exec {run} -- sh \"$TOP/work.sh\" 'stop_in_rebase {line}'")).is_success {
        return;
    }
    assert!(!scene.call(&format!("restore {run} {QUICK}")).is_success, "a stopped rebase landed");
    assert!(!scene.call(&format!("discard {run}")).is_success, "a stopped rebase was dropped");
    scene.work_in(&scene.sandbox(run), "git rebase --continue");
    scene.call(&format!("restore {run} {QUICK}"));
}

fn merge_by_hand(scene: &mut Scene, run: Run) {
    // A patch is made against the files as they stand, so nobody would apply one to a half-written workspace.
    if scene.has_journal() {
        return;
    }
    let diff = scene.call(&format!("diff {run}"));
    if diff.is_success && !diff.text("patch").is_empty() {
        std::fs::write(scene.world.path("patch"), diff.text("patch")).unwrap();
        scene.host(r#"git apply "$TOP/patch""#);
        scene.call(&format!("repair {run} --resolved 'applied the patch'"));
    }
}
