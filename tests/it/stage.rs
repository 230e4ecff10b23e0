//! Filling a sandbox, and refusing to.

use std::os::unix::fs::PermissionsExt;

use crate::support::{RUN, Way, World, both_ways, contents, rows, wait_until};

fn stage_at(world: &World, status: i32, sandbox: &str, flags: &[&str]) -> serde_json::Value {
    let via: &[&str] = if world.way == Way::Shell { &["--via", "env"] } else { &[] };
    world.json(status, &[&["stage", "--sandbox", sandbox], via, flags].concat())
}

#[track_caller]
fn assert_no_run(world: &World) {
    assert_eq!(world.json(0, &["status"])["runs"], serde_json::json!([]));
}

#[test]
fn the_sandbox_is_a_copy_with_a_clean_repository() {
    both_ways(|world| {
        world.on_host(
            r#"fill a src/deep/b "$(printf 'odd\n\377 name')" "$(printf 'n%.0s' $(seq 200))/c"; chmod +x a; mkdir empty
            ln -s 'src//./deep' link; ln -s "$(printf 'far/%.0s' $(seq 40))" long-link; repo"#,
        );
        let report = world.stage(&[]);
        assert_eq!((&report["state"], &report["turn"]), (&"staged".into(), &0.into()));
        assert_eq!(contents(&world.sandbox), contents(&world.host));
        world.in_sandbox("clean; test ! -e .git/hooks");
        assert_eq!(world.state.metadata().unwrap().permissions().mode() & 0o777, 0o700);
        assert_eq!(world.restore(0, &[])["changes"], serde_json::json!([]));
    });
}

#[test]
fn folders_that_did_not_change_are_not_read_as_deleted() {
    both_ways(|world| {
        world.on_host("fill a kept/b kept/deeper/c");
        world.stage(&[]);
        for turn in ["first", "second"] {
            world.in_sandbox(&format!("edit a 1 {turn}"));
            assert_eq!(rows(&world.restore(0, &[])["changes"], "action"), ["a modified"]);
            world.json(0, &["refresh", RUN]);
        }
        assert_eq!(contents(&world.sandbox), contents(&world.host));
    });
}

#[test]
fn run_does_the_whole_job_while_the_host_is_edited() {
    let world = World::new(Way::Local);
    world.on_host("fill a b; repo");
    let script = r#"sed -i 1s/.*/sandbox/ a; git commit -qam work; sed -i '$s/.*/host/' "$TOP/host/a"; exit 3"#;
    let report = world.json(3, &["run", "--", "sh", "-c", script]);
    assert_eq!(rows(&report["changes"], "action"), ["a merged"]);
    assert_eq!(
        world.on_host("sed -n '1p;$p' a; git log -1 --format=%s; git status --short"),
        "sandbox\nhost\nwork\n M a"
    );
    assert_eq!(report["sandbox"], serde_json::Value::Null);
    assert_eq!(world.on_host(r#"git for-each-ref refs/copyback; ls "$COPYBACK_HOME/sandboxes""#), "");
}

#[test]
fn a_missing_workspace_is_named() {
    let world = World::new(Way::Local);
    let failure = world.json(1, &["stage", "-C", "nowhere"]);
    assert_eq!(failure["code"], "bad_workspace");
    assert!(failure["message"].as_str().unwrap().contains("nowhere"));
    assert!(!world.state.exists());
}

#[test]
fn a_sandbox_that_overlaps_the_workspace_is_refused() {
    both_ways(|world| {
        world.on_host(r#"fill a; ln -s host "$TOP/alias""#);
        let before = contents(&world.host);
        for path in ["host", "host/new/box", "alias/box", "."] {
            let failure = stage_at(world, 1, world.path(path).to_str().unwrap(), &["--existing", "replace"]);
            assert_eq!(failure["reason"], "bad_sandbox_path", "{path}");
        }
        assert_eq!(contents(&world.host), before);
        assert_no_run(world);
    });
}

#[test]
fn a_sandbox_that_is_a_file_or_not_empty_is_refused() {
    both_ways(|world| {
        world.on_host(r#"fill a "$TOP/box/theirs""#);
        let before = contents(&world.sandbox);
        assert_eq!(stage_at(world, 1, world.sandbox.to_str().unwrap(), &[])["reason"], "sandbox_not_empty");
        assert_eq!(
            stage_at(world, 1, world.sandbox.join("theirs").to_str().unwrap(), &[])["reason"],
            "bad_sandbox_path"
        );
        assert_eq!(contents(&world.sandbox), before);
        assert_no_run(world);
    });
}

#[test]
fn a_folder_that_we_did_not_make_is_emptied_not_removed() {
    both_ways(|world| {
        world.on_host(r#"fill a d/b; repo; mkdir -p "$TOP/box/lost+found""#);
        world.stage(&[]);
        assert_eq!(world.restore(0, &[])["changes"], serde_json::json!([]));
        world.json(0, &["discard", RUN]);
        assert_eq!(world.in_sandbox("ls -A"), "lost+found");
    });
}

#[test]
fn replace_empties_the_folder_first() {
    both_ways(|world| {
        world.on_host(r#"fill a "$TOP/box/old/file" "$TOP/box/.hidden""#);
        world.stage(&["--existing", "replace"]);
        assert_eq!(contents(&world.sandbox), contents(&world.host));
    });
}

#[test]
fn keep_overwrites_staged_paths_and_leaves_the_rest_alone() {
    both_ways(|world| {
        world.on_host(r#"fill a d/b e/c f; repo; mkdir "$TOP/box" "$TOP/outside""#);
        world.in_sandbox("fill a d/theirs image/tool node_modules/pkg/x f/in-the-way; ln -s ../outside e");
        world.stage(&["--existing", "keep"]);
        assert_eq!(world.on_host(r#"cmp e/c "$TOP/box/e/c"; cmp f "$TOP/box/f"; ls "$TOP/outside""#), "");
        world.in_sandbox("edit a 1 new; edit image/tool 1 new; fill image/made d/made");
        let report = world.restore(0, &[]);
        assert_eq!(rows(&report["changes"], "action"), ["a modified", "d/made added", "image/made added"]);
        assert_eq!(rows(&report["skipped"], "reason"), ["image/tool preexisting"]);
        world.json(0, &["discard", RUN]);
        assert_eq!(world.in_sandbox("find . ! -type d | sort"), "./d/theirs\n./image/tool\n./node_modules/pkg/x");
    });
}

#[test]
fn an_id_returns_its_run_and_belongs_to_one_workspace() {
    both_ways(|world| {
        world.on_host(r#"fill a; mkdir "$TOP/other""#);
        let mut first = world.stage(&[]);
        world.in_sandbox("edit a 1 work");
        let second = world.stage(&[]);
        first["stats"] = second["stats"].clone();
        assert_eq!(second, first);
        assert_eq!(world.in_sandbox("head -1 a"), "work");
        assert_eq!(world.json(1, &["stage", "--id", RUN, "-C", "../other"])["code"], "wrong_state");
        assert_eq!(world.json(2, &["stage", "--id", "../escape"])["code"], "usage");
    });
}

#[test]
fn a_named_staging_that_was_cut_off_resumes() {
    let world = World::new(Way::Shell);
    world.on_host(r#"fill a b c d; repo; printf '#!/bin/sh\nhead -c 2048 | "$@"\n' >"$TOP/cut"; chmod +x "$TOP/cut""#);
    let (sandbox, cut) = (world.sandbox.to_str().unwrap(), format!("'{}'", world.path("cut").display()));
    let failed = world.json(1, &["stage", "--id", RUN, "--sandbox", sandbox, "--via", &cut, "--retry-delays", "none"]);
    assert_eq!(failed["code"], "stage_failed");
    assert_eq!(world.json(0, &["status", RUN])["state"], "staging");
    assert_eq!(world.restore(1, &[])["code"], "wrong_state");
    world.stage(&[]);
    assert_eq!(contents(&world.sandbox), contents(&world.host));
}

#[test]
fn a_large_staging_frees_the_lock_while_its_transport_hangs_and_resumes_after_a_cut() {
    let world = World::new(Way::Shell);
    world.on_host("fill a dir/b; repo; head -c 40000000 /dev/urandom >large");
    let script = format!(r#"case $3 in *": unpack;"*) {}; head -c 9000000 | "$@" ;; *) "$@" ;; esac"#, world.gate());
    let via = crate::transports::via(&world, &script);
    let sandbox = world.sandbox.to_str().unwrap();
    let staging =
        world.start(&["stage", "--json", "--id", RUN, "--sandbox", sandbox, "--via", &via, "--retry-delays", "none"]);
    world.at_gate();
    let workspace = std::fs::File::open(&world.host).unwrap();
    wait_until("the lock is free", || workspace.try_lock().is_ok());
    workspace.unlock().unwrap();
    world.touch("go");
    assert_eq!(staging.report(1)["code"], "stage_failed");
    world.stage(&[]);
    world.on_host(&format!("diff -r -x .git -x .copyback-sandbox . '{}'", world.sandbox.display()));
}

#[test]
fn a_missing_program_is_named_and_nothing_is_made() {
    let world = World::new(Way::Shell);
    world.on_host(r#"fill a; mkdir "$TOP/bin"; for t in sh cat mkdir rm mv find cksum; do ln -s "$(command -v $t)" "$TOP/bin"; done"#);
    let no_ssh = world.copyback(&["stage", "--ssh", "box.invalid"]).env("PATH", world.path("bin")).output().unwrap();
    assert!(String::from_utf8_lossy(&no_ssh.stderr).contains("cannot start `ssh`"));
    let via = format!("env 'PATH={}'", world.path("bin").display());
    let no_tar = world.json(1, &["stage", "--via", &via, "--sandbox", world.sandbox.to_str().unwrap()]);
    assert_eq!(no_tar["message"], "the sandbox has no `tar`; install it there");
    assert!(!world.sandbox.exists());
    assert_no_run(&world);
}

#[test]
fn staging_waits_for_the_lock_and_for_a_transport_only_so_long() {
    let world = World::new(Way::Local);
    assert_eq!(
        world.json(1, &["stage", "--via", "sh -c 'exec sleep 600'", "--idle-timeout", "50ms", "--retry-delays=none"])["reason"],
        "transfer_stalled"
    );
    let _held = copyback::testing::LockHolder::hold(&world.host).unwrap();
    assert_eq!(world.json(11, &["stage", "--lock-timeout", "50ms"])["reason"], "workspace_locked");
    assert_eq!(world.json(125, &["run", "--lock-timeout", "50ms", "--", "true"])["reason"], "workspace_locked");
    assert_no_run(&world);
}

#[test]
fn an_unknown_run_names_the_state_folder() {
    let world = World::new(Way::Local);
    let failure = world.json(1, &["restore", "nothing"]);
    assert_eq!(failure["code"], "unknown_run");
    assert!(failure["message"].as_str().unwrap().contains(world.state.to_str().unwrap()));
}

#[test]
fn runs_share_base_bytes_and_each_keeps_them_alive() {
    let world = World::new(Way::Local);
    world.on_host("fill a b");
    world.json(0, &["stage", "--id", "earlier"]);
    world.stage(&[]);
    assert_eq!(world.on_host(r#"ls "$COPYBACK_HOME/blobs" | wc -l"#).trim(), "1");
    world.json(0, &["discard", "earlier"]);
    world.in_sandbox("edit a 1 sandbox");
    world.on_host("edit a 20 host");
    assert_eq!(rows(&world.restore(0, &[])["changes"], "action"), ["a merged"]);
    world.json(0, &["discard", RUN]);
    assert_eq!(world.on_host(r#"ls "$COPYBACK_HOME/blobs""#), "");
}

#[test]
fn a_sandbox_never_replaces_the_state_folder() {
    both_ways(|world| {
        world.json(0, &["stage", "--id", "earlier"]);
        assert_eq!(
            stage_at(world, 1, world.state.to_str().unwrap(), &["--existing", "replace"])["reason"],
            "bad_sandbox_path"
        );
        assert_eq!(world.json(0, &["status", "earlier"])["state"], "staged");
    });
}

#[test]
fn keep_spares_an_ignored_folder_that_was_there_whatever_the_rules_become() {
    both_ways(|world| {
        world.on_host(r#"echo out >.gitignore; repo; fill "$TOP/box/out/theirs""#);
        world.stage(&["--existing", "keep"]);
        world.in_sandbox("fill out/made; git add -f out/made; git commit -qm made; : >.gitignore");
        assert_eq!(rows(&world.restore(0, &[])["changes"], "action"), [".gitignore modified", "out/made added"]);
        world.json(0, &["refresh", RUN]);
        assert_eq!(world.restore(0, &[])["changes"], serde_json::json!([]));
        world.json(0, &["discard", RUN]);
        assert_eq!(world.in_sandbox("find . ! -type d"), "./out/theirs");
    });
}

#[test]
fn a_refresh_keeps_a_link_to_a_folder() {
    both_ways(|world| {
        world.on_host("fill d/a");
        world.stage(&[]);
        world.in_sandbox("ln -s d link");
        world.restore(0, &[]);
        world.json(0, &["refresh", RUN]);
        assert_eq!(contents(&world.sandbox), contents(&world.host));
    });
}

#[test]
fn a_refresh_replaces_what_could_not_come_back_and_follows_no_link() {
    both_ways(|world| {
        world.on_host(r#"fill d/a d/b pipe locked/c "$TOP/out/a" "$TOP/out/b""#);
        world.stage(&[]);
        world.in_sandbox(r#"rm -r d pipe; ln -s "$TOP/out" d; mkfifo pipe; chmod 555 locked"#);
        world.restore(0, &[]);
        let outside = contents(&world.path("out"));
        world.on_host("rm d/a; edit d/b 1 host; fill locked/new");
        world.json(0, &["refresh", RUN]);
        assert_eq!((contents(&world.path("out")), contents(&world.sandbox)), (outside, contents(&world.host)));
        assert_eq!(world.restore(0, &[])["changes"], serde_json::json!([]));
    });
}

#[test]
fn the_state_folder_of_macos_keeps_its_runs_and_has_its_sandboxes_where_no_space_is_added() {
    let mut world = World::new(Way::Local);
    world.state = world.path("home/Library/Application Support/copyback");
    world.on_host("fill a");
    let report = world.json(0, &["stage", "--id", RUN]);
    let sandbox = world.path("home/.local/state/copyback/sandboxes/r1");
    assert_eq!(report["sandbox"], sandbox.to_str().unwrap());
    assert!(world.state.join("runs/r1/run.json").exists());
    world.json(0, &["refresh", RUN, "--fresh"]);
    world.json(0, &["discard", RUN]);
    assert!(!sandbox.exists());
}
