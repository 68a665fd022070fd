//! A sliding window: line buffers, and one loop that gives a word of results a cycle.

use spaces::program::{BinaryOp, Source};

use super::{Buffers, Builder, pipelined, unrolled};
use crate::expr::{Dag, Id, Node, Symbol, Var, cells};
use crate::ir::{Block, Call, Function, Hint, Init, Loop, LoopKind, Space, Stmt, Store, Word};
use crate::targets::hls::design::{Grid, Line, Unit, WindowTask};
use crate::targets::hls::stage::Stage;
use crate::targets::hls::window::{Input, MOST_REGISTERS, Window};

/// The parts of the function, which each input adds to.
struct Parts<'a, 'b> {
    cx: &'a mut Builder<'b>,
    task: &'a WindowTask,
    buffers: Buffers,
    /// The streams that it is passed, each with its FIFO.
    streams: Vec<(Source, usize)>,
    before: Block,
    sliding: Block,
    unpacking: Block,
}

/// Gives it with the FIFOs that it takes.
pub fn task(
    cx: &mut Builder,
    unit: &Unit,
    window: &Window,
    task: &WindowTask,
) -> (Call, Vec<usize>) {
    let (stage, stems) = (
        &cx.design.fusion_plan.stages[unit.stage],
        cx.stems(window.inputs.iter().map(|input| input.source)),
    );
    let indices = Vec::from_iter(stage.indices.iter().map(|index| cx.local(index, "")));
    let mut parts = Parts {
        cx,
        task,
        buffers: Buffers::default(),
        streams: Vec::new(),
        before: Block::new(),
        sliding: Block::new(),
        unpacking: Block::new(),
    };
    // Every task takes its held inputs in the same order, so none waits for another in a circle.
    let mut order: Vec<usize> = (0..stems.len()).collect();
    order.sort_by_key(|number| window.inputs[*number].source);
    order.into_iter().for_each(|number| {
        parts.input(
            &window.inputs[number],
            number,
            &stems[number],
            unit.inputs[number],
        )
    });
    let results = parts.results(stage, window, &indices);
    let Parts {
        buffers,
        streams,
        mut before,
        mut sliding,
        unpacking,
        ..
    } = parts;
    let has_filled = iterations(cx.dag(), (task.lead > 0).then_some(task.lead), None);
    sliding.push(Stmt::when(
        cx.dag(),
        has_filled,
        [unpacking, results].concat(),
    ));
    // A pipeline that cannot flush would keep its last results while it waits for more input.
    let kind = LoopKind::Pipelined {
        interval: Some(task.interval),
        flushes: true,
    };
    before.push(
        Loop::counted(cx.dag(), "n", task.grid.words() + task.lead)
            .of_kind(kind)
            .around(sliding),
    );
    let (streams, fifos): (Vec<Source>, _) = streams.into_iter().unzip();
    let function = Function {
        about: format!(
            "Computes {}, {} cells at a time.",
            stage.name, task.grid.lanes
        ),
        ..buffers.function(streams, before)
    };
    (
        cx.define_task(&format!("compute_{}", stage.name), unit, function, &indices),
        fifos,
    )
}

/// Whether the iteration is at or past `from`, and before `to`.
fn iterations(dag: &mut Dag, from: Option<i64>, to: Option<i64>) -> Id {
    let (n, mut tests) = (dag.named("n"), Vec::new());
    for (op, limit) in [(BinaryOp::Ge, from), (BinaryOp::Lt, to)] {
        tests.extend(
            limit
                .map(|limit| dag.count(limit))
                .map(|limit| dag.binary(op, n, limit)),
        );
    }
    dag.all(&tests)
}

fn whole(buffer: Source) -> Word {
    Word(buffer, Vec::new())
}

impl Parts<'_, '_> {
    fn stream(
        &mut self,
        (stem, suffix): (&str, &'static str),
        source: Source,
        cells: i64,
        fifo: usize,
    ) -> Word {
        let name = self.cx.local(stem, suffix);
        let stream = self.buffers.add(self.cx.stream(&name, source, cells));
        self.streams.push((stream, fifo));
        whole(stream)
    }

    /// The stage reads it as the temporary of its number.
    fn input(&mut self, input: &Input, number: usize, stem: &str, fifo: usize) {
        let (task, source, lanes) = (
            self.task,
            input.source,
            if input.view.is_some() {
                self.task.grid.lanes
            } else {
                1
            },
        );
        let (stream, word) = (
            self.stream((stem, "_in"), source, lanes, fifo),
            self.buffers.add(self.cx.word("word_in", source, lanes)),
        );
        let mut taking = vec![Stmt::Alloc(word, Init::Word(stream))];
        taking.extend(task.forwards[number].map(|onward| Stmt::Move {
            to: self.stream((stem, "_onward"), source, lanes, onward),
            from: whole(word),
        }));
        let name = self.cx.local(stem, "_cells");
        if input.view.is_none() {
            return self.hold(source, number, &name, word, taking);
        }
        let (line, count, window_name) = (
            &task.lines[number],
            task.lines[number].words.len() as i64,
            self.cx.local(stem, "_window"),
        );
        let words = self.buffers.add(
            self.cx
                .buffer(&window_name, source, [count, lanes], Space::Private)
                .in_words(),
        );
        self.before.push(Stmt::Comment(format!(
            "The words of {stem} at {:?} from the result's.",
            line.words
        )));
        self.before.extend(in_registers(words));
        self.slide(line, stem, source, words);
        let (seen, dag) = (
            self.buffers.put(
                number,
                self.cx
                    .buffer(&name, source, [count * lanes], Space::Private),
            ),
            self.cx.dag(),
        );
        taking.push(Stmt::Move {
            to: Word(words, vec![dag.int(count - 1)]),
            from: whole(word),
        });
        let is_due = iterations(
            dag,
            (line.start > 0).then_some(line.start),
            (line.start < task.lead).then(|| line.start + task.grid.words()),
        );
        self.sliding.push(Stmt::when(dag, is_due, taking));

        // In hardware this is only wires.
        let [place, lane] = ["held", "lane"].map(|name| dag.named(name));
        let (at, cell) = (
            dag.sum(&[(place, lanes), (lane, 1)], 0),
            dag.read(
                self.buffers.0[&words].element.promoted(),
                words,
                vec![place, lane],
            ),
        );
        let loops = [
            Loop::counted(dag, "held", count),
            Loop::counted(dag, "lane", lanes),
        ];
        self.unpacking
            .extend(in_registers(seen).into_iter().chain(unrolled(
                loops,
                vec![Stmt::Store(vec![Store::new(seen, vec![at], cell)])],
            )));
    }

    /// Moves every word of a window one place back, through a line buffer where they are far apart.
    fn slide(&mut self, line: &Line, stem: &str, source: Source, words: Source) {
        let (lanes, element) = (self.task.grid.lanes, self.cx.context.element(source));
        for place in 0..line.words.len() - 1 {
            let [older, newer] =
                [place, place + 1].map(|place| Word(words, vec![self.cx.dag().int(place as i64)]));
            let Some(memory) = line.gap(place, (8 * element.bytes() as i64 * lanes) as f64) else {
                self.sliding.push(Stmt::Move {
                    to: older,
                    from: newer,
                });
                continue;
            };
            let (name, depth) = (
                self.cx.name("line", format!("{stem}_line{place}")),
                memory.depth as i64,
            );
            let (buffer, cursor) = (
                self.buffers.add(
                    self.cx
                        .buffer(&name, source, [depth, lanes], Space::Private)
                        .in_words(),
                ),
                self.cx.local(&name, "_at"),
            );
            self.before.extend(
                [Stmt::Alloc(buffer, Init::Anything)]
                    .into_iter()
                    .chain(self.cx.bind(buffer, memory)),
            );
            let dag = self.cx.dag();
            let (at, zero) = (dag.named(&cursor), dag.int(0));
            let (is_last, next) = (
                dag.binary_with(BinaryOp::Eq, at, depth - 1),
                dag.offset(at, 1),
            );
            self.sliding.extend([
                Stmt::Hint(Some(buffer), Hint::Distance(None)),
                Stmt::Move {
                    to: older,
                    from: Word(buffer, vec![at]),
                },
                Stmt::Move {
                    to: Word(buffer, vec![at]),
                    from: newer,
                },
                Stmt::Assign(Symbol::named(&cursor), dag.select(is_last, zero, next)),
            ]);
            self.before.push(Stmt::Let(cursor, zero));
        }
    }

    /// Takes all of an input before the window starts.
    fn hold(&mut self, source: Source, number: usize, name: &str, word: Source, mut taking: Block) {
        let spans = self.cx.context.cells(source);
        let held = self.buffers.put(
            number,
            self.cx.buffer(
                name,
                source,
                spans.iter().map(|span| span.len()),
                Space::Private,
            ),
        );
        self.before.extend(in_registers(held).into_iter().take(
            if cells(&spans) <= MOST_REGISTERS {
                2
            } else {
                1
            },
        ));
        let (names, ty) = (
            Vec::from_iter((0..spans.len()).map(|axis| self.cx.local(&format!("axis{axis}"), ""))),
            self.cx.context.element(source).promoted(),
        );
        let dag = self.cx.dag();
        let (loops, at) = names
            .iter()
            .zip(&spans)
            .map(|(name, span)| (Loop::counted(dag, name, span.len()), dag.named(name)))
            .unzip();
        let first = vec![dag.int(0)];
        taking.push(Stmt::Store(vec![Store::new(
            held,
            at,
            dag.read(ty, word, first),
        )]));
        self.before.extend(pipelined(loops, Some(1), taking));
    }

    /// Each outlet's value for one lane.
    fn lane_values(&mut self, window: &Window) -> Vec<Id> {
        let (values, lines) = (
            self.cx
                .context
                .specialise(&self.task.grid.cells, &window.values()),
            &self.task.lines,
        );
        let lane = self.cx.dag().named("lane");
        self.cx
            .dag()
            .replace_reads(&values, |dag, read, source, at| {
                let (Source::Temporary(number), Node::Int(tap)) = (source, dag.node(at[0])) else {
                    return None;
                };
                let cell = dag.offset(lane, *lines[number].taps.get(*tap as usize)?);
                Some(dag.with_operands(read, &[cell]))
            })
    }

    /// Computes a word for each outlet that anything takes, and sends it on.
    fn results(&mut self, stage: &Stage, window: &Window, indices: &[String]) -> Block {
        let (task, values, last) = (self.task, self.lane_values(window), indices.len() - 1);
        let (
            Grid {
                cells: grid, lanes, ..
            },
            mut places,
        ) = (&task.grid, indices.to_vec());
        places[last] = self.cx.local(&indices[last], "_first");
        let dag = self.cx.dag();
        let (lane, first, rows, always) = (
            dag.named("lane"),
            dag.named(&places[last]),
            dag.indices(last),
            dag.int(1),
        );
        let (index, is_stored) = (
            dag.binary(BinaryOp::Add, first, lane),
            dag.within_given(&rows, grid, &stage.domain),
        );
        let (mut code, mut stores, mut sending) = (Block::new(), Vec::new(), Block::new());
        for (outlet, stem) in self
            .cx
            .stems(window.outlets.iter().map(|outlet| outlet.target))
            .into_iter()
            .enumerate()
        {
            let (target, name) = (window.outlets[outlet].target, self.cx.local(&stem, "_word"));
            let result = self.buffers.add(self.cx.word(&name, target, *lanes));
            code.push(Stmt::Alloc(result, Init::Anything));
            stores.push(Store::new(result, vec![lane], values[outlet]));
            for (fifo, suffix, when) in [
                (task.streams[outlet], "_out", always),
                (task.stores[outlet], "_to_store", is_stored),
            ] {
                let Some(fifo) = fifo else { continue };
                let to = self.stream((&stem, suffix), target, *lanes, fifo);
                sending.push(Stmt::when(
                    self.cx.dag(),
                    when,
                    vec![Stmt::Move {
                        to,
                        from: whole(result),
                    }],
                ));
            }
        }
        let dag = self.cx.dag();
        code.extend(unrolled(
            [Loop::counted(dag, "lane", *lanes)],
            vec![Stmt::Let(indices[last].clone(), index), Stmt::Store(stores)],
        ));
        code.extend(sending);
        let tests = task.stores.iter().flatten().map(|_| &is_stored);
        if values
            .iter()
            .chain(tests)
            .any(|id| dag.vars(*id).iter().any(|var| matches!(var, Var::Index(_))))
        {
            self.before.extend(
                places
                    .iter()
                    .zip(grid)
                    .map(|(place, span)| Stmt::Let(place.clone(), dag.int(span.lo))),
            );
            code.extend(advance(dag, &places, &task.grid));
        }
        code
    }
}

fn in_registers(buffer: Source) -> [Stmt; 2] {
    [
        Stmt::Alloc(buffer, Init::Anything),
        Stmt::Hint(Some(buffer), Hint::Registers),
    ]
}

/// Moves the cell's subscripts on by a word, as an odometer does.
fn advance(dag: &mut Dag, places: &[String], grid: &Grid) -> Block {
    let mut code = Block::new();
    for (axis, (name, span)) in places.iter().zip(&grid.cells).enumerate() {
        let (place, stride) = (
            dag.named(name),
            if axis + 1 == places.len() {
                grid.lanes
            } else {
                1
            },
        );
        let carry = [
            vec![Stmt::Assign(Symbol::named(name), dag.int(span.lo))],
            code,
        ]
        .concat();
        code = vec![Stmt::Assign(Symbol::named(name), dag.offset(place, stride))];
        code.extend((axis > 0).then(|| {
            Stmt::If(
                dag.binary_with(BinaryOp::Gt, place, span.hi),
                carry,
                Block::new(),
            )
        }));
    }
    code
}
