//! A pass of tiled tasks, which get their operands from device memory or from one another.

use itertools::izip;

use super::tiling::Pace;
use super::{Address, Buffer, Builder, Task, Tiling, Unit, Walk, bits, power_above};
use crate::Refusal;
use crate::expr::Span;
use crate::integers::{gcd, round_down, round_up};
use crate::targets::hls::fusion_plan::Group;
use crate::targets::hls::model::Activity;
use crate::targets::hls::stage::Form;
use crate::targets::hls::tiled::{MOST_BANKS, Operand, Subscript, Tiled};

#[derive(Clone, Debug)]
pub struct TiledTask {
    pub tiling: Tiling,
    /// For each output, the FIFOs that take it.
    pub outputs: Vec<Vec<usize>>,
    /// The order in which results leave.
    pub results: Walk,
}

impl Builder<'_> {
    /// Its cycles depend on the banks, so they are left until it is placed.
    pub(super) fn tiled_pass(&mut self, group: &Group) -> Result<(), Refusal> {
        for number in group.stages.clone() {
            let stage = &self.fusion_plan.stages[number];
            let (Form::Tiled(tiled), Some(factors)) = (&stage.form, &self.schedule.factors[number])
            else {
                unreachable!("a pass has stages of one form");
            };
            let tilings = super::tiling::tilings(self, stage, tiled, factors)?;
            let reads = |reader: usize, writer: usize| {
                let sources = &self.fusion_plan.stages[reader].sources;
                sources
                    .iter()
                    .any(|source| self.fusion_plan.stages[writer].output(*source).is_some())
            };
            if tilings.len() > 1
                && group
                    .stages
                    .clone()
                    .any(|other| reads(number, other) || reads(other, number))
            {
                return Err(refusal!(
                    "`{}` streams to or from another task, so there can be only one copy of it",
                    stage.name
                ));
            }
            for tiling in tilings {
                self.tiled_unit(group, number, tiled, tiling)?;
            }
        }
        self.let_forks_run_ahead();
        Ok(())
    }

    fn task(&self, unit: usize) -> &TiledTask {
        match &self.pass.units[unit].task {
            Task::Tiled(task) => task,
            _ => unreachable!("a pass has stages of one form"),
        }
    }

    fn tiled_unit(
        &mut self,
        group: &Group,
        number: usize,
        tiled: &Tiled,
        mut tiling: Tiling,
    ) -> Result<(), Refusal> {
        let (stage, context) = (&self.fusion_plan.stages[number], &self.fusion_plan.context);
        let factors = self.schedule.factors[number]
            .as_ref()
            .expect("a tiled stage has them");
        let (mut loads, mut inputs) = (Vec::new(), Vec::new());
        for (operand, inside, width) in izip!(&tiled.operands, &factors.levels, &factors.widths) {
            let level = tiling.level(operand, *inside, &factors.order);
            let gives = |(unit, giver): (usize, &Unit)| {
                Some((
                    unit,
                    self.fusion_plan.stages[giver.stage].output(operand.source)?,
                ))
            };
            let buffer = match self.pass.units.iter().enumerate().find_map(gives) {
                Some((unit, output)) => {
                    let buffer = self.streamed(&tiling, operand, level, self.task(unit));
                    inputs.push(self.fifo(operand.source, buffer.word, 0, unit));
                    if let Task::Tiled(giver) = &mut self.pass.units[unit].task {
                        giver.outputs[output].extend(inputs.last());
                    }

                    buffer
                }
                None => {
                    let (buffer, walk) = self.loaded(&tiling, tiled, operand, level, *width);
                    let load = self.mover(operand.source, buffer.word, walk, false);
                    inputs.push(load.fifo);
                    loads.push(load);
                    buffer
                }
            };
            tiling.buffers.push(buffer);
        }
        tiling.check_banks(stage, tiled)?;
        let results = tiling.results(tiled);
        let (mut stores, mut outputs) = (Vec::new(), Vec::new());
        for output in &stage.outputs {
            let is_kept = self.fusion_plan.outlives(group, output.target);
            let store =
                is_kept.then(|| self.mover(output.target, tiling.word, results.clone(), true));
            outputs.push(store.iter().map(|store| store.fifo).collect());
            stores.extend(store);
        }
        let activity = Activity::Sequence(tiling.stages(0, tiled, self.target, &Pace::default()));
        let memories = tiling.memories(
            tiled,
            |operand| bits(context.element(operand.source), 1),
            self.target,
        );
        let task = TiledTask {
            tiling,
            outputs,
            results,
        };
        self.pass.units.push(Unit {
            stage: number,
            step: 0,
            loads,
            task: Task::Tiled(task.into()),
            stores,
            inputs,
            area: activity.logic() + memories,
            die: 0,
        });
        Ok(())
    }

    /// An operand from device memory, with the order of its words there. They are as wide as keeps
    /// every tile aligned, so that each lane of a word always goes to the same banks.
    fn loaded(
        &self,
        tiling: &Tiling,
        tiled: &Tiled,
        operand: &Operand,
        level: usize,
        width: i64,
    ) -> (Buffer, Walk) {
        let context = &self.fusion_plan.context;
        let axes = context.cells(operand.source).into_iter().enumerate();
        let (mut cells, strides): (Vec<Span>, Vec<_>) = axes
            .map(|(axis, whole)| tiling.footprint(operand, axis, whole, level))
            .unzip();
        let (last, row) = (cells.len() - 1, cells[cells.len() - 1]);
        let widest =
            self.schedule.word_bits(width) / bits(context.element(operand.source), 1) as i64;
        let mut word = strides[last]
            .iter()
            .fold(widest.clamp(1, power_above(row.len())), |word, stride| {
                gcd(word, stride.1)
            });
        let banks = loop {
            cells[last] = Span::new(round_down(row.lo, word), round_up(row.hi + 1, word) - 1);
            let banks = tiling.banks(operand, &cells, word);
            if word == 1
                || banks.iter().map(|banks| *banks as f64).product::<f64>() <= MOST_BANKS as f64
            {
                break banks;
            }
            word /= 2;
        };
        let mut walk = Walk::default();
        for &variable in &tiling.loops[..level] {
            walk.nest(
                || format!("{}_tile", tiled.variables[variable].0),
                tiling.cuts[variable].trips,
            );
        }
        for (axis, span) in cells.iter().enumerate() {
            let place = |variable| {
                tiling
                    .loops
                    .iter()
                    .position(|own| *own == variable)
                    .expect("only loops move a buffer")
            };
            let mut terms: Vec<_> = strides[axis]
                .iter()
                .map(|&(variable, stride)| (place(variable), stride))
                .collect();
            let stride = if axis == last { word } else { 1 };
            let name = || match last - axis {
                0 => "word".to_owned(),
                1 => "row".to_owned(),
                _ => format!("axis{axis}"),
            };
            terms.extend(
                walk.nest(name, span.len() / stride)
                    .map(|place| (place, stride)),
            );
            let rule = operand.rules[axis];
            walk.addresses.push(match operand.subscripts[axis] {
                Subscript::Fixed(subscript) => Address::Fixed(subscript),
                _ => Address::Linear {
                    terms,
                    constant: span.lo,
                    rule,
                },
            });
        }
        let fill = walk.within(level, &cells.iter().map(|span| span.lo).collect::<Vec<_>>());
        (
            Buffer {
                level,
                cells,
                strides,
                word,
                fill,
                banks,
            },
            walk,
        )
    }

    /// An operand from another task, whose order it has to follow. If their outermost loops cut it
    /// into the same panels, it comes a panel at a time, and otherwise whole.
    fn streamed(
        &self,
        tiling: &Tiling,
        operand: &Operand,
        level: usize,
        giver: &TiledTask,
    ) -> Buffer {
        let whole = self.fusion_plan.context.cells(operand.source);
        let given = &giver.tiling;
        let mut cells: Vec<Span> = (0..whole.len())
            .map(|axis| {
                tiling
                    .footprint(operand, axis, whole[axis], 0)
                    .0
                    .hull(given.cuts[axis].padded())
            })
            .collect();
        let mut strides = vec![Vec::new(); cells.len()];
        let mut panels = 0;
        if level > 0 && given.outer > 0 {
            let (axis, own) = (given.loops[0], tiling.loops[0]);
            let cut = given.cuts[axis];
            let panel = Span::new(cut.first, cut.first + cut.tile - 1);
            let (read, moves) = tiling.footprint(operand, axis, whole[axis], 1);
            if panel.covers(read)
                && moves == [(own, cut.tile)]
                && tiling.cuts[own].trips == cut.trips
            {
                (cells[axis], strides[axis], panels) = (panel, moves, 1);
            }
        }
        let row = cells.last_mut().expect("an operand has an axis");
        *row = Span::new(
            round_down(row.lo, given.word),
            round_up(row.hi + 1, given.word) - 1,
        );
        Buffer {
            level: panels,
            fill: giver.results.within(
                panels,
                &cells.iter().map(|span| span.lo).collect::<Vec<_>>(),
            ),
            banks: tiling.banks(operand, &cells, given.word),
            word: given.word,
            cells,
            strides,
        }
    }

    /// A task that feeds two readers could wait on one while that waits on the other, so its FIFOs
    /// hold all that it writes. The other streams form a tree, in which nobody can wait in a circle.
    fn let_forks_run_ahead(&mut self) {
        for unit in 0..self.pass.units.len() {
            let words = self.task(unit).results.words() as i64;
            let mut links: Vec<_> = self
                .pass
                .fifos
                .iter_mut()
                .filter(|fifo| fifo.from == unit && fifo.to != unit)
                .collect();
            if links.len() > 1 {
                links
                    .iter_mut()
                    .for_each(|fifo| fifo.depth = fifo.depth.max(words));
            }
        }
    }
}
