//! A C or C++ kernel, loaded into the worker.

use std::time::Instant;

use spaces::program::Element;
use spaces::{HostArray, Language};

use super::plan::{Call, Passed};
use super::{Runner, Unit};
use crate::host::library::entry_point;
use crate::host::memory::Buffer;
use crate::host::toolchain::Toolchain;
use crate::{BuildDir, Failure};

/// Its `tune_array` fits any pointer parameter, such as `float (*)[N]`. Arguments come from
/// memory, so that the compiler cannot fold them into the kernel.
const ADAPTER: &str = include_str!("adapter.h");
/// The user's names win over the C library's, and a missing function fails the build.
const LINKING: [&str; 2] = ["-Wl,-Bsymbolic", "-Wl,--no-undefined"];

type Entry = unsafe extern "C" fn(*const *mut u8);

pub struct Host {
    unit: Unit,
    toolchain: Toolchain,
    loaded: Option<(Entry, Call)>,
}

/// The compiler's own names, since including a header first would pre-empt the user's feature macros.
fn c_type(element: Element) -> String {
    match element {
        Element::F32 => "float".into(),
        Element::F64 => "double".into(),
        _ => {
            let sign = if element.name().starts_with('u') {
                "U"
            } else {
                ""
            };
            format!("__{sign}INT{}_TYPE__", 8 * element.bytes())
        }
    }
}

impl Host {
    pub fn new(unit: Unit, toolchain: Toolchain) -> Self {
        // OpenMP pins the thread that loads a kernel, so other threads have to exist before that.
        rayon::broadcast(|_| ());
        Self {
            unit,
            toolchain,
            loaded: None,
        }
    }
}

/// A function `tune_call` that calls the entry point.
pub fn adapter(entry: &str, call: &Call) -> String {
    let argument = |(slot, passed): (usize, &Passed)| match passed {
        Passed::Pointer(_) => Some(format!("tune_array({slot})")),
        Passed::Cell(element, _) | Passed::Number(element, _) => {
            Some(format!("*({} *)tune_slots[{slot}]", c_type(*element)))
        }
        Passed::Local(_) => None,
    };
    let arguments: Vec<_> = call
        .arguments
        .iter()
        .enumerate()
        .filter_map(argument)
        .collect();
    ADAPTER
        .replace("@ENTRY@", entry)
        .replace("@ARGUMENTS@", &arguments.join(", "))
}

impl Runner for Host {
    fn build(&self, build_dir: &BuildDir) -> Result<(), Failure> {
        let call = Call::of(build_dir);
        let name = if self.toolchain.language == Language::Cpp {
            "tune-unit.cpp"
        } else {
            "tune-unit.c"
        };
        self.unit.write(
            build_dir,
            &build_dir.folder.join(name),
            &adapter(&self.unit.entry, &call),
        )?;
        // Libraries have to follow the code that needs them.
        let flags = self.unit.flags(&call);
        let libraries = self
            .toolchain
            .flags
            .iter()
            .filter(|flag| flag.starts_with("-l"));
        let words: Vec<_> = [name]
            .into_iter()
            .chain(LINKING)
            .chain(flags.iter().chain(libraries).map(String::as_str))
            .collect();
        self.toolchain
            .link(&build_dir.folder, &words, self.unit.deadline)
    }

    fn load(&mut self, build_dir: &BuildDir) -> Result<(), Failure> {
        // SAFETY: we built the library with the adapter, whose function has this signature.
        self.loaded = Some((
            unsafe { entry_point(&build_dir.folder, "tune_call") }?,
            Call::of(build_dir),
        ));
        Ok(())
    }

    fn run(&mut self, arrays: &mut [Buffer]) -> Result<f64, Failure> {
        let (entry, call) = self.loaded.as_ref().expect("`load` comes first");
        // Copies that are aligned for their types.
        let mut numbers = Vec::new();
        let slot = |passed: &Passed| match passed {
            Passed::Pointer(place) | Passed::Cell(_, place) => arrays[*place].as_mut_ptr(),
            Passed::Number(element, bytes) => numbers
                .push_mut(HostArray::from_bytes(*element, [], bytes))
                .bytes_mut()
                .as_mut_ptr(),
            Passed::Local(_) => std::ptr::null_mut(),
        };
        let slots: Vec<_> = call.arguments.iter().map(slot).collect();
        let started = Instant::now();
        // SAFETY: there is a live pointer for each slot. What the user's code does, only ends a worker.
        unsafe { entry(slots.as_ptr()) };
        Ok(started.elapsed().as_secs_f64())
    }
}
