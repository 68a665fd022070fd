//! The host's side: `NAME.h`, the tables that `tune-host.h` runs a design from, and the linker's connections.

use spaces::program::{Role, Source};

use super::Emitter;
use super::kernels::Kernels;
use crate::abi::host::{Host, Status, array_list, steps};
use crate::abi::{Abi, Extra, Member, MemberType, Residence};
use crate::print::Block;
use crate::targets::hls::design::DeviceArray;

const TRAFFIC: Extra = Extra {
    suffix: "offchip_bytes",
    returns: "double",
    about: "In simulation: the bytes that the plan's kernels have moved to and from device memory.",
    value: "tune_device(plan)->device.traffic",
};

impl Emitter<'_> {
    /// The interface, and the source behind it.
    pub(super) fn host(&mut self, kernels: &Kernels) -> (Abi, String) {
        let (program, name) = (&self.pipeline.program, &self.pipeline.program.name);
        let names = program
            .arrays
            .iter()
            .map(|array| self.local(&array.name, ""))
            .collect();
        let about = format!("on a card: the bitstream. The default is {name}.xclbin");
        let options = vec![
            Member::new("xclbin", MemberType::Text, about),
            Member::new("device", MemberType::Int, "on a card: which one"),
        ];
        let abi = Abi {
            extras: vec![TRAFFIC],
            ..Abi::new(self.pipeline, names, Residence::Host, options)
        };
        let mut code = Block::of(format!(
            "#include \"{name}.h\"\n\n#include \"tune-host.h\"\n\n#ifndef TUNE_XRT"
        ));
        code.append(self.simulate(kernels));
        code.line("#endif\n");
        code.append(self.tables(kernels));
        code.blank();

        let mut create = Block::of(format!(
            "const char *xclbin = options && options->xclbin ? options->xclbin : \"{name}.xclbin\";"
        ));
        create.line("if (tune::attempt([&] { plan->own = new tune::Plan(design, xclbin, options ? options->device : 0); }))");
        create.line("    return tune_no_plan(plan, tune::error);");
        let mut run = Block::of(array_list(&abi));
        run.line(format!(
            "if (tune::attempt([&] {{ tune_device(plan)->run(arrays, plan->t, {}); }})) return tune_refuse({}, tune::error);",
            steps(&abi),
            Status::Device as i32
        ));
        let host = Host {
            members: Block::of("void *own;"),
            destroy: Block::of("delete tune_device(plan);"),
            create,
            run,
            ..Host::default()
        };
        code.append(host.functions(&abi));
        (abi, code.to_string())
    }

    /// Calls the kernels as functions, joined as the linker would join them.
    fn simulate(&mut self, kernels: &Kernels) -> Block {
        let mut body = Block::default();
        for crossing in &kernels.crossings {
            body.line(format!(
                "hls::stream<{}, {}> {2}(\"{2}\");",
                crossing.word, crossing.depth, crossing.name
            ));
        }
        body.line("TUNE_TASKS;");
        let mut first = 0;
        for kernel in &kernels.tops {
            let ports = (first..)
                .zip(&kernel.ports)
                .map(|(place, port)| format!("ports[{place}]->as<{}>()", self.port_type(*port)));
            let streams = kernel
                .streams
                .iter()
                .map(|stream| kernels.crossings[*stream].name.clone());
            let arguments: Vec<String> = ports
                .chain(["pass, t0, steps".into()])
                .chain(streams)
                .collect();
            body.line(format!(
                "TUNE_TASK({}(\n        {}));",
                kernel.top.name,
                arguments.join(",\n        ")
            ));
            first += kernel.ports.len();
        }
        body.line("TUNE_JOIN;");
        let mut code = self.typedefs();
        for kernel in &kernels.tops {
            code.line(format!("\n{};", kernel.signature));
        }
        code.blank();
        code.braced(
            "static void tune_simulate(tune::Buffer *const *ports, int pass, int t0, int steps)",
            body,
        );
        code
    }

    fn tables(&self, kernels: &Kernels) -> Block {
        let design = self.design;
        let mut code = Block::of("static const tune::Store tune_stores[] = {");
        design
            .stores
            .iter()
            .for_each(|store| code.line(format!("    {},", self.store_row(store))));
        code.line("};\n\nstatic const tune::Port tune_ports[] = {");
        for &number in kernels.tops.iter().flat_map(|kernel| &kernel.ports) {
            let port = &design.ports[number];
            code.line(format!(
                "    {{{}, {}}}, /* {} */",
                design.store(port),
                port.slot,
                kernels.port_names[number]
            ));
        }
        code.line("};\n\nstatic const tune::Kernel tune_kernels[] = {");
        kernels.tops.iter().for_each(|kernel| {
            code.line(format!(
                "    {{\"{}\", {}}},",
                kernel.top.name,
                kernel.ports.len()
            ))
        });
        let once = design.passes.iter().filter(|pass| pass.is_once).count();
        code.line("};\n\nstatic const tune::Design design = {");
        code.line(format!(
            "    tune_stores, {}, tune_ports, tune_kernels, {},",
            design.stores.len(),
            kernels.tops.len()
        ));
        code.line(format!(
            "    /* passes */ {}, /* of which run once */ {once}, /* steps in a launch */ {},",
            design.passes.len(),
            design.time_depth
        ));
        code.line("};");
        code
    }

    fn store_row(&self, store: &DeviceArray) -> String {
        let (argument, is_written) = match store.home {
            Source::Array { array, .. } => (
                array as i64,
                self.context.role(store.home) != Some(Role::Input),
            ),
            _ => (-1, false),
        };
        let axes = self.context.cells(store.home).into_iter().zip(&store.cells);
        let axes: Vec<String> = axes
            .map(|(own, padded)| {
                format!(
                    "{{{}, {}, {}}}",
                    own.len(),
                    padded.len(),
                    own.lo - padded.lo
                )
            })
            .collect();
        format!(
            "{{\"{}\", {argument}, {is_written}, {}, {}, {}, {}, {}, {{{}}}}}",
            self.context.name(store.home),
            self.context.element(store.home).bytes(),
            store.old,
            store.new,
            if store.is_spread {
                store.banks.start as i64
            } else {
                -1
            },
            axes.len(),
            axes.join(", ")
        )
    }

    pub(super) fn connectivity(&self, kernels: &Kernels) -> String {
        let (design, mut lines) = (self.design, vec!["[connectivity]".to_owned()]);
        let instance = |die: usize| format!("{}_1", kernels.tops[die].top.name);
        for (die, kernel) in kernels.tops.iter().enumerate() {
            lines.push(format!("nk={}:1:{}", kernel.top.name, instance(die)));
            lines.extend(
                (kernels.tops.len() > 1).then(|| format!("slr={}:SLR{die}", instance(die))),
            );

            for &number in &kernel.ports {
                let banks = &design.stores[design.store(&design.ports[number])].banks;
                let range = if banks.len() > 1 {
                    format!("{}:{}", banks.start, banks.end - 1)
                } else {
                    banks.start.to_string()
                };
                lines.push(format!(
                    "sp={}.{}:{}[{range}]",
                    instance(die),
                    kernels.port_names[number],
                    self.target.banks.tag()
                ));
            }
        }
        for crossing in &kernels.crossings {
            let [from, to] = crossing
                .dies
                .map(|die| format!("{}.{}", instance(die), crossing.name));
            lines.push(format!("stream_connect={from}:{to}:{}", crossing.depth));
        }
        lines.join("\n") + "\n"
    }
}
