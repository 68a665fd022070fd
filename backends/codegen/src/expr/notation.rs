//! Expressions as text for people, in no target's language.

use itertools::Itertools;
use spaces::program::{BinaryOp, Source};

use super::{Dag, Id, Node, Var};

/// What the things in some expressions are called.
pub struct Notation<'a> {
    pub dag: &'a Dag,
    /// By number.
    pub counters: &'a [String],
    pub buffer: &'a dyn Fn(Source) -> String,
    /// A name that stands for a whole node, if it has one.
    pub name: &'a dyn Fn(Id) -> Option<String>,
}

impl Notation<'_> {
    pub fn of(&self, id: Id) -> String {
        (self.name)(id).unwrap_or_else(|| self.definition(id))
    }

    /// The node itself, even if it has a name.
    pub fn definition(&self, id: Id) -> String {
        let (dag, node) = (self.dag, self.dag.node(id));
        let operands = Vec::from_iter(node.operands().into_iter().map(|id| self.of(id)));
        let word = |op: &dyn std::fmt::Debug| format!("{op:?}").to_lowercase();
        let call = |name: String| format!("{name}({})", operands.join(", "));
        match node {
            Node::Int(value) => value.to_string(),
            Node::Float(bits) => format!("{:?}", f64::from_bits(*bits)),
            Node::Var(Var::Symbol(place)) => dag.symbols()[*place].0.to_string(),
            Node::Var(var) => format!("@{}", word(var)),
            Node::Counter { number, .. } => self.counters[*number].clone(),
            Node::Linear { terms, constant } => {
                let terms = terms
                    .iter()
                    .zip(&operands)
                    .map(|(term, text)| match term.1 {
                        1 => text.clone(),
                        -1 => format!("-{text}"),
                        factor => format!("{factor}*{text}"),
                    });
                let constant = (*constant != 0).then(|| constant.to_string());
                terms.chain(constant).join("+").replace("+-", "-")
            }
            Node::Read { source, .. } => {
                format!("{}[{}]", (self.buffer)(*source), operands.join(", "))
            }
            Node::Binary(op, ..) if let Some(sign) = sign(*op) => {
                format!("({})", operands.join(sign))
            }
            Node::Binary(op, ..) => call(word(op)),
            Node::Unary(op, _) => call(word(op)),
            Node::Cast(element, _) => call(word(element)),
            Node::Edge {
                rule,
                extent,
                actual: None,
                ..
            } => format!("{}({}, {extent})", word(rule), operands[0]),
            Node::Edge { rule, .. } => call(word(rule)),
            Node::Select { .. } => call("select".into()),
            Node::Shifted { by, .. } => format!("shifted({}, {by})", operands[0]),
            Node::Reduce {
                reducer, counter, ..
            } => {
                let (_, start, end) = dag.counter_parts(*counter);
                let (start, end) = (self.of(start), self.of(end));
                format!(
                    "{}({} for {} in {start}..{end})",
                    word(reducer),
                    operands[1],
                    operands[0]
                )
            }
        }
    }
}

fn sign(op: BinaryOp) -> Option<&'static str> {
    use BinaryOp::*;
    Some(match op {
        Add => " + ",
        Sub => " - ",
        Mul => " * ",
        Div => " / ",
        Lt => " < ",
        Le => " <= ",
        Gt => " > ",
        Ge => " >= ",
        Eq => " == ",
        Ne => " != ",
        And => " and ",
        Or => " or ",
        _ => return None,
    })
}
