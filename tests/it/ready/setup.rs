//! `--setup` and `--env`.

use std::sync::{Arc, Mutex};

use copyback::{Call, CommandTransport, Ending, ExecOptions, Reach, StageOptions, Transport, Unrestored};

use crate::support::git::warnings;
use crate::support::runs::is_alive;
use crate::support::{RUN, Way, World, both_ways, rows, wait_until};

const VALUE: &str = "made-up 'heron' $(false)\nsecond line";

#[test]
fn a_set_up_runs_once_in_each_new_sandbox_and_its_edits_come_back() {
    both_ways(|world| {
        let setup = ["--setup", r#"echo x >>cache; echo ran >>"$TOP/ran"; echo noise; cat; echo made >made"#];
        // Its output must not get into the report.
        world.stage_repo(&setup);
        world.stage(&setup);
        assert_eq!(rows(&world.restore(0, &[])["changes"], "action"), ["made added"]);
        world.json(0, &["refresh", RUN]);
        assert_eq!(world.lines("ran").len(), 1);
        world.json(0, &["refresh", RUN, "--fresh"]);
        assert_eq!((world.lines("ran").len(), world.in_sandbox("cat cache")), (2, "x".into()));
        assert_eq!(world.json(2, &["stage", "--id", RUN, "--setup", "true"])["reason"], "bad_option");
    });
}

#[test]
fn a_failed_set_up_fails_the_staging_and_leaves_nothing_that_passes_for_work() {
    both_ways(|world| {
        world.on_host("fill a");
        let setup = r#"touch half; test -e "$TOP/mended" || exit 3"#;
        let report = world.json(125, &["run", "--setup", setup, "--", "touch", "ran"]);
        assert_eq!((&report["code"], &report["reason"]), (&"stage_failed".into(), &"setup_failed".into()));
        assert_eq!(world.on_host("ls; ls ../state/runs ../state/sandboxes | grep -c '^[a-z0-9]' || :"), "a\n0");

        world.touch("mended");
        world.stage(&["--setup", setup]);
        world.on_host("rm ../box/half ../mended");
        assert_eq!(world.json(1, &["refresh", RUN, "--fresh"])["reason"], "setup_failed");
        assert_eq!(world.json(1, &["begin", RUN])["code"], "wrong_state");
        world.touch("mended");
        world.json(0, &["refresh", RUN]);
        world.in_sandbox("test -e half");
    });
}

#[test]
fn a_set_up_ends_with_its_staging_or_before_the_next() {
    both_ways(|world| {
        world.on_host("fill a");
        let via: &[&str] = if world.way == Way::Shell { &["--via", "env"] } else { &[] };
        let gate = world.gate();
        let stage = [&["stage", "--id", RUN, "--sandbox", "../box", "--setup", &gate], via].concat();
        let staging = world.start(&stage);
        let first = world.at_gate();
        staging.signal("TERM");
        staging.finish(1);
        assert!(!is_alive(&first));

        let staging = world.start(&stage);
        let second = world.at_gate();
        staging.kill();
        world.json(0, &["stage", "--id", RUN, "--setup", "true"]);
        wait_until("the orphan has ended", || !is_alive(&second));
    });
}

#[test]
fn values_reach_the_programs_and_no_file_log_or_argument() {
    both_ways(|world| {
        world.on_host("fill a");
        let via = if world.way == Way::Shell { r#"--via "env -i PATH=$PATH""# } else { "" };
        let look = r#"printf %s "$TOKEN/$PLAIN/${copyback_env-}"; ! cat /proc/[0-9]*/cmdline 2>/dev/null | grep -aq "made-up .hero[n]""#;
        let mut command = world.command("sh");
        command
            .env("TOKEN", VALUE)
            .env("PLAIN", "the host's")
            .env("LOOK", look)
            .env("RUST_LOG", "trace")
            .arg("-ec")
            .arg(format!(
                r#"exec 2>../log
            copyback run --id r1 --keep {via} --sandbox ../box --events ../events --env TOKEN --env PLAIN=a=b \
              --setup 'test "$PLAIN" = a=b' -- sh -c "$LOOK"
            unset PLAIN; copyback exec r1 -- sh -c "$LOOK"; copyback export r1 ../export"#
            ));
        let output = command.output().unwrap();
        assert_eq!(String::from_utf8_lossy(&output.stdout), format!("{VALUE}/a=b/{VALUE}//"));
        assert!(output.status.success());
        assert_eq!(world.on_host("grep -rl 'made-up .hero[n]' .. || :"), "");

        let report = world.json(0, &["exec", RUN, "--env", "TOKEN=other", "--", "sh", "-c", "test $TOKEN = other"]);
        assert_eq!(warnings(&report), ["variable_missing"]);
    });
}

#[test]
fn a_bad_variable_is_refused_without_its_value() {
    let world = World::new(Way::Local);
    for setting in ["NOT_SET_ANYWHERE", "1A=heron", "heron-token", "=heron"] {
        let refusal = world.json(2, &["run", "--env", setting, "--", "true"]);
        assert!(!refusal.to_string().contains("heron"), "{refusal}");
    }
    assert!(!format!("{:?}", StageOptions::new(".").env("A=heron")).contains("heron"));
}

/// Notes each call's script, which a provider would log.
#[derive(Clone, Default)]
struct Logging(Arc<Mutex<Vec<String>>>);

impl Transport for Logging {
    async fn run(&self, call: Call) -> std::io::Result<Ending> {
        self.0.lock().unwrap().push(call.script.clone());
        CommandTransport::new(["env"]).run(call).await
    }
}

#[tokio::test]
async fn a_handle_keeps_the_values_and_a_runtimes_transport_sees_them_in_no_script() {
    let world = World::new(Way::Local);
    world.on_host("fill a");
    let log = Logging::default();
    let options = world.stage_options().reach(Reach::new().path(&world.sandbox).transport(log.clone()));
    let run = world.engine().stage(options.env("A=heron").setup("test ${#A} = 5")).await.unwrap();
    run.reset(Unrestored::Protect).await.unwrap();
    let report = run.exec(ExecOptions::new(["sh", "-c", "exit $((${#A} + B))"]).env("B=2")).await.unwrap();
    assert_eq!(report.command.unwrap().exit, Some(7));
    assert!(log.0.lock().unwrap().iter().all(|script| !script.contains("heron")));
}

#[test]
fn no_value_stays_behind_when_the_command_cannot_start_and_a_missing_one_is_named() {
    let world = World::new(Way::Shell);
    world.on_host("fill a");
    world.stage(&["--env", "A=1", "--setup", "test $A"]);
    for launcher in ["no-such-program", "false"] {
        world.json(125, &["exec", RUN, "--exec-via", launcher, "--env", "A=heron", "--", "true"]);
        assert_eq!(world.on_host("grep -rl heron .. || :"), "");
    }
    world.on_host("copyback stop r1 --exec-via env");
    assert!(world.json(1, &["refresh", RUN, "--fresh"])["message"].as_str().unwrap().contains("--env A=VALUE"));
}
