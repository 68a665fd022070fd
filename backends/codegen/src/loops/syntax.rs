//! Making and rewriting the expressions and statements of a loop program.

use spaces::affine::Affine;
use spaces::program::loops::{Block, Index, Stmt};
pub use spaces::program::walk::*;
use spaces::program::{BinaryOp, Expr, ExprKind, Program, Role, Source, Type, UnaryOp, Var};

pub fn int(value: i64) -> Expr {
    let fits = i32::try_from(value).is_ok();
    Expr {
        ty: if fits { Type::I32 } else { Type::I64 },
        kind: ExprKind::Int(value),
    }
}

pub fn variable(var: Var) -> Expr {
    Expr {
        ty: Type::I32,
        kind: ExprKind::Var(var),
    }
}

pub fn cast(expr: Expr, ty: Type) -> Expr {
    let kind = match expr.kind {
        _ if expr.ty == ty => expr.kind,
        ExprKind::Int(value) if ty == Type::I64 => ExprKind::Int(value),
        _ => ExprKind::Cast(ty.element(), expr.into()),
    };
    Expr { ty, kind }
}

/// Of two integers, in the wider type.
pub fn binary(op: BinaryOp, a: Expr, b: Expr) -> Expr {
    let ty = a.ty.max(b.ty);
    Expr {
        kind: ExprKind::Binary(op, cast(a, ty).into(), cast(b, ty).into()),
        ty: if op.is_test() { Type::I32 } else { ty },
    }
}

pub fn select(condition: Expr, then: Expr, otherwise: Expr) -> Expr {
    Expr {
        ty: then.ty,
        kind: ExprKind::Select {
            condition: condition.into(),
            then: then.into(),
            otherwise: otherwise.into(),
        },
    }
}

/// An integer as multiples of its parts that are no sums, and a constant.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Sum {
    pub terms: Vec<(Expr, i64)>,
    pub constant: i64,
}

impl Sum {
    pub fn of(expr: &Expr) -> Self {
        let mut sum = Self::default();
        sum.add(expr, 1);
        sum
    }

    pub fn from_affine(affine: &Affine, symbol: impl Fn(usize) -> Expr) -> Self {
        let terms = affine.terms().iter();
        Self {
            terms: terms.map(|(own, factor)| (symbol(*own), *factor)).collect(),
            constant: affine.constant,
        }
    }

    pub fn add(&mut self, expr: &Expr, factor: i64) {
        let scaled = |x: &Expr| Self::of(x).as_constant()?.checked_mul(factor);
        match &expr.kind {
            ExprKind::Int(value) => {
                self.constant = self.constant.wrapping_add(value.wrapping_mul(factor))
            }
            ExprKind::Unary(UnaryOp::Neg, x) => self.add(x, factor.wrapping_neg()),
            ExprKind::Binary(op @ (BinaryOp::Add | BinaryOp::Sub), a, b) => {
                self.add(a, factor);
                self.add(
                    b,
                    if *op == BinaryOp::Add {
                        factor
                    } else {
                        factor.wrapping_neg()
                    },
                );
            }
            ExprKind::Binary(BinaryOp::Mul, x, by) | ExprKind::Binary(BinaryOp::Mul, by, x)
                if by.as_int().is_some()
                    && let Some(factor) = scaled(by) =>
            {
                self.add(x, factor)
            }
            // What data gives may have wrapped before it was widened.
            ExprKind::Cast(element, x)
                if *element == Type::I64.element() && x.ty == Type::I32 && !x.reads_data() =>
            {
                self.add(x, factor)
            }
            _ => match self.terms.iter_mut().find(|term| term.0 == *expr) {
                Some(term) => term.1 = term.1.wrapping_add(factor),
                None => self.terms.push((expr.clone(), factor)),
            },
        }
    }

    pub fn as_constant(&self) -> Option<i64> {
        self.terms
            .iter()
            .all(|term| term.1 == 0)
            .then_some(self.constant)
    }

    /// With `is_wide`, in 64 bits.
    pub fn to_expr(&self, is_wide: bool) -> Expr {
        let terms = self.terms.iter().filter(|term| term.1 != 0);
        let terms = terms.map(|(term, factor)| {
            let term = if is_wide {
                cast(term.clone(), Type::I64)
            } else {
                term.clone()
            };
            match factor {
                1 => term,
                _ => binary(BinaryOp::Mul, int(*factor), term),
            }
        });
        let constant = (self.constant != 0).then(|| int(self.constant));
        let sum = terms
            .chain(constant)
            .reduce(|a, b| binary(BinaryOp::Add, a, b));
        sum.unwrap_or(int(0))
    }
}

/// A copy whose loops have indices of their own.
pub fn duplicate(block: &[Stmt], indices: &mut Vec<Index>) -> Block {
    let mut copy = block.to_vec();
    each_statement(&mut copy, &mut |statement| {
        if let Stmt::For { index, body, .. } = statement {
            substitute(body, *index, &variable(Var::Index(indices.len())));
            indices.push(indices[*index].clone());
            *index = indices.len() - 1;
        }
    });
    copy
}

/// Whether a program tests or truncates computed floats, so that a change in rounding could change a result by much.
/// Taking the greater of two does not count.
pub fn jumps(program: &Program) -> bool {
    fn within(expr: &Expr, program: &Program) -> bool {
        let is_computed = |operand: &Expr| match operand.kind {
            ExprKind::Read(Source::Array { array, .. }, _) => {
                program.arrays[array].role != Role::Input
            }
            ExprKind::Float(_) | ExprKind::Read(Source::Table(_), _) => false,
            _ => true,
        };
        let is_jump = match &expr.kind {
            _ if let Some((_, a, b)) = expr.as_number_extremum() => {
                return within(a, program) || within(b, program);
            }
            ExprKind::Select {
                condition,
                then,
                otherwise,
            } if condition
                .operands()
                .all(|x| x == &**then || x == &**otherwise) =>
            {
                return within(then, program) || within(otherwise, program);
            }
            ExprKind::Unary(op, _) => op.rounds(),
            ExprKind::Binary(BinaryOp::FloorDiv | BinaryOp::Mod | BinaryOp::Atan2, ..) => true,
            _ => !expr.ty.is_float(),
        };
        expr.operands()
            .any(|x| is_jump && x.ty.is_float() && is_computed(x) || within(x, program))
    }
    let mut expressions = statements(&program.function().body)
        .into_iter()
        .flat_map(Stmt::expressions);
    expressions.any(|expr| within(expr, program))
}
