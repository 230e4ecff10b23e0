//! From the status with which a script refuses to the error that the user sees.

use super::reply::corrupt;
use crate::error::{Error, Reason};

/// `status` and `word` are from the reply's closing line, and `complaints` from its standard error.
pub(super) fn refusal(status: &str, word: &str, complaints: &str) -> Error {
    let bad_path =
        |what| (Reason::BadSandboxPath, format!("the sandbox's folder {what}; choose another with --sandbox"));
    let (reason, message) = match (status, word) {
        ("missing", tool) => (Reason::ToolMissing, format!("the sandbox has no `{tool}`; install it there")),
        ("vanished", _) => {
            (Reason::SandboxVanished, "the sandbox's folder is gone; if it has moved, name it with --sandbox".into())
        }
        ("foreign", _) => (
            Reason::ForeignSandbox,
            "the sandbox's folder belongs to another run; name the right one with --sandbox".into(),
        ),
        ("cut", _) => (
            Reason::TransferDropped,
            format!(
                "the sandbox's input was cut off; the transport must pass standard input on, as `docker exec -i` does{complaints}"
            ),
        ),
        ("not-empty", _) => (
            Reason::SandboxNotEmpty,
            "the sandbox's folder is not empty; choose another, or pass --existing keep, --existing replace or --existing reuse".into(),
        ),
        ("path", "overlap") => bad_path("is the workspace, lies inside it or holds it"),
        ("path", "history") => bad_path("holds the workspace's repository, or objects that it borrows"),
        ("path", "state") => bad_path("is the state folder, or holds it"),
        ("path", "root") => bad_path("cannot be `/`, or a home folder that is to be emptied or reused"),
        ("path", "unwritable") => bad_path(&format!("cannot be made or written{complaints}")),
        ("path", _) => bad_path("is not a folder that can be entered"),
        ("changed", _) => return super::written_meanwhile(),
        ("lacks", "folders") => return super::remote::folders::not_kept(),
        ("failed", what) => (Reason::SandboxFailed, format!("`{what}` failed in the sandbox{complaints}")),
        _ => return corrupt(),
    };
    Error::new(reason, message)
}
