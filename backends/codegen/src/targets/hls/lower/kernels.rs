//! The dataflow regions, and a kernel for each die.

use spaces::program::{BinaryOp, Source};

use super::driver::LAUNCH;
use super::{Buffers, Builder, movers, plain, tiled, window};
use crate::ir::{
    Argument, Block, Buffer, Call, Function, Hint, Init, Kind, Parameter, Space, Stmt,
};
use crate::targets::hls::Top;
use crate::targets::hls::design::{Fifo, Mover, Pass, Task, Unit, power_above};
use crate::targets::hls::stage::Form;

/// What every kernel takes after its ports.
const SCALARS: [&str; 3] = ["pass", "t0", "steps"];

/// The linker's FIFOs between kernels take powers of two up to 32,768, and no report counts their
/// memory. So one that has to be deeper than this is inside the kernel that reads it.
const DEEPEST_CROSSING: i64 = 512;
const RELAYED_DEPTH: i64 = 32;

/// What the host and the linker have to know of the kernels.
#[derive(Default)]
pub struct Wiring {
    /// For each die: its kernel, and the ports that this takes.
    pub kernels: Vec<(Top, Vec<usize>)>,
    /// For each port.
    pub port_names: Vec<String>,
    pub crossings: Vec<Crossing>,
}

/// A FIFO from one die to another.
pub struct Crossing {
    pub name: String,
    pub depth: i64,
    pub dies: [usize; 2],
    stream: Source,
}

/// One die's share of a pass.
struct Region {
    pass: usize,
    ports: Vec<usize>,
    crossings: Vec<Source>,
    body: Block,
}

pub(super) fn kernels(cx: &mut Builder) -> Wiring {
    // Each port is the temporary of its own number.
    let (design, mut wiring, mut buffers) = (cx.design, Wiring::default(), Buffers::default());
    for (number, port) in design.ports.iter().enumerate() {
        let name = cx.distinct(&format!(
            "{}_{}",
            cx.context.name(port.home),
            if port.writes { "write" } else { "read" }
        ));
        buffers.put(number, cx.port(&name, number));
        wiring.port_names.push(name);
    }
    let mut regions: Vec<Vec<Region>> = (0..design.dies.len().max(1)).map(|_| Vec::new()).collect();
    for (number, pass) in design.passes.iter().enumerate() {
        let fifos = fifos(cx, pass, &mut buffers, &mut wiring.crossings);
        for (die, regions) in regions
            .iter_mut()
            .enumerate()
            .filter(|(die, _)| pass.units.iter().any(|unit| unit.die == *die))
        {
            regions.push(region(cx, number, die, &fifos));
        }
    }
    let (several, mut calls) = (regions.len() > 1, Vec::new());
    for (die, regions) in regions.into_iter().enumerate() {
        let ending = if several {
            format!("die{die}")
        } else {
            "kernel".into()
        };
        calls.push(kernel(
            cx,
            format!("{}_{ending}", cx.context.program.name),
            regions,
            &buffers,
            &mut wiring,
        ));
    }

    for (number, port) in design.ports.iter().enumerate() {
        let space = Space::slot(
            cx.context.program.arrays.len() + port.store,
            cx.dag().int(port.slot as i64),
        );
        buffers
            .0
            .entry(Source::Temporary(number))
            .and_modify(|buffer| buffer.space = space);
    }
    let streams = wiring
        .crossings
        .iter()
        .map(|crossing| Stmt::Alloc(crossing.stream, Init::Anything));
    let launch = function(
        &buffers,
        &[],
        &SCALARS,
        &[],
        streams.chain([Stmt::Tasks(calls)]).collect(),
    );
    cx.functions.0.push(
        Function {
            name: LAUNCH.into(),
            ..launch
        }
        .closed(&cx.context.graph.dag, &[]),
    );
    wiring
}

/// For each, the stream that is written and the one that is read. They differ if a relay joins them.
fn fifos(
    cx: &mut Builder,
    pass: &Pass,
    buffers: &mut Buffers,
    crossings: &mut Vec<Crossing>,
) -> Vec<[Source; 2]> {
    let stream = |(number, fifo): (usize, &Fifo)| {
        let (from, to) = (&pass.units[fifo.from], &pass.units[fifo.to]);
        let step = if cx.design.time_depth > 1 {
            format!("_step{}", to.step)
        } else {
            String::new()
        };
        let reader = match to.stores.iter().any(|store| store.fifo == number) {
            true => "memory",
            false => &cx.design.fusion_plan.stages[to.stage].name,
        };
        let wish = format!("{}_to_{reader}{step}", cx.context.name(fifo.source));
        let mut declare = |wish: &str, depth: i64| {
            let name = cx.distinct(wish);
            let stream = buffers.add(Buffer {
                space: Space::Stream { depth },
                ..cx.word(&name, fifo.source, fifo.word)
            });
            (name, stream)
        };
        if from.die == to.die {
            return [declare(&wish, fifo.depth).1; 2];
        }
        let is_relayed = fifo.depth > DEEPEST_CROSSING;
        let depth = if is_relayed {
            RELAYED_DEPTH
        } else {
            power_above(fifo.depth)
        };
        let (name, stream) = declare(&wish, depth);
        crossings.push(Crossing {
            name,
            depth,
            dies: [from.die, to.die],
            stream,
        });
        match is_relayed {
            true => [stream, declare(&format!("{wish}_held"), fifo.depth).1],
            false => [stream; 2],
        }
    };
    pass.fifos.iter().enumerate().map(stream).collect()
}

fn region(cx: &mut Builder, number: usize, die: usize, fifos: &[[Source; 2]]) -> Region {
    let (design, pass) = (cx.design, &cx.design.passes[number]);
    let (mut crossings, mut body) = (Vec::new(), vec![Stmt::Hint(None, Hint::Dataflow)]);
    let mut calls = Vec::new();
    for (fifo, &[written, read]) in pass.fifos.iter().zip(fifos) {
        let [gives, takes] = [fifo.from, fifo.to].map(|unit| pass.units[unit].die == die);
        let is_relayed = takes && written != read;
        crossings.extend((gives != takes).then_some(written));
        if gives && takes || is_relayed {
            body.push(Stmt::Alloc(read, Init::Anything));
            body.extend(cx.bind(read, fifo.memory(&cx.context)));
        }
        calls.extend(is_relayed.then(|| Call {
            arguments: [written, read].map(Argument::Buffer).into(),
            ..movers::relay(cx, pass, fifo)
        }));
    }
    let end = |fifo: usize| fifos[fifo][usize::from(pass.units[pass.fifos[fifo].to].die == die)];
    for (mut call, ports, own_fifos) in pass
        .units
        .iter()
        .filter(|unit| unit.die == die)
        .flat_map(|unit| tasks(cx, unit))
    {
        let passed = ports
            .into_iter()
            .map(Source::Temporary)
            .chain(own_fifos.into_iter().map(end));
        call.arguments
            .iter_mut()
            .zip(passed)
            .for_each(|(argument, buffer)| *argument = Argument::Buffer(buffer));
        calls.push(call);
    }
    body.push(Stmt::Tasks(calls));
    let is_own = |port: &usize| {
        design.ports[*port].pass == number && design.die_of(&design.ports[*port]) == die
    };
    Region {
        pass: number,
        ports: (0..design.ports.len()).filter(is_own).collect(),
        crossings,
        body,
    }
}

/// In an order in which they could run one after another, each with the ports and FIFOs that it is to be passed.
fn tasks(cx: &mut Builder, unit: &Unit) -> Vec<(Call, Vec<usize>, Vec<usize>)> {
    let mover = |cx: &mut Builder, mover: &Mover| {
        (
            movers::task(cx, unit, mover),
            mover.ports.clone().collect(),
            vec![mover.fifo],
        )
    };
    let without_ports = |(call, fifos)| (call, Vec::new(), fifos);
    let mut tasks = Vec::from_iter(unit.loads.iter().map(|load| mover(cx, load)));
    tasks.push(
        match (&unit.task, &cx.design.fusion_plan.stages[unit.stage].form) {
            (Task::Window(task), Form::Window(window)) => {
                without_ports(window::task(cx, unit, window, task))
            }
            (Task::Tiled(task), Form::Tiled(tiled)) => {
                without_ports(tiled::task(cx, unit, tiled, task))
            }
            (Task::Plain(ports), _) => (plain::task(cx, unit, ports), ports.clone(), Vec::new()),
            _ => unreachable!("a task has its stage's form"),
        },
    );
    tasks.extend(unit.stores.iter().map(|store| mover(cx, store)));
    tasks
}

fn kernel(
    cx: &mut Builder,
    name: String,
    regions: Vec<Region>,
    buffers: &Buffers,
    wiring: &mut Wiring,
) -> Call {
    let ports = Vec::from_iter(regions.iter().flat_map(|region| region.ports.clone()));
    let crossings = Vec::from_iter(regions.iter().flat_map(|region| region.crossings.clone()));
    let (mut passes, mut branches) = (Vec::new(), Vec::new());
    for Region {
        pass,
        ports,
        crossings,
        body,
    } in regions
    {
        if cx.design.passes.len() == 1 {
            branches.push((cx.dag().int(1), body));
            passes.push((pass, name.clone()));
            continue;
        }
        let own = Function {
            kind: Kind::Separate,
            ..function(buffers, &ports, &SCALARS[1..], &crossings, body)
        };
        let (call, wanted) = (
            cx.define(&format!("{name}_pass{pass}"), own, &[]),
            cx.dag().named("pass"),
        );
        passes.push((pass, call.function.clone()));
        branches.push((
            cx.dag().binary_with(BinaryOp::Eq, wanted, pass as i64),
            vec![call.whole()],
        ));
    }
    let choice = branches
        .into_iter()
        .rfold(Block::new(), |otherwise, (test, then)| {
            match cx.dag().as_int(test) {
                Some(_) => then,
                None => vec![Stmt::If(test, then, otherwise)],
            }
        });
    let bundles = ports.iter().map(|port| {
        Stmt::Hint(
            Some(Source::Temporary(*port)),
            Hint::Bundle(cx.design.ports[*port].bundle),
        )
    });
    let top = Function {
        kind: Kind::Kernel {
            threads: [1; 3],
            resident: 1,
        },
        ..function(
            buffers,
            &ports,
            &SCALARS,
            &crossings,
            bundles.chain(choice).collect(),
        )
    };
    let call = cx.define(&name, top, &[]);
    // The linker's scripts know it by this name, which no identifier of ours can take from it.
    cx.functions
        .0
        .last_mut()
        .expect("it has just been defined")
        .name
        .clone_from(&name);
    wiring.kernels.push((
        Top {
            name: name.clone(),
            passes,
        },
        ports,
    ));
    Call {
        function: name,
        ..call
    }
}

fn function(
    buffers: &Buffers,
    ports: &[usize],
    scalars: &[&str],
    streams: &[Source],
    body: Block,
) -> Function {
    let mut function = buffers.function(ports.iter().copied().map(Source::Temporary), body);
    function.parameters.extend(
        scalars
            .iter()
            .map(|name| Parameter::Integer((*name).into())),
    );
    function
        .parameters
        .extend(streams.iter().copied().map(Parameter::Buffer));
    function
}
