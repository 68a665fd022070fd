//! The cells that the streams of a pass carry, and the part of them that each window holds.

use std::collections::BTreeSet;

use spaces::program::{Boundary, Source};

use super::Instance;
use crate::Refusal;
use crate::expr::{Span, Var, hull};
use crate::integers::{round_down, round_up};
use crate::targets::hls::design::{Address, Builder, Walk, power_above};
use crate::targets::hls::model::Memory;
use crate::targets::hls::window::{Input, Subscript};

/// Taps up to this many words apart are joined by registers. A memory so short would be read
/// before its last write had landed.
const LONGEST_IN_REGISTERS: i64 = 5;

/// The cells that every stream of a pass carries. Rows are whole words.
#[derive(Clone, Debug)]
pub struct Grid {
    pub cells: Vec<Span>,
    pub lanes: i64,
    /// Whether the rows past either end are those of the other.
    pub wraps: bool,
}

/// The part of a stream that a task holds.
#[derive(Clone, Debug, Default)]
pub struct Line {
    /// The words that it can see, relative to the result's and in rising order. Memories bridge the gaps.
    pub words: Vec<i64>,
    /// For each tap, the cell among those words that the first lane reads.
    pub taps: Vec<i64>,
    /// The iteration in which the stream's first word is read.
    pub start: i64,
}

impl Grid {
    pub fn words(&self) -> i64 {
        self.cells.iter().map(|axis| axis.len()).product::<i64>() / self.lanes
    }

    pub(super) fn line(&self, input: &Input) -> Line {
        let flat = |tap: &Vec<i64>| {
            tap.iter()
                .zip(&self.cells)
                .fold(0, |flat, (by, axis)| flat * axis.len() + by)
        };
        let ends = input
            .taps
            .iter()
            .map(flat)
            .flat_map(|cell| [cell, cell + self.lanes - 1]);
        let mut seen: BTreeSet<i64> = ends.map(|cell| cell.div_euclid(self.lanes)).collect();
        if seen.last().is_some_and(|newest| *newest < 0) {
            seen.insert(0);
        }
        let mut words = Vec::<i64>::new();
        for word in seen {
            let near = words
                .last()
                .copied()
                .filter(|last| word - last <= LONGEST_IN_REGISTERS);
            words.extend(near.map_or(word, |last| last + 1)..=word);
        }
        let place = |cell: i64| {
            let word = words.partition_point(|word| *word < cell.div_euclid(self.lanes));
            word as i64 * self.lanes + cell.rem_euclid(self.lanes)
        };
        Line {
            taps: input.taps.iter().map(flat).map(place).collect(),
            words,
            start: 0,
        }
    }

    /// Visits the words of some rows, for an array whose subscripts follow the cell as `view` says.
    pub(super) fn walk(
        &self,
        rows: &[Span],
        names: &[String],
        view: &[Subscript],
        first_rule: Option<Boundary>,
    ) -> Walk {
        let (mut walk, last) = (Walk::default(), self.cells.len() - 1);
        let along = |axis: usize| {
            let (span, stride) = if axis == last {
                (self.cells[axis], self.lanes)
            } else {
                (rows[axis], 1)
            };
            let name = || {
                if axis == last {
                    "word".to_owned()
                } else {
                    names[axis].clone()
                }
            };
            Address::Linear {
                terms: walk
                    .nest(name, span.len() / stride)
                    .map(|place| (place, stride))
                    .into_iter()
                    .collect(),
                constant: span.lo,
                rule: first_rule.filter(|_| axis == 0 && last > 0),
            }
        };
        let axes: Vec<Address> = (0..=last).map(along).collect();
        let address = |follow: &Subscript| match follow {
            Subscript::Axis(axis) => axes[*axis].clone(),
            Subscript::Fixed(subscript) => Address::Fixed(*subscript),
        };
        Walk {
            addresses: view.iter().map(address).collect(),
            ..walk
        }
    }
}

impl Line {
    /// The memory between a word and the next, if they are not neighbours.
    pub fn gap(&self, word: usize, bits: f64) -> Option<Memory> {
        let between = self.words.get(word + 1)? - self.words[word] - 1;
        (between > 0).then_some(Memory {
            banks: 1.0,
            depth: between as f64,
            bits,
        })
    }
}

/// Around every cell that is computed or read.
pub(super) fn grid(builder: &Builder, instances: &[Instance]) -> Result<Grid, Refusal> {
    let context = &builder.fusion_plan.context;
    let mut around = instances[0].stage.domain.clone();
    let mut widest = 1;
    for Instance { stage, window, .. } in instances.iter().filter(|instance| instance.step == 0) {
        around = hull(&around, &stage.domain);
        for input in window.inputs.iter().filter(|input| input.view.is_some()) {
            for (follow, exists) in input.view.iter().flatten().zip(context.cells(input.source)) {
                if let Subscript::Axis(axis) = *follow {
                    let read = stage.domain[axis].plus(input.offsets(axis));
                    let ends = [read.lo, read.hi].map(|end| end.clamp(exists.lo, exists.hi));
                    around[axis] = around[axis].hull(Span::new(ends[0], ends[1]));
                }
            }
            widest = widest.max(context.element(input.source).bytes());
        }
        widest = window.outlets.iter().fold(widest, |widest, outlet| {
            widest.max(context.element(outlet.target).bytes())
        });
    }
    let wraps = instances.iter().any(|instance| instance.window.wraps_rows);
    if wraps {
        around[0] = around[0].hull(periodic_rows(builder, instances)?);
    }
    let row = around.last_mut().expect("a stage has an axis");
    let lanes = builder
        .schedule
        .lanes
        .min(builder.schedule.widest / (8 * widest as i64))
        .min(power_above(row.len()));
    *row = Span::new(round_down(row.lo, lanes), round_up(row.hi + 1, lanes) - 1);
    Ok(Grid {
        cells: around,
        wraps,
        lanes,
    })
}

/// On a torus, the first row needs the last, which a stream has not brought yet. So the grid
/// runs on past both ends, and the rows there are computed a second time.
fn periodic_rows(builder: &Builder, instances: &[Instance]) -> Result<Span, Refusal> {
    let context = &builder.fusion_plan.context;
    let mut needed: Vec<Span> = instances
        .iter()
        .map(|instance| instance.stage.domain[0])
        .collect();
    let (mut rows, mut repeats, mut period) = (needed[0], vec![false; instances.len()], None);
    for (
        number,
        Instance {
            stage,
            window,
            producers,
            ..
        },
    ) in instances.iter().enumerate().rev()
    {
        let repeated = repeats[number] || !stage.domain[0].covers(needed[number]);
        let mut has_period = |source: Source, axis: usize| {
            let extent = context.cells(source)[axis].len();
            context.role(source).is_some() && *period.get_or_insert(extent) == extent
        };
        let mut can_repeat = !repeated
            || window.outlets.iter().all(|outlet| {
                !context.graph.dag.depends(outlet.value, Var::Index(0))
                    && (context.role(outlet.target).is_none() || has_period(outlet.target, 0))
            });
        for (input, producer) in window.inputs.iter().zip(producers) {
            let Some(axis) = input
                .view
                .iter()
                .flatten()
                .position(|follow| *follow == Subscript::Axis(0))
            else {
                continue;
            };
            let read = needed[number].plus(input.offsets(0));
            rows = rows.hull(read).hull(needed[number]);
            let is_temporary = context.role(input.source).is_none();
            if let Some((producer, _)) = *producer {
                needed[producer] = needed[producer].hull(read);
                repeats[producer] |= repeated && is_temporary;
            }
            can_repeat &=
                !repeated || is_temporary && producer.is_some() || has_period(input.source, axis);
        }
        if !can_repeat {
            return Err(refusal!(
                "`{}` cannot stream to its readers under periodic boundaries, since its rows past the edge are not \
                     those of the other end: store it, with `time_depth` 1",
                stage.name
            ));
        }
    }
    Ok(rows)
}
