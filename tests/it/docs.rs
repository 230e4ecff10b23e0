//! The manual's snippets and the examples, run as they are written.

use std::path::Path;

use crate::support::{Way, World};

/// The first code block after `heading` in a page.
pub fn snippet(page: &str, heading: &str) -> String {
    let text = std::fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(page)).unwrap();
    let block = text.split_once(heading).unwrap().1.split("```").nth(1).unwrap();
    block.split_once('\n').unwrap().1.into()
}

fn project() -> World {
    let world = World::new(Way::Local);
    world.on_host("fill a; repo");
    world
}

#[test]
fn the_readme_runs_the_main_job() {
    let world = project();
    world.on_host(&snippet("README.md", "**Run**"));
    assert_eq!(world.on_host("cat hello.txt"), "hello");
}

#[test]
fn every_future_is_send() {
    fn is_send<F: Future + Send>(_: F) -> bool {
        true
    }
    use copyback::{ExecOptions, RestoreOptions, Unrestored::Protect};
    let world = project();
    world.stage(&[]);
    let (engine, options, command) = (world.engine(), RestoreOptions::new, || ExecOptions::new(["true"]));
    let run = engine.run("r").unwrap();
    assert!(is_send(async {
        _ = (engine.stage(world.stage_options()).await, engine.runs().await, engine.recover(options()).await);
        _ = (engine.gc(copyback::Engine::RETENTION, Protect).await, run.status().await, run.exec(command()).await);
        _ = (run.settle(command(), options()).await, run.stop().await, run.begin().await, run.stopped("", 0).await);
        _ = (run.restore(options()).await, run.diff(options()).await, run.accept(options()).await, run.undo().await);
        _ = (run.repair(options()).await, run.resolve("").await, run.refresh(Protect).await, run.reset(Protect).await);
        _ = (engine.rescued().await, engine.write_rescued("", "").await);
        run.discard(Protect).await
    }));
}

#[cfg(feature = "system-tests")]
mod system {
    use super::{project, snippet};
    use crate::support::podman::Podman;
    use crate::support::sshd::Sshd;

    #[test]
    fn the_ssh_recipe_brings_a_file_back() {
        let world = project();
        let _sshd = Sshd::start(&world);
        let recipe = snippet("doc/sandboxes.md", "### ssh");
        world.on_host(&format!("HOST=box SSH_CONFIG=../sshd/config\n{recipe}"));
        assert_eq!(world.on_host("cat built-on.txt"), world.on_host("uname -n"));
    }

    #[test]
    fn the_container_recipes_bring_work_back_from_a_running_and_a_stopped_container() {
        let world = project();
        let podman = Podman::start(&world);
        podman.sh(&snippet("doc/sandboxes.md", "### Docker and Podman"));
        assert_eq!(world.on_host("grep -x -e work -e home visible.txt"), "work");
        podman.sh(&snippet("doc/sandboxes.md", "#### A container that has stopped"));
        assert_eq!(world.on_host("git status --short; grep -x work seen.txt"), "?? seen.txt\nwork");
    }

    #[test]
    fn the_bubblewrap_recipe_hides_the_host() {
        let world = project();
        world.on_host(&snippet("doc/sandboxes.md", "### bubblewrap"));
        assert_eq!(world.on_host("xargs <visible.txt"), "bin dev etc lib lib64 proc tmp usr work");
    }
}
