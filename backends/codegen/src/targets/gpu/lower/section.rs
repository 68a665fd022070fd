//! Straight-line code: assignments, with every read kept safe and neighbouring cells moved as vectors.

use std::collections::{BTreeMap, HashMap};

use spaces::program::{BinaryOp, Boundary, Source};

use super::frame::Frame;
use crate::expr::{Dag, Id, Node, Region, Span, Var};
use crate::integers::round_down;
use crate::ir::{Block, Init, Mode, Queue, Space, Stmt, Store, Transfer, Word};
use crate::targets::gpu::memory::power_dividing;
use crate::targets::gpu::subscripts::unguarded;

#[derive(Clone, Copy)]
pub struct Assignment {
    /// A cell, from [`Frame::cell`].
    pub target: Id,
    pub value: Id,
    pub when: Option<Id>,
}

impl Assignment {
    pub fn new(target: Id, value: Id) -> Self {
        Self {
            target,
            value,
            when: None,
        }
    }

    /// Gives the cell `at` its `kept` value, if it lies in `domain` and is not `valid`.
    pub fn fallback(
        dag: &mut Dag,
        target: Id,
        (valid, kept): (Id, Id),
        at: &[Id],
        domain: &[Span],
    ) -> Self {
        let tests = [
            dag.binary_with(BinaryOp::Eq, valid, 0),
            dag.within(at, domain),
        ];
        Self {
            target,
            value: kept,
            when: Some(dag.all(&tests)),
        }
    }
}

/// Assignments whose values are all computed before any cell changes.
pub type Batch = Vec<Assignment>;

/// An aligned vector: its buffer, its first cell and its width.
type Vector = (Source, Vec<Id>, i64);

/// Vectors to load, with the reads that each serves, by lane.
type Loads = Vec<(Vector, Vec<(Id, usize)>)>;

impl Frame<'_> {
    /// The batches in order, for threads whose first cells lie in `firsts`.
    pub fn section(&mut self, firsts: &[Span], batches: Vec<Batch>) -> Block {
        let (mut region, mut code, mut served) =
            (self.pipeline.region(firsts), Block::new(), Vec::new());
        for batch in batches {
            let mut stores = Vec::from_iter(
                batch
                    .into_iter()
                    .filter_map(|assignment| self.place(&mut region, assignment)),
            );
            let roots = Vec::from_iter(
                stores
                    .iter()
                    .flat_map(|store| [store.value].into_iter().chain(store.when)),
            );
            let mut loads = Loads::new();
            let roots = self.addressed(&mut region, &roots, &mut loads);
            code.extend(
                loads
                    .into_iter()
                    .map(|(vector, reads)| self.load(vector, &reads, &mut served)),
            );
            let places = stores
                .iter_mut()
                .flat_map(|store| [&mut store.value].into_iter().chain(&mut store.when));
            places
                .zip(self.dag.replace_all(&roots, &served))
                .for_each(|(place, root)| *place = root);
            code.push(Stmt::Store(self.joined(stores)));
        }
        code
    }

    /// Starts to copy the cells that `reads` name to a word of shared memory, all at once if they make one too.
    pub fn queue_copies(
        &mut self,
        firsts: &[Span],
        (target, first): (Source, Id),
        reads: &[Id],
    ) -> Block {
        let mut region = self.pipeline.region(firsts);
        let mut words = Vec::new();
        for read in region.specialise(&mut self.dag, reads) {
            let Node::Read { source, at } = self.dag.node(read).clone() else {
                unreachable!("only a cell can be copied");
            };
            self.meet(source);
            let at = self.relative(source, &at);
            words.push(((source, at.clone(), 1), self.vector_around(source, &at)));
        }
        let width = reads.len();
        let fills_it = |(vector, _): &(Vector, usize)| {
            vector.2 == width as i64
                && (0..width).all(|lane| words[lane].1 == Some((vector.clone(), lane)))
        };
        let words = match words[0].1.clone().filter(fills_it) {
            Some((whole, _)) => vec![whole],
            None => words.into_iter().map(|word| word.0).collect(),
        };
        let copy = |(lane, (source, at, width)): (i64, Vector)| {
            let from = Word(source, self.guarded(&mut region, source, &at, width));
            let to = Word(target, vec![self.dag.offset(first, lane)]);
            Stmt::Copy(Transfer::of_run(
                &mut self.dag,
                [to, from],
                width,
                Mode::Queued(Queue::Loads),
            ))
        };
        (0..).zip(words).map(copy).collect()
    }

    /// Declares an integer, which may read memory.
    pub fn define(&mut self, name: &str, value: Id) -> Stmt {
        let mut region = self.pipeline.region(&self.firsts);
        Stmt::Let(
            name.to_owned(),
            self.addressed(&mut region, &[value], &mut Vec::new())[0],
        )
    }

    /// With subscripts that count from its buffer's start. `None` if it never happens here.
    fn place(
        &mut self,
        region: &mut Region,
        Assignment {
            target,
            value,
            when,
        }: Assignment,
    ) -> Option<Store> {
        let when = when.map(|when| region.specialise(&mut self.dag, &[when])[0]);
        let Node::Read { source, at } = self.dag.node(target).clone() else {
            unreachable!("only a cell can be assigned");
        };
        let (at, outcome) = (
            region.specialise(&mut self.dag, &at),
            when.and_then(|when| self.dag.as_int(when)),
        );
        (outcome != Some(0)).then(|| Store {
            when: when.filter(|_| outcome.is_none()),
            ..Store::new(source, self.relative(source, &at), value)
        })
    }

    /// Loads a vector into a word of its own, and adds to `served` the lane that stands for each of its reads.
    fn load(
        &mut self,
        (source, first, width): Vector,
        reads: &[(Id, usize)],
        served: &mut Vec<(Id, Id)>,
    ) -> Stmt {
        let buffer = &self.memories[&source].buffer;
        let word = self.add(
            &format!("{}_word{}", buffer.name, self.memories.len()),
            buffer.element,
            &[width],
            Space::Private,
        );
        self.memories
            .entry(word)
            .and_modify(|memory| memory.buffer.has_words = true);
        for (read, lane) in reads {
            let at = vec![self.dag.int(*lane as i64)];
            served.insert(0, (*read, self.dag.read(self.dag.ty(*read), word, at)));
        }
        Stmt::Alloc(word, Init::Word(Word(source, first)))
    }

    /// The roots with each read relative to its buffer and safe. Those that vectors serve are added to `loads`.
    fn addressed(&mut self, region: &mut Region, roots: &[Id], loads: &mut Loads) -> Vec<Id> {
        let roots = region.specialise(&mut self.dag, roots);
        let mut candidates: BTreeMap<Vector, Vec<(Id, usize)>> = BTreeMap::new();
        let mut new: HashMap<Id, Id> = HashMap::new();
        for old in self.dag.reachable(&roots) {
            let operands: Vec<Id> = self
                .dag
                .node(old)
                .operands()
                .iter()
                .map(|x| new[x])
                .collect();
            let Node::Read { source, .. } = *self.dag.node(old) else {
                new.insert(old, self.dag.with_operands(old, &operands));
                continue;
            };
            self.meet(source);
            let at = self.relative(source, &operands);
            let safe = self.guarded(region, source, &at, 1);
            let read = self.dag.read(self.dag.ty(old), source, safe);
            new.insert(old, read);
            if let Some(((_, first, width), lane)) = self
                .vector_around(source, &at)
                .filter(|_| self.is_outside_loops(read))
            {
                let first = self.guarded(region, source, &first, width);
                candidates
                    .entry((source, first, width))
                    .or_default()
                    .push((read, lane));
            }
        }
        // A clamp may make one read of two that differ, and then a vector could give the wrong one.
        let mut lanes_of: HashMap<Id, usize> = HashMap::new();
        candidates
            .values()
            .flatten()
            .for_each(|(read, _)| *lanes_of.entry(*read).or_default() += 1);
        let is_worthwhile = |((_, _, width), reads): &(Vector, Vec<(Id, usize)>)| {
            2 * reads.len() as i64 > *width && reads.iter().all(|(read, _)| lanes_of[read] == 1)
        };
        loads.extend(candidates.into_iter().filter(is_worthwhile));
        roots.iter().map(|root| new[root]).collect()
    }

    fn is_outside_loops(&self, id: Id) -> bool {
        !self
            .dag
            .vars(id)
            .iter()
            .any(|var| matches!(var, Var::Counter(_)))
    }

    fn relative(&mut self, source: Source, at: &[Id]) -> Vec<Id> {
        let mut at = at.to_vec();
        for (subscript, (start, is_guarded)) in at.iter_mut().zip(&self.memories[&source].starts) {
            let bare = if *is_guarded {
                unguarded(&mut self.dag, *subscript)
            } else {
                *subscript
            };
            *subscript = self
                .dag
                .linear(self.dag.ty(bare), &[(bare, 1), (*start, -1)], 0);
        }
        at
    }

    /// Threads at the rim compute cells that nobody wants, so reads are clamped unless they cannot stray.
    fn guarded(&mut self, region: &mut Region, source: Source, at: &[Id], width: i64) -> Vec<Id> {
        let (memory, mut at) = (&self.memories[&source], at.to_vec());
        for axis in (0..memory.starts.len()).filter(|axis| memory.starts[*axis].1) {
            let room = memory.buffer.lengths(&self.dag)[axis]
                - if axis + 1 == at.len() { width - 1 } else { 0 };
            if !Span::new(0, room - 1).covers(region.range(&mut self.dag, at[axis])) {
                at[axis] = self.dag.edge(Boundary::Fixed, at[axis], room);
            }
        }
        at
    }

    /// The aligned vector that holds a cell, and the cell's lane in it.
    fn vector_around(&mut self, source: Source, at: &[Id]) -> Option<(Vector, usize)> {
        let (widest, (last, outer)) = (self.memories[&source].width?, at.split_last()?);
        let (index, period) = match *self.dag.node(*last) {
            Node::Edge {
                rule: Boundary::Periodic,
                index,
                extent,
                ..
            } => (index, Some(extent)),
            _ => (*last, None),
        };
        let (terms, offset) = self.dag.linear_parts(index);
        let multiples = terms
            .iter()
            .map(|(term, factor)| factor.wrapping_mul(*self.multiples.get(term).unwrap_or(&1)));
        let width = power_dividing(&multiples.chain([widest]).chain(period).collect::<Vec<_>>());
        let lane = offset - round_down(offset, width);
        let first = self.dag.offset(index, -lane);
        let first = period.map_or(first, |extent| {
            self.dag.edge(Boundary::Periodic, first, extent)
        });
        (width > 1).then(|| ((source, [outer, &[first]].concat(), width), lane as usize))
    }

    /// Joins runs of stores that fill a vector under one condition.
    fn joined(&mut self, stores: Vec<Store>) -> Vec<Store> {
        let vectors: Vec<_> = stores
            .iter()
            .map(|store| self.vector_around(store.target, &store.at))
            .collect();
        let mut joined: Vec<Store> = Vec::new();
        let mut joined_until = 0;
        for (place, store) in stores.iter().enumerate() {
            if place < joined_until {
                continue;
            }
            let width = vectors[place]
                .as_ref()
                .map_or(1, |(vector, _)| vector.2 as usize);
            let follows = |lane: usize| {
                let own = vectors[place]
                    .as_ref()
                    .map(|(vector, _)| (vector.clone(), lane));
                vectors.get(place + lane) == Some(&own) && stores[place + lane].when == store.when
            };
            joined_until = place + if (0..width).all(follows) { width } else { 1 };
            let rest_of_word = stores[place + 1..joined_until]
                .iter()
                .map(|store| store.value)
                .collect();
            joined.push(Store {
                rest_of_word,
                ..store.clone()
            });
        }
        joined
    }
}
