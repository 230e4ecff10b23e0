//! `apply-ID`: what `undo` needs to know of an apply.

use crate::store::Applied;
use crate::store::codec::Framed;
use crate::tree::stored::decode;

impl Framed for Applied {
    const NAME: &'static [u8; 6] = b"CBAPLY";
    const VERSION: u16 = 2;
    type Current = v2::Applied;

    fn decode(version: u16, body: &[u8]) -> Option<Self> {
        match version {
            1 => decode::<v1::Applied, _>(body),
            2 => decode::<v2::Applied, _>(body),
            _ => None,
        }
    }
}

mod v2 {
    use crate::apply::format::v2::Transaction;
    use crate::store;
    use crate::tree::stored::current_types;

    current_types! {
        struct Applied for store::Applied {
            transaction: Transaction,
        }
    }
}

/// Released, and so never changed.
mod v1 {
    use crate::apply::format::v1::Transaction;
    use crate::store;
    use crate::tree::stored::older_types;

    older_types! {
        struct Applied for store::Applied {
            transaction: Transaction,
            ..Default::default()
        }
    }
}
