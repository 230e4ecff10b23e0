//! Finding out, once for each transport, what the sandbox has and what the provider carries.

use std::io;

use super::Provider;
use super::client::is_stall;
use super::folder::Folder;
use crate::error::{Error, Reason};

/// The most of a reply that comes in a command's output.
pub(super) const INLINE_REPLY: usize = 2048;
const NEEDED: [&str; 6] = ["cat", "dd", "head", "ls", "sleep", "tail"];

#[derive(Clone, Copy)]
pub(super) struct ProviderAbilities {
    pub(super) has_base64: bool,
    pub(super) has_gzip: bool,
    /// Whether a short output of a command arrives whole.
    pub(super) shows_output: bool,
}

pub(super) async fn find<P: Provider>(folder: &mut Folder<P>) -> io::Result<ProviderAbilities> {
    if let Some(known) = folder.client.transport.abilities.get() {
        return Ok(*known);
    }
    // The blanks make the output longer than any reply in it, so that it shows a provider that cuts it.
    let steps = format!(
        r#"for t in {} base64 gzip;do command -v $t >/dev/null&&echo "+$t";done >"$1/tools";echo +end >>"$1/tools";cat "$1/tools";printf '%{}s+%s\n' '' whole;"#,
        NEEDED.join(" "),
        INLINE_REPLY + 100
    );
    let output = folder.exec(&steps).await?;
    let has = |text: &str, tool: &str| text.split_whitespace().any(|word| word.strip_prefix('+') == Some(tool));
    let is_whole = |text: &str| has(text, NEEDED[0]) && has(text, "end");
    let shows_output = is_whole(&output) && has(&output, "whole") && output.contains(&" ".repeat(INLINE_REPLY));
    if has(&output, "whole") {
        folder.forget_remark();
    }
    let tools =
        if shows_output { output } else { String::from_utf8_lossy(&folder.download("tools", 1024).await?).into() };
    if !has(&tools, "end") {
        return Err(io::Error::other(format!("the provider's download was cut off or damaged{}", folder.remark())));
    }
    if let Some(tool) = NEEDED.iter().find(|tool| !has(&tools, tool)) {
        return Err(missing(format!("the sandbox has no `{tool}`; install it there")));
    }
    let abilities =
        ProviderAbilities { has_base64: has(&tools, "base64"), has_gzip: has(&tools, "gzip"), shows_output };
    if !abilities.has_base64 {
        if !survives_round_trip(folder).await? {
            return Err(missing(
                "the provider passes only text, and the sandbox has no `base64`; install it there".into(),
            ));
        }
        let _ = folder.client.transport.passes_binary.set(true);
    }
    Ok(*folder.client.transport.abilities.get_or_init(|| abilities))
}

/// Whether files can do without base64. It costs two calls, so only a large transfer asks.
pub(super) async fn passes_binary<P: Provider>(folder: &mut Folder<P>) -> io::Result<bool> {
    if let Some(known) = folder.client.transport.passes_binary.get() {
        return Ok(*known);
    }
    let passes = match survives_round_trip(folder).await {
        Err(error) if is_stall(&error) => return Err(error),
        // A provider may refuse what is not text, as well as change it.
        outcome => outcome.unwrap_or(false),
    };
    Ok(*folder.client.transport.passes_binary.get_or_init(|| passes))
}

async fn survives_round_trip<P: Provider>(folder: &mut Folder<P>) -> io::Result<bool> {
    let sample: Vec<u8> = (0..=u8::MAX).chain(*b"\r\n \n").collect();
    folder.upload("sample", sample.clone()).await?;
    Ok(folder.download("sample", sample.len() + 1).await? == sample)
}

fn missing(message: String) -> io::Error {
    Error::new(Reason::ToolMissing, message).into()
}
