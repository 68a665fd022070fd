//! CUDA and OpenCL C. `tune-device.h` evens out most of what differs between them.

use minijinja::context;
use spaces::program::{Element, Source};

use crate::Refusal;
use crate::expr::Symbol;
use crate::ir::{
    Buffer, Cells, Function, Init, Kind, LoopKind, Module, Parameter, Queue, Space, Stmt, Store,
    Transfer, Word,
};
use crate::print::{self, Access, Dialect, Names, Printer, brackets, c_type, call, render};
use crate::targets::gpu::launch_plan::Slot;
use crate::targets::gpu::profile::{Language, Profile};

/// The name and text of the header that every kernel includes.
pub const DEVICE_HEADER: (&str, &str) = ("tune-device.h", include_str!("../runtime/tune-device.h"));

/// The identifiers that the generated text uses, or that either language has taken.
const RESERVED: &str = "t block first_block thread thread_x thread_y thread_z lane cell width slot \
    threadIdx blockIdx blockDim gridDim warpSize dim3 barrier get_local_id get_group_id global local constant generic \
    kernel read_only write_only read_write uniform pipe half quad complex imaginary vec_step uchar ushort uint ulong \
    ulonglong longlong size_t min max";

pub fn reserved_names() -> Names {
    let (mut names, scalars) = (
        Names::new(RESERVED.split_whitespace()),
        "float double half char short int long uchar ushort uint ulong".split(' '),
    );
    names.reserve(
        scalars.flat_map(|scalar| [1, 2, 3, 4, 8, 16].map(|width| format!("{scalar}{width}"))),
    );
    names
}

/// `places` has the slots that each kernel is passed.
pub fn source(
    module: &Module,
    names: &Names,
    places: &[Vec<Slot>],
    profile: &Profile,
    is_strict: bool,
) -> Result<String, Refusal> {
    let (mut room, mut too_large) = (profile.constant_bytes, None);
    let tables = print::tables(module, |number| {
        let (table, element) = &module.tables[number];
        let left = room.checked_sub(
            (table.shape.iter().product::<usize>() * element.bytes()).next_multiple_of(8),
        );
        room = left.unwrap_or(room);
        match (profile.language, left) {
            (Language::Cuda, Some(_)) => "static __constant__ const",
            (Language::Cuda, None) => "static __device__ const",
            (Language::OpenCl, _) => {
                too_large = too_large.or(left.is_none().then_some(&table.name));
                "__constant"
            }
        }
    });
    if let Some(name) = too_large {
        return Err(refusal!(
            "the list `{name}` does not fit in the device's constant memory; pass it in [arrays]"
        ));
    }
    let kernel = |(function, places): (&Function, &Vec<Slot>)| match profile.language {
        Language::Cuda => Device::<true> {
            has_offset: vec![false; places.len()],
        }
        .kernel(module, names, function),
        Language::OpenCl => Device::<false> {
            has_offset: places
                .iter()
                .map(|place| module.rings[place.ring].given > 1)
                .collect(),
        }
        .kernel(module, names, function),
    };
    let kernels = Vec::from_iter(module.functions.iter().zip(places).map(kernel));
    Ok(render(
        include_str!("kernels.c.j2"),
        context! { rounds_strictly => is_strict && profile.language == Language::OpenCl, tables, kernels },
    ))
}

struct Device<const IS_CUDA: bool> {
    /// For each buffer that is passed. OpenCL cannot point into the middle of the caller's levels.
    has_offset: Vec<bool>,
}

impl<const IS_CUDA: bool> Device<IS_CUDA> {
    fn kernel(mut self, module: &Module, names: &Names, function: &Function) -> String {
        let Kind::Kernel {
            threads: [x, y, z],
            resident,
        } = function.kind
        else {
            unreachable!("a device has only kernels");
        };
        let attributes = match IS_CUDA {
            true => format!(
                "extern \"C\" __global__ void __launch_bounds__({}, {resident})",
                x * y * z
            ),
            false => format!("__kernel __attribute__((reqd_work_group_size({x}, {y}, {z}))) void"),
        };
        let mut parameters = Vec::new();
        for (place, parameter) in function.parameters.iter().enumerate() {
            match parameter {
                Parameter::Buffer(source)
                    if let Buffer {
                        name,
                        element,
                        space:
                            Space::Port {
                                is_written,
                                is_alone,
                            },
                        ..
                    } = &function.buffers[source] =>
                {
                    let (way, alone) = (
                        if *is_written { "OUT" } else { "IN" },
                        if *is_alone { " TUNE_ALONE" } else { "" },
                    );
                    parameters.push(format!("TUNE_{way}({}){alone} {name}", c_type(*element)));
                    parameters.extend(
                        self.has_offset[place].then(|| format!("const long tune_bytes{place}")),
                    );
                }
                Parameter::Integer(name) => parameters.push(format!("const int {name}")),
                other => unreachable!("a kernel takes no {other:?}"),
            }
        }
        let heading = format!(
            "{attributes}\n{}",
            print::heading(&function.name, &parameters)
        );
        print::definition(
            function,
            &heading,
            &print::body(&mut self, module, names, function),
        )
    }
}

impl<const IS_CUDA: bool> Dialect for Device<IS_CUDA> {
    const INDEX: &'static str = "int";

    fn symbol(symbol: &Symbol) -> String {
        match (symbol, IS_CUDA) {
            (Symbol::Worker, true) => "blockIdx.x".into(),
            (Symbol::Worker, false) => "get_group_id(0)".into(),
            (Symbol::Thread(axis), true) => format!("threadIdx.{}", ["x", "y", "z"][*axis]),
            (Symbol::Thread(axis), false) => format!("get_local_id({axis})"),
            (other, _) => other.to_string(),
        }
    }

    fn access(&self, _: &Function, buffer: &Buffer) -> Access {
        match buffer.space {
            Space::Private if buffer.has_words => Access::Members,
            Space::Private if buffer.shape.is_empty() => Access::Variable,
            Space::Private | Space::Constant(_) => Access::PerAxis,
            _ => Access::Flat,
        }
    }

    fn pragma(kind: &LoopKind) -> Option<String> {
        match kind {
            LoopKind::Unrolled(None) => Some("#pragma unroll".into()),
            LoopKind::Unrolled(Some(times)) => Some(format!("#pragma unroll {times}")),
            LoopKind::Independent => Some("TUNE_ALONG_ROW".into()),
            LoopKind::Short => Some("TUNE_AT_EDGES".into()),
            _ => None,
        }
    }

    /// Along a row it is `long`, or the compiler would widen every subscript anew for each vector.
    fn counter_type(kind: &LoopKind) -> &'static str {
        if *kind == LoopKind::Independent {
            "long"
        } else {
            "int"
        }
    }

    fn spell(&mut self, printer: &mut Printer, statement: &Stmt) -> Option<String> {
        match statement {
            Stmt::Alloc(source, init) => {
                allocate(printer, *source, init);
                Some(String::new())
            }
            Stmt::Copy(transfer) => Some(copy(printer, transfer)),
            Stmt::Await(Queue::OlderLoads(left)) => Some(call("tune_await_older", [left])),
            Stmt::Await(_) => Some(call("tune_await_older", [0])),
            Stmt::Barrier if IS_CUDA => Some(call("__syncthreads", [""])),
            Stmt::Barrier => {
                // Threads that share no scratch meet over main memory.
                let has_scratch = printer.function.buffers.values().any(is_shared);
                Some(call(
                    "barrier",
                    [if has_scratch {
                        "CLK_LOCAL_MEM_FENCE"
                    } else {
                        "CLK_GLOBAL_MEM_FENCE"
                    }],
                ))
            }
            _ => None,
        }
    }

    fn store_word(printer: &mut Printer, store: &Store, values: &[String]) -> String {
        let buffer = printer.buffer(store.target);
        let place = [
            vector_type(buffer.element, values.len() as i64),
            buffer.name.clone(),
            printer.flat_subscript(store.target, &store.at),
        ];
        call(&accessor("store", buffer), place.iter().chain(values))
    }

    fn enter(&mut self, printer: &mut Printer) {
        let function = printer.function;
        for (place, (parameter, has_offset)) in
            function.parameters.iter().zip(&self.has_offset).enumerate()
        {
            if let (Parameter::Buffer(source), true) = (parameter, has_offset) {
                let Buffer { name, element, .. } = &function.buffers[source];
                printer.code.statement(&format!(
                    "{name} += tune_bytes{place} / {}",
                    element.bytes()
                ));
            }
        }
        for buffer in function.buffers.values() {
            if let Space::Scratch(offset) = buffer.space {
                let cells = buffer
                    .lengths(&printer.dag)
                    .iter()
                    .product::<i64>()
                    .to_string();
                let declaration = call(
                    "TUNE_SHARED",
                    [
                        c_type(buffer.element),
                        &buffer.name,
                        &cells,
                        &printer.inline(offset),
                    ],
                );
                printer.code.line(&declaration);
            }
        }
    }
}

fn allocate(printer: &mut Printer, source: Source, init: &Init) {
    let buffer = printer.buffer(source);
    let lengths = buffer.lengths(&printer.dag);
    if let Init::Word(Word(from, at)) = init {
        let vector = vector_type(buffer.element, lengths[0]);
        let load = format!(
            "{}({vector}, {}, {})",
            accessor("load", printer.buffer(*from)),
            printer.buffer(*from).name,
            printer.flat_subscript(*from, at)
        );
        printer
            .code
            .define(&format!("const {vector}"), &buffer.name, &load);
    } else {
        let zeros = format!(
            "{}0{}",
            "{".repeat(lengths.len()),
            "}".repeat(lengths.len())
        );
        printer.code.define(
            c_type(buffer.element),
            &format!("{}{}", buffer.name, brackets(lengths)),
            &zeros,
        );
    }
}

/// A kernel copies only runs of cells, from device memory to shared memory.
fn copy(
    printer: &mut Printer,
    Transfer {
        cells, to, from, ..
    }: &Transfer,
) -> String {
    let width = match cells {
        Cells::Between(limits) => printer.dag.as_int(limits[0][1]),
        Cells::Area(_) => None,
    };
    let element = printer.buffer(to.0).element;
    let word = width
        .filter(|width| *width > 1)
        .map_or(c_type(element).into(), |width| vector_type(element, width));
    let places = [to, from].map(|view| {
        let at = view.first(&mut printer.dag);
        [
            printer.buffer(view.0).name.clone(),
            printer.flat_subscript(view.0, &at),
        ]
    });
    call("tune_copy_async", [word].into_iter().chain(places.concat()))
}

fn is_shared(buffer: &Buffer) -> bool {
    matches!(buffer.space, Space::Scratch(_))
}

/// The macro that loads or stores a buffer's vectors.
fn accessor(verb: &str, buffer: &Buffer) -> String {
    format!(
        "tune_{verb}{}",
        if is_shared(buffer) { "_shared" } else { "" }
    )
}

/// Such as `float4`, which both languages have.
fn vector_type(element: Element, width: i64) -> String {
    let scalar = match element {
        Element::F32 => "float",
        Element::F64 => "double",
        Element::I8 => "char",
        Element::I16 => "short",
        Element::I32 => "int",
        Element::I64 => "long",
        Element::U8 => "uchar",
        Element::U16 | Element::F16 | Element::Bf16 => "ushort",
        Element::U32 => "uint",
        Element::U64 => "ulong",
    };
    format!("{scalar}{width}")
}
