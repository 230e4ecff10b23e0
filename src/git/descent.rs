//! Many questions of the form "is this commit in the history of that one?", answered in a few walks.

use std::collections::{BTreeSet, HashMap};

use super::Repo;
use crate::error::Result;
use crate::tree::Digest;

/// Up to this many questions get a walk each.
const FEW: usize = 4;

/// A commit, and the one that may be its ancestor.
type Question = (Digest, Digest);

/// Answers as [`Repo::contains`] does, and at no further cost to the questions that it was made for.
pub(crate) struct Descent<'a> {
    repo: &'a Repo,
    answers: HashMap<Question, bool>,
}

impl<'a> Descent<'a> {
    pub(crate) fn new(repo: &'a Repo, questions: impl IntoIterator<Item = Question>) -> Self {
        let mut descent = Self { repo, answers: HashMap::new() };
        let mut open: BTreeSet<_> = questions.into_iter().filter(|(commit, ancestor)| commit != ancestor).collect();
        if open.len() <= FEW {
            return descent;
        }
        let not_of_commits = open.extract_if(.., |&(one, other)| !repo.is_commit(one) || !repo.is_commit(other));
        descent.answers.extend(not_of_commits.map(|question| (question, false)));
        // Ids are as good as random, so a round leaves half of the ancestors open on average.
        while let Some(floor) = open.iter().map(|(_, ancestor)| *ancestor).min() {
            let before = open.len();
            // Where part of the history is missing, each question is left to a walk of its own.
            if descent.answer_down_to(floor, &mut open).is_err() || open.len() == before {
                break;
            }
        }
        descent
    }

    pub(crate) fn contains(&self, commit: Digest, ancestor: Digest) -> bool {
        self.answers.get(&(commit, ancestor)).copied().unwrap_or_else(|| self.repo.contains(commit, ancestor))
    }

    /// Answers the `open` questions whose ancestor is not behind `floor`. No way to such a one leads behind it either.
    fn answer_down_to(&mut self, floor: Digest, open: &mut BTreeSet<Question>) -> Result<()> {
        let tips: Vec<_> = open.iter().flat_map(|&(commit, ancestor)| [commit, ancestor]).collect();
        let commits = self.repo.commits_beyond(&tips, &self.repo.parents(floor)?)?;
        let graph = Graph::read(self.repo, &commits.into_iter().collect())?;
        let mut questions: Vec<_> = open.extract_if(.., |(_, ancestor)| graph.places.contains_key(ancestor)).collect();
        questions.sort_by_key(|(_, ancestor)| *ancestor);
        let by_ancestor: Vec<_> = questions.chunk_by(|one, other| one.1 == other.1).collect();
        for groups in by_ancestor.chunks(u128::BITS as usize) {
            let reached = graph.reached(groups.iter().map(|group| group[0].1));
            for (bit, group) in groups.iter().enumerate() {
                for question in *group {
                    let bits = graph.places.get(&question.0).map_or(0, |place| reached[*place]);
                    self.answers.insert(*question, bits >> bit & 1 == 1);
                }
            }
        }
        Ok(())
    }
}

/// Part of a history, with each commit placed after its parents.
struct Graph {
    places: HashMap<Digest, usize>,
    /// The place of a commit and that of one of its parents, sorted by the first.
    links: Vec<(usize, usize)>,
}

impl Graph {
    fn read(repo: &Repo, commits: &BTreeSet<Digest>) -> Result<Self> {
        let mut graph = Self { places: HashMap::new(), links: Vec::new() };
        for (place, id) in repo.children_first(commits, None)?.into_iter().rev().enumerate() {
            for parent in repo.parents(id)? {
                graph.links.extend(graph.places.get(&parent).map(|parent| (place, *parent)));
            }
            graph.places.insert(id, place);
        }
        Ok(graph)
    }

    /// For each place, a bit for each of `ancestors` that its commit leads to.
    fn reached(&self, ancestors: impl Iterator<Item = Digest>) -> Vec<u128> {
        let mut reached = vec![0; self.places.len()];
        for (bit, ancestor) in ancestors.enumerate() {
            reached[self.places[&ancestor]] |= 1 << bit;
        }
        for &(commit, parent) in &self.links {
            reached[commit] |= reached[parent];
        }
        reached
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tree::ObjectFormat;

    #[test]
    fn agrees_with_a_walk_for_each_question() {
        let folder = tempfile::tempdir().unwrap();
        let repo = Repo::create(folder.path(), ObjectFormat::Sha1).unwrap();
        let tree = repo.write(git2::ObjectType::Tree, b"").unwrap();
        let mut random = fastrand::Rng::with_seed(1);
        let mut commits = Vec::new();
        // There are several roots, merges, commits of one second, and more ancestors than one pass takes.
        for n in 0..400_usize {
            let count = if n % 150 == 0 { 0 } else { random.usize(1..3) };
            let parents: Vec<_> = (0..count).map(|_| commits[random.usize(n.saturating_sub(20)..n)]).collect();
            commits.push(repo.write_commit_at(tree, &parents, &n.to_string(), n as i64 / 30).unwrap());
        }
        commits.push(tree);
        let mut pick = || commits[random.usize(..commits.len())];
        let questions: Vec<_> = (0..1500).map(|_| (pick(), pick())).filter(|(one, other)| one != other).collect();
        let descent = Descent::new(&repo, questions.clone());
        for question in questions {
            assert_eq!(descent.answers[&question], repo.contains(question.0, question.1), "{question:?}");
        }
    }
}
