//! Small twins of a problem, on which the evaluator is quick.

use super::document::Data;
use super::{Override, SpaceFile};
use crate::data::{Argument, Input};
use crate::formula::Constants;

/// Sizes up to this are taken to be part of the program, such as a radius or a channel count.
const STRUCTURAL: i64 = 16;
/// The most cells in a small instance's arrays.
const MOST_CELLS: usize = 1 << 20;
/// Where the new sizes start, in order of preference. Many axes need less, and wide stencils more.
const STARTS: [i64; 6] = [17, 7, 3, 41, 101, 301];

impl SpaceFile {
    /// The same file with its sizes above 16 replaced by small unequal ones, and generated data in
    /// place of files. `None` if no such sizes give a valid program with small arrays.
    pub fn shrunk(&self) -> Option<Self> {
        let large: Vec<&str> = self
            .sizes
            .iter()
            .filter(|(name, size)| **size > STRUCTURAL && self.is_free(name))
            .map(|(name, _)| name.as_str())
            .collect();
        // A size may be tied to a constant list, so each in turn is left as it is.
        let kept = std::iter::once(None)
            .chain(large.iter().map(Some))
            .take(STRUCTURAL as usize);
        let mut small = kept
            .flat_map(|kept| STARTS.map(|start| (kept, start)))
            .find_map(|(kept, start)| {
                let changed = large
                    .iter()
                    .filter(|name| Some(*name) != kept)
                    .zip((start..).step_by(2));
                let overrides =
                    changed.map(|(name, size)| Override::new(*name, size.min(self.sizes[*name])));
                let small = self.resized(overrides).ok()?;
                (small.arguments.iter().map(Argument::cells).sum::<usize>() <= MOST_CELLS)
                    .then_some(small)
            })?;
        for argument in small
            .arguments
            .iter_mut()
            .filter(|argument| argument.input.file().is_some())
        {
            argument.input = Input::usual(argument.element);
        }
        Some(small)
    }

    /// Whether a size does not follow from other sizes.
    fn is_free(&self, size: &str) -> bool {
        let derived = self
            .document
            .get("sizes")
            .and_then(|sizes| sizes.get(size))
            .is_some_and(|item| {
                matches!(item.data, Data::Text(_)) && item.evaluate(&Constants::new()).is_err()
            });
        !derived || self.overrides.iter().any(|set| set.name == size)
    }
}
