//! A test that meets a dropped transfer and then a busy lock, and succeeds on the third attempt.
//!
//! `cargo run --example faults --features testing`

use std::error::Error;
use std::sync::Mutex;
use std::time::Duration;

use copyback::testing::{Fault, Faulty, LockHolder};
use copyback::{Code, CommandTransport, Engine, Event, Reach, RestoreOptions, StageOptions};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let top = tempfile::tempdir()?;
    let [workspace, sandbox, state] = ["workspace", "sandbox", "state"].map(|name| top.path().join(name));
    std::fs::create_dir(&workspace)?;

    let flaky = Faulty::new(CommandTransport::new(["env"])).on_attempt(1, Fault::Drop);
    let reach = Reach::new().transport(flaky).path(&sandbox);
    let engine = Engine::at(state)?;
    let id = engine.stage(StageOptions::new(&workspace).reach(reach.clone())).await?.id().to_owned();
    std::fs::write(sandbox.join("answer"), "42")?;

    // The lock is let go when the second attempt has failed on it.
    let holder = Mutex::new(Some(LockHolder::hold(&workspace)?));
    let engine = engine.on_event(move |_, event| {
        if let (Event::RetryScheduled { attempt: 2, .. }, Ok(mut holder)) = (event, holder.lock()) {
            holder.take();
        }
    });
    let quick = Duration::from_millis(10);
    let options = RestoreOptions::new().retry_delays([quick, quick]).lock_timeout(quick);
    let report = engine.run(&id)?.reach(reach).restore(options).await?;

    let codes: Vec<_> = report.attempts.iter().map(|attempt| attempt.code).collect();
    assert_eq!(codes, [Some(Code::RestoreFailed), Some(Code::RestoreLockTimeout), None]);
    assert_eq!(std::fs::read_to_string(workspace.join("answer"))?, "42");
    println!("restored on attempt {}", codes.len());
    Ok(())
}

#[test]
fn a_restore_outlasts_a_dropped_transfer_and_a_busy_lock() -> Result<(), Box<dyn Error>> {
    main()
}
