//! A worker's builds: those of its batch, and a few earlier ones that a final or a reading will want again.

use std::collections::HashMap;

use backends::{BuildDir, Candidate};

use super::protocol::Slot;

/// Enough for the leaders of a final.
const MOST_KEPT: usize = 8;

pub struct Build {
    pub dir: BuildDir,
    /// What building it took.
    pub seconds: f64,
    /// Its least time, if it worked when it last ran.
    pub time: Option<f64>,
    /// The first that worked is the search's first guess and its control, however slow.
    is_first: bool,
}

impl Build {
    pub fn new(dir: BuildDir) -> Self {
        Self {
            dir,
            seconds: 0.0,
            time: None,
            is_first: false,
        }
    }

    /// Builds it by `build`, and notes how long that takes.
    pub fn make<T>(&mut self, build: impl FnOnce(&BuildDir) -> T) -> T {
        let started = std::time::Instant::now();
        let result = build(&self.dir);
        self.seconds = started.elapsed().as_secs_f64();
        result
    }
}

#[derive(Default)]
pub struct Builds {
    pub batch: HashMap<Slot, Build>,
    kept: Vec<Build>,
}

impl Builds {
    /// Ends the batch, and keeps the builds that may be wanted again.
    pub fn shelve(&mut self) {
        let mut worked =
            Vec::from_iter(self.batch.drain().filter(|(_, build)| build.time.is_some()));
        worked.sort_by_key(|(slot, _)| *slot);
        self.kept.extend(worked.into_iter().map(|(_, build)| build));
        if !self.kept.iter().any(|build| build.is_first) {
            self.kept
                .iter_mut()
                .take(1)
                .for_each(|build| build.is_first = true);
        }
        let time = |build: &Build| build.time.filter(|_| !build.is_first).unwrap_or(0.0);
        self.kept.sort_by(|a, b| time(a).total_cmp(&time(b)));
        self.kept.truncate(MOST_KEPT);
    }

    /// After a failed build, only a new one shows whether the toolchain still works.
    pub fn forget(&mut self) {
        self.kept.clear();
        self.batch.values_mut().for_each(|build| build.time = None);
    }

    pub fn take(&mut self, candidate: &Candidate) -> Option<Build> {
        let place = self
            .kept
            .iter()
            .position(|build| build.dir.candidate == *candidate)?;
        Some(self.kept.remove(place))
    }
}
