//! `NAME.h`, which declares the same functions on every target.

use minijinja::context;
use spaces::program::{Program, Role};

use super::{Abi, Member, MemberType};
use crate::print::{brackets, render};

/// The header's name and text. `arrays` has a line about each array, or each set of them.
pub(super) fn header(abi: &Abi, arrays: Vec<String>) -> (String, String) {
    let members = abi
        .options
        .iter()
        .map(|own| context! { declaration => member(own), about => own.about.as_str() });
    let values = context! { arrays, drop_in => abi.drop_in_declarations(), residence => format!("{:?}", abi.residence), members => Vec::from_iter(members), ..abi.context(None) };
    (
        format!("{}.h", abi.name()),
        render(include_str!("templates/header.h.j2"), values),
    )
}

impl Abi {
    /// The name and text of `NAME.h`.
    pub fn header(&self) -> (String, String) {
        let names = self.array_names.iter().enumerate();
        let lines = names.map(|(array, name)| format!("{name}{}", describe(&self.program, array)));
        header(self, lines.collect())
    }
}

fn member(
    Member {
        name, ty, length, ..
    }: &Member,
) -> String {
    let ty = match ty {
        MemberType::Int => "int",
        MemberType::Long => "long",
        MemberType::Text => "const char *",
        MemberType::Pointer(ty) | MemberType::Opaque(ty) => ty,
    };
    let gap = if ty.ends_with('*') { "" } else { " " };
    format!("{ty}{gap}{name}{}", brackets(length))
}

/// An array's shape and role, to follow its name in a header.
fn describe(program: &Program, array: usize) -> String {
    let shape = brackets(program.spelt_shape(array));
    let role = match program.arrays[array].role {
        Role::Input => "read",
        Role::Output if program.loops.is_some() => "in and out",
        Role::Output => "assigned",
        Role::Field { levels: 1 } => "the level before the first step in, the last step's out",
        Role::Field { .. } => "its latest levels, oldest first, in and out",
        Role::Recording { .. } => "each step fills its own row",
    };
    format!("{shape}: {role}")
}
