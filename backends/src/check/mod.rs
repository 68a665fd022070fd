//! Telling a right answer from a wrong one, on any target whose arrays can be brought to the host.
//!
//! `runtime/` has the same rules in C, for jobs and for the self-tests of exports.

mod allowance;
mod answer;
mod arrays;
mod cell;
mod data;
mod draft;
mod expected;
mod folder;
mod in_files;
mod opaque;
mod original;
mod plain_loops;
mod probes;
mod reference;
mod rounding;
mod self_test;
mod supplied;
#[cfg(test)]
mod tests;
mod trust;

#[cfg(test)]
pub use allowance::Allowance;
pub use answer::Answer;
pub use arrays::Arrays;
pub use data::DataSet;
pub use expected::Expected;
pub use folder::{Content, Folder};
pub use in_files::{PlainOnFiles, StoredAnswer};
pub use original::Original;
pub use plain_loops::PlainLoops;
pub use reference::{Plain, Reference, Run};
pub use self_test::{COMPARER, self_test};
pub use trust::Trust;
