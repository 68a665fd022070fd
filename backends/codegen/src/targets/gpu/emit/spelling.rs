//! All that CUDA and OpenCL spell differently in a kernel. `tune-device.h` evens out the rest.

use spaces::program::Element;

use crate::targets::gpu::profile::Language;

/// The identifiers that the generated text uses, or that either language has taken.
pub const RESERVED: &str = "t block first_block thread thread_x thread_y thread_z lane cell width inside slot \
    threadIdx blockIdx blockDim gridDim warpSize dim3 barrier get_local_id get_group_id global local constant generic \
    kernel read_only write_only read_write uniform pipe half quad complex imaginary vec_step uchar ushort uint ulong \
    ulonglong longlong size_t min max";

pub struct Spelling {
    pub thread: [&'static str; 3],
    pub block: &'static str,
    pub barrier: &'static str,
    pub constant: &'static str,
    /// For tables that constant memory has no room for.
    pub large_constant: Option<&'static str>,
}

impl Language {
    pub fn spelling(self) -> &'static Spelling {
        match self {
            Self::Cuda => &Spelling {
                thread: ["threadIdx.x", "threadIdx.y", "threadIdx.z"],
                block: "blockIdx.x",
                barrier: "__syncthreads();",
                constant: "static __constant__ const",
                large_constant: Some("static __device__ const"),
            },
            Self::OpenCl => &Spelling {
                thread: ["get_local_id(0)", "get_local_id(1)", "get_local_id(2)"],
                block: "get_group_id(0)",
                barrier: "barrier(CLK_LOCAL_MEM_FENCE);",
                constant: "__constant",
                large_constant: None,
            },
        }
    }

    /// What precedes a kernel's name. A multiprocessor should hold `resident` of its blocks.
    pub fn kernel_heading(self, block: [usize; 3], resident: i64) -> String {
        let [x, y, z] = block;
        match self {
            Self::Cuda => format!(
                "extern \"C\" __global__ void __launch_bounds__({}, {resident})",
                x * y * z
            ),
            Self::OpenCl => {
                format!("__kernel __attribute__((reqd_work_group_size({x}, {y}, {z}))) void")
            }
        }
    }
}

/// Such as `float4`, which both languages have.
pub fn vector_type(element: Element, width: i64) -> String {
    let scalar = match element {
        Element::F32 => "float",
        Element::F64 => "double",
        Element::I8 => "char",
        Element::I16 => "short",
        Element::I32 => "int",
        Element::I64 => "long",
        Element::U8 => "uchar",
        Element::U16 => "ushort",
        Element::U32 => "uint",
        Element::U64 => "ulong",
    };
    format!("{scalar}{width}")
}

/// The names of all their vector types, which no variable can have.
pub fn vector_types() -> Vec<String> {
    let scalars = "float double half char short int long uchar ushort uint ulong".split(' ');
    scalars
        .flat_map(|scalar| [1, 2, 3, 4, 8, 16].map(|width| format!("{scalar}{width}")))
        .collect()
}
