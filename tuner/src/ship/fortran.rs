//! `NAME_mod.f90`, which declares the C interface to Fortran.

use spaces::program::{Array, Element, Role};

use super::api::{Api, Kind};
use super::{Names, fill};

/// A name has 63 characters at most, and ours add endings.
const LONGEST_STEM: usize = 48;
const MOST_AXES: usize = 15;
const RESERVED: &str =
    "plan steps c_ptr c_int c_long c_float c_double c_int8_t c_int16_t c_int32_t c_int64_t";

pub fn module(api: &Api) -> (String, String) {
    let stem = shortened(api.name);
    let mut names = Names::new(
        &format!("{RESERVED} {stem}_run {stem}_options {stem}_mod"),
        true,
    );
    let (mut arguments, mut declarations) = (vec!["plan".to_owned()], String::new());
    for array in &api.program.arrays {
        let name = names.claim(shortened(&array.name));
        declarations += &format!("      {}\n", declaration(api, array, &name));
        arguments.push(name);
    }
    let mut others = String::new();
    if api.program.steps.is_some() {
        arguments.push("steps".into());
        declarations += "      integer(c_long), value :: steps\n";
        others += include_str!("templates/seek.f90");
    }
    if api.is_spread {
        others += include_str!("templates/box.f90");
    }
    let (options, parameter) = match options(api, stem) {
        Some(options) => (
            options,
            format!("type({stem}_options), intent(in), optional"),
        ),
        None => (
            "  ! Pass c_null_ptr for the tuned options, or the address of a C struct.\n".into(),
            "type(c_ptr), value".into(),
        ),
    };
    // A line has 132 characters at most.
    let pieces: Vec<_> = api
        .name
        .as_bytes()
        .chunks(LONGEST_STEM)
        .map(String::from_utf8_lossy)
        .collect();
    let per_line = if arguments.iter().all(|name| name.len() <= 6) {
        8
    } else {
        1 + usize::from(arguments.len() > 200)
    };
    let lines: Vec<_> = arguments
        .chunks(per_line)
        .map(|line| line.join(", "))
        .collect();
    let template = fill(include_str!("templates/module.f90"), &[("OTHERS", &others)]);
    let values = [
        ("NAME", stem),
        ("SYMBOL", &pieces.join("\" // &\n        \"")),
        ("OPTIONS", &options),
        ("PARAMETER", &parameter),
        ("ARGUMENTS", &lines.join(", &\n        ")),
        ("DECLARATIONS", &declarations),
    ];
    (format!("{}_mod.f90", api.name), fill(&template, &values))
}

fn shortened(name: &str) -> &str {
    &name[..name.len().min(LONGEST_STEM)]
}

fn declaration(api: &Api, array: &Array, name: &str) -> String {
    if api.is_on_gpu() {
        return format!("type(c_ptr), value :: {name} ! on the device");
    }
    let (ty, remark) = match array.element {
        Element::F32 => ("real(c_float)".into(), ""),
        Element::F64 => ("real(c_double)".into(), ""),
        integer => {
            let (sign, bits) = integer.name().split_at(1);
            (
                format!("integer(c_int{bits}_t)"),
                if sign == "u" {
                    " ! taken as unsigned"
                } else {
                    ""
                },
            )
        }
    };
    let extents: Vec<_> = array
        .passed_shape()
        .iter()
        .rev()
        .map(usize::to_string)
        .collect();
    let listed = format!("({})", extents.join(", "));
    let is_fixed = api.variants.len() == 1
        && api.program.dynamic.is_none()
        && !api.is_spread
        && extents.len() <= MOST_AXES
        && listed.len() + name.len() < 60;
    let shape = match (extents.is_empty(), is_fixed) {
        (true, _) => "",
        (_, true) => &listed,
        _ => "(*)",
    };
    let intent = if array.role == Role::Input {
        "in"
    } else {
        "inout"
    };
    format!("{ty}, intent({intent}) :: {name}{shape}{remark}")
}

/// None if Fortran cannot lay out a member.
fn options(api: &Api, stem: &str) -> Option<String> {
    let mut names = Names::new(RESERVED, true);
    let mut text =
        format!("  ! Zero means the tuned default.\n  type, bind(c) :: {stem}_options\n");
    for member in &api.options {
        let (ty, zero) = match member.kind {
            Kind::Int => ("integer(c_int)", "0"),
            Kind::Long => ("integer(c_long)", "0"),
            Kind::Text | Kind::Pointer => ("type(c_ptr)", "c_null_ptr"),
            Kind::Opaque => return None,
        };
        let length = member
            .length
            .map_or(String::new(), |length| format!("({length})"));
        text += &format!(
            "    {ty} :: {}{length} = {zero}\n",
            names.claim(shortened(&member.name))
        );
    }
    Some(text + "  end type\n")
}
