//! Hosted providers, and a timeout that the sandbox keeps by itself.

mod mock;

use std::error::Error as _;
use std::fs::{self, File};
use std::io::{self, Write};
use std::time::Duration;

use copyback::{
    Call, Code, CommandEnding, Ending, ExecOptions, ProviderTransport, Purpose, Reach, Reason, RestoreOptions, Run,
    StageOptions, Transport,
};

use crate::support::runs::is_alive;
use crate::support::{RUN, Way, World, wait_until};
use mock::{Files, Mishap, Mock, Output, Traps};

fn noise(size: usize) -> Vec<u8> {
    let mut random = fastrand::Rng::with_seed(1);
    (0..size).map(|_| random.u8(..)).collect()
}

async fn stage(world: &World, transport: ProviderTransport<Mock>) -> copyback::Result<Run> {
    let reach = Reach::new().transport(transport).path(&world.sandbox);
    world.engine().stage(StageOptions::new(&world.host).id(RUN).reach(reach)).await
}

fn shell(snippet: &str) -> ExecOptions {
    ExecOptions::new(["sh", "-c", snippet])
}

/// Waits on a thread of its own, so that the runtime's tasks go on.
async fn until(what: &'static str, has_happened: impl FnMut() -> bool + Send + 'static) {
    tokio::task::spawn_blocking(move || wait_until(what, has_happened)).await.unwrap();
}

/// Bytes of every value pass through both outputs of a script, which ends with its own status.
async fn check_streams(transport: &ProviderTransport<Mock>, size: usize) {
    let bytes = [noise(size / 2), vec![b'\n'; size / 2]].concat();
    let mut call = Call::new("tee input; head -c 3000 input >&2; exit 7", Purpose::Stage);
    call.input = Box::new(io::Cursor::new(bytes.clone()));
    let (output, errors) = (call.capture_output(), call.capture_errors());
    assert_eq!(transport.run(call).await.unwrap(), Ending::Exited(7));
    assert!(output() == bytes && errors() == bytes[..3000]);
}

async fn check_turn(world: &World, mock: &Mock) {
    fs::write(world.host.join("a"), noise(5000)).unwrap();
    let run = stage(world, mock.transport()).await.unwrap();
    let command = shell("cat - a >b").stdin(File::open(world.host.join("a")).unwrap());
    run.settle(command, RestoreOptions::new().retry_delays([])).await.unwrap();
    assert!(fs::read(world.host.join("b")).unwrap() == noise(5000).repeat(2));
    mock.assert_well_used();
}

#[tokio::test]
async fn a_turn_passes_each_trap_untold() {
    for traps in [
        Traps { output: Output::End(500), files: Files::LossyText, ..Traps::default() },
        Traps { output: Output::Absent, files: Files::StrictText, max_command: Some(64 << 10), ..Traps::default() },
    ] {
        let world = World::new(Way::Shell);
        check_turn(&world, &Mock::new(&world, traps)).await;
    }
}

#[tokio::test]
async fn streams_pass_in_pieces_under_limits_that_are_told_or_found() {
    let world = World::new(Way::Shell);
    for files in [Files::Bytes, Files::LossyText, Files::StrictText] {
        let mock = Mock::new(&world, Traps { files, max_file: Some(300 << 10), ..Traps::default() });
        check_streams(&mock.transport(), 1_500_000).await;
        mock.assert_well_used();
    }
    let mock = Mock::new(&world, Traps { max_file: Some(1024), max_command: Some(512), ..Traps::default() });
    check_streams(&mock.transport().max_file(1024).max_command(512), 6000).await;
    mock.assert_well_used();

    let transport = Mock::new(&world, Traps { max_command: Some(2048), ..Traps::default() }).transport();
    assert!(transport.run(Call::new("true", Purpose::Stage)).await.is_err());
    check_streams(&transport, 6000).await;
}

#[cfg(feature = "system-tests")]
#[tokio::test]
async fn busybox_is_enough_and_some_of_it_may_be_missing() {
    let world = World::new(Way::Shell);
    world.on_host("mkdir ../tools; busybox --install -s ../tools");
    let traps = Traps { has_own_tools: true, ..Traps::default() };
    let mock = Mock::new(&world, traps);
    check_turn(&world, &mock).await;
    check_streams(&mock.transport().max_file(200_000), 600_000).await;
    mock.assert_well_used();

    // BusyBox's own shell would find them all the same.
    world.on_host("cd ../tools; rm base64 gzip setsid; ln -sf \"$(command -v dash)\" sh");
    check_streams(&mock.transport(), 6000).await;
    let text_only = Mock::new(&world, Traps { files: Files::LossyText, ..traps });
    let error = text_only.transport().run(Call::new("true", Purpose::Stage)).await.unwrap_err();
    assert!(error.to_string().contains("no `base64`"), "{error}");
    text_only.assert_well_used();
}

#[tokio::test]
async fn a_quick_script_costs_few_calls() {
    let world = World::new(Way::Shell);
    let mock = Mock::new(&world, Traps::default());
    let transport = mock.transport();
    transport.run(Call::new("true", Purpose::Control)).await.unwrap();
    for (purpose, expected) in [(Purpose::Control, &["exec"][..]), (Purpose::Export, &["exec", "download", "exec"])] {
        // On a busy machine a script may outlast its first poll.
        let mut costs = Vec::new();
        while costs.len() < 5 && !costs.contains(&expected.to_vec()) {
            mock.log().calls.clear();
            let mut call = Call::new("cat", purpose);
            call.input = Box::new(&b"request"[..]);
            transport.run(call).await.unwrap();
            costs.push(mock.log().calls.clone());
        }
        assert_eq!(costs.last().unwrap(), expected);
    }
}

#[tokio::test]
async fn a_command_outlasts_many_calls_streams_both_ways_and_can_be_stopped() {
    let world = World::new(Way::Shell);
    let mock = Mock::new(&world, Traps::default());
    let run = stage(&world, mock.transport().command_timeout(Duration::from_secs(1))).await.unwrap();
    let (input, mut typing) = io::pipe().unwrap();
    let shown = world.path("shown");
    let command = ExecOptions::new(["cat"]).stdin(input).stdout(File::create(&shown).unwrap());
    let watch = async {
        for (line, expected) in [("one\n", "one\n"), ("two\n", "one\ntwo\n")] {
            typing.write_all(line.as_bytes()).unwrap();
            let shown = shown.clone();
            until("the echo", move || fs::read_to_string(&shown).unwrap() == expected).await;
            if line == "one\n" {
                mock.log().mishaps = vec![("exec", Mishap::Fail), ("upload", Mishap::Fail)];
            }
        }
        run.stop().await.unwrap();
    };
    let (report, ()) = tokio::join!(run.exec(command), watch);
    assert_eq!(report.unwrap().command.unwrap().ending, CommandEnding::Stopped);
    until("the clean-up", move || !mock.has_temp_files()).await;
}

#[tokio::test]
async fn a_failed_transfer_is_retried_and_its_cause_is_reported() {
    let world = World::new(Way::Shell);
    let mock = Mock::new(&world, Traps::default());
    let run = stage(&world, mock.transport()).await.unwrap();
    world.in_sandbox("echo BOX >a");

    mock.log().mishaps = vec![("download", Mishap::Fail)];
    let error = run.restore(RestoreOptions::new().retry_delays([])).await.unwrap_err();
    assert_eq!(error.reason(), Reason::TransferDropped);
    assert!(error.report().unwrap().message.as_ref().unwrap().contains("download failed: quota of the day"), "{error}");
    let cause = std::iter::successors(error.source(), |&error| error.source()).last().unwrap();
    assert_eq!(cause.to_string(), "quota of the day used up");
    mock.assert_well_used();

    mock.log().mishaps = vec![("download", Mishap::Cut), ("download", Mishap::Hang)];
    let options = RestoreOptions::new().retry_delays([Duration::ZERO; 2]).idle_timeout(Duration::from_secs(3));
    let report = run.repair(options).await.unwrap();
    let codes: Vec<_> = report.attempts.iter().rev().take(3).map(|attempt| attempt.code).collect();
    assert_eq!(codes, [None, Some(Code::RestoreFailed), Some(Code::RestoreFailed)]);
    assert!(world.has("a", "BOX"));
    mock.assert_well_used();

    mock.log().mishaps = vec![("upload", Mishap::Cut)];
    let mut call = Call::new("cat", Purpose::Stage);
    call.input = Box::new(io::Cursor::new(noise(300)));
    let error = mock.transport().run(call).await.unwrap_err();
    assert!(error.to_string().contains("upload was cut off"), "{error}");
}

#[tokio::test]
async fn a_silent_script_that_is_alive_is_no_stall() {
    let world = World::new(Way::Shell);
    let mock = Mock::new(&world, Traps::default());
    struct Slow(ProviderTransport<Mock>);
    impl Transport for Slow {
        async fn run(&self, mut call: Call) -> io::Result<Ending> {
            call.script.insert_str(0, "[ -e slept ] || { : >slept; sleep 5; }\n");
            self.0.run(call).await
        }
    }
    let run = stage(&world, mock.transport()).await.unwrap().reach(Reach::new().transport(Slow(mock.transport())));
    run.restore(RestoreOptions::new().retry_delays([]).idle_timeout(Duration::from_secs(3))).await.unwrap();
    assert!(world.path("slept").exists());
}

#[tokio::test]
async fn a_dropped_or_killed_script_leaves_nothing() {
    let world = World::new(Way::Shell);
    let mock = Mock::new(&world, Traps::default());
    let (transport, id) = (mock.transport(), world.path("id"));
    tokio::select! {
        ending = transport.run(Call::new("echo $$ >new; mv new id; exec sleep 600", Purpose::Export)) => panic!("{ending:?}"),
        () = until("the start", move || id.exists()) => {}
    }
    let (id, watched) = (world.lines("id").remove(0), mock.clone());
    until("the clean-up", move || !is_alive(&id) && !watched.has_temp_files()).await;

    let error = transport.run(Call::new("kill -KILL 0", Purpose::Export)).await.unwrap_err();
    assert!(error.to_string().contains("was killed"), "{error}");
    mock.assert_well_used();
}

#[tokio::test]
async fn a_bad_option_is_named_at_staging() {
    let world = World::new(Way::Shell);
    let transport = || Mock::new(&world, Traps::default()).transport();
    world.touch("file");
    for (transport, name) in [
        (transport().max_file(0), "`max_file`"),
        (transport().max_command(100), "`max_command`"),
        (transport().scratch(""), "`scratch`"),
        (transport().scratch("long/".repeat(100)).max_command(512), "`scratch`"),
    ] {
        let error = stage(&world, transport).await.unwrap_err();
        assert!(error.reason() == Reason::BadOption && error.to_string().contains(name), "{error}");
    }
    let error = transport().scratch("file").run(Call::new("true", Purpose::Stage)).await.unwrap_err().to_string();
    assert!(error.contains("mkdir") && error.contains("set its `scratch`"), "{error}");
}

#[test]
fn a_timeout_holds_on_a_channel_that_refuses_a_second_call() {
    let world = World::new(Way::Local);
    let gate = "mkdir \"$TOP/busy\" || exit 1; \"$@\"; rmdir \"$TOP/busy\"";
    fs::write(world.path("one-at-a-time"), gate).unwrap();
    world.stage(&["--via", &format!("sh '{}'", world.path("one-at-a-time").display())]);
    let report = world.json(143, &["exec", RUN, "--timeout", "2s", "--", "sleep", "600"]);
    assert_eq!(report["command"]["ending"], "timed_out");
}

#[test]
fn a_timeout_holds_after_the_host_has_died() {
    let world = World::new(Way::Shell);
    world.stage(&[]);
    let exec = world.start(&["exec", RUN, "--timeout", "3s", "--", "sh", "-c", &world.gate()]);
    let id = world.at_gate();
    exec.kill();
    wait_until("the timeout", || !is_alive(&id));
    wait_until("the receipt", || world.cli(&["restore", RUN]).status == 0);
    assert_eq!(world.status()["command"]["ending"], "timed_out");
}
