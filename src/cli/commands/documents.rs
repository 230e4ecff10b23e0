//! The commands that describe the CLI itself: completions, man pages and schemas.

use std::path::Path;

use clap::CommandFactory;

use super::Session;
use crate::args::Cli;
use crate::failure::Failure;
use crate::schema::Document;

impl Session<'_> {
    pub(super) fn completions(&self, shell: clap_complete::Shell) {
        let mut script = Vec::new();
        clap_complete::generate(shell, &mut Cli::command(), "copyback", &mut script);
        self.output.document(&script);
    }

    pub(super) fn man_page(&self) {
        let mut page = Vec::new();
        let _ = clap_mangen::Man::new(Cli::command()).render(&mut page);
        self.output.document(&page);
    }

    pub(super) fn write_man_pages(&self, folder: &Path) -> Result<(), Failure> {
        let written = std::fs::create_dir_all(folder).and_then(|()| clap_mangen::generate_to(Cli::command(), folder));
        written.map_err(|error| Failure::usage(format!("cannot write into {}: {error}", folder.display())))?;
        self.output.document(b"");
        Ok(())
    }

    pub(super) fn schema(&self, of: Document) {
        self.output.json(&of.schema());
    }
}
