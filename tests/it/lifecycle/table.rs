//! Every operation on a run in every state, through the binary.

use serde_json::Value;

use crate::formats::unpack;
use crate::support::World;

/// The stored state folder has a run with each of these names, in that state.
const STATES: [&str; 11] = [
    "staging",
    "staged",
    "running",
    "restoring",
    "restored",
    "review",
    "held",
    "waiting",
    "escalated",
    "undone",
    "resolved",
];

/// For each operation, the state that it leaves each of [`STATES`] in. `-` is a refusal that changes nothing, `=` a
/// success that keeps the state, and `x` a dropped run.
///
/// The sandboxes of `review`, `held`, `waiting` and `undone` are gone, and `held` is held on a conflict. The command of
/// `running` was started with `begin`, `staged` has work in its sandbox, and only `restored` has a restore to undo.
const TABLE: [(&str, &str); 15] = [
    ("stage --via env --id", "staged = = = = - - - = - ="),
    ("begin", "- running running - running - - - - running running"),
    ("stop", "= = - = = = = = = = ="),
    ("diff --via env", "- = = = = = = = = - ="),
    (
        "restore --via env --assume-stopped",
        "- restored restored restored restored held held held restored held restored",
    ),
    ("repair --via env --on-conflict host", "- - - restored - - restored restored restored restored -"),
    ("repair --on-conflict host --from saved", "- - - - - - restored restored - restored -"),
    ("accept", "- - - - - restored - - - - -"),
    ("revise --via env", "- - - - - - - - - - -"),
    ("repair --resolved done", "- - - resolved - resolved resolved resolved resolved resolved -"),
    ("undo", "- - - - undone - - - - - -"),
    ("refresh --via env --force", "- staged - - staged - - - - - staged"),
    ("refresh --via env --force --fresh", "- staged - - staged - - - - staged staged"),
    ("discard --via env", "x - - - x - - - - - x"),
    ("discard --force", "x x x x x x x x x x x"),
];

/// The same for the commands that sweep all runs.
const SWEEPS: [(&str, &str); 3] = [
    ("recover --retry-delays none", "= = = restored = = = restored = = ="),
    ("gc --older-than 0s", "= = = = x = = = = = x"),
    ("gc --older-than 0s --force", "x x = x x x x x x x x"),
];

/// The run's state and history, or `None` if it is gone.
fn standing(world: &World, run: &str) -> Option<(Value, Value)> {
    let mut report: Value = serde_json::from_str(&world.cli(&["status", "--json", run]).stdout).unwrap();
    (!report["state"].is_null()).then(|| (report["state"].take(), report["history"].take()))
}

fn cell(before: &Option<(Value, Value)>, after: &Option<(Value, Value)>, status: i32) -> String {
    match after {
        None => "x".into(),
        Some(_) if after == before => if status == 0 { "=" } else { "-" }.into(),
        Some((state, _)) => state.as_str().unwrap().into(),
    }
}

#[test]
fn every_operation_meets_every_state() {
    let mut found = Vec::new();
    for (operation, _) in TABLE {
        let world = unpack("state-1.tar.gz");
        let mut row = Vec::new();
        for state in STATES {
            let mut words: Vec<_> = operation.split(' ').chain([state]).collect();
            if words[0] == "restore" {
                words.extend(["--retry-delays", "none"]);
            }
            let before = standing(&world, state);
            let status = world.cli(&words).status;
            row.push(cell(&before, &standing(&world, state), status));
        }
        found.push(format!("{operation}: {}", row.join(" ")));
    }
    for (operation, _) in SWEEPS {
        let world = unpack("state-1.tar.gz");
        let before = STATES.map(|state| standing(&world, state));
        world.cli(&operation.split(' ').collect::<Vec<_>>());
        let row: Vec<_> =
            STATES.iter().zip(&before).map(|(state, old)| cell(old, &standing(&world, state), 0)).collect();
        found.push(format!("{operation}: {}", row.join(" ")));
    }
    let expected: Vec<_> = TABLE.iter().chain(&SWEEPS).map(|(operation, row)| format!("{operation}: {row}")).collect();
    assert!(found == expected, "found\n{}\nexpected\n{}", found.join("\n"), expected.join("\n"));
}
