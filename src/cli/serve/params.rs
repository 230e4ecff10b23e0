//! Reading a call's params, and the ways in which a call is refused.

use std::fmt::Display;
use std::time::Duration;

use copyback::{Code, Error, Reason};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};
use tokio::task::JoinError;

use crate::flags::{delays_in, duration, settings};

pub(super) enum Refusal {
    NoJson(serde_json::Error),
    NoRequest,
    UnknownMethod(String),
    BadParams(String),
    /// The call's task panicked.
    Broken(JoinError),
    Cancelled,
    Failed(Error),
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

impl Refusal {
    pub(super) fn bad(name: &str, why: impl Display) -> Self {
        Self::BadParams(format!("bad `{name}`: {why}"))
    }

    /// The error object, with JSON-RPC's own number for each kind.
    pub(super) fn json(&self) -> Value {
        let (number, message) = match self {
            Self::NoJson(error) => (-32700, format!("that line is not JSON ({error}); send one message a line")),
            Self::NoRequest => (-32600, "send one object a line, with a `method`, a `result` or an `error`".into()),
            Self::UnknownMethod(name) => (-32601, format!("there is no method {name:?}; see doc/serve.md")),
            Self::BadParams(message) => (-32602, message.clone()),
            Self::Broken(error) => (-32603, format!("the call broke off: {error}; `copyback recover` takes it up")),
            Self::Cancelled => (-32000, "the call was cancelled".into()),
            Self::Failed(error) => (-32000, error.to_string()),
        };
        let data = match self {
            Self::Failed(error) => json!({ "code": error.code(), "reason": error.reason(), "report": error.report() }),
            Self::Cancelled => json!({ "code": Code::RestoreFailed, "reason": Reason::Cancelled, "report": null }),
            _ => json!({ "code": Code::Usage, "reason": Reason::BadOption, "report": null }),
        };
        json!({ "code": number, "message": message, "data": data })
    }
}

/// The params that have not been read yet.
#[derive(Default)]
pub(super) struct Params(Map<String, Value>);

impl Params {
    pub(super) fn new(name: &str, value: Value) -> Result<Self, Refusal> {
        match value {
            Value::Object(map) => Ok(Self(map)),
            Value::Null => Ok(Self::default()),
            _ => Err(Refusal::bad(name, "give an object")),
        }
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.0.get(name).is_some_and(|value| !value.is_null())
    }

    pub(super) fn optional<T: DeserializeOwned>(&mut self, name: &str) -> Result<Option<T>, Refusal> {
        let value = self.0.remove(name).unwrap_or_default();
        serde_json::from_value(value).map_err(|error| Refusal::bad(name, error))
    }

    pub(super) fn required<T: DeserializeOwned>(&mut self, name: &str) -> Result<T, Refusal> {
        self.optional(name)?.ok_or_else(|| Refusal::BadParams(format!("`{name}` is missing")))
    }

    pub(super) fn or_default<T: DeserializeOwned + Default>(&mut self, name: &str) -> Result<T, Refusal> {
        Ok(self.optional(name)?.unwrap_or_default())
    }

    pub(super) fn duration(&mut self, name: &str) -> Result<Option<Duration>, Refusal> {
        let text = self.optional::<String>(name)?;
        text.map(|text| duration(&text).map_err(|why| Refusal::bad(name, why))).transpose()
    }

    /// Reads a list of durations, or the text that `--retry-delays` takes.
    pub(super) fn delays(&mut self, name: &str) -> Result<Option<Vec<Duration>>, Refusal> {
        self.optional(name)?.map(delays_in).transpose().map_err(|why| Refusal::bad(name, why))
    }

    /// Reads variables, as a list of what `--env` takes or as a map.
    pub(super) fn settings(&mut self, name: &str) -> Result<Vec<String>, Refusal> {
        self.optional(name)?.map_or(Ok(Vec::new()), settings).map_err(|why| Refusal::bad(name, why))
    }

    pub(super) fn nested(&mut self, name: &str) -> Result<Self, Refusal> {
        Self::new(name, self.0.remove(name).unwrap_or_default())
    }

    /// Moves those of `names` that are here into an object of their own.
    pub(super) fn split_off(&mut self, names: &[&str]) -> Self {
        let is_named = |key: &String| names.contains(&key.replace('-', "_").as_str());
        let (named, rest) = std::mem::take(&mut self.0).into_iter().partition(|(key, _)| is_named(key));
        self.0 = rest;
        Self(named)
    }

    pub(super) fn parse<T: DeserializeOwned>(self, name: &str) -> Result<T, Refusal> {
        serde_json::from_value(Value::Object(self.0)).map_err(|error| Refusal::bad(name, error))
    }

    /// Refuses a param that nothing has read, before the call does anything.
    pub(super) fn finish(self) -> Result<(), Refusal> {
        match self.0.iter().find(|(_, value)| !value.is_null()) {
            Some((name, _)) => Err(Refusal::BadParams(format!("this method takes no `{name}`"))),
            None => Ok(()),
        }
    }
}
