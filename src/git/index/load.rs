//! Reads a repository's index whole, in whichever shape Git keeps it.

use std::fs;
use std::io::ErrorKind;

use super::split::Shared;
use super::{Index, IndexError};
use crate::error::{Error, IoContext, Result};
use crate::git::Repo;
use crate::git::repo::unsupported;

impl Repo {
    pub(crate) fn index(&self) -> Result<Index> {
        let path = self.git_dir().join("index");
        match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Index::empty(self.object_format())),
            bytes => self.complete_index(bytes.doing("read", &path)?),
        }
    }

    /// Parses this repository's index file, along with the shared index or the trees that it rests on.
    fn complete_index(&self, bytes: Vec<u8>) -> Result<Index> {
        let format = self.object_format();
        let scan = |bytes| Index::scan(bytes, format).map_err(|error| self.unreadable(error));
        let mut index = scan(bytes)?;
        if let Some(id) = index.shared_id() {
            let path = self.git_dir().join(format!("sharedindex.{id}"));
            let shared = scan(fs::read(&path).doing("read", &path)?)?;
            index = scan(index.joined(&shared).map_err(|error| self.unreadable(error))?)?;
            index.shared = Some(Box::new(Shared { id, index: shared }));
        }
        match index.check_records() {
            Ok(()) => Ok(index),
            Err(IndexError::Sparse) => {
                Index::parse(self.expand(&mut index)?, format).map_err(|error| self.unreadable(error))
            }
            Err(error) => Err(self.unreadable(error)),
        }
    }

    fn unreadable(&self, error: IndexError) -> Error {
        unsupported(&self.work_dir, &format!("has an index that cannot be read ({error})"))
    }
}
