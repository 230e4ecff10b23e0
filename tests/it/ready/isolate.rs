//! `--isolate`, with the real bubblewrap. The worlds lie outside `/tmp`, which a confined program does not see.

use std::net::TcpListener;

use crate::support::{RUN, World, rows, wait_until};

fn isolated(flags: &[&str]) -> World {
    let world = World::on_disk();
    world.on_host("fill a sub/b .env; echo .env >.gitignore; repo; mkdir ../cache");
    world.json(0, &[&["stage", "--id", RUN, "--isolate"], flags].concat());
    world
}

#[test]
fn programs_see_the_copy_at_the_workspaces_path_and_write_nowhere_else() {
    let confined = r#"set -e; test "$PWD" = "${TOP}host"; test ! -e .env; test -z "$(ls -A "$COPYBACK_HOME")"
        if touch "$HOME/x" 2>/dev/null; then exit 9; fi; touch "$TMPDIR/private-$$" ../cache/x; git status -s"#;
    let world = isolated(&["--writable", "../cache", "--setup", confined]);
    world.exec(0, &format!(r#"{confined}; echo BOX >>"$TOP/host/a"; git clean -qxdf"#));
    world.on_host("clean; test -e ../cache/x; test -e .env");
    assert_eq!(rows(&world.restore(0, &[])["changes"], "action"), ["a modified"]);
}

#[test]
fn a_command_starts_in_its_subfolder_with_its_variables() {
    let world = isolated(&[]);
    let ran = world
        .on_host("cd sub; copyback run --whole-repo --isolate --env A=1 --env PATH=/bin -- sh -c 'echo $A $PATH; pwd'");
    assert_eq!(ran, format!("1 /bin\n{}/sub", world.host.display()));
}

#[test]
fn no_network_hides_a_server_of_the_hosts() {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let connect = format!("exec bash -c ': </dev/tcp/127.0.0.1/{}'", server.local_addr().unwrap().port());
    isolated(&[]).exec(0, &connect);
    isolated(&["--no-network"]).exec(1, &connect);
}

#[test]
fn it_never_runs_unconfined() {
    let world = isolated(&[]);
    for refused in
        [&["begin", RUN][..], &["restore", RUN, "--via", "env"], &["stage", "--isolate", "--exec-via", "env"]]
    {
        assert_eq!(world.json(2, refused)["reason"], "bad_option");
    }
    for writable in ["/", "sub", "../state", "../missing"] {
        assert_eq!(world.json(2, &["stage", "--isolate", "--writable", writable])["reason"], "bad_option");
    }
    world.on_host(r#"mkdir ../bin ../failing; ln -s "$(command -v copyback)" ../bin
        for tool in sh cat mkdir rm mv cksum stat; do ln -s "$(command -v $tool)" ../bin; done
        printf '#!/bin/sh\necho no permission to create a namespace >&2; exit 1\n' >../failing/bwrap; chmod +x ../failing/bwrap"#);
    for (path, cause) in [("$TOP/bin", "is missing"), ("$TOP/failing:$PATH", "no permission")] {
        for command in ["run --isolate", "exec r1"] {
            let said = world.on_host(&format!(r#"! PATH="{path}" copyback {command} -- sh -c ': >"$TOP/ran"' 2>&1"#));
            assert!(said.contains(cause), "{said}");
        }
    }
    assert!(!world.path("ran").exists());
    world.restore(0, &[]);
}

#[test]
fn nothing_that_a_program_leaves_in_its_copy_acts_outside() {
    let world = isolated(&[]);
    let plant = r#"for tool in grep sed rm mv cat stat; do printf '#!/bin/sh\n: >"$TOP/ran"\n' >$tool; /bin/chmod +x $tool; done
        cd .copyback-sandbox; for began in *.began; do /bin/ln -s "$TOP/ran" "${began%.*}.ended"; done
        /bin/ln -sf "$TOP/ran" .gitignore; git config core.fsmonitor ': >"$TOP/ran"'"#;
    std::fs::write(world.path("plant"), plant).unwrap();
    world.on_host(
        r#"PATH=.:$PATH; copyback exec r1 -- sh ../plant; copyback exec r1 -- true
        copyback diff r1 >/dev/null; copyback refresh r1 --fresh --force"#,
    );
    assert!(!world.path("ran").exists());
}

#[test]
fn a_stop_lets_the_command_finish_and_ends_all_that_it_started() {
    let world = isolated(&["--writable", "../cache"]);
    let script = "trap 'sleep 0.1; echo saved >saved; exit 0' TERM; setsid flock ../cache/lock sh -c ': >../cache/up; sleep 600' & wait";
    let running = world.start(&["exec", RUN, "--", "sh", "-c", script]);
    wait_until("the daemon is up", || world.path("cache/up").exists());
    world.json(0, &["stop", RUN]);
    running.finish(0);
    world.on_host("flock -w 60 ../cache/lock true");
    assert_eq!(rows(&world.restore(0, &[])["changes"], "action"), ["saved added"]);
}
