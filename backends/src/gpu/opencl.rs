//! OpenCL devices.

use std::path::Path;
use std::ptr::{null, null_mut};

use opencl3::command_queue::{CL_QUEUE_PROFILING_ENABLE, CommandQueue};
use opencl3::context::Context;
use opencl3::device::{CL_DEVICE_TYPE_ALL, CL_DEVICE_TYPE_GPU, Device};
use opencl3::error_codes::{
    CL_INVALID_WORK_GROUP_SIZE, CL_INVALID_WORK_ITEM_SIZE, CL_OUT_OF_RESOURCES, ClError,
};
use opencl3::kernel::{Kernel, set_kernel_arg};
use opencl3::memory::{Buffer, CL_MEM_READ_WRITE, ClMem};
use opencl3::platform::get_platforms;
use opencl3::program::Program;
use opencl3::types::CL_BLOCKING;

use super::{
    Argument, Description, Function, Gpu, Launch, Limits, MARGIN, Memory, abandon, choose,
};
use crate::memory::human_bytes;
use crate::process::excerpt;
use crate::{Error, Failure, Fault};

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

pub struct OpenCl {
    /// Each whole allocation, and the part between its margins.
    buffers: Vec<(Buffer<u8>, Buffer<u8>)>,
    kernels: Vec<Kernel>,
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
            queue,
            context,
            device,
        })
    }

    fn bind(&self, kernel: &Kernel, arguments: &[Argument]) -> Result<(), Failure> {
        let taken = kernel.num_args().unwrap_or_else(|cause| abandon(cause));
        if taken as usize != arguments.len() {
            return Err(Fault::Run.because(format!(
                "the kernel takes {taken} arguments, and is given {}",
                arguments.len()
            )));
        }
        for (index, argument) in (0..).zip(arguments) {
            // SAFETY: each pointer is valid for the size given with it, and the driver copies from it.
            let bound = unsafe {
                match argument {
                    Argument::Memory(memory) => {
                        kernel.set_arg(index, &self.buffers[*memory].1.get())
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
        // SAFETY: no host memory is involved, and the part lies inside the whole.
        let allocate = || unsafe {
            let whole = Buffer::create(
                &self.context,
                CL_MEM_READ_WRITE,
                bytes + 2 * MARGIN,
                null_mut(),
            )?;
            let part = whole.create_sub_buffer(CL_MEM_READ_WRITE, MARGIN, bytes)?;
            Ok::<_, ClError>((whole, part))
        };
        let buffers = allocate().map_err(|cause| {
            Error::Input(format!(
                "the device cannot hold an array of {}: {cause}",
                human_bytes(bytes as u64)
            ))
        })?;
        self.buffers.push(buffers);
        Ok(self.buffers.len() - 1)
    }

    fn write(&mut self, memory: Memory, offset: usize, bytes: &[u8]) {
        // SAFETY: the call blocks, so the bytes outlive it.
        unsafe {
            self.queue.enqueue_write_buffer(
                &mut self.buffers[memory].0,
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
                .enqueue_read_buffer(&self.buffers[memory].0, CL_BLOCKING, offset, bytes, &[])
        }
        .unwrap_or_else(|cause| abandon(cause));
    }

    fn load(&mut self, source: &Path, entry: &str, flags: &[String]) -> Result<Function, Failure> {
        let text = std::fs::read_to_string(source)
            .map_err(|cause| Fault::Build.because(cause.to_string()))?;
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
        let kernel = Kernel::create(&program, entry).map_err(|_| {
            Fault::Build.because(format!(
                "there is no kernel `{entry}`; {}",
                spaces::suggest(entry, program.kernel_names().split_terminator(';'))
            ))
        })?;
        self.kernels.push(kernel);
        Ok(self.kernels.len() - 1)
    }

    fn set_symbol(&mut self, _: Function, name: &str, _: &[u8]) -> Result<(), Failure> {
        Err(Fault::Run.because(format!("OpenCL cannot set the variable `{name}`")))
    }

    fn launch(
        &mut self,
        function: Function,
        launch: &Launch,
        arguments: &[Argument],
    ) -> Result<f64, Failure> {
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
        let nanoseconds = || {
            event.wait()?;
            Ok::<_, ClError>(
                event
                    .profiling_command_end()?
                    .saturating_sub(event.profiling_command_start()?),
            )
        };
        Ok(nanoseconds().unwrap_or_else(|cause| abandon(cause)) as f64 * 1e-9)
    }
}
