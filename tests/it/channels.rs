//! What `--via` and ssh can carry, and what is said of a channel that cannot work.

use serde_json::{Value, json};

use crate::support::*;
use crate::transports::via;

/// Counts the calls, and notes how long the words of each are.
const LOGGING: &str = r#"printf %s "$*" | wc -c >>"$TOP/calls""#;
/// Keeps the input open for as long as the call lasts.
const NEVER_CLOSING: &str = r#"mkfifo "$TOP/in.$$"; exec 3<>"$TOP/in.$$" 4<&0; cat <&4 >&3 2>&- & "$@" <&3"#;

/// Runs a turn with binary files both ways, then a refresh and the clean-up. Gives what was found out at staging.
#[track_caller]
fn round_trip(world: &World, flags: &[&str]) -> Value {
    world.on_host("fill a gone; head -c 200000 /dev/urandom >up; repo");
    let sandbox = world.path("it's \\ a box!");
    world.json(0, &[&["stage", "--id", RUN, "--sandbox", sandbox.to_str().unwrap()], flags].concat());
    let found = abilities(world);
    let work = "rm gone; mkdir new; cat up up >new/down; printf %s \"$1\" >word";
    let ran = world.copyback(&["exec", RUN, "--", "sh", "-c", work, "sh", "a'b\\\\ !c\n$d"]).output().unwrap();
    assert!(ran.status.success(), "{ran:?}");
    world.restore(0, &[]);
    assert_eq!(world.on_host("cat up up | cmp - new/down; test ! -e gone; cat word"), "a'b\\\\ !c\n$d");
    world.on_host("cat up >>a");
    world.json(0, &["refresh", RUN]);
    assert_eq!(contents(&world.host), contents(&sandbox));
    world.json(0, &["discard", RUN]);
    assert_eq!(std::fs::read_dir(sandbox).into_iter().flatten().count(), 0);
    found
}

fn abilities(world: &World) -> Value {
    let record = world.on_host(&format!("cat \"$COPYBACK_HOME\"/runs/{RUN}/*.json"));
    let found = &serde_json::from_str::<Value>(&record).unwrap()["sandbox"]["abilities"];
    json!({"input": found["input"], "output": found["output"], "closes_input": found["closes_input"]})
}

fn able(input: &str, output: &str, closes_input: bool) -> Value {
    json!({"input": input, "output": output, "closes_input": closes_input})
}

#[test]
fn a_channel_is_used_for_what_it_can_carry() {
    let cases = [
        (r#""$@" >"$TOP/held"; LC_ALL=C tr '\200-\377' '?' <"$TOP/held""#, able("bytes", "text", true)),
        (r#""$@" | sed "s/\$/$(printf '\r')/""#, able("bytes", "text", true)),
        (r#"LC_ALL=C tr '\200-\377' '?' | "$@""#, able("text", "bytes", true)),
        (NEVER_CLOSING, able("bytes", "bytes", false)),
        // It joins its words, as ssh does.
        (r#"exec sh -c "$*""#, able("bytes", "bytes", true)),
        // It gives up on output that is no text.
        (
            r#""$@" >"$TOP/held"; LC_ALL=C tr -d '\200-\377' <"$TOP/held" | cmp -s - "$TOP/held" && exec cat "$TOP/held"
               echo "'utf-8' codec can't decode" >&2; exit 1"#,
            able("text", "text", false),
        ),
    ];
    for (script, wanted) in cases {
        eprintln!("{script}");
        let world = World::new(Way::Local);
        let found = round_trip(&world, &["--via", &via(&world, script)]);
        assert_eq!(found, wanted);
    }
}

#[test]
fn a_new_way_is_found_out_with_no_call_more() {
    let world = World::new(Way::Shell);
    world.stage_repo(&[]);
    assert_eq!(abilities(&world), able("bytes", "bytes", true));
    let lossy = via(&world, &format!(r#"{LOGGING}; "$@" | LC_ALL=C tr '\200-\377' '?'"#));
    for turn in ["first", "second"] {
        world.in_sandbox(&format!("echo {turn} >a"));
        world.restore(0, &["--via", &lossy]);
        assert_eq!(world.on_host("cat a; wc -l <../calls | tr -d ' '; rm ../calls"), format!("{turn}\n2"));
        assert_eq!(abilities(&world), able("bytes", "text", true));
    }
}

#[test]
fn a_long_command_keeps_its_input_and_every_call_fits_a_url() {
    let names = (0..5000).map(|n| format!("src/some/folder/file_{n:05}.py"));
    let words: Vec<_> = ["x".repeat(128_000)].into_iter().chain(names).collect();
    for is_remote in [false, true] {
        let world = World::new(Way::Local);
        world.on_host("fill a; repo; echo typed >../typed");
        let logging = via(&world, &format!("{LOGGING}; exec \"$@\""));
        let way: &[&str] = if is_remote { &["--via", &logging] } else { &[] };
        let work = "echo $# ${#1} $(cat) $(ls .copyback-sandbox | grep -c 'run$') >a";
        let mut run = world.copyback(&[&["run"], way, &["--", "sh", "-c", work, "sh"]].concat());
        let ran = run.args(&words).stdin(std::fs::File::open(world.path("typed")).unwrap()).output().unwrap();
        assert!(ran.status.success(), "{ran:?}");
        assert_eq!(world.on_host("cat a"), "5001 128000 typed 0");
        if is_remote {
            // Percent-encoding makes at most three bytes of one.
            let longest: usize = world.on_host("sort -n ../calls | tail -n 1").trim().parse().unwrap();
            assert!(longest * 3 < 8000, "{longest}");
        }
    }
}

#[test]
fn a_channel_that_cannot_work_fails_at_staging_with_its_cause() {
    let cases = [
        (r#""$@" </dev/null"#, "the channel passes no standard input; add -i"),
        ("echo 'me@box: Permission denied (publickey).' >&2; exit 255", "ssh could not log in"),
        ("echo 'Error response from daemon: container 1f is not running' >&2; exit 1", "the container is not running"),
        ("echo gone fishing >&2; exit 3", "the sandbox did not answer: the transport exited with status 3"),
        // It joins its words twice.
        (r#"exec sh -c "sh -c 'sh -c \"\$*\"' sh $*""#, "the sandbox did not answer"),
        (r#"PATH=$TOP/few "$@" | tr '\001' '?'"#, "the channel carries only text, and the sandbox has no `base64`"),
    ];
    let world = World::new(Way::Local);
    world.on_host("fill a; mkdir ../few; for tool in sh cat sleep; do ln -s $(command -v $tool) ../few; done");
    for (script, cause) in cases {
        let run = ["run", "--via", &via(&world, script), "--retry-delays", "none", "--", "touch", "ran"];
        let report = world.json(125, &run);
        assert_eq!(report["code"], "stage_failed", "{script}");
        assert!(report["message"].as_str().unwrap().starts_with(cause), "{report}");
    }
    let deaf = via(&world, &format!(r#"{LOGGING}; "$@" </dev/null"#));
    assert_eq!(world.json(1, &["stage", "--id", RUN, "--via", &deaf])["reason"], "transport_unavailable");
    assert_eq!(world.on_host("wc -l <../calls").trim(), "1", "a fault of the setup is tried again");
}

#[cfg(feature = "system-tests")]
mod systems {
    use copyback::{Call, CommandTransport, Purpose, Transport};

    use super::*;
    use crate::support::sshd::Sshd;

    #[tokio::test]
    async fn ssh_works_whatever_the_login_shell_and_the_config() {
        for shell in ["fish", "tcsh"] {
            let world = World::new(Way::Local);
            let sshd = Sshd::start_with(&world, &format!("ForceCommand exec {shell} -c \"$SSH_ORIGINAL_COMMAND\""));
            let config = world.path("sshd/config");
            let joining = format!("ssh -F '{}' box", config.display());
            assert_eq!(round_trip(&world, &["--via", &joining]), able("bytes", "bytes", true));

            world.on_host("printf 'RemoteCommand false\nRequestTTY force\n' >>../sshd/config");
            world.json(0, &[&["run"], &sshd.flags()[..], &["--", "sh", "-c", "echo b >a"]].concat());
            assert_eq!(world.on_host("cat a"), "b");
            let refused = world.json(1, &["stage", "--via", &joining, "--retry-delays", "none"]);
            assert!(refused["message"].as_str().unwrap().contains("use --ssh"), "{refused}");

            let mut call = Call::new("echo $#\n\nprintf %s '\\\\ !a\nb'", Purpose::Control);
            let output = call.capture_output();
            CommandTransport::ssh("box", [format!("-F '{}'", config.display())]).run(call).await.unwrap();
            assert_eq!(output(), b"0\n\\\\ !a\nb");
        }
    }

    #[test]
    fn a_terminal_on_both_sides_carries_text() {
        let world = World::new(Way::Local);
        let _sshd = Sshd::start(&world);
        let forced = format!("ssh -tt -F '{}' box", world.path("sshd/config").display());
        assert_eq!(round_trip(&world, &["--via", &forced]), able("text", "text", false));
    }
}
