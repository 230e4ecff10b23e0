//! Looking at a folder behind a transport that is to be reused. It takes one call, unless the host's guess at the
//! ignored folders was wrong.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::io::{BufRead, BufReader};

use super::request::{Request, dotted};
use crate::error::Result;
use crate::intake::ListingBudget;
use crate::intake::tar::{Framing, TarReader};
use crate::limits::Limits;
use crate::sandbox::listing::{items, parse_line};
use crate::sandbox::reply::corrupt;
use crate::sandbox::script::{self, quote};
use crate::sandbox::shell::{Coding, short};
use crate::sandbox::{HashMethod, Holdings, Look, Purpose, Shell};
use crate::tree::{Digest, ObjectFormat, RelPath, SANDBOX_MARKER, Stat};

/// How many digits name an object in a request. The reply's checksum covers the whole ids.
const ID_DIGITS: usize = 12;
/// The room for each of the two lists in the test that stops `find`. What does not fit costs time, and nothing else.
const TEST_ROOM: usize = 12 << 10;

pub(super) fn look(shell: &Shell, look: &Look) -> Result<Holdings> {
    // A submodule's objects may lie in the `.git` above it, so the innermost repository goes first.
    let repos: Vec<_> = look.objects.iter().rev().map(|(folder, ids)| (*folder, *ids)).collect();
    let mut holdings = Holdings::default();
    let first = ask(shell, look, &[RelPath::ROOT], &stop_test(look), &repos)?;
    holdings.start = first.now.ok_or_else(corrupt)?.ctime;
    holdings.method = first.method();
    for (number, (folder, ids)) in repos.iter().enumerate() {
        holdings.objects.extend(first.kept_objects(number, ids).map(|kept| ((*folder).clone(), kept)));
    }
    let missed: Vec<_> = first.closed.iter().map(|(path, _)| path.clone()).filter(look.needs_entries).collect();
    first.add_to(&mut holdings);
    if !missed.is_empty() {
        ask(shell, look, &missed, "", &[])?.add_to(&mut holdings);
    }
    Ok(holdings)
}

fn ask(shell: &Shell, look: &Look, tops: &[RelPath], stop: &str, repos: &[(&RelPath, &[Digest])]) -> Result<Reply> {
    let mut request = Request::default().paths("tops", tops);
    for (number, (folder, ids)) in repos.iter().enumerate() {
        let format = ids.first().map(|id| id.format()).unwrap_or_default();
        let lines: String = ids.iter().map(|id| abbreviated(*id) + "\n").collect();
        request = request.path(&format!("repo-{number}.path"), folder);
        request = request.add(format!("repo-{number}.format"), format.name());
        request = request.add(format!("repo-{number}.wanted"), lines);
    }
    let largest = look.source.values().filter(|stat| !stat.is_dir()).map(|stat| stat.size).max().unwrap_or(0);
    let script = shell.script(script::HOLDINGS).set("stop", stop).set("too_large", (largest + 1).to_string());
    let limits = &shell.channel.limits;
    let mut budget = ListingBudget::new(limits);
    budget.allow(2 * look.source.len() + repos.iter().map(|(_, ids)| ids.len()).sum::<usize>());
    let read = |reply: &mut dyn BufRead| Reply::read(reply, limits, &mut budget);
    shell.run(script, (Purpose::Stage, Coding::Gzip), &request.finish()?[..], read)
}

fn abbreviated(id: Digest) -> String {
    hex::encode(&id.as_bytes()[..ID_DIGITS / 2])
}

/// An alternative for `find` that holds for the folders with a stop name, but for those of the source.
fn stop_test(look: &Look) -> String {
    let folders = look.source.iter().filter(|(path, stat)| stat.is_dir() && look.stop_names.contains(path.name()));
    let exceptions: BTreeSet<_> = folders.map(|(path, _)| dotted(path)).collect();
    format!("-o \\( -name .git{} \\){}", tests("-o -name", &look.stop_names), tests("! -path", &exceptions))
}

fn tests(test: &str, words: &BTreeSet<Vec<u8>>) -> String {
    let mut text = String::new();
    for word in words.iter().filter(|word| !word.iter().any(u8::is_ascii_control)) {
        let next = format!(" {test} {}", quote(word));
        if text.len() + next.len() <= TEST_ROOM {
            text.push_str(&next);
        }
    }
    text
}

/// The parts that `scripts/holdings.sh` sends.
#[derive(Default)]
struct Reply {
    now: Option<Stat>,
    /// The folders that were not entered.
    closed: Vec<(RelPath, Stat)>,
    /// The files that were to be hashed, in the order of `hashes`.
    files: Vec<(RelPath, Stat)>,
    others: Vec<(RelPath, Stat)>,
    hashes: Vec<Option<Digest>>,
    method: Vec<u8>,
    /// By the name of the part: the abbreviated ids that a repository lacks, and the checksum of those that it has.
    missing: HashMap<String, HashSet<Vec<u8>>>,
    checksums: BTreeMap<String, Option<Digest>>,
}

impl Reply {
    fn read(input: &mut dyn BufRead, limits: &Limits, budget: &mut ListingBudget) -> Result<Self> {
        let mut reply = Self::default();
        let mut archive = TarReader::new(input, limits, Framing::Concatenated);
        let mut names = HashSet::new();
        while let Some(member) = archive.next()? {
            budget.count(&member.path)?;
            let name = String::from_utf8_lossy(member.path.name()).into_owned();
            reply.read_part(&name, BufReader::new(archive.body()), limits, budget)?;
            names.insert(name);
        }
        let needed = ["closed", "files", "others", &format!("{SANDBOX_MARKER}-end")];
        if needed.iter().all(|name| names.contains(*name)) { Ok(reply) } else { Err(corrupt()) }
    }

    fn read_part(&mut self, name: &str, body: impl BufRead, limits: &Limits, budget: &mut ListingBudget) -> Result<()> {
        match name {
            "now" => self.now = Some(parse_line(short(body)?.trim_ascii_end())?.1),
            "method" => self.method = short(body)?,
            "closed" => self.closed = listing(body, limits, budget)?,
            "files" => self.files = listing(body, limits, budget)?,
            "others" => self.others = listing(body, limits, budget)?,
            "hashes" => self.hashes = lines(body, limits, budget, Digest::from_hex)?,
            _ if name.ends_with(".missing") => {
                let ids = lines(body, limits, budget, |line| line.iter().take(ID_DIGITS).copied().collect())?;
                self.missing.insert(name.into(), ids.into_iter().collect());
            }
            _ if name.ends_with(".kept") => {
                self.checksums.insert(name.into(), Digest::from_hex(short(body)?.trim_ascii_end()));
            }
            _ => {}
        }
        Ok(())
    }

    fn method(&self) -> HashMethod {
        ObjectFormat::from_name(&self.method).map_or(HashMethod::ContentId, HashMethod::Plain)
    }

    /// Those of `wanted` that repository `number` has. `None` unless the checksum shows that it has exactly those.
    fn kept_objects(&self, number: usize, wanted: &[Digest]) -> Option<HashSet<Digest>> {
        let checksum = (*self.checksums.get(&format!("repo-{number}.kept"))?)?;
        let missing = self.missing.get(&format!("repo-{number}.missing"))?;
        let kept: BTreeSet<_> =
            wanted.iter().copied().filter(|id| !missing.contains(abbreviated(*id).as_bytes())).collect();
        let lines: String = kept.iter().map(|id| format!("{id}\n")).collect();
        (checksum.format().blob_id(lines.as_bytes()) == checksum).then(|| kept.into_iter().collect())
    }

    fn add_to(self, holdings: &mut Holdings) {
        // A name with a line break is not hashed. A list of another length has lost its order, and proves nothing.
        let hashed = || self.files.iter().map(|(path, _)| path).filter(|path| !path.as_bytes().contains(&b'\n'));
        if hashed().count() == self.hashes.len() && self.method() == holdings.method {
            let pairs = hashed().zip(&self.hashes);
            holdings.hashes.extend(pairs.filter_map(|(path, hash)| Some((path.clone(), (*hash)?))));
        }
        let entries = self.closed.into_iter().chain(self.files).chain(self.others);
        holdings.entries.extend(entries.filter(|(path, _)| !path.is_root()));
    }
}

fn listing(body: impl BufRead, limits: &Limits, budget: &mut ListingBudget) -> Result<Vec<(RelPath, Stat)>> {
    lines(body, limits, budget, parse_line)?.into_iter().collect()
}

fn lines<T>(
    body: impl BufRead,
    limits: &Limits,
    budget: &mut ListingBudget,
    parse: impl Fn(&[u8]) -> T,
) -> Result<Vec<T>> {
    let mut parsed = Vec::new();
    items(body, b'\n', limits, |line| {
        parsed.push(parse(line));
        budget.count_item(line)
    })?;
    Ok(parsed)
}
