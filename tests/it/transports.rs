//! Transports that are noisy or unreliable, and sandboxes whose own utilities are.

mod identity;
#[cfg(feature = "system-tests")]
mod systems;

use copyback::testing::{Fault, Faulty};
use copyback::{Code, CommandTransport, Reach, RestoreOptions};

use crate::support::*;

/// A `--via` prefix that runs `script`, in which `"$@"` is the real call.
pub fn via(world: &World, script: &str) -> String {
    std::fs::write(world.path("via"), script).unwrap();
    format!("sh '{}'", world.path("via").display())
}

/// A `--via` prefix under which `tool` is `script`, in which `$real` is the real one.
pub fn via_with_tool(world: &World, tool: &str, script: &str) -> String {
    let real = world.on_host(&format!("rm -rf ../tools; mkdir ../tools; command -v {tool}"));
    std::fs::write(world.path("tool"), format!("#!/bin/sh\nreal={real}\n{script}\n")).unwrap();
    // A file that this process wrote may still be open in another test's child, and could not be run.
    world.on_host(&format!("cp ../tool ../tools/{tool}; chmod +x ../tools/{tool}"));
    via(world, "PATH=$TOP/tools:$PATH exec \"$@\"")
}

const SETUP: &str = "fill a gone dir/b dir/same; repo";
const WORK: &str = "edit a 1 sandbox; rm gone; fill new/deep/c; chmod +x dir/b; ln -s a link";

fn worked_in() -> World {
    let world = World::new(Way::Shell);
    world.on_host(SETUP);
    world.stage(&[]);
    world.in_sandbox(WORK);
    world
}

/// Stages, runs a command and restores, all through `via`.
#[track_caller]
pub fn assert_round_trip(world: &World, via: &str) {
    world.on_host(SETUP);
    world.json(0, &["stage", "--id", RUN, "--sandbox", world.sandbox.to_str().unwrap(), "--via", via]);
    world.in_sandbox(&format!("{WORK}; echo x >'odd\n name'"));
    world.json(0, &["exec", RUN, "--", "sh", "-c", "echo turn >>dir/b"]);
    assert_eq!(world.restore(0, &[])["skipped"], serde_json::json!([]));
    assert_eq!(contents(&world.host), contents(&world.sandbox));
    world.on_host("edit a 2 host");
    world.json(0, &["refresh", RUN]);
    assert_eq!(contents(&world.host), contents(&world.sandbox));
    world.json(0, &["discard", RUN]);
}

#[test]
fn banners_and_noise_around_a_reply_do_no_harm() {
    let scripts = [
        r#"echo Welcome; printf 'no newline \033[0m\0\37\213'; "$@"; printf 'logout'"#,
        r#"exec sh -x -v "$2" "$3""#,
        r#"head -c 3000000 /dev/zero; head -c 3000000 /dev/zero >&2; "$@"; head -c 3000000 /dev/zero"#,
    ];
    for script in scripts {
        let world = World::new(Way::Local);
        assert_round_trip(&world, &via(&world, script));
    }
}

#[test]
fn heavy_output_on_both_pipes_does_not_block() {
    let world = worked_in();
    world.in_sandbox("head -c 5000000 /dev/urandom >big");
    world.restore(0, &["--via", &via(&world, r#"head -c 20000000 /dev/zero >&2 & "$@"; wait"#)]);
    world.on_host("cmp big ../box/big");
}

#[test]
fn a_reply_that_is_cut_changed_or_stalled_fails_and_changes_nothing() {
    let world = worked_in();
    let before = contents(&world.host);
    // With this `gzip`, a file's content can be found and changed in the reply.
    let plain = r#"[ "$1" != -1 ] || exec cat; PATH=${PATH#*:} exec gzip "$@""#;
    world
        .on_host(&format!("mkdir ../plain; printf '#!/bin/sh\n%s\n' '{plain}' >../plain/gzip; chmod +x ../plain/gzip"));
    let cases = [
        (r#""$@" | head -c 200"#, "transfer_dropped"),
        ("exit 0", "transfer_dropped"),
        (r#""$@" </dev/null"#, "transfer_dropped"),
        // The first reply through a new way is text. The probe with it passes, so the next two meet bytes.
        (r#""$@" | sed 's/^H4sIA/H4sIB/'"#, "transfer_corrupt"),
        (r#""$@" | tr '\001' '\002'"#, "transfer_corrupt"),
        (r#""$@" | sed 's/$/\r/'"#, "transfer_corrupt"),
        (r#"PATH=$TOP/plain:$PATH "$@" | sed 's/^line 7 of a$/line 7 of b/'"#, "transfer_corrupt"),
        (r#""$@" | head -c 200; exec sleep 600"#, "transfer_stalled"),
        ("yes >&2; exit", "transfer_stalled"),
    ];
    for (script, reason) in cases {
        let idle = if reason == "transfer_stalled" { "300ms" } else { "60s" };
        let report = world.restore(10, &["--via", &via(&world, script), "--idle-timeout", idle]);
        assert_eq!((&report["reason"], &report["host_written"]), (&reason.into(), &false.into()), "{script}");
        assert_eq!(contents(&world.host), before);
    }
    world.json(0, &["repair", RUN, "--via", "env", "--idle-timeout", "60s"]);
    assert_eq!(contents(&world.host), contents(&world.sandbox));
}

#[tokio::test]
async fn a_reply_cut_at_any_length_is_never_taken_for_whole() {
    let world = worked_in();
    let before = contents(&world.host);
    for length in (0..).map(|n| n * n * 37) {
        let transport = Faulty::new(CommandTransport::new(["env"])).on_attempt(1, Fault::DropAfter(length));
        let run = world.engine().run(RUN).unwrap().reach(Reach::new().transport(transport));
        let Err(error) = run.restore(RestoreOptions::new().retry_delays([])).await else { break };
        assert_eq!((error.code(), contents(&world.host)), (Code::RestoreFailed, before.clone()), "{length}");
    }
    assert_eq!(contents(&world.host), contents(&world.sandbox));
}

#[test]
fn a_failing_utility_in_the_sandbox_never_reads_as_a_deletion() {
    let when_packing = |what| format!("case $1 in -c*) {what};; *) exec $real \"$@\";; esac");
    let cases = [
        ("find", r#"$real "$@" | grep -v dir/same; case "$*" in *mindepth*) exit 1;; esac"#.into()),
        ("find", r#"case "$*" in *mindepth*) kill -9 $$;; esac; exec $real "$@""#.into()),
        ("sort", r#"$real "$@" | head -n 2; exit 2"#.into()),
        ("comm", "exit 1".into()),
        ("xargs", "exit 1".into()),
        ("gzip", r#"$real "$@" | head -c 100"#.into()),
        ("tar", when_packing("exit 0")),
        ("tar", when_packing(r#"$real "$@" | head -c 1024"#)),
        ("tar", when_packing(r#"$real "$@"; exit 2"#)),
        ("tar", when_packing(r#"shift 2; $real -cf - --exclude=c "$@""#)),
    ];
    let world = worked_in();
    let before = contents(&world.host);
    for (tool, script) in cases {
        eprintln!("{tool}: {script}");
        world.restore(10, &["--via", &via_with_tool(&world, tool, &script)]);
        assert_eq!(contents(&world.host), before);
    }
    world.json(0, &["repair", RUN, "--via", "env"]);
    assert_eq!(contents(&world.host), contents(&world.sandbox));
}

#[test]
fn a_sandbox_whose_tar_adds_members_plants_nothing() {
    let world = worked_in();
    let tar = r#"case $1 in -c*) cat "$TOP/download";; esac; exec $real "$@""#;
    let via = via_with_tool(&world, "tar", tar);
    crate::archives::Crafted::default().file("../planted", "x").save(&world);
    world.restore(13, &["--via", &via]);
    crate::archives::Crafted::default().file(".git/hooks/planted", "x").file("planted", "x").save(&world);
    world.restore(0, &["--via", &via]);
    assert_eq!(world.on_host("find .. -name planted"), "");
}

#[test]
fn a_file_that_vanishes_or_shrinks_during_the_export_is_never_half_taken() {
    for (change, wanted) in [("rm -f a", "gone"), ("echo short >a", "short")] {
        let world = worked_in();
        let tar = format!("case \"$*\" in -c*./a*) {change};; esac; exec $real \"$@\"");
        let via = via_with_tool(&world, "tar", &tar);
        let report = world.restore(0, &["--via", &via]);
        assert_eq!(rows(&report["skipped"], "reason"), ["a still_changing"]);
        assert_eq!(world.on_host("head -n 1 a"), "line 1 of a");
        world.restore(0, &["--via", "env"]);
        assert_eq!(world.on_host("cat a || echo gone"), wanted);
    }
}

#[test]
fn a_sandbox_without_git_or_optional_utilities_works() {
    let world = World::new(Way::Local);
    world.on_host(
        "mkdir ../tools
         for tool in sh cat mkdir rm rmdir mv tar xargs find sort sed grep stat cksum uniq sleep chmod ps; do
           ln -s \"$(command -v $tool)\" ../tools || test $tool = ps
         done",
    );
    let via = via(&world, "PATH=$TOP/tools exec \"$@\"");
    world.on_host("fill a gone dir/b; repo; git symbolic-ref refs/heads/alias refs/heads/main");
    world.stage(&["--via", &via]);
    world.in_sandbox(WORK);
    assert_eq!(crate::support::git::warnings(&world.restore(0, &[])), [""; 0]);
    assert_eq!(contents(&world.host), contents(&world.sandbox));
    world.on_host("rm ../tools/tar");
    assert_eq!(world.restore(10, &[])["reason"], "tool_missing");
}
