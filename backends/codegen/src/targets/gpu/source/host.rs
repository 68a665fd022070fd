//! The exported functions, which launch the kernels.

use itertools::Itertools;
use minijinja::context;
use minijinja::value::Serde;
use spaces::program::{Program, Role, Source};

use crate::abi::{Abi, Extra, Member, MemberType, Residence};
use crate::expr::Symbol;
use crate::graph::Pipeline;
use crate::ir::{Argument, Cells, Grid, Module, Space, Stmt, Transfer};
use crate::print::{self, Dialect, Names, Printer, call, list, render};
use crate::targets::gpu::launch_plan::LaunchPlan;
use crate::targets::gpu::{Language, lower};
use crate::{Library, add_missing};

/// The identifiers that the host's text uses, or that the headers of CUDA or OpenCL have taken.
const RESERVED: &str = "self places KERNELS RINGS SOURCE FLAGS dim3 cl_mem cl_command_queue \
    threadIdx blockIdx blockDim gridDim warpSize";
const RINGS: (&str, &str) = ("tune-rings.h", include_str!("../runtime/tune-rings.h"));
const CUDA: &[(&str, &str)] = &[
    ("tune-cuda.h", include_str!("../runtime/tune-cuda.h")),
    RINGS,
];
const OPENCL: &[(&str, &str)] = &[
    ("tune-opencl.h", include_str!("../runtime/tune-opencl.h")),
    ("tune-queue.h", include_str!("../runtime/tune-queue.h")),
    RINGS,
];
const QUEUE: Extra = Extra {
    suffix: "queue",
    returns: "cl_command_queue",
    about: "The arrays must belong to this queue's context.",
    value: "plan->state.devices[0].queue",
};

struct Launcher<'a> {
    program: &'a Program,
    launch_plan: &'a LaunchPlan,
    is_cuda: bool,
}

/// The name of the file that holds a program's kernels.
pub fn kernel_file(program: &Program, language: Language) -> String {
    let extension = match language {
        Language::Cuda => "cu",
        Language::OpenCl => "cl",
    };
    format!("{}_kernels.{extension}", program.name)
}

/// Host code that launches a program's kernels, without them. `flags` are the user's, for an OpenCL driver.
pub fn host(
    program: &Program,
    language: Language,
    launch_plan: &LaunchPlan,
    flags: &[String],
) -> Library {
    let is_cuda = language == Language::Cuda;
    let mut launcher = Launcher {
        program,
        launch_plan,
        is_cuda,
    };
    let (abi, module) = (
        launcher.abi(),
        &Module {
            driver: lower::driver(launch_plan),
            ..Module::default()
        },
    );
    let values = context! {
        is_cuda,
        devices => launch_plan.devices,
        kernels => Serde(&launch_plan.kernels),
        rings => Serde(&launch_plan.rings),
        kernel_file => kernel_file(program, language),
        flags => in_quotes(&[&launch_plan.flags, flags].concat().join(" ")),
        driver => print::body(&mut launcher, module, &Names::new([]), &module.driver),
        assigned => Vec::from_iter(program.arrays.iter().positions(|array| array.role != Role::Input)),
        ..abi.context(None)
    };
    let (ending, runtime) = if is_cuda { ("cu", CUDA) } else { ("c", OPENCL) };
    let mut files = vec![
        (
            format!("{}.{ending}", program.name),
            render(include_str!("host.c.j2"), values),
        ),
        abi.header(),
    ];
    add_missing(&mut files, runtime.iter().copied());
    Library {
        files,
        abi,
        extra_bytes: launch_plan.extra_bytes(),
    }
}

impl Launcher<'_> {
    fn abi(&self) -> Abi {
        let kernels = self
            .launch_plan
            .kernels
            .iter()
            .map(|kernel| kernel.name.as_str());
        let names = Abi::array_names(self.program, RESERVED.split_whitespace().chain(kernels));
        let abi = |residence, options| match self.program.loops {
            Some(_) => Abi::of_loops(self.program, names, residence, options),
            None => Abi::new(&Pipeline::new(self.program), names, residence, options),
        };
        let waiting = "With one, a run returns once it is queued. Without, it waits for its end.";
        if self.is_cuda {
            let ty = MemberType::Pointer("struct CUstream_st *");
            let stream = Member::new("stream", ty, format!("A cudaStream_t. {waiting}"));
            return abi(Residence::Cuda, vec![stream]);
        }
        let ty = MemberType::Pointer("cl_command_queue");
        let mut options = vec![Member::new("queue", ty, format!("In order. {waiting}"))];
        options.extend((self.launch_plan.devices > 1).then(|| Member {
            length: Some(self.launch_plan.devices - 1),
            ..Member::new("others", ty, "On the devices that share the work.")
        }));
        Abi {
            extras: vec![QUEUE],
            ..abi(Residence::OpenCl, options)
        }
    }
}

impl Dialect for Launcher<'_> {
    fn symbol(symbol: &Symbol) -> String {
        if *symbol == Symbol::Time {
            "self->t".into()
        } else {
            symbol.to_string()
        }
    }

    fn spell(&mut self, printer: &mut Printer, statement: &Stmt) -> Option<String> {
        // A buffer's device, and its `tune_place`.
        let place = |printer: &mut Printer, source: Source| match printer.buffer(source).space {
            Space::Main {
                device, ring, slot, ..
            } => (
                device.to_string(),
                list([ring.to_string(), printer.value(slot)]),
            ),
            other => unreachable!("a host has no {other:?}"),
        };
        Some(match statement {
            Stmt::Launch(own, Grid::Blocks { count, .. }) => {
                let buffers = own.arguments.iter().filter_map(|argument| {
                    if let Argument::Buffer(source) = argument {
                        Some(*source)
                    } else {
                        None
                    }
                });
                let (devices, places): (Vec<String>, Vec<String>) =
                    buffers.map(|source| place(printer, source)).unzip();
                let number = self
                    .launch_plan
                    .kernels
                    .iter()
                    .position(|kernel| kernel.name == own.function)?;
                let blocks = format!("{}, {count}", printer.arguments(own).pop()?);
                let arguments = match self.is_cuda {
                    true => format!(
                        "{}, KERNELS[{number}], {blocks}, {}",
                        own.function,
                        list(&places)
                    ),
                    false => format!(
                        "{}, {number}, KERNELS[{number}].block, {blocks}, {}, (tune_place[]){}",
                        devices[0],
                        places.len(),
                        list(&places)
                    ),
                };
                call("tune_launch", ["self", &arguments])
            }
            Stmt::Copy(Transfer {
                cells: Cells::Between(bytes),
                to,
                from,
                ..
            }) => {
                let ([(to, slot), (from, _)], [start, end]) = (
                    [to.0, from.0].map(|source| place(printer, source)),
                    bytes[0].map(|id| printer.dag.linear_parts(id).1),
                );
                call(
                    "tune_send",
                    [
                        "self".into(),
                        format!("(tune_place){slot}"),
                        from,
                        to,
                        start.to_string(),
                        (end - start).to_string(),
                    ],
                )
            }
            Stmt::Rotate { ring, by, .. } => call(
                "tune_turn",
                ["self".into(), ring.to_string(), printer.value(*by)],
            ),
            _ => return None,
        })
    }
}

/// Text as it must stand between the quotes of a C string.
fn in_quotes(text: &str) -> String {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b" -_=+.,/:".contains(&byte);
    text.bytes()
        .map(|byte| {
            if is_plain(byte) {
                char::from(byte).to_string()
            } else {
                format!("\\{byte:03o}")
            }
        })
        .collect()
}
