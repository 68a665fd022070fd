//! A tiled task. Each loop over tiles is a dataflow region, whose buffers Vitis makes ping-pong.

mod arithmetic;

use spaces::program::Source;

use super::{Buffers, Builder, linear, pipelined, unrolled};
use crate::expr::Var;
use crate::ir::{
    self, Block, Call, Function, Hint, Init, Kind, Loop, LoopKind, Parameter, Space, Stmt, Store,
    Word,
};
use crate::targets::hls::design::{Address, Buffer, TiledTask, Tiling, Unit};
use crate::targets::hls::model::Memory;
use crate::targets::hls::stage::Stage;
use crate::targets::hls::tiled::{FIRST_TOTAL, Tiled};

/// The task being made, and what its functions call things.
struct Task<'a, 'b> {
    cx: &'a mut Builder<'b>,
    stage: &'a Stage,
    tiled: &'a Tiled,
    tiling: &'a Tiling,
    /// Each operand's is the temporary of its number.
    buffers: Buffers,
    /// For each variable: its place within a tile, and its tile's number.
    indices: Vec<String>,
    tiles: Vec<String>,
    /// For each operand.
    stems: Vec<String>,
    streams: Vec<Source>,
    totals: Vec<Source>,
    /// The streams of each output.
    outputs: Vec<Vec<Source>>,
    needs_t: bool,
}

/// Gives it with the FIFOs that it takes.
pub fn task(cx: &mut Builder, unit: &Unit, tiled: &Tiled, own: &TiledTask) -> (Call, Vec<usize>) {
    let (stage, tiling, mut buffers) = (
        &cx.design.fusion_plan.stages[unit.stage],
        &own.tiling,
        Buffers::default(),
    );
    let (stems, mut streams) = (
        cx.stems(tiled.operands.iter().map(|operand| operand.source)),
        Vec::new(),
    );
    for (number, (operand, buffer)) in tiled.operands.iter().zip(&tiling.buffers).enumerate() {
        let [stream, name] = ["_in", "_buffer"].map(|suffix| cx.local(&stems[number], suffix));
        streams.push(buffers.add(cx.stream(&stream, operand.source, buffer.word)));
        buffers.put(
            number,
            cx.buffer(
                &name,
                operand.source,
                buffer.cells.iter().map(|span| span.len()),
                Space::Private,
            ),
        );
    }
    let totals = tiled.totals.iter().enumerate().map(|(number, total)| {
        let (name, cuts) = (
            cx.name("total", format!("total{number}")),
            &tiling.cuts[..stage.rank()],
        );
        let lengths = [tiling.ways]
            .into_iter()
            .chain(cuts.iter().map(|cut| cut.tile));
        buffers.put(
            FIRST_TOTAL + number,
            ir::Buffer::new(cx.dag(), name, total.ty.element(), lengths, Space::Private),
        )
    });
    let (totals, mut outputs) = (totals.collect(), Vec::<Vec<Source>>::new());
    for (output, fifos) in stage.outputs.iter().zip(&own.outputs) {
        let stream = |number| {
            let name = cx.name(
                "out",
                format!("{}_out{number}", cx.context.name(output.target)),
            );
            buffers.add(cx.stream(&name, output.target, tiling.word))
        };
        outputs.push((0..fifos.len()).map(stream).collect());
    }
    let mut roots = tiled
        .totals
        .iter()
        .map(|total| &total.term)
        .chain(&tiled.results);
    let mut task = Task {
        needs_t: roots.any(|root| cx.dag().depends(*root, Var::Step)),
        indices: tiled
            .variables
            .iter()
            .map(|(name, _)| cx.local(name, ""))
            .collect(),
        tiles: tiled
            .variables
            .iter()
            .map(|(name, _)| cx.local(&format!("{name}_tile"), ""))
            .collect(),
        cx,
        stage,
        tiled,
        tiling,
        buffers,
        stems,
        streams,
        totals,
        outputs,
    };
    let body = task.level(0);
    let passed = task
        .streams
        .iter()
        .chain(task.outputs.iter().flatten())
        .copied();
    let function = Function {
        about: format!("Computes {}, a tile at a time.", stage.name),
        ..task.buffers.function(passed, body)
    };
    let call = cx.define_task(&format!("compute_{}", stage.name), unit, function, &[]);
    (
        call,
        unit.inputs
            .iter()
            .chain(own.outputs.iter().flatten())
            .copied()
            .collect(),
    )
}

impl Task<'_, '_> {
    /// A function that holds all that happens inside `level` loops and further in, once the buffers there are full.
    fn function(&self, level: usize, terms: bool, results: bool, body: Block) -> Function {
        let operands = self
            .tiled
            .operands
            .iter()
            .zip(&self.tiling.buffers)
            .enumerate();
        let operands =
            operands.filter(|(_, (operand, _))| if operand.in_terms { terms } else { results });
        let operands = operands.map(|(number, (_, buffer))| {
            if buffer.level <= level {
                Source::Temporary(number)
            } else {
                self.streams[number]
            }
        });
        let totals = self.totals.iter().filter(|_| level >= self.tiling.outer);
        let mut function = self.buffers.function(
            operands.chain(
                totals
                    .chain(self.outputs.iter().flatten().filter(|_| results))
                    .copied(),
            ),
            body,
        );
        let tiles = self.tiling.loops[..level]
            .iter()
            .map(|variable| self.tiles[*variable].clone());
        function.parameters.extend(
            tiles
                .chain(self.needs_t.then(|| "t".into()))
                .map(Parameter::Integer),
        );
        function
    }

    /// Defines one that Vitis has to keep apart, and gives its call.
    fn separate(&mut self, wish: String, function: Function) -> Stmt {
        self.cx
            .define(
                &wish,
                Function {
                    kind: Kind::Separate,
                    ..function
                },
                &self.indices,
            )
            .whole()
    }

    /// What happens inside `level` loops: only declarations and calls, as a dataflow region must be.
    fn level(&mut self, level: usize) -> Block {
        let (tiling, mut code, mut calls) = (self.tiling, Block::new(), Block::new());
        let copies = if level > 0 { tiling.depth } else { 1 };
        for (number, buffer) in tiling
            .buffers
            .iter()
            .enumerate()
            .filter(|(_, buffer)| buffer.level == level)
        {
            let bits = 8 * self
                .cx
                .context
                .element(self.tiled.operands[number].source)
                .bytes();
            code.extend(self.declare(
                Source::Temporary(number),
                &buffer.banks,
                tiling.memory(buffer, bits as f64),
                copies,
            ));
            calls.push(self.fill(number, buffer));
        }
        for total in self.totals.iter().filter(|_| level == tiling.outer) {
            code.extend(self.declare(
                *total,
                &[vec![tiling.ways], tiling.total_banks()].concat(),
                tiling.total_memory(32.0),
                copies,
            ));
        }
        calls.extend(match tiling.loops.get(level) {
            Some(variable) => Some(self.over_tiles(level, *variable)),
            None => (!self.totals.is_empty()).then(|| self.accumulate()),
        });
        calls.extend((level == tiling.outer).then(|| self.finish()));
        [code, calls].concat()
    }

    /// `banks` has each axis's.
    fn declare(&self, buffer: Source, banks: &[i64], memory: Memory, copies: i64) -> Block {
        let mut code = vec![Stmt::Alloc(buffer, Init::Anything)];
        let banked = banks.iter().enumerate().filter(|(_, banks)| **banks > 1);
        code.extend(
            banked.map(|(axis, &banks)| Stmt::Hint(Some(buffer), Hint::Banks { axis, banks })),
        );
        code.extend(self.cx.bind(buffer, memory));
        code.extend((copies > 1).then_some(Stmt::Hint(Some(buffer), Hint::PingPong(copies))));
        code
    }

    /// Defines the loop over one variable's tiles, and gives its call.
    fn over_tiles(&mut self, level: usize, variable: usize) -> Stmt {
        let (tiling, body) = (self.tiling, self.level(level + 1));
        let (mut function, mut header) = (
            self.function(level, true, level < tiling.outer, Block::new()),
            Loop::counted(
                self.cx.dag(),
                &self.tiles[variable],
                tiling.cuts[variable].trips,
            ),
        );
        if tiling.depth > 1 {
            header.kind = LoopKind::Dataflow;
            let full = (0..tiling.buffers.len())
                .map(Source::Temporary)
                // Only one call adds to the totals, so the fills need not wait for them either.
                .chain(self.totals.iter().copied())
                .filter(|buffer| function.parameters.contains(&Parameter::Buffer(*buffer)));
            function.body = full
                .map(|buffer| Stmt::Hint(Some(buffer), Hint::Stable))
                .collect();
        }
        function.body.push(header.around(body));
        self.cx
            .define(
                &format!("{}_over_{}", self.stage.name, self.indices[variable]),
                function,
                &[],
            )
            .whole()
    }

    fn fill(&mut self, number: usize, buffer: &Buffer) -> Stmt {
        let (source, (loops, variables), mut buffers) = (
            self.tiled.operands[number].source,
            self.cx.loops(&buffer.fill),
            self.buffers.clone(),
        );
        let (word, ty) = (
            buffers.add(self.cx.word("word_in", source, buffer.word)),
            self.cx.context.element(source).promoted(),
        );
        let (dag, target) = (self.cx.dag(), Source::Temporary(number));
        let lane = dag.named("lane");
        let subscript = |(axis, address): (usize, &Address)| {
            let Address::Linear {
                terms, constant, ..
            } = address
            else {
                unreachable!("only device memory has other addresses");
            };
            let first = linear(dag, terms, *constant, &variables);
            dag.sum(
                &[(first, 1), (lane, (axis + 1 == buffer.cells.len()).into())],
                0,
            )
        };
        let store = Store::new(
            target,
            buffer
                .fill
                .addresses
                .iter()
                .enumerate()
                .map(subscript)
                .collect(),
            dag.read(ty, word, vec![lane]),
        );
        let mut body = vec![Stmt::Alloc(
            word,
            Init::Word(Word(self.streams[number], Vec::new())),
        )];
        body.extend(unrolled(
            [Loop::counted(dag, "lane", buffer.word)],
            vec![Stmt::Store(vec![store])],
        ));
        self.separate(
            format!("fill_{}", self.stems[number]),
            buffers.function(
                [self.streams[number], target],
                pipelined(loops, Some(1), body),
            ),
        )
    }
}
