//! Today's JSON Schemas hold all that the released ones did.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::fixture;
use crate::support::{Way, World};

/// What a reader of the `old` schema's documents could miss in those of the `new` one.
fn losses(place: &str, old: &Value, new: &Value) -> Vec<String> {
    let mut lost = Vec::new();
    for (keyword, was) in old.as_object().unwrap() {
        let (place, is) = (format!("{place}/{keyword}"), &new[keyword]);
        match keyword.as_str() {
            "description" => {}
            "properties" | "$defs" => {
                for (name, schema) in was.as_object().unwrap() {
                    lost.extend(losses(&format!("{place}/{name}"), schema, &is[name]));
                }
            }
            "items" | "not" => lost.extend(losses(&place, was, is)),
            "required" | "enum" => {
                let missing = list(was).iter().filter(|name| !list(is).contains(name));
                lost.extend(missing.map(|name| format!("{place} lacks {name}")));
            }
            "anyOf" | "oneOf" => lost.extend(lost_choices(&place, list(was), list(is))),
            _ if was != is => lost.push(format!("{place} was {was}, and is {is}")),
            _ => {}
        }
    }
    lost
}

/// Choices may be added, but none of another type, such as `null`.
fn lost_choices(place: &str, old: &[Value], new: &[Value]) -> Vec<String> {
    let is_kept = |was: &&Value| new.iter().any(|is| losses(place, was, is).is_empty());
    let mut lost: Vec<_> = old.iter().filter(|was| !is_kept(was)).map(|was| format!("{place} lacks {was}")).collect();
    let types = |choices: &[Value]| choices.iter().map(|choice| choice["type"].to_string()).collect::<BTreeSet<_>>();
    lost.extend(types(new).difference(&types(old)).map(|kind| format!("{place} may now be of type {kind}")));
    lost
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn released(document: &str) -> Value {
    serde_json::from_str(&fixture(&format!("{document}.schema.json"))).unwrap()
}

#[test]
fn the_schemas_only_grow() {
    let world = World::new(Way::Local);
    for document in ["report", "event"] {
        let today = serde_json::from_str(&world.cli(&["schema", document]).stdout).unwrap();
        assert_eq!(losses(document, &released(document), &today), [""; 0]);
    }
}

#[test]
fn a_released_report_still_deserializes() {
    let report: copyback::Report = serde_json::from_str(&fixture("report.json")).unwrap();
    assert_eq!((report.state, report.conflicts.len()), (copyback::State::Held, 1));
}

#[test]
fn the_comparison_tells_a_loss_from_an_addition() {
    let cases = [
        ("report", "/properties/run", Value::Null, true),
        ("report", "/properties/turn/type", json!("string"), true),
        ("report", "/properties/run/type", json!(["string", "null"]), true),
        ("report", "/properties/changes/items/$ref", json!("#/$defs/Conflict"), true),
        ("report", "/required/0", json!("other"), true),
        ("report", "/$defs/State/anyOf/0/const", json!("renamed"), true),
        ("report", "/$defs/Notice/properties/next/type", json!("object"), true),
        ("event", "/anyOf/0/properties/attempt", Value::Null, true),
        ("report", "/properties/run/description", json!("Other words."), false),
    ];
    for (document, pointer, value, is_loss) in cases {
        let mut changed = released(document);
        *changed.pointer_mut(pointer).unwrap() = value;
        assert_eq!(!losses(document, &released(document), &changed).is_empty(), is_loss, "{pointer}");
    }
    let mut grown = released("report");
    grown["properties"]["more"] = json!({ "type": "string" });
    grown["$defs"]["State"]["anyOf"].as_array_mut().unwrap().insert(0, json!({ "const": "new", "type": "string" }));
    assert_eq!(losses("report", &released("report"), &grown), [""; 0]);
    grown["$defs"]["State"]["anyOf"].as_array_mut().unwrap().push(json!({ "type": "null" }));
    assert_eq!(losses("report", &released("report"), &grown).len(), 1);
}
