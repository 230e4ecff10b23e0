//! The settings of a sandbox's repository: no hooks, no credentials, no path on the host.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write as _;

use crate::git::format::base_config;
use crate::git::index::Index;
use crate::git::layout::quoted;
use crate::git::outside::read_small;
use crate::git::partial::PROMISED_BY_ORIGIN;
use crate::git::settings::{Role, without_byte_order_mark};
use crate::git::{Repo, RepoState};
use crate::tree::RelPath;

/// Holds what follows the host at each refresh. `config` includes it, and keeps what is set in the sandbox.
pub(crate) const HOST_CONFIG: &str = "host-config";
/// Stands in for the user's attributes file, which ranks below `.gitattributes`.
const HOST_ATTRIBUTES: &str = "info/host-attributes";
/// Takes back what the sandbox's system attributes say of a file's content.
const NO_CONVERSION: &[u8] = b"* !text !crlf !eol !ident !filter !working-tree-encoding\n";
/// The settings that decide what `git status` shows and `git commit -a` takes, with Git's defaults. All are written, so
/// that the sandbox's own global settings have no say. None names a program or holds a secret.
const COPIED_SETTINGS: [(&str, &str, &str); 18] = [
    ("core", "autocrlf", "false"),
    ("core", "eol", "native"),
    ("core", "safecrlf", "warn"),
    ("core", "checkRoundtripEncoding", "SHIFT-JIS"),
    ("core", "fileMode", "true"),
    ("core", "symlinks", "true"),
    ("core", "ignoreCase", "false"),
    ("core", "ignoreStat", "false"),
    ("core", "precomposeUnicode", "false"),
    ("core", "quotePath", "true"),
    ("core", "sparseCheckout", "false"),
    ("core", "sparseCheckoutCone", "false"),
    ("core", "trustctime", "true"),
    ("core", "checkStat", "default"),
    ("sparse", "expectFilesOutsideOfPatterns", "false"),
    ("status", "showUntrackedFiles", "normal"),
    ("diff", "renames", "true"),
    ("diff", "ignoreSubmodules", "none"),
];
/// Each setting of the LFS filter, with its value where the sandbox has the program and where it has not.
const LFS_FILTER: [(&str, &str, &str); 4] = [
    ("clean", "git-lfs clean -- %f", ""),
    ("smudge", "git-lfs smudge -- %f", ""),
    ("process", "git-lfs filter-process", ""),
    ("required", "true", "false"),
];

#[derive(Default)]
struct Config(String);

impl Config {
    fn set(&mut self, section: &str, key: &str, value: &str) {
        let _ = writeln!(self.0, "[{section}]\n\t{key} = {}", quoted(value));
    }

    fn set_in(&mut self, section: &str, subsection: &str, key: &str, value: &str) {
        self.set(&format!("{section} {}", quoted(subsection)), key, value);
    }
}

impl Repo {
    /// The `config` of a new sandbox repository.
    pub(super) fn seed_config(&self, tracking: &BTreeSet<String>, index: &Index) -> String {
        let mut config = Config::default();
        // The include comes first, so that whatever `git config` adds in the sandbox overrides it.
        config.set("include", "path", HOST_CONFIG);
        config.0.push_str(&base_config(self.object_format()));
        if let Some(url) = self.origin_url() {
            config.set_in("remote", "origin", "url", &url);
            config.set_in("remote", "origin", "fetch", "+refs/heads/*:refs/remotes/origin/*");
        }
        // Git accepts absent objects only if a remote has promised them, even one that the sandbox has no URL for.
        if self.is_partial() && self.origin_url().is_some() {
            config.set_in("remote", "origin", "promisor", "true");
        } else if self.is_partial() {
            config.0.push_str(PROMISED_BY_ORIGIN);
        }
        for branch in tracking {
            self.add_upstream(&mut config, branch);
        }
        if index.find(&RelPath::ROOT.join(".gitmodules")).is_some() || self.work_dir.join(".gitmodules").exists() {
            config.set("submodule", "active", ".");
        }
        config.0
    }

    /// The branches of `state` whose upstream it has too.
    pub(super) fn tracking_branches(&self, state: &RepoState) -> BTreeSet<String> {
        let has_upstream = |branch: &&str| self.upstream(branch).is_some_and(|name| state.refs.contains_key(&name));
        state.refs.keys().filter_map(|name| name.branch()).filter(has_upstream).map(String::from).collect()
    }

    fn origin_url(&self) -> Option<String> {
        without_credentials(&self.setting("remote.origin.url")?)
    }

    fn add_upstream(&self, config: &mut Config, branch: &str) {
        let Some(upstream) = self.upstream(branch) else { return };
        // A branch follows the ref itself where its remote stays behind.
        let (remote, merged) = match upstream.as_str().strip_prefix("refs/remotes/origin/") {
            Some(name) if self.origin_url().is_some() => ("origin", format!("refs/heads/{name}")),
            _ => (".", upstream.to_string()),
        };
        config.set_in("branch", branch, "remote", remote);
        config.set_in("branch", branch, "merge", &merged);
    }

    /// The files that carry the host's settings, ignore rules and attributes, by their paths below `.git`.
    ///
    /// `new_branch` is the branch that is checked out, if the sandbox's `config` has no upstream for it.
    pub(super) fn settings_files(
        &self,
        new_branch: Option<&str>,
        sandbox_has_lfs: bool,
    ) -> BTreeMap<&'static str, Vec<u8>> {
        let [global_attributes, own_attributes] = self.outer_attributes();
        let mut files = BTreeMap::from([
            (HOST_CONFIG, self.host_config(new_branch, sandbox_has_lfs).into_bytes()),
            (HOST_ATTRIBUTES, [NO_CONVERSION, &global_attributes].concat()),
            ("info/attributes", own_attributes),
            ("info/exclude", self.settings.outer_ignores().map(without_byte_order_mark).join(&b'\n')),
        ]);
        let sparse = self.git_dir().join("info/sparse-checkout");
        if sparse.is_file() {
            files.insert("info/sparse-checkout", read_small(&sparse));
        }
        files
    }

    fn host_config(&self, new_branch: Option<&str>, sandbox_has_lfs: bool) -> String {
        let mut config = Config::default();
        for (section, key, default) in COPIED_SETTINGS {
            config.set(section, key, &self.copied(&format!("{section}.{key}")).unwrap_or_else(|| default.into()));
        }
        let renames = self.copied("status.renames").or_else(|| self.copied("diff.renames"));
        config.set("status", "renames", renames.as_deref().unwrap_or("true"));
        for name in self.settings.subsections("submodule") {
            if let Some(value) = self.copied(&format!("submodule.{name}.ignore")) {
                config.set_in("submodule", &name, "ignore", &value);
            }
        }
        // Git works from the top folder, so this path holds wherever the sandbox is mounted.
        config.set("core", "attributesFile", &format!(".git/{HOST_ATTRIBUTES}"));
        config.set("core", "excludesFile", "/dev/null");
        if let Some(branch) = new_branch {
            self.add_upstream(&mut config, branch);
        }
        self.add_identity(&mut config);
        self.add_filters(&mut config, sandbox_has_lfs);
        config.0
    }

    fn copied(&self, key: &str) -> Option<String> {
        let text = self.setting(key)?;
        // A key without a value is true, and one with an empty value is false.
        Some(if text.is_empty() && self.settings.flag(key)? { "true".into() } else { text })
    }

    fn add_identity(&self, config: &mut Config) {
        let (name, email) = self.settings.person(Role::Committer);
        let (author_name, author_email) = self.settings.person(Role::Author);
        for (key, of_committer, of_author) in [("name", name, author_name), ("email", email, author_email)] {
            config.set("user", key, &of_committer);
            // An empty value leaves the choice to `user`, which a program in the sandbox may then set.
            config.set("committer", key, "");
            config.set("author", key, if of_author == of_committer { "" } else { &of_author });
        }
    }

    fn add_filters(&self, config: &mut Config, sandbox_has_lfs: bool) {
        // The sandbox's own global settings may ask for a program that it lacks.
        for driver in self.drivers_on_host(sandbox_has_lfs) {
            config.set_in("filter", &driver, "required", "false");
        }
        if sandbox_has_lfs && !self.common_dir().join("lfs").exists() && !self.drivers_on_host(false).contains("lfs") {
            return;
        }
        for (key, with_program, without) in LFS_FILTER {
            config.set_in("filter", "lfs", key, if sandbox_has_lfs { with_program } else { without });
        }
        config.set("lfs", "skipDownloadErrors", "true");
    }
}

/// The URL without password, token or query. `None` for a path on the host, or a helper that could hide a secret.
fn without_credentials(url: &str) -> Option<String> {
    let Some((scheme, rest)) = url.split_once("://") else {
        let (host, _) = url.split_once(':')?;
        let is_scp_like = !host.contains('/') && !url.contains("::") && url.rfind('@').is_none_or(|at| at < host.len());
        return is_scp_like.then(|| url.to_owned());
    };
    let (user, place) = rest.rsplit_once('@').unwrap_or(("", rest));
    let place = place.split(['?', '#']).next()?;
    match (scheme, user.split(':').next()?) {
        ("ssh", user) if !user.is_empty() => Some(format!("ssh://{user}@{place}")),
        ("ssh" | "http" | "https" | "git", _) => Some(format!("{scheme}://{place}")),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::without_credentials;

    #[test]
    fn urls_lose_their_secrets() {
        for (url, kept) in [
            ("https://me:s3cret@example.com/a.git", Some("https://example.com/a.git")),
            ("https://token@example.com/a.git?key=s3cret", Some("https://example.com/a.git")),
            ("ssh://git:s3cret@example.com/a.git", Some("ssh://git@example.com/a.git")),
            ("git@example.com:a.git", Some("git@example.com:a.git")),
            ("me:s3cret@example.com:a.git", None),
            ("ext::ssh -i key example.com", None),
            ("/home/me/a.git", None),
        ] {
            assert_eq!(without_credentials(url).as_deref(), kept, "{url}");
        }
    }
}
