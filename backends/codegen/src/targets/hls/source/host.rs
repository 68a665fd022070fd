//! The host's side: `NAME.h`, the tables that `tune-host.h` runs a design from, and the linker's connections.

use minijinja::{Value, context};
use spaces::program::{Program, Source};

use super::dialect::{Vitis, heading};
use crate::abi::{Abi, Extra, Member, MemberType, Residence};
use crate::graph::Pipeline;
use crate::ir::{Argument, Buffer, Function, Hint, Parameter, Ring, Space, Stmt};
use crate::print::{self, Access, Dialect, Printer, c_type, call};
use crate::targets::hls::Target;
use crate::targets::hls::design::{Design, DeviceArray};
use crate::targets::hls::lower::{Lowering, Wiring};

const TRAFFIC: Extra = Extra {
    suffix: "offchip_bytes",
    returns: "double",
    about: "In simulation: the bytes that the plan's kernels have moved to and from device memory.",
    value: "tune_device(plan)->device.traffic",
};

/// A design's interface, given what makes one from its options.
pub fn abi(program: &Program, with_options: impl FnOnce(Vec<Member>) -> Abi) -> Abi {
    let about = format!(
        "on a card: the bitstream. The default is {}.xclbin",
        program.name
    );
    let options = vec![
        Member::new("xclbin", MemberType::Text, about),
        Member::new("device", MemberType::Int, "on a card: which one"),
    ];
    Abi {
        extras: vec![TRAFFIC],
        ..with_options(options)
    }
}

/// The interface, and what the template of the source behind it needs.
pub fn source(
    pipeline: &Pipeline,
    design: &Design,
    Lowering {
        module,
        names,
        array_names,
        wiring,
        copiers,
    }: &Lowering,
) -> (Abi, Value) {
    let (program, context) = (&pipeline.program, design.context());
    let abi = abi(program, |options| {
        Abi::new(pipeline, array_names.clone(), Residence::Host, options)
    });
    let store = |store: &DeviceArray| {
        context! {
            name => context.name(store.home),
            bytes => store.bytes(context) as u64,
            slots => store.old + store.new,
            first_bank => if store.is_spread { store.banks.start as i64 } else { -1 },
        }
    };
    let port = |number: &usize| context! { store => design.ports[*number].store, slot => design.ports[*number].slot, name => wiring.port_names[*number].as_str() };
    let kernels = wiring.kernels.iter().map(|(top, ports)| context! { name => top.name.as_str(), ports => Vec::from_iter(ports.iter().map(port)) });
    let mut host = Host {
        arrays: program.arrays.len(),
        rings: &module.rings,
    };
    let mut copier = |function: &Function| {
        let pointer = |parameter: &Parameter| match parameter {
            Parameter::Buffer(source) => {
                print::pointer_parameter(&function.buffers[source], "__restrict")
            }
            other => unreachable!("a copier takes no {other:?}"),
        };
        let pointers = Vec::from_iter(function.parameters.iter().map(pointer));
        let heading = print::heading(&format!("static void {}", function.name), &pointers);
        let body = print::body(&mut host, module, names, function);
        print::definition(function, &heading, &body)
    };
    let copiers = String::from_iter(module.functions[..*copiers].iter().map(&mut copier));
    let values = context! {
        copiers,
        words => super::words(module),
        signatures => Vec::from_iter(wiring.kernels.iter().filter_map(|(top, _)| module.function(&top.name)).map(heading)),
        simulation => module.functions.last().map(|launch| print::body(&mut Vitis::new(module), module, names, launch)),
        stores => Vec::from_iter(design.stores.iter().map(store)),
        kernels => Vec::from_iter(kernels),
        driver => print::body(&mut host, module, names, &module.driver),
    };
    (abi, values)
}

/// Calls of a `tune::Plan`, whose stores are the rings after the caller's arrays.
struct Host<'a> {
    arrays: usize,
    rings: &'a [Ring],
}

impl Host<'_> {
    /// Its ring, and the text of its slot.
    fn place(printer: &mut Printer, source: Source) -> (usize, String) {
        match printer.buffer(source).space {
            Space::Main { ring, slot, .. } => (ring, printer.value(slot)),
            other => unreachable!("a host has no {other:?}"),
        }
    }

    fn pointer(&self, printer: &mut Printer, argument: &Argument) -> String {
        let Argument::Buffer(source) = argument else {
            unreachable!("a copier takes only buffers");
        };
        let (ring, slot) = Self::place(printer, *source);
        let element = printer.buffer(*source).element;
        let (cell, cells) = (c_type(element), self.rings[ring].bytes / element.bytes());
        match ring.checked_sub(self.arrays) {
            Some(store) => format!("({cell} *)device.buffer({store}, {slot}).host"),
            None if slot == "0" => format!("({cell} *)arrays[{ring}]"),
            None => format!("({cell} *)arrays[{ring}] + {slot} * {cells}L"),
        }
    }
}

impl Dialect for Host<'_> {
    fn access(&self, _: &Function, _: &Buffer) -> Access {
        Access::Flat
    }

    fn spell(&mut self, printer: &mut Printer, statement: &Stmt) -> Option<String> {
        Some(match statement {
            Stmt::Launch(own, _) => call("device.launch", printer.arguments(own)),
            Stmt::Rotate { ring, by, .. } => call(
                "device.turn",
                [(ring - self.arrays).to_string(), printer.value(*by)],
            ),
            Stmt::Call(own, _) => {
                let pointers = own.arguments.iter().map(|it| self.pointer(printer, it));
                call(&own.function, pointers)
            }
            Stmt::Hint(Some(source), hint) => {
                let (ring, slot) = Self::place(printer, *source);
                let verb = if *hint == Hint::ToDevice {
                    "send"
                } else {
                    "fetch"
                };
                format!("device.buffer({}, {slot}).{verb}();", ring - self.arrays)
            }
            _ => return None,
        })
    }
}

pub fn connectivity(design: &Design, target: &Target, wiring: &Wiring) -> String {
    let (instance, mut lines) = (
        |die: usize| format!("{}_1", wiring.kernels[die].0.name),
        vec!["[connectivity]".to_owned()],
    );
    for (die, (top, ports)) in wiring.kernels.iter().enumerate() {
        lines.push(format!("nk={}:1:{}", top.name, instance(die)));
        lines.extend((wiring.kernels.len() > 1).then(|| format!("slr={}:SLR{die}", instance(die))));
        for &number in ports {
            let banks = &design.stores[design.ports[number].store].banks;
            let range = if banks.len() > 1 {
                format!("{}:{}", banks.start, banks.end - 1)
            } else {
                banks.start.to_string()
            };
            lines.push(format!(
                "sp={}.{}:{}[{range}]",
                instance(die),
                wiring.port_names[number],
                target.banks.tag()
            ));
        }
    }
    for crossing in &wiring.crossings {
        let [from, to] = crossing
            .dies
            .map(|die| format!("{}.{}", instance(die), crossing.name));
        lines.push(format!("stream_connect={from}:{to}:{}", crossing.depth));
    }
    lines.join("\n") + "\n"
}
