//! Reassociates floating-point sums so that the cells of a register block share their partial sums.
//!
//! Terms are added in an order that depends only on where they read. Neighbouring cells then build
//! the same partial sums, and the graph keeps one copy of each.

use std::collections::{BTreeMap, HashMap, HashSet};

use spaces::program::{BinaryOp, Type, UnaryOp};

use super::{Dag, Id, Node, Span, Traversal, Var};

/// Added to values of order one, a larger constant keeps most of its bits in any order.
const LARGEST_GUARD: f64 = 1e-2;

/// What [`regroup`] may do.
#[derive(Clone, Copy, Debug)]
pub struct Regrouping {
    /// How many indices the cells have.
    pub rank: usize,
    /// Whether rounding may change: sums reordered, and division by a constant turned into a product.
    pub reassociate: bool,
    /// Values up to this far along the last axis come from shuffles. Zero for none.
    pub shuffle_reach: i64,
}

/// Equivalent roots that take fewer operations.
pub fn regroup(dag: &mut Dag, roots: &[Id], rules: Regrouping) -> Vec<Id> {
    run(dag, roots, rules, None)
}

/// The same, with every product that no other cell wants joining a running sum, in the order of `traversal`.
pub fn regroup_in_chains(
    dag: &mut Dag,
    roots: &[Id],
    rules: Regrouping,
    traversal: &Traversal,
) -> Vec<Id> {
    run(dag, roots, rules, Some(traversal))
}

fn run(dag: &mut Dag, roots: &[Id], rules: Regrouping, chains: Option<&Traversal>) -> Vec<Id> {
    let uses = dag.uses(roots);
    let mut pass = Regrouper {
        dag,
        rules,
        chains,
        lone_products: HashSet::new(),
        uses,
        done: HashMap::new(),
        windows: HashMap::new(),
    };
    roots
        .iter()
        .map(|root| pass.visit(*root, rules.shuffle_reach > 0))
        .collect()
}

#[derive(Clone, Copy)]
struct Term {
    weight: f64,
    value: Id,
}

/// Along each axis, the offsets from the cell at which an expression reads.
type Window = Vec<Option<Span>>;

struct Regrouper<'a> {
    dag: &'a mut Dag,
    rules: Regrouping,
    chains: Option<&'a Traversal>,
    /// Regrouped products that have one user, and so can fuse with its addition.
    lone_products: HashSet<Id>,
    uses: HashMap<Id, usize>,
    done: HashMap<(Id, bool), Id>,
    /// `None` where the indices are used for more than reading at offsets.
    windows: HashMap<Id, Option<Window>>,
}

impl Regrouper<'_> {
    fn visit(&mut self, id: Id, shuffle: bool) -> Id {
        if let Some(done) = self.done.get(&(id, shuffle)) {
            return *done;
        }
        let new = match self.dag.node(id).clone() {
            Node::Read { .. } => match self.shift_of(id).filter(|by| shuffle && *by != 0) {
                Some(by) => self.shuffled(id, by),
                None => id,
            },
            // A phase may be thousands of turns, and its last bit then shows in the result.
            Node::Unary(UnaryOp::Sin | UnaryOp::Cos | UnaryOp::Tan, _) => id,
            _ if self.is_sum(id) && !self.adds_a_guard(id) => {
                let mut terms = Vec::new();
                self.flatten(id, 1.0, true, &mut terms);
                self.sum(self.dag.ty(id), terms, shuffle)
            }
            node => {
                let operands: Vec<Id> = node
                    .operands()
                    .into_iter()
                    .map(|x| self.visit(x, shuffle))
                    .collect();
                self.dag.with_operands(id, &operands)
            }
        };
        let is_product = matches!(self.dag.node(new), Node::Binary(BinaryOp::Mul, ..));
        if is_product && self.chains.is_some() && self.uses.get(&id) == Some(&1) {
            self.lone_products.insert(new);
        }
        self.done.insert((id, shuffle), new);
        new
    }

    fn is_sum(&self, id: Id) -> bool {
        let additive = matches!(
            self.dag.node(id),
            Node::Binary(BinaryOp::Add | BinaryOp::Sub, ..)
        );
        self.rules.reassociate
            && self.dag.ty(id).is_float()
            && (additive || self.as_scaled(id).is_some())
    }

    /// Whether it adds what may be there to keep a divisor off zero, as in `(a - b) + 1e-20`. Added earlier, that would be lost.
    fn adds_a_guard(&self, id: Id) -> bool {
        let is_guard = |x: Id| match self.dag.node(x) {
            Node::Read { at, .. } => at.is_empty(),
            _ => self
                .dag
                .as_float(x)
                .is_some_and(|x| x.abs() <= LARGEST_GUARD),
        };
        matches!(*self.dag.node(id), Node::Binary(BinaryOp::Add | BinaryOp::Sub, a, b) if is_guard(a) || is_guard(b))
    }

    fn as_scaled(&self, id: Id) -> Option<Term> {
        let (weight, value) = match *self.dag.node(id) {
            Node::Unary(UnaryOp::Neg, x) => (-1.0, x),
            Node::Binary(BinaryOp::Div, x, divisor) => (1.0 / self.dag.as_float(divisor)?, x),
            Node::Binary(BinaryOp::Mul, a, b) => match self.dag.as_float(a) {
                Some(weight) => (weight, b),
                None => (self.dag.as_float(b)?, a),
            },
            _ => return None,
        };
        is_moderate(weight).then_some(Term { weight, value })
    }

    /// Opens up only what nothing else uses, and spreads a weight over a sum only where that is exact.
    fn flatten(&self, id: Id, weight: f64, outermost: bool, terms: &mut Vec<Term>) {
        let private = outermost || self.uses.get(&id).is_none_or(|uses| *uses == 1);
        let scaled = self
            .as_scaled(id)
            .filter(|term| is_moderate(term.weight * weight));
        match (self.dag.node(id), scaled) {
            (_, Some(term))
                if private || matches!(self.dag.node(term.value), Node::Read { .. }) =>
            {
                self.flatten(term.value, term.weight * weight, false, terms);
            }
            (&Node::Binary(op @ (BinaryOp::Add | BinaryOp::Sub), a, b), _)
                if private && is_power_of_two(weight) && !self.adds_a_guard(id) =>
            {
                self.flatten(a, weight, false, terms);
                self.flatten(
                    b,
                    if op == BinaryOp::Sub { -weight } else { weight },
                    false,
                    terms,
                );
            }
            _ => terms.push(Term { weight, value: id }),
        }
    }

    /// With shuffles, each column of terms is summed once, and then moved to the cells that want it.
    fn sum(&mut self, ty: Type, terms: Vec<Term>, shuffle: bool) -> Id {
        let mut columns: BTreeMap<Option<i64>, Vec<Term>> = BTreeMap::new();
        for term in terms {
            let column = if shuffle {
                self.shift_of(term.value)
            } else {
                None
            };
            columns.entry(column).or_default().push(term);
        }
        let spread = columns.keys().flatten().count() > 1;
        let mut ready = Vec::new();
        for (column, terms) in columns {
            let inside = shuffle && (column.is_none() || !spread);
            let visited: Vec<_> = terms
                .iter()
                .map(|term| {
                    (
                        self.place(term.value),
                        Term {
                            value: self.visit(term.value, inside),
                            ..*term
                        },
                    )
                })
                .collect();
            match column.filter(|_| spread) {
                Some(by) => {
                    let (place, term) = self.factored(ty, visited);
                    let value = if by == 0 {
                        term.value
                    } else {
                        self.shuffled(term.value, by)
                    };
                    ready.push((place, Term { value, ..term }));
                }
                None => ready.extend(visited),
            }
        }
        let (_, total) = self.factored(ty, ready);
        self.scaled(ty, total)
    }

    /// The terms as one, with a product for each distinct weight and none if they all share it.
    fn factored(&mut self, ty: Type, mut terms: Vec<(Vec<i64>, Term)>) -> (Vec<i64>, Term) {
        terms.sort_by(|a, b| a.0.cmp(&b.0));
        let place = terms[0].0.clone();
        let mut by_weight: Vec<Vec<(Vec<i64>, Term)>> = Vec::new();
        let stands_alone =
            |term: &Term| term.weight.abs() == 1.0 && self.lone_products.contains(&term.value);
        for term in terms {
            let is_alike = |other: &Term| {
                other.weight.abs() == term.1.weight.abs()
                    && !stands_alone(other)
                    && !stands_alone(&term.1)
            };
            match by_weight.iter_mut().find(|group| is_alike(&group[0].1)) {
                Some(group) => group.push(term),
                None => by_weight.push(vec![term]),
            }
        }
        // A group that needs no product goes first, so that every product can fuse with an addition.
        by_weight.sort_by_cached_key(|group| {
            let (place, first) = &group[0];
            (
                first.weight.abs() != 1.0 || stands_alone(first),
                self.chains.map(|traversal| traversal.key(place)),
            )
        });
        let groups: Vec<Term> = by_weight.iter().map(|group| self.tree(group)).collect();
        if let [only] = groups[..] {
            return (place, only);
        }
        let mut value = self.scaled(ty, groups[0]);
        for group in &groups[1..] {
            let product = self.scaled(
                ty,
                Term {
                    weight: group.weight.abs(),
                    ..*group
                },
            );
            let op = if group.weight < 0.0 {
                BinaryOp::Sub
            } else {
                BinaryOp::Add
            };
            value = self.dag.binary(op, value, product);
        }
        (place, Term { weight: 1.0, value })
    }

    /// Adds terms whose weights differ only in sign. Splitting at the roundest subscript gives
    /// overlapping windows the same subtrees.
    fn tree(&mut self, terms: &[(Vec<i64>, Term)]) -> Term {
        if let [(_, only)] = terms {
            return *only;
        }
        let roundness = |at: &usize| {
            let pairs = terms[at - 1].0.iter().zip(&terms[*at].0).enumerate();
            let first_change = pairs.into_iter().find(|(_, (a, b))| a != b);
            let distance = first_change.map(|(axis, (a, b))| (usize::MAX - axis, (a ^ b) as u64));
            (distance, std::cmp::Reverse(at.abs_diff(terms.len() / 2)))
        };
        let (left, right) = terms.split_at((1..terms.len()).max_by_key(roundness).unwrap_or(1));
        let (left, right) = (self.tree(left), self.tree(right));
        let op = if left.weight == right.weight {
            BinaryOp::Add
        } else {
            BinaryOp::Sub
        };
        Term {
            weight: left.weight,
            value: self.dag.binary(op, left.value, right.value),
        }
    }

    fn scaled(&mut self, ty: Type, term: Term) -> Id {
        if term.weight == -1.0 {
            return self.dag.unary(UnaryOp::Neg, term.value);
        }
        let weight = self.dag.float(ty, term.weight);
        self.dag.binary(BinaryOp::Mul, weight, term.value)
    }

    fn shuffled(&mut self, value: Id, by: i64) -> Id {
        let centred = self
            .dag
            .moved(&[value], Var::Index(self.rules.rank - 1), -by)[0];
        self.dag.shifted(centred, by)
    }

    /// How far along the last axis an expression is centred, if a shuffle could move it.
    fn shift_of(&mut self, id: Id) -> Option<i64> {
        let span = (*self.window(id)?.last()?)?;
        let twice = span.lo + span.hi;
        (twice % 2 == 0 && (twice / 2).abs() <= self.rules.shuffle_reach).then_some(twice / 2)
    }

    /// The centre of an expression's window.
    fn place(&mut self, id: Id) -> Vec<i64> {
        let window = self
            .window(id)
            .unwrap_or_else(|| vec![None; self.rules.rank]);
        window
            .iter()
            .map(|span| span.map_or(0, |span| (span.lo + span.hi).div_euclid(2)))
            .collect()
    }

    fn window(&mut self, id: Id) -> Option<Window> {
        if let Some(known) = self.windows.get(&id) {
            return known.clone();
        }
        let window = self.find_window(id);
        self.windows.insert(id, window.clone());
        window
    }

    fn find_window(&mut self, id: Id) -> Option<Window> {
        let mut window: Window = vec![None; self.rules.rank];
        let mut widen = |axis: usize, span: Span| {
            window[axis] = Some(window[axis].map_or(span, |old| old.hull(span)))
        };
        let last = Var::Index(self.rules.rank.checked_sub(1)?);
        match self.dag.node(id).clone() {
            Node::Read { at, .. } => {
                for subscript in at {
                    let (terms, offset) = self.dag.linear_parts(subscript);
                    match terms[..] {
                        [(x, 1)] if let Node::Var(Var::Index(axis)) = *self.dag.node(x) => {
                            widen(axis, Span::point(offset))
                        }
                        _ if self.dag.depends(subscript, last) => return None,
                        _ => {}
                    }
                }
            }
            Node::Var(var) if var == last => return None,
            node => {
                for operand in node.operands() {
                    let spans = self.window(operand)?.into_iter().enumerate();
                    spans.for_each(|(axis, span)| {
                        span.into_iter().for_each(|span| widen(axis, span))
                    });
                }
            }
        }
        Some(window)
    }
}

/// Far enough from overflow and underflow, in `f32` too, that moving it about changes only rounding.
fn is_moderate(weight: f64) -> bool {
    (1e-12..1e12).contains(&weight.abs())
}

fn is_power_of_two(weight: f64) -> bool {
    const MANTISSA: u64 = (1 << 52) - 1;
    weight.to_bits() & MANTISSA == 0
}
