//! A reference whose arrays stay in files, for problems that no one process should hold.
//!
//! It has the rules of [`super::Reference`]. Others run the plain loops, and their results are gone through a piece at a time.

use std::fs::File;
use std::io::Write;
use std::ops::Range;

use spaces::program::Program;
use spaces::{Argument, SpaceFile};

use super::data::{self, DataSet, Fill};
use super::draft::{CELLS_PER_RESTLESS, Draft, Rule};
use super::folder::{Content, Folder, pieces, read, trouble};
use super::reference::{Overflow, longest_answer, overflow, roundings, short_runs};
use super::rounding::{Author, Rounding};
use crate::host::memory::Buffer;
use crate::{Coverage, Error};

/// Plain loops that read their arrays from files, and write their results to others.
pub trait PlainOnFiles {
    /// Runs from `t = 0` on a set of arrays, and gives its seconds. A perturbed run finds its noise as one more array.
    fn run(
        &mut self,
        folder: &Folder,
        set: usize,
        steps: u64,
        is_perturbed: bool,
    ) -> Result<f64, Error>;
}

/// What a run of some steps should give.
pub struct StoredAnswer {
    pub steps: u64,
    /// The number of the arrays that it is for. Those that are tuned on have 0.
    pub set: usize,
    /// Of its own files.
    pub number: usize,
}

pub struct StoredReference {
    /// The last is the longest, on the data that is tuned on.
    pub answers: Vec<StoredAnswer>,
    pub coverage: Coverage,
    /// Of the plain loops, for the program's full number of steps.
    pub seconds: f64,
    /// Why the check is weaker than usual, if it is.
    pub note: Option<String>,
}

struct Learnt {
    answer: StoredAnswer,
    coverage: Coverage,
    is_calm: bool,
}

struct Learner<'a> {
    program: &'a Program,
    arguments: &'a [Argument],
    roundings: Vec<(usize, Rounding)>,
    tolerance: Option<f64>,
    folder: &'a Folder,
    plain: &'a mut dyn PlainOnFiles,
    expects_non_finite: bool,
    seconds: f64,
}

/// The sizes of an answer's values, over all its pieces.
#[derive(Clone, Copy)]
struct Scale {
    peak: f64,
    median: f64,
}

impl StoredReference {
    pub(super) fn learn(
        file: &SpaceFile,
        tolerance: Option<f64>,
        folder: &Folder,
        plain: &mut dyn PlainOnFiles,
    ) -> Result<Self, Error> {
        let (program, arguments) = (file.program().expect("it has one"), &file.arguments[..]);
        let roundings = roundings(program, Author::Generator);
        let mut learner = Learner {
            expects_non_finite: roundings.iter().any(|(_, one)| one.names_non_finite),
            seconds: f64::INFINITY,
            program,
            arguments,
            roundings,
            tolerance,
            folder,
            plain,
        };
        let ranges = (0..arguments.len()).map(|place| learner.write_given(place));
        let (ranges, given) = (ranges.collect::<Result<Vec<_>, _>>()?, DataSet::default());
        let answer = |steps| learner.answer(&given, 0, steps);
        let (last, note) = longest_answer(program, answer, |learnt| learnt.is_calm)?;
        let (mut answers, mut exact_sums) = (Vec::new(), false);
        let mut runs = short_runs(program, arguments, &ranges, &learner.roundings);
        runs.retain(|(data, steps)| !data.is_given() || *steps != last.answer.steps);
        for (number, (data, steps)) in (1..).zip(runs) {
            if let Some(learnt) = learner
                .answer(&data, number, steps)?
                .ok()
                .filter(|it| it.is_calm)
            {
                answers.push(learnt.answer);
                exact_sums |= data.is_exact();
            }
        }
        let coverage = Coverage {
            steps: program.steps.map(|full| (last.answer.steps, full)),
            exact_sums,
            ..last.coverage
        };
        answers.push(last.answer);
        Ok(Self {
            seconds: learner.seconds,
            answers,
            coverage,
            note,
        })
    }
}

impl Learner<'_> {
    /// Writes an array of the data that is tuned on, and gives its least and its greatest finite value.
    fn write_given(&mut self, place: usize) -> Result<(f64, f64), Error> {
        let (argument, path) = (
            &self.arguments[place],
            self.folder.path(Content::Array, 0, place),
        );
        let mut file = File::create(&path).map_err(trouble)?;
        argument.stream(&mut |bytes| file.write_all(bytes).map_err(trouble))?;
        if let Some(range) = data::drawn_range(argument) {
            return Ok(range);
        }
        let mut all = (f64::INFINITY, f64::NEG_INFINITY);
        for piece in pieces(0..argument.cells()) {
            let cells = read(&path, argument, &[piece])?;
            self.expects_non_finite |= data::has_non_finite(argument, &cells);
            let (least, most) = data::range(argument, &cells);
            all = (all.0.min(least), all.1.max(most));
        }
        Ok(all)
    }

    fn write_set(&self, data: &DataSet, set: usize) -> Result<(), Error> {
        for (place, argument) in self.arguments.iter().enumerate() {
            let [given, own] = [0, set].map(|set| self.folder.path(Content::Array, set, place));
            if *data.fill(place) == Fill::Given {
                std::os::unix::fs::symlink(given, own).map_err(trouble)?;
                continue;
            }
            let mut file = File::create(own).map_err(trouble)?;
            for piece in pieces(0..argument.cells()) {
                let mut cells = Buffer::zeros(piece.len() * argument.element.bytes())?;
                data.fill(place)
                    .write_from(argument, place, 1, piece.start, &mut cells);
                file.write_all(&cells).map_err(trouble)?;
            }
        }
        Ok(())
    }

    /// Runs the plain loops, and keeps their results under another name.
    fn run(
        &mut self,
        set: usize,
        steps: u64,
        content: Content,
        number: usize,
    ) -> Result<f64, Error> {
        let is_perturbed = matches!(content, Content::Result);
        let seconds = self.plain.run(self.folder, set, steps, is_perturbed)?;
        for (place, _) in &self.roundings {
            let from = self.folder.path(Content::Result, 0, *place);
            std::fs::rename(from, self.folder.path(content, number, *place)).map_err(trouble)?;
        }
        Ok(seconds)
    }

    fn answer(
        &mut self,
        data: &DataSet,
        number: usize,
        steps: u64,
    ) -> Result<Result<Learnt, Overflow>, Error> {
        let set = if data.is_given() { 0 } else { number };
        if set > 0 {
            self.write_set(data, set)?;
        }
        let answer = StoredAnswer { steps, set, number };
        let seconds = self.run(set, steps, Content::Answer, number)?;
        if set == 0 && steps == self.program.steps.unwrap_or(1) {
            self.seconds = self.seconds.min(seconds);
        }
        let scales = match self.survey(&answer, self.expects_non_finite && !data.is_exact())? {
            Ok(scales) => scales,
            Err(overflow) => return Ok(Err(overflow)),
        };
        let mut noises = Rounding::noises(self.roundings.iter().map(|(_, rounding)| rounding));
        noises.retain(|_| self.tolerance.is_none());
        for (run, noise) in (1..).zip(&noises) {
            let path = self.folder.path(Content::Array, set, self.arguments.len());
            std::fs::write(path, bytemuck::cast_slice(&noise.cells())).map_err(trouble)?;
            self.run(set, steps, Content::Result, run)?;
        }
        self.settle(answer, data, &scales, noises.len()).map(Ok)
    }

    /// Those of a written array's answer. None has cells of two levels.
    fn drafts<'a>(
        &'a self,
        answer: &'a StoredAnswer,
        (place, rounding): &'a (usize, Rounding),
    ) -> impl Iterator<Item = Result<(Range<usize>, Draft), Error>> {
        let argument = &self.arguments[*place];
        let level: usize = self.program.arrays[*place].shape.iter().product();
        let draft = move |piece: Range<usize>| {
            let newest = argument.cells() - level + piece.start % level;
            let before = [piece.clone(), newest..newest + piece.len()];
            let initial = read(
                &self.folder.path(Content::Array, answer.set, *place),
                argument,
                &before,
            )?;
            let cells = read(
                &self.folder.path(Content::Answer, answer.number, *place),
                argument,
                &before[..1],
            )?;
            let draft = Draft::new(argument, rounding.clone(), piece.len(), cells, &initial);
            Ok((piece.clone(), draft.starting_at(piece.start)))
        };
        let levels = (0..argument.cells()).step_by(level);
        levels
            .flat_map(move |first| pieces(first..first + level))
            .map(draft)
    }

    /// The scale of each written array.
    fn survey(
        &self,
        answer: &StoredAnswer,
        expects_non_finite: bool,
    ) -> Result<Result<Vec<Scale>, Overflow>, Error> {
        let mut scales = Vec::new();
        for written in &self.roundings {
            let (mut peak, mut medians) = (0.0f64, Vec::new());
            for draft in self.drafts(answer, written) {
                let (_, draft) = draft?;
                if let Some(cell) = overflow(&draft, answer.steps > 1, expects_non_finite) {
                    return Ok(Err(Overflow(cell)));
                }
                peak = peak.max(draft.peak);
                medians.extend((draft.peak > 0.0).then_some(draft.median));
            }
            medians.sort_by(f64::total_cmp);
            let median = medians.get(medians.len() / 2).copied().unwrap_or(0.0);
            scales.push(Scale { peak, median });
        }
        Ok(Ok(scales))
    }

    /// Writes the allowances, from the results of so many perturbed runs, and removes those.
    fn settle(
        &self,
        answer: StoredAnswer,
        data: &DataSet,
        scales: &[Scale],
        runs: usize,
    ) -> Result<Learnt, Error> {
        let all = || self.roundings.iter().zip(scales);
        let floats = all().filter(|((place, _), _)| self.arguments[*place].element.is_float());
        let largest = floats.map(|(_, scale)| scale.peak).fold(0.0, f64::max);
        let (mut coverage, mut is_calm) = (Coverage::default(), true);
        for (written @ (place, rounding), scale) in all() {
            let (argument, mut restless) = (&self.arguments[*place], 0);
            let perturbed = Vec::from_iter(
                (1..=runs).map(|run| self.folder.path(Content::Result, run, *place)),
            );
            let allowed = self.folder.path(Content::Allowed, answer.number, *place);
            let mut allowed = File::create(allowed).map_err(trouble)?;
            let derived = Rule::derived(rounding, answer.steps, data.is_exact());
            for draft in self.drafts(&answer, written) {
                let (piece, mut draft) = draft?;
                (draft.peak, draft.median) = (scale.peak, scale.median);
                for path in &perturbed {
                    draft.observe(&read(path, argument, std::slice::from_ref(&piece))?, false);
                }
                restless += draft.restless_cells(answer.steps, largest);
                let expected = draft.finish(self.tolerance.map_or(derived, Rule::tolerance));
                let [_, allowances] = expected.bytes().expect("it was not condensed");
                allowed.write_all(allowances).map_err(trouble)?;
                coverage = coverage.add(&expected.coverage);
            }
            is_calm &= restless <= 1 + argument.cells() / CELLS_PER_RESTLESS;
            perturbed
                .iter()
                .try_for_each(std::fs::remove_file)
                .map_err(trouble)?;
        }
        Ok(Learnt {
            answer,
            coverage,
            is_calm,
        })
    }
}
