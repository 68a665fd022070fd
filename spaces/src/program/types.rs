//! The types that arrays store, and the fewer types that arithmetic uses.

/// The type of an array's cells.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[allow(missing_docs)]
pub enum Element {
    F32,
    F64,
    I8,
    I16,
    I32,
    I64,
    U8,
    U16,
    U32,
    U64,
}

/// The type of a value in an expression.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[allow(missing_docs)]
pub enum Type {
    I32,
    I64,
    F32,
    F64,
}

impl Element {
    /// The size of one cell.
    pub fn bytes(self) -> usize {
        match self {
            Self::I8 | Self::U8 => 1,
            Self::I16 | Self::U16 => 2,
            Self::F32 | Self::I32 | Self::U32 => 4,
            Self::F64 | Self::I64 | Self::U64 => 8,
        }
    }

    /// The type that a cell has once it is read.
    pub fn promoted(self) -> Type {
        match self {
            Self::F32 => Type::F32,
            Self::F64 => Type::F64,
            Self::U32 | Self::I64 | Self::U64 => Type::I64,
            Self::I8 | Self::I16 | Self::I32 | Self::U8 | Self::U16 => Type::I32,
        }
    }
}

impl Type {
    /// Whether it is `F32` or `F64`.
    pub fn is_float(self) -> bool {
        matches!(self, Self::F32 | Self::F64)
    }

    /// The element type that stores it exactly.
    pub fn element(self) -> Element {
        match self {
            Self::I32 => Element::I32,
            Self::I64 => Element::I64,
            Self::F32 => Element::F32,
            Self::F64 => Element::F64,
        }
    }
}
