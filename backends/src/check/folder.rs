//! Arrays and answers as files, under the names that `tune-job.c` knows.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use spaces::Argument;

use crate::Error;
use crate::host::memory::Buffer;

/// So many cells of an array are in memory at a time.
const PIECE_CELLS: usize = 1 << 19;

#[derive(Clone)]
pub struct Folder(PathBuf);

/// What a file holds.
#[derive(Clone, Copy)]
pub enum Content {
    /// What a run starts from.
    Array,
    /// What a run has left.
    Result,
    /// What it should leave, and the error to allow in each cell.
    Answer,
    Allowed,
}

impl Folder {
    pub fn new(path: PathBuf) -> io::Result<Self> {
        std::fs::create_dir_all(&path).map(|()| Self(path))
    }

    /// `number` tells sets of arrays, or answers, apart.
    pub fn path(&self, content: Content, number: usize, place: usize) -> PathBuf {
        let kind = ["array", "result", "answer", "allowed"][content as usize];
        self.0.join(format!("{kind}-{number}-{place}"))
    }
}

impl AsRef<Path> for Folder {
    fn as_ref(&self) -> &Path {
        &self.0
    }
}

/// Cuts some cells into the pieces that are read at a time.
pub(super) fn pieces(cells: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    let end = cells.end;
    cells
        .step_by(PIECE_CELLS)
        .map(move |first| first..end.min(first + PIECE_CELLS))
}

/// Some runs of an array's cells, one after another.
pub(super) fn read(
    path: &Path,
    argument: &Argument,
    runs: &[Range<usize>],
) -> Result<Buffer, Error> {
    let width = argument.element.bytes();
    let mut buffer = Buffer::zeros(runs.iter().map(|run| run.len() * width).sum())?;
    let (file, mut done) = (File::open(path).map_err(trouble)?, 0);
    for run in runs {
        let cells = &mut buffer[done..][..run.len() * width];
        done += cells.len();
        file.read_exact_at(cells, (run.start * width) as u64)
            .map_err(trouble)?;
    }
    Ok(buffer)
}

pub(super) fn trouble(cause: io::Error) -> Error {
    Error::Failed(format!(
        "cannot keep the arrays in the temporary folder: {cause}; make room, or set TMPDIR"
    ))
}
