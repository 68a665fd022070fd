//! A tiled task. Each loop over tiles is a dataflow region, whose buffers Vitis makes ping-pong.

use spaces::program::{BinaryOp, Element, Reducer, Source, Type};

use super::{
    Callee, Emitter, Parameter, Timing, call, counted, nest, subscript, sum, unrolled, with_pragma,
};
use crate::hls::generator::design::{Buffer, TiledTask, Tiling, Unit};
use crate::hls::generator::stage::{Stage, tree};
use crate::hls::generator::tiled::{FIRST_TOTAL, Subscript, Tiled};
use crate::hls::model::Memory;
use crate::ir::{Block, Id, Span, Var, c_type};

/// The task being written, and what its functions call things.
struct Job<'a> {
    stage: &'a Stage,
    tiled: &'a Tiled,
    tiling: &'a Tiling,
    /// For each variable: its place within a tile, and its tile's number.
    indices: Vec<String>,
    tiles: Vec<Parameter>,
    /// For each operand.
    stems: Vec<String>,
    streams: Vec<Parameter>,
    buffers: Vec<Parameter>,
    totals: Vec<Parameter>,
    /// For each output.
    outputs: Vec<Vec<Parameter>>,
    /// `t`, if anything needs it.
    time: Option<Parameter>,
}

/// The loops that visit some variables within a tile.
#[derive(Default)]
struct Visit {
    groups: Vec<(String, i64)>,
    lanes: Vec<(String, i64)>,
    /// Gives each variable its value.
    places: Block,
}

impl Job<'_> {
    /// The parameters of a function that holds all that happens inside `level` loops and further in,
    /// once the buffers there are full.
    fn parameters(&self, level: usize, terms: bool, results: bool) -> Vec<Parameter> {
        let mut parameters = Vec::new();
        for (number, (operand, buffer)) in self
            .tiled
            .operands
            .iter()
            .zip(&self.tiling.buffers)
            .enumerate()
        {
            if if operand.in_terms { terms } else { results } {
                parameters.push(
                    if buffer.level <= level {
                        &self.buffers
                    } else {
                        &self.streams
                    }[number]
                        .clone(),
                );
            }
        }
        if level >= self.tiling.outer {
            parameters.extend(self.totals.iter().cloned());
        }
        if results {
            parameters.extend(self.outputs.iter().flatten().cloned());
        }
        parameters.extend(
            self.tiling.loops[..level]
                .iter()
                .map(|variable| self.tiles[*variable].clone()),
        );
        parameters.extend(self.time.clone());
        parameters
    }
}

impl Emitter<'_> {
    /// Gives it with the FIFOs that it takes.
    pub(super) fn tiled(
        &mut self,
        unit: &Unit,
        tiled: &Tiled,
        task: &TiledTask,
    ) -> (Callee, Vec<usize>) {
        let job = self.job(&self.design.arrangement.stages[unit.stage], tiled, task);
        let body = self.level(&job, 0);
        let parameters = job
            .streams
            .iter()
            .chain(job.outputs.iter().flatten())
            .cloned()
            .collect();
        let timing = Timing {
            needs_t: job.time.is_some(),
            needs_active: false,
        };
        let about = format!("Computes {}, a tile at a time.", job.stage.name);
        let callee = self.define_task(
            &format!("compute_{}", job.stage.name),
            &about,
            unit,
            timing,
            parameters,
            body,
        );
        (
            callee,
            unit.inputs
                .iter()
                .chain(task.outputs.iter().flatten())
                .copied()
                .collect(),
        )
    }

    fn job<'a>(&mut self, stage: &'a Stage, tiled: &'a Tiled, task: &'a TiledTask) -> Job<'a> {
        let tiling = &task.tiling;
        let stems = self.stems(tiled.operands.iter().map(|operand| operand.source));
        let (mut streams, mut buffers) = (Vec::new(), Vec::new());
        for ((operand, buffer), stem) in tiled.operands.iter().zip(&tiling.buffers).zip(&stems) {
            streams.push(Parameter::stream(
                &self.word(operand.source, buffer.word),
                &self.local(stem, "_in"),
            ));
            let lengths = buffer.cells.iter().map(|span| span.len());
            buffers.push(Parameter::array(
                self.context.element(operand.source),
                &self.local(stem, "_buffer"),
                lengths,
            ));
        }
        let shape = || {
            [tiling.ways]
                .into_iter()
                .chain(tiling.cuts[..stage.rank()].iter().map(|cut| cut.tile))
        };
        let totals = tiled
            .totals
            .iter()
            .enumerate()
            .map(|(number, total)| {
                Parameter::array(
                    total.ty.element(),
                    &self.name("total", format!("total{number}")),
                    shape(),
                )
            })
            .collect();
        let mut outputs = Vec::new();
        for (output, fifos) in stage.outputs.iter().zip(&task.outputs) {
            let (word, stem) = (
                self.word(output.target, tiling.word),
                self.context.name(output.target).to_owned(),
            );
            let stream =
                |number| Parameter::stream(&word, &self.name("out", format!("{stem}_out{number}")));
            outputs.push((0..fifos.len()).map(stream).collect());
        }
        let roots: Vec<Id> = tiled
            .totals
            .iter()
            .map(|total| total.term)
            .chain(tiled.results.iter().copied())
            .collect();
        Job {
            stage,
            tiled,
            tiling,
            indices: tiled
                .variables
                .iter()
                .map(|(name, _)| self.local(name, ""))
                .collect(),
            tiles: tiled
                .variables
                .iter()
                .map(|(name, _)| Parameter::new("int", &self.local(&format!("{name}_tile"), "")))
                .collect(),
            stems,
            streams,
            buffers,
            totals,
            outputs,
            time: self
                .depends(&roots, Var::Step)
                .then(|| Parameter::new("int", "t")),
        }
    }

    /// What happens inside `level` loops: only declarations and calls, as a dataflow region must be.
    fn level(&mut self, job: &Job, level: usize) -> Block {
        let (tiling, mut code, mut calls) = (job.tiling, Block::default(), Block::default());
        let copies = if level > 0 { tiling.depth } else { 1 };
        for (number, buffer) in tiling
            .buffers
            .iter()
            .enumerate()
            .filter(|(_, buffer)| buffer.level == level)
        {
            let bits = 8 * self
                .context
                .element(job.tiled.operands[number].source)
                .bytes();
            let banks = buffer
                .banks
                .iter()
                .copied()
                .zip(buffer.cells.iter().map(|span| span.len()));
            self.declare(
                &mut code,
                &job.buffers[number],
                banks,
                tiling.memory(buffer, bits as f64),
                copies,
            );
            calls.line(self.fill(job, number, buffer));
        }
        for total in job.totals.iter().filter(|_| level == tiling.outer) {
            let banks = tiling
                .total_banks()
                .into_iter()
                .zip(tiling.cuts.iter().map(|cut| cut.tile));
            self.declare(
                &mut code,
                total,
                [(tiling.ways, tiling.ways)].into_iter().chain(banks),
                tiling.total_memory(32.0),
                copies,
            );
        }
        match tiling.loops.get(level) {
            Some(variable) => calls.line(self.tiles(job, level, *variable)),
            None if job.totals.is_empty() => {}
            None => calls.line(self.accumulate(job)),
        }
        if level == tiling.outer {
            calls.line(self.finish(job));
        }
        code.append(calls);
        code
    }

    /// `banks` has each axis's banks and length.
    fn declare(
        &self,
        code: &mut Block,
        array: &Parameter,
        banks: impl Iterator<Item = (i64, i64)>,
        memory: Memory,
        copies: i64,
    ) {
        let name = &array.name;
        code.line(format!("{};", array.declaration));
        for (dim, (banks, length)) in (1..).zip(banks).filter(|(_, (banks, _))| *banks > 1) {
            let kind = if banks < length {
                format!("cyclic factor={banks}")
            } else {
                "complete".into()
            };
            code.line(format!(
                "#pragma HLS array_partition variable={name} type={kind} dim={dim}"
            ));
        }
        self.bind(code, name, memory);
        if copies > 1 {
            code.line(format!(
                "#pragma HLS stream variable={name} type=pipo depth={copies}"
            ));
        }
    }

    /// Defines the loop over one variable's tiles, and gives its call.
    fn tiles(&mut self, job: &Job, level: usize, variable: usize) -> String {
        let parameters = job.parameters(level, true, level < job.tiling.outer);
        let (mut body, mut code) = (self.level(job, level + 1), Block::default());
        if job.tiling.depth > 1 {
            body = with_pragma("dataflow", body);
            for buffer in job
                .buffers
                .iter()
                .filter(|buffer| parameters.iter().any(|own| own.name == buffer.name))
            {
                code.line(format!("#pragma HLS stable variable={}", buffer.name));
            }
        }
        code.append(counted(
            &job.tiles[variable].name,
            job.tiling.cuts[variable].trips,
            body,
        ));
        let wish = format!("{}_over_{}", job.stage.name, job.indices[variable]);
        call(&self.define(&wish, "", &parameters, code), &parameters)
    }

    fn fill(&mut self, job: &Job, number: usize, buffer: &Buffer) -> String {
        let parameters = [job.streams[number].clone(), job.buffers[number].clone()];
        let (loops, last) = (self.loops(&buffer.fill), buffer.cells.len() - 1);
        let place = |(axis, address)| {
            format!(
                "[{}]",
                subscript(address, &loops, (axis == last).then_some("lane"))
            )
        };
        let at: String = buffer
            .fill
            .addresses
            .iter()
            .enumerate()
            .map(place)
            .collect();
        let word = self.word(job.tiled.operands[number].source, buffer.word);
        let mut body = Block::of(format!(
            "const {word} word_in = {}.read();",
            parameters[0].name
        ));
        body.append(unrolled(
            &[("lane".into(), buffer.word)],
            Block::of(format!("{}{at} = word_in[lane];", parameters[1].name)),
        ));
        let code = with_pragma(
            "inline off",
            nest(&loops, with_pragma("pipeline II=1", body)),
        );
        call(
            &self.define(
                &format!("fill_{}", job.stems[number]),
                "",
                &parameters,
                code,
            ),
            &parameters,
        )
    }

    /// Splits each of some variables into groups of lanes.
    fn visit(
        &mut self,
        job: &Job,
        variables: impl Iterator<Item = (usize, i64)>,
        roots: Option<&[Id]>,
    ) -> Visit {
        let mut visit = Visit::default();
        for (variable, lanes) in variables {
            let (index, mut terms) = (&job.indices[variable], Vec::new());
            let groups = job.tiling.cuts[variable].tile / lanes;
            for (loops, suffix, trips, stride) in [
                (&mut visit.groups, "_group", groups, lanes),
                (&mut visit.lanes, "_lane", lanes, 1),
            ] {
                if trips > 1 {
                    let name = self.local(index, suffix);
                    loops.push((name.clone(), trips));
                    terms.push((name, stride));
                }
            }
            if roots.is_none_or(|roots| self.depends(roots, Var::Index(variable))) {
                visit
                    .places
                    .line(format!("const int {index} = {};", sum(terms, 0)));
            }
        }
        visit
    }

    /// Adds one tile's terms to the totals. Other cells, and other ways, take their turns between
    /// two additions to the same total, so the adder's latency is hidden.
    fn accumulate(&mut self, job: &Job) -> String {
        let (Job { tiled, tiling, .. }, rank) = (job, job.stage.rank());
        let terms = self.masked_terms(job);
        let terms = self.within_tile(job, &terms);
        let lanes = |variable: usize| (variable, tiling.cuts[variable].unroll);
        let cells = self.visit(job, (0..rank).map(lanes), None);
        let steps = self.visit(job, (rank..tiling.cuts.len()).map(lanes), Some(&terms));
        let (statements, texts) = self.print(&self.readable(job), &job.indices, &terms);
        let count: i64 = steps.lanes.iter().map(|lanes| lanes.1).product();
        let (mut cell, mut term, mut adding) = (cells.places, steps.places, Block::default());
        term.append(statements);
        let at: String = job.indices[..rank]
            .iter()
            .map(|index| format!("[{index}]"))
            .collect();
        for ((total, array), text) in tiled.totals.iter().zip(&job.totals).zip(texts) {
            let (element, terms) = (
                c_type(total.ty.element()),
                self.local(&array.name, "_terms"),
            );
            cell.line(format!("{element} {terms}[{count}];"));
            cell.line(format!(
                "#pragma HLS array_partition variable={terms} type=complete"
            ));
            term.line(format!("{terms}[{}] = {text};", flattened(&steps.lanes)));
            let reducer = match total.reducer {
                Reducer::Sum => "tune_sum",
                Reducer::Min => "tune_least",
                Reducer::Max => "tune_most",
            };
            adding.line(format!(
                "tune_accumulate<{reducer}, {count}>({}[way]{at}, first, {terms});",
                array.name
            ));
        }
        match steps.lanes.is_empty() {
            true => cell.append(term),
            false => cell.append(unrolled(&steps.lanes, term)),
        }
        cell.append(adding);
        let mut body = self.turn(job, &steps.groups);
        body.append(unrolled(&cells.lanes, cell));
        let parameters = job.parameters(tiling.loops.len(), true, false);
        let code = with_pragma(
            "inline off",
            nest(&[steps.groups, cells.groups].concat(), body),
        );
        call(
            &self.define(
                &format!("accumulate_{}", job.stage.name),
                "",
                &parameters,
                code,
            ),
            &parameters,
        )
    }

    /// The start of an iteration: which way of the totals it adds to, and whether that is still empty.
    fn turn(&self, job: &Job, groups: &[(String, i64)]) -> Block {
        let (tiling, mut code) = (job.tiling, Block::default());
        if job.tiled.terms_path.looping == 0.0 {
            code.line(format!(
                "#pragma HLS pipeline II={}",
                tiling.accumulation(job.tiled, self.target).interval
            ));
            for total in &job.totals {
                let distance = tiling.points() * tiling.ways;
                code.line(format!("#pragma HLS dependence variable={} type=inter direction=RAW distance={distance} dependent=true", total.name));
            }
        }
        let tile = tiling
            .loops
            .get(tiling.outer)
            .map(|variable| format!("{} == 0 && ", job.tiles[*variable].name));
        code.line(format!(
            "const int step = {}, way = step % {};",
            flattened(groups),
            tiling.ways
        ));
        code.line(format!(
            "const bool first = {}step < {};",
            tile.unwrap_or_default(),
            tiling.ways
        ));
        code
    }

    /// Terms in the padding add nothing.
    fn masked_terms(&mut self, job: &Job) -> Vec<Id> {
        let dag = &mut self.context.graph.dag;
        let mut tests = Vec::new();
        for (variable, (_, span)) in job
            .tiled
            .variables
            .iter()
            .enumerate()
            .skip(job.stage.rank())
        {
            let index = dag.var(Var::Index(variable));
            tests.push(dag.binary_with(BinaryOp::Le, index, span.hi));
        }
        let counts = dag.all(&tests);
        let mask = |total: &crate::hls::generator::tiled::Total| {
            let nothing = dag.identity(total.reducer, total.ty);
            dag.select(counts, total.term, nothing)
        };
        job.tiled.totals.iter().map(mask).collect()
    }

    /// Makes one tile's results from the totals, and sends them on a word at a time.
    fn finish(&mut self, job: &Job) -> String {
        let (Job { tiled, tiling, .. }, rank) = (job, job.stage.rank());
        let results = self.within_tile(job, &tiled.results);
        let lanes = (0..rank)
            .map(|variable| (variable, if variable + 1 == rank { tiling.word } else { 1 }));
        let visit = self.visit(job, lanes, Some(&results));
        let (statements, texts) = self.print(&self.readable(job), &job.indices[..rank], &results);
        let (mut body, mut lane, mut sending) = (Block::default(), visit.places, Block::default());
        if tiled.results_path.looping == 0.0 {
            body.line(format!(
                "#pragma HLS pipeline II={}",
                tiling.finishing(tiled, self.target).interval
            ));
        }
        lane.append(statements);
        for ((output, streams), text) in job.stage.outputs.iter().zip(&job.outputs).zip(texts) {
            let stem = self.context.name(output.target).to_owned();
            let result = self.local(&stem, "_word");
            body.line(format!(
                "{} {result};",
                self.word(output.target, tiling.word)
            ));
            lane.line(format!("{result}[{}] = {text};", flattened(&visit.lanes)));
            streams
                .iter()
                .for_each(|stream| sending.line(format!("{}.write({result});", stream.name)));
        }
        body.append(unrolled(&visit.lanes, lane));
        body.append(sending);
        let parameters = job.parameters(tiling.outer, false, true);
        let code = with_pragma("inline off", nest(&visit.groups, body));
        call(
            &self.define(&format!("finish_{}", job.stage.name), "", &parameters, code),
            &parameters,
        )
    }

    fn readable(&self, job: &Job) -> Vec<(usize, String, Element)> {
        let operands = job.tiled.operands.iter().zip(&job.buffers).enumerate();
        let operands = operands.map(|(number, (operand, buffer))| {
            (
                number,
                buffer.name.clone(),
                self.context.element(operand.source),
            )
        });
        let totals = job.tiled.totals.iter().zip(&job.totals).enumerate();
        operands
            .chain(totals.map(|(number, (total, array))| {
                (FIRST_TOTAL + number, array.name.clone(), total.ty.element())
            }))
            .collect()
    }

    /// The same values with each index counted from its tile's start, and each read from its buffer's.
    fn within_tile(&mut self, job: &Job, roots: &[Id]) -> Vec<Id> {
        let Job { tiled, tiling, .. } = job;
        let padded: Vec<Span> = tiling.cuts.iter().map(|cut| cut.padded()).collect();
        let roots = self.context.specialise(&padded, roots);
        let dag = &mut self.context.graph.dag;
        let indices = dag.indices(padded.len());
        let tiles: Vec<Id> = job
            .tiles
            .iter()
            .map(|tile| dag.parameter(&tile.name))
            .collect();
        let mut pairs = Vec::new();
        for (variable, cut) in tiling.cuts.iter().enumerate() {
            let stride = if cut.trips > 1 { cut.tile } else { 0 };
            pairs.push((
                indices[variable],
                dag.linear(
                    Type::I32,
                    &[(indices[variable], 1), (tiles[variable], stride)],
                    cut.first,
                ),
            ));
        }
        let roots = dag.replace_all(&roots, &pairs);
        dag.replace_reads(&roots, |dag, read, source, at| match source {
            Source::Temporary(number @ FIRST_TOTAL..) => {
                let way = |way: i64| {
                    let at = [&[dag.int(way)], &indices[..job.stage.rank()]].concat();
                    dag.read(dag.ty(read), source, at)
                };
                let ways: Vec<Id> = (0..tiling.ways).map(way).collect();
                Some(tree(dag, tiled.totals[number - FIRST_TOTAL].reducer, &ways))
            }
            Source::Temporary(number) => {
                let (operand, buffer) = (&tiled.operands[number], &tiling.buffers[number]);
                let local = |(axis, place): (usize, &Id)| {
                    let divisor = match operand.subscripts[axis] {
                        Subscript::Linear { divisor, .. } => divisor,
                        _ => 1,
                    };
                    let moves = buffer.strides[axis]
                        .iter()
                        .map(|&(variable, stride)| (tiles[variable], -stride * divisor));
                    let terms: Vec<_> = moves.chain([(*place, 1)]).collect();
                    let sum = dag.linear(dag.ty(*place), &terms, -buffer.cells[axis].lo * divisor);
                    dag.binary_with(BinaryOp::FloorDiv, sum, divisor)
                };
                let at: Vec<Id> = at.iter().enumerate().map(local).collect();
                Some(dag.with_operands(read, &at))
            }
            _ => None,
        })
    }
}

/// The number of an iteration among all of a nest's.
fn flattened(loops: &[(String, i64)]) -> String {
    let pitch = |place: usize| loops[place + 1..].iter().map(|inner| inner.1).product();
    sum(
        loops
            .iter()
            .enumerate()
            .map(|(place, (name, _))| (name.clone(), pitch(place))),
        0,
    )
}
