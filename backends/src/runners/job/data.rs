//! The files that a job reads: arrays, right answers, and its orders.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use spaces::Argument;

use crate::Coverage;
use crate::Job;
use crate::check::{Arrays, Reference};
use crate::host::memory::Buffer;

/// A folder of arrays, perhaps with what should become of them.
pub struct Data {
    pub folder: PathBuf,
    answers: Vec<Answer>,
    /// How much they show.
    pub coverage: Option<Coverage>,
}

struct Answer {
    steps: u64,
    /// The number of the arrays that it is for. Those that are tuned on have 0.
    data: usize,
}

impl Data {
    /// Makes the folder.
    pub fn write(folder: PathBuf, arrays: &[Buffer]) -> io::Result<Self> {
        std::fs::create_dir(&folder)?;
        let data = Self {
            folder,
            answers: Vec::new(),
            coverage: None,
        };
        data.write_arrays(0, arrays).map(|()| data)
    }

    /// The same, with the answers and any other data that they are for.
    pub fn with_answers(
        folder: PathBuf,
        arrays: &mut Arrays,
        reference: &Reference,
    ) -> io::Result<Self> {
        let mut data = Self::write(folder, &arrays.working)?;
        data.coverage = Some(reference.coverage.clone());
        for (number, answer) in reference.answers().enumerate() {
            let set = if answer.data.is_given() {
                0
            } else {
                1 + number
            };
            if set > 0 {
                arrays.load(&answer.data);
                data.write_arrays(set, &arrays.working)?;
            }
            for (place, expected) in &answer.outputs {
                let [cells, allowances] =
                    expected.bytes().expect("a job's reference keeps all cells");
                std::fs::write(data.path("answer", number, *place), cells)?;
                std::fs::write(data.path("allowed", number, *place), allowances)?;
            }
            data.answers.push(Answer {
                steps: answer.steps,
                data: set,
            });
        }
        Ok(data)
    }

    fn write_arrays(&self, set: usize, arrays: &[Buffer]) -> io::Result<()> {
        let mut arrays = arrays.iter().enumerate();
        arrays
            .try_for_each(|(place, array)| std::fs::write(self.path("array", set, place), &**array))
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
            row(&mut self
                .answers
                .iter()
                .flat_map(|answer| [answer.steps as usize, answer.data]))
        )];
        for argument in arguments {
            // `tune-check.h` numbers the types alike.
            let sizes = [
                argument.element as usize,
                argument.written.into(),
                argument.shape.len(),
            ];
            let mut numbers = sizes.iter().chain(&argument.shape).copied();
            lines.push(format!("{}{}", argument.name, row(&mut numbers)));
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
