//! The values of expressions, and the places of cells.
//!
//! Both sides of a choice are computed, as generated code may do, so every read has to be safe.

use spaces::arithmetic::{Number, binary, cast, cell_of, rounded, unary};
use spaces::program::{Boundary, Reducer, Source, Type};

use super::boxes::Limits;
use super::memory::Pointer;
use super::{Frame, Machine, Outcome, fault};
use crate::expr::algebra::combining;
use crate::expr::{Id, Node, Symbol, Var};
use crate::ir::{Along, Cells, Space, View};

/// What has been computed for the statement at hand. Each has the time at which it was set.
#[derive(Default)]
pub struct Values {
    clock: u64,
    started: u64,
    nodes: Vec<(u64, Number)>,
    /// Lanes and counters.
    vars: Vec<(Var, u64, i64)>,
}

impl Values {
    pub fn forget(&mut self) {
        self.clock += 1;
        self.started = self.clock;
        self.vars.clear();
    }

    pub fn set(&mut self, var: Var, value: i64) {
        self.clock += 1;
        self.vars.retain(|known| known.0 != var);
        self.vars.push((var, self.clock, value));
    }

    fn get(&self, var: Var) -> Outcome<i64> {
        let known = self.vars.iter().find(|known| known.0 == var);
        known.map_or_else(
            || fault(format!("{var:?} has no value")),
            |known| Ok(known.2),
        )
    }
}

impl Machine<'_> {
    /// One of a statement of its own.
    pub(super) fn integer(&mut self, frame: &Frame, id: Id) -> Outcome<i64> {
        self.values.forget();
        self.whole_number(frame, id)
    }

    pub(super) fn integers<'i>(
        &mut self,
        frame: &Frame,
        ids: impl IntoIterator<Item = &'i Id>,
    ) -> Outcome<Vec<i64>> {
        ids.into_iter().map(|id| self.integer(frame, *id)).collect()
    }

    pub(super) fn limits(&mut self, frame: &Frame, cells: &Cells) -> Outcome<Limits> {
        let mut limits = match cells {
            Cells::Area(area) => frame.areas[*area as usize].clone(),
            Cells::Between(limits) => self
                .integers(frame, limits.as_flattened())?
                .as_chunks()
                .0
                .to_vec(),
        };
        limits.resize(self.module.rank, [0, 1]);
        Ok(limits)
    }

    pub(super) fn whole_number(&mut self, frame: &Frame, id: Id) -> Outcome<i64> {
        match self.value(frame, id)? {
            Number::Int(value) => Ok(value),
            Number::Float(_) => fault("a float stands for an integer".into()),
        }
    }

    pub(super) fn value(&mut self, frame: &Frame, id: Id) -> Outcome<Number> {
        let (dag, values) = (&frame.function.dag, &mut self.values);
        if let Some(value) = dag.as_int(id) {
            return Ok(Number::Int(value));
        }
        values
            .nodes
            .resize(values.nodes.len().max(dag.len()), (0, Number::Int(0)));
        let (time, known) = values.nodes[id.number()];
        if time >= values.started
            && !values
                .vars
                .iter()
                .any(|var| var.1 > time && dag.depends(id, var.0))
        {
            return Ok(known);
        }
        let value = self.compute(frame, id)?;
        self.values.nodes[id.number()] = (self.values.clock, value);
        Ok(value)
    }

    fn compute(&mut self, frame: &Frame, id: Id) -> Outcome<Number> {
        let (dag, ty) = (&frame.function.dag, frame.function.dag.ty(id));
        Ok(match *dag.node(id) {
            Node::Int(value) => Number::Int(value),
            Node::Float(bits) => Number::Float(rounded(f64::from_bits(bits), ty)),
            Node::Var(Var::Symbol(place)) => Number::Int(self.symbol(frame, place)?),
            Node::Var(var) => Number::Int(self.values.get(var)?),
            Node::Counter { number, .. } => Number::Int(self.values.get(Var::Counter(number))?),
            Node::Linear {
                ref terms,
                mut constant,
            } => {
                for (term, factor) in terms {
                    constant = constant
                        .wrapping_add(self.whole_number(frame, *term)?.wrapping_mul(*factor));
                }
                cast(ty.element(), Number::Int(constant))
            }
            Node::Edge {
                rule,
                index,
                extent,
                actual,
            } => {
                let extent =
                    actual.map_or(Ok(extent), |actual| self.whole_number(frame, actual))?;
                let index = self.whole_number(frame, index)?;
                let found = |rule| cell_of(index, extent as usize, rule);
                Number::Int(found(rule).or(found(Boundary::Clamp)).unwrap_or(0) as i64)
            }
            Node::Read { source, ref at } => {
                let cell = self.place(frame, source, at, 1)?;
                cast(
                    ty.element(),
                    self.memory.load(
                        cell,
                        frame.function.buffers[&source].element,
                        frame.thread,
                    )?,
                )
            }
            Node::Unary(op, x) => unary(op, self.value(frame, x)?, ty),
            Node::Binary(op, a, b) => binary(op, self.value(frame, a)?, self.value(frame, b)?, ty),
            Node::Cast(element, x) => cast(ty.element(), cast(element, self.value(frame, x)?)),
            Node::Select {
                condition,
                then,
                otherwise,
            } => {
                let sides = [self.value(frame, otherwise)?, self.value(frame, then)?];
                sides[usize::from(self.whole_number(frame, condition)? != 0)]
            }
            Node::Reduce {
                reducer,
                counter,
                term,
            } => {
                let (number, start, end) = dag.counter_parts(counter);
                let (outer, mut total) =
                    (self.values.get(Var::Counter(number)), identity(reducer, ty));
                for place in self.whole_number(frame, start)?..self.whole_number(frame, end)? {
                    self.values.set(Var::Counter(number), place);
                    total = binary(combining(reducer), total, self.value(frame, term)?, ty);
                }
                outer
                    .into_iter()
                    .for_each(|place| self.values.set(Var::Counter(number), place));
                total
            }
            Node::Shifted { value, by } => {
                let here = self.values.get(Var::Lanes)?;
                self.values.set(Var::Lanes, here + by);
                let there = self.value(frame, value)?;
                self.values.set(Var::Lanes, here);
                there
            }
        })
    }

    /// It has to lie where the code was simplified for.
    fn symbol(&self, frame: &Frame, place: usize) -> Outcome<i64> {
        let (symbol, range) = &frame.function.dag.symbols()[place];
        let value = match symbol {
            Symbol::Named(name) => frame.get(name),
            Symbol::Start(area, axis) => Some(frame.areas[*area as usize][*axis][0]),
            Symbol::End(area, axis) => Some(frame.areas[*area as usize][*axis][1]),
            Symbol::Thread(axis) => Some(frame.thread[*axis]),
            _ => self.state.get(symbol).copied(),
        };
        match value {
            Some(value) if (range.lo..=range.hi).contains(&value) => Ok(value),
            Some(value) => fault(format!(
                "`{symbol}` is {value}, and was taken to be from {} to {}",
                range.lo, range.hi
            )),
            None => fault(format!("`{symbol}` has no value")),
        }
    }

    /// To a buffer's start.
    pub(super) fn pointer(&mut self, frame: &Frame, source: Source) -> Outcome<Pointer> {
        let buffer = &frame.function.buffers[&source];
        Ok(match buffer.space {
            _ if let Some(pointer) = frame.buffers.get(&source) => *pointer,
            Space::Main {
                device,
                ring,
                slot,
                offset,
            } => {
                let slot = self.whole_number(frame, slot)? as usize;
                self.memory.slot(device, ring, slot).plus(offset as usize)
            }
            Space::Constant(table) => self.memory.table(table),
            Space::Scratch(offset) => Pointer::scratch(self.whole_number(frame, offset)? as usize),
            _ => return fault(format!("`{}` is not allocated", buffer.name)),
        })
    }

    /// To the first of so many cells, which have to be aligned.
    pub(super) fn place(
        &mut self,
        frame: &Frame,
        source: Source,
        at: &[Id],
        cells: usize,
    ) -> Outcome<Pointer> {
        let at: Vec<i64> = at
            .iter()
            .map(|id| self.whole_number(frame, *id))
            .collect::<Outcome<_>>()?;
        self.place_of(frame, source, &at, cells as i64)
    }

    /// Of each cell of a box, in a view.
    pub(super) fn places(
        &mut self,
        frame: &Frame,
        View(source, axes): &View,
        cells: &[Vec<i64>],
    ) -> Outcome<Vec<Pointer>> {
        let origins = self.integers(
            frame,
            axes.iter()
                .map(|(Along::Axis { origin: id, .. } | Along::Fixed(id))| id),
        )?;
        let lengths = frame.function.buffers[source].lengths(&frame.function.dag);
        let place = |cell: &Vec<i64>| {
            let subscript = |(own, along): (usize, &Along)| match *along {
                Along::Axis {
                    axis, wraps: true, ..
                } => (cell[axis] - origins[own]).rem_euclid(lengths[own]),
                Along::Axis { axis, .. } => cell[axis] - origins[own],
                Along::Fixed(_) => origins[own],
            };
            self.place_of(
                frame,
                *source,
                &Vec::from_iter(axes.iter().enumerate().map(subscript)),
                1,
            )
        };
        cells.iter().map(place).collect()
    }

    fn place_of(
        &mut self,
        frame: &Frame,
        source: Source,
        at: &[i64],
        cells: i64,
    ) -> Outcome<Pointer> {
        let (buffer, mut number) = (&frame.function.buffers[&source], 0);
        for (axis, length) in buffer.shape.iter().enumerate() {
            let (subscript, length) = (
                at.get(axis).copied().unwrap_or(0),
                self.whole_number(frame, *length)?,
            );
            let taken = if axis + 1 == buffer.shape.len() {
                cells
            } else {
                1
            };
            number = number * length + subscript;
            if subscript < 0 || subscript + taken > length || number % taken != 0 {
                let shape = buffer.lengths(&frame.function.dag);
                return fault(format!(
                    "{cells} cells at {at:?} are misaligned or outside `{}`{shape:?}",
                    buffer.name
                ));
            }
        }
        Ok(self
            .pointer(frame, source)?
            .plus(number as usize * buffer.element.bytes()))
    }
}

fn identity(reducer: Reducer, ty: Type) -> Number {
    let range = if ty == Type::I32 {
        [i32::MIN.into(), i32::MAX.into()]
    } else {
        [i64::MIN, i64::MAX]
    };
    match (reducer, ty.is_float()) {
        (Reducer::Sum, _) => cast(ty.element(), Number::Int(0)),
        (Reducer::Min, true) => Number::Float(f64::INFINITY),
        (Reducer::Max, true) => Number::Float(f64::NEG_INFINITY),
        (Reducer::Min, false) => Number::Int(range[1]),
        (Reducer::Max, false) => Number::Int(range[0]),
    }
}
