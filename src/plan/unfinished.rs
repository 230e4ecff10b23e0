//! A join whose conflicts are left to a person: the draft of its commit, and the command that finishes it.

use std::os::unix::ffi::OsStrExt;

use super::git_merge::MergedTree;
use super::integrate::{InnerPlans, Integration, RepoPlan};
use super::join::{Ends, Method, is_left_to_user};
use super::refs::RefPlanner;
use super::trees::TreeReader;
use crate::choices::HistoryStyle;
use crate::error::Result;
use crate::git::{Arrival, RefName};
use crate::merge::Policy;
use crate::report::{Warning, WarningKind};
use crate::store::own_refs::draft_ref;
use crate::tree::{Entry, RelPath, printable};

impl Integration<'_> {
    /// Keeps the sandbox's tip and all that merges cleanly, and says how to finish. The branch stays.
    ///
    /// `merged` is the merge of `ends`, if it has been made already.
    pub(super) fn leave_unfinished(
        &self,
        ends: &Ends,
        merged: Option<MergedTree>,
        inner: &InnerPlans,
        refs: &mut RefPlanner,
        plan: &mut RepoPlan,
    ) -> Result<()> {
        plan.unfinished = refs.keep_head()?;
        let is_held = plan.conflicts.iter().any(|conflict| conflict.policy == Policy::Hold);
        let Some(kept) = plan.unfinished.clone().filter(|_| !is_held && ends.onto.is_some()) else { return Ok(()) };
        let is_linear = self.history_style() != HistoryStyle::Merge || self.baseline.arrival == Arrival::Rewritten;
        let method = if is_linear { Method::Squash } else { Method::Merge };
        if is_linear && plan.arrival != Arrival::Squashed {
            plan.arrival = Arrival::Rewritten;
        }
        let merged = merged.map_or_else(|| self.merge_commits(&self.measured(ends), inner), Ok)?;
        let draft = draft_ref(&self.planning.record.id);
        refs.set_own(&draft, self.write_join(method, merged.tree, ends)?)?;

        let message = if !self.repo.is_busy() && plan.conflicts.iter().any(|conflict| conflict.policy == Policy::Git) {
            self.begin_git_merge(method, &merged, ends, refs, plan)?
        } else {
            let paths = self.files_left_to_user(&merged)?;
            let second_parent = (method == Method::Merge).then_some(kept.as_str());
            let finish = finish_command(&self.shell_folder(), &draft, second_parent, &paths);
            format!("The branch did not move. Once the files are as you want them, finish the merge with: {finish}")
        };
        plan.warning = Some(Warning { kind: WarningKind::MergeUnfinished, message });
        Ok(())
    }

    /// The files of `merged` whose conflicts a person must settle, by their paths in the repository.
    fn files_left_to_user(&self, merged: &MergedTree) -> Result<Vec<RelPath>> {
        let in_draft = TreeReader::new(self.repo, Some(merged.tree));
        let mut paths = Vec::new();
        for conflict in merged.conflicts.iter().filter(|conflict| is_left_to_user(conflict)) {
            let Some(path) = conflict.path.strip_prefix(&self.result.path) else { continue };
            if in_draft.entry(&path)? != Some(Entry::Dir) {
                paths.push(path);
            }
        }
        Ok(paths)
    }

    /// Whether the host has committed the squash that an earlier restore left to it.
    ///
    /// A squash has no second parent that would show this, so it counts as done once one of its paths has changed.
    pub(super) fn has_finished_squash(&self) -> Result<bool> {
        let name = RefName::new(draft_ref(&self.planning.record.id).as_bytes());
        let Some(draft) = name.map(|name| self.repo.resolve(&name)).transpose()?.flatten() else { return Ok(false) };
        let [onto] = self.repo.parents(draft)?[..] else { return Ok(false) };
        let on_host = self.tree(self.host.commit)?;
        for change in self.repo.diff_commits(Some(onto), Some(draft), self.limits())? {
            if on_host.entry(&change.path)? != change.old {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The repository's folder, as one word of the shell.
    pub(super) fn shell_folder(&self) -> String {
        let folder: std::path::PathBuf =
            self.planning.root.path().join(self.result.path.as_path()).components().collect();
        let bytes = folder.as_os_str().as_bytes();
        if is_printable(bytes) {
            return shell_words::quote(&printable(bytes)).into();
        }
        // The slash keeps the shell from dropping a newline at the end.
        format!("\"$(printf %b/ {})\"", printf_word(bytes))
    }
}

/// One line of the shell that commits `draft`, with the working files in place of its `conflicted` paths.
///
/// It builds the commit in an index of its own, so nothing else that the host has staged or edited gets in. Should the
/// branch have moved since, the draft is merged into it, and a path that both changed is also taken from its working file.
fn finish_command(folder: &str, draft: &str, second_parent: Option<&str>, conflicted: &[RelPath]) -> String {
    let names: Vec<_> = conflicted.iter().map(|path| printf_word(path.as_bytes())).collect();
    let list = if names.is_empty() { ":".into() } else { format!("printf '%b\\0' {}", names.join(" ")) };
    let commit = [
        "git read-tree -im --aggressive \"$m~\" HEAD \"$m\"",
        "{ conflicts; git diff-files -z --name-only --diff-filter=U; } | git update-index --add --remove --replace -z --stdin",
        "git commit -C \"$m\" --reset-author",
    ];
    let mut commit = commit.join(" && ");
    if let Some(tip) = second_parent {
        let merge = "git merge -q -s ours --no-ff --no-commit --no-autostash --allow-unrelated-histories";
        commit = format!("{merge} {} && {{ {commit} || ! git merge --quit; }}", shell_words::quote(tip));
    }
    let own_index = "export GIT_INDEX_FILE=\"$(git rev-parse --absolute-git-dir)/copyback-finish\"";
    let steps = [
        format!("cd {folder}"),
        format!("m={}", shell_words::quote(draft)),
        format!("conflicts() {{ {list}; }}"),
        format!("({own_index} && trap 'rm -f \"$GIT_INDEX_FILE\"' EXIT && git read-tree HEAD && {commit})"),
        "{ conflicts; git diff-tree -r -z --name-only HEAD~ HEAD; } | xargs -0r git --literal-pathspecs reset -q --"
            .into(),
    ];
    format!("({})", steps.join(" && "))
}

fn is_printable(bytes: &[u8]) -> bool {
    printable(bytes).as_bytes() == bytes
}

/// A word of the shell that `printf %b` turns into `bytes`.
fn printf_word(bytes: &[u8]) -> String {
    if is_printable(bytes) && !bytes.contains(&b'\\') {
        return shell_words::quote(&printable(bytes)).into();
    }
    let escape = |&byte: &u8| match byte {
        b' '..=b'~' if byte != b'\\' => char::from(byte).to_string(),
        _ => format!("\\0{byte:03o}"),
    };
    shell_words::quote(&bytes.iter().map(escape).collect::<String>()).into()
}
