//! A runtime that starts the agent's process itself, and restores when the run settles.
//!
//! `cargo run --example settlement -- WORKSPACE sh -c 'echo hello > hello.txt'`

use std::error::Error;
use std::ffi::{OsStr, OsString};
use std::process::Command;

use copyback::{Engine, Event, HookKind, RestoreOptions, StageOptions, Unrestored};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<_> = std::env::args_os().skip(1).collect();
    let [workspace, program, rest @ ..] = &arguments[..] else {
        return Err("usage: settlement WORKSPACE COMMAND [ARGUMENT]...".into());
    };
    settle(Engine::open()?, workspace, program, rest).await
}

async fn settle(engine: Engine, workspace: &OsStr, program: &OsStr, rest: &[OsString]) -> Result<(), Box<dyn Error>> {
    // Events and notices hold no host path, so they can go to a log that others read.
    let engine = engine.on_event(|run, event| {
        if let Event::Notice(notice) = event {
            eprintln!("[{run}] {notice}");
        }
    });
    // Whatever an earlier process left half done comes first.
    engine.recover(options()).await?;

    let run = engine.stage(StageOptions::new(workspace)).await?;
    let sandbox = run.status().await?.sandbox.ok_or("the run has no sandbox")?;
    let token = run.begin().await?;
    let status = Command::new(program).args(rest).current_dir(sandbox).status()?;
    run.stopped(&token, status.code().unwrap_or(-1)).await?;

    // If this fails, the run is held with its work, and the notice has said what to do.
    let report = run.restore(options()).await?;
    for change in &report.changes {
        println!("{} {}", change.action, change.path);
    }
    run.discard(Unrestored::Protect).await?;
    Ok(())
}

fn options() -> RestoreOptions {
    RestoreOptions::new().hook(HookKind::BeforeApply, |context| async move {
        // A runtime notes here, in its own database, that the host is about to change.
        eprintln!("[{}] writing to the workspace", context.run);
        Ok(())
    })
}

#[tokio::test]
async fn the_work_comes_back() -> Result<(), Box<dyn Error>> {
    let (workspace, state) = (tempfile::tempdir()?, tempfile::tempdir()?);
    settle(Engine::at(&state)?, workspace.path().as_os_str(), "touch".as_ref(), &["made".into()]).await?;
    assert!(workspace.path().join("made").exists());
    Ok(())
}
