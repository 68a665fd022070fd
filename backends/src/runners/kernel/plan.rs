//! What a configuration decides: macros, flags, arguments and the launch.

use serde::{Deserialize, Serialize};
use spaces::program::Element;
use spaces::{
    Access, Config, Expression, HostArray, Kernel, Knob, Language, Parameter, Reference, SpaceFile,
    Template, Value,
};

use super::kernel_of;
use crate::candidate::MACROS;
use crate::host::memory::Buffer;
use crate::runners::gpu::{Launch, Limits};
use crate::{BuildDir, Candidate, Export, Plan, Problem, Refusal};

/// The file of a candidate that holds its [`Call`].
const CALL: &str = "tune-call.json";

/// How one candidate is built and called.
#[derive(Serialize, Deserialize)]
pub struct Call {
    pub flags: Vec<String>,
    pub arguments: Vec<Passed>,
    pub launch: Option<Launch>,
}

/// One argument.
#[derive(Serialize, Deserialize)]
pub enum Passed {
    /// A pointer to the array at this place.
    Pointer(usize),
    /// The one cell of the array at this place.
    Cell(Element, usize),
    Number(Element, Vec<u8>),
    /// Bytes of local memory.
    Local(usize),
    /// A vector or a structure, as C lays it out, with the type of each member.
    Members(Vec<u8>, Vec<Element>),
}

impl Passed {
    /// What another process needs of it.
    pub fn bytes<'a>(&'a self, arrays: &'a [Buffer]) -> &'a [u8] {
        match self {
            Self::Pointer(place) | Self::Cell(_, place) => &arrays[*place],
            Self::Number(_, bytes) | Self::Members(bytes, _) => bytes,
            Self::Local(_) => &[],
        }
    }
}

impl Call {
    pub fn of(build_dir: &BuildDir) -> Self {
        build_dir.candidate.record(CALL)
    }

    /// A candidate with the same macros and arguments, for another compiler.
    pub fn without_flags(build_dir: &BuildDir) -> Candidate {
        let call = Self {
            flags: Vec::new(),
            ..Self::of(build_dir)
        };
        let mut candidate = build_dir.candidate.clone();
        candidate.files.retain(|file| file.0 != CALL);
        candidate
            .files
            .push((CALL.into(), serde_json::json!(call).to_string()));
        candidate
    }
}

pub struct KernelPlan {
    file: SpaceFile,
    kernel: Kernel,
    limits: Option<Limits>,
}

fn evaluate(expression: &Expression, names: &Config) -> Result<Value, Refusal> {
    expression
        .evaluate(names)
        .map_err(|error| Refusal(error.to_string()))
}

/// A whole number from `least` up to what 32 bits hold.
fn count(expression: &Expression, names: &Config, least: u32) -> Result<usize, Refusal> {
    let value = evaluate(expression, names)?;
    let fits = |x: &f64| x.fract() == 0.0 && (least.into()..=u32::MAX.into()).contains(x);
    let number = value.as_number().filter(fits).map(|x| x as usize);
    number.ok_or_else(|| {
        Refusal(format!(
            "`{expression}` is {value}, and has to be a whole number from {least} to 2^32 - 1"
        ))
    })
}

fn number(
    expression: &Expression,
    cast: Option<Element>,
    names: &Config,
) -> Result<HostArray, Refusal> {
    let value = evaluate(expression, names)?;
    // It is converted later to whatever the parameter is.
    let element = cast.unwrap_or(match value {
        Value::Float(_) => Element::F64,
        Value::Int(n) if i32::try_from(n).is_err() => Element::I64,
        _ => Element::I32,
    });
    let mut cell = HostArray::zeros(element, []);
    match value {
        Value::Int(n) => cell.set_integer(0, n),
        other => cell.set(
            0,
            other
                .as_number()
                .ok_or_else(|| Refusal(format!("the argument `{expression}` is not a number")))?,
        ),
    }
    Ok(cell)
}

impl KernelPlan {
    pub fn new(problem: &Problem, limits: Option<Limits>) -> Self {
        Self {
            file: problem.file.clone(),
            kernel: kernel_of(problem).clone(),
            limits,
        }
    }

    /// The same with another kernel of the file's.
    pub fn of(&self, kernel: &Kernel) -> Self {
        Self {
            file: self.file.clone(),
            kernel: kernel.clone(),
            limits: self.limits,
        }
    }

    /// A list also gives a macro for each entry, as `order_0`.
    fn macros(&self, config: &Config) -> Result<String, Refusal> {
        let names = self.file.names(config);
        let mut macros = Vec::new();
        for (name, expression) in &self.kernel.defines {
            macros.push((name.clone(), evaluate(expression, &names)?));
        }
        macros.extend(config.0.clone());
        let mut lines = Vec::new();
        for (name, value) in macros {
            if let Value::List(entries) = &value {
                lines.extend(
                    entries
                        .iter()
                        .enumerate()
                        .map(|(place, entry)| (format!("{name}_{place}"), entry.clone())),
                );
            }
            lines.push((name, value));
        }
        lines
            .iter()
            .map(|(name, value)| self.define(name, value))
            .chain(self.implied_macros(config, &lines)?.into_iter().map(Ok))
            .collect()
    }

    /// A source that is told that Kernel Tuner builds it may count on that tuner's macros for the launch.
    fn implied_macros(
        &self,
        config: &Config,
        defined: &[(String, Value)],
    ) -> Result<Vec<String>, Refusal> {
        let is_defined = |name: &str| defined.iter().any(|known| known.0 == name);
        let launch = is_defined("kernel_tuner")
            .then(|| self.call(config))
            .transpose()?;
        let Some(Launch {
            grid,
            block: Some(block),
            ..
        }) = launch.and_then(|call| call.launch)
        else {
            return Ok(Vec::new());
        };
        let names = ["grid", "block"]
            .into_iter()
            .flat_map(|what| ["x", "y", "z"].map(|axis| format!("{what}_size_{axis}")));
        let implied = names
            .zip(grid.into_iter().chain(block))
            .filter(|(name, _)| !is_defined(name));
        implied
            .map(|(name, size)| self.define(&name, &Value::Int(size as i64)))
            .collect()
    }

    fn define(&self, name: &str, value: &Value) -> Result<String, Refusal> {
        let text = match value {
            Value::Float(x) if x.is_nan() => "(0.0 / 0.0)".to_owned(),
            Value::Float(x) if x.is_infinite() => format!("({:.1} / 0.0)", x.signum()),
            _ => value.spelt(),
        };
        let opens_comment = text
            .rfind("/*")
            .is_some_and(|start| !text[start + 2..].contains("*/"));
        if text.contains(['\n', '\r', '\0']) || text.trim_end().ends_with('\\') || opens_comment {
            return Err(Refusal(format!(
                "the value of `{name}` would spill out of its #define: {value}"
            )));
        }
        // nvcc expands no macro in `#pragma unroll`, but does find a constant of the same name.
        let constant = match value {
            Value::Int(n)
                if self.kernel.language == Language::Cuda && i32::try_from(*n).is_ok() =>
            {
                format!("namespace {{ [[maybe_unused]] constexpr int {name} = {n}; }}\n")
            }
            _ => String::new(),
        };
        Ok(format!("{constant}#define {name} {text}\n"))
    }

    fn passed(&self, parameter: &Parameter, names: &Config) -> Result<Passed, Refusal> {
        let (expression, cast) = match parameter {
            Parameter::Local(bytes) => return count(bytes, names, 1).map(Passed::Local),
            Parameter::Number(expression, cast) => (expression, cast),
            Parameter::Members(members) => {
                let mut bytes = Vec::new();
                for (value, element) in members {
                    bytes.resize(bytes.len().next_multiple_of(element.bytes()), 0);
                    bytes.extend(number(value, Some(*element), names)?.bytes());
                }
                let alignment = members
                    .iter()
                    .map(|(_, element)| element.bytes())
                    .fold(1, usize::max);
                bytes.resize(bytes.len().next_multiple_of(alignment), 0);
                return Ok(Passed::Members(
                    bytes,
                    members.iter().map(|member| member.1).collect(),
                ));
            }
            Parameter::Array(place) => {
                let array = &self.file.arguments[*place];
                let by_value =
                    array.shape.is_empty() && self.kernel.access[*place] == Access::Input;
                return Ok(if by_value {
                    Passed::Cell(array.element, *place)
                } else {
                    Passed::Pointer(*place)
                });
            }
        };
        let cell = number(expression, *cast, names)?;
        Ok(Passed::Number(cell.element(), cell.bytes().into()))
    }

    fn launch(&self, names: &Config, arguments: &[Passed]) -> Result<Launch, Refusal> {
        let Kernel {
            block,
            grid,
            grid_counts_threads,
            shared_memory,
            ..
        } = &self.kernel;
        let extents = |axes: &[Expression]| {
            let extent = |axis: usize| {
                axes.get(axis)
                    .map_or(Ok(1), |extent| count(extent, names, 1))
            };
            Ok::<_, Refusal>([extent(0)?, extent(1)?, extent(2)?])
        };
        let (threads, counted) = (extents(block)?, extents(grid)?);
        let local = arguments.iter().map(|passed| {
            if let Passed::Local(bytes) = passed {
                *bytes
            } else {
                0
            }
        });
        Ok(Launch {
            axes: block.len().max(grid.len()),
            grid: std::array::from_fn(|axis| {
                counted[axis].div_ceil(if *grid_counts_threads {
                    threads[axis]
                } else {
                    1
                })
            }),
            block: (!block.is_empty()).then_some(threads),
            shared_bytes: shared_memory
                .as_ref()
                .map_or(Ok(local.sum()), |bytes| count(bytes, names, 0))?,
        })
    }

    pub fn call(&self, config: &Config) -> Result<Call, Refusal> {
        if let Some(first) = self.kernel.todo.first() {
            return Err(Refusal(format!(
                "the kernel's description is unfinished: {first}"
            )));
        }
        let names = self.file.names(config);
        let arguments = self
            .kernel
            .parameters
            .iter()
            .map(|parameter| self.passed(parameter, &names));
        let arguments = arguments.collect::<Result<Vec<_>, _>>()?;
        let mut flags = Template::expand_all(&self.kernel.flags, &names);
        flags.retain(|flag| !flag.is_empty());
        Ok(Call {
            flags,
            launch: self
                .limits
                .map(|_| self.launch(&names, &arguments))
                .transpose()?,
            arguments,
        })
    }

    pub fn candidate(&self, config: &Config, call: &Call) -> Result<Candidate, Refusal> {
        let files = vec![
            (MACROS.into(), self.macros(config)?),
            (CALL.into(), serde_json::json!(call).to_string()),
        ];
        Ok(Candidate {
            aids: Vec::new(),
            files,
            extra_bytes: 0,
        })
    }

    /// The flags and the launch, as macros for the code that builds and calls the kernel.
    fn usage(&self, config: &Config) -> Result<String, Refusal> {
        let (call, prefix) = (self.call(config)?, self.file.name.to_uppercase());
        let flags = shlex::try_join(call.flags.iter().map(String::as_str))
            .map_err(|cause| Refusal(cause.to_string()))?;
        let mut text = format!("#define {prefix}_FLAGS {}\n", serde_json::json!(flags));
        if let Some(Launch {
            grid,
            block,
            shared_bytes,
            ..
        }) = call.launch
        {
            let shapes = match block {
                Some(block) => vec![("GRID", grid), ("BLOCK", block)],
                None => vec![("THREADS", grid)],
            };
            text.extend(
                shapes
                    .iter()
                    .map(|(name, [x, y, z])| format!("#define {prefix}_{name} {x}, {y}, {z}\n")),
            );
            text += &format!("#define {prefix}_SHARED_BYTES {shared_bytes}\n");
        }
        Ok(text)
    }
}

impl Plan for KernelPlan {
    fn knobs(&self) -> Vec<Knob> {
        Vec::new()
    }

    /// The device's limits make a trial infeasible, so that a space counts alike on every machine.
    fn check(&self, _: &Config) -> Result<(), Refusal> {
        Ok(())
    }

    fn guesses(&self) -> Vec<Config> {
        match &self.kernel.reference {
            Some(Reference::Config(config)) => vec![config.clone()],
            _ => Vec::new(),
        }
    }

    fn explain(&self, config: &Config) -> Result<String, Refusal> {
        Ok(self.macros(config)? + &self.usage(config)?)
    }

    fn generate(&self, config: &Config) -> Result<Candidate, Refusal> {
        let call = self.call(config)?;
        if let Some((limits, launch)) = self.limits.zip(call.launch) {
            limits.admit(&launch)?;
        }
        self.candidate(config, &call)
    }

    fn baseline(&self) -> Option<Candidate> {
        None
    }

    fn export(&self, config: &Config) -> Result<Export, Refusal> {
        let (name, guard) = (
            &self.file.name,
            format!("{}_TUNED_H", self.file.name.to_uppercase()),
        );
        let header = format!(
            "/* The tuned macros of {name}. Include this before the kernel's source. */\n\
             #ifndef {guard}\n#define {guard}\n\n{}\n/* How it was built and launched. */\n{}\n#endif\n",
            self.macros(config)?,
            self.usage(config)?
        );
        Ok(vec![(format!("{name}_tuned.h"), header)].into())
    }
}
