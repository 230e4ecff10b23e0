//! `repositories`, in an exported run: what the run has in each repository of its workspace.

use crate::store::codec::Framed;
use crate::store::transfer::CarriedRepos;
use crate::tree::stored::decode;

impl Framed for CarriedRepos {
    const NAME: &'static [u8; 6] = b"CBREPO";
    const VERSION: u16 = 2;
    type Current = v2::CarriedRepos;

    fn decode(version: u16, body: &[u8]) -> Option<Self> {
        if version == 2 { decode::<v2::CarriedRepos, _>(body) } else { None }
    }
}

mod v2 {
    use crate::store::transfer;
    use crate::tree::stored::v2::{Digest, ObjectFormat};
    use crate::tree::stored::{Bytes, Pairs, current_types};

    current_types! {
        struct CarriedRepos for transfer::CarriedRepos {
            repos: Vec<CarriedRepo>,
        }
        struct CarriedRepo for transfer::CarriedRepo {
            path: Bytes,
            format: ObjectFormat,
            kept: Pairs<String, Digest>,
            pins: Vec<Digest>,
            checked_out: Vec<Digest>,
            tips: Vec<Digest>,
        }
    }
}
