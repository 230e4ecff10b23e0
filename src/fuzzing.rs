//! The parsers, opened to the fuzzer. Each must refuse its input or give something safe, and never panic.

use std::sync::Arc;

use crate::limits::Limits;
use crate::tree::{Manifest, RelPath, Snapshot};

/// Feeds `bytes` to the parser called `name`.
pub fn parse(name: &str, bytes: &[u8]) {
    match name {
        "listing" => {
            _ = crate::sandbox::listing::items(bytes, b'\n', &Limits::default(), |line| {
                let (path, _) = crate::sandbox::listing::parse_line(line)?;
                assert_eq!(RelPath::new(path.as_bytes()), Ok(path));
                Ok(())
            });
        }
        "bundle" => _ = crate::intake::bundle::read_header(&mut &*bytes, &Limits::default()),
        "journal" => _ = crate::apply::Journal::decode(bytes),
        "manifest" => {
            let Ok(manifest) = Manifest::from_bytes(bytes.into()) else { return };
            let tree = Snapshot { manifest: Arc::new(manifest), ..Snapshot::default() };
            for folder in tree.folders() {
                _ = (tree.get(&folder), tree.children(&folder));
            }
            assert_eq!(tree.compacted().iter().count(), tree.iter().count());
        }
        _ => unreachable!("FUZZ must be listing, bundle, journal or manifest"),
    }
}
