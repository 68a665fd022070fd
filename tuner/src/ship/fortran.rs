//! `NAME_mod.f90`, which declares the C interface to Fortran.

use codegen::abi::MemberType;
use spaces::program::{Array, Element, Role};

use super::api::Api;
use super::{Names, fill};

/// A name has 63 characters at most, and ours add endings.
const LONGEST_STEM: usize = 48;
const LIST_WIDTH: usize = 90;
const RESERVED: &str = "plan steps c_ptr c_int c_long c_float c_double c_int8_t c_int16_t c_int32_t c_int64_t \
    c_loc shape tune_run tune_fits tune_extents";

pub fn module(api: &Api) -> (String, String) {
    let stem = shortened(api.name);
    let mut names = Names::new(
        &format!("{RESERVED} {stem}_run {stem}_options {stem}_mod"),
        true,
    );
    let arrays = Vec::from_iter(
        api.program
            .arrays
            .iter()
            .map(|array| (array, names.claim(shortened(&array.name)))),
    );
    let asks_plan = api.abi.has_boxes;
    let (mut pointers, mut callers, mut checks) = (String::new(), String::new(), String::new());
    let mut addresses = Vec::new();
    for (place, (array, name)) in arrays.iter().enumerate() {
        pointers += &format!("        type(c_ptr), value :: {name}\n");
        callers += &format!("    {}\n", declaration(api, array, name));
        addresses.push(if api.abi.is_on_gpu() {
            name.clone()
        } else {
            format!("c_loc({name})")
        });
        let shape = array.passed_shape();
        if !shape.is_empty() && !api.abi.is_on_gpu() {
            let extents = Vec::from_iter(shape.iter().rev().map(usize::to_string));
            let wanted = match asks_plan {
                true => format!("tune_extents(plan, {place}, {})", shape.len()),
                false => format!("[integer(c_long) :: {}]", wrapped(&extents)),
            };
            checks += &format!(
                "    if (.not. tune_fits(\"{name}\", &\n        shape({name}, c_long), &\n        {wanted})) return\n"
            );
        }
    }
    let mut others = String::new();
    if api.program.steps.is_some() {
        pointers += "        integer(c_long), value :: steps\n";
        callers += "    integer(c_long), value :: steps\n";
        others += include_str!("templates/seek.f90");
    }
    let mut checked = include_str!("templates/checked.f90").to_owned();
    if asks_plan {
        others += include_str!("templates/box.f90");
        checked += include_str!("templates/extents.f90");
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
    let pieces = Vec::from_iter(
        api.name
            .as_bytes()
            .chunks(LONGEST_STEM)
            .map(String::from_utf8_lossy),
    );
    let call = |arrays: Vec<String>| {
        let steps = Vec::from_iter(api.program.steps.map(|_| "steps".to_owned()));
        wrapped(&[vec!["plan".to_owned()], arrays, steps].concat())
    };
    let template = fill(
        include_str!("templates/module.f90"),
        &[("OTHERS", &others), ("CHECKED", &checked)],
    );
    let values = [
        ("NAME", stem),
        ("SYMBOL", &pieces.join("\" // &\n        \"")),
        ("PRIVATE", if asks_plan { ", tune_extents" } else { "" }),
        ("OPTIONS", &options),
        ("PARAMETER", &parameter),
        (
            "ARGUMENTS",
            &call(Vec::from_iter(arrays.iter().map(|array| array.1.clone()))),
        ),
        ("ADDRESSES", &call(addresses)),
        ("POINTERS", &pointers),
        ("CALLERS", &callers),
        ("CHECKS", &checks),
    ];
    (format!("{}_mod.f90", api.name), fill(&template, &values))
}

fn shortened(name: &str) -> &str {
    &name[..name.len().min(LONGEST_STEM)]
}

/// A list, over as many lines as it needs. A line has 132 characters at most.
fn wrapped(items: &[String]) -> String {
    let longest = items.iter().map(String::len).max().unwrap_or(0);
    let lines = items.chunks((LIST_WIDTH / (longest + 2)).max(2));
    Vec::from_iter(lines.map(|line| line.join(", "))).join(", &\n        ")
}

fn declaration(api: &Api, array: &Array, name: &str) -> String {
    if api.abi.is_on_gpu() {
        return format!("type(c_ptr), value :: {name} ! on the device");
    }
    let (ty, remark) = match (array.element, array.element.name().split_at(1)) {
        (Element::F32, _) => ("real(c_float)".into(), ""),
        (Element::F64, _) => ("real(c_double)".into(), ""),
        (_, ("u", bits)) => (format!("integer(c_int{bits}_t)"), " ! taken as unsigned"),
        (_, (_, bits)) => (format!("integer(c_int{bits}_t)"), ""),
    };
    let intent = if array.role == Role::Input {
        "in"
    } else {
        "inout"
    };
    match array.passed_shape().is_empty() {
        true => format!("{ty}, intent({intent}), target :: {name}{remark}"),
        false => format!("{ty}, intent({intent}), target, contiguous :: {name}(..){remark}"),
    }
}

/// None if Fortran cannot lay out a member.
fn options(api: &Api, stem: &str) -> Option<String> {
    let mut names = Names::new(RESERVED, true);
    let mut text =
        format!("  ! Zero means the tuned default.\n  type, bind(c) :: {stem}_options\n");
    for member in &api.abi.options {
        let (ty, zero) = match member.ty {
            MemberType::Int => ("integer(c_int)", "0"),
            MemberType::Long => ("integer(c_long)", "0"),
            MemberType::Text | MemberType::Pointer(_) => ("type(c_ptr)", "c_null_ptr"),
            MemberType::Opaque(_) => return None,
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
