//! Names and messages from the sandbox reach no shell as code, and no terminal as escape codes.

use std::fs;

use crate::archives::Crafted;
use crate::support::*;
use crate::transports::via;

/// Sets a window's title, clears the screen in two ways, returns the carriage and turns the text around.
const ESCAPES: &str = "\x1b]0;title\x07\x1b[2J\u{9b}2J\r\u{202e}";

#[track_caller]
fn assert_plain(world: &World, status: i32, args: &[&str]) {
    for log in ["warn", "debug"] {
        let ran = Ran::from(world.copyback(args).env("RUST_LOG", log).env("CLICOLOR_FORCE", "1").output().unwrap());
        let text = ran.stdout + &ran.stderr;
        assert_eq!(ran.status, status, "{args:?}: {text}");
        assert!(
            !text.contains(['\x07', '\u{9b}', '\r', '\u{202e}']) && !text.contains("\x1b[2J"),
            "{args:?}: {text:?}"
        );
    }
}

#[test]
fn names_that_look_like_code_or_options_stay_names() {
    let names =
        ["$(touch ran)", "`touch ran`", "';touch ran;'", "\";touch ran;\"", "-rf", "--to-command=touch ran", "*"];
    both_ways(|world| {
        let write = |top: &std::path::Path, folder: &str, text: &str| {
            for name in names.into_iter().chain(["a\\nb", "a\nb", "!", "(", "@a", " ", "%s|%n", ESCAPES]) {
                let folder = top.join(format!("{name}{folder}"));
                fs::create_dir_all(&folder).unwrap();
                fs::write(folder.join(name), text).unwrap();
            }
        };
        write(&world.host, "", "host");
        world.stage(&[]);
        write(&world.sandbox, "", "edited");
        write(&world.sandbox, "new", "added");
        world.restore(0, &[]);
        assert_eq!(contents(&world.host), contents(&world.sandbox));
        assert_eq!(world.on_host("find .. -name ran"), "");
    });
}

#[test]
fn escape_codes_in_names_never_reach_the_terminal() {
    let world = World::new(Way::Shell);
    world.on_host("fill a; repo");
    world.stage(&[]);
    world.in_sandbox(&format!(
        "git branch 'b\u{9b}2J\u{202e}'; echo sandbox >'{ESCAPES}'; ln -s '/{ESCAPES}' 'link{ESCAPES}'; mkfifo 'pipe{ESCAPES}'"
    ));
    assert_plain(&world, 13, &["restore", RUN, "--outside-links", "refuse"]);
    world.on_host(&format!("echo host >'{ESCAPES}'"));
    assert_plain(&world, 14, &["restore", RUN]);
    for args in [&["status", RUN][..], &["status"], &["diff", RUN, "--stat"]] {
        assert_plain(&world, 0, args);
    }
    assert_plain(&world, 0, &["restore", RUN, "--on-conflict", "sandbox"]);
    Crafted::default().file(&format!("../{ESCAPES}"), "x").save(&world);
    assert_plain(&world, 13, &["restore", RUN, "--archive", "../download"]);
}

#[test]
fn escape_codes_on_standard_error_never_reach_the_terminal() {
    let world = World::new(Way::Shell);
    world.on_host("fill a");
    world.stage(&[]);
    let via = via(&world, &format!("echo '{ESCAPES}' >&2; exit 1"));
    assert_plain(&world, 10, &["restore", RUN, "--via", &via, "--retry-delays", "0s"]);
    assert_plain(&world, 0, &["status", RUN]);
    assert_plain(&world, 1, &["stage", "--via", &via]);
}
