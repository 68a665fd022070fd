//! The C interface that every target exports: its description, its header and its functions.
//!
//! Bindings, self-tests and bundles are made from an [`Abi`], and never from generated text.

mod dispatcher;
mod drop_in;
mod header;
mod original;
mod template;

use minijinja::{Value, context};
use spaces::program::{Program, Role};

pub use self::dispatcher::{Variant, dispatcher};
pub use self::drop_in::add_drop_in;
pub use self::original::{USERS_FILE, callers, filler, original};
pub use self::template::{fill, fill_in, run_arguments};
use crate::expr::Var;
use crate::graph::Pipeline;
use crate::print::{Names, c_type};

/// What `t` may reach where nothing depends on it.
const ENDLESS: u64 = 1 << 62;

/// What a caller has to know of a kernel.
#[derive(Clone, Debug)]
pub struct Abi {
    /// Its name starts every exported name.
    pub program: Program,
    /// Each array's name as a parameter of `NAME_run`.
    pub array_names: Vec<String>,
    pub residence: Residence,
    /// The members of `NAME_options`.
    pub options: Vec<Member>,
    /// Whether a plan decides the arrays' extents, and `NAME_box` gives them.
    pub has_boxes: bool,
    /// Whether it has `NAME_tuned`, as the export of a loop program does.
    pub has_drop_in: bool,
    /// What `t` may not pass, at any size.
    pub step_limit: u64,
    /// What only this target exports.
    pub(crate) extras: Vec<Extra>,
}

/// Where the caller's arrays are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Residence {
    Host,
    /// Behind device pointers.
    Cuda,
    /// In `cl_mem` buffers.
    OpenCl,
    /// Each MPI rank passes its own part.
    Ranks,
}

/// An option of `NAME_create`. Zero means the tuned default.
#[derive(Clone, Debug)]
pub struct Member {
    pub name: String,
    pub ty: MemberType,
    /// If it is an array.
    pub length: Option<usize>,
    /// For the header. It is ours, or made of checked identifiers.
    pub about: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MemberType {
    Int,
    Long,
    Text,
    /// A pointer of this C type.
    Pointer(&'static str),
    /// A C type whose size depends on a library, such as `MPI_Comm`.
    Opaque(&'static str),
}

/// A function `NAME_SUFFIX(const NAME_plan *plan)`.
#[derive(Clone, Debug)]
pub(crate) struct Extra {
    pub suffix: &'static str,
    pub returns: &'static str,
    pub about: &'static str,
    /// Its result, in C.
    pub value: &'static str,
}

impl Member {
    pub(crate) fn new(name: &str, ty: MemberType, about: impl Into<String>) -> Self {
        Self {
            name: name.to_owned(),
            ty,
            length: None,
            about: about.into(),
        }
    }
}

impl Abi {
    /// One with no extras. `array_names` come from [`Self::names`].
    pub(crate) fn new(
        pipeline: &Pipeline,
        array_names: Vec<String>,
        residence: Residence,
        options: Vec<Member>,
    ) -> Self {
        let program = pipeline.program.clone();
        let mut roots = pipeline
            .formulas
            .iter()
            .flat_map(|formula| [formula.value, formula.valid]);
        // Where `t` is used, the code was simplified for a range of it.
        let uses_t =
            program.step_limit.is_some() || roots.any(|id| pipeline.dag.depends(id, Var::Step));
        Self {
            has_boxes: program.dynamic.is_some() || residence == Residence::Ranks,
            step_limit: if uses_t {
                pipeline.steps.len() as u64
            } else {
                ENDLESS
            },
            has_drop_in: false,
            extras: Vec::new(),
            program,
            array_names,
            residence,
            options,
        }
    }

    /// The same for a loop program.
    pub(crate) fn of_loops(
        program: &Program,
        array_names: Vec<String>,
        residence: Residence,
        options: Vec<Member>,
    ) -> Self {
        Self {
            program: program.clone(),
            has_boxes: false,
            step_limit: ENDLESS,
            has_drop_in: false,
            extras: Vec::new(),
            array_names,
            residence,
            options,
        }
    }

    /// Identifiers that clash neither with the exported functions' own nor with a target's `reserved` ones.
    pub(crate) fn names<'a>(
        program: &Program,
        reserved: impl IntoIterator<Item = &'a str>,
    ) -> Names {
        let suffixes = "plan options create run seek box padded_box destroy error queue offchip_bytes stamp refuse";
        let mut names = Names::new(reserved);
        names.reserve(
            "plan options step steps t arrays free calloc"
                .split(' ')
                .map(String::from),
        );
        names.reserve(
            suffixes
                .split(' ')
                .map(|suffix| format!("{}_{suffix}", program.name)),
        );
        names
    }

    /// The arrays' names, where nothing but `reserved` shares their scope.
    pub(crate) fn array_names<'a>(
        program: &Program,
        reserved: impl IntoIterator<Item = &'a str>,
    ) -> Vec<String> {
        let mut names = Self::names(program, reserved);
        Vec::from_iter(program.arrays.iter().map(|array| names.claim(&array.name)))
    }

    pub fn name(&self) -> &str {
        &self.program.name
    }

    pub fn is_on_gpu(&self) -> bool {
        matches!(self.residence, Residence::Cuda | Residence::OpenCl)
    }

    /// What the templates `host` and `header` need. `step_limit` is what `t` may not pass, in C, if only a run can tell.
    pub(crate) fn context(&self, step_limit: Option<String>) -> Value {
        let limit = self.step_limit;
        let (step_limit, end_of_time) = match (step_limit, self.program.step_limit) {
            (Some(limit), _) => (limit, "the end of an array that it indexes".into()),
            (None, _) if limit == ENDLESS => {
                ("(1L << 62)".into(), "the most that it can count".into())
            }
            (None, Some(_)) => (
                limit.to_string(),
                format!("{limit}, where an array that it indexes ends"),
            ),
            (None, None) => (
                limit.to_string(),
                format!("{limit}, the most that it can count"),
            ),
        };
        let extra = |extra: &Extra| context! { signature => self.extra_signature(extra), about => extra.about, value => extra.value };
        context! {
            name => self.name(),
            array_names => self.array_names.clone(),
            has_steps => self.program.steps.is_some(),
            has_boxes => self.has_boxes,
            run_signature => self.run_signature(),
            extras => Vec::from_iter(self.extras.iter().map(extra)),
            step_limit,
            end_of_time,
        }
    }

    fn run_signature(&self) -> String {
        let (program, name) = (&self.program, self.name());
        let mut parameters = vec![format!("{name}_plan *plan")];
        for (array, name) in program.arrays.iter().zip(&self.array_names) {
            let constant = if array.role == Role::Input {
                "const "
            } else {
                ""
            };
            parameters.push(match self.residence {
                Residence::OpenCl => format!("cl_mem {name}"),
                _ => format!("{constant}{} *{name}", c_type(array.element)),
            });
        }
        parameters.extend(program.steps.map(|_| "long steps".to_owned()));
        format!("int {name}_run({})", parameters.join(", "))
    }

    fn extra_signature(&self, extra: &Extra) -> String {
        format!(
            "{} {name}_{}(const {name}_plan *plan)",
            extra.returns,
            extra.suffix,
            name = self.name()
        )
    }
}
