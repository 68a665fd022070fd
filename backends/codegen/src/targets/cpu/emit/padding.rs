//! Fields that live in padded memory of our own during a run. The first pass brings each tile's
//! cells in just ahead of its first step, and the last takes them out behind its last.

use spaces::program::{Role, Source};

use super::Emitter;
use super::layout::{CACHE_LINE, PAGE, padded_row};
use crate::graph::Nest;
use crate::print::Block;
use crate::targets::cpu::schedule::Tiles;

pub const HEADER: (&str, &str) = ("tune-padding.h", include_str!("../runtime/tune-padding.h"));

/// Shorter rows would be mostly padding.
const SHORTEST_PADDED_ROW_BYTES: i64 = 4 * CACHE_LINE;

pub const LARGEST_STAGGER: i64 = 32 * PAGE;

impl Emitter<'_> {
    /// Gives the padded fields rows and planes of an odd number of cache lines, which spreads them over the sets.
    pub(super) fn pad_fields(&mut self) {
        for (source, memory) in &mut self.whole.memories {
            if !matches!(source, Source::Array { array, .. } if self.padded.contains(array)) {
                continue;
            }
            let cell_bytes = memory.element.bytes() as i64;
            if let [_, middle @ .., row] = &mut memory.axes[..] {
                middle.iter_mut().for_each(|axis| axis.1 |= 1);
                if row.1 * cell_bytes >= SHORTEST_PADDED_ROW_BYTES {
                    row.1 = padded_row(row.1, memory.element);
                }
            }
        }
    }

    /// The code before a tile's first step and after its last.
    pub(super) fn padding_copies(&self, nest: &Nest, tiles: &Tiles) -> [Block; 2] {
        let (mut inward, mut outward) = (Block::default(), Block::default());
        for (place, stage) in nest.stages.iter().enumerate() {
            let written = self
                .padded
                .iter()
                .filter(|array| stage.body.writes(**array));
            for &array in written {
                let Role::Field { levels } = self.pipeline.program.arrays[array].role else {
                    continue;
                };
                for age in 1..=levels {
                    // Level `age` comes in where a step that far before the first would have made it.
                    let ahead = |axis: usize| {
                        tiles.axes[axis].skew.lags[place]
                            - age as i64 * tiles.axes[axis].skew.per_step
                    };
                    let ahead: Vec<i64> = (0..tiles.axes.len()).map(ahead).collect();
                    let cells = format!(
                        "tune_leading(tile, (const long[]){})",
                        self.per_axis(&ahead, 0)
                    );
                    let [ours, theirs] = self.both_copies(array, age, levels - age);
                    inward.line(self.copy(array, &cells, [&ours, &theirs], false));

                    let cells = format!(
                        "tune_trailing(tile, {})",
                        self.shifts(tiles, place, "(levels - 1)")
                    );
                    let [ours, theirs] = self.both_copies(array, age - 1, levels - age);
                    outward.line(self.copy(
                        array,
                        &cells,
                        [&theirs, &ours],
                        self.schedule.stream_stores,
                    ));
                }
            }
        }
        let (mut before, mut after) = (Block::default(), Block::default());
        if !inward.is_empty() {
            before.line("self->step = first;");
            before.when("first == 0", inward);
            after.when("first + levels == self->steps", outward);
        }
        [before, after]
    }

    /// Our slot for an age, and a level of the caller's: each as a pointer and its lengths.
    fn both_copies(&self, array: usize, age: usize, level: usize) -> [String; 2] {
        let (memory, declared) = (
            &self.whole.memories[&Source::Array { array, age }],
            &self.pipeline.program.arrays[array],
        );
        let own = memory.address.as_ref().expect("an array has an address");
        let callers = format!(
            "self->arrays->{}[{}]",
            self.allocations.array_names[array],
            self.graph.storage.slots[array] + level
        );
        [
            format!(
                "{own}, (const long[]){}",
                self.per_axis(&Vec::from_iter(memory.lengths()), "1".into())
            ),
            format!(
                "{callers}, (const long[]){}",
                self.per_axis(&declared.shape, 1)
            ),
        ]
    }

    fn copy(&self, array: usize, cells: &str, [to, from]: [&str; 2], streams: bool) -> String {
        let streams = u8::from(streams);
        let declared = &self.pipeline.program.arrays[array];
        let (rank, cell_bytes) = (declared.shape.len(), declared.element.bytes());
        let whole = self.per_axis(&declared.shape, 1);
        format!(
            "tune_copy({cells}, (const long[]){whole}, {rank}, {cell_bytes},\n          {to},\n          {from}, {streams});"
        )
    }
}

/// How far into its block a padded slot starts, so that the same cell of each falls in another set.
pub fn stagger(block: usize) -> i64 {
    block as i64 * (3 * PAGE + 21 * CACHE_LINE) % LARGEST_STAGGER
}
