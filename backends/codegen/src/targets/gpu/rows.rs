//! An unrolled graph on a processor: one thread takes a whole tile, and sweeps each stage row by row.
//!
//! A processor runs a block's threads one after another, so barriers and threads' registers only
//! cost it time. A loop along a row is what its compiler turns into vectors.

use std::sync::Arc;

use spaces::program::Element;

use super::geometry::{Axis, Geometry, Wish, product};
use super::memory::covering;
use super::subscripts::overlap;
use super::tiles::check_overlap;
use super::unrolled::{UnrolledGraph, UnrolledStage};
use crate::Refusal;
use crate::expr::Span;
use crate::integers::round_up;

/// Long rows of a tile, and all rows of a queue, are whole multiples of this many cells.
const ROW_UNIT: i64 = 16;

pub struct RowKernel {
    pub unrolled: Arc<UnrolledGraph>,
    /// One thread, and tiles that do not overlap. A stage is computed as far beyond them as it is needed.
    pub geometry: Geometry,
    /// 1 if the tile moves along the first axis a plane at a time, else 0.
    pub streamed: usize,
    /// For each stage that others read, the lengths of its queue of planes in shared memory.
    pub queues: Vec<Option<Vec<i64>>>,
    /// In the order in which they run.
    pub sweeps: Vec<Sweep>,
}

/// One nest of loops over a plane, or without streaming over the tile.
pub struct Sweep {
    pub chores: Vec<Chore>,
    /// How many planes it trails the front.
    pub lag: i64,
    /// How far it goes beyond the tile.
    pub needed: Vec<Span>,
    /// The cells that it takes in any tile, and those of them that meet no edge.
    pub cells: Vec<Span>,
    pub interior: Vec<Span>,
}

/// What a sweep does with a stage. Loads have none, since a cache serves their readers.
#[derive(Clone, Copy, PartialEq)]
pub enum Chore {
    /// Computes it into its queue.
    Keep(usize),
    /// Stores it in device memory: from its queue if it has one, and otherwise as it is computed.
    Store(usize),
}

impl RowKernel {
    pub fn new(
        unrolled: Arc<UnrolledGraph>,
        streams: bool,
        wishes: &[Wish],
    ) -> Result<Self, Refusal> {
        let axis = |(number, wish): (usize, &Wish)| {
            let bounds = unrolled.bounds[number];
            let even = covering(bounds.len(), covering(bounds.len(), wish.tile));
            let is_long_row = number + 1 == wishes.len() && even > 4 * ROW_UNIT;
            Axis::of_one_thread(
                bounds,
                round_up(even, if is_long_row { ROW_UNIT } else { 1 }),
            )
        };
        let mut kernel = Self {
            geometry: Geometry {
                axes: wishes.iter().enumerate().map(axis).collect(),
                lanes: 1,
                lanes_first: false,
                is_serial: true,
            },
            streamed: usize::from(streams),
            queues: Vec::new(),
            sweeps: Vec::new(),
            unrolled,
        };
        check_overlap(kernel.overlap())?;
        let lags = kernel.lags();
        kernel.queues = kernel.lay_out_queues(&lags);
        for (number, lag) in lags.into_iter().enumerate() {
            if kernel.queues[number].is_some() {
                kernel.add(Chore::Keep(number), lag);
            }
            if kernel.unrolled.stages[number].store.is_some() {
                kernel.add(Chore::Store(number), lag);
            }
        }
        Ok(kernel)
    }

    /// How many cells the widest stage takes for each one stored.
    pub fn overlap(&self) -> f64 {
        let axes = self.geometry.axes.iter().enumerate();
        axes.filter(|(_, axis)| axis.tiles > 1)
            .map(|(number, axis)| {
                1.0 + (self.unrolled.halo(number).len() - 1) as f64 / axis.step as f64
            })
            .product()
    }

    pub fn shared_bytes(&self) -> i64 {
        let queue =
            |(stage, lengths): (&UnrolledStage, &Option<Vec<i64>>)| -> Option<(Element, i64)> {
                Some((stage.element, product(lengths.as_ref()?.iter().copied())))
            };
        super::shared_bytes(
            self.unrolled
                .stages
                .iter()
                .zip(&self.queues)
                .filter_map(queue),
        )
    }

    fn lags(&self) -> Vec<i64> {
        let (stages, mut lags) = (&self.unrolled.stages, Vec::<i64>::new());
        for stage in stages {
            let waits = stage
                .inputs
                .iter()
                .filter(|input| self.streamed == 1 && !stages[input.stage].is_load);
            lags.push(
                waits
                    .map(|input| lags[input.stage] + input.offsets[0])
                    .max()
                    .unwrap_or(0),
            );
        }
        lags
    }

    fn lay_out_queues(&self, lags: &[i64]) -> Vec<Option<Vec<i64>>> {
        let stages = &self.unrolled.stages;
        let mut planes = vec![None; stages.len()];
        for (reader, stage) in stages.iter().enumerate() {
            for input in stage
                .inputs
                .iter()
                .filter(|input| !stages[input.stage].is_load)
            {
                let age = lags[reader] - lags[input.stage] - input.offsets[0];
                planes[input.stage] = planes[input.stage].max(Some(age + 1));
            }
        }
        let lengths = |(stage, planes): (&UnrolledStage, Option<i64>)| {
            let axes = self.geometry.axes.iter().zip(&stage.needed);
            let mut lengths: Vec<i64> = axes
                .map(|(axis, needed)| axis.step + needed.len() - 1)
                .collect();
            lengths[..self.streamed].fill(planes?);
            let row = lengths.last_mut()?;
            *row = round_up(*row, ROW_UNIT);
            Some(lengths)
        };
        stages.iter().zip(planes).map(lengths).collect()
    }

    /// A chore joins the last sweep if it goes over the same cells and reads nothing of it, so that they share loads.
    fn add(&mut self, chore: Chore, lag: i64) {
        let (Chore::Keep(number) | Chore::Store(number)) = chore;
        let (stage, bounds) = (&self.unrolled.stages[number], &self.unrolled.bounds);
        let (needed, extent) = match chore {
            Chore::Keep(_) => (stage.needed.clone(), stage.extent.as_ref()),
            Chore::Store(_) => (
                vec![Span::point(0); bounds.len()],
                stage.store.as_ref().map(|store| &store.domain),
            ),
        };
        let reached = |axis: usize| {
            let wanted = bounds[axis].plus(needed[axis]);
            let goes_on = matches!(chore, Chore::Keep(_)) && self.unrolled.wraps[axis];
            extent
                .filter(|_| !goes_on)
                .map_or(wanted, |extent| overlap(wanted, extent[axis]))
        };
        let cells: Vec<Span> = (0..bounds.len()).map(reached).collect();
        let interior: Vec<Span> = cells
            .iter()
            .zip(&stage.interior)
            .map(|(a, b)| overlap(*a, *b))
            .collect();
        let reads = |other: &Chore| {
            let mut read = stage.inputs.iter().map(|input| input.stage).chain([number]);
            read.any(|stage| *other == Chore::Keep(stage))
        };
        match self.sweeps.last_mut() {
            Some(last)
                if (last.lag, &last.needed, &last.cells, &last.interior)
                    == (lag, &needed, &cells, &interior)
                    && !last.chores.iter().any(reads) =>
            {
                last.chores.push(chore)
            }
            _ => self.sweeps.push(Sweep {
                chores: vec![chore],
                lag,
                needed,
                cells,
                interior,
            }),
        }
    }
}
