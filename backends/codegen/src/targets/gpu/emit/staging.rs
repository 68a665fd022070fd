//! The loop over chunks of terms whose operands a block first copies to shared memory.

use spaces::program::{BinaryOp, Source, Type};

use super::frame::Frame;
use super::reduction::Totals;
use super::section::{Assignment, Batch};
use crate::expr::{Id, Node, Span, Var};
use crate::integers::round_down;
use crate::print::{Block, Loop};
use crate::targets::gpu::cells::Staged;
use crate::targets::gpu::memory::{WIDEST, covering, power_dividing};
use crate::targets::gpu::stage_analysis::Term;
use crate::targets::gpu::subscripts::{unflatten, unguarded};

/// The most operations in a chunk's unrolled text.
const LONGEST_UNROLLED: i64 = 4096;

struct Staging<'a> {
    staged: &'a Staged<'a>,
    shared: Source,
    /// Where a thread's share waits between device memory and shared memory.
    registers: Source,
    /// For each of those: its place in the box, and whether the box has one for this thread.
    places: Vec<(Vec<Id>, Id)>,
}

pub fn write(frame: &mut Frame, totals: &Totals) -> Block {
    let (kernel, reduction) = (totals.kernel, totals.reduction);
    let (size, terms) = (kernel.terms.tile, reduction.terms);
    let mut code = Block::default();
    let (start, end) = block_limits(frame, totals);
    let [from, to] = totals.limits(frame, &mut code, start, end);
    let (multiple, starts) = match frame.dag.as_int(start) {
        Some(start) => (
            power_dividing(&[WIDEST, size, start]),
            Span::new(terms.lo, terms.lo + round_down(terms.len() - 1, size)),
        ),
        None => (1, terms),
    };
    let (chunk, chunk_name) =
        frame.variable(&format!("{}_chunk", reduction.name), starts, multiple);
    let copies: Vec<Staging> = kernel
        .staged
        .iter()
        .map(|staged| Staging::new(frame, staged, kernel.buffers(), multiple))
        .collect();
    let barrier = frame.language.spelling().barrier;
    let fetch = |frame: &mut Frame, chunk: Id| {
        copies
            .iter()
            .map(|copy| copy.fetch(frame, chunk))
            .collect::<Vec<_>>()
    };
    let share = |frame: &mut Frame, slot: Id| {
        copies
            .iter()
            .map(|copy| copy.share(frame, slot))
            .collect::<Vec<_>>()
    };
    let section = |frame: &mut Frame, code: &mut Block, batches: Vec<Batch>| {
        code.braced("", frame.section(&[], batches))
    };

    let (zero, mut each) = (frame.dag.int(0), Block::default());
    if kernel.terms.prefetched {
        frame.pinned.extend(
            kernel
                .staged
                .iter()
                .flat_map(|staged| &staged.operand.global)
                .map(|global| global.place),
        );
        let (next, next_name) =
            frame.variable(&format!("{}_next", reduction.name), starts, multiple);
        let mut first = Block::of(format!(
            "const int {next_name} = tune_min_i32({from}, {});",
            starts.hi
        ));
        let batches = fetch(frame, next);
        first.append(frame.section(&[], batches));
        code.braced("", first);
        code.line("int slot = 0;");
        let slot = frame.known("slot", Span::BOOLEAN, 1);
        each.comment("The next chunk is on its way while this one is used.");
        each.line(format!(
            "const int {next_name} = tune_min_i32({chunk_name} + {size}, {});",
            starts.hi
        ));
        // Compilers move a load down towards its use, but not past a barrier.
        let batches = [share(frame, slot), fetch(frame, next)].concat();
        section(frame, &mut each, batches);
        each.line(barrier);
        each.append(use_chunk(frame, totals, &copies, (chunk, slot), &to));
        each.line("slot ^= 1;");
    } else {
        let batches = [fetch(frame, chunk), share(frame, zero)].concat();
        section(frame, &mut each, batches);
        each.line(barrier);
        each.append(use_chunk(frame, totals, &copies, (chunk, zero), &to));
        each.line(barrier);
    }
    totals.carry(frame, &mut code, &mut each, size);
    code.line("#pragma unroll 1");
    code.repeat(
        Loop::new(&chunk_name, from, to).of_type("int").by(size),
        each,
    );
    code
}

/// Limits that hold for every cell of the tile, and leave no term if none of them wants the totals.
fn block_limits(frame: &mut Frame, totals: &Totals) -> (Id, Id) {
    let reduction = totals.reduction;
    let [start, end] = [
        (reduction.start, -1, reduction.terms.lo),
        (reduction.end, 1, reduction.terms.hi + 1),
    ]
    .map(|(limit, sign, bound)| {
        extreme(frame, limit, sign).unwrap_or_else(|| frame.dag.int(bound))
    });
    let wanted = reduction
        .wanted
        .and_then(|test| match *frame.dag.node(test) {
            Node::Binary(op, sum, limit) if frame.dag.as_int(limit).is_some() => {
                let best = extreme(frame, sum, if op == BinaryOp::Ge { 1 } else { -1 })?;
                Some(frame.dag.binary(op, best, limit))
            }
            _ => None,
        });
    (
        start,
        wanted.map_or(end, |wanted| frame.dag.select(wanted, end, start)),
    )
}

/// The greatest value in the tile of a sum of indices, or with a negative `sign` the least.
fn extreme(frame: &mut Frame, sum: Id, sign: i64) -> Option<Id> {
    let (mut terms, mut constant) = frame.dag.linear_parts(sum);
    for (term, factor) in &mut terms {
        match *frame.dag.node(*term) {
            Node::Var(Var::Index(axis)) => {
                *term = frame.origins[axis];
                constant += if sign * *factor > 0 {
                    *factor * (frame.geometry.axes[axis].tile() - 1)
                } else {
                    0
                };
            }
            Node::Var(Var::Step) => {}
            _ => return None,
        }
    }
    Some(frame.dag.linear(Type::I32, &terms, constant))
}

fn use_chunk(
    frame: &mut Frame,
    totals: &Totals,
    copies: &[Staging],
    (chunk, slot): (Id, Id),
    to: &str,
) -> Block {
    let (kernel, size) = (totals.kernel, totals.kernel.terms.tile);
    let (term, name) = frame.variable(&totals.reduction.name, Span::axis(size as usize), 1);
    let redirect: Vec<(Id, Id)> = copies
        .iter()
        .flat_map(|copy| copy.redirect(frame, chunk, slot))
        .collect();
    let place = frame.dag.binary(BinaryOp::Add, chunk, term);
    let body = totals.add(frame, &[place], &redirect);
    let work = kernel.stage_analysis.own().work.total() / totals.reduction.terms.len() as f64;
    let is_short =
        work * (size * kernel.geometry.cells_per_thread()) as f64 <= 2.0 * LONGEST_UNROLLED as f64;
    let mut whole = Block::of(if is_short {
        "#pragma unroll"
    } else {
        "#pragma unroll 2"
    });
    whole.repeat(
        Loop::new(&name, "0", size.to_string()).of_type("int"),
        body.clone(),
    );
    let has_constant_limits = [totals.reduction.start, totals.reduction.end]
        .iter()
        .all(|limit| frame.dag.as_int(*limit).is_some());
    if kernel.is_masked || has_constant_limits && totals.reduction.terms.len() % size == 0 {
        return whole;
    }
    let (chunk, mut code, mut rest) = (
        frame.name_of(chunk),
        Block::default(),
        Block::of("#pragma unroll 1"),
    );
    rest.repeat(
        Loop::new(&name, "0", format!("{to} - {chunk}")).of_type("int"),
        body,
    );
    code.when(&format!("{chunk} + {size} <= {to}"), whole);
    code.braced("else", rest);
    code
}

impl<'a> Staging<'a> {
    /// The threads take the box's vectors in turn. Every chunk starts at a multiple of `chunk_multiple`.
    fn new(frame: &mut Frame, staged: &'a Staged, buffers: i64, chunk_multiple: i64) -> Self {
        let operand = staged.operand;
        let global = operand
            .global
            .as_ref()
            .expect("only device memory is staged");
        let (row, mut lengths) = (operand.subscripts.len() - 1, staged.lengths.clone());
        let multiple = |(term, factor): &(Term, i64)| match term {
            Term::Index(axis) => factor * frame.geometry.axes[*axis].alignment(),
            _ => factor * chunk_multiple,
        };
        let factors = operand.subscripts[row].terms.iter().map(multiple);
        let width = power_dividing(
            &factors
                .chain([
                    global.width(),
                    lengths[row],
                    operand.subscripts[row].offsets.lo,
                ])
                .collect::<Vec<_>>(),
        );
        lengths[row] /= width;

        let (vectors, threads, thread) = (
            lengths.iter().product::<i64>(),
            frame.geometry.threads(),
            frame.thread(),
        );
        let mut places = Vec::new();
        for round in 0..covering(vectors, threads) {
            let dag = &mut frame.dag;
            let number = dag.offset(thread, round * threads);
            // Whole rows a round leave a thread in its column, and its addresses a constant apart.
            let mut at = match threads % lengths[row] {
                0 => {
                    let first = dag.binary_with(BinaryOp::FloorDiv, thread, lengths[row]);
                    let line = dag.offset(first, round * threads / lengths[row]);
                    [
                        unflatten(dag, line, &lengths[..row]),
                        vec![dag.binary_with(BinaryOp::Mod, thread, lengths[row])],
                    ]
                    .concat()
                }
                _ => unflatten(dag, number, &lengths),
            };
            let (vector, exists) = (at[row], dag.binary_with(BinaryOp::Lt, number, vectors));
            for lane in 0..width {
                at[row] = dag.linear(Type::I32, &[(vector, width)], lane);
                places.push((at.clone(), exists));
            }
        }
        Self {
            shared: frame.shared(
                &format!("{}_shared", global.name),
                operand.element,
                &[&[buffers], &staged.pitches[..]].concat(),
            ),
            registers: frame.registers(
                &format!("{}_next", global.name),
                operand.element,
                &[places.len() as i64],
            ),
            staged,
            places,
        }
    }

    /// The box's first cell along each axis, before any boundary rule.
    fn origin(&self, frame: &mut Frame, chunk: Id) -> Vec<Id> {
        let mut origin = Vec::new();
        for subscript in &self.staged.operand.subscripts {
            let first = |(term, factor): &(Term, i64)| match term {
                Term::Index(axis) => (frame.origins[*axis], *factor),
                _ => (chunk, *factor),
            };
            let terms: Vec<_> = subscript.terms.iter().map(first).collect();
            origin.push(frame.dag.linear(Type::I32, &terms, subscript.offsets.lo));
        }
        origin
    }

    fn fetch(&self, frame: &mut Frame, chunk: Id) -> Batch {
        let (operand, origin) = (self.staged.operand, self.origin(frame, chunk));
        let fetch = |(number, (place, _)): (usize, &(Vec<Id>, Id))| {
            let dag = &mut frame.dag;
            let subscript = |axis: usize| {
                let index = dag.binary(BinaryOp::Add, origin[axis], place[axis]);
                operand.subscripts[axis]
                    .rule
                    .map_or(index, |(rule, extent)| dag.edge(rule, index, extent))
            };
            let at = (0..origin.len()).map(subscript).collect();
            let value = frame
                .dag
                .read(operand.element.promoted(), operand.source, at);
            Assignment::new(frame.register(self.registers, &[number as i64]), value)
        };
        self.places.iter().enumerate().map(fetch).collect()
    }

    fn share(&self, frame: &mut Frame, slot: Id) -> Batch {
        let share = |(number, (place, exists)): (usize, &(Vec<Id>, Id))| Assignment {
            target: frame.cell(self.shared, self.subscripts(slot, place)),
            value: frame.register(self.registers, &[number as i64]),
            when: Some(*exists),
        };
        self.places.iter().enumerate().map(share).collect()
    }

    /// Each read of the operand, and the read of the copy that stands for it.
    fn redirect(&self, frame: &mut Frame, chunk: Id, slot: Id) -> Vec<(Id, Id)> {
        let (origin, dag) = (self.origin(frame, chunk), &mut frame.dag);
        let redirect = |read: &Id| {
            let at = dag.node(*read).operands();
            let relative = |(subscript, origin): (Id, &Id)| {
                let subscript = unguarded(dag, subscript);
                let index = dag.before_edge(subscript);
                dag.binary(BinaryOp::Sub, index, *origin)
            };
            let place: Vec<Id> = at.into_iter().zip(&origin).map(relative).collect();
            (
                *read,
                dag.read(dag.ty(*read), self.shared, self.subscripts(slot, &place)),
            )
        };
        self.staged.operand.reads.iter().map(redirect).collect()
    }

    fn subscripts(&self, slot: Id, place: &[Id]) -> Vec<Id> {
        [slot]
            .into_iter()
            .chain(self.staged.order.iter().map(|axis| place[*axis]))
            .collect()
    }
}
