//! Three turns and a reset, each step in a new process, judged from the files and the stored history alone.

use serde_json::Value;

use crate::support::{RUN, Way, World};

const REMEMBER: &str = "od -An -N12 -tx1 /dev/urandom | tr -d ' ' >cache";
const RECALL: &str = "cat cache >a";
const FORGET: &str = "cat cache >b 2>/dev/null || echo nothing >b";

/// What the journey left behind.
#[derive(Clone)]
struct Evidence {
    phrase: String,
    recalled: String,
    after_reset: String,
    /// The stored history after each step.
    histories: Vec<Vec<Value>>,
}

fn travel(world: &World, flags: &[&str]) -> Evidence {
    world.on_host("fill a b; echo cache >.gitignore; repo");
    let mut histories = Vec::new();
    let mut step = |args: &[&str]| {
        world.json(0, args);
        let record: Value = serde_json::from_str(&world.lines("state/runs/r1/run.json").concat()).unwrap();
        histories.push(record["history"].as_array().unwrap().clone());
    };
    let run = ["run", "--id", RUN, "--keep", "--sandbox", world.sandbox.to_str().unwrap()];
    step(&[&run[..], flags, &["--", "sh", "-c", REMEMBER]].concat());
    let phrase = world.in_sandbox("cat cache");
    for (refresh, turn) in [(&["refresh", RUN][..], RECALL), (&["refresh", RUN, "--fresh"], FORGET)] {
        step(refresh);
        step(&["status", RUN]);
        step(&["exec", RUN, "--", "sh", "-c", turn]);
        step(&["restore", RUN]);
    }
    world.on_host("test ! -e cache");
    Evidence { phrase, recalled: world.on_host("cat a"), after_reset: world.on_host("cat b"), histories }
}

fn judge(evidence: &Evidence) -> Result<(), &'static str> {
    let check = |holds: bool, fault| if holds { Ok(()) } else { Err(fault) };
    check(evidence.phrase.len() == 24 && evidence.recalled == evidence.phrase, "turn two forgot")?;
    check(evidence.after_reset == "nothing", "turn three remembered")?;
    check(evidence.histories.windows(2).all(|pair| pair[1].starts_with(&pair[0])), "an earlier row changed")?;
    let rows = evidence.histories.last().unwrap().iter().filter(|row| row["kind"] == "turn" || row["kind"] == "reset");
    let rows = rows.map(|row| format!("{} {}.{}", row["kind"].as_str().unwrap(), row["generation"], row["turn"]));
    check(rows.eq(["turn 0.1", "turn 0.2", "reset 1.2", "turn 1.3"]), "not three turns and one reset")
}

/// The judge passes the journey, and fails it once a row is stale, duplicated, missing or rewritten.
fn assert_judged(evidence: &Evidence) {
    assert_eq!(judge(evidence), Ok(()));
    let last = evidence.histories.last().unwrap();
    let at = |kind| last.iter().rposition(|row| row["kind"] == kind).unwrap();
    let (turn, reset) = (at("turn"), at("reset"));
    // The fault is in every copy of the history that has the row, as it would be if the engine had made it.
    let spoiled = |index: usize, spoil: fn(&mut Vec<Value>, usize)| {
        let mut evidence = evidence.clone();
        evidence.histories.iter_mut().filter(|rows| rows.len() > index).for_each(|rows| spoil(rows, index));
        judge(&evidence)
    };
    for index in [turn, reset] {
        let miscounted = Err("not three turns and one reset");
        assert_eq!(spoiled(index, |rows, index| rows[index]["generation"] = 0.into()), miscounted);
        assert_eq!(spoiled(index, |rows, index| rows.insert(index, rows[index].clone())), miscounted);
        assert_eq!(spoiled(index, |rows, index| drop(rows.remove(index))), miscounted);
    }
    let mut rewritten = evidence.clone();
    rewritten.histories.last_mut().unwrap()[0]["at"] = 0.into();
    assert_eq!(judge(&rewritten), Err("an earlier row changed"));
    let stale = Evidence { after_reset: evidence.phrase.clone(), ..evidence.clone() };
    assert_eq!(judge(&stale), Err("turn three remembered"));
}

#[test]
fn memory_survives_a_refresh_and_not_a_reset() {
    assert_judged(&travel(&World::new(Way::Local), &[]));
}

#[cfg(feature = "system-tests")]
#[test]
fn over_ssh_memory_survives_a_refresh_and_not_a_reset() {
    let world = World::new(Way::Local);
    let sshd = crate::support::sshd::Sshd::start(&world);
    assert_judged(&travel(&world, &sshd.flags()));
}
