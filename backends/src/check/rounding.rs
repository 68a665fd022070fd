//! What a program's text tells of how far two right kernels may disagree.

use std::collections::BTreeSet;

use spaces::Argument;
use spaces::affine::{Operator, Update};
use spaces::program::{
    BinaryOp, Element, Expr, ExprKind, Noise, Program, Reducer, Role, Site, Source, Type, UnaryOp,
    Var,
};

use codegen::longest_run;

/// Rounding errors add up like a random walk. This many times its usual length is allowed.
const WALK_MARGIN: f64 = 4.0;
/// The user's code may use faster and rougher functions than ours, so it gets this many units of rounding.
const FOREIGN_UNITS: f64 = 1024.0;
/// The widest random errors of the perturbed runs, in multiples of each operation's usual worst.
const SCATTER: f32 = 4.0;
/// The reference and a candidate each have an error.
const RESPONSE_MARGIN: f64 = 2.0;
/// Rounding one way makes errors no larger than a candidate's, and those of a quotient have a long tail.
const PIVOT_MARGIN: f64 = 4.0;
/// The perturbed runs of an original that divides by data.
const RUNS_WITH_POLES: u8 = 6;

/// Who wrote the kernels that are checked.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Author {
    #[default]
    Generator,
    User,
    /// A generator, from the user's own function.
    Translator,
}

/// How a result can answer to a small error, from the mildest on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Response {
    #[default]
    Smooth,
    /// To errors of one sign only, as `max(x, 0)` does.
    Kinked,
    Jumping,
}

/// The floating-point arithmetic behind one array.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Rounding {
    /// The coarsest float type. `None` if all is integer.
    precision: Option<Type>,
    /// Float operations for one cell and step, with each sum's term counted once.
    operations: f64,
    /// The most terms that go into one cell by sums, also by sums of sums.
    terms: f64,
    /// The most terms in one sum.
    longest_sum: f64,
    response: Response,
    /// Whether it divides by data, or has another function without bound.
    pub has_poles: bool,
    /// Whether the text has an `inf` or a `nan`.
    pub names_non_finite: bool,
    pub author: Author,
}

impl Rounding {
    /// Follows everything that an array's values depend on.
    pub fn of(program: &Program, array: usize, author: Author) -> Self {
        let mut walk = Walk {
            program,
            seen: BTreeSet::new(),
            pending: Vec::new(),
            sums: 1.0,
            found: Self::default(),
            sites: program.loops.as_ref().map(|_| program.sites()),
        };
        if program.loops.is_some() {
            return walk.of_loops(array);
        }
        walk.follow(Source::Array { array, age: 0 });
        while let Some(statement) = walk.pending.pop() {
            let longest = walk.visit(&program.statements[statement].value);
            walk.found.longest_sum = walk.found.longest_sum.max(longest);
            walk.sums *= longest;
        }
        let cells = |array: &spaces::program::Array| array.shape.iter().product::<usize>() as f64;
        let most = program.arrays.iter().map(cells).fold(1.0, f64::max);
        let declared = &program.arrays[array];
        let rows = match declared.role {
            Role::Recording { time_axis } => declared.shape[time_axis] as f64,
            _ => 1.0,
        };
        let shrinkage = most * rows / cells(declared);
        Self {
            terms: walk.sums.min(shrinkage).max(walk.found.longest_sum),
            author,
            ..walk.found
        }
    }

    /// For an array that unknown code computes: in the coarsest float type about, and perhaps by
    /// summing the largest array into it.
    pub fn opaque(arguments: &[Argument], array: usize) -> Self {
        let is_single = |argument: &Argument| argument.element.promoted() == Type::F32;
        let precision = match arguments.iter().any(is_single) {
            true => Type::F32,
            false => Type::F64,
        };
        let most = arguments.iter().map(Argument::cells).max().unwrap_or(1);
        // Two bytes hold no long sum exactly.
        let terms = if arguments[array].element.is_half() {
            1.0
        } else {
            (most / arguments[array].cells()) as f64
        };
        Self {
            precision: arguments
                .iter()
                .any(|argument| argument.element.is_float())
                .then_some(precision),
            terms,
            longest_sum: terms,
            author: Author::User,
            ..Self::default()
        }
    }

    /// Whether every right kernel gives the same bits.
    pub fn is_exact(&self) -> bool {
        self.precision.is_none()
    }

    /// The unit of rounding, or 0 if all is integer.
    pub fn epsilon(&self) -> f64 {
        self.precision.map_or(0.0, Type::epsilon)
    }

    /// The error to allow after some steps, as a share of a cell's value, if nothing cancels.
    pub fn relative(&self, steps: u64, sums_are_exact: bool) -> f64 {
        let (additions, least) = match (sums_are_exact, self.author, self.precision) {
            (true, ..) => (0.0, 0.0),
            (_, Author::Generator | Author::Translator, Some(Type::F32)) => {
                (self.longest_sum.min(longest_run(Type::F32) as f64), 0.0)
            }
            (_, Author::Generator | Author::Translator, _) => (self.longest_sum, 0.0),
            (_, Author::User, _) => (self.terms, FOREIGN_UNITS),
        };
        let walk = WALK_MARGIN * ((self.operations + additions + 1.0) * steps as f64).sqrt();
        walk.max(least) * self.epsilon()
    }

    /// Where a loop program magnifies its errors, a cell that moves by this share of itself may move by any amount:
    /// it has lost half of its digits, and more than rounding one way explains. A formula takes fewer steps instead.
    pub fn chaos(&self) -> Option<f64> {
        let drift =
            2.0 * f64::from(SCATTER) * (self.operations + self.longest_sum) * self.epsilon();
        (self.author == Author::Translator).then_some(drift.max(self.epsilon().sqrt()))
    }

    /// The error that flushing denormals to zero can cause after some steps.
    pub fn absolute(&self, steps: u64) -> f64 {
        let smallest = self.precision.map_or(0.0, Type::smallest);
        16.0 * smallest * (self.operations + self.longest_sum + 1.0) * steps as f64
    }

    /// How many times the effect of the perturbed runs is allowed.
    pub fn response_margin(&self) -> f64 {
        RESPONSE_MARGIN * self.pivot_margin()
    }

    fn pivot_margin(&self) -> f64 {
        if self.has_poles && self.author == Author::Translator {
            PIVOT_MARGIN
        } else {
            1.0
        }
    }

    /// The terms of its sums, if those are so long that their rounding could hide one.
    pub fn hiding_terms(&self) -> Option<f64> {
        Some(self.terms).filter(|terms| terms * terms * self.epsilon() * self.pivot_margin() > 1.0)
    }

    /// How many times the effect of perturbing the inputs is allowed.
    pub fn perturbation_margin(&self) -> f64 {
        self.terms.sqrt().clamp(8.0, 64.0)
    }

    /// The perturbed runs that show the errors of some arrays. A value next to a kink or a jump
    /// crosses it in one of two opposite directions.
    pub fn noises<'a>(all: impl IntoIterator<Item = &'a Self>) -> Vec<Noise> {
        let inexact = Vec::from_iter(all.into_iter().filter(|rounding| !rounding.is_exact()));
        let Some(worst) = inexact.iter().max_by_key(|rounding| rounding.response) else {
            return Vec::new();
        };
        if worst.author == Author::Translator {
            let has_poles = inexact.iter().any(|rounding| rounding.has_poles);
            return noises_of_original(worst.response == Response::Jumping, has_poles);
        }
        let (directions, seeds): (&[f32], u8) = match worst.response {
            Response::Smooth => (&[1.0], 2),
            Response::Kinked => (&[1.0, -1.0], 2),
            Response::Jumping => (&[1.0, -1.0], 3),
        };
        let strength = if worst.author == Author::User {
            2.0
        } else {
            1.0
        };
        let noise = |seed: u8, direction: f32| {
            let push = |is_on: bool| if is_on { direction * strength } else { 0.0 };
            Noise {
                bias: push(seed == 0),
                scatter: push(seed > 0) * SCATTER,
                gain: push(seed == 2),
                seed: seed.into(),
            }
        };
        let each = |seed| {
            directions
                .iter()
                .map(move |direction| noise(seed, *direction))
        };
        (0..=seeds).flat_map(each).collect()
    }
}

/// An original is slow, so it gets one run in each direction. With poles it gets more: a few pivots
/// then make most of the error, and two draws often both miss it.
fn noises_of_original(jumps: bool, has_poles: bool) -> Vec<Noise> {
    let noise = |run: u8| {
        let direction = if run.is_multiple_of(2) { 1.0 } else { -1.0 };
        Noise {
            bias: direction,
            scatter: direction * SCATTER,
            gain: 0.0,
            // The first two mirror each other, so that a value next to a jump crosses it in one.
            seed: if jumps {
                -f32::from(run.max(1))
            } else {
                f32::from(run + 1)
            },
        }
    };
    // Crossings of a jump may cancel in a count. A run with no error shows those that only contraction decides.
    let uncontracted = jumps.then_some(Noise {
        bias: 0.0,
        scatter: 0.0,
        gain: 0.0,
        seed: 0.0,
    });
    let runs = if has_poles { RUNS_WITH_POLES } else { 2 };
    (0..runs).map(noise).chain(uncontracted).collect()
}

struct Walk<'a> {
    program: &'a Program,
    seen: BTreeSet<usize>,
    pending: Vec<usize>,
    /// The product of each statement's longest sum.
    sums: f64,
    found: Rounding,
    /// Of a loop program, in place of its statements.
    sites: Option<Vec<Site<'a>>>,
}

impl Walk<'_> {
    /// A store counts as often as it runs for each cell of the largest array, as if those were steps.
    fn of_loops(mut self, array: usize) -> Rounding {
        let (program, sites) = (self.program, self.sites.clone().unwrap_or_default());
        let shapes = program.arrays.iter().map(|array| &array.shape);
        let most = shapes.map(|shape| shape.iter().product::<usize>()).max();
        let mut operations = 0.0;
        self.follow(Source::Array { array, age: 0 });
        while let Some(site) = self.pending.pop().map(|number| &sites[number]) {
            let parts = site.store.at.iter().chain([&site.store.value]);
            for expr in parts.chain(site.controls.iter().copied()) {
                self.visit(expr);
            }
            let terms = terms_of(program, site, &sites);
            let rounds = site.executions() / terms / most.unwrap_or(1) as f64;
            operations += std::mem::take(&mut self.found.operations) * rounds.max(1.0);
            self.found.longest_sum = self.found.longest_sum.max(terms);
        }
        Rounding {
            operations,
            terms: self.found.longest_sum,
            author: Author::Translator,
            ..self.found
        }
    }

    fn follow(&mut self, source: Source) {
        for (number, site) in self.sites.iter().flatten().enumerate() {
            if site.store.target == source && self.seen.insert(number) {
                self.pending.push(number);
            }
        }
        let statement = match source {
            Source::Temporary(statement) => Some(statement).filter(|_| self.sites.is_none()),
            Source::Array { array, .. } => {
                let mut statements = self.program.statements.iter();
                statements.position(|statement| statement.array == Some(array))
            }
            Source::Table(table) => {
                self.found.names_non_finite |= !self.program.tables[table].is_finite();
                None
            }
        };
        self.pending
            .extend(statement.filter(|&statement| self.seen.insert(statement)));
    }

    /// Gives the most terms in one of its sums of floats, those of the sums inside it included.
    fn visit(&mut self, expr: &Expr) -> f64 {
        let found = &mut self.found;
        let precision = match expr.kind {
            ExprKind::Cast(Element::F32, _) => Some(Type::F32),
            _ => Some(expr.ty).filter(|ty| ty.is_float()),
        };
        found.precision = found.precision.into_iter().chain(precision).min();
        found.has_poles |= has_pole(expr);
        found.response = found.response.max(response(expr));
        let mut terms = 1.0;
        match &expr.kind {
            ExprKind::Float(x) => found.names_non_finite |= !x.is_finite(),
            ExprKind::Read(source, _) => self.follow(*source),
            _ if !expr.ty.is_float() => {}
            ExprKind::Unary(..) | ExprKind::Binary(..) => found.operations += 1.0,
            ExprKind::Reduce {
                reducer: Reducer::Sum,
                start,
                end,
                ..
            } => terms = self.length(start, end),
            _ => {}
        }
        let inner = expr.operands().map(|operand| self.visit(operand));
        terms * inner.fold(1.0, f64::max)
    }

    /// The longest axis stands in for a range that depends on an index.
    fn length(&self, start: &Expr, end: &Expr) -> f64 {
        if let (ExprKind::Int(start), ExprKind::Int(end)) = (&start.kind, &end.kind) {
            return (*end as f64 - *start as f64).max(1.0);
        }
        let extents = self.program.arrays.iter().flat_map(|array| &array.shape);
        extents.max().map_or(1.0, |&extent| extent as f64)
    }
}

/// How many terms a store adds to one float: the rounds of the loops that neither move it to
/// another cell nor hold an assignment that starts the sum afresh.
fn terms_of(program: &Program, site: &Site, all: &[Site]) -> f64 {
    let adds = |site: &Site| {
        Update::of(program, site.store)
            .is_some_and(|it| it.operator == Operator::Binary(BinaryOp::Add))
    };
    if !adds(site) || !site.store.value.ty.is_float() {
        return 1.0;
    }
    let subscripts = site.store.at.iter().filter(|at| !at.reads_data());
    let moving = Vec::from_iter(subscripts.flat_map(Expr::variables));
    let is_start = |other: &&Site| other.store.target == site.store.target && !adds(other);
    let restarting = Vec::from_iter(all.iter().filter(is_start).flat_map(|other| &other.loops));
    let loops = site.loops.iter();
    let summing =
        loops.filter(|it| !moving.contains(&Var::Index(it.0)) && !restarting.contains(it));
    summing.map(|(_, rounds)| rounds).product()
}

fn has_pole(expr: &Expr) -> bool {
    match &expr.kind {
        ExprKind::Unary(op, _) => matches!(
            op,
            UnaryOp::Tan
                | UnaryOp::Log
                | UnaryOp::Log2
                | UnaryOp::Log10
                | UnaryOp::Log1p
                | UnaryOp::Atanh
        ),
        ExprKind::Binary(op @ (BinaryOp::Div | BinaryOp::FloorDiv | BinaryOp::Pow), _, right) => {
            match right.kind {
                ExprKind::Float(exponent) => *op == BinaryOp::Pow && exponent < 0.0,
                _ => expr.ty.is_float(),
            }
        }
        _ => false,
    }
}

fn response(expr: &Expr) -> Response {
    use BinaryOp::{Add, Div, Max, Min, Mul, Pow, Sub};
    let takes_floats = expr.operands().any(|operand| operand.ty.is_float());
    match &expr.kind {
        _ if !takes_floats => Response::Smooth,
        ExprKind::Unary(op, _) if op.rounds() => Response::Jumping,
        ExprKind::Unary(UnaryOp::Abs, _) | ExprKind::Binary(Min | Max, ..) => Response::Kinked,
        ExprKind::Reduce { reducer, .. } if *reducer != Reducer::Sum => Response::Kinked,
        ExprKind::Binary(op, ..) if !matches!(op, Add | Sub | Mul | Div | Pow) => Response::Jumping,
        ExprKind::Cast(element, _) if !element.is_float() => Response::Jumping,
        _ => Response::Smooth,
    }
}
