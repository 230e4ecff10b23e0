//! A whole restore on the simulated disk: export, state folder, files, refs, index and a nested repository.
//!
//! Each test disturbs a sample of the operations. `FAULT_STRIDE=1` makes it all of them.

mod folding;
mod scene;

use crate::disk::sim::{Fault, Loss, Op, Quirk, Simulator, Verb};
use crate::{Effect, Report, Result, State, WorkSource};
use scene::{Scene, one_attempt};

/// A scene, and what an undisturbed restore does in it.
struct Course {
    scene: Scene,
    files_before: String,
    before: String,
    after: String,
    ops: Vec<Op>,
}

impl Course {
    fn new() -> Self {
        let scene = Scene::new(
            "fill merged edited gone tool old/file swap; ln -s edited link; echo nested >.gitignore; repo
             rm .gitignore; commit; fill loose nested/inner; cd nested; repo; cd ..
             rm -r .git/hooks nested/.git/hooks",
            "edit merged 1 sandbox; edit edited 1 sandbox; rm -r gone old swap; fill new/file swap/file; chmod +x tool
             ln -sfn tool link; git add merged edited gone old swap new tool link
             git -c user.name=T -c user.email=t@example.com commit -qm work; git branch side; git tag v1
             edit loose 1 sandbox; cd nested; edit inner 1 sandbox; commit",
            "edit merged 20 host; git -c user.name=T -c user.email=t@example.com commit -qam host; edit loose 20 host",
        );
        scene.reset();
        let (files_before, before, simulator) = (scene.files(), scene.workspace(), Simulator::new());
        scene.restore(Some(&simulator)).unwrap();
        Self { files_before, before, after: scene.workspace(), ops: simulator.ops(), scene }
    }

    /// Every `stride`th of the operations that `is_wanted` picks.
    fn sample(&self, stride: usize, is_wanted: impl Fn(Verb) -> bool) -> Vec<&Op> {
        let stride = std::env::var("FAULT_STRIDE").map_or(stride, |chosen| chosen.parse().unwrap());
        let sample: Vec<_> = self.ops.iter().filter(|op| is_wanted(op.verb)).rev().step_by(stride).collect();
        eprintln!("disturbing {} of {} operations", sample.len(), self.ops.len());
        sample
    }

    fn disturb(&self, simulator: Simulator, fault: Fault, loss: Option<Loss>) -> Result<(), String> {
        self.scene.reset();
        simulator.inject(fault);
        let told = self.scene.restore(Some(&simulator));
        loss.inspect(|&loss| simulator.cut_power(loss));
        self.verdict(&told)
    }

    /// Recovers on the real disk, and says what is wrong with the result.
    fn verdict(&self, told: &Result<Report>) -> Result<(), String> {
        let (scene, run) = (&self.scene, self.scene.run(None));
        let call = |what: &str, result: Result<Report>| result.map_err(|error| format!("{what} failed: {error}"));
        let expect = |when: &str, found: String, wanted: &str| {
            (found == wanted).then_some(()).ok_or_else(|| format!("{when}, found\n{found}\nand not\n{wanted}"))
        };
        let seen = call("status", scene.runtime.block_on(run.status()))?;
        if told.is_ok() && seen.state != State::Restored {
            return Err(format!("the restore succeeded, and the run is {}", seen.state));
        }
        let effect = told.as_ref().err().and_then(|error| error.report()).map(|report| report.workspace_effect);
        if effect == Some(Effect::Untouched) {
            expect("said to be untouched", scene.files(), &self.files_before)?;
        }

        let sweep = scene.runtime.block_on(scene.engine(None).recover(one_attempt())).unwrap();
        if let Some((_, error)) = sweep.errors.first() {
            return Err(format!("recover failed: {error}"));
        }
        let report = call("status", scene.runtime.block_on(run.status()))?;
        if report.state != State::Restored {
            expect("after recovery", scene.workspace(), &self.before)?;
            // Once a write is recorded, the sandbox is not needed any more.
            if report.host_written {
                let saved = one_attempt().from(WorkSource::Saved);
                call("repair", scene.runtime.block_on(run.repair(saved)))?;
            } else if report.state == State::Staged {
                call("restore", scene.restore(None))?;
            } else {
                return Err(format!("recover left the run {}, though nothing was written", report.state));
            }
        }
        expect("in the end", scene.workspace(), &self.after)?;
        call("undo", scene.runtime.block_on(run.undo()))?;
        expect("in the state folder", scene.sh("live/state", "ls -A tmp; find runs -name '*.tmp'"), "")?;
        expect("after undo", scene.files(), &self.files_before)
    }

    fn survive(&self, op: &Op, fault: Fault, loss: Option<Loss>) {
        if let Err(wrong) = self.disturb(Simulator::new(), fault, loss) {
            panic!("{fault:?}, {loss:?} at {op:?}: {wrong}");
        }
    }
}

#[test]
fn any_one_error_in_a_restore_loses_nothing() {
    let course = Course::new();
    for op in course.sample(37, |_| true) {
        course.survive(op, Fault::Once(op.number), None);
    }
}

#[test]
fn a_disk_that_fills_up_anywhere_in_a_restore_loses_nothing() {
    let course = Course::new();
    for op in course.sample(11, |verb| matches!(verb, Verb::Create | Verb::Write)) {
        course.survive(op, Fault::FullFrom(op.number), None);
    }
}

#[test]
fn a_disk_that_fails_for_good_anywhere_in_a_restore_loses_nothing() {
    let course = Course::new();
    for op in course.sample(19, |verb| verb != Verb::Read) {
        course.survive(op, Fault::From(op.number), None);
    }
}

#[test]
fn a_power_cut_anywhere_in_a_restore_loses_nothing() {
    let course = Course::new();
    for op in course.sample(17, |verb| verb != Verb::Read) {
        for loss in [Loss::Everything, Loss::Random(op.number as u64)] {
            course.survive(op, Fault::From(op.number), Some(loss));
        }
    }
}

#[test]
fn these_checks_notice_a_run_folder_that_is_not_synced() {
    let course = Course::new();
    let cut = |simulator| course.disturb(simulator, Fault::None, Some(Loss::Everything));
    assert_eq!(cut(Simulator::new()), Ok(()));
    assert_ne!(cut(Simulator::new().with(Quirk::IgnoresSync(course.scene.path("state/runs/r1")))), Ok(()));
}
