//! Reflogs and symbolic branches, in each way of storing refs.

use crate::support::git::{PROJECT, ref_formats};
use crate::support::{RUN, Way, World};

#[test]
fn git_switch_leads_back_after_a_restore_and_after_an_undo() {
    for format in ref_formats() {
        for (start, work) in [("", "-c feat"), ("", "--detach"), ("git switch -q --detach", "-c feat")] {
            let w = World::new(Way::Local);
            let setup = format!("git init -qb main {format}; {PROJECT}; {start}");
            w.diverge(&setup, "", &format!("git switch -q {work}; fill n; commit"));
            let place =
                |name: &str| w.on_host(&format!("git rev-parse {name} --symbolic-full-name {name} | grep -vx HEAD"));
            let before = place("HEAD");
            w.restore(0, &[]);
            assert_eq!(place("@{-1}"), before, "{format} {start} {work}");
            let after = w.on_host("git symbolic-ref -q --short HEAD || git rev-parse HEAD");
            w.json(0, &["undo", RUN]);
            assert_eq!(place("HEAD"), before);
            let logged = w.on_host("clean; git log -g -1 --format=%gs");
            assert!(logged.starts_with(&format!("checkout: moving from {after} to ")), "{logged}");
        }
    }
}

#[test]
fn a_symbolic_branch_stays_one_and_each_ref_on_the_way_logs_the_move() {
    for (format, way) in ref_formats().into_iter().zip([Way::Shell, Way::Local]) {
        let w = World::new(way);
        let link = "git symbolic-ref refs/heads/master refs/heads/main; git symbolic-ref HEAD refs/heads/master";
        w.diverge(&format!("git init -qb main {format}; {PROJECT}; {link}"), "", "clean; edit a 1 box; commit");
        let state = "clean; git symbolic-ref --no-recurse HEAD; git symbolic-ref refs/heads/master; git rev-parse main";
        let before = w.on_host(state);
        w.restore(0, &[]);
        w.assert_followed();
        let logged = w.on_host("for name in HEAD master main; do git log -g -1 --format=%gs $name; done | uniq");
        assert_eq!(logged, format!("copyback: restore run {RUN}"));
        w.json(0, &["undo", RUN]);
        assert_eq!(w.on_host(state), before);
    }
}

#[test]
fn only_the_refs_that_git_would_log_are_logged() {
    let kept_tag = format!("refs/copyback/runs/{RUN}/tags/v1");
    let everything = format!("HEAD refs/heads/main refs/heads/side {kept_tag}");
    for format in ref_formats() {
        for (setup, logged) in [
            ("git config core.logAllRefUpdates false; repo".into(), ""),
            (format!("{PROJECT}; git config core.logAllRefUpdates false"), "HEAD refs/heads/main"),
            (PROJECT.into(), "HEAD refs/heads/main refs/heads/side"),
            (format!("{PROJECT}; git config core.logAllRefUpdates always"), &everything),
        ] {
            let w = World::new(Way::Local);
            let work = "edit a 1 box; commit; git branch side; git tag v1";
            w.diverge(&format!("git init -qb main {format}; fill a; {setup}"), "", work);
            w.on_host(&format!("TZ=JST-9 copyback restore {RUN}"));
            let is_logged = "git log -g -1 --date=raw --format='%gd %gs' $name | grep -q '+0900} copyback'";
            let list = format!("for name in {everything}; do if {is_logged}; then echo $name; fi; done | xargs");
            assert_eq!(w.on_host(&list), logged, "{format} {setup}");
        }
    }
}
