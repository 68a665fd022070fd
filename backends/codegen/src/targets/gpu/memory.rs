//! The buffers in device memory: their shapes, and the rings that hold them.

use std::collections::BTreeSet;

use spaces::program::{Element, Role, Source};

use crate::expr::{Span, cells};
use crate::graph::{Graph, Pipeline};
use crate::integers::{round_down, round_up};
use crate::targets::gpu::launch_plan::{Ring, Slot};

/// The most cells, and the most bytes, that one load or store moves.
pub const WIDEST: i64 = 4;
const WIDEST_BYTES: i64 = 16;
/// Shorter rows of a temporary are not worth padding to whole vectors.
const PADDED_ROW: i64 = 16;

/// One level of an array, or a stored temporary.
#[derive(Clone, Debug, PartialEq)]
pub struct Global {
    /// The user's.
    pub name: String,
    pub element: Element,
    /// The subscripts that it holds.
    pub cells: Vec<Span>,
    /// Its first axis without padding, at whose ends a boundary rule acts.
    pub rows: Span,
    pub place: Slot,
}

impl Global {
    /// `None` for a table. A field's new level, age 0, follows its newest old one.
    pub fn of(pipeline: &Pipeline, graph: &Graph, source: Source) -> Option<Self> {
        let buffer = graph.buffers.get(source)?;
        let mut cells = buffer.cells.clone();
        let place = match (source, pipeline.role(source)) {
            (Source::Array { array, age }, Some(Role::Field { levels })) => Slot {
                ring: array,
                level: levels - age,
            },
            (Source::Array { array, .. }, _) => Slot {
                ring: array,
                level: 0,
            },
            (Source::Temporary(number), _) => {
                if let Some(row) = cells.last_mut().filter(|row| row.len() >= PADDED_ROW) {
                    *row = Span::new(
                        round_down(row.lo, WIDEST),
                        round_down(row.hi, WIDEST) + WIDEST - 1,
                    );
                }
                let ring = pipeline.program.arrays.len() + graph.storage.homes.get(&number)?;
                Slot { ring, level: 0 }
            }
            (Source::Table(_), _) => return None,
        };
        Some(Self {
            name: buffer.name.clone(),
            element: buffer.element,
            rows: buffer.cells.first().copied().unwrap_or(Span::point(0)),
            cells,
            place,
        })
    }

    pub fn bytes(&self) -> f64 {
        cells(&self.cells) * self.element.bytes() as f64
    }

    /// The longest vector that every row is a whole number of.
    pub fn width(&self) -> i64 {
        let widest = widest(self.element);
        self.cells
            .last()
            .map_or(1, |row| power_dividing(&[widest, row.lo, row.len()]))
    }
}

/// The rings for kernels that use `globals`. Overlapping tiles write `overlapped` arrays, for up
/// to `depth` steps at once, and so cannot work in place.
pub fn rings<'a>(
    pipeline: &Pipeline,
    graph: &Graph,
    globals: impl Iterator<Item = &'a Global>,
    overlapped: &BTreeSet<usize>,
    depth: usize,
) -> Vec<Ring> {
    let arrays = pipeline
        .program
        .arrays
        .iter()
        .enumerate()
        .map(|(number, array)| {
            let (given, slots) = match array.role {
                Role::Field { levels: 1 } if !overlapped.contains(&number) => {
                    (1, graph.storage.slots[number])
                }
                Role::Field { levels } => {
                    (levels, (levels + depth.min(levels)).max(2 * levels - 1))
                }
                _ => (1, 1),
            };
            let bytes = array.shape.iter().product::<usize>() * array.element.bytes();
            Ring {
                name: array.name.clone(),
                bytes,
                slots,
                given,
            }
        });
    let unused = Ring {
        name: String::new(),
        bytes: 0,
        slots: 0,
        given: 0,
    };
    let mut rings: Vec<Ring> = arrays
        .chain(graph.storage.blocks.iter().map(|_| unused.clone()))
        .collect();
    for global in globals {
        let ring = &mut rings[global.place.ring];
        if ring.given == 0 && ring.bytes < global.bytes() as usize {
            *ring = Ring {
                name: global.name.clone(),
                bytes: global.bytes() as usize,
                slots: 1,
                given: 0,
            };
        }
    }
    rings
}

/// The most cells of a type that one load or store moves.
pub fn widest(element: Element) -> i64 {
    WIDEST.min(WIDEST_BYTES / element.bytes() as i64)
}

/// The largest power of two that divides them all. The first is not zero.
pub fn power_dividing(numbers: &[i64]) -> i64 {
    1 << numbers
        .iter()
        .fold(0, |all, number| all | number)
        .trailing_zeros()
}

/// How many `unit`s cover `value`.
pub fn covering(value: i64, unit: i64) -> i64 {
    round_up(value, unit) / unit
}
