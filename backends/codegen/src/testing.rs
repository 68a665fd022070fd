//! Programs from text and back to text, for the tests of passes.

use std::path::Path;

use spaces::SpaceFile;
use spaces::program::{BinaryOp, Source};

use crate::expr::{Id, Node, Var};
use crate::graph::{Formula, Pipeline};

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
    let lines = pipeline.formulas.iter().map(|formula| {
        let value = Spelling { pipeline, formula }.of(formula.value);
        format!("{}[{}] = {value}", formula.name, formula.indices.join(", "))
    });
    Vec::from_iter(lines).join("\n")
}

struct Spelling<'a> {
    pipeline: &'a Pipeline,
    formula: &'a Formula,
}

impl Spelling<'_> {
    fn of(&self, id: Id) -> String {
        let Pipeline { dag, counters, .. } = self.pipeline;
        let node = dag.node(id);
        let operands = Vec::from_iter(node.operands().into_iter().map(|id| self.of(id)));
        let call = |name: String| format!("{}({})", name.to_lowercase(), operands.join(", "));
        match node {
            Node::Int(value) => value.to_string(),
            Node::Float(bits) => format!("{:?}", f64::from_bits(*bits)),
            Node::Var(Var::Index(axis)) => self.formula.indices[*axis].clone(),
            Node::Counter { number, .. } => counters[*number].clone(),
            Node::Linear { terms, constant } => {
                let terms = terms
                    .iter()
                    .zip(&operands)
                    .map(|(term, text)| match term.1 {
                        1 => text.clone(),
                        factor => format!("{factor}*{text}"),
                    });
                let constant = (*constant != 0).then(|| constant.to_string());
                Vec::from_iter(terms.chain(constant))
                    .join("+")
                    .replace("+-", "-")
            }
            Node::Read { source, .. } => format!("{}[{}]", self.name(*source), operands.join(", ")),
            Node::Binary(op, ..) if let Some(sign) = sign(*op) => {
                format!("({})", operands.join(sign))
            }
            Node::Binary(op, ..) => call(format!("{op:?}")),
            Node::Unary(op, _) => call(format!("{op:?}")),
            Node::Cast(element, _) => call(format!("{element:?}")),
            Node::Edge { rule, .. } => call(format!("{rule:?}")),
            Node::Select { .. } => call("select".into()),
            Node::Reduce {
                reducer, counter, ..
            } => {
                let (_, start, end) = dag.counter_parts(*counter);
                let (name, start, end) = (
                    format!("{reducer:?}").to_lowercase(),
                    self.of(start),
                    self.of(end),
                );
                format!(
                    "{name}({} for {} in {start}..{end})",
                    operands[1], operands[0]
                )
            }
            Node::Var(_) | Node::Shifted { .. } => format!("{node:?}"),
        }
    }

    fn name(&self, source: Source) -> String {
        let Pipeline {
            program, formulas, ..
        } = self.pipeline;
        match source {
            Source::Array { array, age } => program.arrays[array].name.clone() + &"'".repeat(age),
            Source::Table(table) => program.tables[table].name.clone(),
            Source::Temporary(_) => {
                let writer = formulas.iter().find(|formula| formula.target == source);
                writer.unwrap().name.clone()
            }
        }
    }
}

fn sign(op: BinaryOp) -> Option<&'static str> {
    match op {
        BinaryOp::Add => Some(" + "),
        BinaryOp::Sub => Some(" - "),
        BinaryOp::Mul => Some(" * "),
        BinaryOp::Div => Some(" / "),
        _ => None,
    }
}
