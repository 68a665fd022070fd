//! Typed expressions. Every conversion is an explicit [`ExprKind::Cast`].

use super::{Element, Type};

/// A value computed for one cell.
#[derive(Clone, Debug, PartialEq)]
pub struct Expr {
    /// The type of the result.
    pub ty: Type,
    /// How it is computed.
    pub kind: ExprKind,
}

/// The operations of the language, with comparison chains, `in` and many-armed `min` written out.
#[derive(Clone, Debug, PartialEq)]
pub enum ExprKind {
    /// An integer constant.
    Int(i64),
    /// A float constant, not yet rounded to the expression's type.
    Float(f64),
    /// An `I32`, since no extent reaches 2^31.
    Var(Var),
    /// One cell. There is an integer subscript for each axis, and none for a field's time level.
    Read(Source, Vec<Expr>),
    /// The operand has the result's type, except for [`UnaryOp::Not`].
    Unary(UnaryOp, Box<Expr>),
    /// The operands share a type: the result's, except for comparisons, `and` and `or`.
    Binary(BinaryOp, Box<Expr>, Box<Expr>),
    /// Converts to the element type, then to the expression's type.
    Cast(Element, Box<Expr>),
    /// `then if condition else otherwise`.
    Select {
        /// An `I32` that is 0 or 1.
        condition: Box<Expr>,
        /// Of the result's type.
        then: Box<Expr>,
        /// Of the result's type.
        otherwise: Box<Expr>,
    },
    /// One `for` of a reduction. Several nest, the first outermost.
    Reduce {
        /// How the terms combine.
        reducer: Reducer,
        /// The number of its [`Var::Reduction`].
        variable: usize,
        /// The first value. Reads no data.
        start: Box<Expr>,
        /// One past the last value. Reads no data.
        end: Box<Expr>,
        /// Of the result's type.
        term: Box<Expr>,
    },
}

/// A loop variable of the statement that holds the expression.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Var {
    /// One of the statement's indices.
    Index(usize),
    /// One of the statement's reduction variables.
    Reduction(usize),
    /// `t`.
    Step,
    /// The `i32` scalar at this place among the arrays, taken as an index and not as data. No text
    /// has one: it places a part of the arrays within the whole.
    Given(usize),
    /// One of [`super::Dynamic::sizes`].
    Size(usize),
}

/// What a read looks into.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Source {
    /// One of the program's arrays.
    Array {
        /// Its place among them.
        array: usize,
        /// 0 for an input, or once this step has assigned the array; 1 before that, so also for
        /// `u[t-1, ...]`; `d` for `u[t-d, ...]`.
        age: usize,
    },
    /// The temporary that the statement of this number defines.
    Temporary(usize),
    /// One of the program's tables. The subscripts are in range wherever the read is taken.
    Table(usize),
}

/// Operations on one value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[allow(missing_docs)]
pub enum UnaryOp {
    Neg,
    /// Of an `I32` that is 0 or 1.
    Not,
    Abs,
    // The rest take floats only.
    Sqrt,
    Exp,
    Log,
    Sin,
    Cos,
    Tan,
    Tanh,
    Asin,
    Acos,
    Atan,
    Floor,
    Ceil,
    Trunc,
    /// Halves go to the even neighbour.
    Round,
    // Only C spells the rest.
    Log2,
    Log10,
    Log1p,
    Exp2,
    Expm1,
    Sinh,
    Cosh,
    Asinh,
    Acosh,
    Atanh,
    Cbrt,
    Erf,
    Erfc,
}

/// Operations on two values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[allow(missing_docs)]
pub enum BinaryOp {
    Add,
    Sub,
    Mul,
    /// Floats only.
    Div,
    /// Rounds down. An integer divided by zero gives zero.
    FloorDiv,
    /// Takes the divisor's sign. An integer modulo zero gives zero.
    Mod,
    /// An integer to a negative power gives zero, which no program uses.
    Pow,
    /// Floats only.
    Atan2,
    /// NaN if either is.
    Min,
    /// NaN if either is.
    Max,
    BitAnd,
    BitOr,
    BitXor,
    /// A count that is negative, or the type's width or more, shifts every bit out.
    Shl,
    /// Arithmetic, with counts as for `Shl`.
    Shr,
    // The rest give an `I32` that is 0 or 1.
    Lt,
    Le,
    Gt,
    Ge,
    Eq,
    Ne,
    /// Of two `I32` that are 0 or 1.
    And,
    /// Of two `I32` that are 0 or 1.
    Or,
}

/// How a reduction combines its terms.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[allow(missing_docs)]
pub enum Reducer {
    Sum,
    Min,
    Max,
}

impl Expr {
    /// The expressions directly inside this one: operands, subscripts, branches and bounds.
    pub fn operands(&self) -> impl Iterator<Item = &Self> {
        let (boxed, subscripts): ([Option<&Self>; 3], &[Self]) = match &self.kind {
            ExprKind::Int(_) | ExprKind::Float(_) | ExprKind::Var(_) => ([None; 3], &[]),
            ExprKind::Read(_, subscripts) => ([None; 3], subscripts),
            ExprKind::Unary(_, a) | ExprKind::Cast(_, a) => ([Some(a), None, None], &[]),
            ExprKind::Binary(_, a, b) => ([Some(a), Some(b), None], &[]),
            ExprKind::Select {
                condition: a,
                then: b,
                otherwise: c,
            }
            | ExprKind::Reduce {
                start: a,
                end: b,
                term: c,
                ..
            } => ([Some(a), Some(b), Some(c)], &[]),
        };
        boxed.into_iter().flatten().chain(subscripts)
    }

    /// The same operation on other operands. `change` gets each with its place among them.
    pub fn map(&self, change: &mut dyn FnMut(usize, &Self) -> Self) -> Self {
        let mut boxed = |place, operand: &Self| Box::new(change(place, operand));
        let kind = match &self.kind {
            ExprKind::Int(_) | ExprKind::Float(_) | ExprKind::Var(_) => self.kind.clone(),
            ExprKind::Read(source, at) => {
                let at = at
                    .iter()
                    .enumerate()
                    .map(|(axis, subscript)| change(axis, subscript));
                ExprKind::Read(*source, at.collect())
            }
            ExprKind::Unary(op, x) => ExprKind::Unary(*op, boxed(0, x)),
            ExprKind::Cast(element, x) => ExprKind::Cast(*element, boxed(0, x)),
            ExprKind::Binary(op, a, b) => ExprKind::Binary(*op, boxed(0, a), boxed(1, b)),
            ExprKind::Select {
                condition,
                then,
                otherwise,
            } => ExprKind::Select {
                condition: boxed(0, condition),
                then: boxed(1, then),
                otherwise: boxed(2, otherwise),
            },
            ExprKind::Reduce {
                reducer,
                variable,
                start,
                end,
                term,
            } => ExprKind::Reduce {
                reducer: *reducer,
                variable: *variable,
                start: boxed(0, start),
                end: boxed(1, end),
                term: boxed(2, term),
            },
        };
        Self { ty: self.ty, kind }
    }

    /// Calls `visit` on this expression and then on every one inside it.
    pub fn walk<'a>(&'a self, visit: &mut impl FnMut(&'a Self)) {
        visit(self);
        self.operands().for_each(|operand| operand.walk(visit));
    }

    /// Whether it reads an array or a temporary. Tables are not data.
    pub fn reads_data(&self) -> bool {
        matches!(
            self.kind,
            ExprKind::Read(Source::Array { .. } | Source::Temporary(_), _)
        ) || self.operands().any(Self::reads_data)
    }

    /// Each mention of a variable.
    pub fn variables(&self) -> Vec<Var> {
        let mut variables = Vec::new();
        self.walk(&mut |part| variables.extend(part.as_var()));
        variables
    }

    /// The variable, if that is all it is.
    pub fn as_var(&self) -> Option<Var> {
        match self.kind {
            ExprKind::Var(variable) => Some(variable),
            _ => None,
        }
    }

    /// The value of an integer constant.
    pub fn as_int(&self) -> Option<i64> {
        match self.kind {
            ExprKind::Int(n) => Some(n),
            _ => None,
        }
    }
}

impl UnaryOp {
    /// Those that a library approximates, each with its name in `math.h`.
    pub const APPROXIMATED: [(&str, Self); 22] = [
        ("exp", Self::Exp),
        ("log", Self::Log),
        ("sin", Self::Sin),
        ("cos", Self::Cos),
        ("tan", Self::Tan),
        ("tanh", Self::Tanh),
        ("asin", Self::Asin),
        ("acos", Self::Acos),
        ("atan", Self::Atan),
        ("log2", Self::Log2),
        ("log10", Self::Log10),
        ("log1p", Self::Log1p),
        ("exp2", Self::Exp2),
        ("expm1", Self::Expm1),
        ("sinh", Self::Sinh),
        ("cosh", Self::Cosh),
        ("asinh", Self::Asinh),
        ("acosh", Self::Acosh),
        ("atanh", Self::Atanh),
        ("cbrt", Self::Cbrt),
        ("erf", Self::Erf),
        ("erfc", Self::Erfc),
    ];

    /// Its name in `math.h`, if it is one of [`Self::APPROXIMATED`].
    pub fn approximated(self) -> Option<&'static str> {
        let mut all = Self::APPROXIMATED.into_iter();
        all.find(|known| known.1 == self).map(|known| known.0)
    }

    /// Whether it is `Floor`, `Ceil`, `Trunc` or `Round`.
    pub fn rounds(self) -> bool {
        matches!(self, Self::Floor | Self::Ceil | Self::Trunc | Self::Round)
    }
}

impl BinaryOp {
    /// Whether it gives 0 or 1: a comparison, `and` or `or`.
    pub fn is_test(self) -> bool {
        self.compares() || matches!(self, Self::And | Self::Or)
    }

    /// Whether it is one of the six comparisons.
    pub fn compares(self) -> bool {
        matches!(
            self,
            Self::Lt | Self::Le | Self::Gt | Self::Ge | Self::Eq | Self::Ne
        )
    }
}
