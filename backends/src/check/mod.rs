//! Telling a right answer from a wrong one, on any target whose arrays can be brought to the host.

mod answer;
mod arrays;
mod cell;
mod expected;
mod reference;
mod rounding;
#[cfg(test)]
mod tests;
mod trust;

pub use answer::Answer;
pub use arrays::Arrays;
pub use reference::Reference;
pub use rounding::Rounding;
pub use trust::Trust;
