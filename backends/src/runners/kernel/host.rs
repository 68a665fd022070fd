//! A C, C++ or Fortran kernel, loaded into the worker.

use std::time::Instant;

use spaces::program::Element;
use spaces::{HostArray, Language};

use super::plan::{Call, Passed};
use super::{Runner, Unit, fortran};
use crate::host::library::entry_point;
use crate::host::memory::Buffer;
use crate::host::toolchain::Toolchain;
use crate::{BuildDir, Failure, Fault};

/// Its `tune_array` fits any pointer parameter, such as `float (*)[N]`. Arguments come from
/// memory, so that the compiler cannot fold them into the kernel.
const ADAPTER: &str = include_str!("adapter.h");
/// The user's names win over the C library's, and a missing function fails the build.
const LINKING: [&str; 2] = ["-Wl,-Bsymbolic", "-Wl,--no-undefined"];

type Entry = unsafe extern "C" fn(*const *mut u8) -> std::ffi::c_int;

pub struct Host {
    pub unit: Unit,
    pub toolchain: Toolchain,
    arrays: Vec<spaces::Argument>,
    /// Whether the function is a check, which fails the arrays by returning 0.
    is_check: bool,
    loaded: Option<(Entry, Call)>,
}

/// The compiler's own names, since including a header first would pre-empt the user's feature macros.
pub fn c_type(element: Element) -> String {
    match element {
        Element::F32 => "float".into(),
        Element::F64 => "double".into(),
        Element::F16 => "_Float16".into(),
        Element::Bf16 => "__bf16".into(),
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
    pub fn new(unit: Unit, toolchain: Toolchain, arrays: &[spaces::Argument]) -> Self {
        // OpenMP pins the thread that loads a kernel, so other threads have to exist before that.
        rayon::broadcast(|_| ());
        Self {
            unit,
            toolchain,
            arrays: arrays.into(),
            is_check: false,
            loaded: None,
        }
    }

    pub fn into_check(self) -> Self {
        Self {
            is_check: true,
            ..self
        }
    }

    /// Writes the sources, and gives their names.
    fn write(&self, build_dir: &BuildDir, call: &Call) -> Result<Vec<&'static str>, Failure> {
        let (folder, unit) = (&build_dir.folder, &self.unit);
        let is_fixed_form = unit.sources.iter().all(|path| {
            path.extension()
                .is_some_and(|it| it.eq_ignore_ascii_case("f") || it == "for")
        });
        let name = match self.toolchain.language {
            Language::Fortran if is_fixed_form => "tune-unit.F",
            Language::Fortran => "tune-unit.F90",
            Language::Cpp => "tune-unit.cpp",
            _ => "tune-unit.c",
        };
        if self.toolchain.language != Language::Fortran {
            let closing = match self.is_check {
                true => ADAPTER.replace(
                    "@BODY@",
                    &format!("return !!{};", called(&unit.entry, call)),
                ),
                false => adapter(&unit.entry, call),
            };
            return unit
                .write(build_dir, &folder.join(name), &closing)
                .map(|()| vec![name]);
        }
        unit.write(build_dir, &folder.join(name), "")?;
        let words = [
            self.flags(call),
            fortran::PROTOTYPE_FLAGS.map(String::from).into(),
            vec![name.into()],
        ]
        .concat();
        let prototypes = self.toolchain.output(folder, &words, unit.deadline)?;
        let adapter = fortran::adapter(&prototypes, &unit.entry, &call.arguments, &self.arrays);
        let written = adapter.and_then(|text| {
            std::fs::write(folder.join("tune-call.c"), text).map_err(|cause| cause.to_string())
        });
        written
            .map(|()| vec![name, "tune-call.c"])
            .map_err(|why| Fault::Build.because(why))
    }

    /// Fortran's own `include` looks beside the file that is compiled, which is ours.
    fn flags(&self, call: &Call) -> Vec<String> {
        let folders = self
            .unit
            .sources
            .iter()
            .filter_map(|source| source.parent());
        let folders = folders
            .filter(|_| self.toolchain.language == Language::Fortran)
            .map(|folder| format!("-I{}", folder.display()));
        folders.chain(self.unit.flags(call)).collect()
    }
}

/// A function `tune_call` that calls the entry point.
pub fn adapter(entry: &str, call: &Call) -> String {
    ADAPTER.replace(
        "@BODY@",
        &format!("{};\n    return 1;", called(entry, call)),
    )
}

fn called(entry: &str, call: &Call) -> String {
    let argument = |(slot, passed): (usize, &Passed)| match passed {
        Passed::Pointer(_) => Some(format!("tune_array({slot})")),
        Passed::Cell(element, _) | Passed::Number(element, _) => {
            Some(format!("*({} *)tune_slots[{slot}]", c_type(*element)))
        }
        Passed::Local(_) | Passed::Members(..) => None,
    };
    let arguments: Vec<_> = call
        .arguments
        .iter()
        .enumerate()
        .filter_map(argument)
        .collect();
    format!("{entry}({})", arguments.join(", "))
}

impl Runner for Host {
    fn build(&self, build_dir: &BuildDir) -> Result<(), Failure> {
        let call = Call::of(build_dir);
        let names = self.write(build_dir, &call)?;
        // Libraries have to follow the code that needs them.
        let flags = self.flags(&call);
        let libraries = self
            .toolchain
            .flags
            .iter()
            .filter(|flag| flag.starts_with("-l"));
        let words: Vec<_> = names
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
            Passed::Local(_) | Passed::Members(..) => std::ptr::null_mut(),
        };
        let slots: Vec<_> = call.arguments.iter().map(slot).collect();
        let started = Instant::now();
        // SAFETY: there is a live pointer for each slot. What the user's code does, only ends a worker.
        unsafe { entry(slots.as_ptr()) };
        Ok(started.elapsed().as_secs_f64())
    }
}
