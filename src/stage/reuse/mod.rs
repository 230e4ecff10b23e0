//! `--existing reuse`: finding out how much of the source a folder holds already.

mod matching;
mod strays;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use super::host_scan::{self, Preview};
use super::send_files::BaseBytes;
use crate::error::Result;
use crate::job::Job;
use crate::sandbox::{Look, Removal};
use crate::store::{Baseline, RunRecord};
use crate::tree::{Digest, RelPath, Stat};
use strays::Scope;

/// The source's paths.
type SourcePaths<'a> = HashMap<&'a RelPath, &'a Stat>;

/// What a folder holds besides its baseline and its ignored files.
#[derive(Default)]
pub(super) struct Leftovers {
    /// What must go, with all that is in it.
    strays: Vec<RelPath>,
    /// The folders that removing those needs to write to.
    folders: BTreeSet<RelPath>,
    /// The repositories whose `.git` holds these objects and nothing else.
    pub(super) objects: BTreeMap<RelPath, HashSet<Digest>>,
}

impl Leftovers {
    /// Makes `removal` take the strays, and spare the objects.
    pub(super) fn amend(&self, mut removal: Removal) -> Removal {
        let trees: BTreeSet<_> = removal.trees.into_iter().chain(self.strays.iter().cloned()).collect();
        let holds_objects = |path: &RelPath| path.name() == b".git" && self.objects.contains_key(&path.parent());
        removal.trees = trees.into_iter().filter(|path| !holds_objects(path)).collect();
        removal.not_folders.extend(self.folders.iter().cloned());
        removal.not_folders.sort();
        removal.not_folders.dedup();
        removal
    }
}

/// Looks at the run's folder. The baseline has the paths that equal the source's, and the ignored ones as foreign.
///
/// It holds no path that the source does not offer freely, since being in a baseline lets an ignored file travel.
pub(super) fn adopt(job: &Job, record: &RunRecord) -> Result<(Baseline, Leftovers)> {
    let _span = tracing::debug_span!("adopt").entered();
    host_scan::preview(job, record, |preview| {
        let Preview { difference, histories, rules, scratch, .. } = preview;
        let offered = difference.folders.iter().chain(&difference.files);
        let source: SourcePaths = offered.map(|(path, stat)| (path, stat)).collect();
        let scope = Scope { source: &source, rules };
        let look = Look {
            source: &source,
            needs_entries: &|folder| scope.needs_entries(folder),
            stop_names: rules.likely_ignored_names(),
            objects: histories.objects(),
        };
        let holdings = job.shell(record, 0)?.open(scratch).holdings(&look)?;

        let base = BaseBytes::new(&job.dir, scratch);
        let tree = matching::equal_paths(preview, &holdings, &base, &job.control)?;
        let mut baseline = Baseline { tree, ..Baseline::default() };
        base.finish(&job.dir)?;
        let sorted = scope.sort(&holdings.entries, &baseline.tree);
        baseline.details.foreign = sorted.staying;
        Ok((baseline, Leftovers { strays: sorted.going, folders: sorted.written, objects: holdings.objects }))
    })
}
