//! The stored forms of a journal and of a transaction.

use xxhash_rust::xxh3::xxh3_64;

use super::journal::{Journal, Slot};
use crate::error::{Error, Reason, Result};
use crate::tree::stored::{self, stored_as};

const MAGIC: &[u8; 6] = b"CBJRNL";
const VERSION: &[u8; 2] = b"02";

impl Journal {
    /// Magic, version, checksum, body.
    pub(super) fn encode(&self) -> Result<Vec<u8>> {
        let body = stored::encode::<v2::Journal, _>(self)
            .map_err(|error| Error::new(Reason::Io, format!("cannot encode the journal: {error}")))?;
        Ok([&MAGIC[..], VERSION, &xxh3_64(&body).to_le_bytes(), &body].concat())
    }

    pub(crate) fn decode(bytes: &[u8]) -> Result<Self> {
        let damaged = || Error::new(Reason::DamagedRecord, "the journal is damaged");
        let (version, rest) = bytes.strip_prefix(MAGIC).and_then(<[u8]>::split_first_chunk).ok_or_else(damaged)?;
        if version > VERSION {
            return Err(Error::new(Reason::NewerRecord, "the journal comes from a newer version of Copyback"));
        }
        let (sum, body) = rest.split_first_chunk().ok_or_else(damaged)?;
        // A fuzzer cannot guess the checksum, and must reach the code behind it.
        if !cfg!(fuzzing) && u64::from_le_bytes(*sum) != xxh3_64(body) {
            return Err(damaged());
        }
        let journal = match version {
            b"01" => stored::decode::<v1::Journal, _>(body),
            b"02" => stored::decode::<v2::Journal, _>(body),
            _ => None,
        };
        journal.filter(Self::is_confined).ok_or_else(damaged)
    }
}

stored_as! {
    Slot as u64 {
        save: |slot| slot.0 as u64,
        load: |number| number.try_into().ok().map(Slot),
    }
}

pub(crate) mod v2 {
    use crate::apply::{journal, transaction};
    use crate::git;
    use crate::tree::stored::v2::{Change, Digest, Entry};
    use crate::tree::stored::{Bytes, current_types};

    current_types! {
        struct Transaction for transaction::Transaction {
            run: String,
            id: String,
            changes: Vec<Change>,
            repos: Vec<RepoEdit>,
        }
        struct RepoEdit for transaction::RepoEdit {
            work_dir: Bytes,
            git_dir: Bytes,
            common_dir: Bytes,
            identity: String,
            new_reflogs: NewReflogs,
            refs: Vec<RefEdit>,
            index: Vec<Change>,
            unmerged: Vec<StagesEdit>,
            merge_files: Vec<MergeFileEdit>,
        }
        struct StagesEdit for transaction::StagesEdit {
            path: Bytes,
            old: Stages,
            new: Stages,
        }
        struct Stages for git::index::Stages {
            merged: Option<Entry>,
            base: Option<Entry>,
            host: Option<Entry>,
            sandbox: Option<Entry>,
        }
        struct MergeFileEdit for transaction::MergeFileEdit {
            file: MergeFile,
            old: Option<Bytes>,
            new: Option<Bytes>,
        }
        enum MergeFile for transaction::MergeFile {
            Head,
            Message,
            Mode,
        }
        enum NewReflogs for git::NewReflogs {
            Never,
            Usual,
            Always,
        }
        struct RefEdit for transaction::RefEdit {
            name: Bytes,
            old: Option<RefTarget>,
            new: Option<RefTarget>,
            message: String,
        }
        enum RefTarget for transaction::RefTarget {
            Commit(id: Digest),
            Branch(name: Bytes),
        }
        struct Journal for journal::Journal {
            run: String,
            id: String,
            home: String,
            keep_in: Bytes,
            steps: Vec<FileStep>,
            repos: Vec<RepoRecord>,
        }
        struct FileStep for journal::FileStep {
            slot: u64,
            path: Bytes,
            action: FileAction,
        }
        enum FileAction for journal::FileAction {
            Remove { old: Entry },
            RemoveDir(permissions: Permissions),
            MakeDir,
            Create { new: Entry },
            Replace { old: Entry, new: Entry },
        }
        struct Permissions for journal::Permissions {
            mode: u32,
            user: u32,
            group: u32,
        }
        struct RepoRecord for journal::RepoRecord {
            edit: RepoEdit,
            logs: Vec<LogLine>,
        }
        struct LogLine for journal::LogLine {
            name: Bytes,
            line: Bytes,
        }
    }
}

/// Released, and so never changed.
pub(crate) mod v1 {
    use crate::apply::{journal, transaction};
    use crate::tree::stored::v1::{Change, Digest, Entry};
    use crate::tree::stored::{Bytes, older_types};

    older_types! {
        struct Transaction for transaction::Transaction {
            run: String,
            id: String,
            changes: Vec<Change>,
            repos: Vec<RepoEdit>,
            ..Default::default()
        }
        struct RepoEdit for transaction::RepoEdit {
            work_dir: Bytes,
            git_dir: Bytes,
            common_dir: Bytes,
            identity: String,
            refs: Vec<RefEdit>,
            index: Vec<Change>,
            ..Default::default()
        }
        struct RefEdit for transaction::RefEdit {
            name: Bytes,
            old: Option<RefTarget>,
            new: Option<RefTarget>,
            message: String,
        }
        enum RefTarget for transaction::RefTarget {
            Commit(id: Digest),
            Branch(name: Bytes),
        }
        struct Journal for journal::Journal {
            run: String,
            id: String,
            home: String,
            keep_in: Bytes,
            steps: Vec<FileStep>,
            repos: Vec<RepoRecord>,
            ..Default::default()
        }
        struct FileStep for journal::FileStep {
            slot: u64,
            path: Bytes,
            action: FileAction,
        }
        enum FileAction for journal::FileAction {
            Remove { old: Entry },
            RemoveDir(permissions: Permissions),
            MakeDir,
            Create { new: Entry },
            Replace { old: Entry, new: Entry },
        }
        struct Permissions for journal::Permissions {
            mode: u32,
            user: u32,
            group: u32,
        }
        struct RepoRecord for journal::RepoRecord {
            edit: RepoEdit,
            logs: Vec<LogLine>,
        }
        struct LogLine for journal::LogLine {
            name: Bytes,
            line: Bytes,
        }
    }
}
