//! Which axes follow one another, which of them must stay whole, and how far a step reads.

use std::collections::{BTreeMap, HashMap};

use spaces::program::{Boundary, Expr, ExprKind, Program, Role, Source, Statement, Var};

use super::Direction;
use super::offsets::{FARTHEST, Limits};
use crate::expr::Span;

/// Something that has axes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Holder {
    Array(usize),
    Statement(usize),
}

type Axis = (Holder, usize);

/// One read of an array or a temporary.
struct Read {
    statement: usize,
    source: Source,
    /// For each subscript that is one index plus a bounded amount: that index and amount.
    offsets: Vec<Option<(usize, Span)>>,
}

struct Analysis<'a> {
    program: &'a Program,
    reads: Vec<Read>,
    /// Axes in one class are cut together.
    classes: BTreeMap<Axis, usize>,
    /// Axes that must stay whole, and why.
    pinned: Vec<(Axis, String)>,
    has_reads_in_subscripts: bool,
}

/// The name of the largest assigned array, and a direction for each of its indices.
pub(super) fn directions(program: &Program) -> (&str, Vec<Direction>) {
    let mut analysis = Analysis::new(program);
    let cells = |statement: &Statement| {
        let array = &program.arrays[statement.array?];
        let is_recording = matches!(array.role, Role::Recording { .. });
        Some((!is_recording, array.shape.iter().product::<usize>()))
    };
    let statements = program.statements.iter().enumerate();
    let (main, statement) = statements
        .rev()
        .max_by_key(|(_, statement)| cells(statement))
        .expect("a program assigns an array");
    let indices = 0..statement.indices.len();
    for index in indices.clone() {
        analysis.adopt_strangers(main, index);
    }
    let directions = indices.map(|index| analysis.direction(main, index));
    (&statement.name, directions.collect())
}

impl<'a> Analysis<'a> {
    fn new(program: &'a Program) -> Self {
        let arrays = program.arrays.iter().enumerate();
        let arrays = arrays.map(|(place, array)| (Holder::Array(place), array.shape.len()));
        let statements = program.statements.iter().enumerate();
        let statements =
            statements.map(|(place, one)| (Holder::Statement(place), one.indices.len()));
        let axes = arrays
            .chain(statements)
            .flat_map(|(holder, rank)| (0..rank).map(move |axis| (holder, axis)));
        let mut analysis = Self {
            program,
            reads: Vec::new(),
            classes: axes.zip(0..).collect(),
            pinned: Vec::new(),
            has_reads_in_subscripts: false,
        };
        for (number, statement) in program.statements.iter().enumerate() {
            analysis.link_target(number, statement);
            analysis.visit(number, &statement.value, &mut Limits::new(program));
        }
        analysis
    }

    fn link_target(&mut self, number: usize, statement: &Statement) {
        let Some(array) = statement.array else { return };
        let declared = &self.program.arrays[array];
        let is_time = |axis| declared.role == Role::Recording { time_axis: axis };
        let axes = (0..declared.shape.len()).filter(|axis| !is_time(*axis));
        for (index, axis) in axes.enumerate() {
            self.join(
                (Holder::Statement(number), index),
                (Holder::Array(array), axis),
            );
        }
        for axis in (0..declared.shape.len()).filter(|axis| is_time(*axis)) {
            let why = format!("`{}` has its steps there", declared.name);
            self.pinned.push(((Holder::Array(array), axis), why));
        }
    }

    fn visit(&mut self, statement: usize, expr: &Expr, known: &mut Limits) {
        match &expr.kind {
            ExprKind::Read(source, subscripts) => {
                self.link_read(statement, *source, subscripts, known)
            }
            ExprKind::Reduce {
                variable,
                start,
                end,
                ..
            } => {
                let why = format!(
                    "it limits a reduction in `{}`",
                    self.program.statements[statement].name
                );
                [start, end]
                    .into_iter()
                    .for_each(|limit| self.pin_indices(statement, limit, &why));
                let limits = known.bounds(start).zip(known.bounds(end));
                let values =
                    limits.map(|(start, end)| Span::new(start.lo, (end.hi - 1).max(start.lo)));
                known.counters.insert(*variable, values);
            }
            _ => {}
        }
        for operand in expr.operands() {
            self.visit(statement, operand, known);
        }
    }

    fn link_read(&mut self, statement: usize, source: Source, subscripts: &[Expr], known: &Limits) {
        self.has_reads_in_subscripts |= subscripts.iter().any(Expr::reads_data);
        let Some(holder) = holder_of(source) else {
            return;
        };
        let is_input = matches!(holder, Holder::Array(array) if self.program.arrays[array].role == Role::Input);
        let offsets: Vec<_> = subscripts
            .iter()
            .map(|subscript| known.offset(subscript))
            .collect();
        for (axis, (offset, subscript)) in offsets.iter().zip(subscripts).enumerate() {
            if let Some((index, _)) = offset {
                self.join((Holder::Statement(statement), *index), (holder, axis));
                continue;
            }
            let why = format!(
                "`{}` does not read `{}` at a bounded offset from its own cell, in subscript {}",
                self.program.statements[statement].name,
                self.name(holder),
                axis + 1
            );
            // Every part can have all of an input, and find its own place in it.
            if !is_input {
                self.pin_indices(statement, subscript, &why);
            }
            self.pinned.push(((holder, axis), why));
        }
        self.reads.push(Read {
            statement,
            source,
            offsets,
        });
    }

    fn pin_indices(&mut self, statement: usize, expr: &Expr, why: &str) {
        for variable in expr.variables() {
            if let Var::Index(index) = variable {
                self.pinned
                    .push(((Holder::Statement(statement), index), why.to_owned()));
            }
        }
    }

    fn join(&mut self, kept: Axis, other: Axis) {
        let (kept, gone) = (self.classes[&kept], self.classes[&other]);
        let members = self.classes.values_mut().filter(|class| **class == gone);
        members.for_each(|class| *class = kept);
    }

    /// Arrays of the same shape that never meet the main one are cut alike all the same.
    fn adopt_strangers(&mut self, main: usize, index: usize) {
        let (program, axis) = (self.program, (Holder::Statement(main), index));
        let shape =
            |statement: &Statement| statement.array.map(|array| &program.arrays[array].shape);
        let main = &program.statements[main];
        for (number, statement) in program.statements.iter().enumerate() {
            if shape(statement) == shape(main) && statement.indices.len() == main.indices.len() {
                let before = self.classes.clone();
                self.join(axis, (Holder::Statement(number), index));
                let is_shared =
                    |other| other != index && self.classes[&(axis.0, other)] == self.classes[&axis];
                if self.obstacle(axis).is_some() || (0..main.indices.len()).any(is_shared) {
                    self.classes = before;
                }
            }
        }
    }

    fn members(&self, of: Axis) -> Vec<Axis> {
        let members = self
            .classes
            .iter()
            .filter(|(_, class)| **class == self.classes[&of]);
        members.map(|(axis, _)| *axis).collect()
    }

    fn extents(&self, of: Axis) -> Span {
        let extent = |(holder, axis): Axis| match holder {
            Holder::Array(array) => {
                Some(Span::point(self.program.arrays[array].shape[axis] as i64))
            }
            Holder::Statement(_) => None,
        };
        let extents = self.members(of).into_iter().filter_map(extent);
        extents
            .reduce(Span::hull)
            .expect("an array's index has its axis")
    }

    fn obstacle(&self, of: Axis) -> Option<String> {
        let members = self.members(of);
        if let Some((_, why)) = self.pinned.iter().find(|(axis, _)| members.contains(axis)) {
            return Some(why.clone());
        }
        if let Some(pair) = members.windows(2).find(|pair| pair[0].0 == pair[1].0) {
            return Some(format!(
                "two axes of `{}` would have to be cut as one",
                self.name(pair[0].0)
            ));
        }
        let wraps_unevenly = self.wraps(of) && self.extents(of).len() > 1;
        wraps_unevenly.then(|| "arrays of different lengths wrap around".to_owned())
    }

    fn wraps(&self, of: Axis) -> bool {
        self.members(of).into_iter().any(|(holder, axis)| {
            matches!(holder, Holder::Array(array) if self.program.arrays[array].boundary[axis] == Boundary::Periodic)
        })
    }

    /// A window that goes round has the true edge somewhere inside, where no other rule would act.
    fn clash_of_rules(&self, along: &Direction) -> Option<String> {
        let statements = self.program.statements.iter().zip(self.footprints(along));
        let mut reads = statements
            .filter(|(one, _)| along.wraps && one.array.is_some())
            .flat_map(|(_, footprint)| footprint);
        let ((array, _), _) = reads.find(|((array, _), offsets)| {
            *offsets != Span::point(0) && self.rule(along, *array) != Boundary::Periodic
        })?;
        Some(format!(
            "`{}` ends where other arrays wrap around",
            self.program.arrays[array].name
        ))
    }

    fn rule(&self, along: &Direction, array: usize) -> Boundary {
        along.axes[array].map_or(Boundary::Fixed, |axis| {
            self.program.arrays[array].boundary[axis]
        })
    }

    fn direction(&self, main: usize, index: usize) -> Direction {
        let direction =
            self.direction_unless(self.obstacle((Holder::Statement(main), index)), main, index);
        match self.clash_of_rules(&direction) {
            Some(clash) => self.direction_unless(Some(clash), main, index),
            None => direction,
        }
    }

    fn direction_unless(&self, obstacle: Option<String>, main: usize, index: usize) -> Direction {
        let (program, axis) = (self.program, (Holder::Statement(main), index));
        let members = if obstacle.is_none() {
            self.members(axis)
        } else {
            Vec::new()
        };
        let axis_of = |holder| {
            members
                .iter()
                .find(|axis| axis.0 == holder)
                .map(|axis| axis.1)
        };
        let mut direction = Direction {
            index: program.statements[main].indices[index].clone(),
            extent: self.extents(axis).lo,
            reach: 0,
            wraps: self.wraps(axis),
            axes: (0..program.arrays.len())
                .map(Holder::Array)
                .map(axis_of)
                .collect(),
            indices: (0..program.statements.len())
                .map(Holder::Statement)
                .map(axis_of)
                .collect(),
            obstacle,
        };
        direction.reach = self.reach(&direction);
        direction
    }

    /// Follows staleness through one step, on each side apart: a read to the left of what was read
    /// to the right costs one cell a side, not two.
    fn reach(&self, along: &Direction) -> i64 {
        let mut stale: HashMap<usize, Span> = HashMap::new();
        for (statement, footprint) in self.program.statements.iter().zip(self.footprints(along)) {
            if let Some(own) = statement.array {
                let spoilt = footprint.iter().map(|(&(array, age), offsets)| {
                    let before = stale.get(&array).filter(|_| age == 0);
                    let offsets = self.at_true_edges(along, own, array, *offsets);
                    before.map_or(offsets, |before| before.plus(offsets))
                });
                let spoilt = spoilt.fold(Span::point(0), Span::hull);
                stale.insert(own, spoilt);
            }
        }
        stale
            .values()
            .map(|span| span.magnitude())
            .max()
            .unwrap_or(0)
            .min(FARTHEST)
    }

    fn footprints(&self, along: &Direction) -> Vec<BTreeMap<(usize, usize), Span>> {
        let mut footprints = Vec::new();
        for statement in 0..self.program.statements.len() {
            footprints.push(self.footprint(along, statement, &footprints));
        }
        footprints
    }

    /// The offsets at which a statement reads each array and age, through any temporaries.
    fn footprint(
        &self,
        along: &Direction,
        statement: usize,
        earlier: &[BTreeMap<(usize, usize), Span>],
    ) -> BTreeMap<(usize, usize), Span> {
        let mut footprint: BTreeMap<(usize, usize), Span> = BTreeMap::new();
        for read in self.reads.iter().filter(|read| read.statement == statement) {
            let (axis, behind) = match read.source {
                Source::Array { array, age } => {
                    (along.axes[array], [((array, age), Span::point(0))].into())
                }
                Source::Temporary(number) => (along.indices[number], earlier[number].clone()),
                Source::Table(_) => continue,
            };
            let Some((_, offsets)) = axis.and_then(|axis| read.offsets[axis]) else {
                continue;
            };
            for (level, further) in behind {
                let offsets = offsets.plus(further);
                footprint
                    .entry(level)
                    .and_modify(|known| *known = known.hull(offsets))
                    .or_insert(offsets);
            }
        }
        footprint
    }

    /// Widens offsets by where the boundary rule may send them.
    fn at_true_edges(&self, along: &Direction, reader: usize, array: usize, offsets: Span) -> Span {
        let extent = |array: usize| {
            along.axes[array].map_or(0, |axis| self.program.arrays[array].shape[axis] as i64)
        };
        let overhang = (extent(reader) - extent(array)).max(0);
        let offsets = offsets.hull(Span::point(0));
        let rule = self.rule(along, array);
        match if self.has_reads_in_subscripts {
            rule.in_subscript()
        } else {
            rule
        } {
            Boundary::Clamp => offsets.hull(Span::point(-overhang)),
            Boundary::Mirror => Span::new(
                offsets.lo.min(-offsets.hi - 2 * overhang),
                offsets.magnitude(),
            ),
            Boundary::Fixed | Boundary::Zero | Boundary::Periodic => offsets,
        }
    }

    fn name(&self, holder: Holder) -> &str {
        match holder {
            Holder::Array(array) => &self.program.arrays[array].name,
            Holder::Statement(number) => &self.program.statements[number].name,
        }
    }
}

fn holder_of(source: Source) -> Option<Holder> {
    match source {
        Source::Array { array, .. } => Some(Holder::Array(array)),
        Source::Temporary(number) => Some(Holder::Statement(number)),
        Source::Table(_) => None,
    }
}
