//! Where the host's own files say that a submodule comes from.

use super::layout::quoted;
use super::{GitFile, GitFileContent, Repo, outside};
use crate::tree::RelPath;

impl Repo {
    /// The URL that `git submodule update --init` would clone the submodule at `path` from.
    pub(crate) fn submodule_url(&self, path: &RelPath) -> Option<String> {
        let (name, listed_url) = self.listed_submodule(path)?;
        let url = match self.setting(&format!("submodule.{name}.url")) {
            Some(url) => url,
            None if listed_url.starts_with("./") || listed_url.starts_with("../") => {
                resolve(&self.own_url()?, &listed_url)?
            }
            None => listed_url,
        };
        // Git refuses these too: the first would pass for an option.
        (!url.starts_with('-') && !url.contains(char::is_control)).then_some(url)
    }

    /// The name and URL that `.gitmodules` has for `path`.
    fn listed_submodule(&self, path: &RelPath) -> Option<(String, String)> {
        let file = self.work_dir.join(".gitmodules");
        // Git follows neither a link nor an include here, and libgit2 would follow both.
        let has_include = memchr::memmem::find(&outside::read_small(&file).to_ascii_lowercase(), b"[include").is_some();
        if has_include || !file.symlink_metadata().ok()?.is_file() {
            return None;
        }
        let listed = git2::Config::open(&file).ok()?;
        let mut entries = listed.entries(None).ok()?;
        while let Some(Ok(entry)) = entries.next() {
            let key = String::from_utf8_lossy(entry.name_bytes());
            if let Some(name) = key.strip_prefix("submodule.").and_then(|rest| rest.strip_suffix(".path"))
                && entry.has_value()
                && entry.value_bytes() == path.as_bytes()
            {
                return Some((name.into(), listed.get_string(&format!("submodule.{name}.url")).ok()?));
            }
        }
        None
    }

    /// What relative URLs start from: the remote of the current branch, `origin`, or else the repository itself.
    fn own_url(&self) -> Option<String> {
        let branch = self.head().ok()?.branch;
        let remote = branch.and_then(|branch| self.setting(&format!("branch.{}.remote", branch.branch()?)));
        let url = self.setting(&format!("remote.{}.url", remote.as_deref().unwrap_or("origin")));
        let path = match url {
            Some(url) if url.split('/').next().is_some_and(|start| start.contains(':')) => return Some(url),
            Some(path) => self.work_dir.join(path),
            None => self.work_dir.clone(),
        };
        path.canonicalize().unwrap_or(path).into_os_string().into_string().ok()
    }
}

/// Adds the remote `origin` to the `files` of a new repository.
pub(crate) fn add_origin(files: &mut [GitFile], url: &str) {
    let url = quoted(url);
    let section = format!("[remote \"origin\"]\n\turl = {url}\n\tfetch = +refs/heads/*:refs/remotes/origin/*\n");
    for (path, content) in files {
        if let (b"config", GitFileContent::Bytes(config)) = (path.as_bytes(), content) {
            config.extend_from_slice(section.as_bytes());
        }
    }
}

/// Each leading `../` takes one part off `base`. `None` if there are too few.
fn resolve(base: &str, mut relative: &str) -> Option<String> {
    let mut base = base.trim_end_matches('/');
    let mut separator = "/";
    loop {
        if let Some(rest) = relative.strip_prefix("../") {
            let end = base.rfind('/').or_else(|| base.rfind(':'))?;
            separator = &base[end..=end];
            base = &base[..end];
            relative = rest;
        } else if let Some(rest) = relative.strip_prefix("./") {
            relative = rest;
        } else {
            return Some(format!("{base}{separator}{}", relative.trim_end_matches('/')));
        }
    }
}
