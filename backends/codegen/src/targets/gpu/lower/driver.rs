//! A launch plan as the statements of a driver.

use std::collections::BTreeMap;

use spaces::program::{Element, Source};

use crate::expr::{Dag, Span, Symbol};
use crate::ir::{
    Argument, Block, Buffer, Call, Cells, Function, Grid, Mode, Space, Stmt, Transfer, View,
};
use crate::lower;
use crate::targets::gpu::launch_plan::{Action, LaunchPlan, Pass, Slot};

struct Driver<'a> {
    plan: &'a LaunchPlan,
    dag: Dag,
    /// The slots that it names, as bytes.
    buffers: Vec<Buffer>,
}

pub fn driver(plan: &LaunchPlan) -> Function {
    let mut driver = Driver {
        plan,
        dag: Dag::default(),
        buffers: Vec::new(),
    };
    let mut body = driver.actions(&plan.before);
    let passes = Vec::from_iter(
        plan.passes
            .iter()
            .map(|pass| (pass.depth as i64, driver.pass(pass))),
    );
    body.extend(lower::steps(&mut driver.dag, passes));
    body.extend(driver.actions(&plan.after));
    lower::driver(
        &driver.dag,
        BTreeMap::from_iter((0..).map(Source::Temporary).zip(driver.buffers)),
        body,
    )
}

impl Driver<'_> {
    fn pass(&mut self, pass: &Pass) -> Block {
        let mut body = self.actions(&pass.actions);
        body.extend(pass.turns.iter().map(|&(ring, by)| Stmt::Rotate {
            ring,
            slots: self.plan.rings[ring].slots,
            by: self.dag.int(by as i64),
        }));
        body
    }

    fn actions(&mut self, actions: &[Action]) -> Block {
        actions.iter().map(|action| self.action(action)).collect()
    }

    fn action(&mut self, action: &Action) -> Stmt {
        match action {
            Action::Launch {
                device,
                kernel,
                blocks,
                places,
            } => {
                let (kernel, integers) = (
                    &self.plan.kernels[*kernel],
                    [
                        self.dag.symbol(Symbol::Time),
                        self.dag.count(blocks.start as i64),
                    ],
                );
                let buffers = places
                    .iter()
                    .map(|place| Argument::Buffer(self.buffer(*device, *place)));
                let call = Call::new(&kernel.name, buffers.chain(integers.map(Argument::Integer)));
                Stmt::Launch(
                    call,
                    Grid::Blocks {
                        count: blocks.len(),
                        threads: kernel.block,
                    },
                )
            }
            Action::Send {
                place,
                from,
                to,
                bytes,
            } => {
                let [to, from] = [to, from]
                    .map(|device| View::from(self.buffer(*device, *place), [self.dag.int(0)]));
                let cells = Cells::of(
                    &mut self.dag,
                    &[Span::new(bytes.start as i64, bytes.end as i64 - 1)],
                );
                Stmt::Copy(Transfer {
                    cells,
                    to,
                    from,
                    mode: Mode::AtOnce,
                })
            }
        }
    }

    fn buffer(&mut self, device: usize, Slot { ring, level }: Slot) -> Source {
        let (own, space) = (
            &self.plan.rings[ring],
            Space::Main {
                device,
                ring,
                slot: self.dag.int(level as i64),
                offset: 0,
            },
        );
        let known = self.buffers.iter().position(|buffer| buffer.space == space);
        Source::Temporary(known.unwrap_or_else(|| {
            let name = format!("{}.{level}{}", own.name, "'".repeat(device));
            self.buffers.push(Buffer::new(
                &mut self.dag,
                name,
                Element::U8,
                [own.bytes as i64],
                space,
            ));
            self.buffers.len() - 1
        }))
    }
}
