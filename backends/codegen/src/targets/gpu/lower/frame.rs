//! One kernel being made: its parameters, memory and variables.

use std::collections::{BTreeMap, HashMap};

use spaces::program::{BinaryOp, Element, Role, Source};

use crate::expr::{Dag, Id, Span, Symbol, Var};
use crate::graph::{Graph, Pipeline};
use crate::integers::round_up;
use crate::ir::{self, Block, Buffer, Function, Init, Space, Stmt};
use crate::print::Names;
use crate::targets::gpu::SHARED_ALIGNMENT;
use crate::targets::gpu::geometry::Geometry;
use crate::targets::gpu::launch_plan::Slot;
use crate::targets::gpu::memory::Global;
use crate::targets::gpu::schedule::Schedule;

/// The buffers that a kernel adds are read as temporaries, numbered from here.
const FIRST_ADDED: usize = 1 << 24;

pub struct Frame<'a> {
    pub dag: Dag,
    pub pipeline: &'a Pipeline,
    pub graph: &'a Graph,
    pub names: Names,
    pub geometry: &'a Geometry,
    /// What the code calls each thread's first cell, and the values that it takes.
    pub indices: Vec<String>,
    pub firsts: Vec<Span>,
    /// Along each axis, the first cell of the block's tile.
    pub origins: Vec<Id>,
    pub(super) memories: BTreeMap<Source, Memory>,
    /// What some integers are known to be multiples of.
    pub(super) multiples: HashMap<Id, i64>,
    pub parameters: Vec<Parameter>,
    /// Buffers whose loads must stay where they are. A compiler moves those that it knows to be read-only.
    pub pinned: Vec<Slot>,
    table_names: &'a [String],
    shared_bytes: i64,
    /// The integers and registers that open the kernel.
    opening: Block,
}

pub(super) struct Memory {
    pub buffer: Buffer,
    /// Along each axis, the subscript of its first cell, and whether reads must be kept inside.
    pub starts: Vec<(Id, bool)>,
    /// The longest vector that it can move, if it moves any.
    pub width: Option<i64>,
}

pub struct Parameter {
    source: Source,
    pub global: Global,
    pub is_written: bool,
}

impl<'a> Frame<'a> {
    pub fn new(
        schedule: &'a Schedule,
        dag: Dag,
        geometry: &'a Geometry,
        indices: &[String],
        mut names: Names,
        table_names: &'a [String],
    ) -> Self {
        let mut frame = Self {
            pipeline: &schedule.generator.analysis.pipeline,
            graph: &schedule.fusion_plan.graph,
            indices: indices.iter().map(|index| names.claim(index)).collect(),
            firsts: geometry.axes.iter().map(|axis| axis.firsts()).collect(),
            origins: Vec::new(),
            memories: BTreeMap::new(),
            multiples: HashMap::new(),
            parameters: Vec::new(),
            pinned: Vec::new(),
            shared_bytes: 0,
            opening: Block::new(),
            dag,
            names,
            geometry,
            table_names,
        };
        frame.place_the_block();
        frame
    }

    fn place_the_block(&mut self) {
        let (first, own) = (
            self.dag.named("first_block"),
            self.dag.symbol(Symbol::Worker),
        );
        let block = self.dag.binary(BinaryOp::Add, first, own);
        self.integer("block", block);
        let (mut terms, mut stride) = (Vec::new(), 1);
        for (axis, count) in self.geometry.block().into_iter().enumerate() {
            let value = self.dag.symbol(Symbol::Thread(axis));
            self.integer(THREAD[axis], value);
            terms.push((
                self.dag.named(THREAD[axis]),
                if count > 1 { stride } else { 0 },
            ));
            stride *= count as i64;
        }
        let (thread, lane) = (self.dag.sum(&terms, 0), self.thread_along(None));
        self.integer("thread", thread);
        self.integer("lane", lane);
        let counts: Vec<i64> = self.geometry.axes.iter().map(|axis| axis.tiles).collect();
        let block = self.known("block", Span::axis(self.geometry.blocks() as usize), 1);
        for (number, tile) in self.dag.unflatten(block, &counts).into_iter().enumerate() {
            let axis = self.geometry.axes[number];
            let (origin, name) = self.variable(
                &format!("{}_tile", self.indices[number]),
                axis.origins(),
                axis.alignment(),
            );
            let value = self.dag.sum(&[(tile, axis.step)], axis.start);
            self.integer(&name, value);
            self.origins.push(origin);
        }
    }

    /// Declares each thread's first cell along the axes from `first` on.
    pub fn place_the_thread(&mut self, first: usize) {
        for (number, axis) in self.geometry.axes.iter().enumerate().skip(first) {
            let thread = self.thread_along(Some(number));
            let value = self
                .dag
                .sum(&[(self.origins[number], 1), (thread, axis.run)], 0);
            self.integer(&self.indices[number].clone(), value);
            self.multiples
                .insert(self.dag.var(Var::Index(number)), axis.alignment());
        }
    }

    /// A thread's place along an axis or the terms. All the slower axes share the third of the block's.
    pub fn thread_along(&mut self, axis: Option<usize>) -> Id {
        let mut axes = self.geometry.thread_axes();
        axes.retain(|axis| axis.1 > 1);
        match axes.iter().position(|other| other.0 == axis) {
            None => self.dag.int(0),
            Some(place @ ..2) => self.dag.named(THREAD[place]),
            Some(place) => {
                let counts = Vec::from_iter(axes[2..].iter().rev().map(|axis| axis.1));
                let z = self.known(THREAD[2], Span::axis(self.geometry.block()[2]), 1);
                self.dag.unflatten(z, &counts)[axes.len() - 1 - place]
            }
        }
    }

    /// The tile's first cell along an axis, as seen where it lies in `span`.
    pub fn origin_within(&mut self, axis: usize, span: Span) -> Id {
        let Some(name) = self
            .dag
            .symbols_of(self.origins[axis])
            .next()
            .map(Symbol::to_string)
        else {
            return self.origins[axis];
        };
        self.known(&name, span, self.geometry.axes[axis].alignment())
    }

    /// The thread's number in its block.
    pub fn thread(&mut self) -> Id {
        self.known("thread", Span::axis(self.geometry.threads() as usize), 1)
    }

    /// Declares an integer at the top of the kernel.
    pub fn integer(&mut self, name: &str, value: Id) {
        self.opening.push(Stmt::Let(name.to_owned(), value));
    }

    /// A new integer that stays in `span`. The caller declares it, by the name that comes with it.
    pub fn variable(&mut self, wish: &str, span: Span, multiple: i64) -> (Id, String) {
        let name = self.names.claim(wish);
        (self.known(&name, span, multiple), name)
    }

    /// A declared integer, as seen where it lies in `span`.
    pub fn known(&mut self, name: &str, span: Span, multiple: i64) -> Id {
        let id = self.dag.bounded(Symbol::named(name), span);
        self.multiples.insert(id, multiple);
        id
    }

    /// An array of each thread's own, whose subscripts must come to be constants.
    pub fn registers(&mut self, wish: &str, element: Element, lengths: &[i64]) -> Source {
        let source = self.add(wish, element, lengths, Space::Private);
        self.opening.push(Stmt::Alloc(source, Init::Zeros));
        source
    }

    pub fn shared(&mut self, wish: &str, element: Element, lengths: &[i64]) -> Source {
        let space = Space::Scratch(self.dag.count(self.shared_bytes));
        self.shared_bytes += round_up(
            lengths.iter().product::<i64>() * element.bytes() as i64,
            SHARED_ALIGNMENT,
        );
        self.add(wish, element, lengths, space)
    }

    /// An array in shared memory whose aligned runs of cells may move as vectors.
    pub fn shared_words(&mut self, wish: &str, element: Element, cells: i64, width: i64) -> Source {
        let source = self.shared(wish, element, &[cells]);
        self.memories
            .entry(source)
            .and_modify(|memory| memory.width = Some(width));
        source
    }

    /// Makes a box in shared memory that of a temporary.
    pub fn keep_in(&mut self, temporary: Source, shared: Source, starts: Vec<(Id, bool)>) {
        let memory = self
            .memories
            .remove(&shared)
            .expect("it has just been made");
        self.memories.insert(temporary, Memory { starts, ..memory });
    }

    /// The parameter through which the kernel writes a buffer.
    pub fn output(&mut self, global: &Global) -> Source {
        if let Some(known) = self
            .parameters
            .iter()
            .find(|known| known.is_written && known.global == *global)
        {
            return known.source;
        }
        let source = Source::Temporary(2 * FIRST_ADDED + self.parameters.len());
        self.parameter(
            source,
            &format!("{}_out", global.name),
            global.clone(),
            true,
        );
        source
    }

    /// Makes a table or a buffer in device memory known, when it is first read.
    pub(super) fn meet(&mut self, source: Source) {
        if self.memories.contains_key(&source) {
            return;
        }
        match (source, Global::of(self.pipeline, self.graph, source)) {
            (Source::Table(table), _) => {
                let (own, name) = (
                    &self.pipeline.buffers[source],
                    self.table_names[table].clone(),
                );
                let buffer = Buffer::new(
                    &mut self.dag,
                    name,
                    own.element,
                    own.cells.iter().map(|span| span.len()),
                    Space::Constant(table),
                );
                self.memories.insert(
                    source,
                    Memory {
                        buffer,
                        starts: vec![(self.dag.int(0), true); own.cells.len()],
                        width: None,
                    },
                );
            }
            (Source::Array { age: age @ 2.., .. }, Some(global)) => self.parameter(
                source,
                &format!("{}_back_{age}", global.name),
                global,
                false,
            ),
            (_, Some(global)) => self.parameter(source, &global.name.clone(), global, false),
            (_, None) => unreachable!("a kernel declares the temporaries that it keeps"),
        }
    }

    fn parameter(&mut self, source: Source, wish: &str, global: Global, is_written: bool) {
        let (lengths, space) = (
            global.cells.iter().map(|span| span.len()),
            Space::Port {
                is_written,
                is_alone: true,
            },
        );
        let memory = Memory {
            buffer: Buffer::new(
                &mut self.dag,
                self.names.claim(wish),
                global.element,
                lengths,
                space,
            ),
            starts: global
                .cells
                .iter()
                .map(|span| (self.dag.int(span.lo), !is_written))
                .collect(),
            width: Some(global.width()),
        };
        self.memories.insert(source, memory);
        self.parameters.push(Parameter {
            source,
            global,
            is_written,
        });
    }

    pub(super) fn add(
        &mut self,
        wish: &str,
        element: Element,
        lengths: &[i64],
        space: Space,
    ) -> Source {
        let source = Source::Temporary(FIRST_ADDED + self.memories.len());
        let buffer = Buffer::new(
            &mut self.dag,
            self.names.claim(wish),
            element,
            lengths.iter().copied(),
            space,
        );
        self.memories.insert(
            source,
            Memory {
                buffer,
                starts: Vec::new(),
                width: None,
            },
        );
        source
    }

    /// A cell of a buffer, as a value or as something to assign.
    pub fn cell(&mut self, source: Source, at: Vec<Id>) -> Id {
        self.dag
            .read(self.memories[&source].buffer.element.promoted(), source, at)
    }

    /// A cell whose subscripts are constants.
    pub fn register(&mut self, source: Source, at: &[i64]) -> Id {
        let at = self.dag.counts(at.iter().copied());
        self.cell(source, at)
    }

    /// The whole kernel around `work`. With `in_place`, a field of one slot stays in it.
    pub fn finish(&mut self, work: Block, in_place: bool) -> Function {
        self.parameters
            .sort_by_key(|parameter| (parameter.is_written, parameter.global.place));
        let mut buffers = BTreeMap::from_iter(
            self.memories
                .iter()
                .map(|(source, memory)| (*source, memory.buffer.clone())),
        );
        for &Parameter {
            source,
            ref global,
            is_written,
        } in &self.parameters
        {
            let ring = global.place.ring;
            let has_one_slot = match self
                .pipeline
                .program
                .arrays
                .get(ring)
                .map(|array| array.role)
            {
                Some(Role::Field { levels }) => {
                    in_place && levels == 1 && self.graph.storage.slots[ring] == 1
                }
                _ => true,
            };
            let has_twin = self
                .parameters
                .iter()
                .any(|other| other.is_written != is_written && other.global.place.ring == ring);
            let is_alone = !(has_one_slot && has_twin || self.pinned.contains(&global.place));
            buffers.entry(source).and_modify(|buffer| {
                buffer.space = Space::Port {
                    is_written,
                    is_alone,
                }
            });
        }
        let ports = self
            .parameters
            .iter()
            .map(|parameter| ir::Parameter::Buffer(parameter.source));
        let parameters = ports
            .chain(["t", "first_block"].map(|name| ir::Parameter::Integer(name.into())))
            .collect();
        let body = [std::mem::take(&mut self.opening), work].concat();
        Function {
            parameters,
            buffers,
            body,
            ..Function::default()
        }
        .closed(&self.dag, &self.indices)
    }
}

const THREAD: [&str; 3] = ["thread_x", "thread_y", "thread_z"];
