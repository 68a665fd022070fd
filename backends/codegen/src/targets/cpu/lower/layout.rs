//! Storage maps: where in memory each cell of each buffer is.

use std::collections::BTreeMap;

use spaces::program::{BinaryOp, Element, Role, Source};

use super::memory::{AxisMap, CACHE_LINE, Memory, PAGE, dense, padded_box};
use crate::expr::{Dag, Id, Span, Symbol};
use crate::integers::round_up;
use crate::ir::{Ring, Space, Store};
use crate::lower::blocks;
use crate::print::Names;
use crate::targets::cpu::schedule::Schedule;

/// Every buffer that the code at hand can see.
#[derive(Clone, Debug, Default)]
pub struct Layout {
    pub memories: BTreeMap<Source, Memory>,
    /// The arrays, then the blocks that hold stored temporaries, then the padded fields.
    pub rings: Vec<Ring>,
    /// The ring in which each padded field lives during a run.
    pub padded: BTreeMap<usize, usize>,
    /// For each of the caller's arrays that has a padded copy, a name for each of its own levels.
    callers_names: BTreeMap<usize, Vec<String>>,
    pub temporary_names: BTreeMap<usize, String>,
    /// How much of a thread's scratch, and how many of its origins, are taken.
    pub scratch_bytes: i64,
    pub origins: usize,
    /// The number for the next buffer that the generator adds.
    next_temporary: usize,
}

impl Layout {
    /// The arrays, of which some fields are `padded`, the tables, and the stored temporaries.
    pub fn of_whole_buffers(
        schedule: &Schedule,
        padded: &[usize],
        dag: &mut Dag,
        names: &mut Names,
    ) -> Self {
        let (pipeline, graph, homes) = (
            schedule.pipeline(),
            schedule.graph(),
            &schedule.variant.homes,
        );
        let (program, storage, callers) = (
            &pipeline.program,
            &graph.storage,
            &schedule.given().program.arrays,
        );
        let mut layout = Self {
            next_temporary: graph
                .buffers
                .temporaries()
                .last()
                .map_or(0, |last| last.0 + 1),
            ..Self::default()
        };
        for (number, declared) in callers.iter().enumerate() {
            let array = homes.partition_point(|home| home.array < number);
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
            let (temporary, ring) = (graph.buffers.temporary(*number), callers.len() + block);
            // Blocks start on page boundaries, where their rows would all compete for the same cache sets.
            let offset = (*block as i64 * 11 + 5) * CACHE_LINE % PAGE;
            let space = Space::Main {
                device: 0,
                ring,
                slot: dag.int(0),
                offset,
            };
            let (name, (element, values)) = (
                layout.temporary_names[number].clone(),
                schedule.cells_of(*number),
            );
            let memory = Memory {
                values,
                ..Memory::new(name, element, padded_box(&temporary.cells, element), space)
            };
            layout.rings[ring].bytes = layout.rings[ring]
                .bytes
                .max(memory.bytes().saturating_add(offset) as usize);
            layout.memories.insert(Source::Temporary(*number), memory);
        }
        let mut level_names = BTreeMap::new();
        for (array, home) in homes.iter().enumerate() {
            let (
                Ring {
                    mut name, given, ..
                },
                slots,
                mut ring,
            ) = (
                layout.rings[home.array].clone(),
                storage.slots[array],
                home.array,
            );
            let mut memory = Memory::dense(schedule, array, name.clone(), Space::Private);
            if padded.contains(&array) {
                if schedule.is_folded {
                    memory.fold();
                }
                memory.pad();
                ring = layout.rings.len();
                if home.plane.is_some() {
                    name = names.claim(&program.arrays[array].name);
                }
                layout.padded.insert(array, ring);
                layout.rings.push(Ring {
                    name: names.claim(&format!("{name}_padded")),
                    bytes: memory.bytes() as usize,
                    slots,
                    given: 0,
                });
                let callers =
                    |level| names.claim(&format!("{}_given{level}", layout.rings[home.array].name));
                layout
                    .callers_names
                    .entry(home.array)
                    .or_insert_with(|| (0..given).map(callers).collect());
            }
            for age in 0..=given {
                let step = dag.symbol(Symbol::Step);
                let slot = dag.sum(
                    &[(step, (slots > 1).into())],
                    ((given - age) % slots) as i64,
                );
                let name =
                    level_names
                        .entry((ring, age % slots))
                        .or_insert_with(|| match age % slots {
                            0 => name.clone(),
                            _ => names.claim(&format!("{name}_{age}")),
                        });
                layout.memories.insert(
                    Source::Array { array, age },
                    Memory {
                        name: name.clone(),
                        space: Space::slot(ring, slot),
                        ..memory.clone()
                    },
                );
            }
        }
        layout
    }

    /// A source for one of the caller's levels of a padded field, the oldest being 0.
    pub fn add_callers_level(
        &mut self,
        dag: &mut Dag,
        schedule: &Schedule,
        array: usize,
        level: usize,
    ) -> Source {
        let (source, ring) = (self.new_source(), schedule.variant.homes[array].array);
        let (name, space) = (
            self.callers_names[&ring][level].clone(),
            Space::slot(ring, dag.int(level as i64)),
        );
        self.memories
            .insert(source, Memory::dense(schedule, array, name, space));
        source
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
        (element, values): (Element, Option<Span>),
        axes: Vec<(AxisMap, i64)>,
    ) {
        let space = Space::Scratch(dag.count(self.scratch_bytes));
        let memory = Memory {
            values,
            ..Memory::new(name, element, axes, space)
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
                let origin = dag.symbol(Symbol::Origin(place));
                dag.binary(BinaryOp::Sub, *subscript, origin)
            }
            AxisMap::Ring => dag.binary_with(BinaryOp::Mod, *subscript, *length),
            AxisMap::Paired => dag.binary_with(BinaryOp::FloorDiv, *subscript, 2),
            AxisMap::Interleaved => {
                let which = dag.binary_with(BinaryOp::Mod, at[0], 2);
                dag.linear(
                    dag.ty(*subscript).max(dag.ty(which)),
                    &[(*subscript, 2), (which, 1)],
                    0,
                )
            }
        };
        let memory = &self.memories[&source];
        let mut at = Vec::from_iter(at.iter().zip(&memory.axes).map(place));
        if let Some(plane) = memory.plane {
            at.insert(plane.axis, dag.int(plane.index));
        }
        at
    }

    /// The roots with every read's subscripts as the C arrays take them.
    pub fn apply(&self, dag: &mut Dag, roots: &[Id]) -> Vec<Id> {
        dag.replace_reads(roots, |dag, read, source, at| {
            let at = self.subscripts(dag, source, at);
            Some(dag.with_operands(read, &at))
        })
    }

    /// The same for stores, and for the cells that they change.
    pub fn apply_to_stores(&self, dag: &mut Dag, stores: &[Store]) -> Vec<Store> {
        let mut stores = blocks::with_values(stores, self.apply(dag, &blocks::values(stores)));
        for store in &mut stores {
            store.at = self.subscripts(dag, store.target, &store.at);
        }
        stores
    }
}
