//! Opening a database: what it is, how it is journalled, and bringing its schema up to date.

use std::ffi::CString;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use rusqlite::backup::Backup;
use rusqlite::{Connection, ErrorCode, OpenFlags, Transaction, TransactionBehavior};

use crate::Error;
use crate::migrations::{self, FORMAT};

/// "tune" in ASCII, kept in the file's header.
const APPLICATION_ID: i64 = 0x7475_6e65;
/// How long to wait for another process to finish writing.
const PATIENCE: Duration = Duration::from_secs(120);
const RETRY_PAUSE: Duration = Duration::from_millis(5);
/// See [`Store::wait_while`].
static SHOULD_WAIT: OnceLock<fn(Duration) -> bool> = OnceLock::new();

/// Set to 1, it says that databases are on a network file system that we do not recognise.
const NETWORK_VARIABLE: &str = "TUNE_DB_ON_NETWORK";
/// As `statfs` names them.
const NETWORK_FILE_SYSTEMS: [u32; 14] = [
    0x0000_6969, // NFS
    0x0000_517b, // SMB
    0xfe53_4d42, // SMB2
    0xff53_4d42, // CIFS
    0x0bd0_0bd0, // Lustre
    0x4750_4653, // GPFS
    0x1983_0326, // BeeGFS
    0x00c3_6400, // Ceph
    0xaad7_aaea, // PanFS
    0x5346_414f, // AFS
    0x0116_1970, // GFS2
    0x7461_636f, // OCFS2
    0x0102_1997, // 9P
    0x6573_5546, // FUSE, as for sshfs and GlusterFS
];

/// An open database.
#[derive(Debug)]
pub struct Store {
    connection: Connection,
    path: PathBuf,
    /// Of the file that was opened.
    identity: Option<(u64, u64)>,
}

impl Store {
    /// Opens a database for a search, creating it if need be.
    pub fn open(path: &Path) -> Result<Self, Error> {
        let store = Self::connect(path, OpenFlags::SQLITE_OPEN_CREATE)?;
        let schema = store.schema()?;
        store.check_integrity()?;
        store.choose_journal()?;
        if schema < FORMAT {
            store.migrate()?;
        }
        Ok(store)
    }

    /// Has this process wait for another's lock for as long as `should_wait` says, given the time so far.
    pub fn wait_while(should_wait: fn(Duration) -> bool) {
        SHOULD_WAIT.get_or_init(|| should_wait);
    }

    /// A database that lasts only as long as this value.
    pub fn in_memory() -> Result<Self, Error> {
        let path = Path::new("the database in memory");
        let connection = Connection::open_in_memory().map_err(|cause| Error::of(path, cause))?;
        let store = Self {
            connection,
            path: path.to_owned(),
            identity: None,
        };
        store.migrate()?;
        Ok(store)
    }

    /// Opens an existing database for queries. Never blocks a search.
    pub fn open_to_read(path: &Path) -> Result<Self, Error> {
        if !path.exists() {
            return Err(Error::Missing(path.to_owned()));
        }
        let mut store = Self::connect(path, OpenFlags::empty())?;
        if matches!(store.schema(), Err(Error::Unreachable { .. })) && !has_log(path) {
            store.freeze()?;
        }
        match store.schema()? {
            0 => return Err(Error::Missing(path.to_owned())),
            FORMAT => {}
            _ => store.migrate_a_copy()?,
        }
        store.read(|db| db.pragma_update(None, "query_only", true))?;
        Ok(store)
    }

    /// Reads a temporary copy from here on. The file may be somebody else's, or in use by an older `tune`.
    fn migrate_a_copy(&mut self) -> Result<(), Error> {
        self.connection = self.read(|db| {
            let mut copy = Connection::open("")?;
            Backup::new(db, &mut copy)?.run_to_completion(i32::MAX, RETRY_PAUSE, None)?;
            Ok(copy)
        })?;
        self.migrate()
    }

    /// Reads the file as one that nobody changes. A write-ahead log needs side files even to be
    /// read, and a folder that is someone else's has no room for them.
    fn freeze(&mut self) -> Result<(), Error> {
        let name: String = self
            .path
            .as_os_str()
            .as_bytes()
            .iter()
            .map(|byte| format!("%{byte:02x}"))
            .collect();
        let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI;
        self.connection = Connection::open_with_flags(format!("file:{name}?immutable=1"), flags)
            .map_err(|cause| Error::of(&self.path, cause))?;
        Ok(())
    }

    /// Whether the file lies on a file system that several machines may share.
    pub fn is_on_network(&self) -> bool {
        if std::env::var_os(NETWORK_VARIABLE).is_some_and(|value| value == "1") {
            return true;
        }
        let Ok(path) = CString::new(self.path.as_os_str().as_bytes()) else {
            return false;
        };
        // SAFETY: zeros are a valid `statfs`, and both pointers outlive the call.
        let kind = unsafe {
            let mut facts: libc::statfs = std::mem::zeroed();
            libc::statfs(path.as_ptr(), &mut facts);
            facts.f_type as u32
        };
        NETWORK_FILE_SYSTEMS.contains(&kind)
    }

    pub(crate) fn is_same_file(&self, other: &Self) -> bool {
        self.identity.is_some() && self.identity == other.identity
    }

    pub(crate) fn connection(&self) -> &Connection {
        &self.connection
    }

    fn connect(path: &Path, flags: OpenFlags) -> Result<Self, Error> {
        // Readers ask for write access too: without it SQLite leaves its side files behind.
        // The leading dot keeps a name such as `:memory:` a file name.
        let flags = flags | OpenFlags::SQLITE_OPEN_READ_WRITE;
        let connect = || {
            let mut connection = Connection::open_with_flags(Path::new(".").join(path), flags)?;
            connection.busy_handler(Some(|tries| pause(RETRY_PAUSE * tries as u32)))?;
            Ok(connection)
        };
        let connection = connect().map_err(|cause| Error::of(path, cause))?;
        Ok(Self {
            connection,
            path: path.to_owned(),
            identity: identity(path),
        })
    }

    /// The file's schema version, which is 0 for an empty file.
    fn schema(&self) -> Result<i64, Error> {
        let query = "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)
                     FROM pragma_application_id, pragma_user_version";
        let header: (i64, i64, i64) =
            self.read(|db| db.query_row(query, [], |row| row.try_into()))?;
        let path = self.path.clone();
        match header {
            (0, 0, 0) => Ok(0),
            (APPLICATION_ID, found @ 1..=FORMAT, _) => Ok(found),
            (APPLICATION_ID, found @ 1.., _) => Err(Error::Newer {
                path,
                found,
                known: FORMAT,
            }),
            _ => Err(Error::Foreign(path)),
        }
    }

    /// Reads the whole file, and fails if it is damaged.
    pub fn check_integrity(&self) -> Result<(), Error> {
        let detail: String =
            self.read(|db| db.query_row("PRAGMA quick_check(1)", [], |row| row.get(0)))?;
        if detail == "ok" {
            return Ok(());
        }
        Err(Error::Damaged {
            path: self.path.clone(),
            detail: detail.replace('\n', " "),
        })
    }

    /// A write-ahead log lets readers and a writer overlap, but needs memory that they all share.
    fn choose_journal(&self) -> Result<(), Error> {
        let mode = if self.is_on_network() {
            "DELETE"
        } else {
            "WAL"
        };
        let started = Instant::now();
        self.read(|db| {
            db.pragma_update(None, "synchronous", "FULL")?;
            loop {
                // SQLite does not apply the busy timeout to a change of mode.
                let changed = db.pragma_update(None, "journal_mode", mode);
                let code = changed
                    .as_ref()
                    .err()
                    .and_then(|error| error.sqlite_error_code());
                if code != Some(ErrorCode::DatabaseBusy) || !pause(started.elapsed()) {
                    return changed;
                }
            }
        })
    }

    fn migrate(&self) -> Result<(), Error> {
        self.write(|db| {
            migrations::migrate(db)?;
            db.pragma_update(None, "application_id", APPLICATION_ID)
        })
    }

    pub(crate) fn read<T>(
        &self,
        query: impl FnOnce(&Connection) -> rusqlite::Result<T>,
    ) -> Result<T, Error> {
        query(&self.connection).map_err(|cause| Error::of(&self.path, cause))
    }

    /// One transaction. It takes the write lock at once, where waiting for it cannot deadlock.
    pub(crate) fn write<T>(
        &self,
        change: impl FnOnce(&Connection) -> rusqlite::Result<T>,
    ) -> Result<T, Error> {
        let written = self.read(|db| {
            let transaction = Transaction::new_unchecked(db, TransactionBehavior::Immediate)?;
            let value = change(&transaction)?;
            transaction.commit()?;
            Ok(value)
        });
        match self.identity.is_some() && identity(&self.path) != self.identity {
            true => Err(self.rescue()),
            false => written,
        }
    }

    /// The open file has lost its name, so what it holds would end with this process.
    fn rescue(&self) -> Error {
        let copy = self
            .path
            .with_extension(format!("rescued-{}.db", std::process::id()));
        let saved = self.connection.execute(
            "VACUUM INTO ?",
            [Path::new(".").join(&copy).to_string_lossy()],
        );
        let fate = match saved {
            Ok(_) => format!(
                "its trials are now in {}, which --db or `tune merge` can take",
                copy.display()
            ),
            Err(cause) => format!("its trials could not be saved: {cause}"),
        };
        Error::Gone {
            path: self.path.clone(),
            fate,
        }
    }
}

/// Whether some trials may be in a side file, and not yet in the database's own.
fn has_log(path: &Path) -> bool {
    let file = path.canonicalize().unwrap_or(path.to_owned());
    ["-wal", "-journal"].iter().any(|ending| {
        let mut name = file.clone().into_os_string();
        name.push(ending);
        Path::new(&name).exists()
    })
}

fn identity(path: &Path) -> Option<(u64, u64)> {
    path.metadata().ok().map(|about| (about.dev(), about.ino()))
}

/// Sleeps before another try at a lock, unless it has been waited for long enough.
fn pause(waited: Duration) -> bool {
    let goes_on = SHOULD_WAIT
        .get()
        .map_or(waited < PATIENCE, |should_wait| should_wait(waited));
    if goes_on {
        std::thread::sleep(RETRY_PAUSE);
    }
    goes_on
}
