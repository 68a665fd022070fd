//! NVIDIA's compiler as a library. It is loaded by path, so that any version, in any folder, serves.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::mem::ManuallyDrop;
use std::path::{Path, PathBuf};
use std::ptr::{null, null_mut};

use libloading::Library;
use serde::{Deserialize, Serialize};
use spaces::BackendSettings;

use super::architecture::Architecture;
use super::compiler::is_virtual;
use super::nvcc::Nvcc;
use crate::host::process::excerpt;
use crate::{Error, Failure, Fault};

const NAMES: [&str; 4] = [
    "libnvrtc.so",
    "libnvrtc.so.13",
    "libnvrtc.so.12",
    "libnvrtc.so.11.2",
];

type Program = *mut c_void;
type Create = unsafe extern "C" fn(
    *mut Program,
    *const c_char,
    *const c_char,
    c_int,
    *const *const c_char,
    *const *const c_char,
) -> c_int;
type Compile = unsafe extern "C" fn(Program, c_int, *const *const c_char) -> c_int;
type Size = unsafe extern "C" fn(Program, *mut usize) -> c_int;
type Fetch = unsafe extern "C" fn(Program, *mut u8) -> c_int;
type Destroy = unsafe extern "C" fn(*mut Program) -> c_int;
type Numbers = unsafe extern "C" fn(*mut u32) -> c_int;
type Version = unsafe extern "C" fn(*mut c_int, *mut c_int) -> c_int;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Nvrtc {
    library: PathBuf,
}

impl Nvrtc {
    /// Whether a `compiler` setting is the word `nvrtc`, or the path of this library.
    pub fn is_meant_by(name: &str) -> bool {
        name.eq_ignore_ascii_case("nvrtc")
            || Path::new(name)
                .file_name()
                .is_some_and(|file| file.to_string_lossy().starts_with(NAMES[0]))
    }

    /// The named one, else one beside nvcc or in CUDA's folder, else one on the library path.
    pub fn find(named: Option<&str>) -> Result<Self, Error> {
        let beside = Nvcc::find(&BackendSettings::default())
            .ok()
            .and_then(|nvcc| nvcc.home());
        let folders = beside
            .into_iter()
            .chain(Nvcc::homes())
            .flat_map(|home| ["lib64", "lib"].map(|lib| home.join(lib)));
        let choices: Vec<PathBuf> = match named.filter(|name| !name.eq_ignore_ascii_case("nvrtc")) {
            Some(path) => vec![path.into()],
            None => folders
                .chain([PathBuf::new()])
                .flat_map(|folder| NAMES.map(|name| folder.join(name)))
                .collect(),
        };
        choices.into_iter().map(|library| Self { library }).find(|nvrtc| nvrtc.load().is_ok()).ok_or_else(|| {
            Error::Input(format!(
                "cannot load `{}`; install the CUDA toolkit, or give the path of libnvrtc.so as `compiler` under [backend.cuda]",
                named.unwrap_or("nvrtc")
            ))
        })
    }

    pub fn version(&self) -> Result<String, Error> {
        self.release()
            .map(|(major, minor)| format!("NVRTC {major}.{minor}"))
    }

    pub fn release(&self) -> Result<(u32, u32), Error> {
        let (mut major, mut minor) = (0, 0);
        // SAFETY: the function has this type, and both pointers are valid for the call.
        self.ask(|library| unsafe {
            Ok(library.get::<Version>("nvrtcVersion")?(
                &mut major, &mut minor,
            ))
        })?;
        Ok((major.cast_unsigned(), minor.cast_unsigned()))
    }

    pub fn architectures(&self) -> Result<Vec<Architecture>, Error> {
        // SAFETY: the functions have this type, and the list has the length that the first gives.
        self.ask(|library| unsafe {
            let mut count = 0;
            library.get::<Numbers>("nvrtcGetNumSupportedArchs")?(&mut count);
            let mut numbers = vec![0; count as usize];
            library.get::<Numbers>("nvrtcGetSupportedArchs")?(numbers.as_mut_ptr());
            Ok(numbers.into_iter().map(Architecture::of_number).collect())
        })
    }

    fn ask<T>(
        &self,
        question: impl FnOnce(&Library) -> Result<T, libloading::Error>,
    ) -> Result<T, Error> {
        let answer = self.load().and_then(|library| question(&library));
        answer.map_err(|cause| {
            Error::Input(format!("{} does not work: {cause}", self.library.display()))
        })
    }

    /// Leaves a cubin beside the source, and gives the log.
    pub fn cubin(&self, source: &Path, flags: &[String]) -> Result<String, Failure> {
        let failed = |cause: &dyn std::fmt::Display| {
            Fault::Build.because(format!("NVRTC cannot build {}: {cause}", source.display()))
        };
        let text = std::fs::read(source).map_err(|cause| failed(&cause))?;
        let include = format!("-I{}", source.parent().unwrap_or(source).display());
        // What comes from its cache has no log, and so no count of spills.
        let has_cache = self.release().is_ok_and(|release| release >= (12, 9));
        let words = [text, include.into()]
            .into_iter()
            .chain(has_cache.then(|| "--no-cache".into()))
            .chain(flags.iter().map(|flag| flag.as_bytes().to_vec()));
        let words = words
            .map(CString::new)
            .collect::<Result<Vec<_>, _>>()
            .map_err(|cause| failed(&cause))?;
        let (cubin, log) = self
            .compile(
                &words[0],
                &words[1..],
                if is_virtual(flags) { "PTX" } else { "CUBIN" },
            )
            .map_err(|cause| failed(&cause))?;
        let log = String::from_utf8_lossy(&log)
            .trim_end_matches('\0')
            .to_owned();
        if cubin.is_empty() {
            return Err(Fault::Build.because(excerpt(&log)));
        }
        std::fs::write(source.with_extension("cubin"), cubin).map_err(|cause| failed(&cause))?;
        Ok(log)
    }

    /// The `product`, which is empty after a failure, and the log.
    fn compile(
        &self,
        text: &CStr,
        options: &[CString],
        product: &str,
    ) -> Result<(Vec<u8>, Vec<u8>), libloading::Error> {
        let (library, mut program) = (self.load()?, null_mut());
        let options: Vec<_> = options.iter().map(|option| option.as_ptr()).collect();
        // SAFETY: the functions have these types, the strings outlive the calls, and each buffer has the size asked for.
        unsafe {
            library.get::<Create>("nvrtcCreateProgram")?(
                &mut program,
                text.as_ptr(),
                c"kernels.cu".as_ptr(),
                0,
                null(),
                null(),
            );
            let status = library.get::<Compile>("nvrtcCompileProgram")?(
                program,
                options.len() as c_int,
                options.as_ptr(),
            );
            let fetch = |what: &str| {
                let mut size = 0;
                library.get::<Size>(format!("nvrtcGet{what}Size").as_str())?(program, &mut size);
                let mut bytes = vec![0; size];
                if size > 0 {
                    library.get::<Fetch>(format!("nvrtcGet{what}").as_str())?(
                        program,
                        bytes.as_mut_ptr(),
                    );
                }
                Ok::<_, libloading::Error>(bytes)
            };
            let results = (
                if status == 0 {
                    fetch(product)?
                } else {
                    Vec::new()
                },
                fetch("ProgramLog")?,
            );
            library.get::<Destroy>("nvrtcDestroyProgram")?(&mut program);
            Ok(results)
        }
    }

    /// It stays loaded. So does the library of built-ins beside it, which it looks for by name alone.
    fn load(&self) -> Result<ManuallyDrop<Library>, libloading::Error> {
        let beside = self
            .library
            .parent()
            .and_then(|folder| std::fs::read_dir(folder).ok());
        let files = beside
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.path());
        let is_builtins = |path: &PathBuf| {
            path.file_name()
                .is_some_and(|name| name.to_string_lossy().starts_with("libnvrtc-builtins.so"))
        };
        // SAFETY: these are NVIDIA's libraries, whose initialisers ask nothing of us.
        let load = |path: &PathBuf| unsafe { Library::new(path) }.map(ManuallyDrop::new);
        for builtins in files.filter(is_builtins) {
            load(&builtins)?;
        }
        load(&self.library)
    }
}
