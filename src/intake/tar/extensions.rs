//! GNU long names and pax records: what they say about the member that follows.

use ::tar::EntryType;

use super::damaged;
use super::header::{decimal, until_nul};
use super::sparse::PaxSparse;
use crate::error::Result;

#[derive(Default)]
pub(super) struct Extensions {
    name: Override,
    link: Override,
    size: Option<u64>,
    sparse: PaxSparse,
}

/// Where a name came from. A later source in this list wins, whatever the order in the archive.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
enum ExtensionKind {
    #[default]
    Gnu,
    Pax,
    /// The other names of a sparse member are made up, for readers that cannot expand it.
    Sparse,
}

#[derive(Default)]
struct Override {
    source: ExtensionKind,
    value: Vec<u8>,
}

impl Override {
    fn set(&mut self, source: ExtensionKind, value: &[u8]) {
        if source >= self.source {
            *self = Self { source, value: value.to_vec() };
        }
    }

    /// An empty value takes back an earlier one.
    fn get(&self) -> Option<&[u8]> {
        (!self.value.is_empty()).then_some(&self.value)
    }
}

impl Extensions {
    /// Takes in the `data` of an extension header.
    pub(super) fn add(&mut self, kind: EntryType, mut data: &[u8]) -> Result<()> {
        match kind {
            EntryType::GNULongName => self.name.set(ExtensionKind::Gnu, until_nul(data)),
            EntryType::GNULongLink => self.link.set(ExtensionKind::Gnu, until_nul(data)),
            _ => {
                while !data.is_empty() {
                    let (key, value) = take_record(&mut data).ok_or_else(|| damaged("a pax record is malformed"))?;
                    self.add_record(key, value)?;
                }
            }
        }
        Ok(())
    }

    fn add_record(&mut self, key: &[u8], value: &[u8]) -> Result<()> {
        match key {
            b"path" => self.name.set(ExtensionKind::Pax, value),
            b"linkpath" => self.link.set(ExtensionKind::Pax, value),
            b"GNU.sparse.name" => self.name.set(ExtensionKind::Sparse, value),
            b"size" => self.size = (!value.is_empty()).then(|| decimal(value)).transpose()?,
            _ => return key.strip_prefix(b"GNU.sparse.").map_or(Ok(()), |key| self.sparse.add_record(key, value)),
        }
        Ok(())
    }

    pub(super) fn name(&self) -> Option<&[u8]> {
        self.name.get()
    }

    pub(super) fn link(&self) -> Option<&[u8]> {
        self.link.get()
    }

    /// The bytes that the archive stores for the member.
    pub(super) fn size(&self) -> Option<u64> {
        self.size
    }

    pub(super) fn into_sparse(self) -> PaxSparse {
        self.sparse
    }
}

/// Takes `LENGTH KEY=VALUE\n` off `data`. Only the length delimits it, since names and attributes may hold newlines.
fn take_record<'a>(data: &mut &'a [u8]) -> Option<(&'a [u8], &'a [u8])> {
    let space = memchr::memchr(b' ', data)?;
    let length = usize::try_from(decimal(&data[..space]).ok()?).ok()?;
    let pair = data.split_off(..length)?.strip_suffix(b"\n")?.get(space + 1..)?;
    let equals = memchr::memchr(b'=', pair)?;
    Some((&pair[..equals], &pair[equals + 1..]))
}
