//! The commands that show a run's work, bring it back, or take it back.

use std::path::PathBuf;

use copyback::{LogDetail, Report, RestoreOptions, Run, Side, State, WorkSource};

use super::Session;
use super::lookup::{is_held, is_open, is_open_or_held};
use crate::args::{Part, Replay, Target};
use crate::failure::Failure;
use crate::flags::{Download, With};
use crate::paths::TypedPaths;

impl Session<'_> {
    pub(super) async fn restore(&self, replay: Replay, part: Part) -> Result<(), Failure> {
        let (run, options) = self.replay_part(replay, part, is_open).await?;
        self.output.restored(&run.restore(options).await?);
        Ok(())
    }

    pub(super) async fn diff(
        &self,
        replay: Replay,
        part: Part,
        other: Option<String>,
        stat: bool,
    ) -> Result<(), Failure> {
        let (run, options) = self.replay_part(replay, part, is_open_or_held).await?;
        let diff = match other {
            Some(other) => run.compare(&self.other_run(&other)?, options).await?,
            None => run.diff(options).await?,
        };
        self.output.diff(&diff, stat);
        Ok(())
    }

    pub(super) async fn log(&self, target: Target, download: Download, patch: bool) -> Result<(), Failure> {
        let run = self.target(target, is_open_or_held).await?;
        let detail = if patch { LogDetail::Patches } else { LogDetail::Messages };
        self.output.log(&run.log(download.add_to(RestoreOptions::new()), detail).await?, detail);
        Ok(())
    }

    pub(super) async fn accept(&self, replay: Replay, part: Part) -> Result<(), Failure> {
        let (run, options) = self.replay_part(replay, part, |report| report.state == State::Review).await?;
        self.output.restored(&run.accept(options).await?);
        Ok(())
    }

    pub(super) async fn repair(
        &self,
        replay: Replay,
        take: Vec<(Side, PathBuf)>,
        skip: Vec<PathBuf>,
        from: Option<WorkSource>,
    ) -> Result<(), Failure> {
        let (run, options) = self.replay(replay, is_held).await?;
        let skip = self.repair_skips(&run, skip).await?;
        let options = options
            .with(take, |options, (side, path)| options.take(side, path))
            .with(skip, RestoreOptions::skip)
            .with(from, RestoreOptions::from);
        self.output.restored(&run.repair(options).await?);
        Ok(())
    }

    pub(super) async fn resolve(&self, replay: Replay, note: String) -> Result<(), Failure> {
        let (run, _) = self.replay(replay, is_held).await?;
        self.output.done(&run.resolve(note).await?, "Recorded as repaired by hand. Nothing was changed.");
        Ok(())
    }

    pub(super) async fn undo(&self, name: Option<String>) -> Result<(), Failure> {
        let run = self.find_among_all(name, |report| report.state == State::Restored && report.can_undo).await?;
        self.output.restored(&run.undo().await?);
        Ok(())
    }

    async fn replay(&self, replay: Replay, fits: impl Fn(&Report) -> bool) -> Result<(Run, RestoreOptions), Failure> {
        let options = replay.download.add_to(replay.destination.add_to(replay.restoring.options()));
        let options = options.with(replay.config.profile, RestoreOptions::profile);
        options.check()?;
        Ok((self.target(replay.target, fits).await?, options))
    }

    async fn replay_part(
        &self,
        mut replay: Replay,
        mut part: Part,
        fits: impl Fn(&Report) -> bool,
    ) -> Result<(Run, RestoreOptions), Failure> {
        if replay.target.run.is_none() {
            replay.target.run = self.take_run_id(&mut part.paths);
        }
        let (run, options) = self.replay(replay, fits).await?;
        if part.skip.is_empty() && part.paths.is_empty() {
            return Ok((run, options));
        }
        let typed = self.typed_paths(&run).await?;
        let options = options.with(typed.resolve_all(&part.skip)?, RestoreOptions::skip);
        Ok((run, options.with(typed.resolve_all(&part.paths)?, RestoreOptions::only)))
    }

    async fn typed_paths(&self, run: &Run) -> Result<TypedPaths, Failure> {
        Ok(TypedPaths::new(run.status().await?.workspace.into(), self.workspace()))
    }

    /// The paths of `repair` start at the workspace's top, as its notices print them, unless they are absolute.
    async fn repair_skips(&self, run: &Run, mut skip: Vec<PathBuf>) -> Result<Vec<PathBuf>, Failure> {
        for path in skip.iter_mut().filter(|path| path.is_absolute()) {
            *path = self.typed_paths(run).await?.resolve(path)?;
        }
        Ok(skip)
    }
}
