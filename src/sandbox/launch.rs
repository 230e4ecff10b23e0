//! The built-in transport: a command on the host that leads into the sandbox.

use std::io::{self, ErrorKind};
use std::process::Stdio;

use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::process::Command;

use super::script::quote_for_any_shell;
use super::{Call, Ending, Transport};
use crate::store::Route;

/// Reaches a sandbox through a program on the host, such as `ssh` or `docker exec`.
#[derive(Clone, Debug)]
pub struct CommandTransport(pub(crate) Route);

/// Whether the far end should get a terminal.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Terminal {
    None,
    Wanted,
}

impl CommandTransport {
    /// Runs `prefix`, with `sh`, `-c` and the script as three further arguments. An empty prefix is the host's own `sh`.
    pub fn new(prefix: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self(Route::Via(prefix.into_iter().map(Into::into).collect()))
    }

    /// Runs `ssh host`. An option is `Name=value`, or one of ssh's own flags such as `-p 2222`.
    pub fn ssh(host: impl Into<String>, options: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self(Route::Ssh { host: host.into(), options: options.into_iter().map(Into::into).collect() })
    }

    pub(super) fn command(&self, script: &str, terminal: Terminal) -> Command {
        let mut words = Vec::new();
        match &self.0 {
            Route::Ssh { host, options } => {
                // The first value counts, and ssh takes no command beside a configured one.
                words.extend(["ssh", "-o", "RemoteCommand=none"].map(String::from));
                for option in options {
                    match shell_words::split(option) {
                        Ok(flags) if option.starts_with('-') => words.extend(flags),
                        _ => words.extend(["-o".into(), option.clone()]),
                    }
                }
                let terminal = if terminal == Terminal::Wanted { &["-t", "-o", "LogLevel=ERROR"][..] } else { &["-T"] };
                words.extend(terminal.iter().chain(&["--"]).map(|word| word.to_string()));
                words.extend([host.clone(), for_login_shell(script)]);
            }
            Route::Via(prefix) => words.extend(prefix.iter().cloned().chain(["sh".into(), "-c".into(), script.into()])),
            Route::Local | Route::Custom => words.extend(["/bin/sh".into(), "-c".into(), script.into()]),
        }
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]);
        command
    }
}

/// The one string that ssh hands to the account's login shell, whichever that is.
fn for_login_shell(script: &str) -> String {
    if !script.contains('\n') {
        return format!("exec sh -c {}", quote_for_any_shell(script));
    }
    // No quoting of a newline suits both csh and the others, so each line is a word.
    let joiner = quote_for_any_shell(r#"eval "set --; $(printf '%s\n' "$@")""#);
    let lines: Vec<_> = script.split('\n').map(quote_for_any_shell).collect();
    format!("exec sh -c {joiner} sh {}", lines.join(" "))
}

/// Starts `command`, naming its program if that fails.
pub(super) fn spawn(command: &mut Command) -> io::Result<tokio::process::Child> {
    command.spawn().map_err(|error| {
        let program = command.as_std().get_program().display();
        let advice = if error.kind() == ErrorKind::NotFound { "; install it, or correct --via or --ssh" } else { "" };
        io::Error::new(ErrorKind::NotFound, format!("cannot start `{program}`: {error}{advice}"))
    })
}

async fn pump(from: Option<impl AsyncRead + Unpin>, to: Option<impl AsyncWrite + Unpin>) -> io::Result<()> {
    let Some((from, mut to)) = from.zip(to) else { return Ok(()) };
    tokio::io::copy_buf(&mut BufReader::with_capacity(1 << 18, from), &mut to).await?;
    to.shutdown().await
}

/// Ends a transport's whole process group when its call is dropped.
struct Abandoned(Option<rustix::process::Pid>);

impl Drop for Abandoned {
    fn drop(&mut self) {
        if let Some(group) = self.0 {
            let _ = rustix::process::kill_process_group(group, rustix::process::Signal::KILL);
        }
    }
}

impl Transport for CommandTransport {
    async fn run(&self, call: Call) -> io::Result<Ending> {
        let mut command = self.command(&call.script, Terminal::None);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
        // Only the terminal's own process group can ask for a password there.
        let own_group = !super::terminal::owns_terminal();
        if own_group {
            command.process_group(0);
        }
        let mut child = spawn(&mut command)?;
        let leader = child.id().and_then(|id| rustix::process::Pid::from_raw(id as i32));
        let mut abandoned = Abandoned(leader.filter(|_| own_group));
        let (input, output, errors) = (child.stdin.take(), child.stdout.take(), child.stderr.take());
        let sides = async {
            // A script that refuses early reads no input; its reply says why.
            let _ = tokio::join!(pump(Some(call.input), input), pump(errors, Some(call.errors)));
        };
        let main = async { pump(output, Some(call.output)).await.and(child.wait().await) };
        let mut sides = std::pin::pin!(sides);
        let mut main = std::pin::pin!(main);
        let status = tokio::select! {
            biased;
            () = &mut sides => main.await,
            // A background helper, such as ssh's connection master, may keep standard error open for good.
            status = &mut main => {
                let _ = tokio::time::timeout(crate::control::TICK, sides).await;
                status
            }
        };
        abandoned.0 = None;
        Ok(status?.code().map_or(Ending::Lost, Ending::Exited))
    }
}
