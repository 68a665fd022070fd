//! Storage maps: where in memory each cell of each buffer is.

use std::collections::BTreeMap;

use spaces::program::{BinaryOp, Element, Role, Source};

use crate::expr::{Dag, Id, Span, Symbol};
use crate::graph::{Graph, Pipeline};
use crate::integers::round_up;
use crate::ir::{Buffer, Ring, Space};
use crate::print::Names;

pub const CACHE_LINE: i64 = 64;
pub const PAGE: i64 = 4096;
/// Shorter rows would be mostly padding.
const SHORTEST_PADDED_ROW_BYTES: i64 = 4 * CACHE_LINE;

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
    /// Where sizes are left to run time: each axis's true length. Otherwise empty.
    pub dynamic: Vec<Id>,
    pub space: Space,
}

/// Every buffer that the code at hand can see.
#[derive(Clone, Debug, Default)]
pub struct Layout {
    pub memories: BTreeMap<Source, Memory>,
    /// The arrays, then the blocks that hold stored temporaries, then the padded fields.
    pub rings: Vec<Ring>,
    /// The ring in which each padded field lives during a run.
    pub padded: BTreeMap<usize, usize>,
    pub temporary_names: BTreeMap<usize, String>,
    /// How much of a thread's scratch, and how many of its origins, are taken.
    pub scratch_bytes: i64,
    pub origins: usize,
    /// The number for the next buffer that the generator adds.
    next_temporary: usize,
}

impl Memory {
    fn new(name: String, element: Element, axes: Vec<(AxisMap, i64)>, space: Space) -> Self {
        Self {
            name,
            element,
            axes,
            dynamic: Vec::new(),
            space,
        }
    }

    fn bytes(&self) -> i64 {
        self.axes
            .iter()
            .fold(self.element.bytes() as i64, |bytes, axis| {
                bytes.saturating_mul(axis.1)
            })
    }

    pub fn buffer(&self, dag: &mut Dag) -> Buffer {
        let mut buffer = Buffer::new(
            dag,
            self.name.clone(),
            self.element,
            self.axes.iter().map(|axis| axis.1),
            self.space,
        );
        buffer
            .shape
            .splice(..self.dynamic.len(), self.dynamic.iter().copied());
        buffer
    }

    /// Whether every row starts as aligned as the first, for vectors of this size.
    pub fn rows_are_aligned(&self, dag: &Dag, vector_bytes: i64) -> bool {
        let length = self
            .dynamic
            .last()
            .map_or(self.axes.last().map(|axis| axis.1), |length| {
                dag.as_int(*length)
            });
        length.is_some_and(|length| length * self.element.bytes() as i64 % vector_bytes == 0)
    }

    /// Gives it rows and planes of an odd number of cache lines, which spreads them over the sets.
    fn pad(&mut self) {
        if let [_, middle @ .., row] = &mut self.axes[..] {
            middle.iter_mut().for_each(|axis| axis.1 |= 1);
            if row.1 * self.element.bytes() as i64 >= SHORTEST_PADDED_ROW_BYTES {
                row.1 = padded_row(row.1, self.element);
            }
        }
    }
}

impl Layout {
    /// The arrays, of which some fields are `padded`, the tables, and the stored temporaries.
    pub fn of_whole_buffers(
        pipeline: &Pipeline,
        graph: &Graph,
        padded: &[usize],
        dag: &mut Dag,
        names: &mut Names,
    ) -> Self {
        let (program, storage) = (&pipeline.program, &graph.storage);
        let mut layout = Self {
            next_temporary: graph
                .buffers
                .temporaries()
                .last()
                .map_or(0, |last| last.0 + 1),
            ..Self::default()
        };
        let dense = |shape: &[usize]| {
            Vec::from_iter(
                shape
                    .iter()
                    .map(|extent| (AxisMap::From(0), *extent as i64)),
            )
        };
        for (array, declared) in program.arrays.iter().enumerate() {
            let given = if let Role::Field { levels } = declared.role {
                levels
            } else {
                1
            };
            let bytes = declared.shape.iter().product::<usize>() * declared.element.bytes();
            let slots = if padded.contains(&array) {
                given
            } else {
                storage.slots[array]
            };
            layout.rings.push(Ring {
                name: names.claim(&declared.name),
                bytes,
                slots,
                given,
            });
        }
        for (table, declared) in program.tables.iter().enumerate() {
            let element = pipeline.buffers[Source::Table(table)].element;
            layout.memories.insert(
                Source::Table(table),
                Memory::new(
                    names.claim(&declared.name),
                    element,
                    dense(&declared.shape),
                    Space::Constant(table),
                ),
            );
        }
        layout.temporary_names = graph
            .buffers
            .temporaries()
            .map(|(number, temporary)| (number, names.claim(&temporary.name)))
            .collect();
        layout
            .rings
            .extend((0..storage.blocks.len()).map(|block| Ring {
                name: names.claim(&format!("stored{block}")),
                bytes: 0,
                slots: 1,
                given: 0,
            }));
        for (number, block) in &storage.homes {
            let (temporary, ring) = (
                graph.buffers.temporary(*number),
                program.arrays.len() + block,
            );
            // Blocks start on page boundaries, where their rows would all compete for the same cache sets.
            let offset = (*block as i64 * 11 + 5) * CACHE_LINE % PAGE;
            let space = Space::Main {
                device: 0,
                ring,
                slot: dag.int(0),
                offset,
            };
            let memory = Memory::new(
                layout.temporary_names[number].clone(),
                temporary.element,
                padded_box(&temporary.cells, temporary.element),
                space,
            );
            layout.rings[ring].bytes = layout.rings[ring]
                .bytes
                .max(memory.bytes().saturating_add(offset) as usize);
            layout.memories.insert(Source::Temporary(*number), memory);
        }
        for (array, declared) in program.arrays.iter().enumerate() {
            let (Ring { name, given, .. }, slots, mut ring) =
                (layout.rings[array].clone(), storage.slots[array], array);
            let mut memory = Memory::new(
                name.clone(),
                declared.element,
                dense(&declared.shape),
                Space::Private,
            );
            if padded.contains(&array) {
                memory.pad();
                ring = layout.rings.len();
                layout.padded.insert(array, ring);
                layout.rings.push(Ring {
                    name: names.claim(&format!("{name}_padded")),
                    bytes: memory.bytes() as usize,
                    slots,
                    given: 0,
                });
            }
            for age in 0..=given {
                let step = dag.symbol(Symbol::Step);
                let slot = dag.sum(
                    &[(step, (slots > 1).into())],
                    ((given - age) % slots) as i64,
                );
                let name = if age % slots == 0 {
                    name.clone()
                } else {
                    names.claim(&format!("{name}_{age}"))
                };
                layout.memories.insert(
                    Source::Array { array, age },
                    Memory {
                        name,
                        space: Space::slot(ring, slot),
                        ..memory.clone()
                    },
                );
            }
        }
        layout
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
        dag: &mut Dag,
        source: Source,
        name: String,
        element: Element,
        axes: Vec<(AxisMap, i64)>,
    ) {
        let memory = Memory::new(
            name,
            element,
            axes,
            Space::Scratch(dag.count(self.scratch_bytes)),
        );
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
                let origin = dag.symbol(Symbol::Origin(place));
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
