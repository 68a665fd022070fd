//! A design as a library in the worker: simulated on the host, or launched on a card.

use std::ffi::{CStr, CString, c_char, c_int, c_long};
use std::os::unix::ffi::OsStringExt;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use spaces::program::Program;

use crate::host::library::entry_point;
use crate::host::memory::Buffer;
use crate::host::process;
use crate::host::toolchain::LIBRARY;
use crate::{Error, Failure, Fault};
use codegen::abi::fill_in;

/// Integers may overflow in the padding, whose results nobody uses. gcc 12 may address a loop's
/// cells from a null base, and must not conclude that the loop never runs.
pub const FLAGS: [&str; 5] = [
    "-std=c++14",
    "-O2",
    "-fwrapv",
    "-fno-delete-null-pointer-checks",
    "-fPIC",
];
/// No design's file has this name, since it is not a C identifier.
const ADAPTER: &str = "tune-adapter.cpp";
/// How `tune-host.h` starts its complaint when XRT cannot open the card or load it.
const NO_CARD: &str = "cannot use the card";
const BUILD_DEADLINE: Duration = Duration::from_secs(600);

type Run = unsafe extern "C" fn(
    *const *mut u8,
    c_long,
    c_long,
    *const c_char,
    c_int,
    *mut f64,
) -> *const c_char;

/// The host's C++ compiler: `CXX`, else `c++`.
pub struct Compiler(Vec<String>);

impl Compiler {
    pub fn find() -> Result<Self, Error> {
        let named = std::env::var("CXX")
            .ok()
            .filter(|name| !name.trim().is_empty())
            .unwrap_or_else(|| "c++".into());
        let mut words = shlex::split(&named).unwrap_or_default();
        let found = words.first().and_then(|program| which::which(program).ok()).ok_or_else(|| {
            Error::Input(format!("cannot find `{named}`, which simulates designs on the host. Install g++, or name a compiler in CXX"))
        })?;
        words[0] = found.to_string_lossy().into_owned();
        Ok(Self(words))
    }

    pub fn name(&self) -> &str {
        &self.0[0]
    }

    /// Builds the library of a design's folder, for simulation or else for a card.
    pub fn build(&self, program: &Program, folder: &Path, on_card: bool) -> Result<(), Failure> {
        std::fs::write(
            folder.join(ADAPTER),
            fill_in(include_str!("runtime/adapter.cpp"), program),
        )
        .map_err(|cause| Fault::Build.blameless(format!("cannot write {ADAPTER}: {cause}")))?;
        let mut command = Command::new(&self.0[0]);
        // Hidden symbols keep each design's scheduler to itself.
        command.args(&self.0[1..]).args(FLAGS).args([
            "-fvisibility=hidden",
            "-shared",
            "-o",
            LIBRARY,
            ADAPTER,
        ]);
        if on_card {
            command.args(xrt_flags());
        } else {
            command.arg("-DTUNE_SIMULATE");
        }
        process::compile(&mut command, folder, BUILD_DEADLINE).map(drop)
    }

    /// Builds a design's self-test, for a single run, as the program `test`. In it, `host`, one of its sources, calls XRT.
    pub fn build_test(
        &self,
        folder: &Path,
        sources: &[String],
        host: &str,
        test: &str,
    ) -> Result<(), Failure> {
        let command = || {
            let mut command = Command::new(&self.0[0]);
            command.args(&self.0[1..]);
            command
        };
        let object = |source: &String| format!("{source}.o");
        for source in sources.iter().filter(|source| *source != host) {
            let mut compile = command();
            match source.ends_with(".c") {
                true => compile.args(["-x", "c", "-O2", "-DTUNE_ONE_RUN"]),
                false => compile.args(FLAGS).arg("-DTUNE_SIMULATE"),
            };
            compile.args(["-c", source, "-o", &object(source)]);
            process::compile(&mut compile, folder, BUILD_DEADLINE)?;
        }
        let objects = sources.iter().filter(|source| *source != host).map(object);
        let mut link = command();
        link.args(FLAGS).arg(host).args(objects).args(xrt_flags());
        process::compile(link.args(["-o", test]), folder, BUILD_DEADLINE)
            .map(drop)
            .map_err(|failure| {
                Fault::Build.blameless(format!("cannot build against XRT: {failure}"))
            })
    }
}

fn xrt_flags() -> Vec<String> {
    let paths = match std::env::var("XILINX_XRT") {
        Ok(home) => vec![format!("-I{home}/include"), format!("-L{home}/lib")],
        Err(_) => vec!["-I/usr/include/xrt".into()],
    };
    let others = ["-std=c++17", "-DTUNE_XRT", "-lxrt_coreutil", "-pthread"];
    paths.into_iter().chain(others.map(String::from)).collect()
}

/// A built design, loaded.
pub struct Instance {
    run: Run,
    bitstream: CString,
    card: c_int,
}

/// What one run took.
pub struct Figures {
    /// On the host's clock, which means something only on a card.
    pub seconds: f64,
    /// Counted only in simulation.
    pub offchip_bytes: f64,
}

impl Instance {
    pub fn load(folder: &Path, bitstream: &str, card: c_int) -> Result<Self, Failure> {
        Ok(Self {
            // SAFETY: we built the library with the adapter, whose function has this signature.
            run: unsafe { entry_point(folder, "tune_run_design") }?,
            bitstream: CString::new(folder.join(bitstream).into_os_string().into_vec())
                .expect("a path has no NUL"),
            card,
        })
    }

    pub fn run(
        &self,
        arrays: &mut [Buffer],
        first_step: u64,
        steps: u64,
    ) -> Result<Figures, Failure> {
        let pointers: Vec<_> = arrays.iter_mut().map(|array| array.as_mut_ptr()).collect();
        let mut figures = [0.0; 2];
        // SAFETY: the arrays are those that the design was generated for, and any complaint ends in a NUL.
        let complaint = unsafe {
            let complaint = (self.run)(
                pointers.as_ptr(),
                first_step as c_long,
                steps as c_long,
                self.bitstream.as_ptr(),
                self.card,
                figures.as_mut_ptr(),
            );
            (!complaint.is_null()).then(|| CStr::from_ptr(complaint).to_string_lossy())
        };
        match complaint {
            Some(why) if why.starts_with(NO_CARD) => Err(Fault::Run.blameless(why)),
            Some(why) => Err(Fault::Run.because(why)),
            None => Ok(Figures {
                seconds: figures[0],
                offchip_bytes: figures[1],
            }),
        }
    }
}
