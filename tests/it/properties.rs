//! Seeded random work, judged by doing it in place and by `git merge-tree`.
//!
//! `COPYBACK_SEEDS=N` runs N times as many cases.

use fastrand::Rng;

use crate::support::git::{REFTABLE, git_supports};
use crate::support::{Way, World, contents};

/// Fixed times give the same commit ids wherever a script runs. A step that does not apply just fails.
const PRELUDE: &str = r#"set +e; exec 2>/dev/null
export GIT_AUTHOR_NAME=T GIT_AUTHOR_EMAIL=t@example.com GIT_COMMITTER_NAME=T GIT_COMMITTER_EMAIL=t@example.com
export GIT_AUTHOR_DATE='1700000000 +0000' GIT_COMMITTER_DATE='1700000000 +0000' GIT_EDITOR=true
change() { [ -f "$1" ] && [ ! -L "$1" ] && edit "$@"; }
move() { [ -e "$1" ] && [ ! -e "$2" ] && mkdir -p "$(dirname "$2")" && mv "$1" "$2"; }
"#;
const SHA256: &str = "--object-format=sha256";
const INDEXES: [&str; 5] = [
    "",
    "",
    "git update-index --index-version 4",
    "git config splitIndex.maxPercentChange 100; git update-index --split-index",
    // Only `out` is left out, so that every step can be committed.
    "git sparse-checkout set --cone --sparse-index --skip-checks a b 'c c' d e f g n",
];
const ATTRIBUTES: [&str; 6] = ["", "", "* text=auto", "* text=auto eol=crlf", "* ident", "a -text"];
const SETTINGS: [&str; 6] =
    ["", "", "core.autocrlf true", "core.autocrlf input", "core.fileMode false", "core.sharedRepository group"];

/// Each world's host has a repository of a kind that is drawn too.
fn worlds(cases: u64) -> impl Iterator<Item = (Rng, World)> {
    let times = std::env::var("COPYBACK_SEEDS").map_or(1, |times| times.parse().unwrap());
    let formats: Vec<_> = [REFTABLE, SHA256].into_iter().filter(|flag| git_supports(flag)).collect();
    (0..cases * times).map(move |seed| {
        eprintln!("--- seed {seed}");
        let w = World::new(if seed % 2 == 0 { Way::Local } else { Way::Shell });
        w.on_host(&script([start(&mut Rng::with_seed(!seed), &formats)]));
        (Rng::with_seed(seed), w)
    })
}

/// Makes a repository, whose files are as a checkout writes them.
fn start(rng: &mut Rng, supported: &[&str]) -> String {
    let formats = [REFTABLE, SHA256].map(|flag| if rng.u8(..4) == 0 && supported.contains(&flag) { flag } else { "" });
    let (formats, index) = (formats.join(" "), pick(rng, &INDEXES));
    let (attributes, setting) = (pick(rng, &ATTRIBUTES), pick(rng, &SETTINGS));
    format!(
        "set -e; git init -qb main {formats}; echo '{attributes}' >.gitattributes
        [ -z '{setting}' ] || git config {setting}
        fill a b 'c c' d/a d/b d/s/a e/a e/b out/s/a; echo '$Id$' | tee -a a >>d/a; commit first
        change b 20 old; commit; git branch side; rm -r ./*; git checkout -q .
        {index}"
    )
}

fn script(steps: impl IntoIterator<Item = String>) -> String {
    let steps = Vec::from_iter(steps).join("\n");
    eprintln!("{steps}\n");
    format!("{PRELUDE}{steps}\ntrue")
}

fn pick(rng: &mut Rng, words: &[&'static str]) -> &'static str {
    words[rng.usize(..words.len())]
}

fn file_step(rng: &mut Rng) -> String {
    let file = pick(rng, &["a", "b", "'c c'", "d/a", "d/b", "d/s/a", "e/a", "e/b"]);
    let new = pick(rng, &["n", "d/n", "d/s/n", "e/n", "f/n"]);
    let (folder, number) = (pick(rng, &["d", "d/s", "e"]), rng.u16(..));
    match rng.u8(..16) {
        0..6 => format!("change {file} {} edit{}", rng.u8(1..=20), number % 3),
        6..8 => format!("fill {new} && change {new} 1 new{}", number % 2),
        8 => format!("rm -rf {file}"),
        9..11 => format!("move {file} {new}"),
        11 => format!("move {folder} {}", pick(rng, &["f", "g/h"])),
        12 => format!("[ -L {file} ] || chmod +x {file}"),
        13 => format!(
            "rm -rf {file}; {}",
            [format!("ln -s to{number} {file}"), format!("fill {file}/in")][rng.usize(..2)]
        ),
        14 => format!("rm -rf {folder}; {}", [format!("fill {folder}"), format!("mkdir {folder}")][rng.usize(..2)]),
        _ => format!(r"[ -L {file} ] || printf '\0{number}' >{file}"),
    }
}

fn git_step(rng: &mut Rng) -> String {
    let branch = pick(rng, &["main", "side", "topic"]);
    match rng.u8(..14) {
        0..5 => format!("commit {}", rng.u16(..)),
        5 => "git rev-parse -q --verify HEAD~ && git commit -qa --amend -m amended".into(),
        6 => format!("git reset -q {} HEAD~", pick(rng, &["--hard", "--mixed"])),
        7..10 => format!("git checkout -q {branch} -- || git checkout -qb {branch}"),
        10 => format!("commit; git merge -q {branch} || git merge --abort"),
        11 => format!("commit; git rebase -q {branch} || git rebase --abort"),
        12 => pick(rng, &["git stash -q", "git checkout -q --detach", "git gc -q"]).into(),
        _ => "git add -A".into(),
    }
}

#[test]
fn a_restore_ends_as_if_the_work_had_been_done_in_place() {
    for (mut rng, w) in worlds(12) {
        w.on_host(&script([file_step(&mut rng), "cp -a . ../twin".into()]));
        w.stage(&[]);
        for _turn in 0..2 {
            let work = script((0..8).map(|_| if rng.bool() { file_step(&mut rng) } else { git_step(&mut rng) }));
            w.in_sandbox(&work);
            let twin = w.path("twin");
            w.sh(&twin, &work);
            w.restore(0, &[]);
            assert_eq!(contents(&w.host), contents(&twin));
            let head = "git rev-parse HEAD --symbolic-full-name HEAD";
            assert_eq!(w.on_host(head), w.sh(&twin, head));
            // The sandbox's staged changes arrive unstaged, and a rewritten side branch is kept under another name.
            let tips = w.sh(&twin, "git for-each-ref --format='%(objectname)' | xargs");
            assert_eq!(
                w.on_host(&format!("git diff --cached --name-only; git rev-list {tips} --not --glob=refs/*")),
                ""
            );
            w.on_host("git fsck --no-dangling");
        }
    }
}

#[test]
fn a_restore_agrees_with_git_merge_tree() {
    let mut verdicts = [0, 0];
    for (mut rng, w) in worlds(24) {
        w.stage(&[]);
        let is_committed = rng.bool();
        let mut work = || script((0..rng.usize(1..5)).map(|_| file_step(&mut rng)).chain(["commit".into()]));
        w.on_host(&work());
        w.in_sandbox(&work());
        let judge = "git clone -q . ../judge; cd ../judge; git fetch -q ../box main
            if tree=$(git merge-tree --write-tree HEAD FETCH_HEAD); then echo $tree; fi";
        let tree = w.on_host(judge);
        if !is_committed {
            w.in_sandbox("git reset -q HEAD~");
        }
        // Git sees no empty folder, and so none that is in a file's way.
        for side in [&w.host, &w.sandbox] {
            w.sh(side, "find . -depth -type d -empty ! -path './.git/*' -delete");
        }
        w.restore(if tree.is_empty() { 14 } else { 0 }, &[]);
        if !tree.is_empty() {
            let ours = if is_committed { "clean; git rev-parse HEAD^{tree}" } else { "git add -A; git write-tree" };
            assert_eq!(w.on_host(ours), tree);
        }
        w.on_host("git fsck --no-dangling");
        verdicts[usize::from(tree.is_empty())] += 1;
    }
    eprintln!("clean and conflicting: {verdicts:?}");
    assert!(verdicts.iter().all(|count| *count >= 4));
}

#[test]
fn a_branch_gets_the_tree_of_the_same_work_restored_and_committed() {
    for (mut rng, w) in worlds(8) {
        let (twin, twin_box) = (w.path("twin"), w.path("twin box"));
        w.on_host(r#"cp -a . ../twin; cd ../twin; git status -s; copyback stage --id twin --sandbox "$TOP/twin box""#);
        // A sandbox that is staged for the branch is on that branch, so steps that name others would differ.
        let is_staged_for_branch = rng.bool();
        w.stage(if is_staged_for_branch { &["--branch", "landed"] } else { &[] });
        let checkout = || (contents(&w.host), w.on_host("git rev-parse HEAD side; git ls-files -s"));
        let before = checkout();
        for _turn in 0..2 {
            let work = script((0..8).map(|_| match rng.u8(..3) {
                0 if is_staged_for_branch => "commit".into(),
                0 => git_step(&mut rng),
                _ => file_step(&mut rng),
            }));
            w.in_sandbox(&work);
            w.sh(&twin_box, &work);
            w.restore(0, &["--branch", "landed"]);
            let committed = "copyback restore twin >&2; cp .git/index ../index; export GIT_INDEX_FILE=../index
                git add -A; git ls-tree -r $(git write-tree)";
            let landed = "git fsck --no-dangling >&2; git ls-tree -r $(git rev-parse -q --verify landed || echo main)";
            assert_eq!(w.on_host(landed), w.sh(&twin, committed));
        }
        assert_eq!(checkout(), before);
    }
}
