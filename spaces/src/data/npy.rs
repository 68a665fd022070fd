//! NumPy's `.npy` files.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::Path;

use npyz::{DType, Endianness, NpyHeader, Order, WriteOptions, WriterBuilder};

use super::{Argument, Input, Meaning};
use crate::Error;
use crate::error::Result;
use crate::program::Element;

/// NumPy's code for a type, such as `f4`. It has no `bf16`, and saves that of ml_dtypes as two raw bytes.
fn code(element: Element) -> String {
    let kind = if element == Element::Bf16 {
        "V"
    } else {
        &element.name()[..1]
    };
    format!("{kind}{}", element.bytes())
}

fn header(file: &mut BufReader<File>) -> io::Result<NpyHeader> {
    // The library's parser takes exponential time on nested brackets, and a plain array's header has two.
    const MOST_BRACKETS: usize = 8;
    const PREFIX_BYTES: usize = 10;
    let line = file
        .fill_buf()?
        .iter()
        .skip(PREFIX_BYTES)
        .take_while(|byte| **byte != b'\n');
    if line.filter(|byte| b"([{".contains(byte)).count() > MOST_BRACKETS {
        return Err(io::Error::other(
            "its header does not describe a plain array",
        ));
    }
    NpyHeader::from_reader(file)
}

/// A file of the right type and shape, positioned at its first cell.
struct Opened {
    cells: BufReader<File>,
    swapped: bool,
    order: Order,
}

impl Argument {
    /// NumPy's code for its type, and the shape that NumPy gives it.
    fn in_numpy(&self) -> (String, &[usize]) {
        match self.meaning {
            Meaning::Numbers => (code(self.element), &self.shape),
            Meaning::Truths => ("b1".into(), &self.shape),
            Meaning::Complex => (
                format!("c{}", 2 * self.element.bytes()),
                &self.shape[..self.shape.len() - 1],
            ),
        }
    }

    /// Reads a file of this argument's type and shape, in either byte order and either axis order.
    pub fn read_npy(&self, path: &Path, buffer: &mut [u8]) -> Result<()> {
        assert_eq!(buffer.len(), self.bytes(), "the buffer of `{}`", self.name);
        self.read_npy_from(path, 0, buffer)
    }

    pub(super) fn is_transposed(&self, path: &Path) -> Result<bool> {
        Ok(self.open(path)?.order == Order::Fortran)
    }

    /// From so many bytes into the cells, unless the file is in Fortran's order.
    pub(super) fn read_npy_from(&self, path: &Path, start: usize, buffer: &mut [u8]) -> Result<()> {
        let mut file = self.open(path)?;
        let read = match file.order {
            Order::C => file
                .cells
                .seek_relative(start as i64)
                .and_then(|()| file.cells.read_exact(buffer)),
            Order::Fortran => self.read_transposed(&mut file.cells, buffer),
        };
        read.map_err(|cause| match cause.kind() {
            io::ErrorKind::UnexpectedEof => self.unreadable(path, "it ends before its last cell"),
            _ => self.unreadable(path, cause),
        })?;
        if file.swapped {
            buffer
                .chunks_exact_mut(self.element.bytes())
                .for_each(<[u8]>::reverse);
        }
        Ok(())
    }

    /// Writes cells of this argument's type and shape.
    pub fn write_npy(&self, path: &Path, buffer: &[u8]) -> Result<()> {
        assert_eq!(buffer.len(), self.bytes(), "the buffer of `{}`", self.name);
        let write = || {
            let order = if self.element.bytes() == 1 || self.element == Element::Bf16 {
                "|"
            } else {
                Endianness::of_machine().to_str()
            };
            let (code, shape) = self.in_numpy();
            let dtype = DType::Plain(format!("{order}{code}").parse().map_err(io::Error::other)?);
            let shape: Vec<u64> = shape.iter().map(|extent| *extent as u64).collect();
            WriteOptions::new_header_only()
                .dtype(dtype)
                .shape(&shape)
                .writer(File::create(path)?)
                .write_header_only()?
                .write_all(buffer)
        };
        write().map_err(|cause| {
            Error::new(format!(
                "cannot write `{}` to {}: {cause}",
                self.name,
                path.display()
            ))
        })
    }

    /// Checks the header of the input file, if there is one.
    pub(crate) fn check_input(&self) -> Result<()> {
        match &self.input {
            Input::File(path) => self.open(path).map(drop),
            Input::Raw(path) => self.open_raw(path).map(drop),
            _ => Ok(()),
        }
    }

    pub(super) fn unreadable(&self, path: &Path, cause: impl std::fmt::Display) -> Error {
        Error::new(format!(
            "cannot read `{}` from {}: {cause}",
            self.name,
            path.display()
        ))
    }

    fn open(&self, path: &Path) -> Result<Opened> {
        let mut cells =
            BufReader::new(File::open(path).map_err(|cause| self.unreadable(path, cause))?);
        let header = header(&mut cells).map_err(|cause| {
            self.unreadable(path, format!("it is not an .npy file ({cause})"))
                .with_help("write it with `numpy.save`")
        })?;
        let (wanted, shape) = self.in_numpy();
        if !header
            .shape()
            .iter()
            .copied()
            .eq(shape.iter().map(|extent| *extent as u64))
        {
            return Err(self.unreadable(path, format!("its shape is {:?}, not {:?}", header.shape(), shape))
                .with_help("`--set` changes a size; a scalar has no axes, and a field read d > 1 steps back has a first axis of d"));
        }
        match header.dtype() {
            DType::Plain(found) if found.to_string()[1..] == wanted => {
                let swapped = ![Endianness::of_machine(), Endianness::Irrelevant]
                    .contains(&found.endianness());
                Ok(Opened {
                    cells,
                    swapped,
                    order: header.order(),
                })
            }
            other => {
                let descr = other.descr();
                let known = Element::ALL
                    .into_iter()
                    .find(|element| descr.trim_end_matches('\'').ends_with(&code(*element)));
                Err(self
                    .unreadable(
                        path,
                        format!(
                            "its type is {}, not {}",
                            known.map_or(descr, |known| known.to_string()),
                            if self.meaning == Meaning::Numbers {
                                self.element.name()
                            } else {
                                &wanted
                            }
                        ),
                    )
                    .with_help(format!("convert it with `.astype(\"{wanted}\")`")))
            }
        }
    }

    /// Reads cells that come with the first index contiguous.
    fn read_transposed(&self, cells: &mut impl Read, buffer: &mut [u8]) -> io::Result<()> {
        let shape = self.in_numpy().1;
        let count: usize = shape.iter().product();
        let bytes = self.bytes() / count;
        (0..count).try_for_each(|in_file| {
            let (place, _) = shape.iter().fold((0, in_file), |(place, rest), extent| {
                (place * extent + rest % extent, rest / extent)
            });
            cells.read_exact(&mut buffer[place * bytes..][..bytes])
        })
    }
}
