//! Reading the named parts of a reply: listings, bundles and short facts.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::fs::File;
use std::io::{self, BufRead, BufReader};

use super::shell_view::ShellView;
use super::{repo_notes, staged};
use crate::error::{Error, IoContext, Reason, Result, Step};
use crate::git::index::SparseSetup;
use crate::git::{Export, Found, RefName, RepoState};
use crate::intake::tar::{Framing, Member, MemberKind, TarReader};
use crate::intake::{Ask, Findings, Health, IdentityEvidence, ListingBudget};
use crate::sandbox::Shell;
use crate::sandbox::listing::{items, parse_line, parse_path};
use crate::sandbox::reply::corrupt;
use crate::sandbox::shell::short;
use crate::scan::is_rule_file;
use crate::store::{Baseline, Modes, Scratch, Volume, ensure_room};
use crate::tree::{Digest, Mode, RelPath, SANDBOX_MARKER, SkipReason, Stat, Time};

/// Which of a survey's lines to keep.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Comparison {
    /// What differs, found from the kept listing if it is still there.
    Delta,
    /// What differs, found from a full listing.
    Differences,
    Everything,
}

pub(super) struct Parts<'a> {
    shell: &'a Shell,
    scratch: &'a Scratch,
    budget: &'a mut ListingBudget,
    ask: &'a Ask,
    baseline: Option<(&'a Baseline, Comparison)>,
    findings: Findings,
    facts: BTreeMap<String, Vec<u8>>,
    bundles: BTreeMap<String, std::path::PathBuf>,
    /// The parts that tell of indexes, which may be long, and what bounds them.
    lists: BTreeMap<String, Vec<Vec<u8>>>,
    list_budget: ListingBudget,
    has_listing: bool,
    shell_view: ShellView,
    /// The files that were not sent, and the content that the sandbox says they hold.
    pub(super) confirmed: Vec<(RelPath, Digest)>,
}

impl<'a> Parts<'a> {
    pub(super) fn new(shell: &'a Shell, scratch: &'a Scratch, budget: &'a mut ListingBudget, ask: &'a Ask) -> Self {
        Self {
            shell,
            scratch,
            budget,
            ask,
            baseline: None,
            findings: Findings::default(),
            facts: BTreeMap::new(),
            bundles: BTreeMap::new(),
            lists: BTreeMap::new(),
            list_budget: ListingBudget::new(&shell.channel.limits),
            has_listing: false,
            shell_view: ShellView::default(),
            confirmed: Vec::new(),
        }
    }

    pub(super) fn against(self, baseline: &'a Baseline, comparison: Comparison) -> Self {
        Self { baseline: Some((baseline, comparison)), ..self }
    }

    /// Reads a reply whose only files are rule files.
    pub(super) fn read_with_rules(&mut self, reply: &mut dyn BufRead) -> Result<()> {
        let mut files = BTreeMap::new();
        let mut budget = ListingBudget::new(&self.shell.channel.limits);
        self.read(reply, &mut |member, body| {
            if member.kind == MemberKind::File && is_rule_file(member.path.name()) {
                let text = short(body)?;
                budget.count(&member.path)?;
                budget.count_rules(&text)?;
                files.insert(member.path, text);
            }
            Ok(())
        })?;
        self.findings.rule_files = files;
        Ok(())
    }

    /// Reads a reply to its end, handing the sandbox's own files to `file`.
    pub(super) fn read(
        &mut self,
        reply: &mut dyn BufRead,
        file: &mut dyn FnMut(Member, &mut dyn BufRead) -> Result<()>,
    ) -> Result<()> {
        let mut archive = TarReader::new(reply, &self.shell.channel.limits, Framing::Concatenated);
        let mut is_whole = false;
        while let Some(member) = archive.next()? {
            let mut body = BufReader::new(archive.body());
            match member.path.as_bytes().strip_prefix(SANDBOX_MARKER.as_bytes()) {
                Some(b"-end") => is_whole = true,
                Some([b'/', name @ ..]) => self.part(&String::from_utf8_lossy(name), member.size, &mut body)?,
                _ => file(member, &mut body)?,
            }
        }
        if is_whole && self.has_listing {
            Ok(())
        } else {
            Err(Error::new(Reason::BadArchive, "the sandbox's `tar` left out part of the reply"))
        }
    }

    fn part(&mut self, name: &str, size: u64, body: &mut dyn BufRead) -> Result<()> {
        match name {
            "full" | "delta" if std::mem::replace(&mut self.has_listing, true) => Err(corrupt()),
            "full" => self.full(body),
            "delta" => self.delta(body),
            "opened" | "present" | "unreadable" | "unreadable-files" => self.read_paths(name, body),
            "confirmed" => self.read_confirmed(body),
            "named" | "names" => self.seen_by_shell(name, body),
            _ if name.ends_with(".staged") || name.ends_with(".edited") => self.read_list(name, body),
            // Each repository has seven parts at most.
            _ if self.facts.len() + self.bundles.len() > 12 + 7 * self.ask.repos.len() => Err(corrupt()),
            _ if name.ends_with(".bundle") => self.store_bundle(name, size, body),
            _ => {
                self.facts.insert(name.into(), short(body)?);
                Ok(())
            }
        }
    }

    fn read_paths(&mut self, part: &str, body: &mut dyn BufRead) -> Result<()> {
        items(body, 0, &self.shell.channel.limits, |item| {
            let path = parse_path(item)?;
            self.budget.count(&path)?;
            if part == "present" {
                self.shell_view.present.push(path);
            } else if part == "opened" {
                self.findings.opened.insert(path);
            } else {
                self.findings.withheld.insert(path, SkipReason::Unreadable);
            }
            Ok(())
        })
    }

    fn store_bundle(&mut self, part: &str, size: u64, body: &mut dyn BufRead) -> Result<()> {
        let path = self.scratch.path().join(format!("bundle-{}", crate::control::random_name(8)));
        ensure_room(self.scratch.path(), size, &self.shell.channel.limits)?;
        File::create(&path).and_then(|mut file| io::copy(body, &mut file)).doing("write", &path)?;
        self.bundles.insert(part.into(), path);
        Ok(())
    }

    /// A line that makes no sense confirms nothing, and its file is asked for again.
    fn read_confirmed(&mut self, body: &mut dyn BufRead) -> Result<()> {
        items(body, 0, &self.shell.channel.limits, |item| {
            self.list_budget.count_item(item)?;
            let mut words = item.splitn(2, |&byte| byte == b' ');
            let content = words.next().and_then(Digest::from_hex);
            self.confirmed.extend(words.next().and_then(|path| parse_path(path).ok()).zip(content));
            Ok(())
        })
    }

    fn read_list(&mut self, part: &str, body: &mut dyn BufRead) -> Result<()> {
        if self.lists.len() >= 2 * self.ask.repos.len() {
            return Err(corrupt());
        }
        let mut list = Vec::new();
        items(body, 0, &self.shell.channel.limits, |item| {
            self.list_budget.count_item(item)?;
            list.push(item.to_vec());
            Ok(())
        })?;
        self.lists.insert(part.into(), list);
        Ok(())
    }

    fn list(&self, name: &str) -> &[Vec<u8>] {
        self.lists.get(name).map_or(&[], Vec::as_slice)
    }

    fn seen_by_shell(&mut self, part: &str, body: &mut dyn BufRead) -> Result<()> {
        let limits = &self.shell.channel.limits;
        let paths = if part == "named" { &mut self.shell_view.folders } else { &mut self.shell_view.names };
        if !paths.is_empty() {
            return Err(corrupt());
        }
        // The listing has the same paths, and they must not count twice against the export's limit.
        let mut budget = ListingBudget::new(limits);
        if let Some((baseline, _)) = self.baseline {
            budget.allow_for(baseline);
        }
        items(body, 0, limits, |item| {
            let path = parse_path(item)?;
            budget.count(&path)?;
            paths.push(path);
            Ok(())
        })
    }

    /// A complete listing: a staged path that it lacks is gone.
    fn full(&mut self, body: &mut dyn BufRead) -> Result<()> {
        let mut unchanged = HashSet::new();
        items(body, b'\n', &self.shell.channel.limits, |line| {
            let (path, stat) = parse_line(line)?;
            self.budget.count(&path)?;
            let is_unchanged = self.baseline.is_some_and(|(baseline, comparison)| {
                comparison != Comparison::Everything && is_staged(baseline, &path, Some(stat))
            });
            if is_unchanged {
                unchanged.insert(path);
            } else {
                self.findings.entries.insert(path, Some(stat));
            }
            Ok(())
        })?;
        let staged = self.baseline.into_iter().flat_map(|(baseline, _)| baseline.tree.iter());
        for (path, _) in staged.filter(|(path, _)| !unchanged.contains(*path)) {
            if !self.findings.entries.contains_key(path) {
                self.findings.entries.extend(RelPath::new(path).ok().map(|path| (path, None)));
            }
        }
        Ok(())
    }

    /// The lines that left the kept listing and, after a tab, those that joined it.
    fn delta(&mut self, body: &mut dyn BufRead) -> Result<()> {
        let (baseline, _) = self.baseline.ok_or_else(corrupt)?;
        let mut changed = BTreeMap::new();
        items(body, b'\n', &self.shell.channel.limits, |line| {
            let joined = line.strip_prefix(b"\t");
            let (path, stat) = parse_line(joined.unwrap_or(line))?;
            self.budget.count(&path)?;
            let now = changed.entry(path).or_insert(None);
            *now = joined.map(|_| stat).or(*now);
            Ok(())
        })?;
        self.findings.entries = baseline.details.listing.as_ref().ok_or_else(corrupt)?.differences.clone();
        self.findings.entries.append(&mut changed);
        self.findings.entries.retain(|path, stat| !is_staged(baseline, path, *stat));
        Ok(())
    }

    /// Whether the reply is a difference of listings that the sandbox's shell does not bear out.
    pub(super) fn is_doubtful_delta(&self) -> bool {
        let (Some((baseline, _)), Some(checksum)) = (self.baseline, self.facts.get("names-sum")) else { return false };
        !self.shell_view.confirms_delta(&self.findings, baseline, checksum)
    }

    /// The paths on which a full listing and the sandbox's shell disagree.
    pub(super) fn disputed(&self) -> BTreeSet<RelPath> {
        if self.has("names-sum") {
            return BTreeSet::new();
        }
        self.shell_view.disputed(&self.findings, self.baseline.map(|(baseline, _)| &baseline.tree))
    }

    pub(super) fn has(&self, fact: &str) -> bool {
        self.facts.contains_key(fact)
    }

    pub(super) fn fact(&self, name: &str) -> &[u8] {
        self.facts.get(name).map_or(&[], Vec::as_slice)
    }

    fn sparse_setup(&self, name: &str, is_cone: bool) -> Option<SparseSetup> {
        Some(SparseSetup { patterns: self.facts.get(name)?.clone(), is_cone })
    }

    /// The name under which the sandbox keeps this survey's listing.
    pub(super) fn kept(&self) -> Option<String> {
        let name = self.fact("kept");
        ((1..100).contains(&name.len()) && name.iter().all(u8::is_ascii_hexdigit))
            .then(|| String::from_utf8_lossy(name).into())
    }

    /// The sandbox's time before the listing, and its proof of identity.
    pub(super) fn start_and_identity(&self) -> Result<(Time, IdentityEvidence)> {
        let now = self.stat_lines("now").find(|(path, _)| path.name() == b"now").ok_or_else(corrupt)?.1;
        Ok((now.ctime, self.shell.judge_identity(self.fact("identity"))?))
    }

    fn stat_lines(&self, fact: &str) -> impl Iterator<Item = (RelPath, Stat)> {
        self.fact(fact).split(|&byte| byte == b'\n').filter_map(|line| parse_line(line).ok())
    }

    /// What `scripts/health.sh` found.
    pub(super) fn health(&self) -> Health {
        let names = String::from_utf8_lossy(self.fact("volume"));
        let (boot, mount) = names.split_once(' ').unwrap_or_default();
        let name = |text: &str| text.trim().chars().take(64).filter(|c| c.is_ascii_graphic()).collect();
        let probes: Vec<_> = self.stat_lines("now").map(|(_, stat)| Mode::from_bits(stat.mode)).collect();
        let modes = if matches!(probes[..], [plain, program] if plain == program) { Modes::Fixed } else { Modes::Kept };
        Health {
            volume: Volume { boot: name(boot), mount: name(mount), modes },
            has_broken_canary: self.has("broken"),
            canaries: self.stat_lines("canaries").map(|(path, stat)| (path.name().into(), stat.mtime)).collect(),
        }
    }

    pub(super) fn into_findings(mut self) -> Result<Findings> {
        for (number, (path, _)) in self.ask.repos.iter().enumerate() {
            let name = |part| format!("repo-{number}.{part}");
            let export = match self.fact(&name("status")).trim_ascii() {
                b"found" => Export::Found(Box::new(Found {
                    branch: RefName::new(self.fact(&name("branch")).trim_ascii()),
                    bundle: self.bundles.get(&name("bundle")).cloned(),
                    shallow: RepoState::parse_shallow(self.fact(&name("shallow"))),
                    exclude: self.fact(&name("exclude")).into(),
                    sparse: self.sparse_setup(&name("cone"), true).or(self.sparse_setup(&name("sparse"), false)),
                    staged: staged::parse(self.list(&name("staged")), self.list(&name("edited")))?,
                    ..repo_notes::parse(self.fact(&name("notes")))?
                })),
                b"missing" => Export::Missing,
                b"hollow" => Export::Hollow,
                b"unusable" => Export::Unusable,
                b"worktree" => Export::Worktree,
                b"unread" => Export::Unread,
                b"garbled" => {
                    let message = format!("the sandbox's `sed` or `sort` garbles the refs of {path}; mend it there");
                    return Err(Error::new(Reason::SandboxFailed, message).at(Step::GitExport));
                }
                _ => {
                    let message =
                        format!("`git pack-objects` failed in the sandbox's repository {path}; check its free space");
                    return Err(Error::new(Reason::Git, message).at(Step::GitExport));
                }
            };
            self.findings.repos.insert(path.clone(), export);
        }
        Ok(self.findings)
    }
}

/// Whether the baseline already says this about `path`.
pub(super) fn is_staged(baseline: &Baseline, path: &RelPath, stat: Option<Stat>) -> bool {
    baseline.tree.get(path).map(|record| record.sandbox) == stat.map(|stat| stat.stamp())
}
