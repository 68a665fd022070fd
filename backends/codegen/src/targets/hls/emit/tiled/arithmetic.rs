//! The two loops that work on a tile: one adds terms to the totals, and one makes the results.

use spaces::program::{BinaryOp, Element, Reducer, Source, Type};

use super::TaskWriter;
use crate::expr::{Id, Span, Var};
use crate::print::{Block, c_type};
use crate::targets::hls::emit::{Emitter, call, nest, sum, unrolled, with_pragma};
use crate::targets::hls::tiled::{FIRST_TOTAL, Subscript, Total};
use crate::transform::tree;

/// The loops that visit some variables within a tile.
#[derive(Default)]
struct Visit {
    groups: Vec<(String, i64)>,
    lanes: Vec<(String, i64)>,
    /// Gives each variable its value.
    places: Block,
}

impl Emitter<'_> {
    /// Splits each of some variables into groups of lanes.
    fn visit(
        &mut self,
        job: &TaskWriter,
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
    pub(super) fn accumulate(&mut self, job: &TaskWriter) -> String {
        let (TaskWriter { tiled, tiling, .. }, rank) = (job, job.stage.rank());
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
    fn turn(&self, job: &TaskWriter, groups: &[(String, i64)]) -> Block {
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
    fn masked_terms(&mut self, job: &TaskWriter) -> Vec<Id> {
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
        let mask = |total: &Total| {
            let nothing = dag.identity(total.reducer, total.ty);
            dag.select(counts, total.term, nothing)
        };
        job.tiled.totals.iter().map(mask).collect()
    }

    /// Makes one tile's results from the totals, and sends them on a word at a time.
    pub(super) fn finish(&mut self, job: &TaskWriter) -> String {
        let (TaskWriter { tiled, tiling, .. }, rank) = (job, job.stage.rank());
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

    fn readable(&self, job: &TaskWriter) -> Vec<(usize, String, Element)> {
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
    fn within_tile(&mut self, job: &TaskWriter, roots: &[Id]) -> Vec<Id> {
        let TaskWriter { tiled, tiling, .. } = job;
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
