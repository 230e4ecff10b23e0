//! Every operation of an apply, a rollback and a recovery fails in turn.

use std::path::Path;

use super::fixture::*;
use crate::apply::*;
use crate::disk::sim::{Fault, Loss, Op, Quirk, Verb};
use crate::git::index::Stages;
use crate::tree::{Change, Digest, TXN_FOLDER};

/// A kind of scene, and what an undisturbed apply does in it.
struct Course {
    make: fn() -> Scene,
    before: Tree,
    after: Tree,
    ops: Vec<Op>,
}

impl Course {
    fn of(make: fn() -> Scene) -> Self {
        let scene = make();
        let before = scene.state();
        scene.apply().unwrap();
        Self { make, before, after: scene.state(), ops: scene.sim.ops() }
    }

    fn commit_point(&self) -> usize {
        self.ops.iter().position(|op| renames_journal(op, "receipt")).unwrap()
    }

    /// Recovers, and says what is wrong with the result. `told` is the result that the apply gave, if it lived to.
    fn verdict(&self, scene: &Scene, told: Option<&Result<(), Failed>>) -> Result<(), String> {
        scene.sim.inject(Fault::None);
        let is_committed = scene.is_committed();
        let recovered = scene.recover().map_err(|error| error.to_string())?;
        let claims = [
            told.and_then(|told| match told {
                Ok(()) => Some(true),
                Err(failed) => (failed.effect == Aftermath::RolledBack).then_some(false),
            }),
            recovered.map(|recovered| recovered.outcome == Recovery::Finished),
            Some(scene.is_committed()),
        ];
        if claims.contains(&Some(!is_committed)) {
            return Err(format!("committed is {is_committed}, against {claims:?}"));
        }
        if !is_committed {
            same(&scene.state(), &self.before)?;
            scene.apply().map_err(|failed| format!("it no longer applies: {}", failed.error))?;
        }
        same(&scene.state(), &self.after)?;
        let displaced = Displaced::open(&scene.keep_in);
        for digest in scene.txn.changes.iter().filter_map(|change| change.old?.content()) {
            let kept = displaced.open(digest).unwrap().and_then(|blob| blob.read_up_to(100).unwrap());
            if kept.map(|bytes| Digest::of(&bytes)) != Some(digest) {
                return Err(format!("the displaced {digest} is lost"));
            }
        }
        Ok(())
    }

    /// Stops the apply at operation `first`, and cuts the power if there is a `loss`.
    fn crash(&self, scene: &Scene, first: usize, loss: Option<Loss>) -> Result<(), String> {
        scene.sim.inject(Fault::From(first));
        let told = scene.apply();
        loss.inspect(|&loss| scene.sim.cut_power(loss));
        self.verdict(scene, Some(&told))
    }

    fn crash_everywhere(&self) {
        for first in stopping_points(&self.ops) {
            for loss in [None, Some(Loss::Everything), Some(Loss::Random(first as u64))] {
                let verdict = self.crash(&(self.make)(), first, loss);
                assert_eq!(verdict, Ok(()), "{loss:?} at {:?}", self.ops.get(first));
            }
        }
    }

    /// Disturbs each operation of the recovery from an apply that died at operation `died_at`.
    fn disturb_recovery(&self, died_at: usize) {
        let interrupted = || {
            let scene = (self.make)();
            scene.sim.inject(Fault::From(died_at));
            let told = scene.apply();
            scene.sim.inject(Fault::None);
            (scene, told)
        };
        let (scene, _) = interrupted();
        assert!(scene.recover().unwrap().is_some());
        let ops = scene.sim.ops();
        let errors = (0..ops.len()).map(|number| (Fault::Once(number), None));
        let crashes = stopping_points(&ops)
            .flat_map(|n| [Loss::Everything, Loss::Random(n as u64)].map(|loss| (Fault::From(n), Some(loss))));
        for (fault, loss) in errors.chain(crashes) {
            let (scene, told) = interrupted();
            scene.sim.inject(fault);
            let _ = scene.recover();
            loss.inspect(|&loss| scene.sim.cut_power(loss));
            assert_eq!(self.verdict(&scene, Some(&told)), Ok(()), "{fault:?}, {loss:?}");
        }
    }
}

/// Dying at a read leaves the same as dying at the next write, so those cases are not run twice.
fn stopping_points(ops: &[Op]) -> impl Iterator<Item = usize> {
    ops.iter().filter(|op| op.verb != Verb::Read).map(|op| op.number).chain([ops.len()])
}

fn same(found: &Tree, wanted: &Tree) -> Result<(), String> {
    if found == wanted { Ok(()) } else { Err(differences(found, wanted).join("; ")) }
}

/// Files only, on a file system without the newer calls, and with the state folder on another.
fn awkward() -> Scene {
    let mut scene = Scene::lean();
    scene.txn.repos.clear();
    scene.sim = scene.sim.with(Quirk::PlainCallsOnly).with(Quirk::Mount(scene.top.path().join("state")));
    scene
}

#[test]
fn any_one_error_ends_wholly_before_or_wholly_after() {
    let course = Course::of(Scene::sheltered);
    for op in &course.ops {
        let scene = Scene::sheltered();
        scene.sim.inject(Fault::Once(op.number));
        let told = scene.apply();
        if let Err(failed) = &told {
            assert_eq!(failed.effect, Aftermath::RolledBack, "{op:?}");
            assert!(!needs_recovery(&scene.root()), "{op:?}");
        }
        assert_eq!(course.verdict(&scene, Some(&told)), Ok(()), "{op:?}");
    }
}

#[test]
fn a_disk_that_fills_up_anywhere_ends_wholly_before_or_wholly_after() {
    let course = Course::of(Scene::lean);
    for op in course.ops.iter().filter(|op| matches!(op.verb, Verb::Create | Verb::Write)) {
        let scene = Scene::lean();
        scene.sim.inject(Fault::FullFrom(op.number));
        let told = scene.apply();
        assert_eq!(told.as_ref().unwrap_err().error.reason(), Reason::DiskFull, "{op:?}");
        assert_eq!(course.verdict(&scene, Some(&told)), Ok(()), "{op:?}");
    }
}

#[test]
fn a_crash_anywhere_ends_wholly_before_or_wholly_after() {
    Course::of(Scene::sheltered).crash_everywhere();
}

#[test]
fn a_crash_anywhere_leaves_a_whole_merge_under_way_or_none() {
    fn merging() -> Scene {
        let mut scene = Scene::sheltered();
        scene.txn.changes.truncate(1);
        scene.txn.repos.truncate(1);
        let edit = &mut scene.txn.repos[0];
        let commit = edit.refs[0].old.clone();
        edit.refs = vec![ref_edit("ORIG_HEAD", None, commit.as_ref())];
        let Change { path, old, new } = edit.index.remove(0);
        let (old, new) =
            (Stages { merged: old, ..Stages::default() }, Stages { merged: None, base: old, host: old, sandbox: new });
        edit.unmerged = vec![StagesEdit { path, old, new }];
        edit.index.clear();
        let write = |file| MergeFileEdit { file, old: None, new: Some(b"text\n".into()) };
        edit.merge_files = [MergeFile::Message, MergeFile::Head].map(write).into();
        scene
    }
    Course::of(merging).crash_everywhere();
}

#[test]
fn the_fallbacks_survive_a_crash_anywhere() {
    Course::of(awkward).crash_everywhere();
}

#[test]
fn a_crash_anywhere_in_a_rollback_ends_wholly_before_or_wholly_after() {
    let course = Course::of(Scene::lean);
    // The sync of the commit is the last thing that can fail, and leaves the most to take back.
    let last = course.commit_point() + 1;
    let failing = || {
        let scene = Scene::lean();
        let fail = move |op: &Op| op.number == last && op.verb == Verb::Sync;
        scene.sim.before_each(move |op| if fail(op) { Err(std::io::ErrorKind::Other.into()) } else { Ok(()) });
        scene
    };
    let scene = failing();
    assert_eq!(scene.apply().unwrap_err().effect, Aftermath::RolledBack);
    for first in stopping_points(&scene.sim.ops()).filter(|&first| first > last) {
        let scene = failing();
        scene.sim.inject(Fault::From(first));
        let told = scene.apply();
        scene.sim.before_each(|_| Ok(()));
        scene.sim.cut_power(Loss::Random(first as u64));
        assert_eq!(course.verdict(&scene, Some(&told)), Ok(()), "at {first}");
    }
}

#[test]
fn a_recovery_that_rolls_back_can_fail_anywhere() {
    let course = Course::of(Scene::sheltered);
    course.disturb_recovery(course.commit_point());
}

#[test]
fn a_recovery_that_finishes_can_fail_anywhere() {
    let course = Course::of(Scene::sheltered);
    course.disturb_recovery(course.commit_point() + 2);
}

#[test]
fn a_recovery_on_the_fallbacks_can_fail_anywhere() {
    let course = Course::of(awkward);
    course.disturb_recovery(course.commit_point());
}

#[test]
fn nothing_changes_before_the_journal_is_synced() {
    let ops = Course::of(Scene::lean).ops;
    let is_private = |path: &Path| path.iter().any(|name| name == TXN_FOLDER);
    let is_change = |op: &Op| {
        let stays_private = is_private(&op.path) && op.to.as_deref().is_none_or(is_private);
        !(stays_private || matches!(op.verb, Verb::Read | Verb::Sync))
    };
    let scene = Scene::lean();
    scene.sim.inject(Fault::From(ops.iter().position(is_change).unwrap()));
    scene.apply().unwrap_err();
    scene.sim.cut_power(Loss::Everything);
    assert_eq!(scene.recover().unwrap().map(|recovered| recovered.outcome), Some(Recovery::RolledBack));
}

#[test]
fn these_checks_notice_a_sync_that_is_left_out() {
    let course = Course::of(Scene::lean);
    let after_commit = course.commit_point() + 2;
    let workspace = &course.ops[0].path;
    // Other folders are synced though they may have nothing to lose, such as one that only held a lock.
    let folders = [".copyback-txn", "", "src", "fresh/.git", ".git", ".git/refs/heads", ".git/logs", "nested/.git"];
    let written = course.ops.iter().filter(|op| op.verb == Verb::Write && !op.path.ends_with(".gitignore"));
    for path in folders.map(Path::new).into_iter().chain(written.map(|op| op.path.strip_prefix(workspace).unwrap())) {
        let mut scene = Scene::lean();
        scene.sim = scene.sim.with(Quirk::IgnoresSync(scene.workspace.join(path)));
        assert_ne!(course.crash(&scene, after_commit, Some(Loss::Everything)), Ok(()), "{path:?}");
    }
}
