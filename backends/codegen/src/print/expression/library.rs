//! The maths functions that glibc has for whole vectors.

use minijinja::{Value, context};
use spaces::program::{BinaryOp, Element, UnaryOp};

use super::Node;
use super::text::{helper, vector_type};

/// One function at one width.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct VectorCall {
    name: String,
    operands: usize,
    /// The release of glibc 2 that brought it.
    since: u32,
    element: Element,
    lanes: i64,
}

impl VectorCall {
    pub(super) fn of(node: &Node, element: Element, lanes: i64) -> Option<Self> {
        use UnaryOp::*;
        let (name, since) = match node {
            Node::Unary(op @ (Exp | Log | Sin | Cos), _) => (format!("{op:?}"), 22),
            Node::Unary(op, _) if op.approximated().is_some() => (format!("{op:?}"), 35),
            Node::Binary(op @ BinaryOp::Pow, ..) => (format!("{op:?}"), 22),
            Node::Binary(op @ BinaryOp::Atan2, ..) => (format!("{op:?}"), 35),
            _ => return None,
        };
        (element.is_float() && lanes * element.bytes() as i64 >= 16).then(|| Self {
            name: name.to_lowercase(),
            operands: node.operands().len(),
            since,
            element,
            lanes,
        })
    }

    /// What the code calls.
    pub(super) fn function(&self) -> String {
        self.for_type(&vector_type(self.element, self.lanes))
    }

    /// For a template that defines that function: by the library's, or lane by lane where there is none.
    pub fn description(&self) -> Value {
        let Self {
            name,
            operands,
            since,
            element,
            lanes,
        } = self;
        let (vector, function) = (vector_type(*element, *lanes), self.function());
        let bytes = lanes * element.bytes() as i64;
        let instructions = match bytes {
            16 => 'b',
            32 => 'd',
            _ => 'e',
        };
        let suffix = if *element == Element::F32 { "f" } else { "" };
        let symbol = format!(
            "_ZGV{instructions}N{lanes}{}_{name}{suffix}",
            "v".repeat(*operands)
        );
        let scalar = self.for_type(element.name());
        context! { bytes, since => *since, operands => *operands, lanes => *lanes, vector, function, symbol, scalar }
    }

    fn for_type(&self, type_name: &str) -> String {
        helper(format_args!("{}", self.name), type_name)
    }
}
