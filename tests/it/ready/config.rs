//! `copyback.toml`, its profiles, and `trust`.

use std::fs;

use copyback::StageOptions;

use crate::support::git::warnings;
use crate::support::{RUN, Way, World, locally};

fn trusting(text: &str) -> World {
    let world = World::new(Way::Local);
    world.on_host("fill a one two; printf 'one\ntwo\n' >.gitignore; echo two >list");
    fs::write(world.host.join("copyback.toml"), text).unwrap();
    world.json(0, &["trust"]);
    world
}

#[test]
fn a_file_counts_only_once_it_is_trusted_and_only_for_its_workspace() {
    locally(|world| {
        world.on_host(r#"echo 'after-apply = "touch ../ran"' >copyback.toml; cp -R . ../twin"#);
        assert_eq!(warnings(&world.json(0, &["run", "--", "true"])), ["config_ignored"]);
        assert_eq!(world.json(1, &["stage", "--profile", "x"])["reason"], "untrusted_config");
        world.json(0, &["trust"]);
        assert_eq!(warnings(&world.json(0, &["run", "--no-config", "--", "true"])), [""; 0]);
        assert_eq!(warnings(&world.json(0, &["run", "-C", "../twin", "--", "true"])), ["config_ignored"]);
        assert!(!world.path("ran").exists());
        world.json(0, &["run", "--", "true"]);
        assert!(world.path("ran").exists());
    });
}

#[test]
fn flags_win_over_a_profile_which_wins_over_the_top_and_lists_add_up() {
    let world = trusting(
        "copy-in = 'one'\nreview = true\nenv = { A = 'top', B = 1 }\n\
         [profile.quick]\nreview = false\ncopy_in_from = ['list']\nenv = ['A=quick']\n\
         [profile.bare]\ncopy-in = []\nevents = 'log'\n",
    );
    let look = "echo $A $B $(ls one two 2>/dev/null); date +%N >new";
    let seen = |status, flags: &[&str]| {
        let ran = world.cli(&[&["run"], flags, &["--", "sh", "-c", look]].concat());
        assert_eq!(ran.status, status, "{}", ran.stderr);
        ran.stdout
    };
    assert_eq!(seen(125, &[]), "top 1 one\n");
    assert_eq!(seen(0, &["--profile", "quick"]), "quick 1 one two\n");
    assert_eq!(seen(125, &["--profile", "quick", "--env", "A=flag", "--review", "--exclude", "one"]), "flag 1 two\n");
    assert_eq!(seen(125, &["--profile", "bare"]), "top 1\n");
    assert!(world.has("log", "staging_started"));
    assert!(
        world.json(2, &["stage", "--profile", "slow"])["message"].as_str().unwrap().ends_with("it has bare, quick")
    );
}

#[test]
fn a_restore_reads_the_file_only_for_a_profile() {
    let world = trusting("[profile.theirs]\non-conflict = 'sandbox'\nsetup = 'false'\n");
    world.stage(&[]);
    world.on_host("edit a 1 HOST; edit ../box/a 1 BOX");
    world.restore(14, &[]);
    world.json(0, &["repair", RUN, "--profile", "theirs"]);
    assert!(world.has("a", "BOX"));
}

#[test]
fn a_change_fails_with_the_difference_and_no_value_is_stored_or_shown() {
    let world = trusting("env = ['A=heron']\ncopy-in-from = 'list'\n[profile.env.env]\nB = 'heron'\n");
    assert_eq!(world.on_host("grep -rl heron ../state || :"), "");
    let changes = [
        (r#"echo 'C = "egret"' >>copyback.toml"#, "\n  + C = \"…\""),
        ("sed -i.old s/heron/egret/ copyback.toml", "a value of `env`"),
        ("echo one >list", "\n  - two\n  + one"),
        ("rm copyback.toml", "has gone"),
    ];
    for (change, shown) in changes {
        world.on_host(change);
        let ran = world.cli(&["run", "--", "true"]);
        assert!(ran.status == 125 && ran.stderr.contains(shown), "{}", ran.stderr);
        assert!(!ran.stderr.contains("heron") && !ran.stderr.contains("egret"), "{}", ran.stderr);
        world.on_host("copyback run --no-config -- true; copyback trust; copyback run -- true");
    }
    assert_eq!(world.json(2, &["trust"])["reason"], "bad_option");
}

#[test]
fn a_fault_is_named_with_its_line() {
    let faults: [(&[u8], &str); 11] = [
        (b"\non-conflcit = 'host'", "line 2: unknown key `on-conflcit`; did you mean `on-conflict`?"),
        (b"[profile.a]\n\ndepth = -1", "line 3: bad value for `depth`"),
        (b"on-conflict = 'mine'", "line 1: bad value for `on-conflict`"),
        (b"review\xc2\xa0= true", "the line has U+00A0"),
        (b"review = 'yes'", "line 1: bad value for `review`"),
        (b"# note\nsetup = npm ci", "line 2: "),
        (b"copy-in = []\ncopy_in = []", "is given twice"),
        (b"profile = 'a'", "line 1: a profile is a table"),
        (b"dry-run = true", "line 1: `dry-run` is about one restore"),
        (b"[profile.a]\nno-network = true", "with [profile.a]: --writable and --no-network need --isolate"),
        (b"\xff\xfer\0", "is not UTF-8"),
    ];
    locally(|world| {
        for (text, cause) in faults {
            fs::write(world.host.join("copyback.toml"), text).unwrap();
            let refusal = world.json(2, &["trust"]);
            assert!(refusal["message"].as_str().unwrap().contains(cause), "{refusal}");
        }
    });
}

#[tokio::test]
async fn the_library_reads_the_file_only_when_asked_and_as_windows_saves_it() {
    let world = trusting("\u{feff}# note\r\nbranch = \"x\"\r\nno-git = true\r\n");
    world.engine().stage(StageOptions::new(&world.host)).await.unwrap();
    let refusal = world.engine().stage(StageOptions::new(&world.host).config()).await.unwrap_err();
    assert!(refusal.to_string().contains("--no-git"), "{refusal}");
}

#[test]
fn later_commands_get_the_files_variables_for_as_long_as_it_is_trusted() {
    let world = trusting("setup = 'test $A = 2'\nenv = ['A=1']\n[profile.p]\nenv = ['A=2']\n");
    world.stage(&["--profile", "p"]);
    world.exec(0, "test $A = 2");
    world.json(0, &["refresh", RUN, "--fresh"]);
    world.on_host("echo >>copyback.toml");
    assert!(world.exec(125, "true")["message"].as_str().unwrap().contains("give --env A=VALUE"));
    world.json(0, &["exec", RUN, "--env", "A=3", "--", "sh", "-c", "test $A = 3"]);
}

#[test]
fn the_files_deadline_bounds_the_restore_of_a_run() {
    let world = trusting("deadline = '1h'\n[profile.p]\ndeadline = '3s'\ncollect = 'sleep 600'\n");
    assert_eq!(world.json(125, &["run", "--profile", "p", "--", "true"])["reason"], "deadline_passed");
}

#[test]
fn a_subfolder_never_drops_the_repositorys_file_in_silence() {
    let world = trusting("env = ['A=1']\n");
    world.on_host("fill sub/a; repo");
    let run = |status, flags: &[&str]| {
        world.json(status, &[&["run", "-C", "sub"], flags, &["--", "sh", "-c", "test $A"]].concat())
    };
    assert!(warnings(&run(1, &[])).contains(&"config_ignored"));
    run(0, &["--whole-repo"]);
    world.on_host("echo 'whole-repo = true' >>copyback.toml; copyback trust");
    run(0, &[]);
    world.on_host("echo 'isolate = true' >copyback.toml; copyback trust");
    assert_eq!(run(2, &[])["reason"], "bad_option");
}
