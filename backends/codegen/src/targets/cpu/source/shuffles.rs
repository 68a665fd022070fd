//! Values carried from one vector to the next, so that neighbours along a row cost a shuffle and not a load.

use std::collections::{BTreeMap, HashSet};

use crate::expr::{Dag, Id, Node, Span, Var};
use crate::print::Printer;

/// A value that is computed once for each vector, and wanted at offsets from it.
struct Carried {
    value: Id,
    offsets: Span,
    /// The nodes that want it, with their offsets.
    users: Vec<(Id, i64)>,
    /// The variables for the vector before and the one at hand.
    previous: String,
    current: String,
}

/// The carried values of one loop.
pub struct Shuffles {
    carried: Vec<Carried>,
    lanes: i64,
}

impl Carried {
    fn looks_ahead(&self) -> bool {
        self.offsets.hi > 0
    }

    fn looks_back(&self) -> bool {
        self.offsets.lo < 0
    }
}

impl Shuffles {
    pub fn find(printer: &mut Printer, roots: &[Id], lanes: i64) -> Self {
        let unshifted = outside_shuffles(&printer.dag, roots);
        let mut users: BTreeMap<Id, Vec<(Id, i64)>> = BTreeMap::new();
        for id in printer.dag.reachable(roots) {
            if let Node::Shifted { value, by } = *printer.dag.node(id) {
                users.entry(value).or_default().push((id, by));
            }
        }
        let mut carried = Vec::new();
        for (value, mut users) in users {
            users.extend(unshifted.contains(&value).then_some((value, 0)));
            let offsets = users.iter().fold(Span::point(users[0].1), |span, user| {
                span.hull(Span::point(user.1))
            });
            carried.push(Carried {
                value,
                offsets,
                users,
                previous: printer.fresh("before"),
                current: printer.fresh("here"),
            });
        }
        Self { carried, lanes }
    }

    /// How many cells of the row must remain for the loop to read nothing that the row does not need.
    pub fn cells_needed(&self) -> i64 {
        let needed = |carried: &Carried| {
            self.lanes * (1 + i64::from(carried.looks_ahead())) - carried.offsets.hi
        };
        self.carried.iter().map(needed).max().unwrap_or(0)
    }

    /// Declares the carried variables, and fills the lanes that the first round uses.
    pub fn start(&self, printer: &mut Printer, variable: &str, loop_runs: &str) {
        if self.carried.is_empty() {
            return;
        }
        let mut starts = Vec::new();
        for carried in &self.carried {
            starts.extend(carried.looks_back().then_some((
                carried.value,
                &carried.previous,
                carried.offsets.lo,
            )));
            starts.extend(carried.looks_ahead().then_some((
                carried.value,
                &carried.current,
                carried.offsets.lo.max(0),
            )));
        }
        for (value, name, _) in &starts {
            let vector = printer.vector_of(printer.dag.ty(*value).element());
            printer.code.define(&vector, name, "{0}");
        }
        printer.code.open_loop(Var::Lanes, variable);
        let moved: Vec<Id> = starts
            .iter()
            .map(|(value, _, by)| printer.dag.moved(&[*value], Var::Lanes, *by)[0])
            .collect();
        for ((value, name, by), text) in starts.iter().zip(printer.values(&moved, true)) {
            printer.code.assign(name, &text);
            if by % self.lanes != 0 {
                let turned = printer.window(
                    printer.dag.ty(*value),
                    name,
                    name,
                    (-by).rem_euclid(self.lanes),
                );
                printer.code.assign(name, &turned);
            }
        }
        printer.code.close_under(&format!("if ({loop_runs})"));
    }

    /// At the top of the loop's body: computes each new vector and the shuffles. Gives the assignments that must end the body.
    pub fn advance(&self, printer: &mut Printer) -> Vec<(String, String)> {
        let ahead = |carried: &Carried| self.lanes * i64::from(carried.looks_ahead());
        let newest: Vec<Id> = self
            .carried
            .iter()
            .map(|carried| {
                printer
                    .dag
                    .moved(&[carried.value], Var::Lanes, ahead(carried))[0]
            })
            .collect();
        let mut rotation = Vec::new();
        for (carried, text) in self.carried.iter().zip(printer.values(&newest, true)) {
            let ty = printer.dag.ty(carried.value);
            let vector = printer.vector_of(ty.element());
            let newest = printer.declare(&vector, &text);
            let current = if carried.looks_ahead() {
                &carried.current
            } else {
                &newest
            };
            for (user, by) in &carried.users {
                let shuffled = match by {
                    0 => current.clone(),
                    1.. => printer.window(ty, current, &newest, *by),
                    _ => printer.window(ty, &carried.previous, current, self.lanes + by),
                };
                let name = if *by == 0 {
                    shuffled
                } else {
                    printer.declare(&vector, &shuffled)
                };
                printer.bind(*user, &name);
            }
            if carried.looks_back() {
                rotation.push((carried.previous.clone(), current.clone()));
            }
            if carried.looks_ahead() {
                rotation.push((current.clone(), newest.clone()));
            }
        }
        rotation
    }
}

/// The nodes that the roots use as they are.
fn outside_shuffles(dag: &Dag, roots: &[Id]) -> HashSet<Id> {
    let (mut pending, mut seen) = (roots.to_vec(), HashSet::new());
    while let Some(id) = pending.pop() {
        if seen.insert(id) && !matches!(dag.node(id), Node::Shifted { .. }) {
            pending.extend(dag.node(id).operands());
        }
    }
    seen
}
