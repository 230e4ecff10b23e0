//! Each method as calls to the library.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io;
use std::num::NonZeroU32;
use std::os::fd::{AsFd, OwnedFd};
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use copyback::testing::{Fault, LockHolder};
use copyback::{
    Cancel, Engine, ExecOptions, HookKind, LogDetail, Reach, RestoreOptions, Run, StageOptions, State, Sweep,
};
use serde_json::{Value, json};

use super::callbacks::{Callbacks, ProviderTurns};
use super::params::{Params, Refusal};
use super::peer::Peer;
use crate::commands::forced;
use crate::flags::{With, limit, text};
use crate::output::log_json;

const PROTOCOL: u32 = 1;
/// The options of `stage` that say where the sandbox is.
const REACH: [&str; 5] = ["sandbox", "via", "exec_via", "ssh", "ssh_option"];

type Outcome = Result<Value, Refusal>;

/// What outlasts a call.
#[derive(Clone, Default)]
pub(super) struct Shared {
    turns: ProviderTurns,
    locks: Arc<Mutex<HashMap<u64, LockHolder>>>,
    last_lock: Arc<AtomicU64>,
}

pub(super) struct Call {
    pub(super) id: Value,
    pub(super) engine: Engine,
    pub(super) cancel: Cancel,
    pub(super) peer: Peer,
    pub(super) shared: Shared,
}

/// A call, with the params that any method takes.
struct CallContext {
    engine: Engine,
    client: Callbacks,
    cancel: Cancel,
    shared: Shared,
    reach: Reach,
    provider: Option<Value>,
    hooks: Vec<HookKind>,
    /// By attempt, from 1.
    faults: BTreeMap<NonZeroU32, Fault>,
    env: Vec<String>,
}

impl Call {
    pub(super) async fn perform(self, method: &str, params: Value) -> Outcome {
        let mut params = Params::new("params", params)?;
        let client = Callbacks { peer: self.peer, call: self.id };
        let context = CallContext {
            engine: self.engine.when(params.or_default("events")?, |engine| client.add_listener(engine)),
            client,
            cancel: self.cancel,
            shared: self.shared,
            reach: params.or_default("reach")?,
            provider: params.optional("provider")?,
            hooks: params.or_default("hooks")?,
            faults: params.or_default("faults")?,
            env: params.settings("env")?,
        };
        context.dispatch(method, params).await
    }
}

fn swept(sweep: Sweep) -> Value {
    let describe = |(run, error): (String, copyback::Error)| json!({ "run": run, "code": error.code(), "reason": error.reason(), "message": error.to_string() });
    let mut answer = json!({ "runs": sweep.runs, "errors": Vec::from_iter(sweep.errors.into_iter().map(describe)) });
    if sweep.spares > 0 {
        answer["spares"] = sweep.spares.into();
    }
    answer
}

/// The command. It never gets our own standard input and output, which carry the messages.
fn command(params: &mut Params) -> Result<ExecOptions, Refusal> {
    let command: ExecOptions = params.required("command")?;
    let input = params.optional("stdin")?.unwrap_or(PathBuf::from("/dev/null"));
    let input = File::open(input).map_err(|error| Refusal::bad("stdin", error))?;
    Ok(command.stdin(input).stdout(output(params, "stdout")?).stderr(output(params, "stderr")?))
}

fn output(params: &mut Params, name: &str) -> Result<OwnedFd, Refusal> {
    let opened = match params.optional::<PathBuf>(name)? {
        // Both streams may name one file.
        Some(path) => File::create(&path).and_then(|_| File::options().append(true).open(path)).map(OwnedFd::from),
        None => io::stderr().as_fd().try_clone_to_owned(),
    };
    opened.map_err(|error| Refusal::bad(name, error))
}

impl CallContext {
    async fn dispatch(&self, method: &str, mut params: Params) -> Outcome {
        match method {
            "hello" => {
                let home = self.engine.home().to_string_lossy();
                Ok(json!({ "protocol": PROTOCOL, "version": env!("CARGO_PKG_VERSION"), "home": home }))
            }
            "stage" => self.stage(params).await,
            "trust" => {
                let workspace: PathBuf = params.required("workspace")?;
                params.finish()?;
                Ok(json!(self.engine.trust(workspace).await?))
            }
            "find" => {
                let name: String = params.required("name")?;
                params.finish()?;
                Ok(json!({ "run": self.engine.run(&name)?.id() }))
            }
            "status" => Ok(json!(self.run(params)?.status().await?)),
            "stop" => Ok(json!(self.run(params)?.stop().await?)),
            "undo" => Ok(json!(self.run(params)?.undo().await?)),
            "revise" => Ok(json!(self.run_to_fill(params)?.revise().await?)),
            "begin" => Ok(json!({ "token": self.run(params)?.begin().await? })),
            "stopped" => {
                let token: String = params.required("token")?;
                let exit = params.required("exit")?;
                Ok(json!(self.run(params)?.stopped(&token, exit).await?))
            }
            "exec" => {
                let command = command(&mut params)?;
                Ok(json!(self.run(params)?.exec(command).await?))
            }
            "run" => {
                let options = self.restoring(&mut params)?;
                let command = command(&mut params)?;
                Ok(json!(self.run(params)?.settle(command, options).await?))
            }
            "restore" => {
                let options = self.restoring(&mut params)?;
                Ok(json!(self.run(params)?.restore(options).await?))
            }
            "accept" => {
                let options = self.restoring(&mut params)?;
                Ok(json!(self.run(params)?.accept(options).await?))
            }
            "repair" => {
                let options = self.restoring(&mut params)?;
                Ok(json!(self.run(params)?.repair(options).await?))
            }
            "resolve" => {
                let note: String = params.required("note")?;
                Ok(json!(self.run(params)?.resolve(note).await?))
            }
            "diff" => self.diff(params).await,
            "log" => {
                let detail = if params.or_default("patches")? { LogDetail::Patches } else { LogDetail::Messages };
                let options = self.restoring(&mut params)?;
                Ok(log_json(&self.run(params)?.log(options, detail).await?, detail))
            }
            "refresh" => self.refresh(params).await,
            "discard" => self.discard(params).await,
            "export" => {
                let file: PathBuf = params.required("file")?;
                Ok(json!(self.run(params)?.export(file).await?))
            }
            "import" => self.import(params).await,
            "runs" => self.runs(params).await,
            "recover" => self.recover(params).await,
            "gc" => self.gc(params).await,
            "rescued" => self.rescued(params).await,
            "hold_lock" => self.hold_lock(params).await,
            "release_lock" => {
                let lock: u64 = params.required("lock")?;
                self.shared.locks.lock().unwrap_or_else(PoisonError::into_inner).remove(&lock);
                Ok(Value::Null)
            }
            _ => Err(Refusal::UnknownMethod(method.into())),
        }
    }

    /// Adds the call's provider and faults to `reach`.
    fn complete(&self, reach: Reach) -> Result<Reach, Refusal> {
        let provider = self.provider.clone().map(|spec| self.client.provider(spec, &self.shared.turns)).transpose()?;
        let faults = self.faults.iter().map(|(attempt, fault)| (attempt.get(), *fault));
        Ok(reach.with(provider, Reach::transport).with(faults, |reach, (attempt, fault)| reach.fault(attempt, fault)))
    }

    /// The run that the last of the params names.
    fn run(&self, mut params: Params) -> Result<Run, Refusal> {
        let id: String = params.required("run")?;
        params.finish()?;
        Ok(self.engine.run_by_id(&id)?.reach(self.complete(self.reach.clone())?).with(&self.env, Run::with_env))
    }

    fn with_hooks(&self, options: RestoreOptions) -> RestoreOptions {
        options.with(&self.hooks, |options, kind| self.client.add_hook(options, *kind))
    }

    fn restoring(&self, params: &mut Params) -> Result<RestoreOptions, Refusal> {
        Ok(self.with_hooks(params.or_default("options")?))
    }

    /// The engine, limited to the workspace that the last of the params may name.
    fn sweeping(&self, mut params: Params) -> Result<Engine, Refusal> {
        let workspace: Option<PathBuf> = params.optional("workspace")?;
        params.finish()?;
        Ok(self.engine.clone().with(workspace, Engine::only_workspace))
    }

    /// As [`Self::sweeping`], with the providers that the params give for its runs.
    fn reaching_all(&self, mut params: Params) -> Result<Engine, Refusal> {
        let mut providers = HashMap::new();
        for (run, spec) in params.or_default::<HashMap<String, Value>>("providers")? {
            providers.insert(run, self.client.provider(spec, &self.shared.turns)?);
        }
        Ok(self.sweeping(params)?.with_transports(move |run| providers.get(run).cloned()))
    }

    async fn stage(&self, mut params: Params) -> Outcome {
        let mut given = params.nested("options")?;
        params.finish()?;
        let reach = given.split_off(&REACH);
        if self.provider.is_some() && ["via", "ssh"].into_iter().any(|name| reach.has(name)) {
            return Err(Refusal::BadParams("a provider excludes `via` and `ssh`; give one".into()));
        }
        let reach = self.complete(reach.parse("options")?)?;
        let options: StageOptions = given.parse("options")?;
        let options = options
            .reach(reach)
            .with(&self.env, StageOptions::env)
            .when(!self.hooks.is_empty(), |options| options.restoring(self.with_hooks(RestoreOptions::new())));
        Ok(json!(self.engine.stage(options).await?.staged()))
    }

    async fn diff(&self, mut params: Params) -> Outcome {
        let options = self.restoring(&mut params)?;
        let other: Option<String> = params.optional("other")?;
        let patch: Option<PathBuf> = params.optional("patch")?;
        let run = self.run(params)?;
        let diff = match other {
            Some(other) => run.compare(&self.engine.run_by_id(&other)?, options).await?,
            None => run.diff(options).await?,
        };
        if let Some(file) = patch {
            tokio::fs::write(file, &diff.patch).await.map_err(|error| Refusal::bad("patch", error))?;
        }
        Ok(json!({ "files": diff.files, "report": diff.report }))
    }

    async fn refresh(&self, mut params: Params) -> Outcome {
        let is_fresh = params.or_default("fresh")?;
        let work = forced(params.or_default("force")?);
        let run = self.run_to_fill(params)?;
        Ok(json!(if is_fresh { run.reset(work).await? } else { run.refresh(work).await? }))
    }

    /// The run, with the `options` of a call that sends files to its sandbox.
    fn run_to_fill(&self, mut params: Params) -> Result<Run, Refusal> {
        let mut options = params.nested("options")?;
        let run = self.run(params)?;
        let run = run.with(options.duration("deadline")?, Run::with_deadline);
        let run = run.with(options.optional::<PathBuf>("events")?, Run::with_events_file);
        let run = run.with(options.delays("retry_delays")?, Run::with_retry_delays);
        options.finish()?;
        Ok(run)
    }

    async fn discard(&self, mut params: Params) -> Outcome {
        let is_forced = params.or_default("force")?;
        let exported: Option<PathBuf> = params.optional("exported")?;
        let run = self.run(params)?;
        match exported {
            Some(_) if is_forced => {
                Err(Refusal::BadParams("`exported` and `force` exclude each other; give one".into()))
            }
            Some(file) => Ok(json!(run.discard_exported(file).await?)),
            None => Ok(json!(run.discard(forced(is_forced)).await?)),
        }
    }

    async fn import(&self, mut params: Params) -> Outcome {
        let file: PathBuf = params.required("file")?;
        let workspace: Option<PathBuf> = params.optional("workspace")?;
        let mut limits = Vec::new();
        for (name, size) in params.or_default::<BTreeMap<String, Value>>("limit")? {
            let size = text(size);
            limits.push(limit(&format!("{name}={size}")).map_err(|why| Refusal::bad("limit", why))?);
        }
        params.finish()?;
        Ok(json!(self.engine.import_with_limits(file, workspace.as_deref(), limits).await?))
    }

    async fn runs(&self, mut params: Params) -> Outcome {
        let states: Option<Vec<State>> = params.optional("states")?;
        let limit = params.optional("limit")?;
        let engine = self.sweeping(params)?.with(states, Engine::only_states).with(limit, Engine::newest);
        Ok(swept(engine.runs().await?))
    }

    async fn recover(&self, mut params: Params) -> Outcome {
        let options = self.restoring(&mut params)?;
        Ok(swept(self.reaching_all(params)?.recover(options).await?))
    }

    async fn gc(&self, mut params: Params) -> Outcome {
        let retention = params.duration("older_than")?.unwrap_or(Engine::RETENTION);
        let work = forced(params.or_default("force")?);
        let is_dry_run = params.or_default("dry_run")?;
        let engine = self.reaching_all(params)?;
        Ok(swept(if is_dry_run {
            engine.gc_dry_run(retention, work).await?
        } else {
            engine.gc(retention, work).await?
        }))
    }

    async fn rescued(&self, mut params: Params) -> Outcome {
        let Some(id) = params.optional::<String>("run")? else {
            return Ok(json!({ "rescued": self.sweeping(params)?.rescued().await? }));
        };
        let folder: PathBuf = params.required("to")?;
        Ok(json!({ "rescued": [self.sweeping(params)?.write_rescued(&id, folder).await?] }))
    }

    async fn hold_lock(&self, mut params: Params) -> Outcome {
        let workspace: PathBuf = params.required("workspace")?;
        params.finish()?;
        let holder = tokio::select! {
            held = tokio::task::spawn_blocking(|| LockHolder::hold(workspace)) => held.map_err(Refusal::Broken)?,
            () = self.cancel.cancelled() => return Err(Refusal::Cancelled),
        };
        let holder = holder.map_err(|error| Refusal::bad("workspace", error))?;
        let lock = self.shared.last_lock.fetch_add(1, Ordering::Relaxed) + 1;
        self.shared.locks.lock().unwrap_or_else(PoisonError::into_inner).insert(lock, holder);
        Ok(json!({ "lock": lock }))
    }
}
