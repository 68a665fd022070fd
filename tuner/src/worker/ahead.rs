//! Builds that go on in a worker while it times other candidates.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver};

use backends::turns::Turn;
use backends::{Builder, Candidate, Failure, Placed};
use rayon::prelude::*;

type Built = (Placed, Result<(), Failure>);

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
        placed: Vec<Placed>,
        turn: Arc<Turn>,
    ) -> Self {
        let (sender, receiver) = mpsc::channel();
        threads.spawn(move || {
            let build = |placed: Placed| {
                let result = builder.build(&placed);
                (placed, result)
            };
            let built = placed.into_par_iter().with_max_len(1).map(build).collect();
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
            .position(|(placed, _)| placed.candidate == *candidate)?;
        Some(self.done.swap_remove(place))
    }
}
