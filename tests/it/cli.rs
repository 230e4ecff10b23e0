//! The command line as a person or a script meets it.

use std::path::Path;
use std::process::Stdio;

use crate::support::{RUN, Way, World};

/// Compares a file in `doc/` with what the code gives, or rewrites it for `just generate`.
#[track_caller]
fn assert_current(name: &str, generated: &str) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("doc").join(name);
    if std::env::var_os("GENERATE").is_some() {
        std::fs::write(&path, generated).unwrap();
    }
    assert!(std::fs::read_to_string(path).unwrap() == generated, "doc/{name} is stale; run `just generate`");
}

#[test]
fn the_reference_is_current() {
    let world = World::new(Way::Local);
    let overview = world.cli(&["--help"]).stdout;
    let listed = overview.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let commands = listed
        .filter_map(|line| line.strip_prefix("  ")?.split(' ').next())
        .filter(|name| !matches!(*name, "" | "help"));
    let mut page =
        format!("# Commands\n\n`just generate` makes this page from `copyback --help`.\n\n```text\n{overview}```\n");
    // A group of flags is printed where it first appears.
    let mut printed: Vec<String> = overview.split("\n\n").map(String::from).collect();
    for command in commands {
        let help = world.cli(&[command, "--help"]).stdout;
        let shorten = |group: &str| match group.trim_end().split_once(":\n") {
            Some(("General", _)) => None,
            Some((title @ ("Staging" | "Sandbox" | "Restoring"), _))
                if printed.iter().any(|seen| seen == group.trim_end()) =>
            {
                Some(format!("{title}: as above"))
            }
            _ => Some(group.trim_end().to_owned()),
        };
        let groups: Vec<_> = help.split("\n\n").filter_map(shorten).collect();
        page += &format!("\n## {command}\n\n```text\n{}\n```\n", groups.join("\n\n"));
        printed.extend(groups);
    }
    assert_current("cli.md", &page.lines().map(|line| format!("{}\n", line.trim_end())).collect::<String>());
}

#[test]
fn the_schemas_are_current_and_cover_a_real_report() {
    let world = World::new(Way::Local);
    for name in ["report", "event"] {
        assert_current(&format!("{name}.schema.json"), &world.cli(&["schema", name]).stdout);
    }
    let keys = |object: &serde_json::Value| object.as_object().unwrap().keys().cloned().collect::<Vec<_>>();
    assert_eq!(keys(&world.stage(&[])), keys(&world.json(0, &["schema", "report"])["properties"]));
}

#[test]
fn the_summary_names_what_was_merged_and_what_was_left_out() {
    let world = World::new(Way::Local);
    world.on_host("fill merged edited gone; echo '*.log' >.gitignore");
    world.stage(&[]);
    world.in_sandbox(
        "edit merged 1 box; edit edited 1 box; rm gone; echo new >new; fill build.log; ln -s /etc/hosts outside",
    );
    world.on_host("edit merged 20 host");
    insta::assert_snapshot!(world.cli(&["diff", "--stat", "-q"]).stdout, @"
    edited |    2 +-
    gone   |   20 --------------------
    merged |    2 +-
    new    |    1 +
    4 files changed, 3 insertions(+), 22 deletions(-)
    ");
    let ran = world.cli(&["restore"]);
    assert_eq!((ran.status, &ran.stdout[..]), (0, ""));
    insta::assert_snapshot!(ran.stderr, @"
      merged    merged
      modified  edited
      deleted   gone
      added     new
      left out  outside (outside link)
      left out  build.log (ignored)
    Restored run r1: 4 files.
    ");
}

#[test]
fn quiet_says_nothing_and_verbose_logs() {
    let world = World::new(Way::Local);
    world.stage(&[]);
    world.in_sandbox("for n in $(seq 30); do : >file-$n; done");
    assert!(world.cli(&["restore", "--dry-run"]).stderr.contains("and 10 more (-v lists them)"));
    assert_eq!(world.cli(&["restore", "--dry-run", "-v"]).stderr.matches("added").count(), 30);
    let quiet = world.cli(&["restore", "-q"]);
    assert_eq!((quiet.status, quiet.stdout + &quiet.stderr), (0, String::new()));
    let logged = world.copyback(&["restore", "-q"]).env("RUST_LOG", "debug").output().unwrap();
    assert!(String::from_utf8_lossy(&logged.stderr).contains("attempt{number=1}:export"));
}

#[test]
fn colour_is_off_in_a_pipe_and_under_no_color() {
    let world = World::new(Way::Local);
    world.stage(&[]);
    let is_coloured = |variables: &[(&str, &str)]| {
        world.copyback(&["status"]).envs(variables.iter().copied()).output().unwrap().stdout.contains(&0x1b)
    };
    assert!(!is_coloured(&[]));
    assert!(is_coloured(&[("CLICOLOR_FORCE", "1")]));
    assert!(!is_coloured(&[("CLICOLOR_FORCE", "1"), ("NO_COLOR", "1")]));
}

#[test]
fn a_closed_pipe_is_a_quiet_exit() {
    let world = World::new(Way::Local);
    world.stage(&[]);
    world.in_sandbox("fill a");
    for args in [&["diff"][..], &["status"], &["status", "--json"], &["man"], &["completions", "zsh"], &["--help"]] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let output = world.copyback(args).stdout(writer).stderr(Stdio::piped()).output().unwrap();
        assert_eq!((output.status.code(), &output.stderr[..]), (Some(0), &b""[..]), "{args:?}");
    }
}

#[test]
fn a_run_is_named_by_a_prefix_or_by_its_workspace() {
    let world = World::new(Way::Local);
    world.on_host(r#"fill deep/a "$TOP/other/a""#);
    world.json(0, &["stage", "--id", "elsewhere", "-C", "../other"]);
    assert_eq!(world.json(1, &["restore"])["reason"], "unknown_run");
    world.json(0, &["stage", "--id", "alpha-1"]);
    assert_eq!(world.json(0, &["restore", "-C", "deep"])["run"], "alpha-1");
    world.json(0, &["stage", "--id", "alpha-12"]);
    assert_eq!(world.json(1, &["restore"])["reason"], "ambiguous_run");
    assert_eq!(world.json(1, &["status", "al"])["reason"], "ambiguous_run");
    assert_eq!(world.json(0, &["status", "alpha-1"])["run"], "alpha-1");
    assert_eq!(world.json(0, &["status", "e"])["run"], "elsewhere");
    world.json(16, &["restore", "alpha-12", "--review"]);
    assert_eq!(world.json(0, &["accept"])["run"], "alpha-12");
}

#[test]
fn a_bad_flag_is_a_usage_error_in_json_too() {
    let world = World::new(Way::Local);
    world.stage(&[]);
    for flags in [
        &["--nonsense"][..],
        &["--on-conflict", "mine"],
        &["--lock-timeout", "5"],
        &["--lock-timeout", "99999999999999999999999d"],
        &["--retry-delays", "1s,1s,1s"],
        &["--limit", "speed=1"],
        &["--limit", "entries=-1"],
        &["--via", "'unclosed"],
        &["--via", ""],
        &["--archive-complete"],
    ] {
        assert_eq!(world.json(2, &[&["restore", RUN], flags].concat())["code"], "usage", "{flags:?}");
    }
    assert_eq!(world.json(2, &["run", "--retry-delays", "1s,1s,1s", "--", "true"])["code"], "usage");
    assert_eq!(world.json(0, &["status"])["runs"][0]["state"], "staged");
}

#[test]
fn with_json_the_commands_output_goes_to_standard_error() {
    let world = World::new(Way::Local);
    let ran = world.cli(&["run", "--json", "--", "echo", "noise"]);
    assert_eq!(serde_json::from_str::<serde_json::Value>(&ran.stdout).unwrap()["command"]["exit"], 0);
    assert_eq!(ran.stderr, "noise\n");
    assert_eq!(world.cli(&["run", "-q", "--", "echo", "plain"]).stdout, "plain\n");
    assert_eq!(world.json(125, &["run", "-C", "nowhere", "--", "true"])["code"], "bad_workspace");
}

#[test]
fn completions_and_man_pages_know_every_command() {
    let world = World::new(Way::Local);
    world.on_host("copyback completions bash >bash; bash -n bash; grep -q -- --on-conflict bash");
    world.on_host(
        "copyback man | grep -q '^.TH copyback'; copyback man pages; grep -q resolved pages/copyback-repair.1",
    );
}
