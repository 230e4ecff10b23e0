//! Which refs Git logs.

use super::Repo;

/// What `core.logAllRefUpdates` says. A ref that has a log is logged in any case.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum NewReflogs {
    Never,
    /// For `HEAD`, branches, remote branches and notes.
    #[default]
    Usual,
    Always,
}

impl NewReflogs {
    /// Whether the ref `name` gets a log if it has none.
    pub(crate) fn cover(self, name: &[u8]) -> bool {
        let usual: [&[u8]; 3] = [b"refs/heads/", b"refs/remotes/", b"refs/notes/"];
        match self {
            Self::Never => false,
            Self::Usual => name == b"HEAD" || usual.iter().any(|folder| name.starts_with(folder)),
            Self::Always => true,
        }
    }

    /// The value of the setting.
    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Never => "false",
            Self::Usual => "true",
            Self::Always => "always",
        }
    }
}

impl Repo {
    pub(crate) fn new_reflogs(&self) -> NewReflogs {
        const KEY: &str = "core.logAllRefUpdates";
        if self.setting(KEY).is_some_and(|value| value.eq_ignore_ascii_case("always")) {
            NewReflogs::Always
        } else if self.settings.flag(KEY) == Some(false) {
            NewReflogs::Never
        } else {
            NewReflogs::Usual
        }
    }
}
