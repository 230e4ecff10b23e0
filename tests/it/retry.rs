//! The retry wrapper, through the library and its `testing` feature.

mod hooks;

use std::collections::BTreeSet;
use std::io::Write;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use copyback::testing::{Fault, Faulty, LockHolder};
use copyback::{
    Cancel, Code, CommandTransport, Effect, Engine, Event, HookKind, Reach, Reason, Report, RestoreOptions, Run,
    StageOptions, State, Step,
};
use tokio::time::Instant;
use tracing::instrument::WithSubscriber;

use crate::support::runs::Background;
use crate::support::{RUN, Way, World, contents};

const MOMENT: Duration = Duration::from_millis(1);

/// A run whose sandbox has a commit, behind a transport with one fault for each of the first attempts.
async fn faulty(world: &World, engine: Engine, faults: &[Fault]) -> Run {
    world.on_host("fill a b; repo");
    let transport = Faulty::new(CommandTransport::new(["env"]));
    let transport =
        (1..).zip(faults).fold(transport, |transport, (number, fault)| transport.on_attempt(number, *fault));
    let reach = Reach::new().path(&world.sandbox).transport(transport);
    let run = engine.stage(StageOptions::new(&world.host).id(RUN).reach(reach)).await.unwrap();
    world.in_sandbox("edit a 5 BOX; commit");
    run
}

fn quick() -> RestoreOptions {
    RestoreOptions::new().retry_delays([MOMENT, MOMENT])
}

fn codes(report: &Report) -> Vec<Option<Code>> {
    report.attempts.iter().map(|attempt| attempt.code).collect()
}

type Log = Arc<Mutex<Vec<(Instant, Event)>>>;

/// An engine that notes each event, with the runtime's time.
fn observed(world: &World) -> (Engine, Log) {
    let log = Log::default();
    let writer = log.clone();
    (world.engine().on_event(move |_, event| writer.lock().unwrap().push((Instant::now(), event.clone()))), log)
}

#[track_caller]
fn assert_fresh_and_gone(world: &World, report: &Report) {
    let temps: BTreeSet<_> = report.attempts.iter().map(|attempt| &attempt.temp).collect();
    let refs: BTreeSet<_> = report.attempts.iter().map(|attempt| attempt.imported_ref.as_ref().unwrap()).collect();
    assert_eq!((temps.len(), refs.len()), (report.attempts.len(), report.attempts.len()));
    assert!(refs.iter().all(|name| name.starts_with("refs/copyback/imported/")));
    assert_eq!(world.on_host("git for-each-ref refs/copyback/imported"), "");
    for temp in temps {
        assert_eq!(world.on_host(&format!("find \"$TOP\" -name '{temp}'")), "");
    }
}

#[tokio::test]
async fn a_dropped_or_corrupt_transfer_is_tried_again() {
    let world = World::new(Way::Shell);
    let run = faulty(&world, world.engine(), &[Fault::Drop, Fault::Corrupt]).await;
    let report = run.restore(quick()).await.unwrap();
    assert_eq!(codes(&report), [Some(Code::RestoreFailed), Some(Code::RestoreFailed), None]);
    assert_eq!(report.attempts[0].step, Some(Step::WorkspaceTransfer));
    assert_eq!(world.on_host("clean; git rev-parse HEAD"), world.in_sandbox("git rev-parse HEAD"));
    assert_fresh_and_gone(&world, &report);
}

#[tokio::test]
async fn a_stalled_transfer_meets_the_idle_timeout() {
    let world = World::new(Way::Shell);
    let run = faulty(&world, world.engine(), &[Fault::Stall, Fault::Stall]).await;
    let options = RestoreOptions::new().retry_delays([MOMENT]).idle_timeout(Duration::from_millis(300));
    let error = run.restore(options).await.unwrap_err();
    assert_eq!((error.reason(), error.report().unwrap().attempts.len()), (Reason::TransferStalled, 2));
}

#[tokio::test(start_paused = true)]
async fn three_attempts_wait_two_and_then_five_seconds() {
    let world = World::new(Way::Shell);
    let (engine, log) = observed(&world);
    let run = faulty(&world, engine, &[Fault::Drop; 3]).await;
    let (before, start) = (contents(&world.host), Instant::now());
    let error = run.restore(RestoreOptions::new()).await.unwrap_err();

    let events = log.lock().unwrap().clone();
    let starts = events.iter().filter(|(_, event)| matches!(event, Event::AttemptStarted { .. }));
    assert_eq!(starts.map(|(at, _)| (*at - start).as_secs()).collect::<Vec<_>>(), [0, 2, 7]);
    assert_eq!(start.elapsed().as_secs(), 7, "nothing waits after the last attempt");
    let report = error.report().unwrap();
    assert_eq!(codes(report), [Some(Code::RestoreFailed); 3]);
    assert_eq!((report.state, report.host_written, report.workspace_effect), (State::Held, false, Effect::Untouched));
    assert_eq!(contents(&world.host), before);
    assert_fresh_and_gone(&world, report);
}

#[tokio::test]
async fn the_delays_set_the_number_of_attempts() {
    let world = World::new(Way::Shell);
    let run = faulty(&world, world.engine(), &[Fault::DropAfter(0); 4]).await;
    for delays in 0..3 {
        let error = run.restore(RestoreOptions::new().retry_delays(vec![MOMENT; delays])).await.unwrap_err();
        assert_eq!(error.report().unwrap().attempts.len(), delays + 1);
    }
    assert_eq!(run.restore(RestoreOptions::new().retry_delays([MOMENT; 3])).await.unwrap_err().code(), Code::Usage);
}

#[tokio::test]
async fn a_lock_that_another_process_gives_up_is_taken_on_the_next_attempt() {
    let world = World::new(Way::Shell);
    let (holder, go) = (Arc::new(Mutex::new(None::<Background>)), world.path("go"));
    let released = holder.clone();
    let engine = world.engine().on_event(move |_, event| {
        if matches!(event, Event::RetryScheduled { .. }) {
            std::fs::write(&go, "").unwrap();
            released.lock().unwrap().take().unwrap().finish(0);
        }
    });
    let run = faulty(&world, engine, &[]).await;
    *holder.lock().unwrap() = Some(world.start(&["run", "--before-apply", &world.gate(), "--", "touch", "other"]));
    world.at_gate();

    let report = run.restore(quick().lock_timeout(MOMENT)).await.unwrap();
    assert_eq!(codes(&report), [Some(Code::RestoreLockTimeout), None]);
    assert_eq!(report.attempts[0].step, Some(Step::Lock));
    assert!(world.has("a", "BOX") && world.host.join("other").exists());
    assert_fresh_and_gone(&world, &report);
}

#[derive(Clone, Default)]
struct Captured(Arc<Mutex<Vec<u8>>>);

impl Write for Captured {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.0.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

#[tokio::test]
async fn a_failed_restore_logs_one_diagnostic_for_each_failed_step() {
    let world = World::new(Way::Shell);
    let (engine, log) = observed(&world);
    let run = faulty(&world, engine, &[Fault::Drop]).await;
    let diagnostics = || -> Vec<_> {
        let step = |(_, event)| if let Event::Diagnostic { step, .. } = event { step } else { None };
        log.lock().unwrap().drain(..).filter_map(step).collect()
    };
    // With a single subscriber, tracing caches for all threads what one without it thinks of a call site.
    let _second = tracing::Dispatch::new(tracing_subscriber::registry());
    let captured = Captured::default();
    let writer = captured.clone();
    let subscriber = tracing_subscriber::fmt().with_ansi(false).with_writer(move || writer.clone()).finish();

    let holder = LockHolder::hold(&world.host).unwrap();
    let error = run.restore(quick().lock_timeout(MOMENT)).with_subscriber(subscriber).await.unwrap_err();
    assert_eq!(error.code(), Code::RestoreLockTimeout);
    assert_fresh_and_gone(&world, error.report().unwrap());
    assert_eq!(diagnostics(), [Step::WorkspaceTransfer, Step::Lock]);
    let text = String::from_utf8(captured.0.lock().unwrap().clone()).unwrap();
    assert_eq!(text.matches("restore{run=r1}: copyback::diagnostic").count(), 2, "{text}");

    drop(holder);
    assert_eq!(run.restore(quick()).await.unwrap().attempts.len(), 2);
    assert_eq!(diagnostics(), [], "a restore that succeeds in the end has none");
}

#[tokio::test]
async fn a_conflict_is_not_retried() {
    let world = World::new(Way::Shell);
    let run = faulty(&world, world.engine(), &[]).await;
    world.on_host("edit a 5 HOST");
    let error = run.restore(quick()).await.unwrap_err();
    assert_eq!(codes(error.report().unwrap()), [Some(Code::RestoreConflict)]);
    assert_eq!(error.step(), Some(Step::DirectoryMerge));
    assert_fresh_and_gone(&world, error.report().unwrap());
}

#[tokio::test]
async fn an_unsafe_archive_is_not_retried() {
    let world = World::new(Way::Shell);
    let run = faulty(&world, world.engine(), &[]).await;
    world.in_sandbox("tar -cPf ../work.tar ../box/a");
    let error = run.restore(quick().archive(world.path("work.tar"))).await.unwrap_err();
    assert_eq!(codes(error.report().unwrap()), [Some(Code::RestoreUnsafeArchive)]);
}

#[tokio::test]
async fn nothing_is_retried_from_before_apply_on() {
    let world = World::new(Way::Shell);
    let run = faulty(&world, world.engine(), &[]).await;
    let failing = quick().hook(HookKind::BeforeApply, |_| async { Err("the database is down".into()) });
    let panicking = quick().hook(HookKind::BeforeApply, |_| async { panic!("a bug in the runtime") });
    let git_is_busy = quick().lock_timeout(MOMENT).shell_hook(HookKind::BeforeApply, "touch .git/index.lock");
    for options in [failing, panicking, git_is_busy] {
        let error = run.restore(options).await.unwrap_err();
        let report = error.report().unwrap();
        assert!(error.code().is_retryable(), "only the recorded write stops it: {error}");
        assert_eq!((report.attempts.len(), report.host_written, report.state), (1, true, State::Held));
        assert!(!world.has("a", "BOX"));
        assert_fresh_and_gone(&world, report);
    }
}

#[tokio::test]
async fn cancelling_ends_the_wait_between_attempts() {
    let (world, cancel) = (World::new(Way::Shell), Cancel::new());
    let engine = world.engine().with_cancel(cancel.clone()).on_event(move |_, event| {
        if matches!(event, Event::RetryScheduled { .. }) {
            cancel.cancel();
        }
    });
    let run = faulty(&world, engine, &[Fault::Drop]).await;
    let error = run.restore(RestoreOptions::new().retry_delays([Duration::MAX])).await.unwrap_err();
    assert_eq!((error.report().unwrap().attempts.len(), error.report().unwrap().state), (1, State::Held));
}

#[test]
fn an_archive_from_a_pipe_survives_a_retry() {
    let world = World::new(Way::Local);
    world.stage_repo(&[]);
    let _holder = LockHolder::hold(&world.host).unwrap();
    let restore = "copyback restore r1 --archive - --lock-timeout 1ms --retry-delays 1ms";
    assert_eq!(world.in_sandbox(&format!("edit a 5 BOX; tar -cf - a b | {restore} || echo $?")), "11");
}
