//! One spelling for each expression, whatever its spaces, comments and spare brackets.
//!
//! Stored results are named by these texts, so what they say of an existing form never changes.

use std::collections::BTreeSet;

use super::{Assignment, Comparison, Loop, Node, Syntax};
use crate::Value;
use crate::program::{BinaryOp, UnaryOp};

/// Spells expressions, and remembers the names in them.
#[derive(Default)]
pub struct Speller {
    pub names: BTreeSet<String>,
}

impl Speller {
    pub fn assignment(&mut self, assignment: &Assignment) -> String {
        let indices = Vec::from_iter(assignment.indices.iter().map(|index| index.text.as_str()));
        let value = self.node(&assignment.value);
        format!(
            "{}[{}] = {value}",
            assignment.target.text,
            indices.join(", ")
        )
    }

    pub fn node(&mut self, node: &Node) -> String {
        match &node.syntax {
            Syntax::Literal(value) => literal(value),
            Syntax::Name(name) => {
                self.names.insert(name.clone());
                name.clone()
            }
            Syntax::List(items) => format!("[{}]", self.list(items)),
            Syntax::Subscript(array, at) => format!("{}[{}]", self.node(array), self.list(at)),
            Syntax::Unary(UnaryOp::Not, operand) => format!("(not {})", self.node(operand)),
            Syntax::Unary(_, operand) => format!("(-{})", self.node(operand)),
            Syntax::Chain(first, rest) => {
                let mut text = "(".repeat(rest.len()) + &self.node(first);
                for (op, operand) in rest {
                    text += &format!(" {} {})", symbol(*op), self.node(operand));
                }
                text
            }
            Syntax::Compare(first, rest) => {
                let mut text = self.node(first);
                for (comparison, operand) in rest {
                    let symbol = match comparison {
                        Comparison::Order(op) => symbol(*op),
                        Comparison::In => "in",
                        Comparison::NotIn => "not in",
                    };
                    text += &format!(" {symbol} {}", self.node(operand));
                }
                format!("({text})")
            }
            Syntax::Conditional {
                condition,
                then,
                otherwise,
            } => {
                let [then, condition, otherwise] =
                    [then, condition, otherwise].map(|part| self.node(part));
                format!("({then} if {condition} else {otherwise})")
            }
            Syntax::Call(function, arguments) => {
                format!("{}({})", function.text, self.list(arguments))
            }
            Syntax::Comprehension(term, loops) => {
                let mut text = self.node(term);
                for Loop {
                    variable,
                    over,
                    filters,
                } in loops
                {
                    text += &format!(" for {} in {}", variable.text, self.node(over));
                    text.extend(
                        filters
                            .iter()
                            .map(|filter| format!(" if {}", self.node(filter))),
                    );
                }
                format!("[{text}]")
            }
        }
    }

    pub fn list(&mut self, nodes: &[Node]) -> String {
        Vec::from_iter(nodes.iter().map(|node| self.node(node))).join(", ")
    }
}

/// A float always has an exponent, which tells it from an integer.
pub fn literal(value: &Value) -> String {
    match value {
        Value::Bool(true) => "True".into(),
        Value::Bool(false) => "False".into(),
        Value::Int(n) => n.to_string(),
        Value::Float(x) => format!("{x:e}"),
        Value::Text(text) => serde_json::Value::from(text.as_str()).to_string(),
        Value::List(items) => format!("[{}]", Vec::from_iter(items.iter().map(literal)).join(", ")),
    }
}

fn symbol(op: BinaryOp) -> &'static str {
    use BinaryOp::*;
    match op {
        Add => "+",
        Sub => "-",
        Mul => "*",
        Div => "/",
        FloorDiv => "//",
        Mod => "%",
        Pow => "**",
        BitAnd => "&",
        BitOr => "|",
        BitXor => "^",
        Shl => "<<",
        Shr => ">>",
        Lt => "<",
        Le => "<=",
        Gt => ">",
        Ge => ">=",
        Eq => "==",
        Ne => "!=",
        And => "and",
        Or => "or",
        Atan2 | Min | Max => unreachable!("they are written as calls"),
    }
}
