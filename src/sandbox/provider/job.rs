//! The host's side of `job.sh`: starting one script, feeding it, and polling it to its end.

use std::fmt::Write as _;
use std::io;
use std::time::Duration;

use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio::time::Instant;

use super::abilities::{self, INLINE_REPLY, ProviderAbilities};
use super::client::{ProviderClient, is_stall};
use super::coding::{PieceCoding, has_paid, is_compressible, room_in};
use super::folder::Folder;
use super::frame::{Frame, ScriptState};
use super::input::PendingInput;
use super::{Provider, ProviderTransport};
use crate::sandbox::script::Script;
use crate::sandbox::transport::Pulse;
use crate::sandbox::{Call, Ending, Purpose};

/// A transfer is large from this size on.
const LARGE: usize = 128 << 10;
/// How many pieces of input may wait in the sandbox.
const INPUT_AHEAD: u32 = 2;
/// The room in a command for the steps that follow a file in it.
const LATER_STEPS: usize = 300;
/// How long a script that is seen alive may move nothing before the idle timeout begins to count.
const LONGEST_SILENCE: Duration = Duration::from_secs(600);
/// No idle timeout watches the caller's command, so each call to the provider gets this long.
const COMMAND_PATIENCE: Duration = Duration::from_secs(120);
/// The pauses between tries to reach the caller's command again. Unlike a script, it cannot be run anew.
const RECONNECT: [Duration; 3] = [Duration::from_millis(200), Duration::from_secs(1), Duration::from_secs(3)];

type Stream = Box<dyn AsyncWrite + Send + Unpin>;

struct DetachedScript<P: Provider> {
    folder: Folder<P>,
    abilities: ProviderAbilities,
    purpose: Purpose,
    /// What the next command does before it polls.
    steps: String,
    is_started: bool,
    /// Numbers the files, so that none is written twice and an old one cannot pass for a new one.
    serial: u64,
    input: PendingInput,
    feeding: Feeding,
    /// How many pieces of input have been sent.
    sent: u64,
    unread: u32,
    output_offset: u64,
    errors_offset: u64,
    /// Whether the last frame was large, so that more is likely to wait.
    is_flooding: bool,
    /// How many frames come uncompressed before compression is tried again.
    plain_frames: u8,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Feeding {
    /// The host has more input at hand.
    Busy,
    Idle,
    Done,
}

pub(super) async fn run<P: Provider>(transport: &ProviderTransport<P>, call: Call) -> io::Result<Ending> {
    let Call { script, input, mut output, mut errors, purpose, pulse, .. } = call;
    let patience = if purpose == Purpose::Command { COMMAND_PATIENCE } else { Duration::MAX };
    let mut folder = Folder::new(ProviderClient { transport: transport.clone(), pulse, patience });
    let abilities = match abilities::find(&mut folder).await {
        Ok(abilities) => abilities,
        Err(error) => return Err(give_up(&mut folder, error).await),
    };
    let mut job = DetachedScript::new(folder, abilities, purpose, PendingInput::new(input));
    match job.follow(&script, &mut output, &mut errors).await {
        Ok(ending) => Ok(ending),
        Err(error) => Err(give_up(&mut job.folder, error).await),
    }
}

/// Cleans up before the failure shows, since the process may end right after it.
async fn give_up<P: Provider>(folder: &mut Folder<P>, error: io::Error) -> io::Error {
    folder.remove().await;
    error
}

impl<P: Provider> DetachedScript<P> {
    fn new(folder: Folder<P>, abilities: ProviderAbilities, purpose: Purpose, input: PendingInput) -> Self {
        Self {
            folder,
            abilities,
            purpose,
            steps: String::new(),
            is_started: false,
            serial: 0,
            input,
            feeding: Feeding::Idle,
            sent: 0,
            unread: 0,
            output_offset: 0,
            errors_offset: 0,
            is_flooding: false,
            plain_frames: 0,
        }
    }

    fn transport(&self) -> &ProviderTransport<P> {
        &self.folder.client.transport
    }

    async fn follow(&mut self, script: &str, output: &mut Stream, errors: &mut Stream) -> io::Result<Ending> {
        self.send_script(script).await?;
        let pulse = self.folder.client.pulse.clone();
        let mut last_move = Instant::now();
        loop {
            let sent = self.sent;
            let frame = self.exchange().await?;
            if frame.size() > 0 || self.sent > sent {
                last_move = Instant::now();
            }
            self.folder.client.pulse =
                if last_move.elapsed() < LONGEST_SILENCE { pulse.clone() } else { Pulse::default() };
            // The caller may drop this future as soon as it has the last byte.
            if !matches!(frame.state, ScriptState::Running) {
                self.folder.remove().await;
            }
            self.pass_on(&frame.errors, errors).await?;
            self.pass_on(&frame.output, output).await?;
            let trouble = match frame.state {
                ScriptState::Running => continue,
                ScriptState::Ended(ending) => return Ok(ending),
                ScriptState::Killed => {
                    "the script was killed in the sandbox; a process there must outlive the provider's exec"
                }
                ScriptState::InputCut => "the provider's upload was cut off or damaged",
                ScriptState::DiskFull => {
                    "the sandbox's temp folder is full; make room, or set the provider's `scratch`"
                }
            };
            return Err(io::Error::other(trouble));
        }
    }

    async fn pass_on(&mut self, bytes: &[u8], stream: &mut Stream) -> io::Result<()> {
        let written = async {
            stream.write_all(bytes).await?;
            stream.flush().await
        };
        // The caller's command is followed to its end even if nobody reads its output any more.
        written.await.or_else(|error| if self.purpose == Purpose::Command { Ok(()) } else { Err(error) })
    }

    /// Sends the next input, and gets the next output.
    async fn exchange(&mut self) -> io::Result<Frame> {
        let mut pauses = RECONNECT.iter();
        loop {
            let outcome = match self.feed().await {
                Ok(()) => self.poll().await,
                Err(error) => Err(error),
            };
            let may_reconnect = self.purpose == Purpose::Command && self.is_started;
            match (outcome, pauses.next()) {
                (Err(error), Some(pause)) if may_reconnect && !is_stall(&error) => tokio::time::sleep(*pause).await,
                (outcome, _) => return outcome,
            }
        }
    }

    /// Arranges for `job.sh` to be in the folder, with the script in it.
    async fn send_script(&mut self, script: &str) -> io::Result<()> {
        let segment = room_in(self.transport().downloads.most());
        let block = segment.min(1 << 16);
        let job = Script::new(&[("job", include_str!("job.sh"))])
            .set("copyback_script", script)
            .set("copyback_kind", if self.purpose == Purpose::Command { "command" } else { "script" })
            .set("copyback_block", block.to_string())
            .set("copyback_blocks", (segment / block).to_string())
            .text();
        let size = job.len();
        let coding = PieceCoding { gzip: self.abilities.has_gzip, base64: self.abilities.has_base64 };
        let coded = coding.encode(job.into_bytes())?;
        let source = if self.fits_command(&coded, coding) {
            format!("echo {}", String::from_utf8_lossy(&coded))
        } else {
            for (number, part) in coded.chunks(self.transport().uploads.safe()).enumerate() {
                self.folder.upload(&format!("job.{number:08}"), part.into()).await?;
            }
            r#"cat "$1"/job.*"#.into()
        };
        let _ = write!(self.steps, r#"{source}{} >"$1/job";sh "$1/job" check {size}||exit;"#, coding.decoder());
        Ok(())
    }

    fn fits_command(&self, coded: &[u8], coding: PieceCoding) -> bool {
        coding.base64 && self.steps.len() + coded.len() + LATER_STEPS <= self.folder.room()
    }

    /// Sends a piece of input if the script is ready for one, and tells it when there is no more.
    async fn feed(&mut self) -> io::Result<()> {
        // Steps that are left over from a failed command go first, so that they cannot pile up.
        let has_backlog = self.is_started && !self.steps.is_empty();
        if self.feeding == Feeding::Done || self.unread >= INPUT_AHEAD || has_backlog {
            return Ok(());
        }
        let patience = Duration::from_millis(if self.purpose == Purpose::Command { 50 } else { 1000 });
        let room = room_in(self.transport().uploads.most());
        self.input.gather(room, patience).await?;
        self.feeding = if self.input.gathered.len() >= room { Feeding::Busy } else { Feeding::Idle };
        if !self.input.gathered.is_empty() {
            self.send_piece().await?;
        }
        if self.input.is_spent() {
            let _ = write!(self.steps, r#": >"$1/eof.{}";"#, self.sent);
            self.feeding = Feeding::Done;
        } else if !self.input.gathered.is_empty() {
            self.feeding = Feeding::Busy;
        }
        Ok(())
    }

    async fn send_piece(&mut self) -> io::Result<()> {
        loop {
            let size = self.input.gathered.len().min(room_in(self.transport().uploads.most()));
            let piece = self.input.gathered[..size].to_vec();
            let gzip = self.abilities.has_gzip && is_compressible(&piece);
            let coding = PieceCoding { gzip, base64: self.needs_base64(size >= LARGE).await? };
            let coded = tokio::task::spawn_blocking(move || coding.encode(piece)).await??;
            let name = self.new_name("up");
            let coded_size = coded.len();
            // Providers log commands, so the project's files and the command's input never travel in one.
            if matches!(self.purpose, Purpose::Export | Purpose::Control) && self.fits_command(&coded, coding) {
                let _ = write!(self.steps, r#"echo {} >"$1/{name}";"#, String::from_utf8_lossy(&coded));
            } else if let Err(error) = self.folder.upload(&name, coded).await {
                if is_stall(&error) || !self.transport().uploads.blame(coded_size) {
                    return Err(error);
                }
                continue;
            }
            let _ = write!(self.steps, r#"sh "$1/job" take {name} {} {size} {coding};"#, self.sent);
            self.input.gathered.drain(..size);
            self.sent += 1;
            return Ok(());
        }
    }

    async fn needs_base64(&mut self, is_large: bool) -> io::Result<bool> {
        Ok(self.abilities.has_base64 && !(is_large && abilities::passes_binary(&mut self.folder).await?))
    }

    fn new_name(&mut self, kind: &str) -> String {
        self.serial += 1;
        format!("{kind}.{}", self.serial)
    }

    /// Gets the next frame, in a smaller file if a large one fails.
    async fn poll(&mut self) -> io::Result<Frame> {
        loop {
            let downloads = &self.transport().downloads;
            let file = if self.is_flooding { downloads.most() } else { downloads.safe() };
            let gzip = self.abilities.has_gzip && self.plain_frames == 0;
            let coding = PieceCoding { gzip, base64: self.needs_base64(self.is_flooding).await? };
            let name = self.new_name("reply");
            let printed = self.ask(&name, room_in(file), coding).await?;
            match self.receive(&name, &printed, file, coding).await {
                Err(error) if !is_stall(&error) && self.transport().downloads.blame(file) => {}
                outcome => return outcome,
            }
        }
    }

    /// Has the sandbox take the pending steps, and then write a frame into the file `name`.
    async fn ask(&mut self, name: &str, room: usize, coding: PieceCoding) -> io::Result<String> {
        let wish = if self.feeding == Feeding::Busy { "input" } else { "output" };
        // Providers log output too, so the project's files never travel in it.
        let may_print = self.abilities.shows_output && coding.base64 && self.purpose != Purpose::Export;
        let steps = format!(
            r#"{}{}sh "$1/job" poll {name} {} {} {room} {} {wish} {coding} {};"#,
            self.steps,
            if self.is_started { "" } else { r#"sh "$1/job" start;"# },
            self.output_offset,
            self.errors_offset,
            self.transport().wait.as_millis() / 10,
            if may_print { INLINE_REPLY } else { 0 },
        );
        let printed = self.folder.exec(&steps).await?;
        self.steps.clear();
        self.is_started = true;
        Ok(printed)
    }

    /// Takes the frame from what the command printed, or else from its file.
    async fn receive(&mut self, name: &str, printed: &str, file: usize, coding: PieceCoding) -> io::Result<Frame> {
        let parse = move |coded| coding.decode(coded, file).and_then(Frame::parse);
        let inline = printed.split_once("<copyback>").and_then(|(_, rest)| rest.split_once("</copyback>"));
        let frame = if let Some(frame) = inline.and_then(|(coded, _)| parse(coded.into())) {
            self.folder.forget_remark();
            if matches!(frame.state, ScriptState::Ended(_)) {
                self.folder.mark_removed();
            }
            frame
        } else {
            // A download as text may have doubled each line's end.
            let coded = self.folder.download(name, file.saturating_mul(2)).await?;
            let coded_size = coded.len();
            let frame = tokio::task::spawn_blocking(move || parse(coded)).await?.ok_or_else(|| {
                io::Error::other(format!("the provider's download was cut off or damaged{}", self.folder.remark()))
            })?;
            self.transport().downloads.passed(coded_size.min(file));
            self.judge_compression(frame.size(), coded_size, coding);
            frame
        };
        self.output_offset += frame.output.len() as u64;
        self.errors_offset += frame.errors.len() as u64;
        self.unread = frame.unread;
        self.is_flooding = frame.size() >= LARGE;
        Ok(frame)
    }

    fn judge_compression(&mut self, plain_size: usize, coded_size: usize, coding: PieceCoding) {
        let packed_size = if coding.base64 { coded_size / 4 * 3 } else { coded_size };
        let was_wasted = coding.gzip && plain_size >= LARGE && !has_paid(plain_size, packed_size);
        self.plain_frames = if was_wasted { 16 } else { self.plain_frames.saturating_sub(1) };
    }
}
