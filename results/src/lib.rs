//! The SQLite store of trials.
//!
//! Internal to `tune`, with no promise of stability. Knows no backend or strategy.

mod error;
pub mod exchange;
mod history;
pub mod key;
mod lineage;
mod merge;
mod migrations;
mod open;
mod read;
mod records;
mod write;

pub use error::Error;
pub use history::{Glimpse, RunSummary};
pub use lineage::Bequest;
pub use merge::Merged;
pub use open::Store;
pub use read::{Filter, Overview};
pub use records::{
    Attempt, Coverage, Evidence, Facts, Final, Object, Placing, ResultKey, Run, RunId, SettingId,
    Status, Trial, TrialId,
};
