//! What a runtime builds on: testing its transport, errors with their causes, cancellation, and options from JSON.

use std::error::Error as _;
use std::io::{self, ErrorKind};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use copyback::{
    Call, Cancel, CommandTransport, Ending, Engine, Error, ExecOptions, Existing, HookKind, Limit, Policy, Purpose,
    Reach, Reason, RestoreOptions, Side, StageOptions, Transport, Unrestored,
};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;

use crate::support::{Way, World};

#[tokio::test]
async fn a_transport_can_be_tested_with_a_call_of_ones_own() {
    let mut call = Call::new("cat; printf oops >&2; exit 3", Purpose::Export);
    call.input = Box::new(&b"\xff\0"[..]);
    let output = call.capture_output();
    let errors = call.capture_errors();
    assert_eq!(CommandTransport::new(["env"]).run(call).await.unwrap(), Ending::Exited(3));
    assert_eq!(output(), b"\xff\0");
    assert_eq!(errors(), b"oops");
}

#[tokio::test]
async fn a_cancellation_can_be_queried_and_awaited() {
    let cancel = Cancel::new();
    let clone = cancel.clone();
    let waiter = tokio::spawn(async move { clone.cancelled().await });
    tokio::task::yield_now().await;
    assert!(!cancel.is_cancelled() && !waiter.is_finished());
    cancel.cancel();
    waiter.await.unwrap();
    assert!(cancel.is_cancelled());
}

#[tokio::test]
async fn an_error_keeps_the_failure_behind_it() {
    let world = World::new(Way::Local);
    world.touch("file");
    let staging = async { Engine::at(world.path("file/state"))?.stage(world.stage_options()).await };
    let error = staging.await.unwrap_err();
    let copy = error.clone();
    let source = copy.source().unwrap().downcast_ref::<io::Error>().unwrap();
    assert_eq!(source.kind(), ErrorKind::NotADirectory);
    assert!(error.to_string().contains(&source.to_string()));
}

#[derive(Debug, thiserror::Error)]
#[error("the quota is used up")]
struct Quota;

#[derive(Clone, Copy, Debug)]
enum Moment {
    Before,
    During,
    After,
    /// Before any output, which stays open.
    Leaking,
}

/// A transport that fails as it is told to.
#[derive(Default)]
struct Failing {
    plan: Mutex<Option<(Purpose, Moment, ErrorKind)>>,
    leaked: Mutex<Vec<Call>>,
}

impl Transport for Failing {
    async fn run(&self, mut call: Call) -> io::Result<Ending> {
        let shell = CommandTransport::new(["env"]);
        let plan = *self.plan.lock().unwrap();
        let Some((_, moment, kind)) = plan.filter(|plan| plan.0 == call.purpose) else {
            return shell.run(call).await;
        };
        match moment {
            Moment::Before => {}
            Moment::Leaking => self.leaked.lock().unwrap().push(call),
            Moment::After => _ = shell.run(call).await?,
            Moment::During => {
                let mut output = std::mem::replace(&mut call.output, Box::new(tokio::io::sink()));
                let reply = call.capture_output();
                shell.run(call).await?;
                output.write_all(&reply()[..reply().len() / 2]).await?;
            }
        }
        Err(io::Error::new(kind, Quota))
    }
}

#[track_caller]
fn assert_blames_the_quota(error: &Error, reason: Reason) {
    assert!(error.to_string().starts_with("the transport failed: the quota is used up"), "{error}");
    assert_eq!(error.reason(), reason);
    let source = error.source().unwrap().downcast_ref::<io::Error>().unwrap();
    assert!(source.get_ref().unwrap().is::<Quota>());
}

#[tokio::test]
async fn a_whole_reply_counts_though_its_transport_fails_afterwards() {
    let world = World::new(Way::Shell);
    let transport = Arc::new(Failing::default());
    *transport.plan.lock().unwrap() = Some((Purpose::Export, Moment::After, ErrorKind::BrokenPipe));
    let reach = Reach::new().path(&world.sandbox).transport(transport);
    let run = world.engine().stage(StageOptions::new(&world.host).reach(reach)).await.unwrap();
    world.in_sandbox("fill a");
    assert_eq!(run.restore(RestoreOptions::new()).await.unwrap().changes.len(), 1);
}

#[tokio::test]
async fn the_error_of_a_commands_own_transport_reaches_the_report() {
    let world = World::new(Way::Shell);
    let transport = Arc::new(Failing::default());
    *transport.plan.lock().unwrap() = Some((Purpose::Command, Moment::Before, ErrorKind::Other));
    let reach = Reach::new().path(&world.sandbox).transport(transport);
    let run = world.engine().stage(StageOptions::new(&world.host).reach(reach)).await.unwrap();
    assert_blames_the_quota(&run.exec(ExecOptions::new(["true"])).await.unwrap_err(), Reason::NoReceipt);
}

#[tokio::test]
async fn a_transports_own_error_reaches_the_report() {
    for (moment, kind, reason) in [
        (Moment::Before, ErrorKind::ConnectionRefused, Reason::TransportUnavailable),
        (Moment::Leaking, ErrorKind::Other, Reason::TransferDropped),
        (Moment::During, ErrorKind::TimedOut, Reason::TransferStalled),
    ] {
        eprintln!("--- {moment:?}");
        let world = World::new(Way::Shell);
        world.on_host("fill a");
        let transport = Arc::new(Failing::default());
        let fail = |purpose: Option<Purpose>| *transport.plan.lock().unwrap() = purpose.map(|at| (at, moment, kind));
        let options = |id| {
            let reach = Reach::new().path(world.path(id)).transport(transport.clone());
            StageOptions::new(&world.host).id(id).reach(reach).retry_delays([])
        };

        fail(Some(Purpose::Stage));
        assert_blames_the_quota(&world.engine().stage(options("first")).await.unwrap_err(), reason);

        fail(None);
        let run = world.engine().stage(options("second")).await.unwrap();
        fail(Some(Purpose::Export));
        let error = run.restore(RestoreOptions::new().retry_delays([])).await.unwrap_err();
        assert_blames_the_quota(&error, reason);
        assert_eq!(error.report().unwrap().message, Some(error.to_string()));

        fail(None);
        let run = world.engine().stage(options("third")).await.unwrap();
        fail(Some(Purpose::Control));
        assert_blames_the_quota(&run.discard(Unrestored::Protect).await.unwrap_err(), reason);
    }
}

#[track_caller]
fn assert_reads_as<T: DeserializeOwned + std::fmt::Debug>(value: Value, built: &T) {
    assert_eq!(format!("{:?}", serde_json::from_value::<T>(value).unwrap()), format!("{built:?}"));
}

#[test]
fn options_deserialize_to_what_the_builders_make() {
    let restore = RestoreOptions::new()
        .on_conflict(Policy::Markers)
        .retry_delays([Duration::from_secs(1), Duration::from_secs(120)])
        .shell_hook(HookKind::BeforeApply, "make")
        .limit(Limit::TotalBytes, 2048)
        .take(Side::Host, "a")
        .review();
    let as_flags = json!({"on-conflict": "markers", "retry-delays": "1s,2m", "before-apply": "make",
        "limit": "total-bytes=2K", "take": "host:a", "review": true});
    let as_json = json!({"on_conflict": "markers", "retry_delays": ["1s", "2m"], "before_apply": "make",
        "limit": {"total_bytes": 2048}, "take": ["host:a"], "review": true, "dry_run": false, "bundle": null});
    assert_reads_as(as_flags, &restore);
    assert_reads_as(as_json, &restore);
    assert_reads_as(json!({"retry_delays": "none"}), &RestoreOptions::new().retry_delays([]));

    let reach = Reach::new().path("/w").command(CommandTransport::new(["env", "A=b c"]));
    assert_reads_as(json!({"sandbox": "/w", "via": "env 'A=b c'"}), &reach);
    let ssh = Reach::new().command(CommandTransport::ssh("box", ["Port=22"]));
    assert_reads_as(json!({"ssh": "box", "ssh_option": "Port=22"}), &ssh);

    let stage = StageOptions::new("app").reach(reach).existing(Existing::Keep).exclude("x").no_git();
    let value = json!({"workspace": "app", "sandbox": "/w", "via": ["env", "A=b c"], "existing": "keep",
        "exclude": ["x"], "no_git": true});
    assert_reads_as(value, &stage);

    let exec = ExecOptions::new(["make", "test"]).timeout(Duration::from_secs(30)).keep_sandbox();
    assert_reads_as(json!({"command": "make test", "timeout": "30s", "keep": true}), &exec);
}

#[test]
fn a_bad_option_is_named() {
    #[track_caller]
    fn refuses<T: DeserializeOwned + std::fmt::Debug>(value: Value, name: &str) {
        let message = serde_json::from_value::<T>(value).unwrap_err().to_string();
        assert!(message.contains(name), "{message}");
    }
    refuses::<RestoreOptions>(json!({"on_conflikt": "host"}), "unknown option `on_conflikt`");
    refuses::<RestoreOptions>(json!({"on-conflict": "mine"}), "`on-conflict`");
    refuses::<RestoreOptions>(json!({"idle_timeout": 30}), "`idle_timeout`: give a number and a unit");
    refuses::<RestoreOptions>(json!({"limit": {"entires": 1}}), "entires");
    refuses::<RestoreOptions>(json!({"dry_run": true, "dry-run": true}), "given twice");
    refuses::<StageOptions>(json!({"depth": -1}), "`depth`");
    refuses::<StageOptions>(json!({"via": []}), "`via`");
    refuses::<Reach>(json!({"via": "env", "ssh": "box"}), "`via` and `ssh`");
    refuses::<Reach>(json!({"ssh_option": "Port=22"}), "needs `ssh`");
    refuses::<ExecOptions>(json!({}), "`command`");
}
