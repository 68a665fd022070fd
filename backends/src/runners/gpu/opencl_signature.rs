//! Asking an OpenCL driver for a kernel's parameters.

use std::collections::BTreeSet;

use opencl3::device::Device;
use opencl3::error_codes::ClError;
use opencl3::kernel::{CL_KERNEL_ARG_ADDRESS_LOCAL, Kernel};
use opencl3::program::Program;
use spaces::program::Element;

use super::{Declared, Parameter};

/// The types of number.
const TYPES: [(&str, Element); 11] = [
    ("float", Element::F32),
    ("double", Element::F64),
    ("char", Element::I8),
    ("uchar", Element::U8),
    ("short", Element::I16),
    ("ushort", Element::U16),
    ("int", Element::I32),
    ("uint", Element::U32),
    ("long", Element::I64),
    ("ulong", Element::U64),
    ("half", Element::F16),
];
const LANES: [&str; 6] = ["", "2", "3", "4", "8", "16"];

/// The cells of a type, and how many it has.
type Resolved = Option<(Element, usize)>;

/// `build_with` builds the kernel's source again, with more text after it.
pub fn parameters(
    kernel: &Kernel,
    device: &Device,
    build_with: impl FnOnce(&str) -> Option<Program>,
) -> Result<Vec<Parameter>, ClError> {
    let types = (0..kernel.num_args()?).map(|place| kernel.get_arg_type_name(place));
    let types = types.collect::<Result<Vec<_>, _>>()?;
    let cells = |ty: &String| ty.trim_end_matches(['*', ' ']).to_owned();
    let is_alias = |name: &String| built_in(name).is_none() && name != "void";
    let aliases = Vec::from_iter(BTreeSet::from_iter(
        types.iter().map(cells).filter(is_alias),
    ));
    let probes = (!aliases.is_empty())
        .then(|| build_with(&probes(&aliases, &types)))
        .flatten();
    let probed =
        |name: &String| answer(probes.as_ref()?, device, aliases.binary_search(name).ok()?);
    let resolved = |name: String| built_in(&name).or_else(|| probed(&name)?.0);
    let parameter = |(place, ty): (u32, &String)| {
        let is_local = kernel.get_arg_address_qualifier(place)? == CL_KERNEL_ARG_ADDRESS_LOCAL;
        let declared = match (ty.ends_with('*'), resolved(cells(ty))) {
            _ if is_local => Declared::Local,
            (true, cells) => Declared::Pointer(cells.map(|cells| cells.0)),
            (false, Some((element, 1))) => Declared::Number(element),
            (false, Some((element, lanes))) => Declared::Vector(element, lanes),
            // Not every driver holds an argument to its size.
            (false, None) => Declared::Other(probed(ty).map(|(_, bytes)| bytes)),
        };
        let space = if is_local { "local " } else { "" };
        let text = format!("`{space}{ty} {}`", kernel.get_arg_name(place)?);
        Ok(Parameter { declared, text })
    };
    (0..).zip(&types).map(parameter).collect()
}

fn built_in(name: &str) -> Resolved {
    let name = name.replace("unsigned ", "u").replace("signed ", "");
    let stem = name.trim_end_matches(|c: char| c.is_ascii_digit());
    let known = TYPES.iter().find(|known| known.0 == stem)?;
    Some((known.1, name[stem.len()..].parse().unwrap_or(1)))
}

/// Drivers give a `typedef` by its name alone. So a further kernel for each spells what it stands for
/// in its required size, which can be read without a launch. That has the bytes too, of those among `by_value`.
fn probes(aliases: &[String], by_value: &[String]) -> String {
    let probe = |(number, alias): (usize, &String)| {
        let mut text = format!("\n#define TUNE_TYPE_{number} (1");
        for (place, (stem, _)) in TYPES.iter().enumerate() {
            let code = |(width, lanes): (usize, &&str)| {
                let code = 1 + place * LANES.len() + width;
                format!(" + {code} * __builtin_types_compatible_p({alias}, {stem}{lanes})")
            };
            let tests = String::from_iter(LANES.iter().enumerate().map(code));
            text += &match *stem {
                "double" => format!(" TUNE_IF_FP64({tests})"),
                "half" => code((0, &"")),
                _ => tests,
            };
        }
        let bytes = if by_value.contains(alias) {
            alias
        } else {
            "char"
        };
        text + &format!(
            ")\n__kernel __attribute__((reqd_work_group_size(TUNE_TYPE_{number}, sizeof({bytes}), 1))) void tune_type_{number}(void) {{}}\n"
        )
    };
    let fp64 = "\n#ifdef cl_khr_fp64\n#pragma OPENCL EXTENSION cl_khr_fp64 : enable\n#define TUNE_IF_FP64(...) __VA_ARGS__\n\
                #else\n#define TUNE_IF_FP64(...)\n#endif\n";
    fp64.to_owned() + &String::from_iter(aliases.iter().enumerate().map(probe))
}

/// What an alias stands for, and its bytes.
fn answer(probes: &Program, device: &Device, number: usize) -> Option<(Resolved, usize)> {
    let probe = Kernel::create(probes, &format!("tune_type_{number}")).ok()?;
    let [code, bytes, ..] = probe.get_compile_work_group_size(device.id()).ok()?[..] else {
        return None;
    };
    let resolved = code.checked_sub(2).and_then(|code| {
        let (stem, _) = TYPES.get(code / LANES.len())?;
        built_in(&format!("{stem}{}", LANES[code % LANES.len()]))
    });
    Some((resolved, bytes))
}
