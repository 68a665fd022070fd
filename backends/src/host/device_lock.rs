//! Taking turns on a machine with every other `tune` there, whoever runs it.
//!
//! A turn is a lock on an empty file, which the system releases however its holder ends. Nobody
//! waits for an accelerator while holding the processor, so there is no deadlock.

use std::fs::{File, OpenOptions, Permissions, TryLockError};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use crate::{Error, fingerprint};

/// Names another folder for the locks. Only processes with the same folder take turns.
pub const FOLDER_VARIABLE: &str = "TUNE_LOCK_DIR";
/// Not `TMPDIR`, which differs from user to user and from job to job.
const FOLDER: &str = "/tmp";
const PROCESSOR: &str = "cpu";

/// What some work needs to itself.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Claim {
    /// Nothing, as for a build. It still keeps off the processor while that is being timed.
    Nothing,
    /// The whole processor.
    Processor,
    /// An accelerator, by a name that is the same for every user of the machine.
    Accelerator(String),
}

/// The locks of one machine.
pub struct Turns {
    folder: PathBuf,
}

/// Lasts until it is dropped.
pub struct Turn(Vec<File>);

impl Drop for Turn {
    fn drop(&mut self) {
        // Closing would not do, if a kernel has forked.
        self.0.iter().for_each(|file| drop(file.unlock()));
    }
}

impl Turns {
    /// Those that the environment names.
    pub fn of_this_machine() -> Self {
        let named = std::env::var_os(FOLDER_VARIABLE).filter(|folder| !folder.is_empty());
        Self {
            folder: named.map_or(FOLDER.into(), PathBuf::from),
        }
    }

    /// Waits for a turn, and calls `waiting` first if there is any wait.
    pub fn take(&self, claim: &Claim, waiting: &mut dyn FnMut()) -> Result<Turn, Error> {
        let mut take = || {
            let mut turn = Turn(Vec::new());
            if let Claim::Accelerator(name) = claim {
                turn.0
                    .push(self.queue_for(&fingerprint(name), true, waiting)?);
            }
            turn.0
                .push(self.queue_for(PROCESSOR, *claim == Claim::Processor, waiting)?);
            Ok(turn)
        };
        take().map_err(|cause: io::Error| {
            Error::Failed(format!(
                "cannot lock a file in {}, as every tune on this machine does to take turns: {cause}; \
                 name another folder in {FOLDER_VARIABLE}",
                self.folder.display()
            ))
        })
    }

    /// Whoever is next holds the gate. So builds cannot keep a timing out for ever, and a process
    /// that ends a turn cannot take the next as well.
    fn queue_for(&self, device: &str, alone: bool, waiting: &mut dyn FnMut()) -> io::Result<File> {
        let file = |kind| open(&self.folder.join(format!(".tune-{device}.{kind}")));
        let (gate, device) = (file("gate")?, file("lock")?);
        lock(&gate, true, waiting)?;
        let locked = lock(&device, alone, waiting);
        gate.unlock()?;
        locked.map(|()| device)
    }
}

fn lock(file: &File, alone: bool, waiting: &mut dyn FnMut()) -> io::Result<()> {
    match if alone {
        file.try_lock()
    } else {
        file.try_lock_shared()
    } {
        Err(TryLockError::WouldBlock) => waiting(),
        tried => return Ok(tried?),
    }
    loop {
        match if alone {
            file.lock()
        } else {
            file.lock_shared()
        } {
            Err(cause) if cause.kind() == ErrorKind::Interrupted => {}
            locked => return locked,
        }
    }
}

/// Reading is enough to lock a file, so one user's serves all.
fn open(path: &Path) -> io::Result<File> {
    let existing = || {
        OpenOptions::new()
            .read(true)
            .custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK)
            .open(path)
    };
    match existing() {
        Err(cause) if cause.kind() == ErrorKind::NotFound => {}
        opened => return opened,
    }
    // It gets its name only once everyone may read it, whatever the umask.
    let draft = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    draft
        .as_file()
        .set_permissions(Permissions::from_mode(0o444))?;
    match draft.persist_noclobber(path) {
        Err(failed) if failed.error.kind() != ErrorKind::AlreadyExists => Err(failed.error),
        _ => existing(),
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use super::*;

    #[test]
    fn a_timing_waits_for_builds_and_later_builds_wait_for_it() {
        let folder = tempfile::tempdir().unwrap();
        let turns = &Turns {
            folder: folder.path().into(),
        };
        let at_once = |claim| {
            turns
                .take(&claim, &mut || panic!("it had to wait"))
                .unwrap()
        };
        let gpu = |name: &str| Claim::Accelerator(name.into());
        let builds = [Claim::Nothing, Claim::Nothing, gpu("a"), gpu("b")].map(at_once);
        let (sender, events) = mpsc::channel();
        std::thread::scope(|scope| {
            for (name, claim) in [("timing", Claim::Processor), ("build", Claim::Nothing)] {
                let sender = sender.clone();
                scope.spawn(move || {
                    let _turn = turns.take(&claim, &mut || sender.send("waiting").unwrap());
                    sender.send(name).unwrap();
                });
                assert_eq!(events.recv(), Ok("waiting"));
            }
            drop(builds);
        });
        let order: Vec<_> = events
            .try_iter()
            .filter(|event| *event != "waiting")
            .collect();
        assert_eq!(order, ["timing", "build"]);
        let mode = folder
            .path()
            .join(".tune-cpu.lock")
            .metadata()
            .unwrap()
            .permissions()
            .mode();
        assert_eq!(mode & 0o777, 0o444);
    }
}
