//! A program with some of its sizes left to run time.

use super::document::{Data, Item};
use super::{Override, SpaceFile};
use crate::check::{Derived, Draft, Unknowns, lower_dynamic, names_any};
use crate::error::Result;
use crate::formula::Constants;
use crate::program::{DynamicSize, Expr, ExprKind, Program, Var, dynamic_divisors};
use crate::syntax::{Node, Syntax, parse_assignments, parse_expression};
use crate::{Error, Value, limits, suggest};

impl SpaceFile {
    /// The program with these sizes as variables. Each gets the range over which the file stays valid.
    pub fn dynamic(&self, names: &[String]) -> Result<Program> {
        if self.function.is_some() {
            return Err(Error::new("`--dynamic` takes formulas, and a C function is compiled for its sizes")
                .with_help("tune it at each size that matters; at any other, its `_tuned` form runs the original"));
        }
        self.lower_with(names)
            .map_err(|error| error.within(&self.origin))
    }

    /// The same file with other values for some sizes.
    pub fn resized(&self, sizes: impl IntoIterator<Item = Override>) -> Result<Self> {
        let overrides: Vec<_> = self.overrides.iter().cloned().chain(sizes).collect();
        Self::parse_with(&self.path, self.text(), &overrides, self.preprocessed())
    }

    fn lower_with(&self, names: &[String]) -> Result<Program> {
        let (Some(tuned), Some(table)) = (self.program(), self.document.get("program")) else {
            return Err(Error::new("only a [program] can leave a size to run time"));
        };
        let code = table.required("code", "[program]", "code = \"...\"")?;
        let draft = Draft {
            name: &self.name,
            arrays: tuned.arrays.clone(),
            constants: &self.constants,
            unknowns: &self.unknowns(names)?,
            steps: tuned.steps,
            assignments: &parse_assignments(code.snippet()?)?,
            span: code.span.clone(),
        };
        let extents = self.document.section("arrays")?.iter().map(|(_, item)| {
            Ok(match parse_expression(item.snippet()?)?.syntax {
                Syntax::Subscript(_, extents) => extents,
                _ => Vec::new(),
            })
        });
        let mut lowered = lower_dynamic(draft, tuned, &extents.collect::<Result<Vec<_>>>()?)?;
        self.find_ranges(&mut lowered.program)?;
        Ok(lowered.narrowed())
    }

    fn unknowns(&self, names: &[String]) -> Result<Unknowns> {
        if let Some(name) = names.iter().find(|name| !self.sizes.contains_key(*name)) {
            return Err(Error::new(format!(
                "`--dynamic` names `{}`, which is not in [sizes]",
                name.escape_debug()
            ))
            .with_help(suggest(name, self.sizes.keys().map(String::as_str))));
        }
        let mut unknowns = Unknowns::default();
        for (key, item) in self.document.section("sizes")? {
            let (name, tuned) = (key.text.clone(), self.sizes[&key.text]);
            if names.contains(&name) {
                unknowns.sizes.push(DynamicSize {
                    name,
                    tuned,
                    least: tuned,
                    most: tuned,
                });
            } else if self.overrides.iter().all(|set| set.name != name)
                && let Some(node) = derivation(item, &self.constants, &unknowns)?
            {
                unknowns.derived.insert(name, Derived::Size(node));
            }
        }
        for (key, item) in self.document.section("constants")? {
            if let Some(node) = derivation(item, &self.constants, &unknowns)? {
                let derived = match self.constants[&key.text] {
                    Value::List(_) => Derived::List,
                    _ => Derived::Constant(node),
                };
                unknowns.derived.insert(key.text.clone(), derived);
            }
        }
        Ok(unknowns)
    }

    /// Stretches the sizes as far as the file passes every check. They take turns, so that none takes all the room.
    fn find_ranges(&self, program: &mut Program) -> Result<()> {
        let divisors = Vec::from_iter(dynamic_divisors(program).into_iter().cloned());
        let mut dynamic = program.dynamic.take().expect("it was just lowered so");
        let mut lengths: Vec<&Expr> = dynamic.shapes.iter().flatten().collect();
        let mut variables = Vec::from_iter(lengths.iter().flat_map(|extent| extent.variables()));
        for statement in &program.statements {
            variables.extend(statement.value.variables());
            statement.value.walk(&mut |part| {
                if let ExprKind::Reduce { start, end, .. } = &part.kind {
                    lengths.extend([&**start, end]);
                }
            });
        }
        lengths.retain(|length| length.follows_sizes());
        let exponents = program.dynamic_exponents();
        let has_fractions = |values: &[i64]| {
            exponents
                .iter()
                .any(|exponent| exponent.at_sizes(values).is_some_and(|n| n < 0))
        };
        let at = |values: &[i64]| {
            let fits = |part: &&Expr| {
                let value = part.at_sizes(values);
                value.is_none_or(|value| value.abs() <= limits::DYNAMIC_SIZE)
            };
            let sizes = dynamic.sizes.iter().zip(values);
            self.resized(sizes.map(|(size, value)| Override::new(&size.name, *value)))
                .ok()
                .filter(|_| lengths.iter().all(fits) && !has_fractions(values))
        };
        let tuned: Vec<i64> = dynamic.sizes.iter().map(|size| size.tuned).collect();
        for (place, DynamicSize { name, tuned, .. }) in dynamic.sizes.iter().enumerate() {
            let refuse = |message: String| Err(self.error_at(&["sizes", name], message));
            if !variables.contains(&Var::Size(place)) {
                return refuse(format!(
                    "no array or formula depends on `{name}`; the number of steps is an argument anyway"
                ));
            }
            if *tuned < 1 || name == "threads" {
                return refuse(format!(
                    "`{name}` cannot be an option: those are above zero, and none is called `threads`"
                ));
            }
        }
        let refuse = |message: &str, help: &str| {
            Err(self
                .error_at(&["sizes", &dynamic.sizes[0].name], message.to_owned())
                .with_help(help))
        };
        if has_fractions(&tuned) {
            return refuse(
                "an integer is raised to a negative power that is left to run time",
                "write the base as a float, such as `10.0`",
            );
        }
        if at(&tuned).is_none() || tuned.iter().any(|size| *size > limits::DYNAMIC_SIZE) {
            return refuse(
                "sizes that are left to run time, and the extents made from them, are at most 2^29",
                "export this size as it is, without --dynamic",
            );
        }
        let divides = |least: &[i64], most: &[i64]| {
            divisors
                .iter()
                .all(|divisor| divisor.is_never_zero(least, most))
        };
        if !divides(&tuned, &tuned) {
            return refuse(
                "the program divides by zero at the tuned sizes",
                "guard the division with a test of the sizes",
            );
        }
        let least = stretched(&tuned, 1, |values| {
            divides(values, &tuned) && at(values).is_some()
        });
        let most = stretched(&tuned, limits::DYNAMIC_SIZE, |values| {
            divides(&least, values) && at(values).is_some()
        });
        program.step_limit = at(&most).and_then(|largest| largest.program()?.step_limit);
        for ((size, least), most) in dynamic.sizes.iter_mut().zip(least).zip(most) {
            (size.least, size.most) = (least, most);
        }
        program.dynamic = Some(dynamic);
        Ok(())
    }
}

/// A definition, or the first entry of a list, that names an unknown.
fn derivation(item: &Item, constants: &Constants, unknowns: &Unknowns) -> Result<Option<Node>> {
    if let Data::List(items) = &item.data {
        let mut entries = items
            .iter()
            .map(|item| derivation(item, constants, unknowns));
        return entries.find_map(Result::transpose).transpose();
    }
    let Ok(snippet) = item.snippet() else {
        return Ok(None);
    };
    let node = parse_expression(snippet)?;
    Ok(names_any(&node, constants, unknowns.names())?.then_some(node))
}

/// Moves each value toward `limit` while all stay valid: by factors of two in turn, and then by halving the gap.
fn stretched(start: &[i64], limit: i64, is_valid: impl Fn(&[i64]) -> bool) -> Vec<i64> {
    let mut values = start.to_vec();
    let try_out = |values: &mut Vec<i64>, place: usize, wanted: i64| {
        let before = std::mem::replace(&mut values[place], wanted);
        if !is_valid(values) {
            values[place] = before;
        }
        values[place] != before
    };
    let further = |value: i64| limit.clamp(value / 2, value * 2);
    let mut moved = true;
    while std::mem::take(&mut moved) {
        for place in 0..values.len() {
            let wanted = further(values[place]);
            moved |= try_out(&mut values, place, wanted);
        }
    }
    for place in 0..values.len() {
        let mut refused = further(values[place]);
        while (refused - values[place]).abs() > 1 {
            let middle = refused.midpoint(values[place]);
            if !try_out(&mut values, place, middle) {
                refused = middle;
            }
        }
    }
    values
}
