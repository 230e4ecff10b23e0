//! Reading `copyback.toml`. Its keys are the flags' names, and each fault is named with its line.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::{Path, PathBuf};

use serde_json::{Map, Value};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::NAME;
use crate::engine::StageOptions;
use crate::engine::options::{check_staging_option, staging_keys, values};
use crate::error::{Error, Reason, Result};

const PROFILES: &str = "profile";
/// Options that choose the file, and so cannot stand in it.
const OF_THE_CALL: [&str; 3] = ["workspace", "config", "profile"];
const OF_ONE_RESTORE: [&str; 10] = [
    "dry_run",
    "assume_stopped",
    "archive",
    "archive_complete",
    "archive_root",
    "bundle",
    "take",
    "skip",
    "only",
    "from",
];
/// A profile adds to these. An empty list clears them.
const LISTS: [&str; 9] =
    ["exclude", "include", "unignore", "copy_in", "copy_in_from", "env", "writable", "ssh_option", "limit"];

/// Options whose keys have `_` between their words, and whose [`LISTS`] are lists of text.
type Table = Map<String, Value>;

pub(super) struct ConfigFile {
    top: Table,
    profiles: BTreeMap<String, Table>,
}

impl ConfigFile {
    pub(super) fn parse(text: &str) -> Result<Self> {
        let reader = Reader { text };
        let mut top = DeTable::parse(text).map_err(|error| reader.syntax_fault(&error))?.into_inner();
        let mut profiles = BTreeMap::new();
        if let Some(all) = top.remove(PROFILES) {
            for (name, options) in reader.as_table(&all)? {
                profiles.insert(name.get_ref().to_string(), reader.options(reader.as_table(options)?)?);
            }
        }
        Ok(Self { top: reader.options(&top)?, profiles })
    }

    /// `None` for the file's top level, and then each profile's name.
    pub(super) fn choices(&self) -> impl Iterator<Item = Option<&str>> {
        [None].into_iter().chain(self.profiles.keys().map(|name| Some(name.as_str())))
    }

    /// The options of the top level, with those of `profile`. Their paths start at `workspace`.
    pub(super) fn options(&self, profile: Option<&str>, workspace: &Path) -> Result<StageOptions> {
        let mut table = self.top.clone();
        if let Some(name) = profile {
            add_profile(&mut table, self.profiles.get(name).ok_or_else(|| self.no_profile(name))?);
        }
        resolve_paths(&mut table, workspace);
        serde_json::from_value(Value::Object(table)).map_err(|error| fault_in(profile, error))
    }

    fn no_profile(&self, name: &str) -> Error {
        let names: Vec<_> = self.choices().flatten().collect();
        let known = if names.is_empty() { "add one".into() } else { format!("it has {}", names.join(", ")) };
        Error::new(Reason::BadOption, format!("{NAME} has no table [profile.{name}]; {known}"))
    }
}

/// A fault that lies in no one line.
pub(super) fn fault_in(profile: Option<&str>, cause: impl std::fmt::Display) -> Error {
    let place = profile.map(|name| format!(", with [profile.{name}]")).unwrap_or_default();
    Error::new(Reason::BadOption, format!("{NAME}{place}: {cause}"))
}

struct Reader<'a> {
    text: &'a str,
}

impl Reader<'_> {
    fn fault(&self, place: Option<Range<usize>>, cause: &str) -> Error {
        let line = |place: Range<usize>| self.text.bytes().take(place.start).filter(|byte| *byte == b'\n').count() + 1;
        let place = place.map(|place| format!(", line {}", line(place))).unwrap_or_default();
        Error::new(Reason::BadOption, format!("{NAME}{place}: {cause}"))
    }

    /// A no-break space or a curly quote, as pasting brings, looks like the right character.
    fn syntax_fault(&self, error: &toml::de::Error) -> Error {
        let start = error.span().map_or(0, |place| self.text.floor_char_boundary(place.start));
        let line_start = self.text[..start].rfind('\n').map_or(0, |end| end + 1);
        let line = self.text[line_start..].lines().next().unwrap_or_default();
        let odd = line.chars().find(|found| !found.is_ascii() && !found.is_alphanumeric() && *found != '\u{feff}');
        let hint =
            odd.map(|odd| format!("; the line has U+{:04X}, which may stand for a plain space or quote", odd as u32));
        self.fault(error.span(), &format!("{}{}", error.message(), hint.unwrap_or_default()))
    }

    fn as_table<'v, 'i>(&self, value: &'v Spanned<DeValue<'i>>) -> Result<&'v DeTable<'i>> {
        let advice = "a profile is a table such as [profile.ci], and --profile chooses it";
        value.get_ref().as_table().ok_or_else(|| self.fault(Some(value.span()), advice))
    }

    fn options(&self, written: &DeTable) -> Result<Table> {
        let mut table = Table::new();
        for (key, value) in written {
            let fault = |cause: String| self.fault(Some(key.span()), &cause);
            let (written, name) = (key.get_ref(), key.get_ref().replace('-', "_"));
            check_key(written, &name).map_err(fault)?;
            let value = read_value(&name, json(value.get_ref()));
            let value = value.map_err(|cause| fault(format!("bad value for `{written}`: {cause}")))?;
            if table.insert(name, value).is_some() {
                return Err(fault(format!("`{written}` is given twice; keep one")));
            }
        }
        Ok(table)
    }
}

fn check_key(written: &str, name: &str) -> Result<(), String> {
    if OF_ONE_RESTORE.contains(&name) {
        return Err(format!("`{written}` is about one restore; give it on the command line"));
    }
    let mut keys = staging_keys();
    keys.retain(|key| !OF_THE_CALL.contains(key) && !OF_ONE_RESTORE.contains(key));
    if keys.contains(&name) {
        return Ok(());
    }
    let lower = name.trim_start_matches('_').to_lowercase();
    let scored = keys.into_iter().chain([PROFILES]).map(|key| (strsim::jaro(key, &lower), key));
    let nearest = scored.filter(|(score, key)| *score > 0.8 && *key != name).max_by(|a, b| a.0.total_cmp(&b.0));
    Err(match nearest {
        Some((_, key)) => format!("unknown key `{written}`; did you mean `{}`?", key.replace('_', "-")),
        None => format!("unknown key `{written}`; the keys are the flags of `copyback stage --help`"),
    })
}

fn read_value(name: &str, value: Value) -> Result<Value, String> {
    check_staging_option(name, value.clone())?;
    if LISTS.contains(&name) { values::settings(value).map(Value::from) } else { Ok(value) }
}

fn json(value: &DeValue) -> Value {
    match value {
        DeValue::String(text) => text.as_ref().into(),
        DeValue::Boolean(switch) => (*switch).into(),
        DeValue::Integer(number) => {
            i64::from_str_radix(number.as_str(), number.radix()).map_or_else(|_| number.as_str().into(), Value::from)
        }
        DeValue::Float(number) => number.as_str().into(),
        DeValue::Datetime(time) => time.to_string().into(),
        DeValue::Array(items) => items.iter().map(|item| json(item.get_ref())).collect(),
        DeValue::Table(table) => {
            table.iter().map(|(key, item)| (key.get_ref().as_ref(), json(item.get_ref()))).collect()
        }
    }
}

fn add_profile(table: &mut Table, profile: &Table) {
    if profile.contains_key("via") {
        table.remove("ssh");
        table.remove("ssh_option");
    } else if profile.contains_key("ssh") {
        table.remove("via");
    }
    for (key, value) in profile {
        match (table.get_mut(key), value) {
            (Some(Value::Array(list)), Value::Array(more)) if LISTS.contains(&key.as_str()) && !more.is_empty() => {
                list.extend(more.iter().cloned());
            }
            _ => drop(table.insert(key.clone(), value.clone())),
        }
    }
}

/// Makes the host's paths mean the same wherever the call is made. No shell has expanded their `~`.
fn resolve_paths(table: &mut Table, workspace: &Path) {
    let is_local = !table.contains_key("via") && !table.contains_key("ssh");
    let is_host_path = |key: &str| matches!(key, "writable" | "events") || (key == "sandbox" && is_local);
    for (_, value) in table.iter_mut().filter(|(key, _)| is_host_path(key)) {
        let paths = match value {
            Value::Array(paths) => paths.iter_mut().collect(),
            path => vec![path],
        };
        for path in paths {
            *path = host_path(Path::new(path.as_str().unwrap_or_default()), workspace).to_string_lossy().into();
        }
    }
}

pub(super) fn host_path(written: &Path, workspace: &Path) -> PathBuf {
    match (written.strip_prefix("~"), std::env::home_dir()) {
        (Ok(below), Some(home)) => home.join(below),
        _ => workspace.join(written),
    }
}
