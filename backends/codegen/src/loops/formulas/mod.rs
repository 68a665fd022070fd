//! Loops that are formulas: each statement can have loops of its own, and reads nothing that it has stored itself.
//!
//! A run of such loops becomes a formula program, and a loop around nothing else becomes its steps. Those then get
//! the fusion, time blocking and reduction tiling of any formula.

mod edges;
mod statement;

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use spaces::affine::{Symbol, System};
use spaces::program::loops::{self, Stmt};
use spaces::program::{Array, Expr, ExprKind, Program, Role, Source, Statement};

use super::LoopAnalysis;
use super::dependences::components;
use super::syntax::{self, Sum};
use statement::Instance;

/// With fewer accesses, or a smaller share of the program's, loops stay loops.
const LEAST_WORK: f64 = 3e4;
/// An array whose first axis is no longer, and always has a constant subscript, is so many arrays.
const MOST_PLANES: usize = 4;
const MOST_STATEMENTS: usize = 96;

/// A run of statements as a formula.
pub struct Lifted {
    /// The index of its first loop, and how many statements it stands for.
    pub first: Symbol,
    pub statements: usize,
    pub program: Program,
    /// How many steps to take, where that is given at run time.
    pub steps: Option<Expr>,
    /// For each of the formula's arrays.
    pub views: Vec<View>,
}

/// An array or a local, or one plane of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct View {
    pub source: Source,
    pub plane: Option<usize>,
}

/// The runs that lie inside no counted loop. Each is named after the program.
pub fn lift(analysis: &LoopAnalysis) -> Vec<Lifted> {
    let mut found = Vec::new();
    within(
        analysis,
        &analysis.program.function().body,
        true,
        &mut found,
    );
    for (number, lifted) in found.iter_mut().enumerate() {
        lifted.program.name = format!("{}_part{}", analysis.program.name, number + 1);
    }
    found
}

fn within(analysis: &LoopAnalysis, block: &[Stmt], is_outermost: bool, found: &mut Vec<Lifted>) {
    let mut first = 0;
    while first < block.len() {
        let Stmt::For { index, .. } = &block[first] else {
            block[first]
                .blocks()
                .into_iter()
                .for_each(|inner| within(analysis, inner, false, found));
            first += 1;
            continue;
        };
        let outside = |end: usize| {
            is_outermost
                .then(|| &syntax::touched(&block[..first]) | &syntax::touched(&block[end..]))
        };
        let attempt =
            |end: usize| Lifter::new(analysis, &block[first..end], None).finish(outside(end));
        let lifts = |statement: &&Stmt| {
            Lifter::new(analysis, std::slice::from_ref(statement), None).is_sound
        };
        let end = first + block[first..].iter().take_while(lifts).count();
        let end = first
            + block[first..end]
                .iter()
                .rposition(|last| matches!(last, Stmt::For { .. }))
                .map_or(0, |last| last + 1);
        let (statements, formula) = match end - first {
            0 => (1, stepped(analysis, &block[first])),
            statements => (statements, attempt(end)),
        };
        found.extend(formula.map(|(program, views)| {
            Lifted {
                first: *index,
                statements,
                steps: given_rounds(analysis, &block[first])
                    .filter(|_| program.steps.is_some())
                    .map(|it| it.0.clone()),
                program,
                views,
            }
        }));
        first += statements;
    }
}

/// The end of a loop from 0 whose count is given at run time, and its usual value.
fn given_rounds<'a>(analysis: &LoopAnalysis, statement: &'a Stmt) -> Option<(&'a Expr, u64)> {
    match statement {
        Stmt::For {
            index, start, end, ..
        } if start.as_int() == Some(0) => Some((
            end,
            analysis.program.function().indices[*index].usual_rounds?,
        )),
        _ => None,
    }
}

fn stepped(analysis: &LoopAnalysis, statement: &Stmt) -> Option<(Program, Vec<View>)> {
    let Stmt::For {
        index,
        start,
        end,
        body,
    } = statement
    else {
        return None;
    };
    let usual = given_rounds(analysis, statement).map(|it| it.1 as i64);
    let [start, end] = [
        Sum::of(start).as_constant()?,
        usual.or(Sum::of(end).as_constant())?,
    ];
    let steps = Steps {
        index: *index,
        start,
        is_free: usual.is_some(),
        count: u64::try_from(end - start)
            .ok()
            .filter(|count| (1..1 << 29).contains(count))?,
    };
    Lifter::new(analysis, body, Some(steps)).finish(None)
}

/// The loop that becomes a formula's steps.
#[derive(Clone, Copy)]
struct Steps {
    index: Symbol,
    start: i64,
    count: u64,
    /// Whether a run may take any other number.
    is_free: bool,
}

/// Turns stores into statements. Until the end, each is a temporary, and what was there before it is a view's array.
struct Lifter<'a> {
    analysis: &'a LoopAnalysis,
    steps: Option<Steps>,
    /// The arrays that are taken apart into planes.
    planar: BTreeSet<Source>,
    views: Vec<View>,
    statements: Vec<Statement>,
    /// The statement that last assigned each.
    latest: BTreeMap<View, usize>,
    /// Accesses, in one step.
    work: f64,
    is_sound: bool,
}

impl<'a> Lifter<'a> {
    fn new(analysis: &'a LoopAnalysis, block: &[Stmt], steps: Option<Steps>) -> Self {
        let mut planar = syntax::touched(block);
        planar.retain(|source| {
            let is_short = matches!(analysis.program.declaration(*source).2, [planes, _, ..] if *planes <= MOST_PLANES);
            is_short && !matches!(source, Source::Table(_)) && !analysis.private.contains_key(source)
        });
        syntax::rewrite(&mut block.to_vec(), &mut |expr| {
            if let ExprKind::Read(source, at) = &expr.kind
                && planar.contains(source)
                && Sum::of(&at[0]).as_constant().is_none_or(|plane| {
                    !(0..analysis.program.declaration(*source).2[0] as i64).contains(&plane)
                })
            {
                planar.remove(source);
            }
            expr
        });
        let mut lifter = Self {
            analysis,
            steps,
            planar,
            views: Vec::new(),
            statements: Vec::new(),
            latest: BTreeMap::new(),
            work: 0.0,
            is_sound: false,
        };
        lifter.is_sound = block
            .iter()
            .all(|statement| lifter.statement(statement).is_some());
        lifter
    }

    fn statement(&mut self, statement: &Stmt) -> Option<()> {
        let Stmt::For { index, .. } = statement else {
            let instance = Instance {
                indices: &[],
                domain: System::default(),
                nest: None,
            };
            return self.straight(std::slice::from_ref(statement), &instance, &[]);
        };
        let nest = self.analysis.nest(*index)?;
        let orders = nest.dependences.iter().filter(|one| one.commutes.is_none());
        for part in components(
            (0..nest.atoms.len()).collect(),
            orders.clone().map(|one| (one.from, one.to)),
        ) {
            let [number] = part[..] else {
                return None;
            };
            let (atom, mut own) = (
                &nest.atoms[number],
                orders
                    .clone()
                    .filter(|one| one.from == number && one.to == number),
            );
            // A formula's reads all see the cells as they were before it.
            own.all(|one| one.is_anti && matches!(atom.body[..], [Stmt::Store(_)]))
                .then_some(())?;
            // Apart, sums that share their terms would each compute them again.
            let sums = nest
                .dependences
                .iter()
                .filter(|one| one.commutes.is_some() && (one.from, one.to) == (number, number));
            let updates = sums.map(|one| one.accesses[0]).unique().count();
            (updates < 2
                || !loops::written(&atom.body).iter().any(|local| {
                    self.analysis.private.contains_key(local)
                        && nest
                            .locals
                            .get(local)
                            .is_some_and(|it| it.indices.len() == atom.indices.len())
                }))
            .then_some(())?;
            let domain = System::default().and(
                atom.domain
                    .constraints
                    .iter()
                    .filter(|one| !nest.outer.constraints.contains(one))
                    .cloned(),
            );
            domain
                .symbols()
                .iter()
                .all(|symbol| atom.indices.contains(symbol))
                .then_some(())?;
            self.straight(
                &atom.body,
                &Instance {
                    indices: &atom.indices,
                    domain,
                    nest: Some(nest),
                },
                &[],
            )?;
            self.work += atom.work;
        }
        Some(())
    }

    /// `outside` has what the rest of the program uses, where a local that it does not use need not be stored.
    fn finish(mut self, outside: Option<BTreeSet<Source>>) -> Option<(Program, Vec<View>)> {
        let (given, steps) = (&self.analysis.program, self.steps.map(|steps| steps.count));
        let is_wanted = |view: &View| match view.source {
            source if self.analysis.private.contains_key(&source) => false,
            Source::Temporary(_) => {
                outside
                    .as_ref()
                    .is_none_or(|outside| outside.contains(&view.source))
                    || self.is_selected_sum(self.latest[view])
            }
            _ => true,
        };
        let results = Vec::from_iter(
            self.latest
                .iter()
                .filter(|(view, _)| is_wanted(view))
                .map(|(view, last)| (*view, *last)),
        );
        let cells: usize = results
            .iter()
            .map(|(view, _)| self.shape(*view).iter().product::<usize>())
            .sum();
        // A formula goes over every cell, however few it changes.
        if !self.is_sound
            || results.is_empty()
            || self.work * (steps.unwrap_or(1) as f64) < LEAST_WORK
            || cells as f64 > self.work
        {
            return None;
        }
        for (view, last) in &results {
            self.statements[*last].array = Some(self.array(*view));
        }
        let mut arrays = Vec::new();
        for (view, name) in self.views.iter().zip(distinct(
            self.views.iter().map(|view| self.name(*view)),
            &[],
        )) {
            let mut array = Array::input(name, given.declaration(view.source).1, self.shape(*view));
            if results.iter().any(|result| result.0 == *view) {
                array.role = if steps.is_some() {
                    Role::Field { levels: 1 }
                } else {
                    Role::Output
                };
            }
            arrays.push(array);
        }
        let statements = tidy(self.statements, &arrays);
        let mut program = Program {
            arrays,
            statements,
            steps,
            step_limit: steps.filter(|_| self.steps.is_some_and(|it| !it.is_free)),
            loops: None,
            ..given.clone()
        };
        edges::choose(&mut program);
        (program.statements.len() <= MOST_STATEMENTS).then_some((program, self.views))
    }

    /// Whether a statement has a reduction, and is read under a selection. As a temporary, it would be computed
    /// for every cell that the reader has, and not only for its own.
    fn is_selected_sum(&self, number: usize) -> bool {
        let mut is_selected = false;
        for statement in &self.statements[number + 1..] {
            statement.value.walk(&mut |part| {
                if let ExprKind::Select {
                    condition,
                    then,
                    otherwise,
                } = &part.kind
                    && !condition.reads_data()
                {
                    is_selected |= [then, otherwise]
                        .iter()
                        .any(|it| syntax::sources_of(it).contains(&Source::Temporary(number)));
                }
            });
        }
        is_selected && !self.statements[number].reductions.is_empty()
    }

    fn array(&mut self, view: View) -> usize {
        self.views
            .iter()
            .position(|known| *known == view)
            .unwrap_or_else(|| {
                self.views.push(view);
                self.views.len() - 1
            })
    }

    fn name(&self, view: View) -> String {
        let name = spaces::identifier(self.analysis.program.declaration(view.source).0);
        view.plane
            .map_or(name.clone(), |plane| format!("{name}{plane}"))
    }

    fn shape(&self, view: View) -> Vec<usize> {
        self.analysis.program.declaration(view.source).2[usize::from(view.plane.is_some())..]
            .to_vec()
    }
}

/// Numbers the names that are taken.
fn distinct(wishes: impl Iterator<Item = String>, taken: &[String]) -> Vec<String> {
    let mut names = [taken, &["t".to_owned()]].concat();
    for wish in wishes {
        let mut numbered = [wish.clone()]
            .into_iter()
            .chain((2..).map(|number| format!("{wish}_{number}")));
        names.extend(numbered.find(|name| !names.contains(name)));
    }
    names.split_off(taken.len() + 1)
}

/// Drops the temporaries that nothing reads, inlines the cheap ones that one read takes, and has reads name arrays by their ages.
fn tidy(mut statements: Vec<Statement>, arrays: &[Array]) -> Vec<Statement> {
    let mut reads = vec![0; statements.len()];
    for number in (0..statements.len()).rev() {
        if statements[number].array.is_some() || reads[number] > 0 {
            statements[number].value.walk(&mut |part| {
                if let ExprKind::Read(Source::Temporary(earlier), _) = part.kind {
                    reads[earlier] += 1;
                }
            });
        }
    }
    let (mut kept, mut places): (Vec<Statement>, Vec<Option<usize>>) = (Vec::new(), Vec::new());
    for number in 0..statements.len() {
        let value = syntax::rewritten(&statements[number].value, &mut |expr| {
            let kind = match expr.kind {
                ExprKind::Read(Source::Array { array, .. }, at) => ExprKind::Read(
                    Source::Array {
                        array,
                        age: usize::from(arrays[array].role != Role::Input),
                    },
                    at,
                ),
                ExprKind::Read(Source::Temporary(earlier), at) => {
                    match (statements[earlier].array, places[earlier]) {
                        (Some(array), _) => ExprKind::Read(Source::Array { array, age: 0 }, at),
                        (_, Some(place)) => ExprKind::Read(Source::Temporary(place), at),
                        _ => return statement::at_cell(&statements[earlier].value, &at),
                    }
                }
                kind => kind,
            };
            Expr { kind, ..expr }
        });
        statements[number].value = value;
        let own = &statements[number];
        // It sees the arrays as they stand here, so no array may be assigned before its reader.
        let reader = (number + 1..statements.len()).find(|later| {
            syntax::sources_of(&statements[*later].value).contains(&Source::Temporary(number))
        });
        let is_near = reader.is_some_and(|reader| {
            statements[number..reader]
                .iter()
                .all(|between| between.array.is_none())
        });
        let is_cheap =
            own.reductions.is_empty() && statement::size(&own.value) <= statement::LARGEST_INLINED;
        let is_kept = own.array.is_some()
            || reads[number] > 0
                && !(is_cheap && (!own.value.reads_data() || reads[number] == 1 && is_near));
        places.push(is_kept.then_some(kept.len()));
        kept.extend(is_kept.then(|| own.clone()));
    }
    let taken = Vec::from_iter(arrays.iter().map(|array| array.name.clone()));
    let mut names = distinct(
        kept.iter()
            .filter(|own| own.array.is_none())
            .map(|own| own.name.clone()),
        &taken,
    )
    .into_iter();
    for own in &mut kept {
        own.name = own.array.map_or_else(
            || names.next().unwrap_or_default(),
            |array| taken[array].clone(),
        );
    }
    kept
}
