//! Adding what the trusted file says to a call's own options.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use super::{NAME, SKIP_IT, patterns_in, read_list, trusted_options};
use crate::engine::StageOptions;
use crate::engine::options::ConfigUse;
use crate::error::{Error, Reason, Result};
use crate::job::{Job, workspace};
use crate::report::{Warning, WarningKind};
use crate::restore::Request;
use crate::stage::enclosing_repository;
use crate::store::{RunRecord, Store, ValueSource};

/// A staging's options, with all that its files add.
pub(in crate::engine) struct Completed {
    pub(in crate::engine) options: StageOptions,
    pub(in crate::engine) warning: Option<Warning>,
    /// The patterns that the caller named. A file's may be for paths that not everyone has.
    pub(in crate::engine) own_copy_in: Vec<String>,
    /// The one that the settings file has.
    pub(in crate::engine) deadline: Option<Duration>,
}

/// Adds to `options` what they ask of the file, and the patterns of their own `copy_in_from`.
pub(in crate::engine) fn complete(store: &Store, mut options: StageOptions) -> Result<Completed> {
    let folder = workspace::resolve(&options.workspace)?;
    let own_copy_in = options.scope.copy_in.clone();
    let mut patterns = Vec::new();
    for list in std::mem::take(&mut options.copy_in_files) {
        patterns.extend(patterns_in(&read_list(&folder.join(list))?));
    }
    options.scope.copy_in.splice(..0, patterns);
    options.scope.variables = options.variables.sources(&ValueSource::Given)?;
    let mut completed = Completed { options, warning: None, own_copy_in, deadline: None };
    match completed.options.config.clone() {
        ConfigUse::None => {}
        ConfigUse::Top => completed = completed.with_file(store, &folder, None)?,
        ConfigUse::Profile(name) => completed = completed.with_file(store, &folder, Some(&name))?,
    }
    Ok(completed)
}

impl Completed {
    fn with_file(self, store: &Store, folder: &Path, profile: Option<&str>) -> Result<Self> {
        let home = home_of_file(store, folder)?;
        let Some(mut from_file) = trusted_options(store, home, profile)? else {
            let top = self.options.is_whole_repo.then(|| enclosing_repository(folder)).flatten();
            return Ok(Self { warning: [folder].into_iter().chain(top).find_map(warn_of_untrusted), ..self });
        };
        if home != folder && !self.options.is_whole_repo && !from_file.is_whole_repo {
            let cause = format!("{} is not for a subfolder that is staged alone", home.join(NAME).display());
            let next = "pass --whole-repo to use it, or --no-config to do without";
            // Going on would run a command unconfined, or without what was asked for by name.
            if profile.is_some() || (from_file.scope.is_isolated && !self.options.scope.is_isolated) {
                return Err(Error::new(Reason::BadOption, format!("{cause}; {next}")));
            }
            let warning = Warning { kind: WarningKind::ConfigIgnored, message: format!("{cause}; {next}.") };
            return Ok(Self { warning: Some(warning), ..self });
        }
        from_file.scope.variables = from_file.variables.sources(&ValueSource::Config(profile.map(Into::into)))?;
        let deadline = from_file.defaults.deadline;
        Ok(Self { options: self.options.over(from_file), deadline, ..self })
    }
}

/// `folder`, unless nothing is trusted there and something is at the top of its repository.
fn home_of_file<'a>(store: &Store, folder: &'a Path) -> Result<&'a Path> {
    if store.trust(folder)?.is_none() {
        // Finding the repository costs a process, so that comes last.
        for above in folder.ancestors().skip(1) {
            if store.trust(above)?.is_some() && enclosing_repository(folder) == Some(above) {
                return Ok(above);
            }
        }
    }
    Ok(folder)
}

/// Adds to a restore's options those of the profile that it names, if any.
pub(in crate::engine) fn add_profile(job: &Job, mut request: Request) -> Result<Request> {
    let Some(profile) = request.profile.take() else { return Ok(request) };
    let store = &job.dir.store;
    let origin = job.dir.read()?.origin();
    if let Some(from_file) = trusted_options(store, home_of_file(store, &origin)?, Some(&profile))? {
        request.settings = request.settings.over(&from_file.defaults.settings);
        request.deadline = request.deadline.or(from_file.defaults.deadline);
    }
    Ok(request)
}

/// The same job, with the values that the run's variables have in the file. It is read only if the call lacks one.
pub(in crate::engine) fn with_variables(job: &Job, record: &RunRecord) -> Result<Job> {
    let given = job.variables.sources(&ValueSource::Given)?;
    let mut wanted = BTreeMap::<_, Vec<_>>::new();
    for (name, source) in record.scope.variables.iter().filter(|(name, _)| !given.contains_key(*name)) {
        if let ValueSource::Config(profile) = source {
            wanted.entry(profile.as_deref()).or_default().push(name.as_str());
        }
    }
    let mut job = job.clone();
    if wanted.is_empty() {
        return Ok(job);
    }
    let store = job.dir.store.clone();
    let origin = record.origin();
    let home = home_of_file(&store, &origin)?;
    // An imported run may have come to a workspace where nothing is trusted. Its variables are then missing.
    if store.trust(home)?.is_none() {
        return Ok(job);
    }
    for (profile, names) in wanted {
        let by_hand = format!("give --env {}=VALUE", names.join("=VALUE --env "));
        let from_file = trusted_options(&store, home, profile);
        let from_file = from_file.map_err(|error| error.reworded(|message| message.replacen(SKIP_IT, &by_hand, 1)))?;
        job.variables =
            job.variables.over(&from_file.map(|options| options.variables.only(&names)).unwrap_or_default());
    }
    Ok(job)
}

fn warn_of_untrusted(workspace: &Path) -> Option<Warning> {
    workspace.join(NAME).symlink_metadata().ok()?;
    let message = format!(
        "{NAME} was never trusted, so nothing in it applies, not even `isolate`. Read it, then run `copyback trust`."
    );
    Some(Warning { kind: WarningKind::ConfigIgnored, message })
}
