//! The JSON Schemas of what the CLI prints.

use copyback::{Event, Report};
use serde_json::{Value, json};

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub(crate) enum Document {
    Report,
    Event,
}

impl Document {
    /// Every set of names is open, so the schema lets unknown ones pass.
    pub(crate) fn schema(self) -> Value {
        let mut schema = match self {
            Self::Report => schemars::schema_for!(Report),
            Self::Event => schemars::schema_for!(Event),
        }
        .to_value();
        let definitions = schema.get_mut("$defs").and_then(Value::as_object_mut);
        for definition in definitions.into_iter().flat_map(|all| all.values_mut()) {
            allow(definition, |_| json!({ "description": "A name from a later version.", "type": "string" }));
        }
        allow(&mut schema, |known| {
            let known: Vec<_> = known.iter().map(|event| &event["properties"]["event"]["const"]).collect();
            let name = json!({ "type": "string", "not": { "enum": known } });
            json!({ "description": "An event from a later version.", "properties": { "event": name }, "required": ["event"] })
        });
        schema
    }
}

/// Adds one more choice to a closed set of them.
fn allow(schema: &mut Value, other: impl FnOnce(&[Value]) -> Value) {
    if let Some(Value::Array(mut choices)) = schema.as_object_mut().and_then(|schema| schema.remove("oneOf")) {
        choices.push(other(&choices));
        schema["anyOf"] = choices.into();
    }
}
