//! The released commands, flags, exit statuses, and the JSON that no schema describes.

use copyback::Code;
use serde_json::Value;

use super::{fixture_lines, help};
use crate::support::{RUN, Ran, Way, World};

#[test]
fn the_commands_and_flags_only_grow() {
    let today = help::facts(&World::new(Way::Local));
    let mut lost = fixture_lines("flags.txt");
    lost.retain(|fact| !today.contains(fact));
    assert!(lost.is_empty(), "`--help` no longer says:\n{}", lost.join("\n"));
}

#[test]
fn each_code_keeps_its_exit_status() {
    for line in fixture_lines("exit-statuses.txt") {
        let (status, code) = line.split_once(' ').unwrap();
        assert_eq!(code.parse::<Code>().unwrap().exit_status().to_string(), status, "{code}");
    }
}

#[test]
fn released_command_lines_exit_as_they_did() {
    let world = World::new(Way::Local);
    world.on_host("fill a; repo");
    for line in fixture_lines("calls.txt") {
        let (status, call) = line.split_once(' ').unwrap();
        let ran = Ran::from(world.command("sh").args(["-c", call]).output().unwrap());
        assert_eq!(ran.status.to_string(), status, "{call}\n{}", ran.stderr);
    }
}

/// Checks that `object` has each of these fields, with a value of the same JSON type.
#[track_caller]
fn assert_shape(object: &Value, example: &str) {
    let example: Value = serde_json::from_str(example).unwrap();
    for (name, value) in example.as_object().unwrap() {
        let found = object.get(name).map(std::mem::discriminant);
        assert_eq!(found, Some(std::mem::discriminant(value)), "{name} in {object}");
    }
}

#[test]
fn the_fields_beside_the_schemas_stay() {
    let world = World::new(Way::Local);
    world.stage_repo(&[]);
    let begun = world.json(0, &["begin", RUN]);
    assert_shape(&begun, r#"{"run": "", "token": ""}"#);
    world.in_sandbox("edit a 1 new");
    world.json(0, &["stopped", RUN, begun["token"].as_str().unwrap(), "--exit", "0"]);

    let diff = world.json(0, &["diff", RUN]);
    assert_shape(&diff, r#"{"run": "", "patch": "", "files": []}"#);
    assert_shape(&diff["files"][0], r#"{"path": "", "added": 0, "removed": 0}"#);

    world.restore(0, &["--events", "../events"]);
    let event = serde_json::from_str(&world.lines("events")[0]).unwrap();
    assert_shape(&event, r#"{"schema": 1, "run": "", "at_ms": 0, "event": ""}"#);

    for sweep in ["status", "recover", "gc"] {
        assert_shape(&world.json(0, &[sweep]), r#"{"schema": 1, "runs": [], "errors": []}"#);
    }
    assert_shape(&world.json(0, &["man"]), r#"{"schema": 1, "text": ""}"#);
    assert_shape(&world.json(0, &["discard", RUN]), r#"{"run": "", "discarded": true}"#);
    let failure = r#"{"schema": 1, "run": null, "state": null, "code": "", "reason": "", "message": ""}"#;
    assert_shape(&world.json(1, &["status", RUN]), failure);
}
