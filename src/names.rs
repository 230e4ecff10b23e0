//! One definition for every set of names that appears in JSON and on the command line.

/// Defines an enum that may grow, and that prints, parses and serializes in `snake_case`.
macro_rules! open_names {
    ($(#[$meta:meta])* pub enum $name:ident { $($body:tt)* }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
        #[derive(strum::Display, strum::EnumString)]
        #[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
        #[serde(rename_all = "snake_case")]
        #[strum(serialize_all = "snake_case", parse_err_ty = crate::Error, parse_err_fn = crate::names::unknown)]
        #[non_exhaustive]
        pub enum $name { $($body)* }
    };
}

/// Keeps the parser's own error type out of the public API.
pub(crate) fn unknown(name: &str) -> crate::Error {
    crate::Error::new(crate::Reason::BadOption, format!("{name:?} is not a known name"))
}
