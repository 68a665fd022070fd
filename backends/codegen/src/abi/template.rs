//! Templates of C that call a kernel, whatever its name and arrays.

use spaces::program::Program;

/// Replaces each `@KEY@` in one pass, so that a value stays as it is.
pub fn fill(template: &str, values: &[(&str, &str)]) -> String {
    let (mut text, mut rest) = (String::new(), template);
    while let Some((before, after)) = rest.split_once('@') {
        let found = values
            .iter()
            .find_map(|(key, value)| Some((*value, after.strip_prefix(key)?.strip_prefix('@')?)));
        let value;
        (value, rest) = found.unwrap_or(("@", after));
        text.extend([before, value]);
    }
    text + rest
}

/// Fills in a program's `@NAME@`, the `@ARGUMENTS@` of its `NAME_run`, and the call that makes `plan` `@SEEK@` to `t`.
pub fn fill_in(template: &str, program: &Program) -> String {
    let (name, arguments) = (&program.name, run_arguments(program, "arrays"));
    let seek = program
        .steps
        .map_or("0".to_owned(), |_| format!("{name}_seek(plan, t)"));
    fill(
        template,
        &[("NAME", name), ("ARGUMENTS", &arguments), ("SEEK", &seek)],
    )
}

/// What follows the plan in a call of `NAME_run`, given a list of `arrays`, and `steps`.
pub fn run_arguments(program: &Program, arrays: &str) -> String {
    let arrays = (0..program.arrays.len()).map(|place| format!("{arrays}[{place}]"));
    Vec::from_iter(arrays.chain(program.steps.map(|_| "steps".to_owned()))).join(", ")
}
