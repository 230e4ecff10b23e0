//! Picks the next step. Any step can come in any state, but most suit the run's, so that sequences get somewhere.

use copyback::{CommandEnding, Report, State};
use fastrand::Rng;

use super::scene::Scene;
use super::steps::{Command, Edit, HostAction, Landing, Mishap, Run, Side, Step, Then, Work};

pub fn step(dice: &mut Rng, scene: &Scene) -> Step {
    if dice.u8(..4) == 0 {
        return Step::Host(host_action(dice));
    }
    let run = weighted(dice, &[(2, Run::Local), (2, Run::Remote), (1, Run::Shared)]);
    match dice.u8(..30) {
        0 => return Step::Wipe,
        1 => return Step::RestoreIntoRebase(run),
        2 => return Step::OnBranch(if dice.bool() { Then::Commit } else { Then::Leave }),
        3..=5 if scene.report(run).is_some_and(|report| can_move(run, report)) => return Step::Move(run),
        6..=7 => return Step::Recycle(dice.choice(["", "--depth 1", "--base HEAD", "--exclude folder"]).unwrap()),
        _ => {}
    }
    if scene.is_in_conflict(run) && dice.u8(..3) == 0 {
        let hand_back = Step::HandBack(run, if dice.bool() { Then::Commit } else { Then::Leave });
        let steps =
            [Step::Prefer(run, Side::Host), Step::Prefer(run, Side::Sandbox), Step::MergeByHand(run), hand_back];
        return dice.choice(steps).unwrap();
    }
    if suits(Command::Restore(Landing::Plain), scene.report(run)) && dice.u8(..16) == 0 {
        return Step::StopInRebase(run);
    }
    let mut commands = commands(dice);
    if dice.u8(..5) > 0 {
        commands.retain(|(_, command)| suits(*command, scene.report(run)));
    }
    let command = weighted(dice, &commands);
    let mishap = (dice.u8(..3) == 0).then(|| mishap(dice, run, command));
    Step::Command(run, command, mishap)
}

/// A local command that lives on could be stopped only from the state folder that it started in.
fn can_move(run: Run, report: &Report) -> bool {
    run != Run::Local || !suits(Command::Stop, Some(report))
}

fn commands(dice: &mut Rng) -> Vec<(u32, Command)> {
    let force = dice.u8(..4) == 0;
    vec![
        (4, Command::Stage),
        (4, Command::Run { work: agent_work(dice), landing: landing(dice), keep: dice.u8(..4) > 0 }),
        (6, Command::Exec(agent_work(dice))),
        (1, Command::AbandonedExec(agent_work(dice))),
        (2, Command::Stop),
        (1, Command::Begin(agent_work(dice))),
        (2, Command::Stopped),
        (6, Command::Restore(landing(dice))),
        (2, Command::RestorePart),
        (1, Command::Diff),
        (4, Command::Accept(landing(dice))),
        (5, Command::Repair(landing(dice))),
        (1, Command::RepairFromSandbox),
        (2, Command::Revise),
        (5, Command::Undo),
        (4, Command::Refresh { fresh: dice.u8(..3) == 0, force }),
        (1, Command::Discard { force }),
        (1, Command::Recover),
        (1, Command::Gc { force }),
    ]
}

fn suits(command: Command, report: Option<&Report>) -> bool {
    use State::*;
    let Some(report) = report else { return matches!(command, Command::Stage | Command::Run { .. }) };
    let state = report.state;
    match command {
        Command::Stage => state == Staging,
        Command::Run { .. } | Command::Exec(_) | Command::AbandonedExec(_) | Command::Begin(_) => {
            report.sandbox.is_some() && (state == Staged || state.is_finished())
        }
        Command::Stop | Command::Stopped => {
            report.command.as_ref().is_some_and(|command| command.ending == CommandEnding::Unknown)
        }
        Command::Restore(_) | Command::RestorePart | Command::Diff => state != Staging,
        Command::Accept(_) => state == Review,
        Command::Repair(_) | Command::RepairFromSandbox => {
            matches!(state, Held | Waiting | Escalated | Restoring | Undone)
        }
        Command::Revise => matches!(state, Review | Held),
        Command::Undo => state == Restored || (state == Undone && report.turn > 1),
        Command::Refresh { .. } => matches!(state, Staging | Staged) || state.is_finished(),
        Command::Discard { .. } | Command::Recover | Command::Gc { .. } => true,
    }
}

fn landing(dice: &mut Rng) -> Landing {
    use Landing::*;
    weighted(dice, &[(6, Plain), (4, Markers), (2, Review), (1, DryRun), (1, AssumeStopped), (2, Rebase), (1, Squash)])
}

fn host_action(dice: &mut Rng) -> HostAction {
    use HostAction::*;
    let work = work(dice);
    weighted(dice, &[(8, Work(work)), (1, Add), (2, Stash), (2, Unstash), (2, Rebase)])
}

fn work(dice: &mut Rng) -> Work {
    let insert = Edit::Insert { file: dice.u8(1..=2), after: dice.u8(..2) * 8 };
    let edit = weighted(dice, &[(5, insert), (3, Edit::Spread), (2, Edit::NewFile), (1, Edit::Retract)]);
    Work(edit, weighted(dice, &[(5, Then::Leave), (4, Then::Commit), (1, Then::Amend)]))
}

fn agent_work(dice: &mut Rng) -> Work {
    let work = work(dice);
    weighted(dice, &[(6, work), (1, Work(Edit::Stash, work.1)), (1, Work(Edit::Worktree, work.1))])
}

fn mishap(dice: &mut Rng, run: Run, command: Command) -> Mishap {
    use Command::*;
    let call = dice.u8(1..=4);
    let bytes = dice.u16(..4096) >> dice.u8(..5);
    let uses_link = u32::from(run != self::Run::Local && !matches!(command, Undo | Accept(_)));
    let applies = u32::from(matches!(command, Run { .. } | Restore(_) | Accept(_) | Repair(_) | Undo | Recover));
    let mishaps = [
        // A request begins with its script, which has some thousands of bytes.
        (uses_link, Mishap::CutRequest { call, bytes: dice.u16(..16384) }),
        (uses_link, Mishap::CutReply { call, bytes }),
        (uses_link, Mishap::LinkDown { call }),
        (uses_link, Mishap::KillAfterCall { call }),
        (2, Mishap::KillAfterChanges { changes: dice.u8(1..=8) }),
        (3 * applies, Mishap::KillInApply { changes: dice.u8(..8) }),
    ];
    weighted(dice, &mishaps)
}

fn weighted<T: Copy>(dice: &mut Rng, choices: &[(u32, T)]) -> T {
    let lots: Vec<T> = choices.iter().flat_map(|&(weight, choice)| (0..weight).map(move |_| choice)).collect();
    dice.choice(lots).unwrap()
}
