//! What a Python expression stands for while its function is translated.

use std::cell::RefCell;
use std::rc::Rc;

use ruff_python_ast as ast;

use crate::error::Result;
use crate::lowering::build::int;
use crate::program::Expr;
use crate::python::arrays::subscript::Progression;
use crate::python::arrays::{Array, DType, Kind, Operand, Scalar};
use crate::python::source::Names;
use crate::{Error, limits};

#[derive(Clone)]
pub enum Value<'a> {
    /// What a name holds before it is assigned.
    Unbound,
    /// What could not be translated, which matters only if it is used.
    Broken(Error),
    None,
    Ellipsis,
    Text(Rc<str>),
    /// Steady.
    Scalar(Scalar),
    Array(Array),
    Tuple(Rc<[Value<'a>]>),
    List(Rc<List<'a>>),
    /// A list that is too long to write out, as the array of its items. `is_python` if those are Python's numbers.
    Rows {
        rows: Array,
        is_python: bool,
    },
    Dict(Rc<[(Value<'a>, Value<'a>)]>),
    /// Its start, its stop and its step.
    Slice(Rc<[Value<'a>]>),
    Range(Rc<Progression>),
    /// The items of some sequences, side by side.
    Zip(Rc<[Value<'a>]>),
    /// Each combination of their items.
    Product(Rc<[Value<'a>]>),
    Function(Rc<Closure<'a>>),
    /// A module or something in it, such as `numpy.sin`.
    Named(Rc<str>),
    /// A function with its first argument.
    Method(Rc<(Value<'a>, Value<'a>)>),
    DType(DType),
}

pub struct List<'a> {
    pub items: RefCell<Rc<[Value<'a>]>>,
    /// The branch or loop in which it was made. It can be changed only there.
    pub region: usize,
}

pub struct Closure<'a> {
    pub name: &'a str,
    pub parameters: Option<&'a ast::Parameters>,
    /// For each parameter but `*args` and `**kwargs`.
    pub defaults: Vec<Option<Value<'a>>>,
    pub body: Body<'a>,
    pub names: Rc<Names<'a>>,
    /// Where it was defined.
    pub scope: usize,
}

#[derive(Clone, Copy)]
pub enum Body<'a> {
    Statements(&'a [ast::Stmt]),
    Expression(&'a ast::Expr),
}

impl From<Operand> for Value<'_> {
    fn from(operand: Operand) -> Self {
        match operand {
            Operand::Scalar(scalar) => Self::Scalar(scalar),
            Operand::Array(array) => Self::Array(array),
        }
    }
}

impl<'a> Value<'a> {
    pub fn int(value: Expr) -> Self {
        Self::Scalar(Scalar::int(value))
    }

    pub fn bool(holds: bool) -> Self {
        Self::Scalar(Scalar::bool(int(holds.into())))
    }

    pub fn ints(values: &[Expr]) -> Self {
        Self::Tuple(values.iter().cloned().map(Self::int).collect())
    }

    pub fn named(path: &str) -> Self {
        Self::Named(path.into())
    }

    /// For messages.
    pub fn describe(&self) -> String {
        match self {
            Self::Unbound | Self::Broken(_) | Self::None => "`None`".into(),
            Self::Ellipsis => "`...`".into(),
            Self::Text(_) => "a string".into(),
            Self::Scalar(scalar) => format!("a number of type {}", scalar.typing.dtype.name()),
            Self::Array(_) => "an array".into(),
            Self::Tuple(_) => "a tuple".into(),
            Self::List(_) => "a list".into(),
            Self::Rows { .. } => "a long list".into(),
            Self::Dict(_) => "a dict".into(),
            Self::Slice(_) => "a slice".into(),
            Self::Range(_) => "a range".into(),
            Self::Zip(_) | Self::Product(_) => "an iterator".into(),
            Self::Function(_) | Self::Method(_) => "a function".into(),
            Self::Named(path) => format!("`{}`", path.trim_start_matches("builtins.")),
            Self::DType(_) => "a dtype".into(),
        }
    }

    pub fn expected(&self, what: &str) -> Error {
        Error::new(format!("expected {what}, and this is {}", self.describe()))
    }

    /// Of a tuple or a list.
    pub fn items(&self) -> Option<Rc<[Self]>> {
        match self {
            Self::Tuple(items) => Some(items.clone()),
            Self::List(list) => Some(list.items.borrow().clone()),
            _ => None,
        }
    }

    /// `None` for Python's `None`.
    pub fn given(self) -> Option<Self> {
        (!matches!(self, Self::None)).then_some(self)
    }

    pub fn integer(&self) -> Result<Expr> {
        match self {
            Self::Scalar(scalar) if scalar.kind() <= Kind::Int => Ok(scalar.value()),
            Self::Scalar(_) => Err(Error::raising(
                "TypeError",
                format!("{} cannot be interpreted as an integer", self.describe()),
            )),
            _ => Err(self.expected("an integer")),
        }
    }

    /// Of a slice's or a range's start, stop and step.
    pub fn limits(all: &[Self]) -> Result<[Option<Expr>; 3]> {
        let limit = |place: usize| {
            all[place]
                .clone()
                .given()
                .map(|it| it.integer())
                .transpose()
        };
        Ok([limit(0)?, limit(1)?, limit(2)?])
    }

    /// `what` is what it is used as.
    pub fn constant(&self, what: &str) -> Result<i64> {
        let unknown = || {
            Error::new(format!(
                "{what} has to follow from the shapes and the constants"
            ))
        };
        self.integer()?.as_int().ok_or_else(unknown)
    }

    pub fn dtype(&self) -> Result<DType> {
        let name = match self {
            Self::DType(dtype) => return Ok(*dtype),
            Self::Text(name) => name.trim_start_matches(['<', '=', '|']),
            Self::Named(path) => path.strip_prefix("builtins.").unwrap_or_default(),
            _ => "",
        };
        DType::named(name).ok_or_else(|| self.expected("a dtype that can be translated"))
    }

    /// Whether the two are known to be the same.
    pub fn is_same(&self, other: &Self) -> bool {
        let all = |a: &Rc<[Self]>, b: &Rc<[Self]>| {
            a.len() == b.len() && a.iter().zip(b.iter()).all(|(a, b)| a.is_same(b))
        };
        match (self, other) {
            (Self::Unbound, Self::Unbound)
            | (Self::None, Self::None)
            | (Self::Ellipsis, Self::Ellipsis)
            | (Self::Broken(_), Self::Broken(_)) => true,
            (Self::Text(a), Self::Text(b)) | (Self::Named(a), Self::Named(b)) => a == b,
            (Self::Scalar(a), Self::Scalar(b)) => a.is_same(b),
            (Self::Array(a), Self::Array(b))
            | (Self::Rows { rows: a, .. }, Self::Rows { rows: b, .. }) => a == b,
            (Self::Tuple(a), Self::Tuple(b))
            | (Self::Zip(a), Self::Zip(b))
            | (Self::Product(a), Self::Product(b)) => all(a, b),
            (Self::List(a), Self::List(b)) => Rc::ptr_eq(a, b),
            (Self::Dict(a), Self::Dict(b)) => Rc::ptr_eq(a, b),
            (Self::Function(a), Self::Function(b)) => Rc::ptr_eq(a, b),
            (Self::Method(a), Self::Method(b)) => Rc::ptr_eq(a, b),
            (Self::Slice(a), Self::Slice(b)) => all(a, b),
            (Self::Range(a), Self::Range(b)) => a == b,
            (Self::DType(a), Self::DType(b)) => a == b,
            _ => false,
        }
    }

    /// Visits it and all that it holds, until `visit` says no. Gives whether it never did.
    pub fn all(&self, visit: &mut impl FnMut(&Self) -> bool) -> bool {
        visit(self)
            && match self {
                Self::Tuple(items)
                | Self::Zip(items)
                | Self::Product(items)
                | Self::Slice(items) => items.iter().all(|it| it.all(visit)),
                Self::List(list) => list.items.borrow().iter().all(|it| it.all(visit)),
                Self::Dict(entries) => entries.iter().all(|it| it.0.all(visit) && it.1.all(visit)),
                Self::Method(method) => method.0.all(visit) && method.1.all(visit),
                _ => true,
            }
    }

    /// Refuses one that is too large to go over, as a list that holds itself is.
    pub fn bounded(self) -> Result<Self> {
        let mut count = 0;
        let mut is_within = |_: &Self| {
            count += 1;
            count <= limits::LIST
        };
        match self.all(&mut is_within) {
            true => Ok(self),
            false => Err(Error::new(format!(
                "a tuple or a list has at most {} entries in all",
                limits::LIST
            ))),
        }
    }

    /// With each expression in it changed. `None` for what cannot be made again.
    pub fn rewritten(&self, change: &impl Fn(&Expr) -> Expr) -> Option<Self> {
        let each = |all: &[Expr]| Vec::from_iter(all.iter().map(change));
        Some(match self {
            Self::Scalar(scalar) => Self::Scalar(Scalar {
                parts: each(&scalar.parts),
                ..*scalar
            }),
            Self::Array(array) => Self::Array(Array {
                shape: each(&array.shape),
                at: each(&array.at),
                ..*array
            }),
            Self::Tuple(items) => Self::Tuple(
                items
                    .iter()
                    .map(|it| it.rewritten(change))
                    .collect::<Option<_>>()?,
            ),
            Self::Unbound
            | Self::Broken(_)
            | Self::None
            | Self::Ellipsis
            | Self::Text(_)
            | Self::Named(_)
            | Self::DType(_) => self.clone(),
            _ => return None,
        })
    }
}
