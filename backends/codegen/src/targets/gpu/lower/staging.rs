//! The loop over chunks of terms whose operands a block first copies to shared memory.

use spaces::program::{BinaryOp, Source, Type};

use super::frame::Frame;
use super::reduction::Totals;
use super::section::{Assignment, Batch};
use crate::expr::{Dag, Id, Node, Span, Symbol, Var};
use crate::integers::round_down;
use crate::ir::{Block, Loop, LoopKind, Stmt};
use crate::targets::gpu::cells::Staged;
use crate::targets::gpu::memory::{WIDEST, covering, power_dividing, widest};
use crate::targets::gpu::stage_analysis::Term;
use crate::targets::gpu::subscripts::unguarded;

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

pub fn lower(frame: &mut Frame, totals: &Totals) -> Block {
    let (kernel, reduction) = (totals.kernel, totals.reduction);
    let (size, terms) = (kernel.terms.tile, reduction.terms);
    let mut code = Block::new();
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

    let (zero, mut each) = (frame.dag.int(0), Block::new());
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
        let ahead = frame.dag.offset(chunk, size);
        let [first, following] = [from, ahead].map(|start| {
            Stmt::Let(
                next_name.clone(),
                frame.dag.binary_with(BinaryOp::Min, start, starts.hi),
            )
        });
        let batches = fetch(frame, next);
        code.push(Stmt::Scope(
            [vec![first], frame.section(&[], batches)].concat(),
        ));
        code.push(Stmt::Let("slot".into(), zero));
        let slot = frame.known("slot", Span::BOOLEAN, 1);
        each.extend([
            Stmt::Comment("The next chunk is on its way while this one is used.".into()),
            following,
        ]);
        // Compilers move a load down towards its use, but not past a barrier.
        let batches = [share(frame, slot), fetch(frame, next)].concat();
        each.extend(frame.section(&[], batches));
        each.push(Stmt::Barrier);
        each.push(use_chunk(frame, totals, &copies, (chunk, slot), to));
        each.push(Stmt::Assign(
            Symbol::named("slot"),
            frame.dag.binary_with(BinaryOp::BitXor, slot, 1),
        ));
    } else {
        let batches = [fetch(frame, chunk), share(frame, zero)].concat();
        each.extend(frame.section(&[], batches));
        each.extend([
            Stmt::Barrier,
            use_chunk(frame, totals, &copies, (chunk, zero), to),
            Stmt::Barrier,
        ]);
    }
    totals.carry(frame, &mut code, &mut each, size);
    code.push(
        Loop::new(&chunk_name, [from, to])
            .by(size)
            .of_kind(LoopKind::Unrolled(Some(1)))
            .around(each),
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
    to: Id,
) -> Stmt {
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
    let whole = Loop::counted(&mut frame.dag, &name, size)
        .of_kind(LoopKind::Unrolled((!is_short).then_some(2)))
        .around(body.clone());
    let has_constant_limits = [totals.reduction.start, totals.reduction.end]
        .iter()
        .all(|limit| frame.dag.as_int(*limit).is_some());
    if kernel.is_masked || has_constant_limits && totals.reduction.terms.len() % size == 0 {
        return whole;
    }
    let left = frame.dag.binary(BinaryOp::Sub, to, chunk);
    let rest = Loop::new(&name, [frame.dag.int(0), left])
        .of_kind(LoopKind::Unrolled(Some(1)))
        .around(body);
    Stmt::If(
        frame.dag.binary_with(BinaryOp::Ge, left, size),
        vec![whole],
        vec![rest],
    )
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
                        dag.unflatten(line, &lengths[..row]),
                        vec![dag.binary_with(BinaryOp::Mod, thread, lengths[row])],
                    ]
                    .concat()
                }
                _ => dag.unflatten(number, &lengths),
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
                &[buffers, staged.cells],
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
            target: {
                let at = self.subscripts(&mut frame.dag, slot, place);
                frame.cell(self.shared, at)
            },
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
            let at = self.subscripts(dag, slot, &place);
            (*read, dag.read(dag.ty(*read), self.shared, at))
        };
        self.staged.operand.reads.iter().map(redirect).collect()
    }

    fn subscripts(&self, dag: &mut Dag, slot: Id, place: &[Id]) -> Vec<Id> {
        let word = dag.binary_with(
            BinaryOp::FloorDiv,
            place[place.len() - 1],
            widest(self.staged.operand.element),
        );
        let terms = place
            .iter()
            .copied()
            .zip(self.staged.strides.iter().copied());
        vec![
            slot,
            dag.linear(
                Type::I32,
                &Vec::from_iter(terms.chain([(word, self.staged.skew)])),
                0,
            ),
        ]
    }
}
