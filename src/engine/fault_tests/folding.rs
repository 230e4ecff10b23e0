//! A host on which names that differ in case or Unicode form are one name, and a sandbox on which they are two.

use super::scene::{Scene, one_attempt};
use crate::disk::sim::{Quirk, Simulator};
use crate::{Code, ConflictKind, Policy};

const COMPOSED: &str = "caf\u{e9}";
const DECOMPOSED: &str = "cafe\u{301}";

fn folding() -> Simulator {
    Simulator::new().with(Quirk::Folding)
}

fn scene(sandbox: &str, host: &str) -> Scene {
    Scene::new(&format!("fill readme docs/a docs/b {COMPOSED}"), sandbox, host)
}

#[test]
fn a_rename_in_spelling_alone_keeps_the_content() {
    for rename in ["mv readme README", "mv docs Docs", &format!("mv {COMPOSED} {DECOMPOSED}")] {
        let scene = scene(rename, "");
        let before = scene.files();
        scene.restore(Some(&folding())).unwrap_or_else(|error| panic!("{rename}: {error}"));
        scene.sh("live", "diff -r -x .copyback-sandbox host box >&2");
        scene.runtime.block_on(scene.run(Some(&folding())).undo()).unwrap_or_else(|error| panic!("{rename}: {error}"));
        assert_eq!(scene.files(), before, "{rename}");
    }
}

#[test]
fn a_host_edit_follows_a_rename_in_case_alone() {
    let scene = scene("mv readme README", "edit readme 3 host");
    scene.restore(Some(&folding())).unwrap();
    assert_eq!(scene.sh("live/host", "ls | grep -i readme; sed -n 3p README"), "README\nhost\n");
}

#[test]
fn names_that_collide_are_a_conflict_before_any_write() {
    let twin = format!("fill {DECOMPOSED}");
    let cases = [
        ("fill README", ""),
        ("fill new NEW", ""),
        ("fill new/a NEW/a", ""),
        ("fill DOCS/a", ""),
        ("fill DOCS", ""),
        ("fill notes", "fill NOTES"),
        ("ln -s docs Lib; fill lib/a", ""),
        (&twin, ""),
    ];
    for (sandbox, host) in cases {
        let scene = scene(sandbox, host);
        let before = scene.files();
        let error = scene.restore(Some(&folding())).expect_err(sandbox);
        let report = error.report().unwrap();
        assert_eq!((error.code(), report.host_written), (Code::RestoreConflict, false), "{sandbox}: {error}");
        assert_eq!(report.conflicts[0].kind, ConflictKind::NameCollision, "{sandbox}");
        assert_eq!(scene.files(), before, "{sandbox}");
    }
}

#[test]
fn markers_keep_both_of_two_names_that_collide() {
    let scene = scene("echo sandbox >README", "");
    let options = one_attempt().on_conflict(Policy::Markers);
    scene.runtime.block_on(scene.run(Some(&folding())).restore(options)).unwrap();
    assert_eq!(scene.sh("live/host", "head -n 1 readme; cat README?*"), "line 1 of readme\nsandbox\n");
}
