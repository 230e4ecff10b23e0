//! The macros that declare stored types together with their conversions.

/// Declares types that are read and written, each as `struct Name for Live { … }` or `enum Name for Live { … }`.
///
/// Every field ends with a comma. The fields of a tuple variant are given names, as in `File(id: Digest)`. A struct may
/// begin with `[name: Type = value]`, a field that the live type lacks.
macro_rules! current_types {
    ($($(#[$meta:meta])* $kind:ident $name:ident for $live:ty { $($body:tt)* })*) => {$(
        $crate::tree::stored::stored_type!(load $kind [#[derive(serde::Serialize)] $(#[$meta])*] $name $live { $($body)* });
        $crate::tree::stored::stored_type!(save $kind $name $live { $($body)* });
    )*};
}

/// Declares types that are only read. A struct may end with `..value`, which fills the live fields that it lacks.
macro_rules! older_types {
    ($($(#[$meta:meta])* $kind:ident $name:ident for $live:ty { $($body:tt)* })*) => {$(
        $crate::tree::stored::stored_type!(load $kind [$(#[$meta])*] $name $live { $($body)* });
    )*};
}

/// For the two macros above: `load` declares one type and reads it, and `save` writes it.
macro_rules! stored_type {
    (load struct [$($attributes:tt)*] $name:ident $live:ty {
        $([$own:ident: $own_type:ty = $value:expr])?
        $($(#[$meta:meta])* $field:ident: $type:ty,)*
        $(..$rest:expr)?
    }) => {
        #[derive(serde::Deserialize)]
        $($attributes)*
        pub(crate) struct $name {
            $($own: $own_type,)?
            $($(#[$meta])* $field: $type,)*
        }

        impl $crate::tree::stored::Load<$live> for $name {
            // The rest is empty until the live type gains a field.
            #[allow(clippy::needless_update)]
            fn load(self) -> Option<$live> {
                type Live = $live;
                Some(Live { $($field: $crate::tree::stored::Load::load(self.$field)?,)* $(..$rest)? })
            }
        }
    };
    (save struct $name:ident $live:ty {
        $([$own:ident: $own_type:ty = $value:expr])?
        $($(#[$meta:meta])* $field:ident: $type:ty,)*
    }) => {
        impl $crate::tree::stored::Save<$live> for $name {
            fn save(live: &$live) -> Self {
                Self { $($own: $value,)? $($field: $crate::tree::stored::Save::save(&live.$field),)* }
            }
        }
    };
    (load enum [$($attributes:tt)*] $name:ident $live:ty {
        $($(#[$meta:meta])* $variant:ident $(($($item:ident: $item_type:ty),*))? $({$($field:ident: $type:ty),*})?,)*
    }) => {
        #[derive(serde::Deserialize)]
        $($attributes)*
        pub(crate) enum $name {
            $($(#[$meta])* $variant $(($($item_type),*))? $({$($field: $type),*})?,)*
        }

        impl $crate::tree::stored::Load<$live> for $name {
            fn load(self) -> Option<$live> {
                type Live = $live;
                Some(match self {$(
                    Self::$variant $(($($item),*))? $({$($field),*})? => Live::$variant
                        $(($($crate::tree::stored::Load::load($item)?),*))?
                        $({$($field: $crate::tree::stored::Load::load($field)?),*})?,
                )*})
            }
        }
    };
    (save enum $name:ident $live:ty {
        $($(#[$meta:meta])* $variant:ident $(($($item:ident: $item_type:ty),*))? $({$($field:ident: $type:ty),*})?,)*
    }) => {
        impl $crate::tree::stored::Save<$live> for $name {
            fn save(live: &$live) -> Self {
                type Live = $live;
                match live {$(
                    Live::$variant $(($($item),*))? $({$($field),*})? => Self::$variant
                        $(($($crate::tree::stored::Save::save($item)),*))?
                        $({$($field: $crate::tree::stored::Save::save($field)),*})?,
                )*}
            }
        }
    };
}

/// Gives both conversions for live types that are stored in another shape.
macro_rules! stored_as {
    ($($live:ty as $stored:ty { save: |$from:ident| $save:expr, load: |$back:ident| $load:expr, })*) => {$(
        impl $crate::tree::stored::Save<$live> for $stored {
            fn save($from: &$live) -> Self {
                $save
            }
        }

        impl $crate::tree::stored::Load<$live> for $stored {
            fn load(self) -> Option<$live> {
                let $back = self;
                $load
            }
        }
    )*};
}

/// Names types that are stored as they are. Only plain data and the public JSON types, which are frozen, may be.
macro_rules! stored_unchanged {
    ($($type:ty),*) => {$(
        $crate::tree::stored::stored_as! {
            $type as $type {
                save: |value| Clone::clone(value),
                load: |value| Some(value),
            }
        }
    )*};
}

pub(crate) use {current_types, older_types, stored_as, stored_type, stored_unchanged};
