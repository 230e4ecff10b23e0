//! The script around the caller's command, and how it gets to the sandbox.
//!
//! The command keeps its own standard input. So a wrapper that cannot be an argument is put in the sandbox beforehand.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::time::Duration;

use super::checksum::is_checksum_of;
use super::launch::Terminal;
use super::script::{self, Script, quote};
use super::shell::{Coding, short};
use super::{Command, CommandTransport, Environment, Purpose, Streams, loader, owns_terminal, relay};
use crate::error::{Error, Reason, Result};
use crate::store::Route;
use crate::tree::SANDBOX_MARKER;

/// The longest wrapper that goes as an argument. Linux takes 128 KiB in one, and some providers half of that in all.
const LONGEST_ARGUMENT: usize = 32 << 10;
/// The variable in which a program's [`Environment`] passes through its wrapper.
pub(super) const ENVIRONMENT: &str = "copyback_env";

/// What a command is to run, and how.
#[derive(Clone)]
pub(crate) struct Program {
    words: Vec<OsString>,
    /// The sandbox ends the command once this has passed.
    timeout: Option<Duration>,
    terminal: Terminal,
    writes_to_terminal: bool,
    environment: Environment,
}

impl Program {
    pub(crate) fn new(words: Vec<OsString>, timeout: Option<Duration>, streams: &Streams) -> Self {
        Self {
            words,
            timeout,
            terminal: streams.terminal(),
            writes_to_terminal: streams.is_shown(),
            environment: Environment::default(),
        }
    }

    /// The same, started by `prefix` and with `environment`. That is set last, so it has no say in what comes before.
    pub(crate) fn within(mut self, prefix: Vec<OsString>, environment: Environment) -> Self {
        let enter = format!(r#"eval "${ENVIRONMENT}"; unset {ENVIRONMENT}; exec "$@""#);
        let setter = ["sh", "-c", &enter, "copyback"].map(OsString::from).into_iter();
        self.words.splice(..0, prefix.into_iter().chain(setter.filter(|_| !environment.is_empty())));
        Self { environment, ..self }
    }
}

/// A command that can be started.
pub(crate) struct Ready {
    /// The argument for `sh -c`.
    pub(super) script: String,
    pub(super) terminal: Terminal,
    /// Whether the wrapper prints the exit record after the command's output.
    pub(super) prints_record: bool,
    /// What the wrapper must inherit, since its text lacks it.
    pub(super) environment: Option<Environment>,
}

/// Rounds up, to a number that any shell can count down.
fn whole_seconds(timeout: Duration) -> String {
    timeout.as_nanos().div_ceil(1_000_000_000).min(i32::MAX as u128).to_string()
}

impl Command {
    /// Gets `program` ready in one call, which fails if the sandbox's folder is gone or another run's.
    pub(crate) fn prepare(&self, program: &Program) -> Result<Ready> {
        let wrapper = self.wrapper(program);
        if self.takes_as_argument(&wrapper, program) {
            self.shell.identity_evidence()?;
        } else {
            self.deposit(&wrapper, program)?;
        }
        Ok(self.ready(wrapper, program))
    }

    /// As [`Self::prepare`], with no call where the wrapper can be an argument.
    pub(crate) fn prepare_unchecked(&self, program: &Program) -> Result<Ready> {
        let wrapper = self.wrapper(program);
        if !self.takes_as_argument(&wrapper, program) {
            self.deposit(&wrapper, program)?;
        }
        Ok(self.ready(wrapper, program))
    }

    fn wrapper(&self, program: &Program) -> String {
        let terminal = if program.terminal == Terminal::Wanted { "yes" } else { "" };
        let subfolder = self.subfolder.as_ref().map(|path| path.as_os_str().as_bytes());
        let script = self.script(script::EXEC).set("terminal", terminal);
        let script = script.set("copyback_foreground", if owns_terminal() { "yes" } else { "" });
        let script = script.set("copyback_seconds", program.timeout.map(whole_seconds).unwrap_or_default());
        let script = script.set("copyback_subfolder", subfolder.unwrap_or_default());
        let opening = if self.prints_record(program) { relay::opening(&self.token) } else { String::new() };
        let mut script = script.set("copyback_opening", opening);
        if self.has_values_in_wrapper(program) {
            script = script.set(ENVIRONMENT, program.environment.text());
        }
        Script::new(script::INHERIT).text() + &script.arguments(program.words.iter().map(|word| word.as_bytes())).text()
    }

    /// The output must pass through this process for that. A `--via` prefix may need the terminal itself, as
    /// `docker exec -t` does for its size, and a folder on this machine is asked at no cost.
    fn prints_record(&self, program: &Program) -> bool {
        let may_hand_on_output = matches!(self.launcher, Some(CommandTransport(Route::Via(_) | Route::Local)));
        let needs_terminal = may_hand_on_output && program.writes_to_terminal;
        !self.shell.is_local && !needs_terminal
    }

    /// Only a wrapper that is our own child can inherit the values of variables.
    fn has_values_in_wrapper(&self, program: &Program) -> bool {
        !program.environment.is_empty() && !matches!(self.launcher, Some(CommandTransport(Route::Local)))
    }

    fn takes_as_argument(&self, wrapper: &str, program: &Program) -> bool {
        let passes_any_text = matches!(self.launcher, None | Some(CommandTransport(Route::Local)));
        passes_any_text && wrapper.len() <= LONGEST_ARGUMENT && !self.has_values_in_wrapper(program)
    }

    fn deposit(&self, wrapper: &str, program: &Program) -> Result<()> {
        // A provider logs its commands, and may be given a control call's input in one. It never is a staging call's.
        let (purpose, mask) =
            if self.has_values_in_wrapper(program) { (Purpose::Stage, "077") } else { (Purpose::Control, "022") };
        let script = self.script(script::DEPOSIT).set("mask", mask);
        let reply = self.shell.run(script, (purpose, Coding::Plain), wrapper.as_bytes(), |reply| short(reply))?;
        let mut lines = reply.split(|&byte| byte == b'\n');
        self.shell.place.marker.age_of(lines.next().unwrap_or_default())?;
        if !is_checksum_of(lines.next().unwrap_or_default(), wrapper.as_bytes()) {
            return Err(Error::new(Reason::TransferDropped, "the command did not reach the sandbox whole"));
        }
        Ok(())
    }

    fn ready(&self, wrapper: String, program: &Program) -> Ready {
        let script = if self.takes_as_argument(&wrapper, program) { wrapper } else { loader::argument(&self.pickup()) };
        let is_inherited = !program.environment.is_empty() && !self.has_values_in_wrapper(program);
        let environment = is_inherited.then(|| program.environment.clone());
        Ready { script, terminal: program.terminal, prints_record: self.prints_record(program), environment }
    }

    /// A line that takes the wrapper out of the sandbox, and runs it. `--exec-via` may show the folder under another
    /// path, and start there.
    fn pickup(&self) -> String {
        let name = format!("{SANDBOX_MARKER}/{}.run", self.token);
        let path = quote(self.shell.place.path.join(&name).as_os_str().as_bytes());
        format!(
            ": exec; unset copyback_word; copyback_file={path}; [ -f \"$copyback_file\" ] || copyback_file={name}; \
             copyback_text=$(cat \"$copyback_file\" 2>/dev/null) || \
             {{ echo \"copyback: the command cannot enter the sandbox's folder\" >&2; exit 125; }}; \
             rm -f \"$copyback_file\"; eval \"$copyback_text\""
        )
    }
}
