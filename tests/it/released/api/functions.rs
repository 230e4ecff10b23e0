//! Every function and method. One that is generic is called with arguments of which only the released bounds are known.

// Compiling is the test.
#![expect(dead_code)]

use std::ffi::OsString;
use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::time::Duration;

use copyback::testing::{Fault, Faulty, LockHolder};
use copyback::*;

/// Compiles if the future gives exactly `T`, and can move to another thread.
fn gives<T>(_: impl Future<Output = Result<T>> + Send) {}

fn engine(engine: &Engine, stage: StageOptions) {
    let _: Duration = const { Engine::RETENTION };
    let _: fn() -> Result<Engine> = Engine::open;
    let _: fn(&Engine) -> &Path = Engine::home;
    let _: fn(Engine, Cancel) -> Engine = Engine::with_cancel;
    let _: fn(&Engine, &str) -> Result<Run> = Engine::run;
    gives::<Run>(Engine::stage(engine, stage));
    gives::<Sweep>(Engine::runs(engine));
    gives::<Sweep>(Engine::recover(engine, RestoreOptions::new()));
    gives::<Sweep>(Engine::gc(engine, Duration::ZERO, Unrestored::Protect));
}

fn engine_generics<T: Transport>(
    home: impl AsRef<Path>,
    listener: impl Fn(&str, &Event) + Send + Sync + 'static,
    find: impl Fn(&str) -> Option<T> + Send + Sync + 'static,
) -> Result<Engine> {
    let opened: Result<Engine> = Engine::at(home);
    let engine: Engine = Engine::on_event(opened?, listener);
    Ok(Engine::with_transports::<T>(engine, find))
}

fn run(run: &Run, command: fn() -> ExecOptions, token: &str, exit: i32, note: impl Into<String> + Send) {
    let _: fn(&Run) -> &str = Run::id;
    let _: fn(Run, Reach) -> Run = Run::reach;
    let _: fn(Run, Cancel) -> Run = Run::with_cancel;
    gives::<Report>(Run::status(run));
    gives::<Report>(Run::exec(run, command()));
    gives::<Report>(Run::settle(run, command(), RestoreOptions::new()));
    gives::<Report>(Run::stop(run));
    gives::<String>(Run::begin(run));
    gives::<Report>(Run::stopped(run, token, exit));
    gives::<Report>(Run::restore(run, RestoreOptions::new()));
    gives::<Diff>(Run::diff(run, RestoreOptions::new()));
    gives::<Report>(Run::accept(run, RestoreOptions::new()));
    gives::<Report>(Run::repair(run, RestoreOptions::new()));
    gives::<Report>(Run::resolve(run, note));
    gives::<Report>(Run::undo(run));
    gives::<Report>(Run::refresh(run, Unrestored::Protect));
    gives::<Report>(Run::reset(run, Unrestored::Protect));
    gives::<Option<Report>>(Run::discard(run, Unrestored::Protect));
}

async fn a_note_need_not_be_send(run: &Run, note: impl Into<String>) -> Result<Report> {
    run.resolve(note).await
}

fn stage_options<P: Into<PathBuf>, S: Into<String>>() {
    let _: fn(P) -> StageOptions = StageOptions::new;
    let _: fn(StageOptions, Reach) -> StageOptions = StageOptions::reach;
    let _: fn(StageOptions, S) -> StageOptions = StageOptions::id;
    let _: fn(StageOptions, Existing) -> StageOptions = StageOptions::existing;
    let _: fn(StageOptions, S) -> StageOptions = StageOptions::exclude;
    let _: fn(StageOptions, S) -> StageOptions = StageOptions::include;
    let _: fn(StageOptions, u32) -> StageOptions = StageOptions::depth;
    let _: fn(StageOptions, Duration) -> StageOptions = StageOptions::lock_timeout;
    let _: fn(StageOptions, Duration) -> StageOptions = StageOptions::idle_timeout;
    let _: fn(StageOptions) -> StageOptions = StageOptions::no_git;
}

fn reach<P: Into<PathBuf>, S: Into<String>, Words: IntoIterator<Item: Into<String>>, T: Transport>() {
    let _: fn() -> Reach = Reach::new;
    let _: fn(Reach, P) -> Reach = Reach::path;
    let _: fn(Reach, CommandTransport) -> Reach = Reach::command;
    let _: fn(Reach, T) -> Reach = Reach::transport;
    let _: fn(Reach, Words) -> Reach = Reach::exec_via;
    let _: fn(Words) -> CommandTransport = CommandTransport::new;
    let _: fn(S, Words) -> CommandTransport = CommandTransport::ssh;
}

fn exec_options<Words: IntoIterator<Item: Into<OsString>>, Stream: Into<OwnedFd>>() {
    let _: fn(Words) -> ExecOptions = ExecOptions::new;
    let _: fn(ExecOptions, Duration) -> ExecOptions = ExecOptions::timeout;
    let _: fn(ExecOptions, Cancel) -> ExecOptions = ExecOptions::interrupt;
    let _: fn(ExecOptions, Stream) -> ExecOptions = ExecOptions::stdin;
    let _: fn(ExecOptions, Stream) -> ExecOptions = ExecOptions::stdout;
    let _: fn(ExecOptions, Stream) -> ExecOptions = ExecOptions::stderr;
    let _: fn(ExecOptions) -> ExecOptions = ExecOptions::keep_sandbox;
}

fn restore_options<File: AsRef<Path>, P: Into<PathBuf>, S: Into<String>, Delays: IntoIterator<Item = Duration>>() {
    let _: fn() -> RestoreOptions = RestoreOptions::new;
    let _: fn(RestoreOptions, Policy) -> RestoreOptions = RestoreOptions::on_conflict;
    let _: fn(RestoreOptions, Delays) -> RestoreOptions = RestoreOptions::retry_delays;
    let _: fn(RestoreOptions, Duration) -> RestoreOptions = RestoreOptions::lock_timeout;
    let _: fn(RestoreOptions, Duration) -> RestoreOptions = RestoreOptions::idle_timeout;
    let _: fn(RestoreOptions) -> RestoreOptions = RestoreOptions::review;
    let _: fn(RestoreOptions) -> RestoreOptions = RestoreOptions::dry_run;
    let _: fn(RestoreOptions) -> RestoreOptions = RestoreOptions::assume_stopped;
    let _: fn(RestoreOptions, OutsideLinks) -> RestoreOptions = RestoreOptions::outside_links;
    let _: fn(RestoreOptions, File) -> RestoreOptions = RestoreOptions::archive;
    let _: fn(RestoreOptions) -> RestoreOptions = RestoreOptions::archive_complete;
    let _: fn(RestoreOptions, P) -> RestoreOptions = RestoreOptions::archive_root;
    let _: fn(RestoreOptions, File) -> RestoreOptions = RestoreOptions::bundle;
    let _: fn(RestoreOptions, Limit, u64) -> RestoreOptions = RestoreOptions::limit;
    let _: fn(RestoreOptions, File) -> RestoreOptions = RestoreOptions::events_file;
    let _: fn(RestoreOptions, Side, P) -> RestoreOptions = RestoreOptions::take;
    let _: fn(RestoreOptions, P) -> RestoreOptions = RestoreOptions::skip;
    let _: fn(RestoreOptions, WorkSource) -> RestoreOptions = RestoreOptions::from;
    let _: fn(RestoreOptions, HookKind, S) -> RestoreOptions = RestoreOptions::shell_hook;
    let _: fn(&RestoreOptions) -> Result<()> = RestoreOptions::check;
}

fn hook<F, Hook>()
where
    F: Future<Output = Result<(), HookError>> + Send + 'static,
    Hook: Fn(HookContext) -> F + Send + Sync + 'static,
{
    let _: fn(RestoreOptions, HookKind, Hook) -> RestoreOptions = RestoreOptions::hook::<F>;
}

fn small_types() {
    let _: fn() -> Cancel = Cancel::new;
    let _: fn(&Cancel) = Cancel::cancel;
    let _: fn(&Error) -> Code = Error::code;
    let _: fn(&Error) -> Reason = Error::reason;
    let _: fn(&Error) -> Option<Step> = Error::step;
    let _: fn(&Error) -> Option<&Report> = Error::report;
    let _: fn(Code) -> u8 = Code::exit_status;
    let _: fn(Code) -> bool = Code::is_retryable;
    let _: fn(State) -> bool = State::is_finished;
    let _: fn(&WorkspacePath) -> PathBuf = WorkspacePath::to_path_buf;
}

fn limits() -> impl Iterator<Item = Limit> + super::Plain {
    Limit::all()
}

fn faults<T: Transport, Folder: AsRef<Path>>() {
    let _: fn(T) -> Faulty<T> = Faulty::new;
    let _: fn(Faulty<T>, u32, Fault) -> Faulty<T> = Faulty::on_attempt;
    let _: fn(Folder) -> io::Result<LockHolder> = LockHolder::hold;
}
