//! Data that is neither random nor an `.npy` file: a formula of the position, or raw bytes.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

use rayon::prelude::*;

use super::{Argument, BLOCK_BYTES, HostArray};
use crate::error::Result;
use crate::formula::{Constants, Formula, Scope};
use crate::syntax::{Snippet, parse_expression};
use crate::{Error, Value};

/// Compiles a formula of `i`, a cell's position in memory.
pub fn compile_cell(snippet: &Snippet, constants: &Constants) -> Result<Formula> {
    Scope {
        constants,
        slots: &[("i", 0)],
    }
    .compile(&parse_expression(snippet)?)
}

impl Argument {
    pub(super) fn compute(
        &self,
        text: &str,
        constants: &Constants,
        first_block: usize,
        buffer: &mut [u8],
    ) -> Result<()> {
        let formula = compile_cell(&Snippet::loose(text), constants)?;
        let width = self.element.bytes();
        let fill = |(number, block): (usize, &mut [u8])| {
            let mut cells = HostArray::zeros(self.element, [block.len() / width]);
            for cell in 0..cells.len() {
                let position = ((first_block + number) * BLOCK_BYTES / width + cell) as i64;
                let refuse = |cause: &str| {
                    Error::new(format!(
                        "`{text}` for `{}`, at i = {position}: {cause}",
                        self.name
                    ))
                };
                match formula
                    .evaluate(&[&Value::Int(position)])
                    .map_err(|error| refuse(error.message()))?
                {
                    Value::Int(n) => cells.set_integer(cell, n),
                    other => cells.set(
                        cell,
                        other
                            .as_number()
                            .ok_or_else(|| refuse("it is not a number"))?,
                    ),
                }
            }
            block.copy_from_slice(cells.bytes());
            Ok(())
        };
        buffer
            .par_chunks_mut(BLOCK_BYTES)
            .enumerate()
            .try_for_each(fill)
    }

    pub(super) fn open_raw(&self, path: &Path) -> Result<File> {
        let opened = File::open(path).and_then(|file| Ok((file.metadata()?.len(), file)));
        match opened.map_err(|cause| self.unreadable(path, cause))? {
            (length, file) if length == self.bytes() as u64 => Ok(file),
            (length, _) => {
                Err(self.unreadable(path, format!("it has {length} bytes, not {}", self.bytes())))
            }
        }
    }

    pub(super) fn read_raw(&self, path: &Path, start: usize, buffer: &mut [u8]) -> Result<()> {
        self.open_raw(path)?
            .read_exact_at(buffer, start as u64)
            .map_err(|cause| self.unreadable(path, cause))
    }
}
