//! `tune replay`.

use std::time::Instant;

use results::{Filter, Store};
use serde::Serialize;
use spaces::SearchDefaults;

use super::{search, summary};
use crate::campaign;
use crate::cli::{Common, ReplayFlags};
use crate::error::{Error, Result};
use crate::interrupt;
use crate::output::{print, print_json, seconds, table};
use crate::replay::{Landscape, Replay};
use crate::search::{Objective, Report};
use crate::stored::{self, config_text};

/// What `--json` prints.
#[derive(Serialize)]
struct Replayed<'a> {
    tried: &'a [usize],
    optimum_seconds: Option<f64>,
    #[serde(flatten)]
    report: &'a Report,
}

pub fn replay(flags: &Common, own: &ReplayFlags) -> Result<()> {
    let started = Instant::now();
    if flags.tolerance.is_some() {
        return Err(Error::Input(
            "a replay checks no answers, so it takes no --tolerance".into(),
        ));
    }
    let filter = Filter {
        device: None,
        ..stored::filter(flags, &own.name, &None)?
    };
    let landscape = Landscape::load(&own.file, &filter, own.device.as_deref())?;
    let prior = |path: &std::path::PathBuf| match Landscape::load(path, &filter, None)? {
        prior if prior.shares_knobs_with(&landscape) => Ok(prior),
        _ => Err(Error::Input(format!(
            "the prior {} has no knob in common with {}",
            path.display(),
            own.file.display()
        ))),
    };
    let priors: Vec<Landscape> = own.prior.iter().map(prior).collect::<Result<_>>()?;
    let (defaults, strategy) = (
        SearchDefaults::default(),
        own.search.strategy.unwrap_or_default(),
    );
    let objective = campaign::objective(&own.search, &defaults, &Default::default())?;
    let limits = campaign::limits(&own.search, &defaults, strategy, started);
    let replay = Replay {
        landscape: &landscape,
        priors: priors.iter().collect(),
        strategy,
        seed: flags.seed.unwrap_or(0),
        budget: limits.budget,
        batch: own.batch.into(),
        stop_at_optimum: false,
    };
    let store = if flags.db_is_named {
        Store::open(&flags.db)?
    } else {
        Store::in_memory()?
    };
    let file_name = own.file.file_name().unwrap_or_default().to_string_lossy();
    let name = own
        .name
        .as_deref()
        .unwrap_or(file_name.trim_end_matches(".gz").trim_end_matches(".csv"));
    interrupt::listen();
    let (report, tried) = replay.run(&store, name, &objective, limits)?;

    let replayed = Replayed {
        tried: &tried,
        optimum_seconds: landscape.optimum(),
        report: &report,
    };
    if flags.json {
        print_json(&replayed)?;
    } else if let Some(text) = describe(&replayed, &objective) {
        print(text)?;
    }
    search::verdict(&report)
}

fn describe(replayed: &Replayed, objective: &Objective) -> Option<String> {
    let best = replayed.report.best.as_ref()?;
    let (time, optimum) = (best.attempt.seconds?, replayed.optimum_seconds?);
    let mut rows = vec![
        ("best", config_text(best)),
        ("time", format!("{}, as recorded", seconds(time))),
        (
            "optimum",
            format!(
                "{}, which is {:.3} of that",
                seconds(optimum),
                optimum / time
            ),
        ),
    ];
    rows.extend(summary::goals(objective, replayed.report, best));
    rows.push(("trials", summary::trials(replayed.report)));
    Some(table(
        rows.into_iter()
            .map(|(label, text)| [label.to_owned(), text]),
    ))
}
