//! Adding each of the result's repositories to the plan.

use std::cell::OnceCell;

use super::checkout::unlink_submodules;
use super::conversion::Conversion;
use super::integrate::{CheckoutChanges, Integration};
use super::signer::Signer;
use super::{Contents, Draft, Planning, covers};
use crate::error::Result;
use crate::git::RepoBaseline;
use crate::merge::{Choices, Sides};
use crate::store::RepoResult;
use crate::tree::SkipReason;

impl<'a> Planning<'a> {
    pub(super) fn plan_repos(
        &self,
        draft: &mut Draft<'a>,
        choices: &Choices,
        sides: &dyn Sides,
        contents: &Contents,
        signer: Option<&Signer>,
    ) -> Result<()> {
        let never_staged = RepoBaseline::default();
        for result in self.repos_innermost_first(draft) {
            let _span = tracing::debug_span!("git_integration").entered();
            let Some(repo) = contents.repos.get(&result.path) else {
                self.plan_repo_absent_from_host(draft, result, contents)?;
                continue;
            };
            let baseline = self.baseline.details.repos.get(&result.path).unwrap_or(&never_staged);
            let integration = Integration {
                planning: self,
                repo,
                host: repo.head()?,
                baseline,
                result,
                choices,
                sides,
                contents,
                conversion: &Conversion::new(self, contents, &result.path, repo),
                signer,
                index: OnceCell::new(),
            };
            draft.integrate(&integration)?;
        }
        Ok(())
    }

    /// Inner repositories come first, because an outer one's merge may need their new commits.
    fn repos_innermost_first(&self, draft: &Draft) -> Vec<&'a RepoResult> {
        let mut results: Vec<_> = self.saved.repos.iter().collect();
        results.retain(|result| !covers(&draft.withheld, &result.path));
        results.retain(|result| !super::are_commits_left_out(&draft.withheld, &result.path));
        results.sort_by(|a, b| b.path.cmp(&a.path));
        results
    }

    /// Plans a repository that the sandbox created, or that the host has removed since staging.
    fn plan_repo_absent_from_host(
        &self,
        draft: &mut Draft<'a>,
        result: &'a RepoResult,
        contents: &Contents,
    ) -> Result<()> {
        match self.baseline.details.repos.get(&result.path) {
            None => {
                draft.changes.extend(self.new_git_folder(result, contents)?);
                draft.new_repos.push(result);
            }
            Some(baseline) if baseline.state.tips() != result.state.tips() => draft.withhold_commits(result),
            Some(_) => {}
        }
        Ok(())
    }
}

impl Draft<'_> {
    /// Plans a repository that both sides have, and matches the working files to where its commits land.
    fn integrate(&mut self, integration: &Integration) -> Result<()> {
        let plan = integration.plan(&self.repos)?;
        match plan.checkout {
            CheckoutChanges::All => {}
            CheckoutChanges::UncommittedOnly => {
                let uncommitted = integration.keep_uncommitted(&mut self.changes)?;
                self.on_other_branch.extend(uncommitted);
            }
            CheckoutChanges::Since { staged, base } => {
                let tree = self.base.get_or_insert_with(|| integration.planning.baseline.tree.clone());
                integration.measure_from_commit(staged, base, tree, &mut self.changes)?;
            }
        }
        if !plan.departures.is_empty() {
            let tree = self.base.get_or_insert_with(|| integration.planning.baseline.tree.clone());
            integration.follow_departures(&plan.departures, tree, &mut self.changes)?;
        }
        unlink_submodules(&plan.edit, integration.sides, &mut self.changes)?;
        if plan.is_incomplete {
            self.withhold_commits(integration.result);
        }
        self.repos.insert(integration.result.path.clone(), plan);
        Ok(())
    }

    fn withhold_commits(&mut self, result: &RepoResult) {
        self.withheld.insert(result.path.join(".git"), SkipReason::CommitsNotRestored);
    }
}
