//! The merge table and the conflict policies, on real files.

use crate::support::{World, both_ways, locally, rows};

/// Restores cleanly, and runs `check` on the host.
#[track_caller]
fn merges(setup: &str, host: &str, sandbox: &str, check: &str) {
    both_ways(|w| {
        w.diverge(setup, host, sandbox);
        w.restore(0, &[]);
        w.on_host(check);
    });
}

#[track_caller]
fn conflicts(setup: &str, host: &str, sandbox: &str, expected: &[&str]) {
    both_ways(|w| {
        w.diverge(setup, host, sandbox);
        w.assert_held(expected);
    });
}

#[test]
fn separate_changes_are_combined_and_reported() {
    both_ways(|w| {
        let host = "edit host 1 host; edit same 1 same; edit both 1 host; fill twin";
        let sandbox = "edit box 1 box; edit same 1 same; edit both 9 box; rm gone; fill new twin";
        w.diverge("fill host box same both gone", host, sandbox);
        let changes = rows(&w.restore(0, &[])["changes"], "action");
        assert_eq!(changes, ["both merged", "box modified", "gone deleted", "new added"]);
        w.in_sandbox("edit both 9 again");
        w.restore(0, &[]);
        assert_eq!(w.on_host("head -1 host; sed -n '1p;9p' both"), "host\nhost\nagain");
    });
}

#[test]
fn text_keeps_its_line_endings_and_encoding() {
    let write = |first: &str, last: &str| format!(r"printf '{first}\r\n\351\377\r\nc\nd\r\n{last}'");
    let [base, host, sandbox] = [("a", "e"), ("H", "e"), ("a", "S")].map(|(first, last)| write(first, last) + " >f");
    merges(&base, &host, &sandbox, &(write("H", "S") + " | cmp - f"));
}

#[test]
fn the_exec_bit_crosses_alone() {
    let check = "test \"$(ls -l a b | cut -c1-10 | xargs)\" = '-rwxr-x--- -rwx------'; grep host a; grep box b";
    merges("fill a b; chmod 640 a", "edit a 1 host; chmod 700 b", "chmod 6777 a; edit b 1 box", check);
}

#[test]
fn edits_follow_renamed_files_and_folders() {
    let host = "edit a 1 host; mv b b2; edit d/x 1 host; mv e e2; edit e2/y 1 host";
    let sandbox = "mv a a2; edit b 9 box; mv d d2; edit d2/x 9 box; edit e/y 9 box";
    let check = "test \"$(ls | xargs)\" = 'a2 b2 d2 e2'; grep host a2; grep box b2
        for file in d2/x e2/y; do grep host $file; grep box $file; done";
    merges("fill a b d/x e/y", host, sandbox, check);
}

#[test]
fn an_edit_follows_the_hosts_rename_in_every_turn() {
    both_ways(|w| {
        w.diverge("fill a; repo", "git mv a b; commit", "");
        for text in ["first", "second"] {
            w.in_sandbox(&format!("edit a 9 {text}; commit"));
            w.restore(0, &[]);
            assert_eq!(w.on_host("clean; ls; sed -n 9p b"), format!("b\n{text}"));
        }
    });
}

#[test]
fn an_edit_follows_a_tracked_file_into_an_ignored_folder() {
    merges("fill a; echo out >.gitignore; repo", "mkdir out; git mv a out; commit", "edit a 9 box", "grep box out/a");
}

#[test]
fn a_rename_conflicts_with_another_rename_and_with_a_deletion() {
    let expected = ["a renamed", "b deleted_in_sandbox", "c deleted_on_host"];
    conflicts("fill a b c", "mv a a1; mv b b1; rm c", "mv a a2; rm b; mv c c2", &expected);
}

#[test]
fn a_file_added_to_a_renamed_folder_is_a_conflict() {
    let expected = ["d/new folder_renamed", "e/new folder_renamed"];
    conflicts("fill d/x e/y", "mv d d2; fill e/new", "fill d/new; mv e e2", &expected);
    // Ignored files keep the old folder on disk, but it has moved all the same.
    let leave = |from: &str| format!("mv {from} {from}2; fill {from}/__pycache__/x");
    conflicts("fill d/x e/y", &(leave("d") + "; fill e/new"), &(leave("e") + "; fill d/new"), &expected);
}

#[test]
fn a_deleted_folder_keeps_the_hosts_new_and_ignored_files() {
    both_ways(|w| {
        w.diverge("fill d/a d/s/b d/x.log; echo '*.log' >.gitignore", "fill d/new", "rm -r d");
        assert_eq!(rows(&w.restore(0, &[])["skipped"], "reason"), ["d/new kept_on_host", "d/x.log kept_on_host"]);
        assert_eq!(w.on_host("ls d"), "new\nx.log");
    });
}

#[test]
fn files_links_and_folders_trade_places() {
    let sandbox = "rm -r d e f l; fill d f/x l/y; ln -s f e";
    merges("fill d/s/a e/b f; ln -s f l", "", sandbox, "test -f d; test -L e; test -f e/x; test ! -L l; test -f l/y");
}

#[test]
fn a_link_in_place_of_a_folder_is_never_followed() {
    for policy in ["markers", "host", "sandbox"] {
        locally(|w| {
            w.diverge("fill d/a d/b", "mv d ../outside; ln -s ../outside d", "edit d/a 1 box; rm d/b; fill d/new");
            let outside = crate::support::contents(&w.path("outside"));
            w.assert_held(&["d file_and_folder", "d/a deleted_on_host"]);
            w.repair_with(policy);
            assert_eq!(crate::support::contents(&w.path("outside")), outside);
        });
    }
}

#[test]
fn links_that_lead_outside_are_left_out_and_the_rest_applies() {
    both_ways(|w| {
        let sandbox =
            "ln -s ../a d/in; ln -s .. d/up; ln -s d/up/.. chain; ln -s \"$TOP\" absolute; ln a hard; mkfifo pipe";
        w.diverge("fill a d/b", "", sandbox);
        let mut skipped = rows(&w.restore(0, &[])["skipped"], "reason");
        skipped.sort();
        assert_eq!(skipped, ["absolute outside_link", "chain outside_link", "pipe special_file"]);
        assert_eq!(w.on_host("ls . d | xargs; find . -type f -links +1"), ".: a d hard d: b in up");
    });
}

#[test]
fn attributes_choose_how_a_file_merges() {
    both_ways(|w| {
        let setup = "fill d/log lock raw; printf 'lock -merge\\nraw binary\\n' >.gitattributes
            echo 'log merge=union' >d/.gitattributes; repo";
        let edits = |line, text| format!("edit d/log 1 {text}; edit lock {line} x; edit raw {line} x; commit");
        w.diverge(setup, &edits(1, "host"), &edits(9, "box"));
        w.assert_held(&["lock binary", "raw binary"]);
        w.repair_with("host");
        assert_eq!(w.on_host("clean; head -2 d/log; sed -n 9p lock"), "host\nbox\nline 9 of lock");
    });
}

#[test]
fn no_merge_driver_or_filter_runs() {
    both_ways(|w| {
        let define = "for key in merge.x.driver filter.x.smudge; do git config $key 'touch \"$TOP/ran\"'; done";
        let sandbox = format!("edit a 9 box; echo 'a merge=x filter=x' >.gitattributes; commit; {define}");
        w.diverge("fill a; repo", &format!("edit a 1 host; commit; {define}"), &sandbox);
        w.restore(0, &[]);
        w.on_host("test ! -e ../ran; grep host a; grep box a");
    });
}

/// One conflict of each kind, beside a change that merges.
fn collide(w: &World) {
    let setup = r"fill text kept lost dir/a calm; printf '\0base' >bin; ln -s base link";
    let side = |name| format!(r"edit text 1 {name}; printf '\0{name}' >bin; ln -sf {name} link; echo {name} >added");
    let host = side("host") + "; edit text 9 host; edit kept 1 host; rm lost; fill dir/new";
    let sandbox = side("box") + "; edit text 15 box; rm -r kept dir; edit lost 1 box; echo box >dir; edit calm 1 box";
    w.diverge(setup, &host, &sandbox);
    w.assert_held(&[
        "added both_added",
        "bin binary",
        "dir file_and_folder",
        "kept deleted_in_sandbox",
        "link link",
        "lost deleted_on_host",
        "text content",
    ]);
}

#[test]
fn markers_keep_both_sides() {
    both_ways(|w| {
        collide(w);
        w.repair_with("markers");
        assert_eq!(w.on_host("head -5 text"), "<<<<<<< host\nhost\n=======\nbox\n>>>>>>> sandbox");
        assert_eq!(w.on_host("ls *.sandbox-r1 | cut -d. -f1 | xargs"), "bin dir link lost");
        w.on_host("grep host bin kept; grep box calm; test -f dir/new; test ! -e lost");
    });
}

#[test]
fn host_and_sandbox_decide_only_the_overlaps_and_can_be_undone() {
    for (policy, winner, names) in [("host", "host", "dir/new kept"), ("sandbox", "box", "dir lost")] {
        locally(|w| {
            collide(w);
            let before = crate::support::contents(&w.host);
            w.repair_with(policy);
            assert_eq!(w.on_host("sed -n '1p;9p;15p' text; head -1 calm"), format!("{winner}\nhost\nbox\nbox"));
            assert_eq!(w.on_host("cat added; readlink link; tail -c +2 bin"), [winner; 3].join("\n"));
            assert_eq!(w.on_host("find dir* kept* lost* -type f 2>/dev/null | xargs"), names);
            w.json(0, &["undo", "r1"]);
            assert_eq!(crate::support::contents(&w.host), before);
        });
    }
}
