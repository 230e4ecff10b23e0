//! What one call says about the paths and history that travel, and about how programs start.

use std::collections::BTreeMap;

use crate::choices::Existing;
use crate::store::{History, Scope, StoredPath, ValueSource};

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
    pub(crate) copy_in: Vec<String>,
    pub(crate) setup: Option<String>,
    pub(crate) variables: BTreeMap<String, ValueSource>,
    pub(crate) is_isolated: bool,
    pub(crate) writable: Vec<StoredPath>,
    pub(crate) is_offline: bool,
}

impl ScopeOptions {
    /// These, with `weaker` for what is not set. Lists add up.
    pub(super) fn over(self, weaker: Self) -> Self {
        Self {
            base: self.base.or(weaker.base),
            exclude: [weaker.exclude, self.exclude].concat(),
            include: [weaker.include, self.include].concat(),
            unignore: [weaker.unignore, self.unignore].concat(),
            subfolder: self.subfolder.or(weaker.subfolder),
            history: self.history.or(weaker.history),
            existing: self.existing.or(weaker.existing),
            is_single_use: self.is_single_use || weaker.is_single_use,
            copy_in: [weaker.copy_in, self.copy_in].concat(),
            setup: self.setup.or(weaker.setup),
            variables: weaker.variables.into_iter().chain(self.variables).collect(),
            is_isolated: self.is_isolated || weaker.is_isolated,
            writable: [weaker.writable, self.writable].concat(),
            is_offline: self.is_offline || weaker.is_offline,
        }
    }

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
        add_patterns(&mut scope.copy_in, &self.copy_in);
        scope.setup = self.setup.clone().or(scope.setup.take());
        scope.variables.extend(self.variables.clone());
        if self.is_isolated {
            let isolation = scope.isolation.get_or_insert_default();
            add_patterns(&mut isolation.writable, &self.writable);
            isolation.is_offline |= self.is_offline;
        }
    }

    /// The first flag that would change what a filled sandbox holds.
    pub(crate) fn flag_that_changes(&self, scope: &Scope) -> Option<&'static str> {
        let mut changed = scope.clone();
        self.apply_to(&mut changed);
        let history_flag = if changed.history == History::None { "--no-git" } else { "--depth" };
        let shares_folder = |scope: &Scope| scope.existing == Existing::Keep;
        let is_offline = |scope: &Scope| scope.isolation.as_ref().is_some_and(|isolation| isolation.is_offline);
        let flags = [
            ("--base", changed.base != scope.base),
            ("--exclude", changed.exclude != scope.exclude),
            ("--include", changed.include != scope.include),
            ("--unignore", changed.unignore != scope.unignore),
            ("--copy-in", changed.copy_in != scope.copy_in),
            ("--setup", changed.setup != scope.setup),
            ("--isolate", changed.isolation.is_some() != scope.isolation.is_some()),
            ("--no-network", is_offline(&changed) != is_offline(scope)),
            ("--writable", changed.isolation != scope.isolation),
            (history_flag, changed.history.depth() != scope.history.depth()),
            ("--existing", shares_folder(&changed) != shares_folder(scope)),
        ];
        flags.into_iter().find(|(_, differs)| *differs).map(|(flag, _)| flag)
    }
}

/// Adds `given` at the end, in its order, unless all of it is there already.
fn add_patterns<T: Clone + PartialEq>(patterns: &mut Vec<T>, given: &[T]) {
    if !given.iter().all(|pattern| patterns.contains(pattern)) {
        patterns.extend_from_slice(given);
    }
}
