//! A tiled task. Each loop over tiles is a dataflow region, whose buffers Vitis makes ping-pong.

mod arithmetic;

use super::{
    Callee, Emitter, Parameter, Timing, call, counted, nest, subscript, unrolled, with_pragma,
};
use crate::expr::{Id, Var};
use crate::print::Block;
use crate::targets::hls::design::{Buffer, TiledTask, Tiling, Unit};
use crate::targets::hls::model::Memory;
use crate::targets::hls::stage::Stage;
use crate::targets::hls::tiled::Tiled;

/// The task being written, and what its functions call things.
struct TaskWriter<'a> {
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

impl TaskWriter<'_> {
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
        let job = self.job(&self.design.fusion_plan.stages[unit.stage], tiled, task);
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

    fn job<'a>(
        &mut self,
        stage: &'a Stage,
        tiled: &'a Tiled,
        task: &'a TiledTask,
    ) -> TaskWriter<'a> {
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
        TaskWriter {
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
    fn level(&mut self, job: &TaskWriter, level: usize) -> Block {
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
    fn tiles(&mut self, job: &TaskWriter, level: usize, variable: usize) -> String {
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

    fn fill(&mut self, job: &TaskWriter, number: usize, buffer: &Buffer) -> String {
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
}
