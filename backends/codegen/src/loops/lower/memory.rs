//! Where a loop program's arrays and locals live.

use spaces::affine::Symbol as Index;
use spaces::program::{Element, Role, Source};

use super::Lowering;
use crate::expr::Id;
use crate::integers::round_up;
use crate::ir::{Buffer, Init, Ring, Space, Stmt};

const CACHE_LINE: i64 = 64;

/// An axis that a private local has gained.
#[derive(Clone)]
pub struct Added {
    pub index: Index,
    pub origin: Id,
    pub length: i64,
    /// Whether it follows the local's own axes.
    pub is_last: bool,
}

/// The buffer that holds a local.
#[derive(Clone)]
pub struct Home {
    pub buffer: Source,
    pub axes: Vec<Added>,
}

impl Lowering<'_> {
    pub(super) fn declare_given(&mut self) {
        let program = self.program();
        for (array, given) in program.arrays.iter().enumerate() {
            let (source, name) = (Source::Array { array, age: 0 }, self.unique(&given.name));
            let space = Space::Port {
                is_written: given.role != Role::Input,
                is_alone: true,
            };
            let buffer = Buffer::new(
                &mut self.dag,
                name,
                given.element,
                lengths(&given.shape),
                space,
            );
            self.buffers.insert(source, buffer);
            self.add_ring(source, 1);
        }
        for table in 0..program.tables.len() {
            let source = Source::Table(table);
            let (name, mut element, shape) = program.declaration(source);
            // A table is read as one type throughout.
            for expr in crate::loops::syntax::statements(&program.function().body)
                .into_iter()
                .flat_map(|statement| statement.expressions())
            {
                expr.walk(&mut |part| {
                    if matches!(part.kind, spaces::program::ExprKind::Read(read, _) if read == source) {
                        element = part.ty.element();
                    }
                });
            }
            let name = self.unique(name);
            self.buffers.insert(
                source,
                Buffer::new(
                    &mut self.dag,
                    name,
                    element,
                    lengths(shape),
                    Space::Constant(table),
                ),
            );
        }
    }

    fn add_ring(&mut self, source: Source, given: usize) {
        let (name, bytes) = (
            self.buffers[&source].name.clone(),
            self.bytes(source) as usize,
        );
        self.rings.push((
            source,
            Ring {
                name,
                bytes,
                slots: 1,
                given,
            },
        ));
    }

    pub fn bytes(&self, source: Source) -> i64 {
        let buffer = &self.buffers[&source];
        buffer
            .lengths(&self.dag)
            .into_iter()
            .fold(buffer.element.bytes() as i64, i64::saturating_mul)
    }

    /// A private buffer, which still has to be allocated.
    pub fn buffer(&mut self, stem: &str, element: Element, lengths: Vec<i64>) -> Source {
        let (source, name) = (Source::Temporary(self.buffers.len()), self.unique(stem));
        self.buffers.insert(
            source,
            Buffer::new(&mut self.dag, name, element, lengths, Space::Private),
        );
        source
    }

    /// Moves a buffer to main memory.
    pub fn make_ring(&mut self, source: Source) {
        let space = Space::Port {
            is_written: true,
            is_alone: true,
        };
        self.buffers
            .entry(source)
            .and_modify(|buffer| buffer.space = space);
        self.add_ring(source, 0);
    }

    /// Gives a local a new home. If that is private, also gives the statement that allocates it.
    pub fn allocate(&mut self, local: Source, axes: &[Added]) -> Option<Stmt> {
        let (name, element, shape) = self.program().declaration(local);
        let added = |is_last: bool| {
            axes.iter()
                .filter(move |axis| axis.is_last == is_last)
                .map(|axis| axis.length)
        };
        let buffer = self.buffer(
            name,
            element,
            added(false)
                .chain(lengths(shape))
                .chain(added(true))
                .collect(),
        );
        self.homes.insert(
            local,
            Home {
                buffer,
                axes: axes.to_vec(),
            },
        );
        let bytes = self.bytes(buffer);
        if bytes <= self.capacities.private_bytes {
            // Compilers would warn of a scalar that they cannot see to be assigned.
            let is_scalar = self.buffers[&buffer].shape.is_empty();
            return Some(Stmt::Alloc(
                buffer,
                if is_scalar {
                    Init::Zeros
                } else {
                    Init::Anything
                },
            ));
        }
        if self.is_shared {
            let space = Space::Scratch(self.dag.count(self.scratch_bytes));
            self.buffers
                .entry(buffer)
                .and_modify(|buffer| buffer.space = space);
            self.scratch_bytes += round_up(bytes, CACHE_LINE);
        } else {
            self.make_ring(buffer);
        }
        None
    }

    /// The buffer that holds an array or a local.
    pub(super) fn home(&self, source: Source) -> Source {
        self.homes.get(&source).map_or(source, |home| home.buffer)
    }

    /// The buffer and the subscripts there of one of the program's cells.
    pub(super) fn locate(&mut self, source: Source, own: Vec<Id>) -> (Source, Vec<Id>) {
        let axes = self
            .homes
            .get(&source)
            .map_or(Vec::new(), |home| home.axes.clone());
        let mut added = |is_last: bool| {
            let axes = axes.iter().filter(|axis| axis.is_last == is_last);
            Vec::from_iter(axes.map(|axis| {
                self.dag
                    .sum(&[(self.indices[&axis.index], 1), (axis.origin, -1)], 0)
            }))
        };
        let (mut at, mut buffer) = ([added(false), own, added(true)].concat(), self.home(source));
        if let Some((copy, part)) = self.copies.get(&buffer) {
            buffer = *copy;
            at.insert(0, *part);
        }
        let cell = (buffer, at);
        self.stand_ins.get(&cell).cloned().unwrap_or(cell)
    }
}

fn lengths(shape: &[usize]) -> impl Iterator<Item = i64> {
    shape.iter().map(|extent| *extent as i64)
}
