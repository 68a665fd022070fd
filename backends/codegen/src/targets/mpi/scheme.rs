//! What a configuration decides about the ranks: their grid, their windows, and what they send.

use std::collections::BTreeSet;

use spaces::program::{ExprKind, Role, Source};

use crate::transform::decompose::{Decomposition, Direction, Length, Shape};

/// Rough costs, which only order the search: of a message, and of a byte sent or copied.
const MESSAGE_SECONDS: f64 = 5e-6;
const SENT_BYTES_PER_SECOND: f64 = 3e9;
const COPIED_BYTES_PER_SECOND: f64 = 8e9;

/// One way of spreading a program.
pub struct Scheme<'a> {
    pub whole: &'a Decomposition,
    pub grid: Vec<i64>,
    /// The steps between two exchanges.
    pub depth: i64,
    pub overlaps: bool,
    /// Whether the window around the part is the caller's own memory, for the arrays that are assigned.
    pub has_halo: bool,
}

/// A direction with more than one part.
pub struct Cut<'a> {
    /// Among the directions.
    pub place: usize,
    pub along: &'a Direction,
    pub parts: i64,
    pub halo: i64,
    /// Whether some arrays are longer than others.
    pub has_surplus: bool,
    /// The cells in a window around any part, and around one face of it.
    pub window: i64,
    pub rim: i64,
}

impl Scheme<'_> {
    pub fn cuts(&self) -> Vec<Cut<'_>> {
        let shape = self.whole.shape(&self.grid, self.depth);
        let cut = |(place, length): (usize, Option<Length>)| {
            let along = &self.whole.directions[place];
            let halo = along.reach * self.depth;
            Some(Cut {
                window: length?.cells,
                rim: self.whole.length(along, 3 * halo).cells,
                parts: self.grid[place],
                has_surplus: self.whole.surplus(along) > 0,
                place,
                along,
                halo,
            })
        };
        shape.into_iter().enumerate().filter_map(cut).collect()
    }

    /// Every shape of window that some rank advances.
    pub fn shapes(&self) -> Vec<Shape> {
        let cuts = self.cuts();
        let mut around = vec![None; self.grid.len()];
        for cut in &cuts {
            around[cut.place] = Some(cut.padded(cut.window));
        }
        if !self.overlaps {
            return vec![around];
        }
        let mut shapes = BTreeSet::from([around.clone()]);
        for cut in &cuts {
            let lengths = cut.part_lengths();
            let vary = |shape: Shape| {
                lengths
                    .iter()
                    .map(move |length| cut.within(&shape, *length))
            };
            shapes = shapes.into_iter().flat_map(vary).collect();
        }
        let rims = cuts.iter().filter(|cut| cut.halo > 0);
        shapes.extend(rims.map(|cut| cut.within(&around, cut.padded(cut.rim))));
        shapes.into_iter().collect()
    }

    /// For each array, whether any statement reads it. Only then does its halo matter.
    pub fn are_read(&self) -> Vec<bool> {
        let program = &self.whole.program;
        let mut are_read = vec![false; program.arrays.len()];
        for statement in &program.statements {
            statement.value.walk(&mut |expr| {
                if let ExprKind::Read(Source::Array { array, .. }, _) = expr.kind {
                    are_read[array] = true;
                }
            });
        }
        are_read
    }

    /// How many times its fair share of cells the busiest rank's windows have.
    pub fn growth(&self) -> f64 {
        let around = self.whole.growth(&self.grid, self.depth);
        if !self.overlaps {
            return around;
        }
        let rims = |cut: &Cut| self.faces(cut) * around * cut.rim as f64 / cut.window as f64;
        1.0 + self.cuts().iter().map(rims).sum::<f64>()
    }

    /// The bytes of a rank's own part of all the arrays, and of those that are assigned.
    pub fn own_bytes(&self) -> (f64, f64) {
        let (cuts, mut bytes) = (self.cuts(), (0.0, 0.0));
        for (place, array) in self.whole.program.arrays.iter().enumerate() {
            let sharing = cuts.iter().filter(|cut| cut.along.axes[place].is_some());
            let whole = array.passed_shape().iter().product::<usize>() * array.element.bytes();
            let own = whole as f64 / sharing.map(|cut| cut.parts as f64).product::<f64>();
            bytes.0 += own;
            bytes.1 += if array.role == Role::Input { 0.0 } else { own };
        }
        bytes
    }

    pub fn exchanges(&self) -> u64 {
        self.whole
            .program
            .steps
            .unwrap_or(1)
            .div_ceil(self.depth as u64)
    }

    /// About what the busiest rank sends in one exchange.
    pub fn sent_bytes(&self) -> f64 {
        let share =
            |cut: &Cut| self.faces(cut) * (cut.halo * cut.parts) as f64 / cut.along.extent as f64;
        self.own_bytes().1 * self.cuts().iter().map(share).sum::<f64>()
    }

    /// What a run spends on anything but computing.
    pub fn overhead_seconds(&self) -> f64 {
        let ((all, assigned), exchanges) = (self.own_bytes(), self.exchanges() as f64);
        let messages = self
            .cuts()
            .iter()
            .map(|cut| 1.0 + self.faces(cut))
            .product::<f64>()
            - 1.0;
        let copied = match self.overlaps {
            true => 3.0 * exchanges * self.sent_bytes(),
            false if self.has_halo => all - assigned,
            false => all + assigned,
        };
        let exchange = messages * MESSAGE_SECONDS + self.sent_bytes() / SENT_BYTES_PER_SECOND;
        exchanges * exchange + copied / COPIED_BYTES_PER_SECOND
    }

    /// How many neighbours the busiest rank has in a cut.
    fn faces(&self, cut: &Cut) -> f64 {
        match (cut.halo, cut.parts) {
            (0, _) => 0.0,
            (_, 2) if !cut.along.wraps => 1.0,
            _ => 2.0,
        }
    }
}

impl Cut<'_> {
    fn padded(&self, cells: i64) -> Length {
        Length {
            cells,
            has_surplus: self.has_surplus,
        }
    }

    fn within(&self, shape: &Shape, length: Length) -> Shape {
        let mut shape = shape.clone();
        shape[self.place] = Some(length);
        shape
    }

    fn part_lengths(&self) -> BTreeSet<Length> {
        let length = |place| {
            let part = self.along.part(self.parts, place);
            Length {
                cells: part.end - part.start,
                has_surplus: self.has_surplus && place + 1 == self.parts,
            }
        };
        (0..self.parts).map(length).collect()
    }
}
