//! Whether a loop program's subscripts stay inside their arrays.

use std::borrow::Cow;

use super::loops::{Loops, Place};
use super::{Element, Program, Source, TableValues};
use crate::affine::{Access, Context, Reader};

/// What is known of an access before it is made.
enum Verdict {
    Inside,
    Unknown,
    Outside(String),
}

impl Program {
    /// The body of a loop program.
    pub fn function(&self) -> &Loops {
        self.loops.as_ref().expect("it is a loop program")
    }

    /// Of a loop program: the name, the cells' type and the shape of an array, a local or a table.
    pub fn declaration(&self, source: Source) -> (&str, Element, &[usize]) {
        match source {
            Source::Array { array, .. } => {
                let array = &self.arrays[array];
                (&array.name, array.element, &array.shape)
            }
            Source::Temporary(local) => {
                let local = &self.function().locals[local];
                (&local.name, local.element, &local.shape)
            }
            Source::Table(table) => {
                let table = &self.tables[table];
                let element = match table.values {
                    TableValues::Int(_) => Element::I64,
                    TableValues::Float(_) => Element::F64,
                };
                (&table.name, element, &table.shape)
            }
        }
    }

    /// What each of so many subscripts stays below: its axis, or all the cells if it stands for several axes.
    pub(crate) fn extents(&self, source: Source, subscripts: usize) -> Cow<'_, [usize]> {
        match self.declaration(source).2 {
            shape if shape.len() == subscripts => shape.into(),
            shape => vec![shape.iter().product()].into(),
        }
    }

    /// For messages, such as "subscript 2 of `a`".
    pub(super) fn subscript_name(&self, source: Source, axis: usize, subscripts: usize) -> String {
        let name = self.declaration(source).0;
        match self.extents(source, subscripts).len() {
            1 => format!("the subscript of `{name}`"),
            _ => format!("subscript {} of `{name}`", axis + 1),
        }
    }

    /// Whether a loop program has a subscript that only a run can hold to its array.
    pub fn may_escape(&self) -> bool {
        let mut verdicts = self
            .accesses()
            .into_iter()
            .map(|access| self.verdict(&access));
        verdicts.any(|verdict| !matches!(verdict, Verdict::Inside))
    }

    fn accesses(&self) -> Vec<Access> {
        self.loops.as_ref().map_or(Vec::new(), |loops| {
            Reader::new(self, &|_| false).accesses(&loops.body, &Context::default())
        })
    }

    fn verdict(&self, access: &Access) -> Verdict {
        let extents = self.extents(access.source, access.at.len());
        let mut verdict = Verdict::Inside;
        for (axis, (subscript, &extent)) in access.at.iter().zip(&*extents).enumerate() {
            let Some(subscript) = subscript else {
                verdict = Verdict::Unknown;
                continue;
            };
            let sides = [subscript.complement(), subscript.clone() - extent as i64];
            for (side, outside) in sides.into_iter().enumerate() {
                for part in &access.context.parts {
                    let escaping = part.and([outside.clone()]);
                    match escaping.has_point() {
                        Some(false) => {}
                        Some(true) if access.context.is_exact => {
                            let which = self.subscript_name(access.source, axis, access.at.len());
                            let how = match escaping.range(subscript)[side] {
                                Some(farthest) => format!("reaches {farthest}"),
                                None => "has no bound".to_owned(),
                            };
                            let last = extent - 1;
                            return Verdict::Outside(format!("{which} {how}, outside 0 to {last}"));
                        }
                        _ => verdict = Verdict::Unknown,
                    }
                }
            }
        }
        verdict
    }
}

/// An affine subscript that surely leaves its array.
pub fn first_escape(program: &Program) -> Option<(Place, String)> {
    let mut accesses = program.accesses().into_iter();
    accesses.find_map(|access| match program.verdict(&access) {
        Verdict::Outside(why) => Some((access.place, why)),
        _ => None,
    })
}
