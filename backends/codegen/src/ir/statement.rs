//! Statements. Their expressions are nodes of the graph that their function owns.

use spaces::program::Source;

use crate::expr::{Area, Dag, Id, Span, Symbol};

pub type Block = Vec<Stmt>;

#[derive(Clone, Debug, PartialEq)]
pub enum Stmt {
    For(Loop, Block),
    While(Id, Block),
    If(Id, Block, Block),
    /// What it declares ends with it.
    Scope(Block),
    /// Declares an integer.
    Let(String, Id),
    /// Declares a box.
    LetArea(Area, Cells),
    Assign(Symbol, Id),
    /// Cuts [`Area::Box`] down to these cells, and returns if none are left.
    Clip(Cells),
    /// Declares a private buffer or a stream.
    Alloc(Source, Init),
    /// Every value and condition is computed before any cell changes.
    Store(Vec<Store>),
    Move {
        to: Word,
        from: Word,
    },
    Copy(Transfer),
    /// Waits for the thread's own copies in a queue.
    Await(Queue),
    /// Waits for all the threads of a block, whose stores to scratch can then be seen.
    Barrier,
    Call(Call, Cover),
    /// Calls that run at once, joined by streams. They could also run in this order.
    Tasks(Vec<Call>),
    /// Runs a function on all the workers, and waits for them.
    Launch(Call, Grid),
    /// Moves the first `by` of a ring's first `slots` slots behind the others.
    Rotate {
        ring: usize,
        slots: usize,
        by: Id,
    },
    /// Asks for the rows of a box to be brought into the cache, as later loops run.
    Prefetch(Source, Cells),
    /// Changes no result.
    Hint(Option<Source>, Hint),
    /// Ours, or made of checked identifiers.
    Comment(String),
}

/// A counted loop. Its limits are fixed when it starts.
#[derive(Clone, Debug, PartialEq)]
pub struct Loop {
    pub variable: String,
    /// `None` carries on from wherever the variable, declared earlier, stands.
    pub start: Option<Id>,
    pub end: Id,
    pub step: i64,
    /// Whether it stops before a step that would pass the end, and leaves those places over.
    pub whole_steps: bool,
    pub kind: LoopKind,
}

#[derive(Clone, Debug, PartialEq)]
pub enum LoopKind {
    Ordered,
    /// Its iterations need nothing of each other, and a compiler should make vectors of them.
    Independent,
    /// Threads share its iterations, which need nothing of each other. Unless it `is_even`, they differ in length.
    Parallel {
        is_even: bool,
    },
    /// Too short to be worth vectors or unrolling.
    Short,
    /// So many times, or else wholly.
    Unrolled(Option<i64>),
    /// In its stores, `Var::Lanes` stands for so many places from the variable on.
    Vector(i64, Option<Peeling>),
    /// An iteration starts every `interval` cycles. One that `flushes` drains while it waits for input.
    Pipelined {
        interval: Option<i64>,
        flushes: bool,
    },
    /// The calls of one iteration overlap those of the next.
    Dataflow,
}

/// How a vector loop does all of a row that is at least a vector long. One with no body takes no whole steps.
#[derive(Clone, Debug, PartialEq)]
pub struct Peeling {
    /// For one vector of the cells that the whole steps leave, at either end.
    pub ends: Vec<Store>,
    /// Whether the whole steps start where their first store is aligned.
    pub aligns: bool,
    /// Whether their stores go past the caches.
    pub streams: bool,
    /// How many queued rows they fetch.
    pub prefetches: usize,
    /// Reads whose rows they fetch so many bytes further on. Nothing reads them.
    pub followed: Vec<Id>,
    pub ahead: i64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Store {
    pub target: Source,
    pub at: Vec<Id>,
    pub value: Id,
    /// For the cells that follow, which make an aligned word with the first.
    pub rest_of_word: Vec<Id>,
    pub when: Option<Id>,
}

/// What a new buffer holds.
#[derive(Clone, Debug, PartialEq)]
pub enum Init {
    Anything,
    Zeros,
    Word(Word),
}

/// The next word of a stream, or the one that starts at a cell. Subscripts that are left out are 0.
#[derive(Clone, Debug, PartialEq)]
pub struct Word(pub Source, pub Vec<Id>);

/// A box, which may be empty.
#[derive(Clone, Debug, PartialEq)]
pub enum Cells {
    Area(Area),
    /// Along each axis, its first cell and one past its last.
    Between(Vec<[Id; 2]>),
}

/// Copies each cell of a box.
#[derive(Clone, Debug, PartialEq)]
pub struct Transfer {
    pub cells: Cells,
    pub to: View,
    pub from: View,
    pub mode: Mode,
}

/// A buffer, and how each of its axes finds a box's cells.
#[derive(Clone, Debug, PartialEq)]
pub struct View(pub Source, pub Vec<Along>);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Along {
    /// An axis of the box, less `origin`, and if it `wraps`, modulo the buffer's length.
    Axis {
        axis: usize,
        origin: Id,
        wraps: bool,
    },
    Fixed(Id),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mode {
    AtOnce,
    /// At once, and past the caches.
    Streaming,
    /// At any time until the queue is awaited.
    Queued(Queue),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Queue {
    Loads,
    /// Awaiting it ends a group of the thread's loads, and leaves so many of the latest groups under way.
    OlderLoads(i64),
    /// One of two.
    Stores(Id),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Call {
    pub function: String,
    pub arguments: Vec<Argument>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Argument {
    Integer(Id),
    Cells(Cells),
    Buffer(Source),
}

/// Which cells of its last argument a call is for. It is made once for each box of them.
#[derive(Clone, Debug, PartialEq)]
pub enum Cover {
    /// One call, with the arguments as they are.
    Whole,
    Within(Cells),
    /// Those within the first box and outside the second.
    Between(Cells, Cells),
    /// The box moved back by a shift along each axis. Where there is a period other than 0, the cells
    /// before the shift are done after passing the end, since on a torus they need the last ones.
    Around {
        shifts: Vec<Id>,
        periods: Vec<Id>,
    },
    /// The whole register blocks within `limits`. Other functions get the `rows` that are left over, and
    /// all the `cells` of a box that is narrower than a vector.
    Blocks {
        limits: Cells,
        block: Vec<i64>,
        lanes: i64,
        rows: Option<String>,
        cells: Option<String>,
    },
}

/// The workers of a launch.
#[derive(Clone, Debug, PartialEq)]
pub enum Grid {
    /// Workers that need nothing of each other, each of so many threads.
    Blocks { count: usize, threads: [usize; 3] },
    /// The call's arguments are a first step and an end. For each pass over those steps and each tile, the
    /// function gets the tile, the pass's first step, and how many it has.
    Tiles(Tiling),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Tiling {
    /// The most steps in a pass.
    pub depth: i64,
    pub axes: Vec<TileAxis>,
    /// The axes, outermost tile loop first.
    pub order: Vec<usize>,
    pub sharing: Sharing,
}

#[derive(Clone, Debug, PartialEq)]
pub struct TileAxis {
    pub start: Id,
    pub count: Id,
    pub size: i64,
    pub last_size: i64,
    /// In a pipeline: whether a tile needs the one before it, and how many tiles further on the pass before must be.
    pub carries: bool,
    pub lead: i64,
}

/// How threads share tiles.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sharing {
    /// Each keeps the same ones from pass to pass.
    Static,
    /// Each takes more as it comes free.
    Dynamic,
    /// Each takes a column along the innermost tile loop, and waits for the tiles that it needs.
    Pipeline,
}

/// Advice to a processor or a synthesis tool. Most are about a buffer.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Hint {
    ForgetPrefetches,
    /// Orders streaming stores before whatever follows.
    DrainStores,
    /// Reads of main memory go through a cache, now empty, so many bytes into scratch.
    Cache(i64),
    /// The whole function is a pipeline, as a loop of that kind would be.
    Pipeline(Option<i64>),
    /// The same for a dataflow region.
    Dataflow,
    /// Every cell in a register.
    Registers,
    /// An axis is dealt out to banks.
    Banks {
        axis: usize,
        banks: i64,
    },
    UltraRam,
    /// So many copies take turns between the calls of a dataflow loop.
    PingPong(i64),
    /// The calls of a dataflow loop need not hand it on to one another: at most one of them writes it, and no other reads that.
    Stable,
    /// How many iterations lie between a store and its read, if any does.
    Distance(Option<i64>),
    /// The number of a port's AXI master.
    Bundle(usize),
    /// The host has filled it, and a device with memory of its own needs it next.
    ToDevice,
    /// The reverse.
    ToHost,
}

/// What a statement is made of.
#[derive(Default)]
pub struct Parts<'a> {
    pub ids: Vec<&'a mut Id>,
    pub buffers: Vec<Source>,
    pub areas: Vec<Area>,
    pub blocks: Vec<&'a mut Block>,
}

impl Stmt {
    /// `body`, unless the condition never holds.
    pub fn when(dag: &Dag, condition: Id, body: Block) -> Self {
        Self::either(dag, condition, body, Block::new())
    }

    pub fn either(dag: &Dag, condition: Id, then: Block, otherwise: Block) -> Self {
        match dag.as_int(condition) {
            Some(0) => Self::Scope(otherwise),
            Some(_) => Self::Scope(then),
            None => Self::If(condition, then, otherwise),
        }
    }

    pub fn blocks(&self) -> Vec<&Block> {
        match self {
            Self::For(_, body) | Self::While(_, body) | Self::Scope(body) => vec![body],
            Self::If(_, then, otherwise) => vec![then, otherwise],
            _ => Vec::new(),
        }
    }

    /// Visits it, and then every statement inside it.
    pub fn walk<'a>(&'a self, visit: &mut impl FnMut(&'a Self)) {
        visit(self);
        self.blocks()
            .into_iter()
            .flatten()
            .for_each(|inner| inner.walk(visit));
    }

    /// Whether it, or a statement inside it, passes a test.
    pub fn any(&self, test: impl Fn(&Self) -> bool) -> bool {
        let mut found = false;
        self.walk(&mut |inner| found |= test(inner));
        found
    }

    /// The variable that it changes, other than by declaring it.
    pub fn assigned(&self) -> Option<Symbol> {
        match self {
            Self::Assign(symbol, _) => Some(symbol.clone()),
            Self::For(
                Loop {
                    variable,
                    start: None,
                    ..
                },
                _,
            ) => Some(Symbol::named(variable)),
            _ => None,
        }
    }

    pub fn parts(&mut self) -> Parts<'_> {
        let mut parts = Parts::default();
        match self {
            Self::For(
                Loop {
                    start, end, kind, ..
                },
                body,
            ) => {
                parts.ids.extend(start.iter_mut().chain([end]));
                if let LoopKind::Vector(_, Some(peeling)) = kind {
                    parts.stores(&mut peeling.ends);
                    parts.ids.extend(&mut peeling.followed);
                }
                parts.blocks.push(body);
            }
            Self::While(condition, body) => {
                (parts.ids, parts.blocks) = (vec![condition], vec![body])
            }
            Self::If(condition, then, otherwise) => {
                (parts.ids, parts.blocks) = (vec![condition], vec![then, otherwise])
            }
            Self::Scope(body) => parts.blocks.push(body),
            Self::Let(_, id)
            | Self::Assign(_, id)
            | Self::Rotate { by: id, .. }
            | Self::Await(Queue::Stores(id)) => parts.ids.push(id),
            Self::LetArea(_, cells) => parts.cells(cells),
            Self::Clip(cells) => {
                parts.areas.push(Area::Box);
                parts.cells(cells);
            }
            Self::Alloc(buffer, init) => {
                parts.buffers.push(*buffer);
                if let Init::Word(word) = init {
                    parts.word(word);
                }
            }
            Self::Store(stores) => parts.stores(stores),
            Self::Move { to, from } => [to, from].into_iter().for_each(|word| parts.word(word)),
            Self::Copy(transfer) => parts.transfer(transfer),
            Self::Call(call, cover) => {
                parts.call(call);
                match cover {
                    Cover::Whole => {}
                    Cover::Within(limits) | Cover::Blocks { limits, .. } => parts.cells(limits),
                    Cover::Between(outer, inner) => [outer, inner]
                        .into_iter()
                        .for_each(|cells| parts.cells(cells)),
                    Cover::Around { shifts, periods } => {
                        parts.ids.extend(shifts.iter_mut().chain(periods))
                    }
                }
            }
            Self::Tasks(calls) => calls.iter_mut().for_each(|call| parts.call(call)),
            Self::Launch(call, grid) => {
                parts.call(call);
                if let Grid::Tiles(Tiling { axes, .. }) = grid {
                    parts.ids.extend(
                        axes.iter_mut()
                            .flat_map(|axis| [&mut axis.start, &mut axis.count]),
                    );
                }
            }
            Self::Prefetch(buffer, cells) => {
                parts.buffers.push(*buffer);
                parts.cells(cells);
            }
            Self::Hint(buffer, _) => parts.buffers.extend(*buffer),
            Self::Await(_) | Self::Barrier | Self::Comment(_) => {}
        }
        parts
    }
}

impl<'a> Parts<'a> {
    fn stores(&mut self, stores: &'a mut [Store]) {
        for Store {
            target,
            at,
            value,
            rest_of_word,
            when,
        } in stores
        {
            self.buffers.push(*target);
            self.ids
                .extend(at.iter_mut().chain([value]).chain(rest_of_word).chain(when));
        }
    }

    fn word(&mut self, Word(buffer, at): &'a mut Word) {
        self.buffers.push(*buffer);
        self.ids.extend(at);
    }

    fn cells(&mut self, cells: &'a mut Cells) {
        match cells {
            Cells::Area(area) => self.areas.push(*area),
            Cells::Between(limits) => self.ids.extend(limits.iter_mut().flatten()),
        }
    }

    fn transfer(
        &mut self,
        Transfer {
            cells,
            to,
            from,
            mode,
        }: &'a mut Transfer,
    ) {
        self.cells(cells);
        for View(buffer, axes) in [to, from] {
            self.buffers.push(*buffer);
            self.ids.extend(
                axes.iter_mut()
                    .map(|(Along::Axis { origin: id, .. } | Along::Fixed(id))| id),
            );
        }
        if let Mode::Queued(Queue::Stores(id)) = mode {
            self.ids.push(id);
        }
    }

    fn call(&mut self, call: &'a mut Call) {
        for argument in &mut call.arguments {
            match argument {
                Argument::Integer(id) => self.ids.push(id),
                Argument::Cells(cells) => self.cells(cells),
                Argument::Buffer(buffer) => self.buffers.push(*buffer),
            }
        }
    }
}

impl Loop {
    pub fn new(variable: &str, [start, end]: [Id; 2]) -> Self {
        Self {
            start: Some(start),
            ..Self::resuming(variable, end)
        }
    }

    pub fn resuming(variable: &str, end: Id) -> Self {
        Self {
            variable: variable.to_owned(),
            start: None,
            end,
            step: 1,
            whole_steps: false,
            kind: LoopKind::Ordered,
        }
    }

    /// From 0.
    pub fn counted(dag: &mut Dag, variable: &str, trips: i64) -> Self {
        Self::new(variable, [dag.int(0), dag.count(trips)])
    }

    /// Takes `step` places at a time, the last time perhaps fewer.
    pub fn by(self, step: i64) -> Self {
        Self { step, ..self }
    }

    /// Takes `step` places at a time, and leaves what is left over.
    pub fn whole_steps(self, step: i64) -> Self {
        Self {
            step,
            whole_steps: true,
            ..self
        }
    }

    pub fn of_kind(self, kind: LoopKind) -> Self {
        Self { kind, ..self }
    }

    /// How many places from the variable on must lie before the end for the body to run.
    pub fn needs(&self) -> i64 {
        if self.whole_steps { self.step } else { 1 }
    }

    pub fn around(self, body: Block) -> Stmt {
        Stmt::For(self, body)
    }
}

impl Store {
    pub fn new(target: Source, at: Vec<Id>, value: Id) -> Self {
        Self {
            target,
            at,
            value,
            rest_of_word: Vec::new(),
            when: None,
        }
    }

    pub fn values(&self) -> impl Iterator<Item = Id> {
        [self.value]
            .into_iter()
            .chain(self.rest_of_word.iter().copied())
    }
}

impl Cells {
    pub fn of(dag: &mut Dag, bounds: &[Span]) -> Self {
        Self::Between(bounds.iter().map(|span| span.limits(dag)).collect())
    }
}

impl Span {
    /// Its first integer, and one past its last.
    pub fn limits(self, dag: &mut Dag) -> [Id; 2] {
        [dag.count(self.lo), dag.count(self.hi + 1)]
    }
}

impl Area {
    /// Its first cell along an axis, and one past its last.
    pub fn limits(self, dag: &mut Dag, axis: usize) -> [Id; 2] {
        [Symbol::Start(self, axis), Symbol::End(self, axis)].map(|symbol| dag.symbol(symbol))
    }
}

impl Transfer {
    /// Of so many cells along the last axis, to one word and from another.
    pub fn of_run(dag: &mut Dag, words: [Word; 2], cells: i64, mode: Mode) -> Self {
        let [to, from] = words.map(|Word(buffer, mut at)| {
            let last = at.pop().map(|first| Along::Axis {
                axis: 0,
                origin: dag.linear(dag.ty(first), &[(first, -1)], 0),
                wraps: false,
            });
            View(
                buffer,
                at.into_iter().map(Along::Fixed).chain(last).collect(),
            )
        });
        Self {
            cells: Cells::of(dag, &[Span::new(0, cells - 1)]),
            to,
            from,
            mode,
        }
    }
}

impl View {
    /// The subscripts of the cell that stands for a box's cell 0.
    pub fn first(&self, dag: &mut Dag) -> Vec<Id> {
        let first = |along: &Along| match *along {
            Along::Axis { origin, .. } => dag.linear(dag.ty(origin), &[(origin, -1)], 0),
            Along::Fixed(place) => place,
        };
        self.1.iter().map(first).collect()
    }

    /// A buffer whose axes are the box's, and start at these cells.
    pub fn from(buffer: Source, origins: impl IntoIterator<Item = Id>) -> Self {
        let along = |(axis, origin)| Along::Axis {
            axis,
            origin,
            wraps: false,
        };
        Self(buffer, origins.into_iter().enumerate().map(along).collect())
    }
}

impl Call {
    pub fn new(function: &str, arguments: impl IntoIterator<Item = Argument>) -> Self {
        Self {
            function: function.to_owned(),
            arguments: arguments.into_iter().collect(),
        }
    }

    pub fn whole(self) -> Stmt {
        Stmt::Call(self, Cover::Whole)
    }
}
