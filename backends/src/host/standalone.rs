//! Builds one `cpu` candidate for another process to load, while its user waits.

use std::path::Path;
use std::time::Duration;

use rayon::prelude::*;
use spaces::BackendSettings;
use spaces::program::Program;

use super::library::{ADAPTER, adapter};
pub use super::toolchain::LIBRARY;
use super::toolchain::Toolchain;
use crate::{Candidate, Error};

/// Leaves [`LIBRARY`], which has the entry points of `runtime/adapter.c`, and its sources in `folder`.
pub fn build(
    program: &Program,
    settings: &BackendSettings,
    candidate: &Candidate,
    folder: &Path,
    deadline: Duration,
) -> Result<(), Error> {
    let toolchain = Toolchain::choose(settings)?;
    let mut files = candidate.files.clone();
    files.push((ADAPTER.to_owned(), adapter(program)));
    for (name, text) in &files {
        std::fs::write(folder.join(name), text).map_err(|cause| {
            Error::Failed(format!("cannot write to {}: {cause}", folder.display()))
        })?;
    }
    files.retain(|file| file.0.ends_with(".c"));
    // The longest takes the longest, so it must not wait for a core.
    files.sort_by_key(|file| std::cmp::Reverse(file.1.len()));
    let compiled = files.iter().par_bridge();
    let compiled = compiled.map(|file| toolchain.compile(folder, &file.0, deadline));
    let linked = compiled
        .collect::<Result<Vec<_>, _>>()
        .and_then(|mut objects| {
            objects.sort();
            toolchain.link(
                folder,
                &Vec::from_iter(objects.iter().map(String::as_str)),
                deadline,
            )?;
            objects
                .iter()
                .for_each(|object| drop(std::fs::remove_file(folder.join(object))));
            Ok(())
        });
    linked.or_else(|failure| {
        toolchain.try_out()?;
        Err(Error::Failed(format!("cannot build the kernel: {failure}")))
    })
}
