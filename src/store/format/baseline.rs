//! `baseline-N`: a baseline, but for its manifest. The three files of notes are made of the same parts.

use crate::store::baseline::BaselineFile;
use crate::store::codec::Framed;
use crate::store::{ReviseNotes, ScopeNotes, SentNotes};
use crate::tree::stored::decode;

impl Framed for BaselineFile {
    const NAME: &'static [u8; 6] = b"CBBASE";
    const VERSION: u16 = 2;
    type Current = v2::BaselineFile;

    fn decode(version: u16, body: &[u8]) -> Option<Self> {
        match version {
            1 => decode::<v1::BaselineFile, _>(body),
            2 => decode::<v2::BaselineFile, _>(body),
            _ => None,
        }
    }
}

impl Framed for SentNotes {
    const NAME: &'static [u8; 6] = b"CBSENT";
    const VERSION: u16 = 2;
    type Current = v2::SentNotes;

    fn decode(version: u16, body: &[u8]) -> Option<Self> {
        if version == 2 { decode::<v2::SentNotes, _>(body) } else { None }
    }
}

impl Framed for ScopeNotes {
    const NAME: &'static [u8; 6] = b"CBSCOP";
    const VERSION: u16 = 2;
    type Current = v2::ScopeNotes;

    fn decode(version: u16, body: &[u8]) -> Option<Self> {
        if version == 2 { decode::<v2::ScopeNotes, _>(body) } else { None }
    }
}

impl Framed for ReviseNotes {
    const NAME: &'static [u8; 6] = b"CBREVI";
    const VERSION: u16 = 2;
    type Current = v2::ReviseNotes;

    fn decode(version: u16, body: &[u8]) -> Option<Self> {
        if version == 2 { decode::<v2::ReviseNotes, _>(body) } else { None }
    }
}

mod v2 {
    use crate::store::format::shared::v2::{Listing, RepoState, Volume};
    use crate::tree::stored::v2::{Digest, Entry};
    use crate::tree::stored::{Bytes, Pairs, current_types};
    use crate::{git, scan, store, tree};

    current_types! {
        struct BaselineFile for store::baseline::BaselineFile {
            manifest: u64,
            overlay: Pairs<Bytes, Option<Record>>,
            details: Details,
        }
        struct SentNotes for store::SentNotes {
            baseline: Option<u64>,
            paths: Pairs<Bytes, Vec<Entry>>,
            repos: Pairs<Bytes, Vec<RepoBaseline>>,
        }
        struct ScopeNotes for store::ScopeNotes {
            former_rules: Vec<RuleTexts>,
            introduced: Vec<Bytes>,
            held: Pairs<Bytes, Entry>,
            last_rules: RuleTexts,
        }
        struct Record for tree::Record {
            entry: Entry,
            sandbox: u64,
            host: u64,
        }
        struct Details for store::BaselineDetails {
            rules: RuleTexts,
            newer_rules: Pairs<Bytes, Bytes>,
            repos: Pairs<Bytes, RepoBaseline>,
            foreign: Pairs<Bytes, Foreign>,
            private: Vec<Bytes>,
            contested: Vec<Bytes>,
            listing: Option<Listing>,
            epoch: u64,
            volume: Volume,
            turns: Turns,
            handback: Handback,
            copied_in: Vec<Bytes>,
        }
        struct Handback for store::Handback {
            marked: Vec<Bytes>,
            unmarked: Pairs<Bytes, UnmarkedConflict>,
            merges: Pairs<Bytes, OpenMerge>,
        }
        struct UnmarkedConflict for store::UnmarkedConflict {
            base: Option<Entry>,
            sandbox: Entry,
        }
        struct OpenMerge for store::OpenMerge {
            base: Option<Digest>,
            host: Digest,
            earlier: Pairs<Bytes, Option<Entry>>,
        }
        struct ReviseNotes for store::ReviseNotes {
            paths: Pairs<Bytes, ReplacedPath>,
            repos: Pairs<Bytes, ReplacedRepo>,
        }
        struct ReplacedPath for store::ReplacedPath {
            before: Option<Entry>,
            sent: Vec<Entry>,
        }
        struct ReplacedRepo for store::ReplacedRepo {
            before: RepoState,
            sent: Vec<Digest>,
        }
        struct Turns for store::Turns {
            filled: Option<Earlier>,
            in_working_files: Option<Earlier>,
            borrowed_name: Option<String>,
            on_branches: Vec<OnBranch>,
        }
        struct Earlier for store::Earlier {
            files: Pairs<Bytes, Option<Entry>>,
            state: RepoState,
        }
        struct OnBranch for store::OnBranch {
            branch: String,
            landed: Digest,
            sandbox_tip: Option<Digest>,
            work: Digest,
        }
        struct RuleTexts for scan::RuleTexts {
            outer: Pairs<Bytes, Vec<Outer>>,
            files: Pairs<Bytes, Bytes>,
            caches: Vec<Bytes>,
            exclude: Vec<String>,
            include: Vec<String>,
            unignore: Vec<String>,
            case: Case,
        }
        struct Outer for scan::Outer {
            way_down: Bytes,
            text: Bytes,
        }
        enum Case for scan::Case {
            Exact,
            Folded,
        }
        struct RepoBaseline for git::RepoBaseline {
            state: RepoState,
            staged: Pairs<Bytes, Option<Entry>>,
            unmerged_base: Option<Digest>,
            arrival: Arrival,
            is_seeded: bool,
            operation: Option<Digest>,
            filters: FilterTexts,
            settings: Pairs<String, Digest>,
            tracking: Vec<String>,
            followed_blobs: Vec<Digest>,
        }
        struct FilterTexts for scan::FilterTexts {
            drivers: Vec<String>,
            global: Bytes,
            folders: Pairs<Bytes, Bytes>,
            info: Bytes,
            case: Case,
        }
        enum Arrival for git::Arrival {
            Whole,
            Squashed,
            KeptAside,
            Rewritten,
        }
        enum Foreign for store::Foreign {
            File(stamp: u64),
            Folder,
            Unopened,
        }
    }
}

/// Released, and so never changed.
mod v1 {
    use crate::store::format::shared::v1::{Listing, RepoState};
    use crate::tree::stored::v1::{Digest, Entry};
    use crate::tree::stored::{Bytes, Load, Pairs, older_types};
    use crate::{git, scan, store, tree};

    older_types! {
        struct BaselineFile for store::baseline::BaselineFile {
            manifest: u64,
            overlay: Pairs<Bytes, Option<Record>>,
            details: Details,
        }
        struct Record for tree::Record {
            entry: Entry,
            sandbox: u64,
            host: u64,
        }
        struct Details for store::BaselineDetails {
            rules: RuleTexts,
            newer_rules: Pairs<Bytes, Bytes>,
            repos: Pairs<Bytes, RepoBaseline>,
            foreign: Pairs<Bytes, Foreign>,
            private: Vec<Bytes>,
            contested: Vec<Bytes>,
            listing: Option<Listing>,
            epoch: u64,
            ..Default::default()
        }
        struct RuleTexts for scan::RuleTexts {
            outer: Pairs<Bytes, Vec<Outer>>,
            files: Pairs<Bytes, Bytes>,
            caches: Vec<Bytes>,
            exclude: Vec<String>,
            include: Vec<String>,
            case: Case,
            ..Default::default()
        }
        struct Outer for scan::Outer {
            way_down: Bytes,
            text: Bytes,
        }
        enum Case for scan::Case {
            Exact,
            Folded,
        }
        struct RepoBaseline for git::RepoBaseline {
            state: RepoState,
            staged: Pairs<Bytes, Option<Entry>>,
            unmerged_base: Option<Digest>,
            arrival: Arrival,
            is_seeded: bool,
            ..Default::default()
        }
        enum Arrival for git::Arrival {
            Whole,
            Squashed,
            KeptAside,
        }
    }

    /// A file's stamp, or one of the two numbers that no file has.
    #[derive(serde::Deserialize)]
    struct Foreign(u64);

    impl Load<store::Foreign> for Foreign {
        fn load(self) -> Option<store::Foreign> {
            match self.0 {
                0 => Some(store::Foreign::Unopened),
                1 => Some(store::Foreign::Folder),
                stamp => stamp.load().map(store::Foreign::File),
            }
        }
    }
}
