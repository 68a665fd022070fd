//! `NAME.h`, which declares the same functions on every target.

use spaces::program::{Program, Role};

use crate::graph::Pipeline;
use crate::ir::{Block, Var, c_type};

/// What differs from target to target.
pub struct Interface<'a> {
    pub program: &'a Program,
    pub array_names: &'a [String],
    /// Whole lines, each with its line break.
    pub includes: &'a str,
    /// The members of `NAME_options`.
    pub options: &'a str,
    /// Starts a sentence about the arrays.
    pub arrays: &'a str,
    /// The type by which an array passes, where that is not a pointer to its cells.
    pub handle: Option<&'a str>,
}

impl Interface<'_> {
    pub fn header(&self) -> String {
        let program = self.program;
        let name = &program.name;
        let mut code = Block::default();
        code.line(format!(
            "#ifndef {name}_TUNED_H\n#define {name}_TUNED_H\n\n#include <stdint.h>\n{}",
            self.includes
        ));
        code.line("#ifdef __cplusplus\nextern \"C\" {\n#endif\n");
        code.line(format!("typedef struct {name}_plan {name}_plan;\n"));
        code.comment("Zero means the tuned default.");
        code.line(format!(
            "typedef struct {{\n{}\n}} {name}_options;\n",
            self.options
        ));
        code.comment("NULL in: the tuned defaults. NULL out: no memory, or a bad option. A plan serves one call at a time.");
        code.line(format!(
            "{name}_plan *{name}_create(const {name}_options *options);\n"
        ));
        code.line(format!(
            "/* Returns 0 on success. {} are dense, last index contiguous, and must not overlap:",
            self.arrays
        ));
        for (array, own_name) in self.array_names.iter().enumerate() {
            code.line(format!(" *   {own_name}{}", describe(program, array)));
        }
        code.line(" */");
        code.line(format!("{};\n", self.run_signature()));
        if program.steps.is_some() {
            code.comment(
                "A plan remembers t between runs. This sets it, and returns 0 on success.",
            );
            code.line(format!("int {name}_seek({name}_plan *plan, long t);\n"));
        }
        if program.dynamic.is_some() {
            code.comment("For the array at this place among them: 0, and the extent at the plan's sizes, of each axis.");
            code.line(format!(
                "int {name}_box(const {name}_plan *plan, int array, long *first, long *count);\n"
            ));
        }
        code.comment("After a call has failed: why, in words. Each thread has its own.");
        code.line(format!("const char *{name}_error(void);\n"));
        code.line(format!("void {name}_destroy({name}_plan *plan);\n"));
        code.line("#ifdef __cplusplus\n}\n#endif\n\n#endif");
        code.to_string()
    }

    pub fn run_signature(&self) -> String {
        let program = self.program;
        let mut parameters = vec![format!("{}_plan *plan", program.name)];
        for (array, name) in program.arrays.iter().zip(self.array_names) {
            let constant = if array.role == Role::Input {
                "const "
            } else {
                ""
            };
            parameters.push(match self.handle {
                Some(handle) => format!("{handle} {name}"),
                None => format!("{constant}{} *{name}", c_type(array.element)),
            });
        }
        parameters.extend(program.steps.map(|_| "long steps".to_owned()));
        format!("int {}_run({})", program.name, parameters.join(", "))
    }
}

/// The C constant that `t` may not pass. Where `t` is used, the code was simplified for a range of it.
pub fn step_limit(pipeline: &Pipeline) -> String {
    let mut roots = pipeline
        .formulas
        .iter()
        .flat_map(|formula| [formula.value, formula.valid]);
    let uses_t = pipeline.program.step_limit.is_some()
        || roots.any(|id| pipeline.dag.depends(id, Var::Step));
    if uses_t {
        pipeline.steps.len().to_string()
    } else {
        "(1L << 62)".to_owned()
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
