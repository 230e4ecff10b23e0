//! Writes out the bytes of a planned merge.

use imara_diff::Token;

use super::plan::{Segment, Take};
use super::{Merged, Overlap, Texts};

pub(super) fn render(texts: &Texts, segments: &[Segment], overlap: Overlap) -> Merged {
    let mut out = Output { texts, bytes: Vec::new() };
    let mut written = 0;
    for segment in segments {
        out.lines(&texts.host[written..segment.host.start]);
        written = segment.host.end;
        let host = &texts.host[segment.host.clone()];
        let sandbox = &texts.sandbox[segment.sandbox.clone()];
        match (segment.take, overlap) {
            (Take::Host, _) | (Take::Overlap, Overlap::Host) => out.lines(host),
            (Take::Sandbox, _) | (Take::Overlap, Overlap::Sandbox) => out.lines(sandbox),
            (Take::Overlap, Overlap::Union) => {
                out.terminated_lines(host, line_ending(texts, segment));
                out.lines(sandbox);
            }
            (Take::Overlap, Overlap::Mark) => {
                let ending = line_ending(texts, segment);
                out.marker(b"<<<<<<< host", ending);
                out.terminated_lines(host, ending);
                out.marker(b"=======", ending);
                out.terminated_lines(sandbox, ending);
                out.marker(b">>>>>>> sandbox", ending);
            }
        }
    }
    out.lines(&texts.host[written..]);
    Merged { bytes: out.bytes, overlaps: segments.iter().filter(|segment| segment.take == Take::Overlap).count() }
}

/// CRLF when the base starts with it and neither side has a bare LF just above the overlap.
fn line_ending(texts: &Texts, segment: &Segment) -> &'static [u8] {
    let is_crlf = |version: &[Token], below: usize| {
        let line = texts.lines[*version.get(below.saturating_sub(1))?];
        line.ends_with(b"\n").then(|| line.ends_with(b"\r\n"))
    };
    let sides = [is_crlf(&texts.host, segment.host.start), is_crlf(&texts.sandbox, segment.sandbox.start)];
    if is_crlf(&texts.base, 0) == Some(true) && !sides.contains(&Some(false)) { b"\r\n" } else { b"\n" }
}

struct Output<'a> {
    texts: &'a Texts<'a>,
    bytes: Vec<u8>,
}

impl Output<'_> {
    fn lines(&mut self, lines: &[Token]) {
        for &line in lines {
            self.bytes.extend_from_slice(self.texts.lines[line]);
        }
    }

    /// Ends an unfinished last line, so that what follows starts on its own.
    fn terminated_lines(&mut self, lines: &[Token], ending: &[u8]) {
        self.lines(lines);
        if !lines.is_empty() && !self.bytes.ends_with(b"\n") {
            self.bytes.extend_from_slice(ending);
        }
    }

    fn marker(&mut self, marker: &[u8], ending: &[u8]) {
        self.bytes.extend_from_slice(marker);
        self.bytes.extend_from_slice(ending);
    }
}
