//! Innermost loops as vectors: unroll-and-jam of the loops around them, and totals that each lane keeps for itself.

use std::collections::{BTreeMap, HashMap};

use spaces::affine::{Affine, Operator, Symbol as Index};
use spaces::program::Source;
use spaces::program::loops::{Stmt as Given, Store as GivenStore};

use super::Lowering;
use super::steps::Frame;
use crate::expr::{Id, Node, Symbol, Var};
use crate::ir::{Block, Init, Loop, LoopKind, Stmt, Store};
use crate::loops::scan::{Role, Scan, Step};
use crate::loops::syntax;

/// So many vectors of totals keep the adders busy, though each addition waits for the last.
const TOTALS_IN_FLIGHT: i64 = 4;

/// A buffer, and subscripts.
type Cell = (Source, Vec<Id>);

/// A vector loop around one atom.
struct Vector<'a> {
    scan: &'a Scan,
    totals: &'a BTreeMap<Source, Operator>,
    body: &'a [Given],
    indices: &'a [(Index, Affine)],
}

/// The atom in some steps, if nothing but its private locals stands around it.
fn only_atom(steps: &[Step]) -> Option<(usize, &[(Index, Affine)])> {
    match steps {
        [Step::Atom(atom, indices)] => Some((*atom, indices)),
        [Step::Local(_, axes, inner)] if axes.is_empty() => only_atom(inner),
        _ => None,
    }
}

impl Lowering<'_> {
    /// For a vector loop, or jammed loops around one. `None` if they are not one box.
    pub(super) fn vectors(&mut self, outermost: &Scan, frame: &Frame) -> Option<Block> {
        let (mut jammed, mut scan): (Vec<&Scan>, _) = (Vec::new(), outermost);
        while let (Role::Jammed, [Step::Loop(inner)]) = (&scan.role, &scan.body[..]) {
            jammed.push(scan);
            let mut limits = inner.limits.iter().flatten().flatten();
            if limits.any(|limit| jammed.iter().any(|outer| limit.has(outer.variable))) {
                return None;
            }
            scan = inner;
        }
        let (
            Role::Vector {
                totals,
                is_contiguous,
            },
            (atom, indices),
        ) = (&scan.role, only_atom(&scan.body)?)
        else {
            return None;
        };
        frame.plan.vectors.include(*is_contiguous).then_some(())?;
        let vector = Vector {
            scan,
            totals,
            body: &frame.plan.nest.atoms[atom].body,
            indices,
        };
        let mut block = Block::new();
        let limits = self.limits(scan, frame, &mut block);
        // Values are taken out of the loop, and may be there to read only if it runs.
        let runs = self
            .dag
            .binary(spaces::program::BinaryOp::Lt, limits[0], limits[1]);
        let inner = self.jam(&jammed, &vector, limits, std::slice::from_ref(frame));
        block.push(Stmt::when(&self.dag, runs, inner));
        Some(block)
    }

    /// `copies` are the rounds of outer loops that go through the vector loop together.
    fn jam(
        &mut self,
        jammed: &[&Scan],
        vector: &Vector,
        along: [Id; 2],
        copies: &[Frame],
    ) -> Block {
        let [scan, inner @ ..] = jammed else {
            return self.vector_loop(vector, along, copies);
        };
        let mut block = Block::new();
        let limits = self.limits(scan, &copies[0], &mut block);
        let (name, first) = self.counter(&scan.name, limits);
        block.push(Stmt::Let(name.clone(), limits[0]));
        let factor = copies[0].plan.unrolls.get(&scan.name).copied().unwrap_or(1);
        for factor in [factor].into_iter().chain((factor > 1).then_some(1)) {
            let rounds = itertools::iproduct!(copies, 0..factor);
            let copies =
                Vec::from_iter(rounds.map(|(frame, round)| {
                    frame.with(scan.variable, self.dag.offset(first, round))
                }));
            let body = self.scoped(|this| this.jam(inner, vector, along, &copies));
            block.push(
                Loop::resuming(&name, limits[1])
                    .whole_steps(factor)
                    .around(vec![body]),
            );
        }
        block
    }

    fn vector_loop(&mut self, vector: &Vector, limits: [Id; 2], copies: &[Frame]) -> Block {
        let (name, first) = self.counter(&vector.scan.name, limits);
        let mut block = Block::new();
        if vector.totals.is_empty() {
            let body = self.rounds(vector, first, copies, &mut block);
            block.push(
                Loop::new(&name, limits)
                    .of_kind(LoopKind::Independent)
                    .around(body),
            );
            return block;
        }
        let mut cells: Vec<(Cell, Operator)> = Vec::new();
        for frame in copies {
            self.enter(vector.indices, &frame.with(vector.scan.variable, first));
            for statement in syntax::statements(vector.body) {
                if let Given::Store(store) = statement
                    && let Some(operator) = vector.totals.get(&store.target)
                {
                    let cell = (self.cell(store.target, &store.at), *operator);
                    cells.extend((!cells.contains(&cell)).then_some(cell));
                }
            }
        }
        let moves = |id: &Id| {
            self.dag
                .symbols_of(*id)
                .any(|symbol| *symbol == Symbol::named(&name))
        };
        if cells.iter().flat_map(|(cell, _)| &cell.1).any(moves) {
            // The graph has not seen that a total stays in place.
            let frames = copies
                .iter()
                .map(|frame| frame.with(vector.scan.variable, first));
            let body = frames
                .flat_map(|frame| self.steps(&vector.scan.body, &frame))
                .collect();
            return vec![Loop::new(&name, limits).around(body)];
        }
        let narrowest = cells
            .iter()
            .map(|(cell, _)| self.buffers[&cell.0].element.bytes())
            .min()
            .unwrap_or(1);
        // A loop whose limits come from data, such as a row of a sparse matrix, is often short.
        let is_given = limits
            .iter()
            .any(|limit| self.range(*limit).magnitude() >= i32::MAX.into());
        let vectors = if is_given {
            1
        } else {
            (TOTALS_IN_FLIGHT / cells.len().max(1) as i64).max(1)
        };
        let longest = self
            .range(limits[1])
            .hi
            .saturating_sub(self.range(limits[0]).lo)
            .max(1);
        let lanes =
            (vectors * self.capacities.vector_bytes / narrowest as i64).min(1 << longest.ilog2());
        let steps = self.scoped(|this| {
            this.with_totals(vector, (&name, first), limits[1], lanes, &cells, copies)
        });
        let [start, end] = limits;
        let last = self.dag.offset(start, lanes);
        let is_long = self.dag.binary(spaces::program::BinaryOp::Le, last, end);
        block.extend([
            Stmt::Let(name.clone(), start),
            Stmt::when(&self.dag, is_long, vec![steps]),
        ]);
        let rest = self.rounds(vector, first, copies, &mut block);
        block.push(
            Loop::resuming(&name, end)
                .of_kind(LoopKind::Short)
                .around(rest),
        );
        block
    }

    /// Takes whole steps of some lanes, each of which has its own total for every one of some cells.
    fn with_totals(
        &mut self,
        vector: &Vector,
        (name, first): (&str, Id),
        end: Id,
        lanes: i64,
        cells: &[(Cell, Operator)],
        copies: &[Frame],
    ) -> Block {
        let all = [0, lanes].map(|limit| self.dag.int(limit));
        let (lane_name, lane) = self.counter("lane", all);
        let each_lane =
            |kind: LoopKind, body: Block| Loop::new(&lane_name, all).of_kind(kind).around(body);
        let (mut block, mut merges) = (Block::new(), Block::new());
        for (cell, operator) in cells {
            let element = self.buffers[&cell.0].element;
            let (totals, identity) = (
                self.buffer("totals", element, vec![lanes]),
                self.identity(*operator, element),
            );
            if self.dag.as_int(identity) == Some(0) || self.dag.as_float(identity) == Some(0.0) {
                block.push(Stmt::Alloc(totals, Init::Zeros));
            } else {
                let start = Stmt::Store(vec![Store::new(totals, vec![lane], identity)]);
                block.extend([
                    Stmt::Alloc(totals, Init::Anything),
                    each_lane(LoopKind::Independent, vec![start]),
                ]);
            }
            // Pairs are combined side by side, where one running total would wait for each.
            let mut left = Vec::from_iter((0..lanes).map(|lane| {
                let lane = self.dag.int(lane);
                self.read(totals, vec![lane])
            }));
            while left.len() > 1 {
                let (low, high) = left.split_at(left.len() / 2);
                left = low
                    .iter()
                    .zip(high)
                    .map(|(a, b)| self.combined(*operator, element, *a, *b))
                    .collect();
            }
            let old = self.read(cell.0, cell.1.clone());
            let merged = self.combined(*operator, element, old, left[0]);
            merges.push(Stmt::Store(vec![Store::new(
                cell.0,
                cell.1.clone(),
                merged,
            )]));
            self.stand_ins.insert(cell.clone(), (totals, vec![lane]));
        }
        let place = self.dag.sum(&[(first, 1), (lane, 1)], 0);
        let body = self.rounds(vector, place, copies, &mut block);
        self.stand_ins.clear();
        block.push(
            Loop::resuming(name, end)
                .whole_steps(lanes)
                .around(vec![each_lane(LoopKind::Independent, body)]),
        );
        [block, merges].concat()
    }

    /// What all the copies do at one place along the vector loop. What is the same at every place goes `before` it.
    fn rounds(
        &mut self,
        vector: &Vector,
        place: Id,
        copies: &[Frame],
        before: &mut Block,
    ) -> Block {
        let frames = Vec::from_iter(
            copies
                .iter()
                .map(|frame| frame.with(vector.scan.variable, place)),
        );
        match (vector.body, &vector.scan.body[..]) {
            ([Given::Store(store)], [Step::Atom(..)]) => {
                self.stores(vector, store, place, &frames, before)
            }
            (_, steps) => frames
                .iter()
                .flat_map(|frame| self.steps(steps, frame))
                .collect(),
        }
    }

    /// The copies of a single store. None reads what another stores, unless both update one cell.
    fn stores(
        &mut self,
        vector: &Vector,
        store: &GivenStore,
        place: Id,
        frames: &[Frame],
        before: &mut Block,
    ) -> Block {
        let mut each = Vec::new();
        for frame in frames {
            self.enter(vector.indices, frame);
            each.push(self.store(store));
        }
        let is_apart_or_same = |other: &Store| {
            let mut axes = other.at.iter().zip(&each[0].at);
            other.target != each[0].target
                || axes.all(|(a, b)| self.dag.linear_parts(*a).0 == self.dag.linear_parts(*b).0)
        };
        let may_merge = each.iter().all(is_apart_or_same);
        let olds = Vec::from_iter(
            each.iter()
                .map(|store| self.read(store.target, store.at.clone())),
        );
        let moving = Vec::from_iter(self.dag.symbols_of(place).cloned());
        let mut hoisted = HashMap::new();
        let mut merged: Vec<Store> = Vec::new();
        for (mut store, old) in each.into_iter().zip(&olds) {
            store.value = self.hoist(store.value, &moving, &olds, &mut hoisted, before);
            match merged
                .iter_mut()
                .find(|known| may_merge && (known.target, &known.at) == (store.target, &store.at))
            {
                Some(known) => {
                    let chained = self.dag.rewrite(&[store.value], |_, own, new| {
                        if own == *old { known.value } else { new }
                    });
                    known.value = chained[0];
                }
                None => merged.push(store),
            }
        }
        match may_merge {
            true => vec![Stmt::Store(merged)],
            false => merged
                .into_iter()
                .map(|store| Stmt::Store(vec![store]))
                .collect(),
        }
    }

    /// Computes once the parts of a value that read memory, but depend on no `moving` symbol and on none of the cells being updated.
    /// A compiler could not tell that the loop's stores leave them alone.
    fn hoist(
        &mut self,
        value: Id,
        moving: &[Symbol],
        updated: &[Id],
        done: &mut HashMap<Id, Id>,
        before: &mut Block,
    ) -> Id {
        if !self.dag.depends(value, Var::Data) || updated.contains(&value) {
            return value;
        }
        if let Some(known) = done.get(&value) {
            return *known;
        }
        let is_fixed = !self
            .dag
            .symbols_of(value)
            .any(|symbol| moving.contains(symbol))
            && !self
                .dag
                .reachable(&[value])
                .iter()
                .any(|part| updated.contains(part));
        let new = if is_fixed {
            let kept = self.buffer("kept", self.dag.ty(value).element(), Vec::new());
            before.extend([
                Stmt::Alloc(kept, Init::Anything),
                Stmt::Store(vec![Store::new(kept, Vec::new(), value)]),
            ]);
            self.read(kept, Vec::new())
        } else if let Node::Read { .. } = self.dag.node(value) {
            value
        } else {
            let operands = self.dag.node(value).operands().into_iter();
            let operands = Vec::from_iter(
                operands.map(|operand| self.hoist(operand, moving, updated, done, before)),
            );
            self.dag.with_operands(value, &operands)
        };
        done.insert(value, new);
        new
    }
}
