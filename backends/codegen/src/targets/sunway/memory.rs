//! Main memory: the slots of each array, stored temporaries and constant lists.

use std::collections::BTreeMap;

use spaces::program::{Element, Role, Source};

use super::tasks::Tasks;
use crate::expr::{Span, cells};
use crate::graph::{Buffer, Pipeline};

/// A block of main memory: what it holds, as if at age 0, and in which of its slots.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Home {
    pub holds: Source,
    pub slot: usize,
}

/// An array, temporary or list. A scalar has one axis of one cell.
pub struct Memory {
    pub name: String,
    pub element: Element,
    pub cells: Vec<Span>,
    /// A field has spare slots after its levels, for those that a pass makes.
    pub levels: usize,
    pub slots: usize,
}

/// The arrays in order, then the temporaries, then the lists.
pub struct Memories(BTreeMap<Source, Memory>);

impl Memories {
    /// For passes of up to `depth` steps.
    pub fn new(pipeline: &Pipeline, tasks: &Tasks, is_local: &[bool], depth: usize) -> Self {
        let memory = |(source, buffer): (Source, &Buffer)| {
            let is_stored = tasks
                .writers
                .get(&source)
                .is_some_and(|task| !is_local[*task]);
            let (levels, slots) = match pipeline.role(source) {
                Some(Role::Field { levels }) => (levels, levels + levels.min(depth)),
                Some(_) => (1, 1),
                None => (1, usize::from(is_stored)),
            };
            let mut cells = buffer.cells.clone();
            cells.resize(cells.len().max(1), Span::point(0));
            (
                source,
                Memory {
                    name: buffer.name.clone(),
                    element: buffer.element,
                    cells,
                    levels,
                    slots,
                },
            )
        };
        Self(tasks.buffers.iter().map(memory).collect())
    }

    /// Where the step at `level` of a pass finds a source. A field's new levels follow its old ones.
    pub fn home(&self, source: Source, level: i64) -> Home {
        let Source::Array { array, age } = source else {
            return Home {
                holds: source,
                slot: 0,
            };
        };
        let holds = Source::Array { array, age: 0 };
        let Memory { levels, slots, .. } = self.0[&holds];
        let slot = if slots > 1 {
            levels as i64 + level - age as i64
        } else {
            0
        };
        Home {
            holds,
            slot: slot as usize,
        }
    }

    pub fn get(&self, home: Home) -> &Memory {
        &self.0[&home.holds]
    }

    pub fn element(&self, target: Source) -> Option<Element> {
        self.0.get(&target).map(|memory| memory.element)
    }

    /// The place of a home's memory among the [`Self::blocks`].
    pub fn block(&self, home: Home) -> usize {
        self.0
            .range(..home.holds)
            .filter(|(_, memory)| memory.slots > 0)
            .count()
    }

    pub fn pointers(&self) -> usize {
        self.0.values().map(|memory| memory.slots).sum()
    }

    /// The arrays and the stored temporaries.
    pub fn blocks(&self) -> impl Iterator<Item = &Memory> {
        self.0.values().filter(|memory| memory.slots > 0)
    }
}

impl Memory {
    /// Of one slot.
    pub fn bytes(&self) -> u64 {
        cells(&self.cells) as u64 * self.element.bytes() as u64
    }
}
