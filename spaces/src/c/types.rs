//! C's types, as on 64-bit Linux and macOS.

use std::rc::Rc;

use crate::program::Element;

/// The keywords that spell a type.
pub const TYPE_WORDS: &str = "void _Bool char short int long signed unsigned float double _Complex __int128 _Float16 __float128";

const CHAR: Element = if std::ffi::c_char::MIN == 0 {
    Element::U8
} else {
    Element::I8
};

/// Each type's usual spelling, its cells, and the system's typedefs of it.
const SCALARS: [(&str, Element, &str); 14] = [
    ("_Bool", Element::U8, "bool"),
    ("char", CHAR, ""),
    ("signed char", Element::I8, "int8_t int_least8_t"),
    (
        "unsigned char",
        Element::U8,
        "uint8_t uint_least8_t u_char u_int8_t",
    ),
    ("short", Element::I16, "int16_t int_least16_t"),
    (
        "unsigned short",
        Element::U16,
        "uint16_t uint_least16_t ushort u_short u_int16_t",
    ),
    ("int", Element::I32, "int32_t int_least32_t"),
    (
        "unsigned",
        Element::U32,
        "uint32_t uint_least32_t uint u_int u_int32_t",
    ),
    (
        "long",
        Element::I64,
        "int64_t int_least64_t int_fast64_t intmax_t intptr_t ptrdiff_t ssize_t off_t",
    ),
    (
        "unsigned long",
        Element::U64,
        "uint64_t uint_least64_t uint_fast64_t uintmax_t uintptr_t size_t ulong u_long u_int64_t",
    ),
    ("long long", Element::I64, ""),
    ("unsigned long long", Element::U64, ""),
    ("float", Element::F32, "float_t"),
    ("double", Element::F64, "double_t"),
];

/// A type of number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Scalar {
    /// In C, without typedefs.
    pub spelling: &'static str,
    pub element: Element,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Type {
    Void,
    Number(Scalar),
    Pointer(Rc<Type>),
    /// The extent is 0 where it is left out.
    Array(Rc<Type>, usize),
    Struct(Rc<Record>),
}

#[derive(Debug, PartialEq)]
pub struct Record {
    pub members: Vec<(String, Type)>,
}

impl Scalar {
    fn find(is_it: impl Fn(&(&str, Element, &str)) -> bool) -> Option<Self> {
        let &(spelling, element, _) = SCALARS.iter().find(|known| is_it(known))?;
        Some(Self { spelling, element })
    }

    /// What one of the system's typedefs stands for.
    pub fn of_typedef(name: &str) -> Option<Self> {
        Self::find(|known| known.2.split_whitespace().any(|known| known == name))
    }

    /// What keywords spell, in any order.
    pub fn of_words(words: &[String]) -> Option<Self> {
        let count = |word: &str| words.iter().filter(|it| *it == word).count();
        let is_size = |word: &&String| !["signed", "unsigned", "int"].contains(&word.as_str());
        let size = Vec::from_iter(words.iter().filter(is_size).map(String::as_str)).join(" ");
        let spelling = match (count("unsigned") > 0, size.as_str()) {
            (true, size) => format!("unsigned {size}"),
            (_, "") => "int".into(),
            (_, "char") if count("signed") > 0 => "signed char".into(),
            _ => size,
        };
        Self::find(|known| known.0 == spelling.trim_end())
    }

    pub fn of(element: Element) -> Self {
        Self::find(|known| known.1 == element && !["_Bool", "char"].contains(&known.0))
            .expect("C has every element")
    }

    pub fn is_bool(self) -> bool {
        self.spelling == "_Bool"
    }
}

impl Type {
    pub fn of(element: Element) -> Self {
        Self::Number(Scalar::of(element))
    }

    /// The numbers and pointers in it, which addresses count in.
    pub fn cells(&self) -> usize {
        match self {
            Self::Void => 0,
            Self::Number(_) | Self::Pointer(_) => 1,
            Self::Array(inner, extent) => inner.cells().saturating_mul(*extent),
            Self::Struct(record) => record
                .members
                .iter()
                .fold(0, |sum, it| it.1.cells().saturating_add(sum)),
        }
    }

    /// The type of each cell, in order.
    pub fn leaves(&self) -> Vec<Self> {
        match self {
            Self::Void => Vec::new(),
            Self::Number(_) | Self::Pointer(_) => vec![self.clone()],
            Self::Array(inner, extent) => std::iter::repeat_n(inner.leaves(), *extent)
                .flatten()
                .collect(),
            Self::Struct(record) => record.members.iter().flat_map(|it| it.1.leaves()).collect(),
        }
    }

    /// The type of its cells, if all are numbers of one type.
    pub fn uniform(&self) -> Option<Scalar> {
        match self {
            Self::Void | Self::Pointer(_) => None,
            Self::Number(scalar) => Some(*scalar),
            Self::Array(inner, _) => inner.uniform(),
            Self::Struct(record) => {
                let mut all = record.members.iter().map(|it| it.1.uniform());
                let first = all.next()??;
                all.all(|other| other == Some(first)).then_some(first)
            }
        }
    }

    /// Its extents as an array of cells, in which a struct is one more axis.
    pub fn shape(&self) -> Vec<usize> {
        match self {
            Self::Array(inner, extent) => [vec![*extent], inner.shape()].concat(),
            Self::Struct(_) => vec![self.cells()],
            _ => Vec::new(),
        }
    }

    /// Its size and its alignment, in bytes.
    pub fn layout(&self) -> (usize, usize) {
        match self {
            Self::Void => (1, 1),
            Self::Number(scalar) => (scalar.element.bytes(), scalar.element.bytes()),
            Self::Pointer(_) => (8, 8),
            Self::Array(inner, extent) => {
                let (size, alignment) = inner.layout();
                (size * extent, alignment)
            }
            Self::Struct(record) => {
                let (size, alignment) =
                    record.members.iter().fold((0_usize, 1), |(end, most), it| {
                        let (size, alignment) = it.1.layout();
                        (end.next_multiple_of(alignment) + size, alignment.max(most))
                    });
                (size.next_multiple_of(alignment), alignment)
            }
        }
    }

    /// How many types it is built of, with each use of a struct counted. Every method here takes that long.
    pub fn weight(&self) -> usize {
        match self {
            Self::Void | Self::Number(_) => 1,
            Self::Pointer(inner) | Self::Array(inner, _) => 1 + inner.weight(),
            Self::Struct(record) => {
                1 + record.members.iter().map(|it| it.1.weight()).sum::<usize>()
            }
        }
    }

    /// As a parameter has it.
    pub fn decayed(self) -> Self {
        match self {
            Self::Array(inner, _) => Self::Pointer(inner),
            other => other,
        }
    }
}

impl Record {
    /// The cells before the member of this number.
    pub fn offset(&self, member: usize) -> usize {
        self.members[..member].iter().map(|it| it.1.cells()).sum()
    }
}

/// The type that an operand has in arithmetic.
pub fn promoted(element: Element) -> Element {
    if element.bytes() < 4 {
        Element::I32
    } else {
        element
    }
}

/// The type that C's usual arithmetic conversions give two operands.
pub fn common(a: Element, b: Element) -> Element {
    let ranks = [
        Element::F64,
        Element::F32,
        Element::U64,
        Element::I64,
        Element::U32,
    ];
    ranks
        .into_iter()
        .find(|rank| [a, b].contains(rank))
        .unwrap_or(Element::I32)
}
