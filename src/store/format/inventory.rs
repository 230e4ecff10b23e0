//! `inventory`: what a default local sandbox held when it had just been filled.

use crate::store::codec::Framed;
use crate::store::spares::InventoryFile;
use crate::tree::stored::decode;

impl Framed for InventoryFile {
    const NAME: &'static [u8; 6] = b"CBINVT";
    const VERSION: u16 = 2;
    type Current = v2::InventoryFile;

    fn decode(version: u16, body: &[u8]) -> Option<Self> {
        match version {
            2 => decode::<v2::InventoryFile, _>(body),
            _ => None,
        }
    }
}

mod v2 {
    use crate::store::spares;
    use crate::tree::stored::{Bytes, current_types};

    current_types! {
        struct InventoryFile for spares::InventoryFile {
            conditions: Bytes,
            filled_at: u64,
            manifest: Bytes,
        }
    }
}
