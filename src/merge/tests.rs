//! The planner's rules as one table.
//!
//! A tree is a list of `path=content`, `path->target` and empty `folder/`. The content `A` is twenty lines of its
//! own; `A,2h` has `h` for line 2, `A,2h+s` has two lines there, and `A,2h|s` has conflict markers. A final `*` is the
//! exec bit, and a leading `#` makes the file binary.

mod against_git;
mod memory;

use memory::{Files, Item, Memory};

use super::Policy::{self, Hold, Host, Markers, Sandbox};
use crate::tree::Mode;

/// Under `Hold`, a conflict means that nothing is written, so the result is not compared.
const HELD: &str = "(held)";

/// Base, host, sandbox; the policy; the result and its conflicts.
type Row = ([&'static str; 3], Policy, &'static str, &'static str);

#[rustfmt::skip]
const TABLE: &[Row] = &[
    // One side changed, or both alike.
    (["a=A b=B",       "a=A,2h c=C",       "a=A b=B"],          Hold,    "a=A,2h c=C",           ""),
    (["a=A b=B",       "a=A b=B",          "a=A,2s c=C"],       Hold,    "a=A,2s c=C",           ""),
    (["a=A b=B",       "a=A,2x c=C",       "a=A,2x c=C"],       Hold,    "a=A,2x c=C",           ""),
    (["a=A",           "a=A",              "a->b e/"],          Hold,    "a->b e/",              ""),
    // Both edited text.
    (["a=A",           "a=A,2h",           "a=A,9s"],           Hold,    "a=A,2h,9s",            ""),
    (["a=A",           "a=A,2x,5h",        "a=A,2x,9s"],        Hold,    "a=A,2x,5h,9s",         ""),
    (["a=A",           "a=A,2h",           "a=A,3s"],           Hold,    HELD,                   "a content"),
    (["a=A",           "a=A,2h,9h",        "a=A,2s,15s"],       Markers, "a=A,2h|s,9h,15s",      "a content"),
    (["a=A",           "a=A,2h,9h",        "a=A,2s,15s"],       Host,    "a=A,2h,9h,15s",        "a content"),
    (["a=A",           "a=A,2h,9h",        "a=A,2s,15s"],       Sandbox, "a=A,2s,9h,15s",        "a content"),
    (["union=A",       "union=A,2h",       "union=A,2s"],       Hold,    "union=A,2h+s",         ""),
    (["no-merge=A",    "no-merge=A,2h",    "no-merge=A,9s"],    Hold,    HELD,                   "no-merge binary"),
    // The exec bit merges apart from the content.
    (["a=A",           "a=A,2h",           "a=A*"],             Hold,    "a=A,2h*",              ""),
    (["a=A*",          "a=A",              "a=A,2s*"],          Hold,    "a=A,2s",               ""),
    (["a=#A",          "a=#A*",            "a=#B"],             Hold,    "a=#B*",                ""),
    // Deleted against edited.
    (["a=A",           "a=A,2h",           ""],                 Markers, "a=A,2h",               "a deleted_in_sandbox"),
    (["a=A",           "a=A*",             ""],                 Host,    "a=A*",                 "a deleted_in_sandbox"),
    (["a=A",           "a=A,2h",           ""],                 Sandbox, "",                     "a deleted_in_sandbox"),
    (["a=A",           "",                 "a=A,2s"],           Markers, "a.beside=A,2s",        "a deleted_on_host"),
    (["a=A",           "",                 "a=A,2s"],           Host,    "",                     "a deleted_on_host"),
    (["d/a=A",         "",                 "d/a=A,2s"],         Sandbox, "d/a=A,2s",             "d/a deleted_on_host"),
    // Added, binary and links.
    (["",              "a=A,2h",           "a=A,2s"],           Markers, "a=A,2h|s",             "a both_added"),
    (["",              "a=A",              "a=A*"],             Sandbox, "a=A*",                 "a both_added"),
    (["",              "a=A",              "a->b"],             Markers, "a=A a.beside->b",      "a both_added"),
    (["a=#A",          "a=#B",             "a=#C"],             Markers, "a=#B a.beside=#C",     "a binary"),
    (["a=#A",          "a=#B a.beside=D",  "a=#C"],             Markers, "a=#B a.beside=D a.beside-2=#C", "a binary"),
    (["a=#A",          "a=#B",             "a=#C"],             Host,    "a=#B",                 "a binary"),
    (["a=#A",          "a=#B",             "a=#C"],             Sandbox, "a=#C",                 "a binary"),
    (["a->x",          "a->y",             "a->z"],             Markers, "a->y a.beside->z",     "a link"),
    (["a=A",           "a=A,2h",           "a->z"],             Sandbox, "a->z",                 "a link"),
    // An edit follows a renamed file.
    (["a=A",           "a=A,2h",           "b=A"],              Hold,    "b=A,2h",               ""),
    (["a=A",           "b=A",              "a=A,2s*"],          Hold,    "b=A,2s*",              ""),
    (["a=A",           "a=A,2h",           "d/b=A,9s"],         Hold,    "d/b=A,2h,9s",          ""),
    (["a=A",           "b=A,2h",           "b=A,9s"],           Hold,    "b=A,2h,9s",            ""),
    (["a=#A",          "a=#B",             "b=#A"],             Hold,    "b=#B",                 ""),
    (["a=A",           "a=A,2h",           "b=A,2s"],           Markers, "b=A,2h|s",             "b content"),
    (["a=A",           "a=A,2h",           "b=B"],              Hold,    HELD,                   "a deleted_in_sandbox"),
    (["a=A",           "a->x",             "b=A"],              Markers, "a->x b=A",             "a deleted_in_sandbox"),
    (["a=A",           "b=A",              "a->x"],             Markers, "a.beside->x b=A",      "a deleted_on_host"),
    // Renamed against renamed, deleted or added.
    (["a=A",           "b=A,2h",           "c=A,9s"],           Markers, "b=A,2h c=A,9s",        "a renamed"),
    (["a=A",           "b=A,2h",           "c=A,9s"],           Host,    "b=A,2h,9s",            "a renamed"),
    (["a=A",           "b=A,2h",           "c=A,9s"],           Sandbox, "c=A,2h,9s",            "a renamed"),
    (["a=A",           "",                 "b=A"],              Markers, "b=A",                  "a deleted_on_host"),
    (["a=A",           "",                 "b=A"],              Host,    "",                     "a deleted_on_host"),
    (["a=A",           "b=A",              ""],                 Markers, "b=A",                  "a deleted_in_sandbox"),
    (["a=A",           "b=A",              ""],                 Sandbox, "",                     "a deleted_in_sandbox"),
    (["a=A",           "a=A b=B",          "b=A"],              Hold,    HELD,                   "b both_added"),
    // Renamed folders.
    (["d/a=A d/b=B",   "d/a=A,2h d/b=B",   "e/a=A e/b=B"],      Hold,    "e/a=A,2h e/b=B",       ""),
    (["d/a=A",         "d/a=A d/n=N",      "e/a=A"],            Markers, "d/n=N e/a=A",          "d/n folder_renamed"),
    (["d/a=A",         "e/a=A",            "d/a=A d/n=N"],      Sandbox, "d/n=N e/a=A",          "d/n folder_renamed"),
    (["d/s/a=A",       "e/s/a=A",          "d/s/a=A d/n=N"],    Hold,    HELD,                   "d/n folder_renamed"),
    (["d/a=A",         "d/a=A d/n=N",      "d/ e/a=A"],         Hold,    HELD,                   "d/n folder_renamed"),
    (["d/a=A",         "d/ e/a=A",         "d/a=A d/n=N"],      Hold,    HELD,                   "d/n folder_renamed"),
    (["d/a=A d/b=B",   "d/b=B e/a=A",      "d/a=A d/b=B d/n=N"], Hold,   "d/b=B d/n=N e/a=A",    ""),
    (["d/a=A",         "d/h=H e/a=A",      "d/a=A d/n=N"],      Hold,    "d/h=H d/n=N e/a=A",    ""),
    (["d/a=A",         "e/a=A",            "d/a=A d/s/n=N"],    Hold,    "d/s/n=N e/a=A",        ""),
    // Deleted folders.
    (["d/s/a=A",       "d/s/a=A",          ""],                 Hold,    "",                     ""),
    (["d/a=A",         "d/a=A d/n=N",      ""],                 Hold,    "d/n=N",                ""),
    (["d/a=A",         "",                 "d/a=A d/n=N"],      Hold,    "d/n=N",                ""),
    // A folder against a file or link.
    (["d/a=A",         "d/a=A",            "d=D"],              Hold,    "d=D",                  ""),
    (["d=D",           "d=D",              "d/a=A"],            Hold,    "d/a=A",                ""),
    (["d/a=A",         "d/a=A d/n=N",      "d=D"],              Markers, "d/n=N d.beside=D",     "d file_and_folder"),
    (["d/a=A",         "d/a=A d/n=N",      "d->x"],             Host,    "d/n=N",                "d file_and_folder"),
    (["d/a=A",         "d/a=A d/n=N",      "d=D"],              Sandbox, "d=D",                  "d file_and_folder"),
    (["d/a=A",         "d->x",             "d/a=A d/n=N"],      Markers, "d->x d.beside/n=N",    "d file_and_folder"),
    (["d/a=A d/b=B",   "d->x",             "d/b=B"],            Hold,    HELD,                   "d file_and_folder"),
    (["",              "d=D",              "d/n=N"],            Sandbox, "d/n=N",                "d file_and_folder"),
    (["",              "d/",               "d=D"],              Hold,    HELD,                   "d file_and_folder"),
];

fn content(text: &str) -> Item {
    let (text, mode) = text.strip_suffix('*').map_or((text, Mode::Plain), |text| (text, Mode::Executable));
    let mut parts = text.split(',');
    let name = parts.next().unwrap().replace('#', "\0");
    let mut lines: Vec<_> = (1..=20).map(|number| format!("{name} has a line {number}\n")).collect();
    for edit in parts {
        let (number, new) = edit.split_at(edit.find(char::is_alphabetic).unwrap());
        lines[number.parse::<usize>().unwrap() - 1] = match new.split_once('|') {
            Some((host, sandbox)) => format!("<<<<<<< host\n{host}\n=======\n{sandbox}\n>>>>>>> sandbox\n"),
            None => new.replace('+', "\n") + "\n",
        };
    }
    Item::File(lines.concat(), mode)
}

fn tree(text: &str) -> Files {
    let item = |word: &str| match (word.split_once('='), word.split_once("->")) {
        (Some((path, text)), _) => (path.into(), content(text)),
        (_, Some((path, target))) => (path.into(), Item::Link(target.into())),
        _ => (word.trim_end_matches('/').into(), Item::Folder),
    };
    text.split_whitespace().map(item).collect()
}

#[test]
fn every_row_of_the_table_holds() {
    for row @ (trees, policy, expected, conflicts) in TABLE {
        let (result, plan) = Memory::default().merge(trees.map(tree).each_ref(), *policy);
        let found: Vec<_> = plan.conflicts.iter().map(|clash| format!("{} {}", clash.path, clash.kind)).collect();
        assert_eq!(found.join(", "), *conflicts, "{row:?}");
        if *expected != HELD {
            assert_eq!(result, tree(expected), "{row:?}");
        }
    }
}

#[test]
fn the_usual_restore_reads_only_what_the_sandbox_changed() {
    let trees = ["a=A b=B c=C d/e=E", "a=A,2h b=B,2h c=C d/e=E h=H", "a=A,9s b=B d/e=E d/n=N moved=C"].map(tree);
    let mut memory = Memory::default();
    memory.merge(trees.each_ref(), Hold);
    assert_eq!(Vec::from_iter(memory.read.take()), ["a", "c", "d", "d/n", "moved"]);
}
