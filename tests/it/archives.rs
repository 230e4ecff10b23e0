//! `--archive` and `--bundle`, for providers that only offer a download.

use std::fs;

use serde_json::Value;
use tar::EntryType;

use crate::support::*;

/// A tar made header by header, with names that no real writer would accept.
#[derive(Default)]
pub struct Crafted(pub Vec<u8>);

impl Crafted {
    /// A header that claims `size` bytes.
    pub fn header(mut self, kind: EntryType, name: &str, link: &str, size: u64) -> Self {
        let mut header = tar::Header::new_gnu();
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.as_old_mut().linkname[..link.len()].copy_from_slice(link.as_bytes());
        header.set_entry_type(kind);
        header.set_mode(0o6755);
        header.set_size(size);
        header.set_cksum();
        self.0.extend(header.as_bytes());
        self
    }

    fn with_body(self, kind: EntryType, name: &str, body: &str) -> Self {
        let mut bytes = self.header(kind, name, "", body.len() as u64).0;
        bytes.extend(body.as_bytes());
        bytes.resize(bytes.len().next_multiple_of(512), 0);
        Self(bytes)
    }

    pub fn file(self, name: &str, body: &str) -> Self {
        let tar = if name.len() > 100 { self.with_body(EntryType::GNULongName, "long", name) } else { self };
        tar.with_body(EntryType::Regular, &name[..name.len().min(100)], body)
    }

    /// Ends the tar, and puts it where [`restore`] looks.
    pub fn save(self, world: &World) {
        fs::write(world.path("download"), [self.0, vec![0; 1024]].concat()).unwrap();
    }
}

/// Restores from `$TOP/download`.
#[track_caller]
pub fn restore(world: &World, status: i32, flags: &[&str]) -> Value {
    world.restore(status, &[&["--archive", "../download"], flags].concat())
}

fn staged(setup: &str) -> World {
    let world = World::new(Way::Local);
    world.on_host(setup);
    world.stage(&[]);
    world
}

/// Each of `writers` prints a tar of the folder `box`. All must give the same workspace.
fn assert_same_result(writers: &[&str]) {
    for writer in writers {
        let world = staged("fill a gone tool dir/b");
        world.in_sandbox(
            "edit a 1 sandbox; rm gone; chmod +x tool; ln a hard; ln -s dir/b link; mkdir empty
             long=$(printf '%0120d' 0); fill $long/$long; echo x >'two words \u{e9}'
             echo x | dd of=holes bs=1 seek=70000; fill node_modules/junk",
        );
        let mut wanted = contents(&world.sandbox);
        wanted.retain(|path, _| !path.starts_with("node_modules"));
        world.sh(&world.path(""), &format!("{{ {writer}; }} >download; rm -r box"));
        restore(&world, 0, &["--archive-complete"]);
        assert!(contents(&world.host) == wanted, "{writer}: {:?}", contents(&world.host).keys());
    }
}

#[test]
fn every_layout_and_compression_gives_the_same_result() {
    assert_same_result(&[
        "tar -cf - -C box .",
        "tar -cf - box | gzip",
        "cd box; tar -cf - *; cd ..",
        "rm -r box/.copyback-sandbox; tar -cf - box",
        "mkdir -p home/user; cp -Rp box home/user; tar -cf - home",
        "tar -cf whole -C box .; head -c 5000 whole | gzip; tail -c +5001 whole | gzip",
        r"printf '\0\5\26\7\0\2\0\0Mac OS X        \0\0' | tee box/._a box/dir/._b >._box; tar -cf - ._box box",
    ]);
}

#[cfg(feature = "system-tests")]
#[test]
fn every_tar_program_gives_the_same_result() {
    assert_same_result(&[
        "tar -Scf - --format=gnu box",
        "tar -Scf - --format=pax box",
        "bsdtar -czf - box",
        "bsdtar -cf - --format=gnutar -C box .",
        "busybox tar -czf - -C box .",
    ]);
}

#[test]
fn an_archive_deletes_nothing_unless_it_is_said_to_be_complete() {
    let world = staged("fill a gone dir/b");
    world.in_sandbox("edit a 1 sandbox; rm -r gone dir; tar -cf ../download .");
    let report = restore(&world, 0, &[]);
    assert_eq!(rows(&report["skipped"], "reason"), ["dir missing_from_archive", "gone missing_from_archive"]);
    assert_eq!(world.on_host("head -qn 1 a gone dir/b"), "sandbox\nline 1 of gone\nline 1 of dir/b");
    restore(&world, 0, &["--archive-complete"]);
    assert_eq!(world.on_host("ls"), "a");
}

#[test]
fn an_archive_may_come_through_a_pipe() {
    let world = staged("fill a");
    world.in_sandbox("edit a 1 sandbox; tar -cf - . | gzip | copyback restore r1 --archive /dev/stdin");
    assert_eq!(contents(&world.host), contents(&world.sandbox));
}

#[test]
fn a_cut_or_damaged_archive_fails_and_changes_nothing() {
    let world = staged("fill a b");
    let before = contents(&world.host);
    let whole = Crafted::default().file("a", "new").file("c", "new");
    fs::write(world.path("endless"), &whole.0).unwrap();
    whole.save(&world);
    world.on_host("cd ..; mv download whole; gzip <whole >whole.gz");
    let damages = [
        "cat endless",
        "gzip <endless",
        "head -c 1024 whole",
        "head -c 1100 whole",
        "head -c 2560 whole",
        "head -c $(($(wc -c <whole.gz) - 4)) whole.gz",
        "head -c $(($(wc -c <whole.gz) - 8)) whole.gz; printf 12345678",
        "echo '<html>Not found</html>'",
        ":",
    ];
    for damage in damages {
        world.on_host(&format!("cd ..; {{ {damage}; }} >download"));
        assert_eq!(restore(&world, 10, &["--archive-complete"])["reason"], "bad_archive", "{damage}");
        assert_eq!(contents(&world.host), before);
    }
    world.json(0, &["repair", RUN, "--archive", "../whole.gz"]);
    assert_eq!(world.on_host("cat a c"), "newnew");
}

#[test]
fn a_member_that_could_escape_refuses_the_whole_archive_without_a_retry() {
    let world = staged("fill a; mkdir ../outside");
    let (before, tar) = (contents(&world.host), || Crafted::default().file("a", "new"));
    let cases = [
        tar().file(world.path("outside/file").to_str().unwrap(), "x"),
        tar().file("../outside/file", "x"),
        tar().file("dir/../../outside/file", "x"),
        tar().header(EntryType::Symlink, "way", "../outside", 0).file("way/file", "x"),
        tar().file("way/file", "x").header(EntryType::Symlink, "way", "../outside", 0),
        tar().header(EntryType::Link, "hard", "../download", 0),
        tar().header(EntryType::Link, "hard", "absent", 0),
        tar().header(EntryType::Char, "device", "", 0),
    ];
    for (number, case) in cases.into_iter().enumerate() {
        case.save(&world);
        let report = world.json(13, &["restore", RUN, "--archive", "../download"]);
        assert_eq!(report["attempts"].as_array().unwrap().len(), 1, "case {number}");
        assert_eq!((contents(&world.host), world.on_host("ls ../outside")), (before.clone(), String::new()));
    }
}

#[test]
fn reserved_names_pipes_outside_links_and_setuid_never_arrive() {
    let world = staged("fill a; repo; cp .git/config ..");
    let names = [".git/config", ".git/hooks/post-merge", "sub/.GIT/config", "sub/.git/config", ".copyback-txn/journal"];
    let tar = names.into_iter().fold(Crafted::default().file("a", "new"), |tar, name| tar.file(name, "planted"));
    tar.header(EntryType::Fifo, "pipe", "", 0).header(EntryType::Symlink, "out", "../download", 0).save(&world);
    let skipped = rows(&restore(&world, 0, &[])["skipped"], "reason").join(", ");
    for row in [".git commits_not_restored", "out outside_link", "pipe special_file", "sub/.GIT reserved_name"] {
        assert!(skipped.contains(row), "{row} is not in {skipped}");
    }
    world.on_host("cmp .git/config ../config; test -x a; test ! -u a; test ! -g a; test -z \"$(grep -rl planted .)\"");
}

#[test]
fn an_unclear_root_is_said_to_be_unclear() {
    let world = staged("fill a src/a");
    Crafted::default().file("src/a", "new").save(&world);
    let ran = world.cli(&["restore", RUN, "--archive", "../download", "--retry-delays", "none"]);
    assert!(ran.status == 10 && ran.stderr.contains("--archive-root"), "{}", ran.stderr);
    world.json(0, &["repair", RUN, "--archive-root", "."]);
    assert_eq!(world.on_host("head -qn 1 a src/a"), "line 1 of a\nnew");
}

#[test]
fn an_archive_of_another_run_fails_and_an_empty_one_waits_for_review() {
    let world = staged("fill $(seq 20)");
    world.on_host("copyback stage --sandbox ../other; tar -cf ../download -C ../other .");
    assert_eq!(restore(&world, 10, &[])["reason"], "foreign_sandbox");
    Crafted::default().save(&world);
    restore(&world, 16, &["--archive-complete"]);
    assert_eq!(contents(&world.host).len(), 20);
}

#[test]
fn a_bundle_brings_the_commits_with_their_ids() {
    for range in ["--all", "HEAD", "main", "main~2..main"] {
        let world = staged("fill a b; repo; commit second");
        let head = world.in_sandbox(&format!(
            "edit a 1 sandbox; commit; git rm -q b; commit; fill loose
             git bundle create -q ../bundle {range}; tar -cf ../download .; git rev-parse HEAD; rm -rf ../box"
        ));
        restore(&world, 0, &["--archive-complete", "--bundle", "../bundle"]);
        let found = world.on_host("git fsck --no-dangling; git rev-parse HEAD; git status --short --branch");
        assert_eq!(found, format!("{head}\n## main\n?? loose"), "{range}");
    }
}

#[test]
fn a_bundle_that_is_cut_or_lacks_its_base_changes_nothing() {
    let world = staged("fill a; repo");
    world.in_sandbox(
        "edit a 1 one; commit; edit a 1 two; commit; tar -cf ../download .; git bundle create -q ../whole HEAD",
    );
    let cases = [
        ("head -c $(($(wc -c <../whole) - 30)) ../whole", "bad_bundle"),
        ("echo text", "bad_bundle"),
        ("git bundle create -q - HEAD~1..HEAD", "missing_prerequisite"),
    ];
    for (writer, reason) in cases {
        world.in_sandbox(&format!("{writer} >../bundle"));
        assert_eq!(restore(&world, 10, &["--bundle", "../bundle"])["reason"], reason);
        assert_eq!(world.on_host("clean; git rev-list --count HEAD"), "1");
    }
}

#[test]
fn ignore_files_with_crlf_or_a_byte_order_mark_work_as_in_git() {
    let world = staged(r"fill a; printf '\357\273\277*.log\r\n*.tmp\r\n' >.gitignore; repo; fill host.log host.tmp");
    assert_eq!(world.in_sandbox("ls"), "a");
    world.in_sandbox(
        r"fill new.log new.tmp dir/x.o dir/y; printf '\357\273\277*.o\r\n' >dir/.gitignore; tar -cf ../download .",
    );
    restore(&world, 0, &[]);
    assert_eq!(world.on_host("git ls-files -o --exclude-standard"), "dir/.gitignore\ndir/y");
    assert_eq!(world.on_host("git ls-files -oi --exclude-standard"), "host.log\nhost.tmp");
}
