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
    /// An integer to a negative power gives zero.
    Pow,
    /// Floats only.
    Atan2,
    Min,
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
