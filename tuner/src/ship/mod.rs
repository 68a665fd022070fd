//! What an export has beyond a backend's own project: other languages, CMake, bundles and look-ups.

mod api;
mod bundle;
mod cmake;
mod folder;
mod fortran;
mod lookup;
mod python;

use backends::{Files, fingerprint};
use spaces::Config;
use spaces::program::Program;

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
    let mut files = task.plan.export(config).map_err(Error::Input)?;
    if let Some(program) = task.file.program() {
        add_bindings(task, program, &mut files)?;
    }
    Ok(files)
}

/// Adds CMake, Fortran and Python to the project of a `[program]`.
pub fn add_bindings(task: &Task, program: &Program, files: &mut Files) -> Result<()> {
    let variants = [&task.file];
    let api = Api {
        program,
        ..Api::read(task, &variants, files)?
    };
    let mut kernels = vec![program.name.clone()];
    kernels.extend(
        program
            .dynamic
            .as_ref()
            .map(|_| format!("{}_resized", program.name)),
    );
    bind(&api, &kernels, files)
}

/// Each of the `kernels` has a self-test among the files.
fn bind(api: &Api, kernels: &[String], files: &mut Files) -> Result<()> {
    let name = api.name;
    if SYSTEM_NAMES.split_whitespace().any(|taken| taken == name) {
        return Err(Error::Input(format!(
            "an export called `{name}` would hide the system's own library, header or module; set another `name` in the space file"
        )));
    }
    let (stamp, definition) = (
        fingerprint(files),
        format!("const char *{name}_error(void) {{"),
    );
    for (_, text) in files
        .iter_mut()
        .filter(|(_, text)| text.contains(&definition))
    {
        *text += &fill(
            include_str!("templates/glue.c"),
            &[("NAME", name), ("STAMP", &stamp)],
        );
    }
    files.push(fortran::module(api));
    files.extend(python::module(api, &stamp));
    files.extend(cmake::files(api, kernels, files));
    Ok(())
}

/// Replaces each `@KEY@` in one pass, so that a value stays as it is.
fn fill(template: &str, values: &[(&str, &str)]) -> String {
    let (mut text, mut rest) = (String::new(), template);
    while let Some((before, after)) = rest.split_once('@') {
        let found = values
            .iter()
            .find_map(|(key, value)| Some((*value, after.strip_prefix(key)?.strip_prefix('@')?)));
        let value;
        (value, rest) = found.unwrap_or(("@", after));
        text.extend([before, value]);
    }
    text + rest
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
