//! A sliding window: line buffers, and one loop that gives a word of results a cycle.

use spaces::program::{Element, Source};

use super::{Callee, Emitter, Parameter, Timing, counted, nest, unrolled, with_pragma};
use crate::expr::{Id, Node, Var, cells};
use crate::print::{Block, c_type};
use crate::targets::hls::design::{Grid, Line, Unit, WindowTask};
use crate::targets::hls::stage::Stage;
use crate::targets::hls::window::{ACTIVE, Input, MOST_REGISTERS, Window};

/// The parts of the function, which each input adds to.
#[derive(Default)]
struct Parts {
    parameters: Vec<Parameter>,
    before: Block,
    sliding: Block,
    unpacking: Block,
    buffers: Vec<(usize, String, Element)>,
}

impl Emitter<'_> {
    /// Gives it with the FIFOs that it takes.
    pub(super) fn window(
        &mut self,
        unit: &Unit,
        window: &Window,
        task: &WindowTask,
    ) -> (Callee, Vec<usize>) {
        let stage = &self.design.fusion_plan.stages[unit.stage];
        let (mut parts, mut fifos) = (Parts::default(), Vec::new());
        let stems = self.stems(window.inputs.iter().map(|input| input.source));
        // Every task takes its held inputs in the same order, so none waits for another in a circle.
        let mut order: Vec<usize> = (0..stems.len()).collect();
        order.sort_by_key(|number| window.inputs[*number].source);
        for number in order {
            fifos.extend(
                [unit.inputs[number]]
                    .into_iter()
                    .chain(task.forwards[number]),
            );
            self.input(
                &mut parts,
                &window.inputs[number],
                number,
                &stems[number],
                task,
            );
        }
        let values = self.lane_values(window, task);
        let mut result = std::mem::take(&mut parts.unpacking);
        result.append(self.results(&mut parts, &mut fifos, stage, window, task, &values));
        let mut body = parts.sliding;
        match task.lead {
            0 => body.append(result),
            lead => body.when(&format!("n >= {lead}"), result),
        }
        // A pipeline that cannot flush would keep its last results while it waits for more input.
        let body = with_pragma(&format!("pipeline II={} style=flp", task.interval), body);
        let mut code = parts.before;
        code.append(counted("n", task.grid.words() + task.lead, body));
        let active = self.context.graph.dag.parameter(ACTIVE);
        let timing = Timing {
            needs_t: self.depends(&values, Var::Step),
            needs_active: self.context.graph.dag.reachable(&values).contains(&active),
        };
        let about = format!(
            "Computes {}, {} cells at a time.",
            stage.name, task.grid.lanes
        );
        (
            self.define_task(
                &format!("compute_{}", stage.name),
                &about,
                unit,
                timing,
                parts.parameters,
                code,
            ),
            fifos,
        )
    }

    fn input(
        &mut self,
        parts: &mut Parts,
        input: &Input,
        number: usize,
        stem: &str,
        task: &WindowTask,
    ) {
        let word = self.word(
            input.source,
            if input.view.is_some() {
                task.grid.lanes
            } else {
                1
            },
        );
        let (stream, seen) = (self.local(stem, "_in"), self.local(stem, "_cells"));
        parts.parameters.push(Parameter::stream(&word, &stream));
        let mut taking = Block::of(format!("const {word} word_in = {stream}.read();"));
        if task.forwards[number].is_some() {
            let onward = self.local(stem, "_onward");
            parts.parameters.push(Parameter::stream(&word, &onward));
            taking.line(format!("{onward}.write(word_in);"));
        }
        let element = self.context.element(input.source);
        parts.buffers.push((number, seen.clone(), element));
        if input.view.is_none() {
            return self.hold(parts, input.source, &seen, taking);
        }
        let (line, words) = (&task.lines[number], self.local(stem, "_window"));
        let count = line.words.len();
        parts.before.comment(&format!(
            "The words of {stem} at {:?} from the result's.",
            line.words
        ));
        parts.before.line(format!("{word} {words}[{count}];"));
        parts.before.line(format!(
            "#pragma HLS array_partition variable={words} type=complete"
        ));
        self.slide(
            parts,
            line,
            stem,
            &word,
            (8 * element.bytes() as i64 * task.grid.lanes) as f64,
        );
        taking.line(format!("{words}[{}] = word_in;", count - 1));
        let after = (line.start > 0).then(|| format!("n >= {}", line.start));
        let before =
            (line.start < task.lead).then(|| format!("n < {}", line.start + task.grid.words()));
        match after
            .into_iter()
            .chain(before)
            .collect::<Vec<_>>()
            .join(" && ")
        {
            always if always.is_empty() => parts.sliding.braced("", taking),
            condition => parts.sliding.when(&condition, taking),
        }
        parts.unpacking.line(format!(
            "{} {seen}[{}];",
            c_type(element),
            count as i64 * task.grid.lanes
        ));
        parts.unpacking.line(format!(
            "#pragma HLS array_partition variable={seen} type=complete"
        ));
        parts.unpacking.line(format!(
            "tune_unpack<{count}, {}>({words}, {seen});",
            task.grid.lanes
        ));
    }

    /// Moves every word of a window one place back, through a line buffer where they are far apart.
    fn slide(&mut self, parts: &mut Parts, line: &Line, stem: &str, word: &str, bits: f64) {
        let words = self.local(stem, "_window");
        for place in 0..line.words.len() - 1 {
            let mut next = format!("{words}[{}]", place + 1);
            if let Some(memory) = line.gap(place, bits) {
                let buffer = self.name("line", format!("{stem}_line{place}"));
                let cursor = self.local(&buffer, "_at");
                parts
                    .before
                    .line(format!("{word} {buffer}[{}];", memory.depth));
                self.bind(&mut parts.before, &buffer, memory);
                parts.before.line(format!("int {cursor} = 0;"));
                parts.sliding.line(format!(
                    "#pragma HLS dependence variable={buffer} type=inter dependent=false"
                ));
                next = format!("tune_delay<{}>({buffer}, {cursor}, {next})", memory.depth);
            }
            parts.sliding.line(format!("{words}[{place}] = {next};"));
        }
    }

    fn hold(&mut self, parts: &mut Parts, source: Source, name: &str, mut taking: Block) {
        let spans = self.context.cells(source);
        let held = Parameter::array(
            self.context.element(source),
            name,
            spans.iter().map(|span| span.len()),
        );
        parts.before.line(format!("{};", held.declaration));
        if cells(&spans) <= MOST_REGISTERS {
            parts.before.line(format!(
                "#pragma HLS array_partition variable={name} type=complete dim=0"
            ));
        }
        let loops: Vec<_> = spans
            .iter()
            .enumerate()
            .map(|(axis, span)| (self.local(&format!("axis{axis}"), ""), span.len()))
            .collect();
        let at: String = loops
            .iter()
            .map(|(index, _)| format!("[{index}]"))
            .collect();
        taking.line(format!("{name}{at} = word_in[0];"));
        parts
            .before
            .append(nest(&loops, with_pragma("pipeline II=1", taking)));
    }

    /// Each outlet's value for one lane.
    fn lane_values(&mut self, window: &Window, task: &WindowTask) -> Vec<Id> {
        let values = self.context.specialise(&task.grid.cells, &window.values());
        let dag = &mut self.context.graph.dag;
        let lane = dag.parameter("lane");
        dag.replace_reads(&values, |dag, read, source, at| {
            let Source::Temporary(number) = source else {
                return None;
            };
            let Node::Int(tap) = *dag.node(at[0]) else {
                return None;
            };
            let cell = dag.offset(lane, *task.lines[number].taps.get(tap as usize)?);
            Some(dag.with_operands(read, &[cell]))
        })
    }

    /// Computes a word for each outlet that anything takes, and sends it on.
    fn results(
        &mut self,
        parts: &mut Parts,
        fifos: &mut Vec<usize>,
        stage: &Stage,
        window: &Window,
        task: &WindowTask,
        values: &[Id],
    ) -> Block {
        let Grid {
            cells: grid, lanes, ..
        } = &task.grid;
        let indices: Vec<String> = stage
            .indices
            .iter()
            .map(|index| self.local(index, ""))
            .collect();
        let last = indices.len() - 1;
        let mut lane = Block::default();
        let mut places = indices.clone();
        places[last] = self.local(&indices[last], "_first");
        if self.depends(values, Var::Index(last)) {
            lane.line(format!(
                "const int {} = {} + lane;",
                indices[last], places[last]
            ));
        }
        let (steps, texts) = self.print(&parts.buffers, &indices, values);
        lane.append(steps);
        let rows = (0..last).filter(|axis| stage.domain[*axis] != grid[*axis]);
        let rows: Vec<String> = rows
            .map(|axis| {
                format!(
                    "{0} >= {1} && {0} <= {2}",
                    indices[axis], stage.domain[axis].lo, stage.domain[axis].hi
                )
            })
            .collect();
        let (mut code, mut sending) = (Block::default(), Block::default());
        for (outlet, stem) in self
            .stems(window.outlets.iter().map(|outlet| outlet.target))
            .into_iter()
            .enumerate()
        {
            let (word, result) = (
                self.word(window.outlets[outlet].target, *lanes),
                self.local(&stem, "_word"),
            );
            code.line(format!("{word} {result};"));
            lane.line(format!("{result}[lane] = {};", texts[outlet]));
            for (fifo, suffix, rows) in [
                (task.streams[outlet], "_out", &[][..]),
                (task.stores[outlet], "_to_store", &rows),
            ] {
                let Some(fifo) = fifo else { continue };
                let stream = self.local(&stem, suffix);
                let condition = if rows.is_empty() {
                    String::new()
                } else {
                    format!("if ({}) ", rows.join(" && "))
                };
                sending.line(format!("{condition}{stream}.write({result});"));
                parts.parameters.push(Parameter::stream(&word, &stream));
                fifos.push(fifo);
            }
        }
        code.append(unrolled(&[("lane".into(), *lanes)], lane));
        code.append(sending);
        let stores_some_rows = !rows.is_empty() && task.stores.iter().any(Option::is_some);
        if stores_some_rows || (0..=last).any(|axis| self.depends(values, Var::Index(axis))) {
            let starts: Vec<String> = places
                .iter()
                .zip(grid)
                .map(|(place, span)| format!("{place} = {}", span.lo))
                .collect();
            parts.before.line(format!("int {};", starts.join(", ")));
            code.append(advance(&places, &task.grid));
        }
        code
    }
}

/// Moves the cell's subscripts on by a word, as an odometer does.
fn advance(places: &[String], grid: &Grid) -> Block {
    let mut code = Block::default();
    for (axis, (place, span)) in places.iter().zip(&grid.cells).enumerate() {
        let stride = if axis + 1 == places.len() {
            grid.lanes
        } else {
            1
        };
        let mut carry = Block::of(format!("{place} = {};", span.lo));
        carry.append(std::mem::replace(
            &mut code,
            Block::of(format!("{place} += {stride};")),
        ));
        if axis > 0 {
            code.when(&format!("{place} > {}", span.hi), carry);
        }
    }
    code
}
