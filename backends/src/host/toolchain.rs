//! The C compiler: which one, what it targets, and running it.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use spaces::{BackendSettings, Language};

use crate::host::process::{self, PROBE_DEADLINE, Scratch};
use crate::{Error, Failure, fingerprint};
use codegen::abi::USERS_FILE;
use codegen::targets::cpu::FLAGS;

const NATIVE: &str = if cfg!(target_arch = "x86_64") {
    "-march=native"
} else {
    "-mcpu=native"
};
/// For the user's own source, whose arithmetic is theirs to loosen.
const SOURCE_FLAGS: &[&str] = &["-O3", "-fopenmp"];
/// What a build leaves in its folder.
pub const LIBRARY: &str = "kernel.so";

/// Parts of a result's key, by name.
type Facts = Vec<(&'static str, String)>;

/// A compiler and its flags.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Toolchain {
    /// The program and any first arguments, as in `ccache gcc`. Never empty.
    pub command: Vec<String>,
    /// Ours, then the user's.
    pub flags: Vec<String>,
    /// C, C++ or Fortran.
    pub language: Language,
}

/// Our code needs integers that wrap. That would slow the original, which gets them only if the user has asked too.
pub fn flag_for_users_file(flags: &[String]) -> Option<&'static str> {
    let wishes = flags.iter().filter(|flag| *flag == "-fwrapv");
    (wishes.count() == 1).then_some("-fno-wrapv")
}

/// What a compiler says of itself.
pub struct Identity {
    pub version: String,
    /// Its `#define` lines under our flags, which spell out what "native" means here.
    pub macros: BTreeSet<String>,
}

impl Identity {
    pub fn defines(&self, name: &str) -> bool {
        self.macros.contains(&format!("#define {name} 1"))
    }
}

impl Toolchain {
    /// The space file's compiler, else `CC`, else `cc`.
    pub fn choose(settings: &BackendSettings) -> Result<Self, Error> {
        Self::new(settings, Language::C, FLAGS)
    }

    /// The same for the user's own source. C++ goes to `CXX`, else `c++`, and Fortran to `FC`, else `gfortran`.
    pub fn for_source(settings: &BackendSettings, language: Language) -> Result<Self, Error> {
        Self::new(settings, language, SOURCE_FLAGS)
    }

    fn new(settings: &BackendSettings, language: Language, ours: &[&str]) -> Result<Self, Error> {
        let (variable, usual) = match language {
            Language::Cpp => ("CXX", "c++"),
            Language::Fortran => ("FC", "gfortran"),
            _ => ("CC", "cc"),
        };
        let from_environment = || {
            std::env::var(variable)
                .ok()
                .filter(|name| !name.trim().is_empty())
        };
        let named = settings
            .compiler
            .clone()
            .or_else(from_environment)
            .unwrap_or_else(|| usual.into());
        let words = if Path::new(&named).is_file() {
            Some(vec![named.clone()])
        } else {
            shlex::split(&named)
        };
        let mut command = words
            .filter(|words| !words.is_empty())
            .ok_or_else(|| Error::Input(format!("`{named}` does not name a compiler")))?;
        // Builds run in folders of their own.
        if command[0].contains('/')
            && let Ok(path) = std::path::absolute(&command[0])
        {
            command[0] = path.to_string_lossy().into_owned();
        }
        let names_target =
            |flag: &String| flag.starts_with("-march=") || flag.starts_with("-mcpu=");
        let native = (!command.iter().chain(&settings.flags).any(names_target)).then_some(NATIVE);
        let ours = ours
            .iter()
            .copied()
            .chain(native)
            .chain(["-fPIC"])
            .map(String::from);
        let flags: Vec<String> = ours.chain(settings.flags.iter().cloned()).collect();
        match command
            .iter()
            .chain(&flags)
            .find(|word| word.contains(char::is_control))
        {
            Some(word) => Err(Error::Input(format!(
                "the compiler argument {word:?} holds a control character"
            ))),
            None => Ok(Self {
                command,
                flags,
                language,
            }),
        }
    }

    /// Asks for its version and target, without compiling anything.
    pub fn identify(&self) -> Result<Identity, Error> {
        let version = self.ask(self.start().arg("--version"), "does not work")?;
        let language = if self.language == Language::Cpp {
            "c++"
        } else {
            "c"
        };
        let mut preprocess = self.start();
        preprocess
            .args(&self.flags)
            .args(["-dM", "-E", "-x", language, "/dev/null"]);
        let macros = self.ask(
            &mut preprocess,
            &format!("refuses the flags `{}`", self.flags.join(" ")),
        )?;
        Ok(Identity {
            version: version.lines().next().unwrap_or_default().to_owned(),
            macros: macros.lines().map(String::from).collect(),
        })
    }

    /// What it says of itself, with the facts for a key. If it may not be asked, there are no facts,
    /// and this machine's usual compiler stands in, with only the flags that choose a target.
    pub fn describe(&self, may_ask: bool) -> Result<(Identity, Facts), Error> {
        if may_ask {
            let identity = self.identify()?;
            let facts = vec![
                (
                    "compiler",
                    format!("{} ({})", identity.version, self.command.join(" ")),
                ),
                ("compiler's target", fingerprint(&identity.macros)),
            ];
            return Ok((identity, facts));
        }
        let chooses_target = |word: &&String| {
            let is_plain = word
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "-=.+_".contains(c));
            word.starts_with("-m") && !word.starts_with("-mllvm") && is_plain
        };
        let flags = self.command[1..]
            .iter()
            .chain(&self.flags)
            .filter(chooses_target)
            .cloned()
            .collect();
        let usual = Self::new(&BackendSettings::default(), self.language, &[])?;
        let stand_in = Self {
            flags,
            ..usual.clone()
        };
        Ok((
            stand_in.identify().or_else(|_| usual.identify())?,
            Vec::new(),
        ))
    }

    /// Builds a trivial library, to tell a broken installation from a broken kernel.
    pub fn try_out(&self) -> Result<(), Error> {
        let unwritable = |cause| Error::Failed(format!("cannot write a temporary file: {cause}"));
        let scratch = Scratch::new().map_err(unwritable)?;
        std::fs::write(
            scratch.path().join("probe.c"),
            include_str!("runtime/probe.c"),
        )
        .map_err(unwritable)?;
        self.link(scratch.path(), &["probe.c"], PROBE_DEADLINE).map_err(|failure| {
            Error::Input(format!(
                "the C compiler `{}` cannot build a library with OpenMP (for clang, install libomp-dev): {failure}",
                self.command[0]
            ))
        })
    }

    /// Compiles files of a folder into its [`LIBRARY`].
    pub fn link(&self, folder: &Path, sources: &[&str], deadline: Duration) -> Result<(), Failure> {
        let mut command = self.start();
        command.args(&self.flags).args(["-shared", "-o", LIBRARY]);
        for source in sources {
            match source.ends_with(USERS_FILE) {
                true => command.arg(self.compile(folder, source, deadline)?),
                false => command.arg(source),
            };
        }
        process::compile(command.arg("-lm"), folder, deadline).map(drop)
    }

    /// Compiles one file of a folder, and gives its object's name.
    pub fn compile(
        &self,
        folder: &Path,
        source: &str,
        deadline: Duration,
    ) -> Result<String, Failure> {
        let (mut command, object) = (self.start(), format!("{source}.o"));
        command.args(&self.flags);
        if source.ends_with(USERS_FILE) {
            command.args(flag_for_users_file(&self.flags));
        }
        process::compile(
            command.args(["-c", source, "-o", &object]),
            folder,
            deadline,
        )?;
        Ok(object)
    }

    /// What it prints when it is run in a folder, with its flags and then these words.
    pub fn output(
        &self,
        folder: &Path,
        words: &[String],
        deadline: Duration,
    ) -> Result<String, Failure> {
        Ok(process::compile(self.start().args(&self.flags).args(words), folder, deadline)?.stdout)
    }

    fn start(&self) -> Command {
        let mut command = Command::new(&self.command[0]);
        command.args(&self.command[1..]);
        command
    }

    fn ask(&self, command: &mut Command, complaint: &str) -> Result<String, Error> {
        let name = &self.command[0];
        // The answers go into keys, which must not change with the user's language.
        match process::run(command.env("LC_ALL", "C"), PROBE_DEADLINE) {
            Ok(finished) if finished.succeeded() => Ok(finished.stdout),
            Ok(finished) => Err(Error::Input(format!(
                "the C compiler `{name}` {complaint}: {}",
                finished.log()
            ))),
            Err(cause) if self.language == Language::Fortran => Err(Error::Input(format!(
                "cannot start the Fortran compiler `{name}`: {cause}. Install gfortran, or name one in FC"
            ))),
            Err(cause) => Err(Error::Input(format!(
                "cannot start the C compiler `{name}`: {cause}. Install gcc or clang (on Debian, \
                 `apt install gcc`), or name one in CC or as `compiler` under [backend.cpu]"
            ))),
        }
    }
}
