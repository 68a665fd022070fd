//! One module for each command.

mod compare;
mod counts;
mod doctor;
mod export;
mod import;
mod init;
mod kernel;
mod manual;
mod merge;
mod nearest;
mod query;
mod replay;
mod report;
mod run;
mod search;
mod space;
mod summary;

pub use search::verdict;

use crate::cli::{Cli, Command, SearchFlags, WorkerFlags};
use crate::error::{Error, Result};
use crate::worker;

pub fn dispatch(cli: Cli) -> Result<()> {
    let flags = &cli.common;
    match &cli.command {
        None if cli.pending => search::pending(flags, &cli.search, &cli.workers),
        None => search::search(flags, &cli.search, &cli.workers),
        Some(_)
            if cli.pending
                || cli.search != SearchFlags::default()
                || cli.workers != WorkerFlags::default() =>
        {
            Err(Error::Input(
                "search options such as --budget belong to the search alone, or after `replay`"
                    .into(),
            ))
        }
        Some(_) if flags.spaces.len() > 1 || flags.backends.len() > 1 => Err(Error::Input(
            "only the search takes more than one --space or --backend".into(),
        )),
        Some(Command::Space { sample, config, ir }) => {
            space::space(flags, *sample, config.as_ref(), *ir)
        }
        Some(Command::Run(own)) => run::run(flags, own),
        Some(Command::Export(own)) => export::export(flags, own),
        Some(Command::Best {
            query,
            nearest: false,
        }) => query::best(flags, query),
        Some(Command::Best { query, .. }) => nearest::nearest(flags, query),
        Some(Command::List(own)) => query::list(flags, own),
        Some(Command::Trials(own)) => query::trials(flags, own),
        Some(Command::Compare { query, by }) => compare::compare(flags, query, *by),
        Some(Command::Report(own)) => report::report(flags, own),
        Some(Command::Completions { shell }) => manual::completions(*shell),
        Some(Command::Man { out }) => manual::man(out.as_deref()),
        Some(Command::Schema) => manual::schema(),
        Some(Command::Import(own)) => import::import(flags, own),
        Some(Command::Init(own)) => init::init(flags, own),
        Some(Command::Replay(own)) => replay::replay(flags, own),
        Some(Command::Merge { files }) => merge::merge(flags, files),
        Some(Command::Kernel { out }) => kernel::kernel(flags, out),
        Some(Command::Doctor) => doctor::doctor(flags),
        Some(Command::Supervisor) => {
            worker::keep().map_err(|cause| Error::Failed(cause.to_string()))
        }
        Some(Command::Worker) => worker::serve().map_err(|cause| Error::Failed(cause.to_string())),
    }
}
