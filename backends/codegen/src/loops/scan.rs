//! From a schedule and tile sizes to loops with affine limits, which visit each instance once.

use std::collections::{BTreeMap, BTreeSet};

use spaces::affine::{Affine, Operator, Symbol, System};
use spaces::program::Source;

use super::nest::Nest;
use super::schedule::{Band, Carries, Loop, Node, Row, Sharing};

/// A schedule as statements. Their symbols are the nest's parameters, the indices around it, and the loops' variables.
#[derive(Clone, Debug)]
pub enum Step {
    Loop(Scan),
    /// The first steps where each test is at least 0, and the others elsewhere.
    If(Vec<Affine>, Vec<Step>, Vec<Step>),
    /// Allocates a private local for some steps.
    Local(Source, Vec<Axis>, Vec<Step>),
    /// An atom, with the value of each of its indices.
    Atom(usize, Vec<(Symbol, Affine)>),
}

#[derive(Clone, Debug)]
pub struct Scan {
    pub variable: Symbol,
    pub name: String,
    /// From below and from above. It runs as far as the furthest of some sets of constraints allows.
    pub limits: [Vec<Vec<Affine>>; 2],
    pub role: Role,
    pub body: Vec<Step>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Role {
    Ordered,
    /// Its rounds need nothing of each other.
    Independent,
    /// See [`Loop::jams`].
    Jammed,
    /// See [`Loop::lanes`] and [`Loop::is_contiguous`].
    Vector {
        totals: BTreeMap<Source, Operator>,
        is_contiguous: bool,
    },
    /// Threads share its rounds, each with its own copy of some arrays.
    Shared {
        copied: BTreeMap<Source, Operator>,
        is_even: bool,
    },
}

/// An axis that a private local gains.
#[derive(Clone, Debug)]
pub struct Axis {
    pub index: Symbol,
    /// The index's value at the first cell.
    pub origin: Affine,
    pub length: i64,
    /// Whether the innermost loop runs along it.
    pub is_innermost: bool,
}

/// What is known of an atom inside some loops.
#[derive(Clone)]
struct Instances {
    /// In the loops' variables, and the indices that those leave open.
    domain: System,
    /// Of each index, in the same terms.
    values: Vec<(Symbol, Affine)>,
}

/// The atoms inside some loops.
#[derive(Clone)]
struct Scope {
    atoms: BTreeMap<usize, Instances>,
    /// What the loops and tests around ensure.
    known: System,
    /// The private locals that are still to be allocated, with the axes that they would get here.
    locals: BTreeMap<Source, Vec<Axis>>,
}

struct Scanner<'a> {
    nest: &'a Nest,
    tile: &'a dyn Fn(&str) -> i64,
    next_symbol: Symbol,
}

/// `tile` gives the tiles' length along the rows of a name.
pub fn scan(nest: &Nest, nodes: &[Node], tile: &dyn Fn(&str) -> i64) -> Vec<Step> {
    let instances = nest.atoms.iter().map(|atom| Instances {
        domain: atom.domain.clone(),
        values: atom
            .indices
            .iter()
            .map(|index| (*index, Affine::of(*index)))
            .collect(),
    });
    let locals = nest.locals.iter().map(|(source, local)| {
        // One with no known range has been kept private until a loop fixes it.
        let axes = local.indices.iter().map(|(index, range)| {
            let [least, most] = range.unwrap_or_default();
            Axis {
                index: *index,
                origin: least.into(),
                length: most - least + 1,
                is_innermost: false,
            }
        });
        (*source, axes.collect())
    });
    let scope = Scope {
        atoms: instances.enumerate().collect(),
        known: nest.outer.clone(),
        locals: locals.collect(),
    };
    Scanner {
        nest,
        tile,
        next_symbol: nest.next_symbol,
    }
    .sequence(nodes, scope)
}

impl Instances {
    fn at(&self, value: &Affine) -> Affine {
        let known = |symbol| self.values.iter().find(|own| own.0 == symbol);
        let terms = value.terms().iter().map(|(symbol, factor)| {
            known(*symbol).map_or(Affine::of(*symbol), |own| own.1.clone()) * *factor
        });
        terms.fold(value.constant.into(), |sum: Affine, term| sum + term)
    }

    fn is_index(&self, symbol: Symbol) -> bool {
        self.values.iter().any(|own| own.0 == symbol)
    }

    /// Says that a function of its indices is a loop's variable.
    fn fix(&mut self, value: &Affine, variable: Symbol) {
        let zero = self.at(value) - Affine::of(variable);
        let mut open = self.values.iter().rev();
        match open.find_map(|(index, _)| Some((*index, zero.solved_for(*index)?))) {
            Some((index, solution)) => {
                self.domain = self.domain.map(|one| one.substituted(index, &solution));
                self.values
                    .iter_mut()
                    .for_each(|own| own.1 = own.1.substituted(index, &solution));
            }
            None => self.domain.require_zero(zero),
        }
    }
}

impl Scanner<'_> {
    fn fresh(&mut self) -> Symbol {
        self.next_symbol += 1;
        self.next_symbol - 1
    }

    fn sequence(&mut self, nodes: &[Node], mut scope: Scope) -> Vec<Step> {
        let nest = self.nest;
        let stays_private = |node: &Node, source: &Source| {
            let local = &nest.locals[source];
            match node {
                Node::Atom(atom) => local.users == [*atom],
                Node::Loop(own) => local.is_private_along(&own.row),
                Node::Band(band) => band.rows.iter().all(|row| local.is_private_along(row)),
            }
        };
        let present = BTreeSet::from_iter(nodes.iter().flat_map(Node::atoms));
        scope.locals.retain(|source, _| {
            nest.locals[source]
                .users
                .iter()
                .any(|user| present.contains(user))
        });
        let here = Vec::from_iter(scope.locals.extract_if(.., |source, _| {
            !nodes.iter().any(|node| stays_private(node, source))
        }));
        let mut steps = Vec::new();
        for node in nodes {
            let (mut inner, atoms) = (scope.clone(), node.atoms());
            inner.atoms.retain(|atom, _| atoms.contains(atom));
            inner.locals.retain(|source, _| stays_private(node, source));
            steps.extend(match node {
                Node::Atom(atom) => Self::atom(*atom, inner),
                Node::Loop(own) => self.counted(own, inner),
                Node::Band(band) => self.band(band, inner),
            });
        }
        here.into_iter().fold(steps, |steps, (source, mut axes)| {
            let user = nest.locals[&source]
                .users
                .iter()
                .max_by(|a, b| nest.atoms[**a].work.total_cmp(&nest.atoms[**b].work));
            let mut innermost = None;
            for node in nodes {
                node.walk(&mut |inner| {
                    if let Node::Loop(Loop { row, .. }) = inner {
                        innermost = user.and_then(|user| row.values.get(user)).or(innermost);
                    }
                });
            }
            axes.iter_mut().for_each(|axis| {
                axis.is_innermost = innermost.is_some_and(|value| value.has(axis.index))
            });
            vec![Step::Local(source, axes, steps)]
        })
    }

    fn atom(number: usize, scope: Scope) -> Vec<Step> {
        let Instances { domain, values } = &scope.atoms[&number];
        let steps = vec![Step::Atom(number, values.clone())];
        let steps = scope.locals.into_keys().fold(steps, |steps, source| {
            vec![Step::Local(source, Vec::new(), steps)]
        });
        match domain.intersection(&scope.known).is_empty() {
            true => Vec::new(),
            false => guarded(domain.beyond(&scope.known).constraints, steps),
        }
    }

    fn counted(&mut self, own: &Loop, mut scope: Scope) -> Vec<Step> {
        let variable = self.fresh();
        for (atom, instances) in &mut scope.atoms {
            instances.fix(&own.row.values[atom], variable);
        }
        for (source, axes) in &mut scope.locals {
            let value = &own.row.values[&self.nest.locals[source].users[0]];
            if axes.iter().filter(|axis| value.has(axis.index)).count() == 1 {
                axes.retain(|axis| !value.has(axis.index));
            }
        }
        let role = match &own.lanes {
            Some(totals) => Role::Vector {
                totals: totals.clone(),
                is_contiguous: own.is_contiguous,
            },
            None if own.jams => Role::Jammed,
            None if own.carries.is_nothing() => Role::Independent,
            None => Role::Ordered,
        };
        debug_assert!(own.lanes.is_none() || own.carries != Carries::Order);
        self.along(variable, &own.row.name, role, &[], scope, |this, scope| {
            this.sequence(&own.body, scope)
        })
    }

    fn band(&mut self, band: &Band, mut scope: Scope) -> Vec<Step> {
        let variables = Vec::from_iter(band.rows.iter().map(|_| self.fresh()));
        let mut numbers = Vec::from_iter(variables.iter().copied().map(Affine::of));
        let mut loops = Vec::from_iter(
            band.rows
                .iter()
                .zip(&variables)
                .map(|(row, variable)| (*variable, format!("{}_tile", row.name), Role::Ordered)),
        );
        match &band.sharing {
            Sharing::None => {}
            Sharing::Along(copied) => {
                loops[0].2 = Role::Shared {
                    copied: copied.clone(),
                    is_even: self.is_even(&band.rows[0]),
                }
            }
            Sharing::Wavefront(copied) => {
                numbers[1] = numbers[1].clone() - numbers[0].clone();
                loops.swap(0, 1);
                (loops[0].1, loops[1].2) = (
                    "wave".into(),
                    Role::Shared {
                        copied: copied.clone(),
                        is_even: false,
                    },
                );
            }
        }
        let mut corners = Vec::new();
        for (row, number) in band.rows.iter().zip(numbers) {
            // Tiles start where the row does, so that the first is whole.
            let starts = row
                .values
                .iter()
                .map(|(atom, value)| self.nest.atoms[*atom].domain.range(value)[0]);
            let length = (self.tile)(&row.name);
            let first = number * length
                + starts
                    .min()
                    .flatten()
                    .filter(|start| start.abs() < length)
                    .map_or(0, |start| start.min(0));
            for (atom, instances) in &mut scope.atoms {
                let place = instances.at(&row.values[atom]) - first.clone();
                instances.domain = instances.domain.and([-place.clone() + (length - 1), place]);
            }
            for (source, axes) in &mut scope.locals {
                let value = &row.values[&self.nest.locals[source].users[0]];
                for axis in axes
                    .iter_mut()
                    .filter(|axis| value.terms() == [(axis.index, 1)] && length < axis.length)
                {
                    (axis.origin, axis.length) = (first.clone() - value.constant, length);
                }
            }
            corners.push([first.clone(), first + (length - 1)]);
        }
        self.tiles(band, &loops, &corners, scope)
    }

    fn tiles(
        &mut self,
        band: &Band,
        loops: &[(Symbol, String, Role)],
        corners: &[[Affine; 2]],
        scope: Scope,
    ) -> Vec<Step> {
        if let [(variable, name, role), inner @ ..] = loops {
            let later = Vec::from_iter(inner.iter().map(|own| own.0));
            return self.along(
                *variable,
                name,
                role.clone(),
                &later,
                scope,
                |this, scope| this.tiles(band, inner, corners, scope),
            );
        }
        let mut steps = self.sequence(&band.body, scope.clone());
        for whole in &band.wholes {
            let at_corners = |test: &Affine| {
                let places = whole.corners.iter().flatten().zip(corners.iter().flatten());
                // The corners' symbols may be the loops' variables too, so all are replaced at once.
                let values = places
                    .map(|(symbol, value)| (*symbol, value.clone()))
                    .collect();
                Instances {
                    domain: System::default(),
                    values,
                }
                .at(test)
            };
            let (tests, mut inner) = (
                Vec::from_iter(whole.tests.iter().map(at_corners)),
                scope.clone(),
            );
            inner.known = scope.known.and(tests.iter().cloned());
            if !inner.known.is_empty() {
                steps = vec![Step::If(tests, self.sequence(&whole.body, inner), steps)];
            }
        }
        steps
    }

    /// Whether every round along a row has about as much to do.
    fn is_even(&self, row: &Row) -> bool {
        row.values.iter().all(|(atom, value)| {
            let atom = &self.nest.atoms[*atom];
            let is_slanted =
                |one: &Affine| value.symbols().any(|index| one.has(index)) && one.terms().len() > 1;
            !atom.domain.constraints.iter().any(is_slanted)
                && atom.accesses.iter().all(|access| access.context.is_exact)
        })
    }

    /// A loop over every value that a variable has for some instance. `later` are the variables of loops inside it.
    fn along(
        &mut self,
        variable: Symbol,
        name: &str,
        role: Role,
        later: &[Symbol],
        mut scope: Scope,
        body: impl FnOnce(&mut Self, Scope) -> Vec<Step>,
    ) -> Vec<Step> {
        let shadow = |own: &Instances| {
            own.domain
                .projected(|symbol| !own.is_index(symbol) && !later.contains(&symbol))
        };
        let mut shadows = Vec::from_iter(scope.atoms.values().map(shadow));
        shadows.retain(|shadow| !shadow.intersection(&scope.known).is_empty());
        let common = match &shadows[..] {
            [] => return Vec::new(),
            [only] => only.clone(),
            all => {
                let within =
                    Vec::from_iter(all.iter().map(|shadow| shadow.intersection(&scope.known)));
                let ends = within
                    .iter()
                    .flat_map(|shadow| shadow.projected(|symbol| symbol == variable).constraints);
                let candidates = BTreeSet::from_iter(
                    all.iter()
                        .flat_map(|shadow| shadow.constraints.iter().cloned())
                        .chain(ends),
                );
                System::default().and(
                    candidates
                        .into_iter()
                        .filter(|one| within.iter().all(|shadow| shadow.implies(one))),
                )
            }
        };
        let side = |system: &System, sign: i64| {
            Vec::from_iter(
                system
                    .constraints
                    .iter()
                    .filter(|one| one.coefficient(variable).signum() == sign)
                    .cloned(),
            )
        };
        let common = common.beyond(&scope.known);
        let limits = [1, -1].map(|sign| match side(&common, sign) {
            none if none.is_empty() => shadows.iter().map(|shadow| side(shadow, sign)).collect(),
            shared => vec![shared],
        });
        scope.known = scope.known.intersection(&common);
        let body = body(self, scope);
        guarded(
            side(&common, 0),
            vec![Step::Loop(Scan {
                variable,
                name: name.to_owned(),
                limits,
                role,
                body,
            })],
        )
    }
}

fn guarded(tests: Vec<Affine>, steps: Vec<Step>) -> Vec<Step> {
    match tests.is_empty() {
        true => steps,
        false => vec![Step::If(tests, steps, Vec::new())],
    }
}
