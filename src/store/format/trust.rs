//! `trust/HASH`: the settings that are trusted in one workspace.

use crate::store::codec::Framed;
use crate::store::trust::Trust;
use crate::tree::stored::decode;

impl Framed for Trust {
    const NAME: &'static [u8; 6] = b"CBTRST";
    const VERSION: u16 = 2;
    type Current = v2::Trust;

    fn decode(version: u16, body: &[u8]) -> Option<Self> {
        if version == 2 { decode::<v2::Trust, _>(body) } else { None }
    }
}

mod v2 {
    use crate::store::trust;
    use crate::tree::stored::{Pairs, current_types};

    current_types! {
        struct Trust for trust::Trust {
            files: Pairs<String, TrustedFile>,
        }
        struct TrustedFile for trust::TrustedFile {
            hash: [u8; 32],
            text: String,
        }
    }
}
