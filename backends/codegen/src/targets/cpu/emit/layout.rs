//! Storage maps: where in memory each cell of each buffer is.

use std::collections::{BTreeMap, HashMap};

use spaces::program::{BinaryOp, Element, Role, Source};

use crate::expr::{Dag, Id, Span};
use crate::graph::{Graph, Pipeline};
use crate::integers::round_up;
use crate::print::{Buffer, Names, c_type};

pub const CACHE_LINE: i64 = 64;
pub const PAGE: i64 = 4096;

/// How one subscript finds its place.
#[derive(Clone, Copy, Debug)]
pub enum AxisMap {
    /// Counted from a fixed first cell.
    From(i64),
    /// The same for a first cell that follows from the sizes.
    FromSize(Id),
    /// Counted from a cell that each tile sets, by its place among the thread's origins.
    FromOrigin(usize),
    /// Modulo the axis's length, which is a power of two.
    Ring,
}

/// One buffer, as a C array.
#[derive(Clone, Debug)]
pub struct Memory {
    pub name: String,
    pub element: Element,
    pub axes: Vec<(AxisMap, i64)>,
    /// Where sizes are left to run time: each axis's true length, also in C. Otherwise empty.
    pub dynamic: Vec<(Id, String)>,
    /// The C expression that points to it. `None` for a constant of the file.
    pub address: Option<String>,
    /// Where it is in the thread's scratch, if it is.
    scratch_offset: Option<i64>,
}

/// Every buffer that the code at hand can see.
#[derive(Clone, Debug, Default)]
pub struct Layout {
    pub memories: HashMap<Source, Memory>,
    /// How much of a thread's scratch, and how many of its origins, are taken.
    pub scratch_bytes: i64,
    pub origins: usize,
    /// The number for the next buffer that the generator adds.
    next_temporary: usize,
}

/// What a plan allocates, and what the arrays are called.
pub struct Allocations {
    pub array_names: Vec<String>,
    pub table_names: Vec<String>,
    pub temporary_names: BTreeMap<usize, String>,
    /// The bytes of each block that holds stored temporaries.
    pub blocks: Vec<i64>,
}

impl Memory {
    pub fn bytes(&self) -> i64 {
        self.axes
            .iter()
            .fold(self.element.bytes() as i64, |bytes, axis| {
                bytes.saturating_mul(axis.1)
            })
    }

    /// Along each axis, in C.
    pub fn lengths(&self) -> impl Iterator<Item = String> {
        self.axes.iter().enumerate().map(|(axis, (_, length))| {
            self.dynamic
                .get(axis)
                .map_or(length.to_string(), |length| length.1.clone())
        })
    }

    /// Its bytes, in C.
    pub fn size(&self) -> String {
        match self.dynamic.is_empty() {
            true => self.bytes().to_string(),
            false => self
                .lengths()
                .fold(self.element.bytes().to_string(), |bytes, length| {
                    format!("tune_times({bytes}, {length})")
                }),
        }
    }

    pub fn buffer(&self) -> Buffer {
        Buffer {
            name: self.name.clone(),
            element: self.element,
            lengths: self.axes.iter().map(|axis| axis.1).collect(),
            block_offset: self.scratch_offset,
        }
    }

    /// Declares the pointer through which a function subscripts it.
    pub fn declaration(&self, written: bool) -> Option<String> {
        let Self { name, address, .. } = self;
        let element = format!(
            "{}{}",
            if written { "" } else { "const " },
            c_type(self.element)
        );
        let rows: String = self
            .lengths()
            .skip(1)
            .map(|length| format!("[{length}]"))
            .collect();
        let pointer = if rows.is_empty() {
            format!("*{name}")
        } else {
            format!("(*{name}){rows}")
        };
        address
            .as_ref()
            .map(|address| format!("{element} {pointer} = (void *){address};"))
    }

    /// Whether every row starts as aligned as the first, for vectors of this size.
    pub fn rows_are_aligned(&self, vector_bytes: i64) -> bool {
        let length = self
            .lengths()
            .last()
            .and_then(|length| length.parse::<i64>().ok());
        length.is_some_and(|length| length * self.element.bytes() as i64 % vector_bytes == 0)
    }
}

impl Layout {
    /// The arrays, tables and stored temporaries.
    pub fn of_whole_buffers(
        pipeline: &Pipeline,
        graph: &Graph,
        names: &mut Names,
    ) -> (Self, Allocations) {
        let program = &pipeline.program;
        let mut layout = Self {
            next_temporary: graph
                .buffers
                .temporaries()
                .last()
                .map_or(0, |last| last.0 + 1),
            ..Self::default()
        };
        let dense = |shape: &[usize]| {
            shape
                .iter()
                .map(|extent| (AxisMap::From(0), *extent as i64))
                .collect::<Vec<_>>()
        };
        let array_names: Vec<String> = program
            .arrays
            .iter()
            .map(|array| names.claim(&array.name))
            .collect();
        let table_names: Vec<String> = program
            .tables
            .iter()
            .map(|table| names.claim(&table.name))
            .collect();
        let temporary_names: BTreeMap<usize, String> = graph
            .buffers
            .temporaries()
            .map(|(number, temporary)| (number, names.claim(&temporary.name)))
            .collect();

        for (array, (declared, own_name)) in program.arrays.iter().zip(&array_names).enumerate() {
            let slots = graph.storage.slots[array];
            let levels = if let Role::Field { levels } = declared.role {
                levels
            } else {
                1
            };
            for age in 0..=levels {
                let name = if age % slots == 0 {
                    own_name.clone()
                } else {
                    names.claim(&format!("{own_name}_{age}"))
                };
                let slot = match (slots, (levels - age) % slots) {
                    (1, _) => "0".to_owned(),
                    (_, 0) => format!("self->step % {slots}"),
                    (_, ahead) => format!("(self->step + {ahead}) % {slots}"),
                };
                let address = Some(format!("self->arrays->{own_name}[{slot}]"));
                let memory = Memory {
                    name,
                    element: declared.element,
                    axes: dense(&declared.shape),
                    address,
                    scratch_offset: None,
                    dynamic: Vec::new(),
                };
                layout.memories.insert(Source::Array { array, age }, memory);
            }
        }
        for (table, (declared, name)) in program.tables.iter().zip(&table_names).enumerate() {
            let element = pipeline.buffers[Source::Table(table)].element;
            let memory = Memory {
                name: name.clone(),
                element,
                axes: dense(&declared.shape),
                address: None,
                scratch_offset: None,
                dynamic: Vec::new(),
            };
            layout.memories.insert(Source::Table(table), memory);
        }
        let mut blocks = vec![0; graph.storage.blocks.len()];
        for (number, block) in &graph.storage.homes {
            let temporary = graph.buffers.temporary(*number);
            // Blocks start on page boundaries, where their rows would all compete for the same cache sets.
            let stagger = (*block as i64 * 11 + 5) * CACHE_LINE % PAGE;
            let address = Some(format!("(self->arrays->stored[{block}] + {stagger})"));
            let axes = padded_box(&temporary.cells, temporary.element);
            let memory = Memory {
                name: temporary_names[number].clone(),
                element: temporary.element,
                axes,
                address,
                scratch_offset: None,
                dynamic: Vec::new(),
            };
            blocks[*block] = memory.bytes().saturating_add(stagger).max(blocks[*block]);
            layout.memories.insert(Source::Temporary(*number), memory);
        }
        (
            layout,
            Allocations {
                array_names,
                table_names,
                temporary_names,
                blocks,
            },
        )
    }

    /// A place among the thread's origins.
    pub fn origin(&mut self) -> usize {
        self.origins += 1;
        self.origins - 1
    }

    /// A source that no temporary has.
    pub fn new_source(&mut self) -> Source {
        self.next_temporary += 1;
        Source::Temporary(self.next_temporary - 1)
    }

    /// Puts a buffer in the thread's scratch.
    pub fn add_scratch(
        &mut self,
        source: Source,
        name: String,
        element: Element,
        axes: Vec<(AxisMap, i64)>,
    ) {
        let address = Some(format!("(self->scratch + {})", self.scratch_bytes));
        let memory = Memory {
            name,
            element,
            axes,
            address,
            scratch_offset: Some(self.scratch_bytes),
            dynamic: Vec::new(),
        };
        self.scratch_bytes = self
            .scratch_bytes
            .saturating_add(round_up(memory.bytes().min(1 << 60), CACHE_LINE) + CACHE_LINE);
        self.memories.insert(source, memory);
    }

    /// The subscripts of a cell in the C array.
    pub fn subscripts(&self, dag: &mut Dag, source: Source, at: &[Id]) -> Vec<Id> {
        let place = |(subscript, (map, length)): (&Id, &(AxisMap, i64))| match *map {
            AxisMap::From(first) => dag.offset(*subscript, -first),
            AxisMap::FromSize(first) => {
                dag.linear(dag.ty(*subscript), &[(*subscript, 1), (first, -1)], 0)
            }
            AxisMap::FromOrigin(place) => {
                let origin = dag.parameter(&origin_text(place));
                dag.binary(BinaryOp::Sub, *subscript, origin)
            }
            AxisMap::Ring => dag.binary_with(BinaryOp::Mod, *subscript, *length),
        };
        at.iter()
            .zip(&self.memories[&source].axes)
            .map(place)
            .collect()
    }

    /// The roots with every read's subscripts as the C arrays take them.
    pub fn apply(&self, dag: &mut Dag, roots: &[Id]) -> Vec<Id> {
        dag.replace_reads(roots, |dag, read, source, at| {
            let at = self.subscripts(dag, source, at);
            Some(dag.with_operands(read, &at))
        })
    }
}

pub fn origin_text(place: usize) -> String {
    format!("self->origin[{place}]")
}

/// How many cells fill a cache line, and so the widest vector.
pub fn cells_per_line(element: Element) -> i64 {
    CACHE_LINE / element.bytes() as i64
}

/// A row length of whole cache lines, and an odd number of them, so that rows fall in different sets.
pub fn padded_row(cells: i64, element: Element) -> i64 {
    let line = cells_per_line(element);
    ((round_up(cells, line) / line) | 1) * line
}

/// Long rows start on a cache line at subscript zero, as the caller's are likely to.
fn padded_box(cells: &[Span], element: Element) -> Vec<(AxisMap, i64)> {
    let mut axes: Vec<_> = cells
        .iter()
        .map(|span| (AxisMap::From(span.lo), span.len()))
        .collect();
    let line = cells_per_line(element);
    if let Some(span) = cells.last().filter(|span| span.len() >= 8 * line) {
        let first = span.lo.div_euclid(line) * line;
        axes[cells.len() - 1] = (
            AxisMap::From(first),
            padded_row(span.hi + 1 - first, element),
        );
    }
    axes
}
