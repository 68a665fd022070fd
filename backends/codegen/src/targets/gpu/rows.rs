//! A chain on a processor: one thread takes a whole tile, and sweeps each link row by row.
//!
//! A processor runs a block's threads one after another, so barriers and threads' registers only
//! cost it time. A loop along a row is what its compiler turns into vectors.

use std::sync::Arc;

use spaces::program::Element;

use super::chain::{Chain, Link};
use super::geometry::{Axis, Geometry, Wish, product};
use super::memory::covering;
use super::subscripts::overlap;
use super::tiles::check_overlap;
use crate::Refusal;
use crate::expr::Span;
use crate::integers::round_up;

/// Long rows of a tile, and all rows of a queue, are whole multiples of this many cells.
const ROW_UNIT: i64 = 16;

pub struct RowKernel {
    pub chain: Arc<Chain>,
    /// One thread, and tiles that do not overlap. A link is computed as far beyond them as it is needed.
    pub geometry: Geometry,
    /// 1 if the tile moves along the first axis a plane at a time, else 0.
    pub streamed: usize,
    /// For each link that others read, the lengths of its queue of planes in shared memory.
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

/// What a sweep does with a link. Loads have none, since a cache serves their readers.
#[derive(Clone, Copy, PartialEq)]
pub enum Chore {
    /// Computes it into its queue.
    Keep(usize),
    /// Stores it in device memory: from its queue if it has one, and otherwise as it is computed.
    Store(usize),
}

impl RowKernel {
    pub fn new(chain: Arc<Chain>, streams: bool, wishes: &[Wish]) -> Result<Self, Refusal> {
        let axis = |(number, wish): (usize, &Wish)| {
            let bounds = chain.bounds[number];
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
            chain,
        };
        check_overlap(kernel.overlap())?;
        let lags = kernel.lags();
        kernel.queues = kernel.lay_out_queues(&lags);
        for (number, lag) in lags.into_iter().enumerate() {
            if kernel.queues[number].is_some() {
                kernel.add(Chore::Keep(number), lag);
            }
            if kernel.chain.links[number].store.is_some() {
                kernel.add(Chore::Store(number), lag);
            }
        }
        Ok(kernel)
    }

    /// How many cells the widest link takes for each one stored.
    pub fn overlap(&self) -> f64 {
        let axes = self.geometry.axes.iter().enumerate();
        axes.filter(|(_, axis)| axis.tiles > 1)
            .map(|(number, axis)| {
                1.0 + (self.chain.halo(number).len() - 1) as f64 / axis.step as f64
            })
            .product()
    }

    pub fn shared_bytes(&self) -> i64 {
        let queue = |(link, lengths): (&Link, &Option<Vec<i64>>)| -> Option<(Element, i64)> {
            Some((link.element, product(lengths.as_ref()?.iter().copied())))
        };
        super::shared_bytes(self.chain.links.iter().zip(&self.queues).filter_map(queue))
    }

    fn lags(&self) -> Vec<i64> {
        let (links, mut lags) = (&self.chain.links, Vec::<i64>::new());
        for link in links {
            let waits = link
                .inputs
                .iter()
                .filter(|input| self.streamed == 1 && !links[input.link].is_load);
            lags.push(
                waits
                    .map(|input| lags[input.link] + input.offsets[0])
                    .max()
                    .unwrap_or(0),
            );
        }
        lags
    }

    fn lay_out_queues(&self, lags: &[i64]) -> Vec<Option<Vec<i64>>> {
        let links = &self.chain.links;
        let mut planes = vec![None; links.len()];
        for (reader, link) in links.iter().enumerate() {
            for input in link
                .inputs
                .iter()
                .filter(|input| !links[input.link].is_load)
            {
                let age = lags[reader] - lags[input.link] - input.offsets[0];
                planes[input.link] = planes[input.link].max(Some(age + 1));
            }
        }
        let lengths = |(link, planes): (&Link, Option<i64>)| {
            let axes = self.geometry.axes.iter().zip(&link.needed);
            let mut lengths: Vec<i64> = axes
                .map(|(axis, needed)| axis.step + needed.len() - 1)
                .collect();
            lengths[..self.streamed].fill(planes?);
            let row = lengths.last_mut()?;
            *row = round_up(*row, ROW_UNIT);
            Some(lengths)
        };
        links.iter().zip(planes).map(lengths).collect()
    }

    /// A chore joins the last sweep if it goes over the same cells and reads nothing of it, so that they share loads.
    fn add(&mut self, chore: Chore, lag: i64) {
        let (Chore::Keep(number) | Chore::Store(number)) = chore;
        let (link, bounds) = (&self.chain.links[number], &self.chain.bounds);
        let (needed, extent) = match chore {
            Chore::Keep(_) => (link.needed.clone(), link.extent.as_ref()),
            Chore::Store(_) => (
                vec![Span::point(0); bounds.len()],
                link.store.as_ref().map(|store| &store.domain),
            ),
        };
        let reached = |axis: usize| {
            let wanted = bounds[axis].plus(needed[axis]);
            let goes_on = matches!(chore, Chore::Keep(_)) && self.chain.wraps[axis];
            extent
                .filter(|_| !goes_on)
                .map_or(wanted, |extent| overlap(wanted, extent[axis]))
        };
        let cells: Vec<Span> = (0..bounds.len()).map(reached).collect();
        let interior: Vec<Span> = cells
            .iter()
            .zip(&link.interior)
            .map(|(a, b)| overlap(*a, *b))
            .collect();
        let reads = |other: &Chore| {
            let mut read = link.inputs.iter().map(|input| input.link).chain([number]);
            read.any(|link| *other == Chore::Keep(link))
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
