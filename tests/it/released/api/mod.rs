//! A program that names the whole released API with its exact types, so that any break fails to compile.

mod fields;
mod functions;
mod names;
mod traits;

use std::marker::PhantomData;
use std::panic::{RefUnwindSafe, UnwindSafe};

/// The traits that the compiler gives to plain data, and silently takes away when a field changes.
trait Plain: Send + Sync + Unpin + UnwindSafe + RefUnwindSafe + 'static {}

impl<T: Send + Sync + Unpin + UnwindSafe + RefUnwindSafe + 'static> Plain for T {}

/// Infers a value's type before anything could coerce the value.
fn type_of<T>(_: T) -> PhantomData<T> {
    PhantomData
}
