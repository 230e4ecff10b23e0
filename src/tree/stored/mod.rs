//! What every stored format is built from: conversions between stored and live types, and the types that formats share.
//!
//! A stored type is plain data. Its fields and variants have the names of the live type's, from which the macros here
//! derive the conversions. A live field that the current version lacks is a compile error, so none is lost unnoticed.

mod declare;
pub(crate) mod v1;
pub(crate) mod v2;

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::PathBuf;

use serde::Serialize;
use serde::de::DeserializeOwned;
pub(crate) use serde_bytes::ByteBuf as Bytes;

use super::{RelPath, SkipReason, Stamp};
pub(crate) use declare::{current_types, older_types, stored_as, stored_type, stored_unchanged};

/// A stored type that can become the live type `L`.
pub(crate) trait Load<L> {
    /// Gives `None` if the stored value is not a valid `L`.
    fn load(self) -> Option<L>;
}

/// A stored type of the current version, which can be made from the live type `L`.
pub(crate) trait Save<L> {
    fn save(live: &L) -> Self;
}

/// Writes `live` in postcard, as the stored type `S`.
pub(crate) fn encode<S: Save<L> + Serialize, L>(live: &L) -> postcard::Result<Vec<u8>> {
    postcard::to_stdvec(&S::save(live))
}

/// Reads the whole of `body` in postcard, as the stored type `S`.
pub(crate) fn decode<S: Load<L> + DeserializeOwned, L>(body: &[u8]) -> Option<L> {
    match postcard::take_from_bytes::<S>(body) {
        Ok((stored, [])) => stored.load(),
        _ => None,
    }
}

stored_unchanged!(bool, u32, u64, i64, String, [u8; 20], [u8; 32], std::time::Duration);

stored_as! {
    Vec<u8> as Bytes {
        save: |bytes| Bytes::from(bytes.clone()),
        load: |bytes| Some(bytes.into_vec()),
    }
    RelPath as Bytes {
        save: |path| Bytes::from(path.as_bytes()),
        load: |bytes| RelPath::new(bytes.into_vec()).ok(),
    }
    PathBuf as Bytes {
        save: |path| Bytes::from(path.as_os_str().as_bytes()),
        load: |bytes| Some(OsString::from_vec(bytes.into_vec()).into()),
    }
    Stamp as u64 {
        save: |stamp| stamp.0,
        load: |number| Some(Stamp(number)),
    }
    // A reason is stored by name, so that new ones do not renumber the old.
    SkipReason as String {
        save: |reason| reason.to_string(),
        load: |name| crate::names::variant(&name),
    }
}

impl<S: Load<L>, L> Load<Option<L>> for Option<S> {
    fn load(self) -> Option<Option<L>> {
        match self {
            Some(stored) => stored.load().map(Some),
            None => Some(None),
        }
    }
}

impl<S: Save<L>, L> Save<Option<L>> for Option<S> {
    fn save(live: &Option<L>) -> Self {
        live.as_ref().map(S::save)
    }
}

impl<A: Load<K>, B: Load<V>, K, V> Load<(K, V)> for (A, B) {
    fn load(self) -> Option<(K, V)> {
        Some((self.0.load()?, self.1.load()?))
    }
}

impl<A: Save<K>, B: Save<V>, K, V> Save<(K, V)> for (A, B) {
    fn save(live: &(K, V)) -> Self {
        (A::save(&live.0), B::save(&live.1))
    }
}

impl<S: Load<L>, L> Load<Vec<L>> for Vec<S> {
    fn load(self) -> Option<Vec<L>> {
        self.into_iter().map(S::load).collect()
    }
}

impl<S: Save<L>, L> Save<Vec<L>> for Vec<S> {
    fn save(live: &Vec<L>) -> Self {
        live.iter().map(S::save).collect()
    }
}

impl<S: Load<L>, L: Ord> Load<BTreeSet<L>> for Vec<S> {
    fn load(self) -> Option<BTreeSet<L>> {
        self.into_iter().map(S::load).collect()
    }
}

impl<S: Save<L>, L> Save<BTreeSet<L>> for Vec<S> {
    fn save(live: &BTreeSet<L>) -> Self {
        live.iter().map(S::save).collect()
    }
}

/// A map as a list of pairs, so that only the live tree is ever built.
pub(crate) type Pairs<K, V> = Vec<(K, V)>;

impl<A: Load<K>, B: Load<V>, K: Ord, V> Load<BTreeMap<K, V>> for Pairs<A, B> {
    fn load(self) -> Option<BTreeMap<K, V>> {
        self.into_iter().map(<(A, B) as Load<(K, V)>>::load).collect()
    }
}

impl<A: Save<K>, B: Save<V>, K, V> Save<BTreeMap<K, V>> for Pairs<A, B> {
    fn save(live: &BTreeMap<K, V>) -> Self {
        live.iter().map(|(key, value)| (A::save(key), B::save(value))).collect()
    }
}

impl<K: Ord, S: Load<L>, L> Load<BTreeMap<K, L>> for BTreeMap<K, S> {
    fn load(self) -> Option<BTreeMap<K, L>> {
        self.into_iter().map(|(key, value)| Some((key, value.load()?))).collect()
    }
}

impl<K: Ord + Clone, S: Save<L>, L> Save<BTreeMap<K, L>> for BTreeMap<K, S> {
    fn save(live: &BTreeMap<K, L>) -> Self {
        live.iter().map(|(key, value)| (key.clone(), S::save(value))).collect()
    }
}
