//! Knobs, their values, and one setting of them all.

use std::collections::BTreeMap;

/// One value that a knob can take.
#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    /// A switch.
    Bool(bool),
    /// A size, count or depth.
    Int(i64),
    /// A finite real number.
    Float(f64),
    /// A named alternative, or any text.
    Text(String),
    /// An ordering, such as of loops.
    List(Vec<Value>),
}

/// Something that may vary, and the values to try.
#[derive(Clone, Debug, PartialEq)]
pub struct Knob {
    /// How space files and `--config` spell it.
    pub name: String,
    /// Distinct, and never empty.
    pub values: Vec<Value>,
}

/// A value for each knob, by name.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Config(pub BTreeMap<String, Value>);
