//! One buffer as a C array: its axes, its padding, and where it is.

use spaces::program::Element;

use crate::expr::{Dag, Id, Span};
use crate::integers::round_up;
use crate::ir::{Buffer, Space};
use crate::targets::cpu::schedule::Schedule;
use crate::transform::short_axes::Plane;

pub const CACHE_LINE: i64 = 64;
pub const PAGE: i64 = 4096;
/// Shorter rows would be mostly padding.
const SHORTEST_PADDED_ROW_BYTES: i64 = 4 * CACHE_LINE;

/// How one subscript finds its place.
#[derive(Clone, Copy, Debug)]
pub enum AxisMap {
    /// Counted from a fixed first cell.
    From(i64),
    /// The same for a first cell that follows from the sizes.
    FromSize(Id),
    /// Counted from a cell that each tile sets, by its place among the thread's origins.
    FromOrigin(usize),
    /// Modulo the axis's length, which is a power of two.
    Ring,
    /// The first axis of a folded field, which counts pairs of planes,
    Paired,
    /// and its last, along which the two take turns.
    Interleaved,
}

/// One buffer, as a C array.
#[derive(Clone, Debug)]
pub struct Memory {
    pub name: String,
    pub element: Element,
    pub axes: Vec<(AxisMap, i64)>,
    /// Where sizes are left to run time: each axis's true length. Otherwise empty.
    pub dynamic: Vec<Id>,
    pub space: Space,
    /// If the C array has one axis more: which of its cells these are.
    pub plane: Option<Plane>,
    /// See [`Buffer::values`].
    pub values: Option<Span>,
}

impl Memory {
    pub fn new(name: String, element: Element, axes: Vec<(AxisMap, i64)>, space: Space) -> Self {
        Self {
            name,
            element,
            axes,
            dynamic: Vec::new(),
            space,
            plane: None,
            values: None,
        }
    }

    /// A level of one of the pipeline's arrays, as the caller lays it out.
    pub fn dense(schedule: &Schedule, array: usize, name: String, space: Space) -> Self {
        let declared = &schedule.pipeline().program.arrays[array];
        Self {
            plane: schedule.variant.homes[array].plane,
            ..Self::new(name, declared.element, dense(&declared.shape), space)
        }
    }

    /// Whether the cells of a row lie side by side.
    pub fn has_dense_rows(&self) -> bool {
        self.plane.is_none_or(|plane| plane.axis < self.axes.len()) && !self.is_folded()
    }

    pub fn is_folded(&self) -> bool {
        matches!(self.axes.first(), Some((AxisMap::Paired, _)))
    }

    pub fn fold(&mut self) {
        if let [planes, .., row] = &mut self.axes[..] {
            (*planes, *row) = (
                (AxisMap::Paired, (planes.1 + 1) / 2),
                (AxisMap::Interleaved, 2 * row.1),
            );
        }
    }

    pub fn is_same(&self, other: &Self) -> bool {
        (self.space, self.plane) == (other.space, other.plane)
    }

    pub fn bytes(&self) -> i64 {
        self.axes
            .iter()
            .fold(self.element.bytes() as i64, |bytes, axis| {
                bytes.saturating_mul(axis.1)
            })
    }

    pub fn buffer(&self, dag: &mut Dag) -> Buffer {
        let mut buffer = Buffer::new(
            dag,
            self.name.clone(),
            self.element,
            self.axes.iter().map(|axis| axis.1),
            self.space,
        );
        buffer
            .shape
            .splice(..self.dynamic.len(), self.dynamic.iter().copied());
        if let Some(Plane { axis, count, .. }) = self.plane {
            buffer.shape.insert(axis, dag.int(count));
        }
        Buffer {
            values: self.values,
            ..buffer
        }
    }

    /// Whether every row starts as aligned as the first, for vectors of this size.
    pub fn rows_are_aligned(&self, dag: &Dag, vector_bytes: i64) -> bool {
        let length = self
            .dynamic
            .last()
            .map_or(self.axes.last().map(|axis| axis.1), |length| {
                dag.as_int(*length)
            });
        length.is_some_and(|length| length * self.element.bytes() as i64 % vector_bytes == 0)
    }

    /// Gives it rows and planes of an odd number of cache lines, which spreads them over the sets.
    pub fn pad(&mut self) {
        self.plane = None;
        if let [_, middle @ .., row] = &mut self.axes[..] {
            middle.iter_mut().for_each(|axis| axis.1 |= 1);
            if row.1 * self.element.bytes() as i64 >= SHORTEST_PADDED_ROW_BYTES {
                row.1 = padded_row(row.1, self.element);
            }
        }
    }
}

pub fn dense(shape: &[usize]) -> Vec<(AxisMap, i64)> {
    Vec::from_iter(
        shape
            .iter()
            .map(|extent| (AxisMap::From(0), *extent as i64)),
    )
}

/// How many cells fill a cache line, and so the widest vector.
pub fn cells_per_line(element: Element) -> i64 {
    CACHE_LINE / element.bytes() as i64
}

/// A row length of whole cache lines, and an odd number of them, so that rows fall in different sets.
pub fn padded_row(cells: i64, element: Element) -> i64 {
    let line = cells_per_line(element);
    ((round_up(cells, line) / line) | 1) * line
}

/// Long rows start on a cache line at subscript zero, as the caller's are likely to.
pub fn padded_box(cells: &[Span], element: Element) -> Vec<(AxisMap, i64)> {
    let mut axes: Vec<_> = cells
        .iter()
        .map(|span| (AxisMap::From(span.lo), span.len()))
        .collect();
    let line = cells_per_line(element);
    if let Some(span) = cells.last().filter(|span| span.len() >= 8 * line) {
        let first = span.lo.div_euclid(line) * line;
        axes[cells.len() - 1] = (
            AxisMap::From(first),
            padded_row(span.hi + 1 - first, element),
        );
    }
    axes
}
