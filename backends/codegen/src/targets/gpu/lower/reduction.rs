//! The loop over a kernel's terms, with a total in registers for each of a thread's cells.

use spaces::program::{BinaryOp, Reducer, Source};

use super::cells::own_cells;
use super::frame::Frame;
use super::section::{Assignment, Batch};
use super::{rows, staging};
use crate::integers::round_up;
use crate::targets::gpu::cells::CellKernel;
use crate::targets::gpu::memory::{WIDEST, covering, power_dividing};
use crate::targets::gpu::stage_analysis::Reduction;

use crate::expr::{BLOCK, Id, Node, Span, Symbol};
use crate::ir::{Block, Loop, LoopKind, Stmt};

/// More copies of a loop's body than this only slow the build.
const MOST_UNROLLED: i64 = 16;

pub struct Totals<'a> {
    pub kernel: &'a CellKernel<'a>,
    pub reduction: &'a Reduction,
    /// For each of its nodes.
    registers: Vec<Source>,
    /// For a long sum: at each level, where each node keeps the total of the blocks below.
    carried: Vec<Vec<Source>>,
    cells: Vec<Vec<Id>>,
}

/// Gives the code, and the registers that then hold each reduction. If threads share the terms, the first has them.
pub fn lower(
    frame: &mut Frame,
    kernel: &CellKernel,
    reduction: &Reduction,
) -> (Block, Vec<Source>) {
    let cells = own_cells(frame);
    let geometry = &kernel.geometry;
    let tile: Vec<i64> = geometry.axes.iter().map(|axis| axis.tile()).collect();
    let carries = kernel.carries(&frame.dag);
    let mut declare = |id: &Id| match geometry.is_serial {
        true => frame.shared("total", frame.dag.ty(*id).element(), &tile),
        false => frame.registers("total", frame.dag.ty(*id).element(), &[cells.len() as i64]),
    };
    let totals = Totals {
        kernel,
        reduction,
        registers: reduction.nodes.iter().map(&mut declare).collect(),
        carried: (0..carries)
            .map(|_| reduction.nodes.iter().map(&mut declare).collect())
            .collect(),
        cells,
    };
    let mut code = Block::new();
    let levels = 0..=carries;
    let mut start: Batch = levels
        .flat_map(|level| totals.clear(frame, level))
        .collect();
    if geometry.is_serial {
        return (totals.by_rows(frame, start), totals.registers);
    }
    start.retain(|assignment| {
        frame.dag.as_float(assignment.value) != Some(0.0)
            && frame.dag.as_int(assignment.value) != Some(0)
    });
    code.extend(frame.section(&[], vec![start]));
    code.extend(if kernel.staged.is_empty() {
        totals.strided(frame)
    } else {
        staging::lower(frame, &totals)
    });
    code.extend(totals.gather(frame));
    if kernel.geometry.lanes > 1 {
        code.extend(totals.tree(frame));
    }
    (code, totals.registers)
}

/// The total of the cell `at`, which has this number among its thread's.
pub fn total(frame: &mut Frame, totals: Source, at: &[Id], number: Id) -> Id {
    if !frame.geometry.is_serial {
        return frame.cell(totals, vec![number]);
    }
    let within_tile = |(cell, origin): (&Id, &Id)| frame.dag.binary(BinaryOp::Sub, *cell, *origin);
    let at = at.iter().zip(&frame.origins).map(within_tile).collect();
    frame.cell(totals, at)
}

/// One reduction at one cell.
struct Total {
    node: usize,
    cell: usize,
    reducer: Reducer,
    /// Its register.
    value: Id,
}

impl Totals<'_> {
    /// Assigns every total what `new` gives for it.
    fn for_each(&self, frame: &mut Frame, new: impl FnMut(&mut Frame, Total) -> Id) -> Batch {
        self.for_each_at(frame, 0, new)
    }

    /// Level 0 has the running totals.
    fn level(&self, level: usize) -> &[Source] {
        level
            .checked_sub(1)
            .map_or(&self.registers, |above| &self.carried[above])
    }

    fn clear(&self, frame: &mut Frame, level: usize) -> Batch {
        self.for_each_at(frame, level, |frame, total| {
            frame.dag.identity(total.reducer, frame.dag.ty(total.value))
        })
    }

    /// Adds the totals of one level to those of another.
    fn merge(&self, frame: &mut Frame, from: usize, to: usize) -> Batch {
        self.for_each_at(frame, to, |frame, own| {
            let (source, number) = (self.level(from)[own.node], frame.dag.int(own.cell as i64));
            let other = total(frame, source, &self.cells[own.cell], number);
            frame.dag.combine(own.reducer, own.value, other)
        })
    }

    /// Code for all the totals that a thread holds.
    fn over_totals(&self, frame: &mut Frame, batches: Vec<Batch>) -> Block {
        let (body, code) = (&self.kernel.stage.body, frame.section(&[], batches));
        match self.kernel.geometry.is_serial {
            true => rows::over_threads(frame, &body.domain, 0..body.rank(), code),
            false => code,
        }
    }

    /// Ends a loop's body, which adds `additions` terms to each total, by moving full blocks up a level.
    pub fn carry(&self, frame: &mut Frame, before: &mut Block, body: &mut Block, additions: i64) {
        if self.carried.is_empty() {
            return;
        }
        let rounds = frame.names.claim("rounds");
        let count = frame.dag.named(&rounds);
        body.push(Stmt::Assign(
            Symbol::named(&rounds),
            frame.dag.offset(count, 1),
        ));
        before.push(Stmt::Let(rounds.clone(), frame.dag.int(0)));
        let count = frame.known(&rounds, Span::new(1, i32::MAX.into()), 1);
        for level in 0..self.carried.len() {
            let batches = vec![
                self.merge(frame, level, level + 1),
                self.clear(frame, level),
            ];
            let period = covering(BLOCK, additions) * BLOCK.pow(level as u32);
            let rest = frame
                .dag
                .binary_with(BinaryOp::Mod, count, period.min(i32::MAX.into()));
            body.push(Stmt::If(
                frame.dag.binary_with(BinaryOp::Eq, rest, 0),
                self.over_totals(frame, batches),
                Block::new(),
            ));
        }
    }

    /// Brings what was carried back into the running totals.
    fn gather(&self, frame: &mut Frame) -> Block {
        let mut code = Block::new();
        for level in 1..=self.carried.len() {
            let batch = self.merge(frame, level, 0);
            code.extend(self.over_totals(frame, vec![batch]));
        }
        code
    }

    fn for_each_at(
        &self,
        frame: &mut Frame,
        level: usize,
        mut new: impl FnMut(&mut Frame, Total) -> Id,
    ) -> Batch {
        let mut batch = Vec::new();
        for (node, (id, source)) in self
            .reduction
            .nodes
            .iter()
            .zip(self.level(level))
            .enumerate()
        {
            let Node::Reduce { reducer, .. } = *frame.dag.node(*id) else {
                unreachable!("the sketch found a reduction");
            };
            for cell in 0..self.cells.len() {
                let number = frame.dag.int(cell as i64);
                let value = total(frame, *source, &self.cells[cell], number);
                batch.push(Assignment::new(
                    value,
                    new(
                        frame,
                        Total {
                            node,
                            cell,
                            reducer,
                            value,
                        },
                    ),
                ));
            }
        }
        batch
    }

    /// Adds the terms at some values of the counter. `redirect` may first send their reads elsewhere.
    pub fn add(&self, frame: &mut Frame, places: &[Id], redirect: &[(Id, Id)]) -> Block {
        let batch = self.for_each(frame, |frame, total| {
            let (dag, at) = (&mut frame.dag, &self.cells[total.cell]);
            let [counter, term] = dag.node(self.reduction.nodes[total.node]).operands()[..] else {
                unreachable!("a reduction has a counter and a term");
            };
            let term = dag.replace_all(&[term], redirect)[0];
            places.iter().fold(total.value, |sum, place| {
                let term = dag.replace(term, counter, *place);
                let term = dag.at(term, at);
                let more = dag.combine(total.reducer, sum, term);
                if !self.kernel.is_masked {
                    return more;
                }
                let [start, end] =
                    [self.reduction.start, self.reduction.end].map(|limit| dag.at(limit, at));
                let tests = [
                    dag.binary(BinaryOp::Ge, *place, start),
                    dag.binary(BinaryOp::Lt, *place, end),
                ];
                let counts = dag.all(&tests);
                dag.select(counts, more, sum)
            })
        });
        let firsts = frame.firsts.clone();
        frame.section(&firsts, vec![batch])
    }

    /// Declares the limits of the loop, which cells beyond the edge cannot widen.
    pub fn limits(&self, frame: &mut Frame, code: &mut Block, start: Id, end: Id) -> [Id; 2] {
        let Span { lo, hi } = self.reduction.terms;
        [
            ("from", BinaryOp::Max, start, lo),
            ("to", BinaryOp::Min, end, hi + 1),
        ]
        .map(|(side, op, limit, bound)| {
            let limit = frame.dag.binary_with(op, limit, bound);
            if frame.dag.as_int(limit).is_some() {
                return limit;
            }
            let name = frame
                .names
                .claim(&format!("{}_{side}", self.reduction.name));
            code.push(frame.define(&name, limit));
            frame.dag.named(&name)
        })
    }

    /// The threads that share a cell take its terms in turn, a vector each where the terms allow.
    fn strided(&self, frame: &mut Frame) -> Block {
        let (Reduction { name, terms, .. }, lanes) = (self.reduction, self.kernel.geometry.lanes);
        let [start, end] = [
            (self.reduction.start, BinaryOp::Min),
            (self.reduction.end, BinaryOp::Max),
        ]
        .map(|(limit, op)| {
            let each: Vec<Id> = self
                .cells
                .iter()
                .map(|at| frame.dag.at(limit, at))
                .collect();
            each.into_iter()
                .reduce(|a, b| frame.dag.binary(op, a, b))
                .unwrap_or(limit)
        });
        let each = covering(self.kernel.terms.tile, lanes);
        let (parts, offset) = frame.dag.linear_parts(start);
        let factors = parts
            .iter()
            .map(|part| part.1)
            .chain([WIDEST, each, offset, terms.lo]);
        let width = if self.kernel.terms.are_contiguous && terms.len() >= WIDEST {
            power_dividing(&factors.collect::<Vec<_>>())
        } else {
            1
        };

        let mut code = Block::new();
        let [from, to] = self.limits(frame, &mut code, start, end);
        let (first, name) = frame.variable(name, Span::new(terms.lo, terms.hi + 1 - width), width);
        let lane = frame.dag.named("lane");
        code.push(Stmt::Let(
            name.clone(),
            frame
                .dag
                .sum(&[(from, 1), (lane, if lanes > 1 { width } else { 0 })], 0),
        ));
        let places: Vec<Id> = (0..width)
            .map(|lane| frame.dag.offset(first, lane))
            .collect();
        let kind = LoopKind::Unrolled(Some(
            (each / width).min(covering(MOST_UNROLLED, self.cells.len() as i64).max(2)),
        ));
        let (whole, adding) = (
            frame.dag.offset(to, 1 - width),
            self.add(frame, &places, &[]),
        );
        let run = |end: Id| {
            Loop::resuming(&name, end)
                .by(lanes * width)
                .of_kind(kind)
                .around(adding)
        };
        if self.carried.is_empty() {
            code.push(run(whole));
        } else {
            let (stop, dag) = (frame.names.claim("stop"), &mut frame.dag);
            let next = dag.named(&name);
            let (left, goes_on) = (
                dag.binary(BinaryOp::Sub, whole, next),
                dag.binary(BinaryOp::Lt, next, whole),
            );
            let length = dag.binary_with(BinaryOp::Min, left, BLOCK * lanes);
            let mut block = vec![
                Stmt::Let(stop.clone(), dag.binary(BinaryOp::Add, next, length)),
                run(dag.named(&stop)),
            ];
            self.carry(frame, &mut code, &mut block, BLOCK);
            code.push(Stmt::While(goes_on, block));
        }
        if width > 1 && frame.dag.as_int(end).is_none_or(|end| end % width != 0) {
            let last = frame.known(&name, *terms, 1);
            code.push(Loop::resuming(&name, to).around(self.add(frame, &[last], &[])));
        }
        code
    }

    /// One thread adds a few terms to a few whole rows of totals at a time. The tile's other rows
    /// then find a chunk's operands in the cache.
    fn by_rows(&self, frame: &mut Frame, start: Batch) -> Block {
        let (body, terms, width) = (
            &self.kernel.stage.body,
            self.reduction.terms,
            self.kernel.terms_at_once(),
        );
        let (last, size) = (body.rank() - 1, round_up(self.kernel.terms.tile, width));
        let mut code = self.over_totals(frame, vec![start]);

        // Cells that are not computed need no totals, and reads for them would have to be clamped.
        let mut wanted = body.domain.clone();
        wanted[last] = body.computed[last];
        let all = frame.firsts.clone();
        frame.firsts[last] = wanted[last];
        let [chunk, name] = [
            format!("{}_chunk", self.reduction.name),
            self.reduction.name.clone(),
        ]
        .map(|name| frame.names.claim(&name));
        let start = frame.dag.named(&chunk);
        let (mut each, end) = (
            vec![Stmt::Let(name.clone(), start)],
            frame.dag.offset(start, size),
        );
        let end = frame.dag.binary_with(BinaryOp::Min, end, terms.hi + 1);
        for width in [width]
            .into_iter()
            .chain((terms.len() % width > 0).then_some(1))
        {
            let first = frame.known(&name, Span::new(terms.lo, terms.hi + 1 - width), 1);
            let places: Vec<Id> = (0..width)
                .map(|term| frame.dag.offset(first, term))
                .collect();
            let row = self.add(frame, &places, &[]);
            each.push(
                Loop::resuming(&name, end)
                    .whole_steps(width)
                    .around(rows::over_threads(frame, &wanted, last..last + 1, row)),
            );
        }
        frame.firsts = all;
        let chunks = Loop::new(&chunk, terms.limits(&mut frame.dag));
        let mut each = rows::over_threads(frame, &wanted, 0..last, each);
        self.carry(frame, &mut code, &mut each, size);
        code.push(chunks.by(size).around(each));
        code.extend(self.gather(frame));
        code
    }

    /// Halves the threads that hold a share of each total, until the first has all of it.
    fn tree(&self, frame: &mut Frame) -> Block {
        let geometry = &self.kernel.geometry;
        let lengths = [self.cells.len() as i64, geometry.threads()];
        let mut declare = |id: &Id| frame.shared("shares", frame.dag.ty(*id).element(), &lengths);
        let shared: Vec<Source> = self.reduction.nodes.iter().map(&mut declare).collect();
        let (own, width) = (frame.thread(), frame.dag.named("width"));
        let other = frame.dag.linear(
            frame.dag.ty(own),
            &[(own, 1), (width, geometry.stride(None))],
            0,
        );
        let share = |frame: &mut Frame, total: &Total, thread: Id| {
            let cell = frame.dag.int(total.cell as i64);
            frame.cell(shared[total.node], vec![cell, thread])
        };
        let offer = self.for_each(frame, |frame, total| share(frame, &total, own));
        let offer = offer
            .into_iter()
            .map(|assignment| Assignment::new(assignment.value, assignment.target));
        let take = self.for_each(frame, |frame, total| {
            let share = share(frame, &total, other);
            frame.dag.combine(total.reducer, total.value, share)
        });
        // Each thread offers its share once, so no entry is written while another thread reads it.
        let [offer, take] = [offer.collect(), take].map(|batch| frame.section(&[], vec![batch]));
        let (lane, dag) = (frame.dag.named("lane"), &mut frame.dag);
        let [ahead, beyond, partner] =
            [-1, -2, 1].map(|factor| dag.sum(&[(lane, 1), (width, factor)], 0));
        let tests = [
            (BinaryOp::Ge, ahead, 0),
            (BinaryOp::Lt, beyond, 0),
            (BinaryOp::Lt, ahead, 0),
            (BinaryOp::Lt, partner, geometry.lanes),
        ];
        let tests = tests.map(|(op, value, limit)| dag.binary_with(op, value, limit));
        let round = vec![
            Stmt::If(dag.all(&tests[..2]), offer, Block::new()),
            Stmt::Barrier,
            Stmt::If(dag.all(&tests[2..]), take, Block::new()),
            Stmt::Assign(
                Symbol::named("width"),
                dag.binary_with(BinaryOp::FloorDiv, width, 2),
            ),
        ];
        let widest = (geometry.lanes as u64).next_power_of_two() / 2;
        vec![
            Stmt::Let("width".into(), dag.int(widest as i64)),
            Stmt::While(dag.binary_with(BinaryOp::Gt, width, 0), round),
        ]
    }
}
