//! The stated limits of a space file. `docs/space-file.md` lists them.

/// The size of a space file.
pub const FILE_BYTES: usize = 4 << 20;
/// Brackets, calls, signs and conditionals inside one another.
pub const NESTING: usize = 100;
/// Operations that each wait for the one before, in one expression. Later passes recurse this deep.
pub const HEIGHT: usize = 256;
/// The same, counted through the temporaries that a statement reads.
pub const HEIGHT_THROUGH_TEMPORARIES: usize = 4096;
/// Operations in a whole program, with `in` and comparison chains written out.
pub const OPERATIONS: usize = 200_000;
/// Assignments in a program.
pub const STATEMENTS: usize = 256;
/// Entries of `[arrays]`.
pub const ARRAYS: usize = 256;
/// Axes of an array, a temporary or a constant list.
pub const RANK: usize = 16;
/// How far back a field is read.
pub const LEVELS: usize = 64;
/// An extent, a step count or a reduction's bound, so that each fits an `i32`.
pub const EXTENT: i64 = i32::MAX as i64;
/// How far from 0 data can take a subscript of a temporary.
pub const FARTHEST_READ: i64 = 1 << 30;
/// The steps that a kernel which uses `t` may take, over all its runs.
pub const STEPS: u64 = i32::MAX as u64 / 2;
/// A size or an extent that is left to run time. Sums of a few still fit an `i32`.
pub const DYNAMIC_SIZE: i64 = 1 << 29;
/// Cells in all arrays together.
pub const CELLS: u64 = 1 << 48;
/// Entries in a list, those of its inner lists included.
pub const LIST: usize = 65_536;
/// Entries that one expression may build or visit in all.
pub const LIST_WORK: usize = 16 * LIST;
/// Items of a knob that takes every order of them.
pub const PERMUTED: usize = 256;
/// Entries of `constraints`.
pub const CONSTRAINTS: usize = 1024;
/// Statements and expressions of C inside one another, in one function.
pub const C_NESTING: usize = 1000;
/// Loops and conditions inside one another in a loop program. Later passes recurse this deep.
pub const BLOCKS: usize = 256;
/// Statements and expressions of C that are translated, with each inlined or unrolled copy and each second attempt.
pub const C_WORK: usize = 2_000_000;
/// The ends of a `range` in Python, and the extent of an array that a function makes. Sums of two still fit an `i32`.
pub const PYTHON_COUNT: i64 = (1 << 30) - 1;
/// Statements, expressions and calls of Python inside one another.
pub const PYTHON_NESTING: usize = 2000;
/// Statements and expressions of Python that are translated, counted as for C.
pub const PYTHON_WORK: usize = 1_000_000;
