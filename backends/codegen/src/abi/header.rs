//! `NAME.h`, which declares the same functions on every target.

use spaces::program::{Program, Role};

use super::{Abi, Member, MemberType, Residence};

const OPENCL_INCLUDES: &str = "
#ifndef CL_TARGET_OPENCL_VERSION
#define CL_TARGET_OPENCL_VERSION 120
#endif
#ifndef CL_USE_DEPRECATED_OPENCL_1_2_APIS
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#endif
#include <CL/cl.h>
";

/// The header's name and text. `arrays` has a line about each array, or each set of them.
pub(super) fn header(abi: &Abi, arrays: &[String]) -> (String, String) {
    let name = abi.name();
    let includes = match abi.residence {
        Residence::Host => "",
        Residence::Cuda => "\nstruct CUstream_st;\n",
        Residence::OpenCl => OPENCL_INCLUDES,
        Residence::Ranks => "#include <mpi.h>\n",
    };
    let subject = match abi.residence {
        Residence::Host => "The arrays",
        Residence::Cuda | Residence::OpenCl => "The arrays are on the device. They",
        Residence::Ranks => &format!(
            "Every rank calls it, with its own part of each array, as {name}_box gives it.\n * The parts"
        ),
    };
    let members = String::from_iter(abi.options.iter().map(member));
    let arrays = String::from_iter(arrays.iter().map(|line| format!(" *   {line}\n")));
    let mut parts = vec![
        format!("#ifndef {name}_TUNED_H\n#define {name}_TUNED_H"),
        format!("#include <stdint.h>\n{includes}\n#ifdef __cplusplus\nextern \"C\" {{\n#endif"),
        format!("typedef struct {name}_plan {name}_plan;"),
        declare(
            "Zero means the tuned default.",
            &format!("typedef struct {{\n{members}}} {name}_options"),
        ),
        declare(
            "NULL in: the tuned defaults. NULL out: no memory, or a bad option. A plan serves one call at a time.",
            &format!("{name}_plan *{name}_create(const {name}_options *options)"),
        ),
        declare(
            &format!(
                "Returns 0 on success. {subject} are dense, last index contiguous, and must not overlap:\n{arrays}"
            ),
            &abi.run_signature(),
        ),
    ];
    if abi.program.steps.is_some() {
        parts.push(declare(
            "A plan remembers t between runs. This sets it, and returns 0 on success.",
            &format!("int {name}_seek({name}_plan *plan, long t)"),
        ));
    }
    if abi.has_boxes {
        let about = match abi.residence {
            Residence::Ranks => {
                "This rank's part of an array: its first subscript and its count along each axis shown above. Arrays are\n   \
                 numbered from 0, in the order above. Returns 0 on success. Every other function is collective."
            }
            _ => {
                "For the array at this place among them: 0, and the extent at the plan's sizes, of each axis."
            }
        };
        let signature =
            format!("int {name}_box(const {name}_plan *plan, int array, long *first, long *count)");
        parts.push(declare(about, &signature));
    }
    parts.push(declare(
        "After a call has failed: why, in words. Each thread has its own.",
        &format!("const char *{name}_error(void)"),
    ));
    parts.extend(
        abi.extras
            .iter()
            .map(|extra| declare(extra.about, &abi.extra_signature(extra))),
    );
    parts.push(format!("void {name}_destroy({name}_plan *plan);"));
    parts.push("#ifdef __cplusplus\n}\n#endif\n\n#endif\n".to_owned());
    (format!("{name}.h"), parts.join("\n\n"))
}

impl Abi {
    /// The name and text of `NAME.h`.
    pub fn header(&self) -> (String, String) {
        let names = self.array_names.iter().enumerate();
        let lines = names.map(|(array, name)| format!("{name}{}", describe(&self.program, array)));
        header(self, &Vec::from_iter(lines))
    }
}

fn declare(about: &str, declaration: &str) -> String {
    format!("/* {about} */\n{declaration};")
}

fn member(
    Member {
        name,
        ty,
        length,
        about,
    }: &Member,
) -> String {
    let ty = match ty {
        MemberType::Int => "int",
        MemberType::Long => "long",
        MemberType::Text => "const char *",
        MemberType::Pointer(ty) | MemberType::Opaque(ty) => ty,
    };
    let gap = if ty.ends_with('*') { "" } else { " " };
    let length = length.map_or(String::new(), |length| format!("[{length}]"));
    match about.as_str() {
        "" => format!("    {ty}{gap}{name}{length};\n"),
        _ => format!("    {ty}{gap}{name}{length}; /* {about} */\n"),
    }
}

/// An array's shape and role, to follow its name in a header.
fn describe(program: &Program, array: usize) -> String {
    let shape: String = program
        .spelt_shape(array)
        .iter()
        .map(|extent| format!("[{extent}]"))
        .collect();
    let role = match program.arrays[array].role {
        Role::Input => "read",
        Role::Output => "assigned",
        Role::Field { levels: 1 } => "the level before the first step in, the last step's out",
        Role::Field { .. } => "its latest levels, oldest first, in and out",
        Role::Recording { .. } => "each step fills its own row",
    };
    format!("{shape}: {role}")
}
