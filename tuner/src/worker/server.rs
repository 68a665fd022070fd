//! The worker's side of the pipe.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::path::Path;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use backends::host::device_lock::{self, Claim, Turn, Turns};
use backends::host::process::Scratch;
use backends::host::process_tree::Children;
use backends::host::reads::Reader;
use backends::host::{inputs, memory};
use backends::{
    Backend, BuildDir, Candidate, Device, Error, Evidence, Failure, Job, Outcome, Problem, Session,
    Watch,
};
use rayon::prelude::*;
use serde_json::{Value, json};
use spaces::Argument;

use super::ahead::Ahead;
use super::builds::{Build, Builds};
use super::link::GRACE;
use super::protocol::{Assignment, Execution, Garbled, Reply, Request, Slot, receive, send};
use crate::output::replace_file;

/// Answers requests until the tuner hangs up.
pub fn serve() -> io::Result<()> {
    let (input, output) = take_pipes()?;
    forgo_core_dumps();
    // If memory runs out, the system should pick this process or its children, not the tuner.
    let _ = std::fs::write("/proc/self/oom_score_adj", "1000");
    let mut requests = receive(input);
    let mut line = Line {
        output,
        promised: None,
    };
    let garbled = |garbled: Garbled| Error::Failed(garbled.to_string());
    let assignment = match requests.next() {
        Some(Ok(Request::Probe(assignment))) => assignment,
        Some(Err(why)) => return line.answer(Err(garbled(why))),
        _ => return Ok(()),
    };
    let mut server = match Server::new(&assignment) {
        Ok(server) => server,
        Err(error) => return line.answer(Err(error)),
    };
    line.answer(Ok(json!(server.device)))?;

    // A thread of its own notices a hang-up even while a kernel never returns.
    let (sender, queue) = mpsc::channel();
    let scratch = server.scratch.path().to_owned();
    std::thread::spawn(move || {
        let _ = requests.try_for_each(|request| sender.send(request).map_err(drop));
        let _ = std::fs::remove_dir_all(scratch);
        // SAFETY: it ends the process at once, without the exit handlers of a kernel that may hang.
        unsafe { libc::_exit(0) }
    });
    queue.into_iter().try_for_each(|request| {
        let request = request.map_err(garbled);
        let answer = request.and_then(|request| server.handle_in_turn(request, &mut line));
        line.answer(answer)
    })
}

/// Moves our pipes to other descriptors, out of the way of a kernel's `printf` and `scanf`.
fn take_pipes() -> io::Result<(File, File)> {
    let input = io::stdin().as_fd().try_clone_to_owned()?;
    let output = io::stdout().as_fd().try_clone_to_owned()?;
    let nothing = File::open("/dev/null")?;
    // SAFETY: all these descriptors are open, and nothing else is using 0 or 1.
    if unsafe { libc::dup2(nothing.as_raw_fd(), 0) < 0 || libc::dup2(2, 1) < 0 } {
        return Err(io::Error::last_os_error());
    }
    Ok((input.into(), output.into()))
}

/// Crashes are routine here, and each dump would hold all the arrays.
fn forgo_core_dumps() {
    // SAFETY: the pointer is valid for the call.
    unsafe {
        libc::setrlimit(
            libc::RLIMIT_CORE,
            &libc::rlimit {
                rlim_cur: 0,
                rlim_max: 0,
            },
        )
    };
}

/// The pipe to the tuner.
struct Line {
    output: File,
    /// The last promise of progress, and when it was made.
    promised: Option<(Option<Duration>, Instant)>,
}

impl Line {
    fn answer(&mut self, answer: Result<Value, Error>) -> io::Result<()> {
        self.promised = None;
        send(
            &mut self.output,
            &answer.map_or_else(Reply::Refused, Reply::Done),
        )
    }
}

impl Watch for Line {
    fn expect_progress(&mut self, within: Option<Duration>) {
        // Each message wakes the tuner, on a core that is about to be timed.
        if self
            .promised
            .is_some_and(|(promise, made)| promise == within && made.elapsed() < GRACE / 2)
        {
            return;
        }
        self.promised = Some((within, Instant::now()));
        // If the tuner has gone, the reading thread is already ending this process.
        let _ = send(&mut self.output, &Reply::Expect(within));
    }
}

struct Server {
    backend: &'static dyn Backend,
    problem: Problem,
    device: Device,
    /// Opened when first needed, since describing a space needs no device.
    session: Option<Box<dyn Session>>,
    builders: rayon::ThreadPool,
    ahead: Ahead,
    builds: Builds,
    folders_made: usize,
    turns: Turns,
    claim: Claim,
    reader: Reader,
    scratch: Scratch,
}

impl Server {
    fn new(assignment: &Assignment) -> Result<Self, Error> {
        let backend = backends::named(&assignment.backend)?;
        for (name, value) in backend.environment() {
            if std::env::var_os(name).is_none() {
                // SAFETY: this process has no other thread yet.
                unsafe { std::env::set_var(name, value) };
            }
        }
        let scratch = Scratch::new()
            .map_err(|cause| Error::Failed(format!("cannot make a temporary folder: {cause}")))?;
        let turns = Turns::of_this_machine();
        // A candidate may itself run tune, which must not wait for the turn that it is part of.
        // SAFETY: as above.
        unsafe { std::env::set_var(device_lock::FOLDER_VARIABLE, scratch.path()) };
        let problem = assignment.problem()?;
        if problem.file.program().is_some() {
            // Generated kernels heed it, and here their threads are a knob.
            // SAFETY: as above.
            unsafe { std::env::remove_var("OMP_NUM_THREADS") };
        }
        problem.options.memory.into_iter().for_each(memory::cap);
        let device = backend.probe(&problem)?;
        let builders = rayon::ThreadPoolBuilder::new()
            .num_threads(device.capabilities.parallel_builds)
            .build()
            .map_err(|cause| Error::Failed(format!("cannot start threads: {cause}")))?;
        Ok(Self {
            claim: backend.claim(&problem),
            reader: Reader::begin(&problem, scratch.path()),
            backend,
            problem,
            device,
            session: None,
            builders,
            ahead: Ahead::default(),
            builds: Builds::default(),
            folders_made: 0,
            turns,
            scratch,
        })
    }

    /// Waits for the machine, and leaves it with no process that a candidate started.
    fn handle_in_turn(&mut self, request: Request, line: &mut Line) -> Result<Value, Error> {
        let claim = match request {
            Request::Probe(_) | Request::Build { .. } | Request::Foresee(_) => Claim::Nothing,
            _ => self.claim.clone(),
        };
        let turn = Arc::new(self.turns.take(&claim, &mut || {
            drop(send(&mut line.output, &Reply::Waiting))
        })?);
        if self.session.is_none() {
            self.session = Some(self.backend.open(&self.problem, &self.device)?);
        }
        // Only generated code is built ahead, and its compilers are not strays.
        let spares =
            matches!(request, Request::Prepare | Request::Foresee(_)) || self.ahead.is_busy();
        let children = (!spares).then(Children::now);
        let answer = self.handle(request, &turn, line);
        children.iter().for_each(Children::end_newcomers);
        if !self.scratch.path().exists() {
            // Someone has emptied TMPDIR. A worker that is killed gets a successor, and blames nobody.
            // SAFETY: no pointers are involved.
            unsafe { libc::raise(libc::SIGKILL) };
        }
        answer
    }

    /// A failure on a full disk says nothing about its candidate, unless that filled the disk itself.
    fn check_room<T>(
        &self,
        slots: impl Iterator<Item = Slot>,
        results: &[Result<T, Failure>],
    ) -> Result<(), Error> {
        let mut failed = slots
            .zip(results)
            .filter(|(_, result)| result.is_err())
            .peekable();
        if failed.peek().is_none() {
            return Ok(());
        }
        failed.for_each(|(slot, _)| {
            drop(std::fs::remove_dir_all(
                &self.builds.batch[&slot].dir.folder,
            ))
        });
        self.scratch.check_room().map_err(|cause| Error::Failed(format!(
        "cannot write to {}: {cause}; make room, or set TMPDIR, and run the same command to continue", self.scratch.path().display())))
    }

    fn handle(
        &mut self,
        request: Request,
        turn: &Arc<Turn>,
        watch: &mut dyn Watch,
    ) -> Result<Value, Error> {
        let mut session = self.session.take().expect("it has been opened");
        let answer = match request {
            Request::Probe(_) => Ok(json!(self.device)),
            Request::Prepare => session
                .prepare(self.scratch.path())
                .map(|preparation| json!(preparation)),
            Request::Build { candidates, fresh } => self
                .build(&*session, candidates, fresh)
                .map(|results| json!(results)),
            Request::Foresee(candidates) => self
                .foresee(&*session, candidates, turn)
                .map(|()| Value::Null),
            Request::Evaluate(jobs) => self
                .evaluate(&mut *session, &jobs, watch)
                .map(|outcomes| json!(outcomes)),
            Request::Execute(execution) => self
                .execute(&mut *session, execution, watch)
                .map(|outcome| json!(outcome)),
        };
        let verified = session.verify();
        self.session = Some(session);
        verified.and(answer)
    }

    fn place(&mut self, candidate: Candidate) -> Result<BuildDir, Error> {
        self.folders_made += 1;
        candidate.place(self.scratch.path().join(self.folders_made.to_string()))
    }

    fn build(
        &mut self,
        session: &dyn Session,
        candidates: Vec<(Slot, Candidate)>,
        fresh: bool,
    ) -> Result<Vec<Result<(), Failure>>, Error> {
        if fresh {
            self.builds.shelve();
        }
        let mut ready = Vec::new();
        for (slot, candidate) in candidates {
            let kept = self.builds.take(&candidate).map(|build| (build, Ok(())));
            ready.push(match kept.or_else(|| self.ahead.take(&candidate)) {
                Some((build, result)) => (slot, build, Some(result)),
                None => (slot, Build::new(self.place(candidate)?), None),
            });
        }
        let mut results: Vec<_> = self.builders.install(|| {
            let each = ready.par_iter_mut().with_max_len(1);
            each.map(|(_, build, known)| {
                known
                    .take()
                    .unwrap_or_else(|| build.make(|dir| session.build(dir)))
            })
            .collect()
        });
        let slots = Vec::from_iter(ready.iter().map(|(slot, ..)| *slot));
        self.builds
            .batch
            .extend(ready.into_iter().map(|(slot, build, _)| (slot, build)));
        self.check_room(slots.iter().copied(), &results)?;
        for (slot, result) in slots.iter().zip(&mut results) {
            if let Err(failure) = result {
                (failure.reads, failure.effort) =
                    (self.reader.reads()?, Some(self.builds.batch[slot].seconds));
                self.builds.forget();
            }
        }
        Ok(results)
    }

    fn foresee(
        &mut self,
        session: &dyn Session,
        candidates: Vec<Candidate>,
        turn: &Arc<Turn>,
    ) -> Result<(), Error> {
        let Some(builder) = session.builder() else {
            return Ok(());
        };
        let build_dir = candidates
            .into_iter()
            .map(|candidate| self.place(candidate))
            .collect::<Result<_, _>>()?;
        self.ahead = Ahead::start(&self.builders, builder, build_dir, turn.clone());
        Ok(())
    }

    fn evaluate(
        &mut self,
        session: &mut dyn Session,
        jobs: &[(Slot, Job)],
        watch: &mut dyn Watch,
    ) -> Result<Vec<Outcome>, Error> {
        let built = Vec::from_iter(
            jobs.iter()
                .map(|(slot, job)| (&self.builds.batch[slot].dir, job)),
        );
        let started = Instant::now();
        let mut outcomes = session.evaluate(&built, watch);
        let share = started.elapsed().as_secs_f64() / jobs.len() as f64;
        self.check_room(jobs.iter().map(|(slot, _)| *slot), &outcomes)?;
        let reads = self.reader.reads()?;
        // The user's own builds may change as they run, and a vendor tool's are huge.
        let keeps =
            self.problem.file.program().is_some() && self.device.evidence == Evidence::Measured;
        for ((slot, _), outcome) in jobs.iter().zip(&mut outcomes) {
            let build = self.builds.batch.get_mut(slot).expect("it has just run");
            let samples = outcome.iter().flat_map(|measurement| &measurement.samples);
            build.time = samples.copied().reduce(f64::min).filter(|_| keeps);
            let news = (reads.clone(), Some(build.seconds + share));
            match outcome {
                Ok(measurement) => (measurement.reads, measurement.effort) = news,
                Err(failure) => (failure.reads, failure.effort) = news,
            }
        }
        Ok(outcomes)
    }

    fn execute(
        &mut self,
        session: &mut dyn Session,
        execution: Execution,
        watch: &mut dyn Watch,
    ) -> Result<Outcome, Error> {
        let mut arrays =
            inputs::for_one_run(&self.problem, &execution.inputs, self.scratch.path())?;
        let build_dir = self.place(execution.candidate)?;
        let outcome = session
            .build(&build_dir)
            .and_then(|()| session.execute(&build_dir, &mut arrays, execution.first_step, watch));
        watch.expect_progress(None);
        if outcome.is_ok() {
            for (place, path) in &execution.outputs {
                save(&self.problem.file.arguments[*place], &arrays[*place], path)?;
            }
        }
        Ok(outcome)
    }
}

fn save(argument: &Argument, array: &[u8], path: &Path) -> Result<(), Error> {
    replace_file(path, |draft| {
        argument.write_npy(draft, array).map_err(io::Error::other)
    })
    .map_err(|cause| Error::Failed(format!("cannot write {}: {cause}", path.display())))
}
