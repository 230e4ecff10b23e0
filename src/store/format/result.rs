//! `result-NAME/result`: a saved export, but for its content.

use crate::store::Saved;
use crate::store::codec::Framed;
use crate::tree::stored::decode;

impl Framed for Saved {
    const NAME: &'static [u8; 6] = b"CBRSLT";
    const VERSION: u16 = 2;
    type Current = v2::Saved;

    fn decode(version: u16, body: &[u8]) -> Option<Self> {
        match version {
            1 => decode::<v1::Saved, _>(body),
            2 => decode::<v2::Saved, _>(body),
            _ => None,
        }
    }
}

mod v2 {
    use crate::store::format::shared::v2::{Listing, RepoState, Volume};
    use crate::tree::stored::v2::{Change, Digest, Entry, ObjectFormat};
    use crate::tree::stored::{Bytes, Pairs, current_types};
    use crate::{git, store};

    current_types! {
        struct Saved for store::Saved {
            proof: Proof,
            changes: Vec<Change>,
            stamps: Pairs<Bytes, u64>,
            left_out: Pairs<Bytes, String>,
            repos: Vec<RepoResult>,
            rule_files: Pairs<Bytes, Bytes>,
            listing: Option<Listing>,
            epoch: u64,
            volume: Volume,
            listed_at: crate::tree::stored::v2::Time,
            missing_copies: Vec<Bytes>,
        }
        enum Proof for store::Proof {
            Proved,
            Unproved,
            Damaged,
        }
        struct RepoResult for store::RepoResult {
            path: Bytes,
            state: RepoState,
            format: ObjectFormat,
            has_reftable: bool,
            sparse: Option<SparseSetup>,
            objects: Option<String>,
            inspection: Inspection,
            lfs: Pairs<Pointer, Digest>,
            restaged: Pairs<Bytes, Option<Entry>>,
            followed_blobs: Vec<Digest>,
        }
        struct SparseSetup for git::index::SparseSetup {
            patterns: Bytes,
            is_cone: bool,
        }
        struct Inspection for git::Inspection {
            commits: Vec<Digest>,
            prerequisites: Vec<Digest>,
            cut: Vec<Digest>,
            lfs: Vec<Pointer>,
        }
        struct Pointer for git::lfs::Pointer {
            hash: [u8; 32],
            size: u64,
        }
    }
}

/// Released, and so never changed.
mod v1 {
    use crate::store::format::shared::v1::{Listing, RepoState};
    use crate::tree::stored::v1::{Change, Digest};
    use crate::tree::stored::{Bytes, Pairs, older_types};
    use crate::{git, store};

    older_types! {
        struct Saved for store::Saved {
            proof: Proof,
            changes: Vec<Change>,
            stamps: Pairs<Bytes, u64>,
            left_out: Pairs<Bytes, String>,
            repos: Vec<RepoResult>,
            rule_files: Pairs<Bytes, Bytes>,
            listing: Option<Listing>,
            epoch: u64,
            ..Default::default()
        }
        enum Proof for store::Proof {
            Proved,
            Unproved,
        }
        struct RepoResult for store::RepoResult {
            path: Bytes,
            state: RepoState,
            objects: Option<String>,
            inspection: Inspection,
            lfs: Pairs<Pointer, Digest>,
            ..Default::default()
        }
        struct Inspection for git::Inspection {
            commits: Vec<Digest>,
            prerequisites: Vec<Digest>,
            cut: Vec<Digest>,
            lfs: Vec<Pointer>,
            ..Default::default()
        }
        struct Pointer for git::lfs::Pointer {
            hash: [u8; 32],
            size: u64,
        }
    }
}
