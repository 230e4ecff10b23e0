//! Dividing a seed's objects among packs that outlast one sandbox.

use std::collections::HashSet;

use super::Seed;
use crate::error::Result;
use crate::git::Repo;
use crate::git::history::Selection;
use crate::git::pack_index::PackIndex;
use crate::tree::Digest;

/// Fewer objects than this are quickly packed again.
const FEWEST_TO_DIVIDE: usize = 500;
/// How many of the newest commits may be amended or reset without harm to the lasting pack.
const UNSETTLED_COMMITS: usize = 3;

impl Repo {
    /// Leaves out of `seed` the objects of each pack that holds nothing else. Gives, for each, whether it serves.
    ///
    /// The packs are known by their `indexes`.
    pub(crate) fn subtract_packs(&self, seed: &mut Seed, indexes: &[Vec<u8>]) -> Vec<bool> {
        // A partial clone's packs need a mark that these lack.
        if self.is_partial() || indexes.is_empty() {
            return vec![false; indexes.len()];
        }
        let mut lacking: HashSet<_> = seed.objects.iter().map(Digest::as_bytes).collect();
        let mut serves = Vec::new();
        for index in indexes {
            let ids = PackIndex::parse(index, self.object_format()).map(|index| index.ids());
            let ids = ids.filter(|ids| ids.len() > 0 && ids.clone().all(|id| lacking.contains(id)));
            serves.push(ids.is_some());
            for id in ids.into_iter().flatten() {
                lacking.remove(id);
            }
        }
        let is_lacking = |id: &&Digest| !lacking.is_empty() && lacking.contains(id.as_bytes());
        seed.objects = seed.objects.iter().filter(is_lacking).copied().collect();
        serves
    }

    /// Sets apart the objects of one recent commit.
    ///
    /// Each new commit pushes an old one out of a sandbox's history, and no pack that holds that one can be used again.
    pub(crate) fn set_lasting_objects_apart(&self, seed: &mut Seed) -> Result<()> {
        let Some(head) = seed.shipped.state.head.commit.filter(|_| seed.objects.len() >= FEWEST_TO_DIVIDE) else {
            return Ok(());
        };
        let shallow = &seed.shipped.state.shallow;
        let parent = |id: &Digest| self.commit(*id).ok()?.parents.first().copied().filter(|_| !shallow.contains(id));
        // In a short history, the commit in the middle is as far from being amended as from being pushed out.
        let recent: Vec<_> = std::iter::successors(Some(head), parent).take(2 * UNSETTLED_COMMITS + 1).collect();
        let settled = recent[(recent.len() - 1) / 2];
        let mut selection = Selection::default();
        self.select(&[settled], |_| false, None, &mut selection)?;
        let lasting: HashSet<_> = selection.ids.into_iter().filter(|id| *id != settled).collect();
        seed.lasting_objects = seed.objects.extract_if(.., |id| lasting.contains(id)).collect();
        Ok(())
    }
}
