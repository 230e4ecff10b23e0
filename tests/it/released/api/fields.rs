//! The public fields and the variants that hold data, with their exact types.

use std::marker::PhantomData;
use std::path::PathBuf;

use copyback::testing::Fault;
use copyback::*;
use tokio::io::{AsyncRead, AsyncWrite};

/// Compiles if the struct or variant has these fields, with these types.
macro_rules! fields {
    ($owner:ident $(::$variant:ident)? { $($field:ident: $type:ty),* $(,)? }) => {
        const _: fn(&mut $owner) = |value| {
            #[allow(irrefutable_let_patterns)]
            if let $owner $(::$variant)? { $($field,)* .. } = value {
                $(
                    let found = super::type_of($field);
                    let _: PhantomData<&mut $type> = found;
                )*
            }
        };
    };
}

fields! { Attempt { code: Option<Code>, step: Option<Step>, temp: String, imported_ref: Option<String> } }
fields! { Call {
    script: String,
    input: Box<dyn AsyncRead + Send + Unpin>,
    output: Box<dyn AsyncWrite + Send + Unpin>,
    errors: Box<dyn AsyncWrite + Send + Unpin>,
    purpose: Purpose,
    attempt: u32,
} }
fields! { CommandOutcome { ending: CommandEnding, exit: Option<i32> } }
fields! { Conflict { path: WorkspacePath, kind: ConflictKind, resolution: Option<Policy> } }
fields! { Diff { patch: Vec<u8>, files: Vec<FileStat>, report: Report } }
fields! { FileChange { path: WorkspacePath, action: Action } }
fields! { FileStat { path: WorkspacePath, added: Option<usize>, removed: Option<usize> } }
fields! { HistoryRow {
    kind: HistoryKind,
    at: u64,
    turn: u32,
    generation: u32,
    code: Option<Code>,
    note: Option<String>,
} }
fields! { HookContext { run: String, workspace: PathBuf } }
fields! { HookOutcome { hook: HookKind, ok: bool, error: Option<String> } }
fields! { Notice { tone: Tone, title: String, body: String, next: Vec<Suggestion>, details: String } }
fields! { RefChange {
    repository: String,
    name: String,
    action: RefAction,
    old: Option<String>,
    new: Option<String>,
    kept_as: Option<String>,
} }
fields! { Report {
    schema: u32,
    run: String,
    state: State,
    code: Option<Code>,
    reason: Option<Reason>,
    message: Option<String>,
    turn: u32,
    generation: u32,
    host_written: bool,
    workspace_effect: Effect,
    dry_run: bool,
    attempts: Vec<Attempt>,
    changes: Vec<FileChange>,
    conflicts: Vec<Conflict>,
    skipped: Vec<Skipped>,
    refs: Vec<RefChange>,
    commits: u64,
    command: Option<CommandOutcome>,
    hooks: Vec<HookOutcome>,
    warnings: Vec<Warning>,
    bytes_received: u64,
    notice: Option<Notice>,
    workspace: String,
    sandbox: Option<String>,
    history: Vec<HistoryRow>,
} }
fields! { Skipped { path: WorkspacePath, reason: SkipReason } }
fields! { Suggestion { purpose: String, command: String } }
fields! { Sweep { runs: Vec<Report>, errors: Vec<(String, Error)> } }
fields! { Warning { kind: WarningKind, message: String } }

fields! { Event::AttemptStarted { attempt: u32 } }
fields! { Event::RetryScheduled { attempt: u32, code: Code, reason: Reason, step: Option<Step>, delay_ms: u64 } }
fields! { Event::WaitingForLock { timeout_ms: u64 } }
fields! { Event::Progress { phase: Phase, bytes: u64, total: u64 } }
fields! { Event::HookFinished { hook: HookKind, ok: bool } }
fields! { Event::Diagnostic { step: Option<Step>, code: Code, reason: Reason } }
fields! { Event::Finished { state: State, code: Option<Code> } }

const _: fn(Notice) -> Event = Event::Notice;
const _: fn(i32) -> Ending = Ending::Exited;
const _: Ending = Ending::Lost;
const _: fn(usize) -> Fault = Fault::DropAfter;
const _: [Fault; 3] = [Fault::Drop, Fault::Corrupt, Fault::Stall];
