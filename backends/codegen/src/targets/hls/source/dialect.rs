//! C++ with the streams and pragmas of Vitis HLS.

use spaces::program::Source;

use crate::expr::Dag;
use crate::ir::{
    Argument, Buffer, Call, Cover, Function, Hint, Init, Kind, LoopKind, Module, Parameter, Space,
    Stmt, Word,
};
use crate::print::{self, Access, Dialect, Names, Printer, brackets, c_type, call, vector_type};
use crate::targets::hls::model::LONGEST_BURST;

pub struct Vitis<'a> {
    module: &'a Module,
    /// How many of the host's buffers have been passed to kernels so far.
    ports_passed: usize,
}

impl<'a> Vitis<'a> {
    pub fn new(module: &'a Module) -> Self {
        Self {
            module,
            ports_passed: 0,
        }
    }

    pub fn define(mut self, names: &Names, function: &Function) -> String {
        let module = self.module;
        print::definition(
            function,
            &heading(function),
            &print::body(&mut self, module, names, function),
        )
    }

    /// Constants are a template's arguments.
    fn call(&mut self, printer: &mut Printer, own: &Call) -> String {
        let (mut function, mut arguments) = (own.function.clone(), Vec::new());
        let parameters = self
            .module
            .function(&own.function)
            .into_iter()
            .flat_map(|callee| &callee.parameters);
        for ((text, argument), parameter) in printer
            .arguments(own)
            .into_iter()
            .zip(&own.arguments)
            .zip(parameters)
        {
            match (argument, parameter) {
                (_, Parameter::Constant(_)) => function += &format!("<{text}>"),
                (Argument::Buffer(source), _)
                    if let Space::Main { .. } = printer.buffer(*source).space =>
                {
                    arguments.push(format!("*ports[{}]", self.ports_passed));
                    self.ports_passed += 1;
                }
                _ => arguments.push(text),
            }
        }
        format!("{function}({})", arguments.join(", "))
    }
}

pub fn heading(function: &Function) -> String {
    let (mut start, mut parameters) = (
        if let Kind::Kernel { .. } = function.kind {
            "extern \"C\" void"
        } else {
            "static void"
        }
        .to_owned(),
        Vec::new(),
    );
    for parameter in &function.parameters {
        match parameter {
            Parameter::Buffer(source) => {
                parameters.push(declaration(&function.dag, &function.buffers[source]))
            }
            Parameter::Integer(name) => parameters.push(format!("int {name}")),
            Parameter::Constant(name) => start.insert_str(0, &format!("template <int {name}>\n")),
            Parameter::Cells(_) => unreachable!("a task takes no box"),
        }
    }
    print::heading(&format!("{start} {}", function.name), &parameters)
}

/// The type of a word, or else of a cell.
fn unit(dag: &Dag, buffer: &Buffer) -> String {
    buffer
        .word(dag)
        .map_or(c_type(buffer.element).into(), |cells| {
            vector_type(buffer.element, cells)
        })
}

/// Counted in words, if it has them.
fn lengths(dag: &Dag, buffer: &Buffer) -> Vec<i64> {
    buffer.lengths(dag)[..buffer.shape.len() - usize::from(buffer.has_words)].to_vec()
}

fn declaration(dag: &Dag, buffer: &Buffer) -> String {
    let (name, unit) = (&buffer.name, unit(dag, buffer));
    match buffer.space {
        Space::Port { is_written, .. } => format!(
            "tune_port<{}{unit}> {name}",
            if is_written { "" } else { "const " }
        ),
        Space::Stream { .. } => format!("hls::stream<{unit}> &{name}"),
        _ => format!("{unit} {name}{}", brackets(lengths(dag, buffer))),
    }
}

fn is_stream(printer: &Printer, source: Source) -> bool {
    matches!(printer.buffer(source).space, Space::Stream { .. })
}

fn read(printer: &mut Printer, Word(source, at): &Word) -> String {
    printer.cell(*source, at)
        + if is_stream(printer, *source) {
            ".read()"
        } else {
            ""
        }
}

fn pipeline(interval: Option<i64>) -> String {
    interval.map_or("pipeline".into(), |interval| {
        format!("pipeline II={interval}")
    })
}

fn advice(dag: &Dag, buffer: &Buffer, hint: Hint) -> String {
    let (name, lengths) = (&buffer.name, lengths(dag, buffer));
    match hint {
        Hint::Registers => format!(
            "array_partition variable={name} type=complete{}",
            if lengths.len() > 1 { " dim=0" } else { "" }
        ),
        Hint::Banks { axis, banks } if banks < lengths[axis] => format!(
            "array_partition variable={name} type=cyclic factor={banks} dim={}",
            axis + 1
        ),
        Hint::Banks { axis, .. } => format!(
            "array_partition variable={name} type=complete dim={}",
            axis + 1
        ),
        Hint::UltraRam => format!(
            "bind_storage variable={name} type={} impl=uram",
            if buffer.space == Space::Private {
                "ram_2p"
            } else {
                "fifo"
            }
        ),
        Hint::PingPong(copies) => format!("stream variable={name} type=pipo depth={copies}"),
        Hint::Stable => format!("stable variable={name}"),
        Hint::Distance(Some(distance)) => format!(
            "dependence variable={name} type=inter direction=RAW distance={distance} dependent=true"
        ),
        Hint::Distance(None) => format!("dependence variable={name} type=inter dependent=false"),
        Hint::Bundle(bundle) => format!(
            "interface mode=m_axi port={name} bundle=gmem{bundle} offset=slave depth={} max_read_burst_length={LONGEST_BURST} max_write_burst_length={LONGEST_BURST}",
            lengths.iter().product::<i64>()
        ),
        other => unreachable!("{other:?} is not about a buffer"),
    }
}

fn pragma(words: impl AsRef<str>) -> String {
    format!("#pragma HLS {}", words.as_ref())
}

impl Dialect for Vitis<'_> {
    const INDEX: &'static str = "int";
    const PRAGMAS_INSIDE: bool = true;

    fn access(&self, _: &Function, buffer: &Buffer) -> Access {
        match buffer.space {
            Space::Port { .. } => Access::Flat,
            Space::Private if buffer.shape.is_empty() => Access::Variable,
            _ => Access::PerAxis,
        }
    }

    fn pragma(kind: &LoopKind) -> Option<String> {
        match *kind {
            LoopKind::Unrolled(_) => Some(pragma("unroll")),
            LoopKind::Dataflow => Some(pragma("dataflow")),
            LoopKind::Pipelined { interval, flushes } => Some(pragma(
                pipeline(interval) + if flushes { " style=flp" } else { "" },
            )),
            _ => None,
        }
    }

    fn spell(&mut self, printer: &mut Printer, statement: &Stmt) -> Option<String> {
        Some(match statement {
            Stmt::Alloc(source, init) => {
                let (buffer, dag) = (printer.buffer(*source), &printer.function.dag);
                match (buffer.space, init) {
                    (Space::Stream { depth }, _) => format!(
                        "hls::stream<{}, {depth}> {1}(\"{1}\");",
                        unit(dag, buffer),
                        buffer.name
                    ),
                    (_, Init::Word(word)) => format!(
                        "const {} = {};",
                        declaration(dag, buffer),
                        read(printer, word)
                    ),
                    _ => declaration(dag, buffer) + ";",
                }
            }
            Stmt::Move { to, from } => {
                let (value, target) = (read(printer, from), printer.cell(to.0, &to.1));
                if is_stream(printer, to.0) {
                    call(&format!("{target}.write"), [value])
                } else {
                    format!("{target} = {value};")
                }
            }
            Stmt::Call(own, Cover::Whole) => self.call(printer, own) + ";",
            Stmt::Tasks(calls) => {
                let tasks = String::from_iter(
                    calls
                        .iter()
                        .map(|own| call("TUNE_TASK", [self.call(printer, own)]) + "\n"),
                );
                format!("TUNE_TASKS;\n{tasks}TUNE_JOIN;")
            }
            Stmt::Hint(Some(source), hint) => {
                pragma(advice(&printer.dag, printer.buffer(*source), *hint))
            }
            Stmt::Hint(None, Hint::Pipeline(interval)) => pragma(pipeline(*interval)),
            Stmt::Hint(None, Hint::Dataflow) => pragma("dataflow"),
            _ => return None,
        })
    }

    fn enter(&mut self, printer: &mut Printer) {
        let function = printer.function;
        let control = |name: &str| format!("interface mode=s_axilite port={name} bundle=control");
        let interface = |parameter: &Parameter| match parameter {
            Parameter::Buffer(source) if is_stream(printer, *source) => {
                format!("interface mode=axis port={}", function.buffers[source].name)
            }
            Parameter::Buffer(source) => control(&function.buffers[source].name),
            Parameter::Integer(name) => control(name),
            other => unreachable!("a kernel takes no {other:?}"),
        };
        let pragmas = match function.kind {
            Kind::Helper => Vec::new(),
            Kind::Separate => vec!["inline off".into()],
            Kind::Kernel { .. } => function
                .parameters
                .iter()
                .map(interface)
                .chain([control("return")])
                .collect(),
        };
        printer
            .code
            .innermost()
            .lines
            .extend(pragmas.into_iter().map(pragma));
    }
}
