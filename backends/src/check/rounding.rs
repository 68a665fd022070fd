//! How far two correct kernels may disagree, as far as the program's text tells.

use std::collections::BTreeSet;

use spaces::Argument;
use spaces::program::{BinaryOp, Element, Expr, ExprKind, Program, Reducer, Source, Type, UnaryOp};

/// Rounding errors add up like a random walk. This many times its usual length is allowed.
const WALK_MARGIN: f64 = 4.0;
/// The units of rounding allowed where errors may grow in a way that nudged inputs do not show.
const UNSEEN_UNITS: f64 = 1024.0;
/// In a rough program, one cell in this many may be off by any finite amount.
const CELLS_PER_OUTLIER: usize = 100_000;

/// The floating-point arithmetic behind one array.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Rounding {
    /// The unit of rounding of the coarsest float type, or 0 if all is integer.
    epsilon: f64,
    /// Float operations for one cell and step.
    operations: f64,
    /// The most terms in one sum.
    terms: f64,
    /// Whether a jump or a pole can make a few cells differ by a lot.
    rough: bool,
    /// Whether floats come from integer arrays, or pass through a function that magnifies errors.
    unseen: bool,
}

impl Rounding {
    /// Follows everything that an array's values depend on.
    pub fn of(program: &Program, array: usize) -> Self {
        let mut walk = Walk {
            program,
            seen: BTreeSet::new(),
            pending: Vec::new(),
            found: Self::default(),
        };
        walk.follow(Source::Array { array, age: 0 });
        while let Some(statement) = walk.pending.pop() {
            walk.visit(&program.statements[statement].value, 1.0);
        }
        if walk.found.is_exact() {
            Self::default()
        } else {
            walk.found
        }
    }

    /// For an array that unknown code computes: in the coarsest float type about, and perhaps by
    /// summing the largest array into it.
    pub fn opaque(arguments: &[Argument], array: usize) -> Self {
        if !arguments[array].element.is_float() {
            return Self::default();
        }
        let is_single = arguments
            .iter()
            .any(|argument| argument.element == Element::F32);
        let most = arguments.iter().map(Argument::cells).max().unwrap_or(1);
        let terms = (most / arguments[array].cells()) as f64;
        let epsilon = if is_single {
            f32::EPSILON.into()
        } else {
            f64::EPSILON
        };
        Self {
            epsilon,
            operations: terms,
            terms,
            rough: false,
            unseen: true,
        }
    }

    /// For code that may compute the same thing by quite other means.
    pub fn loosened(self) -> Self {
        Self {
            unseen: true,
            ..self
        }
    }

    /// Whether every correct kernel gives the same bits.
    pub fn is_exact(&self) -> bool {
        self.epsilon == 0.0
    }

    /// Whether a jump or a pole can make a few cells differ by a lot.
    pub fn is_rough(&self) -> bool {
        self.rough
    }

    /// The error to allow after some steps, as a share of the values nearby.
    pub fn relative(&self, steps: u64) -> f64 {
        let walk = WALK_MARGIN * ((self.operations + 1.0) * steps as f64).sqrt();
        let units = if self.unseen {
            walk.max(UNSEEN_UNITS)
        } else {
            walk
        };
        // Once a running sum dwarfs its terms, their errors lean one way and stop cancelling.
        let drift = ((self.terms * self.epsilon).powf(1.5) / 4.0).min(0.1);
        units * self.epsilon + drift
    }

    /// The error that flushing denormals to zero can cause after some steps.
    pub fn absolute(&self, steps: u64) -> f64 {
        let smallest = if self.epsilon > f64::EPSILON {
            f32::MIN_POSITIVE.into()
        } else {
            f64::MIN_POSITIVE
        };
        if self.is_exact() {
            0.0
        } else {
            16.0 * smallest * (self.operations + 1.0) * steps as f64
        }
    }

    /// How many times the effect of nudging the inputs is allowed.
    pub fn nudge_margin(&self) -> f64 {
        self.terms.sqrt().clamp(8.0, 64.0)
    }

    /// How many of an array's cells may be off by any finite amount.
    pub fn outliers(&self, cells: usize) -> usize {
        if self.rough {
            cells / CELLS_PER_OUTLIER
        } else {
            0
        }
    }
}

struct Walk<'a> {
    program: &'a Program,
    seen: BTreeSet<usize>,
    pending: Vec<usize>,
    found: Rounding,
}

impl Walk<'_> {
    fn follow(&mut self, source: Source) {
        let statement = match source {
            Source::Temporary(statement) => Some(statement),
            Source::Array { array, .. } => {
                self.found.unseen |= !self.program.arrays[array].element.is_float();
                self.program
                    .statements
                    .iter()
                    .position(|statement| statement.array == Some(array))
            }
            Source::Table(_) => None,
        };
        self.pending
            .extend(statement.filter(|&statement| self.seen.insert(statement)));
    }

    /// `repeats` is how often the enclosing reductions evaluate the expression for one cell.
    fn visit(&mut self, expr: &Expr, repeats: f64) {
        let epsilon = match expr.ty {
            Type::F32 => f32::EPSILON.into(),
            Type::F64 => f64::EPSILON,
            Type::I32 | Type::I64 => 0.0,
        };
        self.found.epsilon = self.found.epsilon.max(epsilon);
        self.found.rough |= is_rough(expr);
        let operations = if expr.ty.is_float() { repeats } else { 0.0 };
        match &expr.kind {
            ExprKind::Int(_) | ExprKind::Float(_) | ExprKind::Var(_) => {}
            ExprKind::Read(source, subscripts) => {
                self.follow(*source);
                subscripts
                    .iter()
                    .for_each(|subscript| self.visit(subscript, repeats));
            }
            ExprKind::Unary(op, operand) => {
                self.found.operations += operations;
                self.found.unseen |= matches!(
                    op,
                    UnaryOp::Sin | UnaryOp::Cos | UnaryOp::Tan | UnaryOp::Exp
                );
                self.visit(operand, repeats);
            }
            ExprKind::Binary(_, left, right) => {
                self.found.operations += operations;
                self.visit(left, repeats);
                self.visit(right, repeats);
            }
            ExprKind::Cast(_, operand) => self.visit(operand, repeats),
            ExprKind::Select {
                condition,
                then,
                otherwise,
            } => {
                [condition, then, otherwise]
                    .iter()
                    .for_each(|part| self.visit(part, repeats));
            }
            ExprKind::Reduce {
                reducer: Reducer::Sum,
                start,
                end,
                term,
                ..
            } if expr.ty.is_float() => {
                let terms = repeats * self.length(start, end);
                self.found.operations += terms;
                self.found.terms = self.found.terms.max(terms);
                self.visit(term, terms);
            }
            ExprKind::Reduce { term, .. } => self.visit(term, repeats),
        }
    }

    /// The longest axis stands in for a range that depends on an index.
    fn length(&self, start: &Expr, end: &Expr) -> f64 {
        if let (ExprKind::Int(start), ExprKind::Int(end)) = (&start.kind, &end.kind) {
            return (*end as f64 - *start as f64).max(1.0);
        }
        let extents = self.program.arrays.iter().flat_map(|array| &array.shape);
        extents.max().map_or(1.0, |&extent| extent as f64)
    }
}

/// Whether the operation has a jump or a pole in a float operand.
fn is_rough(expr: &Expr) -> bool {
    use BinaryOp::{Add, Div, Max, Min, Mul, Pow, Sub};
    use UnaryOp::{Abs, Atan, Cos, Exp, Neg, Sin, Tanh};
    match &expr.kind {
        ExprKind::Unary(op, operand) => {
            operand.ty.is_float() && !matches!(op, Neg | Abs | Exp | Sin | Cos | Tanh | Atan)
        }
        ExprKind::Binary(Div | Pow, _, right) if matches!(right.kind, ExprKind::Float(_)) => false,
        ExprKind::Binary(op, left, _) => {
            left.ty.is_float() && !matches!(op, Add | Sub | Mul | Min | Max)
        }
        ExprKind::Cast(element, operand) => operand.ty.is_float() && !element.is_float(),
        _ => false,
    }
}
