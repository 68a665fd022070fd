//! NVIDIA GPUs, through the driver's own interface.

use std::ffi::{CString, c_void};
use std::path::Path;
use std::ptr::null_mut;

use cudarc::driver::result::{
    self, DriverError, ctx, device, event, function, module, primary_ctx,
};
use cudarc::driver::sys::{self, CUdevice_attribute as Attribute, CUfunction_attribute, CUresult};

use super::Parameter;
use super::architecture::Architecture;
use super::device::{abandon, choose};
use super::nvcc::Signature;
use super::pairing::Card;
use super::{Argument, Description, Function, Gpu, Launch, Limits, MARGIN, Memory};
use crate::host::memory::human_bytes;
use crate::{Error, Failure, Fault, Problem};
use codegen::targets::gpu::Profile;

/// About the most that a context, its kernels and their stacks take of a card.
const RESERVED_BYTES: usize = 1536 << 20;

fn failed(cause: DriverError) -> Error {
    Error::Input(format!("the CUDA driver failed: {cause}"))
}

/// The GPUs that this process may use.
pub fn names() -> Result<Vec<String>, Error> {
    // SAFETY: it only tries to load the driver. Without this test, cudarc would panic.
    if !unsafe { sys::is_culib_present() } {
        return Err(Error::Input(
            "there is no NVIDIA driver here (libcuda.so), which a machine with a GPU has".into(),
        ));
    }
    let ask = || {
        result::init()?;
        (0..device::get_count()?)
            .map(|number| device::get_name(device::get(number)?))
            .collect::<Result<_, _>>()
    };
    ask().map_err(failed)
}

/// Whether this is plainly a machine without a GPU, as opposed to one whose driver is broken.
pub fn is_absent() -> bool {
    use CUresult::{CUDA_ERROR_NO_DEVICE, CUDA_ERROR_STUB_LIBRARY};
    // SAFETY: it only tries to load the driver.
    !unsafe { sys::is_culib_present() }
        || matches!(
            result::init(),
            Err(DriverError(CUDA_ERROR_NO_DEVICE | CUDA_ERROR_STUB_LIBRARY))
        )
}

/// The GPU that the user has named. Otherwise this machine's workers take turns over those that are like the first.
pub fn assigned(problem: &Problem) -> Option<String> {
    problem.device("cuda").or_else(|| {
        let alike = alike().filter(|_| problem.options.seat > 0)?;
        Some(alike[problem.options.seat % alike.len()].to_string())
    })
}

fn alike() -> Option<Vec<usize>> {
    let names = names().ok().filter(|names| !names.is_empty())?;
    Some(
        (0..names.len())
            .filter(|number| names[*number] == names[0])
            .collect(),
    )
}

/// Refuses a worker whose GPU already has one, if that takes one process at a time.
pub fn require_room(problem: &Problem) -> Result<(), Error> {
    const EXCLUSIVE_PROCESS: i32 = 3;
    let gpus = alike()
        .filter(|_| problem.device("cuda").is_none())
        .map_or(1, |alike| alike.len());
    let gpu = find(assigned(problem).as_deref())?;
    // SAFETY: the driver gave us this device.
    match unsafe { device::get_attribute(gpu, Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_MODE) } {
        Ok(EXCLUSIVE_PROCESS) if problem.options.seat >= gpus => Err(Error::Input(
            "its GPU is in exclusive-process mode, and has a worker".into(),
        )),
        _ => Ok(()),
    }
}

fn find(wanted: Option<&str>) -> Result<sys::CUdevice, Error> {
    device::get(choose(&names()?, wanted.unwrap_or("0"))? as i32).map_err(failed)
}

/// Where a GPU is on the bus, which does not depend on the GPUs that this process may see.
pub fn address(wanted: Option<&str>) -> Result<String, Error> {
    use Attribute::*;
    let gpu = find(wanted)?;
    let parts = [
        CU_DEVICE_ATTRIBUTE_PCI_DOMAIN_ID,
        CU_DEVICE_ATTRIBUTE_PCI_BUS_ID,
        CU_DEVICE_ATTRIBUTE_PCI_DEVICE_ID,
    ];
    // SAFETY: the driver gave us this device.
    let numbers = parts
        .into_iter()
        .map(|part| unsafe { device::get_attribute(gpu, part) });
    let numbers = numbers.collect::<Result<Vec<_>, _>>().map_err(failed)?;
    Ok(format!(
        "{:08x}:{:02x}:{:02x}.0",
        numbers[0], numbers[1], numbers[2]
    ))
}

/// A typical card's profile, with what this one says of itself.
pub fn refine(wanted: Option<&str>, typical: Profile) -> Result<Profile, Error> {
    use Attribute::*;
    let gpu = find(wanted)?;
    let get = |attribute| {
        // SAFETY: the driver gave us this device.
        unsafe { device::get_attribute(gpu, attribute) }
            .ok()
            .filter(|value| *value > 0)
            .map(f64::from)
    };
    let bus = get(CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE)
        .zip(get(CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH));
    Ok(Profile {
        unit_threads: get(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR)
            .map_or(typical.unit_threads, |threads| threads as i64),
        clock_hertz: get(CU_DEVICE_ATTRIBUTE_CLOCK_RATE)
            .map_or(typical.clock_hertz, |kilohertz| kilohertz * 1e3),
        // Two transfers in each cycle.
        bytes_per_second: bus.map_or(typical.bytes_per_second, |(kilohertz, bits)| {
            2e3 * kilohertz * bits / 8.0
        }),
        ..typical
    })
}

/// Also gives what a compiler has to suit.
pub fn describe(wanted: Option<&str>) -> Result<(Description, Card), Error> {
    use Attribute::*;
    let gpu = find(wanted)?;
    // SAFETY: the driver gave us this device.
    let get =
        |attribute| unsafe { device::get_attribute(gpu, attribute) }.map(|value| value as usize);
    let ask = || {
        let limits = Limits {
            block_threads: get(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK)?,
            block: [
                get(CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X)?,
                get(CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y)?,
                get(CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z)?,
            ],
            grid: [
                get(CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X)?,
                get(CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y)?,
                get(CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z)?,
            ],
            shared_bytes: get(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)?,
            compute_units: get(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?,
        };
        let mut version = 0;
        // SAFETY: the pointer is valid for the call.
        unsafe { sys::cuDriverGetVersion(&mut version) }.result()?;
        let module = std::fs::read_to_string("/sys/module/nvidia/version").unwrap_or_default();
        let facts = [
            (
                "driver".into(),
                format!("CUDA {version} {module}").trim().into(),
            ),
            (
                "number of compute units".into(),
                limits.compute_units.to_string(),
            ),
        ];
        let number = 10 * get(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?
            + get(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
        let card = Card {
            architecture: Architecture::of_number(number as u32),
            driver: (version as u32 / 1000, version as u32 % 1000 / 10),
        };
        Ok((
            Description {
                name: device::get_name(gpu)?,
                facts: facts.into(),
                limits,
            },
            card,
        ))
    };
    ask().map_err(failed)
}

/// Serves the thread that opened it, where its context is current.
pub struct Cuda {
    /// Each one's start and its bytes, margins included.
    allocations: Vec<(sys::CUdeviceptr, usize)>,
    kernels: Vec<Loaded>,
    /// Recorded before and after some work.
    events: [sys::CUevent; 2],
    is_timing: bool,
}

struct Loaded {
    module: sys::CUmodule,
    function: sys::CUfunction,
    /// The dynamic shared memory that it has been allowed.
    shared_bytes: usize,
}

// SAFETY: the handles are the driver's, which locks for itself. On another thread, calls only fail.
unsafe impl Send for Cuda {}

/// Only errors known to leave the context usable are returned.
fn refusal(cause: DriverError, attempt: &str) -> Failure {
    use CUresult::*;
    let fault = match cause.0 {
        CUDA_ERROR_INVALID_VALUE
        | CUDA_ERROR_OUT_OF_MEMORY
        | CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES => Fault::Infeasible,
        CUDA_ERROR_NOT_FOUND
        | CUDA_ERROR_INVALID_IMAGE
        | CUDA_ERROR_INVALID_PTX
        | CUDA_ERROR_NO_BINARY_FOR_GPU => Fault::Build,
        _ => abandon(cause),
    };
    fault.because(format!("cannot {attempt}: {cause}"))
}

fn c_name(name: &str) -> CString {
    CString::new(name).expect("an identifier has no NUL")
}

impl Cuda {
    pub fn open(wanted: Option<&str>) -> Result<Self, Error> {
        let gpu = find(wanted)?;
        // SAFETY: the driver gave us this device, and the context is kept until the process ends.
        unsafe { primary_ctx::retain(gpu).and_then(|context| ctx::set_current(context)) }
            .map_err(failed)?;
        let event = || event::create(sys::CUevent_flags::CU_EVENT_DEFAULT).map_err(failed);
        Ok(Self {
            allocations: Vec::new(),
            kernels: Vec::new(),
            events: [event()?, event()?],
            is_timing: false,
        })
    }

    fn cell(&self, (memory, offset): (Memory, usize)) -> sys::CUdeviceptr {
        self.allocations[memory].0 + (MARGIN + offset) as u64
    }

    fn start_timing(&mut self) {
        if !std::mem::replace(&mut self.is_timing, true) {
            // SAFETY: the event is live.
            unsafe { event::record(self.events[0], null_mut()) }
                .unwrap_or_else(|cause| abandon(cause));
        }
    }

    /// Loads the cubin beside a source for good.
    fn module(source: &Path) -> Result<sys::CUmodule, Failure> {
        let mut image = std::fs::read(source.with_extension("cubin"))
            .map_err(|cause| Fault::Build.because(format!("the build left no cubin: {cause}")))?;
        image.push(0);
        // SAFETY: the image is a whole cubin, or PTX that ends in a NUL.
        unsafe { module::load_data(image.as_ptr().cast()) }
            .map_err(|cause| refusal(cause, "load the kernel"))
    }

    fn add(&mut self, module: sys::CUmodule, name: &str) -> Result<Function, Failure> {
        // SAFETY: the module is loaded.
        let function = unsafe { module::get_function(module, c_name(name)) }
            .map_err(|cause| refusal(cause, "load the kernel"))?;
        self.kernels.push(Loaded {
            module,
            function,
            shared_bytes: 0,
        });
        Ok(self.kernels.len() - 1)
    }

    /// Beyond 48 KiB, a kernel has to opt in.
    fn allow_shared(&mut self, function: Function, bytes: usize) -> Result<(), Failure> {
        let kernel = &mut self.kernels[function];
        if bytes > kernel.shared_bytes {
            let opt_in = CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
            // SAFETY: the function is loaded.
            unsafe { function::set_function_attribute(kernel.function, opt_in, bytes as i32) }
                .map_err(|cause| refusal(cause, "give the kernel its shared memory"))?;
            kernel.shared_bytes = bytes;
        }
        Ok(())
    }

    /// The bytes of each argument.
    fn values(&self, arguments: &[Argument]) -> Vec<Vec<u8>> {
        let value = |argument: &Argument| match argument {
            Argument::Memory(memory) => self.cell((*memory, 0)).to_ne_bytes().into(),
            Argument::Inside(memory, offset) => self.cell((*memory, *offset)).to_ne_bytes().into(),
            Argument::Value(bytes) => bytes.to_vec(),
            Argument::Local(_) => Vec::new(),
        };
        arguments.iter().map(value).collect()
    }
}

impl Gpu for Cuda {
    fn allocate(&mut self, bytes: usize) -> Result<Memory, Error> {
        // SAFETY: the memory is written before it is read.
        let start = unsafe { result::malloc_sync(bytes + 2 * MARGIN) }.map_err(|cause| {
            let own = bytes + self.allocations.iter().map(|allocation| allocation.1).sum::<usize>();
            let size = human_bytes(bytes as u64);
            match result::mem_get_info() {
                Ok((free, total)) if own + RESERVED_BYTES <= total => Error::Failed(format!(
                    "another process has taken the GPU's memory: {size} is needed, and {} is free. Run the same command again later",
                    human_bytes(free as u64)
                )),
                _ => Error::Input(format!("the GPU cannot hold an array of {size}: {cause}")),
            }
        })?;
        self.allocations.push((start, bytes + 2 * MARGIN));
        Ok(self.allocations.len() - 1)
    }

    fn release(&mut self, memory: Memory) {
        // SAFETY: it came from `allocate`, the call waits for its users, and its number is not used again.
        unsafe { result::free_sync(self.allocations[memory].0) }
            .unwrap_or_else(|cause| abandon(cause));
        self.allocations[memory].1 = 0;
    }

    fn fill(&mut self, memory: Memory, byte: u8) {
        let (start, bytes) = self.allocations[memory];
        // SAFETY: that is the whole allocation.
        unsafe { result::memset_d8_sync(start, byte, bytes) }
            .unwrap_or_else(|cause| abandon(cause));
    }

    fn copy(&mut self, from: (Memory, usize), to: (Memory, usize), bytes: usize) {
        self.start_timing();
        // SAFETY: the driver checks both ranges.
        unsafe { result::memcpy_dtod_async(self.cell(to), self.cell(from), bytes, null_mut()) }
            .unwrap_or_else(|cause| abandon(cause));
    }

    fn write(&mut self, memory: Memory, offset: usize, bytes: &[u8]) {
        // SAFETY: the bytes are copied before the call returns, and the driver checks the range.
        unsafe { result::memcpy_htod_sync(self.allocations[memory].0 + offset as u64, bytes) }
            .unwrap_or_else(|cause| abandon(cause));
    }

    fn read(&mut self, memory: Memory, offset: usize, bytes: &mut [u8]) {
        // SAFETY: the bytes are copied before the call returns, and the driver checks the range.
        unsafe { result::memcpy_dtoh_sync(bytes, self.allocations[memory].0 + offset as u64) }
            .unwrap_or_else(|cause| abandon(cause));
    }

    fn load(
        &mut self,
        source: &Path,
        _: &str,
        _: &[String],
    ) -> Result<(Function, Vec<Parameter>), Failure> {
        let signature = Signature::read(source)
            .map_err(|cause| Fault::Build.because(format!("nvcc left no cubin: {cause}")))?;
        Ok((
            self.add(Self::module(source)?, &signature.name)?,
            signature.parameters,
        ))
    }

    fn load_all(
        &mut self,
        source: &Path,
        entries: &[(&str, usize)],
        _: &[String],
    ) -> Result<Vec<Function>, Failure> {
        let module = Self::module(source)?;
        let load = |(name, shared_bytes): &(&str, usize)| {
            let function = self.add(module, name)?;
            self.allow_shared(function, *shared_bytes)
                .map(|()| function)
        };
        entries.iter().map(load).collect()
    }

    fn set_symbol(&mut self, function: Function, name: &str, bytes: &[u8]) -> Result<(), Failure> {
        // SAFETY: the module is loaded.
        let (start, room) =
            unsafe { module::get_global(self.kernels[function].module, c_name(name)) }
                .map_err(|cause| refusal(cause, &format!("find the variable `{name}`")))?;
        if room < bytes.len() {
            return Err(Fault::Run.because(format!(
                "the variable `{name}` has {room} bytes, and its array {}",
                bytes.len()
            )));
        }
        // SAFETY: the variable has room for them.
        unsafe { result::memcpy_htod_sync(start, bytes) }.map_err(|cause| abandon(cause))
    }

    fn enqueue(
        &mut self,
        function: Function,
        launch: &Launch,
        arguments: &[Argument],
    ) -> Result<(), Failure> {
        self.allow_shared(function, launch.shared_bytes)?;
        let mut values = self.values(arguments);
        let mut pointers: Vec<*mut c_void> = values
            .iter_mut()
            .map(|value| value.as_mut_ptr().cast())
            .collect();
        let [grid, block] = [launch.grid, launch.block.unwrap_or([1; 3])]
            .map(|extents| extents.map(|extent| extent as u32).into());
        self.start_timing();
        let (kernel, shared_bytes) = (self.kernels[function].function, launch.shared_bytes as u32);
        // SAFETY: the kernel is loaded, and each pointer leads to as many bytes as its parameter has.
        let launched = unsafe {
            result::launch_kernel(kernel, grid, block, shared_bytes, null_mut(), &mut pointers)
        };
        launched.map_err(|cause| {
            let failure = refusal(cause, "launch the kernel");
            self.finish();
            failure
        })
    }

    fn finish(&mut self) -> f64 {
        self.start_timing();
        self.is_timing = false;
        let [before, after] = self.events;
        // SAFETY: both events are live, and recorded before they are compared.
        let milliseconds = unsafe {
            event::record(after, null_mut())
                .and_then(|()| event::synchronize(after))
                .and_then(|()| event::elapsed(before, after))
        };
        f64::from(milliseconds.unwrap_or_else(|cause| abandon(cause))) * 1e-3
    }
}
