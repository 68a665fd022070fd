//! What an export has beyond a backend's own project: other languages, CMake, bundles and look-ups.

mod api;
mod bundle;
mod cmake;
mod folder;
mod fortran;
mod lookup;
mod python;

use backends::{Export, Files, fingerprint, reference_endings};
use codegen::abi::fill;
use spaces::program::Program;
use spaces::{Config, SpaceFile};

use self::api::Api;
pub use self::bundle::bundle;
pub use self::folder::Delivery;
pub use self::lookup::lookup_header;
use crate::error::{Error, Result};
use crate::task::Task;

/// Names whose library, header, functions or Python module would hide one that the export needs.
const SYSTEM_NAMES: &str = "c m dl rt pthread gcc gcc_s gomp omp mvec gfortran quadmath mpi OpenCL cuda cudart \
    math stdio stdlib stdint stddef string time sched limits timer sem epoll tune \
    numpy ctypes typing weakref pathlib contextlib collections";

/// All the files of one configuration's export.
pub fn project(task: &Task, config: &Config) -> Result<Files> {
    with_bindings(task.plan.export(config)?, &[&task.file])
}

/// Adds CMake, Fortran and Python to a library that serves the sizes of these `variants`.
pub fn with_bindings(
    Export { mut files, linkage }: Export,
    variants: &[&SpaceFile],
) -> Result<Files> {
    let Some(linkage) = linkage else {
        return Ok(files);
    };
    let api = Api::new(&linkage, variants);
    let name = api.name;
    if SYSTEM_NAMES.split_whitespace().any(|taken| taken == name) {
        return Err(Error::Input(format!(
            "an export called `{name}` would hide the system's own library, header or module; set another `name` in the space file"
        )));
    }
    let stamp = fingerprint(&files);
    for (_, text) in files.iter_mut().filter(|file| file.0 == linkage.host_file) {
        *text += &fill(
            include_str!("templates/glue.c"),
            &[("NAME", name), ("STAMP", &stamp)],
        );
    }
    files.push(fortran::module(&api));
    files.extend(python::module(&api, &stamp));
    files.extend(cmake::files(&api, &linkage.tests, &files));
    Ok(files)
}

/// The sources that the self-test `STEM_test.c` compares a kernel with.
fn references(program: &Program, stem: &str) -> String {
    let count = if program.loops.is_some() {
        usize::MAX
    } else {
        2
    };
    let endings = reference_endings().into_iter().take(count);
    Vec::from_iter(endings.map(|ending| format!("{stem}{ending}"))).join(" ")
}

/// Identifiers that differ from each other and from a language's own words.
struct Names {
    taken: Vec<String>,
    ignores_case: bool,
}

impl Names {
    fn new(reserved: &str, ignores_case: bool) -> Self {
        Self {
            taken: reserved.split_whitespace().map(String::from).collect(),
            ignores_case,
        }
    }

    fn claim(&mut self, wish: &str) -> String {
        let is_taken = |name: &String| {
            self.taken
                .iter()
                .any(|taken| taken == name || self.ignores_case && taken.eq_ignore_ascii_case(name))
        };
        let numbered = (2..).map(|number| format!("{wish}_{number}"));
        let name = [wish.to_owned()]
            .into_iter()
            .chain(numbered)
            .find(|name| !is_taken(name))
            .expect("numbers do not end");
        self.taken.push(name.clone());
        name
    }
}
