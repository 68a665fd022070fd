//! Builds that go on in a worker while it times other candidates.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver};

use backends::host::device_lock::Turn;
use backends::{BuildDir, Builder, Candidate, Failure};
use rayon::prelude::*;

use super::builds::Build;

type Built = (Build, Result<(), Failure>);

#[derive(Default)]
pub struct Ahead {
    under_way: Option<Receiver<Vec<Built>>>,
    done: Vec<Built>,
}

impl Ahead {
    /// The builds keep `turn`, so that no one times the processor meanwhile.
    pub fn start(
        threads: &rayon::ThreadPool,
        builder: Arc<dyn Builder>,
        build_dir: Vec<BuildDir>,
        turn: Arc<Turn>,
    ) -> Self {
        let (sender, receiver) = mpsc::channel();
        threads.spawn(move || {
            let build = |dir: BuildDir| {
                let mut build = Build::new(dir);
                let result = build.make(|dir| builder.build(dir));
                (build, result)
            };
            let built = build_dir
                .into_par_iter()
                .with_max_len(1)
                .map(build)
                .collect();
            drop(turn);
            // Nobody waits for a batch that a later one has replaced.
            let _ = sender.send(built);
        });
        Self {
            under_way: Some(receiver),
            done: Vec::new(),
        }
    }

    /// Whether compilers may be running.
    pub fn is_busy(&self) -> bool {
        self.under_way.is_some()
    }

    /// Waits for the builds, and hands over a candidate's if it was among them.
    pub fn take(&mut self, candidate: &Candidate) -> Option<Built> {
        self.done.extend(
            self.under_way
                .take()
                .and_then(|builds| builds.recv().ok())
                .into_iter()
                .flatten(),
        );
        let place = self
            .done
            .iter()
            .position(|(build, _)| build.dir.candidate == *candidate)?;
        Some(self.done.swap_remove(place))
    }
}
