//! Why a database cannot be used.

use std::path::{Path, PathBuf};

use rusqlite::{ErrorCode, ffi};

/// All of these have the text "disk I/O error".
const LOCK_FAILURES: [i32; 6] = [
    ffi::SQLITE_IOERR_LOCK,
    ffi::SQLITE_IOERR_RDLOCK,
    ffi::SQLITE_IOERR_UNLOCK,
    ffi::SQLITE_IOERR_CHECKRESERVEDLOCK,
    ffi::SQLITE_IOERR_SHMLOCK,
    ffi::SQLITE_IOERR_SHMMAP,
];

/// A failure to open, read or write a database.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum Error {
    #[error("there is no database at {0}")]
    Missing(PathBuf),
    #[error("{0} is not a tune database, and was left untouched; name another file with --db")]
    Foreign(PathBuf),
    #[error(
        "{path} was written by a newer tune (schema {found}; this one knows up to {known}), \
         and was left untouched"
    )]
    Newer {
        path: PathBuf,
        found: i64,
        known: i64,
    },
    #[error(
        "{path} is damaged ({detail}), and was left untouched; \
         the `.recover` command of sqlite3 may save its trials"
    )]
    Damaged { path: PathBuf, detail: String },
    #[error("cannot open the database {path}: {cause}")]
    Unreachable {
        path: PathBuf,
        cause: rusqlite::Error,
    },
    #[error("the disk that holds {0} is full; make room and run the same command to continue")]
    Full(PathBuf),
    #[error("another program holds a lock on {0}; once it lets go, the same command continues")]
    Locked(PathBuf),
    #[error(
        "the file system that holds {0} cannot lock or map files, as SQLite needs to; \
         put --db on a local disk, or have Lustre mounted with `flock`"
    )]
    NoLocks(PathBuf),
    #[error("{path} was removed or replaced while in use; {fate}")]
    Gone { path: PathBuf, fate: String },
    #[error("database {path}: {cause}")]
    Sqlite {
        path: PathBuf,
        cause: rusqlite::Error,
    },
}

impl Error {
    pub(crate) fn of(path: &Path, cause: rusqlite::Error) -> Self {
        let path = path.to_owned();
        let code = cause.sqlite_error().map(|error| error.extended_code);
        match cause.sqlite_error_code() {
            _ if code.is_some_and(|code| LOCK_FAILURES.contains(&code.get())) => {
                Self::NoLocks(path)
            }
            Some(ErrorCode::NotADatabase) => Self::Foreign(path),
            Some(ErrorCode::DatabaseCorrupt) => Self::Damaged {
                path,
                detail: cause.to_string(),
            },
            Some(ErrorCode::DatabaseBusy) => Self::Locked(path),
            Some(ErrorCode::DiskFull) => Self::Full(path),
            Some(ErrorCode::CannotOpen | ErrorCode::ReadOnly) => Self::Unreachable { path, cause },
            _ => Self::Sqlite { path, cause },
        }
    }

    /// Whether the user named a file that cannot serve, rather than an operation failing.
    pub fn is_bad_input(&self) -> bool {
        !matches!(
            self,
            Self::Missing(_)
                | Self::Full(_)
                | Self::Locked(_)
                | Self::Gone { .. }
                | Self::Sqlite { .. }
        )
    }
}

#[test]
fn a_file_system_without_locks_is_named() {
    let cause = rusqlite::Error::SqliteFailure(ffi::Error::new(ffi::SQLITE_IOERR_LOCK), None);
    let said = Error::of(Path::new("tune.db"), cause).to_string();
    assert!(
        said.contains("cannot lock") && said.contains("local disk"),
        "{said}"
    );
}
