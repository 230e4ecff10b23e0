//! Deserializing options. The keys are the flags' names, and the values go through the public builders.

use std::collections::BTreeSet;
use std::fmt;
use std::marker::PhantomData;
use std::path::PathBuf;
use std::time::Duration;

use serde::de::{self, Deserialize, DeserializeOwned, DeserializeSeed, Deserializer, MapAccess, Visitor};
use serde_json::Value;

use super::values::text;
use super::{ExecOptions, Reach, RestoreOptions, StageOptions, values};
use crate::choices::{Existing, HistoryStyle, OnFailure, OutsideLinks, Policy, Side, WorkSource};
use crate::limits::Limit;
use crate::report::HookKind;
use crate::sandbox::{CommandTransport, variables};

/// The error says what is wrong with a value. The caller adds the key.
type Parsed<T> = Result<T, String>;

/// The keys of one kind of options, with the values that have been read.
trait Wire: Default {
    fn keys() -> Vec<&'static str>;
    /// Reads the value of one of [`Self::keys`].
    fn set(&mut self, key: &str, value: Value) -> Parsed<()>;
}

/// Defines a [`Wire`] from rows of `key: Type = reader`. A field after `..` adds the keys of another.
macro_rules! wire {
    (struct $name:ident { $($key:ident: $kind:ty = $read:expr,)* $(..$more:ident: $inner:ty,)* }) => {
        #[derive(Default)]
        struct $name {
            $($key: Option<$kind>,)*
            $($more: $inner,)*
        }

        impl Wire for $name {
            fn keys() -> Vec<&'static str> {
                [vec![$(stringify!($key)),*], $(<$inner>::keys()),*].concat()
            }

            fn set(&mut self, key: &str, value: Value) -> Parsed<()> {
                match key {
                    $(stringify!($key) => self.$key = Some($read(value)?),)*
                    $(_ if <$inner>::keys().contains(&key) => self.$more.set(key, value)?,)*
                    _ => {}
                }
                Ok(())
            }
        }
    };
}

wire! {
    struct ReachWire {
        sandbox: PathBuf = plain,
        via: Vec<String> = words,
        exec_via: Vec<String> = words,
        ssh: String = plain,
        ssh_option: Vec<String> = repeated,
    }
}

wire! {
    struct StageWire {
        workspace: PathBuf = plain,
        id: String = plain,
        base: String = plain,
        existing: Existing = plain,
        exclude: Vec<String> = repeated,
        include: Vec<String> = repeated,
        unignore: Vec<String> = repeated,
        whole_repo: bool = plain,
        depth: u32 = count,
        no_git: bool = plain,
        no_recycle: bool = plain,
        copy_in: Vec<String> = repeated,
        copy_in_from: Vec<String> = repeated,
        setup: String = plain,
        env: Vec<String> = settings,
        isolate: bool = plain,
        writable: Vec<String> = repeated,
        no_network: bool = plain,
        config: bool = plain,
        ..reach: ReachWire,
        ..restoring: RestoreWire,
    }
}

wire! {
    struct ExecWire {
        command: Vec<String> = words,
        timeout: Duration = duration,
        keep: bool = plain,
        env: Vec<String> = settings,
    }
}

wire! {
    struct RestoreWire {
        on_conflict: Policy = plain,
        branch: String = plain,
        message: String = plain,
        history: HistoryStyle = plain,
        on_failure: OnFailure = plain,
        retry_delays: Vec<Duration> = values::delays_in,
        lock_timeout: Duration = duration,
        idle_timeout: Duration = duration,
        deadline: Duration = duration,
        collect: String = plain,
        before_apply: String = plain,
        after_apply: String = plain,
        review: bool = plain,
        dry_run: bool = plain,
        assume_stopped: bool = plain,
        outside_links: OutsideLinks = plain,
        limit: Vec<(Limit, u64)> = limits,
        events: PathBuf = plain,
        archive: PathBuf = plain,
        archive_complete: bool = plain,
        archive_root: PathBuf = plain,
        bundle: PathBuf = plain,
        take: Vec<(Side, PathBuf)> = takes,
        skip: Vec<String> = repeated,
        only: Vec<String> = repeated,
        from: WorkSource = plain,
        profile: String = plain,
    }
}

/// Calls a builder's method for each value that a key has.
trait With: Sized {
    fn with<T>(self, values: impl IntoIterator<Item = T>, set: impl FnMut(Self, T) -> Self) -> Self {
        values.into_iter().fold(self, set)
    }

    fn when(self, switch: Option<bool>, set: impl FnOnce(Self) -> Self) -> Self {
        if switch == Some(true) { set(self) } else { self }
    }
}

impl<T> With for T {}

impl ReachWire {
    fn build(self) -> Parsed<Reach> {
        let ssh_options = self.ssh_option.unwrap_or_default();
        if self.ssh.is_none() && !ssh_options.is_empty() {
            return Err("`ssh_option` needs `ssh`".into());
        }
        if self.ssh.is_some() && self.via.is_some() {
            return Err("`via` and `ssh` exclude each other; give one".into());
        }
        Ok(Reach::new()
            .with(self.sandbox, Reach::path)
            .with(self.via.map(CommandTransport::new), Reach::command)
            .with(self.ssh.map(|host| CommandTransport::ssh(host, ssh_options)), Reach::command)
            .with(self.exec_via, Reach::exec_via))
    }
}

impl RestoreWire {
    fn build(self) -> Parsed<RestoreOptions> {
        let hook = |kind| move |options: RestoreOptions, command: String| options.shell_hook(kind, command);
        let options = RestoreOptions::new()
            .with(self.on_conflict, RestoreOptions::on_conflict)
            .with(self.branch, RestoreOptions::branch)
            .with(self.message, RestoreOptions::message)
            .with(self.history, RestoreOptions::history)
            .with(self.on_failure, RestoreOptions::on_failure)
            .with(self.retry_delays, RestoreOptions::retry_delays)
            .with(self.lock_timeout, RestoreOptions::lock_timeout)
            .with(self.idle_timeout, RestoreOptions::idle_timeout)
            .with(self.deadline, RestoreOptions::deadline)
            .with(self.collect, hook(HookKind::Collect))
            .with(self.before_apply, hook(HookKind::BeforeApply))
            .with(self.after_apply, hook(HookKind::AfterApply))
            .when(self.review, RestoreOptions::review)
            .when(self.dry_run, RestoreOptions::dry_run)
            .when(self.assume_stopped, RestoreOptions::assume_stopped)
            .with(self.outside_links, RestoreOptions::outside_links)
            .with(self.limit.unwrap_or_default(), |options, (limit, value)| options.limit(limit, value))
            .with(self.events, RestoreOptions::events_file)
            .with(self.archive, RestoreOptions::archive)
            .when(self.archive_complete, RestoreOptions::archive_complete)
            .with(self.archive_root, RestoreOptions::archive_root)
            .with(self.bundle, RestoreOptions::bundle)
            .with(self.take.unwrap_or_default(), |options, (side, path)| options.take(side, path))
            .with(self.skip.unwrap_or_default(), RestoreOptions::skip)
            .with(self.only.unwrap_or_default(), RestoreOptions::only)
            .with(self.from, RestoreOptions::from)
            .with(self.profile, RestoreOptions::profile);
        options.check().map_err(|error| error.to_string())?;
        Ok(options)
    }
}

/// From a map with the keys `sandbox`, `via`, `exec_via`, `ssh` and `ssh_option`, which mean what the flags do.
impl<'de> Deserialize<'de> for Reach {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        read::<ReachWire, D>(deserializer)?.build().map_err(de::Error::custom)
    }
}

/// From a map of the flags of `copyback stage`, such as `{"workspace": "app", "via": "docker exec -i box"}`.
///
/// The workspace is the current folder unless it is given.
impl<'de> Deserialize<'de> for StageOptions {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let wire: StageWire = read(deserializer)?;
        Ok(Self::new(wire.workspace.unwrap_or_else(|| ".".into()))
            .reach(wire.reach.build().map_err(de::Error::custom)?)
            .with(wire.id, Self::id)
            .with(wire.existing, Self::existing)
            .with(wire.exclude.unwrap_or_default(), Self::exclude)
            .with(wire.include.unwrap_or_default(), Self::include)
            .with(wire.unignore.unwrap_or_default(), Self::unignore)
            .when(wire.whole_repo, Self::whole_repo)
            .with(wire.depth, Self::depth)
            .when(wire.no_git, Self::no_git)
            .when(wire.no_recycle, Self::no_recycle)
            .with(wire.base, Self::base)
            .with(wire.copy_in.unwrap_or_default(), Self::copy_in)
            .with(wire.copy_in_from.unwrap_or_default(), Self::copy_in_from)
            .with(wire.setup, Self::setup)
            .with(wire.env.unwrap_or_default(), Self::env)
            .when(wire.isolate, Self::isolate)
            .with(wire.writable.unwrap_or_default(), Self::writable)
            .when(wire.no_network, Self::no_network)
            .when(wire.config, Self::config)
            .restoring(wire.restoring.build().map_err(de::Error::custom)?))
    }
}

/// From a map such as `{"command": ["make", "test"], "timeout": "10m", "keep": true}`. Only `command` is needed.
impl<'de> Deserialize<'de> for ExecOptions {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let wire: ExecWire = read(deserializer)?;
        let words = wire.command.ok_or_else(|| de::Error::missing_field("command"))?;
        let options = Self::new(words).with(wire.timeout, Self::timeout).when(wire.keep, Self::keep_sandbox);
        Ok(options.with(wire.env.unwrap_or_default(), Self::env))
    }
}

/// From a map of the restoring flags, such as `{"on_conflict": "markers", "limit": {"total_bytes": "100G"}}`.
///
/// The hooks in it are shell commands that run on the host, so take it only from a source that may run those.
impl<'de> Deserialize<'de> for RestoreOptions {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        read::<RestoreWire, D>(deserializer)?.build().map_err(de::Error::custom)
    }
}

/// The keys that [`StageOptions`] takes, with `_` between their words.
pub(in crate::engine) fn staging_keys() -> Vec<&'static str> {
    StageWire::keys()
}

/// Says what is wrong with the value of one of [`staging_keys`], whatever the others are.
pub(in crate::engine) fn check_staging_option(key: &str, value: Value) -> Parsed<()> {
    let mut wire = StageWire::default();
    wire.set(key, value)?;
    wire.restoring.build().map(drop)
}

fn read<'de, W: Wire, D: Deserializer<'de>>(deserializer: D) -> Result<W, D::Error> {
    deserializer.deserialize_map(MapReader(PhantomData))
}

struct MapReader<W>(PhantomData<W>);

impl<'de, W: Wire> Visitor<'de> for MapReader<W> {
    type Value = W;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a map of options")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<W, A::Error> {
        let mut wire = W::default();
        let mut seen = BTreeSet::new();
        while let Some(written) = map.next_key::<String>()? {
            if !seen.insert(written.replace('-', "_")) {
                return Err(de::Error::custom(format!("the option `{written}` is given twice")));
            }
            map.next_value_seed(ValueReader { wire: &mut wire, written: &written })?;
        }
        Ok(wire)
    }
}

/// Judges an option while its value is being read, so that the format can add the line to an error.
struct ValueReader<'a, W> {
    wire: &'a mut W,
    written: &'a str,
}

impl<'de, W: Wire> DeserializeSeed<'de> for ValueReader<'_, W> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        let Self { wire, written } = self;
        let key = written.replace('-', "_");
        if !W::keys().contains(&key.as_str()) {
            let known = W::keys().join(", ");
            return Err(de::Error::custom(format!("unknown option `{written}`; the options are {known}")));
        }
        match Value::deserialize(deserializer)? {
            Value::Null => Ok(()),
            value => {
                wire.set(&key, value).map_err(|why| de::Error::custom(format!("bad value for `{written}`: {why}")))
            }
        }
    }
}

fn plain<T: DeserializeOwned>(value: Value) -> Parsed<T> {
    serde_json::from_value(value).map_err(|error| error.to_string())
}

/// The values of a flag that may be repeated: one, or a list.
fn repeated(value: Value) -> Parsed<Vec<String>> {
    match value {
        Value::String(text) => Ok(vec![text]),
        other => plain(other),
    }
}

fn settings(value: Value) -> Parsed<Vec<String>> {
    let settings = values::settings(value)?;
    for setting in &settings {
        variables::parse(setting.as_ref()).map_err(|error| error.to_string())?;
    }
    Ok(settings)
}

fn words(value: Value) -> Parsed<Vec<String>> {
    match value {
        Value::String(text) => values::words(&text),
        Value::Array(words) if words.is_empty() => Err("give at least a program".into()),
        other => plain(other),
    }
}

fn count(value: Value) -> Parsed<u32> {
    text(value).parse().map_err(|_| "give a whole number".into())
}

/// A bare number is refused, since it is seconds in one language and milliseconds in the next.
fn duration(value: Value) -> Parsed<Duration> {
    values::duration(&text(value))
}

fn limits(value: Value) -> Parsed<Vec<(Limit, u64)>> {
    let pairs = match value {
        Value::Object(map) => map.into_iter().map(|(name, size)| format!("{name}={}", text(size))).collect(),
        other => repeated(other)?,
    };
    pairs.iter().map(|pair| values::limit(pair, Limit::all()).map_err(|why| format!("in {pair}, {why}"))).collect()
}

fn takes(value: Value) -> Parsed<Vec<(Side, PathBuf)>> {
    repeated(value)?.iter().map(|text| values::take(text)).collect()
}
