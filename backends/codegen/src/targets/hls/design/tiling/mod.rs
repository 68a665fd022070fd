//! A tiled stage under its factors: its loops, its buffers and their partitions, and how long it takes.

mod timing;

pub use self::timing::Pace;
use self::timing::recurrence;
use super::{Address, Builder, Walk, bits, power_above};
use crate::Refusal;
use crate::expr::Span;
use crate::integers::{gcd, round_down, round_up};
use crate::targets::hls::model::Memory;
use crate::targets::hls::stage::Stage;
use crate::targets::hls::tiled::{MOST_BANKS, Operand, Subscript, Tiled};

/// Vitis slows to a halt on loop bodies with more lanes.
const MOST_LANES: i64 = 4096;
/// An axis that is read irregularly is partitioned completely up to this length.
const LONGEST_IN_REGISTERS: i64 = 16;

/// The knobs of one tiled stage.
#[derive(Clone, Debug)]
pub struct Factors {
    /// For each variable.
    pub tiles: Vec<i64>,
    pub unrolls: Vec<i64>,
    /// The stage's indices, outermost first.
    pub order: Vec<usize>,
    /// For each operand, the variable in whose loop it is loaded. `None` is before them all.
    pub levels: Vec<Option<usize>>,
    /// The most bits in a word of each operand, and of the results.
    pub widths: Vec<i64>,
    pub width: i64,
    /// Into how many tasks its outermost loop is cut.
    pub copies: i64,
}

/// One variable's loop. Its tiles may run past the last cell, and what they compute there is never used.
#[derive(Clone, Copy, Debug)]
pub struct Cut {
    pub first: i64,
    pub tile: i64,
    pub trips: i64,
    pub unroll: i64,
}

/// An operand on chip.
#[derive(Clone, Debug)]
pub struct Buffer {
    /// Inside how many loops it is filled.
    pub level: usize,
    /// The cells that it holds in the first trip of those.
    pub cells: Vec<Span>,
    /// For each axis, the variables whose tiles move it, and by how far.
    pub strides: Vec<Vec<(usize, i64)>>,
    pub word: i64,
    /// Where each word goes.
    pub fill: Walk,
    /// Along each axis.
    pub banks: Vec<i64>,
}

#[derive(Clone, Debug)]
pub struct Tiling {
    pub cuts: Vec<Cut>,
    /// The variables with more than one tile, outermost first. A reduction's is last.
    pub loops: Vec<usize>,
    /// How many of those are the stage's indices.
    pub outer: usize,
    /// The cells of a word of results.
    pub word: i64,
    /// Into how many partial totals each is interleaved, so that the adder never waits for itself.
    pub ways: i64,
    /// How many copies there are of each buffer inside a loop.
    pub depth: i64,
    pub buffers: Vec<Buffer>,
    rank: usize,
}

impl Cut {
    pub fn padded(self) -> Span {
        Span::new(self.first, self.first + self.tile * self.trips - 1)
    }
}

/// One for each copy, without its buffers.
pub(super) fn tilings(
    builder: &Builder,
    stage: &Stage,
    tiled: &Tiled,
    factors: &Factors,
) -> Result<Vec<Tiling>, Refusal> {
    let (rank, context) = (stage.rank(), &builder.fusion_plan.context);
    let widest = stage
        .outputs
        .iter()
        .map(|output| bits(context.element(output.target), 1) as i64)
        .max();
    let mut word = (builder.schedule.word_bits(factors.width) / widest.unwrap_or(8))
        .clamp(1, power_above(stage.domain[rank - 1].len()));
    if tiled.totals.is_empty() {
        word = word.min(1 << factors.unrolls[rank - 1].ilog2());
    }
    let mut cuts = Vec::new();
    for (variable, (_, span)) in tiled.variables.iter().enumerate() {
        let is_last = variable == rank - 1;
        let unroll = match tiled.totals.is_empty() {
            true => {
                if is_last {
                    word
                } else {
                    1
                }
            }
            false => factors.unrolls[variable].min(span.len()),
        };
        let longest = round_up(span.len(), if is_last { lcm(unroll, word) } else { unroll });
        let wanted = if variable > rank {
            longest
        } else {
            factors.tiles[variable]
        };
        let tile = round_up(wanted, unroll).min(longest);
        word = if is_last { gcd(word, tile) } else { word };
        let first = round_down(span.lo, if is_last { word } else { 1 });
        cuts.push(Cut {
            first,
            tile,
            trips: round_up(span.hi + 1 - first, tile) / tile,
            unroll,
        });
    }
    let lanes = cuts
        .iter()
        .fold(1i64, |lanes, cut| lanes.saturating_mul(cut.unroll));
    if lanes > MOST_LANES {
        return Err(refusal!(
            "`{}` is unrolled {lanes} times, and Vitis copes with {MOST_LANES}",
            stage.name
        ));
    }
    let shared = factors
        .order
        .iter()
        .copied()
        .find(|index| cuts[*index].trips > 1)
        .unwrap_or(0);
    let whole = cuts[shared];
    let each = round_up(whole.trips, factors.copies) / factors.copies;
    let copy = |number: i64| {
        cuts[shared] = Cut {
            first: whole.first + number * each * whole.tile,
            trips: each,
            ..whole
        };
        let mut loops: Vec<usize> = factors
            .order
            .iter()
            .copied()
            .filter(|index| cuts[*index].trips > 1)
            .collect();
        let outer = loops.len();
        loops.extend(cuts.get(rank).filter(|cut| cut.trips > 1).map(|_| rank));
        let mut tiling = Tiling {
            cuts: cuts.clone(),
            loops,
            outer,
            word,
            ways: 1,
            depth: builder.schedule.buffers,
            buffers: Vec::new(),
            rank,
        };
        let wanted = (recurrence(tiled, builder.target) / tiling.points() as f64).ceil() as i64;
        tiling.ways = power_above(wanted).min(1 << tiling.steps().ilog2());
        tiling
    };
    Ok((0..round_up(whole.trips, each) / each).map(copy).collect())
}

impl Tiling {
    fn groups(cuts: &[Cut]) -> i64 {
        cuts.iter().fold(1, |groups, cut| {
            groups.saturating_mul(cut.tile / cut.unroll)
        })
    }

    /// The iterations from one use of a total to the next, before interleaving.
    pub fn points(&self) -> i64 {
        Self::groups(&self.cuts[..self.rank])
    }

    /// Of its innermost loop, over all the tiles.
    pub fn iterations(&self) -> f64 {
        self.cuts
            .iter()
            .map(|cut| (cut.trips * cut.tile / cut.unroll) as f64)
            .product()
    }

    /// How often one call adds to each total.
    pub fn steps(&self) -> i64 {
        Self::groups(&self.cuts[self.rank..])
    }

    /// Inside how many loops an operand is loaded: as its knob says, but in none that would only repeat it.
    pub fn level(&self, operand: &Operand, inside: Option<usize>, order: &[usize]) -> usize {
        let position = |variable: usize| {
            order
                .iter()
                .position(|index| *index == variable)
                .unwrap_or(self.rank)
        };
        let enclosing = self
            .loops
            .iter()
            .filter(|own| inside.is_some_and(|inside| position(**own) <= position(inside)));
        let most = if operand.in_terms {
            self.loops.len()
        } else {
            self.outer
        };
        let level = enclosing.count().min(most);
        self.loops[..level]
            .iter()
            .rposition(|variable| operand.follows(*variable))
            .map_or(0, |place| place + 1)
    }

    /// The cells of one axis that the loops inside `level` read, and how the loops outside move those.
    pub fn footprint(
        &self,
        operand: &Operand,
        axis: usize,
        whole: Span,
        level: usize,
    ) -> (Span, Vec<(usize, i64)>) {
        let (terms, divisor) = match &operand.subscripts[axis] {
            Subscript::Linear { terms, divisor } => (terms, *divisor),
            Subscript::Fixed(_) => return (Span::point(0), Vec::new()),
            Subscript::Whole => return (whole, Vec::new()),
        };
        let (mut sum, mut strides) = (operand.slack[axis].reach, Vec::new());
        for &(variable, factor) in terms {
            let cut = self.cuts[variable];
            let moves = self.loops[..level].contains(&variable) && factor * cut.tile % divisor == 0;
            strides.extend(moves.then_some((variable, factor * cut.tile / divisor)));
            sum = sum.plus(
                if moves { Cut { trips: 1, ..cut } } else { cut }
                    .padded()
                    .times(factor),
            );
        }
        (
            Span::new(sum.lo.div_euclid(divisor), sum.hi.div_euclid(divisor)),
            strides,
        )
    }

    /// The lanes of the loop that reads an operand.
    fn lanes(&self, in_terms: bool) -> Vec<i64> {
        let lanes = |(variable, cut): (usize, &Cut)| match in_terms {
            true => cut.unroll,
            false if variable + 1 == self.rank => self.word,
            false => 1,
        };
        self.cuts.iter().enumerate().map(lanes).collect()
    }

    /// Enough banks along each axis for every lane to find its own, and for a word to be written at once.
    pub fn banks(&self, operand: &Operand, cells: &[Span], word: i64) -> Vec<i64> {
        let lanes = self.lanes(operand.in_terms);
        let along = |(axis, span): (usize, &Span)| {
            let read = match &operand.subscripts[axis] {
                Subscript::Linear { terms, divisor } => {
                    let spread = terms
                        .iter()
                        .map(|&(variable, factor)| factor.abs() * (lanes[variable] - 1));
                    let at_once = spread.sum::<i64>() + operand.slack[axis].offsets.len();
                    let pace = terms
                        .iter()
                        .map(|&(variable, factor)| factor.abs() * lanes[variable])
                        .max();
                    round_up(round_up(at_once, pace.unwrap_or(1)), *divisor) / divisor
                }
                Subscript::Whole if span.len() <= LONGEST_IN_REGISTERS => span.len(),
                _ => 1,
            };
            lcm(read, if axis + 1 == cells.len() { word } else { 1 }).min(span.len())
        };
        cells.iter().enumerate().map(along).collect()
    }

    /// Those of the totals, along each of the stage's axes.
    pub fn total_banks(&self) -> Vec<i64> {
        let lanes = self.lanes(false);
        (0..self.rank)
            .map(|axis| lcm(self.cuts[axis].unroll, lanes[axis]))
            .collect()
    }

    pub fn total_memory(&self, bits: f64) -> Memory {
        let banks = self.total_banks().iter().product::<i64>() as f64;
        let cells: f64 = self.cuts[..self.rank]
            .iter()
            .map(|cut| cut.tile as f64)
            .product();
        Memory {
            banks: banks * self.ways as f64,
            depth: cells / banks * self.copies(self.outer),
            bits,
        }
    }

    pub fn memory(&self, buffer: &Buffer, bits: f64) -> Memory {
        let depth = buffer
            .cells
            .iter()
            .zip(&buffer.banks)
            .map(|(span, banks)| (span.len() as f64 / *banks as f64).ceil());
        Memory {
            banks: buffer.banks.iter().map(|banks| *banks as f64).product(),
            depth: depth.product::<f64>() * self.copies(buffer.level),
            bits,
        }
    }

    fn copies(&self, level: usize) -> f64 {
        if level == 0 { 1.0 } else { self.depth as f64 }
    }

    /// Whether Vitis can partition its memories.
    pub fn check_banks(&self, stage: &Stage, tiled: &Tiled) -> Result<(), Refusal> {
        let totals = tiled.totals.first().map(|_| self.total_memory(0.0));
        let memories = self
            .buffers
            .iter()
            .map(|buffer| self.memory(buffer, 0.0))
            .chain(totals);
        match memories
            .map(|memory| memory.banks)
            .find(|banks| *banks > MOST_BANKS as f64)
        {
            Some(banks) => Err(refusal!(
                "`{}` needs a buffer of {banks} banks, and Vitis copes with {MOST_BANKS}: unroll less",
                stage.name
            )),
            None => Ok(()),
        }
    }

    /// The order in which results leave it.
    pub fn results(&self, tiled: &Tiled) -> Walk {
        let mut walk = Walk::default();
        let mut terms = vec![Vec::new(); self.rank];
        for &index in &self.loops[..self.outer] {
            let place = walk.nest(
                || format!("{}_tile", tiled.variables[index].0),
                self.cuts[index].trips,
            );
            terms[index].extend(place.map(|place| (place, self.cuts[index].tile)));
        }
        for (index, (mut terms, stride)) in terms.into_iter().zip(self.lanes(false)).enumerate() {
            let name = || {
                if index + 1 == self.rank {
                    "word".into()
                } else {
                    tiled.variables[index].0.clone()
                }
            };
            terms.extend(
                walk.nest(name, self.cuts[index].tile / stride)
                    .map(|place| (place, stride)),
            );
            walk.addresses.push(Address::Linear {
                terms,
                constant: self.cuts[index].first,
                rule: None,
            });
        }
        walk
    }
}

fn lcm(a: i64, b: i64) -> i64 {
    a / gcd(a, b) * b
}
