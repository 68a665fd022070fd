//! The user's own C behind the usual interface. Their text has a file to itself, so that their names never meet ours.

use std::collections::HashSet;

use itertools::Itertools;
use minijinja::context;
use spaces::program::loops::{Binding, Signature};
use spaces::program::{Element, Program, Role};

use super::{Abi, Member, MemberType, Residence};
use crate::Library;
use crate::print::{c_type, render};

/// Ends the name of a file that holds the user's text. No kernel's does, since it is no part of an identifier.
pub const USERS_FILE: &str = "-original.c";

/// The functions of `math.h` whose results differ between libraries, and those that follow the direction of rounding.
const ROUGH: &str = "cbrt pow hypot exp exp2 expm1 log log2 log10 log1p sin cos tan asin acos atan atan2 \
    sinh cosh tanh asinh acosh atanh erf erfc";
const ROUNDING: &str = "rint nearbyint lrint llrint";

/// A loop program's original. If the program is perturbed, it runs with the errors of its `Noise`.
pub fn original(program: &Program) -> Library {
    calling(program, &program.function().original.entry)
}

/// One of a loop program's fillers, which `NAME_run` calls on the program's arrays.
pub fn filler(program: &Program, function: &Signature) -> Library {
    let mut program = program.clone();
    for array in &mut program.arrays {
        array.role = Role::Output;
    }
    calling(&program, &without_result(function))
}

fn calling(program: &Program, function: &Signature) -> Library {
    let (name, call) = (&program.name, format!("{}_tune_call", program.name));
    let abi = Abi::of_loops(
        program,
        Abi::array_names(program, [call.as_str()]),
        Residence::Host,
        vec![Member::new("threads", MemberType::Int, "has no effect")],
    );
    let array = |(array, name): (&spaces::program::Array, &String)| {
        context! {
            name => name.as_str(),
            type => c_type(array.element),
            cells => array.shape.iter().product::<usize>(),
            is_float => array.element.is_float(),
            is_input => array.role == Role::Input,
        }
    };
    let arrays = Vec::from_iter(program.arrays.iter().zip(&abi.array_names).map(array));
    let is_perturbed = program.noise.is_some();
    let host = context! { arrays, call => call.as_str(), is_perturbed, ..abi.context(None) };

    let text = program.function().original.text.trim_end();
    let theirs = context! {
        call,
        is_perturbed,
        rough => called(text, ROUGH),
        rounds => !called(text, ROUNDING).is_empty(),
        text,
        calling => call_on_arrays(program, function),
    };
    Library {
        files: vec![
            (
                format!("{name}.c"),
                render(include_str!("templates/original.c.j2"), host),
            ),
            abi.header(),
            (
                format!("{name}{USERS_FILE}"),
                render(include_str!("templates/users.c.j2"), theirs),
            ),
        ],
        extra_bytes: 0,
        abi,
    }
}

/// The file by which a self-test calls a loop program's fillers, and its `NAME_tuned`.
pub fn callers(program: &Program) -> (String, String) {
    let (name, original) = (&program.name, &program.function().original);
    let drop_in = Signature {
        name: format!("{name}_tuned"),
        ..original.entry.clone()
    };
    let fill = |filler: &Signature| call_on_arrays(program, &without_result(filler));
    let values = context! {
        name => name.as_str(),
        text => original.text.trim_end(),
        function => original.entry.name.as_str(),
        drop_in => call_on_arrays(program, &drop_in),
        fillers => Vec::from_iter(original.fillers.iter().map(fill)),
    };
    (
        format!("{name}_test{USERS_FILE}"),
        render(include_str!("templates/callers.c.j2"), values),
    )
}

fn without_result(function: &Signature) -> Signature {
    Signature {
        returns: None,
        ..function.clone()
    }
}

/// In C, given the list `tune_arrays`.
fn call_on_arrays(program: &Program, function: &Signature) -> String {
    let cell = |array: usize| {
        let ty = builtin_type(program.arrays[array].element);
        format!("*({ty} *)tune_arrays[{array}]")
    };
    let mut arguments = function.parameters.iter().map(|it| match it.binding {
        Binding::Scalar(array) => cell(array),
        Binding::Pointer(array) => format!("tune_arrays[{array}]"),
        constant => literal(constant).expect("it is a constant"),
    });
    let result = function
        .returns
        .iter()
        .map(|it| cell(it.1) + " = ")
        .join("");
    format!("{result}{}({})", function.name, arguments.join(", "))
}

/// A size or a constant, in C that needs no header.
pub(super) fn literal(binding: Binding) -> Option<String> {
    Some(match binding {
        Binding::Int(i64::MIN) => format!("(-{} - 1)", i64::MAX),
        Binding::Int(value) => value.to_string(),
        Binding::Float(value) if value.is_nan() => "__builtin_nan(\"\")".into(),
        Binding::Float(f64::INFINITY) => "__builtin_inf()".into(),
        Binding::Float(f64::NEG_INFINITY) => "-__builtin_inf()".into(),
        Binding::Float(value) => format!("{value:?}"),
        Binding::Scalar(_) | Binding::Pointer(_) => return None,
    })
}

/// A spelling that needs no header.
pub(super) fn builtin_type(element: Element) -> String {
    match element {
        Element::F32 | Element::F64 => c_type(element).to_owned(),
        _ => format!("__{}YPE__", c_type(element).to_uppercase()),
    }
}

/// Those of some functions of `math.h` that a text may call, in either precision.
fn called<'a>(text: &str, names: &'a str) -> Vec<&'a str> {
    let words =
        HashSet::<_>::from_iter(text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_'));
    let is_called =
        |name: &&str| words.contains(name) || words.contains(format!("{name}f").as_str());
    let names = names
        .split_whitespace()
        .filter(|_| text.contains("<math.h>"));
    names.filter(is_called).collect()
}
