//! The stored types that baselines and results both hold.

use crate::git::RefName;
use crate::tree::stored::stored_as;

stored_as! {
    RefName as String {
        save: |name| name.to_string(),
        load: |name| RefName::new(name.as_bytes()),
    }
}

pub(super) mod v2 {
    use crate::tree::stored::v2::{Digest, Stat};
    use crate::tree::stored::{Bytes, Pairs, current_types};
    use crate::{git, store};

    current_types! {
        struct Volume for store::Volume {
            boot: String,
            mount: String,
            modes: Modes,
        }
        enum Modes for store::Modes {
            Kept,
            Fixed,
        }
        struct Head for git::Head {
            branch: Option<String>,
            commit: Option<Digest>,
        }
        struct RepoState for git::RepoState {
            head: Head,
            refs: Pairs<String, Digest>,
            shallow: Vec<Digest>,
            is_mid_operation: bool,
            worktrees: Vec<Bytes>,
        }
        struct Listing for store::Listing {
            name: String,
            differences: Pairs<Bytes, Option<Stat>>,
            #[serde(default)]
            folders: String,
        }
    }
}

/// Released, and so never changed.
pub(super) mod v1 {
    use crate::tree::stored::v1::{Digest, Stat};
    use crate::tree::stored::{Bytes, Pairs, older_types};
    use crate::{git, store};

    older_types! {
        struct Head for git::Head {
            branch: Option<String>,
            commit: Option<Digest>,
            ..Default::default()
        }
        struct RepoState for git::RepoState {
            head: Head,
            refs: Pairs<String, Digest>,
            shallow: Vec<Digest>,
            ..Default::default()
        }
        struct Listing for store::Listing {
            name: String,
            differences: Pairs<Bytes, Option<Stat>>,
            ..Default::default()
        }
    }
}
