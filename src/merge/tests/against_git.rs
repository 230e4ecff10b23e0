//! Random trees, dense with renames, merged by the planner and by `git merge-tree`.

use std::collections::BTreeMap;
use std::fmt::Write as _;

use fastrand::Rng;

use super::memory::{Files, Item, Memory};
use crate::merge::Policy;
use crate::merge::text::tests::Git;
use crate::tree::{Digest, Mode};

const BATCH: u64 = 500;

fn folder(rng: &mut Rng) -> String {
    (0..rng.usize(..3)).map(|_| ["d/", "e/", "f/"][rng.usize(..3)]).collect()
}

/// Now and then a file takes a folder's name.
fn path(rng: &mut Rng) -> String {
    folder(rng) + if rng.u8(..20) == 0 { "d" } else { ["a", "b", "c", "k", "m"][rng.usize(..5)] }
}

/// Half of the files share most or all of their lines, which makes renames ambiguous.
fn new_file(rng: &mut Rng) -> Item {
    let (name, start) = (rng.u32(..), if rng.u8(..12) == 0 { "\0" } else { "" });
    let own_lines = if rng.bool() { 12 } else { rng.usize(..5) };
    let line = |line| format!("{start}line {line} of {}\n", if line < own_lines { name } else { u32::MAX });
    Item::File((0..12).map(line).collect(), Mode::Plain)
}

fn put(files: &mut Files, path: String, item: Item) {
    let holds = |folder: &str, path: &str| path.strip_prefix(folder).is_some_and(|rest| rest.starts_with('/'));
    files.retain(|other, _| !holds(other, &path) && !holds(&path, other));
    files.insert(path, item);
}

fn edit(rng: &mut Rng, item: &mut Item) {
    let Item::File(text, _) = item else { return };
    let mut lines: Vec<_> = text.split_inclusive('\n').map(String::from).collect();
    let start = rng.usize(..lines.len());
    let end = lines.len().min(start + if rng.u8(..6) == 0 { 6 } else { rng.usize(..2) });
    lines.splice(start..end, [format!("edit {}\n", rng.u8(..3))]);
    *text = lines.concat();
}

fn change(rng: &mut Rng, files: &mut Files) {
    let Some(old) = rng.choice(files.keys()).cloned() else { return };
    let parent = &old[..old.rfind('/').map_or(0, |slash| slash + 1)];
    match rng.u8(..20) {
        0..5 => edit(rng, files.get_mut(&old).unwrap()),
        5..7 => put(files, path(rng), new_file(rng)),
        7..10 => put(files, format!("{parent}{}", ["n", "o", "new/n"][rng.usize(..3)]), new_file(rng)),
        10 => _ = files.remove(&old),
        11..14 => {
            let mut item = files.remove(&old).unwrap();
            if rng.bool() {
                edit(rng, &mut item);
            }
            put(files, path(rng), item);
        }
        14..18 if !parent.is_empty() => {
            let from = if rng.bool() { parent } else { &parent[..parent.find('/').unwrap() + 1] };
            let to = folder(rng) + ["", "g/"][rng.usize(..2)];
            let moved: Vec<_> = files.extract_if(.., |path, _| path.starts_with(from)).collect();
            moved.into_iter().for_each(|(path, item)| put(files, path.replacen(from, &to, 1), item));
        }
        18 => put(files, old, Item::Link(format!("target-{}", rng.u32(..)))),
        _ => {
            if let Some(Item::File(_, mode)) = files.get_mut(&old) {
                *mode = Mode::Executable;
            }
        }
    }
}

fn trees(seed: u64) -> [Files; 3] {
    let (rng, mut base) = (&mut Rng::with_seed(seed), Files::new());
    (0..rng.usize(3..9)).for_each(|_| put(&mut base, path(rng), new_file(rng)));
    let [host, sandbox] = [(); 2].map(|()| {
        let mut side = base.clone();
        (0..rng.usize(1..4)).for_each(|_| change(rng, &mut side));
        side
    });
    [base, host, sandbox]
}

fn import(stream: &mut String, seed: u64, name: &str, files: &Files) {
    writeln!(stream, "commit refs/heads/all\nmark :{}", if name == "base" { 1 } else { 2 }).unwrap();
    let message = format!("{name} {seed}");
    writeln!(stream, "committer T <t@example.com> 0 +0000\ndata {}\n{message}", message.len()).unwrap();
    writeln!(stream, "{}deleteall", if name == "base" { "from refs/heads/base\n" } else { "from :1\n" }).unwrap();
    for (path, item) in files {
        let (mode, text) = match item {
            Item::File(text, Mode::Plain) => (100_644, text),
            Item::File(text, Mode::Executable) => (100_755, text),
            Item::Link(target) => (120_000, target),
            Item::Folder => continue,
        };
        writeln!(stream, "M {mode} inline {path}\ndata {}\n{text}", text.len()).unwrap();
    }
    writeln!(stream, "get-mark :{}", if name == "base" { 1 } else { 2 }).unwrap();
}

/// Git's verdict on each pair of commits, or `None` for the rare one that crashes it.
fn judge(git: &Git, pairs: &[String]) -> Vec<Option<String>> {
    match git.try_run("merge-tree --stdin --name-only --no-messages", pairs.concat().as_bytes()) {
        Some(out) => String::from_utf8(out).unwrap().split_terminator("\0\0").map(|merge| Some(merge.into())).collect(),
        None if pairs.len() == 1 => vec![None],
        None => pairs.chunks(pairs.len().div_ceil(8)).flat_map(|part| judge(git, part)).collect(),
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Verdict {
    SameTree,
    BothConflict,
    GitCrashed,
    OnlyGitIsClean,
    OnlyGitConflicts,
    OtherTree,
}

fn compare(seeds: std::ops::Range<u64>) -> Vec<Verdict> {
    let (git, mut stream, mut plans) = (Git::with_trees(Default::default()), String::new(), Vec::new());
    for seed in seeds {
        let trees = trees(seed);
        // Every policy must give a plan that can be applied.
        for policy in [Policy::Host, Policy::Sandbox] {
            Memory::default().merge(trees.each_ref(), policy);
        }
        let (result, plan) = Memory::default().merge(trees.each_ref(), Policy::Hold);
        let named = ["base", "host", "sandbox", "result"].into_iter().zip(trees.iter().chain([&result]));
        named.for_each(|(name, files)| import(&mut stream, seed, name, files));
        plans.push(plan.conflicts.is_empty());
    }
    let run = |arguments, input: String| String::from_utf8(git.run(arguments, input.as_bytes())).unwrap();
    let commits = run("-c core.compression=0 fast-import --quiet --force --depth=0", stream);
    let commits: Vec<_> = commits.lines().collect();
    let pairs: Vec<_> = commits.chunks(4).map(|ids| format!("{} {}\n", ids[1], ids[2])).collect();
    let merges = judge(&git, &pairs);
    let ours = run("cat-file --batch-check", commits.chunks(4).map(|ids| format!("{}^{{tree}}\n", ids[3])).collect());
    assert_eq!(merges.len(), plans.len());
    let verdicts = plans.into_iter().zip(merges).zip(ours.lines()).map(|((is_clean, merge), ours)| {
        let Some(merge) = merge else { return Verdict::GitCrashed };
        match (is_clean, merge.strip_prefix("1\0")) {
            (true, Some(tree)) if ours.starts_with(tree) => Verdict::SameTree,
            (true, Some(_)) => Verdict::OtherTree,
            (true, None) => Verdict::OnlyGitConflicts,
            (false, None) => Verdict::BothConflict,
            (false, Some(_)) => Verdict::OnlyGitIsClean,
        }
    });
    verdicts.collect()
}

/// `COPYBACK_SEEDS` multiplies the number of cases.
#[test]
fn the_planner_agrees_with_git_merge_tree() {
    let batches = 2 * std::env::var("COPYBACK_SEEDS").map_or(1, |times| times.parse().unwrap());
    let verdicts: Vec<_> = (0..batches).flat_map(|at| compare(at * BATCH..(at + 1) * BATCH)).collect();
    let mut counts = BTreeMap::<_, usize>::new();
    for (seed, verdict) in (0..).zip(&verdicts) {
        *counts.entry(*verdict).or_default() += 1;
        if *verdict >= Verdict::OnlyGitIsClean {
            eprintln!("seed {seed}: {verdict:?}");
            trees(seed).iter().for_each(|files| eprintln!("  {}", outline(files)));
        }
    }
    eprintln!("{counts:?}");
    let count = |verdict| counts.get(&verdict).copied().unwrap_or(0);
    assert_eq!([Verdict::OnlyGitConflicts, Verdict::OtherTree].map(count), [0, 0]);
    // Git passes a few tangles, such as a rename onto a taken name against a new link, and drops a file in doing so.
    assert!(count(Verdict::OnlyGitIsClean) + count(Verdict::GitCrashed) <= verdicts.len() / 200);
    assert!(count(Verdict::SameTree).min(count(Verdict::BothConflict)) > verdicts.len() / 5);
}

fn outline(files: &Files) -> String {
    let word = |(path, item): (&String, &Item)| match item {
        Item::File(text, mode) => format!(
            "{path}={:.3}{} ",
            Digest::of(text.as_bytes()).to_string(),
            if *mode == Mode::Plain { "" } else { "*" }
        ),
        _ => format!("{path}-> "),
    };
    files.iter().map(word).collect()
}
