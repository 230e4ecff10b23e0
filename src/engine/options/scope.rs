//! What one call says about the paths and history that travel.

use crate::choices::Existing;
use crate::store::{History, Scope, StoredPath};

/// What is unset is as the run has it.
#[derive(Clone, Debug, Default)]
pub(crate) struct ScopeOptions {
    pub(crate) base: Option<String>,
    pub(crate) exclude: Vec<String>,
    pub(crate) include: Vec<String>,
    pub(crate) unignore: Vec<String>,
    /// Where commands start. It is known once the workspace has been looked at.
    pub(crate) subfolder: Option<StoredPath>,
    pub(crate) history: Option<History>,
    pub(crate) existing: Option<Existing>,
    pub(crate) is_single_use: bool,
}

impl ScopeOptions {
    /// Patterns add to those that the run has, so that a later call never lets an excluded path in by saying less.
    pub(crate) fn apply_to(&self, scope: &mut Scope) {
        add_patterns(&mut scope.exclude, &self.exclude);
        add_patterns(&mut scope.include, &self.include);
        add_patterns(&mut scope.unignore, &self.unignore);
        scope.base = self.base.clone().or(scope.base.take());
        scope.subfolder = self.subfolder.clone().or(scope.subfolder.take());
        scope.history = self.history.unwrap_or(scope.history);
        scope.existing = self.existing.unwrap_or(scope.existing);
        scope.is_single_use |= self.is_single_use;
    }

    /// The first flag that would change what a filled sandbox holds.
    pub(crate) fn flag_that_changes(&self, scope: &Scope) -> Option<&'static str> {
        let mut changed = scope.clone();
        self.apply_to(&mut changed);
        let history_flag = if changed.history == History::None { "--no-git" } else { "--depth" };
        let shares_folder = |scope: &Scope| scope.existing == Existing::Keep;
        let flags = [
            ("--base", changed.base != scope.base),
            ("--exclude", changed.exclude != scope.exclude),
            ("--include", changed.include != scope.include),
            ("--unignore", changed.unignore != scope.unignore),
            (history_flag, changed.history.depth() != scope.history.depth()),
            ("--existing", shares_folder(&changed) != shares_folder(scope)),
        ];
        flags.into_iter().find(|(_, differs)| *differs).map(|(flag, _)| flag)
    }
}

/// Adds `given` at the end, in its order, unless all of it is there already.
fn add_patterns(patterns: &mut Vec<String>, given: &[String]) {
    if !given.iter().all(|pattern| patterns.contains(pattern)) {
        patterns.extend_from_slice(given);
    }
}
