//! Arrays in this process's memory.

use bytemuck::{cast_slice, cast_slice_mut};
use half::{bf16, f16};

use crate::program::Element;

/// A dense array, last index contiguous, aligned for any element type.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HostArray {
    element: Element,
    shape: Vec<usize>,
    words: Vec<u64>,
}

impl HostArray {
    /// An array of zeros.
    pub fn zeros(element: Element, shape: impl Into<Vec<usize>>) -> Self {
        let shape = shape.into();
        let bytes = shape.iter().product::<usize>() * element.bytes();
        Self {
            element,
            shape,
            words: vec![0; bytes.div_ceil(8)],
        }
    }

    /// A copy of cells in this machine's byte order. Panics if they do not fill the shape.
    pub fn from_bytes(element: Element, shape: impl Into<Vec<usize>>, bytes: &[u8]) -> Self {
        let mut array = Self::zeros(element, shape);
        array.bytes_mut().copy_from_slice(bytes);
        array
    }

    /// The type of each cell.
    pub fn element(&self) -> Element {
        self.element
    }

    /// The extent of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// How many cells it has.
    pub fn len(&self) -> usize {
        self.shape.iter().product()
    }

    /// Whether an extent is zero.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The cells, in this machine's byte order.
    pub fn bytes(&self) -> &[u8] {
        &cast_slice(&self.words)[..self.len() * self.element.bytes()]
    }

    /// The cells, to be changed.
    pub fn bytes_mut(&mut self) -> &mut [u8] {
        let bytes = self.len() * self.element.bytes();
        &mut cast_slice_mut(&mut self.words)[..bytes]
    }

    /// A cell by its place in memory. Integers beyond 2^53 are rounded.
    pub fn get(&self, cell: usize) -> f64 {
        match self.element {
            Element::F32 => cast_slice::<_, f32>(&self.words)[cell].into(),
            Element::F64 => f64::from_bits(self.words[cell]),
            Element::F16 => cast_slice::<_, f16>(&self.words)[cell].into(),
            Element::Bf16 => cast_slice::<_, bf16>(&self.words)[cell].into(),
            Element::U64 => self.words[cell] as f64,
            _ => self.integer(cell) as f64,
        }
    }

    /// A cell of an integer array, as arithmetic sees it.
    pub fn integer(&self, cell: usize) -> i64 {
        self.element.wrap(match self.element.bytes() {
            1 => cast_slice::<_, u8>(&self.words)[cell].into(),
            2 => cast_slice::<_, u16>(&self.words)[cell].into(),
            4 => cast_slice::<_, u32>(&self.words)[cell].into(),
            _ => self.words[cell].cast_signed(),
        })
    }

    /// Stores a number as the language does: integer arrays truncate it, then wrap.
    pub fn set(&mut self, cell: usize, x: f64) {
        match self.element {
            Element::F32 => cast_slice_mut(&mut self.words)[cell] = x as f32,
            Element::F64 => self.words[cell] = x.to_bits(),
            Element::F16 => cast_slice_mut(&mut self.words)[cell] = f16::from_f64(x),
            Element::Bf16 => cast_slice_mut(&mut self.words)[cell] = bf16::from_f64(x),
            _ => self.set_integer(cell, x as i64),
        }
    }

    /// Stores an integer exactly, but for wrapping.
    pub fn set_integer(&mut self, cell: usize, n: i64) {
        match self.element.bytes() {
            _ if self.element.is_float() => self.set(cell, n as f64),
            1 => cast_slice_mut(&mut self.words)[cell] = n as u8,
            2 => cast_slice_mut(&mut self.words)[cell] = n as u16,
            4 => cast_slice_mut(&mut self.words)[cell] = n as u32,
            _ => self.words[cell] = n.cast_unsigned(),
        }
    }
}
