//! `run.json`. JSON names its fields, so one set of types reads every version: a field that version 1 lacks is an
//! `Option` or has `#[serde(default)]`, and [`upgrade_from_1`] sets those for which the default is wrong.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::choices::{Existing, HistoryStyle, OnFailure, OutsideLinks, Policy};
use crate::code::{Code, Reason, Step};
use crate::error::Result;
use crate::limits::{Limit, Limits};
use crate::report::{
    Attempt, CommandOutcome, Conflict, Effect, FileChange, HistoryKind, HistoryRow, HookKind, HookOutcome,
    RecentNotices, RefChange, Skipped, Staging, State, Warning,
};
use crate::store::codec::{damaged, newer};
use crate::store::{self, RunId, RunRecord, StoredPath};
use crate::tree::stored::{Load, Save, current_types, stored_as, stored_unchanged};

const VERSION: u32 = 2;

pub(crate) fn encode(record: &RunRecord) -> serde_json::Result<Vec<u8>> {
    serde_json::to_vec_pretty(&Run::save(record))
}

/// Reads the `bytes` of the file at `path`.
pub(crate) fn decode(bytes: &[u8], path: &Path) -> Result<RunRecord> {
    let record = match serde_json::from_slice::<Run>(bytes) {
        Ok(run) if run.format == 1 => run.load().map(upgrade_from_1),
        Ok(run) if run.format == VERSION => run.load(),
        _ if is_newer(bytes) => return Err(newer(path)),
        _ => None,
    };
    record.ok_or_else(|| damaged(path))
}

fn is_newer(bytes: &[u8]) -> bool {
    #[derive(Deserialize)]
    struct Header {
        format: u32,
    }
    serde_json::from_slice(bytes).is_ok_and(|header: Header| header.format > VERSION)
}

/// Works out what version 1 did not record.
fn upgrade_from_1(mut record: RunRecord) -> RunRecord {
    if looks_generated(record.id.as_str()) {
        record.id_origin = store::IdOrigin::Generated;
    }
    if record.scope.history == store::History::Depth(20) {
        record.scope.history = store::History::Recent;
    }
    for apply in &mut record.applies {
        apply.wrote = true;
    }
    if let Some(store::Mark { intent: store::Intent::Restore { apply: Some(apply), .. }, .. }) = &mut record.mark {
        apply.wrote = true;
    }
    if may_have_been_replayed(&record.history) {
        // These two may have come from a repair, and must not decide a later turn.
        let settings = store::Settings { on_conflict: None, outside_links: None, ..record.settings.clone() };
        record.settings_before_replay = Some(settings);
    }
    record
}

/// Whether `id` has the shape of the ids that version 1 made up.
fn looks_generated(id: &str) -> bool {
    id.len() == 6 && id.chars().all(|letter| "0123456789abcdefghjkmnpqrstvwxyz".contains(letter))
}

fn may_have_been_replayed(history: &[HistoryRow]) -> bool {
    let mut this_turn = history.iter().rev().take_while(|row| row.kind != HistoryKind::Turn);
    this_turn.any(|row| matches!(row.kind, HistoryKind::Held | HistoryKind::Review | HistoryKind::Undone))
}

current_types! {
    struct Run for RunRecord {
        [format: u32 = VERSION]
        id: String,
        #[serde(default)]
        id_origin: IdOrigin,
        workspace: JsonPath,
        workspace_identity: Option<WorkspaceIdentity>,
        scope: Scope,
        sandbox: Sandbox,
        state: State,
        turn: u32,
        generation: u32,
        baseline: Option<u64>,
        invocation: Option<Invocation>,
        collected: Option<HookOutcome>,
        #[serde(default)]
        defaults: Settings,
        settings: Settings,
        settings_before_replay: Option<Settings>,
        outcome: Outcome,
        result: Option<ResultRef>,
        earlier_results: Vec<ResultRef>,
        accepted: bool,
        #[serde(default)]
        owes_review: bool,
        revised_for: Option<String>,
        #[serde(default)]
        revised_skip: Vec<JsonPath>,
        #[serde(default)]
        is_half_revised: bool,
        mark: Option<Mark>,
        abandoned_apply: Option<String>,
        #[serde(default)]
        kept_files: Vec<JsonPath>,
        failures: Vec<Code>,
        applies: Vec<ApplyRef>,
        pinned: Vec<JsonPath>,
        #[serde(default)]
        recent_notices: Vec<(u64, u64)>,
        history: Vec<HistoryRow>,
    }
    #[derive(Default)]
    #[serde(rename_all = "snake_case")]
    enum IdOrigin for store::IdOrigin {
        #[default]
        Chosen,
        Generated,
    }
    struct Scope for store::Scope {
        base: Option<String>,
        followed: Option<String>,
        exclude: Vec<String>,
        include: Vec<String>,
        #[serde(default)]
        unignore: Vec<String>,
        subfolder: Option<JsonPath>,
        history: History,
        existing: Existing,
        #[serde(default)]
        is_single_use: bool,
        #[serde(default)]
        copy_in: Vec<String>,
        setup: Option<String>,
        #[serde(default)]
        variables: BTreeMap<String, ValueSource>,
        isolation: Option<Isolation>,
    }
    #[serde(rename_all = "snake_case")]
    enum ValueSource for store::ValueSource {
        Inherited,
        Given,
        Config(profile: Option<String>),
    }
    struct Isolation for store::Isolation {
        writable: Vec<JsonPath>,
        is_offline: bool,
    }
    #[serde(rename_all = "snake_case")]
    enum History for store::History {
        None,
        Recent,
        Depth(commits: u32),
    }
    struct Sandbox for store::SandboxRecord {
        route: Route,
        #[serde(default)]
        abilities: Option<Abilities>,
        exec_via: Option<Vec<String>>,
        path: JsonPath,
        token: String,
        identity: String,
        claim: Option<Claim>,
        remains: Option<Claim>,
        #[serde(default)]
        is_unconfirmed: bool,
        #[serde(default)]
        is_imported: bool,
        #[serde(default)]
        is_taken: bool,
        has_lfs: bool,
        #[serde(default)]
        has_gzip: bool,
        #[serde(default)]
        git_version: String,
    }
    struct Abilities for store::Abilities {
        input: Carries,
        output: Carries,
        closes_input: bool,
        #[serde(default)]
        unpacks: bool,
    }
    #[serde(rename_all = "snake_case")]
    enum Carries for store::Carries {
        Bytes,
        Text,
    }
    struct WorkspaceIdentity for store::WorkspaceIdentity {
        folder: String,
        git: Option<String>,
    }
    #[serde(rename_all = "snake_case")]
    enum Route for store::Route {
        Local,
        Via(command: Vec<String>),
        Ssh { host: String, options: Vec<String> },
        Custom,
    }
    #[serde(rename_all = "snake_case")]
    enum Claim for store::Claim {
        Folder,
        Contents,
        StagedPaths,
        Marker,
    }
    struct Invocation for store::Invocation {
        token: String,
        starter: Starter,
        #[serde(default)]
        words: Vec<String>,
        receipt: Option<CommandOutcome>,
    }
    #[serde(rename_all = "snake_case")]
    enum Starter for store::Starter {
        Copyback,
        Caller,
    }
    #[derive(Default)]
    #[serde(default)]
    struct Settings for store::Settings {
        on_conflict: Option<Policy>,
        retry_delays: Option<Vec<Duration>>,
        lock_timeout: Option<Duration>,
        idle_timeout: Option<Duration>,
        review: Option<bool>,
        outside_links: Option<OutsideLinks>,
        download: Download,
        limits: BTreeMap<Limit, u64>,
        hooks: BTreeMap<HookKind, Hook>,
        take: Vec<(JsonPath, Policy)>,
        skip: Vec<JsonPath>,
        only: Vec<JsonPath>,
        events: Option<JsonPath>,
        branch: Option<String>,
        message: Option<String>,
        history: Option<HistoryStyle>,
        on_failure: Option<OnFailure>,
    }
    #[derive(Default)]
    #[serde(default)]
    struct Download for store::Download {
        archive: Option<JsonPath>,
        complete: bool,
        root: Option<JsonPath>,
        bundle: Option<JsonPath>,
    }
    #[serde(rename_all = "snake_case")]
    enum Hook for store::StoredHook {
        Shell(command: String),
        Function,
    }
    #[derive(Default)]
    #[serde(default)]
    struct Outcome for store::Outcome {
        failure: Option<Failure>,
        host_written: bool,
        effect: Effect,
        attempts: Vec<Attempt>,
        summary: Summary,
        hooks: Vec<HookOutcome>,
        bytes_received: u64,
    }
    struct Failure for store::Failure {
        code: Code,
        reason: Reason,
        step: Option<Step>,
        message: String,
    }
    #[derive(Default)]
    #[serde(default)]
    struct Summary for store::Summary {
        changes: Vec<FileChange>,
        conflicts: Vec<Conflict>,
        skipped: Vec<Skipped>,
        refs: Vec<RefChange>,
        commits: u64,
        warnings: Vec<Warning>,
        staging: Option<Staging>,
    }
    struct ResultRef for store::ResultRef {
        name: String,
        baseline: u64,
        files: u64,
        commits: u64,
        #[serde(default)]
        history_rows: u64,
    }
    struct ApplyRef for store::ApplyRef {
        name: String,
        result: ResultRef,
        refreshed_since: bool,
        overrode: bool,
        #[serde(default)]
        wrote: bool,
        #[serde(default)]
        withheld: bool,
        at: u64,
    }
    struct Mark for store::Mark {
        apply: String,
        intent: Intent,
    }
    #[serde(rename_all = "snake_case")]
    enum Intent for store::Intent {
        Restore { baseline: u64, apply: Option<ApplyRef>, superseded: Option<Vec<String>> },
        Undo,
    }
}

stored_unchanged!(Code, Effect, Existing, HistoryStyle, OnFailure, OutsideLinks, Policy, Reason, State, Step);
stored_unchanged!(Attempt, CommandOutcome, Conflict, FileChange, HistoryRow, HookOutcome, RefChange, Skipped, Warning);
stored_unchanged!(Staging);

/// A path as text where it is UTF-8, else as its bytes.
#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum JsonPath {
    Text(String),
    Bytes(Vec<u8>),
}

stored_as! {
    store::Superseded as Option<Vec<String>> {
        save: |superseded| Some(superseded.0.clone()),
        load: |names| Some(store::Superseded(names.unwrap_or_default())),
    }
    StoredPath as JsonPath {
        save: |path| match path.to_str() {
            Some(text) => JsonPath::Text(text.into()),
            None => JsonPath::Bytes(path.as_os_str().as_bytes().into()),
        },
        load: |path| match path {
            JsonPath::Text(text) => Some(StoredPath(text.into())),
            JsonPath::Bytes(bytes) => Some(StoredPath(OsString::from_vec(bytes).into())),
        },
    }
    RunId as String {
        save: |id| id.to_string(),
        load: |name| RunId::new(&name).ok(),
    }
    RecentNotices as Vec<(u64, u64)> {
        save: |notices| notices.0.clone(),
        load: |rows| Some(RecentNotices(rows)),
    }
    Limits as BTreeMap<Limit, u64> {
        save: |limits| Limit::all().filter_map(|limit| Some((limit, limits.chosen(limit)?))).collect(),
        load: |chosen| {
            let mut limits = Limits::default();
            for (limit, value) in chosen {
                limits.set(limit, value);
            }
            Some(limits)
        },
    }
}
