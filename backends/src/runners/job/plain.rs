//! The plain loops as jobs, so that the ranks make the right answers, each for its own part.

use std::path::{Path, PathBuf};

use codegen::Library;
use spaces::program::Program;

use super::data::Data;
use super::submitter::{Submitter, unwritable};
use crate::check::{Arrays, Folder, Plain, PlainOnFiles, Trust};
use crate::host::memory::Buffer;
use crate::{BuildDir, Candidate, Error, Failure, Fault, Preparation, Problem, Refusal};

/// Gives a program's plain loops on the ranks.
pub type PlainSource = Box<dyn Fn(&Program) -> Result<Library, Refusal> + Send + Sync>;

/// A problem's data and answers, made without any process holding a whole array. There are none
/// if nothing would show that the halos are right, and one process has room to do without them.
pub fn answers(
    problem: &Problem,
    submitter: &Submitter,
    source: &PlainSource,
    scratch: &Path,
) -> Result<Option<(Data, Preparation)>, Error> {
    let (file, mut trust) = (&problem.file, Trust::new(problem.options.tolerance));
    let jobs = |program: &Program, name: &str| PlainJobs {
        programs: [program.clone(), program.perturbed()],
        built: [None, None],
        stem: scratch.join(name),
        submitter,
        source,
    };
    // The evaluator knows nothing of halos, so this also shows that those are deep enough.
    if let Some(shrunk) = file.shrunk()
        && let Some(small) = shrunk.program().filter(|small| source(small).is_ok())
    {
        trust.confirm(&shrunk, &mut jobs(small, "small"))?;
    }
    if !trust.is_confirmed() && Arrays::require_memory(&file.arguments, 0).is_ok() {
        return Ok(None);
    }
    let folder = Folder::new(scratch.join("data")).map_err(unwritable)?;
    let mut plain = jobs(problem.program()?, "plain");
    let (reference, preparation) = trust.learn_in_files(file, &folder, &mut plain)?;
    let mut data = Data::unanswered(folder, 0);
    (data.answers, data.coverage) = (reference.answers, Some(reference.coverage));
    Ok(Some((data, preparation)))
}

struct PlainJobs<'a> {
    submitter: &'a Submitter,
    source: &'a PlainSource,
    /// The plain one and the perturbed one, each built when it is first run.
    programs: [Program; 2],
    built: [Option<BuildDir>; 2],
    /// What the names of its folders start with.
    stem: PathBuf,
}

impl PlainJobs<'_> {
    fn submit(&mut self, data: &Data, steps: u64, is_perturbed: bool) -> Result<f64, Error> {
        let failed = |failure: Failure| Error::Failed(format!("the reference failed: {failure}"));
        let (submitter, which) = (self.submitter, usize::from(is_perturbed));
        let program = &self.programs[which];
        let build_dir = match &mut self.built[which] {
            Some(build_dir) => build_dir,
            unbuilt => {
                let candidate = Candidate::from((self.source)(program)?);
                let build_dir = candidate.place(self.stem.with_extension(which.to_string()))?;
                submitter.build(program, &build_dir).map_err(failed)?;
                unbuilt.insert(build_dir)
            }
        };
        let entrant = (&*build_dir, submitter.unhurried(1));
        let mut outcomes = submitter.submit(program, &[entrant], data, (0, steps))?;
        Ok(outcomes.remove(0).map_err(failed)?.samples[0])
    }

    fn on_buffers(
        &mut self,
        arrays: &mut [Buffer],
        steps: u64,
        is_perturbed: bool,
    ) -> Result<f64, Failure> {
        let mut run = || {
            let data = Data::write(self.stem.with_extension("data"), arrays).map_err(unwritable)?;
            let seconds = self.submit(&data, steps, is_perturbed)?;
            data.read(&self.programs[0], arrays).map_err(unwritable)?;
            Ok(seconds)
        };
        run().map_err(|error: Error| Fault::Run.because(error.to_string()))
    }
}

impl Plain for PlainJobs<'_> {
    fn run(&mut self, arrays: &mut [Buffer], steps: u64) -> Result<f64, Failure> {
        self.on_buffers(arrays, steps, false)
    }

    fn run_perturbed(&mut self, arrays: &mut [Buffer], steps: u64) -> Result<(), Failure> {
        self.on_buffers(arrays, steps, true).map(drop)
    }
}

impl PlainOnFiles for PlainJobs<'_> {
    fn run(
        &mut self,
        folder: &Folder,
        set: usize,
        steps: u64,
        is_perturbed: bool,
    ) -> Result<f64, Error> {
        self.submit(&Data::unanswered(folder.clone(), set), steps, is_perturbed)
    }
}
