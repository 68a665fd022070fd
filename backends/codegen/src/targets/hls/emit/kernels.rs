//! The dataflow regions, and a kernel for each die.

use std::collections::HashMap;

use super::{Callee, Emitter, Parameter, Top, call, heading};
use crate::print::{Block, c_type};
use crate::targets::hls::design::{Pass, Task, Unit};
use crate::targets::hls::stage::Form;

/// What every kernel takes after its ports.
const SCALARS: [&str; 3] = ["pass", "t0", "steps"];

pub(super) struct Kernels {
    pub tops: Vec<Kernel>,
    /// For each port.
    pub port_names: Vec<String>,
    pub crossings: Vec<Crossing>,
}

pub(super) struct Kernel {
    pub top: Top,
    pub ports: Vec<usize>,
    /// By their places among the crossings.
    pub streams: Vec<usize>,
    pub signature: String,
}

/// A FIFO from one die to another.
pub(super) struct Crossing {
    pub name: String,
    pub word: String,
    pub depth: i64,
    pub dies: [usize; 2],
}

/// One die's share of a pass.
struct Region {
    ports: Vec<usize>,
    streams: Vec<usize>,
    body: Block,
}

impl Emitter<'_> {
    pub(super) fn kernels(&mut self) -> Kernels {
        let design = self.design;
        let mut kernels = Kernels {
            tops: Vec::new(),
            port_names: Vec::new(),
            crossings: Vec::new(),
        };
        for port in &design.ports {
            let wish = format!(
                "{}_{}",
                self.context.name(port.home),
                if port.writes { "write" } else { "read" }
            );
            kernels.port_names.push(self.distinct(&wish));
        }
        let mut regions: Vec<Vec<(usize, Region)>> =
            (0..design.dies.len().max(1)).map(|_| Vec::new()).collect();
        for (number, pass) in design.passes.iter().enumerate() {
            let (names, crossings) = self.name_fifos(pass, &mut kernels.crossings);
            for (die, regions) in regions
                .iter_mut()
                .enumerate()
                .filter(|(die, _)| pass.units.iter().any(|unit| unit.die == *die))
            {
                regions.push((
                    number,
                    self.region(number, die, &names, &crossings, &kernels.port_names),
                ));
            }
        }
        let several = regions.len() > 1;
        for (die, regions) in regions.into_iter().enumerate() {
            let name = &self.pipeline.program.name;
            let name = if several {
                format!("{name}_die{die}")
            } else {
                format!("{name}_kernel")
            };
            let kernel = self.kernel(name, regions, &kernels);
            kernels.tops.push(kernel);
        }
        kernels
    }

    /// The name of each, and the places among the crossings of those that join two dies.
    fn name_fifos(
        &mut self,
        pass: &Pass,
        crossings: &mut Vec<Crossing>,
    ) -> (Vec<String>, HashMap<usize, usize>) {
        let (mut names, mut places) = (Vec::new(), HashMap::new());
        for (number, fifo) in pass.fifos.iter().enumerate() {
            let (from, to) = (&pass.units[fifo.from], &pass.units[fifo.to]);
            let step = if self.design.time_depth > 1 {
                format!("_step{}", to.step)
            } else {
                String::new()
            };
            let reader = match to.stores.iter().any(|store| store.fifo == number) {
                true => "memory",
                false => &self.design.fusion_plan.stages[to.stage].name,
            };
            let name = self.distinct(&format!(
                "{}_to_{reader}{step}",
                self.context.name(fifo.source)
            ));
            if from.die != to.die {
                places.insert(number, crossings.len());
                let word = self.word(fifo.source, fifo.word);
                crossings.push(Crossing {
                    name: name.clone(),
                    word,
                    depth: fifo.depth,
                    dies: [from.die, to.die],
                });
            }
            names.push(name);
        }
        (names, places)
    }

    fn region(
        &mut self,
        number: usize,
        die: usize,
        fifos: &[String],
        crossings: &HashMap<usize, usize>,
        ports: &[String],
    ) -> Region {
        let design = self.design;
        let pass = &design.passes[number];
        let (mut streams, mut body) = (Vec::new(), Block::of("#pragma HLS dataflow"));
        for (place, (fifo, name)) in pass.fifos.iter().zip(fifos).enumerate() {
            match crossings.get(&place) {
                _ if pass.units[fifo.from].die != die && pass.units[fifo.to].die != die => {}
                Some(crossing) => streams.push(*crossing),
                None => {
                    body.line(format!(
                        "hls::stream<{}, {}> {name}(\"{name}\");",
                        self.word(fifo.source, fifo.word),
                        fifo.depth
                    ));
                    self.bind_fifo(&mut body, name, fifo.memory(&self.context));
                }
            }
        }
        body.line("TUNE_TASKS;");
        for unit in pass.units.iter().filter(|unit| unit.die == die) {
            for (callee, own_ports, own_fifos) in self.tasks(unit) {
                let arguments = own_ports
                    .iter()
                    .map(|port| &ports[*port])
                    .chain(own_fifos.iter().map(|fifo| &fifos[*fifo]));
                let arguments: Vec<&str> = arguments
                    .map(String::as_str)
                    .chain(callee.time.iter().copied())
                    .collect();
                body.line(format!(
                    "TUNE_TASK({}({}));",
                    callee.name,
                    arguments.join(", ")
                ));
            }
        }
        body.line("TUNE_JOIN;");
        let is_own = |port: &usize| {
            design.ports[*port].pass == number && design.die_of(&design.ports[*port]) == die
        };
        Region {
            ports: (0..ports.len()).filter(is_own).collect(),
            streams,
            body,
        }
    }

    /// In an order in which they could run one after another, each with its ports and FIFOs.
    fn tasks(&mut self, unit: &Unit) -> Vec<(Callee, Vec<usize>, Vec<usize>)> {
        let mut tasks: Vec<_> = unit
            .loads
            .iter()
            .map(|load| (self.mover(unit, load), vec![load.port], vec![load.fifo]))
            .collect();
        let without_ports = |(callee, fifos)| (callee, Vec::new(), fifos);
        tasks.push(
            match (&unit.task, &self.design.fusion_plan.stages[unit.stage].form) {
                (Task::Window(task), Form::Window(window)) => {
                    without_ports(self.window(unit, window, task))
                }
                (Task::Tiled(task), Form::Tiled(tiled)) => {
                    without_ports(self.tiled(unit, tiled, task))
                }
                (Task::Plain(ports), _) => (self.plain(unit, ports), ports.clone(), Vec::new()),
                _ => unreachable!("a task has its stage's form"),
            },
        );
        tasks.extend(
            unit.stores
                .iter()
                .map(|store| (self.mover(unit, store), vec![store.port], vec![store.fifo])),
        );
        tasks
    }

    fn kernel(&mut self, name: String, regions: Vec<(usize, Region)>, kernels: &Kernels) -> Kernel {
        let ports: Vec<usize> = regions
            .iter()
            .flat_map(|(_, region)| region.ports.clone())
            .collect();
        let streams: Vec<usize> = regions
            .iter()
            .flat_map(|(_, region)| region.streams.clone())
            .collect();
        let mut body = self.interfaces(&ports, &streams, kernels);
        let mut passes = Vec::new();
        for (pass, region) in regions {
            if self.design.passes.len() == 1 {
                body.append(region.body);
                passes.push((pass, name.clone()));
                continue;
            }
            let parameters =
                self.parameters(&region.ports, &SCALARS[1..], &region.streams, kernels);
            let function = self.define(
                &format!("{name}_pass{pass}"),
                "",
                &parameters,
                super::with_pragma("inline off", region.body),
            );
            body.line(format!(
                "{}if (pass == {pass}) {}",
                if passes.is_empty() { "" } else { "else " },
                call(&function, &parameters)
            ));
            passes.push((pass, function));
        }
        let signature = heading(
            &format!("extern \"C\" void {name}"),
            &self.parameters(&ports, &SCALARS, &streams, kernels),
        );
        self.functions.blank();
        self.functions.braced(signature.clone(), body);
        Kernel {
            top: Top { name, passes },
            ports,
            streams,
            signature,
        }
    }

    fn parameters(
        &mut self,
        ports: &[usize],
        scalars: &[&str],
        streams: &[usize],
        kernels: &Kernels,
    ) -> Vec<Parameter> {
        let ports = ports
            .iter()
            .map(|port| Parameter::new(&self.port_type(*port), &kernels.port_names[*port]));
        let streams = streams.iter().map(|stream| &kernels.crossings[*stream]);
        ports
            .chain(scalars.iter().map(|name| Parameter::new("int", name)))
            .chain(streams.map(|stream| Parameter::stream(&stream.word, &stream.name)))
            .collect()
    }

    fn interfaces(&self, ports: &[usize], streams: &[usize], kernels: &Kernels) -> Block {
        let mut code = Block::default();
        for &number in ports {
            let (port, name) = (&self.design.ports[number], &kernels.port_names[number]);
            let words = crate::expr::cells(&self.design.stores[self.design.store(port)].cells)
                / port.word as f64;
            code.line(format!(
                "#pragma HLS interface mode=m_axi port={name} bundle=gmem{} offset=slave depth={words} \
                 max_read_burst_length=64 max_write_burst_length=64",
                port.bundle
            ));
        }
        let controlled = ports
            .iter()
            .map(|port| kernels.port_names[*port].as_str())
            .chain(SCALARS)
            .chain(["return"]);
        controlled.for_each(|name| {
            code.line(format!(
                "#pragma HLS interface mode=s_axilite port={name} bundle=control"
            ))
        });
        for stream in streams {
            code.line(format!(
                "#pragma HLS interface mode=axis port={}",
                kernels.crossings[*stream].name
            ));
        }
        code
    }

    /// Plain loops take single cells.
    pub(super) fn port_type(&mut self, number: usize) -> String {
        let port = &self.design.ports[number];
        let word = match self.design.passes[port.pass].units[port.unit].task {
            Task::Plain(_) => c_type(self.context.element(port.home)).to_owned(),
            _ => self.word(port.home, port.word),
        };
        format!(
            "tune_port<{}{word}>",
            if port.writes { "" } else { "const " }
        )
    }
}
