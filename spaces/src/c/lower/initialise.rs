//! New objects and their initialisers.

use super::state::Base;
use super::value::{Pointer, Value};
use super::{Symbol, Translator};
use crate::c::syntax::{Designator, Form, Node};
use crate::c::types::Type;
use crate::error::Result;
use crate::interval::Interval;
use crate::lowering::build::{self, int};
use crate::lowering::numbers::Number;
use crate::program::{Element, Source, Table, TableValues};
use crate::{limits, names};

/// The place in cells, the type and the value of each entry of an initialiser.
type Entries = Vec<(usize, Type, Value)>;

/// The place in cells and the type of the part that these numbers lead to. A scalar is its own first part.
fn part_at(ty: &Type, path: &[usize]) -> Option<(usize, Type)> {
    path.iter()
        .try_fold((0, ty.clone()), |(offset, ty), &number| match &ty {
            Type::Array(inner, extent)
                if number < *extent
                    || *extent == 0
                        && number < limits::LIST
                        && inner.cells() <= limits::EXTENT as usize =>
            {
                Some((offset + number * inner.cells(), (**inner).clone()))
            }
            Type::Struct(record) => record
                .members
                .get(number)
                .map(|it| (offset + record.offset(number), it.1.clone())),
            Type::Number(_) | Type::Pointer(_) if number == 0 => Some((offset, ty)),
            _ => None,
        })
}

impl Translator<'_> {
    /// A new local object.
    pub(super) fn object(&mut self, name: &str, ty: Type, value: Option<&Node>) -> Result<Pointer> {
        let (ty, entries) = match value {
            Some(value) => self
                .entries(ty, value)
                .map(|(ty, entries)| (ty, Some(entries)))?,
            None => (ty, None),
        };
        let has_array = |ty: &Type| matches!(ty, Type::Array(..));
        let is_array = has_array(&ty)
            || matches!(&ty, Type::Struct(record) if record.members.iter().any(|it| has_array(&it.1)));
        let object = match ty.uniform().filter(|_| is_array) {
            _ if ty.cells() == 0 => {
                return Err(self.error(format!("the size of `{name}` is not known")));
            }
            Some(scalar) => Pointer::new(
                ty.clone(),
                Base::Cells(Source::Temporary(self.local(
                    name,
                    scalar.element,
                    ty.shape(),
                ))),
            ),
            None => self.new_variables(name, &ty)?,
        };
        let Some(entries) = entries else {
            return Ok(object);
        };
        let given: std::collections::BTreeSet<usize> = entries
            .iter()
            .flat_map(|it| it.0..it.0 + it.1.cells())
            .collect();
        let zero = || Value::Number(Number::int(0));
        if given.len() < ty.cells() && object.variables().is_empty() {
            self.fill(&object, int(ty.cells() as i64), &|_, _| Ok(zero()))?;
        } else if given.len() < ty.cells() {
            for (cell, leaf) in ty.leaves().into_iter().enumerate() {
                self.assign(&self.part(&object, cell, leaf), zero())?;
            }
        }
        for (cell, ty, value) in entries {
            let start = Pointer {
                offset: int(cell as i64),
                to: ty,
                ..object.clone()
            };
            self.assign(&start, value)?;
        }
        Ok(object)
    }

    /// A number, a struct or a table, if all of its initialiser is constant.
    pub(super) fn constant_object(
        &mut self,
        name: &str,
        ty: &Type,
        value: &Node,
    ) -> Result<Option<Symbol>> {
        let ((ty, entries), is_pure) = self.peek(|this| this.entries(ty.clone(), value))?;
        if !is_pure || ty.cells() == 0 || ty.cells() > limits::LIST {
            return Ok(None);
        }
        self.spend(ty.cells() / 8)?;
        let mut cells = Vec::new();
        for leaf in ty.leaves() {
            let Type::Number(scalar) = leaf else {
                return Ok(None);
            };
            cells.push(Number::new(scalar.element, build::zero(scalar.element)));
        }
        for (cell, ty, value) in entries {
            match self.convert(value, &ty)? {
                Value::Number(number) if number.is_constant() => cells[cell] = number,
                _ => return Ok(None),
            }
        }
        Ok(match (&ty, ty.uniform()) {
            (Type::Number(_), _) => cells.pop().map(|it| Symbol::Constant(Value::Number(it))),
            (_, Some(scalar)) => Some(Symbol::Object(Pointer::new(
                ty.clone(),
                Base::Cells(self.table(name, ty.shape(), scalar.element, &cells)),
            ))),
            (Type::Struct(record), None) => Some(Symbol::Constant(Value::Struct(
                record.clone(),
                cells.into_iter().map(Value::Number).collect(),
            ))),
            _ => None,
        })
    }

    fn table(
        &mut self,
        name: &str,
        shape: Vec<usize>,
        element: Element,
        cells: &[Number],
    ) -> Source {
        let values = match element.is_float() {
            true => TableValues::Float(
                cells
                    .iter()
                    .filter_map(|it| build::as_float(&it.expr))
                    .collect(),
            ),
            false => TableValues::Int(cells.iter().filter_map(|it| it.expr.as_int()).collect()),
        };
        let mut table = Table {
            name: names::identifier(name),
            shape,
            values,
        };
        // Each inlined copy of a function declares its tables again.
        let spelt = |table: &Table| format!("{:?} {:?}", table.shape, table.values);
        let mut same = (0..self.tables.len()).filter(|it| {
            self.tables[*it] == table && self.table_elements[&Source::Table(*it)] == element
        });
        if let Some(known) = same.find(|it| spelt(&self.tables[*it]) == spelt(&table)) {
            return Source::Table(known);
        }
        let source = Source::Table(self.tables.len());
        if self.tables.iter().any(|it| it.name == table.name)
            || self.arrays.iter().any(|it| it.name == table.name)
        {
            table.name += &format!("_table{}", self.tables.len());
        }
        if let TableValues::Int(values) = &table.values {
            let (least, most) = (values.iter().min(), values.iter().max());
            self.bounds.cells.extend(
                least
                    .zip(most)
                    .map(|(low, high)| (source, Interval::new(*low, *high))),
            );
        }
        self.table_elements.insert(source, element);
        self.tables.push(table);
        source
    }

    /// An initialiser's entries, and the type with any extent that it leaves out.
    fn entries(&mut self, ty: Type, value: &Node) -> Result<(Type, Entries)> {
        let mut entries = Entries::new();
        self.gather(&ty, 0, value, &mut entries)?;
        let ty = match ty {
            Type::Array(inner, 0) => {
                let end = entries
                    .iter()
                    .map(|it| it.0 + it.1.cells())
                    .max()
                    .unwrap_or(0);
                self.array_of((*inner).clone(), end.div_ceil(inner.cells().max(1)) as i64)?
            }
            ty => ty,
        };
        Ok((ty, entries))
    }

    fn gather(
        &mut self,
        ty: &Type,
        start: usize,
        node: &Node,
        entries: &mut Entries,
    ) -> Result<()> {
        let Form::List(list) = &node.form else {
            let mut value = self.value(node)?;
            // Later entries may have effects, and the object is assigned only after all of them.
            for expr in value.expressions() {
                if !self.ranges().is_steady(expr) {
                    *expr = self.save("entry", expr.clone());
                }
            }
            entries.push((start, ty.clone(), value));
            return Ok(());
        };
        // The numbers of the parts that lead to the next entry, through any braces that are left out.
        let mut path = vec![0];
        for (designators, entry) in list {
            self.at = entry.at;
            if !designators.is_empty() {
                path.clear();
                for designator in designators {
                    let whole = part_at(ty, &path).map(|it| it.1);
                    path.push(match (designator, whole) {
                        (Designator::Index(index), Some(Type::Array(..))) => {
                            usize::try_from(self.constant(index, "a designator")?)
                                .unwrap_or(usize::MAX)
                        }
                        (Designator::Member(name), Some(Type::Struct(record))) => record
                            .members
                            .iter()
                            .position(|it| it.0 == *name)
                            .unwrap_or(usize::MAX),
                        _ => usize::MAX,
                    });
                }
            }
            let (offset, part) = loop {
                let (offset, part) = part_at(ty, &path)
                    .ok_or_else(|| self.error("this entry is outside what it initialises"))?;
                let is_whole = match part {
                    _ if matches!(entry.form, Form::List(_)) => true,
                    Type::Array(..) => false,
                    Type::Struct(_) => self.peek(|this| this.value(entry))?.0.ty() == part,
                    _ => true,
                };
                if is_whole {
                    break (offset, part);
                }
                path.push(0);
            };
            // Braces set all of their part, even what an earlier designator has.
            let cells = start + offset..start + offset + part.cells();
            if !designators.is_empty() {
                self.spend(entries.len() / 64)?;
                entries.retain(|it| !cells.contains(&it.0));
            }
            self.gather(&part, cells.start, entry, entries)?;
            while let Some(last) = path.pop() {
                path.push(last + 1);
                if path.len() == 1 || part_at(ty, &path).is_some() {
                    break;
                }
                path.pop();
            }
        }
        Ok(())
    }
}
