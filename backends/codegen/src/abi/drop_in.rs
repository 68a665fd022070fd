//! `NAME_tuned`: an exported loop program with its original's signature.

use itertools::Itertools;
use minijinja::{Value, context};
use spaces::program::loops::{Binding, Parameter, Signature};
use spaces::program::{Program, Role};

use super::original::{USERS_FILE, builtin_type, literal};
use super::{Abi, Variant};
use crate::Library;
use crate::print::render;

/// Gives a loop program's library `NAME_tuned`, unless it has that already.
pub fn add_drop_in(library: &mut Library) {
    let Library { files, abi, .. } = library;
    if abi.program.loops.is_none() || std::mem::replace(&mut abi.has_drop_in, true) {
        return;
    }
    let (program, header) = (&abi.program, abi.header());
    let array = |array: &spaces::program::Array| {
        let bytes = array.shape.iter().product::<usize>() * array.element.bytes();
        context! { bytes, is_written => array.role != Role::Input, type => crate::c_type(array.element) }
    };
    let values = context! {
        name => abi.name(),
        residence => format!("{:?}", abi.residence),
        arrays => Vec::from_iter(program.arrays.iter().map(array)),
    };
    files[0].1 += &render(include_str!("templates/attempt.c.j2"), values);
    for file in files.iter_mut().filter(|file| file.0 == header.0) {
        file.1.clone_from(&header.1);
    }
    let name = format!("{}{USERS_FILE}", function_name(program));
    files.push((name, with_the_original(program)));
}

fn function_name(program: &Program) -> String {
    format!("{}_tuned", program.name)
}

fn entry(program: &Program) -> &Signature {
    &program.function().original.entry
}

/// The user's text, and then `NAME_tuned`.
fn with_the_original(program: &Program) -> String {
    let function = entry(program);
    let address = |array: usize| {
        let ty = builtin_type(program.arrays[array].element);
        let passed = function.parameters.iter().find_map(|it| match it.binding {
            Binding::Pointer(own) if own == array => Some(format!("(void *){}", it.name)),
            Binding::Scalar(own) if own == array => Some(format!("&({ty}){{{}}}", it.name)),
            _ => None,
        });
        passed.unwrap_or_else(|| match function.returns {
            Some((_, result)) if result == array => "&tune_result".into(),
            _ => "0".into(),
        })
    };
    let result = function.returns.as_ref();
    let values = context! {
        name => program.name.as_str(),
        text => program.function().original.text.trim_end(),
        function => function.name.as_str(),
        heading => heading(program, |it| it.declaration.clone()),
        addresses => (0..program.arrays.len()).map(address).join(", "),
        result => result.map(|it| builtin_type(program.arrays[it.1].element)),
        tests => tests(function),
        arguments => names(function),
    };
    render(include_str!("templates/drop-in.c.j2"), values)
}

/// For the template of a dispatcher: how `NAME_tuned` chooses among those of its variants.
pub(super) fn choices(program: &Program, variants: &[Variant]) -> Value {
    let choice = |Variant { abi, .. }: &Variant| {
        context! { function => function_name(&abi.program), tests => tests(entry(&abi.program)) }
    };
    context! {
        heading => heading(program, |it| it.declaration.clone()),
        returns => entry(program).returns.is_some(),
        arguments => names(entry(program)),
        choices => Vec::from_iter(variants.iter().map(choice)),
    }
}

/// Whether each size and constant is the one that was compiled in.
fn tests(function: &Signature) -> Vec<String> {
    let test = |Parameter { name, binding, .. }: &Parameter| {
        Some(format!(
            "{name} == (__typeof__({name})){}",
            literal(*binding)?
        ))
    };
    function.parameters.iter().filter_map(test).collect()
}

fn names(function: &Signature) -> String {
    function.parameters.iter().map(|it| &it.name).join(", ")
}

fn heading(program: &Program, declare: impl Fn(&Parameter) -> String) -> String {
    let function = entry(program);
    let returned = function.returns.as_ref().map_or("void", |it| &it.0);
    let parameters = match function.parameters.iter().map(declare).join(", ") {
        none if none.is_empty() => "void".into(),
        some => some,
    };
    format!("{returned} {}({parameters})", function_name(program))
}

impl Abi {
    /// For the template of the header.
    pub(super) fn drop_in_declarations(&self) -> Option<Value> {
        self.has_drop_in.then(|| {
            context! {
                function => entry(&self.program).name.as_str(),
                in_c => heading(&self.program, |it| it.declaration.clone()),
                in_cpp => heading(&self.program, in_cpp).replace("_Bool ", "bool "),
            }
        })
    }
}

/// A parameter's type. C++ has no arrays of variable length, so it passes rows as `void *`.
fn in_cpp(parameter: &Parameter) -> String {
    let text = &parameter.declaration;
    let specifiers = text.split(['*', '(', '[']).next().unwrap_or_default();
    let is_kept = |word: &&str| *word != parameter.name && *word != "register";
    let words = Vec::from_iter(specifiers.split_whitespace().filter(is_kept));
    let has_rows = text.contains("(*") || text.matches('[').count() > 1;
    match parameter.binding {
        Binding::Pointer(_) if has_rows && words.contains(&"const") => "const void *".into(),
        Binding::Pointer(_) if has_rows => "void *".into(),
        Binding::Pointer(_) => words.join(" ") + " *",
        _ => words.join(" ").replace("_Bool", "bool"),
    }
}
