//! What `tune doctor` finds of a GPU: it builds, loads and runs a tiny kernel, as a search would.

use spaces::BackendSettings;

use super::compiler::Compiler;
use super::emulator::Emulator;
use super::pairing::pair;
use super::{Argument, Gpu, Launch, MARGIN, cuda, opencl};
use crate::host::process::{PROBE_DEADLINE, Scratch};
use crate::{Error, Failure, Finding};

const CUDA_KERNEL: &str = "extern \"C\" __global__ void\nanswer(int *cell) { *cell = 42; }\n";
const OPENCL_KERNEL: &str = "__kernel void answer(__global int *cell) { *cell = 42; }\n";

pub fn cuda(wanted: Option<&str>) -> Vec<Finding> {
    let (settings, found) = (BackendSettings::default(), cuda::describe(wanted));
    let device = found.as_ref().map_err(Error::clone).and_then(|(_, card)| {
        let (names, (major, minor)) = (cuda::names()?.join("; "), card.driver);
        Ok(format!(
            "{names} ({}, with a driver for CUDA {major}.{minor})",
            card.architecture
        ))
    });
    let paired = found.ok().map(|(_, card)| pair(&settings, card, None));
    let compiler = paired
        .clone()
        .map_or_else(|| Compiler::find(&settings), |paired| Ok(paired?.0));
    let run = |(compiler, target): (Compiler, String)| {
        let build =
            |source: &_| compiler.build(source, &[format!("-arch={target}")], PROBE_DEADLINE);
        try_out(
            &mut cuda::Cuda::open(wanted)?,
            wanted,
            ("answer.cu", CUDA_KERNEL),
            &build,
        )
    };
    let emulator = Emulator::find().map(|_| "--emulate checks kernels on this processor".into());
    let findings = [
        ("device", device),
        ("compiler", compiler.and_then(|compiler| compiler.version())),
    ];
    let kernel = paired
        .and_then(Result::ok)
        .map(|paired| ("kernel", run(paired)));
    let all = findings
        .into_iter()
        .chain(kernel)
        .chain([("emulator", emulator)]);
    all.map(|(item, found)| Finding::of(item, found)).collect()
}

pub fn opencl(wanted: Option<&str>) -> Vec<Finding> {
    let names = match opencl::names() {
        Ok(names) => names,
        Err(error) => return vec![Finding::of("device", Err(error))],
    };
    let run = |wanted| {
        let mut device = opencl::OpenCl::open(wanted)?;
        try_out(&mut device, wanted, ("answer.cl", OPENCL_KERNEL), &|_| {
            Ok(())
        })
    };
    let kernels = opencl::each_of(wanted)
        .into_iter()
        .map(|wanted| Finding::of("kernel", run(wanted)));
    let devices = names
        .into_iter()
        .enumerate()
        .map(|(number, name)| Finding::of(&format!("device {number}"), Ok(name)));
    devices.chain(kernels).collect()
}

fn try_out(
    gpu: &mut dyn Gpu,
    wanted: Option<&str>,
    (name, text): (&str, &str),
    build: &dyn Fn(&std::path::Path) -> Result<(), Failure>,
) -> Result<String, Error> {
    let unwritable = |cause| Error::Failed(format!("cannot write a temporary file: {cause}"));
    let failed = |failure| Error::Failed(format!("a tiny kernel failed: {failure}"));
    let scratch = Scratch::new().map_err(unwritable)?;
    let (source, mut cell) = (scratch.path().join(name), [0; 4]);
    std::fs::write(&source, text).map_err(unwritable)?;
    build(&source).map_err(failed)?;
    let (function, memory) = (
        gpu.load_all(&source, &[("answer", 0)], &[])
            .map_err(failed)?[0],
        gpu.allocate(cell.len())?,
    );
    let launch = Launch {
        axes: 1,
        grid: [1; 3],
        block: Some([1; 3]),
        shared_bytes: 0,
    };
    gpu.fill(memory, 0);
    gpu.enqueue(function, &launch, &[Argument::Memory(memory)])
        .map_err(failed)?;
    gpu.finish();
    gpu.read(memory, MARGIN, &mut cell);
    let device = wanted.map_or("the default device".into(), |name| {
        format!("the device `{name}`")
    });
    match i32::from_ne_bytes(cell) {
        42 => Ok(format!("a tiny one was built, loaded and run on {device}")),
        other => Err(Error::Failed(format!(
            "a tiny kernel gave {other} in place of 42"
        ))),
    }
}
