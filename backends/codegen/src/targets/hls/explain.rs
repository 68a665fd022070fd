//! What a design does, in the user's terms.

use std::fmt::Write;

use super::design::{Design, Layout, Mover, Task, Unit};
use super::model::LONGEST_BURST;
use super::stage::Form;
use crate::human_bytes;
use crate::targets::hls::{Resources, Target};

impl Design {
    pub fn explain(&self, target: &Target) -> String {
        let mut text = String::new();
        for (number, pass) in self.passes.iter().enumerate() {
            let _ = writeln!(
                text,
                "pass {number}, an estimated {} x {:.0} cycles:",
                self.launches(pass),
                pass.cycles
            );
            for unit in pass.units.iter().filter(|unit| unit.step == 0) {
                let _ = writeln!(
                    text,
                    "  {}: {}",
                    self.fusion_plan.stages[unit.stage].name,
                    self.describe(unit)
                );
                for mover in unit.loads.iter().chain(&unit.stores) {
                    let _ = writeln!(text, "    {}", self.describe_mover(mover));
                }
            }
            if self.time_depth > 1 && !pass.is_once {
                let _ = writeln!(
                    text,
                    "  and the same again, for a chain of {} steps",
                    self.time_depth
                );
                let later = pass.units.iter().filter(|unit| unit.step > 0);
                for mover in later.flat_map(|unit| unit.loads.iter().chain(&unit.stores)) {
                    let _ = writeln!(text, "    {}", self.describe_mover(mover));
                }
            }
        }
        for (die, used) in self.dies.iter().enumerate() {
            let _ = writeln!(text, "die {die}, estimated: {}", shares(*used, target.die));
        }
        let traffic = human_bytes(self.offchip_bytes() as u64);
        text + &format!(
            "an estimated {} cycles, and {traffic} to and from device memory\n",
            self.cycles()
        )
    }

    fn describe_mover(&self, mover: &Mover) -> String {
        let (context, port) = (self.context(), &self.ports[mover.ports.start]);
        let verb = if port.writes { "stores" } else { "loads" };
        let ports = match mover.ports.len() {
            1 => "a port".into(),
            stripes => format!("{stripes} ports"),
        };
        let layout = match self.stores[port.store].layout {
            Layout::Rows(_) => "in rows",
            Layout::Tiles => "in tile order",
        };
        let burst = port.burst.unwrap_or(mover.walk.words()).min(LONGEST_BURST);
        format!(
            "{verb} {} {layout}, through {ports} of {} bits, in bursts of {burst}",
            context.name(port.home),
            port.bits(context)
        )
    }

    fn describe(&self, unit: &Unit) -> String {
        let (context, stage) = (self.context(), &self.fusion_plan.stages[unit.stage]);
        match (&unit.task, &stage.form) {
            (Task::Window(task), _) => {
                let held: i64 = task
                    .lines
                    .iter()
                    .filter_map(|line| Some(line.words.last()? - line.words.first()? + 1))
                    .sum();
                let pace = if task.interval == 1 {
                    "cycle".into()
                } else {
                    format!("{} cycles", task.interval)
                };
                format!(
                    "a sliding window over {held} words, {} cells every {pace}",
                    task.grid.lanes
                )
            }
            (Task::Tiled(task), Form::Tiled(tiled)) => {
                let tiling = &task.tiling;
                let cuts = tiled.variables.iter().zip(&tiling.cuts);
                let cuts = cuts.map(|((name, _), cut)| {
                    format!(
                        "{name} in {} tiles of {} unrolled by {}",
                        cut.trips, cut.tile, cut.unroll
                    )
                });
                let loads = tiled
                    .operands
                    .iter()
                    .zip(&tiling.buffers)
                    .map(|(operand, buffer)| {
                        let when = match buffer.level.checked_sub(1) {
                            Some(place) => format!(
                                "for each tile of {}",
                                tiled.variables[tiling.loops[place]].0
                            ),
                            None => "once".into(),
                        };
                        format!("{} comes {when}", context.name(operand.source))
                    });
                format!(
                    "{}\n    {}",
                    cuts.collect::<Vec<_>>().join(", "),
                    loads.collect::<Vec<_>>().join(", ")
                )
            }
            _ => "plain loops on device memory".into(),
        }
    }
}

fn shares(used: Resources, limits: Resources) -> String {
    let share = |((name, used), limit): ((&str, f64), f64)| {
        format!("{used:.0} {} of {limit}", name.to_uppercase())
    };
    used.named()
        .zip(limits.amounts())
        .map(share)
        .collect::<Vec<_>>()
        .join(", ")
}
