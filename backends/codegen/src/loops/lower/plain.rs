//! A loop program with its loops as they stand, which any target can run.

use minijinja::context;
use spaces::program::Program;

use super::{Capacities, Lowering, Plain};
use crate::Library;
use crate::abi::{Abi, Member, MemberType, Residence};
use crate::ir::{Buffer, Function, Module, Parameter, Space, Stmt};
use crate::loops::LoopAnalysis;
use crate::print::{self, Access, Dialect, Names, Printer, brackets, c_type, render};

/// Larger locals are in main memory.
const PRIVATE_BYTES: i64 = 4096;

/// One function, `NAME_loops`, which the driver calls. Also gives the names that are then taken.
pub fn module(analysis: &LoopAnalysis, names: Names) -> (Module, Names) {
    let capacities = Capacities {
        private_bytes: PRIVATE_BYTES,
        vector_bytes: 0,
        threads: 1,
        outlines: true,
    };
    let mut lowering = Lowering::new(analysis, &Plain, capacities, names);
    let module = lowering.module(&format!("{}_loops", analysis.program.name));
    (module, lowering.names)
}

/// As C for one core of any processor. `file` defines the exported functions.
pub fn portable(program: &Program, file: String) -> Library {
    let (module, names) = module(&LoopAnalysis::new(program), Abi::names(program, []));
    let (given, own) = module.rings.split_at(program.arrays.len());
    let abi = Abi::of_loops(
        program,
        given.iter().map(|ring| ring.name.clone()).collect(),
        Residence::Host,
        vec![Member::new("threads", MemberType::Int, "has no effect")],
    );
    let function = &module.functions[0];
    let parameters = function.parameters.iter().map(|parameter| {
        let Parameter::Buffer(source) = parameter else {
            unreachable!("no integer is in scope");
        };
        print::pointer_parameter(&function.buffers[source], "__restrict__")
    });
    let heading = print::heading(
        &format!("static void {}", function.name),
        &Vec::from_iter(parameters),
    );
    let body = |function| print::body(&mut Portable, &module, &names, function);
    let values = context! {
        function => print::definition(function, &heading, &body(function)),
        driver => body(&module.driver),
        tables => print::tables(&module, |_| "static const"),
        blocks => Vec::from_iter(own.iter().map(|ring| context! { name => ring.name.as_str(), bytes => ring.bytes })),
        ..abi.context(None)
    };
    Library {
        files: vec![
            (file, render(include_str!("plain.c.j2"), values)),
            abi.header(),
            (
                "tune-math.h".into(),
                include_str!("../../runtime/tune-math.h").into(),
            ),
        ],
        extra_bytes: own.iter().map(|ring| ring.bytes as u64).sum(),
        abi,
    }
}

struct Portable;

impl Dialect for Portable {
    fn access(&self, _: &Function, buffer: &Buffer) -> Access {
        match buffer.space {
            Space::Private if buffer.shape.is_empty() => Access::Variable,
            Space::Private | Space::Constant(_) => Access::PerAxis,
            _ => Access::Flat,
        }
    }

    fn spell(&mut self, printer: &mut Printer, statement: &Stmt) -> Option<String> {
        let Stmt::Alloc(source, _) = statement else {
            return None;
        };
        let buffer = printer.buffer(*source);
        let rest = match brackets(buffer.lengths(&printer.dag)) {
            none if none.is_empty() => " = 0".to_owned(),
            shape => shape,
        };
        Some(format!(
            "__attribute__((unused)) {} {}{rest};",
            c_type(buffer.element),
            buffer.name
        ))
    }
}
