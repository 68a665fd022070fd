//! The functions of C's library that can be translated.

use super::Translator;
use super::value::Value;
use crate::c::skeleton::among;
use crate::c::syntax::Node;
use crate::c::types::Type;
use crate::error::Result;
use crate::lowering::build::{float, int, unary};
use crate::lowering::floats::{composed, test};
use crate::lowering::numbers::Number;
use crate::program::BinaryOp::{Max, Min, Mul};
use crate::program::Element;
use crate::program::UnaryOp::{self, Abs};

/// The functions of one float that have one right answer.
const EXACT: &[(&str, UnaryOp)] = &[
    ("fabs", Abs),
    ("sqrt", UnaryOp::Sqrt),
    ("floor", UnaryOp::Floor),
    ("ceil", UnaryOp::Ceil),
    ("trunc", UnaryOp::Trunc),
    ("rint", UnaryOp::Round),
    ("nearbyint", UnaryOp::Round),
];

/// The other functions of floats, by how many arguments they take.
const COMPOSED: [&str; 4] = [
    "inf huge_val",
    "round lround llround lrint llrint",
    "pow atan2 fmin fmax fmod fdim copysign hypot",
    "fma",
];
const TESTS: &str = "isnan isinf isinf_sign isfinite signbit";
const INPUT_AND_OUTPUT: &str = "printf fprintf puts fputs putchar putc fputc scanf fscanf getchar getc fgetc fgets fopen fclose \
    fread fwrite fflush perror read write";

fn operation(name: &str) -> Option<UnaryOp> {
    let mut known = EXACT.iter().chain(&UnaryOp::APPROXIMATED);
    known.find(|it| it.0 == name).map(|it| it.1)
}

/// How many arguments a function of `double` takes.
fn arity(name: &str) -> Option<usize> {
    let composed = COMPOSED.iter().position(|names| among(names, name));
    operation(name).map(|_| 1).or(composed)
}

impl Translator<'_> {
    pub(super) fn call_library(&mut self, name: &str, arguments: &[Node]) -> Result<Value> {
        let single = name.strip_suffix('f').filter(|name| arity(name).is_some());
        let wanted = match name {
            "nan" | "nanf" => {
                let element = if name == "nan" {
                    Element::F64
                } else {
                    Element::F32
                };
                return Ok(Value::Number(Number::new(
                    element,
                    float(f64::NAN, element.promoted()),
                )));
            }
            "assume_aligned" | "expect" if !arguments.is_empty() => arguments.len(),
            "prefetch" => arguments.len(),
            "malloc" | "alloca" | "free" | "abs" | "labs" | "llabs" => 1,
            "calloc" | "aligned_alloc" => 2,
            "memset" | "memcpy" | "memmove" => 3,
            _ if among(TESTS, name) => 1,
            _ => arity(single.unwrap_or(name)).ok_or_else(|| self.unknown_call(name))?,
        };
        self.check_count(name, arguments.len(), wanted)?;
        let mut values = self.values(&Vec::from_iter(arguments))?.into_iter();
        let mut next = || values.next().unwrap_or(Value::Void);
        let size = |this: &mut Self, value| {
            this.convert(value, &Type::of(Element::U64))
                .and_then(|it| this.as_integer(it))
        };
        match name {
            "free" | "prefetch" => Ok(Value::Void),
            "assume_aligned" => Ok(next()),
            "expect" => self.convert(next(), &Type::of(Element::I64)),
            "malloc" | "alloca" => size(self, next()).and_then(|bytes| self.allocate(bytes, false)),
            "aligned_alloc" => {
                size(self, (next(), next()).1).and_then(|bytes| self.allocate(bytes, false))
            }
            "calloc" => {
                let (count, each) = (size(self, next())?, size(self, next())?);
                self.allocate(self.ranges().exact(Mul, count, each), true)
            }
            "memset" => self.set_memory(next(), next(), next()),
            "memcpy" | "memmove" => self.copy_memory(next(), next(), next(), name == "memmove"),
            "abs" | "labs" | "llabs" => {
                let element = if name == "abs" {
                    Element::I32
                } else {
                    Element::I64
                };
                let n = self
                    .convert(next(), &Type::of(element))
                    .and_then(|it| self.as_integer(it))?;
                let size = match n.as_int() {
                    Some(n) => int(element.wrap(n.wrapping_abs())),
                    None if self.ranges().of(&n).low >= 0 => n,
                    None => unary(Abs, crate::lowering::build::typed(n, element.promoted())),
                };
                Ok(Value::Number(Number::new(element, size)))
            }
            _ if among(TESTS, name) => {
                let x = self.as_number(next())?;
                let x = if x.element.is_float() {
                    x
                } else {
                    self.ranges().convert(x, Element::F64)
                };
                Ok(Value::Number(Number::new(
                    Element::I32,
                    test(name, self.repeatable(x.expr)),
                )))
            }
            _ => {
                let element = if single.is_some() {
                    Element::F32
                } else {
                    Element::F64
                };
                self.mathematics(single.unwrap_or(name), element, values.collect())
            }
        }
    }

    fn mathematics(
        &mut self,
        name: &str,
        element: Element,
        arguments: Vec<Value>,
    ) -> Result<Value> {
        // Tiled loops take their limits so, and stay counted if these stay integers.
        if let ("fmin" | "fmax", Element::F64, [Value::Number(a), Value::Number(b)]) =
            (name, element, &arguments[..])
            && let [Some(a), Some(b)] = [a, b].map(|it| self.ranges().as_int(it))
        {
            let extreme = self
                .ranges()
                .extreme(if name == "fmin" { Min } else { Max }, a, b);
            return Ok(Value::Number(
                self.ranges()
                    .convert(Number::new(Element::I32, extreme), element),
            ));
        }
        let direct = operation(name);
        let mut operands = Vec::new();
        for argument in arguments {
            let x = self
                .convert(argument, &Type::of(element))
                .and_then(|it| self.as_number(it))?
                .expr;
            operands.push(if direct.is_some() || among("pow atan2 fma", name) {
                x
            } else {
                self.repeatable(x)
            });
        }
        let result = Value::Number(Number::new(
            element,
            match direct {
                Some(op) => unary(op, operands.remove(0)),
                None => composed(name, element, &operands),
            },
        ));
        match among("lround llround lrint llrint", name) {
            true => self.convert(result, &Type::of(Element::I64)),
            false => Ok(result),
        }
    }

    fn unknown_call(&self, name: &str) -> crate::Error {
        match name {
            _ if name.starts_with("__assert") => self
                .error("this assertion is not known to hold at these sizes, and a kernel cannot stop as it would")
                .with_help("define `NDEBUG` to leave assertions out"),
            _ if among(INPUT_AND_OUTPUT, name) => self
                .error(format!("`{name}` is input or output, which cannot be translated"))
                .with_help("move it out of the function, or put it under an `#ifdef`"),
            _ if name.strip_suffix('l').and_then(arity).is_some() => self.untranslatable("`long double`"),
            _ => self
                .error(format!("the source does not define `{name}`, and it is no function of the library that can be translated"))
                .with_help("if another file defines it, list both files in `source`"),
        }
    }
}
