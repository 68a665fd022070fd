//! The table of everything that a program reads or writes: arrays, stored temporaries and constant lists.

use std::collections::BTreeMap;
use std::ops::Index;

use spaces::program::{Element, Program, Source, Table, TableValues, Type};

use super::Formula;
use crate::analysis::SymbolicBounds;
use crate::expr::{Dag, Node, Span};

/// What a source holds. Where it lies, and how it is padded, is for each target to decide.
#[derive(Clone, Debug)]
pub struct Buffer {
    /// The user's, or one made from theirs.
    pub name: String,
    pub element: Element,
    /// Of a temporary: those that anything reads, which may lie beyond the arrays' edges.
    pub cells: Vec<Span>,
    /// Of a temporary; see [`super::Body::symbolic`].
    pub symbolic: Option<SymbolicBounds>,
}

/// The arrays in order, then the temporaries, then the lists. A field's levels share an entry.
#[derive(Clone, Debug, Default)]
pub struct Buffers(BTreeMap<Source, Buffer>);

impl Buffers {
    /// The arrays and the lists, which no choice changes.
    pub(super) fn of(program: &Program, dag: &Dag, formulas: &[Formula]) -> Self {
        let declared = |name: &String, element, shape: &[usize]| Buffer {
            name: name.clone(),
            element,
            cells: shape.iter().copied().map(Span::axis).collect(),
            symbolic: None,
        };
        let arrays = program.arrays.iter().enumerate();
        let arrays = arrays.map(|(array, own)| {
            (
                Source::Array { array, age: 0 },
                declared(&own.name, own.element, &own.shape),
            )
        });
        let roots = Vec::from_iter(
            formulas
                .iter()
                .flat_map(|formula| [formula.value, formula.valid]),
        );
        let nodes = dag.reachable(&roots);
        let tables = program.tables.iter().enumerate().map(|(number, table)| {
            let source = Source::Table(number);
            let reads = nodes.iter().filter(
                |id| matches!(dag.node(**id), Node::Read { source: read, .. } if *read == source),
            );
            let element = table_element(table, reads.map(|id| dag.ty(*id)).max());
            (source, declared(&table.name, element, &table.shape))
        });
        Self(arrays.chain(tables).collect())
    }

    /// The same with the temporaries that are not inlined.
    pub(super) fn with_temporaries(mut self, dag: &Dag, formulas: &[Formula]) -> Self {
        for formula in formulas {
            let (Source::Temporary(_), Some(cells)) = (formula.target, &formula.computed) else {
                continue;
            };
            // A plain copy of an array needs no wider cells than the array has.
            let element = match *dag.node(formula.value) {
                Node::Read {
                    source: source @ Source::Array { .. },
                    ..
                } => self[source].element,
                _ => dag.ty(formula.value).element(),
            };
            let buffer = Buffer {
                name: formula.name.clone(),
                element,
                cells: cells.clone(),
                symbolic: formula.symbolic.clone(),
            };
            self.0.insert(formula.target, buffer);
        }
        self
    }

    pub fn get(&self, source: Source) -> Option<&Buffer> {
        self.0.get(&newest(source))
    }

    pub fn iter(&self) -> impl Iterator<Item = (Source, &Buffer)> {
        self.0.iter().map(|(source, buffer)| (*source, buffer))
    }

    /// Each with its number.
    pub fn temporaries(&self) -> impl Iterator<Item = (usize, &Buffer)> {
        self.iter().filter_map(|(source, buffer)| match source {
            Source::Temporary(number) => Some((number, buffer)),
            _ => None,
        })
    }

    pub fn temporary(&self, number: usize) -> &Buffer {
        &self[Source::Temporary(number)]
    }
}

impl Index<Source> for Buffers {
    type Output = Buffer;

    fn index(&self, source: Source) -> &Buffer {
        &self.0[&newest(source)]
    }
}

/// A source as the statement that assigns it names it.
pub fn newest(source: Source) -> Source {
    match source {
        Source::Array { array, .. } => Source::Array { array, age: 0 },
        other => other,
    }
}

/// The narrowest type that holds a list, given the `widest` as which it is read.
fn table_element(table: &Table, widest: Option<Type>) -> Element {
    match (&table.values, widest) {
        (TableValues::Int(values), _)
            if values.iter().all(|value| i32::try_from(*value).is_ok()) =>
        {
            Element::I32
        }
        (TableValues::Int(_), _) => Element::I64,
        (TableValues::Float(_), Some(Type::F32)) => Element::F32,
        (TableValues::Float(_), _) => Element::F64,
    }
}
