//! The variables that `--env` sets. Their values live only in memory, and in the sandbox's programs.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fmt::{self, Write as _};
use std::os::unix::ffi::OsStrExt;

use bstr::ByteSlice;

use super::script::quote;
use crate::error::{Error, Reason, Result};
use crate::store::{ValueSource, is_variable_name};

/// What one call sets, each as `NAME` or `NAME=VALUE`. The last for a name counts.
#[derive(Clone, Default)]
pub(crate) struct Variables(Vec<OsString>);

impl fmt::Debug for Variables {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} variables", self.0.len())
    }
}

impl Variables {
    pub(crate) fn add(&mut self, setting: OsString) {
        self.0.push(setting);
    }

    /// These, after those of `earlier`.
    pub(crate) fn over(&self, earlier: &Self) -> Self {
        Self([&earlier.0[..], &self.0].concat())
    }

    /// What a run may remember of them. Those that have a value have it from `origin`.
    pub(crate) fn sources(&self, origin: &ValueSource) -> Result<BTreeMap<String, ValueSource>> {
        let source = |value: Option<_>| if value.is_some() { origin.clone() } else { ValueSource::Inherited };
        Ok(self.by_name()?.into_iter().map(|(name, value)| (name.into(), source(value))).collect())
    }

    /// Those that set one of `names`.
    pub(crate) fn only(mut self, names: &[&str]) -> Self {
        self.0.retain(|setting| parse(setting).is_ok_and(|(name, _)| names.contains(&name)));
        self
    }

    /// These with their values, and the run's `stored` ones that have a value here. Also gives the names that lack one.
    pub(crate) fn environment(&self, stored: &BTreeMap<String, ValueSource>) -> Result<(Environment, Vec<String>)> {
        let own = self.by_name()?;
        let mut environment = Environment::default();
        let mut missing = Vec::new();
        for (name, source) in stored.iter().filter(|(name, _)| !own.contains_key(name.as_str())) {
            match std::env::var_os(name).filter(|_| *source == ValueSource::Inherited) {
                Some(value) => environment.set(name, &value),
                None => missing.push(name.clone()),
            }
        }
        for (name, value) in own {
            let unset = || bad(format!("--env {name} has no value here; export it, or give --env {name}=VALUE"));
            environment.set(name, &value.map(OsString::from).or_else(|| std::env::var_os(name)).ok_or_else(unset)?);
        }
        Ok((environment, missing))
    }

    fn by_name(&self) -> Result<BTreeMap<&str, Option<&OsStr>>> {
        self.0.iter().map(|setting| parse(setting)).collect()
    }
}

/// Splits `NAME[=VALUE]`. A message never repeats the text, since what is no name may be a value.
pub(crate) fn parse(setting: &OsStr) -> Result<(&str, Option<&OsStr>)> {
    let bytes = setting.as_bytes();
    let (name, value) = bytes.split_once_str("=").map_or((bytes, None), |(name, value)| (name, Some(value)));
    let Some(name) = str::from_utf8(name).ok().filter(|name| is_variable_name(name)) else {
        return Err(bad("--env takes NAME or NAME=VALUE, where the name has only letters, digits and `_`".into()));
    };
    if bytes.contains(&0) {
        return Err(bad(format!("the value of --env {name} holds a NUL byte, which no variable can")));
    }
    Ok((name, value.map(OsStr::from_bytes)))
}

fn bad(message: String) -> Error {
    Error::new(Reason::BadOption, message)
}

/// Shell commands that set variables. They must not become part of any process's arguments.
#[derive(Clone, Default)]
pub(crate) struct Environment(String);

impl Environment {
    pub(crate) fn set(&mut self, name: &str, value: &OsStr) {
        let _ = writeln!(self.0, "export {name}={}", quote(value.as_bytes()));
    }

    /// These, after those of `earlier`.
    pub(crate) fn over(self, earlier: Self) -> Self {
        Self(earlier.0 + &self.0)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn text(&self) -> &str {
        &self.0
    }
}
