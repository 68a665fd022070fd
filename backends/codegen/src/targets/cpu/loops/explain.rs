//! What a configuration makes of a loop program, in the user's terms.

use std::collections::BTreeMap;

use itertools::Itertools;
use spaces::affine::Operator;
use spaces::program::Source;
use spaces::program::loops::Stmt;

use super::Configured;
use crate::loops::describe;
use crate::loops::lower::{Plan, Planner};
use crate::loops::scan::{Role, Step};
use crate::{Generator, Refusal};

struct Writer<'a> {
    configured: &'a Configured<'a>,
    text: String,
}

pub(super) fn describe(configured: &Configured) -> Result<String, Refusal> {
    let text = describe::loops(&configured.generator.given) + "\nLoops as they run:\n";
    let mut writer = Writer { configured, text };
    writer.block(
        &configured.generator.analysis.program.function().body,
        1,
        false,
    );
    for (formula, config) in &configured.formulas {
        writer.text += &format!(
            "\nThe formula `{}`:\n{}",
            formula.lifted.program.name,
            formula.generator.explain(config)?
        );
    }
    Ok(writer.text)
}

impl Writer<'_> {
    fn line(&mut self, depth: usize, words: &str) {
        self.text += &format!("{}{words}\n", "  ".repeat(depth));
    }

    fn block(&mut self, mut block: &[Stmt], depth: usize, is_shared: bool) {
        let (configured, generator) = (self.configured, self.configured.generator);
        while let [statement, rest @ ..] = block {
            let whole = std::mem::replace(&mut block, rest);
            let heading = match statement {
                Stmt::For { index, .. } => {
                    let own = &generator.analysis.program.function().indices[*index];
                    if let Some(lifted) = configured.replacement(*index) {
                        self.line(
                            depth,
                            &format!("from {}: the formula `{}`", own.place, lifted.program.name),
                        );
                        block = &whole[lifted.statements..];
                        continue;
                    }
                    if let Some(tunable) = generator
                        .tunables
                        .iter()
                        .find(|tunable| tunable.roots.contains(index))
                    {
                        self.line(depth, &format!("{}, from {}:", tunable.label, own.place));
                    }
                    if let Some(plan) = configured.plan(*index, is_shared) {
                        self.steps(&plan.steps, &plan, depth + 1, is_shared);
                        continue;
                    }
                    Some(format!("for {}, in order", own.name))
                }
                Stmt::While { place, .. } => Some(format!("while, from {place}")),
                _ => None,
            };
            heading.iter().for_each(|heading| self.line(depth, heading));
            for inner in statement.blocks() {
                self.block(inner, depth + usize::from(heading.is_some()), is_shared);
            }
        }
    }

    fn steps(&mut self, steps: &[Step], plan: &Plan, depth: usize, is_shared: bool) {
        for step in steps {
            match step {
                Step::Loop(scan) => {
                    let how = match &scan.role {
                        Role::Ordered | Role::Independent => String::new(),
                        Role::Vector { is_contiguous, .. }
                            if !plan.vectors.include(*is_contiguous) =>
                        {
                            ", whose rounds are independent".into()
                        }
                        Role::Jammed => format!(
                            ", unrolled and jammed by {}",
                            plan.unrolls.get(&scan.name).unwrap_or(&1)
                        ),
                        Role::Vector { totals, .. } => format!(
                            ", as vectors{}",
                            self.with("each lane's own total of", totals)
                        ),
                        Role::Shared { copied, .. } => format!(
                            ", shared by {} threads{}",
                            self.configured.threads,
                            self.with("private copies of", copied)
                        ),
                    };
                    self.line(depth, &format!("for {}{how}", scan.name));
                    self.steps(
                        &scan.body,
                        plan,
                        depth + 1,
                        is_shared || matches!(scan.role, Role::Shared { .. }),
                    );
                }
                Step::If(_, whole, others) if !others.is_empty() => {
                    self.line(depth, "in a tile that lies wholly off the diagonal:");
                    self.steps(whole, plan, depth + 1, is_shared);
                    let is_last =
                        !matches!(&others[..], [Step::If(_, _, more)] if !more.is_empty());
                    is_last.then(|| self.line(depth, "in any other:"));
                    self.steps(others, plan, depth + usize::from(is_last), is_shared);
                }
                Step::If(_, body, _) | Step::Local(_, _, body) => {
                    self.steps(body, plan, depth, is_shared)
                }
                Step::Atom(atom, _) => {
                    let atom = &plan.nest.atoms[*atom];
                    let lines = atom
                        .accesses
                        .iter()
                        .map(|access| access.place.line)
                        .minmax()
                        .into_option();
                    match lines.filter(|_| !matches!(atom.body[..], [Stmt::For { .. }])) {
                        Some((first, last)) if first < last => {
                            self.line(depth, &format!("lines {first} to {last}"))
                        }
                        Some((only, _)) => self.line(depth, &format!("line {only}")),
                        None => {}
                    }
                    self.block(&atom.body, depth, is_shared);
                }
            }
        }
    }

    fn with(&self, what: &str, sources: &BTreeMap<Source, Operator>) -> String {
        let program = &self.configured.generator.analysis.program;
        match sources
            .keys()
            .map(|source| format!("`{}`", program.declaration(*source).0))
            .join(" and ")
        {
            none if none.is_empty() => none,
            names => format!(", with {what} {names}"),
        }
    }
}
