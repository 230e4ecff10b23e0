//! Commands that are cut off or killed.

use std::fs;
use std::os::unix::fs::DirEntryExt;
use std::path::PathBuf;
use std::process::Child;
use std::time::Duration;

use super::scene::{JOURNAL_IN_GIT, Outcome, Scene};
use super::steps::{Mishap, Run};

const POLL: Duration = Duration::from_micros(200);

/// Runs a command under a mishap. It may end before the mishap's moment comes.
pub fn call(scene: &mut Scene, run: Run, arguments: &str, mishap: Mishap) -> Outcome {
    match mishap {
        Mishap::CutRequest { call, bytes } => on_link(scene, arguments, format!("request {call} {bytes}")),
        Mishap::CutReply { call, bytes } => on_link(scene, arguments, format!("reply {call} {bytes}")),
        Mishap::LinkDown { call } => on_link(scene, arguments, format!("down {call}")),
        Mishap::KillAfterCall { call } => on_link(scene, arguments, format!("kill {call}")),
        Mishap::KillAfterChanges { changes } => {
            let mut watch = Watch::new(scene, run);
            kill_when(scene, arguments, |_| watch.count() >= changes)
        }
        Mishap::KillInApply { changes } => {
            let mut watch = None;
            kill_when(scene, arguments, |scene| {
                if watch.is_none() && scene.has_journal() {
                    watch = Some(Watch::new(scene, run));
                }
                watch.as_mut().is_some_and(|watch| watch.count() >= changes)
            })
        }
    }
}

/// Kills an `exec` once its command has done its work, and leaves the command running.
pub fn abandon(scene: &mut Scene, arguments: &str) -> Outcome {
    let sign = scene.world.path("lingering");
    let mut child = scene.start(arguments);
    kill_child_when(&mut child, || fs::remove_file(&sign).is_ok());
    scene.finish(child)
}

fn on_link(scene: &mut Scene, arguments: &str, mishap: String) -> Outcome {
    fs::write(scene.world.path("calls"), "").unwrap();
    fs::write(scene.world.path("mishap"), mishap + "\n").unwrap();
    let mut child = scene.start(arguments);
    wait_for_descendants(&mut child);
    fs::remove_file(scene.world.path("mishap")).unwrap();
    scene.finish(child)
}

fn kill_when(scene: &mut Scene, arguments: &str, mut is_due: impl FnMut(&Scene) -> bool) -> Outcome {
    let mut child = scene.start(arguments);
    kill_child_when(&mut child, || is_due(scene));
    wait_for_descendants(&mut child);
    scene.finish(child)
}

fn kill_child_when(child: &mut Child, mut is_due: impl FnMut() -> bool) {
    while child.try_wait().unwrap().is_none() {
        if is_due() {
            return child.kill().unwrap();
        }
        std::thread::sleep(POLL);
    }
}

/// Scripts and commands outlive a killed caller. All of them hold the pipe that [`Scene::start`] made.
fn wait_for_descendants(child: &mut Child) {
    std::io::copy(child.stdout.as_mut().unwrap(), &mut std::io::sink()).unwrap();
}

/// Counts how often the entries of the folders that a command writes to are seen to change.
struct Watch {
    folders: Vec<PathBuf>,
    inodes: Vec<u64>,
    changes: u8,
}

impl Watch {
    fn new(scene: &Scene, run: Run) -> Self {
        let world = &scene.world;
        let folders = vec![
            world.host.clone(),
            world.host.join(JOURNAL_IN_GIT),
            world.host.join(".git"),
            world.state.join(format!("runs/{run}")),
            scene.sandbox(run),
        ];
        Self { inodes: inodes(&folders), folders, changes: 0 }
    }

    fn count(&mut self) -> u8 {
        let inodes = inodes(&self.folders);
        self.changes += u8::from(inodes != self.inodes);
        self.inodes = inodes;
        self.changes
    }
}

fn inodes(folders: &[PathBuf]) -> Vec<u64> {
    folders.iter().flat_map(fs::read_dir).flatten().flatten().map(|entry| entry.ino()).collect()
}
