//! NVIDIA's compiler, which needs no GPU.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use spaces::BackendSettings;

use super::Parameter;
use super::architecture::Architecture;
use super::compiler::{USAGE_FLAG, Usage, is_virtual};
use crate::host::process::{self, PROBE_DEADLINE};
use crate::{Error, Failure, Fault};

/// A variable that holds the kernel's address. It makes the compiler instantiate a template, and
/// shows the name that C++ gives the kernel.
const MARKER: &str = "tune_entry_point";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Nvcc {
    program: PathBuf,
    /// The user's.
    pub flags: Vec<String>,
}

/// What a build says of its kernel.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Signature {
    /// As the driver knows it.
    pub name: String,
    pub parameters: Vec<Parameter>,
}

impl Nvcc {
    /// The space file's compiler, else `NVCC`, else the one on the path or in CUDA's folder.
    pub fn find(settings: &BackendSettings) -> Result<Self, Error> {
        let named = settings
            .compiler
            .clone()
            .or_else(|| std::env::var("NVCC").ok());
        let choices: Vec<PathBuf> = match &named {
            Some(name) => vec![name.into()],
            None => std::iter::once("nvcc".into())
                .chain(Self::homes().map(|home| home.join("bin/nvcc")))
                .collect(),
        };
        let program = choices
            .iter()
            .find_map(|choice| std::path::absolute(which::which(choice).ok()?).ok());
        let program = program.ok_or_else(|| {
            Error::Input(format!(
                "cannot find `{}`; install the CUDA toolkit, or name its compiler in NVCC or as `compiler` under [backend.cuda]",
                named.as_deref().unwrap_or("nvcc")
            ))
        })?;
        Ok(Self {
            program,
            flags: settings.flags.clone(),
        })
    }

    /// Where a toolkit may be, besides the path.
    pub fn homes() -> impl Iterator<Item = PathBuf> {
        let named = ["CUDA_HOME", "CUDA_PATH"]
            .into_iter()
            .filter_map(std::env::var_os);
        named.chain(["/usr/local/cuda".into()]).map(PathBuf::from)
    }

    /// The folder of its own toolkit.
    pub fn home(&self) -> Option<PathBuf> {
        Some(
            self.program
                .canonicalize()
                .ok()?
                .parent()?
                .parent()?
                .to_owned(),
        )
    }

    /// Leaves a cubin beside a generated source, and gives the log.
    pub fn cubin(
        &self,
        source: &Path,
        flags: &[String],
        deadline: Duration,
    ) -> Result<String, Failure> {
        let mut command = Command::new(&self.program);
        command
            .args(flags)
            .arg(if is_virtual(flags) { "-ptx" } else { "-cubin" })
            .arg(source)
            .arg("-o")
            .arg(source.with_extension("cubin"));
        process::compile(&mut command, source.parent().unwrap_or(source), deadline)
            .map(|finished| finished.stderr)
    }

    pub fn version(&self) -> Result<String, Error> {
        let answer = self.ask(&["--version"])?;
        Ok(answer
            .lines()
            .find(|line| line.contains("release"))
            .unwrap_or("nvcc")
            .to_owned())
    }

    pub fn release(&self) -> Result<(u32, u32), Error> {
        let version = self.version()?;
        let numbers = || {
            let (major, minor) = version
                .split_once("release ")?
                .1
                .split(',')
                .next()?
                .split_once('.')?;
            major.parse().ok().zip(minor.parse().ok())
        };
        numbers().ok_or_else(|| {
            Error::Input(format!(
                "{} does not tell its release",
                self.program.display()
            ))
        })
    }

    /// Fails too if the host's compiler is missing, or is one that it refuses.
    pub fn architectures(&self) -> Result<Vec<Architecture>, Error> {
        let flags = without_targets(&self.flags).0;
        let preprocess = ["-E", "-x", "cu", "-o", "/dev/null", "/dev/null"];
        self.ask(&Vec::from_iter(
            flags.iter().map(String::as_str).chain(preprocess),
        ))?;
        Ok(Architecture::all_in(&self.ask(&["--list-gpu-code"])?).collect())
    }

    fn ask(&self, words: &[&str]) -> Result<String, Error> {
        let answer = process::compile(
            Command::new(&self.program).args(words),
            &std::env::temp_dir(),
            PROBE_DEADLINE,
        );
        let broken = |failure| {
            Error::Input(format!(
                "{} does not work: {failure}",
                self.program.display()
            ))
        };
        Ok(answer.map_err(broken)?.stdout)
    }

    /// Leaves a cubin and a [`Signature`] beside the source, to which it adds what spells that.
    /// Of the targets that the user's flags name, it builds the best for the `card`, and otherwise the `usual` one.
    pub fn build(
        &self,
        source: &Path,
        entry: &str,
        (card, usual): (Architecture, &str),
        flags: &[String],
        deadline: Duration,
    ) -> Result<(), Failure> {
        let unwritable =
            |cause: std::io::Error| Fault::Build.because(format!("{}: {cause}", source.display()));
        let text = std::fs::read_to_string(source).map_err(unwritable)?;
        let marked = format!(
            "{text}{}extern \"C\" {{\n__device__ void *{MARKER} = (void *){entry};\n\
             __device__ auto {MARKER}_types = tune_signature<decltype(&{entry})>::tune_get();\n}}\n",
            include_str!("runtime/tune-signature.h")
        );
        std::fs::write(source, marked).map_err(unwritable)?;
        let (flags, targets) = without_targets(&[&self.flags, flags].concat());
        let named = targets
            .into_iter()
            .filter(|target| target.runs_on(card))
            .max();
        let target = [format!(
            "-arch={}",
            named.map_or(usual.into(), |named| named.to_string())
        )];
        let step = |from: &Path, kind: &str| {
            let mut command = Command::new(&self.program);
            command
                .args(&target)
                .args(&flags)
                .arg(USAGE_FLAG)
                .arg(format!("-{kind}"))
                .arg(from)
                .arg("-o")
                .arg(source.with_extension(kind));
            process::compile(&mut command, source.parent().unwrap_or(source), deadline)
        };
        step(source, "ptx")?;
        let assembly = source.with_extension("ptx");
        let ptx = std::fs::read_to_string(&assembly).map_err(unwritable)?;
        let signature = Signature::of(&ptx).ok_or_else(|| {
            Fault::Build.because(format!("`{entry}` is not a __global__ function"))
        })?;
        // With its address taken, a kernel may get other code than it would in the user's own build.
        // But the tables of a debug build would miss the variables.
        let is_debug = flags
            .iter()
            .any(|flag| flag == "-G" || flag == "--device-debug");
        let unmarked = String::from_iter(
            ptx.split_inclusive('\n')
                .filter(|line| is_debug || !line.contains(MARKER)),
        );
        std::fs::write(&assembly, unmarked).map_err(unwritable)?;
        match is_virtual(&target) {
            true => {
                std::fs::rename(&assembly, source.with_extension("cubin")).map_err(unwritable)?
            }
            false => match step(&assembly, "cubin") {
                Ok(finished) => Usage::keep(source, &finished.stderr)?,
                Err(failure) if failure.log.contains("uses too much shared data") => {
                    return Err(Fault::Infeasible.because(failure.log));
                }
                Err(failure) => return Err(failure),
            },
        }
        std::fs::write(
            source.with_extension("json"),
            serde_json::json!(signature).to_string(),
        )
        .map_err(unwritable)
    }
}

/// The flags but for those that name targets, and those targets. nvcc makes PTX for only one at a time.
fn without_targets(flags: &[String]) -> (Vec<String>, Vec<Architecture>) {
    const OPTIONS: [&str; 6] = [
        "-arch",
        "--gpu-architecture",
        "-code",
        "--gpu-code",
        "-gencode",
        "--generate-code",
    ];
    let (mut others, mut targets, mut flags) = (Vec::new(), Vec::new(), flags.iter());
    while let Some(flag) = flags.next() {
        match flag.split_once('=') {
            Some((option, value)) if OPTIONS.contains(&option) => {
                targets.extend(Architecture::all_in(value))
            }
            None if OPTIONS.contains(&flag.as_str()) => targets.extend(
                flags
                    .next()
                    .into_iter()
                    .flat_map(|value| Architecture::all_in(value)),
            ),
            _ => others.push(flag.clone()),
        }
    }
    (others, targets)
}

impl Signature {
    /// The one that [`Nvcc::build`] left for a source.
    pub fn read(source: &Path) -> std::io::Result<Self> {
        Ok(serde_json::from_slice(&std::fs::read(
            source.with_extension("json"),
        )?)?)
    }

    fn of(ptx: &str) -> Option<Self> {
        let name = ptx
            .split_once(&format!("{MARKER} = "))?
            .1
            .split_once(';')?
            .0;
        let (_, types) = ptx.split_once(&format!("{MARKER}_types["))?;
        let bytes = types.split_once('{')?.1.split_once('}')?.0.split(',');
        let bytes: Vec<u8> = bytes
            .map(|byte| byte.trim().parse().ok())
            .collect::<Option<_>>()?;
        // The list ends in a mark, so that it is never empty.
        let (_, spelt) = bytes.as_chunks().0.split_last()?;
        ptx.contains(&format!(".entry {name}(")).then(|| Self {
            name: name.into(),
            parameters: spelt.iter().copied().map(Parameter::of_cuda).collect(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOPPER: (Architecture, &str) = (Architecture::of_number(90), "sm_90");

    #[test]
    fn a_template_kernel_builds_and_shows_its_parameters() {
        let nvcc = match Nvcc::find(&BackendSettings::default()) {
            Err(error) if std::env::var_os("CI").is_none() => return eprintln!("skipped: {error}"),
            found => found.unwrap(),
        };
        let folder = tempfile::tempdir().unwrap();
        let source = folder.path().join("unit.cu");
        let example = spaces::example_files("matmul_cuda").unwrap()[1].1;
        std::fs::write(
            &source,
            format!("constexpr int UNROLL = 4;\n{example}__global__ void other(char) {{}}\n"),
        )
        .unwrap();
        let flags = ["-DTILE=32", "-DROWS=4", "--use_fast_math"].map(String::from);
        nvcc.build(&source, "matmul<float>", HOPPER, &flags, PROBE_DEADLINE)
            .unwrap();
        let signature = Signature::read(&source).unwrap();
        assert!(signature.name.starts_with("_Z6matmulIf"), "{signature:?}");
        let texts = |signature: Signature| {
            Vec::from_iter(signature.parameters.into_iter().map(|one| one.text)).join(", ")
        };
        assert_eq!(
            texts(signature),
            "a pointer to f32, a pointer to f32, a pointer to f32, one i32"
        );
        assert!(
            std::fs::read(source.with_extension("cubin"))
                .unwrap()
                .starts_with(b"\x7fELF")
        );
        let varied = "#include <cuda_fp16.h>\n#define T 1\nenum mode { on };\nstruct pair { int a; float b; };\ntypedef double real;\n\
            extern \"C\" __global__ void k(const real a, const float4 *__restrict__ b, float2 c, size_t d, mode e, pair *f, \
            const __half *g, void *h, const double (*i)[3], bool j) {}\n";
        std::fs::write(&source, varied).unwrap();
        nvcc.build(&source, "k", HOPPER, &[], PROBE_DEADLINE)
            .unwrap();
        assert_eq!(
            texts(Signature::read(&source).unwrap()),
            "one f64, a pointer to f32, a vector or a structure of 8 bytes, one u64, one i32, a pointer, a pointer to f16, a pointer, a pointer to f64, one u8"
        );
        for (flags, target) in [
            ("-G", "sm_90"),
            (
                "-gencode arch=compute_80,code=sm_80 -gencode=arch=compute_90a,code=sm_90a",
                "sm_90a",
            ),
        ] {
            std::fs::write(&source, "__global__ void k(float *y) { *y = 1; }").unwrap();
            nvcc.build(
                &source,
                "k",
                HOPPER,
                &Vec::from_iter(flags.split(' ').map(String::from)),
                PROBE_DEADLINE,
            )
            .unwrap();
            let ptx = std::fs::read_to_string(source.with_extension("ptx")).unwrap();
            assert_eq!(
                Architecture::all_in(&ptx).next().unwrap().to_string(),
                target
            );
        }
        assert!(
            nvcc.architectures().unwrap().contains(&HOPPER.0) && nvcc.release().unwrap().0 >= 11
        );
    }
}
