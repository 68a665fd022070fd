//! Turns parsed assignments into a checked [`Program`], or says why they are not one.

mod audit;
mod calls;
mod coverage;
mod dynamic;
mod lower;
mod reads;
mod recurrence;
mod region;
mod typing;
mod widths;

use crate::error::{Result, Span};
use crate::formula::{Constants, Scope};
use crate::program::{Array, Element, Expr, ExprKind, Program, Role, Source, Type};
use crate::syntax::{Assignment, Node, Word};
use crate::{Error, limits, names, suggest};
pub use dynamic::{Derived, Unknowns, lower_dynamic};
use lower::Lowering;
use widths::Lowered;

/// A `[program]` and what it refers to, before checking.
pub struct Draft<'a> {
    pub name: &'a str,
    /// Each is an input until a statement assigns it.
    pub arrays: Vec<Array>,
    pub constants: &'a Constants,
    /// They hide the constants of their names.
    pub unknowns: &'a Unknowns,
    pub steps: Option<u64>,
    pub assignments: &'a [Assignment],
    /// Where `code` stands.
    pub span: Span,
}

/// Checks a program. Also gives notes on what it may not mean to say.
pub fn check(mut draft: Draft) -> Result<(Program, Vec<Error>)> {
    if draft.assignments.is_empty() {
        return Err(Error::at(&draft.span, "the code has no statement")
            .with_help("write one such as `y[i] = 2 * x[i]`"));
    }
    for number in 0..draft.assignments.len() {
        draft.declare(number)?;
    }
    let mut lowered = draft.lower()?;
    let Lowered { program, sites, .. } = &mut lowered;
    draft.limit_height(program)?;
    let rows = program.arrays.iter().filter_map(|array| match array.role {
        Role::Recording { time_axis } => Some(array.shape[time_axis] as u64),
        _ => None,
    });
    program.step_limit = rows.chain(audit::audit(program, sites)?).min();
    if let Some(number) = widths::temporary_out_of_reach(program, sites) {
        let target = &draft.assignments[number].target;
        let message = format!("`{}` may be read at subscripts beyond 2^31", target.text);
        return Err(Error::at(&target.span, message)
            .with_help("bound them with `min` and `max`, or write its formula where it is read"));
    }
    if let Some(number) = coverage::statement_without_cells(program) {
        let target = &draft.assignments[number].target;
        return Err(Error::at(&target.span, format!("this statement computes no cell of `{}`", target.text)).with_help(
            "with the fixed boundary, a cell is computed only if all its reads are inside their arrays: check the subscripts and sizes, or set `boundary`",
        ));
    }
    let notes = recurrence::notes(program, sites);
    Ok((lowered.narrowed(), notes))
}

/// Whether an expression of sizes and constants has one of these names in it.
pub fn names_any<'a>(
    node: &Node,
    constants: &Constants,
    names: impl Iterator<Item = &'a str>,
) -> Result<bool> {
    let slots: Vec<_> = names.map(|name| (name, 0)).collect();
    let scope = Scope {
        constants,
        slots: &slots,
    };
    Ok(!scope.compile(node)?.slots().is_empty())
}

impl Draft<'_> {
    fn array(&self, name: &str) -> Option<usize> {
        self.arrays.iter().position(|array| array.name == name)
    }

    /// The number of the statement that assigns a name.
    fn statement(&self, name: &str) -> Option<usize> {
        self.assignments
            .iter()
            .position(|assignment| assignment.target.text == name)
    }

    /// Checks the left side of a statement, and gives its array a role.
    fn declare(&mut self, number: usize) -> Result<()> {
        let Assignment {
            target, indices, ..
        } = &self.assignments[number];
        let name = target.text.as_str();
        if self.statement(name) != Some(number) {
            return Err(Error::at(&target.span, format!("`{name}` is assigned twice"))
                .with_help("give the first result another name, or pick cells with `a if condition else b`"));
        }
        if self.constants.contains_key(name) || (name == "t" && self.steps.is_some()) {
            return Err(Error::at(
                &target.span,
                format!("`{name}` is a size, a constant or the step, and cannot be assigned"),
            )
            .with_help("choose another name"));
        }
        names::check(name, &target.span)?;
        for (axis, index) in indices.iter().enumerate() {
            names::check(&index.text, &index.span)?;
            if indices[..axis]
                .iter()
                .any(|earlier| earlier.text == index.text)
            {
                return Err(Error::at(&index.span, format!("the index `{}` is repeated", index.text))
                    .with_help("each axis needs its own index; for a diagonal, write `a[i, j] = x if i == j else a[i, j]`"));
            }
            if axis == limits::RANK {
                return Err(Error::at(
                    &index.span,
                    format!("a statement has at most {} indices", limits::RANK),
                ));
            }
        }
        let time = indices
            .iter()
            .enumerate()
            .find(|(_, index)| index.text == "t");
        match (self.array(name), time) {
            (_, Some((_, t))) if self.steps.is_none() => Err(no_steps(&t.span)),
            (None, Some((_, t))) => Err(Error::at(
                &t.span,
                format!("`{name}` is not in [arrays], so it is a temporary and takes no `t`"),
            )
            .with_help(format!(
                "drop the `t`, or declare it; of the arrays, {}",
                self.suggest_array(name)
            ))),
            (None, None) => Ok(()),
            (Some(array), _) => {
                self.arrays[array].role = self.role(
                    &self.arrays[array],
                    target,
                    indices.len(),
                    time.map(|time| time.0),
                )?;
                Ok(())
            }
        }
    }

    fn role(
        &self,
        array: &Array,
        target: &Word,
        indices: usize,
        time: Option<usize>,
    ) -> Result<Role> {
        let (name, rank) = (&array.name, array.shape.len());
        let wrong = |message: String| Error::at(&target.span, message);
        let example = || {
            format!(
                "write `{} = ...`",
                spelt(name, self.steps.map(|_| "t"), rank)
            )
        };
        match (self.steps, time) {
            (None, _) if indices == rank => Ok(Role::Output),
            (Some(_), Some(0)) if indices == rank + 1 => Ok(Role::Field { levels: 1 }),
            (Some(steps), Some(time_axis)) if indices == rank => match array.shape[time_axis] {
                rows if rows as u64 >= steps => Ok(Role::Recording { time_axis }),
                rows => Err(wrong(format!(
                    "`{name}` records {rows} steps, but the program takes {steps}"
                ))
                .with_help("lengthen its time axis or take fewer steps")),
            },
            (Some(_), None) => Err(wrong(format!(
                "with `steps`, `{name}` is assigned at every step and needs `t`"
            ))
            .with_help(example())),
            (Some(_), Some(_)) if indices == rank + 1 => {
                Err(wrong(format!("`t` comes first in the field `{name}`")).with_help(example()))
            }
            _ => Err(wrong(format!(
                "`{name}` has rank {rank}, but is assigned with {}",
                counted(indices, "subscript")
            ))
            .with_help(example())),
        }
    }

    fn suggest_array(&self, name: &str) -> String {
        suggest(name, self.arrays.iter().map(|array| array.name.as_str()))
    }

    fn lower(&self) -> Result<Lowered> {
        let mut program = Program {
            name: self.name.into(),
            arrays: self.arrays.clone(),
            tables: Vec::new(),
            statements: Vec::new(),
            steps: self.steps,
            step_limit: None,
            dynamic: None,
            noise: None,
            loops: None,
        };
        let mut operations = 0;
        let append = |assignment| Lowering::append(self, &mut program, assignment, &mut operations);
        let (sites, widens): (_, Vec<_>) =
            self.assignments.iter().map(append).collect::<Result<_>>()?;
        Ok(Lowered {
            precisions: self.precisions(&program, &widens)?,
            program,
            sites,
        })
    }

    /// An array's statement is `F64` if it assigns or reads `f64` data or has an `f64(...)`, also
    /// through temporaries. A temporary is as wide as its widest reader.
    fn precisions(&self, program: &Program, widens: &[bool]) -> Result<Vec<Type>> {
        let is_wide = |array: usize| program.arrays[array].element == Element::F64;
        let reads: Vec<_> = program
            .statements
            .iter()
            .map(|statement| sources(&statement.value))
            .collect();
        let mut wide: Vec<bool> = Vec::new();
        for (statement, reads) in program.statements.iter().zip(&reads) {
            let reads_wide = reads.iter().any(|source| match *source {
                Source::Array { array, .. } => is_wide(array),
                Source::Temporary(earlier) => wide[earlier],
                Source::Table(_) => false,
            });
            wide.push(widens[wide.len()] || reads_wide || statement.array.is_some_and(is_wide));
        }
        for (number, statement) in program
            .statements
            .iter()
            .enumerate()
            .rev()
            .filter(|(_, statement)| statement.array.is_none())
        {
            let readers = (number + 1..reads.len())
                .filter(|reader| reads[*reader].contains(&Source::Temporary(number)));
            let Some(widest) = readers.map(|reader| wide[reader]).max() else {
                let name = &statement.name;
                return Err(Error::at(
                    &self.assignments[number].target.span,
                    format!("the temporary `{name}` is never read"),
                )
                .with_help(format!(
                    "add it to [arrays] if it is a result; of the arrays, {}",
                    self.suggest_array(name)
                )));
            };
            wide[number] = widest;
        }
        Ok(wide
            .into_iter()
            .map(|wide| if wide { Type::F64 } else { Type::F32 })
            .collect())
    }

    fn limit_height(&self, program: &Program) -> Result<()> {
        fn height(expr: &Expr, earlier: &[usize]) -> usize {
            let own = expr
                .operands()
                .map(|operand| height(operand, earlier))
                .max()
                .unwrap_or(0);
            match expr.kind {
                ExprKind::Read(Source::Temporary(number), _) => 1 + own + earlier[number],
                _ => 1 + own,
            }
        }
        let mut heights = Vec::new();
        for (statement, assignment) in program.statements.iter().zip(self.assignments) {
            let height = height(&statement.value, &heights);
            if height > limits::HEIGHT_THROUGH_TEMPORARIES {
                let message = format!(
                    "with its temporaries, this statement chains more than {} operations",
                    limits::HEIGHT_THROUGH_TEMPORARIES
                );
                return Err(Error::at(&assignment.target.span, message)
                    .with_help("move one of the temporaries into [arrays]"));
            }
            heights.push(height);
        }
        Ok(())
    }
}

fn sources(expr: &Expr) -> std::collections::BTreeSet<Source> {
    let mut sources = std::collections::BTreeSet::new();
    expr.walk(&mut |part| {
        if let ExprKind::Read(source, _) = part.kind {
            sources.insert(source);
        }
    });
    sources
}

fn no_steps(span: &Span) -> Error {
    Error::at(span, "`t` is the step, but the program has no `steps`")
        .with_help("add `steps = ...` to [program], or choose another name")
}

/// An example of subscripting, such as `u[t, i, j]`.
fn spelt(name: &str, time: Option<&str>, rank: usize) -> String {
    let indices = "i j k l m n o p q r s v w x y z".split(' ').take(rank);
    let subscripts: Vec<&str> = time.into_iter().chain(indices).collect();
    if subscripts.is_empty() {
        name.into()
    } else {
        format!("{name}[{}]", subscripts.join(", "))
    }
}

fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
