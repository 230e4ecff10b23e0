//! `copyback.toml` and `trust`. A sandbox can edit that file, so it counts only as a person last vouched for it.

mod apply;
mod difference;
mod file;

use std::collections::BTreeMap;
use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::{Engine, StageOptions};
use crate::error::{Error, Reason, Result};
use crate::job::{blocking, workspace};
use crate::scan::RULE_FILE_SIZE;
use crate::store::Store;
use crate::store::trust::{Trust, TrustedFile, hash_of};
pub(super) use apply::{Completed, add_profile, complete, with_variables};
use file::{ConfigFile, fault_in, host_path};

const NAME: &str = "copyback.toml";
const SKIP_IT: &str = "pass --no-config";

/// What [`Engine::trust`] recorded.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Trusted {
    /// The workspace's path.
    pub workspace: String,
    /// `copyback.toml` and the files that it names. It is empty if that file is gone, and was forgotten.
    pub files: Vec<String>,
}

impl Engine {
    /// Vouches for the `copyback.toml` of `workspace` as it is now, and for the files that its `copy-in-from` names.
    ///
    /// It can run commands on this machine, so a person should have read it. If it is gone, it is forgotten.
    pub async fn trust(&self, workspace: impl AsRef<Path>) -> Result<Trusted> {
        let (store, workspace) = (self.store.clone(), workspace.as_ref().to_owned());
        blocking(move || trust(&store, &workspace::resolve(&workspace)?)).await
    }
}

fn trust(store: &Store, workspace: &Path) -> Result<Trusted> {
    let trusted = |files| Trusted { workspace: workspace.to_string_lossy().into(), files };
    let Some(text) = read_text(&workspace.join(NAME))? else {
        if store.forget_trust(workspace)? {
            return Ok(trusted(Vec::new()));
        }
        let message = format!("{} has no {NAME} to trust; write one there first", workspace.display());
        return Err(Error::new(Reason::BadOption, message));
    };
    let config = ConfigFile::parse(&text)?;
    let mut files = BTreeMap::from([(NAME.to_owned(), vouch_for(NAME, &text))]);
    for profile in config.choices() {
        let options = config.options(profile, workspace)?;
        options.check().map_err(|error| fault_in(profile, error))?;
        for list in &options.copy_in_files {
            let name = list.to_string_lossy();
            files.insert(name.to_string(), vouch_for(&name, &read_list(&host_path(list, workspace))?));
        }
    }
    let names = files.keys().cloned().collect();
    store.set_trust(workspace, &Trust { files })?;
    Ok(trusted(names))
}

fn vouch_for(name: &str, text: &str) -> TrustedFile {
    let shown = if name == NAME { difference::without_values(text) } else { text.into() };
    TrustedFile { hash: hash_of(text.as_bytes()), text: shown }
}

/// `None` if nothing was ever trusted in `workspace`, and no profile is wanted.
fn trusted_options(store: &Store, workspace: &Path, profile: Option<&str>) -> Result<Option<StageOptions>> {
    let Some(trust) = store.trust(workspace)? else {
        let Some(name) = profile else { return Ok(None) };
        let cause = format!("--profile {name} needs a trusted {NAME} in {}", workspace.display());
        return Err(Error::new(Reason::UntrustedConfig, format!("{cause}; read it, then run `copyback trust` there")));
    };
    // Each file is read once, so that what is used is what was checked.
    let mut texts = BTreeMap::new();
    for (name, trusted) in &trust.files {
        texts.insert(PathBuf::from(name), read_as_trusted(workspace, name, trusted)?);
    }
    let text_of = |name: &Path| texts.get(name).map_or("", String::as_str);
    let mut options = ConfigFile::parse(text_of(NAME.as_ref()))?.options(profile, workspace)?;
    let patterns: Vec<_> = options.copy_in_files.iter().flat_map(|list| patterns_in(text_of(list))).collect();
    options.scope.copy_in.splice(..0, patterns);
    Ok(Some(options))
}

fn read_as_trusted(workspace: &Path, name: &str, trusted: &TrustedFile) -> Result<String> {
    let path = host_path(name.as_ref(), workspace);
    let present = read_text(&path)?;
    let now = vouch_for(name, present.as_deref().unwrap_or_default());
    let what = match present {
        Some(text) if now.hash == trusted.hash => return Ok(text),
        Some(_) => "has changed",
        None => "has gone",
    };
    let message = format!(
        "{} {what} since it was trusted, perhaps by a sandbox's hand. If that is as you want it, run `copyback trust`; \
         to go on without the file, {SKIP_IT}.{}",
        path.display(),
        difference::between(&trusted.text, &now.text)
    );
    Err(Error::new(Reason::UntrustedConfig, message))
}

fn patterns_in(list: &str) -> Vec<String> {
    let lines = list.trim_start_matches('\u{feff}').split(['\r', '\n']);
    lines.filter(|line| !line.trim().is_empty() && !line.starts_with('#')).map(Into::into).collect()
}

fn read_list(path: &Path) -> Result<String> {
    let missing =
        || format!("--copy-in-from names {}, which does not exist; write it, or leave it out", path.display());
    read_text(path)?.ok_or_else(|| Error::new(Reason::BadOption, missing()))
}

/// `None` if there is no such file.
fn read_text(path: &Path) -> Result<Option<String>> {
    let unfit = |why: &str| Error::new(Reason::BadOption, format!("{} {why}", path.display()));
    let file = match std::fs::File::open(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        opened => opened.map_err(|error| unfit(&format!("cannot be opened: {error}")))?,
    };
    let mut bytes = Vec::new();
    file.take(RULE_FILE_SIZE + 1)
        .read_to_end(&mut bytes)
        .map_err(|error| unfit(&format!("cannot be read: {error}")))?;
    if bytes.len() as u64 > RULE_FILE_SIZE {
        return Err(unfit("is larger than 1 MiB, and so no list of settings; name the right file"));
    }
    let text = String::from_utf8(bytes).ok().filter(|text| !text.contains('\0'));
    text.map(Some).ok_or_else(|| unfit("is not UTF-8 text; save it as UTF-8"))
}
