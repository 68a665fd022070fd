//! The keys of `[backend.NAME]` that say how a job of several ranks, or in a queue, is started.

use std::time::Duration;

use super::document::Item;
use super::settings::{duration, flags};
use crate::error::Result;
use crate::formula::Constants;

/// The most ranks in a job.
pub const MOST_RANKS: u32 = 1 << 20;

/// How candidates are started as jobs.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct JobSettings {
    /// The default of `--ranks`.
    pub ranks: Option<u32>,
    /// The words that start a program on the ranks. Empty for the usual ones.
    pub launcher: Vec<String>,
    /// The wrapper that compiles and links against MPI.
    pub mpi_compiler: Option<String>,
    /// Whether the caller's assigned arrays have room for their halos.
    pub halo: bool,
    /// Where jobs are submitted.
    pub queue: Option<String>,
    /// The longest that a job may wait there.
    pub queue_timeout: Option<Duration>,
    /// The most candidates in one job.
    pub batch: Option<u32>,
    /// A Sunway core group's shared memory, in MiB.
    pub share_size: Option<u32>,
    /// Its host core's stack, in MiB.
    pub host_stack: Option<u32>,
}

impl JobSettings {
    pub(super) fn read(table: &Item) -> Result<Self> {
        let text = |key| table.optional(key, |item| item.text().map(String::from));
        let count = |key| {
            table.optional(key, |item| {
                let number = u32::try_from(item.integer(&Constants::default())?).ok();
                let number = number.filter(|number| (1..=MOST_RANKS).contains(number));
                number.ok_or_else(|| item.error(format!("`{key}` is from 1 to {MOST_RANKS}")))
            })
        };
        let launcher = table.optional("launcher", |item| match flags(item)? {
            words if words.is_empty() => {
                Err(item.expected("a command, such as [\"srun\", \"-n\", \"{ranks}\"]"))
            }
            words => Ok(words),
        })?;
        Ok(Self {
            ranks: count("ranks")?,
            launcher: launcher.unwrap_or_default(),
            mpi_compiler: text("mpi_compiler")?,
            halo: table.optional("halo", Item::switch)?.unwrap_or_default(),
            queue: text("queue")?,
            queue_timeout: table.optional("queue_timeout", duration)?,
            batch: count("batch")?,
            share_size: count("share_size")?,
            host_stack: count("host_stack")?,
        })
    }
}
