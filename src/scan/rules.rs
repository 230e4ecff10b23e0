//! The ignore rules: their stored texts, and the matcher built from them.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io::Read;

use bstr::ByteSlice;

use super::patterns::Patterns;
use crate::disk::Root;
use crate::tree::RelPath;

const GIT_IGNORE: &[u8] = b".gitignore";
const OWN_IGNORE: &[u8] = b".copybackignore";
/// A folder that holds this file is a cache.
pub(crate) const CACHE_TAG: &[u8] = b"CACHEDIR.TAG";
const DEFAULTS: &[u8] = b"node_modules/\n.venv/\n__pycache__/\n.pnpm-store/\n";
/// A larger rule file is cut off here.
pub(crate) const RULE_FILE_SIZE: u64 = 1 << 20;

pub(crate) fn is_rule_file(name: &[u8]) -> bool {
    name == GIT_IGNORE || name == OWN_IGNORE
}

/// As in Git, a rule file that is a link or cannot be read has no rules.
pub(crate) fn read_rule_file(root: &Root, path: &RelPath) -> Vec<u8> {
    let mut text = Vec::new();
    let _ = root.open(path).and_then(|(file, _)| file.take(RULE_FILE_SIZE).read_to_end(&mut text));
    text
}

/// Git rules from outside a folder: global ones, `info/exclude`, or a parent's `.gitignore`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Outer {
    /// The way from where the rules apply down to the folder.
    pub(crate) way_down: RelPath,
    pub(crate) text: Vec<u8>,
}

/// Whether Git's rules tell upper from lower case, as `core.ignoreCase` says.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Case {
    #[default]
    Exact,
    Folded,
}

/// Everything that decides scope, as the baseline stores it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct RuleTexts {
    /// For the workspace and each repository in it, weakest first. Git's rules do not reach into a repository.
    pub(crate) outer: BTreeMap<RelPath, Vec<Outer>>,
    pub(crate) files: BTreeMap<RelPath, Vec<u8>>,
    pub(crate) caches: BTreeSet<RelPath>,
    pub(crate) exclude: Vec<String>,
    pub(crate) include: Vec<String>,
    pub(crate) unignore: Vec<String>,
    pub(crate) case: Case,
}

impl RuleTexts {
    /// Git's ignore rules alone, with these rule `files`. Our own rules say only what travels.
    pub(crate) fn git_only(&self, mut files: BTreeMap<RelPath, Vec<u8>>) -> Rules {
        files.retain(|path, _| path.name() == GIT_IGNORE);
        Rules::new(Self { outer: self.outer.clone(), files, case: self.case, ..Self::default() })
    }
}

/// What the rules say about an untracked path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Standing {
    InScope,
    Ignored,
    /// Named by `--include`, with all below it.
    Included,
}

/// The rules, ready to match.
pub(crate) struct Rules {
    texts: RuleTexts,
    outer: HashMap<RelPath, Vec<(RelPath, Patterns)>>,
    git: HashMap<RelPath, Patterns>,
    own: HashMap<RelPath, Patterns>,
    defaults: Patterns,
    exclude: Patterns,
    include: Patterns,
    unignore: Patterns,
}

impl Rules {
    pub(crate) fn new(mut texts: RuleTexts) -> Self {
        let (outer, files) = (std::mem::take(&mut texts.outer), std::mem::take(&mut texts.files));
        let mut rules = Self {
            outer: HashMap::new(),
            git: HashMap::new(),
            own: HashMap::new(),
            defaults: Patterns::parse(DEFAULTS),
            exclude: Patterns::from_options(&texts.exclude),
            include: Patterns::from_options(&texts.include),
            unignore: Patterns::from_options(&texts.unignore),
            texts,
        };
        outer.into_iter().for_each(|(folder, outer)| rules.add_outer(folder, outer));
        files.into_iter().for_each(|(path, text)| rules.add_file(path, text));
        rules
    }

    pub(crate) fn into_texts(self) -> RuleTexts {
        self.texts
    }

    pub(crate) fn add_outer(&mut self, folder: RelPath, outer: Vec<Outer>) {
        let parsed = outer.iter().map(|outer| (outer.way_down.clone(), Patterns::parse(&outer.text)));
        self.outer.insert(folder.clone(), parsed.collect());
        self.texts.outer.insert(folder, outer);
    }

    pub(crate) fn add_file(&mut self, path: RelPath, text: Vec<u8>) {
        let layer = if path.name() == GIT_IGNORE { &mut self.git } else { &mut self.own };
        layer.insert(path.parent(), Patterns::parse(&text));
        self.texts.files.insert(path, text);
    }

    pub(crate) fn add_cache(&mut self, folder: RelPath) {
        self.texts.caches.insert(folder);
    }

    /// Judges `path`, given the standing of its folder.
    pub(crate) fn judge(&self, folder: Standing, path: &RelPath, is_dir: bool) -> Standing {
        let case = self.texts.case;
        let says = |patterns: &Patterns| patterns.verdict(path.as_bytes(), is_dir, case) == Some(true);
        if folder == Standing::Included || says(&self.include) {
            return Standing::Included;
        }
        if is_dir && self.unignores(path) {
            return Standing::InScope;
        }
        let unignored = self.unignored_above(path);
        let verdict = |patterns: &Patterns, relative: &[u8]| match &unignored {
            Some(above) => {
                patterns.verdict_inside(relative, path.as_bytes().len() - above.as_bytes().len(), is_dir, case)
            }
            None => patterns.verdict(relative, is_dir, case),
        };
        let ignored = folder == Standing::Ignored
            || says(&self.defaults)
            || says(&self.exclude)
            || self.texts.caches.contains(path)
            || self.git_ignores(path, verdict)
            || folders_above(path).find_map(|f| verdict(self.own.get(f)?, tail(path, f))) == Some(true);
        if ignored { Standing::Ignored } else { Standing::InScope }
    }

    /// Whether `--unignore` names `folder`, and no `--exclude` covers it.
    pub(crate) fn unignores(&self, folder: &RelPath) -> bool {
        let names = |patterns: &Patterns, path: &RelPath| {
            patterns.verdict(path.as_bytes(), true, self.texts.case) == Some(true)
        };
        names(&self.unignore, folder)
            && !folder.ancestors().chain([folder.clone()]).any(|path| names(&self.exclude, &path))
    }

    /// The innermost unignored folder that `path` lies in.
    fn unignored_above(&self, path: &RelPath) -> Option<RelPath> {
        if self.unignore.is_empty() {
            return None;
        }
        path.ancestors().rev().find(|folder| self.unignores(folder))
    }

    fn git_ignores(&self, path: &RelPath, verdict: impl Fn(&Patterns, &[u8]) -> Option<bool>) -> bool {
        for folder in folders_above(path) {
            let rest = tail(path, folder);
            if let Some(ignored) = self.git.get(folder).and_then(|patterns| verdict(patterns, rest)) {
                return ignored;
            }
            if let Some(outer) = self.outer.get(folder) {
                let mut strongest_first = outer.iter().rev();
                return strongest_first.find_map(|(way, p)| verdict(p, way.join(rest).as_bytes())) == Some(true);
            }
        }
        false
    }

    /// Judges `path` from the root down.
    pub(crate) fn standing(&self, path: &RelPath, is_dir: bool) -> Standing {
        let folder = path.ancestors().fold(Standing::InScope, |above, folder| self.judge(above, &folder, true));
        self.judge(folder, path, is_dir)
    }

    /// As [`Self::standing`], but as the walk judges it: a repository that was entered is in scope, wherever it lies.
    pub(crate) fn standing_within_repository(&self, path: &RelPath, is_dir: bool) -> Standing {
        let step = |above, path: &RelPath, is_dir| match self.judge(above, path, is_dir) {
            Standing::Ignored if self.outer.contains_key(path) => Standing::InScope,
            standing => standing,
        };
        step(path.ancestors().fold(Standing::InScope, |above, folder| step(above, &folder, true)), path, is_dir)
    }

    /// Whether an `--include` or an `--unignore` spells out a way into `folder`, so that it is worth opening though ignored.
    pub(crate) fn includes_below(&self, folder: &RelPath) -> bool {
        self.include.lead_into(folder) || self.unignore.lead_into(folder)
    }

    /// Plain names that some rule ignores. A remote walk stops at them, and is asked again if that was wrong.
    pub(crate) fn likely_ignored_names(&self) -> BTreeSet<Vec<u8>> {
        let outer = self.outer.values().flatten().map(|(_, patterns)| patterns);
        let all = [&self.defaults, &self.exclude].into_iter().chain(self.git.values()).chain(self.own.values());
        let positive = all.chain(outer).flat_map(Patterns::iter).filter(|pattern| !pattern.is_negative());
        let names = positive
            .filter_map(|pattern| pattern.text.strip_prefix(b"**/").unwrap_or(&pattern.text).rsplit_str("/").next());
        names.filter(|name| name.find_byteset(b"*?[\\").is_none()).map(<[u8]>::to_vec).collect()
    }
}

/// The folders above `path`, innermost first, ending with the root.
fn folders_above(path: &RelPath) -> impl Iterator<Item = &[u8]> {
    let bytes = path.as_bytes();
    memchr::memrchr_iter(b'/', bytes).chain([0]).map(|slash| &bytes[..slash])
}

fn tail<'a>(path: &'a RelPath, folder: &[u8]) -> &'a [u8] {
    &path.as_bytes()[folder.len() + usize::from(!folder.is_empty())..]
}
