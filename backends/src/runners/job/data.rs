//! The files that a job reads and writes: arrays, right answers, results, and its orders.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use spaces::program::{Program, Role};

use crate::check::{Arrays, Content, Folder, Reference, StoredAnswer};
use crate::host::memory::Buffer;
use crate::{Coverage, Job};

/// A folder of arrays, perhaps with what should become of them.
pub struct Data {
    pub folder: Folder,
    pub answers: Vec<StoredAnswer>,
    /// How much they show.
    pub coverage: Option<Coverage>,
    /// The number of the arrays that a run without answers starts from.
    set: usize,
}

impl Data {
    /// For a run on arrays that are there already, whose results go into files.
    pub fn unanswered(folder: Folder, set: usize) -> Self {
        Self {
            folder,
            answers: Vec::new(),
            coverage: None,
            set,
        }
    }

    /// The same for these arrays.
    pub fn write(folder: PathBuf, arrays: &[Buffer]) -> io::Result<Self> {
        let data = Self::unanswered(Folder::new(folder)?, 0);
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
                std::fs::write(data.folder.path(Content::Answer, number, *place), cells)?;
                std::fs::write(
                    data.folder.path(Content::Allowed, number, *place),
                    allowances,
                )?;
            }
            data.answers.push(StoredAnswer {
                steps: answer.steps,
                set,
                number,
            });
        }
        Ok(data)
    }

    fn write_arrays(&self, set: usize, arrays: &[Buffer]) -> io::Result<()> {
        arrays.iter().enumerate().try_for_each(|(place, array)| {
            std::fs::write(self.folder.path(Content::Array, set, place), &**array)
        })
    }

    /// The file of each assigned array's result, with its place.
    fn results(&self, program: &Program) -> impl Iterator<Item = (usize, PathBuf)> {
        let places = 0..program.arrays.len();
        let assigned = places.filter(|place| program.arrays[*place].role != Role::Input);
        assigned.map(|place| (place, self.folder.path(Content::Result, 0, place)))
    }

    /// Takes back the results of a job without answers.
    pub fn read(&self, program: &Program, arrays: &mut [Buffer]) -> io::Result<()> {
        self.results(program)
            .try_for_each(|(place, path)| File::open(path)?.read_exact(&mut arrays[place]))
    }

    /// Whether checking a candidate includes a run of this length.
    pub fn checks(&self, steps: u64) -> bool {
        self.answers.iter().any(|answer| answer.steps == steps)
    }

    /// Writes the orders in the form that `read_problem` and `main` of `tune-job.c` read, and makes any files for results.
    pub fn write_orders(
        &self,
        path: &Path,
        program: &Program,
        (first_step, steps): (u64, u64),
        jobs: impl Iterator<Item = Job>,
    ) -> io::Result<()> {
        for (_, path) in self.results(program).filter(|_| self.answers.is_empty()) {
            File::create(path)?;
        }
        let (set, answers, arrays) = (self.set, self.answers.len(), program.arrays.len());
        let mut lines = vec![format!("{first_step} {steps} {set} {answers} {arrays}")];
        let answer = |it: &StoredAnswer| format!("{} {} {}", it.steps, it.set, it.number);
        lines.extend(self.answers.iter().map(answer));
        for array in &program.arrays {
            // `tune-check.h` numbers the types alike.
            let (element, shape) = (array.element as usize, array.passed_shape());
            let sizes = [element, (array.role != Role::Input).into(), shape.len()];
            let numbers = sizes
                .iter()
                .chain(&shape)
                .map(|number| format!(" {number}"));
            lines.push(format!("{}{}", array.name, String::from_iter(numbers)));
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
}
