//! Programs from text and back to text, for the tests of passes.

use std::path::Path;

use spaces::SpaceFile;
use spaces::program::Source;

use crate::expr::notation::Notation;
use crate::expr::{Node, Var};
use crate::graph::Pipeline;

/// A program of arrays such as `a: f32[100]; b: i32[]`, with the constant list `w`.
pub fn pipeline(arrays: &str, settings: &str, code: &str) -> Pipeline {
    let arrays = arrays.replace(": ", " = '").replace("; ", "'\n");
    let text = format!(
        "[constants]\nw = [-1, 0, 2]\n[arrays]\n{arrays}'\n[program]\n{settings}\ncode = {code:?}"
    );
    let file = SpaceFile::parse(Path::new("test.toml"), &text, &[]).unwrap();
    Pipeline::new(file.program().unwrap())
}

/// A line for each formula. A read of an array as it was before this step has a prime for each step.
pub fn text(pipeline: &Pipeline) -> String {
    let Pipeline {
        program,
        formulas,
        dag,
        counters,
        ..
    } = pipeline;
    let buffer = |source: Source| match source {
        Source::Array { array, age } => program.arrays[array].name.clone() + &"'".repeat(age),
        Source::Table(table) => program.tables[table].name.clone(),
        Source::Temporary(_) => {
            let writer = formulas.iter().find(|formula| formula.target == source);
            writer.unwrap().name.clone()
        }
    };
    let lines = formulas.iter().map(|formula| {
        let name = |id| match dag.node(id) {
            Node::Var(Var::Index(axis)) => Some(formula.indices[*axis].clone()),
            _ => None,
        };
        let value = Notation {
            dag,
            counters,
            buffer: &buffer,
            name: &name,
        }
        .of(formula.value);
        format!("{}[{}] = {value}", formula.name, formula.indices.join(", "))
    });
    Vec::from_iter(lines).join("\n")
}
