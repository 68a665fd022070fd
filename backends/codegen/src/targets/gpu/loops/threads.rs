//! Sharing a kernel's parallel loops among its threads.

use spaces::program::{BinaryOp, Source};

use crate::expr::{Dag, Id, Region, Span, Symbol, Var};
use crate::ir::{Block, Loop, LoopKind, Stmt};
use crate::loops::lower::Lowering;

/// A local that is larger lives in main memory.
const PRIVATE_BYTES: i64 = 512;
/// Threads take several rounds each, if they would otherwise be more than this, or their locals larger.
const MOST_THREADS: i64 = 1 << 26;
const MOST_LOCAL_BYTES: i64 = 256 << 20;
/// A loop that may be longer has its limits from data, and gets this many threads.
const LONGEST_KNOWN: i64 = 1 << 30;
const THREADS_FOR_UNKNOWN: i64 = 1 << 14;
const MOST_AXES: usize = 3;

/// The shape of a launch.
pub struct Geometry {
    pub block: [usize; 3],
    pub blocks: usize,
    /// The loops that are its threads.
    pub axes: Vec<String>,
    pub has_barriers: bool,
}

impl Geometry {
    pub fn threads(&self) -> usize {
        self.block.iter().product::<usize>() * self.blocks
    }
}

/// Makes the body of one kernel.
pub struct Threads<'a, 'b> {
    lowering: &'a mut Lowering<'b>,
    geometry: Geometry,
}

/// A thread's first round of a loop, and how many threads share that.
type Share = (Id, i64);

impl<'a, 'b> Threads<'a, 'b> {
    fn new(lowering: &'a mut Lowering<'b>, [x, y]: [i64; 2]) -> Self {
        let geometry = Geometry {
            block: [x as usize, y as usize, 1],
            blocks: 1,
            axes: Vec::new(),
            has_barriers: false,
        };
        Self { lowering, geometry }
    }

    pub fn one_thread(lowering: &'a mut Lowering<'b>, mut block: Block) -> (Block, Geometry) {
        let mut this = Self::new(lowering, [1, 1]);
        this.house_locals(&mut block, false);
        (block, this.geometry)
    }

    /// A parallel loop, and those directly inside it, over as many blocks as they fill.
    pub fn grid(lowering: &'a mut Lowering<'b>, [x, y]: [i64; 2], nest: Stmt) -> (Block, Geometry) {
        let mut body = vec![nest];
        let headers = headers(&lowering.dag, &body);
        let rounds = Vec::from_iter(headers.iter().rev().map(|header| {
            let rounds = most_rounds(&mut lowering.dag, header);
            if rounds > LONGEST_KNOWN {
                THREADS_FOR_UNKNOWN
            } else {
                rounds
            }
        }));
        let fitted =
            |size: i64, axis: usize| size.min((rounds[axis] as u64).next_power_of_two() as i64);
        let sizes = match rounds.len() {
            1 => [fitted(x * y, 0), 1, 1],
            _ => [fitted(x, 0), fitted(y, 1), 1],
        };
        let mut this = Self::new(lowering, [sizes[0], sizes[1]]);
        let bytes = large_locals(this.lowering, &body)
            .into_iter()
            .map(|it| this.lowering.bytes(it));
        let most_threads = MOST_THREADS.min(MOST_LOCAL_BYTES / bytes.sum::<i64>().max(1));
        let mut room = (most_threads / (sizes[0] * sizes[1])).max(1);
        let counts = Vec::from_iter(rounds.iter().zip(sizes).map(|(rounds, size)| {
            let count = ((rounds + size - 1) / size).min(room);
            room /= count;
            count
        }));
        this.geometry.blocks = counts.iter().product::<i64>() as usize;
        let (mut rest, mut shares) = (this.block_number(), Vec::new());
        for (axis, count) in counts.into_iter().enumerate() {
            let (thread, dag) = (this.thread(axis), &mut this.lowering.dag);
            let block = dag.binary_with(BinaryOp::Mod, rest, count);
            rest = dag.binary_with(BinaryOp::FloorDiv, rest, count);
            shares.push((
                dag.sum(&[(block, sizes[axis]), (thread, 1)], 0),
                count * sizes[axis],
            ));
        }
        this.house_locals(&mut body, true);
        this.share(&mut body, &shares);
        this.finish(body)
    }

    /// Any statements. The threads go through their ordered loops together, and the first does what is not parallel.
    pub fn one_block(
        lowering: &'a mut Lowering<'b>,
        shape: [i64; 2],
        block: Block,
    ) -> (Block, Geometry) {
        let mut this = Self::new(lowering, shape);
        this.geometry.has_barriers = true;
        let body = this.together(block);
        this.finish(body)
    }

    fn finish(mut self, body: Block) -> (Block, Geometry) {
        let dag = &mut self.lowering.dag;
        let (first, own) = (dag.named("first_block"), dag.symbol(Symbol::Worker));
        let mut start = vec![Stmt::Let(
            "block".into(),
            dag.binary(BinaryOp::Add, first, own),
        )];
        start.extend(
            [0, 1].map(|axis| Stmt::Let(THREAD[axis].into(), dag.symbol(Symbol::Thread(axis)))),
        );
        self.geometry.axes = itertools::Itertools::unique(self.geometry.axes.into_iter()).collect();
        ([start, body].concat(), self.geometry)
    }

    fn counter(&mut self, name: &str, count: usize) -> Id {
        match count {
            1 => self.lowering.dag.int(0),
            _ => self
                .lowering
                .dag
                .bounded(Symbol::named(name), Span::axis(count)),
        }
    }

    fn block_number(&mut self) -> Id {
        self.counter("block", self.geometry.blocks)
    }

    fn thread(&mut self, axis: usize) -> Id {
        self.counter(THREAD[axis], self.geometry.block[axis])
    }

    /// Among all those of the launch.
    fn thread_number(&mut self) -> Id {
        let [x, y, _] = self.geometry.block.map(|size| size as i64);
        let terms = [
            (self.thread(0), 1),
            (self.thread(1), x),
            (self.block_number(), x * y),
        ];
        self.lowering.dag.sum(&terms, 0)
    }

    fn together(&mut self, block: Block) -> Block {
        let (mut shared, mut alone) = (Block::new(), Block::new());
        for statement in block {
            let is_for_all = matches!(statement, Stmt::Let(..) | Stmt::Assign(..));
            if let Stmt::Alloc(local, _) = statement {
                self.lowering.make_ring(local);
            } else if is_for_all || has_threads(std::slice::from_ref(&statement)) {
                shared.extend(self.by_the_first(std::mem::take(&mut alone)));
                shared.extend(self.by_all(statement));
            } else {
                alone.push(statement);
            }
        }
        shared.extend(self.by_the_first(alone));
        shared
    }

    fn by_the_first(&mut self, mut block: Block) -> Block {
        if block.is_empty() {
            return block;
        }
        self.house_locals(&mut block, false);
        let number = self.thread_number();
        let is_first = self.lowering.dag.binary_with(BinaryOp::Eq, number, 0);
        vec![
            Stmt::when(&self.lowering.dag, is_first, block),
            Stmt::Barrier,
        ]
    }

    fn by_all(&mut self, statement: Stmt) -> Block {
        let reads = |value: &Id| self.lowering.dag.depends(*value, Var::Data);
        match statement {
            // Every thread has to have read it before any goes on to change it.
            Stmt::Let(_, value) | Stmt::Assign(_, value) if reads(&value) => {
                vec![statement, Stmt::Barrier]
            }
            Stmt::If(test, then, otherwise) if reads(&test) => {
                let name = self.lowering.unique("holds");
                let branch = Stmt::If(self.lowering.dag.named(&name), then, otherwise);
                self.together(vec![Stmt::Let(name, test), branch])
            }
            Stmt::If(test, then, otherwise) => vec![Stmt::If(
                test,
                self.together(then),
                self.together(otherwise),
            )],
            Stmt::For(
                Loop {
                    kind: LoopKind::Parallel { .. },
                    ..
                },
                _,
            ) => {
                let mut nest = vec![statement];
                let [x, y, _] = self.geometry.block.map(|size| size as i64);
                let shares = match headers(&self.lowering.dag, &nest).len() {
                    1 => vec![(self.thread_number(), x * y)],
                    axes => [
                        (self.thread(0), x),
                        (self.thread(1), y),
                        (self.thread(2), 1),
                    ][..axes]
                        .into(),
                };
                self.house_locals(&mut nest, true);
                self.share(&mut nest, &shares);
                nest.push(Stmt::Barrier);
                nest
            }
            Stmt::For(header, body) => vec![header.around(self.together(body))],
            Stmt::While(test, body) => vec![Stmt::While(test, self.together(body))],
            Stmt::Scope(body) => vec![Stmt::Scope(self.together(body))],
            other => vec![other],
        }
    }

    /// Gives the loops that [`headers`] finds to the threads. `shares` has the innermost first.
    fn share(&mut self, block: &mut Block, shares: &[Share]) {
        let ([inner @ .., (first, count)], Some(last)) = (shares, block.last_mut()) else {
            return;
        };
        let (header, body) = match last {
            Stmt::For(header, body) => (header, body),
            Stmt::Scope(body) | Stmt::If(_, body, _) => return self.share(body, shares),
            other => unreachable!("{other:?} holds no loop"),
        };
        self.geometry.axes.push(header.variable.clone());
        self.share(body, inner);
        let dag = &mut self.lowering.dag;
        if most_rounds(dag, header) <= *count {
            *last = one_round(dag, header, *first, std::mem::take(body));
        } else {
            header.start = header
                .start
                .map(|start| dag.binary(BinaryOp::Add, start, *first));
            (header.step, header.kind) = (*count, LoopKind::Ordered);
        }
    }

    /// Moves the large locals to main memory. With `for_each`, they gain a last axis along the threads.
    fn house_locals(&mut self, block: &mut Block, for_each: bool) {
        for local in large_locals(self.lowering, block) {
            let thread = for_each.then(|| self.thread_number());
            let count = self.lowering.dag.count(self.geometry.threads() as i64);
            let buffer = self.lowering.buffers.entry(local);
            buffer.and_modify(|it| it.shape.extend(thread.map(|_| count)));
            self.lowering.make_ring(local);
            move_out(&mut self.lowering.dag, block, local, thread);
        }
    }
}

const THREAD: [&str; 3] = ["thread_x", "thread_y", "thread_z"];

pub fn has_threads(block: &[Stmt]) -> bool {
    let is_parallel = |it: &Stmt| {
        matches!(
            it,
            Stmt::For(
                Loop {
                    kind: LoopKind::Parallel { .. },
                    ..
                },
                _
            )
        )
    };
    block.iter().any(|statement| statement.any(is_parallel))
}

/// At least 1.
pub fn most_rounds(dag: &mut Dag, header: &Loop) -> i64 {
    let start = header.start.expect("a loop program's loops have one");
    let length = dag.binary(BinaryOp::Sub, header.end, start);
    let [start, end, length] =
        [start, header.end, length].map(|id| Region::of_sizes().range(dag, id));
    length.hi.min(end.hi.saturating_sub(start.lo)).max(1)
}

/// The round of a loop that has this number, if there is one.
pub fn one_round(dag: &mut Dag, header: &Loop, number: Id, body: Block) -> Stmt {
    let start = header.start.expect("a loop program's loops have one");
    let value = dag.binary(BinaryOp::Add, start, number);
    let is_inside = dag.binary(BinaryOp::Lt, value, header.end);
    let is_inside = Region::of_sizes().specialise(dag, &[is_inside])[0];
    let body = [vec![Stmt::Let(header.variable.clone(), value)], body].concat();
    Stmt::when(dag, is_inside, body)
}

/// The parallel loop that some statements are, and those directly inside it. Only integers and tests that read no
/// data may stand between them, since every thread works those out for itself.
fn headers(dag: &Dag, mut block: &[Stmt]) -> Vec<Loop> {
    let (mut found, is_pure) = (Vec::new(), |id: &Id| !dag.depends(*id, Var::Data));
    while let [before @ .., last] = block
        && before
            .iter()
            .all(|it| matches!(it, Stmt::Let(_, value) if is_pure(value)))
        && found.len() < MOST_AXES
    {
        block = match last {
            Stmt::Scope(body) => body,
            Stmt::If(test, body, otherwise) if is_pure(test) && otherwise.is_empty() => body,
            Stmt::For(
                header @ Loop {
                    kind: LoopKind::Parallel { .. },
                    ..
                },
                body,
            ) => {
                found.push(header.clone());
                body
            }
            _ => break,
        };
    }
    found
}

fn large_locals(lowering: &Lowering, block: &[Stmt]) -> Vec<Source> {
    let mut found = Vec::new();
    for statement in block {
        statement.walk(&mut |inner| match inner {
            Stmt::Alloc(local, _) if lowering.bytes(*local) > PRIVATE_BYTES => found.push(*local),
            _ => {}
        });
    }
    found
}

/// Drops a local's allocation, and gives its accesses a further subscript if there is one.
fn move_out(dag: &mut Dag, block: &mut Block, local: Source, further: Option<Id>) {
    block.retain(|statement| !matches!(statement, Stmt::Alloc(own, _) if *own == local));
    for statement in block {
        if let Stmt::Store(stores) = statement {
            let own = stores.iter_mut().filter(|store| store.target == local);
            own.for_each(|store| store.at.extend(further));
        }
        let parts = statement.parts();
        for id in parts.ids {
            *id = dag.replace_reads(&[*id], |dag, read, source, at| {
                let at = [at, &[further.filter(|_| source == local)?]].concat();
                Some(dag.read(dag.ty(read), source, at))
            })[0];
        }
        for inner in parts.blocks {
            move_out(dag, inner, local, further);
        }
    }
}
