//! One kernel being written: its parameters, memory and variables.

use std::collections::{BTreeSet, HashMap};

use spaces::program::{Element, Role, Source};

use super::integers::{affine, digit};
use crate::expr::{Dag, Id, Span, Var};
use crate::graph::{Graph, Pipeline};
use crate::integers::round_up;
use crate::print::{Block, Buffer, Names, c_type};
use crate::targets::gpu::SHARED_ALIGNMENT;
use crate::targets::gpu::geometry::Geometry;
use crate::targets::gpu::launch_plan::Slot;
use crate::targets::gpu::memory::Global;
use crate::targets::gpu::profile::Language;
use crate::targets::gpu::schedule::Schedule;

/// The buffers that a kernel adds are read as temporaries, and its variables are counters, numbered from here.
const FIRST_ADDED: usize = 1 << 24;

pub struct Frame<'a> {
    pub dag: Dag,
    pub pipeline: &'a Pipeline,
    pub graph: &'a Graph,
    pub language: Language,
    pub names: Names,
    pub geometry: &'a Geometry,
    /// What the code calls each thread's first cell, and the values that it takes.
    pub indices: Vec<String>,
    pub firsts: Vec<Span>,
    /// Along each axis, the first cell of the block's tile.
    pub origins: Vec<Id>,
    pub(super) memories: HashMap<Source, Memory>,
    pub(super) variables: Vec<(Var, String)>,
    /// What some integers are known to be multiples of.
    pub(super) multiples: HashMap<Id, i64>,
    pub parameters: Vec<Parameter>,
    pub tables: BTreeSet<usize>,
    /// Buffers whose loads must stay where they are. A compiler moves those that it knows to be read-only.
    pub pinned: Vec<Slot>,
    table_names: &'a [String],
    arrays: Block,
    shared_bytes: i64,
    /// Names and values of the integers that open the kernel, if it turns out to use them.
    integers: Vec<(String, String)>,
}

#[derive(Clone)]
pub(super) struct Memory {
    pub buffer: Buffer,
    /// Along each axis, the subscript of its first cell, and whether reads must be kept inside.
    pub starts: Vec<(Id, bool)>,
    /// In device memory: the longest vector that it can move.
    pub width: Option<i64>,
}

pub struct Parameter {
    pub name: String,
    pub global: Global,
    pub is_written: bool,
}

impl<'a> Frame<'a> {
    pub fn new(
        schedule: &'a Schedule,
        dag: Dag,
        geometry: &'a Geometry,
        indices: &[String],
        file: &'a super::File,
    ) -> Self {
        let mut names = file.names.clone();
        let indices: Vec<String> = indices.iter().map(|index| names.claim(index)).collect();
        let mut frame = Self {
            dag,
            pipeline: &schedule.generator.analysis.pipeline,
            graph: &schedule.fusion_plan.graph,
            language: schedule.generator.profile.language,
            names,
            geometry,
            firsts: geometry.axes.iter().map(|axis| axis.firsts()).collect(),
            origins: Vec::new(),
            variables: indices
                .iter()
                .cloned()
                .enumerate()
                .map(|(axis, name)| (Var::Index(axis), name))
                .collect(),
            indices,
            memories: HashMap::new(),
            multiples: HashMap::new(),
            parameters: Vec::new(),
            tables: BTreeSet::new(),
            pinned: Vec::new(),
            table_names: &file.table_names,
            arrays: Block::default(),
            shared_bytes: 0,
            integers: Vec::new(),
        };
        frame.place_the_block();
        frame
    }

    fn place_the_block(&mut self) {
        let (spelling, [x, y, z]) = (self.language.spelling(), self.geometry.block());
        self.integer("block", format!("first_block + {}", spelling.block));
        for (name, value) in ["thread_x", "thread_y", "thread_z"]
            .into_iter()
            .zip(spelling.thread)
        {
            self.integer(name, value.to_owned());
        }
        let outer = [
            (y > 1).then(|| format!(" + {x} * thread_y")),
            (z > 1).then(|| format!(" + {} * thread_z", x * y)),
        ];
        self.integer(
            "thread",
            format!(
                "thread_x{}",
                outer.into_iter().flatten().collect::<String>()
            ),
        );
        self.integer("lane", self.thread_along(None).unwrap_or("0".to_owned()));
        let counts: Vec<i64> = self.geometry.axes.iter().map(|axis| axis.tiles).collect();
        for (number, axis) in self.geometry.axes.iter().enumerate() {
            let (origin, name) = self.variable(
                &format!("{}_tile", self.indices[number]),
                axis.origins(),
                axis.alignment(),
            );
            let (inner, is_outermost) = (
                counts[number + 1..].iter().product(),
                counts[..number].iter().all(|count| *count == 1),
            );
            let tile = (axis.tiles > 1)
                .then(|| digit("block", inner, (!is_outermost).then_some(axis.tiles)));
            self.integer(&name, affine(tile, axis.step, &axis.start.to_string()));
            self.origins.push(origin);
        }
    }

    /// Declares each thread's first cell along the axes from `first` on.
    pub fn place_the_thread(&mut self, first: usize) {
        for (number, axis) in self.geometry.axes.iter().enumerate().skip(first) {
            let (name, index) = (
                self.indices[number].clone(),
                self.dag.var(Var::Index(number)),
            );
            let origin = self.name_of(self.origins[number]);
            self.integer(
                &name,
                affine(self.thread_along(Some(number)), axis.run, &origin),
            );
            self.multiples.insert(index, axis.alignment());
        }
    }

    /// A thread's place along an axis or the terms, unless there is only one.
    fn thread_along(&self, axis: Option<usize>) -> Option<String> {
        let mut axes = self.geometry.thread_axes();
        axes.retain(|axis| axis.1 > 1);
        let place = axes.iter().position(|other| other.0 == axis)?;
        Some(match place {
            0 => "thread_x".to_owned(),
            1 => "thread_y".to_owned(),
            _ => {
                let inner = axes[2..place].iter().map(|axis| axis.1).product();
                digit(
                    "thread_z",
                    inner,
                    (place + 1 < axes.len()).then_some(axes[place].1),
                )
            }
        })
    }

    /// The thread's number in its block.
    pub fn thread(&mut self) -> Id {
        self.known("thread", Span::axis(self.geometry.threads() as usize), 1)
    }

    /// Offers an integer at the top of the kernel.
    pub fn integer(&mut self, name: &str, value: String) {
        self.integers.push((name.to_owned(), value));
    }

    /// A new integer that stays in `span`. The caller declares it, by the name that comes with it.
    pub fn variable(&mut self, wish: &str, span: Span, multiple: i64) -> (Id, String) {
        let name = self.names.claim(wish);
        (self.known(&name, span, multiple), name)
    }

    /// A declared integer, as seen where it lies in `span`.
    pub fn known(&mut self, name: &str, span: Span, multiple: i64) -> Id {
        let place = self
            .variables
            .iter()
            .position(|known| known.1 == name && matches!(known.0, Var::Counter(_)));
        let number = FIRST_ADDED + place.unwrap_or(self.variables.len());
        if place.is_none() {
            self.variables.push((Var::Counter(number), name.to_owned()));
        }
        let (start, end) = (self.dag.int(span.lo), self.dag.int(span.hi + 1));
        let id = self.dag.counter(number, start, end);
        self.multiples.insert(id, multiple);
        id
    }

    pub fn name_of(&self, variable: Id) -> String {
        self.variables[self.dag.counter_parts(variable).0 - FIRST_ADDED]
            .1
            .clone()
    }

    /// An array of each thread's own, whose subscripts must come to be constants.
    pub fn registers(&mut self, wish: &str, element: Element, lengths: &[i64]) -> Source {
        let name = self.names.claim(wish);
        let shape: String = lengths.iter().map(|length| format!("[{length}]")).collect();
        let zeros = format!(
            "{}0{}",
            "{".repeat(lengths.len()),
            "}".repeat(lengths.len())
        );
        self.arrays
            .line(format!("{} {name}{shape} = {zeros};", c_type(element)));
        self.add(Memory {
            buffer: buffer(name, element, &[]),
            starts: Vec::new(),
            width: None,
        })
    }

    pub fn shared(&mut self, wish: &str, element: Element, lengths: &[i64]) -> Source {
        let (name, cells) = (self.names.claim(wish), lengths.iter().product::<i64>());
        self.arrays.line(format!(
            "TUNE_SHARED({}, {name}, {cells}, {});",
            c_type(element),
            self.shared_bytes
        ));
        self.shared_bytes += round_up(cells * element.bytes() as i64, SHARED_ALIGNMENT);
        let lengths = if lengths.is_empty() { &[1] } else { lengths };
        self.add(Memory {
            buffer: buffer(name, element, lengths),
            starts: Vec::new(),
            width: None,
        })
    }

    /// Sends reads of a temporary to a box in shared memory.
    pub fn keep_in(&mut self, temporary: Source, shared: Source, starts: Vec<(Id, bool)>) {
        let memory = Memory {
            starts,
            ..self.memories[&shared].clone()
        };
        self.memories.insert(temporary, memory);
    }

    /// The parameter through which the kernel writes a buffer.
    pub fn output(&mut self, global: &Global) -> Source {
        let place = self
            .parameters
            .iter()
            .position(|known| known.is_written && known.global == *global);
        let source = Source::Temporary(2 * FIRST_ADDED + place.unwrap_or(self.parameters.len()));
        if place.is_none() {
            let memory = self.parameter(&format!("{}_out", global.name), global.clone(), true);
            self.memories.insert(source, memory);
        }
        source
    }

    /// Makes a table or a buffer in device memory known, when it is first read.
    pub(super) fn meet(&mut self, source: Source) {
        if self.memories.contains_key(&source) {
            return;
        }
        let memory = match (source, Global::of(self.pipeline, self.graph, source)) {
            (Source::Table(table), _) => {
                self.tables.insert(table);
                let zero = self.dag.int(0);
                let shape = &self.pipeline.program.tables[table].shape;
                let mut buffer = buffer(
                    self.table_names[table].clone(),
                    self.pipeline.buffers[Source::Table(table)].element,
                    &[],
                );
                buffer.lengths = shape.iter().map(|extent| *extent as i64).collect();
                Memory {
                    buffer,
                    starts: vec![(zero, true); shape.len()],
                    width: None,
                }
            }
            (Source::Array { age: age @ 2.., .. }, Some(global)) => {
                self.parameter(&format!("{}_back_{age}", global.name), global, false)
            }
            (_, Some(global)) => self.parameter(&global.name.clone(), global, false),
            (_, None) => unreachable!("a kernel declares the temporaries that it keeps"),
        };
        self.memories.insert(source, memory);
    }

    fn parameter(&mut self, wish: &str, global: Global, is_written: bool) -> Memory {
        let name = self.names.claim(wish);
        let lengths: Vec<i64> = global.cells.iter().map(|span| span.len()).collect();
        let memory = Memory {
            buffer: buffer(name.clone(), global.element, &lengths),
            starts: global
                .cells
                .iter()
                .map(|span| (self.dag.int(span.lo), !is_written))
                .collect(),
            width: Some(global.width()),
        };
        self.parameters.push(Parameter {
            name,
            global,
            is_written,
        });
        memory
    }

    fn add(&mut self, memory: Memory) -> Source {
        let source = Source::Temporary(FIRST_ADDED + self.memories.len());
        self.memories.insert(source, memory);
        source
    }

    /// A cell of a buffer, as a value or as something to assign.
    pub fn cell(&mut self, source: Source, at: Vec<Id>) -> Id {
        self.dag
            .read(self.memories[&source].buffer.element.promoted(), source, at)
    }

    /// A cell whose subscripts are constants.
    pub fn register(&mut self, source: Source, at: &[i64]) -> Id {
        let at = at
            .iter()
            .map(|subscript| self.dag.int(*subscript))
            .collect();
        self.cell(source, at)
    }

    /// The list of parameters, and the whole body around `work`. With `in_place`, a field of one slot stays in it.
    pub fn finish(&mut self, work: Block, in_place: bool) -> (String, Block) {
        self.parameters
            .sort_by_key(|parameter| (parameter.is_written, parameter.global.place));
        let (mut list, mut body) = (Vec::new(), Block::default());
        for Parameter {
            name,
            global,
            is_written,
        } in &self.parameters
        {
            let role = self
                .pipeline
                .program
                .arrays
                .get(global.place.ring)
                .map(|array| array.role);
            let has_one_slot = match role {
                Some(Role::Field { levels }) => {
                    in_place && levels == 1 && self.graph.storage.slots[global.place.ring] == 1
                }
                _ => true,
            };
            let is_twin = |other: &Parameter| {
                other.is_written != *is_written && other.global.place.ring == global.place.ring
            };
            let alone = if has_one_slot && self.parameters.iter().any(is_twin)
                || self.pinned.contains(&global.place)
            {
                ""
            } else {
                " TUNE_ALONE"
            };
            list.push(format!(
                "TUNE_{}({}){alone} {name}",
                if *is_written { "OUT" } else { "IN" },
                c_type(global.element)
            ));
            // OpenCL cannot point into the middle of the caller's levels.
            if self.language == Language::OpenCl
                && matches!(role, Some(Role::Field { levels: 2.. }))
            {
                let offset = self.names.claim(&format!("{name}_bytes"));
                body.line(format!("{name} += {offset} / {};", global.element.bytes()));
                list.push(format!("const long {offset}"));
            }
        }
        list.extend(["const int t", "const int first_block"].map(String::from));
        let mut used: BTreeSet<String> = words(&work.to_string());
        let mut wanted = Vec::new();
        for (name, value) in self.integers.iter().rev() {
            if used.contains(name) {
                used.append(&mut words(value));
                wanted.push(format!("const int {name} = {value};"));
            }
        }
        wanted.into_iter().rev().for_each(|line| body.line(line));
        body.append(std::mem::take(&mut self.arrays));
        body.blank();
        body.append(work);
        (list.join(",\n        "), body)
    }

    pub fn places(&self) -> Vec<Slot> {
        self.parameters
            .iter()
            .map(|parameter| parameter.global.place)
            .collect()
    }
}

fn buffer(name: String, element: Element, lengths: &[i64]) -> Buffer {
    Buffer {
        name,
        element,
        lengths: lengths.to_vec(),
        block_offset: None,
    }
}

fn words(text: &str) -> BTreeSet<String> {
    text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_')
        .map(String::from)
        .collect()
}
