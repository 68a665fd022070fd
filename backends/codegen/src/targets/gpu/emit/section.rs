//! Straight-line code: assignments, printed with every read kept safe and neighbouring cells moved as vectors.

use std::collections::{BTreeMap, HashMap};

use spaces::program::{Boundary, Source};

use super::frame::{Frame, Memory};
use super::spelling::vector_type;
use crate::expr::{Id, Node, Region, Span, Var};
use crate::integers::round_down;
use crate::print::{Block, Printer, Subscripts, Symbols, c_type};
use crate::targets::gpu::memory::{WIDEST, power_dividing};
use crate::targets::gpu::subscripts::unguarded;

const LANES: [&str; WIDEST as usize] = ["x", "y", "z", "w"];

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
}

/// Assignments whose values are all computed before any cell of device memory changes.
pub type Batch = Vec<Assignment>;

/// An aligned vector in device memory: its buffer, its first cell and its width.
type Vector = (Source, Vec<Id>, i64);

/// A batch whose subscripts count from each buffer's start.
struct PlacedBatch {
    /// With the reads that each serves, by lane.
    loads: Vec<(Vector, Vec<(Id, usize)>)>,
    stores: Vec<Store>,
}

struct Store {
    source: Source,
    at: Vec<Id>,
    /// Several make a vector.
    values: Vec<Id>,
    when: Id,
}

impl Frame<'_> {
    /// The batches in order, for threads whose first cells lie in `firsts`. The code needs braces of its own.
    pub fn section(&mut self, firsts: &[Span], batches: Vec<Batch>) -> Block {
        let mut region = self.pipeline.region(firsts);
        let placed: Vec<PlacedBatch> = batches
            .into_iter()
            .map(|batch| self.place(&mut region, batch))
            .collect();
        let those = |wanted: fn(&Memory) -> bool| {
            let sources = self.memories.iter().filter(|entry| wanted(entry.1));
            sources.map(|entry| *entry.0).collect::<Vec<_>>()
        };
        let globals = those(|memory| memory.width.is_some());
        let registers = those(|memory| memory.width.is_none() && memory.buffer.lengths.is_empty());
        let mut printer = self.printer();
        placed
            .iter()
            .for_each(|batch| print(&mut printer, batch, &globals, &registers));
        printer.finish().0
    }

    /// Declares an integer in `code`, which goes on in the same braces.
    pub fn define(&mut self, code: &mut Block, name: &str, value: Id) {
        let mut region = self.pipeline.region(&self.firsts);
        let value = self.addressed(&mut region, &[value], &mut Vec::new());
        let mut printer = self.printer();
        let value = printer.values(&value, false).remove(0);
        let names = printer.names().clone();
        code.append(printer.finish().0);
        code.line(format!("const int {name} = {value};"));
        self.names = names;
    }

    fn printer(&mut self) -> Printer<'_> {
        let buffers = self.memories.iter().map(|(source, memory)| {
            let mut buffer = memory.buffer.clone();
            if let Source::Table(_) = source {
                buffer.lengths.clear();
            }
            (*source, buffer)
        });
        let symbols = Symbols {
            names: self.names.clone(),
            indices: self.indices.clone(),
            counters: self.graph.counters.clone(),
            buffers: buffers.collect(),
        };
        let mut printer = Printer::of_scalars(&mut self.dag, symbols, Subscripts::Flat);
        self.variables
            .iter()
            .for_each(|(var, name)| printer.fix(*var, name));
        printer
    }

    fn place(&mut self, region: &mut Region, batch: Batch) -> PlacedBatch {
        let always = self.dag.int(1);
        let mut stores = Vec::new();
        for Assignment {
            target,
            value,
            when,
        } in batch
        {
            let when = region.specialise(&mut self.dag, &[when.unwrap_or(always)])[0];
            let Node::Read { source, at } = self.dag.node(target).clone() else {
                unreachable!("only a cell can be assigned");
            };
            if self.dag.as_int(when) != Some(0) {
                let at = region.specialise(&mut self.dag, &at);
                stores.push(Store {
                    source,
                    at: self.relative(source, &at),
                    values: vec![value],
                    when,
                });
            }
        }
        let roots: Vec<Id> = stores
            .iter()
            .flat_map(|store| [store.values[0], store.when])
            .collect();
        let mut loads = Vec::new();
        let roots = self.addressed(region, &roots, &mut loads);
        for (store, roots) in stores.iter_mut().zip(roots.chunks(2)) {
            (store.values[0], store.when) = (roots[0], roots[1]);
        }
        PlacedBatch {
            loads,
            stores: self.joined(stores),
        }
    }

    /// The roots with each read relative to its buffer and safe. Those that vectors serve are added to `loads`.
    fn addressed(
        &mut self,
        region: &mut Region,
        roots: &[Id],
        loads: &mut Vec<(Vector, Vec<(Id, usize)>)>,
    ) -> Vec<Id> {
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
        let is_fixed = |var: &Var| {
            !matches!(var, Var::Counter(_)) || self.variables.iter().any(|known| known.0 == *var)
        };
        self.dag.vars(id).iter().all(is_fixed)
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
            let room =
                memory.buffer.lengths[axis] - if axis + 1 == at.len() { width - 1 } else { 0 };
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
            .map(|store| self.vector_around(store.source, &store.at))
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
            let values = stores[place..joined_until]
                .iter()
                .map(|store| store.values[0])
                .collect();
            joined.push(Store {
                values,
                at: store.at.clone(),
                ..*store
            });
        }
        joined
    }
}

fn print(printer: &mut Printer, batch: &PlacedBatch, globals: &[Source], registers: &[Source]) {
    for ((source, first, width), reads) in &batch.loads {
        let element = printer.element(*source);
        let vector = vector_type(element, *width);
        let load = format!(
            "tune_load({vector}, {}, {})",
            printer.buffer_name(*source),
            printer.flat_subscript(*source, first)
        );
        let name = printer.declare(&vector, &load);
        for (read, lane) in reads {
            let wanted = printer.dag.ty(*read).element();
            let cast = if wanted == element {
                String::new()
            } else {
                format!("({})", c_type(wanted))
            };
            printer.bind(*read, &format!("{cast}{name}.{}", LANES[*lane]));
        }
    }
    // A register reads better by its own name than by another.
    let all: Vec<Id> = batch
        .stores
        .iter()
        .flat_map(|store| store.values.iter().copied())
        .collect();
    for id in printer.dag.reachable(&all) {
        if let Node::Read { source, at } = printer.dag.node(id).clone()
            && registers.contains(&source)
            && printer.element(source) == printer.dag.ty(id).element()
        {
            let name = printer.cell(source, &at);
            printer.bind(id, &name);
        }
    }
    // A lone read of device memory under a condition is made only there.
    let lazy_read = |printer: &Printer, store: &Store| match printer.dag.node(store.values[0]) {
        Node::Read { source, at }
            if globals.contains(source)
                && !globals.contains(&store.source)
                && printer.dag.as_int(store.when).is_none() =>
        {
            Some((*source, at.clone()))
        }
        _ => None,
    };
    let eager = batch
        .stores
        .iter()
        .filter(|store| lazy_read(printer, store).is_none());
    let values = eager.flat_map(|store| store.values.iter().copied());
    let roots: Vec<Id> = batch
        .stores
        .iter()
        .map(|store| store.when)
        .chain(values)
        .collect();
    let mut texts = printer.values(&roots, false).into_iter();
    let conditions: Vec<String> = texts.by_ref().take(batch.stores.len()).collect();
    let mut lines = Vec::new();
    for store in &batch.stores {
        let (element, mut values) = (printer.element(store.source), Vec::new());
        match lazy_read(printer, store) {
            Some((source, at)) => values.push(printer.cell(source, &at)),
            None => values.extend(texts.by_ref().take(store.values.len())),
        }
        for (value, id) in values.iter_mut().zip(&store.values) {
            let reads_globals = printer
                .dag
                .reads(&[*id])
                .iter()
                .any(|read| globals.contains(&read.0));
            if globals.contains(&store.source)
                && batch.stores.len() > 1
                && reads_globals
                && value.contains('[')
            {
                *value = printer.declare(c_type(element), value);
            }
        }
        lines.push(match &values[..] {
            [value] => format!("{} = {value};", printer.cell(store.source, &store.at)),
            _ => format!(
                "tune_store({}, {}, {}, {});",
                vector_type(element, values.len() as i64),
                printer.buffer_name(store.source),
                printer.flat_subscript(store.source, &store.at),
                values.join(", ")
            ),
        });
    }
    let lines: Vec<(String, String)> = conditions.into_iter().zip(lines).collect();
    for group in lines.chunk_by(|a, b| a.0 == b.0) {
        let mut body = Block::default();
        group.iter().for_each(|(_, line)| body.line(line));
        match group[0].0.as_str() {
            "1" => printer.code().append(body),
            condition => printer.code().when(condition, body),
        }
    }
}
