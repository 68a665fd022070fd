//! A loop program's module as C with OpenMP. Its vectors are the compiler's, made where a pragma allows them.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use minijinja::context;
use spaces::program::{BinaryOp, ExprKind, Program};

use crate::abi::{Abi, Member, MemberType, Residence};
use crate::ir::{
    Argument, Buffer, Cover, Function, Init, Kind, LoopKind, Module, Parameter, Space, Stmt,
};
use crate::loops::formulas::Lifted;
use crate::loops::syntax::{jumps, statements};
use crate::print::{self, Access, Dialect, Names, Printer, brackets, c_type, call, render};
use crate::targets::cpu::source::LOOP_RUNTIME;
use crate::{Library, add_missing};

/// The identifiers that the text here uses.
pub const RESERVED: [&str; 4] = ["threads", "team", "memset", "self"];

/// What the exported functions need to know, besides the module.
pub struct Setup {
    pub names: Names,
    /// In C, how many threads a plan gets.
    pub threads: String,
    pub most_threads: i64,
    pub scratch_bytes: i64,
}

pub fn abi(program: &Program, array_names: Vec<String>) -> Abi {
    Abi::of_loops(
        program,
        array_names,
        Residence::Host,
        vec![Member::new("threads", MemberType::Int, "")],
    )
}

/// `formulas` are the kernels of the functions that the module leaves empty.
pub fn library(
    program: &Program,
    module: &Module,
    setup: &Setup,
    formulas: Vec<(&Lifted, Library)>,
) -> Library {
    let (given, own) = module.rings.split_at(program.arrays.len());
    let abi = abi(
        program,
        given.iter().map(|ring| ring.name.clone()).collect(),
    );
    let mut dialect = OpenMp {
        scratch_bytes: setup.scratch_bytes,
    };
    let functions = module.functions.iter().map(|function| {
        let parameters = function.parameters.iter().map(|parameter| match parameter {
            Parameter::Buffer(source) => {
                print::pointer_parameter(&function.buffers[source], "restrict")
            }
            Parameter::Integer(name) => format!("const long {name}"),
            other => unreachable!("a loop's function takes no {other:?}"),
        });
        let parameters = Vec::from_iter(
            ["const tune_team *self".to_owned()]
                .into_iter()
                .chain(parameters),
        );
        let start = format!(
            "{} void {}",
            if function.kind == Kind::Separate {
                "TUNE_LOOPS"
            } else {
                "static"
            },
            function.name
        );
        let body = match formulas
            .iter()
            .find(|formula| formula.0.program.name == function.name)
        {
            Some((lifted, _)) => run_formula(lifted, function),
            None => print::body(&mut dialect, module, &setup.names, function),
        };
        print::definition(function, &print::heading(&start, &parameters), &body)
    });
    let values = context! {
        functions => Vec::from_iter(functions),
        driver => print::body(&mut dialect, module, &setup.names, &module.driver),
        tables => print::tables(module, |_| "static const"),
        blocks => Vec::from_iter(own.iter().map(|ring| context! { name => ring.name.as_str(), bytes => ring.bytes })),
        scratch_bytes => setup.scratch_bytes,
        is_strict => jumps(program),
        functions_of_vectors => Vec::from_iter(approximated(program).into_iter().map(|(name, operands)| context! { name, operands })),
        formulas => Vec::from_iter(formulas.iter().map(|formula| formula.0.program.name.clone())),
        threads => setup.threads.as_str(),
        ..abi.context(None)
    };
    let mut files = vec![
        (
            format!("{}.c", program.name),
            render(include_str!("loops.c.j2"), values),
        ),
        abi.header(),
    ];
    add_missing(&mut files, LOOP_RUNTIME);
    let mut extra_bytes = own.iter().map(|ring| ring.bytes as u64).sum::<u64>()
        + (setup.scratch_bytes * setup.most_threads) as u64;
    for (_, library) in formulas {
        extra_bytes = extra_bytes.saturating_add(library.extra_bytes);
        add_missing(&mut files, library.files);
    }
    Library {
        files,
        abi,
        extra_bytes,
    }
}

/// The functions of `math.h` that a library approximates for it, each with the number of its operands.
fn approximated(program: &Program) -> BTreeSet<(&'static str, usize)> {
    let mut found = BTreeSet::new();
    for expr in statements(&program.function().body)
        .into_iter()
        .flat_map(|it| it.expressions())
    {
        expr.walk(&mut |part| {
            found.extend(match part.kind {
                ExprKind::Unary(op, _) => op.approximated().map(|name| (name, 1)),
                ExprKind::Binary(BinaryOp::Pow, ..) if part.ty.is_float() => Some(("pow", 2)),
                ExprKind::Binary(BinaryOp::Atan2, ..) => Some(("atan2", 2)),
                _ => None,
            });
        });
    }
    found
}

/// The body of a function whose parameters hold a formula's arrays. Its plan exists, so no call can fail.
fn run_formula(lifted: &Lifted, function: &Function) -> String {
    let sources = Vec::from_iter(lifted.views.iter().map(|view| view.source).unique());
    let names = function
        .parameters
        .iter()
        .filter_map(|parameter| match parameter {
            Parameter::Buffer(source) => Some(&function.buffers[source].name),
            _ => None,
        });
    let names: BTreeMap<_, _> = sources.into_iter().zip(names).collect();
    let arrays = lifted
        .views
        .iter()
        .zip(&lifted.program.arrays)
        .map(|(view, array)| match view.plane {
            Some(plane) => format!(
                "{} + {}L",
                names[&view.source],
                plane * array.shape.iter().product::<usize>()
            ),
            None => names[&view.source].clone(),
        });
    let (name, steps) = (&lifted.program.name, lifted.program.steps);
    let arguments = [format!("self->{name}")].into_iter().chain(arrays).chain(
        match function.parameters.first() {
            Some(Parameter::Integer(given)) => Some(given.clone()),
            _ => steps.map(|steps| steps.to_string()),
        },
    );
    let seek = steps.map_or(String::new(), |_| {
        format!("    {name}_seek(self->{name}, 0);\n")
    });
    format!("{seek}    {}\n", call(&format!("{name}_run"), arguments))
}

struct OpenMp {
    /// Of each thread.
    scratch_bytes: i64,
}

impl Dialect for OpenMp {
    fn access(&self, _: &Function, buffer: &Buffer) -> Access {
        match buffer.space {
            Space::Private if buffer.shape.is_empty() => Access::Variable,
            Space::Constant(_) => Access::PerAxis,
            _ => Access::Flat,
        }
    }

    fn pragma(kind: &LoopKind) -> Option<String> {
        Some(match kind {
            LoopKind::Independent => "#pragma omp simd".into(),
            LoopKind::Parallel { is_even } => {
                let schedule = if *is_even { "static" } else { "dynamic" };
                format!("#pragma omp parallel for schedule({schedule}) num_threads(self->threads)")
            }
            _ => return None,
        })
    }

    fn spell(&mut self, printer: &mut Printer, statement: &Stmt) -> Option<String> {
        match statement {
            Stmt::Alloc(source, init) => {
                let buffer = printer.buffer(*source);
                let cells = (!buffer.shape.is_empty())
                    .then(|| buffer.lengths(&printer.dag).into_iter().product::<i64>());
                let rest = match (cells, init) {
                    (Some(_), Init::Zeros) => " __attribute__((aligned(64))) = {0}",
                    (Some(_), _) => " __attribute__((aligned(64)))",
                    (None, Init::Zeros) => " = 0",
                    (None, _) => "",
                };
                Some(format!(
                    "{} {}{}{rest};",
                    c_type(buffer.element),
                    buffer.name,
                    brackets(cells)
                ))
            }
            Stmt::Call(own, Cover::Whole) => {
                let mut arguments = printer.arguments(own);
                for (text, argument) in arguments.iter_mut().zip(&own.arguments) {
                    if matches!(argument, Argument::Buffer(source) if self.access(printer.function, printer.buffer(*source)) == Access::Variable)
                    {
                        text.insert(0, '&');
                    }
                }
                Some(call(
                    &own.function,
                    ["self".to_owned()].into_iter().chain(arguments),
                ))
            }
            _ => None,
        }
    }

    fn enter(&mut self, printer: &mut Printer) {
        for buffer in printer.function.buffers.values() {
            if let Space::Scratch(offset) = buffer.space {
                let (element, offset) = (c_type(buffer.element), printer.value(offset));
                let place = format!(
                    "({element} *)(self->scratch + omp_get_thread_num() * {}L + {offset})",
                    self.scratch_bytes
                );
                printer
                    .code
                    .define(element, &format!("*const {}", buffer.name), &place);
            }
        }
    }
}
