//! The files that a job reads: arrays, right answers, and its orders.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use spaces::Argument;

use crate::Job;
use crate::check::Reference;
use crate::memory::Buffer;

/// A folder of arrays, perhaps with what should become of them.
pub struct Data {
    pub folder: PathBuf,
    answers: Vec<Answer>,
}

struct Answer {
    steps: u64,
    /// For each array, how many cells may be further off than allowed.
    outliers: Vec<usize>,
}

impl Data {
    /// Makes the folder.
    pub fn write(
        folder: PathBuf,
        arrays: &[Buffer],
        reference: Option<&Reference>,
    ) -> io::Result<Self> {
        std::fs::create_dir(&folder)?;
        let mut data = Self {
            folder,
            answers: Vec::new(),
        };
        for (place, array) in arrays.iter().enumerate() {
            std::fs::write(data.path("array", 0, place), &**array)?;
        }
        for (number, (steps, outputs)) in reference
            .iter()
            .flat_map(|known| known.answers())
            .enumerate()
        {
            let mut outliers = vec![0; arrays.len()];
            for (place, expected) in outputs {
                std::fs::write(data.path("answer", number, place), expected.cells)?;
                let allowances: &[u8] = bytemuck::cast_slice(expected.allowances);
                std::fs::write(data.path("allowed", number, place), allowances)?;
                outliers[place] = expected.outliers;
            }
            data.answers.push(Answer { steps, outliers });
        }
        Ok(data)
    }

    /// Takes back the arrays, after a job without answers has left its results in them.
    pub fn read(&self, arrays: &mut [Buffer]) -> io::Result<()> {
        let mut arrays = arrays.iter_mut().enumerate();
        arrays.try_for_each(|(place, array)| {
            File::open(self.path("array", 0, place))?.read_exact(array)
        })
    }

    /// Whether checking a candidate includes a run of this length.
    pub fn checks(&self, steps: u64) -> bool {
        self.answers.iter().any(|answer| answer.steps == steps)
    }

    /// Writes the orders in the form that `read_problem` and `main` of `tune-job.c` read.
    pub fn write_orders(
        &self,
        path: &Path,
        arguments: &[Argument],
        (first_step, steps): (u64, u64),
        jobs: impl Iterator<Item = Job>,
    ) -> io::Result<()> {
        let row = |numbers: &mut dyn Iterator<Item = usize>| -> String {
            numbers.map(|number| format!(" {number}")).collect()
        };
        let mut lines = vec![format!(
            "{first_step} {steps} {} {}{}",
            self.answers.len(),
            arguments.len(),
            row(&mut self.answers.iter().map(|answer| answer.steps as usize))
        )];
        for (place, argument) in arguments.iter().enumerate() {
            let sizes = [
                argument.element.bytes(),
                argument.written.into(),
                argument.shape.len(),
            ];
            let outliers = self.answers.iter().map(|answer| answer.outliers[place]);
            let mut numbers = sizes.iter().chain(&argument.shape).copied().chain(outliers);
            lines.push(format!(
                "{} {}{}",
                argument.name,
                argument.element,
                row(&mut numbers)
            ));
        }
        lines.extend(jobs.map(|job| {
            let (enough, cutoff) = (job.enough.as_secs_f64(), job.cutoff.unwrap_or(0.0));
            format!(
                "{} {} {enough:e} {cutoff:e}",
                job.min_samples, job.max_samples
            )
        }));
        std::fs::write(path, lines.join("\n") + "\n")
    }

    fn path(&self, kind: &str, answer: usize, array: usize) -> PathBuf {
        self.folder.join(format!("{kind}-{answer}-{array}"))
    }
}
