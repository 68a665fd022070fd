//! The reference evaluator: what a program means, computed literally, one cell at a time.
//!
//! It shares nothing with the generators, so that each checks the other. Floats are carried in
//! `f64` from the first read to the last store, and integers are exact.

mod loops;

use std::collections::VecDeque;
use std::sync::LazyLock;

use foldhash::HashMap;
use rayon::prelude::*;
use smallvec::SmallVec;

pub use loops::evaluate_loops;

use crate::HostArray;
use crate::arithmetic::{Number, binary, cast, cell_of, rounded, unary};
use crate::program::{
    Array, BinaryOp, Boundary, Expr, ExprKind, Program, Reducer, Role, Source, Statement,
    TableValues, Type, Var,
};

/// Evaluation recurses through temporaries, further than a thread's usual stack allows.
const STACK_BYTES: usize = 64 << 20;
/// Fewer cells than this are not worth a second thread, which would compute temporaries again.
const LEAST_SHARE: usize = 256;
/// The most cells of temporaries that a thread keeps from one cell of an array to the next.
const REMEMBERED_CELLS: usize = 1 << 22;

static THREADS: LazyLock<rayon::ThreadPool> = LazyLock::new(|| {
    rayon::ThreadPoolBuilder::new()
        .stack_size(STACK_BYTES)
        .build()
        .expect("the system should start threads")
});

type Subscripts = SmallVec<[i64; 4]>;

/// Runs a program in place on its arrays, given in order and in the shapes that a caller passes.
///
/// `t` takes `steps` values from `first_step` on; a program without a time loop runs once.
/// Panics if the arrays do not match the program, if the steps pass its step limit, or where
/// [`evaluate_loops`] would fail.
pub fn evaluate(program: &Program, arrays: &mut [HostArray], first_step: u64, steps: u64) {
    assert_eq!(arrays.len(), program.arrays.len(), "the number of arrays");
    if program.loops.is_some() {
        return evaluate_loops(program, arrays, u64::MAX).unwrap_or_else(|error| panic!("{error}"));
    }
    let steps = if program.steps.is_some() {
        first_step..first_step + steps
    } else {
        0..1
    };
    assert!(
        program.step_limit.is_none_or(|limit| steps.end <= limit),
        "steps past the program's limit"
    );
    let mut state: Vec<History> = program
        .arrays
        .iter()
        .zip(&*arrays)
        .map(|(array, data)| History::load(array, data))
        .collect();
    THREADS.install(|| steps.for_each(|t| step(program, &mut state, t as i64)));
    for ((array, history), data) in program.arrays.iter().zip(&state).zip(arrays) {
        if array.role != Role::Input {
            history.store(data);
        }
    }
}

/// An array's contents by age, newest first. During a step, an assigned array has one more level.
struct History(VecDeque<Vec<Number>>);

impl History {
    fn load(array: &Array, data: &HostArray) -> Self {
        assert_eq!(
            (data.element(), data.shape()),
            (array.element, &array.passed_shape()[..]),
            "the array `{}`",
            array.name
        );
        let number = |cell| {
            if array.element.is_float() {
                Number::Float(data.get(cell))
            } else {
                Number::Int(data.integer(cell))
            }
        };
        let cells: usize = array.shape.iter().product();
        Self(
            (0..data.len() / cells)
                .rev()
                .map(|level| (level * cells..(level + 1) * cells).map(number).collect())
                .collect(),
        )
    }

    fn store(&self, data: &mut HostArray) {
        for (cell, number) in self.0.iter().rev().flatten().enumerate() {
            match *number {
                Number::Int(n) => data.set_integer(cell, n),
                Number::Float(x) => data.set(cell, x),
            }
        }
    }
}

fn step(program: &Program, state: &mut [History], t: i64) {
    let assigned = || {
        program
            .statements
            .iter()
            .filter_map(|statement| Some((statement, statement.array?)))
    };
    for (_, array) in assigned() {
        state[array].0.push_front(Vec::new());
    }
    for (statement, array) in assigned() {
        state[array].0[0] = assign(
            program,
            statement,
            &program.arrays[array],
            state[array].0[1].clone(),
            state,
            t,
        );
    }
    for (_, array) in assigned() {
        state[array].0.pop_back();
    }
}

/// The cells of an array after its statement, given those before.
fn assign(
    program: &Program,
    statement: &Statement,
    array: &Array,
    mut cells: Vec<Number>,
    state: &[History],
    t: i64,
) -> Vec<Number> {
    let share = cells
        .len()
        .div_ceil(rayon::current_num_threads())
        .max(LEAST_SHARE);
    let has_fixed_axis = program.arrays.iter().any(Array::has_fixed_axis);
    cells.par_chunks_mut(share).enumerate().for_each(|(part, cells)| {
        let mut machine = Machine { program, state, t, has_fixed_axis, is_in_subscript: false, remembered: HashMap::default() };
        for (place, cell) in (part * share..).zip(cells) {
            let mut indices = subscripts_of(place, &array.shape);
            if matches!(array.role, Role::Recording { time_axis } if indices.remove(time_axis) != t) {
                continue;
            }
            if machine.remembered.len() > REMEMBERED_CELLS {
                machine.remembered.clear();
            }
            *cell = machine.cell(statement, indices).unwrap_or(*cell);
        }
    });
    cells
}

fn subscripts_of(mut place: usize, shape: &[usize]) -> Subscripts {
    let mut subscripts = Subscripts::from_elem(0, shape.len());
    for (subscript, extent) in subscripts.iter_mut().zip(shape).rev() {
        (*subscript, place) = ((place % extent) as i64, place / extent);
    }
    subscripts
}

/// The place in memory that a read finds, if it finds a cell along every axis.
fn place_of(
    subscripts: &[i64],
    shape: &[usize],
    rule: impl Fn(usize) -> Boundary,
) -> Option<usize> {
    let mut axes = subscripts.iter().zip(shape).enumerate();
    axes.try_fold(0, |place, (axis, (&at, &extent))| {
        Some(place * extent + cell_of(at, extent, rule(axis))?)
    })
}

/// The values of one statement's variables.
struct Variables {
    indices: Subscripts,
    reductions: SmallVec<[i64; 8]>,
}

/// Computes cells. A result of `None` means that a read fell outside a fixed boundary.
struct Machine<'a> {
    program: &'a Program,
    state: &'a [History],
    t: i64,
    has_fixed_axis: bool,
    is_in_subscript: bool,
    /// Cells of temporaries, without which a pipeline would take exponential time.
    remembered: HashMap<(usize, Subscripts, bool), Option<Number>>,
}

impl Machine<'_> {
    fn cell(&mut self, statement: &Statement, indices: Subscripts) -> Option<Number> {
        let reductions = SmallVec::from_elem(0, statement.reductions.len());
        self.value(
            &statement.value,
            &mut Variables {
                indices,
                reductions,
            },
        )
    }

    fn value(&mut self, expr: &Expr, variables: &mut Variables) -> Option<Number> {
        Some(match &expr.kind {
            ExprKind::Int(n) => Number::Int(*n),
            ExprKind::Float(x) => Number::Float(rounded(*x, expr.ty)),
            ExprKind::Var(Var::Step) => Number::Int(self.t),
            ExprKind::Var(Var::Given(array)) => self.state[*array].0[0][0],
            ExprKind::Var(Var::Size(_)) => unreachable!("programs are evaluated at fixed sizes"),
            ExprKind::Var(Var::Index(axis)) => Number::Int(variables.indices[*axis]),
            ExprKind::Var(Var::Reduction(number)) => Number::Int(variables.reductions[*number]),
            ExprKind::Read(source, subscripts) => {
                let outer = std::mem::replace(&mut self.is_in_subscript, true);
                let at: Option<Subscripts> = subscripts
                    .iter()
                    .map(|x| self.integer(x, variables))
                    .collect();
                self.is_in_subscript = outer;
                self.read(*source, at?, expr.ty)?
            }
            ExprKind::Unary(op, a) => unary(*op, self.value(a, variables)?, expr.ty),
            ExprKind::Binary(op, a, b) => binary(
                *op,
                self.value(a, variables)?,
                self.value(b, variables)?,
                expr.ty,
            ),
            ExprKind::Cast(element, a) => cast(*element, self.value(a, variables)?),
            ExprKind::Select {
                condition,
                then,
                otherwise,
            } => {
                let (taken, other) = if self.integer(condition, variables)? != 0 {
                    (then, otherwise)
                } else {
                    (otherwise, then)
                };
                if self.has_fixed_axis && condition.reads_data() {
                    self.value(other, variables)?;
                }
                self.value(taken, variables)?
            }
            ExprKind::Reduce {
                reducer,
                variable,
                start,
                end,
                term,
            } => {
                let op = match reducer {
                    Reducer::Sum => BinaryOp::Add,
                    Reducer::Min => BinaryOp::Min,
                    Reducer::Max => BinaryOp::Max,
                };
                let mut total = None;
                for k in self.integer(start, variables)?..self.integer(end, variables)? {
                    variables.reductions[*variable] = k;
                    let term = self.value(term, variables)?;
                    total = Some(total.map_or(term, |total| binary(op, total, term, expr.ty)));
                }
                total.unwrap_or(zero(expr.ty))
            }
        })
    }

    fn integer(&mut self, expr: &Expr, variables: &mut Variables) -> Option<i64> {
        match self.value(expr, variables)? {
            Number::Int(n) => Some(n),
            Number::Float(_) => unreachable!("subscripts, bounds and conditions are integers"),
        }
    }

    fn read(&mut self, source: Source, subscripts: Subscripts, ty: Type) -> Option<Number> {
        let program = self.program;
        match source {
            Source::Array { array, age } => {
                let Array {
                    shape, boundary, ..
                } = &program.arrays[array];
                let rule = |axis: usize| {
                    if self.is_in_subscript {
                        boundary[axis].in_subscript()
                    } else {
                        boundary[axis]
                    }
                };
                let ends_it = |axis: usize| {
                    rule(axis) == Boundary::Fixed
                        && cell_of(subscripts[axis], shape[axis], rule(axis)).is_none()
                };
                match place_of(&subscripts, shape, rule) {
                    Some(place) => Some(self.state[array].0[age][place]),
                    None => (!(0..shape.len()).any(ends_it)).then_some(zero(ty)),
                }
            }
            // Only a branch whose value is dropped can read outside a table.
            Source::Table(table) => Some(
                match (
                    place_of(&subscripts, &program.tables[table].shape, |_| {
                        Boundary::Zero
                    }),
                    &program.tables[table].values,
                ) {
                    (Some(place), TableValues::Int(values)) => Number::Int(values[place]),
                    (Some(place), TableValues::Float(values)) => {
                        Number::Float(rounded(values[place], ty))
                    }
                    (None, _) => zero(ty),
                },
            ),
            Source::Temporary(number) => {
                let key = (number, subscripts, self.is_in_subscript);
                if let Some(known) = self.remembered.get(&key) {
                    return *known;
                }
                let value = self.cell(&program.statements[number], key.1.clone());
                self.remembered.insert(key, value);
                value
            }
        }
    }
}

fn zero(ty: Type) -> Number {
    if ty.is_float() {
        Number::Float(0.0)
    } else {
        Number::Int(0)
    }
}
