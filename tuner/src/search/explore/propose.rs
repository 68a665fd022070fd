//! Choosing the next batch, and keeping out of it what needs no building.

use backends::{Candidate, Capabilities, Fault};
use spaces::Config;

use super::{Exploration, Item};
use crate::error::Result;
use crate::search::history::attempt_of;
use crate::search::{Ending, Figures};
use crate::strategy::Kind;

/// However many builds could run at once, a strategy gets at least this many turns to learn in.
const FEWEST_BATCHES: usize = 8;
/// How many proposals in a row may be passed over. Each costs a turn of the generator.
const MOST_PASSED_OVER: usize = 8;

/// A configuration and its source, or why it has none.
type Proposal = (Config, Result<Candidate, String>);

impl Exploration<'_, '_, '_> {
    fn batch_size(&self) -> usize {
        let search = &self.state.search;
        let Capabilities {
            parallel_builds,
            batch,
        } = search.workers.capabilities();
        let for_learning = search
            .limits
            .budget
            .map_or(usize::MAX, |budget| (budget / FEWEST_BATCHES).max(2));
        let fair_share = (self.state.trials_left() - self.pending).div_ceil(search.workers.size());
        parallel_builds.min(for_learning).max(batch).min(fair_share)
    }

    /// The model's favourites take turns with the strategy, which can find where the model errs.
    fn ask(&mut self, turn: usize) -> Option<Config> {
        let space = self.state.search.space;
        if let Some(config) = self
            .again
            .find(|config| space.contains(config) && self.searcher.claim(config))
        {
            return Some(config);
        }
        let screen = self.screen.as_mut().filter(|_| turn.is_multiple_of(2));
        let favourite = screen.and_then(|screen| {
            screen
                .favourites()
                .find(|config| self.searcher.claim(config))
        });
        favourite.or_else(|| self.searcher.ask())
    }

    /// A knob that changes nothing would use the budget up around the leader, so a guided search asks again.
    fn ask_for_new_source(&mut self, turn: usize) -> Result<Option<Proposal>> {
        let search = &self.state.search;
        let (plan, objective) = (search.plan, search.objective);
        let is_guided = search.strategy == Kind::Auto
            && search.figures == Figures::Timed
            && objective.is_time();
        let mut passes_left = if is_guided { MOST_PASSED_OVER } else { 0 };
        while let Some(config) = self.ask(turn) {
            let candidate = plan.generate(&config).map_err(|refusal| refusal.0);
            let twin = match &candidate {
                Ok(candidate) if passes_left > 0 => {
                    self.state.history.with_source(&candidate.hash())?
                }
                _ => None,
            };
            let Some(twin) = twin else {
                return Ok(Some((config, candidate)));
            };
            self.searcher.tell(&config, objective.outcome(&twin));
            self.passed_over.push(config);
            passes_left -= 1;
        }
        Ok(self.passed_over.pop().map(|config| {
            let candidate = plan.generate(&config).map_err(|refusal| refusal.0);
            (config, candidate)
        }))
    }

    /// Asks for a batch, and gives those of it that need building.
    pub(super) fn propose(&mut self) -> Result<Vec<Item>> {
        let (searcher, objective) = (&mut self.searcher, self.state.search.objective);
        let plan = self.state.search.plan;
        self.told = self.state.history.scan(self.told, |entry| {
            plan.learn(&entry.config, &entry.metrics);
            self.pruning.learn(plan, &entry);
            searcher.tell(&entry.config, objective.outcome(&entry));
            entry
                .effort
                .into_iter()
                .for_each(|seconds| searcher.charge(&entry.config, seconds));
        })?;
        let size = self.batch_size();
        let turns = (self.state.history.tried() + self.pending..).take(size);
        let proposals: Vec<Proposal> = turns
            .map_while(|turn| self.ask_for_new_source(turn).transpose())
            .collect::<Result<_>>()?;
        if proposals.is_empty() {
            self.ending = Some(Ending::Exhausted);
            let search = &mut self.state.search;
            if search.space.draws_may_miss() && search.strategy != Kind::Exhaustive {
                search.observer.note("no new valid configuration was found, though some may be left: the constraints reject nearly every draw");
            }
        }
        self.pending += proposals.len();
        let mut items = Vec::<Item>::new();
        for (config, candidate) in proposals {
            self.state.begin()?;
            let candidate = match candidate {
                Ok(candidate) => candidate,
                Err(why) => {
                    self.record(
                        &config,
                        attempt_of(&config, None, Err(Fault::Infeasible.because(why))),
                    )?;
                    continue;
                }
            };
            let code = candidate.hash();
            let under_way = self
                .batches
                .values()
                .flat_map(|batch| batch.items.values())
                .chain(&self.retries)
                .chain(self.ahead.values().flatten())
                .chain(&items)
                .any(|item| item.config.is_some() && item.code == code);
            if under_way || self.state.history.repeat(&config, &code)?.is_some() {
                self.repeats.push((config, code));
            } else {
                items.push(Item {
                    config: Some(config),
                    code,
                    candidate,
                    losses: 0,
                });
            }
        }
        Ok(items)
    }
}
