//! An exported C interface, as other languages need to know it.

use backends::Files;
use spaces::SpaceFile;
use spaces::program::Program;

use crate::error::{Error, Result};
use crate::task::Task;

pub struct Api<'a> {
    pub name: &'a str,
    pub program: &'a Program,
    /// One for each combination of sizes that it serves, the default first.
    pub variants: &'a [&'a SpaceFile],
    pub backend: &'a str,
    /// Whether each MPI rank passes its own part of the arrays.
    pub is_spread: bool,
    /// Whether a plan decides the arrays' extents, and `NAME_box` gives them.
    pub has_boxes: bool,
    /// The members of `NAME_options`.
    pub options: Vec<Member>,
    /// Of a `cpu` kernel on one rank: its compiler's words, and its flags.
    pub compiler: Option<(Vec<String>, Vec<String>)>,
}

pub struct Member {
    pub name: String,
    pub kind: Kind,
    /// If it is an array.
    pub length: Option<usize>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Int,
    Long,
    Text,
    Pointer,
    /// Its size depends on a library, as with `MPI_Comm`.
    Opaque,
}

impl<'a> Api<'a> {
    /// The header is the one definition of the options, so they are read from it.
    pub fn read(task: &'a Task, variants: &'a [&'a SpaceFile], files: &Files) -> Result<Self> {
        let name = &variants[0].name;
        let header = files
            .iter()
            .find(|file| file.0 == format!("{name}.h"))
            .map_or("", |file| &file.1);
        let members = header
            .split_once(&format!("}} {name}_options;"))
            .and_then(|(before, _)| before.rsplit_once("typedef struct {"));
        let ((_, members), program) = members.zip(variants[0].program()).ok_or_else(|| {
            Error::Failed(format!(
                "the export has no {name}.h that declares its options"
            ))
        })?;
        let is_spread = header.contains("#include <mpi.h>");
        Ok(Self {
            name,
            program,
            variants,
            backend: task.backend,
            is_spread,
            has_boxes: header.contains(&format!("int {name}_box(")),
            options: members.lines().filter_map(Member::read).collect(),
            compiler: backends::cpu::compiler_of(&task.device)
                .filter(|_| task.backend == "cpu" && !is_spread),
        })
    }

    pub fn is_on_gpu(&self) -> bool {
        ["cuda", "opencl"].contains(&self.backend)
    }
}

impl Member {
    /// From a line such as `const char *path; /* why */`.
    fn read(line: &str) -> Option<Self> {
        let (declaration, _) = line.split("/*").next()?.split_once(';')?;
        let (declaration, length) = match declaration.split_once('[') {
            Some((before, length)) => (before, length.trim_end_matches(']').parse().ok()),
            None => (declaration, None),
        };
        let (ty, name) = declaration.split_at(declaration.rfind([' ', '*'])? + 1);
        let kind = match ty.trim() {
            "int" => Kind::Int,
            "long" => Kind::Long,
            "const char *" => Kind::Text,
            ty if ty.ends_with('*') || ty.starts_with("cl_") => Kind::Pointer,
            _ => Kind::Opaque,
        };
        Some(Self {
            name: name.into(),
            kind,
            length,
        })
    }
}
