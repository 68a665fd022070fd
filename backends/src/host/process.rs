//! Child processes that cannot outlive us, flood us or keep us waiting.

use std::collections::VecDeque;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::DirBuilderExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{Arc, Mutex, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use crate::host::reads::Witness;
use crate::{Failure, Fault};

/// How long a compiler may take over a question or a trivial file.
pub(crate) const PROBE_DEADLINE: Duration = Duration::from_secs(60);
/// How much of the end of each output stream is kept.
const KEPT_BYTES: usize = 1 << 20;
/// How much of that goes into a failure's log.
const LOG_BYTES: usize = 4000;
/// How long to wait for output from a descendant that has left the process group.
const STRAGGLER_PATIENCE: Duration = Duration::from_millis(500);

/// With less room than this, a build may fail for want of it.
const LEAST_ROOM_BYTES: libc::off_t = 8 << 20;
/// The variable by which a [`Sweeper`] knows its processes.
const MARK: &str = "TUNE_WORKER";

/// A shell that runs a script when a pipe from us closes, as it does even if we are killed.
struct Sentinel(Child);

impl Sentinel {
    fn post(script: &str, argument: &Path) -> io::Result<Self> {
        Command::new("/bin/sh")
            .args([
                "-c",
                &format!("trap '' HUP INT TERM; read -r line; {script}"),
                "sh",
            ])
            .arg(argument)
            .env_remove(MARK)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()
            .map(Self)
    }

    /// Starts the script now, with this number in `$line`.
    fn tell(&mut self, number: u32) -> io::Result<()> {
        writeln!(self.0.stdin.as_mut().expect("it was piped"), "{number}")
    }
}

impl Drop for Sentinel {
    fn drop(&mut self) {
        // Waiting closes the pipe first.
        let _ = self.0.wait();
    }
}

/// A command that takes back something outside this machine, such as a queued job. It runs when this
/// is dropped, or this process dies.
pub struct Undo(Sentinel);

impl Undo {
    /// `program` is our own word, and only `argument` may come from elsewhere.
    pub fn post(program: &'static str, argument: &str) -> io::Result<Self> {
        let script = format!(r#"[ -n "$line" ] || timeout 60 {program} "$1""#);
        Sentinel::post(&script, Path::new(argument)).map(Self)
    }

    /// There is nothing left to take back.
    pub fn dismiss(mut self) {
        let _ = self.0.tell(0);
    }
}

/// A process group, whose members are all killed when it is dropped or this process dies.
pub struct Group(Sentinel);

impl Group {
    /// Starts a command in a group of its own.
    pub fn spawn(command: &mut Command) -> io::Result<(Self, Child)> {
        let group = Self::new()?;
        let child = command.process_group(group.id()).spawn()?;
        Ok((group, child))
    }

    fn new() -> io::Result<Self> {
        Sentinel::post("kill -s KILL 0", Path::new("")).map(Self)
    }

    /// The same for a command that has to clear up, as `srun` does. If this process dies, the command
    /// gets two seconds to end by itself, and five more after SIGTERM.
    pub fn spawn_gently(command: &mut Command) -> io::Result<(Self, Child)> {
        let script = r#"leader=$line; read -r line
            allow() {
                tenths=$1
                while [ $((tenths -= 1)) -ge 0 ] && kill -0 "$leader"; do command -p sleep 0.1; done
            }
            allow 20; kill -s TERM 0; allow 50; kill -s KILL 0"#;
        let mut group = Self(Sentinel::post(script, Path::new(""))?);
        let child = command.process_group(group.id()).spawn()?;
        group.0.tell(child.id())?;
        Ok((group, child))
    }

    /// Asks every member to end.
    pub fn terminate(&self) {
        self.signal(libc::SIGTERM);
    }

    /// Kills every member now.
    pub fn kill(&self) {
        self.signal(libc::SIGKILL);
    }

    fn signal(&self, signal: i32) {
        // SAFETY: no pointers are involved, and the id is still ours as its leader is not reaped.
        unsafe { libc::killpg(self.id(), signal) };
    }

    fn id(&self) -> i32 {
        self.0.0.id() as i32
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        self.kill();
    }
}

/// Kills all that a command started, even in other groups, when it is dropped or this process dies.
pub struct Sweeper(Sentinel);

impl Sweeper {
    /// Puts a mark of its own in the command's environment, which descendants inherit.
    pub fn mark(command: &mut Command) -> io::Result<Self> {
        let mark = format!(
            "{}-{:x}",
            std::process::id(),
            RandomState::new().hash_one(())
        );
        command.env(MARK, &mark);
        // A pass misses a process that is just forking or changing its program, so one that finds
        // nothing is not enough. If we have died, the rest are still dying, and nobody is waiting.
        let script = r#"clean=0 passes=0
            while [ $clean -lt "${line:-4}" ] && [ $((passes += 1)) -le 20 ]; do
                clean=$((clean + 1))
                for file in $(command -p grep -lsxzF -e "$1" /proc/[0-9]*/environ); do
                    clean=0 file=${file#/proc/}
                    kill -s KILL "${file%/*}"
                done
                [ -n "$line" ] || command -p sleep 0.05
            done"#;
        Sentinel::post(script, Path::new(&format!("{MARK}={mark}"))).map(Self)
    }
}

impl Drop for Sweeper {
    fn drop(&mut self) {
        // Two clean passes will do, without pauses.
        let _ = self.0.tell(2);
    }
}

/// A temporary folder that is removed when it is dropped or this process dies.
pub struct Scratch {
    /// With its janitor, which is waited for when this is dropped.
    folder: tempfile::NamedTempFile<Sentinel>,
}

impl Scratch {
    /// Makes one in the system's temporary folder.
    pub fn new() -> io::Result<Self> {
        // The second try catches what a dying compiler wrote during the first.
        let script = r#"command -p rm -rf -- "$1" || command -p rm -rf -- "$1""#;
        // The janitor comes first, so that a kill at no moment leaves a folder. No other folder has so long a name.
        let folder = tempfile::Builder::new()
            .prefix("tune-")
            .rand_bytes(16)
            .make(|path| {
                let janitor = Sentinel::post(script, path)?;
                std::fs::DirBuilder::new().mode(0o700).create(path)?;
                Ok(janitor)
            })?;
        Ok(Self { folder })
    }

    /// Fails if its disk, or the user's quota there, is nearly full.
    pub fn check_room(&self) -> io::Result<()> {
        let file = tempfile::tempfile_in(self.path())?;
        // SAFETY: the descriptor is open.
        match unsafe { libc::posix_fallocate(file.as_raw_fd(), 0, LEAST_ROOM_BYTES) } {
            code @ (libc::ENOSPC | libc::EDQUOT) => Err(io::Error::from_raw_os_error(code)),
            _ => Ok(()),
        }
    }

    /// Where it is.
    pub fn path(&self) -> &Path {
        self.folder.path()
    }
}

/// The end of a stream, which a thread of its own keeps reading.
pub struct Tail {
    bytes: Arc<Mutex<VecDeque<u8>>>,
    closed: mpsc::Receiver<()>,
}

impl Tail {
    /// Starts reading.
    pub fn follow(mut stream: impl Read + Send + 'static) -> Self {
        let bytes = Arc::<Mutex<VecDeque<u8>>>::default();
        let (open, closed) = mpsc::channel();
        let shared = Arc::clone(&bytes);
        thread::spawn(move || {
            let _open = open;
            let mut chunk = [0; 1 << 14];
            while let Ok(length @ 1..) = stream.read(&mut chunk) {
                let mut kept = shared.lock().expect("no holder panics");
                kept.extend(&chunk[..length]);
                let excess = kept.len().saturating_sub(KEPT_BYTES);
                kept.drain(..excess);
            }
        });
        Self { bytes, closed }
    }

    /// What was kept, once the writers have been ended.
    pub fn text(&self) -> String {
        let _ = self.closed.recv_timeout(STRAGGLER_PATIENCE);
        String::from_utf8_lossy(
            self.bytes
                .lock()
                .expect("no holder panics")
                .make_contiguous(),
        )
        .into_owned()
    }
}

/// As much of the end of a tool's output as a log should hold.
pub fn excerpt(output: &str) -> &str {
    output[output.ceil_char_boundary(output.len().saturating_sub(LOG_BYTES))..].trim()
}

/// How a command ended, and the end of what it printed.
#[derive(Debug)]
pub struct Finished {
    /// `None` if it was killed at its deadline.
    pub status: Option<ExitStatus>,
    /// The end of its standard output.
    pub stdout: String,
    /// The end of its standard error.
    pub stderr: String,
    /// From its start to its end.
    pub elapsed: Duration,
}

impl Finished {
    /// Whether it exited with 0 in time.
    pub fn succeeded(&self) -> bool {
        self.status.is_some_and(|status| status.success())
    }

    /// How it ended and its last words.
    pub fn log(&self) -> String {
        let ending = self
            .status
            .map_or("stopped at its deadline".into(), |status| {
                status.to_string()
            });
        let output = format!("{}{}", self.stdout, self.stderr);
        format!("{ending}\n{}", excerpt(&output))
            .trim_end()
            .to_owned()
    }
}

/// Runs a command to its end or its deadline, then kills whatever it started.
pub fn run(command: &mut Command, deadline: Duration) -> io::Result<Finished> {
    command
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let _witness = Witness::to(command);
    let group = Group::new()?;
    let started = Instant::now();
    let mut child = command.process_group(group.id()).spawn()?;
    let stdout = Tail::follow(child.stdout.take().expect("it was piped"));
    let stderr = Tail::follow(child.stderr.take().expect("it was piped"));
    let (sender, ended) = mpsc::channel();
    thread::spawn(move || sender.send(child.wait().map(|status| (status, started.elapsed()))));
    let (status, elapsed) = ended.recv_timeout(deadline).ok().transpose()?.unzip();
    drop(group);
    Ok(Finished {
        status,
        stdout: stdout.text(),
        stderr: stderr.text(),
        elapsed: elapsed.unwrap_or(deadline),
    })
}

/// Runs a compiler in a folder, which also gets the temporary files of one that is killed.
pub(crate) fn compile(
    command: &mut Command,
    folder: &Path,
    deadline: Duration,
) -> Result<Finished, Failure> {
    match run(command.current_dir(folder).env("TMPDIR", folder), deadline) {
        Ok(finished) if finished.succeeded() => Ok(finished),
        Ok(Finished { status: None, .. }) => {
            Err(Fault::Timeout.because(format!("the build took over {deadline:?}")))
        }
        Ok(finished) => Err(Fault::Build.because(finished.log())),
        Err(cause) => Err(Fault::Build.because(format!(
            "cannot start `{}`: {cause}",
            command.get_program().display()
        ))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shell(script: &str, deadline: Duration) -> Finished {
        run(Command::new("sh").args(["-c", script]), deadline).unwrap()
    }

    #[test]
    fn a_deadline_ends_grandchildren_that_ignore_signals() {
        let finished = shell(
            "trap '' TERM; sleep 600 & echo $!; wait",
            Duration::from_millis(500),
        );
        assert_eq!(finished.status, None);
        let command_line = format!("/proc/{}/cmdline", finished.stdout.trim());
        assert_eq!(std::fs::read(command_line).unwrap_or_default(), b"");
    }

    #[test]
    fn only_the_end_of_a_flood_is_kept() {
        let finished = shell(
            "yes é | head -c 9000000; echo last; exit 3",
            Duration::from_secs(60),
        );
        assert!(finished.stdout.len() < KEPT_BYTES + 8);
        let log = finished.log();
        assert!(
            log.starts_with("exit status: 3") && log.ends_with("last") && log.len() < 2 * LOG_BYTES
        );
    }
}
