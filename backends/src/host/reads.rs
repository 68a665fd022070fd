//! The user's files that builds and commands read: those that compilers list, and those that arguments name.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{LazyLock, Mutex};
use std::time::{Duration, SystemTime};

use regex::Regex;

use crate::Reads;
use crate::host::sources::hash_file;
use crate::{Error, Problem};

/// These belong to the toolchain, and differ from node to node of a cluster.
const SYSTEM: [&str; 9] = [
    "/usr", "/bin", "/sbin", "/lib", "/lib64", "/etc", "/dev", "/proc", "/sys",
];

/// How much of a folder is searched for compilers' lists.
const MOST_ENTRIES: usize = 5000;

/// What this process has started since the last look. `None` unless a [`Reader`] is looking.
static STARTED: Mutex<Option<Started>> = Mutex::new(None);

struct Started {
    /// Where compilers leave their lists.
    folder: PathBuf,
    count: usize,
    ended: Vec<Trace>,
}

/// What one command leaves to go by.
#[derive(Default)]
struct Trace {
    /// Where its compilers were asked to list what they read.
    list: PathBuf,
    /// Where it ran.
    folder: Option<PathBuf>,
    /// The paths in its words.
    named: BTreeSet<PathBuf>,
}

/// One command's part in that. It counts once this is dropped.
pub(crate) struct Witness(Trace);

impl Witness {
    /// Asks any gcc or clang that the command starts, however indirectly, to list what it reads.
    pub fn to(command: &mut Command) -> Option<Self> {
        let list = {
            let mut started = STARTED.lock().expect("no holder panics");
            let started = started.as_mut()?;
            started.count += 1;
            started.folder.join(format!("reads-{}", started.count))
        };
        let values = command.get_envs().filter_map(|(_, value)| value);
        let words = Vec::from_iter(
            command
                .get_args()
                .chain(values)
                .filter_map(|word| word.to_str()),
        );
        let mut named = named_paths(&words);
        named.extend(which::which(command.get_program()));
        let folder = command.get_current_dir().map(PathBuf::from);
        // gcc would take what follows a space for a target's name.
        if !list.to_string_lossy().contains(' ') {
            command.env("DEPENDENCIES_OUTPUT", &list);
        }
        command
            .env("CC_PRINT_HEADERS", "1")
            .env("CC_PRINT_HEADERS_FILE", &list);
        Some(Self(Trace {
            list,
            folder,
            named,
        }))
    }
}

impl Drop for Witness {
    fn drop(&mut self) {
        if let Some(started) = &mut *STARTED.lock().expect("no holder panics") {
            started.ended.push(std::mem::take(&mut self.0));
        }
    }
}

/// Commands run in fresh folders, so only an absolute path names a file of the user's.
fn named_paths(words: &[&str]) -> BTreeSet<PathBuf> {
    let parts = words
        .iter()
        .flat_map(|word| word.split([' ', '\t', '\n', ',', ':', ';', '"', '\'', ')']));
    let parts = Vec::from_iter(words.iter().copied().chain(parts));
    let path = |part: &&str| Some(PathBuf::from(&part[part.find('/')?..]));
    let mut paths = BTreeSet::from_iter(parts.iter().filter_map(path));
    let libraries = parts
        .iter()
        .filter_map(|part| part.strip_prefix("-l"))
        .flat_map(|name| {
            [
                format!("lib{name}.so"),
                format!("lib{name}.a"),
                name.replace(':', ""),
            ]
        });
    for library in libraries {
        paths.extend(Vec::from_iter(
            paths
                .iter()
                .filter(|path| path.is_dir())
                .map(|folder| folder.join(&library)),
        ));
    }
    paths
}

/// The user's files that some words name, as they are now.
pub(crate) fn named_in(words: &[&str], project: &Path) -> Reads {
    let paths = named_paths(words)
        .into_iter()
        .filter(|path| is_users(path, project));
    paths
        .filter_map(|path| Some((name(&path, project)?, Some(hash_file(&path).ok()?))))
        .collect()
}

fn is_users(path: &Path, project: &Path) -> bool {
    let is_system =
        SYSTEM.iter().any(|folder| path.starts_with(folder)) && !path.starts_with("/usr/local");
    let is_tune = || std::env::current_exe().is_ok_and(|ours| ours == path);
    (!is_system || path.starts_with(project) && project != Path::new("/"))
        && path.is_file()
        && !is_tune()
}

fn name(path: &Path, project: &Path) -> Option<String> {
    path.strip_prefix(project)
        .unwrap_or(path)
        .to_str()
        .map(String::from)
}

/// The lists that gcc has left in a folder. Under `-MD` it writes those, and not ours.
fn lists_in(folder: &Path) -> impl Iterator<Item = String> {
    let entries = walkdir::WalkDir::new(folder)
        .into_iter()
        .take(MOST_ENTRIES)
        .flatten();
    let lists =
        entries.filter(|entry| entry.path().extension().is_some_and(|ending| ending == "d"));
    lists.filter_map(|list| std::fs::read_to_string(list.path()).ok())
}

/// The paths in a compiler's list: gcc's rules for make, or clang's lines.
fn listed_paths(list: &str) -> Vec<PathBuf> {
    static WORD: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?:\\[ #]|\S)+").expect("it is valid"));
    let unescape = |word: regex::Match| {
        word.as_str()
            .replace("\\ ", " ")
            .replace("\\#", "#")
            .replace("$$", "$")
    };
    let words = WORD.find_iter(list).map(unescape).map(PathBuf::from);
    words.chain(list.lines().map(PathBuf::from)).collect()
}

/// Collects the files that this process's children read.
pub struct Reader {
    project: PathBuf,
    /// The user's commands may write to the project, and may start compilers there.
    runs_commands: bool,
    began: SystemTime,
    scratch: PathBuf,
    files: BTreeMap<PathBuf, (SystemTime, Option<String>)>,
}

/// When a file's contents or name last changed.
fn changed(path: &Path) -> Option<SystemTime> {
    let about = path.metadata().ok().filter(|about| about.is_file())?;
    Some(
        SystemTime::UNIX_EPOCH
            + Duration::new(about.ctime().try_into().ok()?, about.ctime_nsec() as u32),
    )
}

impl Reader {
    /// Begins to look. A process has one at most.
    pub fn begin(problem: &Problem, scratch: &Path) -> Self {
        *STARTED.lock().expect("no holder panics") = Some(Started {
            folder: scratch.to_owned(),
            count: 0,
            ended: Vec::new(),
        });
        Self {
            project: problem
                .file
                .path
                .parent()
                .unwrap_or(Path::new("/"))
                .to_owned(),
            runs_commands: problem.file.own_backend() == Some("command"),
            // By the file system's own clock.
            began: scratch
                .metadata()
                .and_then(|about| about.modified())
                .unwrap_or(SystemTime::UNIX_EPOCH),
            scratch: scratch.to_owned(),
            files: BTreeMap::new(),
        }
    }

    /// All that has been read so far. Fails if one of the files has been edited since.
    pub fn reads(&mut self) -> Result<Reads, Error> {
        for (path, (stamp, hash)) in &mut self.files {
            if hash.is_some() && changed(path) != Some(*stamp) && hash_file(path).ok() != *hash {
                if !self.runs_commands {
                    return Err(crate::host::sources::edited(path));
                }
                *hash = None;
            }
        }
        for path in self.news() {
            let is_new = !path.starts_with(&self.scratch) && !self.files.contains_key(&path);
            match changed(&path).filter(|_| is_new && is_users(&path, &self.project)) {
                Some(stamp) if stamp <= self.began => drop(
                    self.files
                        .insert(path.clone(), (stamp, hash_file(&path).ok())),
                ),
                // It was made by this search.
                Some(stamp) if self.runs_commands => drop(self.files.insert(path, (stamp, None))),
                _ => {}
            }
        }
        let entry = |(path, (_, hash)): (&PathBuf, &(_, Option<String>))| {
            Some((name(path, &self.project)?, hash.clone()))
        };
        Ok(self.files.iter().filter_map(entry).collect())
    }

    fn news(&self) -> BTreeSet<PathBuf> {
        let mut started = STARTED.lock().expect("no holder panics");
        let ended = std::mem::take(&mut started.as_mut().expect("it has begun").ended);
        drop(started);
        let (mut paths, mut searched) = (BTreeSet::new(), BTreeSet::new());
        for Trace {
            list,
            folder,
            named,
        } in ended
        {
            let mut lists = Vec::from_iter(std::fs::read_to_string(&list));
            let _ = std::fs::remove_file(list);
            // As after `make -C`, compilers may have run there.
            let projects = Vec::from_iter(
                named
                    .iter()
                    .filter(|path| self.runs_commands && path.is_dir()),
            );
            let makefiles = projects
                .iter()
                .map(|project| project.join("Makefile"))
                .filter(|file| file.is_file());
            let makefiles = Vec::from_iter(makefiles);
            for place in folder
                .as_deref()
                .into_iter()
                .chain(makefiles.iter().filter_map(|file| file.parent()))
            {
                if searched.insert(place.to_owned()) {
                    lists.extend(lists_in(place));
                }
            }
            for path in lists.iter().flat_map(|list| listed_paths(list)) {
                paths.extend(projects.iter().map(|project| project.join(&path)));
                paths.extend(path.is_absolute().then_some(path));
            }
            paths.extend(makefiles.into_iter().chain(named));
        }
        paths
    }
}
