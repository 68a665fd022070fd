//! The knobs of a loop program's nests, and where to start with them.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use spaces::affine::Symbol;
use spaces::program::loops::Stmt;
use spaces::{Config, Value};

use crate::catalogue::{Catalogue, Kind, ladder};
use crate::loops::lower::Vectors;
use crate::loops::nest::{Nest, rounds};
use crate::loops::schedule::{Band, Node, Policy, Sharing};
use crate::loops::{LoopAnalysis, syntax};

/// A nest with a smaller share of the program's work has no knobs.
const LEAST_SHARE: f64 = 0.01;
const UNROLLS: [i64; 6] = [1, 2, 3, 4, 6, 8];
const VECTORS: [(&str, Vectors); 3] = [
    ("contiguous", Vectors::Contiguous),
    ("all", Vectors::All),
    ("none", Vectors::None),
];
const AUTOMATIC: &str = "auto";
/// First guesses at a tile's length: along vectors, along independent rows that are far apart, and along the rest.
const ALONG_VECTORS: i64 = 512;
const ALONG_STRIDES: i64 = 8;
const ACROSS: i64 = 32;

/// The outermost loops at one place of the source, which share their knobs.
pub struct Tunable {
    pub label: String,
    pub roots: Vec<Symbol>,
    /// By the model, the best first.
    policies: Vec<(Policy, Survey)>,
    inner_names: Vec<String>,
    has_knobs: bool,
}

/// What a policy's schedules have to tune.
#[derive(Default, PartialEq)]
struct Survey {
    /// By a row's name: its length, a guess at the tiles', and the work in the band that the guess is for.
    tiles: BTreeMap<String, (i64, i64, f64)>,
    unrolls: BTreeMap<String, i64>,
    nodes: Vec<Node>,
    innermost: BTreeSet<String>,
    /// For the loops that could be vectors: whether they are contiguous.
    vectors: BTreeSet<bool>,
    work: f64,
    cost: f64,
}

/// A configuration's choices for some nests.
pub struct Choices {
    pub policy: Policy,
    pub tiles: BTreeMap<String, i64>,
    pub unrolls: BTreeMap<String, i64>,
    pub vectors: Vectors,
}

/// A variation on the model's choices.
#[derive(Clone, Copy)]
pub struct Guess {
    /// Of the policy, by the model.
    pub rank: usize,
    /// Of the tiles across vectors.
    pub scale: f64,
    pub vectors: Vectors,
}

impl Guess {
    pub const FIRST: Self = Self {
        rank: 0,
        scale: 1.0,
        vectors: Vectors::Contiguous,
    };
}

impl Choices {
    pub fn tile(&self, name: &str) -> i64 {
        self.tiles.get(name).copied().unwrap_or(ACROSS)
    }
}

pub fn tunables(analysis: &LoopAnalysis, threads: i64) -> Vec<Tunable> {
    let place = |root: &Symbol| &analysis.program.function().indices[*root].place;
    let mut groups: Vec<Vec<Symbol>> = Vec::new();
    for root in analysis.roots() {
        match groups
            .iter_mut()
            .find(|group| place(&group[0]) == place(&root))
        {
            Some(group) => group.push(root),
            None => groups.push(vec![root]),
        }
    }
    let numbered = groups.into_iter().enumerate();
    let mut all =
        Vec::from_iter(numbered.map(|(number, roots)| {
            Tunable::new(analysis, format!("n{}", number + 1), roots, threads)
        }));
    let total: f64 = all.iter().map(Tunable::work).sum();
    all.iter_mut()
        .for_each(|own| own.has_knobs = own.work() >= LEAST_SHARE * total);
    all
}

impl Tunable {
    fn new(analysis: &LoopAnalysis, label: String, roots: Vec<Symbol>, threads: i64) -> Self {
        let survey = |policy: &Policy| {
            let mut survey = Survey::default();
            roots
                .iter()
                .for_each(|root| survey.add(analysis, *root, policy, threads, 1.0));
            survey
        };
        let mut policies: Vec<(Policy, Survey)> = Vec::new();
        for (distributes, wavefronts) in itertools::iproduct!([false, true], [false, true]) {
            let policy = Policy {
                distributes,
                wavefronts,
                inner: None,
                has_threads: true,
            };
            let found = survey(&policy);
            policies.push((policy, found));
        }
        policies.sort_by(|a, b| a.1.cost.total_cmp(&b.1.cost));
        let best = &policies[0];
        let statements = roots
            .iter()
            .flat_map(|root| syntax::statements(std::slice::from_ref(analysis.statement(*root))));
        let names = statements.filter_map(|statement| match statement {
            Stmt::For { index, .. } => {
                Some(analysis.program.function().indices[*index].name.clone())
            }
            _ => None,
        });
        let changes = |name: &String| {
            survey(&Policy {
                inner: Some(name.clone()),
                ..best.0.clone()
            })
            .innermost
                != best.1.innermost
        };
        let inner_names = names
            .unique()
            .filter(|name| name != AUTOMATIC)
            .filter(changes)
            .collect();
        Self {
            label,
            roots,
            policies,
            inner_names,
            has_knobs: true,
        }
    }

    fn work(&self) -> f64 {
        self.policies[0].1.work
    }

    fn knob(&self, stem: &str) -> String {
        format!("{stem}_{}", self.label)
    }

    /// Whether a switch of the policy changes any schedule, with the `other` kept as it is.
    fn matters(&self, other: fn(&Policy) -> bool) -> bool {
        let mut pairs = self.policies.iter().array_combinations();
        pairs.any(|[a, b]| other(&a.0) == other(&b.0) && a.1.nodes != b.1.nodes)
    }

    pub fn add_knobs(&self, catalogue: &mut Catalogue) {
        if !self.has_knobs {
            return;
        }
        let switches = [
            ("distribute", self.matters(|it| it.wavefronts)),
            ("wavefront", self.matters(|it| it.distributes)),
        ];
        for (stem, _) in switches.into_iter().filter(|switch| switch.1) {
            catalogue.choice(self.knob(stem), &[false, true], &[false, true]);
        }
        if !self.inner_names.is_empty() {
            let names = Vec::from_iter(
                [AUTOMATIC]
                    .into_iter()
                    .chain(self.inner_names.iter().map(String::as_str)),
            );
            catalogue.choice(self.knob("inner"), &names, &names);
        }
        let has = |is_contiguous: bool| {
            self.policies
                .iter()
                .any(|own| own.1.vectors.contains(&is_contiguous))
        };
        if has(true) || has(false) {
            let is_offered =
                |own: &(&str, Vectors)| own.1 == Vectors::Contiguous || has(own.1 == Vectors::None);
            let offered = Vec::from_iter(VECTORS.into_iter().filter(is_offered).map(|own| own.0));
            catalogue.choice(self.knob("vectors"), &offered, &VECTORS.map(|own| own.0));
        }
        for (_, survey) in &self.policies {
            for (name, (length, guess, _)) in &survey.tiles {
                let lengths = ladder((guess / 32).max(2), (*length).min(guess * 32), true)
                    .into_iter()
                    .chain([*guess, *length]);
                let knob = catalogue.name(Kind::Tile, &self.label, name);
                catalogue.numbers(knob, lengths.collect(), 1, 1 << 28);
            }
            for name in survey.unrolls.keys() {
                let knob = catalogue.name(Kind::Unroll, &self.label, name);
                catalogue.numbers(knob, UNROLLS.into(), 1, 16);
            }
        }
    }

    /// How many of its policies differ, and take no more than so many times the best one's cycles by the model.
    pub fn variants(&self, within: f64) -> usize {
        let most = within * self.policies[0].1.cost;
        self.distinct()
            .iter()
            .filter(|own| own.1.cost <= most)
            .count()
    }

    fn distinct(&self) -> Vec<&(Policy, Survey)> {
        let is_new = |(place, own): &(usize, &(Policy, Survey))| {
            self.policies[..*place]
                .iter()
                .all(|earlier| earlier.1.nodes != own.1.nodes)
        };
        self.policies
            .iter()
            .enumerate()
            .filter(is_new)
            .map(|(_, own)| own)
            .collect()
    }

    /// Values for its knobs.
    pub fn wishes(
        &self,
        Guess {
            rank,
            scale,
            vectors,
        }: Guess,
    ) -> Vec<(String, Value)> {
        let distinct = self.distinct();
        let (policy, survey) = distinct.get(rank).unwrap_or(&distinct[0]);
        let mut wishes = vec![
            (self.knob("distribute"), policy.distributes.into()),
            (self.knob("wavefront"), policy.wavefronts.into()),
        ];
        wishes.extend(
            VECTORS
                .iter()
                .filter(|own| own.1 == vectors)
                .map(|own| (self.knob("vectors"), own.0.into())),
        );
        for survey in [survey]
            .into_iter()
            .chain(self.policies.iter().map(|own| &own.1))
        {
            let scaled = |guess: i64| {
                if guess > ACROSS {
                    guess
                } else {
                    (guess as f64 * scale) as i64
                }
            };
            wishes.extend(
                survey
                    .tiles
                    .iter()
                    .map(|(name, own)| (Kind::Tile.knob(&self.label, name), scaled(own.1).into())),
            );
            wishes.extend(
                survey
                    .unrolls
                    .iter()
                    .map(|(name, factor)| (Kind::Unroll.knob(&self.label, name), (*factor).into())),
            );
        }
        wishes
    }

    /// What has no knob is as the model would have it.
    pub fn read(&self, config: &Config) -> Choices {
        let (usual, survey) = &self.policies[0];
        let switch = |stem: &str, usual: bool| {
            config
                .get(&self.knob(stem))
                .map_or(usual, |value| *value == Value::Bool(true))
        };
        let surveys = || self.policies.iter().rev().map(|own| &own.1).chain([survey]);
        let number = |kind: Kind, name: &String, usual: i64| {
            (
                name.clone(),
                config.int(&kind.knob(&self.label, name)).unwrap_or(usual),
            )
        };
        Choices {
            policy: Policy {
                distributes: switch("distribute", usual.distributes),
                wavefronts: switch("wavefront", usual.wavefronts),
                inner: config
                    .text(&self.knob("inner"))
                    .filter(|name| *name != AUTOMATIC)
                    .map(String::from),
                has_threads: true,
            },
            vectors: VECTORS
                .iter()
                .find(|own| config.text(&self.knob("vectors")) == Some(own.0))
                .map_or(Guess::FIRST.vectors, |own| own.1),
            tiles: surveys()
                .flat_map(|own| &own.tiles)
                .map(|(name, own)| number(Kind::Tile, name, own.1))
                .collect(),
            unrolls: surveys()
                .flat_map(|own| &own.unrolls)
                .map(|(name, factor)| number(Kind::Unroll, name, *factor))
                .collect(),
        }
    }
}

/// The counted loops in some statements that lie inside no other there.
pub fn outermost(block: &[Stmt]) -> Vec<Symbol> {
    let within = |statement: &Stmt| match statement {
        Stmt::For { index, .. } => vec![*index],
        _ => statement
            .blocks()
            .into_iter()
            .flat_map(|inner| outermost(inner))
            .collect(),
    };
    block.iter().flat_map(within).collect()
}

impl Survey {
    /// `share` is 0 for a nest whose work has been counted with the one around it.
    fn add(
        &mut self,
        analysis: &LoopAnalysis,
        index: Symbol,
        policy: &Policy,
        threads: i64,
        share: f64,
    ) {
        let schedule = analysis.schedule(index, policy);
        let Some((nest, schedule)) = analysis.nest(index).zip(schedule.as_ref().as_ref()) else {
            let inner = analysis
                .statement(index)
                .blocks()
                .into_iter()
                .flat_map(|body| outermost(body));
            return inner.for_each(|inner| self.add(analysis, inner, policy, threads, share));
        };
        self.work += share * nest.atoms.iter().map(|atom| atom.work).sum::<f64>();
        self.cost += schedule.cost;
        self.nodes.extend(schedule.nodes.iter().cloned());
        for node in &schedule.nodes {
            node.walk(&mut |node| match node {
                Node::Band(band) => self.add_band(nest, band, threads),
                Node::Loop(own) if own.jams => {
                    let is_next_to_vectors =
                        matches!(&own.body[..], [Node::Loop(inner)] if inner.lanes.is_some());
                    self.unrolls
                        .entry(own.row.name.clone())
                        .or_insert(if is_next_to_vectors { 4 } else { 2 });
                }
                Node::Loop(own) => {
                    self.innermost.extend(
                        matches!(own.body[..], [Node::Atom(_), ..]).then(|| own.row.name.clone()),
                    );
                    self.vectors
                        .extend(own.lanes.as_ref().map(|_| own.is_contiguous));
                }
                Node::Atom(_) => {}
            });
        }
        for inner in nest.atoms.iter().flat_map(|atom| outermost(&atom.body)) {
            self.add(analysis, inner, policy, threads, 0.0);
        }
    }

    fn add_band(&mut self, nest: &Nest, band: &Band, threads: i64) {
        let atoms = Vec::from_iter(band.rows[0].values.keys().copied());
        let work = |atom: &usize| nest.atoms[*atom].work;
        let (heaviest, total) = (
            atoms.iter().max_by(|a, b| work(a).total_cmp(&work(b))),
            atoms.iter().map(work).sum::<f64>(),
        );
        let (mut innermost, mut depth) = (None, 0);
        for node in &band.body {
            node.walk(&mut |node| {
                if let Node::Loop(own) = node
                    && heaviest.is_some_and(|atom| own.row.values.contains_key(atom))
                {
                    (innermost, depth) = (Some(own), depth + 1);
                }
            });
        }
        for (place, row) in band.rows.iter().enumerate() {
            let lengths = row
                .values
                .iter()
                .map(|(atom, value)| rounds(&nest.atoms[*atom].domain, value));
            let length = lengths.fold(1.0, f64::max).min(f64::from(1 << 28)) as i64;
            let guess = match innermost.filter(|own| own.row.name == row.name) {
                Some(_) if depth == 1 => (length / (8 * threads)).min(32 * ALONG_VECTORS),
                Some(own) if own.is_contiguous && band.rows.len() < 3 => 4 * ALONG_VECTORS,
                Some(own) if own.is_contiguous => ALONG_VECTORS,
                Some(_) if band.rows.len() == 1 => ALONG_STRIDES,
                _ if place > 0
                    && matches!(band.sharing, Sharing::Wavefront(_))
                    && innermost.is_some_and(|own| !own.is_contiguous) =>
                {
                    4 * ACROSS
                }
                _ => ACROSS,
            };
            let most = match (&band.sharing, place) {
                (Sharing::Along(_), 0) => (length + threads - 1) / threads,
                (Sharing::Wavefront(_), 0 | 1) => length / (4 * threads),
                _ => length,
            };
            let known = self
                .tiles
                .entry(row.name.clone())
                .or_insert((length, 0, -1.0));
            known.0 = known.0.max(length);
            if total > known.2 {
                (known.1, known.2) = (guess.min(most).max(1), total);
            }
        }
    }
}
