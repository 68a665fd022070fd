//! Pieces of C text, with no more parentheses than they need.

use spaces::program::{BinaryOp, Element, Type};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Binding {
    /// Anything that readers, and compilers' warnings, prefer in parentheses.
    Loose,
    Comparison,
    Sum,
    Product,
    Prefix,
    Atom,
}

pub(super) struct Text {
    pub code: String,
    binding: Binding,
}

impl Text {
    pub fn atom(code: String) -> Self {
        Self {
            code,
            binding: Binding::Atom,
        }
    }

    pub fn number(code: String) -> Self {
        let binding = if code.starts_with('-') {
            Binding::Sum
        } else {
            Binding::Atom
        };
        Self { code, binding }
    }

    pub fn call(function: &str, arguments: &[Self]) -> Self {
        let arguments: Vec<&str> = arguments.iter().map(|text| text.code.as_str()).collect();
        Self::atom(format!("{function}({})", arguments.join(", ")))
    }

    pub fn prefix(operator: &str, operand: Self) -> Self {
        Self {
            code: format!("{operator}{}", operand.within(Binding::Atom)),
            binding: Binding::Prefix,
        }
    }

    pub fn cast(c_type: &str, operand: Self) -> Self {
        Self {
            code: format!("({c_type}){}", operand.within(Binding::Prefix)),
            binding: Binding::Prefix,
        }
    }

    pub fn infix(left: Self, operator: &str, right: Self) -> Self {
        let (binding, left_needs, right_needs) = match operator {
            "+" | "-" => (Binding::Sum, Binding::Sum, Binding::Product),
            "*" | "/" | "%" => (Binding::Product, Binding::Product, Binding::Prefix),
            "&" | "|" | "^" | "<<" | ">>" => (Binding::Loose, Binding::Prefix, Binding::Prefix),
            _ => (Binding::Comparison, Binding::Sum, Binding::Sum),
        };
        Self {
            code: format!(
                "{} {operator} {}",
                left.within(left_needs),
                right.within(right_needs)
            ),
            binding,
        }
    }

    pub fn choice(condition: Self, then: Self, otherwise: Self) -> Self {
        let [condition, then, otherwise] =
            [condition, then, otherwise].map(|part| part.within(Binding::Sum));
        Self {
            code: format!("{condition} ? {then} : {otherwise}"),
            binding: Binding::Loose,
        }
    }

    pub fn is_name(&self) -> bool {
        self.code
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || c == '_')
    }

    /// To stand beside a comparison.
    pub fn into_term(self) -> String {
        self.within(Binding::Sum)
    }

    /// To stand beside `&&`.
    pub fn into_test(self) -> String {
        self.within(Binding::Comparison)
    }

    fn within(self, needed: Binding) -> String {
        if self.binding < needed {
            format!("({})", self.code)
        } else {
            self.code
        }
    }
}

/// The C operator, where one means the same for every operand.
pub(super) fn operator(op: BinaryOp) -> Option<&'static str> {
    use BinaryOp::*;
    Some(match op {
        Add => "+",
        Sub => "-",
        Mul => "*",
        Div => "/",
        // Both sides are 0 or 1 and already computed, so nothing is gained by branching.
        BitAnd | And => "&",
        BitOr | Or => "|",
        BitXor => "^",
        Lt => "<",
        Le => "<=",
        Gt => ">",
        Ge => ">=",
        Eq => "==",
        Ne => "!=",
        FloorDiv | Mod | Pow | Atan2 | Min | Max | Shl | Shr => return None,
    })
}

/// The runtime's function for an operation, such as `tune_floordiv_i32`.
pub(super) fn helper(operation: impl std::fmt::Debug, type_name: impl std::fmt::Display) -> String {
    format!(
        "tune_{}_{type_name}",
        format!("{operation:?}").to_lowercase()
    )
}

/// How C spells the type of an array's cells.
pub fn c_type(element: Element) -> &'static str {
    match element {
        Element::F32 => "float",
        Element::F64 => "double",
        Element::I8 => "int8_t",
        Element::I16 => "int16_t",
        Element::I32 => "int32_t",
        Element::I64 => "int64_t",
        Element::U8 => "uint8_t",
        Element::U16 => "uint16_t",
        Element::U32 => "uint32_t",
        Element::U64 => "uint64_t",
        Element::F16 => "_Float16",
        Element::Bf16 => "__bf16",
    }
}

/// Such as `f32x8`.
pub fn vector_type(element: Element, lanes: i64) -> String {
    format!("{element}x{lanes}")
}

/// The shortest text that reads back as the value, rounded to `ty`.
pub fn float_literal(ty: Type, value: f64) -> String {
    let (rounded, text) = match ty {
        Type::F32 => (f64::from(value as f32), format!("{:?}f", value as f32)),
        _ => (value, format!("{value:?}")),
    };
    let name = match rounded {
        f64::INFINITY => "TUNE_INFINITY",
        f64::NEG_INFINITY => "-TUNE_INFINITY",
        _ if rounded.is_nan() => "TUNE_NAN",
        _ => return text,
    };
    match ty {
        Type::F32 => name.to_owned(),
        _ => format!("((double){name})"),
    }
}

pub(super) fn int_literal(ty: Type, value: i64) -> String {
    match ty {
        Type::I64 if value == i64::MIN => "INT64_MIN".to_owned(),
        Type::I64 => format!("{value}L"),
        _ if value == i64::from(i32::MIN) => "INT32_MIN".to_owned(),
        _ => value.to_string(),
    }
}
