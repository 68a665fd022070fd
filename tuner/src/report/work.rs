//! How much arithmetic and traffic a program asks for, counted from its formulas.

use spaces::program::{BinaryOp, Expr, ExprKind, Program, Role, Source, Type, UnaryOp, Var};

/// Of one run, with all its steps.
#[derive(Debug, PartialEq)]
pub struct Work {
    /// Floating-point operations on data as written, with each cell of a temporary computed once.
    pub operations: f64,
    /// What one sweep for each step would read and write.
    pub bytes: f64,
    /// Whether any of the arithmetic is in f64.
    pub in_doubles: bool,
}

/// The least and the greatest value.
type Span = (f64, f64);

struct Counter<'a> {
    program: &'a Program,
    /// For each statement, the span of each index. A temporary's grow as its readers are seen.
    domains: Vec<Vec<Span>>,
    indices: Vec<Span>,
    reductions: Vec<Span>,
    is_read: Vec<bool>,
    in_doubles: bool,
}

impl Work {
    /// None if data decides which cells of a temporary are needed.
    pub fn of(program: &Program) -> Option<Self> {
        let mut counter = Counter {
            program,
            domains: vec![Vec::new(); program.statements.len()],
            indices: Vec::new(),
            reductions: Vec::new(),
            is_read: vec![false; program.arrays.len()],
            in_doubles: false,
        };
        let mut operations = 0.0;
        for (number, statement) in program.statements.iter().enumerate().rev() {
            counter.indices = match statement.array {
                Some(array) => step_shape(program, array)
                    .map(|extent| (0.0, extent - 1.0))
                    .collect(),
                None => counter.domains[number].clone(),
            };
            counter.reductions = vec![(0.0, 0.0); statement.reductions.len()];
            let cells: f64 = counter
                .indices
                .iter()
                .map(|(low, high)| high - low + 1.0)
                .product();
            operations += cells * counter.count(&statement.value)?;
        }
        let traffic = |(place, array): (usize, &spaces::program::Array)| {
            let passes = match array.role {
                Role::Input => usize::from(counter.is_read[place]),
                Role::Field { levels } if counter.is_read[place] => 1 + levels,
                _ => 1 + usize::from(counter.is_read[place]),
            };
            (passes * array.element.bytes()) as f64 * step_shape(program, place).product::<f64>()
        };
        let steps = program.steps.unwrap_or(1) as f64;
        Some(Self {
            operations: steps * operations,
            bytes: steps * program.arrays.iter().enumerate().map(traffic).sum::<f64>(),
            in_doubles: counter.in_doubles,
        })
    }
}

/// The extents of the part of an array that one step assigns.
fn step_shape(program: &Program, array: usize) -> impl Iterator<Item = f64> {
    let array = &program.arrays[array];
    let is_spatial = |(time_axis, _): &(usize, &usize)| {
        array.role
            != Role::Recording {
                time_axis: *time_axis,
            }
    };
    array
        .shape
        .iter()
        .enumerate()
        .filter(is_spatial)
        .map(|(_, extent)| *extent as f64)
}

impl Counter<'_> {
    /// The operations for one cell, on average.
    fn count(&mut self, expr: &Expr) -> Option<f64> {
        // What reads no data, such as the formula of a weight, need not be worked out for each cell.
        let own = f64::from(expr.ty.is_float() && expr.reads_data());
        self.in_doubles |= expr.ty == Type::F64;
        Some(match &expr.kind {
            ExprKind::Read(Source::Array { array, age }, _) => {
                // What this step has just assigned need not come from memory.
                self.is_read[*array] |= *age > 0 || self.program.arrays[*array].role == Role::Input;
                0.0
            }
            ExprKind::Read(Source::Temporary(statement), subscripts) => {
                let mut spans: Vec<Span> = subscripts
                    .iter()
                    .map(|subscript| self.span(subscript))
                    .collect::<Option<_>>()?;
                for (span, known) in spans.iter_mut().zip(&self.domains[*statement]) {
                    *span = (span.0.min(known.0), span.1.max(known.1));
                }
                self.domains[*statement] = spans;
                0.0
            }
            ExprKind::Unary(UnaryOp::Neg, operand) | ExprKind::Cast(_, operand) => {
                self.count(operand)?
            }
            ExprKind::Unary(_, operand) => own + self.count(operand)?,
            ExprKind::Binary(_, a, b) => own + self.count(a)? + self.count(b)?,
            ExprKind::Select {
                condition,
                then,
                otherwise,
            } => self.count(condition)? + self.count(then)?.max(self.count(otherwise)?),
            ExprKind::Reduce {
                variable,
                start,
                end,
                term,
                ..
            } => {
                let (start, end) = (self.span(start)?, self.span(end)?);
                self.reductions[*variable] = (start.0, end.1 - 1.0);
                // Nested ranges add into one total.
                let own = if matches!(term.kind, ExprKind::Reduce { .. }) {
                    0.0
                } else {
                    own
                };
                (end.0.midpoint(end.1) - start.0.midpoint(start.1)).max(0.0)
                    * (own + self.count(term)?)
            }
            _ => 0.0,
        })
    }

    fn span(&self, expr: &Expr) -> Option<Span> {
        let corners = |a: &Expr, b: &Expr, combine: fn(f64, f64) -> f64| {
            let (a, b) = (self.span(a)?, self.span(b)?);
            let values = [
                combine(a.0, b.0),
                combine(a.0, b.1),
                combine(a.1, b.0),
                combine(a.1, b.1),
            ];
            values
                .into_iter()
                .reduce(f64::min)
                .zip(values.into_iter().reduce(f64::max))
        };
        match &expr.kind {
            ExprKind::Int(value) => Some((*value as f64, *value as f64)),
            ExprKind::Var(Var::Index(index)) => self.indices.get(*index).copied(),
            ExprKind::Var(Var::Reduction(variable)) => self.reductions.get(*variable).copied(),
            ExprKind::Cast(_, operand) => self.span(operand),
            ExprKind::Unary(UnaryOp::Neg, operand) => {
                self.span(operand).map(|(low, high)| (-high, -low))
            }
            ExprKind::Binary(BinaryOp::Add, a, b) => corners(a, b, |a, b| a + b),
            ExprKind::Binary(BinaryOp::Sub, a, b) => corners(a, b, |a, b| a - b),
            ExprKind::Binary(BinaryOp::Mul, a, b) => corners(a, b, |a, b| a * b),
            ExprKind::Binary(BinaryOp::FloorDiv, a, b) => corners(a, b, |a, b| (a / b).floor()),
            ExprKind::Binary(BinaryOp::Min, a, b) => corners(a, b, f64::min),
            ExprKind::Binary(BinaryOp::Max, a, b) => corners(a, b, f64::max),
            ExprKind::Binary(BinaryOp::Mod, _, b) => {
                self.span(b).map(|(_, high)| (0.0, high.abs() - 1.0))
            }
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn work(arrays: &str, program: &str) -> (f64, f64) {
        let text = format!("arrays = {{ {arrays} }}\nprogram = {{ {program} }}");
        let file = spaces::SpaceFile::parse("a.toml".as_ref(), &text, &[]).unwrap();
        let work = Work::of(file.program().unwrap()).unwrap();
        (work.operations, work.bytes)
    }

    #[test]
    fn counts_match_those_made_on_paper() {
        let stencil = "steps = 5, code = 'u[t, i] = 0.5 * (u[t-1, i-1] + u[t-1, i+1])'";
        assert_eq!(work("u = 'f32[100]'", stencil), (1000.0, 4000.0));
        let chained = r#"code = "p[i] = sum(A[i, k] * x[k] for k in range(20))\ny[j] = sum(A[i, j] * p[i] for i in range(10))""#;
        assert_eq!(
            work("A = 'f64[10, 20]', x = 'f64[20]', y = 'f64[20]'", chained),
            (800.0, 1920.0)
        );
        let nested =
            "code = 'y[i] = sum((a / 7 + b) * x[a + b] for a in range(2) for b in range(3))'";
        assert_eq!(work("x = 'f32[10]', y = 'f32[10]'", nested).0, 120.0);
        let triangle = "code = 'y[i] = sum(x[k] for k in range(i + 1))'";
        assert_eq!(work("x = 'f32[10]', y = 'f32[10]'", triangle), (55.0, 80.0));
    }
}
