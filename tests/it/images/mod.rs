//! Sandboxes with few or odd utilities, odd volumes, and links that drop while a sandbox is being filled.

mod retries;
#[cfg(feature = "system-tests")]
mod volumes;

use crate::support::*;
use crate::transports::{via, via_with_tool};

/// Files whose names are hard on line-based utilities.
const SETUP: &str = r#"fill a gone dir/b 'dir/é ü' "dir/$(printf '%0120d' 0)"; ln -s "dir/$(printf '%0120d' 0)" long
    echo x >"$(printf 'dir/a\377')"; echo '*.log' >.gitignore; repo"#;

/// New folders, of which the host wants some, and a commit that only the reflog leads to.
const WORK: &str = r#"git checkout -q --detach; commit left; git checkout -q main
    edit a 1 BOX; rm gone; chmod +x dir/b; fill new/deep/er/c new/out/x/y new/cache/x/y new/x.log
    printf 'out/ \r\nout/' >new/.gitignore; echo 'Signature: 8a477f597d28d172789f06886806bc55' >new/cache/CACHEDIR.TAG
    odd=$(printf 'new/\376/x'); mkdir -p "$odd" "$(printf 'new/two\n\nlines')"; echo '*.tmp' >"$odd/.gitignore"
    touch "$odd/kept" "$odd/no.tmp" "$(printf 'new/two\n\nlines/n\nn')"; echo more >>"$(printf 'dir/a\377')""#;

/// A `--via` prefix whose `PATH` is `$TOP/tools`, which has the programs of `/usr/bin` but for `lacking`.
pub fn via_without(world: &World, lacking: &str) -> String {
    world.on_host(&format!("mkdir ../tools; ln -s /usr/bin/* ../tools; cd ../tools; rm -f {lacking}"));
    via(world, "PATH=$TOP/tools exec \"$@\"")
}

/// Takes a sandbox through a turn, a refresh, a refresh that meets a write, and a clean copy.
#[track_caller]
fn assert_works(world: &World, via: &str) {
    let counted =
        format!(r#"sh -c 'echo >>"$TOP/calls"; [ ! -e "$TOP/hook" ] || . "$TOP/hook"; exec "$@"' link {via}"#);
    world.on_host(SETUP);
    world.stage(&["--via", &counted]);
    assert_eq!(contents(&world.host), contents(&world.sandbox));
    world.exec(0, "echo turn >>dir/b");
    world.in_sandbox(WORK);
    world.on_host("rm ../calls");
    world.restore(0, &[]);
    assert!(world.lines("calls").len() <= 4, "{} calls", world.lines("calls").len());
    world.in_sandbox("rm -r new/out new/cache new/x.log new/*/x/no.tmp");
    world.on_host("rm -rf new/cache");
    assert_eq!(contents(&world.host), contents(&world.sandbox));
    assert!(world.on_host("git log --all --format=%s").contains("left"));

    world.on_host("edit a 2 HOST; rm -r new/deep");
    world.json(0, &["refresh", RUN]);
    assert_eq!(contents(&world.host), contents(&world.sandbox));
    world.on_host(
        r#"edit a 3 NEWER; rm ../calls
        echo '[ $(wc -l <"$TOP/calls") != 2 ] || echo LATE >>"$TOP/box/a"' >../hook"#,
    );
    assert_eq!(world.json(1, &["refresh", RUN])["reason"], "unrestored_work");
    world.restore(0, &[]);
    assert!(world.has("a", "LATE") && world.has("a", "NEWER"));
    world.json(0, &["refresh", RUN, "--fresh"]);
    assert_eq!(contents(&world.host), contents(&world.sandbox));
    world.json(0, &["discard", RUN, "--force"]);
}

#[test]
fn a_sandbox_without_awk_or_tr_works() {
    let world = World::new(Way::Local);
    assert_works(&world, &via_without(&world, "awk gawk mawk nawk tr"));
}

#[cfg(feature = "system-tests")]
#[test]
fn a_sandbox_with_only_toybox_or_busybox_and_git_works() {
    for list in ["toybox", "busybox --list"] {
        let world = World::new(Way::Local);
        world.on_host(&format!(
            r#"mkdir ../tools; set -- {list}
            for tool in $("$@"); do ln -s "$(command -v $1)" "../tools/$tool"; done
            for tool in sh git; do [ -e ../tools/$tool ] || ln -s "$(command -v $tool)" ../tools; done"#
        ));
        assert_works(&world, &via(&world, "PATH=$TOP/tools exec \"$@\""));
    }
}

#[cfg(feature = "system-tests")]
#[test]
fn a_sandbox_whose_find_and_stat_take_the_flags_of_bsd_works() {
    // The newest BSD `find` has a `-printf` that passes over what it does not know.
    let find = r#"case "$*" in *-printf*) echo 'y755 C@'; exit ;; esac; exec /usr/bin/find "$@""#;
    let stat = r#"[ "$1" = -f ] || exit 1
        format=$(echo "$2" | sed 's/%m/%Y/; s/%Xp/%f/; s/%z/%s/; s/%Fm/%.9Y/; s/%Fc/%.9Z/; s/%FB/%.9W/; s/%N/%n/')
        shift 2; exec /usr/bin/stat -c "$format" "$@""#;
    let world = World::new(Way::Local);
    let via = via_without(&world, "find stat tar awk setsid");
    for (tool, script) in [("find", find), ("stat", stat), ("tar", r#"exec bsdtar "$@""#)] {
        std::fs::write(world.path("tool"), format!("#!/bin/sh\n{script}\n")).unwrap();
        world.on_host(&format!("cp ../tool ../tools/{tool}; chmod +x ../tools/{tool}"));
    }
    assert_works(&world, &via);
}

#[test]
fn what_cannot_work_fails_at_staging_at_once_and_says_why() {
    let full = r#"cat >/dev/null; echo 'tar: a: Cannot utime: Operation not permitted
tar: a: Cannot write: No space left on device' >&2; exit 2"#;
    for (tool, script, cause) in [
        ("find", r#"case "$*" in *depth*) exit 1 ;; esac; exec $real "$@""#, "the sandbox has no `find -mindepth"),
        ("xargs", "exit 1", "the sandbox has no `xargs -0`"),
        ("tar", full, "`tar` failed in the sandbox; it said: tar: a: Cannot write: No space left"),
    ] {
        let world = World::new(Way::Local);
        world.on_host("fill a");
        let failed = world.cli(&["stage", "--via", &via_with_tool(&world, tool, script), "--sandbox", "../box"]);
        assert!(failed.status == 1 && failed.stderr.contains(cause), "{}", failed.stderr);
        assert!(!failed.stderr.contains("Trying again") && !world.sandbox.exists(), "{}", failed.stderr);
    }
}

#[test]
fn a_tar_that_may_not_set_times_has_unpacked_all_the_same() {
    let world = World::new(Way::Local);
    let tar = r#"$real "$@" || exit; case $1 in -x*) echo 'tar: a: Cannot utime: Operation not permitted
tar: Exiting with failure status due to previous errors' >&2; exit 2 ;; esac"#;
    crate::transports::assert_round_trip(&world, &via_with_tool(&world, "tar", tar));
}
