//! OpenCL devices.

use std::path::Path;
use std::ptr::{null, null_mut};

use opencl3::command_queue::{CL_QUEUE_PROFILING_ENABLE, CommandQueue, enqueue_copy_buffer};
use opencl3::context::Context;
use opencl3::device::{
    CL_DEVICE_TYPE_ALL, CL_DEVICE_TYPE_CPU, CL_DEVICE_TYPE_GPU,
    CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT, Device,
};
use opencl3::error_codes::{
    CL_INVALID_WORK_GROUP_SIZE, CL_INVALID_WORK_ITEM_SIZE, CL_OUT_OF_RESOURCES, ClError,
};
use opencl3::event::Event;
use opencl3::kernel::{Kernel, set_kernel_arg};
use opencl3::memory::{Buffer, CL_MEM_READ_WRITE, ClMem};
use opencl3::platform::get_platforms;
use opencl3::program::Program;
use opencl3::types::CL_BLOCKING;

use super::device::{abandon, choose};
use super::{Argument, Description, Function, Gpu, Launch, Limits, MARGIN, Memory, Parameter};
use crate::host::memory::human_bytes;
use crate::host::process::excerpt;
use crate::{Error, Failure, Fault};
use codegen::targets::gpu::{Language, Profile};

const MOST_QUEUED: usize = 512;
/// Their numbers on the PCI bus.
const AMD: u32 = 0x1002;
const NVIDIA: u32 = 0x10de;

struct Found {
    /// Its platform's number and its own there, as in `0:1`.
    address: String,
    name: String,
    device: Device,
}

fn failed(cause: ClError) -> Error {
    Error::Failed(format!("OpenCL failed: {cause}"))
}

fn devices() -> Result<Vec<Found>, Error> {
    let mut found = Vec::new();
    for (outer, platform) in get_platforms().unwrap_or_default().iter().enumerate() {
        for (inner, id) in platform
            .get_devices(CL_DEVICE_TYPE_ALL)
            .unwrap_or_default()
            .into_iter()
            .enumerate()
        {
            let device = Device::new(id);
            let name = device.name().map_err(failed)?.trim().to_owned();
            found.push(Found {
                address: format!("{outer}:{inner}"),
                name,
                device,
            });
        }
    }
    if found.is_empty() {
        return Err(Error::Input(
            "there is no OpenCL device; install your GPU's driver, or PoCL for the CPU (on Debian, \
             `apt install pocl-opencl-icd ocl-icd-opencl-dev`)".into(),
        ));
    }
    Ok(found)
}

/// The devices of all platforms.
pub fn names() -> Result<Vec<String>, Error> {
    Ok(devices()?.into_iter().map(|found| found.name).collect())
}

/// By default the first GPU, or else the first device.
fn find(wanted: Option<&str>) -> Result<Found, Error> {
    let mut all = devices()?;
    let is_gpu = |found: &Found| {
        found
            .device
            .dev_type()
            .is_ok_and(|kind| kind & CL_DEVICE_TYPE_GPU != 0)
    };
    let place = match wanted {
        None => all.iter().position(is_gpu).unwrap_or(0),
        Some(wanted) => match all.iter().position(|found| found.address == wanted) {
            Some(place) => place,
            None => choose(&names()?, wanted)?,
        },
    };
    Ok(all.swap_remove(place))
}

/// The devices of a list such as `0,1`. Without one, there is the default device.
pub fn each_of(list: Option<&str>) -> Vec<Option<&str>> {
    match list {
        None => vec![None],
        Some(list) => list.split(',').map(|name| Some(name.trim())).collect(),
    }
}

pub fn describe(wanted: Option<&str>) -> Result<Description, Error> {
    let Found { name, device, .. } = find(wanted)?;
    let ask = || {
        let extents = device.max_work_item_sizes()?;
        let limits = Limits {
            block_threads: device.max_work_group_size()?,
            block: std::array::from_fn(|axis| extents.get(axis).copied().unwrap_or(1)),
            grid: [u32::MAX as usize; 3],
            shared_bytes: device.local_mem_size()? as usize,
            compute_units: device.max_compute_units()? as usize,
        };
        let limits = corrected(limits, device.vendor_id()?);
        let facts = [
            (
                "driver".into(),
                format!("{} ({})", device.driver_version()?, device.version()?),
            ),
            (
                "number of compute units".into(),
                limits.compute_units.to_string(),
            ),
        ];
        Ok(Description {
            name,
            facts: facts.into(),
            limits,
        })
    };
    ask().map_err(failed)
}

/// The limits that hold, where a vendor reports others.
fn corrected(mut limits: Limits, vendor: u32) -> Limits {
    match vendor {
        // It reports the size that it prefers. A kernel that states its own may have as many as fit one axis.
        AMD => limits.block_threads = limits.block_threads.max(limits.block[0]),
        // Its driver takes a few bytes of local memory for itself.
        NVIDIA => limits.shared_bytes = limits.shared_bytes.saturating_sub(16),
        _ => {}
    }
    limits
}

/// Also gives the device's address, as in `0:1`.
pub fn profile(wanted: Option<&str>) -> Result<(String, Profile), Error> {
    let (
        Found {
            address, device, ..
        },
        limits,
    ) = (find(wanted)?, describe(wanted)?.limits);
    let ask = || {
        // A simulator claims to be of every kind, and is there to check what GPUs get.
        let is_processor =
            device.dev_type()? & (CL_DEVICE_TYPE_CPU | CL_DEVICE_TYPE_GPU) == CL_DEVICE_TYPE_CPU;
        Ok(Profile {
            language: Language::OpenCl,
            limits,
            devices: 1,
            is_processor,
            has_doubles: device
                .extensions()?
                .split_whitespace()
                .any(|name| name == "cl_khr_fp64"),
            rounds_divisions: device.single_fp_config()? & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT != 0,
            constant_bytes: device.max_constant_buffer_size()? as usize,
            // OpenCL does not tell the rest. These are usual figures, for the cost model alone.
            unit_threads: 2048.max(limits.block_threads as i64),
            clock_hertz: 2e9,
            bytes_per_second: match is_processor {
                true => limits.compute_units.min(8) as f64 * 18e9,
                false => limits.compute_units as f64 * 14e9,
            },
            double_lanes: 16.0,
        })
    };
    Ok((address, ask().map_err(failed)?))
}

pub struct OpenCl {
    /// Each whole allocation, and the part between its margins.
    buffers: Vec<Option<(Buffer<u8>, Buffer<u8>)>>,
    kernels: Vec<Kernel>,
    /// Of the work since the last wait: the first, and any last.
    events: Vec<Event>,
    queued: usize,
    queue: CommandQueue,
    context: Context,
    device: Device,
}

impl OpenCl {
    pub fn open(wanted: Option<&str>) -> Result<Self, Error> {
        let device = find(wanted)?.device;
        let context = Context::from_device(&device).map_err(failed)?;
        let queue =
            CommandQueue::create_default(&context, CL_QUEUE_PROFILING_ENABLE).map_err(failed)?;
        Ok(Self {
            buffers: Vec::new(),
            kernels: Vec::new(),
            events: Vec::new(),
            queued: 0,
            queue,
            context,
            device,
        })
    }

    fn buffers(&self, memory: Memory) -> &(Buffer<u8>, Buffer<u8>) {
        self.buffers[memory]
            .as_ref()
            .expect("it has not been released")
    }

    fn note(&mut self, event: Event) {
        self.queued += 1;
        // Some drivers fail when a queue grows without end.
        if self.queued.is_multiple_of(MOST_QUEUED) {
            event.wait().unwrap_or_else(|cause| abandon(cause));
        }
        self.events.truncate(1);
        self.events.push(event);
    }

    /// `more` follows the source.
    fn build(&self, source: &Path, more: &str, flags: &[String]) -> Result<Program, Failure> {
        let text = std::fs::read_to_string(source)
            .map_err(|cause| Fault::Build.because(cause.to_string()))?
            + more;
        // The driver takes one string, and splits it at spaces that are not in quotes.
        let quote = |flag: &String| match (
            flag.contains(['"', '\0']),
            flag.contains(char::is_whitespace),
        ) {
            (true, _) => Err(Fault::Build.because(format!(
                "OpenCL cannot be given the flag {flag:?}; use `defines` for a macro"
            ))),
            (false, true) => Ok(format!("\"{flag}\"")),
            (false, false) => Ok(flag.clone()),
        };
        let options = flags
            .iter()
            .map(quote)
            .collect::<Result<Vec<_>, _>>()?
            .join(" ");
        let mut program = Program::create_from_source(&self.context, &text)
            .unwrap_or_else(|cause| abandon(cause));
        if let Err(cause) = program.build(&[self.device.id()], &options) {
            let log = program.get_build_log(self.device.id()).unwrap_or_default();
            return Err(Fault::Build.because(format!("{cause}\n{}", excerpt(&log))));
        }

        Ok(program)
    }

    fn add(&mut self, program: &Program, entry: &str) -> Result<Function, Failure> {
        let kernel = Kernel::create(program, entry).map_err(|cause| {
            let names = || program.kernel_names().split_terminator(';');
            Fault::Build.because(if names().any(|name| name == entry) {
                format!("the driver built the kernel `{entry}` and cannot load it: {cause}")
            } else {
                format!(
                    "there is no kernel `{entry}`; {}",
                    spaces::suggest(entry, names())
                )
            })
        })?;
        self.kernels.push(kernel);
        Ok(self.kernels.len() - 1)
    }

    fn bind(&self, kernel: &Kernel, arguments: &[Argument]) -> Result<(), Failure> {
        let offsets: Vec<_> = arguments
            .iter()
            .map(|argument| match argument {
                Argument::Inside(_, offset) => Some((*offset as i64).to_ne_bytes()),
                _ => None,
            })
            .collect();
        let pairs = arguments.iter().zip(&offsets);
        let arguments: Vec<_> = pairs
            .flat_map(|(argument, offset)| {
                [
                    Some(*argument),
                    offset.as_ref().map(|bytes| Argument::Value(bytes)),
                ]
            })
            .flatten()
            .collect();
        let taken = kernel.num_args().unwrap_or_else(|cause| abandon(cause));
        if taken as usize != arguments.len() {
            return Err(Fault::Run.because(format!(
                "the kernel takes {taken} arguments, and is given {}",
                arguments.len()
            )));
        }
        for (index, argument) in (0..).zip(&arguments) {
            // SAFETY: each pointer is valid for the size given with it, and the driver copies from it.
            let bound = unsafe {
                match argument {
                    Argument::Memory(memory) | Argument::Inside(memory, _) => {
                        kernel.set_arg(index, &self.buffers(*memory).1.get())
                    }
                    Argument::Value(bytes) => {
                        set_kernel_arg(kernel.get(), index, bytes.len(), bytes.as_ptr().cast())
                            .map_err(ClError)
                    }
                    Argument::Local(bytes) => kernel.set_arg_local_buffer(index, *bytes),
                }
            };
            bound.map_err(|cause| {
                Fault::Run.because(format!(
                    "argument {} does not have the kernel's type: {cause}",
                    index + 1
                ))
            })?;
        }
        match (
            kernel.get_local_mem_size(self.device.id()),
            self.device.local_mem_size(),
        ) {
            (Ok(needed), Ok(most)) if needed > most => Err(Fault::Infeasible.because(format!(
                "it needs {needed} bytes of local memory, and the device has {most}"
            ))),
            _ => Ok(()),
        }
    }
}

impl Gpu for OpenCl {
    fn allocate(&mut self, bytes: usize) -> Result<Memory, Error> {
        // SAFETY: the write blocks, and the part lies inside the whole.
        let allocate = || unsafe {
            let mut whole = Buffer::create(
                &self.context,
                CL_MEM_READ_WRITE,
                bytes + 2 * MARGIN,
                null_mut(),
            )?;
            // Some drivers find the memory only when it is first used, and that has to fail here.
            self.queue
                .enqueue_write_buffer(&mut whole, CL_BLOCKING, 0, &[0], &[])?;
            let part = whole.create_sub_buffer(CL_MEM_READ_WRITE, MARGIN, bytes)?;
            Ok::<_, ClError>((whole, part))
        };
        let buffers = allocate().map_err(|cause| {
            Error::Input(format!(
                "the device cannot hold an array of {}: {cause}",
                human_bytes(bytes as u64)
            ))
        })?;
        self.buffers.push(Some(buffers));
        Ok(self.buffers.len() - 1)
    }

    fn release(&mut self, memory: Memory) {
        self.buffers[memory] = None;
    }

    fn fill(&mut self, memory: Memory, byte: u8) {
        let whole = &mut self.buffers[memory]
            .as_mut()
            .expect("it has not been released")
            .0;
        // SAFETY: that is the whole buffer, and the driver copies the pattern before it returns.
        let filled = whole.size().and_then(|bytes| unsafe {
            self.queue
                .enqueue_fill_buffer(whole, &[byte], 0, bytes, &[])
        });
        filled
            .and_then(|event| event.wait())
            .unwrap_or_else(|cause| abandon(cause));
    }

    fn copy(&mut self, from: (Memory, usize), to: (Memory, usize), bytes: usize) {
        let (source, target) = (self.buffers(from.0).1.get(), self.buffers(to.0).1.get());
        // SAFETY: both buffers are live, and the driver checks the ranges.
        let event = unsafe {
            enqueue_copy_buffer(
                self.queue.get(),
                source,
                target,
                from.1,
                to.1,
                bytes,
                0,
                null(),
            )
        };
        self.note(Event::new(
            event.unwrap_or_else(|cause| abandon(ClError(cause))),
        ));
    }

    fn write(&mut self, memory: Memory, offset: usize, bytes: &[u8]) {
        // SAFETY: the call blocks, so the bytes outlive it.
        unsafe {
            self.queue.enqueue_write_buffer(
                &mut self.buffers[memory]
                    .as_mut()
                    .expect("it has not been released")
                    .0,
                CL_BLOCKING,
                offset,
                bytes,
                &[],
            )
        }
        .unwrap_or_else(|cause| abandon(cause));
    }

    fn read(&mut self, memory: Memory, offset: usize, bytes: &mut [u8]) {
        // SAFETY: the call blocks, so the bytes outlive it.
        unsafe {
            self.queue
                .enqueue_read_buffer(&self.buffers(memory).0, CL_BLOCKING, offset, bytes, &[])
        }
        .unwrap_or_else(|cause| abandon(cause));
    }

    fn load(
        &mut self,
        source: &Path,
        entry: &str,
        flags: &[String],
    ) -> Result<(Function, Vec<Parameter>), Failure> {
        let flags = [flags, &["-cl-kernel-arg-info".to_owned()]].concat();
        let function = self.add(&self.build(source, "", &flags)?, entry)?;
        let with_probes = |probes: &str| self.build(source, probes, &flags).ok();
        let parameters =
            super::opencl_signature::parameters(&self.kernels[function], &self.device, with_probes);
        let unknown = |cause| {
            Fault::Build.because(format!(
                "the driver does not tell the kernel's parameters: {cause}"
            ))
        };
        Ok((function, parameters.map_err(unknown)?))
    }

    fn load_all(
        &mut self,
        source: &Path,
        entries: &[(&str, usize)],
        flags: &[String],
    ) -> Result<Vec<Function>, Failure> {
        // A driver's cache knows a program by its text, so the header goes into that.
        let (whole, (name, header)) = (
            source.with_extension("whole.cl"),
            codegen::targets::gpu::DEVICE_HEADER,
        );
        let text = std::fs::read_to_string(source)
            .map(|text| text.replacen(&format!("#include \"{name}\""), header, 1));
        text.and_then(|text| std::fs::write(&whole, text))
            .map_err(|cause| Fault::Build.because(cause.to_string()))?;
        let program = self.build(&whole, "", flags)?;
        entries
            .iter()
            .map(|entry| self.add(&program, entry.0))
            .collect()
    }

    fn set_symbol(&mut self, _: Function, name: &str, _: &[u8]) -> Result<(), Failure> {
        Err(Fault::Run.because(format!("OpenCL cannot set the variable `{name}`")))
    }

    fn enqueue(
        &mut self,
        function: Function,
        launch: &Launch,
        arguments: &[Argument],
    ) -> Result<(), Failure> {
        let kernel = &self.kernels[function];
        self.bind(kernel, arguments)?;
        let threads: [usize; 3] = std::array::from_fn(|axis| {
            launch.grid[axis] * launch.block.map_or(1, |block| block[axis])
        });
        let block = launch.block.as_ref().map_or(null(), |block| block.as_ptr());
        // SAFETY: every argument is bound, and both arrays have an entry for each axis.
        let queued = unsafe {
            self.queue.enqueue_nd_range_kernel(
                kernel.get(),
                launch.axes as u32,
                null(),
                threads.as_ptr(),
                block,
                &[],
            )
        };
        let event = queued.map_err(|cause| {
            let fault = match cause.0 {
                CL_INVALID_WORK_GROUP_SIZE | CL_INVALID_WORK_ITEM_SIZE | CL_OUT_OF_RESOURCES => {
                    Fault::Infeasible
                }
                _ => Fault::Run,
            };
            fault.because(format!("the launch was refused: {cause}"))
        })?;
        self.note(event);
        // Another device's work may be queued before anything waits for this.
        self.queue.flush().map_err(|cause| abandon(cause))
    }

    fn finish(&mut self) -> f64 {
        let events = std::mem::take(&mut self.events);
        let Some((first, last)) = events.first().zip(events.last()) else {
            return 0.0;
        };
        let nanoseconds = || {
            last.wait()?;
            Ok::<_, ClError>(
                last.profiling_command_end()?
                    .saturating_sub(first.profiling_command_start()?),
            )
        };
        nanoseconds().unwrap_or_else(|cause| abandon(cause)) as f64 * 1e-9
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_vendors_get_the_limits_that_hold() {
        let reported = Limits {
            block_threads: 256,
            block: [1024; 3],
            shared_bytes: 49152,
            ..Limits::USUAL
        };
        let limits = [AMD, NVIDIA, 0x8086].map(|vendor| corrected(reported, vendor));
        assert_eq!(
            limits.map(|it| (it.block_threads, it.shared_bytes)),
            [(1024, 49152), (256, 49136), (256, 49152)]
        );
    }
}
