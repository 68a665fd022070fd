//! The valid settings of a group of knobs, as a decision diagram.
//!
//! Each level binds one knob, and each path from the root to the end is one valid setting. Partial
//! settings that the remaining constraints cannot tell apart share a node, so a diagram is usually
//! far smaller than the set. Every node knows how many paths leave it, which gives counts and
//! uniform draws.

use std::ops::Range;

use foldhash::HashMap;
use rand::{Rng, RngExt};

use super::{Count, Point};
use crate::formula::{Formula, Number};
use crate::{Error, Knob, Value};

/// The node where every path ends.
const END: u32 = 0;

#[derive(Clone, Debug)]
pub struct Diagram {
    /// The knob that each level binds.
    order: Vec<usize>,
    /// The last is the root.
    nodes: Vec<Node>,
    /// A value's number and the node that it leads to, ascending by value within a node.
    edges: Vec<(u32, u32)>,
}

#[derive(Clone, Debug)]
struct Node {
    edges: Range<usize>,
    paths: Count,
}

/// Why there is no diagram.
pub enum Obstacle {
    /// No setting satisfies the constraints.
    Empty,
    /// The steps ran out.
    TooLarge,
    /// A constraint has no value at a setting that the others accept.
    Undefined(Error),
}

impl Diagram {
    fn new(order: Vec<usize>) -> Self {
        Self {
            order,
            nodes: vec![Node {
                edges: 0..0,
                paths: 1.into(),
            }],
            edges: Vec::new(),
        }
    }

    /// Binds the knobs of `order` in turn, trying at most `steps` values. Other knobs have one value.
    pub fn solve(
        knobs: &[Knob],
        order: Vec<usize>,
        constraints: &[&Formula],
        steps: usize,
    ) -> Result<Self, Obstacle> {
        let mut bound = vec![true; knobs.len()];
        order.iter().for_each(|knob| bound[*knob] = false);
        let mut waiting: Vec<_> = constraints
            .iter()
            .map(|formula| (*formula, formula.slots()))
            .collect();
        let mut levels = Vec::new();
        for depth in 0..=order.len() {
            let due = waiting
                .extract_if(.., |(_, slots)| slots.iter().all(|slot| bound[*slot]))
                .map(|due| due.0)
                .collect();
            let mut settled = Vec::new();
            waiting
                .iter()
                .for_each(|(formula, _)| formula.settled_parts(&bound, &mut settled));
            levels.push(Level {
                due,
                settled,
                known: HashMap::default(),
            });
            order.get(depth).inspect(|knob| bound[**knob] = true);
        }
        let values = knobs.iter().map(|knob| &knob.values[0]).collect();
        let mut solver = Solver {
            knobs,
            levels,
            values,
            point: vec![0; knobs.len()],
            key: Vec::new(),
            pending: Vec::new(),
            steps,
            diagram: Self::new(order),
        };
        solver.visit(0)?.ok_or(Obstacle::Empty)?;
        Ok(solver.diagram)
    }

    /// The diagram of exactly these points, which are sorted, distinct and not none.
    pub fn of_points(points: &[Point]) -> Self {
        let mut diagram = Self::new((0..points[0].len()).collect());
        diagram.add_points(points, 0);
        diagram
    }

    fn add_points(&mut self, points: &[Point], depth: usize) -> u32 {
        if depth == self.order.len() {
            return END;
        }
        let runs = points.chunk_by(|a, b| a[depth] == b[depth]);
        let edges: Vec<_> = runs
            .map(|run| (run[0][depth], self.add_points(run, depth + 1)))
            .collect();
        self.add_node(&edges)
    }

    fn add_node(&mut self, edges: &[(u32, u32)]) -> u32 {
        let paths = edges.iter().fold(0.into(), |paths, (_, next)| {
            paths + self.nodes[*next as usize].paths
        });
        self.nodes.push(Node {
            edges: self.edges.len()..self.edges.len() + edges.len(),
            paths,
        });
        self.edges.extend(edges);
        self.nodes.len() as u32 - 1
    }

    /// How many settings are valid.
    pub fn count(&self) -> Count {
        self.nodes[self.nodes.len() - 1].paths
    }

    pub fn contains(&self, point: &[u32]) -> bool {
        let follow = |node: usize, knob: &usize| {
            let edges = &self.edges[self.nodes[node].edges.clone()];
            Some(
                edges[edges
                    .binary_search_by_key(&point[*knob], |edge| edge.0)
                    .ok()?]
                .1 as usize,
            )
        };
        self.order
            .iter()
            .try_fold(self.nodes.len() - 1, follow)
            .is_some()
    }

    /// Sets this group's knobs to the setting of a given rank, which is below the count.
    pub fn unrank(&self, mut rank: u128, point: &mut [u32]) {
        self.descend(point, |paths, _| {
            match rank.checked_sub(paths.saturated()) {
                Some(rest) => {
                    rank = rest;
                    false
                }
                None => true,
            }
        });
    }

    /// Sets this group's knobs to a uniformly drawn setting.
    pub fn draw(&self, random: &mut impl Rng, point: &mut [u32]) {
        let mut left = 0.0;
        self.descend(point, |paths, of_node| {
            if let Some(all) = of_node {
                left = random.random::<f64>() * all.as_f64();
            }
            left -= paths.as_f64();
            left < 0.0
        });
    }

    /// Walks down, taking at each node the first edge that `takes` accepts, or else the last.
    /// `takes` gets the paths through an edge and, with a node's first edge, those through the node.
    fn descend(&self, point: &mut [u32], mut takes: impl FnMut(Count, Option<Count>) -> bool) {
        let mut node = &self.nodes[self.nodes.len() - 1];
        for knob in &self.order {
            let (edges, mut of_node) = (&self.edges[node.edges.clone()], Some(node.paths));
            let taken = edges
                .iter()
                .find(|(_, next)| takes(self.nodes[*next as usize].paths, of_node.take()));
            let (value, next) = taken.unwrap_or(&edges[edges.len() - 1]);
            (point[*knob], node) = (*value, &self.nodes[*next as usize]);
        }
    }
}

/// What is checked and remembered once a number of knobs are bound.
struct Level<'a> {
    /// The constraints whose last knob has just been bound.
    due: Vec<&'a Formula>,
    /// All that the later constraints see of the bound knobs.
    settled: Vec<&'a Formula>,
    /// The node for each value of `settled` met so far, if any path leaves it.
    known: HashMap<Box<[u64]>, Option<u32>>,
}

struct Solver<'a> {
    knobs: &'a [Knob],
    levels: Vec<Level<'a>>,
    values: Vec<&'a Value>,
    point: Point,
    /// The keys of the nodes being built, outermost first.
    key: Vec<u64>,
    /// The edges of the nodes being built, outermost first.
    pending: Vec<(u32, u32)>,
    steps: usize,
    diagram: Diagram,
}

impl Solver<'_> {
    /// The node for the setting of the first `depth` knobs.
    fn visit(&mut self, depth: usize) -> Result<Option<u32>, Obstacle> {
        let mut undefined = None;
        for constraint in &self.levels[depth].due {
            match constraint.holds(&self.values) {
                Ok(true) => {}
                Ok(false) => return Ok(None),
                Err(error) => undefined = Some((error, *constraint)),
            }
        }
        let node = if depth == self.diagram.order.len() {
            Some(END)
        } else {
            self.shared_node(depth)?
        };
        match undefined.filter(|_| node.is_some()) {
            Some((error, constraint)) => Err(Obstacle::Undefined(super::constraint::undefined(
                error,
                constraint,
                self.knobs,
                &self.values,
            ))),
            None => Ok(node),
        }
    }

    fn shared_node(&mut self, depth: usize) -> Result<Option<u32>, Obstacle> {
        let start = self.key.len();
        for part in &self.levels[depth].settled {
            match part.number(&self.values) {
                Some(Number::Int(n)) => self.key.extend([0, n.cast_unsigned()]),
                Some(Number::Float(x)) => self.key.extend([1, x.to_bits()]),
                None => self.key.extend(
                    [2].into_iter()
                        .chain(part.slots().iter().map(|slot| u64::from(self.point[*slot]))),
                ),
            }
        }
        let node = match self.levels[depth].known.get(&self.key[start..]) {
            Some(node) => *node,
            None => {
                let node = self.new_node(depth)?;
                self.levels[depth]
                    .known
                    .insert(self.key[start..].into(), node);
                node
            }
        };
        self.key.truncate(start);
        Ok(node)
    }

    fn new_node(&mut self, depth: usize) -> Result<Option<u32>, Obstacle> {
        let (knob, start) = (self.diagram.order[depth], self.pending.len());
        let values = &self.knobs[knob].values;
        let remembered = self.levels[depth].settled.len();
        self.steps = self
            .steps
            .checked_sub(values.len() + remembered)
            .ok_or(Obstacle::TooLarge)?;
        for (number, value) in (0..).zip(values) {
            (self.point[knob], self.values[knob]) = (number, value);
            if let Some(next) = self.visit(depth + 1)? {
                self.pending.push((number, next));
            }
        }
        let node =
            (self.pending.len() > start).then(|| self.diagram.add_node(&self.pending[start..]));
        self.pending.truncate(start);
        Ok(node)
    }
}
