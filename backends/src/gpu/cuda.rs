//! NVIDIA GPUs, through the driver's own interface.

use std::ffi::{CString, c_void};
use std::path::Path;
use std::ptr::null_mut;

use cudarc::driver::result::{
    self, DriverError, ctx, device, event, function, module, primary_ctx,
};
use cudarc::driver::sys::{self, CUdevice_attribute as Attribute, CUfunction_attribute, CUresult};

use super::nvcc::Signature;
use super::{
    Argument, Description, Function, Gpu, Launch, Limits, MARGIN, Memory, abandon, choose,
};
use crate::memory::human_bytes;
use crate::{Error, Failure, Fault};

fn failed(cause: DriverError) -> Error {
    Error::Input(format!("the CUDA driver failed: {cause}"))
}

/// The GPUs that this process may use.
pub fn names() -> Result<Vec<String>, Error> {
    // SAFETY: it only tries to load the driver. Without this test, cudarc would panic.
    if !unsafe { sys::is_culib_present() } {
        return Err(Error::Input("there is no NVIDIA driver here (libcuda.so); a CUDA kernel is tuned on a machine with a GPU".into()));
    }
    let ask = || {
        result::init()?;
        (0..device::get_count()?)
            .map(|number| device::get_name(device::get(number)?))
            .collect::<Result<_, _>>()
    };
    ask().map_err(failed)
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
    Ok(format!(
        "{:?}",
        numbers.collect::<Result<Vec<_>, _>>().map_err(failed)?
    ))
}

/// Also gives the architecture, such as `sm_90`.
pub fn describe(wanted: Option<&str>) -> Result<(Description, String), Error> {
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
        let architecture = format!(
            "sm_{}{}",
            get(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?,
            get(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?
        );
        Ok((
            Description {
                name: device::get_name(gpu)?,
                facts: facts.into(),
                limits,
            },
            architecture,
        ))
    };
    ask().map_err(failed)
}

/// Serves the thread that opened it, where its context is current.
pub struct Cuda {
    allocations: Vec<sys::CUdeviceptr>,
    kernels: Vec<Loaded>,
    /// Recorded before and after a launch.
    events: [sys::CUevent; 2],
}

struct Loaded {
    module: sys::CUmodule,
    function: sys::CUfunction,
    parameter_bytes: Vec<usize>,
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
        CUDA_ERROR_NOT_FOUND | CUDA_ERROR_INVALID_IMAGE | CUDA_ERROR_NO_BINARY_FOR_GPU => {
            Fault::Build
        }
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
        })
    }

    /// The driver reads each parameter's size from wherever it is pointed, so the sizes must agree.
    fn values(&self, kernel: &Loaded, arguments: &[Argument]) -> Result<Vec<Vec<u8>>, Failure> {
        let value = |argument: &Argument| match argument {
            Argument::Memory(memory) => (self.allocations[*memory] + MARGIN as u64)
                .to_ne_bytes()
                .into(),
            Argument::Value(bytes) => bytes.to_vec(),
            Argument::Local(_) => Vec::new(),
        };
        let values: Vec<Vec<u8>> = arguments.iter().map(value).collect();
        let given: Vec<_> = values.iter().map(Vec::len).collect();
        if given != kernel.parameter_bytes {
            return Err(Fault::Run.because(format!(
                "the kernel takes arguments of {:?} bytes, and is given {given:?}",
                kernel.parameter_bytes
            )));
        }
        Ok(values)
    }
}

impl Gpu for Cuda {
    fn allocate(&mut self, bytes: usize) -> Result<Memory, Error> {
        // SAFETY: the memory is written before it is read.
        let start = unsafe { result::malloc_sync(bytes + 2 * MARGIN) }.map_err(|cause| {
            Error::Input(format!(
                "the GPU cannot hold an array of {}: {cause}",
                human_bytes(bytes as u64)
            ))
        })?;
        self.allocations.push(start);
        Ok(self.allocations.len() - 1)
    }

    fn write(&mut self, memory: Memory, offset: usize, bytes: &[u8]) {
        // SAFETY: the bytes are copied before the call returns, and the driver checks the range.
        unsafe { result::memcpy_htod_sync(self.allocations[memory] + offset as u64, bytes) }
            .unwrap_or_else(|cause| abandon(cause));
    }

    fn read(&mut self, memory: Memory, offset: usize, bytes: &mut [u8]) {
        // SAFETY: the bytes are copied before the call returns, and the driver checks the range.
        unsafe { result::memcpy_dtoh_sync(bytes, self.allocations[memory] + offset as u64) }
            .unwrap_or_else(|cause| abandon(cause));
    }

    fn load(&mut self, source: &Path, _: &str, _: &[String]) -> Result<Function, Failure> {
        let read = || {
            Ok::<_, std::io::Error>((
                std::fs::read(source.with_extension("cubin"))?,
                Signature::read(source)?,
            ))
        };
        let (
            image,
            Signature {
                name,
                parameter_bytes,
            },
        ) = read().map_err(|cause| Fault::Build.because(format!("nvcc left no cubin: {cause}")))?;
        // SAFETY: the image is a whole cubin, and the module is never unloaded.
        let load = || unsafe {
            let module = module::load_data(image.as_ptr().cast())?;
            Ok((module, module::get_function(module, c_name(&name))?))
        };
        let (module, function) = load().map_err(|cause| refusal(cause, "load the kernel"))?;
        self.kernels.push(Loaded {
            module,
            function,
            parameter_bytes,
        });
        Ok(self.kernels.len() - 1)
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

    fn launch(
        &mut self,
        function: Function,
        launch: &Launch,
        arguments: &[Argument],
    ) -> Result<f64, Failure> {
        let (kernel, [before, after]) = (&self.kernels[function], self.events);
        let mut values = self.values(kernel, arguments)?;
        let mut pointers: Vec<*mut c_void> = values
            .iter_mut()
            .map(|value| value.as_mut_ptr().cast())
            .collect();
        let [grid, block] = [launch.grid, launch.block.unwrap_or([1; 3])]
            .map(|extents| extents.map(|extent| extent as u32).into());
        let opt_in = CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
        // SAFETY: the handles are live, and each pointer leads to as many bytes as its parameter has.
        let mut start = || unsafe {
            function::set_function_attribute(kernel.function, opt_in, launch.shared_bytes as i32)?;
            event::record(before, null_mut())?;
            result::launch_kernel(
                kernel.function,
                grid,
                block,
                launch.shared_bytes as u32,
                null_mut(),
                &mut pointers,
            )
        };
        start().map_err(|cause| refusal(cause, "launch the kernel"))?;
        // SAFETY: both events are live, and recorded before they are compared.
        let milliseconds = unsafe {
            event::record(after, null_mut())
                .and_then(|()| event::synchronize(after))
                .and_then(|()| event::elapsed(before, after))
        };
        Ok(f64::from(milliseconds.unwrap_or_else(|cause| abandon(cause))) * 1e-3)
    }
}
