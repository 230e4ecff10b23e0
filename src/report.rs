//! What a call tells its caller.

/// A run as it stands.
#[derive(Clone, Debug)]
pub struct Report;
