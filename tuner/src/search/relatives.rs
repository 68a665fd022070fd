//! Recalling the trials of other programs on this device, with what today's cost model says of them.

use std::time::{Duration, Instant};

use results::{SettingId, Store, TrialId};

use super::config_of;
use crate::error::Result;
use crate::stored_problem::Context;
use crate::strategy::{Example, Relative};

/// The latest programs are recalled, until there are this many or it has taken this long.
const MOST_PROGRAMS: usize = 24;
const PATIENCE: Duration = Duration::from_secs(1);
/// Of each, an even spread of this many trials.
const MOST_TRIALS: usize = 200;

pub fn recall(store: &Store, setting: SettingId) -> Result<Vec<Relative>> {
    let (end, mut relatives) = (Instant::now() + PATIENCE, Vec::new());
    for (other, winner) in store
        .others_winners(setting)?
        .into_iter()
        .take(MOST_PROGRAMS)
    {
        if Instant::now() < end {
            relatives.extend(relative(store, other, winner, end)?);
        }
    }
    Ok(relatives)
}

/// None if it can no longer be laid out, as when its C source has gone, or was searched for another objective.
fn relative(
    store: &Store,
    setting: SettingId,
    winner: TrialId,
    end: Instant,
) -> Result<Option<Relative>> {
    let winner = store.trial(winner)?;
    let context = Context::of_trial(store, &winner).ok().flatten();
    let context = context.filter(|_| !winner.setting.facts.contains_key("objective"));
    let Some(plan) = context.and_then(|context| context.generator().ok().flatten()) else {
        return Ok(None);
    };
    let mut attempts = store.attempts(setting)?;
    attempts.retain(|(_, attempt)| attempt.same_as.is_none());
    let spread = attempts
        .iter()
        .step_by(attempts.len().div_ceil(MOST_TRIALS).max(1));
    let examples = spread
        .take_while(|_| Instant::now() < end)
        .filter_map(|(_, attempt)| {
            let (cost, config) = (attempt.score?, config_of(&attempt.config)?);
            Some(Example {
                estimate: plan.estimate(&config),
                config,
                cost,
            })
        });
    Ok(Some(Relative {
        examples: examples.collect(),
    }))
}
