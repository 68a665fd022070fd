//! The loop IR: a kernel as data, between a target's schedule and its source.
//!
//! Every target lowers to a [`Module`], and prints it in its own dialect of C. A module also has a
//! text form, a verifier, and an interpreter, which runs it without any toolchain.

mod function;
mod interpret;
mod statement;
mod text;
mod verify;

#[cfg(test)]
mod tests;

use std::fmt::Display;

use serde::{Deserialize, Serialize};
use spaces::HostArray;
use spaces::program::{Element, Table};

use crate::expr::{Dag, Id, Span};
pub(crate) use function::{Function, Functions, Kind, Parameter, Vectors};
pub(crate) use statement::*;

/// A configuration as statements. It displays as their text form.
pub trait Lowered: Display {
    /// Checks what can be known without running it. The error names the function.
    fn verify(&self) -> Result<(), String>;

    /// Takes `steps` steps from `t` in the caller's arrays, in one of the orders that its
    /// synchronisation allows, which `seed` picks. Fails on any access out of bounds and on any race.
    fn interpret(
        &self,
        arrays: &mut [HostArray],
        t: i64,
        steps: i64,
        seed: u64,
    ) -> Result<(), String>;
}

/// One kernel, with everything that a run of it does.
#[derive(Clone, Debug, Default)]
pub(crate) struct Module {
    /// The caller's arrays in order, and then the kernel's own.
    pub rings: Vec<Ring>,
    /// The program's constant lists, each with the type that holds it.
    pub tables: Vec<(Table, Element)>,
    /// The user's name for each reduction's variable, by number.
    pub counters: Vec<String>,
    /// The axes of every box. Those that a box does not use run from 0 to 1.
    pub rank: usize,
    /// Each after those that it calls.
    pub functions: Vec<Function>,
    /// What the host does in a run. See [`crate::lower::driver`].
    pub driver: Function,
}

/// Slots of main memory, all of one size, through which a field's levels move.
///
/// A run starts and ends with the caller's levels in the first slots, oldest first.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Ring {
    pub name: String,
    pub bytes: usize,
    pub slots: usize,
    /// How many of the slots are the caller's array.
    pub given: usize,
}

/// Memory as one function sees it: a dense array, whose subscripts count from 0.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Buffer {
    pub name: String,
    pub element: Element,
    pub shape: Vec<Id>,
    pub space: Space,
    /// Whether its last axis is a word, whose cells move together.
    pub has_words: bool,
    /// Of integers: what they may be, if more is known of that than the element says.
    pub values: Option<Span>,
}

/// Where a buffer is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Space {
    /// So many bytes into a slot, whose number counts round its ring.
    Main {
        device: usize,
        ring: usize,
        slot: Id,
        offset: i64,
    },
    /// One of the constant lists.
    Constant(usize),
    /// So many bytes into a worker's own memory: a thread's scratch, a block's shared memory, or a core's LDM.
    Scratch(Id),
    /// Registers, or memory on an FPGA. One call of a function has it, or is passed it.
    Private,
    /// A FIFO of words.
    Stream { depth: i64 },
    /// Main memory that a function is passed. One that `is_alone` overlaps no other that is written.
    Port { is_written: bool, is_alone: bool },
}

impl Space {
    /// A whole slot, on the only device.
    pub fn slot(ring: usize, slot: Id) -> Self {
        Self::Main {
            device: 0,
            ring,
            slot,
            offset: 0,
        }
    }

    pub fn is_written_port(self) -> bool {
        matches!(
            self,
            Self::Port {
                is_written: true,
                ..
            }
        )
    }

    /// Whether a store in one may change what the other holds.
    pub fn may_overlap(self, other: Self) -> bool {
        match (self, other) {
            (
                Self::Port {
                    is_alone: false, ..
                },
                Self::Port {
                    is_alone: false, ..
                },
            ) => true,
            (Self::Main { .. }, _) => self == other,
            _ => false,
        }
    }
}

impl Buffer {
    pub fn new(
        dag: &mut Dag,
        name: String,
        element: Element,
        lengths: impl IntoIterator<Item = i64>,
        space: Space,
    ) -> Self {
        Self {
            name,
            element,
            shape: dag.counts(lengths),
            space,
            has_words: false,
            values: None,
        }
    }

    pub fn in_words(self) -> Self {
        Self {
            has_words: true,
            ..self
        }
    }

    /// Of a buffer whose shape is not left to run time.
    pub fn lengths(&self, dag: &Dag) -> Vec<i64> {
        let length = |id: &Id| dag.as_int(*id).expect("its shape is constant");
        self.shape.iter().map(length).collect()
    }

    /// The cells in a word.
    pub fn word(&self, dag: &Dag) -> Option<i64> {
        dag.as_int(*self.shape.last().filter(|_| self.has_words)?)
    }
}

impl Module {
    pub fn function(&self, name: &str) -> Option<&Function> {
        self.functions.iter().find(|function| function.name == name)
    }

    /// The constant lists that any function reads, each with its name.
    pub fn tables_read(&self) -> std::collections::BTreeMap<usize, &str> {
        let buffers = self
            .functions
            .iter()
            .flat_map(|function| function.buffers.values());
        let tables = buffers.filter_map(|buffer| match buffer.space {
            Space::Constant(table) => Some((table, buffer.name.as_str())),
            _ => None,
        });
        tables.collect()
    }
}

impl Lowered for Module {
    fn verify(&self) -> Result<(), String> {
        verify::module(self)
    }

    fn interpret(
        &self,
        arrays: &mut [HostArray],
        t: i64,
        steps: i64,
        seed: u64,
    ) -> Result<(), String> {
        interpret::run(self, arrays, t, steps, seed)
    }
}
