//! The versions of the rules behind a trial. Both are in every result's key.

/// Raise it when some candidate could get another verdict. Stored verdicts are then judged again.
pub const CHECK: u32 = 2;
/// Raise it when old and new times of the same code could not be compared. Stored trials are then run again.
pub const TIMING: u32 = 1;
