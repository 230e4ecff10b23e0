//! `rescued/ID/list`: the host's work that the restores of a run removed.

use crate::store::codec::Framed;
use crate::store::rescued::RescueList;
use crate::tree::stored::decode;

impl Framed for RescueList {
    const NAME: &'static [u8; 6] = b"CBRESC";
    const VERSION: u16 = 2;
    type Current = v2::RescueList;

    fn decode(version: u16, body: &[u8]) -> Option<Self> {
        match version {
            2 => decode::<v2::RescueList, _>(body),
            _ => None,
        }
    }
}

mod v2 {
    use crate::store::rescued;
    use crate::tree::stored::v2::{Digest, Entry};
    use crate::tree::stored::{Bytes, current_types};

    current_types! {
        struct RescueList for rescued::RescueList {
            batches: Vec<Batch>,
        }
        struct Batch for rescued::Batch {
            name: String,
            workspace: Bytes,
            at: u64,
            run_dropped_at: Option<u64>,
            files: Vec<RescuedFile>,
            commits: Vec<RescuedCommits>,
        }
        struct RescuedFile for rescued::RescuedFile {
            path: Bytes,
            entry: Entry,
            size: u64,
            permissions: u32,
        }
        struct RescuedCommits for rescued::RescuedCommits {
            repository: Bytes,
            name: String,
            tip: Digest,
            count: u64,
        }
    }
}
