//! A tiled stage as the model sees it.

use super::{Buffer, LONGEST_IN_REGISTERS, Tiling};
use crate::targets::hls::design::bits;
use crate::targets::hls::model::{Activity, Datapath, Pipeline};
use crate::targets::hls::tiled::{Operand, Subscript, Tiled};
use crate::targets::hls::{Resources, Target};

/// The cycles that reading a total from its memory, and writing it back, add to the adder's own.
const TOTAL_ACCESS: f64 = 2.0;

/// The cycles that device memory takes for a word. Beyond 1, it holds a task up.
#[derive(Default)]
pub struct Pace {
    /// For each operand.
    pub loads: Vec<f64>,
    pub stores: f64,
}

impl Tiling {
    /// The least interval at which a loop's irregular reads all find a port.
    fn port_interval(&self, tiled: &Tiled, in_terms: bool) -> f64 {
        let lanes = self.lanes(in_terms);
        let is_banked = |(operand, buffer): &(&Operand, &Buffer)| {
            let mut axes = operand.subscripts.iter().zip(&buffer.cells);
            axes.all(|(subscript, span)| {
                *subscript != Subscript::Whole || span.len() <= LONGEST_IN_REGISTERS
            })
        };
        let reads = |(operand, _): (&Operand, &Buffer)| {
            let copies = |on: &Vec<usize>| {
                (0..lanes.len())
                    .filter(|variable| on.contains(variable))
                    .map(|variable| lanes[variable] as f64)
                    .product::<f64>()
            };
            (operand.irregular.iter().map(copies).sum::<f64>() / 2.0).ceil()
        };
        let operands = tiled.operands.iter().zip(&self.buffers);
        operands
            .filter(|pair| pair.0.in_terms == in_terms && !is_banked(pair))
            .map(reads)
            .fold(1.0, f64::max)
    }

    /// The loop that adds one tile's terms to the totals.
    pub fn accumulation(&self, tiled: &Tiled, target: &Target) -> Pipeline {
        let waits = if self.steps() > self.ways {
            recurrence(tiled, target) / (self.points() * self.ways) as f64
        } else {
            1.0
        };
        let interval = waits.ceil().max(self.port_interval(tiled, true));
        let lanes = self.lanes(true);
        let mut pipeline =
            tiled
                .terms_path
                .unrolled(self.points() as f64 * self.steps() as f64, interval, &lanes);
        let [cells, terms] = [&lanes[..self.rank], &lanes[self.rank..]]
            .map(|lanes| lanes.iter().product::<i64>() as f64);
        let mut joining = 0.0;
        for total in &tiled.totals {
            let adder = Datapath::combiner(total.reducer, total.ty);
            pipeline.operations.push((adder, cells * terms));
            joining = (adder.tree(terms, target.megahertz) + adder.latency(target.megahertz))
                .max(joining);
        }
        Pipeline {
            depth: pipeline.depth + joining.ceil(),
            ..pipeline
        }
    }

    /// The loop that makes one tile's results.
    pub fn finishing(&self, tiled: &Tiled, target: &Target) -> Pipeline {
        let cells: f64 = self.cuts[..self.rank]
            .iter()
            .map(|cut| cut.tile as f64)
            .product();
        let mut pipeline = tiled.results_path.unrolled(
            cells / self.word as f64,
            self.port_interval(tiled, false),
            &self.lanes(false),
        );
        for total in &tiled.totals {
            let adder = Datapath::combiner(total.reducer, total.ty);
            pipeline
                .operations
                .push((adder, (self.word * (self.ways - 1)) as f64));
            pipeline.depth += adder.tree(self.ways as f64, target.megahertz).ceil();
        }
        pipeline
    }

    /// What happens inside `level` loops, in order.
    pub fn stages(
        &self,
        level: usize,
        tiled: &Tiled,
        target: &Target,
        pace: &Pace,
    ) -> Vec<Activity> {
        let fill = |(operand, buffer): (usize, &Buffer)| {
            let each = pace
                .loads
                .get(operand)
                .map_or(1.0, |cycles| cycles.max(1.0));
            (buffer.level == level).then(|| Activity::transfer(buffer.fill.words() * each))
        };
        let fills = self.buffers.iter().enumerate().filter_map(fill);
        let mut stages = vec![Activity::Together(fills.collect())];
        match self.loops.get(level) {
            Some(variable) => {
                let mut operands = tiled.operands.iter().zip(&self.buffers);
                // What the results read stays in its buffer while the terms are added.
                let waits = operands
                    .any(|(operand, buffer)| !operand.in_terms && buffer.level == level + 1);
                let in_flight = if waits || self.depth == 1 {
                    self.depth
                } else {
                    self.depth + 1
                } as usize;
                let trips = self.cuts[*variable].trips as f64;
                stages.push(Activity::Tiles {
                    trips,
                    stages: self.stages(level + 1, tiled, target, pace),
                    in_flight,
                });
            }
            None => stages.extend(
                tiled
                    .totals
                    .first()
                    .map(|_| Activity::Pipeline(self.accumulation(tiled, target))),
            ),
        }
        if level == self.outer {
            let mut finishing = self.finishing(tiled, target);
            // Stalls leave the interval, and so the operators, as they are.
            finishing.trips *= (pace.stores / finishing.interval).max(1.0);
            stages.push(Activity::Pipeline(finishing));
        }
        stages
    }

    /// `width` gives the width of each operand's cells.
    pub fn memories(
        &self,
        tiled: &Tiled,
        width: impl Fn(&Operand) -> f64,
        target: &Target,
    ) -> Resources {
        let buffers = tiled
            .operands
            .iter()
            .zip(&self.buffers)
            .map(|(operand, buffer)| self.memory(buffer, width(operand)));
        let totals = tiled
            .totals
            .iter()
            .map(|total| self.total_memory(bits(total.ty.element(), 1)));
        buffers
            .chain(totals)
            .map(|memory| memory.cost(target))
            .sum()
    }
}

/// The cycles from reading a total until it can be read again.
pub(super) fn recurrence(tiled: &Tiled, target: &Target) -> f64 {
    let adders = tiled
        .totals
        .iter()
        .map(|total| Datapath::combiner(total.reducer, total.ty));
    adders
        .map(|adder| adder.latency(target.megahertz).ceil() + TOTAL_ACCESS)
        .fold(1.0, f64::max)
}
