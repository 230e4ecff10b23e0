//! Reading values as a person writes them. An error says what to give instead.
//!
//! The binary compiles this file too, so flags and deserialized options agree. It may therefore import nothing of ours.

use std::fmt::Display;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use serde_json::Value;

/// A command, split as a shell would.
pub(crate) fn words(text: &str) -> Result<Vec<String>, String> {
    let words = shell_words::split(text).map_err(|error| error.to_string())?;
    if words.is_empty() { Err("give a command, such as 'docker exec -i box'".into()) } else { Ok(words) }
}

pub(crate) fn duration(text: &str) -> Result<Duration, String> {
    let (number, unit) = text.split_at(text.find(|c: char| c.is_ascii_alphabetic()).unwrap_or(text.len()));
    let seconds = match unit {
        "ms" => Some(0.001),
        "s" => Some(1.0),
        "m" => Some(60.0),
        "h" => Some(3600.0),
        "d" => Some(86400.0),
        _ => (text == "0").then_some(0.0),
    };
    let parsed = number
        .parse::<f64>()
        .ok()
        .zip(seconds)
        .and_then(|(number, seconds)| Duration::try_from_secs_f64(number * seconds).ok());
    parsed.ok_or_else(|| "give a number and a unit, such as 500ms, 30s, 5m, 2h or 14d".into())
}

/// Durations between commas, or `none`.
pub(crate) fn delays(text: &str) -> Result<Vec<Duration>, String> {
    if text == "none" { Ok(Vec::new()) } else { text.split(',').map(|delay| duration(delay.trim())).collect() }
}

/// A list of durations, or the text that [`delays`] takes.
pub(crate) fn delays_in(value: Value) -> Result<Vec<Duration>, String> {
    match value {
        Value::Array(items) => items.into_iter().map(|item| duration(&text(item))).collect(),
        other => delays(&text(other)),
    }
}

/// `NAME` or `NAME=VALUE`, a list of those, or a map in which `null` stands for no value. No error repeats a value.
pub(crate) fn settings(value: Value) -> Result<Vec<String>, String> {
    let wrong = || r#"give a list such as ["TOKEN", "CI=1"], or a map from names to text"#.to_owned();
    let entry = |(name, value): (String, Value)| match value {
        _ if name.contains('=') => Err(wrong()),
        Value::Null => Ok(name),
        Value::Array(_) | Value::Object(_) => Err(wrong()),
        value => Ok(format!("{name}={}", text(value))),
    };
    match value {
        Value::String(setting) => Ok(vec![setting]),
        Value::Object(map) => map.into_iter().map(entry).collect(),
        list => serde_json::from_value(list).map_err(|_| wrong()),
    }
}

/// The value as it would stand on a command line.
pub(crate) fn text(value: Value) -> String {
    match value {
        Value::String(text) => text,
        other => other.to_string(),
    }
}

/// `NAME=N`, where the name is one of `all`.
pub(crate) fn limit<L: Display>(text: &str, all: impl Iterator<Item = L>) -> Result<(L, u64), String> {
    let (name, value) = text.split_once('=').ok_or("give NAME=N, such as entries=2000000")?;
    let mut names = Vec::new();
    for limit in all {
        if limit.to_string() == name.replace('-', "_") {
            return Ok((limit, size(value)?));
        }
        names.push(limit.to_string());
    }
    Err(format!("the limits are {}", names.join(", ")))
}

fn size(text: &str) -> Result<u64, String> {
    let scaled = ["K", "M", "G", "T"]
        .iter()
        .zip([10, 20, 30, 40])
        .find_map(|(suffix, bits)| Some((text.strip_suffix(suffix)?, 1u64 << bits)));
    let (number, scale) = scaled.unwrap_or((text, 1));
    let size = number.parse::<u64>().ok().and_then(|number| number.checked_mul(scale));
    size.ok_or_else(|| "give a whole number, with K, M, G or T for powers of 1024".into())
}

/// `SIDE:PATH`.
pub(crate) fn take<S: FromStr>(text: &str) -> Result<(S, PathBuf), String> {
    let parsed = text.split_once(':').and_then(|(side, path)| Some((side.parse().ok()?, path)));
    parsed
        .filter(|(_, path)| !path.is_empty())
        .map(|(side, path)| (side, path.into()))
        .ok_or_else(|| "give host:PATH or sandbox:PATH".into())
}
