//! The user's files that results depend on.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use walkdir::WalkDir;

use crate::{Error, fingerprint};

/// Files, as they were when a search began.
pub struct Sources {
    files: Vec<Source>,
}

struct Source {
    path: PathBuf,
    hash: String,
    /// Its time and length, which spare hashing it again.
    stamp: (SystemTime, u64),
}

fn unreadable(path: &Path, cause: impl std::fmt::Display) -> Error {
    Error::Input(format!("cannot read {}: {cause}", path.display()))
}

pub(crate) fn edited(path: &Path) -> Error {
    Error::Failed(format!(
        "{} changed during the search; run the same command again",
        path.display()
    ))
}

fn stamp(path: &Path) -> io::Result<(SystemTime, u64)> {
    let about = path.metadata()?;
    Ok((about.modified()?, about.len()))
}

/// A hash of a file's bytes.
pub fn hash_file(path: &Path) -> Result<String, Error> {
    File::open(path)
        .and_then(|file| {
            Ok(blake3::Hasher::new()
                .update_reader(file)?
                .finalize()
                .to_string())
        })
        .map_err(|cause| unreadable(path, cause))
}

impl Sources {
    /// A folder stands for every file in it, but for hidden ones and Python's caches.
    pub fn read(paths: &[PathBuf]) -> Result<Self, Error> {
        let counts = |entry: &walkdir::DirEntry| {
            let name = entry.file_name().to_string_lossy();
            entry.depth() == 0
                || !(name.starts_with('.') || name == "__pycache__" || name.starts_with("tune.db"))
        };
        let mut files = Vec::new();
        for root in paths {
            root.metadata().map_err(|cause| unreadable(root, cause))?;
            for entry in WalkDir::new(root)
                .sort_by_file_name()
                .into_iter()
                .filter_entry(counts)
            {
                let path = entry.map_err(|cause| unreadable(root, cause))?.into_path();
                if path.is_file() {
                    let stamp = stamp(&path).map_err(|cause| unreadable(&path, cause))?;
                    files.push(Source {
                        hash: hash_file(&path)?,
                        stamp,
                        path,
                    });
                }
            }
        }
        Ok(Self { files })
    }

    /// Depends on the contents alone, so that a project can move.
    pub fn fingerprint(&self) -> String {
        fingerprint(&Vec::from_iter(self.files.iter().map(|file| &file.hash)))
    }

    /// Stops results of an edited file from being stored under the key of the old one.
    pub fn verify(&self) -> Result<(), Error> {
        let is_same = |file: &&Source| {
            stamp(&file.path).is_ok_and(|stamp| stamp == file.stamp)
                || hash_file(&file.path).is_ok_and(|hash| hash == file.hash)
        };
        match self.files.iter().find(|file| !is_same(file)) {
            None => Ok(()),
            Some(file) => Err(edited(&file.path)),
        }
    }
}
