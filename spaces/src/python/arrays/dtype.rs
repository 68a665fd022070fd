//! NumPy 2's types, and how they combine.

use crate::program::Element;

/// In the order in which NumPy looks for a common type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum DType {
    Bool,
    I8,
    U8,
    I16,
    U16,
    I32,
    U32,
    I64,
    U64,
    F32,
    F64,
    C64,
    C128,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Bool,
    Int,
    Float,
    Complex,
}

/// The type of a number. Python's own are weak: they take the width of whatever they meet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Typing {
    pub dtype: DType,
    pub is_python: bool,
}

use DType::*;

/// Each with NumPy's name, and its other spellings.
const NAMES: [(DType, &str, &str); 13] = [
    (Bool, "bool", "bool_ ? b1"),
    (I8, "int8", "byte i1"),
    (U8, "uint8", "ubyte u1"),
    (I16, "int16", "short i2"),
    (U16, "uint16", "ushort u2"),
    (I32, "int32", "intc i4 i"),
    (U32, "uint32", "uintc u4"),
    (I64, "int64", "int int_ intp long longlong i8"),
    (U64, "uint64", "uint uintp ulong ulonglong u8"),
    (F32, "float32", "single f4 f"),
    (F64, "float64", "float double f8 d"),
    (C64, "complex64", "csingle c8"),
    (C128, "complex128", "complex cdouble c16"),
];

impl DType {
    pub fn named(name: &str) -> Option<Self> {
        let is_meant = |it: &&(_, &str, &str)| it.1 == name || it.2.split(' ').any(|it| it == name);
        NAMES.iter().find(is_meant).map(|it| it.0)
    }

    pub fn name(self) -> &'static str {
        NAMES[self as usize].1
    }

    pub fn of_element(element: Element) -> Self {
        let mut numbers = NAMES[1..].iter().map(|it| it.0);
        numbers
            .find(|it| it.element() == element)
            .expect("each has one")
    }

    pub fn kind(self) -> Kind {
        match self {
            Bool => Kind::Bool,
            F32 | F64 => Kind::Float,
            C64 | C128 => Kind::Complex,
            _ => Kind::Int,
        }
    }

    pub fn is_unsigned(self) -> bool {
        matches!(self, U8 | U16 | U32 | U64)
    }

    /// How it is stored, or each of its two parts is.
    pub fn element(self) -> Element {
        match self {
            I8 => Element::I8,
            Bool | U8 => Element::U8,
            I16 => Element::I16,
            U16 => Element::U16,
            I32 => Element::I32,
            U32 => Element::U32,
            I64 => Element::I64,
            U64 => Element::U64,
            F32 | C64 => Element::F32,
            F64 | C128 => Element::F64,
        }
    }

    pub fn bytes(self) -> usize {
        self.element().bytes() << usize::from(self.kind() == Kind::Complex)
    }

    /// The type of its real part.
    pub fn real(self) -> Self {
        match self {
            C64 => F32,
            C128 => F64,
            real => real,
        }
    }

    /// NumPy's "safe" cast.
    fn fits(self, to: Self) -> bool {
        let (bytes, room) = (self.element().bytes(), to.element().bytes());
        match (self.kind(), to.kind()) {
            (Kind::Bool, _) => true,
            (from, to) if from > to => false,
            (Kind::Int, Kind::Int) if self.is_unsigned() == to.is_unsigned() => bytes <= room,
            (Kind::Int, Kind::Int) => self.is_unsigned() && bytes < room,
            (Kind::Int, _) => bytes < room || room == 8,
            _ => bytes <= room,
        }
    }

    /// NumPy's "same_kind" cast, by which a result goes into `out`.
    pub fn is_taken_by(self, to: Self) -> bool {
        let rank = |it: Self| (it.kind(), !it.is_unsigned());
        rank(self) <= rank(to)
    }

    pub fn promoted(self, other: Self) -> Self {
        let mut all = NAMES.iter().map(|it| it.0);
        all.find(|to| self.fits(*to) && other.fits(*to))
            .unwrap_or(C128)
    }

    pub fn strong(self) -> Typing {
        Typing {
            dtype: self,
            is_python: false,
        }
    }
}

impl Kind {
    /// Python's own type of this kind.
    pub fn weak(self) -> Typing {
        let dtype = [Bool, I64, F64, C128][self as usize];
        Typing {
            dtype,
            is_python: true,
        }
    }
}

impl Typing {
    pub fn kind(self) -> Kind {
        self.dtype.kind()
    }

    /// Another type, which is Python's if this is.
    pub fn with(self, dtype: DType) -> Self {
        Self { dtype, ..self }
    }

    pub fn promoted(self, other: Self) -> Self {
        let (weak, strong) = match (self.is_python, other.is_python) {
            (true, false) => (self, other),
            (false, true) => (other, self),
            _ => return self.with(self.dtype.promoted(other.dtype)),
        };
        match (weak.kind(), strong.dtype) {
            (kind, dtype) if kind <= dtype.kind() => strong,
            (Kind::Complex, F32) => C64.strong(),
            _ => weak.dtype.strong(),
        }
    }
}
