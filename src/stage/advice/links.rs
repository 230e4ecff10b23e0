//! The links that work on the host, and lead nowhere or elsewhere in the sandbox.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path};

use super::Advice;
use crate::disk::without_dots;
use crate::report::{Warning, WarningKind};
use crate::store::Route;
use crate::tree::{Entry, FileType, RelPath, printable};

const MOST_NAMED: usize = 5;

impl Advice<'_> {
    pub(super) fn warn_of_dangling_links(&self) -> Option<Warning> {
        let all = self.scanned.walk.entries.iter().chain(&self.scanned.copies.walk.entries);
        let links = all.filter(|(_, stat)| stat.file_type() == FileType::Link).map(|(path, _)| path);
        let is_new = |path: &&RelPath| self.old.tree.get(path).is_none() && !self.old.details.is_copied_in(path);
        let mut rows = Vec::new();
        for link in links.filter(is_new) {
            let Ok(target) = self.scanned.source.read_link(link) else { continue };
            if self.dangles(link, Path::new(OsStr::from_bytes(&target))) {
                rows.push(format!("{link} -> {}", printable(&target)));
            }
        }
        if rows.len() > MOST_NAMED {
            let more = rows.split_off(MOST_NAMED).len();
            rows.push(format!("and {more} more"));
        }
        let cause = format!("These links lead to something that is not part of the sandbox: {}.", rows.join(", "));
        let message = format!("{cause} Send an ignored target with --copy-in, or provide it with --setup.");
        (!rows.is_empty()).then_some(Warning { kind: WarningKind::DanglingLink, message })
    }

    fn dangles(&self, link: &RelPath, target: &Path) -> bool {
        let record = self.scanned.record;
        let is_isolated = record.scope.isolation.is_some();
        let is_local = record.sandbox.route == Route::Local && record.sandbox.exec_via.is_none();
        let on_host = record.workspace.join(link.parent().as_path()).join(target);
        let place = without_dots(&on_host);
        let works = match place.strip_prefix(&*record.workspace) {
            // Only an isolated copy has the workspace's own path and name.
            Ok(_) if !is_isolated && (target.is_absolute() || climbs_out(link, target)) => false,
            Ok(inside) => RelPath::new(inside.as_os_str().as_bytes()).is_ok_and(|path| self.may_be_in_sandbox(&path)),
            Err(_) if is_isolated => {
                let writable = record.scope.isolation.iter().flat_map(|isolation| &isolation.writable);
                !place.starts_with("/tmp") || writable.into_iter().any(|path| place.starts_with(&**path))
            }
            Err(_) => is_local && target.is_absolute(),
        };
        // One that dangles on the host too is no news.
        !works && on_host.exists()
    }

    /// What lies behind another link is that link's affair.
    fn may_be_in_sandbox(&self, path: &RelPath) -> bool {
        let is_link = |folder: RelPath| matches!(self.new.tree.entry(&folder), Some(Entry::Link(_)));
        let is_unstaged = self.new.details.is_copied_in(path) || self.new.details.foreign.contains_key(path);
        is_unstaged || self.new.tree.entry(path).is_some() || path.ancestors().any(is_link)
    }
}

fn climbs_out(link: &RelPath, target: &Path) -> bool {
    target.components().take_while(|part| *part == Component::ParentDir).count() >= link.names().count()
}
