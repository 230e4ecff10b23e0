//! Parsing the public names from text. It stands apart from them because its error type is built on them.

use std::str::FromStr;

use crate::choices::{Existing, HistoryStyle, OnFailure, OutsideLinks, Policy, Side, Unrestored, WorkSource};
use crate::code::{Code, Reason, Step};
use crate::error::Error;
use crate::limits::Limit;
use crate::report::{
    Action, CommandEnding, ConflictKind, Effect, HistoryKind, HookKind, Phase, RefAction, State, Tone, WarningKind,
};
use crate::sandbox::Purpose;
use crate::tree::SkipReason;

macro_rules! parse_by_name {
    ($($name:ident),+ $(,)?) => {$(
        impl FromStr for $name {
            type Err = Error;

            fn from_str(name: &str) -> Result<Self, Error> {
                let unknown = || Error::new(Reason::BadOption, format!("{name:?} is not a known name"));
                crate::names::variant(name).ok_or_else(unknown)
            }
        }

        impl TryFrom<&str> for $name {
            type Error = Error;

            fn try_from(name: &str) -> Result<Self, Error> {
                name.parse()
            }
        }
    )+};
}

parse_by_name!(Existing, HistoryStyle, OnFailure, OutsideLinks, Policy, Side, Unrestored, WorkSource);
parse_by_name!(Code, Reason, Step);
parse_by_name!(Limit);
parse_by_name!(
    Action,
    CommandEnding,
    ConflictKind,
    Effect,
    HistoryKind,
    HookKind,
    Phase,
    RefAction,
    State,
    Tone,
    WarningKind
);
parse_by_name!(Purpose);
parse_by_name!(SkipReason);
