//! A launch plan as the statements of a driver.

use std::collections::BTreeMap;

use spaces::program::{Element, Source};

use crate::expr::{Dag, Id, Span, Symbol};
use crate::ir::{
    Argument, Block, Buffer, Call, Cells, Function, Grid, Loop, Mode, Space, Stmt, Transfer, View,
};
use crate::lower;
use crate::targets::gpu::launch_plan::{Action, LaunchPlan, Pass, Slot};

struct Driver<'a> {
    plan: &'a LaunchPlan,
    dag: Dag,
    /// The slots that it names, as bytes.
    buffers: Vec<Buffer>,
    /// Inside repetitions: how many, and what the kernels get for `t`.
    round: Option<(usize, Id)>,
}

pub fn driver(plan: &LaunchPlan) -> Function {
    let mut driver = Driver {
        plan,
        dag: Dag::default(),
        buffers: Vec::new(),
        round: None,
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
        let mut block = Block::new();
        for action in actions {
            let round = self
                .round
                .filter(|_| matches!(action, Action::Launch { .. }));
            block.extend(round.map(|(_, round)| Stmt::Assign(Symbol::Time, round)));
            block.push(self.action(action));
        }
        block
    }

    fn action(&mut self, action: &Action) -> Stmt {
        match action {
            Action::Repeat { count, actions } => {
                let (depth, outer) = self.round.unwrap_or((0, self.dag.int(0)));
                let (name, count) = (format!("tune_round{depth}"), *count as i64);
                let own = self
                    .dag
                    .bounded(Symbol::named(&name), Span::new(0, count - 1));
                let round = self.dag.sum(&[(outer, count), (own, 1)], 0);
                let outer = self.round.replace((depth + 1, round));
                let body = self.actions(actions);
                self.round = outer;
                Loop::counted(&mut self.dag, &name, count).around(body)
            }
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
