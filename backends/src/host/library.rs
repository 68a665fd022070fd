//! Calling a compiled kernel. Only a worker does this, since the kernel may do anything.

use std::ffi::{c_int, c_long, c_void};
use std::mem::ManuallyDrop;
use std::path::Path;
use std::time::Instant;

use libloading::Library;
use spaces::program::Program;

use super::toolchain::LIBRARY;
use crate::host::memory::Buffer;
use crate::{Failure, Fault};
use codegen::abi::fill_in;

/// No kernel's file has this name, since it is not a C identifier.
pub const ADAPTER: &str = "tune-adapter.c";

/// The source of the [`ADAPTER`] for a program.
pub fn adapter(program: &Program) -> String {
    fill_in(include_str!("runtime/adapter.c"), program)
}

type Open = unsafe extern "C" fn() -> *mut c_void;
type Close = unsafe extern "C" fn(*mut c_void);
type Seek = unsafe extern "C" fn(*mut c_void, c_long) -> c_int;
type Run = unsafe extern "C" fn(*mut c_void, *const *mut u8, c_long) -> c_int;

/// A function of a folder's library, which stays loaded for good: unloading it could take the
/// OpenMP runtime away from under its own threads. Workers are replaced before libraries pile up.
///
/// # Safety
/// `T` is the function's type.
pub unsafe fn entry_point<T: Copy>(folder: &Path, name: &str) -> Result<T, Failure> {
    // SAFETY: only a worker runs the library's initialisers, and the caller vouches for the type.
    let found = unsafe {
        Library::new(folder.join(LIBRARY))
            .and_then(|library| Ok(*ManuallyDrop::new(library).get::<T>(name)?))
    };
    found.map_err(|error| {
        let cause =
            std::error::Error::source(&error).map_or(error.to_string(), ToString::to_string);
        Fault::Build.because(format!("the library does not load: {cause}"))
    })
}

/// A loaded kernel with a plan of its own.
pub struct Instance {
    plan: *mut c_void,
    seek: Seek,
    run: Run,
    close: Close,
}

impl Instance {
    /// Loads the library of a folder.
    pub fn load(folder: &Path) -> Result<Self, Failure> {
        // SAFETY: we built the library with the adapter, whose functions have these signatures.
        let (open, seek, run, close) = unsafe {
            (
                entry_point::<Open>(folder, "tune_open_plan")?,
                entry_point(folder, "tune_seek_plan")?,
                entry_point(folder, "tune_run_plan")?,
                entry_point(folder, "tune_close_plan")?,
            )
        };
        // SAFETY: it takes no arguments.
        let plan = unsafe { open() };
        if plan.is_null() {
            return Err(Fault::Infeasible.because("the kernel could not allocate its buffers"));
        }
        Ok(Self {
            plan,
            seek,
            run,
            close,
        })
    }

    /// The mean seconds of some runs in a row, each from `first_step`, on the program's arrays.
    pub fn time(
        &self,
        arrays: &mut [Buffer],
        first_step: u64,
        steps: u64,
        repeats: u32,
    ) -> Result<f64, Failure> {
        let pointers: Vec<_> = arrays.iter_mut().map(|array| array.as_mut_ptr()).collect();
        self.time_at(&pointers, first_step, steps, repeats)
    }

    /// The same, given the arrays' addresses.
    pub(super) fn time_at(
        &self,
        pointers: &[*mut u8],
        first_step: u64,
        steps: u64,
        repeats: u32,
    ) -> Result<f64, Failure> {
        let started = Instant::now();
        for _ in 0..repeats {
            // SAFETY: the plan is live, and the arrays are those that the kernel was generated for.
            let status = unsafe {
                match (self.seek)(self.plan, first_step as c_long) {
                    0 => (self.run)(self.plan, pointers.as_ptr(), steps as c_long),
                    refusal => refusal,
                }
            };
            if status != 0 {
                return Err(Fault::Run.because(format!("the kernel returned {status}")));
            }
        }
        Ok(started.elapsed().as_secs_f64() / f64::from(repeats))
    }
}

impl Drop for Instance {
    fn drop(&mut self) {
        // SAFETY: the plan is live, and is not used again.
        unsafe { (self.close)(self.plan) }
    }
}
