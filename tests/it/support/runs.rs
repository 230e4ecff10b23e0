//! Bringing a run into a given plight: with work to restore, behind a broken link, or with a process in mid-step.

use std::fs;
use std::process::{Child, Command, Stdio};

use serde_json::Value;

use super::{RUN, Ran, World, wait_until};

/// A transport that logs each call, and fails as ssh does while `$TOP/down` exists.
const LINK: &str =
    r#"echo call >>"$TOP/calls"; [ ! -e "$TOP/down" ] || { echo "secret noise" >&2; exit 255; }; exec "$@""#;

impl World {
    /// Stages a repository with the files `a` and `b`.
    #[track_caller]
    pub fn stage_repo(&self, flags: &[&str]) {
        self.on_host("fill a b; echo cache >.gitignore; repo");
        self.stage(flags);
    }

    /// Stages that repository behind a link that [`Self::cut_link`] breaks. The world's way must be local.
    #[track_caller]
    pub fn stage_behind_link(&self) {
        self.stage_repo(&["--via", &format!("sh -c '{LINK}' link")]);
    }

    pub fn cut_link(&self) {
        self.touch("down");
    }

    pub fn mend_link(&self) {
        fs::remove_file(self.path("down")).unwrap();
    }

    /// Stages that repository, and holds the run on a conflict in `a`. The sandbox edits `b` too.
    #[track_caller]
    pub fn hold_on_conflict(&self, flags: &[&str]) -> Value {
        self.stage_repo(&[]);
        self.exec(0, "sed -i.old 5s/.*/BOX/ a b; rm a.old b.old; echo ran >>\"$TOP/ran\"");
        self.on_host("edit a 5 HOST");
        self.restore(14, flags)
    }

    /// Runs a snippet in [`RUN`] with `exec`.
    #[track_caller]
    pub fn exec(&self, status: i32, snippet: &str) -> Value {
        self.json(status, &["exec", RUN, "--", "sh", "-c", snippet])
    }

    #[track_caller]
    pub fn status(&self) -> Value {
        self.json(0, &["status", RUN])
    }

    /// The kinds of the rows in the history of [`RUN`].
    #[track_caller]
    pub fn history(&self) -> Vec<String> {
        self.status()["history"].as_array().unwrap().iter().map(|row| row["kind"].as_str().unwrap().into()).collect()
    }

    /// Whether a file of the workspace holds `text`.
    pub fn has(&self, file: &str, text: &str) -> bool {
        fs::read_to_string(self.host.join(file)).is_ok_and(|content| content.contains(text))
    }

    pub fn touch(&self, name: &str) {
        fs::write(self.path(name), "").unwrap();
    }

    /// The lines of a file beside the workspace; none if it is missing.
    pub fn lines(&self, name: &str) -> Vec<String> {
        fs::read_to_string(self.path(name)).unwrap_or_default().lines().map(Into::into).collect()
    }

    /// A snippet that leaves its process id in `waiting`, and waits for `go` or for the test's end.
    pub fn gate(&self) -> String {
        let top = self.path("").display().to_string();
        format!("echo $$ >'{top}/waiting'; until [ -e '{top}/go' ] || [ ! -d '{top}' ]; do sleep 0.05; done")
    }

    /// Waits for a process to reach the [`Self::gate`], and gives its id.
    #[track_caller]
    pub fn at_gate(&self) -> String {
        wait_until("a process reaches the gate", || !self.lines("waiting").is_empty());
        let id = self.lines("waiting").remove(0);
        fs::remove_file(self.path("waiting")).unwrap();
        id
    }

    /// Starts the binary, and does not wait for it.
    pub fn start(&self, args: &[&str]) -> Background {
        Background::spawn(self.copyback(args))
    }

    /// Runs the command that the notice of [`RUN`] offers for `purpose`, exactly as it is printed.
    #[track_caller]
    pub fn follow_notice(&self, purpose: &str) {
        let notice = &self.status()["notice"];
        let next = notice["next"].as_array().unwrap().iter().find(|next| next["purpose"] == purpose);
        self.on_host(next.unwrap_or_else(|| panic!("no {purpose:?} in {notice}"))["command"].as_str().unwrap());
    }
}

/// Whether a process exists and is no zombie.
pub fn is_alive(id: &str) -> bool {
    if let Ok(stat) = fs::read_to_string(format!("/proc/{id}/stat")) {
        return !stat.contains(") Z ");
    }
    Command::new("sh").args(["-c", "kill -0 $0 2>/dev/null", id]).status().unwrap().success()
}

/// A child that does not outlive its test.
pub struct Background(Option<Child>);

impl Background {
    pub fn spawn(mut command: Command) -> Self {
        Self(Some(command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()))
    }

    pub fn signal(&self, name: &str) {
        let id = self.0.as_ref().unwrap().id().to_string();
        assert!(Command::new("sh").args(["-c", "kill -s $0 $1", name, &id]).status().unwrap().success());
    }

    /// `kill -9`, for this process alone.
    pub fn kill(self) {}

    /// `kill -9`, for the process group that it leads.
    pub fn kill_group(self) {
        let group = format!("-{}", self.0.as_ref().unwrap().id());
        assert!(Command::new("sh").args(["-c", "kill -s KILL -- $0", &group]).status().unwrap().success());
    }

    /// Waits for it, checks its exit status, and gives what it printed.
    #[track_caller]
    pub fn finish(mut self, status: i32) -> Ran {
        let ran = Ran::from(self.0.take().unwrap().wait_with_output().unwrap());
        assert_eq!(ran.status, status, "{}\n{}", ran.stdout, ran.stderr);
        ran
    }

    /// As [`Self::finish`], for a call with `--json`.
    #[track_caller]
    pub fn report(self, status: i32) -> Value {
        serde_json::from_str(&self.finish(status).stdout).unwrap()
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        if let Some(mut child) = self.0.take() {
            let _ = child.kill().and_then(|()| child.wait());
        }
    }
}
