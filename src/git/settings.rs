//! The host's Git settings. Its own `git` is the authority, and libgit2 reads them where that cannot.

use std::collections::{BTreeMap, BTreeSet};
use std::env;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{Arc, OnceLock};

use super::Repo;
use super::outside::read_small;

const FALLBACK_NAME: &str = "Copyback";
const FALLBACK_EMAIL: &str = "copyback@localhost";

/// The settings that hold in one folder. They are read once, at the first question, and clones share them.
#[derive(Clone)]
pub(crate) struct Settings {
    /// `None` for a folder that is no repository.
    git_dir: Option<PathBuf>,
    work_dir: PathBuf,
    listing: Arc<OnceLock<Listing>>,
}

#[derive(Default)]
struct Listing {
    /// The assignment of each key that Git reads last, which is the one that holds.
    assignments: BTreeMap<Vec<u8>, Assignment>,
    is_from_git: bool,
}

struct Assignment {
    /// `None` for a key without `=`, which means true.
    value: Option<Vec<u8>>,
}

/// Whose name goes into a commit.
#[derive(Clone, Copy)]
pub(crate) enum Role {
    Author,
    Committer,
}

impl Settings {
    pub(crate) fn of_repository(git_dir: &Path, work_dir: &Path) -> Self {
        Self { git_dir: Some(git_dir.into()), work_dir: work_dir.into(), listing: Arc::default() }
    }

    /// The user's settings in a folder that is no repository.
    pub(crate) fn of_folder(folder: &Path) -> Self {
        Self { git_dir: None, work_dir: folder.into(), listing: Arc::default() }
    }

    /// No settings at all, for a repository that is not the user's.
    pub(crate) fn none(git_dir: &Path) -> Self {
        Self { listing: Arc::new(Listing::default().into()), ..Self::of_repository(git_dir, git_dir) }
    }

    fn listing(&self) -> &Listing {
        self.listing.get_or_init(|| self.list_with_git().unwrap_or_else(|| self.list_with_libgit2()))
    }

    /// Whether the host has a `git` that accepts the repository's owner. Only then may a program that they name run.
    pub(crate) fn are_trusted(&self) -> bool {
        self.listing().is_from_git
    }

    fn last(&self, key: &str) -> Option<&Assignment> {
        self.listing().assignments.get(canonical(key).as_bytes())
    }

    /// The value of `key`. It is empty for a key without `=`.
    pub(crate) fn text(&self, key: &str) -> Option<String> {
        Some(String::from_utf8_lossy(self.last(key)?.value.as_deref().unwrap_or_default()).into())
    }

    /// `None` if `key` is not set, or is no boolean.
    pub(crate) fn flag(&self, key: &str) -> Option<bool> {
        match &self.last(key)?.value {
            Some(value) => git2::Config::parse_bool(value.as_slice()).ok(),
            None => Some(true),
        }
    }

    /// The names in the `[section "name"]` headers that have a setting.
    pub(crate) fn subsections(&self, section: &str) -> BTreeSet<String> {
        let keys = self.listing().assignments.keys().filter_map(|key| str::from_utf8(key).ok());
        keys.filter_map(|key| Some(key.strip_prefix(section)?.strip_prefix('.')?.rsplit_once('.')?.0.into())).collect()
    }

    /// The file or folder that `key` names.
    pub(crate) fn path(&self, key: &str) -> Option<PathBuf> {
        let value = self.last(key)?.value.as_deref()?;
        let is_special = [&b"~"[..], b"%(", b":("].iter().any(|start| value.starts_with(start));
        let path = if let Some(rest) = value.strip_prefix(b"~/") {
            [env::home_dir()?.as_os_str().as_bytes(), b"/", rest].concat()
        } else if is_special && self.are_trusted() {
            self.ask(&["config", "--type=path", "-z", "--get", key])?.strip_suffix(b"\0")?.to_vec()
        } else {
            value.to_vec()
        };
        Some(self.work_dir.join(OsStr::from_bytes(&path)))
    }

    pub(crate) fn ignores_case(&self) -> bool {
        self.flag("core.ignoreCase").unwrap_or(false)
    }

    /// The name and address that Git would choose, or Copyback's where the user has given none.
    pub(crate) fn person(&self, role: Role) -> (String, String) {
        let role = match role {
            Role::Author => "author",
            Role::Committer => "committer",
        };
        let find = |part: &str, last_resort: Option<String>| {
            let variable = env::var(format!("GIT_{role}_{part}").to_ascii_uppercase()).ok();
            let configured = [role, "user"].into_iter().filter_map(|section| self.text(&format!("{section}.{part}")));
            let given = variable.into_iter().chain(configured).chain(last_resort);
            given.map(|value| value.replace(['<', '>', '\n'], "").trim().to_owned()).find(|value| !value.is_empty())
        };
        let name = find("name", None).unwrap_or_else(|| FALLBACK_NAME.into());
        let email = find("email", env::var("EMAIL").ok()).unwrap_or_else(|| FALLBACK_EMAIL.into());
        (name, email)
    }

    /// The global ignore rules, then `info/exclude`.
    pub(crate) fn outer_ignores(&self) -> [Vec<u8>; 2] {
        [self.user_file("core.excludesFile", "ignore"), self.info_file("exclude")]
    }

    /// The attributes that rank below the `.gitattributes` files, which are the system's and the user's, and those that
    /// rank above them, which are in `info/attributes`.
    pub(crate) fn outer_attributes(&self) -> [Vec<u8>; 2] {
        let below = [self.system_attributes(), self.user_file("core.attributesFile", "attributes")];
        [below.map(without_byte_order_mark).join(&b'\n'), self.info_file("attributes")]
    }

    fn system_attributes(&self) -> Vec<u8> {
        // The place is built into the program, so it is asked only once.
        static PLACE: OnceLock<PathBuf> = OnceLock::new();
        if env::var("GIT_ATTR_NOSYSTEM").is_ok_and(|value| git2::Config::parse_bool(value).unwrap_or(false)) {
            return Vec::new();
        }
        read_small(PLACE.get_or_init(|| match self.ask(&["var", "GIT_ATTR_SYSTEM"]) {
            Some(answer) => OsStr::from_bytes(answer.trim_ascii_end()).into(),
            None => "/etc/gitattributes".into(),
        }))
    }

    /// The file that `key` names, or else `git/<default>` in the user's configuration folder.
    fn user_file(&self, key: &str, default: &str) -> Vec<u8> {
        let path = self.path(key).or_else(|| {
            let folder = env::var_os("XDG_CONFIG_HOME").filter(|path| !path.is_empty()).map(PathBuf::from);
            Some(folder.or_else(|| Some(env::home_dir()?.join(".config")))?.join("git").join(default))
        });
        path.map(|path| read_small(&path)).unwrap_or_default()
    }

    fn info_file(&self, name: &str) -> Vec<u8> {
        let Some(git_dir) = &self.git_dir else { return Vec::new() };
        let [_, common_dir] = Repo::folders(git_dir);
        read_small(&common_dir.join("info").join(name))
    }

    /// Runs the host's `git` as the user would in this folder. It finds the repository itself, and so checks its owner.
    fn ask(&self, arguments: &[&str]) -> Option<Vec<u8>> {
        let mut git = Command::new("git");
        for (name, _) in env::vars_os() {
            if name.as_bytes().starts_with(b"GIT_") && !name.as_bytes().starts_with(b"GIT_CONFIG_") {
                git.env_remove(name);
            }
        }
        git.current_dir(&self.work_dir).env("PWD", as_the_user_spells(&self.work_dir));
        git.envs(self.work_dir.parent().map(|parent| ("GIT_CEILING_DIRECTORIES", parent)));
        let output = git.args(arguments).stdin(Stdio::null()).stderr(Stdio::null()).output().ok()?;
        output.status.success().then_some(output.stdout)
    }

    fn list_with_git(&self) -> Option<Listing> {
        let output = self.ask(&["config", "--list", "--show-scope", "-z"])?;
        let mut fields = output.split(|&byte| byte == 0);
        let mut assignments = BTreeMap::new();
        let mut has_own_settings = false;
        while let (Some(scope), Some(line)) = (fields.next(), fields.next()) {
            has_own_settings |= scope == b"local";
            let mut parts = line.splitn(2, |&byte| byte == b'\n').map(<[u8]>::to_vec);
            assignments.insert(parts.next()?, Assignment { value: parts.next() });
        }
        // Git says nothing when it refuses a repository. It lists the settings of a plain folder.
        (has_own_settings || self.git_dir.is_none()).then_some(Listing { assignments, is_from_git: true })
    }

    fn list_with_libgit2(&self) -> Listing {
        let repository = self.git_dir.as_ref().and_then(|git_dir| git2::Repository::open_bare(git_dir).ok());
        let all = repository.as_ref().map_or_else(git2::Config::open_default, git2::Repository::config).ok();
        // libgit2 does not look at this variable unless it takes the whole repository from the environment.
        let named = env::var_os("GIT_CONFIG_GLOBAL").and_then(|path| git2::Config::open(path.as_ref()).ok());
        let own = match (&repository, &self.git_dir) {
            (None, Some(git_dir)) => [git2::Config::open(&Repo::folders(git_dir)[1].join("config")).ok(), None],
            _ => [git2::ConfigLevel::Local, git2::ConfigLevel::Worktree]
                .map(|level| all.as_ref()?.open_level(level).ok()),
        };
        let mut assignments = BTreeMap::new();
        for config in [all, named].into_iter().chain(own).flatten() {
            let Ok(mut entries) = config.entries(None) else { continue };
            while let Some(Ok(entry)) = entries.next() {
                let value = entry.has_value().then(|| entry.value_bytes().to_vec());
                assignments.insert(entry.name_bytes().to_vec(), Assignment { value });
            }
        }
        Listing { assignments, is_from_git: false }
    }
}

/// A key as Git lists it: in lower case, but for its subsection.
fn canonical(key: &str) -> String {
    let (section, rest) = key.split_at(key.find('.').unwrap_or(0));
    let (subsection, name) = rest.split_at(rest.rfind('.').unwrap_or(0));
    format!("{}{subsection}{}", section.to_ascii_lowercase(), name.to_ascii_lowercase())
}

/// The path of `folder` through the links by which the user's shell came near it. `includeIf "gitdir:"` matches that too.
fn as_the_user_spells(folder: &Path) -> PathBuf {
    let shell_folder = PathBuf::from(env::var_os("PWD").unwrap_or_default());
    let spelled = shell_folder.ancestors().find_map(|above| {
        let way_down = folder.strip_prefix(above.canonicalize().ok()?).ok()?;
        Some(above.components().chain(way_down.components()).collect())
    });
    spelled.unwrap_or_else(|| folder.into())
}

/// Git skips the mark only at the start of a file, so it must go before texts are joined.
pub(super) fn without_byte_order_mark(text: Vec<u8>) -> Vec<u8> {
    text.strip_prefix(b"\xef\xbb\xbf").map(<[u8]>::to_vec).unwrap_or(text)
}

impl Repo {
    pub(crate) fn settings(&self) -> &Settings {
        &self.settings
    }

    /// Takes settings that were read before, so that they are not read again.
    pub(crate) fn with_settings(mut self, settings: &Settings) -> Self {
        self.settings = settings.clone();
        self
    }

    pub(crate) fn setting(&self, key: &str) -> Option<String> {
        self.settings.text(key)
    }

    /// The folder in which Git looks for hooks.
    pub(crate) fn hooks(&self) -> PathBuf {
        match self.settings().path("core.hooksPath") {
            Some(path) => self.work_dir.join(path),
            None => self.common_dir().join("hooks"),
        }
    }

    /// The committer's name and address.
    pub(super) fn user(&self) -> (String, String) {
        self.settings.person(Role::Committer)
    }

    /// `Name <address>`, for reflogs.
    pub(crate) fn identity(&self) -> String {
        let (name, email) = self.user();
        format!("{name} <{email}>")
    }

    /// See [`Settings::outer_attributes`].
    pub(crate) fn outer_attributes(&self) -> [Vec<u8>; 2] {
        self.settings.outer_attributes()
    }
}
