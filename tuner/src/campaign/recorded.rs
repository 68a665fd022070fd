//! The problems that calls of `tunejit.jit` functions have left in the cache. `tunejit/_cache.py` writes them.

use std::collections::HashMap;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use results::Store;
use serde::Deserialize;

use crate::cli::Common;
use crate::error::{Error, Result};
use crate::output::{diagnose, one_line};
use crate::task::absolute;

/// Each takes a file descriptor, of which a process may have as few as 1,024.
const MOST_LOCKS: usize = 256;

/// A wish that a problem be searched, in a file `request-*.json` of its folder.
#[derive(Deserialize)]
struct Request {
    /// The call, for people.
    label: String,
    /// From the problem's folder.
    space: PathBuf,
    backend: String,
    db: PathBuf,
    /// Where the function is defined.
    origin: String,
    /// Tells one text of it from another.
    version: String,
}

struct Found {
    request: Request,
    folder: PathBuf,
    last_called: SystemTime,
}

/// What `tune --pending` searches.
#[derive(Default)]
pub struct Recorded {
    /// The most recently called first.
    pub problems: Vec<Common>,
    /// Their folders, which a full cache spares while they are locked.
    locks: Vec<File>,
}

impl Recorded {
    /// `--backend` and `--db` choose among them.
    pub fn find(flags: &Common) -> Result<Self> {
        let backends = flags
            .backends
            .iter()
            .map(|name| Ok(backends::named(name)?.name()));
        let backends = backends.collect::<Result<Vec<_>>>()?;
        let db = flags.db_is_named.then(|| absolute(&flags.db)).transpose()?;
        let problems = cache()?.join("problems");
        let mut all = Vec::from_iter(
            entries(&problems)?
                .iter()
                .flat_map(|folder| requests(folder)),
        );
        all.sort_by_key(|found| std::cmp::Reverse(found.last_called));
        let (mut recorded, mut latest) = (Self::default(), HashMap::new());
        for Found {
            request, folder, ..
        } in &all
        {
            // A function that has been edited since will not be called in that form again.
            let version = latest
                .entry((&request.origin, &request.db))
                .or_insert(&request.version);
            let is_wanted = **version == request.version
                && (backends.is_empty() || backends.contains(&request.backend.as_str()))
                && db
                    .as_ref()
                    .is_none_or(|db| resolved(db) == resolved(&request.db));
            if is_wanted && let Err(why) = recorded.add(request, folder, flags) {
                diagnose(format_args!(
                    "note: passing over {}: {why}",
                    one_line(&request.label)
                ));
            }
        }
        if recorded.problems.is_empty() {
            diagnose(format_args!(
                "note: {} has no such problem; a call of a tunejit.jit function records one",
                problems.display()
            ));
        }
        Ok(recorded)
    }

    /// One database that cannot be used would end the whole campaign, so that is found now.
    fn add(
        &mut self,
        request: &Request,
        folder: &Path,
        flags: &Common,
    ) -> Result<(), Box<dyn std::error::Error>> {
        if !request.db.parent().is_some_and(Path::is_dir) {
            return Err(format!("the folder of {} has gone", request.db.display()).into());
        }
        if request.db.exists() {
            Store::open_to_read(&request.db)?;
        }
        // Without locks, as on some network file systems, it is only at risk from a full cache.
        if self.locks.len() < MOST_LOCKS {
            self.locks.extend(
                File::open(folder)
                    .ok()
                    .filter(|lock| lock.lock_shared().is_ok()),
            );
        }
        self.problems.push(Common {
            space: Some(folder.join(&request.space)),
            label: Some(one_line(&request.label)),
            backend: Some(request.backend.clone()),
            db: request.db.clone(),
            ..flags.clone()
        });
        Ok(())
    }
}

/// `$TUNE_CACHE`, else `tune` in the user's cache folder.
fn cache() -> Result<PathBuf> {
    let variable = |name| {
        std::env::var_os(name)
            .filter(|text| !text.is_empty())
            .map(PathBuf::from)
    };
    let users = variable("XDG_CACHE_HOME").filter(|path| path.is_absolute());
    let users = users.or_else(|| Some(std::env::home_dir()?.join(".cache")));
    variable("TUNE_CACHE")
        .or(users.map(|folder| folder.join("tune")))
        .ok_or_else(|| {
            Error::Input("there is no home folder, so name the cache in TUNE_CACHE".into())
        })
}

/// None for a folder that does not exist.
fn entries(folder: &Path) -> Result<Vec<PathBuf>> {
    match std::fs::read_dir(folder) {
        Ok(entries) => Ok(entries.flatten().map(|entry| entry.path()).collect()),
        Err(cause) if cause.kind() == std::io::ErrorKind::NotFound => Ok(Vec::new()),
        Err(cause) => Err(Error::Input(format!(
            "cannot read {}: {cause}",
            folder.display()
        ))),
    }
}

fn requests(folder: &Path) -> Vec<Found> {
    let read = |path: &Path| -> std::io::Result<Found> {
        Ok(Found {
            request: serde_json::from_slice(&std::fs::read(path)?)?,
            folder: folder.to_owned(),
            last_called: path.metadata()?.modified()?,
        })
    };
    let is_request = |path: &PathBuf| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        name.starts_with("request-") && name.ends_with(".json")
    };
    let paths = entries(folder)
        .unwrap_or_default()
        .into_iter()
        .filter(is_request);
    paths
        .filter_map(|path| {
            let complain = |cause: &_| {
                diagnose(format_args!(
                    "note: passing over {}: {cause}",
                    path.display()
                ))
            };
            read(&path).inspect_err(complain).ok()
        })
        .collect()
}

/// Without links, also for a file that is yet to be made.
fn resolved(file: &Path) -> PathBuf {
    let in_folder = || Some(file.parent()?.canonicalize().ok()?.join(file.file_name()?));
    file.canonicalize()
        .ok()
        .or_else(in_folder)
        .unwrap_or_else(|| file.to_owned())
}
