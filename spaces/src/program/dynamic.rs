//! Sizes that are left to run time, and what follows from them.

use super::{BinaryOp, Element, Expr, ExprKind, Program, UnaryOp, Var};
use crate::arithmetic::integer_binary;

/// How a program depends on the sizes that it leaves to run time.
#[derive(Clone, Debug, PartialEq)]
pub struct Dynamic {
    /// [`Var::Size`] counts in this list.
    pub sizes: Vec<DynamicSize>,
    /// For each array, its extents. [`super::Array::shape`] has their values at the tuned sizes.
    pub shapes: Vec<Vec<Expr>>,
    /// `t` must stay below each of these, as it must below [`super::Program::step_limit`].
    pub step_limits: Vec<Expr>,
    /// What must be above zero, such as the length of a range that may not be empty.
    pub lengths: Vec<Expr>,
}

/// One size that is left to run time.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DynamicSize {
    /// As in `[sizes]`.
    pub name: String,
    /// Its value in the problem that was tuned.
    pub tuned: i64,
    /// The least value that it may take.
    pub least: i64,
    /// The greatest.
    pub most: i64,
}

impl Dynamic {
    /// An expression of sizes in the language's notation, which is also Python's. `None` unless it
    /// is plain integer arithmetic.
    pub fn spell(&self, expr: &Expr) -> Option<String> {
        let operand = |operand: &Expr| {
            let text = self.spell(operand)?;
            let is_word = text.chars().all(|c| c.is_alphanumeric() || c == '_');
            Some(if is_word { text } else { format!("({text})") })
        };
        Some(match &expr.kind {
            ExprKind::Int(n) => n.to_string(),
            ExprKind::Var(Var::Size(size)) => self.sizes[*size].name.clone(),
            ExprKind::Cast(Element::I32 | Element::I64, a) => self.spell(a)?,
            ExprKind::Unary(UnaryOp::Neg, a) => format!("-{}", operand(a)?),
            ExprKind::Binary(BinaryOp::Min, a, b) => {
                format!("min({}, {})", self.spell(a)?, self.spell(b)?)
            }
            ExprKind::Binary(BinaryOp::Max, a, b) => {
                format!("max({}, {})", self.spell(a)?, self.spell(b)?)
            }
            ExprKind::Binary(op, a, b) => {
                let symbol = match op {
                    BinaryOp::Add => "+",
                    BinaryOp::Sub => "-",
                    BinaryOp::Mul => "*",
                    BinaryOp::FloorDiv => "//",
                    BinaryOp::Mod => "%",
                    BinaryOp::Pow => "**",
                    _ => return None,
                };
                format!("{} {symbol} {}", operand(a)?, operand(b)?)
            }
            _ => return None,
        })
    }
}

impl Program {
    /// The exponents of integer powers of sizes. Below zero, a constant gives a fraction where code gives 0.
    pub(crate) fn dynamic_exponents(&self) -> Vec<&Expr> {
        let mut exponents = Vec::new();
        for statement in &self.statements {
            statement.value.walk(&mut |part| {
                if let ExprKind::Binary(BinaryOp::Pow, _, exponent) = &part.kind
                    && !part.ty.is_float()
                    && part.follows_sizes()
                    && exponent.follows_sizes()
                {
                    exponents.push(&**exponent);
                }
            });
        }
        exponents
    }

    /// The shape that the caller passes for an array, in the language's notation.
    pub fn spelt_shape(&self, array: usize) -> Vec<String> {
        let mut shape: Vec<String> = self.arrays[array]
            .passed_shape()
            .iter()
            .map(usize::to_string)
            .collect();
        if let Some(dynamic) = &self.dynamic {
            for (text, extent) in shape
                .iter_mut()
                .rev()
                .zip(dynamic.shapes[array].iter().rev())
            {
                *text = dynamic.spell(extent).expect("other extents are refused");
            }
        }
        shape
    }
}

impl Expr {
    /// Whether it depends on dynamic sizes, and on nothing else.
    pub fn follows_sizes(&self) -> bool {
        self.is_fixed_in_a_run() && !self.variables().is_empty()
    }

    pub(crate) fn is_fixed_in_a_run(&self) -> bool {
        match self.kind {
            ExprKind::Var(variable) => matches!(variable, Var::Size(_)),
            ExprKind::Read(..) | ExprKind::Reduce { .. } => false,
            _ => self.operands().all(Self::is_fixed_in_a_run),
        }
    }

    /// The exact value of integer arithmetic on sizes, if it is that and fits in 64 bits.
    pub fn at_sizes(&self, sizes: &[i64]) -> Option<i64> {
        match &self.kind {
            ExprKind::Int(n) => Some(*n),
            ExprKind::Var(Var::Size(size)) => Some(sizes[*size]),
            ExprKind::Cast(Element::I32 | Element::I64, a) => a.at_sizes(sizes),
            ExprKind::Unary(UnaryOp::Neg, a) => a.at_sizes(sizes)?.checked_neg(),
            ExprKind::Binary(op, a, b) => {
                integer_binary(*op, a.at_sizes(sizes)?, b.at_sizes(sizes)?)
            }
            _ => None,
        }
    }
}
