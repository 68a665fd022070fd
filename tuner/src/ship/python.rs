//! `NAME.py`, which runs the library on NumPy arrays.

use backends::Build;
use codegen::abi::{Member, MemberType, Residence};
use serde_json::json;
use spaces::program::{DynamicSize, Element};

use super::api::Api;
use super::{Names, fill};

/// Python's keywords that C lacks, and the names that the template's functions use.
const RESERVED: &str = "None as async await def del elif except finally from global import is lambda nonlocal pass raise with yield \
                        self steps options plan arrays Plan";

/// There is none for a kernel that MPI starts, or that Sunway links statically.
pub fn module(api: &Api, stamp: &str) -> Option<(String, String)> {
    if matches!(
        api.build,
        Build::Make {
            is_loadable: false,
            ..
        }
    ) {
        return None;
    }
    let mut names = Names::new(RESERVED, false);
    let arguments = &api.variants[0].arguments;
    let own: Vec<String> = arguments
        .iter()
        .map(|argument| names.claim(&argument.name))
        .collect();
    let (mut table, mut parameters) = (String::new(), String::new());
    for (argument, name) in arguments.iter().zip(&own) {
        let (written, ty) = if argument.written {
            ("True", "NDArray[Any]")
        } else {
            ("False", "ArrayLike")
        };
        table += &format!(
            "    (\"{name}\", np.dtype(\"{}\"), {written}),\n",
            dtype(argument.element)
        );
        parameters += &format!(", {name}: {ty}");
    }
    let has_steps = api.program.steps.is_some();
    let if_steps = |text| if has_steps { text } else { "" };
    let placement = match api.abi.residence {
        Residence::Cuda => fill(
            include_str!("templates/cuda.py.in"),
            &[(
                "DEVICE_ARRAY",
                include_str!("../../python/tunejit/_device_array.py"),
            )],
        ),
        Residence::OpenCl => [
            include_str!("templates/on_host.py.in"),
            include_str!("templates/opencl.py.in"),
        ]
        .concat(),
        _ => [
            include_str!("templates/on_host.py.in"),
            include_str!("templates/host.py.in"),
        ]
        .concat(),
    };
    let template = fill(
        include_str!("templates/module.py.in"),
        &[
            ("PLACEMENT", &placement),
            ("SEEK", if_steps(include_str!("templates/seek.py.in"))),
        ],
    );
    let values = [
        ("NAME", api.name),
        ("STAMP", stamp),
        ("ARRAYS", &table),
        ("SHAPES", &shapes(api)),
        (
            "OPTIONS",
            &api.abi.options.iter().map(field).collect::<String>(),
        ),
        (
            "PARAMETERS",
            &format!("{}{}", &parameters[2..], if_steps(", steps: int")),
        ),
        ("NAMES", &own.join(", ")),
        ("STEPS", if_steps(", steps")),
    ];
    Some((format!("{}.py", api.name), fill(&template, &values)))
}

/// Defines `_shapes`, from the options, and `_sizes`, from the arrays' shapes.
fn shapes(api: &Api) -> String {
    let Some(dynamic) = &api.program.dynamic else {
        let variant = |file: &&spaces::SpaceFile| {
            let shapes = Vec::from_iter(file.arguments.iter().map(|argument| &argument.shape));
            format!("    ({}, {}),\n", json!(file.sizes), json!(shapes))
        };
        let variants: String = api.variants.iter().map(variant).collect();
        return fill(
            include_str!("templates/variants.py.in"),
            &[("VARIANTS", &variants)],
        );
    };
    // A size may have the name of a Python keyword, so the formulas take each from a dictionary.
    let mut program = api.program.clone();
    for size in program
        .dynamic
        .iter_mut()
        .flat_map(|dynamic| &mut dynamic.sizes)
    {
        size.name = format!("sizes[\"{}\"]", size.name);
    }
    let shape = |array| format!("        [{}],\n", program.spelt_shape(array).join(", "));
    let size =
        |DynamicSize {
             name,
             tuned,
             least,
             most,
         }: &DynamicSize| format!("    \"{name}\": ({tuned}, {least}, {most}),\n");
    let values = [
        (
            "SIZES",
            &String::from_iter(dynamic.sizes.iter().map(size))[..],
        ),
        (
            "FORMULAS",
            &String::from_iter((0..program.arrays.len()).map(shape)),
        ),
    ];
    fill(include_str!("templates/dynamic.py.in"), &values)
}

fn dtype(element: Element) -> String {
    let (kind, bits) = element.name().split_at(1);
    match kind {
        "f" => format!("float{bits}"),
        "i" => format!("int{bits}"),
        _ => format!("uint{bits}"),
    }
}

fn field(member: &Member) -> String {
    let ty = match member.ty {
        MemberType::Int => "c_int",
        MemberType::Long => "c_long",
        MemberType::Text => "c_char_p",
        MemberType::Pointer(_) | MemberType::Opaque(_) => "c_void_p",
    };
    let length = member
        .length
        .map_or(String::new(), |length| format!(" * {length}"));
    format!("        (\"{}\", ctypes.{ty}{length}),\n", member.name)
}
